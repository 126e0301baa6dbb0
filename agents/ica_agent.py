"""The option `ica=True`: any learning agent, with its observations unmixed by a fixed ICA."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

from ..envs.coding.model_coding import coding_behind_ica
from ..envs.inspection import single_spaces
from ..envs.world import Insight
from ..envs.wrappers.ica import ICAObservation
from ..envs.wrappers.unmixer import DEFAULT_CALIBRATION_STEPS, as_ica, unmix
from ..models.ica.estimator import ICA
from ..models.numerics.arrays import Array, Bools
from ..models.numerics.draws import Keys
from ..models.stored import StoredModel
from .base import Agent, State
from .callbacks import LearningMonitor
from .factory import unpack_agent
from .registry import agent_class
from .task import Task


class UnmixingAgent(Agent):
    """Takes the env's raw observations, and hands their sources to the agent that the task names.

    It calibrates on random play when it is made. Those steps are experience: they come out of what
    `learn` is first given, and count in `steps` from then on.

    Args:
        task: the agent's task, whose name is that of the inner agent.
        ica: True; a number for `n_components`; an `ICA`, fitted or not; or a dict of `ICA`'s
            options, which may also give the steps of `calibration`.
        options: the inner agent's.

    Attributes:
        ica: the fitted `ICA`.
        inner: the agent behind it. Its own attributes, such as `model`, can be read here too.
    """

    learns = True

    def __init__(
        self, task: Task, *, ica: float | ICA | Mapping[str, Any] = True, **options: Any
    ) -> None:
        settings = _ica_settings(ica)
        calibration = settings.pop("calibration", DEFAULT_CALIBRATION_STEPS)
        env = ICAObservation(task.env, settings, calibration=calibration, seed=task.seed)
        inner_task = replace(task, observation_space=single_spaces(env)[0], env=env)
        self._assemble(task, env.ica, agent_class(task.name)(inner_task, **options))
        self._uncounted_steps = env.calibration_steps

    def _assemble(self, task: Task, ica: ICA, inner: Agent) -> None:
        self.ica = ica
        self.inner = inner
        super().__init__(task)

    @property
    def steps(self) -> int:
        """The inner agent's steps, and those of the calibration that have been counted."""
        return self._counted_steps + self.inner.steps

    @steps.setter
    def steps(self, total: int) -> None:
        self._counted_steps = total - self.inner.steps

    # `Agent`'s defaults would hide the following attributes from `__getattr__`.

    @property
    def batch_limit(self) -> int:  # type: ignore[override]
        return self.inner.batch_limit

    @property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self.inner.thread_safe

    @property
    def recoveries(self) -> int:  # type: ignore[override]
        return self.inner.recoveries

    @property
    def note(self) -> str:
        return self.inner.note

    @property
    def learned_model(self) -> StoredModel | None:
        """The inner agent's model, with a coding that unmixes the env's observations first."""
        model = self.inner.learned_model
        if model is None or model.coding is None:
            return model
        coding = coding_behind_ica(model.coding, self.ica, self.task.observation_space)
        return model.with_coding(coding)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        if name == "model" and (model := self.learned_model):
            return model
        return getattr(self.inner, name)

    def unmix(self, observation: Array) -> Array:
        """Return the (K,) sources of one observation, or the (B, K) sources of a batch."""
        batch = observation.shape[: observation.ndim - len(self.task.observation_space.shape or ())]
        return unmix(self.ica, observation.reshape(*batch, -1))

    def learn_monitored(self, steps: int, monitor: LearningMonitor) -> None:
        if remaining := steps - self._count_calibration(steps):
            self.inner.learn_monitored(remaining, monitor)

    def learn_in_stages(
        self, checkpoints: Sequence[int], at_checkpoint: Callable[[int], object]
    ) -> None:
        steps_before_learning = self.steps + self._uncounted_steps
        for checkpoint in (each for each in checkpoints if each <= steps_before_learning):
            at_checkpoint(self.learn(max(checkpoint - self.steps, 0)).steps)
        if later := [each for each in checkpoints if each > steps_before_learning]:
            self._count_calibration(self._uncounted_steps)
            offset = self._counted_steps
            inner_checkpoints = [checkpoint - offset for checkpoint in later]
            self.inner.learn_in_stages(
                inner_checkpoints, lambda steps: at_checkpoint(offset + steps)
            )

    def _count_calibration(self, budget: int) -> int:
        """Charge the calibration's steps to a `budget`, and return how many of them fitted."""
        counted = min(budget, self._uncounted_steps)
        self._uncounted_steps -= counted
        self._counted_steps += counted
        return counted

    def initial_state(self, keys: Keys) -> State:
        return self.inner.initial_state(keys)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        return self.inner.act(self.unmix(observations), state, starts, deterministic)

    def with_actions(self, state: State, actions: Array) -> State:
        return self.inner.with_actions(state, actions)

    def with_gaps(self, observations: Any) -> Any:
        """Every source depends on every channel, so one gap hides all the sources."""
        return None if self.inner.with_gaps(self.unmix(observations)) is None else observations

    def insight(self, state: State) -> Insight:
        return self.inner.insight(state)

    def to_content(self) -> dict[str, Any]:
        return {
            "ica": self.ica.to_dict(),
            "inner": self.inner.pack(),
            "uncharged": self._uncounted_steps,
        }

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        ica = ICA.from_dict(content["ica"])
        env = None if task.env is None else ICAObservation(task.env, ica)
        agent = cls.__new__(cls)
        agent._assemble(task, ica, unpack_agent(content["inner"], env))
        agent._uncounted_steps = content["uncharged"]
        return agent


def _ica_settings(ica: Any) -> dict[str, Any]:
    """Return a copy, so that neither a later refit nor another agent can change this ICA."""
    if isinstance(ica, bool):
        return {}
    if isinstance(ica, Real):
        return {"n_components": ica}
    return dict(ica) if isinstance(ica, Mapping) else as_ica(ica).to_dict()

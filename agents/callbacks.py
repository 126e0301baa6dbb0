"""Runs the callbacks and the progress bar of one call of `Agent.learn`.

Callbacks are those of Stable-Baselines3 (SB3): a function `callback(locals_, globals_)`, a
`BaseCallback`, or a list of them. Only a `BaseCallback` needs SB3 to be installed.

A learner reports to a `LearningMonitor`. The monitor shows callbacks a `CallbackModel` in place of
an SB3 model, so that those which evaluate or save the model work on the whole agent.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, SupportsFloat, TypeAlias

import gymnasium as gym
import numpy as np

from ..models.io.files import PathLike
from .progress import StepProgress

if TYPE_CHECKING:
    from stable_baselines3.common.callbacks import BaseCallback

_OneCallback: TypeAlias = "Callable[[dict[str, Any], dict[str, Any]], object] | BaseCallback"
Callback: TypeAlias = "_OneCallback | Sequence[_OneCallback] | None"
"""What `Agent.learn` takes as `callback`."""


class LearningStopped(Exception):
    """Unwinds a learner's loop, between two steps, after a callback has asked it to stop."""


class LearningMonitor:
    """What a learner reports its steps to. It shows and calls nothing until `start` is called.

    It is a context manager, which tells the callbacks when learning has ended.

    Args:
        agent: the agent whose `learn` was called. The learner may be an agent inside it.
        steps: how many steps were asked for.
        callback, progress_bar, tb_log_name: as for `Agent.learn`.

    Attributes:
        steps: all the steps that the agent has taken, up to the latest.
        has_callbacks: whether any callback was given.
        is_stopped: whether a callback has asked to stop.
        tb_log_name: as given.
        cleanup: closes when the callbacks have been told of the end.
    """

    def __init__(
        self,
        agent: Any,
        steps: int,
        callback: Callback = None,
        progress_bar: bool = False,
        tb_log_name: str | None = None,
    ) -> None:
        self._agent = agent
        self._callbacks = _as_list(callback)
        self._wants_progress = progress_bar
        self._progress: StepProgress | None = None
        self._first_step = self.steps = agent.steps
        self._budget = steps
        self._locals: dict[str, Any] = {}
        self.has_callbacks = bool(self._callbacks)
        self.is_stopped = False
        self.tb_log_name = tb_log_name
        self.cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with self.cleanup:
            if self._locals and error_type is None:
                self.notify("on_training_end")

    def start(self, env: Any, algorithm: Any = None) -> None:
        """Announce that the first step is about to be taken.

        Args:
            env: the env or the SB3 `VecEnv` that the steps will be taken in.
            algorithm: the SB3 algorithm that takes them, if the learner is a baseline.
        """
        self.steps = self._agent.steps
        if self._wants_progress:
            self._progress = StepProgress(self._agent.task.name, self._budget)
            self.cleanup.callback(self._progress.close)
        model = CallbackModel(self._agent, self, env, algorithm)
        self._locals = {
            "self": model,
            "total_timesteps": self._first_step + self._budget,
            "tb_log_name": self.tb_log_name or self._agent.task.name,
        }
        with warnings.catch_warnings():
            # `EvalCallback` fears that the model's inputs differ, but the agent makes its own.
            warnings.filterwarnings("ignore", "Training and eval env are not of the same type")
            self.notify("init_callback", model)
        self.notify("on_training_start", dict(self._locals), {})

    def step(self, count: int, variables: dict[str, Any]) -> None:
        """Report one step of the env, or of a batch of envs. It may set `is_stopped`.

        Args:
            count: the number of envs that took a step.
            variables: the callbacks' `locals`, with at least "rewards", "dones" and "infos".
        """
        self.steps += count
        if self._progress:
            self._progress.update(self.steps - self._first_step)
        for callback in self._callbacks:
            if _is_sb3_callback(callback):
                callback.update_locals(variables | self._locals)
                goes_on = callback.on_step()
            else:
                goes_on = callback(variables | self._locals, {})
            # A function that only watches returns None, and does not mean to stop.
            if goes_on is not None and not goes_on:
                self.is_stopped = True

    def announce(self, stage: str) -> None:
        """Show beside the progress bar that a `stage` without steps, such as a fit, has begun."""
        if self._progress:
            self._progress.announce(stage)

    def notify(self, method: str, *arguments: Any) -> None:
        """Call the `method` of this name, with `arguments`, on every `BaseCallback`."""
        for callback in filter(_is_sb3_callback, self._callbacks):
            getattr(callback, method)(*arguments)

    def watching(
        self, env: gym.Env[Any, Any], before_callbacks: Callable[[], None] = lambda: None
    ) -> gym.Env[Any, Any]:
        """Wrap a single env, so that it reports each step by itself.

        Args:
            env: the env that the learner plays.
            before_callbacks: makes the agent fit to be used by them, after each step.

        Returns:
            An env that raises `LearningStopped` if it is used after a callback has asked to stop.
        """
        is_watched = self._progress or self._callbacks
        return _ReportingEnv(env, self, before_callbacks) if is_watched else env


def _is_sb3_callback(callback: object) -> bool:
    return hasattr(callback, "init_callback") and not isinstance(callback, type)


def _as_list(callback: Callback) -> list[Any]:
    if callback is None:
        return []
    callbacks = list(callback) if isinstance(callback, list | tuple) else [callback]
    for each in callbacks:
        if isinstance(each, type) or not (callable(each) or _is_sb3_callback(each)):
            raise ValueError(
                "A callback is a function of (locals_, globals_), or an instance of SB3's "
                f"BaseCallback; got {each!r}."
            )
    return callbacks


class _ReportingEnv(gym.Wrapper[Any, Any, Any, Any]):
    """The step that a callback stops at is still returned, so the learner can keep it."""

    def __init__(
        self, env: gym.Env[Any, Any], monitor: LearningMonitor, before_callbacks: Callable[[], None]
    ) -> None:
        super().__init__(env)
        self._before_callbacks = before_callbacks
        self._monitor = monitor

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        if self._monitor.is_stopped:
            raise LearningStopped
        return self.env.reset(**options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._monitor.is_stopped:
            raise LearningStopped
        _, reward, terminated, truncated, info = result = self.env.step(action)
        if self._monitor.has_callbacks:
            self._before_callbacks()
        dones = np.array([terminated or truncated])
        self._monitor.step(1, {"rewards": np.array([reward]), "dones": dones, "infos": [info]})
        return result


class CallbackModel:
    """What a callback finds as `self.model`, or as `locals_["self"]`, in place of an SB3 model.

    A baseline's SB3 algorithm reads rows that are made from the observations, such as beliefs, so
    it can neither play in a user's env nor be used from its own file. Here `predict` and `save` are
    the agent's. Any attribute that is not listed, such as `policy`, is read from the algorithm and
    set on it, or on the agent if there is no algorithm.

    Args:
        agent: the agent that is learning.
        monitor: counts its steps.
        env, algorithm: as for `LearningMonitor.start`.

    Attributes:
        agent: as given.
        predict: the agent's method.
    """

    def __init__(self, agent: Any, monitor: LearningMonitor, env: Any, algorithm: Any) -> None:
        vars(self).update(agent=agent, predict=agent.predict, _monitor=monitor, _env=env)
        vars(self).update(_delegate=algorithm or agent)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_delegate"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._delegate, name, value)

    @property
    def num_timesteps(self) -> int:
        """All the steps that the agent has taken."""
        return int(self._monitor.steps)

    @cached_property
    def logger(self) -> Any:
        """The algorithm's SB3 logger, or else one that writes nothing."""
        from stable_baselines3.common.logger import Logger

        return getattr(self._delegate, "logger", Logger(None, []))

    def save(self, path: PathLike) -> None:
        """Save the agent for `load_agent`. As in SB3, a `path` with no suffix gets ".zip"."""
        self.agent.save(path if Path(path).suffix else f"{path}.zip")

    def get_env(self) -> Any:
        """Return the envs that the agent learns in as an SB3 `VecEnv`, the user's if it is one."""
        from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

        batches = (env for env in (self.agent.task.env, self._env) if isinstance(env, VecEnv))
        return next(batches, None) or DummyVecEnv([lambda: self._env])

    def get_vec_normalize_env(self) -> Any:
        """Return the user's `VecNormalize`, if any. A baseline's own is saved with the agent."""
        from stable_baselines3.common.vec_env import unwrap_vec_normalize

        return unwrap_vec_normalize(self.get_env())

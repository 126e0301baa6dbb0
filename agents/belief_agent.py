"""A belief agent is a model, a filter and a planner, freely combined."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..envs.inspection import visible_model
from ..envs.names import SpaceNames, model_names
from ..envs.spaces.model_spaces import encode_with_gaps
from ..envs.world import Insight
from ..models.discrete import DiscreteModel, FiniteModel, action_mask_of
from ..models.errors import UnsuitableError
from ..models.filters.beliefs import ObservedFilter
from ..models.filters.choice import FILTER_OPTIONS, make_filter
from ..models.filters.exact import ExactFilter
from ..models.filters.gaps import update_with_gaps
from ..models.filters.interface import Belief, Evidence
from ..models.gaussian.base import AdditiveGaussian
from ..models.gaussian_pomdp.model import GaussianPOMDP
from ..models.memory.network import MemoryNetwork
from ..models.numerics.arrays import Array, Bools, Floats, Ints
from ..models.numerics.checks import option_names
from ..models.numerics.codes import MISSING
from ..models.numerics.draws import Keys, derive
from ..models.numerics.kernels import kernel
from ..models.numerics.threads import COUNTING
from ..models.real_actions import Bounds, checked_actions
from ..models.simulator import SKIPPED, START, Simulator, bounds_of
from ..models.stored import pack_model, unpack_model
from .action_masks import required_mask
from .base import Agent, State
from .planners.planner import Planner, Situation
from .registry import PLANNERS, planner_class
from .task import Task

_BELIEF_NUMBERS_PER_BATCH = 2**18
"""A batch is limited so that its beliefs' largest array takes 2 MB, which suits a CPU's cache."""
_MAX_HISTOGRAM_STATES = 5_000_000
"""`insight` gives a probability for each state only up to this many, which take 40 MB."""
_RELATIVE_TIE_TOLERANCE = 1e-13
"""Action values that differ by less than this share of their size differ by round-off alone."""


class BeliefAgentState(NamedTuple):
    """What a belief agent carries between the steps of B episodes.

    Attributes:
        keys: (B,), the source of the next step's random draws.
        steps: (B,), how many actions came before the last one.
        actions: (B,), the last action; (B, U) if actions are real.
        memory: (B,) objects that the planner keeps, such as search trees.
        action_values: (B, A), what the planner made of each action at the last step. It
            is (B, 0) if actions are real.
        beliefs: the filter's beliefs at that step.
    """

    keys: Keys
    steps: Ints
    actions: Array
    memory: Array
    action_values: Floats
    beliefs: Belief


class BeliefAgent(Agent):
    """Updates its belief with each observation, then takes the action that the planner prefers.

    Args:
        task: the agent's task.
        planner: a planner, its class or its name. By default, the name is the agent's own.
        model: what the agent believes the world to be. By default, it is the env's true model.
        options: those of `make_filter` (`FILTER_OPTIONS`), and the planner's.

    Attributes:
        model, filter, planner: its three parts.
    """

    def __init__(
        self,
        task: Task,
        planner: str | type[Planner] | Planner | None = None,
        *,
        model: Simulator | None = None,
        **options: Any,
    ) -> None:
        super().__init__(task)
        if model is None or task.env is not None:
            model = visible_model(task.env, task.name, model)
        self.model = model
        self.recoveries = 0
        self._bounds = bounds_of(model)
        self._filter_options = {
            name: options.pop(name) for name in FILTER_OPTIONS if name in options
        }
        self.filter = make_filter(model, **self._filter_options)
        if not isinstance(planner, Planner):
            kind = planner if isinstance(planner, type) else planner_class(planner or task.name)
            planner = kind(model, task.discount, task.horizon, **options)
        self.planner = planner

        belief_size = _largest_array_size(self.filter.initial_beliefs(1))
        self.batch_limit = max(
            min(planner.batch_limit, _BELIEF_NUMBERS_PER_BATCH // belief_size), 1
        )
        self._is_discrete = isinstance(model, DiscreteModel)
        self.thread_safe = planner.thread_safe and self.filter.thread_safe and self._is_discrete
        # The env's mask comes first, because the agent may believe in another model.
        required = required_mask(task)
        self._available = action_mask_of(model) if required is None else required

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        return ["model", *FILTER_OPTIONS, *option_names(planner_class(name).__init__)]

    @property
    def note(self) -> str:
        """What the planner has to say of its policy, such as that it fell back on QMDP."""
        return self.planner.note or ""

    @property
    def names(self) -> SpaceNames:
        """Those of the env or, if it has none, those of the agent's model."""
        return self.task.names if any(self.task.names) else model_names(self.model)

    @cached_property
    def _exact_filter(self) -> ExactFilter | None:
        """The filter for a step with a gap, which hides even a state that is otherwise observed."""
        if isinstance(self.filter, ObservedFilter):
            with suppress(UnsuitableError):
                return ExactFilter(self.model)
        return self.filter if isinstance(self.filter, ExactFilter) else None

    @property
    def has_filter_for_gaps(self) -> bool:
        """Whether it takes gaps. Only a model that shows its state and has no tables does not."""
        return not isinstance(self.filter, ObservedFilter) or self._exact_filter is not None

    def with_gaps(self, observations: Any) -> Any:
        if isinstance(self.model, DiscreteModel | AdditiveGaussian | GaussianPOMDP):
            return observations if self.has_filter_for_gaps else None
        if isinstance(self.model, MemoryNetwork):
            return np.nan_to_num(observations, nan=MISSING).astype(np.int64)
        # A user's likelihood need not understand NaN, so the filter skips the whole observation.
        return np.array([None])

    def initial_state(self, keys: Keys) -> BeliefAgentState:
        count = len(keys)
        actions: Array = np.full(count, START, np.int64)
        if self._bounds:
            actions = np.zeros((count, len(self._bounds[0])))
        return BeliefAgentState(
            keys=keys,
            steps=np.zeros(count, np.int64),
            actions=actions,
            memory=np.full(count, None),
            action_values=np.zeros((count, 0)),
            beliefs=self.filter.initial_beliefs(count),
        )

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        readings = None
        if self._is_discrete:
            observations, readings = encode_with_gaps(self.task.observation_space, observations)
        return self.act_on_codes(observations, state, starts, readings)

    def update_beliefs(
        self, beliefs: Belief, evidence: Evidence, readings: Ints | None = None
    ) -> tuple[Belief, Bools | bool]:
        """Do what the filter's `update_batch` does, and use what was read beside a gap.

        Args:
            beliefs, evidence: as for `Filter.update_batch`.
            readings: as for `act_on_codes`.

        Returns:
            The new beliefs, and which of them had ruled out the evidence.
        """
        if readings is not None and self._is_discrete and SKIPPED in evidence.observations:
            if self._exact_filter:
                sizes = self.model.observation_sizes or ()
                return update_with_gaps(self._exact_filter, beliefs, evidence, readings, sizes)
            if not self.has_filter_for_gaps:
                raise ValueError(
                    "A reading is missing, and this model has too many states to keep a belief "
                    "over them. Use `start_episode`, which repeats the latest value."
                )
        return self.filter.update_batch(beliefs, evidence)

    def act_on_codes(
        self, observations: Array, state: State, starts: Bools, readings: Ints | None = None
    ) -> tuple[Array, BeliefAgentState]:
        """Do what `act` does, given the model's own observations in place of the env's.

        Args:
            observations: (B, ...). If they are numbered, they are int64, and in range or `SKIPPED`.
            state: the state that the last step returned.
            starts: (B,), true where an episode begins.
            readings: (B, K), the value of each sensor or `MISSING`. It tells what was read of an
                observation that is `SKIPPED`.

        Returns:
            The (B,) or (B, U) actions, and the next state.
        """
        last = self._named(state)
        n_actions = len(self.model.action_names)
        # Real actions need none of the kernel's checks, so it is told of no action.
        numbered = np.full(len(last.actions), START) if self._bounds else last.actions
        last_actions: Array
        keys, filter_keys, planner_keys, steps, last_actions = _begin_step(
            last.keys, last.steps, numbered, starts, n_actions
        )
        if self._bounds:
            last_actions = np.where(starts[:, None], 0.0, last.actions)
        evidence = Evidence(starts, last_actions, observations, filter_keys)
        beliefs, recovered = self.update_beliefs(last.beliefs, evidence, readings)
        if n_recovered := int(np.count_nonzero(recovered)):
            with COUNTING:
                self.recoveries += n_recovered

        memory = last.memory.copy()
        memory[starts] = None
        situation = Situation(beliefs, planner_keys, steps, last_actions, observations, memory)
        if self._bounds:
            taken = self._real_actions(situation, self._bounds)
            no_values = np.zeros((len(keys), 0))
            return taken, BeliefAgentState(
                keys, steps, taken.astype(float), memory, no_values, beliefs
            )
        values = self.planner.action_values(situation)
        if np.shape(values) != (len(keys), n_actions):
            raise ValueError(
                f"The planner must value {n_actions} actions in each of {len(keys)} envs; "
                f"got shape {np.shape(values)}."
            )
        if self._available is not None:
            # In an MDP the observation is the state, so even a user's planner can be held to it.
            allowed = self._available[observations] | (observations == SKIPPED)[:, None]
            values = np.where(allowed, values, -np.inf)
        actions = _greedy_actions(np.ascontiguousarray(values, np.float64))
        return actions.copy(), BeliefAgentState(keys, steps, actions, memory, values, beliefs)

    def _real_actions(self, situation: Situation, bounds: Bounds) -> Array:
        """Return the planner's (B, U) actions, within the bounds and in the env's precision."""
        actions = np.asarray(self.planner.best_actions(situation))
        if actions.shape != situation.actions.shape:
            raise ValueError(
                f"The planner must give actions of shape {situation.actions.shape}; "
                f"got shape {actions.shape}."
            )
        if not np.isfinite(actions).all():
            raise ValueError(f"The planner gave the action {actions[~np.isfinite(actions)][0]}.")
        return np.asarray(actions.clip(*bounds), self.task.action_space.dtype)

    def with_actions(self, state: State, actions: Array) -> BeliefAgentState:
        last = self._named(state)
        if self._bounds:
            is_single = len(last.keys) == 1 and np.ndim(actions) < 2
            taken = checked_actions(self._bounds, actions, () if is_single else (len(last.keys),))
            return last._replace(actions=np.atleast_2d(taken))
        return last._replace(actions=np.array(actions, np.int64).reshape(len(last.keys)))

    def beliefs(self, state: State) -> Belief:
        """Return the batch of beliefs on which the agent acted when it returned `state`."""
        return self._named(state).beliefs

    def insight(self, state: State) -> Insight:
        last = self._named(state)
        belief = last.beliefs[:1]
        values = None if self._bounds else last.action_values[0]
        insight = Insight(action_values=values, policy=self.planner.state_policy())
        if isinstance(self.model, FiniteModel) and self.model.n_states <= _MAX_HISTOGRAM_STATES:
            insight = insight._replace(belief=belief.histogram(self.model.n_states)[0])
        if belief.is_sampled or not self._is_discrete:
            insight = insight.with_states(belief[0])
        return insight

    def to_content(self) -> dict[str, Any]:
        if not isinstance(self._filter_options.get("filter"), str | None):
            raise ValueError(
                f"Cannot save an agent with the filter {type(self.filter).__name__}: files hold no "
                'code. Only a filter that was chosen by name, such as "particle", can be saved.'
            )
        path = f"{type(self.planner).__module__}:{type(self.planner).__name__}"
        names = [name for name, listing in PLANNERS.items() if listing.path == path]
        if not names:
            raise ValueError(f"Cannot save the planner {path}: files hold no code.")
        return {
            "model": pack_model(self.model),
            "filter": self._filter_options,
            "planner": names[0],
            "plan": self.planner.to_content(),
        }

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        model = unpack_model(content["model"])
        kind = planner_class(content["planner"])
        planner = kind.from_content(model, task.discount, task.horizon, content["plan"])
        return cls(task, planner, model=model, **content["filter"])

    @staticmethod
    def _named(state: State) -> BeliefAgentState:
        """Selecting some episodes of a state gives a plain tuple, so put the names back."""
        if type(state) is BeliefAgentState:
            return state
        if len(state) != len(BeliefAgentState._fields) or not isinstance(state[-1], Belief):
            raise ValueError("This state comes from another kind of agent.")
        return BeliefAgentState(*state)


def _largest_array_size(belief: object) -> int:
    if not isinstance(belief, Belief):
        raise ValueError(
            f"A filter's beliefs must subclass beliefgym.models.Belief; got {type(belief)}."
        )
    return max([1, *(each.size for each in vars(belief).values() if isinstance(each, np.ndarray))])


@kernel
def _begin_step(
    keys: Keys, steps: Ints, actions: Ints, starts: Bools, n_actions: int
) -> tuple[Keys, Keys, Keys, Ints, Ints]:
    """Check a state's (B,) keys, steps and actions, and move them on, or restart where `starts`.

    It returns the next keys, the filter's keys, the planner's keys, the step counts and the last
    actions. They share two allocations, since each costs a noticeable part of a decision.
    """
    count = len(starts)
    if not len(keys) == len(steps) == len(actions) == count:
        raise ValueError("The state must hold one step count and one action for each env.")
    new_keys = np.empty((3, count), np.uint64)
    numbers = np.empty((2, count), np.int64)
    for i in range(count):
        if not START <= actions[i] < n_actions:
            raise ValueError("The state holds an illegal action.")
        for use in range(3):
            new_keys[use, i] = derive(keys[i], use)
        numbers[0, i] = 0 if starts[i] else steps[i] + 1
        numbers[1, i] = START if starts[i] else actions[i]
    return new_keys[0], new_keys[1], new_keys[2], numbers[0], numbers[1]


@kernel
def _greedy_actions(values: Floats) -> Ints:
    """Return the first action of the highest value in each row of (B, A), give or take round-off.

    A matrix product rounds differently in batches of different sizes, which must not settle ties.
    """
    actions = np.zeros(len(values), np.int64)
    for i in range(len(values)):
        best = -np.inf
        for action in range(values.shape[1]):
            best = max(best, values[i, action])
        enough = min(best * (1 - _RELATIVE_TIE_TOLERANCE), best * (1 + _RELATIVE_TIE_TOLERANCE))
        for action in range(values.shape[1] - 1, -1, -1):
            actions[i] = action if values[i, action] >= enough else actions[i]
    return actions

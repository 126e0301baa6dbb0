"""What every model with integer states shares: sampling, and a form as tables."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from operator import index
from typing import Any, TypeVar

import numpy as np
from numpy.random import Generator

from .dynamics import Dynamics, RolloutPolicy
from .errors import UnavailableActionError, UnsuitableError
from .numerics.arrays import Array, Bools, Floats, Ints
from .numerics.draws import Key, derive
from .numerics.kernels import kernel, specialised
from .simulator import START, Simulator, Step, require_model
from .stored import StoredModel

Result = TypeVar("Result")


class FiniteModel(StoredModel):
    """An immutable model whose states are numbered, so that it can be planned in with tables."""

    @property
    @abstractmethod
    def n_states(self) -> int:
        """States are numbered from 0 to one less than this."""

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return len(self.action_names)

    @abstractmethod
    def tabulate(self) -> Any:
        """Return the model as a `TabularModel`, with the same numbering. Real readings are binned.

        That class is built on this one, so it cannot be named in the signature.

        Raises:
            ValueError: if the tables would be too large.
        """


class DiscreteModel(FiniteModel):
    """An immutable model whose states and observations are numbered, with compiled dynamics.

    Attributes:
        optimistic_value: None, or a method `(discount) -> float` that bounds the optimal value at
            the start from above without tables. It serves as the reference for a huge model.
        describe_likeliest: None, or a method `(state) -> str` that puts into words a belief whose
            likeliest state is this. `explain` otherwise gives the state's name and probability.
    """

    optimistic_value: Callable[..., float] | None = None
    describe_likeliest: Callable[..., str] | None = None

    @property
    @abstractmethod
    def dynamics(self) -> Dynamics:
        """The compiled form of the model. A subclass should cache it."""

    @property
    @abstractmethod
    def observation_sizes(self) -> tuple[int, ...]:
        """How many values each sensor has. An observation's code is its C-order flat index."""

    @cached_property
    def rollout_policy(self) -> RolloutPolicy | None:
        """A policy that plays the model fairly well, for POMCP's rollouts, if it has one."""
        return None

    @property
    def shows_state(self) -> bool:
        """Whether the observation's code is always the state's."""
        return False

    @property
    def has_unavailable_actions(self) -> bool:
        """Whether some state lacks some action. That is so only for an `MDP` with -inf rewards."""
        return False

    @cached_property
    def n_symbols(self) -> int:
        """How many different observations the env can emit."""
        return math.prod(self.observation_sizes)

    def sample_start(self, count: int, rng: Generator) -> tuple[Ints, Ints]:
        return self._run(_sample_start, index(count), _key_from(rng))

    def sample_step(self, states: Array, action: int, rng: Generator) -> Step:
        action = int(checked_indices("action", action, self.n_actions))
        states = self._checked(states)
        if (mask := action_mask_of(self)) is not None and not mask[states, action].all():
            raise unavailable_action(self, states[mask[states, action].argmin()], action)
        return Step(*self._run(_sample_step, states, action, _key_from(rng)))

    def log_likelihood(self, states: Array, action: int, observation: Array) -> Floats:
        return self._run(
            _log_likelihoods,
            self._checked(states),
            int(checked_indices("action", action, self.n_actions, least=START)),
            int(checked_indices("observation", observation, self.n_symbols)),
        )

    def is_terminal(self, states: Array) -> Bools:
        return self._run(_are_terminal, self._checked(states))

    def _run(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Call a kernel with the dynamics and the arguments. See `specialised` for why."""
        if function not in self._machine_code:
            self._machine_code[function] = specialised(function, self.dynamics, *arguments)
        result: Result = self._machine_code[function](self.dynamics, *arguments)
        return result

    @cached_property
    def _machine_code(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        return {}

    def _checked(self, states: Array) -> Ints:
        return checked_indices("state", states, self.n_states).reshape(-1)


def tables_of(model: Simulator) -> Any:
    """Return a model as a `TabularModel`, for a planner or filter that cannot do without tables.

    Raises:
        UnsuitableError: if the model has no tables, or they would be too large.
    """
    if not isinstance(model, FiniteModel):
        require_model(model)
        raise UnsuitableError(
            f"A {type(model).__name__} has no tables: use particles, and pomcp to plan."
        )
    try:
        return model.tabulate()
    except ValueError as error:
        raise UnsuitableError(str(error)) from None


def action_mask_of(model: Simulator | None) -> Bools | None:
    """Return the model's (S, A) mask of available actions, or None if all always are."""
    if isinstance(model, DiscreteModel) and model.has_unavailable_actions:
        available: Bools = model.tabulate().available_actions
        return available
    return None


def unavailable_action(model: Simulator, state: int, action: int) -> UnavailableActionError:
    """Return the error for taking an action that the model does not offer in a state."""
    tables = tables_of(model)
    offered = np.flatnonzero(tables.available_actions[state]).tolist()
    return UnavailableActionError(
        f"The action {tables.action_names[action]!r} is not available in the state "
        f"{tables.state_names[state]!r}, where its reward is -inf. The available actions are "
        f'{offered}: an agent must choose from info["action_mask"] or env.action_masks().'
    )


def checked_indices(what: str, values: object, count: int, least: int = 0) -> Ints:
    """Return indices as a fresh int64 array. Kernels check no bounds, so their callers must.

    Args:
        what: what an index stands for, for the error message.
        values: a whole number, or an array of them.
        count: one more than the highest legal index.
        least: the lowest legal index.
    """
    array = np.asarray(values)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"Illegal {what} {values!r}: it must be a whole number, 0 to {count - 1}.")
    array = array.astype(np.int64, order="C")
    outside = _first_outside(array.reshape(-1), least, min(count, 2**63 - 1))
    if outside >= 0:
        raise ValueError(f"Illegal {what} {array.flat[outside]}: it must be 0 to {count - 1}.")
    return array


def _key_from(rng: Generator) -> Key:
    return np.uint64(rng.bit_generator.random_raw())


@kernel
def _first_outside(values: Ints, least: int, count: int) -> int:
    for i in range(len(values)):
        if not least <= values[i] < count:
            return i
    return -1


@kernel
def _sample_start(dynamics: Dynamics, count: int, key: Key) -> tuple[Ints, Ints]:
    states, observations = np.empty(count, np.int64), np.empty(count, np.int64)
    for i in range(count):
        states[i], observations[i] = dynamics.draw_start(derive(key, i))
    return states, observations


@kernel
def _sample_step(
    dynamics: Dynamics, states: Ints, action: int, key: Key
) -> tuple[Ints, Ints, Floats, Bools]:
    count = len(states)
    reached, observations = np.empty(count, np.int64), np.empty(count, np.int64)
    rewards = np.empty(count, np.float64)
    ended = np.empty(count, np.bool_)
    for i in range(count):
        step = dynamics.draw_step(states[i], action, derive(key, i))
        reached[i], observations[i], rewards[i], ended[i] = step
    return reached, observations, rewards, ended


@kernel
def _log_likelihoods(dynamics: Dynamics, states: Ints, action: int, observation: int) -> Floats:
    log_likelihoods = np.empty(len(states), np.float64)
    for i in range(len(states)):
        log_likelihoods[i] = dynamics.weigh(states[i], action, observation)
    return log_likelihoods


@kernel
def _are_terminal(dynamics: Dynamics, states: Ints) -> Bools:
    ended = np.empty(len(states), np.bool_)
    for i in range(len(states)):
        ended[i] = dynamics.ends(states[i])
    return ended

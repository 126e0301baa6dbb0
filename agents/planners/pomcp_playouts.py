"""Each kind of model, fitted to the search's `Playout`."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np
from numba.experimental import jitclass
from numpy.random import Generator

from ...models.arrays import Array, Floats, Ints
from ...models.discrete import DiscreteModel
from ...models.draws import Key, derive, uniform
from ...models.dynamics import Dynamics, compile_method
from ...models.rollout_policy import RolloutPolicy
from ...models.simulator import Simulator
from ...models.step_model import StepModel, own_copy, plain
from .pomcp_search import Playout, search, search_cached, search_uncached

Outcome = tuple[Any, int, float, bool]


class Engine(Protocol):
    """Makes playouts of one model, and has the form of the search that can run them."""

    search: Callable[..., None]

    def playout(self, states: Array, weights: Floats, key: Key) -> Playout: ...


def observation_code(observation: Any) -> int:
    """A number for any observation. Equal observations get equal numbers."""
    values = np.asarray(observation)
    if values.size == 1 and values.dtype.kind in "biu":
        return int(values.item())
    return zlib.crc32((values + np.float64(0)).tobytes())


class AtRandom(NamedTuple):
    """The `RolloutPolicy` of a model that has none."""

    actions: int

    def summarise(self, states: Ints, weights: Floats) -> Floats:
        return np.empty(0)

    def remember(self, memory: Floats, state: int, action: int, observation: int) -> None:
        pass

    def considers(self, memory: Floats, state: int, action: int) -> bool:
        return True

    def suggest(self, memory: Floats, state: int, key: Key) -> int:
        return int(uniform(key) * self.actions)


class _DiscretePlayout(NamedTuple):
    """`advantages` is (S, A), or has no rows if leaves are valued by rollouts."""

    dynamics: Dynamics
    policy: RolloutPolicy
    advantages: Floats
    states: Ints
    summary: Floats
    memory: Floats
    key: Key

    def begin(self, particle: int) -> int:
        for i in range(len(self.memory)):
            self.memory[i] = self.summary[i]
        return self.states[np.uint64(particle)]  # type: ignore[no-any-return]

    def appraise(self, state: int, appraisals: Floats) -> None:
        for action in range(len(appraisals)):
            if len(self.advantages):
                appraisals[action] = self.advantages[np.uint64(state), action]
            else:
                considered = self.policy.considers(self.memory, state, action)
                appraisals[action] = 0.0 if considered else -np.inf

    def play(self, state: int, action: int, scenario: int, depth: int) -> Outcome:
        key = derive(self.key, (scenario << 24) + 2 * depth)
        reached, observation, reward, ended = self.dynamics.draw_step(state, action, key)
        if not ended:
            self.policy.remember(self.memory, reached, action, observation)
        return reached, observation, reward, ended

    def default_action(self, state: int, scenario: int, depth: int) -> int:
        key = derive(self.key, (scenario << 24) + 2 * depth + 1)
        return self.policy.suggest(self.memory, state, key)


for _name in ("begin", "appraise", "play", "default_action"):
    compile_method(getattr(Playout, _name))


class DiscreteEngine:
    """Runs a model's compiled dynamics."""

    def __init__(self, model: DiscreteModel, policy: RolloutPolicy, advantages: Floats) -> None:
        self._parts = model.dynamics, policy, advantages
        self.search: Callable[..., None] = search_cached

    def playout(self, states: Array, weights: Floats, key: Key) -> Playout:
        summary = self._parts[1].summarise(states, weights)
        return _DiscretePlayout(*self._parts, states, summary, summary.copy(), key)


def _playout_class(
    step: Callable[[Any, int, Generator], Outcome],
    rollout: Callable[[Any, Generator], int],
    copy: Callable[[Any], Any],
) -> Callable[[Any, Generator], Playout]:
    """A plain Python class that Numba can also compile, if the three functions are jitted."""

    class FunctionPlayout:
        def __init__(self, states: Any, rng: Generator) -> None:
            self.states, self.rng = states, rng

        def begin(self, particle: int) -> Any:
            return copy(self.states[particle])

        def appraise(self, state: Any, appraisals: Floats) -> None:
            pass

        def play(self, state: Any, action: int, scenario: int, depth: int) -> Outcome:
            reached, observation, reward, ended = step(state, action, self.rng)
            return reached, int(observation), float(reward), bool(ended)

        def default_action(self, state: Any, scenario: int, depth: int) -> int:
            return rollout(state, self.rng)

    return FunctionPlayout


def _random_action(actions: int) -> Callable[[Any, Generator], int]:
    return lambda state, rng: int(rng.random() * actions)


def _functions(model: StepModel) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return plain(model.step), plain(model.rollout or _random_action(len(model.action_names)))


class BatchEngine:
    """Runs a simulator's NumPy functions on batches of one."""

    def __init__(self, model: Simulator) -> None:
        def step(states: Array, action: int, rng: Generator) -> Outcome:
            reached, observations, rewards, ended = model.sample_step(states, action, rng)
            return reached, observation_code(observations[0]), rewards[0], ended[0]

        self._make = _playout_class(step, _random_action(len(model.action_names)), np.copy)
        self.search: Callable[..., None] = search

    def playout(self, states: Array, weights: Floats, key: Key) -> Playout:
        return self._make(states[:, None], np.random.default_rng(key))


class FunctionEngine:
    """Runs a `StepModel` as plain Python."""

    def __init__(self, model: StepModel) -> None:
        self._make = _playout_class(*_functions(model), own_copy)
        self.search: Callable[..., None] = search

    def playout(self, states: Array, weights: Floats, key: Key) -> Playout:
        return self._make(states["state"], np.random.default_rng(key))


class CompiledFunctionEngine:
    """Runs a `StepModel` as machine code. Raises whatever Numba does if that cannot be made."""

    def __init__(self, model: StepModel, examples: Array) -> None:
        step, rollout = (numba.njit(each, boundscheck=True) for each in _functions(model))
        rng_type = numba.typeof(np.random.default_rng(0))
        self._state_type = _state_type(step, examples["state"], rng_type)
        is_array = isinstance(self._state_type, numba.types.Array)
        copy = numba.njit((lambda state: state.copy()) if is_array else (lambda state: state))
        fields = {"states": numba.types.ListType(self._state_type), "rng": rng_type}
        self._make: Callable[..., Playout] = jitclass(_playout_class(step, rollout, copy), fields)
        self.search: Callable[..., None] = search_uncached

    def playout(self, states: Array, weights: Floats, key: Key) -> Playout:
        listed = numba.typed.List.empty_list(self._state_type, len(states))
        for state in states["state"]:
            listed.append(state)
        return self._make(listed, np.random.default_rng(key))


def _state_type(step: Any, examples: Array, rng_type: Any) -> Any:
    """The type that holds every state: one that starts as whole numbers may not stay so."""
    unify = step.typingctx.unify_types
    known, widened = None, unify(*{numba.typeof(state) for state in examples})
    while widened != known:
        if not (isinstance(widened, numba.types.Array) or _is_numbers(widened)):
            raise TypeError("A state must be a number, a tuple of numbers or an array.")
        known = widened
        step.compile((known, numba.int64, rng_type))
        widened = unify(known, step.nopython_signatures[-1].return_type[0])
    return known


def _is_numbers(kind: Any) -> bool:
    if isinstance(kind, numba.types.BaseTuple):
        return all(map(_is_numbers, kind))
    return isinstance(kind, numba.types.Number | numba.types.Boolean)

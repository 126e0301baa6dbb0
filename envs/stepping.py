"""The kernels that turn a model into episodes, for one env and for a batch.

Randomness is counter-based (see models/numerics/draws.py). Each env has a stream key, made from its
seed. Episode k has the stream's k-th child as its key, and step t draws from that key's t-th child,
the start being step 0. So episode k meets the same draws whichever agent plays it, alone or in a
batch.

The kernels run compiled on a `DiscreteModel`, and as plain Python on any other simulator. A
`LinearGaussian`, whose states are vectors, has compiled draws and batch kernels of its own. A
simulator that `draws_by_row` steps a whole batch in one call. In the shapes below, N is the number
of envs.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import Space, spaces

from ..models.discrete import DiscreteModel
from ..models.dynamics import Dynamics
from ..models.gaussian.dynamics import LinearDynamics, draw_linear
from ..models.gaussian.linear import LinearGaussian
from ..models.numerics.arrays import Array, Bools, Floats, Ints
from ..models.numerics.draws import Key, KeyedGenerator, Keys, derive, derive_each
from ..models.numerics.kernels import inline_kernel, kernel, specialised
from ..models.numerics.row_draws import RowGenerator, derive_pairs
from ..models.simulator import Simulator
from ..models.step_model import python_function

EPISODE_OVER = -1
"""The step count of an env whose episode has ended."""


class BatchState(NamedTuple):
    """The progress of each env of a batch. The kernels change these arrays in place.

    Attributes:
        streams: (N,): the key from which all of an env's episodes are derived.
        episodes: (N,): the number of the next episode.
        keys: (N,): the key of the current episode.
        steps: (N,): the steps taken in the current episode, or `EPISODE_OVER`.
        states: (N,): the hidden states, as integers or as Python objects. Those of a
            `LinearGaussian`, or of a model that `draws_by_row`, keep their own shape and type.
    """

    streams: Keys
    episodes: Ints
    keys: Keys
    steps: Ints
    states: Array


@inline_kernel
def start_one(model: Dynamics, stream: Key, episode: int) -> tuple[Key, int, int]:
    """Draw the start of an episode.

    Args:
        model: the model's dynamics.
        stream: the env's stream key.
        episode: the episode's number, from 0.

    Returns:
        The episode's key, its first state and the observation at reset.
    """
    # Run as Python, a key is a plain int, which Numba would try to fit into a signed one.
    key = np.uint64(derive(np.uint64(stream), episode))
    state, observation = model.draw_start(derive(key, 0))
    return key, state, observation


@inline_kernel
def step_one(
    model: Dynamics, state: int, action: int, key: Key, step: int
) -> tuple[int, int, float, bool]:
    """Draw one step of an episode.

    Args:
        model: the model's dynamics.
        state: the state before the step.
        action: the action taken.
        key: the episode's key.
        step: the step's number, from 1.

    Returns:
        The next state, the observation, the reward, and whether the episode terminated.
    """
    return model.draw_step(state, action, derive(key, step))


@kernel(allocates=False)
def start_finished(model: Dynamics, batch: BatchState, observations: Array) -> None:
    """Begin the next episode in each env whose last one is over.

    Args:
        model: the model's dynamics.
        batch: the envs.
        observations: (N, ...): receives the first observation of each env that starts.
    """
    for i in range(len(observations)):
        if batch.steps[i] == EPISODE_OVER:
            batch.keys[i] = derive(batch.streams[i], batch.episodes[i])
            batch.states[i], observations[i] = model.draw_start(derive(batch.keys[i], 0))
            batch.episodes[i] += 1
            batch.steps[i] = 0


@kernel(allocates=False)
def step_running(
    model: Dynamics,
    batch: BatchState,
    actions: Array,
    limit: int,
    observations: Array,
    rewards: Floats,
    terminated: Bools,
    truncated: Bools,
) -> None:
    """Step each env whose episode is not over, and leave the others' outputs untouched.

    Args:
        model: the model's dynamics.
        batch: the envs.
        actions: (N,): each env's action, or (N, U) if actions are real.
        limit: the time limit, in steps.
        observations: (N, ...): receives the observations.
        rewards: (N,): receives the rewards.
        terminated: (N,): receives whether the model ended the episode.
        truncated: (N,): receives whether the time limit was reached.
    """
    for i in range(len(actions)):
        if batch.steps[i] != EPISODE_OVER:
            batch.steps[i] += 1
            key = derive(batch.keys[i], batch.steps[i])
            step = model.draw_step(batch.states[i], actions[i], key)
            batch.states[i], observations[i], rewards[i], terminated[i] = step
            truncated[i] = batch.steps[i] >= limit


@kernel
def _start_finished_linear(
    arrays: tuple[Floats, ...], batch: BatchState, observations: Array
) -> None:
    """`start_finished`, given the `start_arrays` of a `LinearDynamics`."""
    size, controls = arrays[1].shape
    zero_state = np.zeros(size)
    zero_control = np.zeros(controls)
    drawn = np.empty((2, size + observations.shape[1]))
    for i in range(len(observations)):
        if batch.steps[i] == EPISODE_OVER:
            batch.keys[i] = derive(batch.streams[i], batch.episodes[i])
            key = derive(batch.keys[i], 0)
            draw_linear(arrays, zero_state, zero_control, key, drawn)
            _store(drawn, batch.states, observations, i)
            batch.episodes[i] += 1
            batch.steps[i] = 0


@kernel
def _step_running_linear(
    arrays: tuple[Floats, ...],
    batch: BatchState,
    controls: Floats,
    limit: int,
    observations: Array,
    rewards: Floats,
    terminated: Bools,
    truncated: Bools,
) -> None:
    """`step_running`, given the `step_arrays` of a `LinearDynamics` and (N, U) `controls`."""
    drawn = np.empty((2, batch.states.shape[1] + observations.shape[1]))
    for i in range(len(controls)):
        if batch.steps[i] != EPISODE_OVER:
            batch.steps[i] += 1
            key = derive(batch.keys[i], batch.steps[i])
            rewards[i] = draw_linear(arrays, batch.states[i], controls[i], key, drawn)
            _store(drawn, batch.states, observations, i)
            terminated[i] = False
            truncated[i] = batch.steps[i] >= limit


@inline_kernel
def _store(drawn: Floats, states: Floats, observations: Array, env: int) -> None:
    """Copy what `draw_linear` has `drawn` to the rows of one `env`."""
    # Numba takes seconds to compile the assignment of a slice.
    for i in range(states.shape[1]):
        states[env, i] = drawn[0, i]
    for i in range(observations.shape[1]):
        observations[env, i] = drawn[0, states.shape[1] + i]


def _start_finished_by_row(model: Simulator, batch: BatchState, observations: Array) -> None:
    """`start_finished`, for a `model` that `draws_by_row`."""
    envs = np.flatnonzero(batch.steps == EPISODE_OVER)
    if len(envs):
        batch.keys[envs] = keys = derive_pairs(batch.streams[envs], batch.episodes[envs])
        rng: Any = RowGenerator(derive_each(keys, 0))
        batch.states[envs], drawn = model.sample_start(len(envs), rng)
        observations[envs] = drawn.reshape(-1, *observations.shape[1:])
        batch.episodes[envs] += 1
        batch.steps[envs] = 0


def _step_running_by_row(
    model: Simulator,
    batch: BatchState,
    actions: Array,
    limit: int,
    observations: Array,
    rewards: Floats,
    terminated: Bools,
    truncated: Bools,
) -> None:
    """`step_running`, for a `model` that `draws_by_row`."""
    envs = np.flatnonzero(batch.steps != EPISODE_OVER)
    if len(envs):
        steps = batch.steps[envs] + 1
        rng: Any = RowGenerator(derive_pairs(batch.keys[envs], steps))
        step = model.sample_step(batch.states.take(envs, axis=0), actions.take(envs, axis=0), rng)
        if not np.isfinite(step.rewards).all():
            raise ValueError("The model gave a reward that is NaN or infinite.")
        # Assigning whole rows by their numbers is slow, and most steps have no env to leave out.
        rows = slice(None) if len(envs) == len(actions) else envs
        observations[rows] = step.observations.reshape(-1, *observations.shape[1:])
        batch.states[rows], rewards[rows], terminated[rows] = (
            step.states,
            step.rewards,
            step.terminated,
        )
        batch.steps[rows], truncated[rows] = steps, steps >= limit


@inline_kernel
def mark_finished(steps: Ints, terminated: Bools, truncated: Bools) -> None:
    """Set `steps` to `EPISODE_OVER` where `terminated` or `truncated` holds. All are (N,)."""
    for i in range(len(steps)):
        steps[i] = EPISODE_OVER if terminated[i] | truncated[i] else steps[i]


def bind(
    function: Callable[..., Any], model: Simulator, space: Space[Any], *example: object
) -> Callable[..., Any]:
    """Fix the model of one of the kernels above.

    Args:
        function: the kernel.
        model: the model, which decides whether the kernel is compiled or runs as Python.
        space: the observation space, to which a Python simulator's observations are converted.
        *example: values with the types of the kernel's other arguments, for compiling it.

    Returns:
        A function of those other arguments.
    """
    if isinstance(model, DiscreteModel):
        return partial(specialised(function, model.dynamics, *example), model.dynamics)
    if model.draws_by_row and function in (start_finished, step_running):
        by_row = _start_finished_by_row if function is start_finished else _step_running_by_row
        return partial(by_row, model)
    if not _is_linear(model, space):
        return partial(python_function(function), _SampledDynamics(model, space))
    dynamics = LinearDynamics(cast(LinearGaussian, model), space.dtype)
    if function is start_finished:
        return partial(_start_finished_linear, dynamics.start_arrays)
    if function is step_running:
        return lambda batch, actions, *others: _step_running_linear(
            dynamics.step_arrays, batch, dynamics.controls(actions), *others
        )
    return partial(python_function(function), dynamics)


def blank_states(model: Simulator, space: Space[Any], count: int) -> Array:
    """Return the array for `BatchState.states`.

    Args:
        model, space: as for `bind`.
        count: N, the number of envs.
    """
    if _is_linear(model, space):
        return np.zeros((count, cast(LinearGaussian, model).state_size))
    if model.draws_by_row:
        rng: Any = RowGenerator(np.zeros(1, np.uint64))
        example = model.sample_start(1, rng)[0]
        return np.zeros((count, *example.shape[1:]), example.dtype)
    return np.zeros(count, np.int64 if isinstance(model, DiscreteModel) else object)


def _is_linear(model: Simulator, space: Space[Any]) -> bool:
    """Whether `LinearDynamics` applies. A subclass of the model may have changed its equations."""
    return (
        type(model) is LinearGaussian
        and space.shape == (model.reading_size,)
        and space.dtype != np.float16  # Numba lacks this type.
    )


class _SampledDynamics:
    """The draws of `Dynamics`, made by a simulator's NumPy functions on a batch of one."""

    def __init__(self, model: Simulator, space: Space[Any]) -> None:
        self._model = model
        self._space = space
        self._generator = KeyedGenerator()

    def draw_start(self, key: Key) -> tuple[Any, Any]:
        states, observations = self._model.sample_start(1, self._rng(key))
        return states[0], self._checked_observation(observations[0])

    def draw_step(self, state: Any, action: Any, key: Key) -> tuple[Any, Any, float, bool]:
        # The model may change a real action in place, and the env's history holds it too.
        action = action.copy() if isinstance(action, np.ndarray) else int(action)
        step = self._model.sample_step(np.array([state]), action, self._rng(key))
        converted = self._checked_observation(step.observations[0])
        reward = float(step.rewards[0])
        if not math.isfinite(reward):
            raise ValueError(f"The model gave the reward {reward} for action {action}.")
        return step.states[0], converted, reward, bool(step.terminated[0])

    def _rng(self, key: Key) -> Any:
        if self._model.draws_by_row:
            return RowGenerator(np.array([key], np.uint64))
        return self._generator.at(key)

    def _checked_observation(self, observation: Any) -> Any:
        """Convert an observation to the space's type and shape, and check a Discrete one."""
        converted = np.array(observation, self._space.dtype).reshape(self._space.shape or ())[()]
        if isinstance(self._space, spaces.Discrete) and not (
            converted == observation and 0 <= converted - self._space.start < self._space.n
        ):
            raise ValueError(f"The model gave the observation {observation}, not in {self._space}.")
        return converted

"""The compiled, keyed draws of a `LinearGaussian`, for its env and its particle filter."""

from collections.abc import Sized
from typing import Any

import numpy as np

from ..numerics.arrays import Array, Bools, Floats, Ints, read_only
from ..numerics.draws import Key, Keys, derive
from ..numerics.kernels import inline_kernel, inner_kernel, kernel
from ..numerics.normal import normal
from .linear import LinearGaussian

_MIN_DRAWS_TO_UNROLL = 10_000
"""An update of this many particles gets code compiled for the model's dimensions. Not tuned."""


class LinearDynamics:
    """Draws one episode's steps from keys, as `Dynamics` does for a model with numbered states.

    Args:
        model: the model.
        dtype: the type to which readings are converted.

    Attributes:
        start_arrays, step_arrays: the model's arrays, as `draw_linear` takes them.
    """

    def __init__(self, model: LinearGaussian, dtype: Any) -> None:
        self._dtype = dtype
        self._channels = model.reading_size
        self._is_numbered = model.action_bounds is None
        self._controls = model.controls(np.arange(len(model.action_names)))
        self._unused = (np.zeros(model.state_size), np.zeros(model.control.shape[1]))
        shared = (model.sensor, model.sensor_offset, model.sensor_root, model.target)
        shared_arrays = (*shared, model.state_cost, model.action_cost)
        matrices = (model.transition, model.control)
        step = (model.transition_offset, model.transition_root)
        self.start_arrays = (*matrices, model.start_mean, model.start_root, *shared_arrays)
        self.step_arrays = (*matrices, *step, *shared_arrays)

    def controls(self, actions: Any) -> Floats:
        """Return the (..., U) controls for one checked action, or for a batch of `actions`."""
        controls: Floats = self._controls[actions] if self._is_numbered else actions
        return controls

    def draw_start(self, key: Key) -> tuple[Floats, Array]:
        """Return the first state that a `key` gives, and its reading."""
        return self._draw(self.start_arrays, *self._unused, key)[:2]

    def draw_step(self, state: Floats, action: Any, key: Key) -> tuple[Floats, Array, float, bool]:
        """Return the next state, its reading, the reward, and that the episode goes on.

        Args:
            state: (D,).
            action: a (U,) float64 control or a number, which the caller has checked.
            key: the source of the draws.
        """
        state = np.asarray(state, np.float64)
        if state.shape != self._unused[0].shape:  # A user may have set the env's state.
            raise ValueError(f"The state must have shape {self._unused[0].shape}; got {state!r}.")
        return *self._draw(self.step_arrays, state, self.controls(action), key), False

    def _draw(
        self, arrays: tuple[Floats, ...], state: Floats, control: Floats, key: Key
    ) -> tuple[Floats, Array, float]:
        size = len(state)
        drawn = np.empty((2, size + self._channels))
        reward = draw_linear(arrays, state, control, np.uint64(key), drawn)
        return drawn[0, :size], drawn[0, size:].astype(self._dtype), reward


@inline_kernel
def draw_linear(
    arrays: tuple[Floats, ...], state: Floats, action: Floats, key: Key, drawn: Floats
) -> float:
    """Draw the next state and its reading, and return the reward. A start is a step from zero.

    Args:
        arrays: the `start_arrays` or the `step_arrays` of a `LinearDynamics`.
        state, action, key: the (D,) state, the (U,) control, and the source of the draws.
        drawn: (2, D + K). Its first row receives the state and the reading, and its second their
            noise.
    """
    transition, control, offset, root = arrays[:4]
    sensor, sensor_offset, sensor_root, target, state_cost, action_cost = arrays[4:]
    size = len(state)
    reached, reading, noise = drawn[0, :size], drawn[0, size:], drawn[1]
    for i in range(len(noise)):
        noise[i] = normal(derive(key, i))
    for i in range(size):
        moved = dot(transition[i], state) + dot(control[i], action)
        reached[i] = offset[i] + moved + dot(root[i], noise)
    for i in range(len(sensor)):
        reading[i] = sensor_offset[i] + dot(sensor[i], reached)
        reading[i] += dot(sensor_root[i], noise[size:])
    reward = 0.0
    for i in range(size):
        for j in range(size):
            reward -= (state[i] - target[i]) * state_cost[i, j] * (state[j] - target[j])
    for i in range(len(action)):
        reward -= action[i] * dot(action_cost[i], action)
    if not np.isfinite(reward):
        raise ValueError("The state has overflowed: the model is unstable under these actions.")
    return reward


@inner_kernel
def dot(row: Floats, vector: Floats) -> float:
    """Return the product of a `row` of a matrix with the first numbers of a `vector`."""
    total = 0.0
    for j in range(len(row)):
        total += row[j] * vector[j]
    return total


def propagate_particles(
    model: LinearGaussian,
    states: Floats,
    ancestors: Ints,
    log_weights: Floats,
    starts: Bools,
    actions: Array,
    readings: Floats,
    keys: Keys,
) -> Floats:
    """Move B beliefs of N particles by draws from the model, and weigh them by a reading.

    Args:
        model: the model.
        states: (B, N, D), before the step.
        ancestors: (B, N), the particle from which each new one moves.
        log_weights: (B, N), to which each new particle's log-likelihood is added.
        starts: (B,), true where the particles are drawn from the start instead.
        actions: one for each belief, already checked.
        readings: (B, K), with NaN for a missing channel.
        keys: (B,), the source of each belief's draws.

    Returns:
        The (B, N, D) new states.
    """
    if states.shape != (*ancestors.shape, model.state_size):
        raise ValueError(f"Expected particles of {model.state_size} numbers; got {states.shape}.")
    pushed = model.controls(actions) @ model.control.T + model.transition_offset
    offsets = np.where(starts[:, None], model.start_mean, pushed)
    missing = np.isnan(readings)
    patterns = missing[:1]
    kinds = np.zeros(len(missing), np.int64)
    if (missing != patterns).any():
        patterns, kinds = np.unique(missing, axis=0, return_inverse=True)
    whitenings, log_scales = map(np.array, zip(*map(model.reading_density, patterns), strict=True))
    errors = np.where(missing, 0.0, readings - model.sensor_offset)
    moved = np.empty(states.shape)
    _propagate(
        *model.loop_axes(unrolled=ancestors.size >= _MIN_DRAWS_TO_UNROLL),
        model.transition,
        model.start_root,
        model.transition_root,
        read_only(states),
        ancestors,
        np.ascontiguousarray(starts),
        offsets,
        kinds.reshape(-1),
        whitenings @ model.sensor,
        log_scales,
        np.einsum("bij,bj->bi", whitenings[kinds.reshape(-1)], errors),
        keys,
        moved,
        log_weights,
    )
    return moved


@kernel
def _propagate(
    state_axis: Sized,
    channel_axis: Sized,
    transition: Floats,
    start_root: Floats,
    transition_root: Floats,
    states: Floats,
    ancestors: Ints,
    starts: Bools,
    offsets: Floats,
    kinds: Ints,
    sensors: Floats,
    log_scales: Floats,
    readings: Floats,
    keys: Keys,
    moved: Floats,
    log_weights: Floats,
) -> None:
    """The loop of `propagate_particles`.

    The particles of a belief are worked on as (D, N), so that the loops use vector registers.

    Args:
        state_axis, channel_axis: the model's `loop_axes`.
        transition, start_root, transition_root: the model's matrices.
        states, ancestors, starts, keys, log_weights: as for `propagate_particles`.
        offsets: (B, D), what the control and the offset add to a state; or the start's mean.
        kinds: (B,), the number of each belief's pattern of missing channels.
        sensors, log_scales: for each pattern, the whitened (K, D) sensor and the log normaliser.
        readings: (B, K), whitened, less the sensor's offset.
        moved: (B, N, D), for the new states.
    """
    size, channels = len(state_axis), len(channel_axis)
    count = ancestors.shape[1]
    draw_keys = np.empty(size * count, np.uint64)
    flat_noise = np.empty(size * count)
    noise = flat_noise.reshape(size, count)
    before = np.empty((size, count))
    after = np.empty((size, count))
    for b in range(len(ancestors)):
        key = keys[b]
        for n in range(len(draw_keys)):
            draw_keys[n] = derive(key, n)
        for n in range(len(draw_keys)):
            flat_noise[n] = normal(draw_keys[n])
        is_start = starts[b]
        for n in range(count):
            ancestor = np.uint64(ancestors[b, n])
            for i in range(size):
                before[i, n] = 0.0 if is_start else states[b, ancestor, i]
        root = start_root if is_start else transition_root
        for i in range(size):
            for n in range(count):
                total = offsets[b, i]
                for j in range(size):
                    total += transition[i, j] * before[j, n] + root[i, j] * noise[j, n]
                after[i, n] = total
        sensor = sensors[kinds[b]]
        logs = log_weights[b]
        share = log_scales[kinds[b]] / channels
        for i in range(channels):
            for n in range(count):
                error = readings[b, i]
                for j in range(size):
                    error -= sensor[i, j] * after[j, n]
                logs[n] += share - 0.5 * error * error
        for n in range(count):
            for i in range(size):
                moved[b, n, i] = after[i, n]

"""One step of the Kalman filter for a batch of beliefs, compiled.

`condition` ends every step. `LinearStep` begins that of a linear model, and `unscented.py` that of
any other.
"""

import math
from typing import NamedTuple

import numpy as np

from ...gaussian.dynamics import dot
from ...gaussian.linear import LinearGaussian
from ...numerics import simd
from ...numerics.arrays import Array, Bools, Floats
from ...numerics.kernels import inner_kernel, kernel
from ...numerics.simd import DOUBLE_WIDTH
from .factors import LOG_ROOT_TWO_PI, copy_factor, new_columns, triangularise

OVERFLOWED = (
    "The belief has overflowed. The model is unstable in a direction that it does not read."
)
"""The message for a mean or a covariance that is not finite."""


class Updated(NamedTuple):
    """A batch of beliefs after a step.

    Attributes:
        means: (B, D).
        roots: (B, D, D), lower triangular.
        log_densities: (B,), of this step's reading given the earlier ones.
        innovations: (B, K), whitened.
        factors: (B, R, R), where R is K + D, or K + 2 D for smoothing.
    """

    means: Floats
    roots: Floats
    log_densities: Floats
    innovations: Floats
    factors: Floats

    @classmethod
    def empty(cls, count: int, size: int, channels: int, rows: int) -> "Updated":
        """Return room for `count` beliefs of a `size`, with `channels` and `rows` as K and R."""
        state = np.empty((count, size)), np.empty((count, size, size))
        reading = np.empty(count), np.empty((count, channels))
        return cls(*state, *reading, np.empty((count, rows, rows)))


@inner_kernel
def condition(columns: Floats, count: int, missing: Bools, new: Updated, b: int) -> None:
    """Condition one predicted belief on a reading.

    Args:
        columns, count, missing: the joint distribution's root, as for `triangularise`.
        new: the batch. In row `b`, `means` must hold the predicted mean, and `innovations` the
            reading less its predicted mean. That row of every array is then set.
        b: the belief's row.
    """
    mean, root, innovations = new.means[b], new.roots[b], new.innovations[b]
    size, channels = len(mean), len(innovations)
    for i in range(channels):
        simd.keep_rolled()
        missing[i] = math.isnan(innovations[i])
    triangularise(columns, new.factors.shape[1], count, missing)
    copy_factor(columns, new.factors[b])
    log_density = 0.0
    for j in range(channels):
        deviation = columns[j, j]
        innovation = innovations[j] = innovations[j] / deviation if deviation else 0.0
        if deviation:
            log_density -= innovation * innovation / 2 + math.log(deviation) + LOG_ROOT_TWO_PI
        for i in range(j + 1, channels):
            simd.keep_rolled()
            innovations[i] -= columns[j, i] * innovation
        for i in range(size):
            simd.keep_rolled()
            mean[i] += columns[j, channels + i] * innovation
    new.log_densities[b] = log_density
    is_finite = True
    for i in range(size):
        is_finite &= math.isfinite(mean[i])
        for j in range(size):
            simd.keep_rolled()
            root[i, j] = columns[channels + j, channels + i]
            is_finite &= math.isfinite(root[i, j])
    if not is_finite:
        raise ValueError(OVERFLOWED)


class LinearStep:
    """The step of a `LinearGaussian`.

    The reading, the next state and, for smoothing, z are linear in z and the two noises. The matrix
    of that map has 2 D + K columns, in that order, and only its first D depend on the belief.

    Args:
        model: the model.
        smoothing: whether the factors need the rows of the backward pass.

    Attributes:
        rows: R, the number of rows in a factor.
        response: the D columns that say how the rows respond to the state before the step.
        constants: the columns for a belief with no variance: (2, 2 D + K, padded R), for a step
            and for the start of an episode.
    """

    def __init__(self, model: LinearGaussian, smoothing: bool = False) -> None:
        self._model = model
        size, channels = model.state_size, model.reading_size
        self.rows = channels + size * (2 if smoothing else 1)
        height = simd.padded(self.rows)
        from_state = np.eye(size, height, channels)  # From the next state to the rows.
        from_state[:, :channels] = model.sensor.T
        self.response = model.transition.T @ from_state
        self.constants = np.zeros((2, 2 * size + channels, height))
        if smoothing:
            self.constants[:, :size] = np.eye(size, height, channels + size)
        self.constants[0, size:-channels] = model.transition_root.T @ from_state
        self.constants[1, size:-channels] = model.start_root.T @ from_state
        self.constants[:, -channels:, :channels] = model.sensor_root.T

    def __call__(
        self, means: Floats, roots: Floats, starts: Bools, actions: Array, readings: Floats
    ) -> Updated:
        """Predict the next state, and condition it on a reading.

        Args:
            means, roots: (B, D) and (B, D, D), the beliefs before the step.
            starts: (B,), true where an episode begins, and the belief and the action are ignored.
            actions: one for each belief, already checked.
            readings: (B, K), with NaN for a missing channel.
        """
        model = self._model
        new = Updated.empty(len(means), model.state_size, model.reading_size, self.rows)
        controls = model.controls(actions)
        if controls.shape != (len(means), model.control.shape[1]):
            raise ValueError(f"Expected an action for each belief; got shape {actions.shape}.")
        given = (means, roots, controls, readings)
        _update_linear(
            model.mean_arrays, self.response, self.constants, starts, *map(owned, given), *new
        )
        return new


def owned(array: Array) -> Floats:
    """Return a contiguous, writable float64 copy of an `array`, so that a kernel compiles once."""
    return np.array(array, np.float64, order="C")


@inner_kernel
def fill_linear(
    columns: Floats, response: Floats, constants: Floats, is_start: bool, roots: Floats, first: int
) -> None:
    """Write the joint distribution of a linear model's step.

    Args:
        columns: for the result.
        response, constants: those of a `LinearStep`.
        is_start: whether an episode begins, so that the belief is ignored.
        roots, first: a (B, R, R) array that holds the root of the belief as a block, and the flat
            index at which that begins.
    """
    size, height = response.shape
    for j in range(constants.shape[1]):
        terms = size if j < size and not is_start else 0
        for place in range(0, height, DOUBLE_WIDTH):
            moved = simd.weighted_sum(
                terms, roots, first + j, roots.shape[2], response, place, height
            )
            constant = simd.load(constants[int(is_start)], j * height + place)
            simd.store(columns, j * height + place, simd.add(moved, constant))


@kernel
def _update_linear(
    model: tuple[Floats, ...],
    response: Floats,
    constants: Floats,
    starts: Bools,
    means: Floats,
    roots: Floats,
    controls: Floats,
    readings: Floats,
    *results: Floats,
) -> None:
    """The loop of `LinearStep`. The `model` is its `mean_arrays`, and `results` an `Updated`."""
    transition, control, transition_offset, sensor, sensor_offset, start_mean = model
    new = Updated(*results)
    size, channels = means.shape[1], readings.shape[1]
    count = constants.shape[1]
    columns = new_columns(count + channels, new.factors.shape[1])
    missing = np.empty(channels, np.bool_)
    for b in range(len(means)):
        for i in range(size):
            moved = dot(transition[i], means[b]) + dot(control[i], controls[b])
            new.means[b, i] = start_mean[i] if starts[b] else moved + transition_offset[i]
        for i in range(channels):
            new.innovations[b, i] = readings[b, i] - sensor_offset[i] - dot(sensor[i], new.means[b])
        fill_linear(columns, response, constants, starts[b], roots, b * size * size)
        condition(columns, count, missing, new, b)

"""One step of the unscented Kalman filter, for a batch of beliefs.

The unscented transform evaluates a nonlinear mean at 2 D + 1 sigma points: the mean, and a pair on
either side of it along each column of the covariance's root. See Julier and Uhlmann (1997), "A new
extension of the Kalman filter to nonlinear systems". The points are drawn again after the
prediction, so that the reading sees the transition's noise. No weight is negative, and so every
covariance is positive semi-definite.

The model's functions are NumPy's, so a step is three kernels with a call of one between each two.
"""

import math

import numpy as np

from ...gaussian.base import AdditiveGaussian
from ...numerics import simd
from ...numerics.arrays import Array, Bools, Floats
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from .factors import copy_factor, new_columns, triangularise
from .step import Updated, condition, owned

_GAUSSIAN_KURTOSIS = 3
"""Points at the square root of this match a Gaussian's fourth moment along each axis."""


def update(
    model: AdditiveGaussian,
    means: Floats,
    roots: Floats,
    starts: Bools,
    actions: Array,
    readings: Floats,
    smoothing: bool = False,
) -> Updated:
    """Predict the next state, and condition it on a reading.

    Args:
        model: the model.
        means, roots, starts, actions, readings: as for a `LinearStep`.
        smoothing: whether the factors need the rows of the backward pass.
    """
    count, size, channels = len(starts), model.state_size, model.reading_size
    if np.count_nonzero(starts):
        means, roots, actions = means[~starts], roots[~starts], actions[~starts]
    moved = sigma_points(owned(means), owned(roots))
    if len(moved):
        moved = owned(model.transition_mean(moved, actions.repeat(2 * size + 1, axis=0)))
    rows = size * (2 if smoothing else 1)
    new = Updated.empty(count, size, channels, channels + rows)
    spreads, points = np.empty((count, rows, rows)), np.empty((count * (2 * size + 1), size))
    noises = (model.start_mean, model.start_root, model.transition_root)
    _predict(*noises, starts, moved, new.means, spreads, points)
    _correct(model.sensor_root, spreads, owned(model.reading_mean(points)), owned(readings), *new)
    return new


@inline_kernel
def sigma_weights(size: int) -> tuple[float, float]:
    """Return the weight of the centre and that of each other point, for a state of this `size`.

    Julier's parameter kappa is 3 - D, but never negative.
    """
    spread = max(_GAUSSIAN_KURTOSIS, size)
    return 1 - size / spread, 0.5 / spread


@kernel
def sigma_points(means: Floats, roots: Floats) -> Floats:
    """Return (B * (2 D + 1), D) points for (B, D) `means` and (B, D, D) `roots`, centre first."""
    count, size = means.shape
    points = np.empty((count * (2 * size + 1), size))
    for b in range(count):
        _write_points(means[b], roots[b], points[b * (2 * size + 1) :])
    return points


@inner_kernel
def _write_points(mean: Floats, root: Floats, points: Floats) -> None:
    size = len(mean)
    radius = math.sqrt(0.5 / sigma_weights(size)[1])
    for i in range(size):
        points[0, i] = mean[i]
        for j in range(size):
            simd.keep_rolled()
            points[1 + j, i] = mean[i] + radius * root[i, j]
            points[1 + size + j, i] = mean[i] - radius * root[i, j]


@inner_kernel
def _transform(values: Floats, size: int, mean: Floats, columns: Floats, rest: int) -> None:
    """Find the mean of a function of the state, and a root of its covariance.

    Args:
        values: begins with the function's (2 D + 1, M) values at the sigma points.
        size: D.
        mean: (M,), for the mean.
        columns: for the root, in the first M rows. The first D columns get the function's slopes
            along the columns of the belief's root.
        rest: where the other D + 1 columns begin. They come from the function's curvature, and are
            uncorrelated with the state.
    """
    centre_weight, weight = sigma_weights(size)
    scale, centre_scale = math.sqrt(weight / 2), math.sqrt(centre_weight)
    for i in range(len(mean)):
        total = 0.0
        for point in range(1, 2 * size + 1):
            simd.keep_rolled()
            total += values[point, i] - values[0, i]
        mean[i] = values[0, i] + weight * total
        for j in range(size):
            simd.keep_rolled()
            ahead, behind = values[1 + j, i] - mean[i], values[1 + size + j, i] - mean[i]
            columns[j, i] = scale * (ahead - behind)
            columns[rest + j, i] = scale * (ahead + behind)
        columns[rest + size, i] = centre_scale * (values[0, i] - mean[i])


@inner_kernel
def _place(matrix: Floats, columns: Floats, row: int, column: int) -> None:
    """Copy a square `matrix` into some `columns`, with its corner at this `row` and `column`."""
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            simd.keep_rolled()
            columns[np.uint64(column + j), np.uint64(row + i)] = matrix[i, j]


@kernel
def _predict(
    start_mean: Floats,
    start_root: Floats,
    transition_root: Floats,
    starts: Bools,
    moved: Floats,
    predicted: Floats,
    spreads: Floats,
    points: Floats,
) -> None:
    """Find the distribution of the next state, and its sigma points.

    Args:
        start_mean, start_root, transition_root: the model's.
        starts: (B,), true where an episode begins.
        moved: where the transition takes the sigma points of the other beliefs.
        predicted: (B, D), for the means.
        spreads: for the triangular roots: (B, D, D) or, with the rows of z, (B, 2 D, 2 D).
        points: (B * (2 D + 1), D), for the sigma points.
    """
    size, rows = predicted.shape[1], spreads.shape[1]
    n_points = 2 * size + 1
    columns = new_columns(n_points + size, rows)
    no_channels = np.empty(0, np.bool_)
    used = 0
    for b in range(len(starts)):
        simd.fill(columns, 0.0)
        if starts[b]:
            for i in range(size):
                simd.keep_rolled()
                predicted[b, i] = start_mean[i]
        else:
            _transform(moved[used:], size, predicted[b], columns, size)
            used += n_points
        _place(start_root if starts[b] else transition_root, columns, 0, n_points)
        for j in range(rows - size):
            simd.keep_rolled()
            columns[j, size + j] = 1.0
        triangularise(columns, rows, len(columns), no_channels)
        copy_factor(columns, spreads[b])
        _write_points(predicted[b], spreads[b], points[b * n_points :])


@kernel
def _correct(
    sensor_root: Floats, spreads: Floats, shown: Floats, readings: Floats, *results: Floats
) -> None:
    """Condition the predictions on the readings.

    Args:
        sensor_root: the model's.
        spreads: what `_predict` wrote.
        shown: the mean reading at each of its sigma points.
        readings: (B, K), with NaN for a missing channel.
        results: the arrays of an `Updated`, whose means are the predicted ones.
    """
    new = Updated(*results)
    size, channels, rows = new.means.shape[1], readings.shape[1], spreads.shape[1]
    count = rows + size + 1 + channels
    columns = new_columns(count + channels, channels + rows)
    missing = np.empty(channels, np.bool_)
    for b in range(len(readings)):
        simd.fill(columns, 0.0)
        errors = new.innovations[b]
        _transform(shown[b * (2 * size + 1) :], size, errors, columns, rows)
        for i in range(channels):
            simd.keep_rolled()
            errors[i] = readings[b, i] - errors[i]
        _place(sensor_root, columns, 0, count - channels)
        _place(spreads[b], columns, channels, 0)
        condition(columns, count, missing, new, b)

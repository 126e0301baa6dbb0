"""The backward pass, which conditions each state on the readings after it.

The last row of a step's factor says that z = F e + H z' + N n. Given all the readings, e is known,
n is still standard normal, and z' has the distribution that the pass has just found. That gives
the distribution of z, and the state is m + S z.
"""

import math
from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from ...gaussian.base import AdditiveGaussian
from ...numerics import simd
from ...numerics.arrays import Floats, Ints
from ...numerics.kernels import inner_kernel, kernel
from .factors import new_columns, triangularise
from .series import ForwardPass, Series, episodes_running, is_worth_unrolling

_STEADY_SMOOTHER_TOLERANCE = 1e-15
"""A root of z is steady if no entry moves by more than this share of its row's diagonal entry."""


class Smoothed(NamedTuple):
    """The states' distributions given whole episodes. P is as for a `ForwardPass`.

    Attributes:
        means: (N, D).
        roots: (P, D, D) roots of the covariances.
        lagged: (P, D, D). The covariance of a state with the one before is `roots @ lagged.T`. It
            is zero at an episode's first step.
    """

    means: Floats
    roots: Floats
    lagged: Floats


def backward(
    model: AdditiveGaussian, series: Series, filtered: ForwardPass, summed: bool = False
) -> Smoothed:
    """Smooth some episodes.

    Args:
        model, series: as they were given to `forward`.
        filtered: what that returned, with `smoothing`.
        summed: whether each covariance on a shared path is the sum over the episodes that reach
            that step. Without this, episodes that share a path must be equally long.
    """
    _, _, innovations, factors, nodes, shares_path = filtered
    means = filtered.means.copy()
    axes = model.loop_axes(is_worth_unrolling(model))
    _smooth_means(*axes, factors, nodes, shares_path, series.bounds, innovations, means)
    paths = np.array([0, len(nodes)]) if shares_path else series.bounds
    visits = episodes_running(series.bounds) if summed and shares_path else np.ones_like(nodes)
    roots, lagged = np.zeros((2, len(nodes), model.state_size, model.state_size))
    _smooth_roots(factors, nodes, paths, visits, roots, lagged)
    return Smoothed(means, roots, lagged)


@kernel
def _smooth_means(
    state_axis: Sized,
    channel_axis: Sized,
    factors: Floats,
    nodes: Ints,
    shares_path: bool,
    bounds: Ints,
    innovations: Floats,
    means: Floats,
) -> None:
    """Add S E[z] to each filtered mean.

    Args:
        state_axis, channel_axis: the model's `loop_axes`.
        factors, nodes, shares_path, innovations: those of the `ForwardPass`.
        bounds: those of the `Series`.
        means: (N, D), the filtered means, which become the smoothed ones.
    """
    size, channels = len(state_axis), len(channel_axis)
    later = np.empty(size)
    current = np.empty(size)
    for episode in range(len(bounds) - 1):
        shift = bounds[episode] if shares_path else 0
        for i in range(size):
            later[i] = 0.0
        for step in range(bounds[episode + 1] - 1, bounds[episode], -1):
            node = np.uint64(nodes[step - shift])
            earlier = np.uint64(nodes[step - 1 - shift])
            for i in range(size):
                total = 0.0
                for j in range(channels):
                    total += factors[node, channels + size + i, j] * innovations[step, j]
                for j in range(size):
                    total += factors[node, channels + size + i, channels + j] * later[j]
                current[i] = total
            for i in range(size):
                total = 0.0
                for j in range(i + 1):
                    total += factors[earlier, channels + i, channels + j] * current[j]
                means[step - 1, i] += total
                later[i] = current[i]


@kernel
def _smooth_roots(
    factors: Floats, nodes: Ints, paths: Ints, visits: Ints, roots: Floats, lagged: Floats
) -> None:
    """Find the roots of the smoothed covariances, each summed over the episodes at its step.

    The recursion is linear in the covariances, so it holds for their sums. An episode that ends at
    a step adds the identity to the covariance of z there, because no later reading informs it.

    Args:
        factors, nodes: those of the `ForwardPass`.
        paths: the step at which each path begins, and then P.
        visits: (P,), how many episodes reach each step.
        roots, lagged: (P, D, D) zeros, for the results that `Smoothed` describes.
    """
    size = roots.shape[1]
    channels = factors.shape[1] - 2 * size
    # Where the rows and columns of the next state, and those of z, begin in a factor.
    state, back = channels, channels + size
    no_channels = np.empty(0, np.bool_)
    later = new_columns(size, size)  # The root of the covariance of z at `step`, by its rows.
    carried = new_columns(size, size)
    columns = new_columns(3 * size, size)
    for path in range(len(paths) - 1):
        first, last = paths[path], paths[path + 1] - 1
        for i in range(size):
            for j in range(size):
                simd.keep_rolled()
                later[i, j] = math.sqrt(visits[last]) if i == j else 0.0
        _multiply(factors[nodes[last]], state, state, later, roots[last])
        is_steady = False
        for step in range(last, first, -1):
            factor, earlier = factors[nodes[step]], factors[nodes[step - 1]]
            ending = visits[step - 1] - visits[step]
            repeats = nodes[step] == nodes[step - 1] and not ending
            if is_steady and repeats:
                for i in range(size):
                    for j in range(size):
                        simd.keep_rolled()
                        roots[step - 1, i, j] = roots[step, i, j]
                        lagged[step, i, j] = lagged[step + 1, i, j]
                continue
            _multiply(factor, back, state, later, carried)
            _multiply(earlier, state, state, carried, lagged[step])
            going_on, ended = math.sqrt(visits[step]), math.sqrt(ending)
            for i in range(size):
                for j in range(size):
                    simd.keep_rolled()
                    columns[j, i] = carried[i, j]
                    columns[size + j, i] = going_on * factor[back + i, back + j]
                    columns[2 * size + j, i] = ended if i == j else 0.0
            triangularise(columns, size, (3 if ending else 2) * size, no_channels)
            is_steady = repeats
            for i in range(size):
                for j in range(size):
                    simd.keep_rolled()
                    change = abs(columns[j, i] - later[i, j])
                    is_steady &= change <= _STEADY_SMOOTHER_TOLERANCE * columns[i, i]
                    later[i, j] = columns[j, i]
            _multiply(earlier, state, state, later, roots[step - 1])


@inner_kernel
def _multiply(factor: Floats, row: int, column: int, right: Floats, product: Floats) -> None:
    """Set `product` to the (D, D) block of `factor` at `row` and `column`, times `right`.

    The rows of `right` are padded to whole vectors.
    """
    size, width = right.shape
    for i in range(size):
        weights, first = (row + i) * len(factor) + column, i * product.shape[1]
        for place in range(0, size, simd.DOUBLE_WIDTH):
            total = simd.weighted_sum(size, factor, weights, 1, right, place, width)
            simd.store_before(product, first + place, first + size, total)

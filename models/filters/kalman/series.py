"""Episodes laid end to end, and the Kalman filter's forward pass over them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ...gaussian.base import AdditiveGaussian
from ...gaussian.linear import LinearGaussian
from ...numerics.arrays import Array, Floats, Ints, read_only
from .linear import factor_tree
from .means import LANES, filter_means
from .step import OVERFLOWED
from .unscented import update

_MIN_STEPS_TO_UNROLL = 10_000_000
"""After this many steps, kernels are compiled for the model's dimensions. That takes a few seconds,
once, and makes them up to four times as fast. The results are the same to the bit."""
_STEPS_FILTERED: Counter[tuple[int, int]] = Counter()
"""How many steps this process has filtered, for each state size and reading size."""


class Series(NamedTuple):
    """E episodes of any lengths, with a row for each of their N readings.

    Attributes:
        actions: (N, U) controls or (N,) numbers: the action that came *before* each reading. It is
            ignored in an episode's first row, but must be legal there too.
        readings: (N, K) float64, with NaN for a channel that was not read.
        bounds: (E + 1,) int64: each episode's first row, and then N.
    """

    actions: Array
    readings: Floats
    bounds: Ints


class ForwardPass(NamedTuple):
    """What the filter found in a `Series`.

    Covariances are kept for each of P steps of some paths. Either each episode has its own path, so
    that P is N, or they all share one, which is as long as the longest episode.

    Attributes:
        means: (N, D), given the readings so far.
        log_likelihoods: (N,), of the episode's readings so far.
        innovations: (N, K), whitened. A linear model keeps them only for smoothing.
        factors: (M, R, R), the different factors.
        nodes: (P,), the number of each step's factor.
        shares_path: whether all the episodes share one path.
    """

    means: Floats
    log_likelihoods: Floats
    innovations: Floats
    factors: Floats
    nodes: Ints
    shares_path: bool

    def roots(self) -> Floats:
        """Return the (P, D, D) roots of the filtered covariances."""
        channels = self.innovations.shape[1]
        state = slice(channels, channels + self.means.shape[1])
        return np.ascontiguousarray(self.factors[:, state, state]).take(self.nodes, axis=0)


def forward(model: AdditiveGaussian, series: Series, smoothing: bool = False) -> ForwardPass:
    """Filter some episodes.

    Args:
        model: the model.
        series: the episodes, whose shapes and actions the caller has checked against the model.
        smoothing: whether to keep what the backward pass needs.

    Raises:
        ValueError: if the numbers overflow.
    """
    if isinstance(model, LinearGaussian):
        return _forward_linear(model, series, smoothing)
    return _forward_unscented(model, series, smoothing)


def is_worth_unrolling(model: AdditiveGaussian) -> bool:
    """Return whether enough work has been done on models like `model` to compile for its sizes."""
    return _STEPS_FILTERED[model.state_size, model.reading_size] >= _MIN_STEPS_TO_UNROLL


def _forward_linear(model: LinearGaussian, series: Series, smoothing: bool) -> ForwardPass:
    actions, readings, bounds = series
    count, channels = readings.shape
    _STEPS_FILTERED[model.state_size, channels] += count
    unrolled = is_worth_unrolling(model)
    missing = np.isnan(readings)
    shares_path = not np.count_nonzero(missing)
    paths = bounds
    if shares_path and len(bounds) > 2:
        paths = np.array([0, np.diff(bounds).max()])
    tree, nodes = factor_tree(model, missing[: paths[-1]], paths, smoothing)
    means = np.empty((count, model.state_size))
    innovations = np.empty((count if smoothing else 0, channels))
    log_likelihoods = np.empty(count)
    filter_means(
        *model.loop_axes(unrolled),
        (0,) * (LANES if unrolled and shares_path and 2 * count >= LANES * len(nodes) else 1),
        model.mean_arrays,
        tuple(tree),
        nodes,
        shares_path,
        read_only(model.controls(actions)),
        read_only(readings),
        bounds,
        means,
        innovations,
        log_likelihoods,
    )
    # What has overflowed once stays so, to the end of its episode.
    ends = (means.take(bounds[1:] - 1, axis=0), tree.factors.take(nodes[paths[1:] - 1], axis=0))
    if not all(np.isfinite(array).all() for array in ends):
        raise ValueError(OVERFLOWED)
    return ForwardPass(means, log_likelihoods, innovations, tree.factors, nodes, shares_path)


def _forward_unscented(model: AdditiveGaussian, series: Series, smoothing: bool) -> ForwardPass:
    """Take step t of all the episodes that have one as a single batch."""
    actions, readings, bounds = series
    count, channels = readings.shape
    size = model.state_size
    rows = channels + size * (2 if smoothing else 1)
    found = ForwardPass(
        means=np.empty((count, size)),
        log_likelihoods=np.empty(count),
        innovations=np.empty((count, channels)),
        factors=np.empty((count, rows, rows)),
        nodes=np.arange(count),
        shares_path=False,
    )
    lengths = np.diff(bounds)
    longest_first = bounds[np.argsort(-lengths)]
    means = np.zeros((len(lengths), size))
    roots = np.zeros((len(lengths), size, size))
    so_far = np.zeros(len(lengths))
    for t, running in enumerate(episodes_running(bounds).tolist()):
        steps = longest_first[:running] + t
        evidence = (np.full(running, t == 0), actions[steps], readings[steps])
        means, roots, log_densities, found.innovations[steps], found.factors[steps] = update(
            model, means[:running], roots[:running], *evidence, smoothing
        )
        so_far = so_far[:running] + log_densities
        found.means[steps] = means
        found.log_likelihoods[steps] = so_far
    return found


def episodes_running(bounds: Ints) -> Ints:
    """Return how many of the episodes with these `bounds` have a step t, for each t from 0."""
    return np.bincount(np.diff(bounds))[:0:-1].cumsum()[::-1].copy()

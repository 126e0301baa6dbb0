"""Where to cut a continuous reading into bins.

Bins of equal count suit a smooth distribution, but they would merge the rare levels of a sensor
that reports a few levels through a little noise. So we first cut at the valleys of a kernel density
estimate, and then cut each wide part into bins of equal count.

A rare level may also hide in the tail of a common one, with no valley between them. That does harm
where it pays differently, so a bin is cut again wherever that explains much of the rewards or the
endings, as a regression tree would.
"""

from itertools import pairwise

import numpy as np
import scipy  # Its `ndimage` is imported only if it is used.

from ..numerics.arrays import Floats, Ints
from .episodes import Episodes

# These are round numbers, which were checked on the built-in worlds and not tuned further.
_MAX_CLUSTERS = 32
"""A reading with more levels or peaks than this is treated as smooth."""
_MIN_VALUES_PER_LEVEL = 10
"""Distinct values count as exact levels only if each occurs so often, on average."""
_SMOOTHNESS_BINS = 12
"""A reading is smooth if, out of so many bins, one of its clusters would get several."""
_HISTOGRAM_CELLS = 512
"""The resolution of the density estimate."""
_BANDWIDTH = 4.0
"""The standard deviation of its Gaussian kernel, in cells."""
_MIN_PEAK_VALUES = 8.0
"""A peak must have about so many values near it."""
_VALLEY_DEPTH = 0.2
"""A valley's density must be under this fraction of that of the lower peak beside it."""
_VALLEY_FLOOR = 0.1
"""Cells within so many values of a valley's lowest form its floor, which is cut in the middle."""
_MIN_EXPLAINED_SHARE = 0.05
"""A further cut must remove this share of the squared error that the bins leave in an outcome."""
_MIN_CUT_STATISTIC = 40.0
"""It must also remove so many times the mean squared error. Chance seldom gives more than 20."""
_MIN_CUT_STEPS = 3
"""It must leave so many steps on each side, so that one wild reward gets no bin."""
_MAX_SEARCHED_STEPS = 200_000
"""The cuts are sought in so many evenly spaced steps at most."""


def bin_edges(values: Floats, bins: int) -> Floats:
    """Cut between clusters, where the values form any, and cut wide clusters at quantiles.

    Args:
        values: the readings. Those that are not finite are ignored.
        bins: how many bins of equal count a smooth distribution gets.

    Returns:
        The ascending edges between the bins.
    """
    ordered = np.sort(values[np.isfinite(values)])
    levels = np.unique(ordered)
    if _are_exact_levels(levels, len(ordered)):
        return (levels[1:] + levels[:-1]) / 2
    valleys = _valleys(ordered)
    edges = list(valleys)
    for cluster in np.split(ordered, np.searchsorted(ordered, valleys)):
        pieces = _pieces(cluster, ordered, bins)
        edges.extend(np.quantile(cluster, np.arange(1, pieces) / pieces))
    return np.unique(edges)


def with_outcome_cuts(edges: Floats, episodes: Episodes, column: int, max_cuts: int) -> Floats:
    """Cut any bin within which the reward of an action, or its chance of an ending, differs much.

    Args:
        edges: the ascending edges between a reading's bins.
        episodes: the data, with its readings as numbers.
        column: which reading it is. Its values before a step and after it are both tried.
        max_cuts: the most edges to add.

    Returns:
        The ascending edges, old and new.
    """
    steps = episodes.steps[:: len(episodes.steps) // _MAX_SEARCHED_STEPS + 1]
    searches = []
    for lag in 0, 1:
        rows = steps[np.isfinite(episodes.readings[steps - lag, column])]
        rows = rows[np.lexsort([episodes.readings[rows - lag, column], episodes.actions[rows]])]
        searches += [
            (episodes.readings[rows - lag, column], episodes.actions[rows], 1.0 * outcomes[rows])
            for outcomes in (episodes.rewards, episodes.ended)
            if len(rows) and np.ptp(1.0 * outcomes[rows])
        ]
    for _ in range(max_cuts):
        share, cut = max((_best_cut(edges, *each) for each in searches), default=(0.0, 0.0))
        if share < _MIN_EXPLAINED_SHARE:
            break
        edges = np.union1d(edges, [cut])
    return edges


def _best_cut(
    edges: Floats, values: Floats, actions: Ints, outcomes: Floats
) -> tuple[float, float]:
    """Find the new edge that best explains the outcomes of one action.

    Args:
        edges: the edges so far.
        values, actions, outcomes: (N,), of some steps, sorted by action and then by value.

    Returns:
        The share of the squared error that the edge removes, or 0 if chance could; and the edge.
    """
    bins = np.searchsorted(edges, values, side="right")
    cells = np.cumsum(np.r_[False, (np.diff(bins) != 0) | (np.diff(actions) != 0)])
    sizes = np.bincount(cells)
    errors = outcomes - (np.bincount(cells, outcomes) / sizes)[cells]
    # These are for a cut just after each step. A cell's errors add up to 0, so one sum serves all.
    above = np.cumsum(sizes)[cells] - np.arange(1, len(cells) + 1)
    below = sizes[cells] - above
    is_allowed = (np.minimum(above, below) >= _MIN_CUT_STEPS) & (np.diff(values, append=0) > 0)
    gains = is_allowed * np.cumsum(errors) ** 2 * sizes[cells] / np.maximum(above * below, 1)
    best = int(gains.argmax())
    total = float(errors @ errors)
    is_explained = total < np.finfo(np.float32).eps * len(outcomes) * outcomes.var()
    if is_explained or gains[best] <= _MIN_CUT_STATISTIC * total / len(errors):
        return 0.0, 0.0
    return float(gains[best] / total), float(values[best : best + 2].mean())


def is_smooth(values: Floats) -> bool:
    """Return whether some readings, `values`, are more than a few levels with a little noise."""
    ordered = np.sort(values[np.isfinite(values)])
    if _are_exact_levels(np.unique(ordered), len(ordered)):
        return False
    clusters = np.split(ordered, np.searchsorted(ordered, _valleys(ordered)))
    return any(_pieces(cluster, ordered, _SMOOTHNESS_BINS) > 1 for cluster in clusters)


def _are_exact_levels(levels: Floats, n_values: int) -> bool:
    return len(levels) <= min(_MAX_CLUSTERS, max(n_values // _MIN_VALUES_PER_LEVEL, 1))


def _pieces(cluster: Floats, values: Floats, bins: int) -> int:
    """Give a cluster bins in proportion to its width, rounded down unless nearly whole."""
    return max(round(bins * _width(cluster) / max(_width(values), 1e-300) - 0.25), 1)


def _width(values: Floats) -> float:
    """Return the range of the values, without their outliers."""
    return float(np.ptp(np.quantile(values, [0.02, 0.98])))


def _valleys(values: Floats) -> Floats:
    """Return the low points between those peaks of the density that rise far above them."""
    # It is slow to import, and every agent imports this module.
    from scipy.signal import find_peaks

    low, high = np.quantile(values, [0.002, 0.998])
    if low == high:
        return np.empty(0)
    margin = (high - low) / 20
    counts, grid = np.histogram(values, _HISTOGRAM_CELLS, (low - margin, high + margin))
    # The unit is the effective number of values near each cell, whose square root is its noise.
    density = scipy.ndimage.gaussian_filter1d(1.0 * counts, _BANDWIDTH)
    density = density * _BANDWIDTH * np.sqrt(4 * np.pi)
    peaks, properties = find_peaks(density, height=_MIN_PEAK_VALUES, prominence=0.0)
    peaks = peaks[properties["prominences"] > (1 - _VALLEY_DEPTH) * density[peaks]]
    if len(peaks) > _MAX_CLUSTERS:
        return np.empty(0)
    cuts = []
    for left, right in pairwise(peaks):
        between = density[left:right]
        if between.min() < _VALLEY_DEPTH * min(density[left], density[right]):
            floor = np.flatnonzero(between <= between.min() + _VALLEY_FLOOR)
            cuts.append(left + int(np.median(floor)))
    return np.asarray((grid[1:] + grid[:-1])[np.array(cuts, int)] / 2)

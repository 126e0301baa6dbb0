"""How a density of real readings compares with a probability of their bins.

Families are compared by the probability that they give to the coded episodes. A family that models
the real readings has a density instead. Any model of the bins becomes a model of the readings if it
is multiplied by one fixed density within each bin. So subtracting the log of that density from a
family's log density puts all scores on one scale, whatever the units of the readings.

That density is estimated from the spacings between the sorted readings. See Vasicek (1976), "A test
for normality based on sample entropy", Journal of the Royal Statistical Society B 38(1).
"""

import numpy as np
from scipy.special import digamma, xlogy

from ..numerics.arrays import Floats
from ..numerics.codes import MISSING
from .family import TrainingData

_FINEST_RESOLUTION = 0.01
"""Readings closer than this fraction of their spread count as equal. Otherwise one value that
recurs, such as the limit of a sensor, would have an infinite density. A round number."""


def spread_of(values: Floats) -> float:
    """Return a scale of some finite `values` that ignores outliers. For a Gaussian it is sigma."""
    low, high = np.quantile(values, [0.025, 0.975])
    return float((high - low) / 4 or np.ptp(values) or 1.0)


def resolution_of(values: Floats) -> float:
    """Return the step to which some finite `values` are rounded, or are treated as rounded."""
    steps = np.diff(np.unique(values))
    return max(float(np.median(steps)) if len(steps) else 0, _FINEST_RESOLUTION * spread_of(values))


def log_density_within_bins(data: TrainingData, index: int) -> float:
    """Return the total log density of a sensor's real readings, given their bins.

    Args:
        data: the episodes. Only the readings that `data.coded` counts as evidence are used.
        index: the sensor's place in `data.sensors`.
    """
    codes = data.coded.readings[:, index]
    values = data.episodes.readings[:, data.sensors[index].column]
    is_used = (codes != MISSING) & np.isfinite(values)
    values = values[is_used]
    count = len(values)
    if count < 2:
        return 0.0
    # Multiples of the golden ratio spread equal values evenly over their step of rounding.
    dither = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    ordered = np.sort(np.sort(values) + resolution_of(values) * dither)
    reach = round(count ** (1 / 3))
    above = np.minimum(np.arange(count) + reach, count - 1)
    below = np.maximum(np.arange(count) - reach, 0)
    widths = np.maximum(ordered[above] - ordered[below], np.finfo(float).tiny)
    log_densities = digamma(above - below) - digamma(count + 1) - np.log(widths)
    in_bins = np.bincount(codes[is_used])
    return float(log_densities.sum() - xlogy(in_bins, in_bins / count).sum())

"""The estimates that a comparison reports, each with a 95% interval.

Seed k trains an agent and also picks the episodes that score it, so the means of different seeds
are independent, and their spread holds both the luck of training and the luck of the episodes. A
planner has no luck of training, so all its episodes are independent samples. Two agents meet the
same episodes under the same seed, so their difference is taken sample by sample, which cancels the
luck that they share.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ...models.arrays import Floats

CONFIDENCE = 0.95
_RESAMPLES = 2000
_NUMBERS_AT_ONCE = 1_000_000


class Estimate(NamedTuple):
    """A mean and its interval, whose ends are NaN where there was only one sample."""

    mean: float
    low: float
    high: float


@cache
def _t_quantile(freedom: int) -> float:
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom))


def mean_interval(samples: ArrayLike) -> Estimate:
    """Student's t interval for the mean of independent samples."""
    values = np.asarray(samples, np.float64)
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean, np.nan, np.nan)
    margin = float(_t_quantile(len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)


def estimate(by_seed: Mapping[int, Floats], learns: bool) -> tuple[Estimate, str]:
    """An agent's mean score from each seed's episodes, and what its interval is over."""
    if learns and len(by_seed) > 1:
        return mean_interval([scores.mean() for scores in by_seed.values()]), "seeds"
    over = "episodes of one seed" if learns else "episodes"
    return mean_interval(np.concatenate(list(by_seed.values()))), over


def paired(first: Mapping[int, Floats], second: Mapping[int, Floats]) -> dict[int, Floats]:
    """`first` minus `second`, on the seeds and episodes that both played."""
    return {
        seed: scores[: len(second[seed])] - second[seed][: len(scores)]
        for seed, scores in first.items()
        if seed in second
    }


def regret(score: Estimate, lower: float, upper: float) -> tuple[float, float]:
    """How far a score falls short of an optimum that lies between `lower` and `upper`."""
    return float(np.maximum(lower - score.high, 0)), float(np.maximum(upper - score.low, 0))


def interquartile_mean(by_world: Sequence[Floats]) -> Estimate:
    """The mean of the middle half of all runs, given each world's score for each seed.

    The standard error comes from resampling the seeds within each world. With a handful of seeds
    the bootstrap's own percentiles are far too narrow, so the interval is a t interval on that
    error, with Bessel's correction.
    """

    def middle(*worlds: Floats, axis: int = -1) -> Floats:
        return np.asarray(stats.trim_mean(np.concatenate(worlds, axis=axis), 0.25, axis=axis))

    mean, seeds = float(middle(*by_world)), min(map(len, by_world))
    if seeds < 2:
        return Estimate(mean, np.nan, np.nan)
    batch, rng = _NUMBERS_AT_ONCE // sum(map(len, by_world)) + 1, np.random.default_rng(0)
    spread = stats.bootstrap(
        by_world, middle, n_resamples=_RESAMPLES, batch=batch, method="percentile", rng=rng
    ).standard_error
    freedom = sum(len(scores) - 1 for scores in by_world)
    margin = _t_quantile(freedom) * spread * np.sqrt(seeds / (seeds - 1))
    return Estimate(mean, float(mean - margin), float(mean + margin))

"""The estimates that a comparison reports, each with a 95% confidence interval.

Seed k trains an agent and also picks the episodes that score it. The means of different seeds are
therefore independent, and their variance includes that of both training and evaluation. A planner
has no training, so all its episodes are independent samples. Two agents meet the same episodes
under the same seed, so their difference is taken sample by sample, as in a paired t test.

The intervals are Student's t intervals, with one change. A t interval fails for a rare, large loss,
because a sample that holds none shows no variance at all. An event that n episodes all missed may
still have a probability of up to 3.7 / n (the exact binomial bound). So where a model says how much
one event can change the return (`rare_events.py`), that probability times the event's size is added
to the margin, in quadrature. It shrinks faster than the t margin, and matters only while such
events are few. With no model, a sample that shows no variance gets no interval.

Scores from which the noise has been taken (`control_variates.py`) have little left in them but the
agent's mistakes, which can only lower them. So their events have a size for each direction, and
their intervals reach further below the mean than above it.

The interquartile mean across worlds and its stratified bootstrap follow "Deep Reinforcement
Learning at the Edge of the Statistical Precipice" (NeurIPS 2021) and its library,
https://github.com/google-research/rliable. `interquartile_mean` says how our interval differs.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
import scipy  # Its slow `stats` is imported only if it is used.
from numpy.typing import ArrayLike

from ...models.numerics.arrays import Floats

CONFIDENCE = 0.95
"""The confidence level of every interval."""

_ADJUSTED_SEEDS_CONFIDENCE = 0.97
"""The level of an interval over seeds' adjusted means, before `no_wider_than` cuts it.

With few seeds the plain margin is often small by chance, and the lesser of two 95% margins covers
only 92.5% with three. From this level it covers 94% or more.
"""

_BOOTSTRAP_RESAMPLES = 2000
"""Enough to estimate a standard error to within about 2%. It is a round number."""

_RELATIVE_ROUND_OFF = 1e-12
"""A spread this small, relative to the values, is taken for floating-point error."""

_BOOTSTRAP_BATCH_SCORES = 1_000_000
"""The bootstrap holds about this many scores at a time, which limits its memory."""

MAX_LOPSIDEDNESS = 2
"""If an interval's two margins are within this factor, tables show the greater for both."""


class IntervalEstimate(NamedTuple):
    """A mean and its interval, whose ends are NaN where the samples cannot give one."""

    mean: float
    low: float
    high: float


class EventSizes(NamedTuple):
    """The most that one chance event can lower an adjusted score, and the most it can raise one."""

    loss: float
    gain: float

    @classmethod
    def both(cls, size: float | None) -> Self:
        """Return the same `size` for both directions, or 0 if it is None."""
        return cls(size or 0.0, size or 0.0)


@cache
def _t_quantile(degrees_of_freedom: int, confidence: float = CONFIDENCE) -> float:
    return float(scipy.special.stdtrit(degrees_of_freedom, (1 + confidence) / 2))


def mean_interval(
    samples: ArrayLike, event_size: float | EventSizes | None = None, episodes: int = 0
) -> IntervalEstimate:
    """Student's t interval for the mean of independent samples, widened for unseen events.

    Args:
        samples: the scores of episodes, or the mean scores of training seeds.
        event_size: how much one chance event can change an episode's score, if that is known.
        episodes: where the samples are seeds' means, the number of episodes behind them all.

    Returns:
        The mean and its interval, which has zero width only if the event size is 0.
    """
    values = np.asarray(samples, np.float64)
    mean = float(values.mean())
    count = len(values)
    # The event size is about episodes. It says nothing of how another training might end.
    spread_is_known = (
        event_size == 0 or (event_size is not None and not episodes) or _varies(values)
    )
    # Whether adjusted scores have an interval is decided by the real ones: see `no_wider_than`.
    is_adjusted = isinstance(event_size, EventSizes)
    if count < 2 or not (spread_is_known or is_adjusted):
        return IntervalEstimate(mean, np.nan, np.nan)
    confidence = _ADJUSTED_SEEDS_CONFIDENCE if is_adjusted and episodes else CONFIDENCE
    sizes = event_size if isinstance(event_size, EventSizes) else EventSizes.both(event_size)
    # The largest probability of an event that this many episodes could all have missed.
    unseen_probability = 1 - ((1 - CONFIDENCE) / 2) ** (1 / (episodes or count))
    t_margin = _t_quantile(count - 1, confidence) * values.std(ddof=1) / np.sqrt(count)
    below, above = (float(np.hypot(t_margin, unseen_probability * size)) for size in sizes)
    return IntervalEstimate(mean, mean - below, mean + above)


def no_wider_than(plain: IntervalEstimate, adjusted: IntervalEstimate) -> IntervalEstimate:
    """Keep the margins of an adjusted estimate within that of the plain mean.

    Adjusted scores vary no more than real ones, so the plain margin serves for them too. The mean
    is always the adjusted one: choosing between the two by their widths would bias it.

    Args:
        plain: the estimate from the real scores.
        adjusted: that from the same scores with noise taken out.

    Returns:
        The adjusted mean and its interval. It has none if the plain mean has none.
    """
    mean, low, high = adjusted
    below, above = np.minimum([mean - low, high - mean], plain.high - plain.mean).tolist()
    return IntervalEstimate(mean, mean - below, mean + above)


def _varies(values: Floats) -> bool:
    return bool(np.ptp(values) > _RELATIVE_ROUND_OFF * np.abs(values).max())


def estimate(
    by_seed: Mapping[int, Floats], learns: bool, event_size: float | EventSizes | None = None
) -> tuple[IntervalEstimate, str]:
    """Estimate an agent's mean score from its runs.

    Args:
        by_seed: the scores of each seed's episodes.
        learns: whether the seed also trained the agent, which makes the seeds the samples.
        event_size: see `mean_interval`.

    Returns:
        The estimate, and what its samples are: "seeds", "episodes" or "episodes of one seed".
    """
    if learns and len(by_seed) > 1:
        means = [scores.mean() for scores in by_seed.values()]
        return mean_interval(means, event_size, sum(map(len, by_seed.values()))), "seeds"
    sampled = "episodes of one seed" if learns else "episodes"
    return mean_interval(np.concatenate(list(by_seed.values())), event_size), sampled


def paired_differences(
    first: Mapping[int, Floats], second: Mapping[int, Floats]
) -> dict[int, Floats]:
    """Subtract one agent's scores from another's, episode by episode.

    Args:
        first, second: for each agent, the scores of each seed's episodes.

    Returns:
        By seed, `first` minus `second`, on the seeds and episodes that both played.
    """
    return {
        seed: scores[: len(second[seed])] - second[seed][: len(scores)]
        for seed, scores in first.items()
        if seed in second
    }


def regret(score: IntervalEstimate, lower: float, upper: float) -> tuple[float, float]:
    """Bound how far an agent's mean score falls short of the optimum.

    A mean above the optimum is sampling error, and no evidence of a smaller regret, so the upper
    end keeps the whole margin.

    Args:
        score: the agent's mean discounted return, with its interval.
        lower, upper: bounds on the optimum.

    Returns:
        The least and the greatest regret.
    """
    least = np.maximum(lower - score.high, 0)
    least *= least > _RELATIVE_ROUND_OFF * abs(lower)
    most = np.maximum(upper - score.mean, 0) + score.mean - score.low
    return float(least), float(most)


def interquartile_mean(by_world: Sequence[Floats]) -> IntervalEstimate:
    """Estimate the mean of the middle half of all runs' scores.

    The standard error comes from a stratified bootstrap, which resamples the seeds within each
    world. With a handful of seeds the bootstrap's own percentiles are far too narrow, so the
    interval is a t interval on that error, with Bessel's correction.

    Args:
        by_world: for each world, the normalised score of each seed.

    Returns:
        The estimate. It has no interval if a world has only one seed, or if no resample differs.
    """

    def trimmed_mean(*worlds: Floats, axis: int = -1) -> Floats:
        return np.asarray(scipy.stats.trim_mean(np.concatenate(worlds, axis=axis), 0.25, axis=axis))

    mean = float(trimmed_mean(*by_world))
    seeds = min(map(len, by_world))
    if seeds < 2:
        return IntervalEstimate(mean, np.nan, np.nan)
    batch = _BOOTSTRAP_BATCH_SCORES // sum(map(len, by_world)) + 1
    rng = np.random.default_rng(0)
    standard_error = scipy.stats.bootstrap(
        by_world,
        trimmed_mean,
        n_resamples=_BOOTSTRAP_RESAMPLES,
        batch=batch,
        method="percentile",
        rng=rng,
    ).standard_error
    if standard_error <= _RELATIVE_ROUND_OFF * abs(mean):
        return IntervalEstimate(mean, np.nan, np.nan)
    degrees_of_freedom = sum(len(scores) - 1 for scores in by_world)
    margin = _t_quantile(degrees_of_freedom) * standard_error * np.sqrt(seeds / (seeds - 1))
    return IntervalEstimate(mean, float(mean - margin), float(mean + margin))

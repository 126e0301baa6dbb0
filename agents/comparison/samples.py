"""The scores behind one estimate, both as they were earned and with their noise taken out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...models.numerics.arrays import Floats
from .records import RunRecord, WorldRecord
from .statistics import (
    EventSizes,
    IntervalEstimate,
    estimate,
    mean_interval,
    no_wider_than,
    paired_differences,
)


@dataclass(frozen=True)
class Sample:
    """The scores of some episodes, for each of some seeds.

    Attributes:
        plain: by seed, the real scores.
        event_size: how much one chance event can change one of those, if that is known.
        adjusted: by seed, the scores with noise taken out; the real ones where that was not done.
        adjusted_sizes: how much one event can lower and raise one of those. It is None if no score
            was adjusted.
        learns: whether the seeds also trained an agent.
    """

    plain: Mapping[int, Floats]
    event_size: float | None
    adjusted: Mapping[int, Floats]
    adjusted_sizes: EventSizes | None
    learns: bool

    @classmethod
    def of(cls, runs: Sequence[RunRecord], world: WorldRecord, discounted: bool = True) -> Self:
        """Gather the final scores of one agent on one world.

        Args:
            runs: its finished runs.
            world: the world.
            discounted: whether to take the discounted returns, or else the plain sums of rewards.

        Returns:
            The sample.
        """
        event_size = world.discounted_event_size if discounted else world.event_size
        return cls(
            {run.seed: run.discounted_returns if discounted else run.returns for run in runs},
            event_size,
            {run.seed: run.best_scores(discounted) for run in runs},
            _adjusted_sizes(runs, -1, discounted, event_size),
            runs[0].learns,
        )

    def estimate(self) -> tuple[IntervalEstimate, str]:
        """Estimate the mean score. The second result says what the interval samples."""
        event_size = _raised(self.event_size, self.adjusted_sizes)
        plain, sampled = estimate(self.plain, self.learns, event_size)
        if self.adjusted_sizes is None:
            return plain, sampled
        adjusted, _ = estimate(self.adjusted, self.learns, self.adjusted_sizes)
        return no_wider_than(plain, adjusted), sampled

    def minus(self, other: "Sample") -> "Sample":
        """Subtract an `other` agent's scores on the same world, in the episodes that both played.

        Two agents that act much alike meet much the same noise, so the differences of their real
        scores may vary less than those of the adjusted ones. Then only the real ones are kept.
        """
        plain = paired_differences(self.plain, other.plain)
        adjusted = paired_differences(self.adjusted, other.adjusted)
        learns = self.learns or other.learns
        ours, theirs = self._sizes, other._sizes
        sizes = EventSizes(max(ours.loss, theirs.gain), max(ours.gain, theirs.loss))
        is_adjusted = self.adjusted_sizes or other.adjusted_sizes
        if not is_adjusted or _variance(adjusted) > _variance(plain):
            return Sample(plain, _raised(self.event_size, sizes), plain, None, learns)
        return Sample(plain, self.event_size, adjusted, sizes, learns)

    @property
    def _sizes(self) -> EventSizes:
        return self.adjusted_sizes or EventSizes.both(self.event_size)

    def rescaled(self, zero: float, one: float) -> "Sample":
        """Return the scores on a scale from `zero` to `one`, which must be the greater."""
        unit = one - zero
        sizes = self.adjusted_sizes
        return Sample(
            {seed: (scores - zero) / unit for seed, scores in self.plain.items()},
            None if self.event_size is None else self.event_size / unit,
            {seed: (scores - zero) / unit for seed, scores in self.adjusted.items()},
            sizes and EventSizes(sizes.loss / unit, sizes.gain / unit),
            self.learns,
        )

    @staticmethod
    def average(samples: Sequence["Sample"]) -> "Sample":
        """Average `samples` of the same seeds and episodes on several worlds, episode by episode.

        Worlds share their random draws, so their scores are not independent samples.
        """
        count = len(samples)
        seeds = samples[0].plain
        known = [each.event_size for each in samples if each.event_size is not None]
        sizes = EventSizes(*np.max([each._sizes for each in samples], axis=0) / count)
        return Sample(
            {seed: np.mean([each.plain[seed] for each in samples], axis=0) for seed in seeds},
            max(known) / count if len(known) == count else None,
            {seed: np.mean([each.adjusted[seed] for each in samples], axis=0) for seed in seeds},
            sizes if any(each.adjusted_sizes for each in samples) else None,
            any(each.learns for each in samples),
        )


def checkpoint_estimate(
    runs: Sequence[RunRecord], world: WorldRecord, checkpoint: int, discounted: bool
) -> IntervalEstimate:
    """Estimate a learner's mean score at one point of its learning curve.

    Args:
        runs: its finished runs on one world.
        world: that world.
        checkpoint: the index of the point.
        discounted: whether to take the discounted return, or else the plain sum of rewards.

    Returns:
        The mean, with an interval over the seeds.
    """
    episodes = sum(len(run.returns) for run in runs)
    event_size = world.discounted_event_size if discounted else world.event_size
    means = [run.plain_mean(checkpoint, discounted) for run in runs]
    sizes = _adjusted_sizes(runs, checkpoint, discounted, event_size)
    plain = mean_interval(means, _raised(event_size, sizes), episodes)
    if sizes is None:
        return plain
    best_means = [run.best_mean(checkpoint, discounted) for run in runs]
    return no_wider_than(plain, mean_interval(best_means, sizes, episodes))


def _adjusted_sizes(
    runs: Sequence[RunRecord], checkpoint: int, discounted: bool, event_size: float | None
) -> EventSizes | None:
    """The greatest event sizes of some runs at a checkpoint, or None if no run was adjusted.

    They are those of the `discounted` return or else of the plain sum. A run that was not adjusted
    has the world's `event_size`.
    """
    if not any(run.is_adjusted(checkpoint) for run in runs):
        return None
    sizes = [run.event_sizes(checkpoint, discounted) or EventSizes.both(event_size) for run in runs]
    return EventSizes(*np.max(sizes, axis=0))


def _raised(event_size: float | None, sizes: EventSizes | None) -> float | None:
    """A world's event size, raised where its runs found a larger one in their rare states."""
    return event_size if event_size is None or sizes is None else max(event_size, *sizes)


def _variance(by_seed: Mapping[int, Floats]) -> float:
    """The variance between episodes, summed over the seeds."""
    return float(sum(scores.var() for scores in by_seed.values()))

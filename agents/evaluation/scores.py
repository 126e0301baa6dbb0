"""What an evaluation returns."""

from dataclasses import dataclass

import numpy as np

from ...models import display
from ...models.numerics.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of an evaluation. Each array has one entry for each episode, in order.

    Attributes:
        returns: the sum of each episode's rewards.
        discounted_returns: the same sum, with the reward of step t weighted by `discount**t`.
        lengths: the number of steps in each episode.
        discount: the discount that was used.
        horizon: the most steps that an episode was allowed.
        decision_seconds: the mean time that choosing one action took.
        cut_short: how many episodes were still running when the default horizon stopped them, so
            that their later rewards are missing. It is 0 if the env or the caller set the horizon.
    """

    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    discount: float
    horizon: int
    decision_seconds: float
    cut_short: int = 0

    def __repr__(self) -> str:
        notice = f", {self.cut_short} cut short by the default horizon of {self.horizon:,} steps"
        return (
            f"Evaluation({len(self.returns)} episodes, mean return {self.returns.mean():.4g}, "
            f"mean discounted return {self.discounted_returns.mean():.4g}"
            f"{notice if self.cut_short else ''})"
        )

    def _repr_html_(self) -> str:
        count = len(self.returns)
        facts = {
            "episodes": count,
            "horizon": self.horizon,
            "discount": str(self.discount),
            "cut short by the default horizon": self.cut_short or None,
        }
        scores = (self.discounted_returns, self.returns, self.lengths)
        errors = [standard_error(each) if count > 1 else None for each in scores]
        cells = [[x.mean(), e, x.min(), x.max()] for x, e in zip(scores, errors, strict=True)]
        rows = ["discounted return", "return", "steps"]
        columns = ["mean", "standard error", "lowest", "highest"]
        table = display.table("over the episodes", cells, rows, columns)
        return display.summary("Evaluation", display.facts(facts), table)


def standard_error(samples: Array) -> float:
    """Return the standard error of the mean of independent `samples`, or NaN for just one."""
    return float(samples.std(ddof=1) / np.sqrt(len(samples))) if len(samples) > 1 else np.nan

"""An estimate with a 95% interval."""

import math
from typing import NamedTuple

from scipy import stats

from ....models.numerics.arrays import Floats


class Estimate(NamedTuple):
    """An estimated return.

    Attributes:
        mean: the estimate.
        low, high: the ends of its 95% interval. They are infinite if the log is too short for one.
    """

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, mean: float, variance: float, degrees: float) -> "Estimate":
        """Return Student's interval for a `mean`, its `variance` and the `degrees` of freedom."""
        margin = stats.t.ppf(0.975, degrees) * math.sqrt(variance) if degrees >= 1 else math.inf
        return cls(float(mean), float(mean - margin), float(mean + margin))

    def minus(self, other: "Estimate") -> "Estimate":
        """Return the difference from an `other` estimate, as if their errors were independent.

        Each end combines the two margins that push it outwards, so an interval may be lopsided.
        """
        mean = self.mean - other.mean
        below = math.hypot(self.mean - self.low, other.high - other.mean)
        above = math.hypot(self.high - self.mean, other.mean - other.low)
        return Estimate(mean, mean - below, mean + above)

    def __str__(self) -> str:
        """Show as many decimals as give the interval's width two or three digits."""
        width = self.high - self.low
        if not 0 < width < math.inf:
            return f"{self.mean:,.6g}" + (" (no interval)" if width else "")
        decimals = min(max(1 - math.floor(math.log10(width)), 0), 6)
        mean, low, high = (f"{each:z,.{decimals}f}" for each in self)
        return f"{mean} ({low} to {high})"


def degrees_of_freedom(influences: Floats) -> float:
    """Return how many independent terms a variance rests on, after Satterthwaite.

    Args:
        influences: (n,): each part's share in an estimate's error. The variance is their sum of
            squares.

    Returns:
        At most n - 1, and as few as 2 if one rare event makes up nearly all of that sum.
    """
    shares = influences**2 / (influences @ influences or 1)
    return min(len(influences) - 1, 2 / float(shares @ shares) if shares.any() else math.inf)

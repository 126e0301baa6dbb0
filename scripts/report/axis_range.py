"""Chooses the range of returns that a panel shows, so that a hopeless agent cannot flatten it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

_HOPELESS_SCORE = 0.25
"""An agent with a lower score than this may be left off the scale. It is a round number."""

_MIN_AGENTS_WITHOUT_SCORES = 3
"""Where there are no scores, the lower half of at least so many agents may be left off."""

_REACH = 3
"""The scale extends at most this many times the others' range beyond them, to take in the rest."""


class AxisRange(NamedTuple):
    """The least and the greatest value that a panel may show. They are infinite for no limit."""

    low: float
    high: float

    def clip(self, low: float, high: float) -> tuple[float, float]:
        """Narrow an axis's own limits, `low` and `high`, to this range."""
        return max(low, self.low), min(high, self.high)


def are_hopeless(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Tell which agents may be left off the scale. The best one never is.

    Args:
        rows: rows of `Results.table` or of `Results.sweeps`.

    Returns:
        A boolean for each row.
    """
    if rows.score.notna().any():
        hopeless = (rows.score < _HOPELESS_SCORE) & (rows.discounted < rows.discounted.max())
    else:
        means = rows.groupby("agent").discounted.transform("mean")
        hopeless = (means < means.median()) & (rows.agent.nunique() >= _MIN_AGENTS_WITHOUT_SCORES)
    return pd.Series(hopeless, dtype=bool)


def axis_range(
    required: Iterable[float], lows: Iterable[float], highs: Iterable[float]
) -> AxisRange:
    """Find how far a panel's scale may extend.

    Args:
        required: the values that must be shown, such as the other agents' means and the bounds on
            the optimum. NaN is ignored.
        lows, highs: the ends of those agents' intervals. The narrowest is shown too, or mere noise
            would be magnified into a result.

    Returns:
        The range, which is unlimited if all that must be shown is one value.
    """
    intervals = [ends for ends in zip(lows, highs, strict=True) if not np.isnan(ends).any()]
    values = [*required, *min(intervals, key=np.ptp, default=())]
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    reach = np.inf if np.isclose(low, high, atol=0) else _REACH * (high - low)
    return AxisRange(low - reach, high + reach)

"""Decide which of a table's numeric columns are channels, by their values and never by a name."""

from enum import Enum, auto

import numpy as np

from ..numerics.arrays import Floats

_MIN_MONOTONE_STEPS = 9
"""A column must move one way for this many steps to be taken for a time. Independent samples rise
so often in a row about once in three million tables.
"""
_REGULAR_STEP_SHARE = 0.9
"""The share of steps that must be alike in a counter or a timer. It is under 1 because a counter
also wraps, and skips the samples that were lost. It is a round number.
"""
_MAX_CODE_VALUES = 16
"""A column with at most this many values may be an event code. It is a round number."""
_UNCHANGED_ROW_SHARE = 0.75
"""A column that is unchanged in this share of its rows may be a setting. It is a round number."""


class Role(Enum):
    """What `unmix` does with a column."""

    CHANNEL = auto()
    COPIED = auto()


def role_of(column: Floats) -> Role | str:
    """Decide whether a column of numbers is a channel.

    Args:
        column: (N,) values in the order of the rows. Those that are not finite are ignored.

    Returns:
        `Role.COPIED` for a time, a counter, a marker with two values or a constant, none of which
        can be a mix of several sources. `Role.CHANNEL` for what varies as a signal does. If it
        could be either, a phrase that says why, such as "has only 5 different values".
    """
    values = column[np.isfinite(column)]
    distinct = len(np.unique(values))
    if distinct <= 2:
        return Role.COPIED
    steps = np.diff(values)
    changes = steps[steps != 0]
    one_way_share = max(np.mean(changes > 0), np.mean(changes < 0))
    if one_way_share == 1 and len(changes) >= _MIN_MONOTONE_STEPS:
        return Role.COPIED
    if np.all(values % 1 == 0) and np.mean(changes == np.median(changes)) >= _REGULAR_STEP_SHARE:
        return Role.COPIED
    if distinct <= min(_MAX_CODE_VALUES, len(values) / 4):
        return f"has only {distinct} different values"
    if 1 - len(changes) / len(steps) >= _UNCHANGED_ROW_SHARE:
        return "seldom changes from one row to the next"
    if one_way_share >= _REGULAR_STEP_SHARE and len(changes) >= _MIN_MONOTONE_STEPS:
        return "moves one way and then jumps back, as a timer does"
    return Role.CHANNEL

"""How long a log kept repeating an action, and at what readings.

A Markov model says that a state is the same however long it has lasted. If the log's authors always
repair a machine soon after it looks worn, then "worn" seems to last for ever at no cost, and every
count supports a plan that never repairs. The log has tested that claim only for short stays. So a
plan may repeat an action only for as long as the log did, and only at such readings as the log did.

A *place* is the state, or the likeliest one. A *stay* is a run of steps with one place and action.
"""

from typing import NamedTuple

import numpy as np

from ....models.learning.episodes import Episodes
from ....models.numerics.arrays import Array, Bools, Floats, Ints
from ....models.simulator import START
from .replay import Replay

_MIN_STAYS = 3
"""A length of stay is supported if so many logged stays reach it. A round number."""
_EXTREME_READINGS = 10
"""A reading is supported if so many logged ones lie at or beyond it. A round number."""


class Stays(NamedTuple):
    """Where each of B episodes is, and how long it has been there.

    Attributes:
        places: (B,).
        actions: (B,): the last action, or `START`.
        lengths: (B,): how many times in a row that action has just been taken in this place.
    """

    places: Ints
    actions: Ints
    lengths: Ints

    @classmethod
    def of(cls, places: Ints, episodes: Episodes) -> "Stays":
        """Return the stays in every row of some `episodes`, given the (N,) `places`."""
        actions = episodes.actions
        has_stayed = (places == np.roll(places, 1)) & (actions != START)
        goes_on = has_stayed & (actions == np.roll(actions, 1))
        rows = np.arange(len(places))
        beginnings = np.maximum.accumulate(np.where(goes_on, 0, rows))
        return cls(places, actions, rows - beginnings + has_stayed[beginnings])

    def followed_by(self, actions: Ints, places: Ints) -> "Stays":
        """Return the stays after some `actions` have led to some `places`."""
        lengths = self.lengths_with(actions) * ((places == self.places) & (actions != START))
        return Stays(places, actions, lengths)

    def lengths_with(self, actions: Ints) -> Ints:
        """Return the (B,) lengths that the stays have if these `actions` are taken now."""
        return np.asarray(1 + self.lengths * (actions == self.actions))


class Persistence(NamedTuple):
    """The limits on repeating each of A actions.

    Attributes:
        longest: (places, A): the longest stay that is supported. It is at least 1.
        ranges: (2, A, K): the lowest and highest of each reading. K is 0 unless they are real.
    """

    longest: Ints
    ranges: Floats

    @classmethod
    def of(cls, replay: Replay, places: Ints, shape: tuple[int, int]) -> "Persistence":
        """Find the limits in a log.

        Args:
            replay: the log.
            places: (N,): the place in each of its rows.
            shape: the numbers of places and of actions.

        Returns:
            The limits.
        """
        rows, actions = replay.steps.rows, replay.steps.actions
        stays = Stays._make(each[rows] for each in Stays.of(places, replay.episodes))
        cells = np.ravel_multi_index((stays.places, actions), shape)
        keys = cells * (len(rows) + 1) + stays.lengths_with(actions)
        keys, counts = np.unique(keys, return_counts=True)
        longest = np.ones(shape, np.int64)
        np.maximum.at(longest.reshape(-1), *np.divmod(keys[counts >= _MIN_STAYS], len(rows) + 1))

        readings = _real_readings(replay.observations[rows])
        ranges = [supported_range(readings[actions == action]) for action in range(shape[1])]
        return cls(longest, np.stack(ranges, axis=1))

    def allows(self, stays: Stays, observations: Array, actions: Ints) -> Bools:
        """Return which of B `actions` may follow some `stays`, at the latest `observations`."""
        is_extreme = is_outside(_real_readings(observations), self.ranges[:, actions])
        is_short = stays.lengths_with(actions) <= self.longest[stays.places, actions]
        return np.asarray(is_short & ~(is_extreme & (actions == stays.actions)))


def supported_range(readings: Floats) -> Floats:
    """Return the (2, K) lowest and highest value of each sensor that (n, K) `readings` support.

    A sensor with too few readings gets an empty range.
    """
    limits = np.outer([1, -1], np.full(readings.shape[1], np.inf))
    for sensor, column in enumerate(readings.T):
        values = np.sort(column[np.isfinite(column)])
        if len(values) >= _EXTREME_READINGS:
            limits[:, sensor] = values[_EXTREME_READINGS - 1], values[-_EXTREME_READINGS]
    return limits


def is_outside(readings: Floats, limits: Floats) -> Bools:
    """Return which of (B, K) `readings` pass their (2, ..., K) `limits`. A gap passes none."""
    return np.asarray(((readings < limits[0]) | (readings > limits[1])).any(axis=1))


def _real_readings(observations: Array) -> Floats:
    """Return (B, K) `observations` if they are real, and no columns if they are numbered."""
    return observations if observations.dtype.kind == "f" else np.empty((len(observations), 0))

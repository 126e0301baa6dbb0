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
        cells = np.ravel_multi_index((places[rows], actions), shape)
        lengths = stay_lengths(cells, replay.episodes.actions[rows] == START)
        keys = cells * (len(rows) + 1) + lengths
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


def stay_lengths(cells: Ints, is_first: Bools) -> Ints:
    """Return how long each of n consecutive steps' stay has lasted, with that step.

    Args:
        cells: (n,): a number for each step's place and action.
        is_first: (n,): whether a step begins an episode.
    """
    steps = np.arange(len(cells))
    begins = is_first | (cells != np.roll(cells, 1))
    return np.asarray(steps + 1 - np.maximum.accumulate(np.where(begins, steps, 0)))


def heaviest_long_stay(logged: Ints, wanted: Ints, visits: Floats) -> float:
    """Return the most visits of a policy for which one logged step late in a stay must answer.

    Args:
        logged: (2, n): the cell and the length of stay of each logged step.
        wanted: (2, m): the same for the policy's steps.
        visits: (m,): the discounted number of steps in an episode for which each of those stands.

    Returns:
        The largest ratio, over the cells and the lengths from 2 up, of the visits at that length or
        more to one more than the logged steps there.
    """
    span = max(logged[1].max(), wanted[1].max()) + 1
    logged_keys = np.sort(logged[0] * span + logged[1])
    keys, places = np.unique(wanted[0] * span + wanted[1], return_inverse=True)
    ends = (keys // span + 1) * span
    totals = np.append(0, np.cumsum(np.bincount(places, visits)))
    later_visits = totals[np.searchsorted(keys, ends)] - totals[:-1]
    later_steps = np.searchsorted(logged_keys, ends) - np.searchsorted(logged_keys, keys)
    return float(np.max(later_visits / (later_steps + 1), where=keys % span > 1, initial=0))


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

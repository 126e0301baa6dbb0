"""What a log shows in each state of its model: the readings, the actions, and how long it stays.

A hidden state is counted along the path of states that the learner drew from its posterior, given
the whole log. An observed state is counted where it was seen. Shapes use V for the states that are
counted, A for the actions and N for the steps.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ....models.discrete import FiniteModel
from ....models.learning.columns import Column, codes_of
from ....models.learning.episodes import Episodes
from ....models.learning.model_inputs import ModelInputs
from ....models.learning.selection import LearnedModel
from ....models.numerics.arrays import Floats, Ints
from ....models.numerics.codes import MISSING
from ....models.simulator import SKIPPED
from ..families import behaviour_of

MAX_COUNTED_STATES = 1000
"""Of an observed state's values, only so many of the most common are counted. A round number."""
_TYPICAL_QUANTILES = (0.1, 0.5, 0.9)
"""A number's usual range in a state, and its typical value."""
_NORMAL_RANGE = 2.56
"""The standard deviations between the outer two of those quantiles, for a normal distribution."""
_MIN_MODE_SHARE = 0.3
"""Whole numbers are taken for categories if each state's commonest has this share of the steps, and
otherwise for measurements. It is a round number."""


class Amounts(NamedTuple):
    """A reading that is a measurement. Each attribute is (V,), with NaN if it was never read.

    Attributes:
        low, typical, high: its 10% quantile, its median and its 90% quantile in each state.
    """

    low: Floats
    typical: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats, states: Ints, n_states: int) -> "Amounts":
        """Summarise (N,) `values` without gaps, by their (N,) `states` among `n_states`."""
        ends = np.cumsum(np.bincount(states, minlength=n_states))[:-1]
        groups = np.split(values[np.argsort(states, kind="stable")], ends)
        rows = [
            np.quantile(each, _TYPICAL_QUANTILES) if len(each) else [np.nan] * 3 for each in groups
        ]
        return cls(*np.array(rows).T)

    @property
    def noise(self) -> Floats:
        """(V,): a standard deviation that outliers do not affect."""
        return (self.high - self.low) / _NORMAL_RANGE

    def written(self, value: float) -> str:
        """Write a `value` to a precision of about half the noise, since more digits say nothing."""
        noise = self.noise[self.noise > 0]
        if not len(noise) or not math.isfinite(value):
            return f"{value:.4g}"
        places = -math.floor(math.log10(np.median(noise) / 2))
        return f"{round(value, places) + 0.0:.{max(places, 0)}f}"


class Categories(NamedTuple):
    """A reading that is one of O words or codes.

    Attributes:
        values: the O words or whole numbers that occur.
        shares: (V, O), how often each state shows each. A row is 0 if it was never read there.
    """

    values: Sequence[str | int]
    shares: Floats


class StateCounts:
    """Counts the steps of some episodes by the state in which each was taken.

    Args:
        learned: a model with numbered states.
        episodes: those that it was learned from.
        columns: the parts of an observation.

    Attributes:
        is_hidden: whether the states are hidden.
        states: (V,), the model's number for each state that is counted, in ascending order. Endings
            are not, nor are the values of an observed state at which no action was taken.
        path: for each row of the episodes, its state's place in `states`, or `MISSING`.
        actions: (V, A), how often each action was taken in each state.
        rewards: (V, A), the mean reward of those steps, or NaN if there are none.
    """

    def __init__(
        self, learned: LearnedModel, episodes: Episodes, columns: Sequence[Column]
    ) -> None:
        model = learned.model
        assert isinstance(model, FiniteModel)
        n_rows = len(episodes.actions)
        self._columns = columns
        self.is_hidden = not behaviour_of(learned).state_is_known
        if self.is_hidden:
            path = learned.warm_starts[learned.family.name]["path"]
            episodes = episodes.take(slice(len(path)))  # A huge log may be fitted in part.
            every = np.arange(model.n_states)
            self.states = np.flatnonzero(~np.asarray(model.is_terminal(every)))
        else:
            inputs = ModelInputs(model, learned.sensors, names_gaps=False)
            path = inputs.symbols(codes_of(learned.sensors, episodes.readings))
            acted_in = path[episodes.steps - 1]
            seen, visits = np.unique(acted_in[acted_in != SKIPPED], return_counts=True)
            self.states = np.sort(seen[np.argsort(-visits, kind="stable")[:MAX_COUNTED_STATES]])
        is_counted = np.isin(path, self.states) & ~episodes.ended
        self.path = np.full(n_rows, MISSING)
        self.path[np.flatnonzero(is_counted)] = np.searchsorted(self.states, path[is_counted])

        self._episodes = episodes
        self._steps = episodes.steps[is_counted[episodes.steps - 1]]
        self._before = self.path[self._steps - 1]
        shape = (len(self.states), model.n_actions)
        cells = np.ravel_multi_index((self._before, episodes.actions[self._steps]), shape)
        self.actions = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        sums = np.bincount(cells, episodes.rewards[self._steps], math.prod(shape)).reshape(shape)
        self.rewards = np.where(self.actions, sums / np.maximum(self.actions, 1), np.nan)

    @property
    def visits(self) -> Ints:
        """(V,): the steps taken in each state."""
        return np.asarray(self.actions.sum(axis=1))

    @property
    def shares(self) -> Floats:
        """(V,): each state's share of all the steps."""
        return self.visits / len(self._episodes.steps)

    @property
    def mean_rewards(self) -> Floats:
        """(V,): the mean reward of a step in each state, under the logged actions."""
        sums = np.nansum(self.rewards * self.actions, axis=1)
        return np.where(self.visits, sums / np.maximum(self.visits, 1), np.nan)

    @cached_property
    def moves(self) -> Floats:
        """(V, V): how often each state led to each, under the logged actions."""
        after = self.path[self._steps]
        moves = np.zeros((len(self.states), len(self.states)))
        np.add.at(moves, (self._before[after != MISSING], after[after != MISSING]), 1)
        return moves

    @property
    def durations(self) -> Floats:
        """(V,): the mean steps in a stay, under the logged actions. Infinite if none ever ended.

        It is the steps over the departures, so that a stay which the log cuts short still counts.
        """
        steps = self._steps
        is_known = self.is_hidden | ~np.isnan(self._episodes.readings[steps]).any(axis=1)
        known = np.bincount(self._before, is_known | self._episodes.ended[steps], len(self.states))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(known / (known - np.diag(self.moves)))

    @cached_property
    def readings(self) -> list[Amounts | Categories]:
        """What each column of an observation showed in each state, before an action."""
        rows = self._episodes.readings[self._steps - 1]
        return [self._summary(column, rows[:, i]) for i, column in enumerate(self._columns)]

    @property
    def usual_reward(self) -> Amounts:
        """The reward in each state of the action that the log takes most often overall."""
        is_usual = self._episodes.actions[self._steps] == self.actions.sum(axis=0).argmax()
        rewards = self._episodes.rewards[self._steps[is_usual]]
        return Amounts.of(rewards, self._before[is_usual], len(self.states))

    def _summary(self, column: Column, values: Floats) -> Amounts | Categories:
        is_read = ~np.isnan(values)
        values = values[is_read]
        states = self._before[is_read]
        if column.size and len(values):
            levels, codes = np.unique(values.astype(np.int64), return_inverse=True)
            if column.labels or len(levels) <= MAX_COUNTED_STATES:
                counts = np.zeros((len(self.states), len(levels)))
                np.add.at(counts, (states, codes), 1)
                shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
                if column.labels:
                    return Categories([column.labels[i] for i in levels - column.start], shares)
                if counts.max(axis=1).sum() >= _MIN_MODE_SHARE * len(values):
                    return Categories(levels.tolist(), shares)
        return Amounts.of(values, states, len(self.states))

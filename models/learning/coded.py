"""Episodes as discrete data: the sensors' codes, and rewards and endings as a few classes.

A family's score is the log-probability of this data given the actions. Since every family explains
the same `outcomes` and `readings`, their scores can be compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints
from ..numerics.codes import MISSING
from ..simulator import START
from .episodes import Episodes

# These are round numbers, and were not tuned.
_MAX_REWARD_CLASSES = 48
"""With more distinct rewards than this, the rewards are taken to be noisy and are binned."""
_REWARD_QUANTILES = 6
"""Noisy rewards are first cut into so many bins of equal count, which resolve the common values."""
_REWARD_SPLITS = 6
"""So many more cuts each lower the squared error most, which sets rare large rewards apart."""
_ACTION_COST_SAVING = 0.75
"""Actions' own costs are subtracted if that leaves under this fraction of the distinct rewards."""
_REWARD_ROUND_OFF = 1e-6
"""Rewards this close, relative to their size, are one value. Many envs compute in float32."""
_MIN_RESETS_TO_JUDGE = 20
"""After so many resets with the same reading, it is taken to be the same at every reset."""


class RewardClasses(NamedTuple):
    """Rewards as a categorical variable, so that they are evidence like any reading.

    Attributes:
        codes: the class of each reward, from 0 to C - 1.
        values: (A, C): the mean reward of each class after each action.
    """

    codes: Ints
    values: Floats

    @classmethod
    def of(cls, rewards: Floats, actions: Ints, n_actions: int) -> "RewardClasses":
        """Give a class to each distinct reward or, if there are too many, to each of a few bins.

        Where each action adds its own cost to a common reward, the classes are those of the common
        part, so that the actions can share one table.

        Args:
            rewards: the reward of each step.
            actions: the action of each step.
            n_actions: the number of actions, A.

        Returns:
            The class of each step, and what the classes pay.
        """
        highest = np.full(n_actions, -np.inf)
        np.maximum.at(highest, actions, rewards)
        highest[np.isinf(highest)] = rewards.max(initial=0)
        codes = _ranks(rewards, np.abs(rewards))
        offsets = np.zeros(n_actions)
        shifted = _ranks(rewards - highest[actions], np.abs(rewards) + np.abs(highest[actions]))
        if shifted.max(initial=0) + 1 < _ACTION_COST_SAVING * (codes.max(initial=0) + 1):
            codes = shifted
            offsets = highest
        if codes.max(initial=0) >= _MAX_REWARD_CLASSES:
            cuts = np.quantile(codes, np.arange(1, _REWARD_QUANTILES) / _REWARD_QUANTILES)
            # Searching from both sides gives a value that lies on a cut a class of its own. So a
            # reward of exactly 0, among noisy ones, stays apart.
            bins = np.searchsorted(cuts, codes) + np.searchsorted(cuts, codes, side="right")
            codes = _split_widest(bins, codes, rewards - offsets[actions])

        # A class that never followed an action pays the common part plus that action's cost.
        common = np.bincount(codes, rewards - offsets[actions]) / np.bincount(codes)
        expected = offsets[:, None] + common
        cells = actions * len(common) + codes
        counts = np.bincount(cells, minlength=expected.size).reshape(expected.shape)
        sums = np.bincount(cells, rewards, expected.size).reshape(expected.shape)
        return cls(codes, np.where(counts > 0, sums / np.maximum(counts, 1), expected))


def _split_widest(bins: Ints, ranks: Ints, values: Floats) -> Ints:
    """Cut some `bins` of `values` further, as a regression tree would, and number them from 0.

    Values with equal `ranks` stay together.
    """
    order = np.argsort(ranks, kind="stable")
    sums = np.append(0, np.cumsum(values[order] - values.mean()))
    # A cut at place i falls between the ordered values i - 1 and i.
    cuts = np.r_[0, np.flatnonzero(np.diff(bins[order])) + 1, len(order)]
    places = np.flatnonzero(np.diff(ranks[order])) + 1
    for _ in range(_REWARD_SPLITS):
        places = places[~np.isin(places, cuts)]
        following = np.searchsorted(cuts, places)
        first, last = cuts[following - 1], cuts[following]
        below, above = places - first, last - places
        difference = (sums[places] - sums[first]) / below - (sums[last] - sums[places]) / above
        best = np.argmax(difference**2 * below * above / (below + above))
        cuts = np.insert(cuts, following[best], places[best])
    return np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))[np.argsort(order)]


def _ranks(values: Floats, scales: Floats) -> Ints:
    """Rank the values. Those that differ only by round-off, at their `scales`, share a rank."""
    levels, examples, codes = np.unique(values, return_index=True, return_inverse=True)
    tolerances = _REWARD_ROUND_OFF * np.maximum(scales[examples[1:]], scales[examples[:-1]])
    return np.append(0, np.cumsum(np.diff(levels) > tolerances))[codes]


class CodedEpisodes:
    """The discrete data that a model has to explain.

    Args:
        episodes: episodes whose readings are the sensors' codes.
        sizes: the number of values of each sensor.
        n_actions: the number of actions, A.

    Attributes:
        outcomes: (N,): for a step after which the episode goes on, its class of reward, from 0 to
            C - 1. For a step that terminates, C plus its kind of ending. `MISSING` at a reset.
        readings: (N, K): the readings that count as evidence, with `MISSING` for the others. What
            is shown as an episode ends can inform no decision, so it is left out. So is a reading
            that is the same at every reset, which would otherwise get a hidden state to itself.
        reward_values: (A, C): the mean reward of each class after each action.
        ending_values: (A, E): the same for each kind of ending.
    """

    def __init__(self, episodes: Episodes, sizes: Sequence[int], n_actions: int) -> None:
        self.episodes = episodes
        self.sizes = tuple(sizes)
        self.n_actions = n_actions
        actions = episodes.actions
        ended = episodes.ended
        firsts = episodes.firsts
        # Compiled code indexes arrays by these values, and does not check them.
        if actions[0] != START or actions.min() < START or actions.max() >= n_actions:
            raise ValueError(
                f"Episodes must begin with a reset, and take actions 0 to {n_actions - 1}."
            )
        if ended[firsts].any():
            raise ValueError("An episode cannot end before its first action.")

        goes_on = (actions != START) & ~ended
        rewards = RewardClasses.of(episodes.rewards[goes_on], actions[goes_on], n_actions)
        endings = RewardClasses.of(episodes.rewards[ended], actions[ended], n_actions)
        self.reward_values = rewards.values if goes_on.any() else np.zeros((n_actions, 1))
        self.ending_values = endings.values
        self.outcomes = np.full(len(actions), MISSING)
        self.outcomes[goes_on] = rewards.codes
        self.outcomes[ended] = self.n_reward_classes + endings.codes

        self.readings = np.where(ended[:, None], MISSING, episodes.readings)
        as_at_first = self.readings == self.readings[0]
        is_constant_at_resets = as_at_first[firsts].all(axis=0)
        is_only_at_resets = ~as_at_first[goes_on].any(axis=0)
        is_no_chance = is_only_at_resets | (len(firsts) >= _MIN_RESETS_TO_JUDGE)
        self.readings[np.ix_(firsts, is_constant_at_resets & is_no_chance)] = MISSING

    @property
    def inputs(self) -> Ints:
        """(N,): the action that led to each row, with A in the place of `START`."""
        return self.episodes.actions % (self.n_actions + 1)

    @property
    def n_rows(self) -> int:
        """N."""
        return len(self.outcomes)

    @property
    def n_reward_classes(self) -> int:
        """C."""
        return len(self.reward_values.T)

    @property
    def n_endings(self) -> int:
        """E."""
        return len(self.ending_values.T)

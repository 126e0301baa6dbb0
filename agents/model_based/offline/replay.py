"""Logged episodes as a model's filter sees them: a belief in each row."""

from copy import copy
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ....models.filters.beliefs import KnownState
from ....models.filters.interface import Belief, Evidence, Filter
from ....models.learning.episodes import Episodes, in_lockstep
from ....models.learning.model_inputs import ModelInputs
from ....models.numerics.arrays import Array, Floats, Ints
from ....models.numerics.draws import Keys
from ....models.simulator import SKIPPED, START

NO_NEXT_ROW = -1
"""Stands for the row that follows a step which terminated its episode."""

# These limits are round numbers. They keep a log of any size within seconds and some hundred MB.
_MAX_REPLAYED_NUMBERS = 2**24
"""The rows that are replayed hold about so many numbers at most."""
_NUMBERS_BESIDE_A_BELIEF = 100
"""What each row counts as for its features, unless its belief is a known state."""
_NUMBERS_PER_KNOWN_STATE = 16
"""What a row counts as if it is."""
_MAX_REPLAYED_LENGTH = 20_000
"""Only so many rows of one episode are replayed, since they must be filtered one after another."""


class BeliefSteps(NamedTuple):
    """n steps, each between two of N rows that hold beliefs.

    Attributes:
        rows: (n,): where the action was chosen.
        actions: (n,), or (n, U) if actions are real.
        rewards: (n,).
        next_rows: (n,): where it led, or `NO_NEXT_ROW`.
    """

    rows: Ints
    actions: Array
    rewards: Floats
    next_rows: Ints


class Replay(NamedTuple):
    """N rows of a log, with the beliefs to which they lead.

    Attributes:
        source_rows: (N,): the place of each row among all the episodes. A long log is sampled.
        episodes: those rows.
        observations: (N, ...): what the filter was shown.
        beliefs: N beliefs, each given its episode so far.
        steps: the steps between them. One that does not show where it led leads to its own row.
    """

    source_rows: Ints
    episodes: Episodes
    observations: Array
    beliefs: Belief
    steps: BeliefSteps

    @classmethod
    def of(
        cls, episodes: Episodes, inputs: ModelInputs, tracker: Filter, rng: Generator
    ) -> "Replay":
        """Filter the first rows of some episodes.

        Args:
            episodes: the log, whose episodes are in random order.
            inputs: turns their readings into observations.
            tracker: the model's filter.
            rng: the source of a particle filter's draws.

        Returns:
            The replay.
        """
        source_rows = np.flatnonzero(times_of(episodes) < _MAX_REPLAYED_LENGTH)
        source_rows = source_rows[: _max_rows(tracker.initial_beliefs(1))]
        episodes = episodes.take(source_rows)
        observations = inputs.observations(episodes.readings)
        beliefs = _filtered(tracker, episodes, observations, rng)

        reached = episodes.steps
        is_last = np.append(episodes.actions[1:] == START, True)
        is_unknown = is_last & np.isnan(episodes.readings).all(axis=1)
        if isinstance(beliefs, KnownState):
            is_unknown = beliefs.state == SKIPPED
            reached = reached[~is_unknown[reached - 1]]
        next_rows = np.where(episodes.ended[reached], NO_NEXT_ROW, reached - is_unknown[reached])
        actions = actions_of(episodes)[reached]
        steps = BeliefSteps(reached - 1, actions, episodes.rewards[reached], next_rows)
        return cls(source_rows, episodes, observations, beliefs, steps)

    def clusters(self, least: int) -> Ints:
        """Number the steps by groups that are about independent of each other.

        Args:
            least: if there are fewer episodes than this, they are cut into about so many pieces.

        Returns:
            (n,): each step's episode, or piece of one, from 0 up.
        """
        is_new = self.episodes.actions == START
        if np.count_nonzero(is_new) < least:
            is_new |= times_of(self.episodes) % -(-len(is_new) // least) == 0
        return np.unique(np.cumsum(is_new)[self.steps.rows], return_inverse=True)[1]


def actions_of(episodes: Episodes) -> Array:
    """Return the (N,) numbered or (N, U) real action that led to each row of some `episodes`."""
    return episodes.actions if episodes.controls is None else episodes.controls


def times_of(episodes: Episodes) -> Ints:
    """Return how many steps of its episode came before each of the N rows of some `episodes`."""
    rows = np.arange(len(episodes.actions))
    return np.asarray(rows - np.maximum.accumulate(np.where(episodes.actions == START, rows, 0)))


def random_keys(count: int, rng: Generator) -> Keys:
    """Draw `count` keys for a filter or a planner from `rng`."""
    return rng.integers(2**63, size=count, dtype=np.uint64)


def _max_rows(belief: Belief) -> int:
    if isinstance(belief, KnownState):
        return _MAX_REPLAYED_NUMBERS // _NUMBERS_PER_KNOWN_STATE
    size = sum(each.size for each in vars(belief).values() if isinstance(each, np.ndarray))
    return _MAX_REPLAYED_NUMBERS // (size + _NUMBERS_BESIDE_A_BELIEF)


def _filtered(tracker: Filter, episodes: Episodes, observations: Array, rng: Generator) -> Belief:
    """Return the belief in each row.

    Unlike the running agent, it keeps no belief over an observed state that a gap hides, since
    steps are counted only where that state is known.
    """
    actions = actions_of(episodes)
    is_first = episodes.actions == START
    beliefs = tracker.initial_beliefs(len(episodes.firsts))
    visited = []
    found = []
    for rows, kept in in_lockstep(episodes.firsts, ~is_first):
        keys = random_keys(len(rows), rng)
        evidence = Evidence(is_first[rows], actions[rows], observations[rows], keys)
        beliefs, _ = tracker.update_batch(beliefs[kept], evidence)
        visited.append(rows)
        found.append(beliefs)
    joined = copy(found[0])
    for name, value in vars(found[0]).items():
        if isinstance(value, np.ndarray):
            vars(joined)[name] = np.concatenate([vars(each)[name] for each in found])
    return joined[np.argsort(np.concatenate(visited))]

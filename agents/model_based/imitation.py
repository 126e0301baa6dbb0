"""Self-imitation: repeat, with a few random changes, an episode that won a rare high reward.

A sparse reward may be met a handful of times, which is too few to learn its cause from. A model
that cannot explain it gives a plan that does not seek it, so no more examples come. Imitating the
episodes that won it gives many more, and the random changes give near misses, which show the steps
that mattered. Imitation goes on only while it wins the reward more often than the other episodes
do, so it stops once the plan has learned the way, and in worlds too noisy to retrace.
"""

from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from statistics import median
from typing import NamedTuple

import numpy as np

from ...models.learning.episodes import Episodes
from ...models.numerics.arrays import Floats, Ints

# These are round numbers, checked on small tasks with sparse rewards but not tuned.
_HIGH_SHARE = 0.75
"""A reward is high if it lies this far along the way from the usual best reward of an episode,
which is the median, to the highest ever."""
_MAX_SUCCESS_RATE = 0.1
"""A high reward is rare if under this share of the recent episodes that imitated none won one."""
_RECENT_EPISODES = 100
"""How many episodes count as recent."""
_MAX_DEMONSTRATIONS = 50
"""How many of the latest episodes with a high reward are kept."""
_MIN_ADVANTAGE = 2.0
"""Imitation must win the reward this many times as often as the other episodes do."""
_IMITATION_PERIOD = 3
"""While it does, one episode in this many imitates."""
_CHANGES = 2.0
"""The mean number of random actions in an episode that imitates, if it is not a short one."""
_MAX_CHANGE_RATE = 0.2
"""The highest chance of a random action at one step."""


class Demonstration(NamedTuple):
    """The T steps of an episode up to its highest reward.

    Attributes:
        readings: (T, K), what was observed before each step.
        actions: (T,), what was done.
        reward: that reward.
    """

    readings: Floats
    actions: Ints
    reward: float


class Imitator:
    """Decides which episodes imitate, and chooses their actions.

    Args:
        n_actions: the number of actions.
        past: the episodes so far, if there are any.
        random: the source of its draws.

    Attributes:
        demonstration: what the episode under way imitates, or None.
    """

    def __init__(self, n_actions: int, past: Episodes | None, random: Random) -> None:
        self._n_actions = n_actions
        self._random = random
        self._highest = -np.inf
        self._threshold = np.inf
        self._demonstrations: deque[Demonstration] = deque(maxlen=_MAX_DEMONSTRATIONS)
        # The highest reward of each recent episode that imitated, and of each that did not.
        self._own_bests: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._other_bests: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._next_step = 0
        self._n_episodes = 0
        self.demonstration: Demonstration | None = None
        if past is not None:
            for first, stop in pairwise([*past.firsts.tolist(), len(past.actions)]):
                rows = slice(first, stop)
                self.record(past.actions[rows], past.readings[rows], past.rewards[rows].tolist())

    def record(
        self, actions: Sequence[int] | Ints, rows: Sequence[Floats] | Floats, rewards: list[float]
    ) -> None:
        """Take note of an episode that is over.

        Args:
            actions: the action that led to each of its observations. The first is the reset.
            rows: those observations.
            rewards: the reward that came with each.
        """
        if len(rewards) < 2:
            return
        best = max(rewards[1:])
        (self._own_bests if self.demonstration else self._other_bests).append(best)
        self._highest = max(self._highest, best)
        usual = median(self._other_bests)
        lead = self._highest - usual
        self._threshold = usual + _HIGH_SHARE * lead if lead else np.inf
        if best >= self._threshold:
            last = rewards.index(best, 1)
            taken = np.array(actions[1 : last + 1])
            self._demonstrations.append(Demonstration(np.vstack([*rows[:last]]), taken, best))

    def start_episode(self) -> None:
        """Decide whether the next episode imitates, and which one."""
        self._n_episodes += 1
        self._next_step = 0
        self.demonstration = None
        if self._n_episodes % _IMITATION_PERIOD:
            return
        usable = [each for each in self._demonstrations if each.reward >= self._threshold]
        other_rate = self._success_rate(self._other_bests)
        is_better = self._success_rate(self._own_bests) > _MIN_ADVANTAGE * other_rate
        if usable and other_rate < _MAX_SUCCESS_RATE and is_better:
            self.demonstration = self._random.choice(usable)

    def _success_rate(self, bests: deque[float]) -> float:
        """The chance of a high reward, by Laplace's rule, given some episodes' `bests`."""
        return (sum(best >= self._threshold for best in bests) + 1) / (len(bests) + 2)

    def action(self, row: Floats) -> int:
        """Choose the action after observing `row`, in an episode that imitates.

        It is the action of the demonstration's step whose readings agree best with the row. Among
        those, it takes the step nearest to the one that is due.
        """
        assert self.demonstration is not None
        readings, actions, _ = self.demonstration
        distances = np.abs(np.arange(len(actions)) - self._next_step)
        mismatches = np.count_nonzero(readings != row, axis=1)
        step = int(np.lexsort((distances, mismatches))[0])
        self._next_step = step + 1
        if self._random.random() < min(_CHANGES / len(actions), _MAX_CHANGE_RATE):
            return self._random.randrange(self._n_actions)
        return int(actions[step])

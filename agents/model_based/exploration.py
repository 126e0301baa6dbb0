"""Count-based exploration: seek out the pairs of a situation and an action that were tried least.

Where the state is known, a pair that was tried n times pays an exploration bonus of 1 / sqrt(n +
1), as in MBIE-EB. Unlike MBIE-EB, the explorer maximises the discounted bonus alone, with no reward
in it, because the plan takes care of reward on the other steps. So it goes far for a rare pair.

Where the state is hidden such values would mislead, since situations are then not Markov. The
explorer only draws an action with odds of about 1 / n.
"""

from collections import Counter
from random import Random
from typing import TypeAlias

import numpy as np

from ...models.learning.episodes import Episodes
from ...models.numerics.codes import number_rows
from . import tuning

SituationKey: TypeAlias = tuple[int, ...]
"""A situation: the coded observation, and what the model infers of the state; see families.py."""

_UNTRIED_VALUE = 1 / (1 - tuning.BONUS_DISCOUNT)
"""The value of a pair that was never tried: the largest bonus, for ever."""
_TIE_TOLERANCE = 0.003
"""Values within this fraction of the best count as ties. Otherwise, once all pairs are well tried,
the explorer would take the actions in one fixed order, and never try most sequences of them."""


class CountExplorer:
    """Chooses exploring actions, from counts that it keeps up to date.

    Args:
        past: the episodes so far, with situations as their readings.
        n_actions: the number of actions.
        state_is_known: whether a situation is the state. If not, its last number is the most likely
            hidden state.
        random: the source of its draws.

    Attributes:
        has_frontier: whether every step so far has been deterministic, and some pair is untried.
            The counts then lead straight to something new.
    """

    def __init__(self, past: Episodes | None, n_actions: int, state_is_known: bool, random: Random):
        self._n_actions = n_actions
        self._state_is_known = state_is_known
        self._random = random
        self._counts: dict[SituationKey, list[int]] = {}
        self._values: dict[SituationKey, list[float]] = {}
        self._visits: Counter[SituationKey] = Counter()
        self._absorbing: set[SituationKey] = set()
        self.has_frontier = False
        self._state_part = slice(None) if state_is_known else slice(-1, None)
        if past is not None:
            self._count_past(past)
            self._find_absorbing(past)

    def _count_past(self, past: Episodes) -> None:
        """Count the past pairs and, if the state is known, run value iteration on the bonuses."""
        examples, numbers = number_rows(list(past.readings.T))
        keys = list(map(tuple, past.readings[examples].tolist()))
        rows = past.steps
        shape = (len(keys), self._n_actions)
        pairs = numbers[rows - 1] * self._n_actions + past.actions[rows]
        counts = np.bincount(pairs, minlength=shape[0] * shape[1])
        self._counts = dict(zip(keys, counts.reshape(shape).tolist(), strict=True))
        for key, own in self._counts.items():
            self._visits[key[self._state_part]] += sum(own)
        if not self._state_is_known:
            return
        # An ending leads on to the next episode's start.
        reached = numbers[np.where(past.ended[rows], (rows + 1) % len(numbers), rows)]
        examples, transitions = number_rows([pairs, reached])
        pairs = pairs[examples]
        reached = reached[examples]
        probabilities = np.bincount(transitions) / counts[pairs]
        going = ~past.ended[rows][examples]
        self.has_frontier = bool((probabilities[going] == 1).all() and not counts.all())
        # The sweeps start from the least bonus for ever, since a few cannot rise that far from 0.
        values = np.full(shape, (counts.max() + 1) ** -0.5 * _UNTRIED_VALUE)
        for _ in range(tuning.BONUS_SWEEPS):
            later = np.bincount(pairs, probabilities * values.max(axis=1)[reached], len(counts))
            values = np.where(
                counts, (counts + 1) ** -0.5 + tuning.BONUS_DISCOUNT * later, _UNTRIED_VALUE
            )
            values = values.reshape(shape)
        self._values = dict(zip(keys, values.tolist(), strict=True))

    def _find_absorbing(self, past: Episodes) -> None:
        """Find the states that episodes enter, and that no action has ever left.

        Each action must always pay the same there, or else something unseen still goes on.
        """
        states = past.readings[:, self._state_part]
        rows = past.steps
        examples, numbers = number_rows(list(states.T))
        left = numbers[rows - 1]
        size = len(examples)
        pairs = left * self._n_actions + past.actions[rows]
        tries = np.bincount(pairs, None, size * self._n_actions)
        some_reward = np.zeros(len(tries))
        some_reward[pairs] = past.rewards[rows]
        varies = past.rewards[rows] != some_reward[pairs]
        escapes = np.bincount(left, (numbers[rows] != left) | past.ended[rows] | varies, size)
        starts = np.bincount(numbers[past.firsts], None, size)
        well_tried = tries.reshape(size, -1).min(axis=1) >= tuning.ABSORBING_TRIES
        absorbing = well_tried & (escapes == 0) & (starts == 0)
        self._absorbing = set(map(tuple, states[examples[absorbing]].tolist()))

    def is_absorbing(self, situation: SituationKey) -> bool:
        """Return whether the `situation` is an ending in all but name."""
        return situation[self._state_part] in self._absorbing

    def is_rare(self, situation: SituationKey) -> bool:
        """Return whether the hidden state of a `situation` has too few visits to trust a plan."""
        return (
            not self._state_is_known
            and self._visits[situation[self._state_part]]
            < tuning.RARE_STATE_VISITS * self._n_actions
        )

    def action(self, situation: SituationKey) -> int:
        """Choose an exploring action in a `situation`."""
        actions = range(self._n_actions)
        if self._state_is_known:
            values = self._values_of(situation)
            least = (1 - _TIE_TOLERANCE) * max(values)
            return self._random.choice([action for action in actions if values[action] >= least])
        return self._random.choices(
            actions, [1 / (n + tuning.COUNT_OFFSET) for n in self._counts_of(situation)]
        )[0]

    def update(self, situation: SituationKey, action: int, reached: SituationKey) -> None:
        """Count one step, from a `situation` by an `action` to the situation `reached`.

        Where the state is known, this is also a step of Q-learning on the bonus.
        """
        counts = self._counts_of(situation)
        counts[action] += 1
        self._visits[situation[self._state_part]] += 1
        if self._state_is_known:
            target = (counts[action] + 1) ** -0.5 + tuning.BONUS_DISCOUNT * max(
                self._values_of(reached)
            )
            values = self._values_of(situation)
            values[action] += max(tuning.BONUS_LEARNING_RATE, 1 / counts[action]) * (
                target - values[action]
            )

    def _counts_of(self, situation: SituationKey) -> list[int]:
        return self._counts.get(situation) or self._counts.setdefault(
            situation, [0] * self._n_actions
        )

    def _values_of(self, situation: SituationKey) -> list[float]:
        return self._values.get(situation) or self._values.setdefault(
            situation, [_UNTRIED_VALUE] * self._n_actions
        )

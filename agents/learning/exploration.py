"""How the agent picks an action when it means to learn rather than to earn."""

from collections.abc import Hashable
from random import Random

import numpy as np

from ...models.sequences.episodes import Episodes, number_rows

_PATIENCE = 0.95
_RATE = 0.4
_SWEEPS = 40
_UNTRIED = 1 / (1 - _PATIENCE)


class Explorer:
    """Seeks out the pairs of an observation and an action that it has tried least.

    A pair tried n times pays a bonus of 1 / sqrt(n + 1). Where the observation is the state, the
    explorer learns the discounted value of those bonuses, and so travels far to reach a rare pair.
    Where it is not, such values would mislead, and it draws an action with odds of about 1 / n.

    Args:
        coded: the episodes so far.
    """

    def __init__(self, coded: Episodes | None, n_actions: int, travels: bool, random: Random):
        self._n_actions, self._travels, self._random = n_actions, travels, random
        self._counts: dict[Hashable, list[float]] = {}
        self._values: dict[Hashable, list[float]] = {}
        if coded is not None:
            self._recall(coded)

    def _recall(self, coded: Episodes) -> None:
        examples, kinds = number_rows(list(coded.readings.T))
        keys, rows = list(map(tuple, coded.readings[examples].tolist())), coded.steps
        shape = (len(keys), self._n_actions)
        pairs = kinds[rows - 1] * self._n_actions + coded.actions[rows]
        counts = np.bincount(pairs, minlength=shape[0] * shape[1])
        self._counts = dict(zip(keys, counts.reshape(shape).tolist(), strict=True))
        if not self._travels:
            return
        # An ending leads on to the next episode's start.
        reached = kinds[np.where(coded.ended[rows], (rows + 1) % len(kinds), rows)]
        examples, moves = number_rows([pairs, reached])
        pairs, reached = pairs[examples], reached[examples]
        shares, values = np.bincount(moves) / counts[pairs], np.zeros(shape)
        for _ in range(_SWEEPS):
            later = np.bincount(pairs, shares * values.max(axis=1)[reached], len(counts))
            values = np.where(counts, (counts + 1) ** -0.5 + _PATIENCE * later, _UNTRIED).reshape(
                shape
            )
        self._values = dict(zip(keys, values.tolist(), strict=True))

    def action(self, seen: Hashable) -> int:
        actions = range(self._n_actions)
        if self._travels:
            values = self._values_of(seen)
            best = max(values)
            return self._random.choice([action for action in actions if values[action] == best])
        return self._random.choices(actions, [1 / (n + 0.1) for n in self._counts_of(seen)])[0]

    def update(self, seen: Hashable, action: int, reached: Hashable) -> None:
        counts = self._counts_of(seen)
        counts[action] += 1
        if self._travels:
            target = (counts[action] + 1) ** -0.5 + _PATIENCE * max(self._values_of(reached))
            values = self._values_of(seen)
            values[action] += max(_RATE, 1 / counts[action]) * (target - values[action])

    def _counts_of(self, seen: Hashable) -> list[float]:
        return self._counts.get(seen) or self._counts.setdefault(seen, [0.0] * self._n_actions)

    def _values_of(self, seen: Hashable) -> list[float]:
        return self._values.get(seen) or self._values.setdefault(seen, [_UNTRIED] * self._n_actions)

"""Synchronous Bellman updates, for processes in which every state soon leads everywhere.

There, an update changes all values by nearly the same amount, and MacQueen's bracket sums that
common part exactly. What is left, the span of the change, shrinks at the rate at which the chain
mixes, however near to 1 the discount is. Updates in place would spoil the common part.
"""

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.kernels import kernel
from .process import Process
from .sweeps import Updates, choose_rows

SLOWEST_MIXING = 0.85
"""The factor by which a step must shrink the span, on average, for sweeps not to be faster."""
_GRACE = 3


def greedy_update(process: Process, values: Floats) -> tuple[Floats, Ints]:
    """The best value and the first best action of each state, if `values` follow."""
    return _greedy_update(Updates.of(process), process.discount * values)


class Mixer:
    """Evaluates one policy after another, in the same memory."""

    def __init__(self, process: Process) -> None:
        self._all, self._discount = Updates.of(process), process.discount
        count = len(process.rewards)
        entries = min(process.table.nnz, count * int(np.diff(self._all.starts).max()))
        self._chosen = Updates.empty(count, entries)

    def follow(self, policy: Ints, values: Floats, span: float) -> tuple[Floats, bool]:
        """Follow a policy until a step's change has this span. Also, whether it mixed that fast."""
        choose_rows(self._all, policy, self._chosen)
        allowed, steps = np.inf, 0
        while True:
            values, reached = _step(self._chosen, self._discount, values)
            if reached <= span or reached > allowed:
                return values, reached <= span
            allowed = allowed * SLOWEST_MIXING if steps else reached / SLOWEST_MIXING**_GRACE
            steps += 1


@kernel
def _greedy_update(updates: Updates, later: Floats) -> tuple[Floats, Ints]:
    starts, states, weights, rewards = updates
    values, policy = np.empty(len(later)), np.empty(len(later), np.int64)
    actions = len(rewards) // len(later)
    for state in range(len(later)):
        best, choice = -np.inf, 0
        for action in range(actions):
            row, worth = np.uint32(state * actions + action), 0.0
            for entry in range(starts[row], starts[np.uint32(row + 1)]):
                worth += weights[entry] * later[states[entry]]
            worth += rewards[row]
            choice = action if worth > best else choice
            best = max(best, worth)
        values[state], policy[state] = best, choice
    return values, policy


@kernel
def _step(chosen: Updates, discount: float, later: Floats) -> tuple[Floats, float]:
    starts, states, weights, rewards = chosen
    values, low, high = np.empty(len(later)), np.inf, -np.inf
    for state in range(len(later)):
        worth = 0.0
        for entry in range(starts[state], starts[state + 1]):
            worth += weights[entry] * later[states[entry]]
        values[state] = worth = rewards[state] + discount * worth
        low, high = min(low, worth - later[state]), max(high, worth - later[state])
    return values, high - low

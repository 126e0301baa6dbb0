"""Bellman updates made in place (Gauss-Seidel), arranged to converge in few sweeps.

Three things make a sweep worth many synchronous ones.

- Order. States are renumbered by their distance from the best ones, so that one sweep carries a
  value along a whole path, and reads memory front to back while it does.
- Self-loops. v = r + g p v + rest is solved for v once, when the table is copied.
- Extrapolation. In a chain that mixes quickly, the error soon shrinks by one factor c at every
  state. The rest of that geometric series, c / (1 - c) times the last change, is added at once.

Nothing here proves anything: `solve_mdp` bounds the error on the original table.
"""

from typing import NamedTuple

import numpy as np

from ...models.arrays import Floats, Ints, frozen
from ...models.kernels import kernel
from .process import EPSILON, Process

_BATCH = 8


class Updates(NamedTuple):
    """Row r is worth `rewards[r]` plus its `weights` times the values of its `states`."""

    starts: Ints
    states: Ints
    weights: Floats
    rewards: Floats

    @classmethod
    def of(cls, process: Process) -> "Updates":
        """A view of the process's own table, with no discount in its weights."""
        table = process.table
        starts, states = (np.asarray(part, np.int32) for part in (table.indptr, table.indices))
        return cls(
            starts.view(np.uint32),
            states.view(np.uint32),
            table.data,
            frozen(process.rewards.ravel()),
        )

    @classmethod
    def empty(cls, rows: int, entries: int) -> "Updates":
        starts, states = np.zeros(rows + 1, np.uint32), np.empty(entries, np.uint32)
        return cls(starts, states, np.empty(entries), np.empty(rows))


class Sweeper:
    """Values and a policy, improved in place."""

    def __init__(self, process: Process, values: Floats, policy: Ints) -> None:
        table, count = process.table, len(values)
        self._order = _sweep_order(process, values)
        self._ranks = np.empty(count, np.uint32)
        self._ranks[self._order] = np.arange(count, dtype=np.uint32)
        self._values, self._policy = values[self._order], policy[self._order].astype(np.int64)
        lengths = np.diff(table.indptr)
        # Rows of nearly equal length are padded: a mispredicted loop end costs more than a row.
        width = int(lengths.max()) if lengths.max() <= min(8, 2 * lengths.mean()) else 0
        self._all = Updates.empty(len(lengths), max(table.nnz, width * len(lengths)))
        _renumber(Updates.of(process), process.discount, width, self._order, self._ranks, self._all)
        self._chosen = self._all
        if process.rewards.shape[1] > 1:
            longest = np.diff(self._all.starts).reshape(count, -1).T.copy().max(axis=0)
            self._chosen = Updates.empty(count, int(longest.sum()))

    @property
    def values(self) -> Floats:
        return self._values[self._ranks]

    @property
    def policy(self) -> Ints:
        return self._policy[self._ranks]

    @property
    def round_off(self) -> float:
        """A change this small may be noise."""
        return 4 * EPSILON * float(max(self._values.max(), -self._values.min()))

    def improve(self) -> float:
        """One sweep over every action. Returns the largest change of a value."""
        return _improve(self._all, self._values, self._policy, self.round_off)

    def follow(self, extrapolate: bool) -> None:
        """Some sweeps that keep to the policy."""
        if self._chosen is not self._all:
            choose_rows(self._all, self._policy, self._chosen)
        misfit = 0.1
        while True:
            _follow(self._chosen, self._values, _BATCH)
            if not extrapolate:
                return
            previous, misfit = misfit, self._extrapolate()
            if not 0 < misfit < previous / 2:
                return

    def _extrapolate(self) -> float:
        """Sweep twice, and sum the series if that is safe. Else, how far from geometric it is."""
        first, second = self._change(), self._change()
        size, overlap = float(first @ first), float(first @ second)
        if not 0 < overlap < size:
            return 0.0
        factor = overlap / size
        first *= factor
        first -= second
        misfit = float(np.sqrt(first @ first / (second @ second)))
        # The jump multiplies the part that does not fit by 1 / (1 - factor).
        if misfit > (1 - factor) / 4:
            return misfit
        self._values += factor / (1 - factor) * second
        return 0.0

    def _change(self) -> Floats:
        before = self._values.copy()
        _follow(self._chosen, self._values, 1)
        return np.subtract(self._values, before, out=before)


def _sweep_order(process: Process, values: Floats) -> Ints:
    """Breadth first, backwards from the states that one update makes best."""
    updated = process.action_values(values).T.copy().max(axis=0)
    updated[process.endings] = -np.inf
    order, distances = process.search_back(updated == updated.max())
    return np.concatenate([np.flatnonzero(distances < 0), order])


@kernel
def _renumber(
    source: Updates, discount: float, width: int, order: Ints, ranks: Ints, out: Updates
) -> None:
    actions = len(source.rewards) // len(order)
    filled = 0
    for rank in range(len(order)):
        state = order[rank]
        for action in range(actions):
            row, first, staying = state * actions + action, filled, 0.0
            for entry in range(source.starts[row], source.starts[row + 1]):
                reached = np.uint32(source.states[np.uint32(entry)])
                weight = discount * source.weights[np.uint32(entry)]
                # An undiscounted sure loop has no solution, so it stays as it is.
                if reached == state and weight < 1:
                    staying = weight
                else:
                    out.states[np.uint32(filled)] = ranks[reached]
                    out.weights[np.uint32(filled)] = weight
                    filled += 1
            if staying:
                for entry in range(first, filled):
                    out.weights[entry] /= 1 - staying
            while filled < first + width:
                out.states[filled], out.weights[filled] = rank, 0.0
                filled += 1
            out.rewards[rank * actions + action] = source.rewards[row] / (1 - staying)
            out.starts[rank * actions + action + 1] = filled


@kernel
def _improve(updates: Updates, values: Floats, policy: Ints, margin: float) -> float:
    starts, states, weights, rewards = updates
    actions, largest = len(rewards) // len(values), 0.0
    for state in range(len(values)):
        best, choice, kept = -np.inf, 0, 0.0
        for action in range(actions):
            row = np.uint32(state * actions + action)
            worth = rewards[row]
            for entry in range(starts[row], starts[np.uint32(row + 1)]):
                worth += weights[entry] * values[states[entry]]
            kept = worth if action == policy[state] else kept
            choice = action if worth > best else choice
            best = max(best, worth)
        # On a tie the old action stays: at discount 1, the other might never end the episode.
        if best > kept + margin:
            policy[state], kept = choice, best
        largest = max(largest, abs(kept - values[state]))
        values[state] = kept
    return largest


@kernel
def choose_rows(updates: Updates, policy: Ints, chosen: Updates) -> None:
    """Copy the row of each state's action."""
    starts, states, weights, rewards = updates
    actions, filled = len(rewards) // len(policy), 0
    for state in range(len(policy)):
        row = np.uint32(state * actions + policy[state])
        for entry in range(starts[row], starts[np.uint32(row + 1)]):
            chosen.states[np.uint32(filled)] = states[entry]
            chosen.weights[np.uint32(filled)] = weights[entry]
            filled += 1
        chosen.rewards[state], chosen.starts[state + 1] = rewards[row], filled


@kernel
def _follow(chosen: Updates, values: Floats, sweeps: int) -> None:
    starts, states, weights, rewards = chosen
    for _ in range(sweeps):
        for state in range(len(values)):
            worth = rewards[state]
            for entry in range(starts[state], starts[state + 1]):
                worth += weights[entry] * values[states[entry]]
            values[state] = worth

"""The dynamic decision network: expected utility over the next few steps.

With d steps to go, and b' the belief after action a and observation o,

    Q_d(b, a) = R(b, a) + discount * sum over o of P(o | b, a) * max over a' of Q_{d-1}(b', a'),

where Q_0 = 0. The tree is expanded a level at a time, for a batch of beliefs at once.

Nearly all of it is its last level, whose beliefs are never formed. With p the distribution of the
next state, and R(s', a') split into the state's usual reward u(s') and an excess e(s', a'),

    P(o | b, a) * max over a' of R(b', a')
        = sum over s' of p(s') P(o | s', a) u(s')
        + max over a' of sum over s' of p(s') P(o | s', a) e(s', a').

Summed over o, the first term loses the observation. The second needs only the states in which the
choice of action matters, and those are often few.
"""

from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.sparse import csr_array, vstack

from ...models.arrays import Bools, Floats, Ints
from ...models.discrete import tables_of
from ...models.errors import require_count
from ...models.filters.beliefs import expectation
from ...models.filters.exact import ExactFilter
from ...models.kernels import kernel, lean_kernel
from ...models.markov.mdp import MDP
from ...models.markov.pomdp import POMDP
from ...models.simulator import Simulator
from ...models.threads import in_threads
from .planner import Planner, Situation
from .state_values import solve_for_planning

MAX_TREE_NUMBERS = 10**9
_LEVEL_NUMBERS = 2**17
_WORTH_A_THREAD = 2**23
_LANES = 128
_ROUND_OFF = 1e-15


class Lookahead(Planner):
    """Looks `depth` steps ahead, branching on each reading in between."""

    def __init__(
        self, model: Simulator, discount: float, horizon: int | None, *, depth: int = 1
    ) -> None:
        super().__init__(model, discount, horizon)
        self._tables = tables = tables_of(model)
        self.depth = self._levels = require_count("depth", depth)
        self._rewards = tables.rewards
        if isinstance(tables, MDP):
            # Every branch lands on a known state, so the tree folds into backward induction.
            self._rewards = solve_for_planning(tables, discount, depth).action_values
            self._levels = 1
        # A deeper search shares its own work among the cores.
        self.thread_safe = self._levels <= 2
        if self._levels == 1:
            return
        tables = cast(POMDP, tables)
        self._branches = sum(len(np.unique(sensor.indices)) for sensor in tables.observations)
        deepest = 1 + int(np.log(MAX_TREE_NUMBERS / tables.n_states) / np.log(self._branches + 0.1))
        if depth > deepest:
            raise ValueError(
                f"A look-ahead of depth {depth} branches {self._branches} ways at each step, past "
                f"the limit of {MAX_TREE_NUMBERS:,} numbers a decision. This model allows depth "
                f"{deepest}; point-based and pomcp see further."
            )
        self._filter, self._last_steps = ExactFilter(tables), _LastSteps.of(tables, discount)

    def action_values(self, situation: Situation) -> Floats:
        if self._levels == 1:
            return expectation(situation.beliefs, self._rewards)
        beliefs = situation.beliefs.histogram(self._tables.n_states)
        return self._expand(beliefs.copy(), self._levels, may_split=True).T

    def _expand(self, beliefs: Floats, depth: int, may_split: bool) -> Floats:
        """(A, B). The first level that has several parts shares them among the cores."""
        if depth == 2:
            return _two_steps(self._last_steps, beliefs)
        count, states = beliefs.shape
        size = max(_LEVEL_NUMBERS // (self._branches * states), 1)
        if count > size:
            parts = [beliefs[first : first + size] for first in range(0, count, size)]
            work = beliefs.size * self._branches ** (depth - 1)
            most = work // _WORTH_A_THREAD if may_split else 1
            return np.hstack([*in_threads(lambda b: self._expand(b, depth, False), parts, most)])
        choices, chances, posteriors = self._filter.branches(beliefs)
        worth = chances * self._expand(posteriors, depth - 1, may_split).max(axis=0)
        later = np.bincount(choices, worth, count * self._tables.n_actions)
        now = beliefs @ self._rewards
        return np.ascontiguousarray((now + self.discount * later.reshape(now.shape)).T)

    def to_content(self) -> dict[str, Any]:
        return {"depth": self.depth}


class _Sparse(NamedTuple):
    starts: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, table: Any) -> Self:
        rows = csr_array(table)
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data.copy())


class _LastSteps(NamedTuple):
    """The tables for two steps to go. The last three hold only the states that have an excess.

    Attributes:
        sure: (S, A), the first step's reward, and the usual reward that follows it, discounted.
        first_branches: (A + 1,), where each action's rows of `readings` begin.
        moves: row `s * A + a` is P(s' | s, a).
        readings: a row for each action and observation that can occur, P(o | s', a) over s'.
        excess: row s' is e(s', a'), discounted.
    """

    sure: Floats
    first_branches: Ints
    moves: _Sparse
    readings: _Sparse
    excess: _Sparse

    @classmethod
    def of(cls, model: POMDP, discount: float) -> Self:
        rewards = discount * model.rewards * ~model.terminal[:, None]
        usual = np.sort(rewards)[:, model.n_actions // 2]
        excess = rewards - usual[:, None]
        excess[np.abs(excess) <= _ROUND_OFF * np.abs(rewards)] = 0
        kept = np.flatnonzero(excess.any(axis=1))
        sensors = [csr_array(sensor[kept].T) for sensor in model.observations]
        sensors = [sensor[np.diff(sensor.indptr) > 0] for sensor in sensors]
        return cls(
            model.rewards + (model.transition_table @ usual).reshape(rewards.shape),
            np.cumsum([0, *(sensor.shape[0] for sensor in sensors)]),
            *map(_Sparse.of, (model.transition_table[:, kept], vstack(sensors), excess[kept])),
        )


@kernel
def _two_steps(tables: _LastSteps, beliefs: Floats) -> Floats:
    """(A, B): Q_2. The innermost loops run across beliefs, so they use vector registers."""
    (count, states), actions = beliefs.shape, tables.sure.shape[1]
    width, kept = min(count, _LANES), len(tables.excess.starts) - 1
    held, live = np.empty((states, width)), np.empty(states, np.bool_)
    predicted, reached = np.zeros((kept, width)), np.zeros(kept, np.bool_)
    values, sums, moves = np.zeros((actions, count)), np.zeros((actions, width)), tables.moves
    for first in range(0, count, _LANES):
        for state in range(states):
            live[state] = _gather(held[state], beliefs[first : first + width, state])
        for action in range(actions):
            total = values[action, first : first + width]
            for state in range(states):
                if live[state]:
                    _add(total, tables.sure[state, action], held[state])
                    row = state * actions + action
                    for entry in range(moves.starts[row], moves.starts[row + 1]):
                        reached[moves.columns[entry]] = True
                        _add(predicted[moves.columns[entry]], moves.values[entry], held[state])
            for branch in range(tables.first_branches[action], tables.first_branches[action + 1]):
                _sum_excess(sums, tables, branch, predicted, reached)
                _move_best(total, sums)
            for state in range(kept):
                if reached[state]:
                    reached[state] = False
                    _clear(predicted[state])
    return values


@lean_kernel
def _gather(row: Floats, column: Floats) -> bool:
    """Copy one state's share of each belief. Returns whether any has a share."""
    live = False
    for lane in range(len(column)):
        row[lane] = column[lane]
        live |= column[lane] > 0
    return live


@lean_kernel
def _sum_excess(
    sums: Floats, tables: _LastSteps, branch: int, predicted: Floats, reached: Bools
) -> None:
    """Add to the (A, lanes) sums the excess of each last action, within one branch."""
    readings, excess = tables.readings, tables.excess
    for entry in range(readings.starts[branch], readings.starts[branch + 1]):
        state, chance = readings.columns[entry], readings.values[entry]
        if reached[state]:
            for at in range(excess.starts[state], excess.starts[state + 1]):
                _add(sums[excess.columns[at]], chance * excess.values[at], predicted[state])


@lean_kernel
def _add(total: Floats, factor: float, terms: Floats) -> None:
    for lane in range(len(total)):
        total[lane] += factor * terms[lane]


@lean_kernel
def _move_best(total: Floats, sums: Floats) -> None:
    """Add each column's largest to the total, and clear the sums."""
    best = sums[0]
    for action in range(1, len(sums)):
        row = sums[action]
        for lane in range(len(best)):
            best[lane], row[lane] = max(best[lane], row[lane]), 0.0
    _add(total, 1.0, best)
    _clear(best)


@lean_kernel
def _clear(row: Floats) -> None:
    for lane in range(len(row)):
        row[lane] = 0.0

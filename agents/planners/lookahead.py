"""The dynamic decision network: expected utility over the next few steps.

With d steps to go, and b' the belief after action a and observation o,

    Q_d(b, a) = R(b, a) + discount * sum over o of P(o | b, a) * max over a' of Q_{d-1}(b', a'),

where Q_0 = 0. The tree is expanded a level at a time, for a batch of beliefs at once.
"""

from typing import Any, cast

import numpy as np

from ...models.arrays import Floats
from ...models.discrete import tables_of
from ...models.errors import require_count
from ...models.filters.beliefs import expectation
from ...models.filters.exact import ExactFilter
from ...models.markov.mdp import MDP
from ...models.markov.pomdp import POMDP
from ...models.simulator import Simulator
from .planner import Planner, Situation
from .state_values import solve_for_planning

MAX_TREE_NUMBERS = 10**9
_LEVEL_NUMBERS = 2**20


class Lookahead(Planner):
    """Looks `depth` steps ahead, branching on each reading in between."""

    def __init__(
        self, model: Simulator, discount: float, horizon: int | None, *, depth: int = 1
    ) -> None:
        super().__init__(model, discount, horizon)
        self._tables = tables = tables_of(model)
        self.depth = self._levels = require_count("depth", depth)
        self._last_level = tables.rewards
        if isinstance(tables, MDP):
            # Every branch lands on a known state, so the tree folds into backward induction.
            self._last_level = solve_for_planning(tables, discount, depth).action_values
            self._levels = 1
            return
        self._filter = ExactFilter(tables)
        sensors = cast(POMDP, tables).observations
        self._branches = sum(len(np.unique(sensor.indices)) for sensor in sensors)
        deepest = 1 + int(np.log(MAX_TREE_NUMBERS / tables.n_states) / np.log(self._branches + 0.1))
        if depth > deepest:
            raise ValueError(
                f"A look-ahead of depth {depth} branches {self._branches} ways at each step, past "
                f"the limit of {MAX_TREE_NUMBERS:,} numbers a decision. This model allows depth "
                f"{deepest}; point-based and pomcp see further."
            )

    def action_values(self, situation: Situation) -> Floats:
        if self._levels == 1:
            return expectation(situation.beliefs, self._last_level)
        return self._expand(situation.beliefs.histogram(self._tables.n_states), self._levels)

    def _expand(self, beliefs: Floats, depth: int) -> Floats:
        values = beliefs @ self._last_level
        if depth == 1:
            return values
        most = max(_LEVEL_NUMBERS // (self._branches * beliefs.shape[1]), 1)
        for first in range(0, len(beliefs), most):
            part = slice(first, first + most)
            values[part] += self.discount * self._future(beliefs[part], depth - 1)
        return values

    def _future(self, beliefs: Floats, depth: int) -> Floats:
        """(B, A): the expected value of the belief that follows each action."""
        choices, chances, posteriors = self._filter.branches(beliefs)
        worth = chances * self._expand(posteriors, depth).max(axis=1)
        totals = np.bincount(choices, worth, len(beliefs) * self._tables.n_actions)
        return np.asarray(totals, np.float64).reshape(len(beliefs), -1)

    def to_content(self) -> dict[str, Any]:
        return {"depth": self.depth}

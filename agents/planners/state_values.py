"""Planners that solve the model as if its state were visible: QMDP and the most likely state.

Both read the action values Q(s, a) of the underlying MDP. See Littman, Cassandra and Kaelbling
(1995), "Learning policies for partially observable environments: scaling up". Ours also handle a
discount of 1, by planning to the time limit where episodes do not end by themselves.
"""

import numpy as np

from ...models.discrete import tables_of
from ...models.filters.interface import Belief
from ...models.numerics.arrays import Floats, Ints
from ...models.simulator import Simulator
from ...models.solvers.mdp.planning import RELATIVE_TIE_BREAK, TIE_BREAK, solve_for_planning
from ...models.solvers.mdp.process import reward_unit
from ...models.solvers.mdp.solve import require_episodic
from ...models.tabular.base import TabularModel
from .planner import Planner, Situation


class QMDP(Planner):
    """Averages the MDP's action values over the belief.

    That assumes the state will be visible from the next step on, so it never acts just to look.

    Args:
        model, discount, horizon: as for every `Planner`. The model must have tables.
    """

    batch_limit = 16_384
    thread_safe = True

    def __init__(self, model: Simulator, discount: float, horizon: int | None) -> None:
        super().__init__(model, discount, horizon)
        self._tables: TabularModel = tables_of(model)
        planning_horizon = None
        if discount == 1:
            try:
                require_episodic(self._tables)
            except ValueError:
                if horizon is None:
                    raise
                planning_horizon = horizon
        solution = solve_for_planning(self._tables, discount, planning_horizon)
        self._policy = solution.policy
        self._values_to_go = solution.values_to_go
        self._q_values = solution.action_values.copy()
        best = self._q_values.max(axis=1)
        self._q_values[np.arange(len(best)), self._policy] = best + tie_margin(self._tables, best)

    def action_values(self, situation: Situation) -> Floats:
        if self._values_to_go is None:
            return self._values_at(situation.beliefs, self._q_values)
        # With a finite horizon, Q depends on how many steps each episode has left.
        tables = self._tables
        values = np.empty((len(situation.steps), tables.n_actions))
        for step in np.unique(situation.steps):
            steps_after_this = max(len(self._values_to_go) - step - 2, 0)
            later = tables.transition_table @ self._values_to_go[steps_after_this]
            q_values = tables.rewards + later.reshape(tables.rewards.shape)
            rows = situation.steps == step
            values[rows] = self._values_at(situation.beliefs, q_values)[rows]
        return values

    def state_policy(self) -> Ints:
        return self._policy

    def _values_at(self, beliefs: Belief, q_values: Floats) -> Floats:
        if self._tables.has_unavailable_actions:
            return beliefs.expectation(q_values)
        return beliefs.finite_expectation(q_values)


class MostLikelyState(QMDP):
    """Acts as if the most likely state were the true one."""

    def _values_at(self, beliefs: Belief, q_values: Floats) -> Floats:
        return q_values[beliefs.most_likely_state(len(q_values))]


def tie_margin(tables: TabularModel, best: Floats) -> Floats:
    """Return the margin by which the MDP solver's action is put ahead of those that tie with it.

    Among equal actions, the solver's is the one that is known to make progress.

    Args:
        tables: the model, whose rewards set the scale.
        best: each state's highest action value. The result has the same shape.
    """
    return TIE_BREAK * reward_unit(tables.rewards) + RELATIVE_TIE_BREAK * np.abs(best)

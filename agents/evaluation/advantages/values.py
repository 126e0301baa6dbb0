"""The interface of a value function that prices decisions, and the exact one of an MDP."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ....models.numerics.arrays import Bools, Floats, Ints
from ....models.solvers.mdp.planning import solve_for_planning
from ....models.solvers.mdp.process import reward_scale
from ....models.tabular.base import TabularModel
from ..decision_log import LoggedDecisions

_NEGLIGIBLE_COST = 1e-5
"""A cost under this share of the rewards' size is taken for a tie between two actions."""


class ValuedDecisions(NamedTuple):
    """What the model says of B decisions at one step. Each array has an entry for each.

    Attributes:
        values: V, the return that the solver's policy expects from here.
        rewards: the expected reward of the action taken.
        action_values: Q, the return of that action if the solver's policy is followed afterwards.
        best_actions: the action that the solver's policy takes.
        likeliest_states: the state that the exact belief holds likeliest.
        confidences: the probability that it gives that state.
    """

    values: Floats
    rewards: Floats
    action_values: Floats
    best_actions: Ints
    likeliest_states: Ints
    confidences: Floats

    @property
    def costs(self) -> Floats:
        """V - Q. A cost is negative where the action is better than the solver knew."""
        return self.values - self.action_values


class ValueFunction(ABC):
    """The solver's values in a model with tables, for an episode of limited length.

    Args:
        model: the tables.
        discount: the discount of the return.
        horizon: the most steps in an episode.

    Attributes:
        start_value: E[V_0], the value before the first observation.
        knows_time_limit: whether V depends on the step. If not, it is the value with no time limit,
            and the last step's cost includes all that would have come later.
        cost_range: the least and the greatest cost that a decision is known to be able to have.
    """

    start_value: float
    knows_time_limit: bool
    cost_range = (0.0, 0.0)

    def __init__(self, model: TabularModel, discount: float, horizon: int) -> None:
        self.model = model
        self.discount = discount
        self.horizon = horizon
        self._tie = _NEGLIGIBLE_COST * reward_scale(model.rewards)

    @abstractmethod
    def value_step(self, decisions: LoggedDecisions, memory: Any) -> tuple[ValuedDecisions, Any]:
        """Value one step of some episodes.

        Args:
            decisions: one in each episode that is still running, in the order of the episodes.
            memory: what the call for the step before returned. It is ignored at step 0.

        Returns:
            The values, and the memory for the next step.
        """

    def are_mistakes(self, decisions: LoggedDecisions, valued: ValuedDecisions) -> Bools:
        """Tell which decisions took another action than the solver's, and lost by it.

        Args:
            decisions: those of one step.
            valued: their values.

        Returns:
            A boolean for each decision.
        """
        can_tell = self.knows_time_limit or decisions.steps[0] < self.horizon - 1
        differs = decisions.actions != valued.best_actions
        return np.asarray(can_tell & differs & (valued.costs > self._tie))


class StateValues(ValueFunction):
    """The optimal values of an MDP.

    Args:
        model, discount, horizon: as for `ValueFunction`.
        knows_time_limit: whether to keep the values of every step, from backward induction.
    """

    def __init__(
        self, model: TabularModel, discount: float, horizon: int, knows_time_limit: bool
    ) -> None:
        super().__init__(model, discount, horizon)
        self.knows_time_limit = knows_time_limit
        self._solution = solve_for_planning(model, discount, horizon if knows_time_limit else None)
        self.start_value = float(model.start @ self._solution.values)

    def _solution_at(self, step: int) -> tuple[Floats, Ints]:
        """The (S,) values and best actions after this many steps."""
        solution = self._solution
        if solution.values_to_go is None or solution.policy_to_go is None:
            return solution.values, solution.policy
        to_go = self.horizon - step
        return solution.values_to_go[to_go], solution.policy_to_go[to_go]

    def value_step(self, decisions: LoggedDecisions, memory: Any) -> tuple[ValuedDecisions, None]:
        step, states, actions = int(decisions.steps[0]), decisions.states, decisions.actions
        values, policy = self._solution_at(step)
        action_values = rewards = self.model.rewards[states, actions]
        if step + 1 < self.horizon:
            moves = self.model.transition_table[states * self.model.n_actions + actions]
            action_values = rewards + self.discount * (moves @ self._solution_at(step + 1)[0])
        certain = np.ones(len(states))
        valued = values[states], rewards, action_values, policy[states], states, certain
        return ValuedDecisions(*valued), None

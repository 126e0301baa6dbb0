"""The MDP solver at the tolerance that planners and reference values need."""

from ...tabular.base import TabularModel
from .process import Process, reward_unit
from .solve import DEFAULT_TOLERANCE, MDPSolution, require_episodic, solve_process

TIE_BREAK = 1e-10
"""The share of a value by which planners tell apart actions that are otherwise tied."""
RELATIVE_TIE_BREAK = 1e-12
"""The share of a value that is just enough for the agent not to take it for round-off."""


def solve_for_planning(
    tables: TabularModel, discount: float, horizon: int | None = None
) -> MDPSolution:
    """Solve a model as if its state were visible, to a tolerance that suits its rewards.

    Args:
        tables: an MDP or a POMDP.
        discount: the planner's discount.
        horizon: the number of steps, or None for no limit.

    Returns:
        The solution. Where round-off is larger than the tolerance, there is no warning.
    """
    tolerance = DEFAULT_TOLERANCE * reward_unit(tables.rewards)
    return solve_process(Process.of(tables, discount), tolerance, horizon=horizon)


def needed_horizon(model: TabularModel, discount: float, horizon: int | None) -> int | None:
    """Decide whether a planner has to count the steps that are left.

    Args:
        model: an MDP or a POMDP.
        discount: the planner's discount.
        horizon: the env's time limit, or None.

    Returns:
        The horizon if the problem has no finite value without one, and otherwise None.
    """
    if discount < 1 or horizon is None:
        return None
    try:
        require_episodic(model)
    except ValueError:
        return horizon
    return None

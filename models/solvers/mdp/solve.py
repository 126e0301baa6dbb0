"""Optimal values and policies, by dynamic programming.

The optimal values are the fixed point of the Bellman update,

    (T v)(s) = max over a of R(s, a) + g * sum over s' of P(s' | s, a) v(s').

Value iteration repeats the update. Policy iteration evaluates a policy exactly, then makes it
greedy. Modified policy iteration evaluates it roughly, by a few cheap sweeps.

All three stop on MacQueen's bounds, which prove the error (see `iteration.py`). Ours differ from
the textbook's in how they sweep: in place and in a chosen order where the process mixes slowly, and
skipping actions that cannot be best.

Reference: Sargent and Stachurski, "Discrete State Dynamic Programming", QuantEcon lectures,
https://julia.quantecon.org/dynamic_programming/discrete_dp.html.
"""

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real

import numpy as np

from ... import display
from ...discrete import DiscreteModel
from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.checks import require_choice, require_count
from .bellman import Bellman
from .evaluation import MAX_HORIZON
from .iteration import (
    DEFAULT_ITERATION_LIMIT,
    backward_induction,
    check_episodic,
    policy_iteration,
    solve_discounted,
    solve_episodic,
    textbook_value_iteration,
)
from .process import Process, reward_unit

MDP_METHODS = ("modified", "value", "policy")
"""Modified policy iteration, value iteration and policy iteration."""
MAX_STAGE_VALUES = 250_000_000
"""The limit on states times the horizon. Their values take 2 GB."""
DEFAULT_TOLERANCE = 1e-6
"""The largest error allowed in a value, for rewards of an ordinary size."""


@dataclass(frozen=True, eq=False)
class MDPSolution:
    """What `solve_mdp` found.

    Attributes:
        values: (S,) the expected discounted return from each state.
        policy: (S,) the action to take; with a horizon, the first one.
        error: `values` are this close both to the optimum and to what `policy` earns.
        converged: whether `error` is within the tolerance asked for.
        iterations: how many times every action was tried in every state.
        values_to_go: with a horizon H, (H + 1, S), where row k is for k steps to go; else None.
        policy_to_go: likewise. Row 0, where nothing is left to choose, holds zeros.
    """

    values: Floats
    policy: Ints
    error: float
    converged: bool
    iterations: int
    _process: Process = field(repr=False)
    values_to_go: Floats | None = field(default=None, repr=False)
    policy_to_go: Ints | None = field(default=None, repr=False)

    @cached_property
    def action_values(self) -> Floats:
        """(S, A): the value of taking each action, then acting optimally; -inf if unavailable."""
        later = self.values if self.values_to_go is None else self.values_to_go[-2]
        return self._process.action_values(later)

    def _repr_html_(self) -> str:
        process = self._process
        count = len(self.values)
        states = range(min(count, display.MAX_ROWS))
        name_of = process.state_name if count <= display.MAX_NAMED_STATES else str
        actions = process.action_names or range(process.rewards.shape[1])
        cells = [[self.values[state], actions[self.policy[state]]] for state in states]
        facts = {
            "horizon": None if self.values_to_go is None else len(self.values_to_go) - 1,
            "iterations": self.iterations,
            "converged": self.converged,
            "largest error": f"{self.error:.2g}",
        }
        rows = [name_of(state) for state in states]
        table = display.table("each state", cells, rows, ["value", "action"], shape=(count, 2))
        return display.summary("MDPSolution", display.facts(facts), table)


def solve_mdp(
    model: DiscreteModel,
    tolerance: float | None = None,
    method: str = "modified",
    *,
    horizon: int | None = None,
    discount: float | None = None,
    max_iterations: int | None = None,
) -> MDPSolution:
    """Solve an MDP, or a POMDP as if its state were visible.

    Args:
        model: any model with tables. The policy never takes an action whose reward is -inf.
        tolerance: the largest error allowed in any value. By default it is 1e-6, and smaller in
            proportion for rewards under 0.1. If it cannot be met, the result is not `converged`,
            and a RuntimeWarning says so.
        method: "modified" (policy iteration; the fastest), "value" or "policy".
        horizon: solve for this many steps, by backward induction, whatever the method.
        discount: by default, the model's. At 1 with no horizon, the problem must be episodic.
        max_iterations: stop after this many iterations; by default 100,000. If it is given, value
            iteration makes the textbook's synchronous sweeps from zero, and returns the last of
            them when it is cut short. The other methods then return their latest policy, with the
            values that it earns.

    Returns:
        The values, a policy, and a bound on the error of both.
    """
    require_choice("method", method, MDP_METHODS)
    if not (tolerance is None or (isinstance(tolerance, Real) and tolerance > 0)):
        raise ValueError(f"The tolerance must be a number above 0; got {tolerance!r}.")
    if max_iterations is not None:
        max_iterations = require_count("max_iterations", max_iterations)
    process = Process.of(model, discount)
    if tolerance is None:
        tolerance = DEFAULT_TOLERANCE * min(reward_unit(process.rewards), 1.0)
    solution = solve_process(process, tolerance, method, horizon, max_iterations)
    if not solution.converged:
        limit = max_iterations or DEFAULT_ITERATION_LIMIT
        cut_short = horizon is None and solution.iterations >= limit
        cause = "max_iterations" if cut_short else "floating-point round-off"
        warnings.warn(
            f"solve_mdp was stopped by {cause}: the values are within {solution.error:.3g}, not "
            f"{tolerance:g}.",
            RuntimeWarning,
            stacklevel=2,
        )
    return solution


def solve_process(
    process: Process,
    tolerance: float,
    method: str = "modified",
    horizon: int | None = None,
    max_iterations: int | None = None,
) -> MDPSolution:
    """Do the work of `solve_mdp`, without its checks and its warning.

    Args:
        process: the tables and the discount.
        tolerance, method, horizon, max_iterations: as for `solve_mdp`.

    Returns:
        The solution, whose `error` holds whether or not it is within the tolerance.
    """
    limit = max_iterations or DEFAULT_ITERATION_LIMIT
    values_to_go = policy_to_go = None
    with np.errstate(over="ignore", invalid="ignore"):
        if horizon is not None:
            n_states = len(process.rewards)
            longest = min(MAX_HORIZON, MAX_STAGE_VALUES // n_states)
            horizon = require_count(f"The horizon for {n_states:,} states", horizon, most=longest)
            found, values_to_go, policy_to_go = backward_induction(process, horizon)
        elif method == "value" and max_iterations is not None:
            found = textbook_value_iteration(process, tolerance, limit)
        elif process.discount == 1:
            found = solve_episodic(process, method, limit)
        else:
            found = solve_discounted(process, method, tolerance, limit)
            if method != "policy" and found.iterations >= limit and found.error > tolerance:
                # The midpoint of wide bounds can be far from any value that the model has, so
                # report the exact values of the latest policy.
                found = policy_iteration(Bellman(process), found.policy, 0, limit - 1, limit)
    if not np.isfinite(found.values).all():
        raise ValueError("The values are too large for floating point: scale the rewards down.")
    values, policy, error, iterations = found
    converged = bool(error <= tolerance)
    return MDPSolution(
        values, policy, error, converged, iterations, process, values_to_go, policy_to_go
    )


def require_episodic(model: DiscreteModel) -> Bools:
    """Refuse, with the reason, a model that has no finite values at discount 1.

    Returns:
        The (S,) mask of its endings: the states after which every reward is zero.
    """
    process = Process.of(model, discount=1.0)
    check_episodic(process)
    return process.endings

"""The result of `solve_pomdp`: the bounds, and the controller in the forms that users need."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ... import display
from ...numerics.checks import require_count
from ..mdp.process import reward_scale
from .belief_bound import BeliefBound
from .controller import Controller
from .dominated_actions import ReducedModel
from .policy import POMDPPolicy
from .policy_graph import PolicyGraph, policy_graph
from .problem import Problem
from .time_limit import TimeLimit, Truncated

# A policy's vectors are stored relative to a floor at most this many rewards a step below the
# optimum, which leaves about nine digits for the differences between them.
_DEEPEST_FLOOR = 1e7
# A notebook does not trace a controller with more nodes than this round number, which takes long.
_MAX_DISPLAYED_NODES = 200


class Bounds(NamedTuple):
    """The bounds on the optimal value at one moment of the search.

    Attributes:
        seconds: the time so far.
        iterations: the work so far.
        lower: what the best policy so far earns, at least.
        upper: what no policy can exceed.
    """

    seconds: float
    iterations: int
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class POMDPSolution:
    """What `solve_pomdp` found.

    Attributes:
        lower: what `policy` earns from the start, at least.
        upper: what no policy can exceed.
        stopped_by: "precision", "time limit", "iterations", "Ctrl-C", or "round-off" if the values
            are too large for floating point to resolve the precision.
        history: the bounds after each round of the search.
    """

    lower: float
    upper: float
    stopped_by: str
    history: list[Bounds] = field(repr=False)
    _problem: Problem = field(repr=False)
    _controller: Controller = field(repr=False)
    _belief_bound: Callable[[], BeliefBound] = field(repr=False)
    _reduced: ReducedModel = field(repr=False)

    @property
    def gap(self) -> float:
        """The upper minus the lower bound."""
        return self.upper - self.lower

    @property
    def converged(self) -> bool:
        """Whether the bounds are within the precision that was asked for."""
        return self.stopped_by == "precision"

    def uninterrupted(self) -> Self:
        """Pass Ctrl-C on, for a caller to whom solving is one step of a longer job.

        Returns:
            This solution, unless Ctrl-C stopped the search. Then it raises `KeyboardInterrupt`.
        """
        if self.stopped_by == "Ctrl-C":
            raise KeyboardInterrupt
        return self

    def over(self, horizon: int) -> tuple[float, float]:
        """Bound the optimum of the first steps, from a solution with no horizon.

        Args:
            horizon: the number of steps.

        Returns:
            The lower and the upper bound, by the methods of `time_limit.py`.
        """
        found = self.truncated(horizon)
        return found.lower, found.upper

    def truncated(self, horizon: int) -> Truncated:
        """Adapt a solution with no horizon to a time limit.

        Args:
            horizon: the number of steps.

        Returns:
            The bounds of `over`, and the alpha vectors of each step if the model is small enough.
        """
        if self._problem.horizon is not None:
            raise ValueError("This solution has a horizon already.")
        limit = TimeLimit(self._reduced, self._problem, require_count("The horizon", horizon))
        return limit.apply(self.lower, self.upper, self._controller, self._belief_bound)

    @cached_property
    def policy(self) -> POMDPPolicy:
        """The policy as alpha vectors over the model's own states and actions."""
        problem = self._problem
        controller = self._controller
        tables = problem.tables
        widths = problem.widths[controller.blocks]
        positions = problem.positions_of(controller.blocks)
        model, unreduced, numbers, allowed = self._reduced
        nodes = np.flatnonzero(controller.blocks)
        if not len(nodes):
            # Nothing can be won or lost, so the controller is its root alone. That has no gains
            # over the model's states, and serves as the one vector that a policy needs.
            nodes = np.array([controller.root])
        actions = numbers[controller.actions[nodes]]
        # Beside the floor that a cost such as -1e20 sets, every gain would round to one number.
        depth = _DEEPEST_FLOOR * reward_scale(model.rewards) * problem.tolerance_horizon
        floor = np.maximum(problem.floor, problem.qmdp.max(axis=0).min() - depth)
        if np.any(floor > problem.floor):
            allowed = allowed & np.isin(np.arange(allowed.shape[1]), actions)
        vectors = np.maximum(controller.vectors, problem.position_floor[positions])
        gains = vectors - replace(problem, floor=floor).position_floor[positions]
        entries = gains, tables.states[positions].astype(np.int64), np.append(0, np.cumsum(widths))
        policy = POMDPPolicy(
            csr_array(entries, shape=(len(widths), len(tables.rewards)))[nodes][:, :-1],
            actions,
            problem.stages[controller.blocks[nodes]],
            floor,
            allowed.shape[1],
            allowed=None if allowed.all() else allowed,
        )
        return policy.for_export_of(unreduced, problem.discount)

    @cached_property
    def graph(self) -> PolicyGraph:
        """The policy as a finite-state controller, which also earns `lower`."""
        graph = policy_graph(self._problem, self._controller)
        return replace(graph, actions=self._reduced.actions[graph.actions].tolist())

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the upper bound itself, and not the search's arrays, which are mostly unused."""
        return vars(self) | {"_belief_bound": partial(BeliefBound, *self._belief_bound())}

    def _repr_html_(self) -> str:
        from ...plotting.policies import MAX_DRAWN_POLICY_NODES, draw_policy_graph

        facts = {
            "the policy earns at least": f"{self.lower:.7g}",
            "no policy earns more than": f"{self.upper:.7g}",
            "gap": f"{self.gap:.2g}",
            "stopped by": self.stopped_by,
        }
        policy = "The policy is too large to draw."
        is_small = len(self._controller.actions) <= _MAX_DISPLAYED_NODES
        if is_small and len(self.graph.actions) <= MAX_DRAWN_POLICY_NODES:
            figure = draw_policy_graph(self.graph, self._reduced.unreduced)
            policy = display.picture("The policy: nodes are actions, arrows observations", figure)
        return display.summary("POMDPSolution", display.facts(facts), policy)

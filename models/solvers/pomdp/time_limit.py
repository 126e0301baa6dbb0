"""Bounds on the optimum of the first H steps, from a solution with no horizon.

A search with a horizon gives each step its own beliefs and vectors, so it gets little done for any
of them. The beliefs, weights and controller of a search with no horizon serve every step.

The first bounds are cheap. The controller earns something in H steps. And the best policy for those
steps could go on with one of our alpha vectors, and must then stay below the unlimited upper bound.
They differ by about discount^H times the range of the values. Where that matters, and the model is
small enough, backward induction tightens both:

- Upper bound. Interpolation rests on convexity alone, so the same weights hold for the values with
  any number of steps to go. H sweeps of the belief MDP from zero bound the optimum of H steps.
- Lower bound. Each step adds point-based backups at a few beliefs to the controller's vectors. They
  let the policy change as the end comes near, for example to stop gathering information.

Shapes are as in the package's docstring. This file uses NumPy alone, so it compiles nothing.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...numerics.arrays import Floats, Ints
from ...numerics.sparse import entry_rows
from ..mdp.process import EPSILON, Process
from .belief_bound import BeliefBound
from .controller import Controller
from .dominated_actions import ReducedModel
from .policy import POMDPPolicy
from .problem import Problem

# The rewards after the horizon are ignored if they are worth under this share of the gap.
_NEGLIGIBLE_GAP_SHARE = 1e-3
# Backward induction is used if the time limit widens the gap by more than this share.
_TOLERATED_WIDENING = 0.25
# The budgets are round numbers. Each limit on multiplications is about a second's worth.
_MAX_VECTOR_ENTRIES = 5e6
"""The most entries in the dense vectors of all the steps together."""
_MAX_DENSE_ENTRIES = 2e7
"""The most entries in a dense array of transitions or of successor beliefs."""
_MAX_BACKUP_PRODUCTS = 2e9
"""The most multiplications for the point-based backups of all the steps."""
_MAX_SWEEP_PRODUCTS = 2e9
"""The most multiplications for all the sweeps of the belief MDP."""
_MAX_BACKED_UP_BELIEFS = 100
"""The most beliefs at which each step gets a backup."""


class Truncated(NamedTuple):
    """A solution for a time limit.

    Attributes:
        lower: what some policy earns in the first steps, at least.
        upper: what no policy can exceed in them.
        policy: alpha vectors for each step, which earn `lower`. It is None where they would take
            too much room, or where the rewards after the horizon are negligible for any policy.
    """

    lower: float
    upper: float
    policy: POMDPPolicy | None


class TimeLimit:
    """A problem that was solved with no horizon, cut off after some steps.

    Args:
        reduced: the model that was searched.
        problem: its prepared problem, which has no horizon.
        horizon: the number of steps, H.
    """

    def __init__(self, reduced: ReducedModel, problem: Problem, horizon: int) -> None:
        self._reduced = reduced
        self._model = reduced.model
        self._problem = problem
        self._horizon = horizon
        self._process = Process.of(reduced.model, problem.discount)

    def apply(
        self, lower: float, upper: float, controller: Controller, export: Callable[[], BeliefBound]
    ) -> Truncated:
        """Adapt a solution to the time limit.

        Args:
            lower, upper: its bounds with no horizon.
            controller: the controller that earns `lower`.
            export: returns the belief MDP that gives `upper`.

        Returns:
            The bounds for the first H steps, and their policy.
        """
        problem, model = self._problem, self._model
        if not controller.blocks.any():
            # No reward can be reached from the start, so the controller has only its root.
            return Truncated(lower, upper, None)
        gap = upper - lower
        tail_discount = problem.discount**self._horizon
        upper = float(upper - tail_discount * self._assured_tail(controller))
        tail_bound = tail_discount * max(problem.qmdp.max(), -problem.floor.min())
        if tail_bound <= max(_NEGLIGIBLE_GAP_SHARE * gap, EPSILON * abs(lower)):
            lower = float(lower - tail_bound)
            return Truncated(lower, max(upper, lower), None)
        vectors = next(islice(controller.finite_horizon_vectors(problem), self._horizon, None))
        lower = controller.start_value(vectors)
        n_entries = self._horizon * len(controller.actions) * model.n_states
        table_entries = model.rewards.size * max(model.n_states, model.n_symbols)
        if n_entries > _MAX_VECTOR_ENTRIES or table_entries > _MAX_DENSE_ENTRIES:
            return Truncated(lower, max(upper, lower), None)
        beliefs = np.empty((0, model.n_states))
        if upper - lower > (1 + _TOLERATED_WIDENING) * gap:
            bound = export()
            upper = min(upper, self._sweep_belief_mdp(bound))
            beliefs = self._beliefs_to_back_up(bound, len(controller.actions))
        lower, policy = self._back_up_vectors(controller, beliefs)
        return Truncated(lower, max(upper, lower), policy)

    def _assured_tail(self, controller: Controller) -> float:
        """A value that some blind policy or node earns after the horizon, whatever the belief."""
        problem = self._problem
        starts = problem.tables.block_starts[:-1]
        assured = np.minimum.reduceat(problem.blind, starts, axis=1).max(axis=0)
        if not problem.episodic:
            worst = np.minimum.reduceat(controller.vectors, controller.offsets)
            np.maximum.at(assured, controller.blocks, worst)
        return float(assured[1:].min(initial=0.0 if problem.can_end else np.inf))

    @cached_property
    def _floors(self) -> Floats:
        """(H + 1, S): the value of the worst policy, for each number of steps to go."""
        floors = np.zeros((self._horizon + 1, self._model.n_states))
        for to_go in range(self._horizon):
            floors[to_go + 1] = self._process.action_values(floors[to_go]).min(axis=1)
        return floors

    @cached_property
    def _transitions(self) -> Floats:
        """(A, S, S): the discounted transitions, without those that end the episode."""
        moves = np.array([table.toarray() for table in self._model.transitions])
        return np.where(self._process.endings, 0.0, self._problem.discount * moves)

    @cached_property
    def _sensors(self) -> Floats:
        """(A + 1, O, S): P(o | s') after each action, and last at the start."""
        return np.array([table.toarray().T for table in self._model.observation_tables])

    @cached_property
    def _first_beliefs(self) -> Floats:
        """(O, S): the joint probability of each first observation and state."""
        first: Floats = self._sensors[-1] * self._model.start * ~self._process.endings
        return first

    def _dense_beliefs(self, beliefs: csr_array) -> Floats:
        """Convert (n, P) beliefs over positions to (n, S). That of position 0 becomes all zero."""
        dense = np.zeros((beliefs.shape[0], self._model.n_states + 1))
        dense[entry_rows(beliefs), self._problem.tables.states[beliefs.indices]] = beliefs.data
        return dense[:, :-1]

    def _sweep_belief_mdp(self, bound: BeliefBound) -> float:
        """Bound the optimum of H steps from above, or return infinity if that costs too much."""
        n_states, n_actions = self._model.rewards.shape
        n_nodes = len(bound.node_actions)
        size = (n_nodes * self._model.n_symbols + len(bound.sources)) * n_states
        products = (size + bound.weights.nnz) * n_actions * self._horizon
        if size > _MAX_DENSE_ENTRIES or products > _MAX_SWEEP_PRODUCTS:
            return np.inf
        beliefs = self._dense_beliefs(bound.beliefs)
        own = beliefs[bound.node_beliefs]
        rewards = np.sum(own * self._model.rewards.T[bound.node_actions], axis=1)
        successors = np.empty((n_nodes, self._model.n_symbols, n_states))
        for action, moves in enumerate(self._transitions):
            nodes = bound.node_actions == action
            successors[nodes] = (own[nodes] @ moves)[:, None] * self._sensors[action]
        successors[0] = self._first_beliefs
        is_possible = successors.any(axis=2)
        branch_nodes = np.nonzero(is_possible)[0]
        successors = successors[is_possible]
        numbers = np.cumsum(is_possible).reshape(is_possible.shape) - 1
        branches = numbers[bound.sources, bound.observations]
        residuals = successors[branches] - bound.weights @ beliefs
        left_over, excess = np.maximum(residuals, 0), np.maximum(-residuals, 0)
        certain, certain_states = np.nonzero(own == 1)

        state_values = np.zeros(n_states)
        backups = rewards
        for to_go in range(1, self._horizon + 1):
            corners = self._process.action_values(state_values)
            state_values = corners.max(axis=1)
            np.minimum.at(corners, (certain_states, bound.node_actions[certain]), backups[certain])
            values = beliefs @ corners
            np.minimum.at(values, (bound.node_beliefs, bound.node_actions), backups)
            interpolated = bound.weights @ values + left_over @ corners
            interpolated -= (excess @ self._floors[to_go])[:, None]
            # With a row for each action, NumPy's reductions run along contiguous memory.
            next_values = corners.T @ successors.T
            for row, column in zip(next_values, interpolated.T, strict=True):
                np.minimum.at(row, branches, column)
            backups = rewards + np.bincount(branch_nodes, next_values.max(axis=0), n_nodes)
        return float(backups[0])

    def _beliefs_to_back_up(self, bound: BeliefBound, n_vectors: int) -> Floats:
        """Choose (K, S) beliefs: the upper bound's earliest, which it needed most."""
        each = self._horizon * self._sensors.size * (n_vectors + _MAX_BACKED_UP_BELIEFS)
        count = min(int(_MAX_BACKUP_PRODUCTS / each), _MAX_BACKED_UP_BELIEFS)
        first = self._first_beliefs[self._first_beliefs.any(axis=1)]
        return np.vstack([first, self._dense_beliefs(bound.beliefs[1 : count + 1])])[:count]

    def _back_up_vectors(
        self, controller: Controller, beliefs: Floats
    ) -> tuple[float, POMDPPolicy]:
        """Make each step's vectors: the controller's, and a backup at each of (K, S) beliefs.

        Returns:
            What they earn from the start, and the policy that they define.
        """
        problem, model = self._problem, self._model
        widths = problem.widths[controller.blocks]
        nodes = np.repeat(np.arange(len(widths)), widths)
        states = problem.tables.states[problem.positions_of(controller.blocks)]
        is_real = controller.blocks > 0
        by_steps = controller.finite_horizon_vectors(problem)
        predicted = beliefs @ self._transitions
        successors = predicted[:, :, None] * self._sensors[:-1, None]
        vectors = np.zeros((1, model.n_states))
        gains, actions = [], []
        for floor in self._floors[1:]:
            backed_up, chosen = self._backups(beliefs, successors, vectors)
            # Outside its block, a node's vector is the floor.
            own = np.tile(np.append(floor, 0.0), (len(widths), 1))
            own[nodes, states] = next(by_steps)
            vectors = np.vstack([own[is_real, :-1], backed_up])
            gains.append(np.maximum(vectors - floor, 0))
            actions.append(np.append(controller.actions[is_real], chosen))
        allowed = self._reduced.allowed
        policy = POMDPPolicy(
            csr_array(np.vstack(gains)),
            self._reduced.actions[np.concatenate(actions)],
            np.repeat(np.arange(self._horizon)[::-1], len(vectors)),
            self._floors[:0:-1],
            allowed.shape[1],
            allowed=None if allowed.all() else allowed,
        )
        return float((self._first_beliefs @ vectors.T).max(axis=1).sum()), policy

    def _backups(self, beliefs: Floats, successors: Floats, vectors: Floats) -> tuple[Floats, Ints]:
        """Make a point-based backup at each belief.

        Args:
            beliefs: (K, S).
            successors: (A, K, O, S) the joint probability of each observation and next state, times
                the discount.
            vectors: (N, S) the next step's vectors.

        Returns:
            The (K, S) new vectors, and their (K,) actions.
        """
        best = (successors.reshape(-1, vectors.shape[1]) @ vectors.T).argmax(axis=1)
        followed = vectors[best].reshape(successors.shape)
        expected = np.einsum("akos,aos->aks", followed, self._sensors[:-1])
        candidates = self._model.rewards.T[:, None] + expected @ self._transitions.swapaxes(1, 2)
        actions = np.sum(candidates * beliefs, axis=2).argmax(axis=0)
        return candidates[actions, np.arange(len(beliefs))], actions

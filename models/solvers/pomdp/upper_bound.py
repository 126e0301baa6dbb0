"""The search for a tight upper bound: where in the belief MDP to spend the next effort.

The upper bound interpolates each successor belief from stored ones. The gap at the start is the
sum, over the optimistic policy's discounted visits, of the interpolation errors and of the lower
bound's Bellman errors. Each round therefore:

- solves the LPs again of the edges where visits times gap is largest, and the solution is old;
- adds a belief where visits times interpolation error is largest;
- runs value iteration, and counts the visits anew;
- suggests backups to the lower bound at the nodes where visits times gap is largest.
"""

import heapq
from collections.abc import Callable
from functools import partial

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.threads import in_threads
from .backups import SuggestedBeliefs
from .belief_bound import BeliefBound, export_belief_mdp
from .belief_mdp import N_EXPANDED, N_NODES, BeliefMDP, count_visits, follow_ups, value_iteration
from .expansion import expand
from .heuristics import (
    FIRST_LP_PRIORITY,
    FIRST_LP_WORK,
    FIRST_SUGGESTED_BATCH,
    INTERPOLATION_SHARE,
    LONG_HORIZON,
    MAX_QUEUED_EXPANSIONS,
    MAX_ROUND_WORK,
    MAX_SUGGESTED_BELIEFS,
    MAX_UNINTERPOLATED_VISITS,
    MIN_EXPANSION_PRIORITY,
    PYTHON_CALL,
    QUEUE_ITEM,
    STALE_WORK_RATIO,
    UPPER_GAP_SHARE,
    UPPER_ROUND,
    UPPER_ROUND_PER_ENTRY,
)
from .interpolation import reinterpolate
from .problem import Problem
from .simplex import Tableau
from .vector_sets import VectorSets
from .workspace import UpperWorkspace, refresh_lower_bounds

# Shared work is always split in two, so that the result does not depend on the threads.
_HALVES = (0, 1)


class UpperBound:
    """A belief MDP that grows from the corners. A round is `solve_lps`, then `expand_and_solve`.

    `work` is the work so far.

    Args:
        problem: the prepared problem.
        n_bytes: the memory that the MDP may take.
    """

    def __init__(self, problem: Problem, n_bytes: int) -> None:
        self._problem = problem
        self._tables = problem.tables
        widths = problem.widths
        self._mdp = mdp = BeliefMDP.of_corners(problem, n_bytes)
        belief_sets = VectorSets.empty(np.repeat(widths, problem.n_actions), n_bytes // 64)
        # The first half also adds the new nodes, so it gets three quarters of the terms.
        cuts = np.array([0, 3, 4]) * len(mdp.terms) // 4
        self._workspaces = [
            UpperWorkspace(
                belief_sets._replace(scores=np.empty_like(belief_sets.scores)),
                VectorSets.empty(widths, 0),
                problem.position_floor,
                cuts[half : half + 2].copy(),
                *problem.allocate_buffers(),
                belief=np.empty(widths.max()),
                penalties=np.empty(widths.max()),
                residual=np.empty(widths.max()),
                costs=np.empty(len(mdp.nodes)),
            )
            for half in _HALVES
        ]
        self._tableaux = [Tableau.empty(widths.max()) for _ in _HALVES]
        self._visits = np.ones(1)
        self._edge_visits = np.empty(0)
        self.work = 0.0
        # Each round sets these three.
        self._cutoff = self._tolerance = self._min_lp_priority = 0.0
        self._work_per_lp = FIRST_LP_WORK
        self._expansion_paused = False

    @property
    def value(self) -> float:
        """The upper bound on the optimal value at the start."""
        return float(self._mdp.values[0])

    def exporter(self) -> Callable[[], BeliefBound]:
        """Return a function that exports the bound, and does not keep the workspaces alive."""
        return partial(export_belief_mdp, self._mdp, self._tables)

    def suggest_beliefs(self) -> SuggestedBeliefs:
        """Return the beliefs at which a backup should narrow the gap most."""
        mdp = self._mdp
        nodes = np.flatnonzero(self._visits)
        priorities = self._visits[nodes] * (mdp.values[nodes] - mdp.nodes["lower"][nodes])
        nodes = nodes[_largest(priorities, MAX_SUGGESTED_BELIEFS)]
        # Newer nodes tend to come later in an episode, and backups work best from the end. So
        # each batch, twice as large as the one before, goes from its newest node to its oldest.
        batches = np.frexp(np.arange(len(nodes)) // FIRST_SUGGESTED_BATCH + 1)[1]
        nodes = nodes[np.lexsort((-nodes, batches))]
        blocks = mdp.nodes["block_action"][nodes] // mdp.actions
        return SuggestedBeliefs(blocks, mdp.nodes["belief"][nodes], mdp.beliefs)

    def solve_lps(self, budget: float, gap: float, alpha_sets: VectorSets, threads: int) -> None:
        """Begin a round by solving the interpolation LPs that matter most.

        Args:
            budget: the work for the whole round, of which this spends a part.
            gap: the present gap between the bounds at the start.
            alpha_sets: the lower bound's vectors. They must not change until the round ends.
            threads: how many threads to use. The result does not depend on it.
        """
        mdp = self._mdp
        steps = self._problem.tolerance_horizon
        self._cutoff = self._problem.cutoff(gap)
        self._tolerance = UPPER_GAP_SHARE * gap / steps
        self._workspaces = [
            workspace._replace(alpha_sets=alpha_sets.for_another_thread())
            for workspace in self._workspaces
        ]
        visited = np.flatnonzero(self._visits)

        def refresh(half: int) -> float:
            return refresh_lower_bounds(
                mdp, self._workspaces[half], visited[half::2].copy(), self._cutoff
            )

        self.work += sum(in_threads(refresh, _HALVES, threads))
        edges = np.flatnonzero(self._edge_visits)
        unsolved = edges[mdp.edges["solved_at"][edges] == 0]
        # An edge that was never interpolated holds the values up. New nodes would add more such.
        self._expansion_paused = self._edge_visits[unsolved].sum() > MAX_UNINTERPOLATED_VISITS
        if self._expansion_paused:
            edges = unsolved
        else:
            budget *= INTERPOLATION_SHARE
        self._reinterpolate_in_halves(self._choose_lps(edges, budget, gap), threads)

    def expand_and_solve(self, budget: float) -> None:
        """End a round: add beliefs, run value iteration, and count the visits.

        Args:
            budget: the work for the whole round, as given to `solve_lps`.
        """
        mdp = self._mdp
        if not self._expansion_paused:
            self._add_beliefs(self.work + budget * (1 - INTERPOLATION_SHARE))
        expanded = mdp.expanded[: mdp.used[N_EXPANDED]]
        expanded[:] = expanded[np.argsort(self._stages(expanded), kind="stable")]
        backward = expanded[::-1].copy()
        # Refining is wasted while the values are still far from those of the MDP as it stands.
        # The sweeps that it takes to get there grow with the effective horizon.
        steps = self._problem.tolerance_horizon
        sweep_budget = max(budget, min(budget * steps / LONG_HORIZON, MAX_ROUND_WORK))
        self.work += value_iteration(mdp, backward, 2 * self._tolerance, sweep_budget)
        self._visits, self._edge_visits, work = count_visits(mdp, min(steps, LONG_HORIZON))
        entries = len(self._edge_visits) + len(self._visits)
        self.work += work + UPPER_ROUND + UPPER_ROUND_PER_ENTRY * entries

    def _choose_lps(self, edges: Ints, budget: float, gap: float) -> Ints:
        """Choose those of the edges that gain most from a new LP, as many as the budget allows."""
        mdp = self._mdp
        gaps = mdp.edges["value"][edges] - mdp.branches["lower"][edges // mdp.actions]
        # A branch's lower bound is only a guess, which must not keep it from being looked at.
        gaps = np.maximum(gaps, UPPER_GAP_SHARE * gap)
        staleness = 1 - mdp.edges["solved_at"][edges] / self.work
        priorities = self._edge_visits[edges] * gaps * staleness
        count = int(budget / self._work_per_lp) + 1
        chosen = _largest(priorities, count)
        self._min_lp_priority = (
            FIRST_LP_PRIORITY * priorities[chosen[-1]] if len(chosen) == count else 0.0
        )
        return edges[chosen]

    def _reinterpolate_in_halves(self, edges: Ints, threads: int) -> None:
        """Solve the edges' LPs. Each half takes every other node, and sees only its own gains."""
        mdp = self._mdp
        nodes = mdp.branches["node"][edges // mdp.actions]
        # From the end of the episode back, so that each sees the gains of those after it.
        order = np.lexsort((-edges, -self._stages(nodes)))
        edges = edges[order]
        halves = np.cumsum(np.diff(nodes[order], prepend=-1) != 0) % 2
        values = mdp.values[: mdp.used[N_NODES]]
        views = mdp, mdp._replace(values=values.copy())

        def solve_half(half: int) -> float:
            return self._reinterpolate(views[half], half, edges[halves == half])

        work = sum(in_threads(solve_half, _HALVES, threads))
        np.minimum(values, views[1].values, out=values)
        self.work += work
        self._work_per_lp = work / max(len(edges), 1)

    def _add_beliefs(self, until: float) -> None:
        """Expand corners and store edges' beliefs, best first, until the work reaches `until`.

        An edge whose error is out of date has its LP solved, and goes back in the queue.
        """
        mdp = self._mdp
        workspace = self._workspaces[0]
        queue = self._candidates()
        new_edges = np.empty(len(workspace.probabilities), np.int64)
        # The heap holds negated priorities, so this threshold is negative too.
        threshold = queue[0][0] * MIN_EXPANSION_PRIORITY if queue else 0.0
        while queue and queue[0][0] < threshold and self.work < until:
            _, candidate, visits = heapq.heappop(queue)
            if candidate >= 0 and mdp.edges["solved_at"][candidate] * STALE_WORK_RATIO < self.work:
                self.work += self._reinterpolate(mdp, 0, np.array([candidate]))
                priority = visits * float(mdp.edges["error"][candidate])
                heapq.heappush(queue, (-priority, candidate, visits))
                continue
            min_error = self._min_lp_priority / visits
            count, work = expand(
                self._tables, mdp, workspace, candidate, self._cutoff, min_error, new_edges
            )
            edges = new_edges[:count]
            self.work += 2 * PYTHON_CALL + work
            self.work += self._reinterpolate(mdp, 0, edges)
            found = follow_ups(mdp, edges, visits, -threshold)
            for priority, follow_up, follow_up_visits in found.tolist():
                heapq.heappush(queue, (-priority, int(follow_up), follow_up_visits))
                self.work += QUEUE_ITEM

    def _candidates(self) -> list[tuple[float, int, float]]:
        """Return a heap of (-priority, candidate, visits). A candidate is an edge, or ~corner."""
        mdp = self._mdp
        edges = np.flatnonzero(self._edge_visits)
        corners = np.flatnonzero(self._visits)
        corners = corners[mdp.nodes["expanded"][corners] == 0]
        visits = np.append(self._edge_visits[edges], self._visits[corners])
        gaps = mdp.values[corners] - mdp.nodes["lower"][corners]
        priorities = visits * np.append(mdp.edges["error"][edges], gaps)
        best = _largest(priorities, MAX_QUEUED_EXPANSIONS)
        self.work += QUEUE_ITEM * len(best)
        columns = -priorities[best], np.append(edges, ~corners)[best], visits[best]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def _reinterpolate(self, mdp: BeliefMDP, half: int, edges: Ints) -> float:
        """Solve the LPs of some edges in one half's workspace, and return the work done."""
        arrays = self._tables, mdp, self._workspaces[half], self._tableaux[half]
        return 3 * PYTHON_CALL + reinterpolate(
            *arrays, edges, self.work, self._tolerance, self._cutoff
        )

    def _stages(self, nodes: Ints) -> Ints:
        """Return the stage of each node."""
        block_actions: Ints = self._mdp.nodes["block_action"][nodes]
        return self._problem.stages[block_actions // self._mdp.actions]


def _largest(priorities: Floats, count: int) -> Ints:
    """Return the indices of at most `count` of the largest positive values, in falling order."""
    least = np.partition(priorities, -count)[-count] if len(priorities) > count else 0.0
    chosen = np.flatnonzero((priorities >= least) & (priorities > 0))
    return chosen[np.argsort(-priorities[chosen], kind="stable")[:count]]

"""The finite belief MDP whose value is the upper bound, and sweeps over it.

The value Q(b, a) of taking action a at belief b is convex in b. So if b is a convex combination of
other beliefs, Q(b, a) is at most the same combination of their values. It is as if the agent,
having chosen a, were told which of those beliefs holds. That makes a finite MDP, like the augmented
POMDP of GapMin (Poupart, Kim and Kim, 2011):

- A node is a belief and an action. Node `action * P + position` is a corner, and the stored beliefs
  come after those. Node 0 stands before the episode, so its value is the bound.
- An expanded node has a branch for each observation. A corner that is not yet expanded keeps its
  QMDP value.
- A branch has an edge for each next action. The edge interpolates the next belief: its terms are
  nodes of that action, with their weights.

  value(node) = reward + sum over branches of probability * (max over edges of value(edge))
  value(edge) = constant + sum over terms of weight * value(node)

With corners alone, this is the fast informed bound (Hauskrecht, 2000). More nodes reveal less to
the agent, and later. Values start above the optimum and only fall, so they are upper bounds after
any number of sweeps.
"""

from typing import NamedTuple, Self

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inner_kernel, kernel
from .heuristics import (
    INNER_LOOP,
    MAX_FOLLOW_UPS,
    MIN_PROPAGATED_VISITS,
    NEAR_GREEDY_GAP_SHARE,
    VISIT_SWEEPS_PER_STEP,
    VISIT_TOLERANCE,
)
from .problem import Problem


def _record(integers: str, reals: str, kind: str = "i8") -> np.dtype[np.void]:
    """Make a record type from the names of its integer and real fields."""
    fields = [(name, "f8") for name in reals.split()] + [(name, kind) for name in integers.split()]
    return np.dtype(fields, align=True)


# `belief` is where the node's belief begins, or ~i at the corner of its block's i-th state.
# `column` is its column in the set of beliefs of its `block_action`. If it is `expanded`, it has
# the branches from `first` up to `last`, and the expected `reward`. `lower` and `floor` are the
# lower bound and the floor at its belief.
NODE_RECORD = _record("block_action belief column first last expanded", "reward lower floor")
# The `node` that the branch leaves, its `link` in the tables, its discounted `probability`, and the
# `lower` bound at the next belief.
BRANCH_RECORD = _record("node link", "probability lower")
# The edge has `count` terms from `first` on, with room for `capacity`. `constant` is the part of
# its `value` that no term carries. `error` estimates its interpolation error. `solved_at` is the
# work that had been done when its LP was last solved, or 0 for never.
EDGE_RECORD = _record("first count capacity", "value constant error solved_at", "i4")
# One term of an interpolation: a node, and its interpolation weight.
TERM_RECORD = np.dtype([("weight", "f8"), ("node", "u4")])

# The entries of `BeliefMDP.used`.
N_NODES, N_BELIEF_ENTRIES, N_BRANCHES, N_EXPANDED = range(4)


class BeliefMDP(NamedTuple):
    """The MDP, in arrays of a fixed size that fill up from the front.

    Attributes:
        nodes: a `NODE_RECORD` for each node.
        values: each node's upper bound.
        beliefs: the beliefs of the nodes that are not corners, end to end.
        branches: a `BRANCH_RECORD` for each branch.
        edges: an `EDGE_RECORD` for each edge, at `branch * A + action`.
        terms: the edges' terms, as `TERM_RECORD`.
        origins: for each node after the corners, a copy of the edge whose belief it stores. The
            node starts at that edge's value, which rests on the edge's old terms.
        expanded: the nodes that have branches, by stage and then oldest first.
        used: (4,) how many nodes, belief entries, branches and expanded nodes there are.
        actions: the number of actions, A.
    """

    nodes: Array
    values: Floats
    beliefs: Floats
    branches: Array
    edges: Array
    terms: Array
    origins: Array
    expanded: Ints
    used: Ints
    actions: int

    @classmethod
    def of_corners(cls, problem: Problem, n_bytes: int) -> Self:
        """Make the MDP of the corners alone, at their QMDP values.

        Args:
            problem: the prepared problem.
            n_bytes: the memory into which the upper bound may grow.

        Returns:
            The MDP, with no node expanded.
        """
        actions, positions = problem.qmdp.shape
        starts = problem.tables.block_starts
        # Of the bytes, 2/5 go to terms, 1/4 to branches and edges, and 1/16 each to beliefs and
        # to nodes. Most of the rest is for the workspaces.
        corners = actions * positions
        extra_nodes = n_bytes // 1200
        branches = (
            n_bytes // 4 // (actions * EDGE_RECORD.itemsize + BRANCH_RECORD.itemsize + 8 * actions)
        )
        mdp = cls(
            np.zeros(corners + extra_nodes, NODE_RECORD),
            np.empty(corners + extra_nodes),
            np.empty(n_bytes // 128),
            np.empty(branches, BRANCH_RECORD),
            np.empty(branches * actions, EDGE_RECORD),
            np.empty(n_bytes * 2 // 5 // TERM_RECORD.itemsize, TERM_RECORD),
            np.empty(extra_nodes, EDGE_RECORD),
            np.empty(2 * extra_nodes, np.int64),
            np.array([corners, 0, 0, 0]),
            actions,
        )
        blocks = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        nodes = mdp.nodes[:corners].reshape(actions, positions)
        nodes["block_action"] = blocks * actions + np.arange(actions)[:, None]
        nodes["belief"] = ~(np.arange(positions) - starts[blocks])
        nodes["lower"] = problem.blind.max(axis=0)
        mdp.values[:corners] = problem.qmdp.ravel()
        return mdp


@inner_kernel
def greedy_edge(mdp: BeliefMDP, branch: int) -> int:
    """Return the edge of a `branch` of `mdp` that has the largest value."""
    greedy = branch * mdp.actions
    for edge in range(greedy + 1, greedy + mdp.actions):
        if mdp.edges[edge]["value"] > mdp.edges[greedy]["value"]:
            greedy = edge
    return greedy


@inner_kernel
def bellman_update(mdp: BeliefMDP, node_id: int) -> tuple[float, float]:
    """Update the value of an expanded node from those of its successors.

    Args:
        mdp: the belief MDP.
        node_id: the node's number.

    Returns:
        How far the value fell, and the work done.
    """
    node = mdp.nodes[node_id]
    work = 0.0
    total = node["reward"]
    for branch in range(node["first"], node["last"]):
        # Values only fall, so an edge that is not the greedy one can keep its stale value.
        greedy = greedy_edge(mdp, branch)
        refreshed = -1
        refreshes = 0
        while greedy != refreshed and refreshes <= mdp.actions:
            edge = mdp.edges[greedy]
            value = edge["constant"]
            for i in range(np.uint32(edge["first"]), np.uint32(edge["first"] + edge["count"])):
                value += mdp.terms[i]["weight"] * mdp.values[mdp.terms[i]["node"]]
            edge["value"] = min(edge["value"], value)
            work += INNER_LOOP + 2 * mdp.actions + edge["count"]
            greedy, refreshed, refreshes = greedy_edge(mdp, branch), greedy, refreshes + 1
        total += mdp.branches[branch]["probability"] * mdp.edges[greedy]["value"]
    fall = max(mdp.values[node_id] - total, 0.0)
    mdp.values[node_id] = min(mdp.values[node_id], total)
    return fall, work


@kernel(allocates=False)
def value_iteration(mdp: BeliefMDP, nodes: Ints, tolerance: float, budget: float) -> float:
    """Make Gauss-Seidel sweeps until the values settle or the budget is spent.

    Args:
        mdp: the belief MDP.
        nodes: the expanded nodes, in the order of updating.
        tolerance: the largest fall in a sweep at which the values have settled.
        budget: the work to spend.

    Returns:
        The work done.
    """
    work = 0.0
    largest = np.inf
    while largest > tolerance and work <= budget:
        largest = 0.0
        for node_id in nodes:
            fall, extra_work = bellman_update(mdp, node_id)
            largest = max(largest, fall)
            work += extra_work
    return work


@kernel
def count_visits(mdp: BeliefMDP, steps: float) -> tuple[Floats, Floats, float]:
    """Estimate the discounted visits of the optimistic policy, which is greedy in this MDP.

    Args:
        mdp: the belief MDP.
        steps: the effective horizon.

    Returns:
        The visits to each node, the visits to each edge, and the work done.
    """
    visits = np.zeros(mdp.used[N_NODES])
    pending = np.zeros(mdp.used[N_NODES])
    edge_visits = np.zeros(mdp.used[N_BRANCHES] * mdp.actions)
    preferences = np.zeros(mdp.actions)
    pending[0] = 1.0
    work = 0.0
    for _ in range(int(VISIT_SWEEPS_PER_STEP * steps)):
        moved = 0.0
        for node_id in mdp.expanded[: mdp.used[N_EXPANDED]]:
            arriving = pending[node_id]
            # Rough figures will do, so a busy node lets its visits gather before passing them on.
            if arriving > MIN_PROPAGATED_VISITS + visits[node_id] / steps:
                visits[node_id] = visits[node_id] + arriving
                pending[node_id] = 0.0
                moved = moved + arriving
                for branch in range(mdp.nodes[node_id]["first"], mdp.nodes[node_id]["last"]):
                    work += _propagate_visits(
                        mdp, branch, arriving, preferences, edge_visits, pending
                    )
        work += mdp.used[N_EXPANDED]
        if moved < VISIT_TOLERANCE:
            break
    for node_id in range(len(visits)):
        visits[node_id] += pending[node_id]
    return visits, edge_visits, work


@inner_kernel
def _propagate_visits(
    mdp: BeliefMDP,
    branch: int,
    node_visits: float,
    preferences: Floats,
    edge_visits: Floats,
    pending: Floats,
) -> float:
    """Send a node's visits down one branch, mostly through its greedy edge.

    Edges that are nearly as good get some too, since they are next to be greedy when it falls.

    Args:
        mdp: the belief MDP.
        branch: the branch.
        node_visits: the visits to pass on.
        preferences: (A,) working space.
        edge_visits: each edge's visits, which are added to.
        pending: the visits that each node has yet to pass on, which are added to.

    Returns:
        The work done.
    """
    greedy = mdp.edges[greedy_edge(mdp, branch)]["value"]
    total = 0.0
    # Three passes over the branch's edges.
    work = INNER_LOOP + 3.0 * mdp.actions
    margin = NEAR_GREEDY_GAP_SHARE * max(greedy - mdp.branches[branch]["lower"], 1e-12)
    for action in range(mdp.actions):
        nearness = max(
            1 - (greedy - mdp.edges[branch * mdp.actions + action]["value"]) / margin, 0.0
        )
        preferences[action] = nearness * nearness
        total += preferences[action]
    for action in range(mdp.actions):
        if preferences[action] > 0:
            branch_visits = (
                node_visits * mdp.branches[branch]["probability"] * preferences[action] / total
            )
            edge = mdp.edges[branch * mdp.actions + action]
            edge_visits[branch * mdp.actions + action] += branch_visits
            for i in range(np.uint32(edge["first"]), np.uint32(edge["first"] + edge["count"])):
                pending[mdp.terms[i]["node"]] += branch_visits * mdp.terms[i]["weight"]
            work += INNER_LOOP + edge["count"]
    return work


@kernel
def follow_ups(mdp: BeliefMDP, edges: Ints, node_visits: float, min_priority: float) -> Floats:
    """List the candidates for expansion that a newly expanded node leads to.

    Args:
        mdp: the belief MDP.
        edges: one edge of each of the node's branches that is worth following.
        node_visits: the node's visits.
        min_priority: candidates up to this priority are left out.

    Returns:
        (n, 3) rows of priority, candidate and visits. A candidate is a branch's greedy edge, or
        ~node for a corner among its terms that is not yet expanded.
    """
    found = np.empty((MAX_FOLLOW_UPS * len(edges), 3))
    count = 0
    for index in edges:
        greedy = greedy_edge(mdp, index // mdp.actions)
        edge = mdp.edges[greedy]
        branch_visits = node_visits * mdp.branches[index // mdp.actions]["probability"]
        last = count + MAX_FOLLOW_UPS
        found[count, 0] = branch_visits * edge["error"]
        found[count, 1] = greedy
        found[count, 2] = branch_visits
        count += found[count, 0] > min_priority
        for i in range(edge["first"], edge["first"] + edge["count"]):
            node = np.int64(mdp.terms[i]["node"])
            corner_visits = branch_visits * mdp.terms[i]["weight"]
            if count < last and not mdp.nodes[node]["expanded"]:
                priority = corner_visits * (mdp.values[node] - mdp.nodes[node]["lower"])
                found[count, 0] = priority
                found[count, 1] = ~node
                found[count, 2] = corner_visits
                count += priority > min_priority
    return found[:count]

"""The finite MDP whose value is the upper bound, and sweeps over it.

The value Q(b, a) of taking action a at belief b is convex in b. So if b is a mixture of other
beliefs, Q(b, a) is at most the same mixture of their values: it is as if the agent, having chosen
a, were told which of them holds. That makes a finite MDP:

- A node is a belief and an action. The first A * P nodes are the corners, where the state is sure.
- An expanded node has a branch for each observation, on which the next action is chosen.
- A branch has an edge for each action. Its shares mix nodes into the branch's belief.

With corners alone, this is the fast informed bound; more nodes reveal less, and later. Values start
above the optimum and only fall, so they are bounds after any number of sweeps.
"""

from typing import NamedTuple

import numpy as np

from ...models.arrays import Array, Floats, Ints
from ...models.kernels import kernel, lean_kernel


def _record(integers: str, reals: str) -> np.dtype[np.void]:
    fields = [(name, "f8") for name in reals.split()] + [(name, "i4") for name in integers.split()]
    return np.dtype(fields, align=True)


# `belief` is where it begins, or ~i at the corner of a block's i-th state. `column` is its place
# on the shelf of its move. `lower` and `floor` are those bounds at the belief.
NODE = _record("move belief column first last expanded", "reward lower floor")
BRANCH = _record("node link", "mass lower")
# `leak` is what the mixture gives away, as far as the lower bound can tell.
EDGE = _record("first count room", "value constant leak solved")
SHARE = np.dtype([("weight", "f8"), ("node", "u4")])

NODES, BELIEFS, BRANCHES, SHARES, EXPANDED = range(5)


class Graph(NamedTuple):
    """Edge `branch * A + action` is worth its constant plus the values of its shares.

    Attributes:
        values: (N,) the nodes' upper bounds.
        expanded: the nodes that have branches, oldest first.
        used: (5,) how many nodes, belief entries, branches, shares and expanded nodes there are.
    """

    nodes: Array
    values: Floats
    beliefs: Floats
    branches: Array
    edges: Array
    shares: Array
    expanded: Ints
    used: Ints
    actions: int


@lean_kernel
def top_edge(graph: Graph, branch: int) -> int:
    top = branch * graph.actions
    for edge in range(top + 1, top + graph.actions):
        if graph.edges[edge]["value"] > graph.edges[top]["value"]:
            top = edge
    return top


@kernel
def update(graph: Graph, number: int) -> tuple[float, float]:
    """A Bellman update of an expanded node. Returns how far it fell, and the work done."""
    node, work = graph.nodes[number], 10.0
    total = node["reward"]
    for branch in range(node["first"], node["last"]):
        # Values only fall, so an edge that is not on top need not be looked at.
        top, fresh, looks = top_edge(graph, branch), -1, 0
        while top != fresh and looks <= graph.actions:
            edge = graph.edges[top]
            value = edge["constant"]
            for i in range(np.uint32(edge["first"]), np.uint32(edge["first"] + edge["count"])):
                value += graph.shares[i]["weight"] * graph.values[graph.shares[i]["node"]]
            edge["value"] = min(edge["value"], value)
            work += 15 + 2 * graph.actions + edge["count"]
            top, fresh, looks = top_edge(graph, branch), top, looks + 1
        total += graph.branches[branch]["mass"] * graph.edges[top]["value"]
    fall = max(graph.values[number] - total, 0.0)
    graph.values[number] = min(graph.values[number], total)
    return fall, work


@kernel
def settle(graph: Graph, nodes: Ints, change: float, budget: float) -> float:
    """Sweep over nodes until none falls by `change`, or the budget is spent. Returns the work."""
    work, largest = 0.0, np.inf
    while largest > change and work <= budget:
        largest = 0.0
        for number in nodes:
            fall, effort = update(graph, number)
            largest = max(largest, fall)
            work += effort
    return work


@kernel
def follow(
    graph: Graph, softness: float, least: float, sweeps: int
) -> tuple[Floats, Floats, float]:
    """The discounted visits of the optimistic policy to each node and edge, and the work done.

    Edges within `softness` times the gap of the top one get some of the flow, as they are next.
    """
    visits, waiting = np.zeros(graph.used[NODES]), np.zeros(graph.used[NODES])
    flows, odds = np.zeros(graph.used[BRANCHES] * graph.actions), np.empty(graph.actions)
    waiting[0], work = 1.0, 0.0
    for _ in range(sweeps):
        moved = 0.0
        for number in graph.expanded[: graph.used[EXPANDED]]:
            flow = waiting[number]
            if flow <= least:
                continue
            visits[number], waiting[number], moved = visits[number] + flow, 0.0, moved + flow
            for branch in range(graph.nodes[number]["first"], graph.nodes[number]["last"]):
                top, total = graph.edges[top_edge(graph, branch)]["value"], 0.0
                margin = softness * max(top - graph.branches[branch]["lower"], 1e-12)
                for action in range(graph.actions):
                    behind = top - graph.edges[branch * graph.actions + action]["value"]
                    odds[action] = max(1 - behind / margin, 0.0) ** 2
                    total += odds[action]
                for action in range(graph.actions):
                    share = flow * graph.branches[branch]["mass"] * odds[action] / total
                    if share > 0:
                        edge = graph.edges[branch * graph.actions + action]
                        flows[branch * graph.actions + action] += share
                        for i in range(edge["first"], edge["first"] + edge["count"]):
                            part = graph.shares[np.uint32(i)]
                            waiting[part["node"]] += share * part["weight"]
                        work += 10 + edge["count"]
                work += 10 + 5 * graph.actions
        work += graph.used[EXPANDED]
        if moved < 0.02:
            break
    for number in range(len(visits)):
        visits[number] += waiting[number]
    return visits, flows, work

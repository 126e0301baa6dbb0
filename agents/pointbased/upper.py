"""The search for a tight upper bound: where in the graph to spend the next effort.

The gap at the start is a sum, over the optimistic policy's visits, of what each mixture leaks and
of the lower bound's Bellman errors. So the edges with the most flow times leak get nodes, those
with the most flow times gap get new mixtures, and the busiest nodes are hints for backups.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from ...models.arrays import Floats
from . import graph as layout
from .graph import Graph, follow, settle, top_edge, update
from .problem import Problem
from .refine import Bench, add_node, belief_of, expand, measure_leak, rate_nodes, remix, unfold
from .shelves import Shelves
from .simplex import Tableau
from .tune import P

_CALL = 3000


class UpperBound:
    def __init__(self, problem: Problem, plans: Shelves, memory: int) -> None:
        self._problem, self._tables = problem, problem.tables
        self._widths = np.diff(problem.tables.starts)
        actions, widest = len(problem.ceiling), self._widths.max()
        spread, children, masses = problem.buffers()
        self._graph = _corners(problem, memory)
        self._bench = Bench(
            Shelves.empty(np.repeat(self._widths, actions), memory // 32),
            plans,
            problem.place_floor,
            spread,
            children,
            masses,
            np.empty((3, widest)),
            np.empty(len(self._graph.nodes)),
        )
        self._tableau = Tableau.empty(widest)
        graph = self._graph
        self._limits = np.array(
            [
                len(graph.nodes) - 1,
                len(graph.beliefs) - widest,
                len(graph.branches) - len(masses),
                len(graph.shares) - 3 * widest,
                len(graph.expanded),
            ]
        )
        self._visits, self._flows = np.ones(1), np.empty(0)
        self.work = self._cutoff = self._tolerance = self._least_mix = 0.0
        self.lps = 0

    @property
    def value(self) -> float:
        return float(self._graph.values[0])

    def hints(self) -> Iterator[tuple[int, Floats]]:
        """The blocks and beliefs at which a backup should narrow the gap most."""
        graph = self._graph
        nodes = np.flatnonzero(self._visits)
        worth = self._visits[nodes] * (graph.values[nodes] - graph.nodes["lower"][nodes])
        belief = np.empty(self._widths.max())
        order = nodes[np.argsort(-worth, kind="stable")[: np.sum(worth > 0)]]
        size = 32
        while len(order):
            for number in np.sort(order[:size])[::-1].tolist():
                block = int(graph.nodes["move"][number]) // graph.actions
                belief_of(graph, number, self._widths[block], belief)
                yield block, belief
            order, size = order[size:], size * 2

    def improve(self, budget: float, gap: float) -> None:
        """Spend about `budget` on mixtures and new nodes, then bring the values up to date."""
        graph, memory = self._graph, min(self._problem.memory, 1000)
        self._cutoff, self._tolerance = self._problem.cutoff(gap), P.lptol * gap / memory
        self.work += rate_nodes(graph, self._bench, np.flatnonzero(self._visits), self._cutoff)
        self._remix_stale(self.work + budget * P.remix)
        self._grow(self.work + budget * (1 - P.remix))
        active = graph.expanded[: graph.used[layout.EXPANDED]][::-1].copy()
        self.work += settle(graph, active, self._tolerance, budget * P.settle)
        self._visits, self._flows, work = follow(graph, P.soft, P.least, int(3 * memory))
        self.work += work + 100_000 + 5 * len(self._flows) + 5 * len(self._visits)

    def _remix_stale(self, until: float) -> None:
        graph = self._graph
        edges = np.flatnonzero(self._flows)
        gaps = graph.edges["value"][edges] - graph.branches["lower"][edges // graph.actions]
        worth = self._flows[edges] * gaps * (1 - graph.edges["solved"][edges] / self.work)
        for i in np.argsort(-worth, kind="stable")[: np.sum(worth > 0)]:
            if self.work > until or self._full():
                break
            self._unfold(int(edges[i]))
            self._remix(int(edges[i]))
            self._least_mix = worth[i]
        else:
            self._least_mix = 0.0

    def _grow(self, until: float) -> None:
        """Best first: expand corners (queued as ~node), and give edges nodes of their own."""
        graph = self._graph
        edges, corners = np.flatnonzero(self._flows), np.flatnonzero(self._visits)
        corners = corners[graph.nodes["expanded"][corners] == 0]
        tasks = np.append(edges, ~corners)
        flows = np.append(self._flows[edges], self._visits[corners])
        gaps = graph.values[corners] - graph.nodes["lower"][corners]
        worth = flows * np.append(graph.edges["leak"][edges], gaps)
        best = np.argsort(-worth, kind="stable")[: min(np.sum(worth > 0), 5000)]
        queue = list(
            zip((-worth[best]).tolist(), tasks[best].tolist(), flows[best].tolist(), strict=True)
        )
        least = worth.max(initial=0) * P.dive
        while queue and self.work < until and not self._full():
            urgency, task, flow = heapq.heappop(queue)
            if -urgency < least:
                break
            node = ~task
            if task >= 0:
                self._unfold(task)
                if graph.edges["solved"][task] < self.work * P.fresh:
                    self._remix(task)
                    urgency = -flow * graph.edges["leak"][task]
                    if urgency < 0:
                        heapq.heappush(queue, (urgency, task, flow))
                    continue
                node = add_node(self._tables, graph, self._bench, task)
            if node >= 0:
                for edge, share in self._expand(node, flow):
                    heapq.heappush(queue, (-share * graph.edges["leak"][edge], edge, share))

    def _expand(self, node: int, flow: float) -> Iterator[tuple[int, float]]:
        """Expand a node, and mix the top edge of each branch. Yields those edges and their flow."""
        graph = self._graph
        first = int(graph.used[layout.BRANCHES])
        self.work += 3 * _CALL + expand(self._tables, graph, self._bench, node, self._cutoff)
        for branch in range(first, graph.used[layout.BRANCHES]):
            share, lower = flow * graph.branches["mass"][branch], graph.branches["lower"][branch]
            edge = top_edge(graph, branch)
            while share * (graph.edges["value"][edge] - lower) > self._least_mix * P.child:
                if graph.edges["solved"][edge] or self._full():
                    yield edge, share
                    break
                self._remix(edge)
                edge = top_edge(graph, branch)
            self.work += _CALL
        self.work += update(graph, node)[1]

    def _unfold(self, edge: int) -> None:
        node = int(self._graph.branches["node"][edge // self._graph.actions])
        self.work += _CALL + unfold(self._tables, self._graph, self._bench, node)[1]

    def _remix(self, edge: int) -> None:
        tables, graph, bench = self._tables, self._graph, self._bench
        self.work += remix(tables, graph, bench, self._tableau, edge, self._tolerance)
        self.work += measure_leak(tables, graph, bench, edge, self._cutoff) + 3 * _CALL
        graph.edges["solved"][edge] = self.work
        self.lps += 1

    def _full(self) -> bool:
        return bool((self._graph.used >= self._limits).any())


def _corners(problem: Problem, memory: int) -> Graph:
    """A graph with the corners alone, and room to grow to about `memory` bytes."""
    (actions, places), starts = problem.ceiling.shape, problem.tables.starts
    corners, room = actions * places, memory // 1000
    branches = memory // 4 // (actions * layout.EDGE.itemsize + layout.BRANCH.itemsize)
    graph = Graph(
        np.zeros(corners + room, layout.NODE),
        np.empty(corners + room),
        np.empty(memory // 64),
        np.empty(branches, layout.BRANCH),
        np.empty(branches * actions, layout.EDGE),
        np.empty(memory // 3 // layout.SHARE.itemsize, layout.SHARE),
        np.empty(2 * room, np.int64),
        np.array([corners, 0, 0, 0, 0]),
        actions,
    )
    blocks = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    nodes = graph.nodes[:corners].reshape(actions, places)
    nodes["move"] = blocks * actions + np.arange(actions)[:, None]
    nodes["belief"] = ~(np.arange(places) - starts[blocks])
    nodes["lower"] = problem.plain.max(axis=0)
    graph.values[:corners] = problem.ceiling.ravel()
    return graph

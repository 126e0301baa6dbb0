"""The search for a tight upper bound: where in the graph to spend the next effort.

The gap at the start is a sum, over the optimistic policy's visits, of what each mixture leaks and
of the lower bound's Bellman errors. So the edges with the most flow times leak get nodes, those
with the most flow times gap get new mixtures, and the busiest nodes are hints for backups.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from ...models.arrays import Floats, Ints
from .graph import EXPANDED, Graph, follow, leads, settle
from .problem import CALL, Problem
from .refine import Bench, expand, mend, rate_nodes
from .shelves import Shelves
from .simplex import Tableau

# The share of a turn that goes to mixtures, not new nodes.
_MENDING = 0.5
# A turn adds no nodes while this much of the flow ends at edges that were never mixed.
_DAMMED = 0.5
# The share of the gap that inexact mixtures may cost.
_SLACK = 0.05
# A mixture is fresh enough to judge an edge by until this much more work has been done.
_FRESH = 1.2
# A first mixture is worth finding for an edge that matters this much less than a stale one.
_FIRST_MIX = 0.1
# A turn stops adding nodes that matter this much less than its first.
_SLIGHT = 1e-3


class UpperBound:
    """A graph that grows, starting from the corners. `plans` are the lower bound's shelves."""

    def __init__(self, problem: Problem, plans: Shelves, memory: int) -> None:
        self._problem, self._tables = problem, problem.tables
        self._widths = np.diff(problem.tables.starts)
        self._graph = Graph.of_corners(problem, memory)
        self._bench = Bench(
            Shelves.empty(np.repeat(self._widths, len(problem.ceiling)), memory // 64),
            plans,
            problem.place_floor,
            *problem.buffers(),
            np.empty((3, self._widths.max())),
            np.empty(len(self._graph.nodes)),
        )
        self._tableau = Tableau.empty(self._widths.max())
        self._visits, self._flows = np.ones(1), np.empty(0)
        self.work = self._cutoff = self._tolerance = self._worth_mixing = 0.0
        self._mix_cost = 1e5

    @property
    def value(self) -> float:
        return float(self._graph.values[0])

    def hints(self) -> Iterator[tuple[int, Floats]]:
        """The blocks and beliefs at which a backup should narrow the gap most."""
        graph, nodes, size = self._graph, np.flatnonzero(self._visits), 32
        worth = self._visits[nodes] * (graph.values[nodes] - graph.nodes["lower"][nodes])
        nodes = nodes[_largest(worth, 10_000)]
        while len(nodes):
            # Newer nodes tend to come later in an episode, and backups work best from the end.
            for node in graph.nodes[np.sort(nodes[:size])[::-1]]:
                block, first = int(node["move"]) // graph.actions, int(node["belief"])
                width = self._widths[block]
                corner = first < 0
                yield (
                    block,
                    np.eye(1, width, ~first)[0] if corner else graph.beliefs[first:][:width],
                )
            nodes, size = nodes[size:], size * 2

    def improve(self, budget: float, gap: float) -> None:
        """Spend about `budget` on mixtures and new nodes, then bring the values up to date."""
        graph, memory = self._graph, self._problem.working_memory
        self._cutoff, self._tolerance = self._problem.cutoff(gap), _SLACK * gap / memory
        self.work += rate_nodes(graph, self._bench, np.flatnonzero(self._visits), self._cutoff)
        edges = np.flatnonzero(self._flows)
        unmixed = edges[graph.edges["mixed"][edges] == 0]
        if self._flows[unmixed].sum() > _DAMMED:
            # An edge without a mixture holds the values up. New nodes would only bring more such.
            self._mend_stale(unmixed, budget, gap)
        else:
            self._mend_stale(edges, budget * _MENDING, gap)
            self._grow(self.work + budget * (1 - _MENDING))
        expanded = graph.expanded[: graph.used[EXPANDED]]
        expanded[:] = expanded[np.argsort(self._stages(expanded), kind="stable")]
        backward = expanded[::-1].copy()
        # Refining is wasted while the values are still far from those of the graph as it stands.
        self.work += settle(graph, backward, 2 * self._tolerance, budget)
        self._visits, self._flows, work = follow(graph, int(3 * memory))
        self.work += work + 40 * CALL + 5 * (len(self._flows) + len(self._visits))

    def _mend_stale(self, edges: Ints, budget: float, gap: float) -> None:
        graph = self._graph
        gaps = graph.edges["value"][edges] - graph.branches["lower"][edges // graph.actions]
        # A branch's lower bound is only a guess, which must not keep it from being looked at.
        gaps = np.maximum(gaps, _SLACK * gap)
        worth = self._flows[edges] * gaps * (1 - graph.edges["mixed"][edges] / self.work)
        count = int(budget / self._mix_cost) + 1
        chosen = _largest(worth, count)
        self._worth_mixing = _FIRST_MIX * worth[chosen[-1]] if len(chosen) == count else 0.0
        edges = edges[chosen]
        # From the end of the episode back, so that each sees the gains of those after it.
        stages = self._stages(graph.branches["node"][edges // graph.actions])
        work = self._mend(edges[np.lexsort((-edges, -stages))])
        self._mix_cost = work / max(len(edges), 1)

    def _grow(self, until: float) -> None:
        """Best first: expand corners (queued as ~node), and give edges nodes of their own."""
        graph, queue = self._graph, self._tasks()
        slight = queue[0][0] * _SLIGHT if queue else 0.0
        while queue and queue[0][0] < slight and self.work < until:
            _, task, flow = heapq.heappop(queue)
            if task >= 0 and graph.edges["mixed"][task] * _FRESH < self.work:
                self._mend(np.array([task]))
                heapq.heappush(queue, (-flow * float(graph.edges["leak"][task]), task, flow))
                continue
            edges, work = expand(
                self._tables, graph, self._bench, task, self._cutoff, self._worth_mixing / flow
            )
            self.work += 2 * CALL + work
            self._mend(edges)
            for urgency, lead, share in leads(graph, edges, flow, -slight).tolist():
                heapq.heappush(queue, (-urgency, int(lead), share))
                self.work += 500

    def _tasks(self) -> list[tuple[float, int, float]]:
        """A heap of (-urgency, task, flow)."""
        graph, edges, corners = (
            self._graph,
            np.flatnonzero(self._flows),
            np.flatnonzero(self._visits),
        )
        corners = corners[graph.nodes["expanded"][corners] == 0]
        flows = np.append(self._flows[edges], self._visits[corners])
        gaps = graph.values[corners] - graph.nodes["lower"][corners]
        worth = flows * np.append(graph.edges["leak"][edges], gaps)
        best = _largest(worth, 5000)
        self.work += 200 * len(best)
        columns = -worth[best], np.append(edges, ~corners)[best], flows[best]
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def _mend(self, edges: Ints) -> float:
        arrays = self._tables, self._graph, self._bench, self._tableau
        work = 3 * CALL + mend(*arrays, edges, self.work, self._tolerance, self._cutoff)
        self.work += work
        return work

    def _stages(self, nodes: Ints) -> Ints:
        moves: Ints = self._graph.nodes["move"][nodes]
        return self._problem.stages[moves // self._graph.actions]


def _largest(worth: Floats, count: int) -> Ints:
    """Where the largest positive values are, in falling order: at most `count` of them."""
    least = np.partition(worth, -count)[-count] if len(worth) > count else 0.0
    chosen = np.flatnonzero((worth >= least) & (worth > 0))
    return chosen[np.argsort(-worth[chosen], kind="stable")[:count]]

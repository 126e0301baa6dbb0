"""The search for a good policy, whose value is the lower bound."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ...models.arrays import Floats, Ints
from .backups import LONGEST_TRIAL, PLAN, Pool, back_up, simulate
from .controller import shelve_all, sweep, winners, wire
from .problem import PATIENCE, Problem, Tables, ranges
from .shelves import Shelves
from .tune import P

_MOST_SWEEPS = 2000


@dataclass(frozen=True)
class Controller:
    """N nodes, each with a block, an action and a value vector. Node `root` starts the episode.

    Attributes:
        value: what the controller earns, at least.
        vectors: the nodes' vectors, one after the other.
        firsts: (N + 1,) where each node's successors, one for each link, begin in `sequels`.
    """

    value: float
    root: int
    blocks: Ints
    actions: Ints
    vectors: Floats
    firsts: Ints
    sequels: Ints


class LowerBound:
    """A pool of plans that grows by backups, and the best controller made from it so far."""

    def __init__(self, problem: Problem, memory: int, seed: int) -> None:
        self._problem, self._tables = problem, _patient(problem)
        self._widths = np.diff(problem.tables.starts)
        self._floor = problem.place_floor
        self._rng = np.random.default_rng(seed)
        widest, size = self._widths.max(), max(memory // 64, 4 * problem.ceiling.size)
        depth = LONGEST_TRIAL if widest < 8000 else LONGEST_TRIAL // 10
        self._trial = np.empty(depth, np.int64), np.empty((depth, widest))
        self._flat = np.ones(widest)
        spread, children, masses = problem.buffers()
        self.pool = Pool(
            np.empty(size // 3, PLAN),
            np.empty(size),
            np.empty(size),
            np.zeros(2, np.int64),
            np.empty(len(self._widths), np.int64),
            Shelves.empty(self._widths, 4 * size + 8 * len(self._floor)),
            spread,
            children,
            masses,
            np.empty((2, len(masses)), np.int64),
            np.empty(widest),
        )
        self.work = 0.0
        self.best = self._start_plainly()

    def _start_plainly(self) -> Controller:
        """Begin with the plans that repeat one action, each the successor of itself."""
        tables, count = self._tables, len(self._widths)
        actions, blocks = np.divmod(np.arange(len(self._problem.ceiling) * count), count)
        vectors = self._problem.plain[: len(self._problem.ceiling)].ravel()
        widths = self._widths[blocks]
        self._stock(blocks, actions, vectors, np.repeat(1 / widths, widths))
        moves = blocks * len(self._problem.ceiling) + actions
        lengths = np.diff(tables.moves)[moves]
        targets = tables.links["target"][ranges(tables.moves[moves], lengths)]
        sequels = np.repeat(actions, lengths) * count + targets
        action = int(self._problem.plain[: len(self._problem.ceiling), 0].argmax())
        firsts = np.append(0, np.cumsum(lengths))
        value = float(self._problem.plain[action, 0])
        return Controller(value, action * count, blocks, actions, vectors, firsts, sequels)

    def improve(self, budget: float, gap: float, hints: Iterable[tuple[int, Floats]]) -> None:
        """Spend about `budget` on backups, at the hinted beliefs and along simulated episodes."""
        problem, pool, tables = self._problem, self.pool, self._tables
        cutoff, gain = problem.cutoff(gap), P.gain * gap / min(problem.memory, 1000)
        spent = 0.0
        for block, belief in hints:
            spent += 3000 + back_up(tables, pool, problem.ceiling, block, belief, cutoff, gain)
            if spent > budget * P.hint:
                break
        blocks, beliefs = self._trial
        while spent < budget:
            hopeful, uniforms = self._rng.random() < P.hopeful, self._rng.random((len(blocks), 2))
            length, work = simulate(
                tables, pool, problem.ceiling, hopeful, uniforms, cutoff, blocks, beliefs
            )
            spent += 10_000 + work
            for step in reversed(range(length)):
                belief = beliefs[step]
                spent += 3000 + back_up(
                    tables, pool, problem.ceiling, blocks[step], belief, cutoff, gain
                )
                if spent > 2 * budget:
                    break
        self.work += spent
        self._prune(cutoff)
        self._certify(gap, cutoff)

    def _stock(self, blocks: Ints, actions: Ints, vectors: Floats, witnesses: Floats) -> None:
        pool, widths = self.pool, self._widths[blocks]
        plans = pool.plans[: len(blocks)]
        plans["block"], plans["action"], plans["first"] = (
            blocks,
            actions,
            np.cumsum(widths) - widths,
        )
        pool.vectors[: len(vectors)], pool.witnesses[: len(vectors)] = vectors, witnesses
        pool.used[:] = len(blocks), len(vectors)
        pool.shelves.clear()
        shelve_all(pool, self._flat)
        self.work += 50_000 + 20 * len(vectors)

    def _prune(self, cutoff: float) -> None:
        """Keep the plans that are best at some witness: their own if possible."""
        pool = self.pool
        best, work = winners(pool, cutoff)
        kept, witnesses = np.unique(best, return_index=True)
        witnesses = np.where(best[kept] == kept, kept, witnesses)
        plans = pool.plans[kept]
        widths = self._widths[plans["block"]]
        self._stock(
            plans["block"],
            plans["action"],
            pool.vectors[ranges(plans["first"], widths)],
            pool.witnesses[ranges(pool.plans["first"][witnesses], widths)],
        )
        self.work += work

    def _certify(self, gap: float, cutoff: float) -> None:
        """Close the pool into a controller, evaluate it, and keep whatever is better."""
        problem, pool = self._problem, self.pool
        plans, size = pool.plans[: pool.used[0]].copy(), pool.used[1]
        blocks, widths = plans["block"], self._widths[plans["block"]]
        moves = blocks * len(problem.ceiling) + plans["action"]
        firsts = np.append(0, np.cumsum(np.diff(self._tables.moves)[moves]))
        sequels = np.empty(firsts[-1], np.int64)
        self.work += wire(self._tables, pool, moves, firsts, cutoff, sequels)
        graph = np.argsort(-blocks, kind="stable"), moves, firsts, plans["first"][sequels]
        places = ranges(self._tables.starts[blocks], widths)
        witnesses, old = pool.witnesses[:size], pool.vectors[:size]

        def at_witnesses(vectors: Floats) -> Floats:
            return np.add.reduceat(vectors * witnesses, plans["first"])

        root = int(np.flatnonzero(blocks == 0)[0])
        if problem.episodic:
            # No residual bounds the error here. But sweeps that start from the value of a plain
            # policy give, at any time, the value of the controller followed by that policy.
            plain = np.argmax([at_witnesses(values[places]) for values in problem.plain], axis=0)
            vectors = problem.plain[np.repeat(plain, widths), places]
            earned = vectors.copy()
            self._evaluate(self._tables, graph, vectors, gap * 1e-4)
            self._evaluate(problem.tables, graph, earned, gap * 1e-4)
        else:
            vectors = old.copy()
            fall = self._evaluate(self._tables, graph, vectors, P.evaltol * gap / problem.memory)
            earned = vectors = np.maximum(vectors - fall * problem.memory, self._floor[places])
        value = float(earned[plans["first"][root]])
        self.last = (value, old[plans["first"][root]])
        if value >= self.best.value:
            self.best = Controller(value, root, blocks, plans["action"], vectors, firsts, sequels)
        better = np.repeat(at_witnesses(vectors - old) > 0, widths)
        self._stock(blocks, plans["action"], np.where(better, vectors, old), witnesses)

    def _evaluate(
        self, tables: Tables, graph: tuple[Ints, Ints, Ints, Ints], vectors: Floats, change: float
    ) -> float:
        """Sweep until the vectors settle. Returns the last sweep's largest fall."""
        for _ in range(_MOST_SWEEPS):
            fall, rise, work = sweep(tables, self.pool, *graph, vectors)
            self.work += 3000 + work
            if max(fall, rise) <= change:
                break
        return fall


def _patient(problem: Problem) -> Tables:
    tables = problem.tables
    return tables._replace(chances=tables.chances * PATIENCE) if problem.episodic else tables

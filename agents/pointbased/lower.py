"""The search for a good policy, whose value is the lower bound."""

from collections.abc import Iterable

import numpy as np

from ...models.arrays import Floats, Ints
from .backups import LONGEST_TRIAL, PLAN, Pool, back_up, simulate
from .controller import Controller, shelve_all, winners, wire
from .problem import PATIENCE, Problem, Tables, ranges
from .shelves import Shelves
from .tune import P

_MOST_SWEEPS = 2000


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
        self.value = float(self.best.vectors[self.best.offsets[self.best.root]])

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
        offsets = np.cumsum(widths) - widths
        return Controller(action * count, blocks, actions, vectors, offsets, sequels, firsts)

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
        problem, pool, controller = self._problem, self.pool, self._close(cutoff)
        vectors, offsets, widths = (
            controller.vectors,
            controller.offsets,
            self._widths[controller.blocks],
        )
        places = ranges(self._tables.starts[controller.blocks], widths)
        witnesses, old = pool.witnesses[: len(vectors)], pool.vectors[: len(vectors)]

        def at_witnesses(values: Floats) -> Floats:
            return np.add.reduceat(values * witnesses, offsets)

        if problem.episodic:
            # No residual bounds the error here. But sweeps that start from the value of a plain
            # policy give, at any time, the value of the controller followed by that policy.
            plain = np.argmax([at_witnesses(values[places]) for values in problem.plain], axis=0)
            vectors[:] = earned = problem.plain[np.repeat(plain, widths), places]
            self._evaluate(controller, self._tables, vectors, gap * 1e-4)
            self._evaluate(controller, problem.tables, earned, gap * 1e-4)
        else:
            fall = self._evaluate(
                controller, self._tables, vectors, P.evaltol * gap / problem.memory
            )
            earned = np.maximum(vectors - fall * problem.memory, self._floor[places], out=vectors)
        self.last = (earned[offsets[controller.root]], old[offsets[controller.root]])
        if earned[offsets[controller.root]] >= self.value:
            self.best, self.value = controller, float(earned[offsets[controller.root]])
        better = np.repeat(at_witnesses(vectors - old) > 0, widths)
        self._stock(
            controller.blocks, controller.actions, np.where(better, vectors, old), witnesses
        )

    def _close(self, cutoff: float) -> Controller:
        """The controller with a node for each plan. Its vectors are still the plans'."""
        pool = self.pool
        plans = pool.plans[: pool.used[0]].copy()
        moves = plans["block"] * len(self._problem.ceiling) + plans["action"]
        firsts = np.append(0, np.cumsum(np.diff(self._tables.moves)[moves]))
        sequels = np.empty(firsts[-1], np.int64)
        self.work += wire(self._tables, pool, moves, firsts, cutoff, sequels)
        root, vectors = int(plans["block"].argmin()), pool.vectors[: pool.used[1]].copy()
        return Controller(
            root, plans["block"], plans["action"], vectors, plans["first"], sequels, firsts
        )

    def _evaluate(
        self, controller: Controller, tables: Tables, vectors: Floats, change: float
    ) -> float:
        """Sweep until the vectors settle. Returns the last sweep's largest fall."""
        sweep = controller.sweeper(self._problem, tables)
        for _ in range(_MOST_SWEEPS):
            fall, rise, work = sweep(vectors, vectors)
            self.work += 3000 + work
            if max(fall, rise) <= change:
                break
        return fall


def _patient(problem: Problem) -> Tables:
    tables = problem.tables
    return tables._replace(chances=tables.chances * PATIENCE) if problem.episodic else tables

"""The search for a good policy, whose value is the lower bound."""

from collections.abc import Iterable

import numpy as np

from ...models.arrays import Floats, Ints
from .backups import LONGEST_TRIAL, PLAN, Pool, back_up, simulate
from .controller import Controller, close, shelve_all
from .problem import CALL, PATIENCE, Problem, Tables, ranges
from .shelves import Shelves

# The share of a turn that goes to hints, and of the episodes that follow the ceiling.
_HINTED, _HOPEFUL = 0.2, 0.3
_STRAYS = (0.03, 0.1, 0.4)
# The share of the gap that may be lost to skipped backups, or to an unfinished evaluation.
_SLACK = 0.01
_MOST_SWEEPS = 2000
_MOST_OVERDRAFT = 8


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
        self.work = self._closing_work = 0.0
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
        firsts = np.cumsum(lengths) - lengths
        offsets = np.cumsum(widths) - widths
        return Controller(action * count, blocks, actions, vectors, offsets, sequels, firsts)

    def improve(self, budget: float, gap: float, hints: Iterable[tuple[int, Floats]]) -> None:
        """Spend about `budget` on backups, at the hinted beliefs and along simulated episodes."""
        problem, began = self._problem, self.work
        # Enough backups to be worth the evaluation that follows them.
        budget = max(budget, min(self._closing_work, _MOST_OVERDRAFT * budget))
        cutoff, gain = problem.cutoff(gap), _SLACK * gap / problem.working_memory

        def back_up_until(share: float, beliefs: Iterable[tuple[int, Floats]]) -> None:
            for block, belief in beliefs:
                work = back_up(
                    self._tables, self.pool, problem.ceiling, block, belief, cutoff, gain
                )
                self.work += CALL + work
                if self.work > began + share * budget:
                    break

        back_up_until(_HINTED, hints)
        while self.work < began + budget:
            back_up_until(2, self._episode(cutoff))
        began = self.work
        self._certify(*self._close(cutoff), gap)
        self._closing_work = self.work - began

    def _episode(self, cutoff: float) -> Iterable[tuple[int, Floats]]:
        """The blocks and beliefs of a simulated episode, from its end back."""
        (blocks, beliefs), rng = self._trial, self._rng
        style = rng.random() < _HOPEFUL, _STRAYS[rng.integers(len(_STRAYS))]
        arrays = self._tables, self.pool, self._problem.ceiling
        length, work = simulate(
            *arrays, *style, rng.random((len(blocks), 2)), cutoff, blocks, beliefs
        )
        self.work += 4 * CALL + work
        return zip(blocks[:length][::-1].tolist(), beliefs[:length][::-1], strict=True)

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
        pool.shelves.clear(np.bincount(blocks) * 3 // 2 + 3)
        shelve_all(pool, self._flat)
        self.work += 50_000 + 20 * len(vectors)

    def _certify(self, controller: Controller, witnesses: Floats, gap: float) -> None:
        """Evaluate a controller made of the pool's plans, and let its nodes replace them."""
        problem = self._problem
        vectors, offsets, blocks = controller.vectors, controller.offsets, controller.blocks
        places = ranges(self._tables.starts[blocks], self._widths[blocks])
        if problem.episodic:
            # No residual bounds the error here. But sweeps that start from the value of a plain
            # policy give, at any time, the value of the controller followed by that policy.
            plain = np.add.reduceat(problem.plain[:, places] * witnesses, offsets, axis=1)
            earned = problem.plain[np.repeat(plain.argmax(axis=0), self._widths[blocks]), places]
            vectors[:] = earned
            self._evaluate(controller, self._tables, vectors, gap * 1e-4)
            self._evaluate(controller, problem.tables, earned, gap * 1e-4)
        else:
            change = 3 * _SLACK * gap / problem.memory
            fall = self._evaluate(controller, self._tables, vectors, change)
            # Lowered by all that further sweeps could take off.
            earned = np.maximum(vectors - fall * problem.memory, self._floor[places], out=vectors)
        if earned[offsets[controller.root]] >= self.value:
            self.best, self.value = controller, float(earned[offsets[controller.root]])
        self._stock(blocks, controller.actions, vectors, witnesses)

    def _close(self, cutoff: float) -> tuple[Controller, Floats]:
        """A controller of the plans that are best at some witness, and all that they lead to.

        Its vectors are still the plans'. Also returns the witnesses at which it was wired.
        """
        pool, actions = self.pool, len(self._problem.ceiling)
        plans = pool.plans[: pool.used[0]]
        moves = plans["block"] * actions + plans["action"]
        lengths = np.diff(self._tables.moves)[moves]
        firsts, sequels = np.cumsum(lengths) - lengths, np.empty(lengths.sum(), np.int64)
        kept, sources, work = close(self._tables, pool, firsts, cutoff, sequels)
        self.work += work
        numbers, lengths = np.cumsum(kept) - 1, lengths[kept]
        blocks, widths = plans["block"][kept], self._widths[plans["block"][kept]]
        controller = Controller(
            int(blocks.argmin()),
            blocks,
            plans["action"][kept],
            pool.vectors[ranges(plans["first"][kept], widths)],
            np.cumsum(widths) - widths,
            numbers[sequels[ranges(firsts[kept], lengths)]],
            np.cumsum(lengths) - lengths,
        )
        return controller, pool.witnesses[ranges(plans["first"][sources[kept]], widths)]

    def _evaluate(
        self, controller: Controller, tables: Tables, vectors: Floats, change: float
    ) -> float:
        """Sweep until the vectors settle. Returns the last sweep's largest fall."""
        sweep = controller.sweeper(self._problem, tables)
        for _ in range(_MOST_SWEEPS):
            fall, rise, work = sweep(vectors, vectors)
            self.work += CALL + work
            if fall <= change and rise <= 4 * change:
                break
        return fall


def _patient(problem: Problem) -> Tables:
    tables = problem.tables
    return tables._replace(chances=tables.chances * PATIENCE) if problem.episodic else tables

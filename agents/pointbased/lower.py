"""The search for a good policy, whose value is the lower bound."""

import itertools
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
_FEWEST_SWEEPS, _STRIDE, _ALIGNED = 20, 5, 0.999
# Evaluating may take this many times the work of the backups.
_EVALUATING = 5


class LowerBound:
    """A pool of plans that grows by backups, and the best controller made from it so far."""

    def __init__(self, problem: Problem, memory: int, seed: int) -> None:
        self._problem, self._tables = problem, _patient(problem)
        self._widths = np.diff(problem.tables.starts)
        self._floor = problem.place_floor
        self._rng = np.random.default_rng(seed)
        widest, size = self._widths.max(), max(memory // 64, 6 * problem.ceiling.size)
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
        self.work, self._begun = 0.0, False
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
        if not self._begun:
            self._begun = True
            self._add_reactive_plans(gap, _EVALUATING * budget)
        problem, began = self._problem, self.work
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
        self._certify(*self._close(cutoff), gap, _EVALUATING * budget)

    def _add_reactive_plans(self, gap: float, budget: float) -> None:
        """Add the controller that trusts the ceiling. Where the state shows, it is optimal."""
        plain, ceiling, widths = self.best, self._problem.ceiling, self._widths[self.best.blocks]
        flat = np.repeat(1 / widths, widths)
        self._stock(plain.blocks, plain.actions, ceiling.ravel(), flat)
        reactive, witnesses = self._close(0.0)
        self._certify(reactive, witnesses, gap, budget)
        self._stock(
            np.append(plain.blocks, reactive.blocks),
            np.append(plain.actions, reactive.actions),
            np.append(plain.vectors, self.pool.vectors[: len(witnesses)]),
            np.append(flat, witnesses),
        )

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

    def _certify(
        self, controller: Controller, witnesses: Floats, gap: float, budget: float
    ) -> None:
        """Evaluate a controller made of the pool's plans, and let its nodes replace them."""
        problem, offsets, blocks = self._problem, controller.offsets, controller.blocks
        places = ranges(self._tables.starts[blocks], self._widths[blocks])
        if problem.episodic:
            # No residual bounds the error here. But sweeps that start from the value of a plain
            # policy give, at any time, the value of the controller followed by that policy.
            plain = np.add.reduceat(problem.plain[:, places] * witnesses, offsets, axis=1)
            earned = problem.plain[np.repeat(plain.argmax(axis=0), self._widths[blocks]), places]
            vectors = controller.vectors
            vectors[:] = earned
            self._evaluate(controller, self._tables, vectors, gap * 1e-4, budget)
            self._evaluate(controller, problem.tables, earned, gap * 1e-4, budget)
        else:
            vectors, change = controller.vectors.copy(), 3 * _SLACK * gap / problem.memory
            fall = self._evaluate(controller, self._tables, vectors, change, budget)
            # Lowered by all that further sweeps could take off. The pool goes on from where they
            # stopped, since it only has to be a good guess.
            earned = controller.vectors
            np.maximum(vectors - fall * problem.memory, self._floor[places], out=earned)
        if earned[offsets[controller.root]] >= self.value:
            self.best, self.value = controller, float(earned[offsets[controller.root]])
        ceiling = problem.ceiling[np.repeat(controller.actions, self._widths[blocks]), places]
        self._stock(blocks, controller.actions, np.minimum(vectors, ceiling), witnesses)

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
        self, controller: Controller, tables: Tables, vectors: Floats, change: float, budget: float
    ) -> float:
        """Sweep until the vectors settle or the budget is spent. Returns the last largest fall."""
        sweep = controller.sweeper(self._problem, tables)
        until, mark, moved = self.work + budget, vectors.copy(), None
        for sweeps in itertools.count(1):
            fall, rise, work = sweep(vectors, vectors)
            self.work += CALL + work
            settled = fall <= change and rise <= 4 * change
            if settled or (sweeps >= _FEWEST_SWEEPS and self.work > until):
                break
            if sweeps % _STRIDE == 0 and not self._problem.episodic:
                moved = _extrapolate(
                    vectors, vectors - mark, moved, self._problem.discount**_STRIDE
                )
                mark = vectors.copy()
        return fall


def _extrapolate(
    vectors: Floats, moved: Floats, before: Floats | None, slowest: float
) -> Floats | None:
    """If two moves in a row point the same way, add the rest of their geometric series (Aitken).

    Returns the move to compare the next one with.
    """
    if before is not None:
        overlap, first, second = np.sum(moved * before), np.sum(before**2), np.sum(moved**2)
        if 0 < overlap < first and overlap**2 > _ALIGNED * first * second:
            ratio = min(overlap / first, slowest)
            vectors += moved * (ratio / (1 - ratio))
            return None
    return moved


def _patient(problem: Problem) -> Tables:
    tables = problem.tables
    return tables._replace(chances=tables.chances * PATIENCE) if problem.episodic else tables

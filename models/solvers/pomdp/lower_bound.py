"""The search for a good policy, whose value is the lower bound.

Each round has three steps:

- Point-based backups add alpha vectors (backups.py).
- The vectors that are best at some witness are linked into a finite-state controller
  (controller.py). The rest are pruned.
- The controller is evaluated. Its value at the start is a lower bound, and its vectors replace the
  alpha set, unless it is clearly worse than the best so far.
"""

import itertools

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.sparse import ranges
from .backups import ALPHA_RECORD, N_VECTORS, AlphaSet, SuggestedBeliefs, improve_alphas
from .controller import Controller, index_alphas, link_controller
from .heuristics import (
    EPISODIC_EVALUATION_GAP_SHARE,
    EVALUATION_GAP_SHARE,
    EVALUATION_WORK_RATIO,
    EXTRAPOLATION_PERIOD,
    LOWER_GAP_SHARE,
    LOWER_ROUND,
    LOWER_ROUND_PER_ENTRY,
    MAX_SAMPLED_STEPS,
    MIN_EVALUATION_SWEEPS,
    MIN_SQUARED_COSINE,
    PYTHON_CALL,
    RISE_TOLERANCE_RATIO,
    SETBACK_GAP_SHARE,
    WIDE_BLOCK,
)
from .problem import NEAR_ONE_DISCOUNT, Problem
from .tables import SolverTables
from .vector_sets import VectorSets


class LowerBound:
    """An alpha set that grows by backups, and the best controller made from it so far.

    `best` is that controller, `value` is what it earns at least, and `work` is the work so far.

    Args:
        problem: the prepared problem.
        n_bytes: the memory that the alpha set may take.
    """

    def __init__(self, problem: Problem, n_bytes: int) -> None:
        self._problem = problem
        self._tables = _search_tables(problem)
        self._widths = problem.widths
        # An entry takes 64 bytes: 8 in a vector, 8 in a witness, 8 in records, and up to 40 in the
        # sets, which leave gaps as they grow. The first vectors must fit in any case.
        widest = self._widths.max()
        size = max(n_bytes // 64, 6 * problem.qmdp.size)
        depth = MAX_SAMPLED_STEPS if widest < WIDE_BLOCK else MAX_SAMPLED_STEPS // 10
        self._uniform_weights = np.ones(widest)
        scratch, next_beliefs, probabilities = problem.allocate_buffers()
        self.alphas = AlphaSet(
            records=np.empty(size // 3, ALPHA_RECORD),
            vectors=np.empty(size),
            witnesses=np.empty(size),
            used=np.zeros(2, np.int64),
            defaults=np.empty(len(self._widths), np.int64),
            sets=VectorSets.empty(self._widths, 4 * size + 8 * len(problem.position_floor)),
            scratch=scratch,
            next_beliefs=next_beliefs,
            probabilities=probabilities,
            successors=np.empty(len(probabilities), np.int64),
            successor_offsets=np.empty(len(probabilities), np.int64),
            vector=np.empty(widest),
            blocks=np.empty(depth, np.int64),
            beliefs=np.empty((depth, widest)),
        )
        self.work = 0.0
        self._rounds = 0
        # The most by which an unfinished evaluation may have overvalued the alpha set.
        self._overvalued_by = 0.0
        self.best = self._blind_controller()
        self.value = self.best.start_value(self.best.vectors)

    def _blind_controller(self) -> Controller:
        """Fill the alpha set with the blind policies, and return them as a controller.

        Node `action * K + block` leads only to nodes of the same action.
        """
        count = len(self._widths)
        actions, blocks = np.divmod(np.arange(self._problem.n_actions * count), count)
        vectors = self._problem.blind[: self._problem.n_actions].ravel()
        widths = self._widths[blocks]
        self._replace_alphas(blocks, actions, vectors, np.repeat(1 / widths, widths))
        links, lengths = self._problem.links_of(blocks, actions)
        successors = np.repeat(actions, lengths) * count + links["target"]
        action = int(self._problem.blind[: self._problem.n_actions, 0].argmax())
        firsts = np.cumsum(lengths) - lengths
        offsets = np.cumsum(widths) - widths
        return Controller(action * count, blocks, actions, vectors, offsets, successors, firsts)

    def improve(self, budget: float, gap: float, suggested: SuggestedBeliefs) -> None:
        """Run one round.

        Args:
            budget: the work to spend on backups. Evaluation comes on top of it.
            gap: the present gap between the bounds at the start.
            suggested: the beliefs to back up at first.
        """
        if not self._rounds:
            self._add_qmdp_controller(gap, EVALUATION_WORK_RATIO * budget)
        problem = self._problem
        key = np.uint64(self._rounds)
        self._rounds += 1
        # The gap grows with the effective horizon, but what one backup can gain does not.
        steps = problem.tolerance_horizon if problem.episodic else problem.effective_horizon
        cutoff = problem.cutoff(gap)
        min_gain = LOWER_GAP_SHARE * gap / steps
        arrays = self._tables, self.alphas, problem.qmdp, suggested
        self.work += PYTHON_CALL + improve_alphas(*arrays, key, cutoff, min_gain, budget)
        controller, witnesses = self._build_controller(cutoff)
        self._evaluate_and_adopt(controller, witnesses, gap, EVALUATION_WORK_RATIO * budget)

    def _add_qmdp_controller(self, gap: float, budget: float) -> None:
        """Add a controller that is greedy for the QMDP bound. It is optimal if the state shows."""
        blind = self.best
        qmdp = self._problem.qmdp
        widths = self._widths[self.best.blocks]
        uniform_beliefs = np.repeat(1 / widths, widths)
        self._replace_alphas(blind.blocks, blind.actions, qmdp.ravel(), uniform_beliefs)
        greedy, witnesses = self._build_controller(0.0)
        self._evaluate_and_adopt(greedy, witnesses, gap, budget)
        self._replace_alphas(
            np.append(blind.blocks, greedy.blocks),
            np.append(blind.actions, greedy.actions),
            np.append(blind.vectors, self.alphas.vectors[: len(witnesses)]),
            np.append(uniform_beliefs, witnesses),
        )

    def _replace_alphas(
        self, blocks: Ints, actions: Ints, vectors: Floats, witnesses: Floats
    ) -> None:
        """Fill the alpha set anew with `vectors`, their `witnesses`, `blocks` and `actions`."""
        alphas = self.alphas
        widths = self._widths[blocks]
        records = alphas.records[: len(blocks)]
        records["block"] = blocks
        records["action"] = actions
        records["first"] = np.cumsum(widths) - widths
        alphas.vectors[: len(vectors)] = vectors
        alphas.witnesses[: len(vectors)] = witnesses
        alphas.used[:] = len(blocks), len(vectors)
        # Leave each set room to grow by half before it has to move.
        alphas.sets.clear(np.bincount(blocks) * 3 // 2 + 3)
        index_alphas(alphas, self._uniform_weights)
        self.work += LOWER_ROUND + LOWER_ROUND_PER_ENTRY * len(vectors)

    def _evaluate_and_adopt(
        self, controller: Controller, witnesses: Floats, gap: float, budget: float
    ) -> None:
        """Evaluate a controller, keep it if it is the best, and make its vectors the alpha set.

        Args:
            controller: the controller. Its vectors are overwritten with values that it surely
                earns.
            witnesses: its nodes' witnesses, laid out like its vectors.
            gap: the present gap between the bounds at the start.
            budget: the work to spend on each evaluation.
        """
        problem = self._problem
        blocks = controller.blocks
        positions = problem.positions_of(blocks)
        if problem.episodic:
            # No residual bounds the error here. But sweeps that start from the value of a blind
            # policy give, at any time, the value of the controller followed by that policy.
            # Each node starts from the one that is best at its witness.
            weighted = problem.blind[:, positions] * witnesses
            blind = np.add.reduceat(weighted, controller.offsets, axis=1)
            earned = problem.blind[np.repeat(blind.argmax(axis=0), self._widths[blocks]), positions]
            vectors = controller.vectors
            vectors[:] = earned
            tolerance = gap * EPISODIC_EVALUATION_GAP_SHARE
            # The search goes on from slightly discounted values. The bound uses the true ones.
            self._evaluate(controller, self._tables, vectors, tolerance, budget)
            self._evaluate(controller, problem.tables, earned, tolerance, budget)
        else:
            vectors = controller.vectors.copy()
            tolerance = EVALUATION_GAP_SHARE * gap / problem.effective_horizon
            fall = self._evaluate(controller, self._tables, vectors, tolerance, budget)
            # Further sweeps could take off at most the last fall times the effective horizon. The
            # bound allows for that. The alpha set does not, since it only has to be a good guess.
            floor = problem.position_floor[positions]
            earned = np.maximum(vectors - fall * problem.effective_horizon, floor)
            setback = self.value - controller.start_value(vectors)
            if self._rounds and setback > SETBACK_GAP_SHARE * gap:
                # Linking can close a bad cycle, which costs dearly at a discount near 1. The search
                # then goes on from the backed-up vectors, lowered so that none is overvalued.
                vectors = np.maximum(controller.vectors - self._overvalued_by, floor)
                self._overvalued_by = 0.0
            else:
                self._overvalued_by = fall * problem.effective_horizon
            controller.vectors[:] = earned
        if (value := controller.start_value(earned)) >= self.value:
            self.best = controller
            self.value = value
        qmdp = problem.qmdp[np.repeat(controller.actions, self._widths[blocks]), positions]
        self._replace_alphas(blocks, controller.actions, np.minimum(vectors, qmdp), witnesses)

    def _build_controller(self, cutoff: float) -> tuple[Controller, Floats]:
        """Link the vectors that are best at some witness, and all that they lead to.

        Returns:
            The controller, whose vectors are not yet evaluated, and its nodes' witnesses.
        """
        alphas = self.alphas
        actions = self._problem.n_actions
        records = alphas.records[: alphas.used[N_VECTORS]]
        block_actions = records["block"] * actions + records["action"]
        lengths = np.diff(self._tables.link_starts)[block_actions]
        firsts = np.cumsum(lengths) - lengths
        successors = np.empty(lengths.sum(), np.int64)
        witness_ids, stack = np.full((2, len(records)), -1)
        self.work += link_controller(
            self._tables, alphas, cutoff, firsts, successors, witness_ids, stack
        )
        kept = witness_ids >= 0
        node_ids = np.cumsum(kept) - 1
        lengths = lengths[kept]
        blocks = records["block"][kept]
        widths = self._widths[blocks]
        controller = Controller(
            int(blocks.argmin()),
            blocks,
            records["action"][kept],
            alphas.vectors[ranges(records["first"][kept], widths)],
            np.cumsum(widths) - widths,
            node_ids[successors[ranges(firsts[kept], lengths)]],
            np.cumsum(lengths) - lengths,
        )
        return controller, alphas.witnesses[ranges(records["first"][witness_ids[kept]], widths)]

    def _evaluate(
        self,
        controller: Controller,
        tables: SolverTables,
        vectors: Floats,
        tolerance: float,
        budget: float,
    ) -> float:
        """Evaluate a controller by Gauss-Seidel sweeps, until they settle or the budget is spent.

        Args:
            controller: the finite-state controller.
            tables: the model's tables.
            vectors: the first guess, which is updated in place.
            tolerance: the largest fall in a sweep at which the vectors have settled.
            budget: the work to spend.

        Returns:
            The largest fall in the last sweep.
        """
        sweep = controller.evaluation_sweep(self._problem, tables)
        until = self.work + budget
        checkpoint = vectors.copy()
        change = None
        for sweeps in itertools.count(1):
            fall, rise, work = sweep(vectors, vectors)
            self.work += PYTHON_CALL + work
            settled = fall <= tolerance and rise <= RISE_TOLERANCE_RATIO * tolerance
            if settled or (sweeps >= MIN_EVALUATION_SWEEPS and self.work > until):
                break
            if sweeps % EXTRAPOLATION_PERIOD == 0 and not self._problem.episodic:
                change = _extrapolate(
                    vectors,
                    vectors - checkpoint,
                    change,
                    self._problem.discount**EXTRAPOLATION_PERIOD,
                )
                checkpoint = vectors.copy()
        return fall


def _extrapolate(
    vectors: Floats, change: Floats, previous: Floats | None, max_ratio: float
) -> Floats | None:
    """If two changes in a row are parallel, add the rest of their geometric series (Aitken).

    Args:
        vectors: the vectors, which are updated in place.
        change: how they changed over the last few sweeps.
        previous: the change before that, if it can be compared.
        max_ratio: the largest ratio that the series can have, given the discount.

    Returns:
        The change to compare the next one with, or None after an extrapolation.
    """
    if previous is not None:
        overlap = np.sum(change * previous)
        previous_square = np.sum(previous**2)
        parallel = overlap**2 > MIN_SQUARED_COSINE * previous_square * np.sum(change**2)
        if parallel and 0 < overlap < previous_square:
            ratio = min(overlap / previous_square, max_ratio)
            vectors += change * (ratio / (1 - ratio))
            return None
    return change


def _search_tables(problem: Problem) -> SolverTables:
    """Return the tables for backups: the problem's own, but slightly discounted if episodic."""
    tables = problem.tables
    if not problem.episodic:
        return tables
    discounted = tables.transitions.values * NEAR_ONE_DISCOUNT
    return tables._replace(transitions=tables.transitions._replace(values=discounted))

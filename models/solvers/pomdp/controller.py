"""From alpha vectors to a finite-state controller, whose value is the lower bound.

An alpha vector is the value of a conditional plan whose successors may have been pruned since, so
acting on the pruned set need not earn it. Each vector therefore becomes a node of a controller. It
keeps its action, and each observation leads to the vector that is now best after its witness.
Evaluating the controller gives vectors that are really earned, and often better ones. This is the
idea of point-based policy iteration (Ji, Parr, Li et al., 2007).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.kernels import kernel
from .backups import N_VECTORS, AlphaSet, choose_successors
from .bellman import backup_vector
from .problem import Problem
from .tables import SolverTables, count_links
from .vector_sets import append_vector, best_vector

_SweepResult = tuple[float, float, float]


@dataclass(frozen=True)
class Controller:
    """A finite-state controller of N nodes.

    Attributes:
        root: the node in block 0, which starts the episode.
        blocks: (N,) each node's block.
        actions: (N,) each node's action.
        vectors: the nodes' alpha vectors, end to end.
        offsets: (N,) where each node's vector begins.
        successors: the next node after each link of each node, end to end.
        firsts: (N,) where each node's successors begin.
    """

    root: int
    blocks: Ints
    actions: Ints
    vectors: Floats
    offsets: Ints
    successors: Ints
    firsts: Ints

    def evaluation_sweep(
        self, problem: Problem, tables: SolverTables
    ) -> Callable[[Floats, Floats], _SweepResult]:
        """Prepare iterative policy evaluation.

        Args:
            problem: the prepared problem.
            tables: the problem's tables, or a copy with another discount.

        Returns:
            A function of the old and the new vectors that makes one sweep. It returns the largest
            fall of any entry, the largest rise, and the work done.
        """
        block_actions = self.blocks * problem.n_actions + self.actions
        # Later blocks first: with a horizon, one sweep in place is then exact.
        order = np.argsort(-self.blocks, kind="stable")
        schedule = np.column_stack([block_actions, self.offsets, self.firsts])[order]
        successor_offsets = self.offsets[self.successors]
        scratch = np.zeros(len(tables.rewards))
        out = np.empty(problem.widths.max())
        return lambda old, new: _evaluate_once(
            tables, schedule, successor_offsets, old, new, scratch, out
        )

    def finite_horizon_vectors(
        self, problem: Problem, terminal_values: Floats | float = 0.0
    ) -> Iterator[Floats]:
        """Compute the exact values of following the controller for 1, 2, 3 and more steps.

        Args:
            problem: a problem with no horizon of its own.
            terminal_values: what is earned after the last step, laid out like `vectors`.

        Yields:
            The nodes' vectors, in memory that is used again. The root's first step only draws the
            start, so its entry is the return of one step fewer.
        """
        sweep = self.evaluation_sweep(problem, problem.tables)
        old, new = np.full((2, len(self.vectors)), terminal_values)
        while True:
            sweep(old, new)
            yield new
            old, new = new, old

    def start_value(self, vectors: Floats) -> float:
        """Return the root's entry of some `vectors` of the nodes: the return from the start."""
        return float(vectors[self.offsets[self.root]])


@kernel(allocates=False)
def index_alphas(alphas: AlphaSet, uniform_weights: Floats) -> None:
    """Fill the empty `alphas.sets` from the records, and choose each block's default vector.

    Args:
        alphas: the alpha set.
        uniform_weights: ones, as many as the widest block has states. The default is the vector
            with the largest sum.
    """
    for vector_id in range(alphas.used[N_VECTORS]):
        record = alphas.records[vector_id]
        append_vector(alphas.sets, record["block"], alphas.vectors[record["first"] :], vector_id)
    for block in range(len(alphas.defaults)):
        alphas.defaults[block] = best_vector(alphas.sets, block, uniform_weights, 0.0)[0]


@kernel(allocates=False)
def link_controller(
    tables: SolverTables,
    alphas: AlphaSet,
    cutoff: float,
    firsts: Ints,
    successors: Ints,
    witness_ids: Ints,
    stack: Ints,
) -> float:
    """Keep the vectors that are best at some witness, and all that they lead to.

    Args:
        tables: the model's tables.
        alphas: the alpha set.
        cutoff: the probability below which a state is overlooked in choosing among vectors.
        firsts: (N,) where each of the N vectors' successors begin.
        successors: receives the ids of each kept vector's successors.
        witness_ids: (N,) all -1. Each kept vector's entry receives the id of the vector whose
            witness it now has, which is its own if it is still the best there.
        stack: (N,) working space.

    Returns:
        The work done.
    """
    count = alphas.used[N_VECTORS]
    height = 0
    work = 0.0
    for vector_id in range(count):
        record = alphas.records[vector_id]
        witness = alphas.witnesses[record["first"] :]
        best, _, extra_work = best_vector(alphas.sets, record["block"], witness, cutoff)
        if witness_ids[best] < 0:
            witness_ids[best] = vector_id
            stack[height] = best
            height += 1
        elif best == vector_id:
            witness_ids[best] = vector_id
        work += extra_work
    while height:
        height -= 1
        vector_id = stack[height]
        record = alphas.records[vector_id]
        block_action = record["block"] * tables.rewards.shape[1] + record["action"]
        witness = alphas.witnesses[alphas.records[witness_ids[vector_id]]["first"] :]
        chosen = successors[firsts[vector_id] :]
        work += choose_successors(tables, alphas, block_action, witness, cutoff, chosen)[1]
        for successor in chosen[: count_links(tables, block_action)]:
            if witness_ids[successor] < 0:
                witness_ids[successor] = successor
                stack[height] = successor
                height += 1
    return work


@kernel(allocates=False)
def _evaluate_once(
    tables: SolverTables,
    schedule: Ints,
    successor_offsets: Ints,
    old: Floats,
    new: Floats,
    scratch: Floats,
    out: Floats,
) -> _SweepResult:
    """Back up every node's vector once.

    Args:
        tables: the model's tables.
        schedule: (N, 3) in the order of updating: each node's block_action, where its vector
            begins, and where its successors begin.
        successor_offsets: where the vector of each successor begins.
        old: the vectors to read.
        new: the vectors to write. If it is `old`, the sweep is Gauss-Seidel.
        scratch: (S + 1,) working space, all zero before and after the call.
        out: working space for one vector.

    Returns:
        The largest fall of any entry, the largest rise, and the work done.
    """
    fall = rise = work = 0.0
    for node in range(len(schedule)):
        block_action = schedule[node, 0]
        first = schedule[node, 1]
        block = block_action // tables.rewards.shape[1]
        work += backup_vector(
            tables, block_action, old, successor_offsets[schedule[node, 2] :], scratch, out
        )
        before = old[first:]
        after = new[first:]
        for i in range(tables.block_starts[block + 1] - tables.block_starts[block]):
            fall, rise = max(fall, before[i] - out[i]), max(rise, out[i] - before[i])
            after[i] = out[i]
    return fall, rise, work

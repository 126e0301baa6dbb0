"""From a pool of plans to a finite-state controller, whose value is the lower bound.

A pool's vectors are values of plans whose sequels may have been pruned since, so acting on the
pool need not earn them. Each plan therefore becomes a node of a controller: it keeps its action,
and each observation leads to the best plan that is still there. Evaluating that closed graph gives
vectors that are really earned, and often better ones, as in policy iteration.
"""

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.kernels import kernel
from .backups import Pool, choose_sequels
from .problem import Tables, look_back
from .shelves import best_vector, shelve


@kernel
def winners(pool: Pool, cutoff: float) -> tuple[Ints, float]:
    """The plan that is best at each plan's witness, and the work done."""
    best, work = np.empty(pool.used[0], np.int64), 0.0
    for number in range(len(best)):
        plan = pool.plans[number]
        witness = pool.witnesses[plan["first"] :]
        best[number], _, effort = best_vector(pool.shelves, plan["block"], witness, cutoff)
        work += effort
    return best, work


@kernel
def shelve_all(pool: Pool, flat: Floats) -> None:
    """Fill the empty shelves, and take each block's best plan at the `flat` belief as its default."""
    for number in range(pool.used[0]):
        plan = pool.plans[number]
        shelve(pool.shelves, plan["block"], pool.vectors[plan["first"] :], number)
    for block in range(len(pool.defaults)):
        pool.defaults[block] = best_vector(pool.shelves, block, flat, 0.0)[0]


@kernel
def wire(
    tables: Tables, pool: Pool, moves: Ints, firsts: Ints, cutoff: float, sequels: Ints
) -> float:
    """Fill in each node's successors, from `sequels[firsts[node]]` on. Returns the work done."""
    work = 0.0
    for node in range(len(moves)):
        witness, chosen = pool.witnesses[pool.plans[node]["first"] :], sequels[firsts[node] :]
        work += choose_sequels(tables, pool, moves[node], witness, cutoff, chosen)[1]
    return work


@kernel
def sweep(
    tables: Tables,
    pool: Pool,
    nodes: Ints,
    moves: Ints,
    firsts: Ints,
    following: Ints,
    values: Floats,
) -> tuple[float, float, float]:
    """Update each node's vector in place. Returns the largest fall, the largest rise, the work."""
    fall = rise = work = 0.0
    for node in nodes:
        work += look_back(
            tables, moves[node], values, following[firsts[node] :], pool.spread, pool.vector
        )
        plan = pool.plans[node]
        vector = values[plan["first"] :]
        for i in range(pool.shelves.spans[plan["block"]]["width"]):
            fall, rise = (
                max(fall, vector[i] - pool.vector[i]),
                max(rise, pool.vector[i] - vector[i]),
            )
            vector[i] = pool.vector[i]
    return fall, rise, work

"""Point-based backups, and the simulated episodes that choose where to make them.

A value vector gives the return of some plan from each state of a block. A backup at a belief
builds the best plan that takes one action and then, for each observation, follows a known plan.
"""

from typing import NamedTuple

import numpy as np

from ...models.arrays import Array, Floats, Ints
from ...models.kernels import inner_kernel, kernel
from .problem import Tables, look_ahead, look_back
from .shelves import Shelves, best_vector, shelve

# `first` is where the plan's vector, and the belief for which it was made, begin.
PLAN = np.dtype([(name, "i8") for name in ("block", "action", "first")])
LONGEST_TRIAL = 500


class Pool(NamedTuple):
    """The plans found so far, with a shelf for each block, and working space.

    Attributes:
        used: (2,) how many plans there are, and how many numbers their vectors take.
        defaults: (K,) the plan that follows an observation that the belief rules out.
    """

    plans: Array
    vectors: Floats
    witnesses: Floats
    used: Ints
    defaults: Ints
    shelves: Shelves
    spread: Floats
    children: Floats
    masses: Floats
    following: Ints
    vector: Floats


@inner_kernel
def choose_sequels(
    tables: Tables, pool: Pool, move: int, belief: Floats, cutoff: float, chosen: Ints
) -> tuple[float, float]:
    """Find the best plan after each link of a move. Returns the move's value, and the work."""
    value, work = look_ahead(tables, move, belief, pool.spread, pool.children, pool.masses)
    for k in range(tables.moves[move + 1] - tables.moves[move]):
        link, mass = tables.links[tables.moves[move] + k], pool.masses[k]
        if mass > 0:
            child = pool.children[link["child"] :]
            chosen[k], worth, effort = best_vector(pool.shelves, link["target"], child, cutoff)
            value += mass * worth
            work += effort
        else:
            chosen[k] = pool.defaults[link["target"]]
    return value, work


@kernel
def back_up(
    tables: Tables,
    pool: Pool,
    ceiling: Floats,
    block: int,
    belief: Floats,
    cutoff: float,
    gain: float,
) -> float:
    """Add the best plan for a belief, if it gains enough. Returns the work done."""
    actions, start = len(ceiling), tables.starts[block]
    width = tables.starts[block + 1] - start
    _, best, work = best_vector(pool.shelves, block, belief, cutoff)
    best, taken = best + gain, -1
    for action in range(actions):
        hope = 0.0
        for i in range(width):
            hope += belief[i] * ceiling[action, start + i]
        work += width
        if hope > best:
            move = block * actions + action
            value, effort = choose_sequels(tables, pool, move, belief, cutoff, pool.following[0])
            work += effort
            if value > best:
                best, taken = value, action
                for k in range(tables.moves[move + 1] - tables.moves[move]):
                    pool.following[1, k] = pool.plans[pool.following[0, k]]["first"]
    number, first = pool.used[0], pool.used[1]
    if taken < 0 or number == len(pool.plans) or first + width > len(pool.vectors):
        return work
    move = block * actions + taken
    work += look_back(tables, move, pool.vectors, pool.following[1], pool.spread, pool.vector)
    if shelve(pool.shelves, block, pool.vector, number):
        plan = pool.plans[number]
        plan["block"], plan["action"], plan["first"] = block, taken, first
        for i in range(width):
            pool.vectors[first + i], pool.witnesses[first + i] = pool.vector[i], belief[i]
        pool.used[0], pool.used[1] = number + 1, first + width
    return float(work + 6 * width)


@kernel
def simulate(
    tables: Tables,
    pool: Pool,
    ceiling: Floats,
    hopeful: bool,
    stray: float,
    uniforms: Floats,
    cutoff: float,
    blocks: Ints,
    beliefs: Floats,
) -> tuple[int, float]:
    """Fill in the blocks and beliefs of one episode. Returns its length, and the work done.

    It follows the best plans, or if `hopeful` the ceiling, but with chance `stray` neither. The
    mass that a step loses is the chance of stopping, so beliefs come up as often as they matter.
    """
    actions, work = len(ceiling), 0.0
    blocks[0], beliefs[0, 0] = 0, 1.0
    for step in range(len(blocks) - 1):
        block, belief, start = blocks[step], beliefs[step], tables.starts[blocks[step]]
        action = int(uniforms[step, 0] / stray * actions)
        if action >= actions and hopeful:
            best = -np.inf
            for candidate in range(actions):
                hope = 0.0
                for i in range(tables.starts[block + 1] - start):
                    hope += belief[i] * ceiling[candidate, start + i]
                if hope > best:
                    action, best = candidate, hope
        elif action >= actions:
            number, _, effort = best_vector(pool.shelves, block, belief, cutoff)
            action = pool.plans[number]["action"]
            work += effort
        move = block * actions + action
        work += look_ahead(tables, move, belief, pool.spread, pool.children, pool.masses)[1]
        k, count, rest = 0, tables.moves[move + 1] - tables.moves[move], uniforms[step, 1]
        while k < count and rest >= pool.masses[k]:
            rest -= pool.masses[k]
            k += 1
        if k == count:
            return step + 1, work
        link = tables.links[tables.moves[move] + k]
        blocks[step + 1] = link["target"]
        for i in range(pool.shelves.spans[link["target"]]["width"]):
            beliefs[step + 1, i] = pool.children[link["child"] + i]
    return len(blocks), work

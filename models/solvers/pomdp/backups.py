"""Point-based backups, and the simulated episodes that choose where to make them.

A backup at a belief builds the best alpha vector that takes one action and then, after each
observation, follows a known vector (Pineau, Gordon and Thrun, 2003). Unlike PBVI, we keep no fixed
set of beliefs. They are sampled afresh along episodes, or suggested by the upper bound.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.draws import Key, derive, uniform
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from .bellman import backup_vector, copy_belief, successor_beliefs
from .heuristics import (
    INNER_LOOP,
    MAX_BACKUP_OVERRUN,
    QMDP_EPISODE_SHARE,
    RANDOM_ACTION_RATES,
    SUGGESTED_BACKUP_SHARE,
)
from .tables import SolverTables, count_links
from .vector_sets import VectorSets, append_vector, best_vector

# An alpha vector's block and action. `first` is where its entries, and its witness, begin.
ALPHA_RECORD = np.dtype([(name, "i8") for name in ("block", "action", "first")])


# The entries of `AlphaSet.used`.
N_VECTORS, N_VECTOR_ENTRIES = range(2)


class AlphaSet(NamedTuple):
    """The alpha vectors found so far, and working space for backups.

    Attributes:
        records: an `ALPHA_RECORD` for each vector. A vector's id is its index here.
        vectors: the vectors' entries, end to end.
        witnesses: the belief for which each was made, laid out likewise.
        used: (2,) how many vectors there are, and how many entries they take.
        defaults: (K,) for each block, the vector that follows an observation that the belief rules
            out.
        sets: the same vectors again, with a set for each block, for fast scoring.
        scratch, next_beliefs, probabilities: the buffers of `successor_beliefs`.
        successors: the best vector after each link of the action that a backup is trying.
        successor_offsets: where those of the best action so far begin in `vectors`.
        vector: the vector that a backup is building.
        blocks, beliefs: those of each step of the latest simulated episode.
    """

    records: Array
    vectors: Floats
    witnesses: Floats
    used: Ints
    defaults: Ints
    sets: VectorSets
    scratch: Floats
    next_beliefs: Floats
    probabilities: Floats
    successors: Ints
    successor_offsets: Ints
    vector: Floats
    blocks: Ints
    beliefs: Floats


class SuggestedBeliefs(NamedTuple):
    """Beliefs at which the upper bound suggests backups, in order.

    Attributes:
        blocks: the block of each.
        firsts: where each begins in `beliefs`, or ~i for a corner.
        beliefs: their entries.
    """

    blocks: Ints
    firsts: Ints
    beliefs: Floats


@kernel(allocates=False)
def improve_alphas(
    tables: SolverTables,
    alphas: AlphaSet,
    qmdp: Floats,
    suggested: SuggestedBeliefs,
    key: Key,
    cutoff: float,
    min_gain: float,
    budget: float,
) -> float:
    """Back up at the suggested beliefs, then along sampled episodes, each from its end.

    Args:
        tables: the model's tables.
        alphas: the alpha set.
        qmdp: (A, P) the QMDP bound.
        suggested: where to back up first.
        key: the key of the random draws.
        cutoff: the probability below which a state is overlooked in choosing among vectors.
        min_gain: the least improvement at its belief for which a vector is added.
        budget: the work to spend.

    Returns:
        The work done.
    """
    work = 0.0
    n_suggested = 0
    episodes = 0
    while work < budget:
        if n_suggested < len(suggested.blocks) and work < SUGGESTED_BACKUP_SHARE * budget:
            alphas.blocks[0] = suggested.blocks[n_suggested]
            length = 1
            width = alphas.sets.layouts[alphas.blocks[0]]["width"]
            copy_belief(suggested.beliefs, suggested.firsts[n_suggested], width, alphas.beliefs[0])
            n_suggested += 1
        else:
            length, extra_work = _sample_beliefs(
                tables, alphas, qmdp, derive(key, episodes), cutoff
            )
            work = work + extra_work
            episodes += 1
        while length and work < MAX_BACKUP_OVERRUN * budget:
            length -= 1
            block = alphas.blocks[length]
            belief = alphas.beliefs[length]
            work += _back_up(tables, alphas, qmdp, block, belief, cutoff, min_gain)
    return work


@inline_kernel
def choose_successors(
    tables: SolverTables,
    alphas: AlphaSet,
    block_action: int,
    belief: Floats,
    cutoff: float,
    chosen: Ints,
) -> tuple[float, float]:
    """Look one step ahead: find the best alpha vector after each observation of an action.

    Args:
        tables: the model's tables.
        alphas: the alpha set.
        block_action: `block * A + action`.
        belief: (W,) a belief over the block's states.
        cutoff: the probability below which a state is overlooked in choosing among vectors.
        chosen: receives a vector's id for each link.

    Returns:
        The action's value at the belief if those vectors follow, and the work done.
    """
    value, work = successor_beliefs(
        tables, block_action, belief, alphas.scratch, alphas.next_beliefs, alphas.probabilities
    )
    for k in range(count_links(tables, block_action)):
        link = tables.links[tables.link_starts[block_action] + k]
        probability = alphas.probabilities[k]
        if probability > 0:
            next_belief = alphas.next_beliefs[link["next_belief"] :]
            chosen[k], next_value, extra_work = best_vector(
                alphas.sets, link["target"], next_belief, cutoff
            )
            value += probability * next_value
            work += extra_work
        else:
            chosen[k] = alphas.defaults[link["target"]]
    return value, work


@inline_kernel
def _back_up(
    tables: SolverTables,
    alphas: AlphaSet,
    qmdp: Floats,
    block: int,
    belief: Floats,
    cutoff: float,
    min_gain: float,
) -> float:
    """Make a point-based backup, skipping actions whose QMDP bound shows that they cannot win.

    Args:
        tables: the model's tables.
        alphas: the alpha set.
        qmdp: (A, P) the QMDP bound.
        block: the number of the block.
        belief: (W,) a belief over the block's states.
        cutoff: the probability below which a state is overlooked in choosing among vectors.
        min_gain: the least improvement at the belief for which the new vector is added.

    Returns:
        The work done.
    """
    actions = len(qmdp)
    width = alphas.sets.layouts[block]["width"]
    _, best, work = best_vector(alphas.sets, block, belief, cutoff)
    best += min_gain
    best_action = -1
    for action in range(actions):
        work += INNER_LOOP + width
        if _qmdp_value(tables, qmdp[action], block, belief) > best:
            block_action = block * actions + action
            value, extra_work = choose_successors(
                tables, alphas, block_action, belief, cutoff, alphas.successors
            )
            work += extra_work
            if value > best:
                best, best_action = value, action
                for k in range(count_links(tables, block_action)):
                    alphas.successor_offsets[k] = alphas.records[alphas.successors[k]]["first"]
    vector_id = alphas.used[N_VECTORS]
    first = alphas.used[N_VECTOR_ENTRIES]
    if best_action < 0 or vector_id == len(alphas.records) or first + width > len(alphas.vectors):
        return work
    block_action = block * actions + best_action
    work += backup_vector(
        tables,
        block_action,
        alphas.vectors,
        alphas.successor_offsets,
        alphas.scratch,
        alphas.vector,
    )
    if append_vector(alphas.sets, block, alphas.vector, vector_id):
        record = alphas.records[vector_id]
        record["block"] = block
        record["action"] = best_action
        record["first"] = first
        for i in range(width):
            alphas.vectors[first + i] = alphas.vector[i]
            alphas.witnesses[first + i] = belief[i]
        alphas.used[N_VECTORS] = vector_id + 1
        alphas.used[N_VECTOR_ENTRIES] = first + width
    # The vector is stored twice, and its witness once.
    return float(work + 3 * width)


@inner_kernel
def _qmdp_value(tables: SolverTables, qmdp: Floats, block: int, belief: Floats) -> float:
    """Return an action's QMDP bound at a `belief` in a `block` of `tables`, from its row `qmdp`."""
    bound = 0.0
    values = qmdp[tables.block_starts[block] : tables.block_starts[block + 1]]
    for i in range(len(values)):
        bound += belief[i] * values[i]
    return bound


@inline_kernel
def _sample_beliefs(
    tables: SolverTables, alphas: AlphaSet, qmdp: Floats, key: Key, cutoff: float
) -> tuple[int, float]:
    """Simulate one episode, and put its blocks and beliefs in `alphas`.

    It is epsilon-greedy with respect to either the alpha vectors or the QMDP bound. Each step stops
    with probability 1 - discount, so beliefs come up in proportion to their discounted visits.

    Args:
        tables: the model's tables.
        alphas: the alpha set.
        qmdp: (A, P) the QMDP bound.
        key: the key of the random draws.
        cutoff: the probability below which a state is overlooked in choosing among vectors.

    Returns:
        The episode's length, and the work done.
    """
    actions = len(qmdp)
    work = 0.0
    blocks = alphas.blocks
    beliefs = alphas.beliefs
    follows_qmdp = uniform(key) < QMDP_EPISODE_SHARE
    epsilon = RANDOM_ACTION_RATES[
        int(uniform(derive(key, 2 * len(blocks))) * len(RANDOM_ACTION_RATES))
    ]
    blocks[0] = 0
    beliefs[0, 0] = 1.0
    for step in range(len(blocks) - 1):
        block = blocks[step]
        belief = beliefs[step]
        # One draw decides both whether to explore and how: it is a valid action with
        # probability `epsilon`.
        action = int(uniform(derive(key, 2 * step)) / epsilon * actions)
        if action >= actions and follows_qmdp:
            action, best = 0, -np.inf
            for candidate in range(actions):
                bound = _qmdp_value(tables, qmdp[candidate], block, belief)
                if bound > best:
                    action, best = candidate, bound
        elif action >= actions:
            vector_id, _, extra_work = best_vector(alphas.sets, block, belief, cutoff)
            action = alphas.records[vector_id]["action"]
            work += extra_work
        block_action = block * actions + action
        work += successor_beliefs(
            tables, block_action, belief, alphas.scratch, alphas.next_beliefs, alphas.probabilities
        )[1]
        k = 0
        count = count_links(tables, block_action)
        draw = uniform(derive(key, 2 * step + 1))
        while k < count and draw >= alphas.probabilities[k]:
            draw -= alphas.probabilities[k]
            k += 1
        if k == count:
            return step + 1, work
        link = tables.links[tables.link_starts[block_action] + k]
        blocks[step + 1] = link["target"]
        width = alphas.sets.layouts[link["target"]]["width"]
        copy_belief(alphas.next_beliefs, link["next_belief"], width, beliefs[step + 1])
    return len(blocks), work

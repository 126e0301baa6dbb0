"""The Viterbi algorithm, compiled. The conventions are those of `forward_backward.py`.

A state's score is the log probability of the best path to it, together with the evidence so far.
Of paths that tie, each state keeps the one from the lowest state.
"""

import numpy as np

from ..numerics import simd
from ..numerics.arrays import Bools, Floats, Ints
from ..numerics.kernels import inline_kernel, kernel
from ..numerics.simd import DOUBLE_WIDTH, fill
from ..simulator import START
from .exact_kernels import (
    Workspace,
    entries_of,
    find_likelihoods,
    list_above,
    read_row,
    workspace_in,
)
from .tables import Emissions, Transitions


@kernel(allocates=False)
def viterbi(
    transitions: Transitions,
    emissions: Emissions,
    memory: Floats,
    actions: Ints,
    observations: Ints,
    ended: Bools,
    predecessors: Ints,
    paths: Ints,
) -> bool:
    """Find the jointly most probable states of some episodes.

    Args:
        transitions, emissions: the model, in logarithms.
        memory, actions, observations, ended: as for `forward`.
        predecessors: (T + 1, S), room for the state before each one on the best path to it.
        paths: (E, T + 1), for the result.

    Returns:
        Whether all the evidence is possible. If not, the paths mean nothing.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    scores, arrivals, logs, _ = work
    count, steps = observations.shape
    for episode in range(count):
        for t in range(steps):
            action = actions[episode, np.uint64(t - 1)] if t else START
            ends = ended[episode] & (t == steps - 1)
            observation = observations[episode, t]
            find_likelihoods(transitions, emissions, action, observation, ends, True, logs)
            if t == 0:
                read_row(transitions.start, 0, n_states, arrivals)
            elif len(transitions.blocks):
                _dense_arrivals(transitions.blocks, action, work, predecessors, t)
            else:
                _sparse_arrivals(transitions, action, work, predecessors, t)
            for place in range(0, n_states, DOUBLE_WIDTH):
                simd.keep_rolled()
                score = simd.add(simd.load(arrivals, place), simd.load(logs, place))
                simd.store(scores, place, score)
        best = 0
        for state in range(n_states):
            simd.keep_rolled()
            best = state if scores[state] > scores[best] else best
        if scores[best] == -np.inf:
            return False
        for t in range(steps - 1, 0, -1):
            simd.keep_rolled()
            paths[episode, t] = best
            best = predecessors[t, np.uint64(best)]
        paths[episode, 0] = best
    return True


@inline_kernel
def _dense_arrivals(
    blocks: Floats, action: int, work: Workspace, predecessors: Ints, t: int
) -> None:
    """Find each state's best predecessor at step t, and its score before that step's evidence."""
    scores, arrivals, _, _ = work
    n_states = predecessors.shape[1]
    for place in range(0, n_states, DOUBLE_WIDTH):
        first = (action * len(scores) + place) * n_states
        best = simd.splat_double(-np.inf)
        origin = best_origin = simd.splat_double(0.0)
        for state in range(n_states):
            simd.keep_rolled()
            moves = simd.load(blocks, first + state * DOUBLE_WIDTH)
            score = simd.add(simd.splat_from(scores, state), moves)
            best_origin = simd.where_greater(score, best, origin, best_origin)
            best = simd.where_greater(best, score, best, score)
            origin = simd.add(origin, simd.splat_double(1.0))
        simd.store(arrivals, place, best)
        simd.store_before(predecessors, t * n_states + place, (t + 1) * n_states, best_origin)


@inline_kernel
def _sparse_arrivals(
    transitions: Transitions, action: int, work: Workspace, predecessors: Ints, t: int
) -> None:
    """Do what `_dense_arrivals` does, from the states that are still possible."""
    scores, arrivals, _, possible = work
    _, columns, log_probabilities = transitions.rows
    origins = predecessors[t]
    fill(arrivals, -np.inf)
    for i in range(list_above(scores, -np.inf, possible)):
        state = possible[i]
        so_far = scores[np.uint64(state)]
        first, stop = entries_of(transitions, state, action)
        for entry in range(first, stop):
            simd.keep_rolled()
            reached = columns[entry]
            score, best, origin = (
                so_far + log_probabilities[entry],
                arrivals[reached],
                origins[reached],
            )
            # Arithmetic in place of a branch, which would be mispredicted half of the time.
            origins[reached] = origin + (score > best) * (state - origin)
            arrivals[reached] = max(best, score)

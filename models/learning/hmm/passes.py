"""The compiled forward and backward passes. `forward_backward.py` gives the method and notation.

The SIMD functions `load`, `store`, `splat_from` and `accumulate` index an array as if it were flat.
A *block* is the `WIDTH` states that one SIMD vector holds.
"""

import math

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from ...numerics.simd import (
    WIDTH,
    accumulate,
    add,
    keep_rolled,
    load,
    multiply,
    multiply_add,
    splat,
    splat_from,
    store,
    total,
)

N_STREAMS = 4
"""How many streams take turns. It is enough to hide the latency of a row's arithmetic."""
_FLOAT32_TURNS = 1024
"""After so many turns, the float32 sums for the transitions are carried over into float64."""
_MIN_LIKELIHOOD_PRODUCT = 1e-250
"""A running product of likelihoods is moved into a logarithm before it can underflow."""


@inner_kernel
def _predict_block(beliefs: Array, belief: int, weights: Array, entry: int, n_states: int) -> Array:
    """Return one block of a belief times a transition matrix.

    Args:
        beliefs, belief: an array, and the flat index at which the belief begins in it.
        weights, entry: the stacked weights, and the flat index of the block in the matrix's row 0.
        n_states: S.
    """
    width = weights.shape[1]
    # Two separate sums halve the wait for each addition.
    even = splat(0)
    odd = splat(0)
    last = belief + n_states - 1
    while belief < last:
        keep_rolled()
        even = multiply_add(splat_from(beliefs, belief), load(weights, entry), even)
        odd = multiply_add(splat_from(beliefs, belief + 1), load(weights, entry + width), odd)
        belief += 2
        entry += 2 * width
    if belief == last:
        even = multiply_add(splat_from(beliefs, belief), load(weights, entry), even)
    return add(even, odd)


@inline_kernel
def _slot(cuts: Ints, stream: int, t: int) -> int:
    """Return the workspace's row for row `t` of a `stream` within `cuts`. Each has one to spare."""
    return int(t - cuts[0] + stream)


@inline_kernel
def _starts(
    matrix: int, vector: int, n_states: int, matrix_rows: int, width: int
) -> tuple[int, int]:
    """Return where a transition `matrix` and an emission `vector` begin in the flat weights.

    `n_states`, `matrix_rows` and `width` are S, M * S and W.
    """
    return matrix * n_states * width, (matrix_rows + vector) * width


@inner_kernel
def _longest_stream(cuts: Ints) -> int:
    longest = 0
    for stream in range(N_STREAMS):
        if cuts[stream + 1] - cuts[stream] > longest:
            longest = cuts[stream + 1] - cuts[stream]
    return longest


@inner_kernel
def _forward(
    transition_of: Ints,
    emission_of: Ints,
    weights: Array,
    cuts: Ints,
    beliefs: Array,
    scales: Array,
    n_states: int,
    matrix_rows: int,
) -> float:
    """Filter one segment, and return the log of its total weight.

    Args:
        transition_of, emission_of: (N,), as in `RowSequence`.
        weights: (M * S + Y, W).
        cuts: (streams + 1,): the bounds of the segment's streams.
        beliefs: (slots, W): receives the belief before each row in its slot, and the belief after
            it in the next. These are the scaled forward variables, alpha.
        scales: (slots,): receives 1 / the likelihood of each row given those before it.
        n_states, matrix_rows: S and M * S.
    """
    width = weights.shape[1]
    product = np.float64(1)
    log_total = 0.0
    # A stream begins with an episode, so any belief will do before it.
    for stream in range(N_STREAMS):
        for state in range(width):
            keep_rolled()
            beliefs[_slot(cuts, stream, cuts[stream]), state] = state == 0
    for turn in range(_longest_stream(cuts)):
        for stream in range(N_STREAMS):
            t = cuts[stream] + turn
            if t >= cuts[stream + 1]:
                continue
            slot = _slot(cuts, stream, t)
            matrix, emission = _starts(
                transition_of[t], emission_of[t], n_states, matrix_rows, width
            )
            after = (slot + 1) * width
            mass = splat(0)
            for block in range(0, width, WIDTH):
                predicted = _predict_block(beliefs, slot * width, weights, matrix + block, n_states)
                joint = multiply(predicted, load(weights, emission + block))
                store(beliefs, after + block, joint)
                mass = add(mass, joint)
            likelihood = total(mass)
            scales[slot] = scale = np.float32(1) / likelihood
            for block in range(after, after + width, WIDTH):
                keep_rolled()
                store(beliefs, block, multiply(load(beliefs, block), splat(scale)))
            product *= likelihood
            if product < _MIN_LIKELIHOOD_PRODUCT:
                log_total += math.log(product)
                product = np.float64(1)
    return log_total + math.log(product)


@inner_kernel
def _backward(
    transition_of: Ints,
    emission_of: Ints,
    weights: Array,
    cuts: Ints,
    beliefs: Array,
    scales: Array,
    messages: Array,
    transposed: Array,
    pair_sums: Array,
    totals: Floats,
    n_states: int,
) -> None:
    """Run the backward pass over one segment, and add its expected counts to `totals`.

    Args:
        transition_of, emission_of, weights, cuts, beliefs, scales, n_states: as `_forward` left
            them.
        messages: (2 * streams, W): for each stream, the scaled backward variable beta, and then
            beta times the row's scaled emission likelihood.
        transposed: (M * S, W): each transition matrix, transposed.
        pair_sums: (M * S, W): zeros before and after. It gathers the transition counts but for
            their common factor, the transition weight.
        totals: (M * S + Y, W): the stacked counts, with each transition matrix transposed.
    """
    width = weights.shape[1]
    matrix_rows = len(transposed)
    for entry in range(0, messages.size, WIDTH):
        keep_rolled()
        store(messages, entry, splat(1))
    for turn in range(_longest_stream(cuts) - 1, -1, -1):
        for stream in range(N_STREAMS):
            t = cuts[stream] + turn
            if t >= cuts[stream + 1]:
                continue
            slot = _slot(cuts, stream, t)
            matrix, emission = _starts(
                transition_of[t], emission_of[t], n_states, matrix_rows, width
            )
            beta = 2 * stream * width
            for block in range(0, width, WIDTH):
                keep_rolled()
                future = load(messages, beta + block)
                posterior = multiply(load(beliefs, (slot + 1) * width + block), future)
                accumulate(totals, emission + block, posterior)
                likelihood = multiply(load(weights, emission + block), splat_from(scales, slot))
                store(messages, beta + width + block, multiply(future, likelihood))
            for block in range(0, width, WIDTH):
                before = load(beliefs, slot * width + block)
                message = splat(0)
                entry = matrix + block
                for reached in range(beta + width, beta + width + n_states):
                    keep_rolled()
                    arriving = splat_from(messages, reached)
                    message = multiply_add(arriving, load(transposed, entry), message)
                    store(pair_sums, entry, multiply_add(arriving, before, load(pair_sums, entry)))
                    entry += width
                store(messages, beta + block, message)
        if turn % _FLOAT32_TURNS == 0:
            for entry in range(0, pair_sums.size, WIDTH):
                keep_rolled()
                accumulate(totals, entry, multiply(load(pair_sums, entry), load(transposed, entry)))
                store(pair_sums, entry, splat(0))


@kernel(allocates=False)
def count_expected(
    counts: Floats,
    transition_of: Ints,
    emission_of: Ints,
    weights: Array,
    segments: Ints,
    beliefs: Array,
    scales: Array,
    messages: Array,
    transposed: Array,
    pair_sums: Array,
    totals: Floats,
) -> float:
    """Fill the stacked `counts` for some `segments`, and return the log of their total weight.

    `_forward` and `_backward` explain `transition_of`, `emission_of`, `weights`, `beliefs`,
    `scales`, `messages`, `transposed`, `pair_sums` and `totals`, which is zero before and after.
    """
    n_states = counts.shape[1]
    matrix_rows = len(transposed)
    for row in range(matrix_rows):
        left = row % n_states
        for reached in range(n_states):
            keep_rolled()
            transposed[row - left + reached, left] = weights[row, reached]
    log_total = 0.0
    for segment in range(len(segments)):
        cuts = segments[segment]
        log_total += _forward(
            transition_of, emission_of, weights, cuts, beliefs, scales, n_states, matrix_rows
        )
        _backward(
            transition_of,
            emission_of,
            weights,
            cuts,
            beliefs,
            scales,
            messages,
            transposed,
            pair_sums,
            totals,
            n_states,
        )
    for row in range(len(counts)):
        left = row % n_states
        for state in range(n_states):
            keep_rolled()
            cell = (row - left + state, left) if row < matrix_rows else (row, state)
            counts[row, state] = totals[cell]
            totals[cell] = 0.0
    return log_total


@kernel(allocates=False)
def sample_backward(
    path: Ints,
    uniforms: Floats,
    n_states: int,
    matrix_rows: int,
    transition_of: Ints,
    emission_of: Ints,
    weights: Array,
    segments: Ints,
    beliefs: Array,
    scales: Array,
) -> None:
    """Fill the (N,) `path` in some `segments` by forward filtering and backward sampling.

    Each row uses one of the (N,) `uniforms`. `_forward` explains `n_states`, `matrix_rows`,
    `transition_of`, `emission_of`, `weights`, `beliefs` and `scales`.
    """
    for segment in range(len(segments)):
        cuts = segments[segment]
        _forward(transition_of, emission_of, weights, cuts, beliefs, scales, n_states, matrix_rows)
        for stream in range(N_STREAMS):
            for t in range(cuts[stream + 1] - 1, cuts[stream] - 1, -1):
                # The belief after row t is overwritten by the cumulative weights of its states.
                slot = _slot(cuts, stream, t) + 1
                mass = np.float32(0)
                for state in range(n_states):
                    keep_rolled()
                    weight = beliefs[slot, state]
                    if t + 1 < cuts[stream + 1]:
                        weight *= weights[transition_of[t + 1] * n_states + state, path[t + 1]]
                    beliefs[slot, state] = mass = mass + weight
                path[t] = 0
                while path[t] < n_states - 1 and beliefs[slot, path[t]] <= uniforms[t] * mass:
                    path[t] += 1

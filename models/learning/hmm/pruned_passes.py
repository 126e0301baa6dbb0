"""The compiled forward and backward passes for a model with hundreds of states.

The exact passes of `passes.py` cost S * S for each row. But in a large model a belief is nearly
always concentrated on a few states. So each pass here carries on only the states whose probability
is over `MIN_KEPT_PROBABILITY`, as a beam search does, and a row costs S times their number.

The two passes are pruned independently, and each gives a little of the pruned probability back to
all the states. So a transition that the model nearly rules out is still counted where the past
points to one of its ends and the future to the other, and EM can revive it.

Shapes: S states, padded to a width W, G groups of tied actions, and B rows in a block. The SIMD
functions index an array as if it were flat. `outputs.py` explains the rows and their cells.
"""

import math
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inner_kernel, kernel
from ...numerics.simd import (
    WIDTH,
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
from .forward_backward import aligned_zeros
from .outputs import OutputRows
from .tuning import (
    BLOCK_ROWS,
    MAX_MERGE_RATIO,
    MIN_KEPT_PROBABILITY,
    MIN_MERGED_PROBABILITY,
    RESTORED_FRACTION,
)

_STRIDE = 2 * WIDTH
"""A product with a matrix fills so many states at a time, and W is a multiple of this."""
_TINY = 1e-15
"""This is added to each probability, so that products stay within the normal range of float32."""
_ONE = np.float32(1)
"""A plain 1 would turn float32 arithmetic into float64."""


class PaddedTables(NamedTuple):
    """A model's probabilities or their counts, in float32, with zeros past the last state.

    Attributes:
        starts: (2, W): the state of a block's first row, after a reset and within an episode.
        transitions: (G, S, W).
        outputs: (cells + 1, W). The last cell is that of a missing value.
    """

    starts: Array
    transitions: Array
    outputs: Array


class BlockWorkspace(NamedTuple):
    """The memory for the passes over one block.

    Attributes:
        predicted, filtered: (B, W): the belief before and after each row's outputs.
        kept: (B + 1, S + 1): the states that each row's belief carries on, and `n_kept`, (B,),
            their number. The backward pass uses the last row.
        future: (W,): the likelihood of the outputs from the present row on, scaled to a sum of 1.
        posterior: (W,): the probability of each state at that row, given the whole block.
        vector: (W,): room for one more vector.
    """

    predicted: Array
    filtered: Array
    kept: Array
    n_kept: Ints
    future: Array
    posterior: Array
    vector: Array

    @classmethod
    def of(cls, n_states: int) -> "BlockWorkspace":
        """Return a workspace for `n_states` states."""
        predicted, filtered = padded_zeros((2, BLOCK_ROWS, n_states))
        kept = np.zeros((BLOCK_ROWS + 1, n_states + 1), np.uint32)
        n_kept = np.zeros(BLOCK_ROWS, np.int64)
        return cls(predicted, filtered, kept, n_kept, *padded_zeros((3, n_states)))


def padded_zeros(shape: tuple[int, ...]) -> Array:
    """Return float32 zeros of a `shape` whose last axis, the states, is widened to W."""
    width = math.ceil(shape[-1] / _STRIDE) * _STRIDE
    return aligned_zeros(math.prod(shape[:-1]), width).reshape(*shape[:-1], width)


@inner_kernel
def _condition(prior: Array, outputs: Array, cells: Ints, posterior: Array) -> float:
    """Fill `posterior` with `prior` times the `cells` of `outputs`, and return their likelihood."""
    width = len(prior)
    source = prior
    scale = _ONE
    likelihood = 1.0
    for output in range(len(cells)):
        mass = splat(0)
        for block in range(0, width, WIDTH):
            keep_rolled()
            weight = multiply(load(outputs, cells[output] * width + block), splat(scale))
            joint = multiply_add(load(source, block), weight, splat(_TINY))
            store(posterior, block, joint)
            mass = add(mass, joint)
        source = posterior
        scale = _ONE / total(mass)
        likelihood *= total(mass)
    for block in range(0, width, WIDTH):
        keep_rolled()
        store(posterior, block, multiply(load(posterior, block), splat(scale)))
    return likelihood


@inner_kernel
def _prune(scores: Array, n_states: int, kept: Array) -> int:
    """List in `kept` those of the `n_states` with high enough `scores`, and return their number."""
    least = np.float32(MIN_KEPT_PROBABILITY)
    n_kept = 0
    for block in range(0, n_states, WIDTH):
        if total(load(scores, block)) > least:
            for state in range(block, min(block + WIDTH, n_states)):
                kept[n_kept] = state
                n_kept += int(scores[state] > least)
    return n_kept


@inner_kernel
def _propagate(vector: Array, kept: Array, n_kept: int, matrix: Array, product: Array) -> None:
    """Fill `product` with `vector` times the (S, W) `matrix`, over the first `n_kept` of `kept`."""
    n_states, width = matrix.shape
    pruned = _ONE
    for index in range(n_kept):
        keep_rolled()
        pruned -= vector[kept[index]]
    restored = splat(max(float(pruned), 0.0) * RESTORED_FRACTION / n_states + _TINY)
    for block in range(0, width, _STRIDE):
        low = high = restored
        for index in range(n_kept):
            keep_rolled()
            weight = splat_from(vector, kept[index])
            entry = kept[index] * width + block
            low = multiply_add(weight, load(matrix, entry), low)
            high = multiply_add(weight, load(matrix, entry + WIDTH), high)
        store(product, block, low)
        store(product, block + WIDTH, high)


@inner_kernel
def _forward(
    rows: OutputRows, first: int, end: int, model: PaddedTables, work: BlockWorkspace
) -> float:
    """Filter the `rows` from `first` to `end` under a `model`, into `work`.

    Returns:
        Their log-likelihood.
    """
    n_states = model.transitions.shape[1]
    log_likelihood = 0.0
    for slot in range(end - first):
        group = rows.inputs[first + slot]
        predicted = work.predicted[slot]
        if slot:
            matrix = model.transitions[group]
            before = slot - 1
            _propagate(
                work.filtered[before], work.kept[before], work.n_kept[before], matrix, predicted
            )
        else:
            for state in range(len(predicted)):
                keep_rolled()
                predicted[state] = model.starts[int(group >= 0), state]
        filtered = work.filtered[slot]
        likelihood = _condition(predicted, model.outputs, rows.cells[first + slot], filtered)
        log_likelihood += math.log(likelihood)
        work.n_kept[slot] = _prune(filtered, n_states, work.kept[slot])
    return log_likelihood


@inner_kernel
def _add_scaled(vector: Array, scale: np.float32, sums: Array) -> None:
    """Add `vector` times `scale` to `sums`."""
    for block in range(0, len(vector), WIDTH):
        keep_rolled()
        store(sums, block, multiply_add(load(vector, block), splat(scale), load(sums, block)))


@kernel(allocates=False, reorder_sums=True)
def count_expected(
    rows: OutputRows,
    blocks: Ints,
    model: PaddedTables,
    transposed: Array,
    work: BlockWorkspace,
    counts: PaddedTables,
    visits: Array,
    merge_gains: Array,
) -> float:
    """Run both passes over some blocks.

    Args:
        rows: the data.
        blocks: (blocks, 2): the first row of each block, and the row after its last.
        model: the probabilities.
        transposed: (G, S, W): its transitions, by the state reached and then the state left.
        work: the workspace.
        counts: the expected counts are added to these. Those of the transitions still have to be
            multiplied by their probabilities.
        visits, merge_gains: as for `_add_merge_gains`. If `merge_gains` is empty, that is skipped.

    Returns:
        The log-likelihood of the blocks.
    """
    n_states, width = model.transitions.shape[1:]
    log_likelihood = 0.0
    for index in range(len(blocks)):
        first, end = blocks[index, 0], blocks[index, 1]
        log_likelihood += _forward(rows, first, end, model, work)
        for state in range(width):
            work.vector[state] = state < n_states
        for slot in range(end - first - 1, -1, -1):
            group = rows.inputs[first + slot]
            cells = rows.cells[first + slot]
            _condition(work.vector, model.outputs, cells, work.future)
            mass = np.float32(0)
            for state in range(width):
                mass += work.predicted[slot, state] * work.future[state]
            scale = _ONE / mass
            for state in range(width):
                work.posterior[state] = work.predicted[slot, state] * work.future[state] * scale
            for output in range(len(cells)):
                _add_scaled(work.posterior, _ONE, counts.outputs[cells[output]])
            if len(merge_gains):
                _add_merge_gains(work, slot, scale, visits, merge_gains)
            if slot == 0:
                _add_scaled(work.posterior, _ONE, counts.starts[int(group >= 0)])
                continue
            for place in range(work.n_kept[slot - 1]):
                left = work.kept[slot - 1, place]
                weight = work.filtered[slot - 1, left] * scale
                _add_scaled(work.future, weight, counts.transitions[group, left])
            # A state is carried back if the future alone, or the whole block, speaks for it.
            _add_scaled(work.future, _ONE, work.posterior)
            n_kept = _prune(work.posterior, n_states, work.kept[-1])
            _propagate(work.future, work.kept[-1], n_kept, transposed[group], work.vector)
    return log_likelihood


@inner_kernel
def _add_merge_gains(
    work: BlockWorkspace, slot: int, scale: np.float32, visits: Array, gains: Array
) -> None:
    """Add what one row's log-likelihood would gain if two states were merged at that row alone.

    The merged state is reached whenever either is, and its future is their mean, weighted by their
    visits. Only pairs in which one state is probable can change anything.

    Args:
        work: holds the row's vectors.
        slot: the row's place in its block.
        scale: 1 over the product of the row's predicted belief and its future.
        visits: (W,): positive numbers, in proportion to the visits of the states.
        gains: (S, W): the gain of a pair is the sum of its two entries.
    """
    predicted = work.predicted[slot]
    future = work.future
    is_probable = work.vector
    for state in range(len(predicted)):
        probability = max(work.filtered[slot, state], work.posterior[state])
        is_probable[state] = probability > np.float32(MIN_MERGED_PROBABILITY)
    for one in range(len(gains)):
        if not is_probable[one]:
            continue
        row = gains[one]
        reached, ahead, visited = predicted[one], future[one], visits[one]
        for other in range(len(row)):
            moved = (reached * visits[other] - predicted[other] * visited) / (
                visited + visits[other]
            )
            ratio = max(_ONE + moved * (future[other] - ahead) * scale, np.float32(0))
            ratio = min(ratio, np.float32(MAX_MERGE_RATIO))
            # Borchardt's approximation to the logarithm runs in vector registers, and stays finite.
            log = np.float32(6) * (ratio - _ONE) / (ratio + _ONE + np.float32(4) * np.sqrt(ratio))
            row[other] += log * (_ONE - np.float32(0.5) * is_probable[other])


@kernel(allocates=False)
def sample_path(
    rows: OutputRows,
    model: PaddedTables,
    transposed: Array,
    work: BlockWorkspace,
    uniforms: Floats,
    path: Ints,
) -> None:
    """Fill the (N,) `path` by forward filtering and backward sampling, with the (N,) `uniforms`.

    `rows`, `model`, `transposed` and `work` are as for `count_expected`.
    """
    n_states = model.transitions.shape[1]
    for index in range(len(rows.blocks)):
        first, end = rows.blocks[index, 0], rows.blocks[index, 1]
        _forward(rows, first, end, model, work)
        for t in range(end - 1, first - 1, -1):
            mass = np.float32(0)
            for state in range(n_states):
                keep_rolled()
                weight = work.filtered[t - first, state]
                if t + 1 < end:
                    weight *= transposed[rows.inputs[t + 1], path[t + 1], state]
                work.vector[state] = mass = mass + weight
            path[t] = 0
            while path[t] < n_states - 1 and work.vector[path[t]] <= uniforms[t] * mass:
                path[t] += 1

"""Kernels that count a family, plus each of many candidate parents, and score the counts.

A family's cell is one state of each parent and of the child. Small families are counted with one
bit per row: a cell is the AND of its states' bit sets, and its count is the number of ones. Large
families, and weighted rows, are counted row by row.
"""

import math
from typing import Any

import numpy as np
from numba.extending import intrinsic

from ..arrays import Array, Floats, Ints
from ..kernels import kernel, lean_kernel

# Rows are taken in blocks of this many 64-bit words, so that the bit sets stay in the cache.
_BLOCK_WORDS = 256
_LOG_ROOT_TAU = math.log(math.tau) / 2


def bit_sets(columns: Array, sizes: Ints) -> Array:
    """(blocks, all states, words): for each state of each variable, a bit for each row."""
    blocks = max(1, -(-columns.shape[1] // (64 * _BLOCK_WORDS)))
    words = 32 * -(-columns.shape[1] // (64 * 32 * blocks))
    packed = np.zeros((sizes.sum(), blocks * words * 8), np.uint8)
    slot = 0
    for column, size in zip(columns, sizes.tolist(), strict=True):
        bits = np.packbits(column == np.arange(size, dtype=column.dtype)[:, None], axis=1)
        packed[slot : slot + size, : bits.shape[1]] = bits
        slot += size
    return np.ascontiguousarray(packed.view(np.uint64).reshape(slot, blocks, words).swapaxes(0, 1))


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@kernel
def score_by_bits(
    bits: Array,
    first_slots: Ints,
    family: Ints,
    candidates: Ints,
    weight: float,
    sample_size: float,
) -> Floats:
    """The fit of `family` (parents, then child) with each candidate as one more parent.

    The bit sets of variable v are `first_slots[v]:first_slots[v + 1]`. Every row counts `weight`.
    """
    cells = 1
    for member in family:
        cells *= first_slots[member + 1] - first_slots[member]
    counts, rows = np.zeros((cells, bits.shape[1])), np.empty(bits.shape[2], np.uint64)
    for block in range(len(bits)):
        _count_block(bits[block], first_slots, family, candidates, weight, rows, counts)
    fits, states = np.empty(len(candidates)), first_slots[family[-1] + 1] - first_slots[family[-1]]
    for place in range(len(candidates)):
        start, end = first_slots[candidates[place]], first_slots[candidates[place] + 1]
        fits[place] = _fit(counts, start, end, states, sample_size)
    return fits


@lean_kernel
def _count_block(
    block: Array,
    first_slots: Ints,
    family: Ints,
    candidates: Ints,
    weight: float,
    rows: Array,
    counts: Floats,
) -> None:
    for cell in range(len(counts)):
        total = _select_rows(block, first_slots, family, cell, rows)
        if total == 0:
            continue
        for candidate in candidates:
            left, last = total, first_slots[candidate + 1] - 1
            for slot in range(first_slots[candidate], last):
                if left == 0:
                    break
                state, both = block[slot], np.uint64(0)
                for word in range(len(rows)):
                    both += _ones(rows[word] & state[word])
                counts[cell, slot] += np.int64(both) * weight
                left -= int(np.int64(both))
            counts[cell, last] += left * weight


@lean_kernel
def _select_rows(block: Array, first_slots: Ints, family: Ints, cell: int, rows: Array) -> int:
    """Set `rows` to the bit set of one cell, and return its count."""
    for word in range(len(rows)):
        rows[word] = ~np.uint64(0)
    total = np.uint64(0)
    for place in range(len(family) - 1, -1, -1):
        first = first_slots[family[place]]
        cell, code = divmod(cell, first_slots[family[place] + 1] - first)
        state, total = block[first + code], np.uint64(0)
        for word in range(len(rows)):
            rows[word] &= state[word]
            total += _ones(rows[word])
        if total == 0:
            break
    return int(np.int64(total))


@kernel
def score_by_rows(
    columns: Array,
    sizes: Ints,
    family: Ints,
    candidates: Ints,
    weights: Floats,
    sample_size: float,
) -> Floats:
    """`score_by_bits` from `columns`, (variables, rows), with a weight for each row."""
    cells, cell_of_row = 1, np.zeros(len(weights), np.uint32)
    for member in family:
        cells *= sizes[member]
        for row in range(len(weights)):
            cell_of_row[row] = cell_of_row[row] * sizes[member] + columns[member, row]
    fits = np.empty(len(candidates))
    for place in range(len(candidates)):
        column, size = columns[candidates[place]], sizes[candidates[place]]
        counts = np.zeros((cells, size))
        for row in range(len(weights)):
            counts[cell_of_row[row], np.uint16(column[row])] += weights[row]
        fits[place] = _fit(counts, 0, size, sizes[family[-1]], sample_size)
    return fits


@lean_kernel
def _fit(counts: Floats, start: int, end: int, states: int, sample_size: float) -> float:
    """The BDeu log marginal likelihood or, if `sample_size` is 0, the maximum log-likelihood.

    Rows of `counts` are the family's cells, and columns `start:end` the candidate's states.
    """
    prior = sample_size / (len(counts) * (end - start))
    fit, shifts, cells, rows = 0.0, 1.0, 0, 0
    for first in range(0, len(counts), states):
        for column in range(start, end):
            total = 0.0
            for cell in range(first, first + states):
                count = counts[cell, column]
                if count > 0:
                    term, shift = _term(count, prior)
                    fit, shifts, total, cells = fit + term, shifts / shift, total + count, cells + 1
                    if not 1e-100 < shifts < 1e100:
                        fit, shifts = fit + math.log(shifts), 1.0
            if total > 0:
                term, shift = _term(total, prior * states)
                fit, shifts, rows = fit - term, shifts * shift, rows + 1
    if prior:
        fit += math.log(shifts) + rows * math.lgamma(prior * states) - cells * math.lgamma(prior)
    return fit


@lean_kernel
def _term(count: float, prior: float) -> tuple[float, float]:
    """One count's share of a fit, as t and s in t - ln s: n ln n, or else ln Gamma(n + prior).

    `math.lgamma` would take most of a search's time. Stirling's series, moved up by six so that it
    is good to 1e-9, takes one logarithm, because the caller multiplies the shifts s together.
    """
    if not prior:
        return count * math.log(count), 1.0
    x = count + prior
    z, pair = x + 6, x * (x + 5)
    inverse = 1 / z
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 * (1 / 1260)))
    return (z - 0.5) * math.log(z) - z + _LOG_ROOT_TAU + series, pair * (pair + 4) * (pair + 6)

"""The forward-backward algorithm, over all episodes as one chain.

Row t of the data has a *move* m and a *symbol* y, and a path of hidden states has the weight

    product over t of  moves[m_t][s_(t-1), s_t] * symbols[y_t][s_t].

The move that begins an episode has equal rows, so nothing crosses it and episodes need no other
marker. What the matrices mean is the caller's business.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats, Ints
from ..kernels import kernel, lean_kernel
from ..threads import in_threads
from .lanes import WIDTH, add, load, multiply, multiply_add, splat, store, total

FLOOR = 1e-9
"""The least weight of a move: products of a few of these stay within float32's normal range."""
STRETCH = 4096
"""The most rows whose counts are added up in float32."""
_SHARE = 10


class Chain(NamedTuple):
    """The move and symbol of each row, and the bounds of stretches that each begin an episode.

    A stretch of about `STRETCH` rows stays in the cache.
    """

    moves: Ints
    symbols: Ints
    bounds: Ints


class Weights(NamedTuple):
    """(M, S, S) for the moves and (Y, S) for the symbols: probabilities, or expected counts."""

    moves: Floats
    symbols: Floats


def expected_counts(chain: Chain, weights: Weights) -> tuple[Weights, float]:
    """How often each entry of the weights was used, and the log weight of all paths together."""
    size = weights.symbols.shape[1]
    moves, symbols = _padded(weights.moves), _padded(weights.symbols)
    tables = moves, _padded(weights.moves.transpose(0, 2, 1)), symbols

    def count(bounds: Ints) -> tuple[Floats, Floats, float]:
        counts = np.zeros(weights.moves.shape), np.zeros(weights.symbols.shape)
        room = *_workspace(bounds, size), _aligned(moves.shape), _aligned(symbols.shape)
        return *counts, _count(chain.moves, chain.symbols, bounds, *tables, *room, *counts)

    # The shares do not depend on the number of threads, so neither do the sums.
    firsts = range(0, len(chain.bounds) - 1, _SHARE)
    shares = in_threads(count, [chain.bounds[first : first + _SHARE + 1] for first in firsts])
    move_sums, symbol_counts, log_total = (reduce(np.add, n) for n in zip(*shares, strict=True))
    return Weights(move_sums * weights.moves, symbol_counts), log_total


def sample_path(chain: Chain, weights: Weights, rng: np.random.Generator) -> Ints:
    """One path of states, drawn in proportion to its weight."""
    path, size = np.empty(len(chain.moves), np.int64), weights.symbols.shape[1]
    padded = _padded(weights.moves), _padded(weights.symbols)
    _sample(*chain, *padded, *_workspace(chain.bounds, size), rng.random(len(path)), path)
    return path


def _aligned(shape: tuple[int, ...]) -> Array:
    """Zeros, with the last axis widened to whole vectors that each lie in one cache line."""
    shape = (*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH)
    spacious = np.zeros(np.prod(shape) + WIDTH, np.float32)
    first = -spacious.ctypes.data // 4 % WIDTH
    return spacious[first : first - WIDTH].reshape(shape)


def _padded(table: Floats) -> Array:
    padded = _aligned(table.shape)
    padded[..., : table.shape[-1]] = table
    return padded


def _workspace(bounds: Ints, size: int) -> tuple[Array, Array]:
    """Room for a stretch's beliefs, with two spare rows at the end, and for their scales."""
    longest = int(np.diff(bounds).max())
    return _aligned((longest + 3, size)), np.empty(longest, np.float32)


@lean_kernel
def _mix(vectors: Array, row: int, matrices: Array, matrix: int, block: int) -> Array:
    """One block of `vectors[row] @ matrices[matrix]`. Two sums halve the wait for each addition."""
    size, width = matrices.shape[1], matrices.shape[2]
    place, even, odd = matrix * size * width + block, splat(0), splat(0)
    for pair in range(size // 2):
        even = multiply_add(splat(vectors[row, 2 * pair]), load(matrices, place), even)
        odd = multiply_add(splat(vectors[row, 2 * pair + 1]), load(matrices, place + width), odd)
        place += 2 * width
    if size % 2:
        even = multiply_add(splat(vectors[row, size - 1]), load(matrices, place), even)
    return add(even, odd)  # type: ignore[no-any-return]


@lean_kernel
def _forward(
    moved: Ints, seen: Ints, moves: Array, symbols: Array, beliefs: Array, scales: Array
) -> float:
    """Fill `beliefs[t + 1]` for each row t, and return the stretch's log weight."""
    width, product, log_total = beliefs.shape[1], 1.0, 0.0
    beliefs[0, 0] = 1.0
    for t in range(len(moved)):
        mass, after = splat(0), (t + 1) * width
        for block in range(0, width, WIDTH):
            predicted = _mix(beliefs, t, moves, moved[t], block)
            joint = multiply(predicted, load(symbols, seen[t] * width + block))
            store(beliefs, after + block, joint)
            mass = add(mass, joint)
        evidence = total(mass)
        scales[t] = np.float32(1) / evidence
        for block in range(after, after + width, WIDTH):
            store(beliefs, block, multiply(load(beliefs, block), splat(scales[t])))
        product *= evidence
        if product < 1e-250:
            log_total, product = log_total + np.log(product), 1.0
    return float(log_total + np.log(product))


@lean_kernel
def _backward(
    moved: Ints,
    seen: Ints,
    reverse: Array,
    symbols: Array,
    beliefs: Array,
    scales: Array,
    move_sums: Array,
    symbol_sums: Array,
    last: int,
) -> None:
    """Add the counts of the `STRETCH` rows before `last`. The spare rows carry the message."""
    size, width, spare = reverse.shape[1], reverse.shape[2], len(beliefs) - 2
    future, arriving = spare * width, (spare + 1) * width
    for t in range(last - 1, max(last - STRETCH, 0) - 1, -1):
        for block in range(0, width, WIDTH):
            later, symbol = load(beliefs, future + block), seen[t] * width + block
            now = load(beliefs, (t + 1) * width + block)
            store(symbol_sums, symbol, multiply_add(now, later, load(symbol_sums, symbol)))
            weight = multiply(later, multiply(load(symbols, symbol), splat(scales[t])))
            store(beliefs, arriving + block, weight)
            place = moved[t] * size * width + block
            for state in range(size):
                summed = multiply_add(splat(beliefs[t, state]), weight, load(move_sums, place))
                store(move_sums, place, summed)
                place += width
        for block in range(0, width, WIDTH):
            store(beliefs, future + block, _mix(beliefs, spare + 1, reverse, moved[t], block))


@lean_kernel
def _flush(sums: Array, totals: Floats) -> None:
    for row in range(len(totals)):
        for state in range(totals.shape[1]):
            totals[row, state] += sums[row, state]
            sums[row, state] = 0


@kernel
def _count(
    moved: Ints,
    seen: Ints,
    bounds: Ints,
    moves: Array,
    reverse: Array,
    symbols: Array,
    beliefs: Array,
    scales: Array,
    move_sums: Array,
    symbol_sums: Array,
    move_counts: Floats,
    symbol_counts: Floats,
) -> float:
    log_total = 0.0
    for i in range(len(bounds) - 1):
        some_moved, some_seen = moved[bounds[i] : bounds[i + 1]], seen[bounds[i] : bounds[i + 1]]
        log_total += _forward(some_moved, some_seen, moves, symbols, beliefs, scales)
        for state in range(beliefs.shape[1]):
            beliefs[-2, state] = 1.0
        for last in range(len(some_moved), 0, -STRETCH):
            _backward(
                some_moved,
                some_seen,
                reverse,
                symbols,
                beliefs,
                scales,
                move_sums,
                symbol_sums,
                last,
            )
            _flush(symbol_sums, symbol_counts)
            for move in range(len(moves)):
                _flush(move_sums[move], move_counts[move])
    return log_total


@kernel
def _sample(
    moved: Ints,
    seen: Ints,
    bounds: Ints,
    moves: Array,
    symbols: Array,
    beliefs: Array,
    scales: Array,
    uniforms: Floats,
    path: Ints,
) -> None:
    size = moves.shape[1]
    running = np.empty(size)
    for i in range(len(bounds) - 1):
        first, last = bounds[i], bounds[i + 1]
        _forward(moved[first:last], seen[first:last], moves, symbols, beliefs, scales)
        for t in range(last - 1, first - 1, -1):
            mass = 0.0
            for state in range(size):
                onward = moves[moved[t + 1], state, path[t + 1]] if t + 1 < last else 1.0
                mass += beliefs[t - first + 1, state] * onward
                running[state] = mass
            path[t] = 0
            while path[t] < size - 1 and running[path[t]] <= uniforms[t] * mass:
                path[t] += 1

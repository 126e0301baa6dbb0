"""The LQ decomposition that turns a step's joint distribution into its triangular factor.

A matrix J of R rows is held by its *columns*: entry `[j, i]` of the array is J's entry in row i and
column j. Each column is padded with zeros to whole SIMD vectors, so that one instruction works on
many rows of J.
"""

import math

import numpy as np

from ...numerics import simd
from ...numerics.arrays import Bools, Floats
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from ...numerics.simd import DOUBLE_WIDTH

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
"""Each channel's share of the logarithm of a Gaussian density's normaliser."""
_REDUNDANT = 1e-28
"""A channel is redundant if the others leave this share of its variance: round-off, squared."""
_NEGLIGIBLE_VARIANCE = 1e-290
"""A variance below this counts as zero, since its reciprocal could overflow."""
_LANE_NUMBERS = np.arange(DOUBLE_WIDTH, dtype=np.float64)
"""The place of each number in a vector."""


@kernel
def new_columns(count: int, rows: int) -> Floats:
    """Return aligned zeros for `count` columns of a matrix with so many `rows`."""
    height = simd.padded(rows)
    memory = np.zeros(count * height + DOUBLE_WIDTH)
    first = simd.first_aligned(memory)
    return memory[first : first + count * height].reshape(count, height)


@inner_kernel
def triangularise(columns: Floats, rows: int, count: int, missing: Bools) -> None:
    """Replace a matrix J, in place, by the lower triangular L for which L L' = J J'.

    It uses Householder reflections with pivoting, which keeps small variances accurate beside
    large ones. The diagonal is never negative.

    A channel that is missing, or whose value the earlier ones already fix, gets a zero row and a
    zero column. So it tells nothing about the rows below.

    Args:
        columns: the `count` columns of J, and K more to spare. L is left in the first `rows`.
        rows, count: the shape of J, with `count >= rows`.
        missing: (K,), whether the channel in each of the first K rows was not read.
    """
    height = columns.shape[1]
    end = count
    for i in range(rows):
        row = np.uint64(i)
        variance = largest = 0.0
        pivot = i
        for j in range(i, end):
            simd.keep_rolled()
            square = columns[np.uint64(j), row] ** 2
            variance += square
            pivot = j if square > largest else pivot
            largest = max(square, largest)
        is_empty = variance < _NEGLIGIBLE_VARIANCE
        first_cleared = i
        if i < len(missing):
            explained = 0.0
            for j in range(i):
                simd.keep_rolled()
                explained += columns[j, row] ** 2
            if missing[i] or is_empty or variance < _REDUNDANT * explained:
                for place in range(0, height, DOUBLE_WIDTH):
                    simd.keep_rolled()
                    simd.store(
                        columns, end * height + place, simd.load(columns, i * height + place)
                    )
                    simd.store(columns, i * height + place, simd.splat_double(0.0))
                end += 1
                is_empty, first_cleared = True, 0
        if is_empty:
            for j in range(first_cleared, end):
                simd.keep_rolled()
                columns[np.uint64(j), row] = 0.0
        else:
            _reflect(columns, i, end, pivot, math.sqrt(variance))


@inline_kernel
def _reflect(columns: Floats, i: int, end: int, pivot: int, deviation: float) -> None:
    """Reflect the `columns` from i to `end`, so that row i has only its `deviation`, in column i.

    The reflection's vector is row i, with `head` in the place of its largest entry, the `pivot`.
    """
    height = columns.shape[1]
    sign = math.copysign(1.0, columns[pivot, i])  # This choice avoids cancellation.
    head = columns[pivot, i] + sign * deviation
    scale = simd.splat_double(1 / (deviation * abs(head)))
    zero, one = simd.splat_double(0.0), simd.splat_double(1.0)
    lanes = simd.load(_LANE_NUMBERS, 0)
    # Row i is cleared with its own block of rows, which must therefore come last.
    for place in range(height - DOUBLE_WIDTH, i - DOUBLE_WIDTH, -DOUBLE_WIDTH):
        own_lane = simd.splat_double(i - place)
        # This sum does not wait for the square root.
        overlap = simd.weighted_sum(
            end - i, columns, i * height + i, height, columns, i * height + place, height
        )
        at_pivot = simd.load(columns, pivot * height + place)
        amount = simd.multiply_add(simd.splat_double(sign * deviation), at_pivot, overlap)
        amount = simd.multiply(amount, scale)
        is_own = simd.where_greater(own_lane, lanes, zero, one)  # Of the rows up to i.
        amount = simd.where_greater(lanes, own_lane, amount, is_own)
        removed = simd.subtract(zero, amount)
        for first in range(i * height, end * height, height):
            simd.keep_rolled()
            column = simd.load(columns, first + place)
            column = simd.multiply_add(simd.splat_from(columns, first + i), removed, column)
            simd.store(columns, first + place, column)
        below = simd.multiply_add(removed, simd.splat_double(head), at_pivot)
        below = simd.multiply(below, simd.splat_double(-sign))
        diagonal = simd.multiply(is_own, simd.splat_double(deviation))
        simd.store(columns, pivot * height + place, simd.load(columns, i * height + place))
        simd.store(
            columns, i * height + place, simd.where_greater(lanes, own_lane, below, diagonal)
        )


@inner_kernel
def copy_factor(columns: Floats, factor: Floats) -> None:
    """Copy the square `factor` out of the `columns` that `triangularise` left."""
    for i in range(len(factor)):
        for j in range(len(factor)):
            simd.keep_rolled()
            factor[i, j] = columns[j, i]

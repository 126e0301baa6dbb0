"""The compiled loops of `student.py`, which gives the density and says what its symbols mean.

They evaluate the density of each row in each state, and sum the statistics of EM's E-step.
"""

import math
from typing import NamedTuple

from ..numerics import simd
from ..numerics.arrays import Floats, Ints
from ..numerics.kernels import inline_kernel, inner_kernel, kernel
from ..numerics.simd import DOUBLE_WIDTH
from .skew import Asymmetries, asymmetry, symmetrised, symmetrised_vector

_FARTHEST_READING = 1e6
"""Scaled readings are clipped to this size, so that the density of an outlier never underflows."""
_NEGLIGIBLE_POSTERIOR = 1e-6
"""A row adds nothing to the statistics of a state in which it is less likely than this."""


class DensityParameters(NamedTuple):
    """`StudentDensities` for the kernels.

    Attributes:
        groups, degrees, outlier_rate, skews: as there.
        means, precisions: (G, K, S) and (G, K, K, S).
        root_determinants: (G, S), the square root of each precision matrix's determinant.
        constants: (K + 1,), the rest of the normalising constant, by the number of channels seen.
        scales: (G, K, S), the square roots of the covariances' diagonals.
    """

    groups: Ints
    means: Floats
    precisions: Floats
    root_determinants: Floats
    constants: Floats
    degrees: int
    outlier_rate: float
    skews: Floats
    scales: Floats


@kernel(allocates=False)
def prepare_readings(values: Floats, n_seen: Ints, outliers: Floats) -> None:
    """Clip the `values` in place, and fill the other two arrays of `ScaledReadings`."""
    for row in range(len(values)):
        seen, reciprocal = 0, 1.0
        for i in range(values.shape[1]):
            simd.keep_rolled()
            if not math.isnan(values[row, i]):
                value = min(max(values[row, i], -_FARTHEST_READING), _FARTHEST_READING)
                values[row, i] = value
                reciprocal *= math.pi * (1 + value * value)
                seen += 1
        n_seen[row], outliers[row] = seen, 1 / reciprocal


@kernel(allocates=False)
def fill_densities(
    values: Floats,
    inputs: Ints,
    n_seen: Ints,
    outliers: Floats,
    given: DensityParameters,
    workspace: tuple[Floats, Floats],
    residuals: Floats,
    densities: Floats,
) -> None:
    """Fill (N, S) `densities`. The first four arguments are those of `ScaledReadings`."""
    _, size, n_states = given.means.shape
    residual, swept = workspace
    for row in range(len(values)):
        group = given.groups[inputs[row]]
        outlier = given.outlier_rate * outliers[row]
        if n_seen[row] == size:
            for state in range(0, n_states, DOUBLE_WIDTH):
                simd.keep_rolled()
                inliers = _students(values[row], given, group, state, residuals)
                found = simd.add(inliers, simd.splat_double(outlier))
                simd.store_before(densities, row * n_states + state, (row + 1) * n_states, found)
        elif n_seen[row]:
            for state in range(n_states):
                inlier, _ = _student(values[row], n_seen[row], given, group, state, residual, swept)
                densities[row, state] = inlier + outlier


@kernel(allocates=False)
def add_moments(
    values: Floats,
    inputs: Ints,
    n_seen: Ints,
    outliers: Floats,
    given: DensityParameters,
    workspace: tuple[Floats, Floats],
    posterior: Floats,
    left: Asymmetries,
    counts: Floats,
    weights: Floats,
    sums: Floats,
    squares: Floats,
) -> float:
    """Fill `left` and the `ReadingMoments` for an (N, S) `posterior`. Return the log density."""
    _, size, n_states = given.means.shape
    filled, swept = workspace
    total = 0.0
    for row in range(len(values)):
        at = inputs[row]
        group = given.groups[at]
        for state in range(n_states):
            if posterior[row, state] < _NEGLIGIBLE_POSTERIOR or not n_seen[row]:
                continue
            inlier, distance = _student(
                values[row], n_seen[row], given, group, state, filled, swept
            )
            density = inlier + given.outlier_rate * outliers[row]
            total += posterior[row, state] * math.log(density)
            count = posterior[row, state] * inlier / density
            weight = count * (given.degrees + n_seen[row]) / (given.degrees + distance)
            counts[at, state] += count
            weights[at, state] += weight
            for i in range(size):
                if not math.isnan(values[row, i]):
                    lean = asymmetry(filled[i] / given.scales[group, i, state])
                    left.sums[i] += count * lean
                    left.squares[i] += count * lean * lean
                filled[i] += given.means[group, i, state]
            for i in range(size):
                sums[at, state, i] += weight * filled[i]
                for j in range(size):
                    squares[at, state, i, j] += weight * filled[i] * filled[j]
            if n_seen[row] < size:
                for i in range(size):
                    for j in range(size):
                        if math.isnan(values[row, i]) and math.isnan(values[row, j]):
                            squares[at, state, i, j] -= count * swept[i, j]
    return total


@inline_kernel
def _student(
    reading: Floats,
    n_seen: int,
    given: DensityParameters,
    group: int,
    state: int,
    residual: Floats,
    swept: Floats,
) -> tuple[float, float]:
    """Return a (K,) reading's density as no outlier, and its squared Mahalanobis distance.

    It leaves the symmetric noise in `residual`, and `swept` as `_fill_gaps` does.
    """
    size = len(reading)
    precision = given.precisions[group, :, :, state]
    constant = given.constants[n_seen] * given.root_determinants[group, state]
    for i in range(size):
        residual[i] = reading[i] - given.means[group, i, state]
        if given.skews[i] and not math.isnan(reading[i]):
            scale = given.scales[group, i, state]
            noise, slope = symmetrised(residual[i] / scale, given.skews[i])
            residual[i] = scale * noise
            constant *= slope
    if n_seen < size:
        constant /= math.sqrt(_fill_gaps(reading, precision, residual, swept))
    distance = 0.0
    for i in range(size):
        for j in range(size):
            distance += residual[i] * precision[i, j] * residual[j]
    base = math.sqrt(given.degrees / (given.degrees + distance))
    # Raise it to the power of the degrees plus the channels, by repeated squaring.
    exponent = given.degrees + n_seen
    while exponent:
        if exponent & 1:
            constant *= base
        base *= base
        exponent >>= 1
    return constant, distance


@inline_kernel
def _students(
    reading: Floats, given: DensityParameters, group: int, state: int, residuals: Floats
) -> Floats:
    """Return `_student`'s density for a SIMD vector of states, and a reading that has no gap.

    Args:
        reading, given, group: as for `_student`.
        state: the first of the states.
        residuals: room for a vector for each channel.
    """
    size = len(reading)
    one, degrees = simd.splat_double(1.0), simd.splat_double(given.degrees)
    density = _of_states(given.root_determinants, group, state)
    density = simd.multiply(density, simd.splat_double(given.constants[size]))
    distance = simd.splat_double(0.0)
    for i in range(size):
        simd.keep_rolled()
        row = group * size + i
        residual = simd.subtract(simd.splat_from(reading, i), _of_states(given.means, row, state))
        if given.skews[i]:
            scale = _of_states(given.scales, row, state)
            noise, slope = symmetrised_vector(simd.divide(residual, scale), given.skews[i])
            residual, density = simd.multiply(scale, noise), simd.multiply(density, slope)
        simd.store(residuals, i * DOUBLE_WIDTH, residual)
        # The precision matrix is symmetric, so the terms below its diagonal count twice.
        below = simd.splat_double(0.0)
        for j in range(i):
            simd.keep_rolled()
            precision = _of_states(given.precisions, row * size + j, state)
            below = simd.multiply_add(precision, simd.load(residuals, j * DOUBLE_WIDTH), below)
        precision = _of_states(given.precisions, row * size + i, state)
        weighted = simd.multiply_add(precision, residual, simd.add(below, below))
        distance = simd.multiply_add(weighted, residual, distance)
    base = simd.square_root(simd.divide(degrees, simd.add(degrees, distance)))
    exponent = given.degrees + size
    while exponent:
        density = simd.multiply(density, base if exponent & 1 else one)
        base = simd.multiply(base, base)
        exponent >>= 1
    return density


@inline_kernel
def _of_states(array: Floats, row: int, state: int) -> Floats:
    """Load a `row` of an array whose last axis is the states, from this `state` on."""
    n_states = array.shape[-1]
    return simd.load_before(array, row * n_states + state, (row + 1) * n_states)


@inner_kernel
def _fill_gaps(reading: Floats, precision: Floats, residual: Floats, swept: Floats) -> float:
    """Set the `residual` of each gap in the `reading` to its mean given the other channels.

    Between the gaps, the (K, K) array `swept` is left with minus their covariance given those. The
    result is the determinant of the gaps' block of the `precision` matrix.
    """
    size = len(reading)
    for i in range(size):
        for j in range(size):
            swept[i, j] = precision[i, j]
    determinant = 1.0
    for gap in range(size):
        if math.isnan(reading[gap]):
            pivot = swept[gap, gap]
            determinant *= pivot
            for i in range(size):
                for j in range(size):
                    if i != gap and j != gap:
                        swept[i, j] -= swept[i, gap] * swept[gap, j] / pivot
            for i in range(size):
                swept[i, gap] = swept[gap, i] = swept[i, gap] / pivot
            swept[gap, gap] = -1 / pivot
    for gap in range(size):
        if math.isnan(reading[gap]):
            residual[gap] = 0.0
            for i in range(size):
                if not math.isnan(reading[i]):
                    residual[gap] -= swept[gap, i] * residual[i]
    return determinant

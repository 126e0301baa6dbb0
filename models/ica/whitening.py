"""Whiten channels: turn them into uncorrelated signals of unit variance.

The method is principal component analysis of the correlation matrix. Each channel is first divided
by its own standard deviation, so nothing here depends on its unit. Directions whose variance is
within the samples' rounding error are dropped, which removes dead and duplicated channels.

Shapes use N for samples, C for channels, K for the signals kept and B for the samples in a block.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..numerics.arrays import Array, Floats
from .blocks import map_over_blocks

_MIN_VALUES_FOR_BLOCKS = 4000
"""Fewer values than this round number are projected at once, which has less overhead."""
_EIGENVALUE_RESOLUTION = 1e-14
"""Eigenvalues below this share of their sum are the rounding error of float64 arithmetic."""


class Whitening(NamedTuple):
    """Whitened signals, and the maps between them and the channels x.

    Attributes:
        mean: (C,) the mean of each channel.
        inverse_deviations: (C,) one over each standard deviation, or 0 for a constant channel.
        forward: (K, C): `signals = forward @ (x - mean)`.
        backward: (C, K): `x = backward @ signals + mean`, if no signal was dropped.
        signals: (K, N) float32, in order of the variance that they explain.
    """

    mean: Floats
    inverse_deviations: Floats
    forward: Floats
    backward: Floats
    signals: Array


def whiten(samples: Array, n_components: float | None) -> Whitening:
    """Whiten a recording.

    Args:
        samples: (N, C) checked samples.
        n_components: how many signals to keep: a count, a share of the variance, or None for the
            rank.

    Returns:
        The signals, and the maps to and from them.
    """
    mean, covariance = _mean_and_covariance(samples)
    channel_deviations = np.sqrt(covariance.diagonal())

    precision = float(np.finfo(samples.dtype).eps) if samples.dtype.kind == "f" else 0.0
    rounding = precision * np.hypot(mean, channel_deviations)
    inverse_deviations = np.divide(
        1,
        channel_deviations,
        out=np.zeros_like(channel_deviations),
        where=channel_deviations > rounding,
    )
    variances, axes = np.linalg.eigh(covariance * inverse_deviations * inverse_deviations[:, None])
    rounding_variances = (rounding * inverse_deviations) ** 2 @ axes**2
    noise = rounding_variances + _EIGENVALUE_RESOLUTION * variances.sum()
    above_noise = np.flatnonzero(variances > noise)[::-1]
    kept = above_noise[: _count_to_keep(variances[above_noise], n_components)]

    axes = axes[:, kept]
    deviations = np.sqrt(variances[kept])
    forward = (axes / deviations).T * inverse_deviations
    signals = project(samples, mean, forward, np.float32)
    return Whitening(
        mean, inverse_deviations, forward, channel_deviations[:, None] * axes * deviations, signals
    )


def _mean_and_covariance(samples: Array) -> tuple[Floats, Floats]:
    """Return the (C,) mean and the (C, C) covariance of `samples`, from one pass."""
    # Measured from a typical value of its own, a channel loses nothing to a large offset, and a
    # constant one is exactly zero.
    subsample = np.sort(samples[:: max(len(samples) // 32, 1)], axis=0)
    origin = subsample[len(subsample) // 2].astype(np.float64)

    def sums(blocks: list[slice]) -> Floats:
        # Row 0 sums the values, and the other rows their products.
        total = np.zeros((len(origin) + 1, len(origin)))
        for _, centred in _centred_blocks(samples, origin, blocks):
            total[0] += np.dot(centred, np.ones(centred.shape[1]))
            total[1:] += np.dot(centred, centred.T)
        return total

    means = np.add.reduce(map_over_blocks(sums, *samples.shape)) / len(samples)
    return origin + means[0], means[1:] - np.outer(means[0], means[0])


def project(samples: Array, mean: Floats, matrix: Floats, dtype: DTypeLike) -> Array:
    """Compute `matrix @ (samples - mean).T`, without copying a long recording whole.

    Args:
        samples: (N, C).
        mean: (C,).
        matrix: (K, C).
        dtype: the type of the result.

    Returns:
        The (K, N) projections.
    """
    if samples.size < _MIN_VALUES_FOR_BLOCKS:
        return np.asarray(matrix @ (samples - mean).T, dtype)
    out = np.empty((len(matrix), len(samples)), dtype)

    def fill(blocks: list[slice]) -> None:
        for block, centred in _centred_blocks(samples, mean, blocks):
            np.matmul(matrix, centred, out[:, block])

    map_over_blocks(fill, *samples.shape)
    return out


def _centred_blocks(
    samples: Array, origin: Floats, blocks: list[slice]
) -> Iterator[tuple[slice, Floats]]:
    """Yield each of `blocks` with its (C, B) part of `samples - origin`, in a reused buffer."""
    # Broadcasting along a short row would be several times slower, and so would fresh memory.
    origins = np.tile(origin, (blocks[0].stop - blocks[0].start, 1))
    buffer = np.empty_like(origins)
    for block in blocks:
        count = block.stop - block.start
        yield block, np.subtract(samples[block], origins[:count], buffer[:count]).T


def _count_to_keep(variances: Floats, n_components: float | None) -> int:
    """Turn the option `n_components` into a count, given the `variances` in descending order."""
    rank = len(variances)
    if rank == 0:
        raise ValueError("Every channel is constant, so there is nothing to unmix.")
    if n_components is None:
        return rank
    if not isinstance(n_components, Integral):
        return int(np.searchsorted(variances.cumsum(), n_components * variances.sum())) + 1
    if n_components > rank:
        raise ValueError(
            f"Cannot find {n_components} components in signals of rank {rank}: some channels are "
            "constant or are sums of others, or there are too few samples."
        )
    return int(n_components)

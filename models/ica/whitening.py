"""Turning channels into uncorrelated signals of unit variance, and choosing how many to keep.

Each channel is first divided by its own deviation, so nothing here depends on its unit.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats

_BLOCK_ROWS = 2000
_RESOLUTION = 1e-14  # eigenvalues below this share of their sum are the arithmetic's own rounding


class Whitening(NamedTuple):
    """`signals = forward @ (x - mean)`, and `x = backward @ signals + mean` if none is dropped."""

    mean: Floats  # (C,)
    inverse_spread: Floats  # (C,): 1 / deviation, or 0 for a constant channel
    forward: Floats  # (K, C)
    backward: Floats  # (C, K)
    signals: Array  # (K, N), float32


def whiten(samples: Array, wanted: float | None) -> Whitening:
    """Whiten `samples`, (N, C), keeping a count of signals, a share of variance or the rank."""
    mean, covariance = _moments(samples)
    spread = np.sqrt(covariance.diagonal())

    precision = float(np.finfo(samples.dtype).eps) if samples.dtype.kind == "f" else 0.0
    rounding = precision * np.hypot(mean, spread)
    inverse_spread = np.divide(1, spread, out=np.zeros_like(spread), where=spread > rounding)
    variances, axes = np.linalg.eigh(covariance * inverse_spread * inverse_spread[:, None])
    noise = (rounding * inverse_spread) ** 2 @ axes**2 + _RESOLUTION * variances.sum()
    real = np.flatnonzero(variances > noise)[::-1]
    kept = real[: _how_many(variances[real], wanted)]

    axes, deviations = axes[:, kept], np.sqrt(variances[kept])
    forward = (axes / deviations).T * inverse_spread
    signals = np.empty((len(kept), len(samples)), np.float32)
    for rows, block in _blocks(samples, mean):
        signals[:, rows] = forward @ block
    return Whitening(mean, inverse_spread, forward, spread[:, None] * axes * deviations, signals)


def _moments(samples: Array) -> tuple[Floats, Floats]:
    """The mean and the covariance, in one pass."""
    # Measured from a typical value of its own, a channel loses nothing to a large offset, and a
    # constant one is exactly zero.
    few = np.sort(samples[:: max(len(samples) // 32, 1)], axis=0)
    origin = few[len(few) // 2].astype(np.float64)
    total, products = np.zeros(len(origin)), np.zeros((len(origin), len(origin)))
    for _, block in _blocks(samples, origin):
        total += block.sum(axis=1)
        products += block @ block.T
    shift = total / len(samples)
    return origin + shift, products / len(samples) - np.outer(shift, shift)


def _blocks(samples: Array, origin: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield `samples - origin` as (C, B) pieces, so that the input is never copied whole."""
    for start in range(0, len(samples), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = np.array(samples[rows].T, np.float64, order="C")
        block -= origin[:, None]
        yield rows, block


def _how_many(variances: Floats, wanted: float | None) -> int:
    rank = len(variances)
    if rank == 0:
        raise ValueError("Every channel is constant, so there is nothing to unmix.")
    if wanted is None:
        return rank
    if not isinstance(wanted, Integral):
        return int(np.searchsorted(variances.cumsum(), wanted * variances.sum())) + 1
    if wanted > rank:
        raise ValueError(
            f"Cannot find {wanted} components in signals of rank {rank}: some channels are "
            "constant or are sums of others, or there are too few samples."
        )
    return int(wanted)

"""Check the samples and the options that ICA is given.

Some messages hold phrases that scikit-learn's `check_estimator` looks for, word for word.
"""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import Array
from ..numerics.checks import require_count

MAX_CHANNELS = 4096
"""The most channels. A step costs the cube of their number, and more usually means a transposed
array.
"""
_MAX_SAMPLE_MAGNITUDE = 1e140
"""Sums of the squares of values below this cannot overflow."""
_SAMPLES_PER_COMPONENT = 3
"""Fewer samples than this for each component are refused. Good results need far more."""


class _NotANumberError(ValueError, TypeError):
    """A cell holds another kind of object. scikit-learn expects a TypeError for that."""


def as_samples(X: ArrayLike, channels: int | None = None) -> Array:
    """Check that an array is a finite, real matrix of samples.

    Args:
        X: (samples, channels) numbers.
        channels: the number of columns that it must have, if that is known.

    Returns:
        The array. It keeps its own dtype, so that its precision is known.
    """
    if np.ma.is_masked(X):
        raise ValueError("Some values are masked, and ICA takes no gaps: drop or fill them.")
    if hasattr(X, "toarray"):
        raise ValueError("ICA takes no sparse input: call toarray() first.")
    samples = np.asarray(X)
    if samples.dtype.kind == "O":
        try:
            samples = samples.astype(np.float64)
        except (TypeError, ValueError) as error:
            message = f"ICA needs a number in every cell, with no gaps: {error}."
            raise _NotANumberError(message) from None
    if samples.dtype.kind == "c":
        raise ValueError("Complex data not supported: ICA needs real numbers.")
    if samples.dtype.kind not in "biuf":
        raise ValueError(f"ICA needs real numbers; got values of type {samples.dtype}.")
    if samples.ndim != 2:
        raise ValueError(
            f"ICA needs an array of (samples, channels); got shape {samples.shape}. Reshape your "
            "data: X.reshape(1, -1) is one sample."
        )
    for count, unit in zip(samples.shape, ("sample", "feature"), strict=True):
        if not count:
            raise ValueError(
                f"ICA got 0 {unit}(s) (shape={samples.shape}) while a minimum of 1 is required."
            )
    if channels is not None and samples.shape[1] != channels:
        raise ValueError(
            f"X has {samples.shape[1]} features, but ICA is expecting {channels} features as "
            "input: one column for each in the fit."
        )
    require_count("The number of channels (columns)", samples.shape[1], most=MAX_CHANNELS)
    if not (
        float(samples.min()) > -_MAX_SAMPLE_MAGNITUDE
        and float(samples.max()) < _MAX_SAMPLE_MAGNITUDE
    ):
        row, column = np.argwhere(~(np.abs(samples, dtype=np.float64) < _MAX_SAMPLE_MAGNITUDE))[0]
        raise ValueError(
            f"Sample {row}, channel {column} is {samples[row, column]}. ICA takes no NaN, "
            f"infinity or value beyond {_MAX_SAMPLE_MAGNITUDE:g}: drop or fill such samples."
        )
    return samples


def require_samples(count: int, components: int) -> None:
    """Raise ValueError if `count` samples are too few for so many `components`."""
    least = _SAMPLES_PER_COMPONENT * max(components, 2)
    if count < least:
        raise ValueError(
            f"Too few samples: got {count} sample(s), and ICA needs at least {least} here. Samples "
            "are rows, and channels are columns."
        )


def require_components(n_components: object, channels: int) -> None:
    """Raise ValueError unless `n_components` is a valid option for so many `channels`."""
    if isinstance(n_components, Integral):
        if require_count("n_components", n_components) > channels:
            raise ValueError(
                f"Cannot find {n_components} components in {channels} channels: ICA needs at least "
                "as many channels as sources."
            )
    elif n_components is not None and not (
        isinstance(n_components, Real) and 0 < float(n_components) < 1
    ):
        raise ValueError(
            "n_components must be a whole number, a share of the variance between 0 and 1, "
            f"or None; got {n_components!r}."
        )

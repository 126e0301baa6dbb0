"""Checks of real-valued actions and of their bounds.

A real action is a vector of U numbers, each between a lower and an upper bound.
"""

from typing import Any, TypeAlias

import numpy as np

from .numerics.arrays import Floats
from .numerics.kernels import kernel

Bounds: TypeAlias = tuple[Floats, Floats]
"""The (U,) lowest and the (U,) highest values of an action's components. They may be infinite."""

_FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)
"""Envs hold actions as float32, so an action may pass a bound by this share of the bound."""


def checked_bounds(given: Any) -> Bounds:
    """Read a model's `action_bounds`.

    Args:
        given: `(low, high)`. Each is a vector, or a number that stands for every component.

    Returns:
        Two read-only (U,) float64 arrays.
    """
    try:
        low, high = given
        bounds = np.array(np.broadcast_arrays(np.atleast_1d(low), high), np.float64)
    except (TypeError, ValueError):
        bounds = np.empty(0)
    if bounds.ndim != 2 or not bounds.size:
        raise ValueError(
            "action_bounds must be (low, high): two numbers, or two vectors of one length; "
            f"got {given!r}."
        )
    bounds.flags.writeable = False
    low, high = bounds
    if not (low < high).all():
        raise ValueError(f"In action_bounds, low must be below high; got {low} and {high}.")
    return low, high


def checked_actions(bounds: Bounds, actions: Any, shape: tuple[int, ...] = ()) -> Floats:
    """Refuse real actions that have the wrong shape, are not finite or are out of bounds.

    Args:
        bounds: the model's `action_bounds`.
        actions: (*shape, U) numbers. If U is 1, the last axis may be left out.
        shape: the shape of the batch, which is () for one action.

    Returns:
        A new (*shape, U) float64 array, within the bounds.
    """
    low, high = bounds
    expected = (*shape, len(low))
    try:
        given = np.asarray(actions)
    except ValueError:
        given = np.asarray(None)
    if given.dtype.kind not in "fiu":
        raise ValueError(f"Illegal action {actions!r}: it must be numbers, of shape {expected}.")
    if given.shape == shape and (len(low) == 1 or not given.size):
        given = given.reshape(expected)
    if given.shape != expected:
        raise ValueError(f"Illegal action of shape {given.shape}: the shape must be {expected}.")
    copied = np.array(given, np.float64, order="C")
    if _are_legal(copied.reshape(-1, len(low)), low, high):
        return copied
    finite = np.isfinite(given)
    if not finite.all():
        first = given[~finite.all(axis=-1)][0]
        raise ValueError(f"Illegal action {first}: it must be finite, with no NaN.")
    clipped: Floats = np.minimum(np.maximum(given, low, order="C"), high)
    outside = np.abs(given - clipped) > _FLOAT32_ROUNDING * np.abs(clipped)
    if outside.any():
        first = given[outside.any(axis=-1)][0]
        raise ValueError(f"Illegal action {first}: it is out of the bounds {low} to {high}.")
    return clipped


@kernel(allocates=False)
def _are_legal(actions: Floats, low: Floats, high: Floats) -> bool:
    """Whether all (N, U) `actions` are finite, and from the (U,) `low` to `high`."""
    for row in range(len(actions)):
        for i in range(len(low)):
            if not (low[i] <= actions[row, i] <= high[i] and abs(actions[row, i]) < np.inf):
                return False
    return True

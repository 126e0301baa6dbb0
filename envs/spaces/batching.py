"""Batches of values. A batch has the nesting of one value, with a leading axis on every leaf."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from .nested import from_leaves, leaf_values, leaves


def as_batch(space: Space[Any], observation: Any) -> tuple[Any, int | None]:
    """Give an observation a leading batch axis, unless it has one.

    Args:
        space: the space of one observation.
        observation: one observation, or a batch of them.

    Returns:
        The batch, and the length of the batch axis that it came with: None for one observation.
    """
    shape = space.shape
    # Only a space with no shape can be nested, which spares the others a slow test.
    if shape is None and isinstance(space, (spaces.Dict, spaces.Tuple)):
        pairs = zip(leaves(space), leaf_values(space, observation), strict=True)
        batches, lengths = zip(*(as_batch(leaf.space, value) for leaf, value in pairs), strict=True)
        return from_leaves(space, batches), lengths[0]
    array = np.asarray(observation)
    # A space of text has no shape, and one of its values is one string.
    if shape is None and array.dtype.kind == "U":
        shape = ()
    if array.shape == shape:
        return array[None], None
    if array.shape[1:] != shape:
        raise ValueError(f"An observation of shape {array.shape} does not fit {space}.")
    return array, len(array)


def stack(space: Space[Any], items: Sequence[Any]) -> Any:
    """Return `items`, which are observations or actions in `space`, as one batch."""
    if isinstance(space, spaces.Discrete | spaces.Box):
        return np.array(items, space.dtype)
    out: Any = create_empty_array(space, len(items))
    return concatenate(space, items, out)


def take(observations: Any, rows: Any) -> Any:
    """Return some `rows` (an index, indices or a mask) of a batch of `observations`."""
    if isinstance(observations, dict):
        return {name: take(part, rows) for name, part in observations.items()}
    if isinstance(observations, tuple):
        # Gymnasium batches a leaf of text as a tuple of strings.
        if observations and isinstance(observations[0], str):
            return np.array(observations)[rows]
        return tuple(take(part, rows) for part in observations)
    if isinstance(rows, np.ndarray) and rows.dtype != bool:
        # Several times faster than indexing, for rows of more than one number.
        return observations.take(rows, axis=0)
    return observations[rows]


def with_dtype_of(space: Space[Any], actions: Any) -> Any:
    """Return Discrete `actions` in the integer type of `space`, which rejects wider types."""
    if not isinstance(space, spaces.Discrete):
        return actions
    array = np.asarray(actions)
    if array.dtype is space.dtype or array.dtype.kind not in "iu":
        return array
    return array.astype(space.dtype)

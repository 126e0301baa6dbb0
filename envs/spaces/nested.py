"""Walking and comparing spaces of any nesting.

A *leaf* is any space other than a Dict or a Tuple: numbers, an image or text. Code that handles
nested values takes them apart with `leaves` and `leaf_values`, treats each leaf by its kind, and
rebuilds the nesting with `from_leaves`.
"""

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from ...models.numerics.arrays import Ints


class Leaf(NamedTuple):
    """A part of a space that is neither a Dict nor a Tuple.

    Attributes:
        path: the Dict keys and Tuple positions that lead to it. It is empty if nothing is nested.
        space: the part itself.
    """

    path: tuple[Any, ...]
    space: Space[Any]


def leaves(space: Space[Any]) -> list[Leaf]:
    """Return the leaves of `space`, depth first, in the order of Gymnasium's `flatten`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [Leaf((), space)]
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [Leaf((key, *leaf.path), leaf.space) for key, part in parts for leaf in leaves(part)]


def leaf_values(space: Space[Any], value: Any) -> list[Any]:
    """Split `value`, a member of `space` or a batch, into one part for each of `leaves(space)`."""
    if isinstance(space, spaces.Dict):
        return [leaf for key, part in space.items() for leaf in leaf_values(part, value[key])]
    if isinstance(space, spaces.Tuple):
        if len(value) != len(space):
            raise ValueError(f"A value with {len(value)} parts does not fit {space}.")
        return [leaf for pair in zip(space, value, strict=True) for leaf in leaf_values(*pair)]
    return [value]


def from_leaves(space: Space[Any], values: Iterable[Any]) -> Any:
    """Nest `values`, one for each of `leaves(space)`, in the dicts and tuples of `space`."""
    remaining = iter(values)
    if isinstance(space, spaces.Dict):
        return {key: from_leaves(part, remaining) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([from_leaves(part, remaining) for part in space])
    return next(remaining)


def is_text(space: Space[Any]) -> bool:
    """Return whether the values of `space` are strings, as in `Text` and MiniGrid's missions."""
    return space.dtype is not None and space.dtype.kind == "U"


class DiscreteRanges(NamedTuple):
    """The values that each entry of a discrete leaf may take, with the entries in C order.

    `MixedRadix(sizes)` numbers the joint values, once `starts` has been subtracted from them.

    Attributes:
        starts: (entries,): the smallest value of each entry.
        sizes: (entries,): how many consecutive values each entry has.
    """

    starts: Ints
    sizes: Ints


def discrete_ranges(space: Space[Any]) -> DiscreteRanges | None:
    """Return the ranges of a Discrete, MultiDiscrete or MultiBinary `space`, and otherwise None."""
    starts: Any
    sizes: Any
    match space:
        case spaces.Discrete():
            starts, sizes = space.start, space.n
        case spaces.MultiDiscrete():
            starts, sizes = space.start, space.nvec
        case spaces.MultiBinary():
            starts, sizes = np.zeros(space.shape), np.full(space.shape, 2)
        case _:
            return None
    return DiscreteRanges(np.ravel(starts).astype(np.int64), np.ravel(sizes).astype(np.int64))


def same_values(made_for: Space[Any], given: Space[Any], transposed_images: bool = False) -> bool:
    """Whether two spaces hold the same values. A Discrete space's integer type does not count.

    Args:
        made_for: the space that an agent was made for.
        given: the env's space.
        transposed_images: also accept an image whose channels `made_for` has moved to the front,
            as SB3 does both to its spaces and to what it is shown.

    Returns:
        True if both are nested alike, whatever the order of a Dict's keys, and all leaves match.
        Any two spaces of text match.
    """
    if from_leaves(made_for, repeat(None)) != from_leaves(given, repeat(None)):
        return False
    given_at = {leaf.path: leaf.space for leaf in leaves(given)}
    return all(
        _same_leaf(leaf.space, given_at[leaf.path], transposed_images) for leaf in leaves(made_for)
    )


def _same_leaf(made_for: Space[Any], given: Space[Any], transposed_images: bool) -> bool:
    match made_for, given:
        case spaces.Discrete() as first, spaces.Discrete() as second:
            return bool(first.n == second.n and first.start == second.start)
        case spaces.Box(shape=shape), spaces.Box(shape=(height, width, channels)):
            if transposed_images and given.dtype == np.uint8 and shape == (channels, height, width):
                return True
    return made_for == given or (is_text(made_for) and is_text(given))

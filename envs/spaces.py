"""Gymnasium spaces: walking nested ones, batching their values, and coding a model's observations.

A *leaf* is any space other than a Dict or a Tuple: numbers, an image or text. Code that handles
nested values takes them apart with `leaves` and `leaf_values`, treats each leaf by its kind, and
rebuilds the nesting with `from_leaves`. A *batch* has the nesting of one value, with a leading axis
on every leaf.
"""

import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import repeat
from operator import index
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from ..models.discrete import DiscreteModel, checked_indices
from ..models.numerics.arrays import Array, Ints
from ..models.numerics.codes import MISSING, MixedRadix
from ..models.simulator import SKIPPED, Simulator, bounds_of
from .world import World

# Up to this many joint observations are decoded from a table, which is faster than dividing. It is
# a round number that keeps the table to a few megabytes.
_MAX_TABULATED_CODES = 2**16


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


class AnyText(Space[str]):
    """Every string. It stands for a space of text in a file, which can hold no code."""

    def __init__(self) -> None:
        super().__init__(dtype=str)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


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


def observation_space_of(world: World) -> Space[Any]:
    """Return the observation space of the env that plays `world`.

    Numbered observations are Discrete for one sensor and MultiDiscrete for several. Any other model
    has the space that the world gives, or else an unbounded Box.
    """
    sizes = world.model.observation_sizes
    if sizes is not None:
        own = spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))
        if world.observation_space not in (None, own):
            raise ValueError(f"This model shows {own}: leave out `observation_space`.")
        return own
    if world.observation_space is not None:
        return world.observation_space
    example = np.asarray(world.model.sample_start(1, np.random.default_rng(0))[1][0])
    if not example.size:
        raise ValueError(
            "This model draws no observations, so it cannot be an env: give `observe`."
        )
    if example.dtype.kind != "f":
        raise ValueError("The observations are whole numbers: give their `observation_space`.")
    limit = np.finfo(np.float32).max
    return spaces.Box(-limit, limit, example.shape or (1,), np.float32)


def action_space_of(model: Simulator) -> Space[Any]:
    """Return the action space of an env that plays `model`: Discrete, or a Box for real actions."""
    if (bounds := bounds_of(model)) is None:
        return spaces.Discrete(len(model.action_names))
    low, high = np.array(bounds, np.float32)
    return spaces.Box(low, high, dtype=np.float32)


def decoder(model: Simulator, batched: bool) -> Callable[[Any], Array] | None:
    """Make the function that splits an observation code into one reading for each sensor.

    Args:
        model: the model that numbers the observations.
        batched: whether the function is given (N,) codes, rather than one.

    Returns:
        A function that gives new (N, sensors) or (sensors,) arrays. None if the model does not have
        several sensors, so that its observations need no decoding.
    """
    sizes = model.observation_sizes if isinstance(model, DiscreteModel) else ()
    if len(sizes) < 2:
        return None
    radix = MixedRadix(sizes)
    if math.prod(sizes) > _MAX_TABULATED_CODES:
        return radix.decode
    table = radix.decode(np.arange(math.prod(sizes)))
    if batched:
        return partial(_take_rows, table)
    return partial(_copy_row, list(table))


def _take_rows(table: Array, codes: Ints) -> Array:
    return table.take(codes, axis=0)


def _copy_row(rows: list[Array], code: int) -> Array:
    return rows[code].copy()


def encode(space: Space[Any], observations: Array) -> Ints:
    """Check a batch of observations, and number them as the model does.

    Args:
        space: the Discrete or MultiDiscrete space of one observation.
        observations: (N,) or (N, sensors).

    Returns:
        (N,) codes, in the order of `MixedRadix`.
    """
    if isinstance(space, spaces.Discrete):
        return checked_indices("observation", observations, int(space.n))
    assert isinstance(space, spaces.MultiDiscrete)
    try:
        return np.asarray(np.ravel_multi_index(tuple(observations.T), tuple(space.nvec)), np.int64)
    except (TypeError, ValueError):
        raise ValueError(f"Illegal observation {observations}: it must lie in {space}.") from None


def encode_with_gaps(space: Space[Any], observations: Array) -> tuple[Ints, Ints | None]:
    """Do what `encode` does, for `observations` in a `space` that may have NaN for a gap.

    Returns:
        The (N,) codes, with `SKIPPED` where there is a gap. If there is any, also the (N, sensors)
        readings with `MISSING` for a gap, and otherwise None.
    """
    if observations.dtype.kind != "f" or not (gaps := np.isnan(observations)).any():
        return encode(space, observations), None
    filled = np.where(gaps, 0, observations)
    codes = encode(space, filled if (filled % 1).any() else filled.astype(np.int64))
    readings = np.where(gaps, MISSING, filled).astype(np.int64).reshape(len(codes), -1)
    return np.where((readings == MISSING).any(axis=1), SKIPPED, codes), readings


def encode_one(space: Space[Any], sizes: Sequence[int], observation: Any) -> int:
    """Do what `encode` does for one observation, in plain Python, which is faster for one.

    Args:
        space: the Discrete or MultiDiscrete space of the observation.
        sizes: how many values each sensor has.
        observation: one reading, or one for each sensor.

    Returns:
        The observation's code.
    """
    code = 0
    readings = [observation] if len(sizes) == 1 else np.asarray(observation).tolist()
    for reading, size in zip(readings, sizes, strict=True):
        if not 0 <= reading < size:
            encode(space, np.array([observation]))  # This raises the error.
        code = code * size + index(reading)
    return code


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


def with_dtype_of(space: Space[Any], actions: Any) -> Any:
    """Return Discrete `actions` in the integer type of `space`, which rejects wider types."""
    if not isinstance(space, spaces.Discrete):
        return actions
    array = np.asarray(actions)
    if array.dtype is space.dtype or array.dtype.kind not in "iu":
        return array
    return array.astype(space.dtype)


def labelled_readings(space: Space[Any], observation: Any) -> dict[str, Any] | None:
    """Read an observation that is given by label: a dict, a pandas Series or a DataFrame.

    A DataFrame is a batch, and gives an array for each column. Where an observation is one number,
    a Series without text labels is a batch too, because its index numbers the rows.

    Args:
        space: the space of one observation.
        observation: what the user passed as an observation.

    Returns:
        The readings by their labels as text, or None if the observation has no labels.
    """
    # `predict` asks this at every step, and the tests below are slow beside this one.
    if isinstance(observation, (int, np.ndarray, np.generic)):
        return None
    if isinstance(observation, Mapping):
        return {str(label): value for label, value in observation.items()}
    # Importing pandas is slow, and whoever holds one of its objects has done so already.
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(observation, pandas.Series | pandas.DataFrame):
        return None
    is_table = observation.ndim == 2
    if not is_table and space.shape == () and observation.index.inferred_type != "string":
        return None
    readings = {
        str(label): value.to_numpy() if is_table else value for label, value in observation.items()
    }
    if len(readings) < len(labels := list(observation.keys())):
        raise ValueError(f"The observation's labels must differ from each other; got {labels}.")
    return readings


def pack_space(space: Space[Any]) -> dict[str, Any]:
    """Return `space` as a dict of JSON values and arrays, for an archive."""
    content: dict[str, Any]
    match space:
        case spaces.Discrete():
            content = {"n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            content = {"nvec": space.nvec, "start": space.start, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            content = {"n": space.n}
        case spaces.Box():
            content = {"low": space.low, "high": space.high, "dtype": str(space.dtype)}
        case spaces.Tuple():
            content = {"parts": [pack_space(part) for part in space]}
        case spaces.Dict():
            content = {"parts": [[name, pack_space(part)] for name, part in space.items()]}
        case _ if is_text(space):
            return {"kind": "AnyText"}
        case _:
            raise ValueError(f"Cannot save the space {space}.")
    kind = next(name for name, cls in _SPACE_CLASSES.items() if isinstance(space, cls))
    return {"kind": kind, **content}


def unpack_space(packed: Mapping[str, Any]) -> Space[Any]:
    """Return the space that `pack_space` turned into `packed`."""
    content = dict(packed)
    kind = content.pop("kind")
    if kind == "Tuple":
        return spaces.Tuple([unpack_space(part) for part in content["parts"]])
    if kind == "Dict":
        parts = [(name, unpack_space(part)) for name, part in content["parts"]]
        return spaces.Dict(parts, sort_keys=False)
    return _SPACE_CLASSES[kind](**content)


# The spaces that can be saved, by the name that an archive gives as their "kind".
_SPACE_CLASSES: dict[str, type[Space[Any]]] = {
    name: getattr(spaces, name)
    for name in ("Discrete", "MultiDiscrete", "MultiBinary", "Box", "Tuple", "Dict")
} | {"AnyText": AnyText}

"""The columns that the learner makes of an observation: their names, ranges and limits.

`envs.coding` turns observations into rows of numbers. This module decides which parts of a space
are read as symbols, names the columns, and refuses what the learner cannot model.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...envs.coding.observations import ObservationReader, Vocabulary
from ...envs.spaces.nested import Leaf, discrete_ranges, is_text, leaves
from ...models.decision.network import previous
from ...models.errors import UnsuitableError
from ...models.learning.columns import Column, unused_name
from ...models.learning.constraints import START_TABLE
from ...models.numerics.arrays import Floats
from .column_names import LOG_COLUMNS, STEP_SYNONYMS

# The limits and thresholds here are round numbers, and were not tuned.
MAX_OBSERVATION_COLUMNS = 48
"""The most columns in an observation. The structure search considers every pair of them."""
MAX_CONTINUOUS_COLUMNS = 16
"""The most columns that are continuous. Each needs at least two bins."""
MAX_COLUMN_VALUES = 1_000_000
"""The most values of a column that is the whole observation. Its tables are sparse."""
MAX_VALUES_AMONG_SEVERAL = 1000
"""The most values of one column among several. Their tables are dense."""
MAX_IMAGE_NUMBERS = 100_000
"""The most numbers in an image. Larger ones are slow to hash, and are unlikely to recur."""
_MAX_OBSERVATION_BITS = 48
"""The joint value of the columns must fit in one integer, with room for the bins to grow."""
_MAX_WHOLE_BOX_VALUES = 64
"""An integer Box whose entries have up to so many values is discrete, and otherwise is binned."""
_MAX_SHARE_OF_NEW_SYMBOLS = 0.9
"""If more than this share of the observations were new, they recur too seldom to learn from."""
_MIN_ROWS_TO_JUDGE_SYMBOLS = 1000
"""That share is judged only once there are so many observations."""


def reader_for(space: Space[Any]) -> ObservationReader:
    """Decide how the learner reads the observations of `space`, and return a new reader.

    A symbol tells the model nothing about other symbols, so little is gained by keeping an image
    apart from the parts beside it. Images, texts and discrete parts then make one symbol together,
    which needs only sparse tables. Where there is no image, each text is a symbol of its own.
    """
    parts = [leaf.space for leaf in leaves(space)]
    if not any(map(_is_image, parts)):
        return text_reader(space)
    joined = [
        place
        for place, part in enumerate(parts)
        if _is_image(part) or is_text(part) or all(size for size, _ in _ranges(part))
    ]
    return ObservationReader(space, [Vocabulary(joined)])


def text_reader(space: Space[Any]) -> ObservationReader:
    """Return a reader that gives a column to each number in `space`, and a symbol to each text."""
    texts = [place for place, leaf in enumerate(leaves(space)) if is_text(leaf.space)]
    return ObservationReader(space, [Vocabulary([place]) for place in texts])


def _is_image(space: Space[Any]) -> bool:
    """Whether a leaf has too many numbers to model one by one, and is no vector of real ones."""
    if not space.shape or (len(space.shape) == 1 and np.issubdtype(space.dtype, np.floating)):
        return False
    if math.prod(space.shape) > MAX_IMAGE_NUMBERS:
        raise UnsuitableError(
            f"bayes-net takes images of up to {MAX_IMAGE_NUMBERS:,} numbers, not of the shape "
            f"{space.shape}."
        )
    sizes = [size for size, _ in islice(_ranges(space), MAX_OBSERVATION_COLUMNS + 1)]
    return _excess(sizes) is not None


def columns_of(reader: ObservationReader) -> list[Column]:
    """Return the columns of a `reader`, with its symbols so far, if the agent can learn them."""
    return learnable(list(islice(named_columns(reader), MAX_OBSERVATION_COLUMNS + 1)))


def learnable(columns: list[Column]) -> list[Column]:
    """Refuse too many `columns` or values, and return them with names that the model allows."""
    if excess := _excess([column.size for column in columns]):
        raise UnsuitableError(f"bayes-net takes observations of {excess}.")
    most = MAX_COLUMN_VALUES if len(columns) == 1 else MAX_VALUES_AMONG_SEVERAL
    for column in columns:
        if (column.size or 0) > most:
            raise UnsuitableError(
                f"bayes-net takes up to {most:,} values in {column.name!r}, not {column.size:,}."
            )
    return list(_renamed(columns))


def _excess(sizes: Sequence[int | None]) -> str | None:
    """Return the limit that columns of these sizes pass together, if any. None is continuous."""
    n_continuous = sizes.count(None)
    if not 0 < len(sizes) <= MAX_OBSERVATION_COLUMNS:
        return f"1 to {MAX_OBSERVATION_COLUMNS} numbers"
    if n_continuous > MAX_CONTINUOUS_COLUMNS:
        return f"up to {MAX_CONTINUOUS_COLUMNS} continuous numbers, and these have {n_continuous}"
    bits = sum((size - 1).bit_length() for size in sizes if size) + n_continuous
    if bits > _MAX_OBSERVATION_BITS:
        return (
            f"up to {_MAX_OBSERVATION_BITS} bits, and these have {bits}: a number with n values "
            "takes log2(n), rounded up, and a continuous one takes 1"
        )
    return None


def require_recurring(reader: ObservationReader, n_rows: int) -> None:
    """Refuse images or texts that were nearly all new in the `n_rows` that a `reader` has read."""
    most = max((len(each.numbers) for each in reader.vocabularies), default=0)
    if n_rows >= _MIN_ROWS_TO_JUDGE_SYMBOLS and most > _MAX_SHARE_OF_NEW_SYMBOLS * n_rows:
        raise UnsuitableError(
            f"bayes-net learns from images and texts only if they recur exactly, and {most:,} of "
            f"these {n_rows:,} observations were new. Wrap the env to show a few features instead."
        )


def named_columns(reader: ObservationReader) -> Iterator[Column]:
    """Yield a `reader`'s columns: `observation`, `observation_0`..., or by the keys of a Dict."""
    return _renamed(_columns(reader))


def _columns(reader: ObservationReader) -> Iterator[Column]:
    parts = leaves(reader.space)
    for source in reader.layout:
        if isinstance(source, Vocabulary):
            labels = source.labels
            is_whole_part = len(source.parts) == 1
            name = _name(reader.space, parts[source.parts[0]]) if is_whole_part else "observation"
            yield Column(name, len(labels), 0, labels)
            continue
        leaf = parts[source]
        name = _name(reader.space, leaf)
        is_single = math.prod(leaf.space.shape or ()) == 1
        for place, (size, start) in enumerate(_ranges(leaf.space)):
            yield Column(name if is_single else f"{name}_{place}", size, start)


def _name(space: Any, leaf: Leaf) -> str:
    """Join the keys and places that lead to a leaf. A Dict's key takes the place of the default."""
    name = "observation"
    for key in leaf.path:
        replaces = isinstance(space, spaces.Dict) and name == "observation"
        name = str(key) if replaces else f"{name}_{key}"
        space = space[key]
    return name


def _renamed(columns: Iterable[Column]) -> Iterator[Column]:
    """Keep the names apart from each other, and from those that a model or a log gives a role."""
    taken = {*LOG_COLUMNS, *STEP_SYNONYMS, START_TABLE}
    for column in columns:
        name = unused_name(column.name.replace(previous(""), "previous_") or "observation", taken)
        taken.add(name)
        yield column._replace(name=name)


def _ranges(space: Space[Any]) -> Iterator[tuple[int | None, int]]:
    """Yield the `size` and the `start` of a `Column` for each number in a leaf."""
    if ranges := discrete_ranges(space):
        yield from zip(map(int, ranges.sizes), map(int, ranges.starts), strict=True)
    elif isinstance(space, spaces.Box):
        for low, high in zip(map(float, space.low.flat), map(float, space.high.flat), strict=True):
            is_discrete = not np.issubdtype(space.dtype, np.floating)
            if is_discrete and high - low < _MAX_WHOLE_BOX_VALUES:
                yield int(high - low) + 1, int(low)
            else:
                yield None, 0
    else:
        raise UnsuitableError(f"bayes-net cannot read observations of {space}.")


class Ranges:
    """Checks the values of discrete columns. NaN is a missing reading, and is always allowed.

    Args:
        columns: the K columns of a row.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._whole = np.array([column.size is not None for column in columns])
        self._low = np.array([each.start if each.size else -np.inf for each in columns])
        self._high = np.array(
            [each.start + each.size - 1 if each.size else np.inf for each in columns]
        )

    def first_fault(self, rows: Floats) -> tuple[int, str] | None:
        """Return the first of the (N, K) `rows` that has an illegal value, and what is wrong."""
        wrong = (rows < self._low) | (rows > self._high) | (self._whole & (np.floor(rows) < rows))
        if not wrong.any():
            return None
        row, place = np.argwhere(wrong)[0]
        limits = f"a whole number, {self._low[place]:.0f} to {self._high[place]:.0f}"
        return row, f"{self._columns[place].name} is {rows[row, place]:g}; it must be {limits}"

    def checked(self, rows: Floats) -> Floats:
        """Return the (N, K) `rows`, or raise a ValueError if one has an illegal value."""
        if fault := self.first_fault(rows):
            raise ValueError(f"Illegal observation: {fault[1]}.")
        return rows

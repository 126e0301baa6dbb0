"""Readings as people write them: by label, in words, and with gaps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..envs.coding.observations import ObservationReader
from ..envs.names import SpaceNames
from ..envs.spaces.labelled import labelled_readings
from ..envs.spaces.nested import is_text, leaf_values, leaves
from ..models.io.tables.words import MISSING_WORDS
from ..models.learning.columns import Column
from ..models.numerics.arrays import Array, Floats
from ..models.numerics.checks import require_choice
from .model_based.observations import named_columns

TRUTH_WORDS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
"""The number that each word for true or false stands for, in lower case."""
_MAX_LABELLED_NUMBERS = 1000
"""An observation of more numbers than this, such as an image, has no label for each of them."""


def rows_by_label(
    readings: Mapping[str, Any], columns: Sequence[Column], names: Sequence[str]
) -> Floats:
    """Pick out an agent's readings by label, and turn their words into numbers.

    Args:
        readings: a value, or a batch of values, for each label. Other labels are ignored.
        columns: the K parts of the agent's observation.
        names: the log's name for each. The column's own name is accepted too.

    Returns:
        (K,) for one observation or (batch, K), with NaN for a gap.
    """
    parts = []
    for name, column in zip(names, columns, strict=True):
        label = _label_for(name, column, readings)
        if label is None:
            raise _lacking(name, names, readings)
        values = np.asarray(readings[label], object)
        numbers = [_number(value, name, column) for value in values.flat]
        parts.append(np.reshape(numbers, values.shape))
    return np.stack(parts, axis=-1)


def _label_for(name: str, column: Column, readings: Mapping[str, Any]) -> str | None:
    """Find a reading's label: its `name`, that of its `column`, or its name in another case."""
    alike = [label for label in readings if label.casefold() == name.casefold()]
    return next((each for each in (name, column.name, *alike) if each in readings), None)


def _lacking(name: str, names: Sequence[str], readings: Mapping[str, Any]) -> ValueError:
    return ValueError(
        f"The observation has no {name!r}: the agent reads {list(names)}, and was given "
        f"{list(readings)}. Give None or NaN for a reading that is missing."
    )


def is_gap(value: object) -> bool:
    """Return whether a `value` is None, NaN, pandas' NA, or text that a table uses for a gap."""
    return value is None or (np.ndim(value) == 0 and str(value).strip() in MISSING_WORDS)  # type: ignore[arg-type]


def place_of(value: object, words: Sequence[str]) -> int | None:
    """Find a `value` among some `words`, if it is there. A table may have turned 5 into 5.0."""
    word = str(value).strip()
    spellings = (word, word.removesuffix(".0"), f"{word}.0")
    return next((words.index(each) for each in spellings if each in words), None)


def _number(value: object, name: str, column: Column) -> float:
    if column.labels and (place := place_of(value, column.labels)) is not None:
        return column.start + place
    if is_gap(value):
        return np.nan
    word = str(value).strip()
    if column.labels:
        require_choice(f"value of {name!r}:", word, column.labels)
    try:
        return float(TRUTH_WORDS.get(word.lower(), value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError(f"The reading {name!r} must be a number; got {value!r}.") from None


class RowReader:
    """Reads the observations of one episode, one at a time.

    Each number of an observation may go by the name of its sensor, or by the name that
    `EpisodeRecorder` gives to its column.

    Args:
        space: the space of an observation.
        names: the names of its sensors and of their values, if it has any.
    """

    def __init__(self, space: Space[Any], names: SpaceNames) -> None:
        self._space = space
        self._parts = [leaf.space for leaf in leaves(space)]
        self._reader = ObservationReader(space)
        self._columns: list[Column] = []
        if self._reader.width <= _MAX_LABELLED_NUMBERS and all(map(_is_numeric, self._parts)):
            self._columns = list(named_columns(self._reader))
        count = len(self._columns)
        if len(names.values) == count:
            pairs = zip(self._columns, names.values, strict=True)
            self._columns = [column._replace(labels=words) for column, words in pairs]
        self._sensors = names.sensors if len(names.sensors) == count else ()
        self._names = self._sensors or [column.name for column in self._columns]
        self._earlier_labels: set[str] = set()

    def read(self, row: Any) -> list[Array]:
        """Return an array for each leaf of the space, with NaN for a gap in the `row`."""
        readings = labelled_readings(self._space, row)
        if getattr(row, "ndim", None) == 2 and readings is not None:
            if len(row) != 1:
                raise ValueError(f"Give one row at a time; this table has {len(row):,}.")
            readings = {label: values[0] for label, values in readings.items()}
        if row is None:
            readings = {}
        values = self._plain(row) if readings is None else self._labelled(readings)
        parts = [_checked_leaf(*pair) for pair in zip(self._parts, values, strict=True)]
        self._earlier_labels.update(readings or ())
        return parts

    def _plain(self, row: Any) -> list[Any]:
        """Split an observation without labels. Numbers are the space's own, and text is words."""
        if self._columns and self._space.shape is not None:
            values = np.asarray(row, object).ravel()
            if len(values) == len(self._columns):
                return self._numbered(values, [False] * len(values))
        return leaf_values(self._space, row)

    def _labelled(self, readings: dict[str, Any]) -> list[Any]:
        """Find each leaf's value in some `readings`, by the first kind of label that they have."""
        if not readings:
            return [None] * len(self._parts)
        pairs = zip(self._names, self._columns, strict=True)
        labels = [_label_for(name, column, readings) for name, column in pairs]
        if self._goes_by_keys(labels, readings):
            return self._by_keys(readings)
        if not any(labels):
            places = [str(place) for place in range(len(readings))]
            if readings.keys() == set(places):
                return self._plain([readings[place] for place in places])
            # One unnamed number may go by any label, if that is the only one in the episode.
            is_alone = len({*readings, *self._earlier_labels}) == 1
            if is_alone and self._space.shape == () and not self._sensors:
                return self._plain(*readings.values())
            if not labels:
                raise ValueError(f"An observation in {self._space} has no labels. Pass an array.")
        self._check_absent(self._names, labels, readings)
        are_words = [
            bool(self._sensors) and (label or "").casefold() == name.casefold()
            for label, name in zip(labels, self._names, strict=True)
        ]
        return self._numbered([label and readings[label] for label in labels], are_words)

    def _goes_by_keys(self, labels: Sequence[str | None], readings: Mapping[str, Any]) -> bool:
        """Whether the `readings` use a Dict space's keys, where its columns lack `labels`."""
        if not isinstance(self._space, spaces.Dict) or any(each.labels for each in self._columns):
            return False
        has_a_key = any(str(key) in readings for key in self._space)
        return not labels or (has_a_key and not all(labels))

    def _by_keys(self, readings: Mapping[str, Any]) -> list[Any]:
        """Split the values that some `readings` have for the keys of a Dict space."""
        assert isinstance(self._space, spaces.Dict)
        keys = list(map(str, self._space))
        self._check_absent(keys, [key if key in readings else None for key in keys], readings)
        parts = zip(keys, self._space.values(), strict=True)
        return [value for key, part in parts for value in _split(part, readings.get(key))]

    def _check_absent(
        self, names: Sequence[str], labels: Sequence[str | None], readings: Mapping[str, Any]
    ) -> None:
        """Take a reading that is left out for a gap, unless a new label may be its misspelling.

        Args:
            names: the readings that the agent wants.
            labels: the label that was found for each, or None.
            readings: the row.
        """
        if None in labels and readings.keys() - {*labels, *self._earlier_labels}:
            raise _lacking(names[labels.index(None)], names, readings)

    def _numbered(self, values: Any, are_words: Sequence[bool]) -> list[Any]:
        """Turn a value for each column into numbers, and split them between the leaves.

        Args:
            values: the K values.
            are_words: for each, whether even a number must be one of its column's words.
        """
        numbers = []
        for place, (name, column) in enumerate(zip(self._names, self._columns, strict=True)):
            value = values[place]
            if np.size(value) != 1:
                raise ValueError(f"The reading {name!r} must be one value; got {value!r}.")
            if not (are_words[place] or isinstance(value, str)):
                column = column._replace(labels=None)
            numbers.append(_number(np.ravel(value)[0], name, column))
        return leaf_values(self._space, self._reader.observations(np.array(numbers, np.float64)))


def _is_numeric(space: Space[Any]) -> bool:
    kinds = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box
    return isinstance(space, kinds)


def _split(space: Space[Any], value: Any) -> list[Any]:
    """Return `leaf_values` of a `value` in a `space`, where None is a gap in every leaf."""
    return [None] * len(leaves(space)) if value is None else leaf_values(space, value)


def _checked_leaf(space: Space[Any], value: Any) -> Array:
    """Return one leaf's `value` as an array of the shape of its `space`, with NaN for a gap."""
    if is_text(space):
        return np.array(value if isinstance(value, str) else np.nan, object)
    shape = space.shape or ()
    if is_gap(value):
        return np.full(shape, np.nan)
    array = np.asarray(value)
    if array.size != math.prod(shape) or array.squeeze().shape != np.empty(shape).squeeze().shape:
        raise ValueError(f"An observation of shape {array.shape} does not fit {space}.")
    if array.dtype.kind not in "biuf":
        column = Column("observation")
        array = np.array([_number(each, column.name, column) for each in array.flat])
    if np.isinf(array).any():
        raise ValueError(f"A reading is infinite: {array}. Give None or NaN if it is missing.")
    return array.reshape(shape)

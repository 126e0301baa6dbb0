"""The columns of a log, from a file or a DataFrame alike, as numbers or as labels."""

import re
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ...models.arrays import Bools, Floats
from ...models.files import PathLike
from ...models.sequences.columns import Column
from ...models.tables.cells import Cells
from ...models.tables.frame import labelled, named
from ...models.tables.grid import Words
from ...models.tables.words import MISSING_WORDS, is_number
from .observations import LOG_COLUMNS, STEP_SYNONYMS

NEEDED = ("episode", "action", "reward")
_TRUTHS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_INDEX = re.compile(r"column_1|Unnamed: \d+(\.\d+)?|index|level_0")
_MOST_LABELS = 1000


def role_of(name: object) -> str | None:
    """What a column is for, whatever its case; None for an observation."""
    plain = str(name).strip().lower()
    return plain if plain in LOG_COLUMNS else "step" if plain in STEP_SYNONYMS else None


def is_next(name: str, other: str) -> bool:
    """Whether this is `next_<other>` or `<other>_next`, whatever its case and spacing."""
    name, other = (re.sub(r"[\s_-]", "", each).casefold() for each in (name, other))
    return name in (f"next{other}", f"{other}next")


class _FrameCells:
    """A DataFrame with the methods of `Cells`. A level of its index counts if it has a role."""

    def __init__(self, frame: pd.DataFrame) -> None:
        pairs = [(str(name), column) for name, column in frame.items()]
        roles = {role_of(name) for name, _ in pairs} | {None}
        pairs += [
            (str(name), frame.index.get_level_values(level).to_series())
            for level, name in enumerate(frame.index.names)
            if role_of(name) not in roles
        ]
        self.names, self._columns = [name for name, _ in pairs], dict(pairs)
        self.lines = frame.index

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"The log, row {self.lines[row]}: {problem}.")

    def holds_numbers(self, name: str) -> bool:
        return pd.api.types.is_numeric_dtype(self._columns[name])

    def words(self, name: str) -> Words:
        try:
            codes, distinct = pd.factorize(self._columns[name])
        except (TypeError, NotImplementedError):
            raise ValueError(f"The log: column {name!r} must hold one value a cell.") from None
        words = [*map(_text, distinct), ""]
        return Words(codes % len(words), words)

    def numbers(self, name: str) -> Floats:
        if self.holds_numbers(name):
            return self._columns[name].to_numpy(np.float64, na_value=np.nan)
        codes, words = self.words(name)
        values = pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").to_numpy(np.float64)
        if (
            wrong := (np.isnan(values) & [word not in MISSING_WORDS for word in words])[codes]
        ).any():
            row = int(wrong.argmax())
            self.refuse(row, f"{words[codes[row]]!r} in column {name!r} is not a number")
        return values[codes]


def _text(value: Any) -> str:
    """A gap makes pandas store whole numbers as floats."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value).strip()


class LogColumns:
    """A log's columns, each known by its role or else by its name.

    Attributes:
        names: for each column, its name in the source.
    """

    def __init__(
        self, source: pd.DataFrame | PathLike, drop: Sequence[str], literal: Sequence[str]
    ) -> None:
        self._cells: Cells | _FrameCells
        if isinstance(source, pd.DataFrame):
            self._cells, self.title = _FrameCells(source), "The log"
        else:
            self._cells, self.title = Cells(source, header=True), str(source)
        self.length = len(self._cells.lines)
        dropped, self._literal = named(drop, self._cells.names), named(literal, self._cells.names)
        self.names: dict[str, str] = {}
        for name in (name for name in self._cells.names if name not in dropped):
            key = role_of(name) or name
            if key in self.names:
                raise ValueError(
                    f"{self.title} has two columns for {key!r}: "
                    f"drop {self.names[key]!r} or {name!r}."
                )
            self.names[key] = name
        if absent := [name for name in NEEDED if name not in self.names]:
            raise ValueError(
                f"{self.title} needs a column named {absent[0]!r}; it has {list(self.names)}."
            )
        if not self.length:
            raise ValueError(f"{self.title} has no rows.")

    def refuse(self, row: int, problem: str) -> NoReturn:
        self._cells.refuse(row, problem)

    def words(self, key: str) -> Words:
        return self._cells.words(self.names[key])

    def is_numeric(self, key: str) -> bool:
        return self.names[key] not in self._literal and self._cells.holds_numbers(self.names[key])

    def is_worded(self, key: str) -> bool:
        """Whether a column holds labels, rather than numbers and perhaps a stray word."""
        if self.names[key] in self._literal:
            return True
        if self._cells.holds_numbers(self.names[key]) or self._truths(key) is not None:
            return False
        codes, words = self.words(key)
        votes = [0 if word in MISSING_WORDS else -1 if is_number(word) else 1 for word in words]
        return bool(np.array(votes)[codes].sum() >= 0)

    def is_empty(self, key: str) -> bool:
        return not self.is_worded(key) and bool(np.isnan(self.numbers(key)).all())

    def is_index(self, key: str) -> bool:
        """Whether these are the row numbers that pandas adds in `to_csv` or `reset_index`."""
        if not (_INDEX.fullmatch(key) and self._cells.holds_numbers(key)):
            return False
        values = self.numbers(key)
        nameless = key.startswith("Unnamed") or key == "column_1" == self._cells.names[0]
        is_whole = np.array_equal(values, values.round())
        return is_whole and (nameless or len(np.unique(values)) == self.length)

    def next_name(self, key: str) -> str | None:
        return next((other for other in self.names if is_next(other, key)), None)

    def numbers(self, key: str) -> Floats:
        """NaN where a cell is missing. True and false, or yes and no, are 1 and 0."""
        name = self.names[key]
        truths = None if self._cells.holds_numbers(name) else self._truths(key)
        return self._cells.numbers(name) if truths is None else truths

    def _truths(self, key: str) -> Floats | None:
        codes, words = self.words(key)
        if not all(word in MISSING_WORDS or word.lower() in _TRUTHS for word in words):
            return None
        return np.array([_TRUTHS.get(word.lower(), np.nan) for word in words])[codes]

    def flags(self, key: str) -> Bools:
        """A column of true and false. One that is left out, or a gap, is false."""
        if key not in self.names:
            return np.zeros(self.length, bool)
        if self._cells.holds_numbers(self.names[key]):
            values = np.nan_to_num(self.numbers(key))
        else:
            codes, words = self.words(key)
            known = (
                0 if word in MISSING_WORDS else _TRUTHS.get(word.lower(), -1) for word in words
            )
            values = np.fromiter(known, float)[codes]
        if (wrong := (values != 0) & (values != 1)).any():
            codes, words = self.words(key)
            row = int(wrong.argmax())
            self.refuse(row, f"{key} must be true or false, 1 or 0, not {words[codes[row]]!r}")
        return np.asarray(values == 1)

    def labels(self, key: str, later: str | None = None) -> Words:
        """A column's labels, and each row's index into them, or -1. Those of `later` follow."""
        codes, words = self.words(key)
        if later:
            more = self.words(later)
            codes, words = np.append(codes, more.codes + len(words)), words + more.words

        def refuse(row: int, problem: str) -> NoReturn:
            self.refuse(row % self.length, problem)

        name = self.names[key]
        return labelled(name, Words(codes, words), name in self._literal, refuse)

    def with_next(self, key: str) -> Floats:
        """(2, rows): a column's numbers, and its numbers after each step where the log has them."""
        later = self.next_name(key)
        following = self.numbers(later) if later else np.full(self.length, np.nan)
        return np.array([self.numbers(key), following])

    def inferred(self, key: str, most: int) -> tuple[Floats, Column]:
        """As `with_next`, with what kind of column it is.

        Words are labels, whole numbers that span up to `most` discrete, and the rest continuous.
        """
        if self.is_worded(key):
            return self._coded(key)
        values = self.with_next(key)
        if np.isinf(values).any():
            self.refuse(int(np.isinf(values).any(axis=0).argmax()), f"{key} is infinite")
        if np.isnan(values[0]).all():
            raise ValueError(f"{self.title}: column {key!r} is empty. Drop it, or fill it in.")
        low, high = np.nanmin(values), np.nanmax(values)
        start = 0 if low >= 0 and high < most else low
        if (np.floor(values) < values).any() or high - start >= most:
            return values, Column(key)
        return values, Column(key, int(high - start) + 1, int(start))

    def _coded(self, key: str) -> tuple[Floats, Column]:
        codes, labels = self.labels(key, self.next_name(key))
        if not 0 < len(labels) <= min(_MOST_LABELS, max(self.length // 2, 20)):
            raise ValueError(
                f"{self.title}: column {key!r} has {len(labels):,} different words, which is "
                "nothing to learn from. Drop it, or save its numbers plainly."
            )
        values = np.full(2 * self.length, np.nan)
        values[: len(codes)] = np.where(codes < 0, np.nan, codes)
        return values.reshape(2, -1), Column(key, len(labels), 0, labels)

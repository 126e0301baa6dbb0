"""The columns of a log, from a file or a DataFrame alike, as numbers, flags or labels."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
import pandas as pd

from ....models.io.files import PathLike
from ....models.io.tables.body import TextColumn
from ....models.io.tables.cells import Cells
from ....models.io.tables.frame import encode_labels, require_columns
from ....models.io.tables.words import MISSING_WORDS, is_number
from ....models.numerics.arrays import Bools, Floats
from ...rows import TRUTH_WORDS
from .options import Option, OptionNeededError

# The names under which pandas' row numbers end up as a column.
_PANDAS_INDEX = re.compile(r"column_1|Unnamed: \d+(\.\d+)?|index|level_0")


class LogColumns:
    """A log's columns by name, with errors that say where in the log a fault is.

    Args:
        source: a DataFrame, or the file of a table.
        literal: the columns in which every cell but an empty one is a label.

    Attributes:
        title: what messages call the log.
        names: its columns.
        length: its number of rows.
        index: a label for each row: a DataFrame's own, or else its number from 0.
    """

    def __init__(self, source: pd.DataFrame | PathLike, literal: Sequence[str]) -> None:
        self.title = "The log" if isinstance(source, pd.DataFrame) else str(source)
        self._cells = Cells(source, header=True, title=self.title)
        self.names = self._cells.names
        self.length = len(self._cells.lines)
        lines = self._cells.lines
        self.index = lines if isinstance(lines, pd.Index) else pd.RangeIndex(self.length)
        self._literal = require_columns(literal, self.names)

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise a ValueError that gives the line of a `row`, counted from 0, and its `problem`."""
        self._cells.refuse(row, problem)

    def ask(self, row: int, problem: str, *fix: str | Option) -> NoReturn:
        """Raise an `OptionNeededError`, for a problem that an option would solve.

        Args:
            row: the row at fault, counted from 0.
            problem: what is wrong there.
            fix: texts and `Option`s that continue the sentence.
        """
        raise OptionNeededError(f"{self._cells.locate(row)}: {problem}", *fix, ".")

    def spelled(self, name: object) -> str:
        """Return the log's own spelling of a `name`, if just one column has it in some case."""
        alike = [own for own in self.names if own.casefold() == str(name).casefold()]
        return alike[0] if len(alike) == 1 else str(name)

    def words(self, name: str) -> TextColumn:
        """Return the column `name` as it was written."""
        return self._cells.words(name)

    def is_numeric(self, name: str) -> bool:
        """Whether every cell of a column is a number or a gap."""
        return name not in self._literal and self._cells.holds_numbers(name)

    def holds_labels(self, name: str) -> bool:
        """Return whether at least half of the filled cells of the column `name` are labels."""
        if name in self._literal:
            return True
        if self._cells.holds_numbers(name) or self._truths(name) is not None:
            return False
        codes, words = self.words(name)
        counts = np.bincount(codes, minlength=len(words))
        gaps = counts[[word in MISSING_WORDS for word in words]].sum()
        numbers = counts[[is_number(word) for word in words]].sum()
        return bool(2 * numbers <= self.length - gaps)

    def is_empty(self, name: str) -> bool:
        """Whether every cell of a column is a gap."""
        return not self.holds_labels(name) and bool(np.isnan(self.numbers(name)).all())

    def is_flag(self, name: str) -> bool:
        """Whether a column holds only true and false, or 1 and 0, and is true somewhere."""
        values = self.numbers(name) if self._cells.holds_numbers(name) else self._truths(name)
        if values is None:
            return False
        return bool((values == 1).any() and np.isin(np.nan_to_num(values), (0, 1)).all())

    def has_gaps(self, name: str) -> bool:
        """Whether some cell of a column is a gap."""
        if self._cells.holds_numbers(name):
            return bool(np.isnan(self.numbers(name)).any())
        return bool((self.labels(name).codes < 0).any())

    def is_index(self, name: str) -> bool:
        """Return whether `name` holds the row numbers that `to_csv` or `reset_index` adds."""
        if not (_PANDAS_INDEX.fullmatch(name) and self._cells.holds_numbers(name)):
            return False
        values = self.numbers(name)
        nameless = name.startswith("Unnamed") or name == "column_1" == self.names[0]
        is_whole = np.array_equal(values, values.round())
        return is_whole and (nameless or len(np.unique(values)) == self.length)

    def numbers(self, name: str) -> Floats:
        """Return the column `name`, with NaN for a gap, and 1 or 0 for a truth word."""
        truths = None if self._cells.holds_numbers(name) else self._truths(name)
        return self._cells.numbers(name) if truths is None else truths

    def _truths(self, name: str) -> Floats | None:
        """Return a column of truth words as 1, 0 and NaN, or None if it holds anything else."""
        codes, words = self.words(name)
        if not all(word in MISSING_WORDS or word.lower() in TRUTH_WORDS for word in words):
            return None
        return np.array([TRUTH_WORDS.get(word.lower(), np.nan) for word in words])[codes]

    def flags(self, name: str | None) -> Bools:
        """Return the column `name` as booleans. A gap is false, as is every row with no name."""
        if name is None:
            return np.zeros(self.length, bool)
        if self._cells.holds_numbers(name):
            values = np.nan_to_num(self.numbers(name))
        else:
            codes, words = self.words(name)
            known = (
                0 if word in MISSING_WORDS else TRUTH_WORDS.get(word.lower(), -1) for word in words
            )
            values = np.fromiter(known, float)[codes]
        if (wrong := (values != 0) & (values != 1)).any():
            codes, words = self.words(name)
            row = int(wrong.argmax())
            self.refuse(row, f"{name} must be true or false, 1 or 0, not {words[codes[row]]!r}")
        return np.asarray(values == 1)

    def labels(self, name: str, next_name: str | None = None) -> TextColumn:
        """Read a column as labels.

        Args:
            name: the column.
            next_name: the column of its next values, if any, which shares the labels.

        Returns:
            The labels, and each row's index into them, or -1 for a gap. The N rows of `next_name`
                follow the N rows of `name`.
        """
        codes, words = self.words(name)
        if next_name:
            more = self.words(next_name)
            codes = np.append(codes, more.codes.astype(np.int64) + len(words))
            words = words + more.words

        def refuse(row: int, problem: str) -> NoReturn:
            self.refuse(row % self.length, problem)

        return encode_labels(name, TextColumn(codes, words), name in self._literal, refuse)

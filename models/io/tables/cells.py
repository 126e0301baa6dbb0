"""A table as named columns of words or numbers, with errors that name the line or the row."""

import os
import re
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.checks import require_choice
from ..files import PathLike
from .body import TextColumn
from .layout import resembles_data
from .rows import filled_length
from .sources import frame_source, open_source
from .words import MISSING_WORDS, NOT_A_NUMBER, is_code, is_number, may_be_thousands

# In a shorter table, a row with labels of its own is too common to be taken for a remark. This is a
# round number.
_ROWS_TO_JUDGE = 20
# Spellings of infinity, which count as numbers.
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


class Cells:
    """The rows of data in a file or a DataFrame, which are read by the same rules.

    Args:
        source: a file, as `read_table` describes it, or a DataFrame, whose index is no column.
        header: whether a file's first row names its columns. By default, that is worked out.
        title: what errors call a DataFrame.

    Attributes:
        names: the columns, less those that have neither a name nor a value.
        lines: (rows,) each row's line or row in the file, or its label in the DataFrame's index.
        separator: what separates the cells of a text file; otherwise a comma.
        decimal: the decimal mark of the numbers that are written as text.
    """

    def __init__(
        self, source: PathLike | pd.DataFrame, header: bool | None = None, title: str = "The table"
    ) -> None:
        if isinstance(source, pd.DataFrame):
            self.path = title
            opened = frame_source(source, title)
        elif isinstance(source, str | os.PathLike):
            self.path = str(source)
            opened = open_source(source, header)
        else:
            raise ValueError(f"Expected a DataFrame or a file, not a {type(source).__name__}.")
        self.layout, self.has_header, names, self._body, self._unit = opened
        self.separator = self.layout.separator
        self.decimal = self.layout.decimal
        body = self._body
        body.drop(self._copies_of_header())
        if not len(body.lines):
            where = f", line {self.layout.line}" if self._unit == "line" else ""
            raise ValueError(f"{self.path}{where}: a header and no rows.")
        if self._ends_in_a_total():
            body.drop(body.lines == body.lines[-1])
        self.lines: Ints | pd.Index[Any] = (
            source.index[body.lines - 1] if isinstance(source, pd.DataFrame) else body.lines
        )
        # Spreadsheets keep blank margins and spacer columns.
        kept = [
            position for position, name in enumerate(names) if name or not self._is_blank(position)
        ]
        self.names = [
            names[position] or f"column_{count + 1}" for count, position in enumerate(kept)
        ]
        self._positions = dict(zip(self.names, kept, strict=True))
        if len(self._positions) < len(kept):
            self.refuse(0, "an unnamed column would get another's name. Name it in the header")
        for row in (0, -1):
            if self._is_remark(row):
                self.refuse(
                    row,
                    "this row is unlike all the others, as units, a note or a second header "
                    "would be. Delete it or, if it is data, move it to the middle",
                )

    def refuse(self, row: int, problem: str) -> NoReturn:
        """Raise a ValueError that gives the line of a `row`, counted from 0, and its `problem`."""
        raise ValueError(f"{self.locate(row)}: {problem}.")

    def locate(self, row: int) -> str:
        """Return where a `row`, counted from 0, is in its source, such as "log.csv, line 7"."""
        return f"{self.path}, {self._unit} {self.lines[row]}"

    def words(self, name: str) -> TextColumn:
        """Return the column called `name` as it was written, words for a missing cell included."""
        return self._body.words(self._position(name))

    def read_words(self, names: Iterable[str]) -> None:
        """Prepare `words` for all the columns in `names`, in one pass over the file."""
        self._body.read_words(map(self._position, names))

    def numbers(self, name: str) -> Floats:
        """Read a column as numbers.

        Args:
            name: the column.

        Returns:
            (rows,) floats, with NaN for a missing cell.

        Raises:
            ValueError: if a cell is no number, or if the column's decimal mark is ambiguous.
        """
        if (position := self._position(name)) in self._body.numbers:
            return self._body.numbers[position]
        codes, words = self._body.words(position)

        def refuse(word: str, fault: str) -> NoReturn:
            row = int(np.argmax(codes == words.index(word)))
            self.refuse(row, f"{word!r} in column {name!r} {fault}")

        if (word := _first_label(words)) is not None:
            refuse(word, NOT_A_NUMBER)
        own, other = (".", ",") if self.layout.decimal == "." else (",", ".")
        if marked := [word for word in words if other in word and word not in MISSING_WORDS]:
            if any(own in word for word in filter(is_number, words)):
                refuse(marked[0], f"has {other!r} where others have {own!r}. Use one decimal mark")
            if all(map(may_be_thousands, marked)):
                refuse(
                    marked[0],
                    "may have a decimal mark or a thousands separator. "
                    "Save it with decimal points and no thousands separators",
                )
        values: Floats = np.array(list(map(_value, words)))[codes]
        return values

    def holds_numbers(self, name: str) -> bool:
        """Return whether each cell of the column `name` is a number or a gap. 007 is no number."""
        if (position := self._position(name)) in self._body.numbers:
            return True
        words = self._body.words(position).words
        return _first_label(words) is None and not any(map(is_code, words))

    def _position(self, name: str) -> int:
        require_choice("column", name, self._positions)
        if self._positions[name] in self._body.nested:
            raise ValueError(
                f"{self.path}: column {name!r} must hold one value a cell, not lists or the like."
            )
        return self._positions[name]

    def _cells(self, row: int) -> list[str]:
        """A row's cells, with "0" for any number and "" for a gap among numbers."""

        def cell(position: int) -> str:
            if position in self._body.numbers:
                return "" if np.isnan(self._body.numbers[position][row]) else "0"
            codes, words = self._body.words(position)
            return words[int(codes[row])]

        return [cell(position) for position in range(self.layout.width)]

    def _is_blank(self, position: int) -> bool:
        values = self._body.numbers.get(position)
        if values is not None and not np.isnan(values).all():
            return False
        return not any(self._body.words(position).words)

    def _copies_of_header(self) -> Bools:
        """Return the mask of the rows that repeat the header, as in files joined end to end."""
        heading, *below = self.layout.opening
        is_data = resembles_data(heading, [row for row in below if row != heading])
        copies = np.full(len(self._body.lines), self.has_header and not is_data)
        for position, name in enumerate(heading[: min(filled_length(heading), self.layout.width)]):
            if position in self._body.numbers and not is_number(name):
                copies &= np.isnan(self._body.numbers[position]) & (name in MISSING_WORDS)
            elif copies.any():
                codes, words = self._body.words(position)
                copies &= np.array([word == name for word in words])[codes]
        return copies

    def _ends_in_a_total(self) -> bool:
        """Return whether the last row is the only one labelled "Total", and holds only numbers."""
        label, *sums = self._cells(-1)
        if label.lower() not in ("total", "totals", "grand total") or len(self._body.lines) < 2:
            return False
        earlier = self._body.words(0).take(np.arange(len(self._body.lines) - 1)).words
        return all(map(is_number, filter(None, sums))) and label not in earlier

    def _is_remark(self, row: int) -> bool:
        """Whether a row has only words of its own, in columns where the other rows have none."""
        cells = self._cells(row)
        filled = [position for position, cell in enumerate(cells) if cell not in MISSING_WORDS]
        if len(self.names) < 2 or len(self.lines) < _ROWS_TO_JUDGE or any(map(is_number, cells)):
            return False
        stands_out = False
        for codes, words in map(self._body.words, filled):
            counts = np.bincount(codes)
            if counts[codes[row]] > 1:
                return False
            once = [words[code] for code in np.flatnonzero(counts == 1)]
            stands_out |= sum(not (is_number(w) or w in MISSING_WORDS) for w in once) == 1
        return stands_out


def _first_label(words: list[str]) -> str | None:
    """Return the first word that is neither a number nor a gap, if there is one."""
    numeric = (is_number(w) or w in MISSING_WORDS or _INFINITY.fullmatch(w) for w in words)
    return next((word for word, fits in zip(words, numeric, strict=True) if not fits), None)


def _value(word: str) -> float:
    return np.nan if word in MISSING_WORDS else float(word.replace(",", ".").replace("\u2212", "-"))

"""The body of a text table, column by column, as pandas parses it.

pandas pads a short row in silence, and lets a stray quote swallow lines. Where its result shows
that either may have happened, or that rows are blank, the file is checked row by row.
"""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.lib import NumpyVersion

from .body import TableBody, TextColumn, numbers_of, words_of
from .formats import is_compressed, open_file
from .layout import TableLayout, TextRows
from .rows import filled_length, split_rows
from .words import MISSING_WORDS, USUAL_GAPS, is_code, is_number

# Words that pandas turns into truth values or numbers, in any letter case.
_CONVERTED_BY_PANDAS = {"true", "false", "inf", "infinity", "nan"}
# Before 3.1, pandas rounds floats loosely, and cuts short a long row that begins one of its chunks.
_IS_OLD_PANDAS = NumpyVersion(pd.__version__) < "3.1.0"
# The slower options of `read_csv` that avoid both faults.
_EXACT_PARSING: dict[str, Any] = (
    {"float_precision": "round_trip", "low_memory": False} if _IS_OLD_PANDAS else {}
)


class TextBody(TableBody):
    """The rows of a text file, numbered by their lines.

    Args:
        path: the file, which may be compressed.
        layout: how to split it.
        has_header: whether its first row is left out, as the names of the columns.
    """

    def __init__(self, path: Path, layout: TableLayout, has_header: bool) -> None:
        super().__init__()
        self._path = path
        self._layout = layout
        self._length = max(len(row.cells) for row in layout.rows)
        layout.require_fit(layout.rows[0])
        self._top = layout.rows[:2][-1] if has_header else layout.rows[0]
        if has_header and len(layout.rows) == 1:
            self._check_rows()  # An open quote may be why.
            raise ValueError(f"line {layout.line}: a header and no rows.")
        count = self._read_columns(layout.opening[has_header:])
        if self._rows is None and not self._is_regular(count):
            self._check_rows()
        if self._rows is None:
            self.lines = self._top.line + np.arange(count)
        else:
            self._select(self._rows)

    def _read_columns(self, opening: TextRows) -> int:
        """Read each column as what it seems to be, and return the number of rows."""
        dtypes = {place: _dtype_for(opening, place) for place in range(self._layout.width)}
        try:
            frame = self._parse(dtypes)
        except pd.errors.ParserError:
            self._check_rows()  # If it passes them, some end in more blank cells than the first.
            frame = self._parse(dtypes)
        for place, dtype in dtypes.items():
            if dtype:
                self._words[place] = words_of(frame[place])
            elif (values := numbers_of(frame[place])) is not None:
                self.numbers[place] = values
        self._words |= self._as_words(list(dtypes.keys() - self.numbers - self._words.keys()))
        return len(frame)

    def _as_words(self, places: list[int]) -> dict[int, TextColumn]:
        if not places:
            return {}
        frame = self._parse(dict.fromkeys(places, "object"))
        return {place: words_of(frame[place]) for place in places}

    def _parse(self, dtypes: Mapping[int, str | None]) -> pd.DataFrame:
        """Parse every row, blank ones too. pandas tries a column whose dtype is None as numbers."""
        layout = self._layout
        source, skipped = self._source()
        worded: dict[Any, Any] = {place: dtype for place, dtype in dtypes.items() if dtype}
        gaps: Any = {p: list(USUAL_GAPS) for p in range(self._length) if p not in worded}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                source,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                quotechar=layout.quote,
                decimal=layout.decimal,
                skiprows=skipped,
                header=None,
                names=range(self._length),
                dtype=worded,
                na_values=gaps,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                encoding="utf-8-sig",
                compression="gzip" if source == self._path and is_compressed(self._path) else None,
                **_EXACT_PARSING,
            )
        return cast(pd.DataFrame, frame)

    def _source(self) -> tuple[Path | io.StringIO, int]:
        """What pandas is to read, and how many lines to skip.

        It reads a path on every core, but skips reliably only one line that ends in a line feed.
        """
        with open_file(self._path, "rt", encoding="utf-8-sig", newline="") as file:
            if self._top.line <= 2 and file.readline().endswith("\n"):
                return self._path, self._top.line - 1
        return io.StringIO(self._text_of_body()), 0

    def _is_regular(self, count: int) -> bool:
        """Return whether each of the `count` lines is certainly one full row that is not blank."""
        width = self._layout.width
        if self._length > width or any("\n" in w for _, own in self._words.values() for w in own):
            return False
        empty = self._empty(width - 1)
        if not empty.any():
            return True
        for place in range(width - 1):
            empty &= self._empty(place)
        if empty.any() or self._layout.separator == " ":
            return False
        body = self._text_of_body()
        is_full = body.count(self._layout.separator) == count * (width - 1)
        return is_full and self._layout.quote not in body

    def _text_of_body(self) -> str:
        with open_file(self._path, "rt", encoding="utf-8-sig") as file:
            return str(file.read()).split("\n", self._top.line - 1)[-1]

    def _check_rows(self) -> None:
        """Refuse a row that does not fit, and find those that are not blank."""
        layout = self._layout
        found = []
        with open_file(self._path, "rt", encoding="utf-8-sig") as file:
            for row in split_rows(file, layout.separator, layout.quote):
                self._length = max(self._length, len(row.cells))
                if row.place >= self._top.place and filled_length(row.cells):
                    layout.require_fit(row)
                    found.append((row.place - self._top.place, row.line))
        self._rows, self.lines = np.array(found).T


def _dtype_for(opening: TextRows, place: int) -> str | None:
    """Choose the dtype for a column from its first cells. None means numbers, if possible."""
    cells = {row[place] for row in opening if place < len(row)} - MISSING_WORDS
    if all(is_number(cell) and not is_code(cell) for cell in cells):
        return None
    # Categories are quicker, but pandas would make one of TRUE and True, or of 01 and 1.
    has_word = any(
        cell.isidentifier() and cell.lower() not in _CONVERTED_BY_PANDAS for cell in cells
    )
    return "category" if has_word else "object"

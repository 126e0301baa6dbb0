"""A file's table as named columns of words or numbers, with errors that name the line."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..errors import require_choice, require_count
from ..files import PathLike
from .grid import Grid, Words
from .layout import Layout, Rows, filled_length, find_layout, resembles_data
from .words import MISSING_WORDS, NOT_A_NUMBER, is_number, may_be_thousands

MOST_BYTES = 4_000_000_000
_ROWS_TO_JUDGE = 20
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


class _Scanned(NamedTuple):
    """A column's plain numbers, and the rows and words of the cells that are something else."""

    values: Floats
    rows: Ints
    others: Words


class Cells:
    """The rows of data in a file. `read_table` describes the format and `header`.

    Attributes:
        names: the columns, less those that have neither a name nor a value.
        lines: (rows,) each row's line in the file.
    """

    def __init__(self, path: PathLike, header: bool | None = None) -> None:
        self.path = path
        with _opened(path) as text:
            self.layout = layout = find_layout(text)
            self.has_header = layout.has_header() if header is None else header
            self._grid = grid = Grid(text, layout.separator, layout.quote)
            grid.require_closed_quotes()
            rows = _data_rows(grid, layout, self.has_header)
            names = layout.names() if self.has_header else [""] * layout.width
            self._firsts, self.lines = grid.firsts[rows], grid.lines[rows]
            self._read_ahead(layout.opening[self.has_header :])
        # Spreadsheets keep blank margins and spacer columns.
        kept = [place for place, name in enumerate(names) if name or not self._is_blank(place)]
        self.names = [names[place] or f"column_{count + 1}" for count, place in enumerate(kept)]
        self._places = dict(zip(self.names, kept, strict=True))
        if len(self._places) < len(kept):
            self.refuse(0, "an unnamed column would get another's name. Name it in the header")
        for row in (0, -1):
            if self._is_remark(row, grid.rows([rows[row]])[0]):
                self.refuse(
                    row,
                    "this row is unlike all the others, as units, a note or a second header "
                    "would be. Delete it or, if it is data, move it to the middle",
                )

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {self.lines[row]}: {problem}.")

    def words(self, name: str) -> Words:
        """A column as it was written, words for a missing cell included."""
        return self._words_at(self._place(name))

    def numbers(self, name: str) -> Floats:
        """A column as floats, with NaN for a missing cell."""
        values, rows, (codes, words) = self._numbers_at(self._place(name))
        if not len(rows):
            return values

        def refuse(word: str, fault: str) -> NoReturn:
            row = rows[np.argmax(codes == words.index(word))]
            self.refuse(row, f"{word!r} in column {name!r} {fault}")

        if (word := _first_label(words)) is not None:
            refuse(word, NOT_A_NUMBER)
        own, other = (".", ",") if self.layout.decimal == "." else (",", ".")
        if marked := [word for word in words if other in word and word not in MISSING_WORDS]:
            has_fractions = (np.floor(values) < values).any()
            if has_fractions or any(own in word for word in filter(is_number, words)):
                refuse(marked[0], f"has {other!r} where others have {own!r}. Use one decimal mark")
            if all(map(may_be_thousands, marked)):
                refuse(
                    marked[0],
                    "may have a decimal mark or a thousands separator. "
                    "Save it with decimal points and no thousands separators",
                )
        values = values.copy()
        values[rows] = np.array(list(map(_value, words)))[codes]
        return values

    def holds_numbers(self, name: str) -> bool:
        """Whether every cell is a number or missing.

        Codes such as 007 do not count: they would lose their zeros, long ones their last digits.
        """
        place = self._place(name)
        words = (self._words.get(place) or self._numbers_at(place).others).words
        return _first_label(words) is None and not any(
            word.isdecimal() and (len(word) > 15 or (len(word) > 1 and word[0] == "0"))
            for word in words
        )

    def _place(self, name: str) -> int:
        require_choice("column", name, self._places)
        return self._places[name]

    def _read_ahead(self, opening: Rows) -> None:
        """Read each column as what it seems to be. One pass is far quicker than one for each."""
        numeric, worded = list[int](), list[int]()
        for place in range(self.layout.width):
            cells = (row[place] for row in opening if place < len(row))
            first = next((cell for cell in cells if cell not in MISSING_WORDS), "0")
            (numeric if is_number(first) else worded).append(place)
        self._words = dict(zip(worded, self._grid.words(self._firsts, worded), strict=True))
        self._numbers = dict(zip(numeric, self._scanned(numeric), strict=True))

    def _scanned(self, places: list[int]) -> Iterator[_Scanned]:
        columns = self._grid.numbers(self._firsts, places, self.layout.decimal)
        for place, values in zip(places, columns, strict=True):
            others = Words(rows := np.flatnonzero(np.isinf(values)), [])
            if len(rows):
                [others] = self._grid.words(self._firsts[rows], [place])
            yield _Scanned(values, rows, others)

    def _words_at(self, place: int) -> Words:
        if place not in self._words:
            [self._words[place]] = self._grid.words(self._firsts, [place])
        return self._words[place]

    def _numbers_at(self, place: int) -> _Scanned:
        if place not in self._numbers:
            [self._numbers[place]] = self._scanned([place])
        return self._numbers[place]

    def _is_blank(self, place: int) -> bool:
        values, _, others = self._numbers_at(place)
        return not (np.isfinite(values).any() or any(others.words))

    def _is_remark(self, row: int, cells: list[str]) -> bool:
        """Whether a row has only words of its own, in columns where the other rows have none."""
        filled = [place for place, cell in enumerate(cells) if cell not in MISSING_WORDS]
        if len(self.names) < 2 or len(self.lines) < _ROWS_TO_JUDGE or any(map(is_number, cells)):
            return False
        stands_out = False
        for codes, words in map(self._words_at, filled):
            counts = np.bincount(codes)
            if counts[codes[row]] > 1:
                return False
            once = [words[code] for code in np.flatnonzero(counts == 1)]
            stands_out |= sum(not (is_number(w) or w in MISSING_WORDS) for w in once) == 1
        return stands_out


def first_row(path: PathLike) -> list[str]:
    """The cells that open a file's table, whether they are names or data."""
    with _opened(path) as text:
        return find_layout(text).opening[0]


@contextmanager
def _opened(path: PathLike) -> Iterator[memoryview]:
    """Yield a file's bytes, and put its name before the errors that follow."""
    require_count(f"The size of {path} in bytes", Path(path).stat().st_size, 0, MOST_BYTES)
    text = np.fromfile(path, np.uint8).data  # NumPy's large pages fill faster than a bytes object.
    try:
        yield text[3:] if bytes(text[:3]) == codecs.BOM_UTF8 else text
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None


def _first_label(words: list[str]) -> str | None:
    numeric = (is_number(w) or w in MISSING_WORDS or _INFINITY.fullmatch(w) for w in words)
    return next((word for word, fits in zip(words, numeric, strict=True) if not fits), None)


def _value(word: str) -> float:
    return np.nan if word in MISSING_WORDS else float(word.replace(",", ".").replace("\u2212", "-"))


def _data_rows(grid: Grid, layout: Layout, has_header: bool) -> Ints:
    """The grid's rows, less titles, headers and a closing total. All must fit the table."""
    rows = np.arange(layout.titles, len(grid.lines))
    if len(misfits := rows[_misfits(grid, rows, layout.width)]):
        raise ValueError(
            f"line {grid.lines[misfits[0]]}: {grid.lengths[misfits[0]]} cells, where the table has "
            f"{layout.width} columns."
        )
    if has_header:
        rows = rows[1:]
        heading, *below = layout.opening
        # Files joined end to end repeat their header.
        if not resembles_data(heading, [row for row in below if row != heading]):
            rows = np.delete(rows, _copies(grid, layout, rows))
    if not len(rows):
        raise ValueError(f"line {layout.line}: a header and no rows.")
    label, *sums = grid.rows([rows[-1]])[0]
    is_total = label.lower() in ("total", "totals", "grand total") and len(rows) > 1
    if is_total and all(map(is_number, filter(None, sums))):
        [(_, earlier)] = grid.words(grid.firsts[rows[:-1]], [0])
        return rows if label in earlier else rows[:-1]
    return rows


def _misfits(grid: Grid, rows: Ints, width: int) -> Bools:
    """Which rows are too short, or have something beyond the table's width."""
    extra = grid.lengths[rows] - width
    wrong: Bools = extra < 0
    longer = np.flatnonzero(extra > 0)
    codes, words = grid.runs(grid.firsts[rows[longer]] + width, extra[longer])
    wrong[np.repeat(longer, extra[longer])[np.array(list(map(bool, words)), bool)[codes]]] = True
    return wrong


def _copies(grid: Grid, layout: Layout, rows: Ints) -> Ints:
    """The places among `rows` of those that equal the header."""
    heading = layout.opening[0]
    last = min(filled_length(heading), layout.width) - 1
    initial = grid.initials(grid.firsts[layout.titles] + last)
    alike = np.flatnonzero(grid.initials(grid.firsts[rows] + last) == initial)
    for column in range(last + 1):
        if len(alike):
            [(codes, words)] = grid.words(grid.firsts[rows[alike]], [column])
            alike = alike[np.array([word == heading[column] for word in words])[codes]]
    return alike

"""Work out from its first lines how a text table is laid out."""

import re
from collections import Counter
from itertools import filterfalse, pairwise
from typing import NamedTuple

import numpy as np

from ..errors import require_count
from .grid import Grid
from .words import MISSING_WORDS, is_number, may_be_thousands

MOST_COLUMNS = 100_000
_ENOUGH_CELLS, _LEAST_ROWS = 4000, 20
# In order of preference: a comma is more often part of a cell than a semicolon is.
_SEPARATORS = "\t;|,"
_HEAD = re.compile(rb"(?:[\s,;|]*+[^\r\n]*+){200}\s?")  # 200 lines that are not blank
_ONE_NUMBER = re.compile(r"-?\d+(,\d+| \d{3})")
_QUOTED = {
    quote: re.compile(rf"[,;|\t\n] *{quote}[^{quote}\n]*{quote} *(?=[,;|\t\r\n])".encode())
    for quote in "\"'"
}

Rows = list[list[str]]


class Layout(NamedTuple):
    """How to split a table, and how it opens."""

    separator: str
    quote: str
    decimal: str
    width: int
    titles: int  # how many rows stand above the table
    line: int  # where it begins
    opening: Rows

    def has_header(self) -> bool:
        """Whether the first row names the columns. If it could also be data, that is an error."""
        first, *below = self.opening
        cells = [cell for cell in first if cell not in MISSING_WORDS]
        if not all(map(is_number, cells)):
            if not resembles_data(first[: self.width], below):
                return True
        elif self.titles and all(_ONE_NUMBER.fullmatch(self._text(row)) for row in self.opening):
            raise ValueError(
                f"line {self.line}: cannot tell whether {self._text(first)!r} is one number or two "
                "columns. Write one number like 1234.5. For two, pass header=False (--no-header)."
            )
        elif len(cells) < 2 or not _count_up(cells):
            return False
        raise ValueError(
            f"line {self.line}: cannot tell whether this row is data or the names of the columns. "
            "Say which, with header=False or header=True (--no-header or --header)."
        )

    def _text(self, row: list[str]) -> str:
        return self.separator.join(row)

    def names(self) -> list[str]:
        """The first row as a header, with "" for a column that it leaves unnamed."""
        first, *others = self.opening[0][: self.width]
        names = [first.removeprefix("# "), *others]
        for name, count in Counter(filter(None, names)).most_common(1):
            if count > 1:
                raise ValueError(
                    f"line {self.line}: two columns are named {name!r}. Rename one or, if the "
                    "file has no header, pass header=False (--no-header)."
                )
        return names


def find_layout(text: memoryview) -> Layout:
    """Choose the separator under which the most rows agree on their width."""
    head = bytes(text[: next(_HEAD.finditer(text)).end()])
    quote = max(_QUOTED, key=lambda mark: len(_QUOTED[mark].findall(b"\n%b\n" % head)))
    grids = {separator: Grid(memoryview(head), separator, quote) for separator in _SEPARATORS + " "}
    votes = {separator: _votes(grids[separator]) for separator in _SEPARATORS}
    separator = max(votes, key=votes.__getitem__) if any(votes.values()) else ","
    if _is_spaced(grids[" "], votes[separator], head):
        separator = " "
    grid = grids[separator]
    if not len(grid.lines):
        grid.require_closed_quotes()
        raise ValueError("line 1: the file holds no table.")
    require_count("the number of columns", int(grid.lengths.max()), most=MOST_COLUMNS)
    rows, usual = _first_rows(grid), _usual_length(grid)
    if b"\0" in head:
        raise ValueError("line 1: not a text table. Save it as CSV in UTF-8.")
    width = max(1, *(filled_length(row) for row in rows if len(row) == usual))
    titles = _count_titles(rows, width)
    decimal = _decimal_mark(rows[titles:], separator)
    return Layout(separator, quote, decimal, width, titles, int(grid.lines[titles]), rows[titles:])


def _decimal_mark(rows: Rows, separator: str) -> str:
    """A comma if some number shows that. Semicolons do too, unless a number shows otherwise."""
    marked = [cell for cell in set().union(*rows) if "," in cell or "." in cell]
    numbers = list(filter(is_number, marked))
    clear = "".join(filterfalse(may_be_thousands, numbers))
    return "," if "," in clear or (separator == ";" and numbers and not clear) else "."


def _usual_length(grid: Grid) -> int:
    lengths = Counter(grid.lengths.tolist())
    return int(max(lengths, key=lambda length: (lengths[length], length), default=1))


def _first_rows(grid: Grid) -> Rows:
    """Enough to judge by, which in a wide table is fewer."""
    usual = _usual_length(grid)
    regular = np.flatnonzero(grid.lengths == usual)[: max(_ENOUGH_CELLS // usual, _LEAST_ROWS)]
    return grid.rows(range(regular[-1] + 1))


def _votes(grid: Grid) -> int:
    """How many rows a separator cuts into the same number of cells."""
    usual = _usual_length(grid)
    return int((grid.lengths == usual).sum()) if usual > 1 else 0


def _is_spaced(grid: Grid, rival_votes: int, head: bytes) -> bool:
    """Whether spaces set the columns apart, rather than the words within a cell."""
    if (votes := _votes(grid)) < max(rival_votes, 1):
        return False
    usual, rows = _usual_length(grid), _first_rows(grid)
    last = [row for row in rows if len(row) == usual][-5:][1:]
    if all(is_number(cell) or cell in MISSING_WORDS for row in last for cell in row):
        return votes > 1  # Any commas are decimal ones.
    if rival_votes or votes < 0.8 * len(grid.lines):
        return False
    if (usual > 2 and len(rows[0]) > 1) or re.search(rb'\S  +\S| "|" ', head):
        return True
    raise ValueError(
        f"line {grid.lines[rows.index(last[-1])]}: cannot tell whether "
        f"{' '.join(last[-1])!r} is one value or {usual} columns. Put each value in quotes, or "
        "separate the columns with commas."
    )


def _count_titles(rows: Rows, width: int) -> int:
    """The leading rows that neither fit the table nor could be damaged rows of it."""
    for place, row in enumerate(rows):
        below, length = rows[place + 1 :], filled_length(row)
        if length == width or resembles_data(row[:length], below):
            return place
        nearly_fits = length > 1 and abs(length - width) == 1 and row[0] != "#"
        if nearly_fits and below and resembles_data(below[0], below[1:]):
            return place
    return 0


def _count_up(cells: list[str]) -> bool:
    """Whether the cells could be numbered columns: 0, 1, 2, or years."""
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def resembles_data(row: list[str], below: Rows) -> bool:
    """Whether most cells of a row are like those under them: the same word, or numbers too."""
    alike = 0
    for column, cell in enumerate(row):
        others = [cells[column] for cells in below if column < len(cells)]
        alike += cell in others or (is_number(cell) and any(map(is_number, others)))
    return alike > len(row) / 2


def filled_length(row: list[str]) -> int:
    """The number of cells, not counting blank ones at the end."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length

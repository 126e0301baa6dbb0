"""Read CSV, TSV and other text tables as people save them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, count, dropwhile, pairwise
from typing import Any

import numpy as np
import pandas as pd

from .arrays import Array, Floats, Ints
from .errors import require_choice, require_count
from .files import PathLike, read_text
from .table_layout import (
    MISSING_WORDS,
    Layout,
    filled_length,
    find_layout,
    is_number,
    resembles_data,
    split_rows,
)
from .table_quick import Numbers, gather_numbers, gather_regular

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_ROWS_TO_JUDGE = 20
_CODE = re.compile(r"0\d|\d{16,}$")


@dataclass(frozen=True)
class Cells:
    """A table as text, with each row's line in the file.

    Attributes:
        written: gives a column as each row's index into its distinct words, and those words. So a
            word is stored and parsed only once, however often it occurs.
        parsed: the columns that are already known to be plain numbers.
    """

    path: PathLike
    names: list[str]
    lines: Ints
    written: Callable[[int], tuple[Ints, Array]]
    separator: str
    decimal_commas: bool = False
    parsed: Mapping[str, Floats] = field(default_factory=dict)

    def _column(self, name: str) -> tuple[Ints, list[str]]:
        """A column's words, with "" for a missing cell, and each row's index into them."""
        require_choice("column", name, self.names)
        rows, words = self.written(self.names.index(name))
        return rows, [
            "" if word in MISSING_WORDS else word for word in map(str.strip, words.tolist())
        ]

    def texts(self, name: str) -> Array:
        """A column as an array of str objects, with "" for a missing cell."""
        rows, words = self._column(name)
        return np.array(words, object)[rows]

    def verbatim(self, name: str) -> Array:
        """A column as it was written, words for a missing cell included."""
        rows, words = self.written(self.names.index(name))
        return words[rows]

    def numbers(self, name: str) -> Floats:
        """A column as floats, with NaN for a missing cell. An error names the line."""
        if name in self.parsed:
            return self.parsed[name].copy()
        rows, words = self._column(name)
        try:
            return _parse_numbers(words, self.decimal_commas)[rows]
        except _BadNumberError as error:
            word, fault = error.args
            line = self.lines[np.argmax(rows == words.index(word))]
            raise ValueError(
                f"{self.path}, line {line}: {word!r} in column {name!r} {fault}."
            ) from None

    def series(self, name: str) -> "pd.Series[Any]":
        """A column as numbers if it holds only those, and otherwise as categories."""
        if name in self.parsed and (np.round(self.parsed[name]) != self.parsed[name]).any():
            return pd.Series(self.numbers(name))
        rows, words = self._column(name)
        try:
            values = _parse_numbers(words, self.decimal_commas)
        except _BadNumberError:
            values = None
        # As numbers, codes such as 007 would lose their zeros, and long ones their last digits.
        if values is None or any(map(_CODE.match, words)):
            words = [unicodedata.normalize("NFC", word) for word in words]
            states = sorted(set(words) - {""}, key=natural_order)
            code_of = {state: code for code, state in enumerate(states)}
            codes = np.array([code_of.get(word, -1) for word in words], np.int32)[rows]
            return pd.Series(pd.Categorical.from_codes(codes, pd.Index(states), validate=False))
        whole = (np.abs(values) < 2**53) & (values == np.round(values))
        return pd.Series((values.astype(np.int64) if whole.all() else values)[rows])


class _BadNumberError(ValueError):
    """Carries the word at fault and what is wrong with it."""


def _parse_numbers(words: list[str], decimal_commas: bool) -> Floats:
    joined = "".join(words)
    plain = words
    if "," in joined or "\u2212" in joined:
        plain = [word.replace(",", ".").replace("\u2212", "-") for word in words]
    try:
        values = np.array([float(word or "nan") for word in plain])
    except ValueError:
        values = None
    if values is None or "_" in joined:  # Python reads 1_000, which in a table is a label.
        raise _BadNumberError(next(w for w in words if w and not is_number(w)), "is not a number")
    if "," in joined and "." in joined:
        comma = next(word for word in words if "," in word)
        raise _BadNumberError(comma, "has a comma, where other cells have a decimal point")
    if (foreign := "." if decimal_commas else ",") in joined:
        marked = [word for word in words if foreign in word]
        if all(map(_THOUSANDS.fullmatch, marked)):
            raise _BadNumberError(
                marked[0],
                "may have a decimal mark or a thousands separator. "
                "Save it with decimal points and no thousands separators",
            )
    return values


def natural_order(word: str) -> tuple[list[str | int], str]:
    """A sort key under which "5-9" comes before "10-14"."""
    parts = re.split(r"(\d{1,18})", word)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], word


def read_cells(path: PathLike, header: bool | None = None) -> Cells:
    """Read a table's cells as text. `read_table` describes the format and `header`."""
    text = read_text(path)
    try:
        if "\0" in text:
            raise ValueError("line 1: not a text table. Save it as CSV in UTF-8.")
        layout = find_layout(text)
        has_header = _has_header(layout) if header is None else header
        names = _names(layout, has_header)
        if numbers := gather_numbers(text, layout, has_header):
            return _number_cells(path, _filled(names), numbers, layout.separator)
        quick = gather_regular(text, layout, has_header)
        lines, words, codes = quick or _gather(_body(text, layout, has_header), layout.width)
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    if not len(lines):
        raise ValueError(f"{path} has a header and no rows.")
    # Spreadsheets keep blank margins and spacer columns.
    kept = [
        column
        for column, name in enumerate(names)
        if name or any(word.strip() for word in words[pd.unique(codes[column])])
    ]
    names = _filled([names[column] for column in kept])
    codes = codes if len(kept) == len(codes) else codes[kept]
    if len(lines) > 1 and _is_total(words[codes[:, -1]]) and codes[0, -1] not in codes[0, :-1]:
        lines, codes = lines[:-1], codes[:, :-1]
    for row in (0, -1):
        if _is_remark(row, words, codes):
            raise ValueError(
                f"{path}, line {lines[row]}: this row is unlike all the others, as units, a note "
                "or a second header would be. Delete it or, if it is data, move it to the middle."
            )
    decimal_commas = _has_decimal_commas(words, layout.separator)

    def written(column: int) -> tuple[Ints, Array]:
        rows, used = pd.factorize(codes[column])
        return rows, words[used]

    return Cells(path, names, lines, written, layout.separator, decimal_commas)


def _number_cells(path: PathLike, names: list[str], numbers: Numbers, separator: str) -> Cells:
    def written(column: int) -> tuple[Ints, Array]:
        return pd.factorize(numbers.written(column))

    parsed = dict(zip(names, numbers.columns, strict=True))
    return Cells(path, names, numbers.lines, written, separator, parsed=parsed)


def _filled(names: list[str]) -> list[str]:
    return [name or f"column_{place + 1}" for place, name in enumerate(names)]


def _is_total(row: Array) -> bool:
    """Whether a row is a spreadsheet's closing sum."""
    label, *rest = map(str.strip, row)
    sums = [cell for cell in rest if cell]
    return label.lower() in ("total", "totals", "grand total") and all(map(is_number, sums))


def _is_remark(row: int, words: Array, codes: Ints) -> bool:
    """Whether a row has only words of its own, in columns where the other rows have none."""
    filled = [column for column in codes if words[column[row]].strip() not in MISSING_WORDS]
    if len(codes) < 2 or codes.shape[1] < _ROWS_TO_JUDGE:
        return False
    for column in filled:
        if is_number(words[column[row]].strip()) or np.count_nonzero(column == column[row]) > 1:
            return False
    for column in filled:
        used, counts = np.unique(column, return_counts=True)
        if sum(not is_number(word.strip()) for word in words[used[counts == 1]]) == 1:
            return True
    return False


def _has_decimal_commas(words: Array, separator: str) -> bool:
    """Whether the table's first numbers settle what the likes of 1,234 and 1.234 mean."""
    numbers = list(filter(is_number, map(str.strip, words[:1000])))
    commas = [number for number in numbers if "," in number]
    return any(separator == ";" or not _THOUSANDS.fullmatch(number) for number in commas)


def _has_header(layout: Layout) -> bool:
    (line, first), below = layout.opening[0], [row for _, row in layout.opening[1:]]
    cells = [cell for cell in first if cell not in MISSING_WORDS]
    if not all(map(is_number, cells)):
        if not resembles_data(first[: layout.width], below):
            return True
    elif len(cells) < 2 or not _count_up(cells):
        return False
    raise ValueError(
        f"line {line}: cannot tell whether this row is data or the names of the columns. "
        "Say which, with header=False or header=True (--no-header or --header)."
    )


def _count_up(cells: list[str]) -> bool:
    """Whether the cells could be numbered columns: 0, 1, 2, or years."""
    return all(map(str.isdecimal, cells)) and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _names(layout: Layout, has_header: bool) -> list[str]:
    if not has_header:
        return [""] * layout.width
    line, row = layout.opening[0]
    names = _fitted(line, row, layout.width)
    names = [names[0].removeprefix("# "), *names[1:]]
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise ValueError(
                f"line {line}: two columns are named {name!r}. Rename one or, if the file has no "
                "header, pass header=False (--no-header)."
            )
        seen.add(name)
    return names


def _fitted(line: int, row: list[str], width: int) -> list[str]:
    if len(row) < width or filled_length(row) > width:
        raise ValueError(f"line {line}: {len(row)} cells, where the table has {width} columns.")
    return row[:width]


def _body(text: str, layout: Layout, has_header: bool) -> Iterator[tuple[int, list[str]]]:
    rows = split_rows(text, layout.separator, layout.quote)
    rows = dropwhile(lambda item: item[0] < layout.opening[0][0], rows)
    heading = next(rows)[1] if has_header else None
    if heading and resembles_data(
        heading, [row for _, row in layout.opening[1:] if row != heading]
    ):
        heading = None
    for line, row in rows:
        if row != heading:  # Files joined end to end repeat their header.
            yield line, row if len(row) == layout.width else _fitted(line, row, layout.width)


def _gather(rows: Iterator[tuple[int, list[str]]], width: int) -> tuple[Ints, Array, Ints]:
    """Code the cells as they come, so that a large file never exists as separate strings."""
    lines: list[int] = []
    code_of: defaultdict[str, int] = defaultdict(count().__next__)

    def cells() -> Iterator[list[str]]:
        for line, row in rows:
            lines.append(line)
            yield row

    codes = np.fromiter(map(code_of.__getitem__, chain.from_iterable(cells())), np.int32)
    return np.array(lines), np.array(list(code_of), object), codes.reshape(-1, width).T


def read_table(
    path: PathLike,
    header: bool | None = None,
    *,
    drop: Iterable[str] = (),
    bins: Mapping[str, int] | None = None,
) -> pd.DataFrame:
    """Read a text table: columns of numbers as numbers, and the others as categories.

    Cells may be separated by commas, semicolons, tabs, bars or spaces, and quoted or padded. Blank
    rows, a title and a closing total are skipped. An empty cell, `?`, `NA` or `nan` is missing,
    while `None` is a value like any other.

    Args:
        header: whether the first row names the columns, which are otherwise `column_1` and so on.
            By default a row of numbers is data, and one that could be either is an error.
        drop: columns to leave out.
        bins: for each column of numbers to make discrete, how many ranges of about equal count.
    """
    cells = read_cells(path, header)
    dropped, bins = [drop] if isinstance(drop, str) else list(drop), bins or {}
    for name in (*dropped, *bins):
        require_choice("column", name, cells.names)
    columns = {
        name: _binned(name, cells.numbers(name), bins[name]) if name in bins else cells.series(name)
        for name in cells.names
        if name not in dropped
    }
    return pd.DataFrame(columns, copy=False)


def _binned(name: str, values: Floats, bins: int) -> "pd.Series[Any]":
    """Cut at quantiles, into states named like `<3.5`, `3.5..7` and `>=7`."""
    bins = require_count(f"The number of bins for {name!r}", bins, least=2, most=1000)
    known = np.sort(values[np.isfinite(values)])
    if not len(known) or known[0] == known[-1]:
        raise ValueError(f"Cannot bin column {name!r}: it has fewer than two different numbers.")
    second = known[np.searchsorted(known, known[0], side="right")]
    cuts = np.unique(np.maximum(known[np.arange(1, bins) * len(known) // bins], second))
    edges = [repr(cut).removesuffix(".0") for cut in cuts.tolist()]
    labels = [f"<{edges[0]}", *(f"{a}..{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]
    codes = np.where(np.isnan(values), -1, np.searchsorted(cuts, values, side="right"))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True))

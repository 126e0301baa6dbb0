"""Work out from its first lines how a text table is laid out, and split it into rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

MISSING_WORDS = frozenset({"", "?", "NA", "nan", "NaN", "<NA>", "#N/A"})

# In order of preference: a comma is more often part of a cell than a semicolon is.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+)?|\d+\.|\.\d+)([eE][-+]?\d+)?")


class Layout(NamedTuple):
    """How to split a table, and the rows (with their lines) that open it, titles left out."""

    separator: str
    quote: str
    width: int
    opening: list[tuple[int, list[str]]]


def split_rows(text: str, separator: str, quote: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line and the cells of each row that is not blank."""
    lines = (match[0] for match in re.finditer(r".*\n|.+", text))
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # An open quote swallows the blank line added here, which gives it away.
    reader = csv.reader(
        chain(lines, ["\n"]), delimiter=separator, quotechar=quote, skipinitialspace=True
    )
    start = end = 0
    row: list[str] = []
    try:
        for row in reader:
            start, end = end + 1, reader.line_num
            if any(map(str.strip, row)):
                yield start, row
    except csv.Error:
        raise ValueError(f"line {end + 1}: a cell is too long. Is a quote left open?") from None
    if row:
        raise ValueError(f"line {start}: a quote is opened and never closed.")


def find_layout(text: str) -> Layout:
    """Choose the separator under which the most rows agree on their width."""
    singles, doubles = (
        len(re.findall(rf"(?m)(?:^|[,;|\t]) *{q}[^{q}\n]*{q} *(?=[,;|\t]|$)", text[:20_000]))
        for q in "'\""
    )
    quote = "'" if singles > doubles else '"'
    best, best_votes = ",", 0.0
    for separator in _SEPARATORS + " ":
        if (votes := _votes(text, separator, quote, best_votes > 0)) > best_votes:
            best, best_votes = separator, votes
    sample = list(islice(split_rows(text, best, quote), _SAMPLE_ROWS))
    if not sample:
        raise ValueError("line 1: the file holds no table.")
    sample = [(line, [cell.strip() for cell in row]) for line, row in sample]
    usual = _usual_length([row for _, row in sample])
    width = max(filled_length(row) for _, row in sample if len(row) == usual)
    return Layout(best, quote, width, _without_titles(sample, width))


def _votes(text: str, separator: str, quote: str, has_rival: bool) -> float:
    """How many of the first rows a separator cuts into the same number of cells."""
    rows = []
    try:
        for _, row in islice(split_rows(text, separator, quote), _SAMPLE_ROWS):
            rows.append(row)
    except ValueError:
        pass  # Reported later, should this separator win.
    if not rows or (usual := _usual_length(rows)) == 1:
        return 0
    regular = [row for row in rows if len(row) == usual]
    if separator != " ":
        return len(regular)
    if all(is_number(cell) or cell in MISSING_WORDS for row in regular[-5:][1:] for cell in row):
        return len(regular) + 0.5 if len(regular) > 1 else 0  # Any commas are decimal ones.
    return len(regular) if not has_rival and len(regular) >= 0.8 * len(rows) else 0


def _usual_length(rows: list[list[str]]) -> int:
    lengths = Counter(map(len, rows))
    return max(lengths, key=lambda length: (lengths[length], length))


def _without_titles(sample: list[tuple[int, list[str]]], width: int) -> list[tuple[int, list[str]]]:
    """Drop the leading rows that neither fit the table nor could be damaged rows of it."""
    for place, (_, row) in enumerate(sample):
        below = [cells for _, cells in sample[place + 1 :]]
        if filled_length(row) == width or resembles_data(row[: filled_length(row)], below):
            return sample[place:]
        nearly_fits = filled_length(row) > 1 and abs(filled_length(row) - width) == 1
        if nearly_fits and row[0] != "#" and below and resembles_data(below[0], below[1:]):
            return sample[place:]
    return sample


def resembles_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether most cells of a row are like those under them: the same word, or numbers too."""
    alike = 0
    for column, cell in enumerate(row):
        others = [cells[column] for cells in below if column < len(cells)]
        alike += cell in others or (is_number(cell) and any(map(is_number, others)))
    return alike > len(row) / 2


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(cell) is not None


def filled_length(row: list[str]) -> int:
    """The number of cells, not counting blank ones at the end."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return length

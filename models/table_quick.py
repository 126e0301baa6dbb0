"""Quicker ways through a long table of few words, or of numbers, that has no irregularity.

pandas' parser pads short rows and knows no line numbers, so it is trusted only where every line is
one full row. Anything else is left to the reader that can name the line.
"""

import io
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd

from .arrays import Array, Floats, Ints
from .table_layout import Layout

_LONG_TEXT = 500_000


def gather_regular(text: str, layout: Layout, has_header: bool) -> tuple[Ints, Array, Ints] | None:
    """The rows' lines, the words, and each cell's (column, row) code; None for another kind."""
    sample = layout.opening[has_header:]
    if len(text) < _LONG_TEXT or layout.separator == " " or not sample:
        return None
    if len({cell for _, row in sample for cell in row}) > len(sample) * layout.width / 4:
        return None
    first = sample[0][0]
    frame = _parsed(_from_line(text, first), layout)
    if frame is None:
        return None
    code_of: defaultdict[str, int] = defaultdict(count().__next__)
    codes, blank = np.empty(frame.shape[::-1], np.int32), np.ones(len(frame), bool)
    for place, (_, column) in enumerate(frame.items()):
        indices, own = pd.factorize(column.to_numpy())
        codes[place] = np.array([code_of[word] for word in own], np.int32)[indices]
        if blank.any():
            blank &= np.array([not word.strip() for word in own])[indices]
    names = set(filter(None, layout.opening[0][1]))
    may_repeat_header = has_header and names <= set(map(str.strip, code_of))
    if blank.any() or may_repeat_header or any(layout.separator in word for word in code_of):
        return None
    return np.arange(first, first + len(frame)), np.array(list(code_of), object), codes


class Numbers(NamedTuple):
    """A table of plain numbers: the rows' lines, each column, and a way to get one as text."""

    lines: Ints
    columns: list[Floats]
    written: Callable[[int], Array]


def gather_numbers(text: str, layout: Layout, has_header: bool) -> Numbers | None:
    """The table, if it is long, has decimal points, and holds nothing but a number in each cell."""
    sample = layout.opening[has_header:]
    if len(text) < _LONG_TEXT or not any("." in cell for _, row in sample for cell in row):
        return None
    first = sample[0][0]
    body = _from_line(text, first)
    newlines = body.translate(None, b"0123456789.eE+- " + layout.separator.encode())
    if newlines.strip(b"\n"):
        return None

    def read(kind: type, usecols: list[int] | None = None) -> pd.DataFrame:
        separator = r"\s+" if layout.separator == " " else layout.separator
        file = io.BytesIO(body)
        return pd.read_csv(
            file, sep=separator, header=None, dtype=kind, na_filter=False, usecols=usecols
        )

    try:
        frame = read(np.float64)
    except ValueError:
        return None
    if frame.shape != (len(newlines), layout.width):
        return None
    return Numbers(
        np.arange(first, first + len(frame)),
        [column.to_numpy() for _, column in frame.items()],
        lambda place: read(object, [place]).iloc[:, 0].to_numpy(),
    )


def _from_line(text: str, line: int) -> bytes:
    return text.split("\n", line - 1)[-1].rstrip("\n").encode() + b"\n"


def _parsed(body: bytes, layout: Layout) -> pd.DataFrame | None:
    row = (layout.separator * (layout.width - 1) + "\n").encode()
    skeleton = body.translate(None, bytes(set(range(256)) - set(row)))
    rows = len(skeleton) // len(row)
    if skeleton != row * rows:
        return None
    try:
        frame = pd.read_csv(
            io.BytesIO(body),
            sep=layout.separator,
            quotechar=layout.quote,
            skipinitialspace=True,
            header=None,
            dtype=object,  # As categories, TRUE and True would both become one bool.
            na_filter=False,
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError):
        return None
    return frame if frame.shape == (rows, layout.width) else None

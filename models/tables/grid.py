"""A text cut into cells, which stay where they lie in its bytes.

Only distinct words ever become Python strings, which is what makes a long table quick to read.
pandas' reader would not do: it pads short rows in silence, and knows no line numbers.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Floats, Ints
from ..threads import in_threads, thread_count
from . import scanner

_PIECE = 2**21  # bytes
_CELLS_A_THREAD = 200_000
_LINE_FEED = re.compile(b"\n")
_INVISIBLE = "\ufeff\u200b"


class Words(NamedTuple):
    """A column of text. A word may be listed twice, if it was padded or quoted in two ways."""

    codes: Array  # (rows,): each row's place in `words`
    words: list[str]


class Grid:
    """The rows of a text that are not blank. A space as the separator stands for any white space.

    Attributes:
        firsts: (rows,) the index of each row's first cell, by which the methods know a row.
        lengths, lines: (rows,) its number of cells, and its line in the text.
    """

    def __init__(self, text: memoryview, separator: str, quote: str) -> None:
        if len(text) < 8 or text[-1] not in b"\r\n":
            text = np.append(text, np.full(8, ord("\n"), np.uint8)).data
        text = text.toreadonly()  # One type of array means one compilation.
        self._text, self._quote, self._data = text, quote, np.frombuffer(text, np.uint8)
        self._eights: Array = np.ndarray(len(text) - 7, "<u8", text, strides=(1,))
        # Pieces of whole lines can be cut side by side, unless one ends within quotes.
        breaks = (
            _LINE_FEED.search(text, at, at + _PIECE) for at in range(_PIECE, len(text), _PIECE)
        )
        pieces = sorted({0, *(found.end() for found in breaks if found), len(text)})
        self._open_quote = self._cut(pieces, separator)
        if self._open_quote and len(pieces) > 2:
            self._open_quote = self._cut([0, len(text)], separator)

    def _cut(self, edges: list[int], separator: str) -> int:
        """Find the cells and the rows. Return the line of a quote left open, or 0."""
        marks, pieces = (ord(separator), ord(self._quote)), list(pairwise(edges))
        sizes = [scanner.most_cells_and_rows(self._data[a:b], marks[0]) for a, b in pieces]
        starts = np.cumsum([0, *(cells + 1 for cells, _ in sizes)])
        self._bounds = np.empty(starts[-1], np.uint32)
        self._bounds[starts[:-1]] = edges[:-1]
        tables = [np.empty((3, rows), np.int64) for _, rows in sizes]

        def cut(piece: int) -> tuple[int, int, bool]:
            data, bounds = self._data[: edges[piece + 1]], self._bounds[starts[piece] :]
            return scanner.cut(data, self._eights, *marks, bounds, tables[piece])

        found, line = [], 1
        for piece, (count, lines, is_open) in enumerate(in_threads(cut, range(len(pieces)))):
            found.append(tables[piece][:, :count] + [[starts[piece]], [0], [line]])
            line += lines
            if is_open:
                break
        self.firsts, self.lengths, self.lines = np.hstack(found)
        return line if is_open else 0

    def require_closed_quotes(self) -> None:
        """The rows stop short at a quote that is never closed."""
        if self._open_quote:
            raise ValueError(f"line {self._open_quote}: a quote is opened and never closed.")

    def numbers(self, firsts: Ints, columns: Sequence[int], decimal: str) -> Floats:
        """(columns, rows), with NaN for an empty cell, and infinity for any but a plain number."""
        values, places = np.empty((len(columns), len(firsts))), np.array(columns, np.int64)
        table = self._data, self._eights, self._bounds, firsts, places
        step = _CELLS_A_THREAD // (len(columns) + 1) + 1

        def fill(start: int) -> None:
            stop = min(start + step, len(firsts))
            scanner.read_numbers(*table, ord(self._quote), ord(decimal), start, stop, values)

        list(in_threads(fill, range(0, len(firsts), step)))
        return values

    def words(self, firsts: Ints, columns: Sequence[int]) -> list[Words]:
        """Columns as text, without padding or quotes."""
        threads = thread_count(min(len(firsts) * len(columns) // _CELLS_A_THREAD, len(columns)))
        groups = np.array_split(np.array(columns, np.int64), threads)
        return list(chain.from_iterable(in_threads(partial(self._words, firsts), groups)))

    def _words(self, firsts: Ints, columns: Ints) -> list[Words]:
        codes = np.empty((len(columns), len(firsts)), np.int32)
        table = self._eights, self._bounds, firsts, columns
        room, count = 2**9, -1
        while count < 0:
            slots, known = np.zeros(4 * room, np.uint32), np.empty((room, 5), np.uint64)
            count = scanner.code_words(*table, slots, known, np.zeros(len(columns), int), codes)
            room *= 16 if room < 2**17 else 4
        found = [Words(own, []) for own in codes]
        for start, end, place in zip(*known[:count, [0, 1, 3]].T.tolist(), strict=True):
            found[place].words.append(self._word(start, end))
        return found

    def rows(self, chosen: Sequence[int]) -> list[list[str]]:
        """A few rows as text."""
        lengths = self.lengths[chosen]
        codes, words = self.runs(self.firsts[chosen], lengths)
        cells = map(words.__getitem__, codes.tolist())
        return [list(islice(cells, length)) for length in lengths.tolist()]

    def runs(self, firsts: Ints, lengths: Ints) -> Words:
        """Runs of neighbouring cells, joined end to end."""
        shifts = np.repeat(firsts - np.cumsum(lengths) + lengths, lengths)
        return self._words(shifts + np.arange(len(shifts)), np.zeros(1, np.int64))[0]

    def initials(self, cells: Ints) -> Array:
        """The first byte of each cell."""
        return self._data[self._bounds[cells]]

    def _word(self, start: int, end: int) -> str:
        try:
            word = str(self._text[start:end], "utf-8").strip(_INVISIBLE).strip()
        except UnicodeDecodeError as error:
            line = len(bytes(self._text[: start + error.start + 1]).splitlines())
            raise ValueError(f"line {line}: not UTF-8 text. Save the file as UTF-8.") from None
        if len(word) > 1 and word[0] == self._quote == word[-1]:
            return word[1:-1].replace(2 * self._quote, self._quote).replace("\r\n", "\n").strip()
        return word

"""Signals in a text table: a row a sample, a column a channel, and perhaps a column of times."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays import Array, Floats
from ..errors import require_choice
from ..files import PathLike, atomic_path, inert
from ..tables.cells import Cells
from ..tables.grid import Words
from ..tables.words import MISSING_WORDS

_ROWS_AT_A_TIME = 1000
_TIME_NAME = re.compile(r"(time|timestamp|date|datetime)(_\w{1,7}|\W*[(\[].*)?", re.IGNORECASE)
_TIME_OR_LABEL = re.compile(r".*\d[-:/.]\d+[-:/.]\d.*|\d+:\d\d|([^\W\d].*)?")


@dataclass(frozen=True)
class SignalTable:
    """A table's channels, and what it takes to write results in the same form."""

    samples: Floats  # (N, C)
    names: list[str]
    copied: dict[str, Words]  # columns of text that go through unchanged
    places: list[int]  # where those stand among all the columns
    has_header: bool
    separator: str
    decimal: str
    suffix: str

    @classmethod
    def read(
        cls, path: PathLike, header: bool | None = None, keep: Sequence[str] = ()
    ) -> "SignalTable":
        """Read every column as a channel, but for labels, times and those in `keep`.

        A column tells the time if its name says so, if it holds dates or times of day, or if its
        numbers keep rising or falling.
        """
        cells = Cells(path, header)
        for name in keep:
            require_choice("column", name, cells.names)
        channels = {name: _channel(cells, name) for name in cells.names if name not in keep}
        signals = {name: values for name, values in channels.items() if values is not None}
        if not signals:
            raise ValueError(f"{path} has no column of signals, only: {', '.join(cells.names)}.")
        cells.read_words(set(cells.names) - signals.keys())
        return cls(
            np.array(list(signals.values())).T,
            list(signals),
            {name: cells.words(name) for name in cells.names if name not in signals},
            [place for place, name in enumerate(cells.names) if name not in signals],
            has_header=cells.has_header,
            separator=cells.layout.separator,
            decimal=cells.layout.decimal,
            suffix=Path(path).suffix or ".txt",
        )

    def with_sources(self, sources: Array) -> "SignalTable":
        """The same form of table, holding `sources`."""
        names = [f"source_{place + 1}" for place in range(sources.shape[1])]
        return replace(self, samples=sources, names=names)

    def files(self, stem: str) -> list[str]:
        """The name of the file that `write` makes."""
        return [stem + self.suffix]

    def write(self, folder: Path, stem: str) -> None:
        """Write the channels, to 12 significant digits, and the copied columns where they were."""
        names = list(self.names)
        columns: list[Iterator[str]] = [_written(column, self.decimal) for column in self.samples.T]
        for place, (name, (codes, words)) in zip(self.places, self.copied.items(), strict=True):
            names.insert(place, name)
            columns.insert(place, map([*map(inert, words)].__getitem__, codes.tolist()))
        with (
            atomic_path(folder / self.files(stem)[0]) as scratch,
            scratch.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, delimiter=self.separator, lineterminator="\n")
            if self.has_header:
                writer.writerow(map(inert, names))
            writer.writerows(zip(*columns, strict=True))


def _written(values: Floats, decimal: str) -> Iterator[str]:
    for start in range(0, len(values), _ROWS_AT_A_TIME):
        part = tuple(values[start : start + _ROWS_AT_A_TIME].tolist())
        yield from ("%.12g " * len(part) % part).replace(".", decimal).split()


def _channel(cells: Cells, name: str) -> Floats | None:
    """A column's samples, or None if it holds times or labels."""
    if _TIME_NAME.fullmatch(name):
        return None
    hint = f"If the column is not a signal, pass --keep {name!r}."
    try:
        values = cells.numbers(name)
    except ValueError as error:
        if all(map(_TIME_OR_LABEL.fullmatch, set(cells.words(name).words) - MISSING_WORDS)):
            return None
        raise ValueError(f"{error} {hint}") from None
    if np.isnan(values).all():
        return None
    if not (finite := np.isfinite(values)).all():
        line = cells.lines[finite.argmin()]
        raise ValueError(
            f"{cells.path}, line {line}: column {name!r} has no finite value. Fill or delete the "
            f"row. {hint}"
        )
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return None if (steps >= 0).all() and (steps > 0).sum() >= 9 else values

"""A table given as a list of entries with wildcards, where later entries override earlier ones.

The value of a cell is that of the last entry that covers it. Entries are grouped by which of their
axes are wildcards, so a look-up is one binary search in each group, and no wildcard is ever spelled
out merely to be overridden.
"""

from array import array
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints

ANY = -1
MAX_CELLS = 50_000_000


class TooManyCellsError(ValueError):
    """The wildcards cover more non-zero cells than we store; `source` is the widest entry's."""

    def __init__(self, cells: int, source: int) -> None:
        super().__init__(f"this makes {cells:,} non-zero entries, over the limit of {MAX_CELLS:,}.")
        self.source = source


class Overrides:
    """Add every entry first, then ask. Each carries a `source`, such as its place in a file."""

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self._places, self._values, self._sources = array("i"), array("d"), array("q")

    def __len__(self) -> int:
        return len(self._values)

    def add(self, place: list[int], value: float, source: int) -> None:
        """Set one cell, or with `ANY` in `place`, every cell along those axes."""
        self._places.fromlist(place)
        self._values.append(value)
        self._sources.append(source)

    def add_block(
        self, place: list[int], rest: Sequence[Ints], values: Floats, source: int
    ) -> None:
        """Clear all that begins with `place`, then set the cells whose last indices are `rest`."""
        self.add(place + [ANY] * len(rest), 0.0, source)
        places = np.empty((len(values), len(self.shape)), np.intc)
        places[:, : len(place)] = place
        for axis, indices in enumerate(rest, len(place)):
            places[:, axis] = indices
        self.add_each(places, values, source)

    def add_each(self, places: Ints, values: Floats, source: int) -> None:
        """`add` for each row of `places`, a C-ordered array of C ints."""
        self._places.frombytes(places.tobytes())
        self._values.frombytes(values.tobytes())
        self._sources.extend(array("q", [source]) * len(values))

    def depends_on(self, axis: int) -> bool:
        return bool((self._place_table[axis] != ANY).any())

    def look_up(self, *indices: Ints) -> Floats:
        """The values of the cells. Axes on which nothing depends may be left off the end."""
        return np.append(self._values, 0.0)[self._last_covering(indices)]

    def non_zero(self) -> tuple[Ints, Floats]:
        """The (axes, N) indices of the cells that are not zero, and their values."""
        values = np.frombuffer(self._values)
        entries: Ints = np.flatnonzero(values)
        places = self._place_table[:, entries]
        for axis, size in enumerate(self.shape):
            if (places[axis] == ANY).any():
                places, entries = self._surviving(places, entries)
                places, entries = self._spelled_out(places, entries, axis, size)
        places, entries = self._surviving(places, entries)
        return places, values[entries]

    def last_source(self, place: Sequence[int]) -> int | None:
        """The source of the last entry that touches anything that begins with `place`."""
        leading = self._place_table[: len(place)]
        touching = np.flatnonzero(((place == leading.T) | (leading.T == ANY)).all(axis=1))
        return self._sources[touching[-1]] if len(touching) else None

    def _surviving(self, places: Ints, entries: Ints) -> tuple[Ints, Ints]:
        alive = self._last_covering(tuple(places)) == entries
        return places[:, alive], entries[alive]

    def _spelled_out(self, places: Ints, entries: Ints, axis: int, size: int) -> tuple[Ints, Ints]:
        wild = places[axis] == ANY
        copies = np.where(wild, size, 1)
        if (cells := int(copies.sum())) > MAX_CELLS:
            raise TooManyCellsError(cells, self._sources[entries[np.argmax(wild)]])
        places = np.repeat(places, copies, axis=1)
        places[axis, places[axis] == ANY] = np.tile(np.arange(size, dtype=np.intc), wild.sum())
        return places, np.repeat(entries, copies)

    @cached_property
    def _place_table(self) -> Ints:
        return np.frombuffer(self._places, np.intc).reshape(-1, len(self.shape)).T

    @cached_property
    def _groups(self) -> list[tuple[list[int], Ints, Ints]]:
        """For each pattern of wildcards: its other axes, sorted keys, and each key's last entry."""
        patterns = (1 << np.arange(len(self.shape))) @ (self._place_table != ANY)
        groups: list[tuple[list[int], Ints, Ints]] = []
        for pattern in np.flatnonzero(np.bincount(patterns)):
            axes = [axis for axis in range(len(self.shape)) if pattern >> axis & 1]
            entries = np.flatnonzero(patterns == pattern)[::-1]
            keys = self._keys(tuple(self._place_table[:, entries]), axes)
            keys, first = np.unique(keys, return_index=True)
            groups.append((axes, keys, entries[first]))
        return groups

    def _keys(self, indices: Sequence[Ints], axes: list[int]) -> Ints:
        """One number for each place. A wildcard gets a digit of its own, so it equals no index."""
        if not axes:
            return np.zeros(len(indices[0]), np.int64)
        sizes = [self.shape[axis] + 1 for axis in axes]
        return np.ravel_multi_index([indices[axis] + 1 for axis in axes], sizes)

    def _last_covering(self, indices: Sequence[Ints]) -> Ints:
        """The last entry that covers the whole of each place, or -1."""
        last = np.full(len(indices[0]), -1)
        for axes, keys, entries in self._groups:
            asked = self._keys(indices, axes)
            at = np.minimum(np.searchsorted(keys, asked), len(keys) - 1)
            np.maximum(last, entries[at], out=last, where=keys[at] == asked)
        return last

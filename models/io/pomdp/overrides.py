"""A table given as a list of entries with wildcards, where later entries override earlier ones.

The value of a cell is that of the last entry that covers it. Entries are grouped by which of their
axes are wildcards, so a look-up is one binary search in each group, and no wildcard is ever
expanded merely to be overridden.
"""

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.threads import in_threads

# The index that stands for `*`.
WILDCARD = -1
# The limit on the non-zero entries of T or O, and on states times actions. It is a round number.
MAX_POMDP_ENTRIES = 50_000_000
# Look-ups are shared among threads in pieces of this size. It is a round number.
_LOOK_UPS_PER_JOB = 2**17


class TooManyCellsError(ValueError):
    """Wildcards cover too many non-zero cells. `offset` is that of an entry to blame."""

    def __init__(self, cells: int, offset: int) -> None:
        super().__init__(
            f"this makes {cells:,} non-zero entries, over the limit of {MAX_POMDP_ENTRIES:,}."
        )
        self.offset = offset


class _WildcardEntries(NamedTuple):
    """N entries: their (axes, N) places, their values, and their offsets in the file."""

    places: Ints
    values: Floats
    offsets: Ints

    def at(self, chosen: Ints) -> "_WildcardEntries":
        return _WildcardEntries._make(part.take(chosen, axis=-1) for part in self)


class _PatternGroup(NamedTuple):
    """The entries that have wildcards on the same axes. Of those at one place, the last is kept.

    Attributes:
        axes: the axes on which they have an index and no wildcard.
        keys: (N,) in ascending order, a number for each entry's indices on those axes.
        entries: the entries, in the same order.
        newest: the largest of their offsets.
    """

    axes: list[int]
    keys: Ints
    entries: _WildcardEntries
    newest: int


class WildcardTable:
    """A table to which every entry is first added, in any order, and which is then read.

    Each entry has the offset of its statement in the file. The larger offset overrides the smaller.

    Args:
        shape: the size of each axis.

    Attributes:
        count: how many entries have been added in blocks or in bulk.
    """

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = tuple(shape)
        self.count = 0
        self._places = array("i")
        self._values = array("d")
        self._sources = array("q")
        self._batches: list[_WildcardEntries] = []
        self._groups: list[_PatternGroup] | None = None

    def add(self, place: list[int], value: float, offset: int) -> None:
        """Set one cell or, with `WILDCARD` among its indices, every cell along those axes.

        Args:
            place: an index for each axis.
            value: the cell's value.
            offset: where the statement is in the file.
        """
        self._places.fromlist(place)
        self._values.append(value)
        self._sources.append(offset)

    def add_block(
        self, place: list[int], rest: Sequence[Ints], values: Floats, offset: int
    ) -> None:
        """Replace a whole row or matrix, which is zero except in the given cells.

        Args:
            place: the leading indices, which select the row or matrix.
            rest: for each remaining axis, the (N,) indices of the cells.
            values: (N,) their values.
            offset: where the statement is in the file.
        """
        self.add(place + [WILDCARD] * len(rest), 0.0, offset)
        places = np.empty((len(self.shape), len(values)), np.intc)
        places[: len(place)] = np.array(place)[:, None]
        places[len(place) :] = rest
        self.add_each(places, values, np.full(len(values), offset + 1))

    def add_each(self, places: Ints, values: Floats, offsets: Ints) -> None:
        """Call `add` for each of (axes, N) `places`, (N,) `values` and (N,) `offsets`, in bulk."""
        self._batches.append(_WildcardEntries(places, values, offsets))
        self.count += len(values)

    def depends_on(self, axis: int) -> bool:
        """Return whether some entry has an index, and not a wildcard, on this `axis`."""
        return any(axis in group.axes for group in self.groups())

    def look_up(self, *indices: Ints) -> Floats:
        """Read the values of N cells.

        Args:
            indices: an (N,) array for each axis. Axes on which nothing depends may be left off the
                end.

        Returns:
            (N,) values, with zero where no entry covers the cell.
        """
        values = np.zeros(len(indices[0]))
        groups = self.groups()

        def fill(first: int) -> None:
            part = slice(first, first + _LOOK_UPS_PER_JOB)
            latest = np.full(len(values[part]), -1)
            for group in groups:
                found, offsets = self._covering(group, [axis[part] for axis in indices])
                np.copyto(values[part], group.entries.values[found], where=offsets > latest)
                np.maximum(latest, offsets, out=latest)

        list(in_threads(fill, range(0, len(values), _LOOK_UPS_PER_JOB)))
        return values

    def non_zero(self) -> tuple[Ints, Floats]:
        """The (axes, N) indices of the cells that are not zero, and their values."""
        parts = [
            _WildcardEntries(np.empty((len(self.shape), 0), np.intc), np.empty(0), np.empty(0, int))
        ]
        for group in self.groups():
            entries = self._surviving(group.entries, group)
            for axis in range(len(self.shape)):
                if axis not in group.axes and len(entries.values):
                    room = MAX_POMDP_ENTRIES - sum(len(part.values) for part in parts)
                    entries = self._surviving(self._expanded(entries, axis, room), group)
            parts.append(entries)
        return _joined(parts)[:2]

    def last_offset(self, place: Sequence[int]) -> int | None:
        """Return the offset of the last entry that sets any cell that begins with `place`."""
        last = -1
        for group in self.groups():
            leading = group.entries.places[: len(place)].T
            touching = ((leading == place) | (leading == WILDCARD)).all(axis=1)
            last = int(group.entries.offsets[touching].max(initial=last))
        return None if last < 0 else last

    def _surviving(self, entries: _WildcardEntries, own: _PatternGroup) -> _WildcardEntries:
        """Keep the entries that are not zero, and that no later one of another group covers."""
        alive = entries.values != 0
        oldest = entries.offsets.min()
        for group in self.groups():
            if group is not own and group.newest > oldest:
                alive &= self._covering(group, tuple(entries.places))[1] < entries.offsets
        return entries if alive.all() else entries.at(np.flatnonzero(alive))

    def _expanded(self, entries: _WildcardEntries, axis: int, room: int) -> _WildcardEntries:
        """Replace the wildcard on an axis by each index, unless that exceeds `room` entries."""
        count = len(entries.values)
        size = self.shape[axis]
        if count * size > room:
            raise TooManyCellsError(
                MAX_POMDP_ENTRIES - room + count * size, int(entries.offsets[0])
            )
        copies = _WildcardEntries._make(np.repeat(part, size, axis=-1) for part in entries)
        copies.places[axis].reshape(count, size)[:] = np.arange(size)
        return copies

    def groups(self) -> list[_PatternGroup]:
        """The entries by pattern of wildcards. The first call sorts them, and ends the adding."""
        if self._groups is None:
            self._groups = self._grouped()
        return self._groups

    def _grouped(self) -> list[_PatternGroup]:
        places = np.frombuffer(self._places, np.intc).reshape(-1, len(self.shape)).T
        singles = _WildcardEntries(
            places, np.frombuffer(self._values), np.frombuffer(self._sources, int)
        )
        entries = _joined([singles, *self._batches])
        self._batches = []
        patterns = np.zeros(len(entries.values), np.min_scalar_type(2 ** len(self.shape) - 1))
        for axis, indices in enumerate(entries.places):
            patterns |= (indices != WILDCARD).astype(patterns.dtype) << axis
        groups = []
        for pattern in np.unique(patterns).tolist():
            axes = [axis for axis in range(len(self.shape)) if pattern >> axis & 1]
            members = np.flatnonzero(patterns == pattern)
            members = members[np.argsort(entries.offsets[members], kind="stable")]
            keys = self._keys(entries.places, axes)[members]
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            last = np.append(keys[1:] != keys[:-1], True)
            kept = entries.at(members[order[last]])
            groups.append(_PatternGroup(axes, keys[last], kept, int(entries.offsets[members[-1]])))
        return groups

    def _keys(self, indices: Sequence[Ints] | Ints, axes: list[int]) -> Ints:
        """One number for each place. A wildcard gets a digit of its own, so it equals no index."""
        fits = math.prod(self.shape[axis] + 1 for axis in axes) < 2**63
        keys = np.zeros(len(indices[0]), np.int64 if fits else object)
        for axis in axes:
            keys *= self.shape[axis] + 1
            keys += indices[axis]
        return keys

    def _covering(self, group: _PatternGroup, indices: Sequence[Ints]) -> tuple[Ints, Ints]:
        """Return the index and the offset of the entry that covers each place; else offset -1."""
        asked = self._keys(indices, group.axes)
        found = np.searchsorted(group.keys[:-1], asked)
        return found, np.where(group.keys[found] == asked, group.entries.offsets[found], -1)


def _joined(parts: list[_WildcardEntries]) -> _WildcardEntries:
    return _WildcardEntries(
        *(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
    )

"""Pack a decision network's tables into the flat arrays of `NetworkDynamics`.

`network_dynamics.py` defines the records, and the terms "code", "bits", "earlier" and "later".

A simulated step costs a little for each table and each parent, so both are merged where the result
stays small: tables that are only summed become one, and so do parents with adjacent bit fields.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from ..bayesnet.states import States
from ..numerics.arrays import Array, frozen
from ..numerics.joint import radix_of
from . import network_dynamics as groups
from .network_dynamics import DRAW_BITS, END_OF_LIST, GROUP_COUNT, NetworkDynamics
from .slices import ACTION, NetworkTables, Node, nodes_of, previous

MAX_PACKED_BITS = 62
"""The bit fields of all state variables, or of all sensors, must fit in a positive int64."""
_MAX_MERGED_ENTRIES = 1024
"""Merging and padding stop at tables of this size, which stay in the cache. A round number."""


class _BitField(NamedTuple):
    """Where one variable is kept.

    Attributes:
        shift: the position of its lowest bit.
        size: its number of values.
        stride: how much the code grows when its value grows by one.
    """

    shift: int
    size: int
    stride: int


_BitFields: TypeAlias = Mapping[str, _BitField]
"""The fields of a set of variables, from the lowest bits up."""


def bits_needed(variables: States) -> int:
    """Return how many bits these `variables` count for, toward `MAX_PACKED_BITS`.

    A variable with one value counts as a bit too, since a NumPy array has at most 64 axes.
    """
    return sum(max(_bit_width(len(values)), 1) for values in variables.values())


def pack_tables(tables: NetworkTables) -> NetworkDynamics:
    """Pack a network for simulation.

    Args:
        tables: its variables and tables.

    Returns:
        Its dynamics, which kernels can call.
    """
    state = _bit_fields(tables.states)
    before = {previous(name): field for name, field in state.items()}
    readings = _bit_fields(tables.sensors)
    packer = _Packer()
    for net, state_group, reading_group, likelihood_group in (
        (tables.first_slice, groups.START_STATE, groups.START_READINGS, groups.START_LIKELIHOOD),
        (tables.two_slices, groups.STEP_STATE, groups.STEP_READINGS, groups.STEP_LIKELIHOOD),
    ):
        sensors = nodes_of(net, tables.sensors)
        packer.add_variables(state_group, nodes_of(net, tables.states), before, state)
        packer.add_variables(reading_group, sensors, state, readings)
        with np.errstate(divide="ignore"):
            log_tables = [
                Node((*node.parents, name), np.log(node.table)) for name, node in sensors.items()
            ]
        packer.add_summed_tables(likelihood_group, log_tables, state, readings)
    packer.add_summed_tables(groups.UTILITIES, tables.utilities.values(), before, state)
    packer.add_summed_tables(groups.ENDING, [tables.ending], {}, state)
    packer.add_decoding(groups.STATE_DECODING, state)
    packer.add_decoding(groups.READING_DECODING, readings)
    return packer.dynamics(shows_state=not tables.sensors)


class _TableBuffer:
    """Collects tables, one after another, for a flat array of the given `dtype`."""

    def __init__(self, dtype: type) -> None:
        self._parts: list[Array] = [np.empty(0, dtype)]
        self._length = 0

    def add(self, table: Array) -> int:
        """Append a `table`, and return its offset."""
        offset = self._length
        self._parts.append(np.ravel(table).astype(self._parts[0].dtype, copy=False))
        self._length += table.size
        return offset

    def array(self) -> Array:
        """Return all the tables as one read-only array."""
        return frozen(np.concatenate(self._parts))


class _Packer:
    """Writes the records and the tables, one group at a time."""

    def __init__(self) -> None:
        self._records = [END_OF_LIST] * GROUP_COUNT
        self._integer_tables = _TableBuffer(np.int64)
        self._float_tables = _TableBuffer(np.float64)

    def dynamics(self, shows_state: bool) -> NetworkDynamics:
        """Return what was written. `shows_state` says that the network has no sensors."""
        return NetworkDynamics(
            shows_state=shows_state,
            records=frozen(np.array(self._records, np.int64)),
            integer_tables=self._integer_tables.array(),
            float_tables=self._float_tables.array(),
        )

    def add_variables(
        self, group: int, nodes: Mapping[str, Node], earlier: _BitFields, later: _BitFields
    ) -> None:
        """Write a group of variable records. A variable with one value needs none.

        Args:
            group: which group this is.
            nodes: each variable's conditional probabilities, parents first.
            earlier: the fields of the variables that are given.
            later: the fields of the variables that are drawn.
        """
        self._records[group] = len(self._records)
        for name, node in nodes.items():
            field = later[name]
            if field.size > 1:
                # Divided by the last of them, the sums end at exactly 1, which no draw reaches.
                sums = node.table.cumsum(axis=-1)
                thresholds = Node(node.parents, np.ceil(sums / sums[..., -1:] * 2**DRAW_BITS))
                self._add_table(self._integer_tables, thresholds, earlier, later)
                self._records += field.size, field.shift, field.stride
        self._records.append(END_OF_LIST)

    def add_summed_tables(
        self, group: int, nodes: Iterable[Node], earlier: _BitFields, later: _BitFields
    ) -> None:
        """Write a group of table records. A table of zeros needs none.

        Args:
            group: which group this is.
            nodes: the tables, with one axis for each parent and no other.
            earlier: the fields of the earlier bits.
            later: the fields of the later bits.
        """
        self._records[group] = len(self._records)
        for node in _merged(node for node in nodes if node.table.any()):
            self._add_table(self._float_tables, node, earlier, later)
        self._records.append(END_OF_LIST)

    def add_decoding(self, group: int, fields: _BitFields) -> None:
        """Write the `group` of decoding records that turns a code into these `fields`."""
        self._records[group] = len(self._records)
        look_ups = [np.zeros(1, np.int64)]
        for field in fields.values():
            if len(look_ups[-1]) * field.size > _MAX_MERGED_ENTRIES:
                look_ups.append(np.zeros(1, np.int64))
            look_ups[-1] = np.add.outer(np.arange(field.size) << field.shift, look_ups[-1]).ravel()
        for look_up in look_ups:
            self._records += self._integer_tables.add(look_up), len(look_up)
        self._records.append(END_OF_LIST)

    def _add_table(
        self, buffer: _TableBuffer, node: Node, earlier: _BitFields, later: _BitFields
    ) -> None:
        """Write one table and its table record.

        The table's axes are put in the order of the bit fields and, if it is small, padded to
        powers of two. Parents with adjacent fields can then be read with one shift and mask.

        Args:
            buffer: takes the table.
            node: the table and its parents.
            earlier: the fields of the earlier bits.
            later: the fields of the later bits.
        """
        highest_first = (ACTION, *reversed([*earlier]), *reversed([*later]))
        parents = [name for name in highest_first if name in node.parents]
        value_axes = range(len(parents), node.table.ndim)
        table = node.table.transpose(*map(node.parents.index, parents), *value_axes)
        padded_shape = [2 ** _bit_width(size) for size in table.shape[: len(parents)]]
        padded_shape += table.shape[len(parents) :]
        if math.prod(padded_shape) <= _MAX_MERGED_ENTRIES:
            padded = np.zeros(padded_shape)
            padded[tuple(map(slice, table.shape))] = table
            table = padded
        strides = {name: math.prod(table.shape[axis + 1 :]) for axis, name in enumerate(parents)}
        self._records += buffer.add(table), strides.get(ACTION, 0)
        for fields in (earlier, later):
            self._records += *_parent_list(fields, strides), END_OF_LIST


def _bit_width(size: int) -> int:
    """Return how many bits hold a variable with `size` values."""
    return (size - 1).bit_length()


def _bit_fields(variables: States) -> dict[str, _BitField]:
    """Give each variable a field. The last one gets the lowest bits, as in the code."""
    strides = dict(zip(variables, radix_of(variables).strides.tolist(), strict=True))
    fields = {}
    shift = 0
    for name in reversed(variables):
        size = len(variables[name])
        fields[name] = _BitField(shift, size, strides[name])
        shift += _bit_width(size)
    return fields


def _parent_list(fields: _BitFields, strides: Mapping[str, int]) -> Iterator[int]:
    """Yield a shift, a mask and a stride for each of a table's parents among `fields`.

    `strides` has the stride of each parent in the table. A run of parents that are adjacent both in
    the bits and in the table counts as one parent.
    """
    runs: list[tuple[int, int, int]] = []
    for name, field in fields.items():
        if name not in strides:
            continue
        width = _bit_width(field.size)
        if runs:
            run_shift, run_width, run_stride = runs[-1]
            if field.shift == run_shift + run_width and strides[name] == run_stride << run_width:
                runs[-1] = run_shift, run_width + width, run_stride
                continue
        runs.append((field.shift, width, strides[name]))
    for shift, width, stride in runs:
        yield from (shift, 2**width - 1, stride)


def _merged(nodes: Iterable[Node]) -> list[Node]:
    """Return fewer tables with the same sum: each joins the one before, while that stays small."""
    merged: list[Node] = []
    for node in nodes:
        pair = [*merged[-1:], node]
        sizes: dict[str, int] = {}
        for each in pair:
            sizes.update(zip(each.parents, each.table.shape, strict=True))
        width = sum(max(_bit_width(size), 1) for size in sizes.values())
        if merged and width <= _bit_width(_MAX_MERGED_ENTRIES):
            values = dict(zip(sizes, np.indices([*sizes.values()], sparse=True), strict=True))
            first, second = (each.look_up(values.__getitem__) for each in pair)
            merged[-1] = Node(tuple(sizes), np.asarray(first + second))
        else:
            merged.append(node)
    return merged

"""Memory variables in compiled form: where each lives in a state, and how it is updated.

A state is a vector of 16-bit integers: the signals of a `Layout`, and then the cells of each
register. The same `update` serves the model's simulation, its filter, and the structure search,
which runs it over recorded episodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array
from ..numerics.kernels import inner_kernel
from .hidden import filter_step
from .variables import CLOCK, MAX_CONDITIONS, MAX_COUNT, NONE, Layout, Operation, Variable

RATE_LEVELS = 32
"""A rate is rounded down to a multiple of one over this number."""
CAPACITY = 256
"""A stack or a queue holds this many items. Further items overwrite the oldest."""

_REGISTER = np.dtype(
    [
        *(
            (name, np.int32)
            for name in ("operation", "source", "length", "trigger", "key", "lookup")
        ),
        ("conditions", np.int32, (MAX_CONDITIONS, 2)),  # Padded with `NONE`.
        ("first_code", np.int32),  # Where the trigger's table begins in `Registers.codes`.
        ("last_code", np.int32),  # Where it ends. This entry serves all higher values too.
        ("address", np.int32),  # The first cell.
        ("width", np.int32),  # The number of entries of an array, or else 1.
        ("stop", np.int32),  # One past the last cell.
        ("n_states", np.int32),  # As in a hidden variable's `HiddenChain`, or else 0.
        ("n_readings", np.int32),
    ]
)
"""The fields of a `Variable`, and its place in the state."""


class Registers(NamedTuple):
    """V variables, laid out in a state of D cells.

    Attributes:
        records: (V,) records with the fields of `Variable` and the variable's place in the state.
        codes: the tables that give the code for each value of a trigger, from `NONE` upwards. A
            hidden variable has its chain's weights here.
        blank: (D,), the state before an episode's first reading.
    """

    records: Array
    codes: Array
    blank: Array


def lay_out(variables: Sequence[Variable], layout: Layout) -> Registers:
    """Give each variable its cells.

    Args:
        variables: the variables, in the order of the records to make.
        layout: the signals that they refer to.

    Returns:
        Their compiled form.
    """
    records = []
    codes: list[int] = []
    blank = [NONE] * len(layout.sizes)
    for each in variables:
        table = [each.default] * (max((value for value, _ in each.codes), default=NONE) + 3)
        for value, code in each.codes:
            table[value + 1] = code
        n_states, n_readings, weights = each.chain or (0, 0, table)
        width = (
            1 if each.key == NONE else max(layout.sizes[each.key], layout.sizes[each.lookup]) + 1
        )
        cells = _blank_cells(each, width)
        address = each.source if each.operation == Operation.SIGNAL else len(blank)
        records.append(
            (
                *(each.operation, each.source, each.length, each.trigger, each.key, each.lookup),
                [*each.conditions, *[(NONE, NONE)] * MAX_CONDITIONS][:MAX_CONDITIONS],
                *(len(codes), len(codes) + len(weights) - 1, address, width, address + len(cells)),
                *(n_states, n_readings),
            )
        )
        codes += weights
        blank += cells
    return Registers(
        np.array(records, _REGISTER), np.array(codes, np.int16), np.array(blank, np.int16)
    )


def _blank_cells(variable: Variable, width: int) -> list[int]:
    """The cells of an empty register. The first `width` of them are what is read."""
    if variable.chain:
        return variable.chain.blank_cells()
    match variable.operation:
        case Operation.SIGNAL:
            return []
        case Operation.DELAY:  # A shift register, with the oldest value first.
            return [NONE] * (variable.length + 1)
        case Operation.FIRST if variable.length:  # The values, and the events still to pass over.
            return [NONE] * width + [variable.length] * width
        case Operation.COUNT | Operation.CYCLE:
            return [0] * width
        case Operation.RATE:  # The rates, the numbers of events, and the numbers of steps.
            return [RATE_LEVELS // 2] * width + [0] * (2 * width)
        case Operation.STACK | Operation.QUEUE:  # The value, two positions, and a ring of items.
            return [NONE, 0, 0] + [NONE] * CAPACITY
    return [NONE] * width


@inner_kernel
def read(record: Array, signals: Array, cells: Array) -> int:
    """The value of the register that `record` describes.

    In a model's state, `signals` and `cells` are the same vector.
    """
    entry = 0 if record["lookup"] == NONE else signals[record["lookup"]] + 1
    return int(cells[record["address"] + entry])


@inner_kernel
def compare(left: int, right: int) -> int:
    """0, 1 or 2 as `left` is below, equal to or above `right`; or `NONE` if either is."""
    if left == NONE or right == NONE:
        return NONE
    return int(left >= right) + int(left > right)


@inner_kernel
def update(record: Array, codes: Array, signals: Array, cells: Array) -> None:
    """Change a register's cells in place, given the signals after a step or a reset.

    Args:
        record: the register's entry in `Registers.records`.
        codes: `Registers.codes`.
        signals: the value of each signal.
        cells: the vector that holds the register's cells.
    """
    operation = record["operation"]
    address = record["address"]
    width = record["width"]
    value = NONE if record["source"] == NONE else signals[record["source"]]
    trigger = NONE if record["trigger"] == NONE else signals[record["trigger"]]
    code = codes[min(record["first_code"] + trigger + 1, record["last_code"])]
    conditions = record["conditions"]
    for i in range(MAX_CONDITIONS):
        if conditions[i, 0] != NONE and signals[conditions[i, 0]] != conditions[i, 1]:
            code = 0
    cell = address if record["key"] == NONE else address + signals[record["key"]] + 1

    if operation == Operation.DELAY:
        if code != 0:
            for place in range(address, address + record["length"]):
                cells[place] = cells[place + 1]
            cells[address + record["length"]] = value
    elif operation == Operation.FIRST:
        if code != 0 and cells[cell] == NONE and value != NONE:
            if record["length"] and cells[cell + width]:
                cells[cell + width] -= 1
            else:
                cells[cell] = value
    elif operation == Operation.LAST:
        if code != 0 and value != NONE:
            cells[cell] = value
    elif operation == Operation.LATCH:
        if code != 0:
            cells[cell] = code
    elif operation == Operation.COUNT:
        cells[cell] = min(max(cells[cell] + code, 0), MAX_COUNT)
    elif operation == Operation.CYCLE:
        total = cells[cell] + code
        cells[cell] = total - record["length"] if total >= record["length"] else total
    elif operation == Operation.SINCE:
        for place in range(address, address + width):
            cells[place] += NONE < cells[place] < MAX_COUNT
        if code != 0:
            cells[cell] = 0
    elif operation == Operation.RATE:
        if cells[cell + 2 * width] < MAX_COUNT:
            cells[cell + width] += code != 0
            cells[cell + 2 * width] += 1
            cells[cell] = RATE_LEVELS * (cells[cell + width] + 1) / (cells[cell + 2 * width] + 2)
    elif operation == Operation.HIDDEN:
        n_states = int(record["n_states"])
        chain_input = 0 if signals[CLOCK] == 0 else 1 + max(trigger, 0)
        first = record["first_code"] + chain_input * (n_states + record["n_readings"]) * n_states
        filter_step(codes, first, value, cells, int(address), n_states)
    elif operation != Operation.SIGNAL:
        _update_sequence(record, code != 0, value, cells)


@inner_kernel
def _update_sequence(record: Array, removes: bool, value: int, cells: Array) -> None:
    """Update the stack or queue of `record`, whose items lie in a ring in `cells`.

    If `removes`, one item is taken out. Otherwise `value` is added.
    """
    address = record["address"]
    ring = address + 3
    oldest = int(cells[address + 1])
    count = int(cells[address + 2])
    is_stack = record["operation"] == Operation.STACK
    removed = NONE
    if not removes:
        cells[ring + (oldest + count) % CAPACITY] = value
        oldest += count == CAPACITY
        count = min(count + 1, CAPACITY)
    elif count:
        count -= 1
        removed = cells[ring + (oldest + count * is_stack) % CAPACITY]
        oldest += not is_stack
    following = cells[ring + (oldest + (count - 1) * is_stack) % CAPACITY] if count else NONE
    cells[address] = removed if record["length"] else following
    cells[address + 1] = oldest % CAPACITY
    cells[address + 2] = count

"""The compiled dynamics of a decision network. They never list the joint state.

A step draws each variable in turn, parents first. The values known so far are held as bit fields in
four integers (the previous state, the action, the new state and the sensors), so that finding a
table's row takes a shift and a mask for each parent, and nothing is allocated.
"""

import math
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ..arrays import Floats, Ints, frozen
from ..bayesnet.dataset import States
from ..draws import Key, derive, uniform
from ..kernels import lean_kernel
from .slices import ACTION, nodes_of, previous

if TYPE_CHECKING:
    from .network import DecisionNetwork

MAX_BITS = 62
_BEFORE, _DECISION, _STATE, _SENSORS = range(4)
_SHIFT, _MASK, _STRIDE, _SIZE, _OFFSET, _NEXT, _PARENTS = range(1, 8)
_END = -1
_START_STATE, _START_SENSORS, _STEP_STATE, _STEP_SENSORS, _UTILITIES, _ENDING = range(6)

Words: TypeAlias = tuple[int, int, int, int]


class NetworkDynamics(NamedTuple):
    """See `Dynamics` for the methods.

    Attributes:
        groups: where on the tape each group of tables begins. `_END` closes a group.
        tape: for each table, its variable's word, shift, mask, stride in the code, and size; its
            offset in `values` and `thresholds`; where the next table is; then for each parent its
            word, shift, mask, and stride in the table; and `_END`. LLVM would spend ten seconds
            vectorising loops that were counted, though they have a handful of turns.
        values: log probabilities, utilities, and 1 for an ending.
        thresholds: running sums of each row of probabilities.
    """

    groups: Ints
    tape: Ints
    values: Floats
    thresholds: Floats

    def draw_start(self, key: Key) -> tuple[int, int]:
        state, packed = _draw(self, _START_STATE, (0, 0, 0, 0), key)
        return state, _observe(self, _START_SENSORS, state, (0, 0, packed, 0), key)

    def draw_step(self, state: int, action: int, key: Key) -> tuple[int, int, float, bool]:
        before = packed = _pack(self, _STEP_STATE, state)
        reward = 0.0
        if not _total(self, _ENDING, (0, 0, before, 0)):
            state, packed = _draw(self, _STEP_STATE, (before, action, 0, 0), key)
            reward = _total(self, _UTILITIES, (before, action, packed, 0))
        words = (before, action, packed, 0)
        observation = _observe(self, _STEP_SENSORS, state, words, key)
        return state, observation, reward, _total(self, _ENDING, words) > 0

    def draw_next(self, state: int, action: int, key: Key) -> int:
        before = _pack(self, _STEP_STATE, state)
        if _total(self, _ENDING, (0, 0, before, 0)):
            return state
        return _draw(self, _STEP_STATE, (before, action, 0, 0), key)[0]

    def weigh(self, state: int, action: int, observation: int) -> float:
        if _read(self, self.groups[_STEP_SENSORS]) == _END:
            return 0.0 if state == observation else -np.inf
        packed, seen = _pack(self, _STEP_STATE, state), _pack(self, _STEP_SENSORS, observation)
        group = _START_SENSORS if action < 0 else _STEP_SENSORS
        return _total(self, group, (0, action, packed, seen))

    def ends(self, state: int) -> bool:
        return _total(self, _ENDING, (0, 0, _pack(self, _STEP_STATE, state), 0)) > 0


@lean_kernel
def _pack(net: NetworkDynamics, group: int, code: int) -> int:
    """The bit fields for the code of a state or of an observation."""
    packed, at = 0, net.groups[group]
    while _read(net, at) != _END:
        digit = np.uint64(code) // np.uint64(_read(net, at + _STRIDE))
        packed |= int(np.int64(digit % np.uint64(_read(net, at + _SIZE)))) << _read(
            net, at + _SHIFT
        )
        at = _read(net, at + _NEXT)
    return packed


@lean_kernel
def _read(net: NetworkDynamics, at: int) -> int:
    # An unsigned index spares the check for a negative one.
    number: int = net.tape[np.uint64(at)]
    return number


@lean_kernel
def _value(net: NetworkDynamics, at: int, words: Words) -> int:
    return words[_read(net, at) & 3] >> _read(net, at + _SHIFT) & _read(net, at + _MASK)


@lean_kernel
def _row(net: NetworkDynamics, at: int, words: Words) -> int:
    """Where the entries of a table begin for the values that its parents have."""
    place, link = _read(net, at + _OFFSET), at + _PARENTS
    while _read(net, link) != _END:
        place += _value(net, link, words) * _read(net, link + _STRIDE)
        link += _STRIDE + 1
    return place


@lean_kernel
def _total(net: NetworkDynamics, group: int, words: Words) -> float:
    """The sum of the entries that the words pick from a group's tables."""
    total, at = 0.0, net.groups[group]
    while _read(net, at) != _END:
        total += net.values[np.uint64(_row(net, at, words) + _value(net, at, words))]
        at = _read(net, at + _NEXT)
    return total


@lean_kernel
def _draw(net: NetworkDynamics, group: int, given: Words, key: Key) -> tuple[int, int]:
    """Draw a group's variables, given the other words. Returns their code and their own word."""
    code, packed, at = 0, 0, net.groups[group]
    while _read(net, at) != _END:
        state = packed if _read(net, at) == _STATE else given[_STATE]
        row = _row(net, at, (given[_BEFORE], given[_DECISION], state, packed))
        draw, value, left = uniform(derive(key, at)), 0, _read(net, at + _SIZE)
        while left > 1:
            half = left >> 1
            value += half * (net.thresholds[np.uint64(row + value + half - 1)] <= draw)
            left -= half
        code += value * _read(net, at + _STRIDE)
        packed |= value << _read(net, at + _SHIFT)
        at = _read(net, at + _NEXT)
    return code, packed


@lean_kernel
def _observe(net: NetworkDynamics, group: int, state: int, words: Words, key: Key) -> int:
    return state if _read(net, net.groups[group]) == _END else _draw(net, group, words, key)[0]


def bits_needed(variables: States) -> int:
    return sum((len(own) - 1).bit_length() for own in variables.values())


def compile_network(model: "DecisionNetwork") -> NetworkDynamics:
    fields = _fields(_STATE, model.states) | _fields(_SENSORS, model.sensors)
    fields |= {previous(name): own for name, own in _fields(_BEFORE, model.states).items()}
    fields |= _fields(_DECISION, {ACTION: model.action_names})
    groups = [
        nodes_of(net, variables)
        for net in (model.first_slice, model.two_slices)
        for variables in (model.states, model.sensors)
    ] + [model.utilities, {"": model.ending}]
    starts, tape, values, thresholds, offset = [], list[int](), [], [], 0
    for group, members in enumerate(groups):
        starts.append(len(tape))
        for name, (parents, table) in members.items():
            links = list[int]()
            for axis, parent in enumerate(parents):
                links += *fields[parent][:_STRIDE], math.prod(table.shape[axis + 1 :])
            own = fields[name] if group < _UTILITIES else (0, 0, 0, 0, 1)
            tape += *own, offset, len(tape) + _PARENTS + len(links) + 1, *links, _END
            offset += table.size
            with np.errstate(divide="ignore"):
                values.append((np.log(table) if group < _UTILITIES else table).ravel())
            if group < _UTILITIES:
                # Divided by their last, the sums reach exactly 1, which no draw does.
                sums = table.cumsum(axis=-1)
                thresholds.append((sums / sums[..., -1:]).ravel())
        tape.append(_END)
    return NetworkDynamics(
        frozen(np.array(starts, np.int64)),
        frozen(np.array(tape, np.int64)),
        frozen(np.concatenate(values, dtype=np.float64)),
        frozen(np.concatenate(thresholds)),
    )


def _fields(word: int, variables: States) -> dict[str, tuple[int, ...]]:
    """Each variable's word, shift, mask, stride and size. The last variable varies fastest."""
    fields, shift, stride = dict[str, tuple[int, ...]](), 0, 1
    for name in reversed(variables):
        size = len(variables[name])
        bits = (size - 1).bit_length()
        fields[name] = (word, shift, 2**bits - 1, stride, size)
        shift, stride = shift + bits, stride * size
    return fields

"""The compiled dynamics of a decision network. They never list the joint state.

A step draws each variable in turn, parents first. The values known so far are held as bit fields in
four integers (the previous state, the action, the new state and the sensors), so that finding a
table's row takes a shift and a mask for each parent, and nothing is allocated.
"""

import math
from collections.abc import Mapping, Sequence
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
_WORD, _SHIFT, _MASK, _STRIDE, _SIZE, _FIRST_LINK, _END_LINK, _OFFSET = range(8)
_START_STATE, _START_SENSORS, _STEP_STATE, _STEP_SENSORS, _UTILITIES, _ENDING = range(6)

Words: TypeAlias = tuple[int, int, int, int]


class NetworkDynamics(NamedTuple):
    """See `Dynamics` for the methods.

    Attributes:
        groups: where each group of `nodes` begins, and where the last one ends.
        nodes: a row for each table: its variable's word, shift, mask, stride in the code and size;
            the range of its `links`; and its offset in `values` and `thresholds`.
        links: a row for each parent: its word, shift and mask, and its stride in the child's table.
        values: log probabilities, utilities, and 1 for an ending.
        thresholds: running sums of each row of probabilities.
    """

    groups: Ints
    nodes: Ints
    links: Ints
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
        if self.groups[_STEP_SENSORS] == self.groups[_UTILITIES]:
            return 0.0 if state == observation else -np.inf
        packed, seen = _pack(self, _STEP_STATE, state), _pack(self, _STEP_SENSORS, observation)
        group = _START_SENSORS if action < 0 else _STEP_SENSORS
        return _total(self, group, (0, action, packed, seen))

    def ends(self, state: int) -> bool:
        return _total(self, _ENDING, (0, 0, _pack(self, _STEP_STATE, state), 0)) > 0


@lean_kernel
def _pack(net: NetworkDynamics, group: int, code: int) -> int:
    """The bit fields for the code of a state or of an observation."""
    packed = 0
    for node in range(net.groups[group], net.groups[group + 1]):
        digit = np.uint64(code) // np.uint64(net.nodes[node, _STRIDE])
        packed |= (
            int(np.int64(digit % np.uint64(net.nodes[node, _SIZE]))) << net.nodes[node, _SHIFT]
        )
    return packed


@lean_kernel
def _row(net: NetworkDynamics, node: int, words: Words) -> int:
    """Where the entries of a table begin for the values that its parents have."""
    place: int = net.nodes[node, _OFFSET]
    for link in range(net.nodes[node, _FIRST_LINK], net.nodes[node, _END_LINK]):
        value = words[net.links[link, _WORD]] >> net.links[link, _SHIFT] & net.links[link, _MASK]
        place += value * net.links[link, _STRIDE]
    return place


@lean_kernel
def _total(net: NetworkDynamics, group: int, words: Words) -> float:
    """The sum of the entries that the words pick from a group's tables."""
    total = 0.0
    for node in range(net.groups[group], net.groups[group + 1]):
        own = words[net.nodes[node, _WORD]] >> net.nodes[node, _SHIFT] & net.nodes[node, _MASK]
        total += net.values[_row(net, node, words) + own]
    return total


@lean_kernel
def _draw(net: NetworkDynamics, group: int, given: Words, key: Key) -> tuple[int, int]:
    """Draw a group's variables, whose word in `given` is 0. Returns their code and their word."""
    code = packed = 0
    for node in range(net.groups[group], net.groups[group + 1]):
        state = packed if net.nodes[node, _WORD] == _STATE else given[_STATE]
        row = _row(net, node, (given[_BEFORE], given[_DECISION], state, packed))
        draw, value, left = uniform(derive(key, node)), 0, net.nodes[node, _SIZE]
        while left > 1:
            half = left >> 1
            value += half * (net.thresholds[row + value + half - 1] <= draw)
            left -= half
        code += value * net.nodes[node, _STRIDE]
        packed |= value << net.nodes[node, _SHIFT]
    return code, packed


@lean_kernel
def _observe(net: NetworkDynamics, group: int, state: int, words: Words, key: Key) -> int:
    if net.groups[group] == net.groups[group + 1]:
        return state
    return _draw(net, group, words, key)[0]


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
    nodes, links, values, thresholds = [], list[Sequence[int]](), [], []
    offset = 0
    for group, members in enumerate(groups):
        for name, (parents, table) in members.items():
            own = fields[name] if group < _UTILITIES else (0, 0, 0, 0, 1)
            nodes.append((*own, len(links), len(links) + len(parents), offset))
            for axis, parent in enumerate(parents):
                links.append((*fields[parent][:_STRIDE], math.prod(table.shape[axis + 1 :])))
            offset += table.size
            with np.errstate(divide="ignore"):
                values.append((np.log(table) if group < _UTILITIES else table).ravel())
            if group < _UTILITIES:
                # Divided by their last, the sums reach exactly 1, which no draw does.
                sums = table.cumsum(axis=-1)
                thresholds.append((sums / sums[..., -1:]).ravel())
    return NetworkDynamics(
        frozen(np.cumsum([0, *map(len, groups)], dtype=np.int64)),
        frozen(np.array(nodes, np.int64)),
        frozen(np.array(links, np.int64).reshape(-1, 4)),
        frozen(np.concatenate(values, dtype=np.float64)),
        frozen(np.concatenate(thresholds)),
    )


def _fields(word: int, variables: States) -> Mapping[str, tuple[int, ...]]:
    """Each variable's word, shift, mask, stride and size. The last variable varies fastest."""
    fields, shift, stride = {}, 0, 1
    for name in reversed(variables):
        size = len(variables[name])
        bits = (size - 1).bit_length()
        fields[name] = (word, shift, 2**bits - 1, stride, size)
        shift, stride = shift + bits, stride * size
    return fields

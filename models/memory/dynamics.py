"""One step of a memory network, in compiled code.

A step draws, in this order: whether the episode ends, the sign of the reward, the reward's class,
and each sensor's reading. Each has a tree, which may test whatever was drawn before it. Then the
registers are updated. All functions change the state, a vector of D cells, in place.
"""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array, Bools, Floats, Ints
from ..numerics.draws import Key, derive, uniform
from ..numerics.kernels import inner_kernel, kernel
from ..simulator import START
from .registers import compare, read, update
from .variables import CLOCK, CONSIDERED, ENDED, MAX_COUNT, NONE, OUTCOME, SIGN

ENDED_TREE = 0
"""The number of the tree that draws the signal `ENDED`."""
SIGN_TREE = 1
"""That of the tree for `SIGN`."""
CLASS_TREE = 2
"""That of the tree for `OUTCOME`, the class of the reward."""
OUTCOME_TREES = 3
"""Those three trees come first. One for each sensor's reading after a step follows, and then one
for each sensor's reading at a reset."""


class MemoryDynamics(NamedTuple):
    """The arrays of a `MemoryNetwork`: those of its `Registers` and its `Forest`, and these.

    Attributes:
        rewards: (A, C), what each class of reward pays after each action.
        action_parts: (A, P), as in `Layout`.
        n_sensors: the number of sensors, K.
    """

    records: Array
    codes: Array
    blank: Array
    roots: Ints
    nodes: Array
    children: Ints
    values: Ints
    probabilities: Floats
    rewards: Floats
    action_parts: Ints
    n_sensors: int


@inner_kernel
def copy_state(source: Array, target: Array) -> None:
    """Overwrite the state `target` with the state `source`."""
    for cell in range(len(source)):
        target[cell] = source[cell]


@inner_kernel
def _distribution(model: MemoryDynamics, tree: int, state: Array) -> tuple[int, int]:
    """The range of `values` and `probabilities` that a tree gives in this state."""
    node = model.nodes[model.roots[tree]]
    while node["left"] != NONE:
        value = read(model.records[node["left"]], state, state)
        if node["right"] != NONE:
            value = compare(value, read(model.records[node["right"]], state, state))
        place = min(max(node["shift"] + value, node["first_child"]), node["last_child"])
        if model.children[place] == NONE:
            break
        node = model.nodes[model.children[place]]
    return node["start"], node["stop"]


@inner_kernel
def _draw(model: MemoryDynamics, tree: int, state: Array, key: Key, unchanged: int) -> int:
    """Draw by `key` from a `tree` of the `model` in a `state`; `unchanged` if it has no values."""
    start, stop = _distribution(model, tree, state)
    if start == stop:
        return unchanged
    remaining = uniform(derive(key, tree))
    for entry in range(start, stop - 1):
        remaining -= model.probabilities[entry]
        if remaining < 0:
            return int(model.values[entry])
    return int(model.values[stop - 1])


@inner_kernel
def _consider(model: MemoryDynamics, state: Array, action: int) -> None:
    for part in range(model.action_parts.shape[1]):
        state[CONSIDERED + part] = NONE if action == START else model.action_parts[action, part]


@inner_kernel
def _next_readings(model: MemoryDynamics) -> int:
    """The first signal of `Layout.next_readings`."""
    return int(CONSIDERED + 2 * model.action_parts.shape[1])


@inner_kernel
def _advance(model: MemoryDynamics, state: Array) -> None:
    """Make the considered action and its readings the latest ones, and update the registers."""
    n_parts = model.action_parts.shape[1]
    for part in range(CONSIDERED, CONSIDERED + n_parts):
        state[part + n_parts] = state[part]
        state[part] = NONE
    for sensor in range(_next_readings(model), _next_readings(model) + model.n_sensors):
        state[sensor + 2 * model.n_sensors] = state[sensor + model.n_sensors]
        state[sensor + model.n_sensors] = state[sensor]
        state[sensor] = NONE
    state[CLOCK] = min(state[CLOCK] + 1, MAX_COUNT)
    state[SIGN] = NONE
    state[OUTCOME] = NONE
    for variable in range(len(model.records)):
        update(model.records[variable], model.codes, state, state)


@inner_kernel
def draw_step(model: MemoryDynamics, state: Array, action: int, key: Key) -> float:
    """Take an action, or begin an episode if it is `START`, and return the reward.

    Afterwards `state[ENDED]` says whether the episode is over. If so, the readings are repeated.

    Args:
        model: the network's arrays.
        state: (D,), the state.
        action: the action, or `START`.
        key: the source of the draws.
    """
    reward = 0.0
    first_tree = OUTCOME_TREES
    if action == START:
        copy_state(model.blank, state)
        state[ENDED] = 0
        first_tree += model.n_sensors
    else:
        _consider(model, state, action)
        for tree in range(OUTCOME_TREES):
            state[ENDED + tree] = _draw(model, tree, state, key, 0)
        reward = model.rewards[action, state[OUTCOME]]
    for sensor in range(model.n_sensors):
        place = _next_readings(model) + sensor
        state[place] = state[place + model.n_sensors]
        if not state[ENDED]:
            state[place] = _draw(model, first_tree + sensor, state, key, state[place])
    _advance(model, state)
    return reward


@inner_kernel
def expected_reward(model: MemoryDynamics, state: Array, action: int) -> float:
    """The mean reward of an action. Only the signals of the step being considered are changed.

    Args:
        model: the network's arrays.
        state: (D,), the state.
        action: the action.
    """
    _consider(model, state, action)
    total = 0.0
    first_ending, last_ending = _distribution(model, ENDED_TREE, state)
    for ending in range(first_ending, last_ending):
        state[ENDED] = model.values[ending]
        first_sign, last_sign = _distribution(model, SIGN_TREE, state)
        for sign in range(first_sign, last_sign):
            state[SIGN] = model.values[sign]
            weight = model.probabilities[ending] * model.probabilities[sign]
            first_class, last_class = _distribution(model, CLASS_TREE, state)
            for entry in range(first_class, last_class):
                paid = model.rewards[action, model.values[entry]]
                total += weight * model.probabilities[entry] * paid
    state[ENDED] = 0
    return total


@inner_kernel
def _probability(
    model: MemoryDynamics, tree: int, state: Array, value: int, unchanged: int
) -> float:
    """The probability that `_draw`, given `model`, `tree`, `state` and `unchanged`, is `value`."""
    start, stop = _distribution(model, tree, state)
    for entry in range(start, stop):
        if model.values[entry] == value:
            return float(model.probabilities[entry])
    return 1.0 if start == stop and value == unchanged else 0.0


@kernel
def evidence_probabilities(
    model: MemoryDynamics, actions: Ints, readings: Ints, ended: Bools
) -> Floats:
    """(N,): the probability of each step's ending, or else of its readings, given what went before.

    Args:
        model: the network's arrays.
        actions: (N,), with `START` where an episode begins. There the result is 1.
        readings: (N, K), with `NONE` for a gap.
        ended: (N,), whether each step ended its episode.
    """
    probabilities = np.ones(len(actions))
    state = model.blank.copy()
    first = _next_readings(model)
    for row in range(len(actions)):
        if actions[row] == START:
            copy_state(model.blank, state)
        _consider(model, state, actions[row])
        for sensor in range(model.n_sensors):
            state[first + sensor] = readings[row, sensor]
        state[ENDED] = ended[row]
        if actions[row] != START:
            total = 0.0
            first_sign, last_sign = _distribution(model, SIGN_TREE, state)
            for sign in range(first_sign, last_sign):
                state[SIGN] = model.values[sign]
                first_class, last_class = _distribution(model, CLASS_TREE, state)
                for entry in range(first_class, last_class):
                    state[OUTCOME] = model.values[entry]
                    product = model.probabilities[sign] * model.probabilities[entry]
                    for sensor in range(0 if ended[row] else model.n_sensors):
                        last = state[first + model.n_sensors + sensor]
                        tree = OUTCOME_TREES + sensor
                        product *= _probability(model, tree, state, readings[row, sensor], last)
                    total += product
            probabilities[row] = total * _probability(model, ENDED_TREE, state, state[ENDED], 0)
        _advance(model, state)
    return probabilities


@kernel
def draw_steps(model: MemoryDynamics, states: Array, action: int, key: Key) -> Floats:
    """Run `draw_step` with `model` and `action` in each of (B, D) `states`; return (B,) rewards.

    Each state draws from its own child of `key`.
    """
    rewards = np.empty(len(states))
    for i in range(len(states)):
        rewards[i] = draw_step(model, states[i], action, derive(key, i))
    return rewards


@kernel
def observe(model: MemoryDynamics, states: Array, actions: Ints, readings: Ints) -> None:
    """Update (B, D) states with the (B,) actions taken and the (B, K) readings that followed.

    Args:
        model: the network's arrays.
        states: (B, D), which are changed.
        actions: (B,), with `START` where an episode begins.
        readings: (B, K), with `NONE` for a gap.
    """
    for i in range(len(states)):
        state = states[i]
        if actions[i] == START:
            copy_state(model.blank, state)
        state[ENDED] = 0
        _consider(model, state, actions[i])
        for sensor in range(model.n_sensors):
            state[_next_readings(model) + sensor] = readings[i, sensor]
        _advance(model, state)

"""The slippery grid, from Russell and Norvig by way of Stanford CS229, in clear air and in fog."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...models.io.files import PathLike
from ...models.numerics.arrays import Array, Ints
from ...models.numerics.checks import require_probability
from ...models.numerics.sparse import with_entries
from ...models.tabular.mdp import MDP
from ...models.tabular.pomdp import POMDP
from ...models.tabular.validation import Stack, canonicalised
from ..world import World
from .grid_layout import read_layout

# The 4 x 3 grid, from the top row down.
TEXTBOOK_LAYOUT = ("...+", ".#.-", "S...")
# The actions, clockwise, each with its change of (row, column).
DIRECTIONS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
# (4, 3): for each action, the direction intended and the two into which it may slip.
_AHEAD_AND_SIDES = (np.arange(4)[:, None] + [0, 1, -1]) % 4


def slippery_grid(
    *,
    layout: PathLike | Sequence[str] = TEXTBOOK_LAYOUT,
    slip: float = 0.2,
    step_reward: float = -0.02,
    discount: float = 0.99,
) -> World:
    """A walker on a grid whose open cells are numbered in reading order. It starts on an S.

        . . . +
        . # . -
        S . . .

    Actions: 0 north, 1 east, 2 south, 3 west. With probability `slip` it goes to one side instead,
        either alike. A bump leaves it in place.
    Observation: the cell's number.
    Reward: +1 or -1 for entering an exit, which ends the episode; otherwise `step_reward`.

    Args:
        layout: the map, in any form that `read_layout` takes.
        slip: the probability of going to one side or the other.
        step_reward: the reward for a step that does not enter an exit.
        discount: the discount factor.

    Returns:
        The world, with an `MDP` as its model.
    """
    cells = read_layout(layout)
    starts = cells[cells != "#"] == "S"
    start = starts / starts.sum() if starts.any() else None
    process = _mdp_arguments(cells, _neighbours(cells), slip, step_reward)
    model = MDP(**process, discount=discount, start=start)
    return World(model, "grid", {"cells": cells, "step_reward": step_reward})


def foggy_grid(
    *,
    layout: PathLike | Sequence[str] = TEXTBOOK_LAYOUT,
    slip: float = 0.2,
    step_reward: float = -0.02,
    accuracy: float = 0.75,
    discount: float = 0.99,
) -> World:
    """The slippery grid with the cell hidden, and a start anywhere but on an exit.

    Observation: four bits (north is bit 0, then east, south, west), each saying whether that side
        is blocked, and each right with probability `accuracy`.

    Args:
        layout: the map, in any form that `read_layout` takes.
        slip: the probability of going to one side or the other.
        step_reward: the reward for a step that does not enter an exit.
        accuracy: the probability that one bit of the observation is right.
        discount: the discount factor.

    Returns:
        The world, with a `POMDP` as its model.
    """
    accuracy = require_probability("accuracy", accuracy)
    cells = read_layout(layout)
    neighbours = _neighbours(cells)
    # Each state's true observation. A reading's probability depends on how many bits it has wrong.
    blocked = (neighbours == np.arange(len(neighbours))[:, None]) @ (1 << np.arange(4))
    wrong_bits = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16))
    sensor = csr_array((1 - accuracy) ** wrong_bits * accuracy ** (4 - wrong_bits))[blocked]
    names = [
        "".join(side if code >> bit & 1 else "-" for bit, side in enumerate("NESW"))
        for code in range(16)
    ]
    model = POMDP(
        **_mdp_arguments(cells, neighbours, slip, step_reward),
        observations=sensor,
        first_observation=sensor,
        observation_names=names,
        discount=discount,
    )
    return World(model, "grid", {"cells": cells, "step_reward": step_reward})


def _neighbours(cells: Array) -> Ints:
    """(S, 4): the state that lies in each direction, or the same state where the way is blocked."""
    floor = np.pad(cells != "#", 1)
    numbers = np.full(floor.shape, -1, np.int32)
    numbers[floor] = own = np.arange(np.count_nonzero(floor), dtype=np.int32)
    beside = (np.roll(numbers, np.negative(step), (0, 1))[floor] for step in DIRECTIONS.values())
    return np.column_stack([np.where(states < 0, own, states) for states in beside])


def _mdp_arguments(
    cells: Array, neighbours: Ints, slip: float, step_reward: float
) -> dict[str, Any]:
    """Return the tables and names that both grids share, as keyword arguments of their models.

    Args:
        cells: the (height, width) map.
        neighbours: (S, 4), from `_neighbours`.
        slip: the probability of going to one side or the other.
        step_reward: the reward for a step that does not enter an exit.
    """
    slip = require_probability("slip", slip)
    if not isinstance(step_reward, Real):
        raise ValueError(f"step_reward must be a number; got {step_reward!r}.")
    kinds = cells[cells != "#"]
    entry_rewards = np.select([kinds == "+", kinds == "-"], [1.0, -1.0], float(step_reward))
    exits = np.isin(kinds, ["+", "-"])
    count = len(neighbours)
    # (S, actions, 3): the three outcomes of each move. An exit leads only to itself.
    reached = neighbours.take(_AHEAD_AND_SIDES, axis=1)
    probabilities = np.empty(reached.shape)
    probabilities[:] = np.tile([1 - slip, slip / 2, slip / 2], (4, 1))
    reached[exits] = np.flatnonzero(exits)[:, None, None]
    probabilities[exits] = [1, 0, 0]
    starts = np.arange(0, reached.size + 1, 3, dtype=np.int32)
    moves = canonicalised(
        csr_array((probabilities.ravel(), reached.ravel(), starts), (4 * count, count))
    )
    return {
        "transitions": Stack(moves, 4),
        "rewards": Stack(with_entries(moves, entry_rewards[moves.indices]), 4),
        "terminal": exits,
        "state_names": lambda: _state_names(cells),
        "action_names": DIRECTIONS,
    }


def _state_names(cells: Array) -> Array:
    """Each state's "(x,y)", counted from 1 at the bottom left."""
    xs = np.array([f"({x + 1}," for x in range(cells.shape[1])], object)
    ys = np.array([f"{y})" for y in range(len(cells), 0, -1)], object)
    rows, columns = np.nonzero(cells != "#")
    names: Array = xs[columns] + ys[rows]
    return names

"""The slippery grid, from Russell and Norvig by way of Stanford CS229, in clear air and in fog."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...models.arrays import Array, Ints
from ...models.errors import require_probability
from ...models.files import PathLike
from ...models.markov.mdp import MDP
from ...models.markov.pomdp import POMDP
from ..world import World
from .grid_layout import read_layout

TEXTBOOK_LAYOUT = ("...+", ".#.-", "S...")
DIRECTIONS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}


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
    """
    cells = read_layout(layout)
    starts = cells[cells != "#"] == "S"
    start = starts / starts.sum() if starts.any() else None
    process = _process(cells, _neighbours(cells), slip, step_reward)
    return World(MDP(**process, discount=discount, start=start), "grid", {"cells": cells})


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
    """
    accuracy = require_probability("accuracy", accuracy)
    cells = read_layout(layout)
    neighbours = _neighbours(cells)
    blocked = (1 << np.arange(4)) @ (neighbours == np.arange(neighbours.shape[1]))
    wrong_bits = np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16))
    sensor = csr_array((1 - accuracy) ** wrong_bits * accuracy ** (4 - wrong_bits))[blocked]
    names = [
        "".join(side if code >> bit & 1 else "-" for bit, side in enumerate("NESW"))
        for code in range(16)
    ]
    model = POMDP(
        **_process(cells, neighbours, slip, step_reward),
        observations=sensor,
        first_observation=sensor,
        observation_names=names,
        discount=discount,
    )
    return World(model, "grid", {"cells": cells})


def _neighbours(cells: Array) -> Ints:
    """(4, S): the state that lies in each direction, or the same state where the way is blocked."""
    rows, columns = np.nonzero(cells != "#")
    numbers = np.full(np.add(cells.shape, 2), -1, np.int32)
    numbers[rows + 1, columns + 1] = own = np.arange(len(rows), dtype=np.int32)
    beside = [numbers[rows + 1 + down, columns + 1 + right] for down, right in DIRECTIONS.values()]
    return np.where(np.array(beside) < 0, own, beside)


def _process(cells: Array, neighbours: Ints, slip: float, step_reward: float) -> dict[str, Any]:
    slip = require_probability("slip", slip)
    if not isinstance(step_reward, Real):
        raise ValueError(f"step_reward must be a number; got {step_reward!r}.")
    kinds, count = cells[cells != "#"], neighbours.shape[1]
    worth = np.select([kinds == "+", kinds == "-"], [1.0, -1.0], float(step_reward))
    transitions, rewards = [], []
    for action in range(4):
        reached = neighbours[[action, (action + 1) % 4, action - 1]].T.ravel()
        chances = np.tile([1 - slip, slip / 2, slip / 2], count)
        starts = np.arange(0, 3 * count + 1, 3, dtype=np.int32)
        table = csr_array((chances, reached, starts), shape=(count, count))
        table.sum_duplicates()
        transitions.append(table)
        rewards.append(csr_array((worth[table.indices], table.indices, table.indptr), table.shape))
    rows, columns = np.nonzero(cells != "#")
    places = zip((columns + 1).tolist(), (len(cells) - rows).tolist(), strict=True)
    return {
        "transitions": transitions,
        "rewards": rewards,
        "terminal": np.isin(kinds, ["+", "-"]),
        "state_names": [f"({x},{y})" for x, y in places],
        "action_names": DIRECTIONS,
    }

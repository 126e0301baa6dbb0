"""RockSample: a rover that must find out which rocks are worth a trip.

The problem is from Smith and Simmons (2004), "Heuristic search value iteration for POMDPs".
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ..discrete import DiscreteModel, checked_indices
from ..numerics.arrays import Bools, Ints, frozen
from ..numerics.checks import require_count
from ..simulator import START
from ..tabular.pomdp import POMDP
from ..tabular.validation import checked_discount
from .rock_sample_rules import FIRST_CHECK, ROCK_REWARD, RockDynamics, RockRolloutPolicy

Cell = tuple[int, int]

MAX_ROCK_GRID_SIZE = 1000
"""The longest side of the grid."""
MAX_ROCKS = 40
"""With the largest grid, this many rocks keep the number of a state within 60 bits."""
MAX_ROCK_TABLE_ROWS = 5_000_000
"""The most state-action pairs that are tabulated, which is enough for RockSample(11, 11)."""

_STANDARD_ROCKS = {
    (7, 8): ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)),
    (11, 11): (
        *((0, 3), (0, 7), (1, 8), (2, 4), (3, 3), (3, 8)),
        *((4, 3), (5, 8), (6, 1), (9, 3), (9, 9)),
    ),
}
"""The (x, y) of each rock in the standard benchmarks, by size and number of rocks."""


class RockSample(DiscreteModel):
    """An n x n grid with k rocks, each good with probability 0.5.

    State `(y * n + x) * 2**k + good` has the rover at (x, y), where bit i of `good` is set if rock
    i is good. One more state, the last, ends the episode. North is towards higher y.

    Args:
        size: n, the length of a side.
        rocks: k, or the (x, y) of each rock. (7, 8) and (11, 11) have their standard layouts;
            other counts are placed at random, by `layout_seed`.
        start: the rover's first (x, y); by default the middle of the west edge.
        half_distance: the distance at which a check is right three times in four.
        discount: the discount factor.
        layout_seed: the seed for placing rocks at random.
    """

    size: int
    rocks: tuple[Cell, ...]
    start_position: Cell
    half_distance: float
    _discount: float
    _last_tables: Callable[[], POMDP | None]

    observation_names = ("none", "good", "bad")

    def __init__(
        self,
        size: int = 7,
        rocks: int | Sequence[Cell] = 8,
        start: Cell | None = None,
        half_distance: float = 20.0,
        discount: float = 0.95,
        layout_seed: int = 0,
    ) -> None:
        size = require_count("The size", size, most=MAX_ROCK_GRID_SIZE)
        if not (isinstance(half_distance, Real) and 0 < half_distance < np.inf):
            raise ValueError(f"half_distance must be a number above 0; got {half_distance!r}.")
        self._set(
            size=size,
            rocks=_placed_rocks(size, rocks, layout_seed),
            start_position=_cell("The start", (0, size // 2) if start is None else start, size),
            half_distance=float(half_distance),
            _discount=checked_discount(discount),
            _last_tables=lambda: None,
        )

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def n_states(self) -> int:
        return (self.size**2 << len(self.rocks)) + 1

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (len(self.observation_names),)

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        checks = (f"check {rock}" for rock in range(len(self.rocks)))
        return ("north", "east", "south", "west", "sample", *checks)

    @cached_property
    def dynamics(self) -> RockDynamics:
        size = self.size
        rocks = np.array(self.rocks, np.int64)
        rock_at = np.full(size**2 + 1, -1, np.int64)
        rock_at[rocks[:, 1] * size + rocks[:, 0]] = np.arange(len(rocks))
        accuracies = (1 + 2 ** (-np.hypot(*np.indices((size, size))) / self.half_distance)) / 2
        x, y = self.start_position
        tables = frozen(rocks), frozen(rock_at), frozen(accuracies)
        return RockDynamics(size, y * size + x, self.n_states - 1, *tables)

    @cached_property
    def rollout_policy(self) -> RockRolloutPolicy:
        return RockRolloutPolicy(self.dynamics)

    def decode(self, states: ArrayLike) -> tuple[Ints, Ints, Bools]:
        """Return the rover's x and y, and (..., k) which rocks are good, for (...) states.

        In the terminal state, y is n.
        """
        codes = checked_indices("state", states, self.n_states)
        y, x = np.divmod(codes >> len(self.rocks), self.size)
        return x, y, (codes[..., None] >> np.arange(len(self.rocks)) & 1).astype(bool)

    def describe_likeliest(self, state: int) -> str:
        """Describe a belief by its likeliest `state`, in which each rock has its likelier value."""
        x, y, good = self.decode(state)
        rocks = ", ".join(map(str, np.flatnonzero(good))) or "none"
        return f"in cell ({x},{y}); rocks probably good: {rocks}"

    def optimistic_value(self, discount: float | None = None) -> float:
        """Return a value at the start that no policy exceeds, over any horizon, without tables.

        The j-th sample cannot come before the rover has walked as far as the j-th nearest good
        rock and taken j - 1 samples, nor the exit before it has walked to the edge.

        Args:
            discount: by default the model's own.
        """
        factor = checked_discount(self.discount if discount is None else discount)
        distances = np.sort(np.abs(np.subtract(self.rocks, self.start_position)).sum(axis=1))
        delays = ((1 + factor) / 2) ** np.arange(len(distances))
        leaving = factor ** (self.size - 1 - self.start_position[0])
        return float(ROCK_REWARD * (factor**distances @ delays / 2 + leaving))

    def tabulate(self) -> POMDP:
        if self.n_states * self.n_actions > MAX_ROCK_TABLE_ROWS:
            raise ValueError(
                f"{self!r} is too large to tabulate: {self.n_states:,} states times "
                f"{self.n_actions} actions is over the limit of {MAX_ROCK_TABLE_ROWS:,}."
            )
        # Shared while in use, but not kept: they can be 200 MB, and a planner needs them only once.
        tables = self._last_tables() or self._build_tables()
        self._set(_last_tables=weakref.ref(tables))
        return tables

    def _build_tables(self) -> POMDP:
        count = self.n_states
        states = np.arange(self.n_states)
        moves = []
        rewards = np.empty((count, self.n_actions))
        ones = np.ones(count)
        row_starts = np.arange(count + 1, dtype=np.int32)
        for action in range(self.n_actions):
            # Only the reading is left to chance, so one draw shows the move and its reward.
            step = self.sample_step(states, action, np.random.default_rng(0))
            layout = (ones, step.states.astype(np.int32), row_starts)
            moves.append(csr_array(layout, shape=(count, count)))
            rewards[:, action] = step.rewards
        at_start = states >> len(self.rocks) == self.dynamics.start_cell
        no_reading = self._sensor(START)
        return POMDP(
            moves,
            [no_reading] * FIRST_CHECK + [*map(self._sensor, range(FIRST_CHECK, self.n_actions))],
            rewards,
            self.discount,
            start=at_start / at_start.sum(),
            first_observation=no_reading,
            terminal=[count - 1],
            action_names=self.action_names,
            observation_names=self.observation_names,
        )

    def _sensor(self, action: int) -> csr_array:
        states = np.arange(self.n_states)
        columns = [self.log_likelihood(states, action, np.array(o)) for o in range(self.n_symbols)]
        return csr_array(np.exp(np.column_stack(columns)))

    def to_content(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "rocks": self.rocks,
            "start": self.start_position,
            "half_distance": self.half_distance,
            "discount": self.discount,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**content)

    def __repr__(self) -> str:
        return f"RockSample({self.size}, {len(self.rocks)})"


def _placed_rocks(size: int, rocks: Any, seed: int) -> tuple[Cell, ...]:
    count = len(rocks) if isinstance(rocks, list | tuple | np.ndarray) else rocks
    count = require_count("The number of rocks", count, most=min(MAX_ROCKS, size**2))
    if isinstance(rocks, Integral):
        rng = np.random.default_rng(require_count("layout_seed", seed, least=0))
        drawn = [divmod(cell, size) for cell in rng.choice(size**2, count, replace=False)]
        rocks = _STANDARD_ROCKS.get((size, count), sorted(drawn))
    cells = tuple(_cell("A rock", rock, size) for rock in rocks)
    if len(set(cells)) < count:
        raise ValueError(f"Two rocks lie at {max(cells, key=cells.count)}.")
    return cells


def _cell(what: str, place: object, size: int) -> Cell:
    pair = np.asarray(place)
    if pair.shape != (2,) or pair.dtype.kind not in "iu" or pair.min() < 0 or pair.max() >= size:
        raise ValueError(f"{what} must be an (x, y), each from 0 to {size - 1}; got {place!r}.")
    return int(pair[0]), int(pair[1])

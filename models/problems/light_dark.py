"""Light Dark: a robot must stop on its goal, but can tell where it is only near a light.

The problem is that of Sunberg and Kochenderfer (2018), "Online algorithms for POMDPs with
continuous state, action, and observation spaces". Its positions are whole numbers and its readings
are real. A good policy first walks to the light, even if that leads away from the goal.

Shapes use N for the states of a batch, and B for episodes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from ..filters.interface import Belief, Evidence, Filter
from ..numerics.arrays import Array, Floats, Ints
from ..numerics.checks import require_probability
from ..simulator import START, Step
from ..stored import StoredModel

POSITIONS = np.arange(-60, 61)
"""Every position. A move stops at either end."""
START_RADIUS = 30
"""The first position is uniform among those within this distance of 0."""
GOAL_POSITION = 0
"""Where the robot should stop."""
LIGHT_POSITION = 10
"""Where a reading is best."""
MOVES = np.array([-10, -1, 0, 1, 10])
"""The displacement of each action. The move 0 stops, which ends the episode."""
_DEVIATION_AT_LIGHT = 1e-4
"""A reading's standard deviation is this plus the distance to the light."""
_STOP_REWARD = 100.0
"""What stopping pays on the goal, and costs anywhere else."""
_MOVE_REWARD = -1.0
"""What any other action pays."""


class LightDark(StoredModel):
    """The model. A state is a position, and an observation is a (1,) reading of it.

    There is no reading at reset, where the observation is always 0.

    Args:
        discount: the discount factor.
    """

    _discount: float

    def __init__(self, discount: float = 0.95) -> None:
        self._set(_discount=require_probability("The discount", discount))

    @property
    def discount(self) -> float:
        return self._discount

    def to_content(self) -> dict[str, Any]:
        return {"discount": self.discount}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(content["discount"])

    @property
    def action_names(self) -> tuple[str, ...]:
        return tuple(f"{move:+d}" if move else "stop" for move in MOVES.tolist())

    @property
    def draws_by_row(self) -> bool:
        """True, but for a subclass, which may draw in other ways."""
        return type(self) is LightDark

    def sample_start(self, count: int, rng: Generator) -> tuple[Array, Array]:
        return rng.integers(-START_RADIUS, START_RADIUS + 1, count), np.zeros((count, 1))

    def sample_step(self, states: Array, action: Ints | int, rng: Generator) -> Step:
        reached = _moved(states, action)
        column = reached[:, None]
        readings = column + reading_deviation(column) * rng.standard_normal(column.shape)
        stops = np.full(len(states), MOVES[action] == 0)
        rewards = np.full(len(states), _MOVE_REWARD)
        if np.count_nonzero(stops):
            rewards[stops] = np.where(reached[stops] == GOAL_POSITION, _STOP_REWARD, -_STOP_REWARD)
        return Step(reached, readings, rewards, stops)

    def log_likelihood(self, states: Array, action: int, observation: Array) -> Floats:
        if action == START:
            return np.zeros(len(states))
        return _log_density(states, observation)


@dataclass(eq=False)
class PositionBelief(Belief):
    """A probability for each of `POSITIONS`.

    Attributes:
        log_probabilities: (B, 121). Logarithms keep a position possible however badly it fits.
    """

    log_probabilities: Floats

    def weighted_states(self) -> tuple[Ints, Floats]:
        logs = self.log_probabilities
        return np.broadcast_to(POSITIONS, logs.shape), np.exp(logs)


class LightDarkFilter(Filter):
    """The exact Bayes filter for `LightDark`, and its agents' default.

    A particle filter can lose the true position in the dark, and never finds it again, because the
    moves have no noise that would spread its particles.
    """

    thread_safe = True

    def initial_beliefs(self, count: int) -> PositionBelief:
        logs = np.where(np.abs(POSITIONS) <= START_RADIUS, -np.log(2 * START_RADIUS + 1), -np.inf)
        return PositionBelief(np.tile(logs, (count, 1)))

    def update_batch(
        self, beliefs: PositionBelief, evidence: Evidence
    ) -> tuple[PositionBelief, bool]:
        count = len(evidence.starts)
        readings = np.asarray(evidence.observations, np.float64).reshape(count, 1)
        if np.isinf(readings).any():
            raise ValueError("A reading must be a finite number, or NaN if it is missing.")
        reached = _moved(POSITIONS, evidence.actions[:, None]) - POSITIONS[0]
        logs = np.full(reached.shape, -np.inf)
        np.logaddexp.at(logs, (np.arange(count)[:, None], reached), beliefs.log_probabilities)
        logs += np.where(np.isnan(readings), 0.0, _log_density(POSITIONS, readings))
        logs -= np.logaddexp.reduce(logs, axis=1, keepdims=True)
        logs[evidence.starts] = self.initial_beliefs(1).log_probabilities
        return PositionBelief(logs), False


def reading_deviation(positions: Array) -> Floats:
    """Return the standard deviation of a reading at each of `positions`."""
    return np.asarray(np.abs(positions - LIGHT_POSITION) + _DEVIATION_AT_LIGHT)


def _moved(positions: Array, actions: Ints | int) -> Array:
    moved = np.minimum(positions + MOVES[actions], POSITIONS[-1])
    return np.asarray(np.maximum(moved, POSITIONS[0]))


def _log_density(positions: Array, readings: Array) -> Floats:
    deviations = reading_deviation(positions)
    errors = (readings - positions) / deviations
    return np.asarray(-0.5 * errors**2 - np.log(deviations * (2 * np.pi) ** 0.5))

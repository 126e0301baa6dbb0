"""A robot that knows only its noisy distances to some beacons, and must reach a goal."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...models.gaussian.matrices import real_array
from ...models.gaussian.nonlinear import GaussianModel
from ...models.numerics.arrays import Bools, Floats
from ...models.numerics.checks import require_positive
from ..world import World

_START_POSITION = (2.0, 2.5)
"""The mean of the first position. All lengths are in metres."""
_GOAL = (14.0, 7.0, 0.8)
"""The x, y and radius of the disc that ends the episode."""
_HAZARD = (8.0, 4.2, 1.8)
"""The x, y and radius of a costly disc on the straight way to the goal."""
_SPEED = 0.4
"""How far the largest action moves the robot along each axis."""
_COST_PER_METRE = 0.1
"""The cost of a step, for each metre that it ends from the goal's centre."""
_HAZARD_COST = 5.0
"""The further cost of a step that ends in the hazard."""


def localization(
    *,
    beacons: ArrayLike = ((1, 9), (9, 9.5), (15, 1)),
    sensor_deviation: float = 1.5,
    motion_deviation: float = 0.12,
    discount: float = 0.99,
) -> World:
    """Drive round a hazard to a goal, with slipping wheels and noisy ranges to beacons.

    State: the position (x, y). At first it is known to about a metre.
    Action: the velocity along each axis, from -1 to 1.
    Observation: the distance to each beacon, with Gaussian noise.
    Reward: -0.1 for each metre from the goal, and -5 in the hazard. The goal ends the episode.

    Args:
        beacons: (beacons, 2), their positions.
        sensor_deviation: the standard deviation of a range's noise.
        motion_deviation: that of a step's slip along each axis.
        discount: the discount factor.

    Returns:
        The world, with a `GaussianModel` as its model.
    """
    places = real_array("beacons", beacons)
    if places.shape[1:] != (2,) or not places.size:
        raise ValueError(f"beacons must list one or more (x, y); got shape {places.shape}.")
    model = GaussianModel(
        transition=_move,
        observe=partial(_ranges, places),
        transition_noise=require_positive("motion_deviation", motion_deviation) ** 2,
        sensor_noise=require_positive("sensor_deviation", sensor_deviation) ** 2,
        start_mean=_START_POSITION,
        reward=_reward,
        terminal=_at_goal,
        action_bounds=([-1, -1], [1, 1]),
        discount=discount,
    )
    return World(model, "map", {"beacons": places, "goal": _GOAL, "hazard": _HAZARD})


def _move(positions: Floats, velocities: Floats) -> Floats:
    return positions + _SPEED * velocities


def _distances(positions: Floats, place: Sequence[Any]) -> Floats:
    """Return the (..., N) distances to a `place`, whose x and y are numbers or columns."""
    return np.asarray(
        np.sqrt((positions[:, 0] - place[0]) ** 2 + (positions[:, 1] - place[1]) ** 2)
    )


def _ranges(beacons: Floats, positions: Floats) -> Floats:
    return _distances(positions, (beacons[:, :1], beacons[:, 1:])).T


def _reward(positions: Floats, velocities: Floats, reached: Floats) -> Floats:
    in_hazard = _distances(reached, _HAZARD) < _HAZARD[2]
    return -_COST_PER_METRE * _distances(reached, _GOAL) - _HAZARD_COST * in_hazard


def _at_goal(positions: Floats) -> Bools:
    return _distances(positions, _GOAL) < _GOAL[2]

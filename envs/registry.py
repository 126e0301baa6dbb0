"""Registers the worlds with Gymnasium. Entry points are strings, so this imports none of them."""

from typing import Any, NamedTuple

import gymnasium as gym

NAMESPACE = "beliefgym"
TIME_LIMIT = 100
_WORLDS = "beliefgym.envs.worlds"


class Listing(NamedTuple):
    """A world's builder, as "module:function" under `envs.worlds`, with its parameters.

    A world that is more than its model has no builder, and entry points of its own.
    """

    builder: str | None
    summary: str
    parameters: dict[str, Any] = {}  # noqa: RUF012
    entry_points: tuple[str, str] = (
        "beliefgym.envs.model_env:ModelEnv",
        "beliefgym.envs.vector_env:ModelVectorEnv",
    )


WORLDS = {
    "NoisyRobot-v0": Listing("noisy_robot:noisy_robot", "a robot that slips along five cells"),
    "NoisyRobotCenter-v0": Listing(
        "noisy_robot:noisy_robot",
        "the robot must stay in the middle, with a poor sensor",
        {"utilities": [-2, -1, 0, -1, -2], "accuracy": 0.5},
    ),
    "SlipperyGrid-v0": Listing(
        "slippery_grid:slippery_grid", "the 4x3 grid, with the cell in view"
    ),
    "SlipperyGridFog-v0": Listing("slippery_grid:foggy_grid", "the grid, sensed by noisy bumpers"),
    "TemperatureTracker-v0": Listing(
        "temperature_tracker:temperature_tracker", "name the temperature from a noisy sensor"
    ),
    "TemperatureTrackerMixed-v0": Listing(
        None,
        "the tracker, heard through four mixed channels",
        entry_points=(
            f"{_WORLDS}.mixed_tracker:make_env",
            f"{_WORLDS}.mixed_tracker:make_vector_env",
        ),
    ),
    "Thermostat-v0": Listing("thermostat:thermostat", "keep a room comfortable; readings cost"),
    "Tiger-v0": Listing("tiger:tiger", "listen, then open the door without the tiger"),
    "RockSample-v0": Listing("rock_sample:rock_sample", "a rover samples the rocks that are good"),
    "POMDP-v0": Listing("own_model:own_model", "any model or .pomdp file: pass model=..."),
}


def register_worlds() -> None:
    for name, listing in WORLDS.items():
        single, vector = listing.entry_points
        builder = {"world": f"{_WORLDS}.{listing.builder}"} if listing.builder else {}
        # The env checks its own actions and call order, at a tenth of those wrappers' cost.
        gym.register(
            f"{NAMESPACE}/{name}",
            entry_point=single,
            vector_entry_point=vector,
            kwargs=builder | listing.parameters,
            max_episode_steps=TIME_LIMIT,
            order_enforce=False,
            disable_env_checker=True,
        )

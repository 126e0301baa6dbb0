"""Registers the worlds with Gymnasium. Entry points are strings, so this imports none of them."""

from typing import Any, NamedTuple

import gymnasium as gym

NAMESPACE = "beliefgym"
TIME_LIMIT = 100
_WORLDS = "beliefgym.envs.worlds"


class Listing(NamedTuple):
    """A world's builder, as "module:function" under `envs.worlds`, with its parameters."""

    builder: str
    summary: str
    parameters: dict[str, Any] = {}  # noqa: RUF012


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
    "TemperatureTrackerMixed-v0": Listing("", "the tracker, heard through four mixed channels"),
    "Thermostat-v0": Listing("thermostat:thermostat", "keep a room comfortable; readings cost"),
    "Tiger-v0": Listing("tiger:tiger", "listen, then open the door without the tiger"),
    "RockSample-v0": Listing("rock_sample:rock_sample", "a rover samples the rocks that are good"),
    "POMDP-v0": Listing("own_model:own_model", "any model or .pomdp file: pass model=..."),
}


def register_worlds() -> None:
    for name, (builder, _, parameters) in WORLDS.items():
        single, vector = (
            f"{_WORLDS}.mixed_tracker:make_env",
            f"{_WORLDS}.mixed_tracker:make_vector_env",
        )
        if builder:
            single = "beliefgym.envs.model_env:ModelEnv"
            vector = "beliefgym.envs.vector_env:ModelVectorEnv"
            parameters = {"world": f"{_WORLDS}.{builder}", **parameters}
        # The env checks its own actions and call order, at a tenth of those wrappers' cost.
        gym.register(
            f"{NAMESPACE}/{name}",
            entry_point=single,
            vector_entry_point=vector,
            kwargs=parameters,
            max_episode_steps=TIME_LIMIT,
            order_enforce=False,
            disable_env_checker=True,
        )

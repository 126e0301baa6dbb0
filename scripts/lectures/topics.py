"""The lectures by name: the worlds that each can show, its agent, and its slides."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym

from ...agents.evaluation.record import side_by_side
from ...envs.model_env import ModelEnv
from ...envs.world import World
from ...models.discrete import DiscreteModel
from ..players import HUMAN, prepare_play
from .decision_network import MAX_CORRIDOR_CELLS, network_slides
from .dynamic_programming import MAX_GRID, policy_iteration_slides, value_iteration_slides
from .particle_filter import MAX_SHOWN_STATES, checked_filter, particle_slides
from .slide import Slide

# The agent of each lecture that follows an episode, unless another is given. The first has the
# textbook's filter, which resamples at every step by independent draws.
_DEFAULT_AGENTS = {
    "particle-filter": "qmdp:particles=20,resampling=multinomial,threshold=1",
    "decision-network": "lookahead",
}
# The lectures that solve the grid, and play no episode.
_SOLVERS = {"value-iteration": value_iteration_slides, "policy-iteration": policy_iteration_slides}


class Lecture(NamedTuple):
    """What the viewer or a recording shows.

    Attributes:
        title: the world's name, for the window.
        slides: gives the slides of the episode with a given number.
        has_episodes: whether the slides follow an episode. If not, they ignore its number.
    """

    title: str
    slides: Callable[[int], Iterator[Slide]]
    has_episodes: bool


def prepare_lecture(
    topic: str, source: str, world: str | None, names: list[str], seed: int, steps: int
) -> Lecture:
    """Build a lecture's world and agent, and check that it can show them.

    Args:
        topic: "particle-filter", "value-iteration", "policy-iteration" or "decision-network".
        source, world, seed, steps: as for `prepare_play`.
        names: the one agent to follow, or none for the lecture's own.

    Returns:
        The lecture.
    """
    if topic in _SOLVERS and names:
        raise ValueError(f"The lecture on {topic} has no agent: leave out --agent.")
    if len(names) > 1 or HUMAN in names:
        raise ValueError("A lecture follows one agent, which cannot be human.")
    # The solvers' lectures use only the env, so they ask for the agent that costs nothing.
    names = names or [_DEFAULT_AGENTS.get(topic, "random")]
    check = partial(_checked_world, topic)
    setup = prepare_play(source, world, names, seed, steps, check_env=check)
    shown = check(setup.env)
    if topic in _SOLVERS:
        return Lecture(setup.title, lambda _: _SOLVERS[topic](shown), has_episodes=False)
    [play] = side_by_side(setup.agents, setup.env, seed)
    if topic == "decision-network":
        return Lecture(setup.title, partial(network_slides, shown, play), has_episodes=True)
    checked_filter(play)
    return Lecture(setup.title, partial(particle_slides, play), has_episodes=True)


def _checked_world(topic: str, env: gym.Env[Any, Any]) -> World:
    """Return the world of `env`, or raise if the lecture on `topic` cannot show it."""
    inner = env.unwrapped
    world = inner.world if isinstance(inner, ModelEnv) else None
    if topic in _SOLVERS:
        columns, rows = MAX_GRID
        needed = f"SlipperyGrid, with at most {columns} columns and {rows} rows"
        if world and world.picture == "grid" and "step_reward" in world.layout:
            height, width = world.layout["cells"].shape
            if width <= columns and height <= rows:
                return world
    elif topic == "decision-network":
        needed = f"NoisyRobot or NoisyRobotCenter, with at most {MAX_CORRIDOR_CELLS} cells"
        if (
            world
            and world.picture == "corridor"
            and len(world.layout["utilities"]) <= MAX_CORRIDOR_CELLS
        ):
            return world
    else:
        needed = (
            f"a world with at most {MAX_SHOWN_STATES} numbered states, such as TemperatureTracker"
        )
        if (
            world
            and isinstance(world.model, DiscreteModel)
            and world.model.n_states <= MAX_SHOWN_STATES
        ):
            return world
    raise ValueError(f"The lecture on {topic} needs {needed}.")

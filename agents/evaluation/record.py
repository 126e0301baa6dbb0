"""Records agents side by side, on the same random draws."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from ...envs.rendering.picture import Picture, Scene
from ...envs.rendering.recording import Recording
from ...models.numerics.arrays import Array
from ...models.numerics.checks import require_count
from ..base import Agent
from .env_batches import env_maker
from .playthrough import Playthrough

MAX_AGENTS = 24
"""The most agents that are shown side by side. It is a round number."""

_MIN_FRAME_SIDE, _MAX_FRAME_SIDE = 100, 8192
"""The limits on a frame's width and height, in pixels."""


def record_episode(
    agents: Any,
    env: Any,
    seed: int = 0,
    episode: int = 0,
    *,
    steps: int | None = None,
    size: tuple[int, int] | None = None,
    fps: float = 4,
    hide_state: bool = False,
    mistakes: bool = False,
    discount: float | None = None,
) -> Recording:
    """Record one of the episodes that `evaluate(agent, env, seed=seed)` plays. It needs no display.

    Args:
        agents: an object with SB3's `predict`, a list of them, or a mapping from label to one.
        env: one env, a function that makes one, or anything that `make_env` takes. It is copied.
        seed: the seed of that evaluation.
        episode: the episode's number in it, from 0.
        steps: stop after this many steps, if the episode lasts longer.
        size: the width and height in pixels; by default, what suits the number of agents.
        fps: the steps shown in a second.
        hide_state: whether to leave the true state out of the picture.
        mistakes: whether to mark the decisions that `explain` counts as mistakes.
        discount: the discount at which they are priced; by default the model's, else 0.99.

    Returns:
        The recording, with one panel for each agent. It lasts until every agent's episode is over.
    """
    episode = require_count("episode", episode, least=0)
    steps = None if steps is None else require_count("steps", steps, least=0)
    size = None if size is None else checked_size(size)
    labelled = _labelled(agents)
    if any(agent is None for _, agent in labelled):
        raise ValueError("A person cannot play in a recording: every agent needs a predict method.")
    playthroughs = side_by_side(labelled, env, seed, mistakes, discount)
    return Recording(_frames(playthroughs, episode, steps, size, not hide_state), fps)


def side_by_side(
    agents: Sequence[tuple[str, Any]],
    env: Any,
    seed: int,
    mistakes: bool = False,
    discount: float | None = None,
) -> list[Playthrough]:
    """Give each agent its own copy of an env, with the same random draws.

    Args:
        agents: each agent's label, and the agent. None stands for a person.
        env: one env, a function that makes one, or anything that `make_env` takes.
        seed: the seed of the evaluation whose episodes they play.
        mistakes, discount: as for `record_episode`.

    Returns:
        A playthrough for each agent, not yet reset.
    """
    require_count("The number of agents", len(agents), most=MAX_AGENTS)
    make = env_maker(env)
    env = make() if make else env
    if not isinstance(env, gym.Env):
        raise ValueError(f"An episode is watched in one env, not in a {type(env).__name__}.")
    seed = require_count("The seed", seed, least=0)
    values = None
    if mistakes:
        from .explain import values_for_mistakes  # It brings in pandas and the solvers.

        values = values_for_mistakes(env, discount)
    return [Playthrough(agent, env, label, seed, values) for label, agent in agents]


def panels_of(playthroughs: Sequence[Playthrough], reveal: bool) -> list[tuple[Picture, Scene]]:
    """Collect what there is to draw now.

    Args:
        playthroughs: those that are shown side by side.
        reveal: whether to draw the true state.

    Returns:
        The picture and the current scene of each.
    """
    return [(play.picture, replace(play.scene, reveal=reveal)) for play in playthroughs]


def checked_size(size: Sequence[int]) -> tuple[int, int]:
    """Check the size of a frame.

    Args:
        size: the width and the height, in pixels.

    Returns:
        The same two numbers, as ints.
    """
    if np.shape(size) != (2,):
        raise ValueError(f"The size must be a width and a height; got {size!r}.")
    width = require_count("The width", size[0], least=_MIN_FRAME_SIDE, most=_MAX_FRAME_SIDE)
    return width, require_count("The height", size[1], least=_MIN_FRAME_SIDE, most=_MAX_FRAME_SIDE)


def _labelled(agents: Any) -> list[tuple[str, Any]]:
    """Each agent with its label, which is its name unless a mapping gives one."""
    if isinstance(agents, Mapping):
        return [(str(label), agent) for label, agent in agents.items()]
    listed = agents if isinstance(agents, list | tuple) else [agents]
    return [
        (agent.task.name if isinstance(agent, Agent) else type(agent).__name__, agent)
        for agent in listed
    ]


def _frames(
    playthroughs: list[Playthrough],
    episode: int,
    steps: int | None,
    size: tuple[int, int] | None,
    reveal: bool,
) -> Iterator[Array]:
    """Play the episode, and yield an RGB frame at its start and after each step.

    Args:
        playthroughs: one for each panel.
        episode, steps, size: as for `record_episode`.
        reveal: whether to draw the true state.
    """
    from ...envs.rendering.panel import frame_of, natural_size

    for play in playthroughs:
        play.reset(episode)
    size = size or natural_size(panels_of(playthroughs, reveal))
    yield frame_of(panels_of(playthroughs, reveal), size)
    while not all(play.scene.over or play.steps == steps for play in playthroughs):
        for play in playthroughs:
            play.step()
        yield frame_of(panels_of(playthroughs, reveal), size)

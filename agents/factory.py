"""Makes agents by name, and loads saved ones."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gymnasium.spaces import Discrete

from ..envs.inspection import make_env, single_spaces
from ..envs.worlds.own_model import as_model
from ..models.io.archives import read_archive
from ..models.io.files import PathLike
from ..models.numerics.checks import require_options
from ..models.simulator import Simulator
from .base import Agent
from .belief_agent import BeliefAgent
from .planners.planner import Planner
from .registry import agent_class
from .task import Task, require_spaces


def make_agent(
    name: str | type[Planner] | type[Agent],
    env: Any,
    seed: int = 0,
    discount: float | None = None,
    **options: Any,
) -> Agent:
    """Build an agent for an env.

    Args:
        name: one that `beliefgym list` shows, or a `Planner` or `Agent` class of your own.
        env: an env, a vector env, or anything that `make_env` takes.
        seed: the source of the agent's random draws, which are separate from the env's.
        discount: by default that of the `model` option or of the env's model, else 0.99.
        options: the agent's own. Any learner also takes `ica=True`.

    Returns:
        The agent. One that learns has not yet been trained: call its `learn`.
    """
    if isinstance(env, str | os.PathLike | Simulator):
        env = make_env(env)
    if options.get("model") is not None:
        options["model"] = as_model(options["model"], "The agent")
        discount = options["model"].discount if discount is None else discount
    if isinstance(name, type):
        task = Task.of(name.__name__, env, seed, discount)
        if issubclass(name, Planner):
            return BeliefAgent(task, name, **options)
        return name(task, **options)
    check_agent(name, options)
    if options.get("ica") in (None, False):
        options.pop("ica", None)
    return agent_class(name, options)(Task.of(name, env, seed, discount), **options)


def check_agent(name: str, options: Iterable[str]) -> None:
    """Refuse an unknown agent or option, without building anything.

    Args:
        name: the agent's name.
        options: the names of its options.
    """
    kind = agent_class(name)
    known = kind.option_names(name) + (["ica"] if kind.learns else [])
    require_options(name, options, known)


def load_agent(path: PathLike, env: Any = None) -> Agent:
    """Return an agent that `save` wrote.

    Args:
        path: the file.
        env: an env with the agent's spaces, which it needs only to go on learning.
    """
    return unpack_agent(read_archive(path, "agent"), env)


def unpack_agent(packed: Mapping[str, Any], env: Any = None) -> Agent:
    """Return the agent whose `pack` gave `packed`. `env` is as for `load_agent`."""
    task = Task.from_content(packed["task"], env)
    if env is not None:
        require_spaces(task, env)
        if isinstance(task.action_space, Discrete):
            # Actions must have the env's integer type, which a file need not state.
            task = replace(task, action_space=single_spaces(env)[1])
    agent = agent_class(task.name, packed["agent"]).from_content(task, packed["agent"])
    agent.steps = packed["steps"]
    return agent

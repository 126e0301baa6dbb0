"""The agents of a study that names none, which depend on the kind of actions in its worlds."""

import warnings
from collections.abc import Iterable

from gymnasium.spaces import Box

from ...envs.inspection import model_of
from ...models.gaussian.linear import LinearGaussian
from ..factory import check_agent
from .building import build_env, resolve_world_spec
from .specs import Spec

_FOR_NUMBERED_ACTIONS = (
    # These are given the model: one with no memory, one that acts on the most likely state, and
    # QMDP on the exact belief and on particles.
    "memoryless",
    "mdp",
    "qmdp",
    "qmdp:filter=particle",
    # These learn: a model of the world, or a policy by PPO without and with memory.
    "bayes-net",
    "ppo",
    "ppo-stack",
)
_NEED_SB3 = ("sac", "ppo", "ppo-stack")


def default_agents(worlds: Iterable[Spec]) -> list[str]:
    """List the agents of a study that names none.

    Args:
        worlds: the study's worlds.

    Returns:
        The specs of the agents that suit at least one of the worlds. Without the `sb3` extra, the
        baselines are left out with a warning.
    """
    agents = list(dict.fromkeys(agent for world in worlds for agent in _agents_for(world)))
    baselines = [agent for agent in agents if agent in _NEED_SB3]
    try:
        for baseline in baselines:
            check_agent(baseline, ())
    except ModuleNotFoundError as error:
        message = f"{' and '.join(baselines)} are left out. {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=4)
        return [agent for agent in agents if agent not in baselines]
    return agents


def _agents_for(world: Spec) -> Iterable[str]:
    """The default agents of one world. POMCP is not among them, since it would take hours."""
    # These formats number its actions, and a large file is slow to read a second time.
    if world.name.lower().endswith((".pomdp", ".pomdpx")):
        return _FOR_NUMBERED_ACTIONS
    with build_env(resolve_world_spec(world)) as env:
        space = env.action_space
        if not isinstance(space, Box):
            return _FOR_NUMBERED_ACTIONS
        is_bounded = space.is_bounded()
        model = model_of(env)
    is_suitable = {
        "random": is_bounded,
        "lqg": isinstance(model, LinearGaussian),
        "mppi": model is not None,
        "sac": is_bounded,
        "ppo-stack": is_bounded,
    }
    # A world that nothing suits still gets a row in the table.
    return [agent for agent, suits in is_suitable.items() if suits] or ["random"]

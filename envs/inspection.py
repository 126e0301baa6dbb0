"""Making an env, and reading its model, spaces, discount and time limit through any wrappers.

Unless it says otherwise, a function here takes a Gymnasium env, a Gymnasium vector env or an SB3
`VecEnv`.
"""

import pickle
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ..models.discrete import DiscreteModel
from ..models.errors import UnsuitableError
from ..models.io.files import PathLike
from ..models.simulator import Simulator
from ..models.tabular.mdp import MDP
from ..models.tabular.toy_text import TOY_TEXT_ATTRIBUTES, has_toy_text_table
from .model_env import ModelEnv
from .registry import NAMESPACE, WORLDS
from .spaces.model_spaces import action_space_of, observation_space_of
from .vector_env import ModelVectorEnv
from .world import World

# The discount of an env that does not state one. It is also SB3's default.
DEFAULT_DISCOUNT = 0.99
# A name with one of these extensions is taken for a model's file, even if there is no such file.
MODEL_FILE_SUFFIXES = (".pomdp", ".pomdpx", ".npz")
# The wrappers that `gym.make` adds. They change no observation, action or reward.
_GYM_MAKE_WRAPPERS = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
# For each batch of worker processes, a local env that describes its first worker's.
_WORKER_PROXIES: WeakKeyDictionary[Any, gym.Env[Any, Any]] = WeakKeyDictionary()


def make_env(source: PathLike | Simulator, **parameters: Any) -> gym.Env[Any, Any]:
    """Make a Gymnasium env.

    Args:
        source: a registered id, a built-in world's bare name such as "Tiger", a model, or the path
            of a model's file.
        **parameters: passed to `gym.make`, such as a world's parameters or `render_mode`.

    Returns:
        The env, with the wrappers that `gym.make` adds.
    """
    if isinstance(source, str):
        for name in (source, f"{source}-v0"):
            if name in WORLDS:
                return gym.make(f"{NAMESPACE}/{name}", **parameters)
        if Path(source).suffix.lower() not in MODEL_FILE_SUFFIXES and not Path(source).is_file():
            return _make_registered(source, parameters)
    return gym.make(f"{NAMESPACE}/POMDP-v0", model=source, **parameters)


def _make_registered(name: str, parameters: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        return gym.make(name, **parameters)
    except (gym.error.Error, TypeError) as error:
        hint = "" if name in gym.registry else f" The built-in worlds: {', '.join(WORLDS)}."
        raise ValueError(f"Cannot make the env {name!r}: {error}{hint}") from None


def single_spaces(env: Any) -> tuple[gym.Space[Any], gym.Space[Any]]:
    """Return the observation space and the action space of one env, even if `env` is a batch."""
    if isinstance(env, VectorEnv):
        return env.single_observation_space, env.single_action_space
    if not hasattr(env, "action_space"):
        raise ValueError(f"Expected an env; got {env!r}.")
    return env.observation_space, env.action_space


def layers(env: Any) -> Iterator[Any]:
    """Yield `env` and all that it wraps, outermost first.

    A batch of separate envs is followed by its first env, or by a proxy if that is in a worker.
    """
    while env is not None:
        yield env
        attributes = vars(env)
        inner = (attributes.get(name) for name in ("env", "venv", "vector_env"))
        env = next((each for each in inner if hasattr(each, "step")), None) or _first_sub_env(env)


def _first_sub_env(batch: Any) -> Any:
    """Return the first env of a batch of separate ones, or None for anything else."""
    attributes = vars(batch)
    if isinstance(attributes.get("envs"), list):
        return attributes["envs"][0]
    if not has_workers(batch):
        return None
    if batch not in _WORKER_PROXIES:
        _WORKER_PROXIES[batch] = _worker_proxy(partial(call_worker, batch, 0))
    return _WORKER_PROXIES[batch]


def has_workers(batch: Any) -> bool:
    """Whether `batch` is an `AsyncVectorEnv` or a `SubprocVecEnv`, found without importing SB3."""
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    return isinstance(batch, AsyncVectorEnv) or bool(sb3 and isinstance(batch, sb3.SubprocVecEnv))


def call_worker(batch: Any, index: int, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of one env that runs in a worker process.

    Args:
        batch: a batch for which `has_workers` holds.
        index: the env's position in the batch.
        method: the method's name.
        *args: its positional arguments.
        **kwargs: its keyword arguments.

    Returns:
        A copy of the method's result.
    """
    if not isinstance(batch, AsyncVectorEnv):
        return batch.env_method(method, *args, indices=index, **kwargs)[0]
    if method in ("reset", "step", "close"):
        raise ValueError(f"An AsyncVectorEnv cannot {method} one env alone: call its own {method}.")
    # `AsyncVectorEnv.call` reaches every worker, so this sends the same message to one.
    pipes: list[Any] = batch.parent_pipes
    pipes[index].send(("_call", (method, args, kwargs)))
    result, succeeded = pipes[index].recv()
    if not succeeded:
        error = batch.error_queue.get()[2]
        # The worker has ended, and the batch must not wait for it when it closes.
        pipes[index].close()
        pipes[index] = None
        raise error
    return result


def _worker_proxy(ask: Callable[..., Any]) -> gym.Env[Any, Any]:
    """Make a local env with the model and time limit of the one whose methods `ask` calls."""
    env: gym.Env[Any, Any] = gym.Env()
    if ask("has_wrapper_attr", "pickled_world"):
        env = ModelEnv(pickle.loads(ask("pickled_world")))
    elif ask("has_wrapper_attr", "P"):
        for name in TOY_TEXT_ATTRIBUTES:
            if ask("has_wrapper_attr", name):
                setattr(env, name, ask("get_wrapper_attr", name))
    if ask("has_wrapper_attr", "_max_episode_steps"):
        env = TimeLimit(env, ask("get_wrapper_attr", "_max_episode_steps"))
    return env


def model_of(env: Any) -> Simulator | None:
    """Return the model under the wrappers of `env`, or None if it has none.

    Gymnasium's toy-text envs, such as FrozenLake, count: their table `P` is read as an MDP.
    """
    *_, inner = layers(env)
    if isinstance(inner, ModelEnv | ModelVectorEnv):
        return inner.model
    return MDP.from_env(inner, DEFAULT_DISCOUNT) if has_toy_text_table(inner) else None


def visible_model(env: Any, user: str, model: Simulator | None = None) -> Simulator:
    """Return the model to filter or plan with, having checked that the env's spaces are its own.

    Args:
        env: the env.
        user: the name of the agent or wrapper that needs the model, for error messages.
        model: the model to use in place of the env's.

    Returns:
        The given model, or else the env's.

    Raises:
        UnsuitableError: if there is no model, or if the env's observations or actions differ.
    """
    model = model or model_of(env)
    if model is None:
        raise UnsuitableError(
            f"{user} needs a model, and this env has none. Use an agent that learns."
        )
    observations, actions = single_spaces(env)
    *_, inner = layers(env)
    own = observations
    if model.observation_sizes is not None:
        own = observation_space_of(World(model))
    elif isinstance(inner, ModelEnv | ModelVectorEnv) and inner.model is model:
        own = single_spaces(inner)[0]
    if observations != own:
        raise UnsuitableError(
            f"{user} needs the model's own observations, {own}, but this env shows {observations}."
        )
    if not _same_actions(actions, own_actions := action_space_of(model)):
        has = (
            f"the actions {own_actions}"
            if model.action_bounds
            else f"{len(model.action_names)} actions"
        )
        raise UnsuitableError(f"The model has {has}; the env takes {actions}.")
    return model


def _same_actions(first: gym.Space[Any], second: gym.Space[Any]) -> bool:
    """Whether two action spaces are equal, apart from the precision of real numbers."""
    if isinstance(first, gym.spaces.Box) and first.dtype == np.float64:
        first = gym.spaces.Box(first.low.astype(np.float32), first.high.astype(np.float32))
    return first == second


def is_unaltered(env: Any) -> bool:
    """Return whether the only wrappers of `env` are those that `gym.make` adds."""
    *wrappers, _ = layers(env)
    return all(type(each) in _GYM_MAKE_WRAPPERS for each in wrappers)


def is_compiled(env: Any) -> bool:
    """Return whether stepping `env` runs only our kernels: no window, wrapper or user's code."""
    *_, inner = layers(env)
    if type(inner) not in (ModelEnv, ModelVectorEnv) or inner.render_mode == "human":
        return False
    return isinstance(inner.model, DiscreteModel) and is_unaltered(env)


def discount_of(env: Any) -> float:
    """Return the discount of the model of `env`, or `DEFAULT_DISCOUNT` if it is not ours."""
    *_, inner = layers(env)
    return (
        inner.model.discount if isinstance(inner, ModelEnv | ModelVectorEnv) else DEFAULT_DISCOUNT
    )


def time_limit_of(env: Any) -> int | None:
    """Return the step at which `env` truncates an episode, or None if it never does."""
    limits = [
        vars(layer).get("_max_episode_steps") or vars(layer).get("max_episode_steps")
        for layer in layers(env)
    ]
    return min((int(limit) for limit in limits if limit), default=None)


@runtime_checkable
class BatchableWrapper(Protocol):
    """A wrapper of one env that also has a vector form."""

    def batched(self, envs: VectorEnv[Any, Any, Any]) -> VectorEnv[Any, Any, Any]:
        """Return `envs` wrapped so that each env plays as the one inside this wrapper does."""


def native_vector(env: Any, num_envs: int, **options: Any) -> VectorEnv[Any, Any, Any] | None:
    """Make a `ModelVectorEnv` whose envs play as `env` does.

    Args:
        env: the env to imitate.
        num_envs: the size of the batch.
        **options: further arguments of `ModelVectorEnv`. The time limit is that of `env` by
            default.

    Returns:
        The wrapped batch. None if `env` is another library's, or if it has a wrapper that is
        neither one of `gym.make`'s nor a `BatchableWrapper`.
    """
    *wrappers, inner = layers(env)
    altering = [each for each in reversed(wrappers) if type(each) not in _GYM_MAKE_WRAPPERS]
    if type(inner) not in (ModelEnv, ModelVectorEnv):
        return None
    if not all(issubclass(type(each), BatchableWrapper) for each in altering):
        return None
    options = {"max_episode_steps": time_limit_of(env)} | options
    envs: VectorEnv[Any, Any, Any] = ModelVectorEnv(inner.world, num_envs, **options)
    for wrapper in altering:
        envs = wrapper.batched(envs)
    return envs

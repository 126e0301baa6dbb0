"""Turns whatever `evaluate` is given to play in into a batch of envs with one interface.

A beliefgym env becomes a compiled vector env. A Gymnasium vector env or an SB3 `VecEnv` is used as
it is. Any other env is stepped in Python, in several copies if there is a way to make them.
"""

import gc
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from ...envs.batches import patch_attribute, reset_some, sub_envs
from ...envs.inspection import layers, make_env, native_vector, time_limit_of
from ...envs.model_env import ModelEnv
from ...envs.spaces.batching import stack, with_dtype_of
from ...envs.vector_env import ModelVectorEnv
from ...models.numerics.arrays import Array, Bools, Floats
from ...models.simulator import Simulator
from .env_masks import action_masks, stack_masks
from .normalizers import freeze_normalizers
from .same_model import plans_in_fixed_model, require_same_model

_MAX_ENV_COPIES = 64
"""The most copies of an env that are made to fill a batch. It is a round number.

More copies spread the cost of a call of `predict` over more episodes, but each takes time to make.
"""


class EnvBatch(Protocol):
    """N envs that play one episode each. What an env returns after its episode is ignored.

    Attributes:
        size: N.
    """

    size: int

    def reset(self, seed: int) -> Any:
        """Begin an episode in every env.

        Args:
            seed: env i begins the episode that a single env plays when seeded with `seed + i`.

        Returns:
            The N first observations.
        """

    def step(self, actions: Any, running: Bools) -> tuple[Any, Floats, Bools, Bools]:
        """Take one step in every env whose episode is running, and perhaps in the others too.

        Args:
            actions: one for each env.
            running: (N,), true where the episode is not over.

        Returns:
            The N observations, rewards, terminations and truncations.
        """

    def envs(self) -> list[Any]:
        """The N single envs, with their wrappers; or, if the batch is compiled, the batch alone."""

    def states(self) -> Array | None:
        """The N hidden states, or None if these are not beliefgym envs."""

    def action_masks(self) -> Array | None:
        """(N, A) booleans for the available actions, or None if the envs do not say."""


def env_maker(source: Any) -> Callable[[], gym.Env[Any, Any]] | None:
    """Tell a description of an env from an env itself.

    Args:
        source: an env of any kind, a function that makes one, or anything that `make_env` takes.

    Returns:
        A function that makes a new env at each call, or None if `source` is an env already.
    """
    if isinstance(source, str | os.PathLike | Simulator):
        return partial(make_env, source)
    if hasattr(source, "step") and not isinstance(source, type):
        return None
    if not callable(source):
        raise ValueError(
            f"Expected an env, its id, a model or a function that makes envs; got {source!r}."
        )
    return cast(Callable[[], gym.Env[Any, Any]], source)


def make_temporary(make: Callable[[], Any], cleanup: ExitStack) -> Any:
    """Make an env that will be closed later.

    Args:
        make: the function that makes it.
        cleanup: closes the env when it exits.

    Returns:
        The env.
    """
    env = make()
    cleanup.callback(env.close)
    return env


def open_env_batch(
    agent: Any,
    env: Any,
    make: Callable[[], Any] | None,
    size: int,
    horizon: int,
    cleanup: ExitStack,
) -> EnvBatch:
    """Prepare the envs in which an agent is to be scored.

    Args:
        agent: any object with SB3's `predict`.
        env: an env, a vector env or an SB3 `VecEnv`.
        make: makes more envs like `env`, if that is possible.
        size: the most envs to make. A batch that is given keeps its own size.
        horizon: the most steps in an episode.
        cleanup: closes the envs that are made here, and restores the wrappers of the others.

    Returns:
        The batch.
    """
    if getattr(env, "render_mode", None) != "human":
        # The evaluation stops at the horizon itself, and so sees which episodes were not over.
        native = native_vector(env, size, max_episode_steps=None)
        if native is not None:
            return _VectorEnvBatch(native)
    is_single = isinstance(env, gym.Env)
    if not is_single and horizon > (time_limit_of(env) or horizon):
        raise ValueError(f"The horizon {horizon} is past this vector env's time limit.")
    with _garbage_collection_paused():
        envs = _copies(env, make, min(size, _MAX_ENV_COPIES), cleanup) if is_single else [env]
    require_same_model(agent, envs)
    for each in envs:
        freeze_normalizers(each, agent, cleanup)
    if is_single:
        return _SingleEnvBatch(envs, horizon, cleanup)
    return _VectorEnvBatch(env) if isinstance(env, VectorEnv) else _SB3Batch(env)


def require_repeatable_maker(
    agent: Any, env: Any, make: Callable[[], Any], cleanup: ExitStack
) -> None:
    """Refuse a function that would give a planner another model at each call.

    A compiled batch is built from one env alone, so it would not show that the models differ.

    Args:
        agent: any object with SB3's `predict`.
        env: an env that came from `make`.
        make: the function to check.
        cleanup: closes the second env that is made for the check.
    """
    is_make_env = isinstance(make, partial) and make.func is make_env
    if plans_in_fixed_model(agent) and isinstance(env, gym.Env) and not is_make_env:
        require_same_model(agent, [env, make_temporary(make, cleanup)])


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Keep Python's cycle collector from running inside the block.

    A toy-text env builds its transition table out of thousands of lists. While copies are being
    made, the collector would scan the tables of the earlier ones many times, and free nothing.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _copies(env: Any, make: Callable[[], Any] | None, most: int, cleanup: ExitStack) -> list[Any]:
    """`env` and more from `make`, up to `most` in all. `cleanup` closes the new ones."""
    envs = [env]
    # In a window, episodes are shown one after another.
    while make and len(envs) < most and env.render_mode != "human":
        envs.append(make_temporary(make, cleanup))
        # A function such as `lambda: env` hands out one env, which can play one episode at a time.
        if envs[-1].unwrapped is env.unwrapped:
            return [env]
    return envs


def _with_available_actions(
    space: gym.Space[Any], actions: Any, running: Bools, masks: Array | None
) -> Any:
    """Give the first available action to each env whose episode is over.

    A vector env goes on stepping such an env, and may refuse an action that is masked there.

    Args:
        space: the action space of one env.
        actions: (N,), the actions chosen.
        running: (N,), true where the action is to be kept.
        masks: (N, A) booleans for the available actions, if known.
    """
    if masks is None or not isinstance(space, gym.spaces.Discrete):
        return actions
    return np.where(running, actions, (masks.argmax(axis=1) + space.start).astype(space.dtype))


class _VectorEnvBatch:
    """An `EnvBatch` over a Gymnasium vector env, in any autoreset mode."""

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self._envs = envs
        self.size = envs.num_envs
        self._action_space = envs.single_action_space
        self._needs_manual_reset = (
            envs.metadata.get("autoreset_mode") is gym.vector.AutoresetMode.DISABLED
        )

    def reset(self, seed: int) -> Any:
        observations, self._info = self._envs.reset(seed=seed)
        return observations

    def step(self, actions: Any, running: Bools) -> tuple[Any, Floats, Bools, Bools]:
        actions = with_dtype_of(self._action_space, actions)
        if "action_mask" in self._info:
            actions = _with_available_actions(
                self._action_space, actions, running, self.action_masks()
            )
        observations, rewards, terminated, truncated, self._info = self._envs.step(actions)
        if self._needs_manual_reset and (ended := terminated | truncated).any():
            observations, reset_info = reset_some(self._envs, ended)
            if "action_mask" in reset_info and "action_mask" in self._info:
                masks = reset_info["action_mask"], self._info["action_mask"]
                self._info = {"action_mask": np.where(ended[:, None], *masks)}
        return observations, rewards, terminated, truncated

    def envs(self) -> list[Any]:
        return [each.env for each in sub_envs(self._envs)] or [self._envs]

    def states(self) -> Array | None:
        inner = self._envs.unwrapped
        return inner.states if isinstance(inner, ModelVectorEnv) else None

    def action_masks(self) -> Array | None:
        return action_masks(self._envs, self._info)


class _SB3Batch:
    """An `EnvBatch` over an SB3 `VecEnv`."""

    def __init__(self, envs: Any) -> None:
        self._envs = envs
        self.size = envs.num_envs

    def reset(self, seed: int) -> Any:
        self._envs.seed(seed)
        observations = self._envs.reset()
        self._infos = list(self._envs.unwrapped.reset_infos)
        return observations

    def step(self, actions: Any, running: Bools) -> tuple[Any, Floats, Bools, Bools]:
        actions = with_dtype_of(self._envs.action_space, actions)
        if "action_mask" in self._infos[0]:
            space = self._envs.action_space
            actions = _with_available_actions(space, actions, running, self.action_masks())
        observations, rewards, dones, infos = self._envs.step(actions)
        self._infos = list(infos)
        # An env that ended has been reset already, and its next mask is in the info of that reset.
        for i in dones.nonzero()[0]:
            self._infos[i] = self._envs.unwrapped.reset_infos[i]
        # An evaluation treats both kinds of ending alike, so they are not told apart here.
        return observations, rewards, dones, np.zeros_like(dones)

    def envs(self) -> list[Any]:
        return [each.env for each in sub_envs(self._envs)] or [self._envs]

    def states(self) -> None:
        return None

    def action_masks(self) -> Array | None:
        return action_masks(self._envs, self._infos)


class _SingleEnvBatch:
    """An `EnvBatch` over single envs, which are stepped one after another.

    Args:
        envs: the envs.
        horizon: a time limit below this is raised to it.
        cleanup: restores the time limits.
    """

    def __init__(self, envs: list[gym.Env[Any, Any]], horizon: int, cleanup: ExitStack) -> None:
        self._envs = envs
        self.size = len(envs)
        self._observation_space = envs[0].observation_space
        for layer in (layer for env in envs for layer in layers(env)):
            if (vars(layer).get("_max_episode_steps") or horizon) < horizon:
                patch_attribute(layer, "_max_episode_steps", horizon, cleanup)
        self._batch_action_space = batch_space(envs[0].action_space, self.size)

    def reset(self, seed: int) -> Any:
        starts = [env.reset(seed=seed + i) for i, env in enumerate(self._envs)]
        self._observations = [observation for observation, _ in starts]
        self._infos = [info for _, info in starts]
        self._ended = np.zeros(self.size, bool)
        return stack(self._observation_space, self._observations)

    def step(self, actions: Any, running: Bools) -> tuple[Any, Floats, Bools, Bools]:
        rewards = np.zeros(self.size)
        terminated = np.zeros(self.size, bool)
        truncated = np.zeros(self.size, bool)
        actions = with_dtype_of(self._envs[0].action_space, actions)
        for i, action in enumerate(iterate(self._batch_action_space, actions)):
            if running[i]:
                outcome = self._envs[i].step(action)
                self._observations[i], rewards[i], terminated[i], truncated[i], self._infos[i] = (
                    outcome
                )
        self._ended = ~running | terminated | truncated
        return stack(self._observation_space, self._observations), rewards, terminated, truncated

    def envs(self) -> list[Any]:
        return self._envs

    def states(self) -> Array | None:
        inner = [list(layers(env))[-1] for env in self._envs]
        return np.array([env.state for env in inner]) if isinstance(inner[0], ModelEnv) else None

    def action_masks(self) -> Array | None:
        each = zip(self._envs, self._infos, self._ended, strict=True)
        masks = [None if ended else action_masks(env, [info]) for env, info, ended in each]
        return stack_masks([None if mask is None else mask[0] for mask in masks])

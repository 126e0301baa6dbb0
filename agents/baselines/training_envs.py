"""The batch of envs that a baseline trains on, as SB3 wants it."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecMonitor, is_vecenv_wrapped
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from ...envs.inspection import native_vector
from ...envs.sb3_adapter import SB3VecEnv
from ...envs.spaces.batching import as_batch, take
from ...models.errors import UnsuitableError
from ...models.numerics.arrays import Array
from ..callbacks import LearningStopped
from .inputs import NetworkInputs
from .outputs import env_actions, sb3_space


def training_batch(env: Any, count: int) -> tuple[VecEnv, bool]:
    """Find the batch of envs to train on.

    A beliefgym env gives a new compiled batch. Any other env is used itself, and never copied: a
    copy may share state through a closure, or stand for a device.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.
        count: the size of a compiled batch.

    Returns:
        The batch, and whether it steps the caller's own `env`.
    """
    native = native_vector(env, count, autoreset_mode=AutoresetMode.SAME_STEP)
    batch = native or env
    if isinstance(batch, gym.Env):
        batch = SyncVectorEnv([lambda: env], autoreset_mode=AutoresetMode.SAME_STEP)
    return SB3VecEnv(batch) if isinstance(batch, VectorEnv) else batch, native is None


def with_episode_statistics(envs: VecEnv) -> VecEnv:
    """Return `envs` with a monitor, which puts each episode's return and length into its info."""
    has_monitor = is_vecenv_wrapped(envs, VecMonitor) or envs.env_is_wrapped(Monitor)[0]
    return envs if has_monitor else VecMonitor(envs)


def input_space(inputs: NetworkInputs) -> gym.spaces.Box:
    """Describe a network's input rows to SB3.

    Args:
        inputs: makes the rows.

    Returns:
        A flat Box of their width and type.
    """
    low, high = (0, 1) if inputs.dtype is np.uint8 else (-np.inf, np.inf)
    return gym.spaces.Box(low, high, (inputs.width,), inputs.dtype)  # type: ignore[arg-type]


class NetworkInputWrapper(VecEnvWrapper):
    """Shows SB3 the network's input rows as observations, and takes actions in `sb3_space`.

    Args:
        envs: the batch to wrap.
        inputs: makes the rows.

    Attributes:
        must_stop: is asked before each step. If it says so, `LearningStopped` is raised instead.
    """

    def __init__(self, envs: VecEnv, inputs: NetworkInputs) -> None:
        super().__init__(envs, input_space(inputs), sb3_space(envs.action_space))
        self.must_stop: Callable[[], bool] = lambda: False
        self._inputs = inputs
        self._memory = inputs.initial_memory(self.num_envs)
        shape = (self.num_envs, *(self.action_space.shape or ()))
        self._actions = env_actions(envs.action_space, np.zeros(shape))

    def reset(self) -> Array:
        return self._next_rows(self.venv.reset(), np.ones(self.num_envs, bool))

    def step_async(self, actions: Array) -> None:
        if self.must_stop():
            raise LearningStopped
        self._actions = env_actions(self.venv.action_space, actions)
        self.venv.step_async(self._actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        if not np.isfinite(rewards).all():
            raise UnsuitableError(
                f"The env paid the reward {rewards[~np.isfinite(rewards)][0]}, which a baseline "
                "cannot learn from. Give a forbidden action a finite penalty, or use MaskablePPO."
            )
        for i in dones.nonzero()[0]:
            # SB3 bootstraps from the last observation of a truncated episode, and of no other.
            last = infos[i].pop("terminal_observation", None)
            if last is not None and infos[i].get("TimeLimit.truncated"):
                observation = as_batch(self.venv.observation_space, last)[0]
                memory = self._inputs.advance(
                    take(self._memory, np.array([i])), self._actions[[i]], observation, ~dones[[i]]
                )
                infos[i]["terminal_observation"] = self._inputs.rows(memory)[0].astype(
                    self._inputs.dtype
                )
        return self._next_rows(observations, dones), rewards, dones, infos

    def _next_rows(self, observations: Any, starts: Array) -> Array:
        self._memory = self._inputs.advance(self._memory, self._actions, observations, starts)
        return self._inputs.rows(self._memory).astype(self._inputs.dtype)

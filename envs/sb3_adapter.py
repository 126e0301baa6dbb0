"""Makes a Gymnasium vector env into a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ..models.arrays import Array
from ..models.errors import needs_extra
from .spaces import take
from .vector_env import ModelVectorEnv

with needs_extra("sb3", "SB3VecEnv"):
    from stable_baselines3.common.vec_env import VecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

_FINAL = ("final_obs", "final_info")
# Others, such as Gymnasium's CartPole batch, ignore "reset_mask" and restart every env.
_RESET_IN_PART = (ModelVectorEnv, SyncVectorEnv, AsyncVectorEnv)


class SB3VecEnv(VecEnv):
    """SB3 wants an env to reset in the step that ends its episode, whatever its autoreset mode.

    Wrap the result in SB3's `VecMonitor` for episode statistics.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError("SB3VecEnv takes a Gymnasium vector env, such as gym.make_vec gives.")
        self.vector_env = envs
        mode = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        if mode is AutoresetMode.NEXT_STEP and not isinstance(envs.unwrapped, _RESET_IN_PART):
            raise ValueError(
                f"{type(envs.unwrapped).__name__} may not be able to reset one env alone, as SB3 "
                'needs. Make it with vectorization_mode="sync" or "async".'
            )
        self._resets_itself = mode is AutoresetMode.SAME_STEP
        self._reuses_buffer = not getattr(envs.unwrapped, "copy", True)
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        options = self._options[0] or None
        observations, info = self.vector_env.reset(seed=self._seeds[0], options=options)
        self.reset_infos = self._split(info)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.vector_env.step(self._actions)
        dones, infos = terminated | truncated, self._split(info)
        finished = dones.nonzero()[0].tolist()
        final_infos = self._split(info["final_info"]) if finished and self._resets_itself else infos
        shown = deepcopy(observations) if finished and self._reuses_buffer else observations
        for i in finished:
            last = info["final_obs"][i] if self._resets_itself else take(shown, i)
            infos[i] = final_infos[i] | {
                "terminal_observation": last,
                "TimeLimit.truncated": bool(truncated[i] and not terminated[i]),
            }
        if finished and not self._resets_itself:
            observations, _ = self.vector_env.reset(options={"reset_mask": dones.copy()})
        return observations, np.array(rewards, np.float32), dones, infos

    def _split(self, info: dict[str, Any]) -> list[dict[str, Any]]:
        """Gymnasium's dict of arrays as SB3's list of dicts."""
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for name, values in info.items():
            if name not in _FINAL and f"_{name}" in info:
                parts = self._split(values) if isinstance(values, dict) else values
                for i in info[f"_{name}"].nonzero()[0]:
                    infos[i][name] = parts[i]
        return infos

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[Any]:
        return self.vector_env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        owner = (
            self.vector_env if hasattr(self.vector_env, attr_name) else self.vector_env.unwrapped
        )
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._require_whole_batch(indices)
        setattr(self.vector_env.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        self._require_whole_batch(indices)
        return [self.get_attr(method_name)[0](*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def _require_whole_batch(self, indices: VecEnvIndices) -> None:
        if len(set(self._get_indices(indices))) != self.num_envs:
            raise ValueError("The envs of a native batch are one object: leave out `indices`.")

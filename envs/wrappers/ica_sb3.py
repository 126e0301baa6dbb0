"""`ICAObservation` for Stable-Baselines3. Imported only when given one of its envs."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from ...models.arrays import Array
from .unmixer import ICALike, Unmixer


class VecICAObservation(VecEnvWrapper):
    """One transform for all the copies in a `VecEnv`, held in the main process."""

    def __init__(self, env: VecEnv, ica: ICALike = None, **options: Any) -> None:
        super().__init__(env)
        seen = env.observation_space
        unmixer = Unmixer(seen, self._play, env.action_space, env.num_envs, ica, **options)
        self._unmixer, self.calibration_steps = unmixer, unmixer.calibration_steps
        self.ica, self.observation_space = unmixer.ica, unmixer.space

    def reset(self) -> Array:
        return self._unmixer.many(np.asarray(self.venv.reset()))

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, ended, infos = self.venv.step_wait()
        self._unmixer.adapt(mixed := np.asarray(observations))
        for index in ended.nonzero()[0]:
            if (final := infos[index].get("terminal_observation")) is not None:
                infos[index]["terminal_observation"] = self._unmixer.one(final)
        return self._unmixer.many(mixed), rewards, ended, infos

    def _play(self, seed: int, actions: gym.Space[Any]) -> Iterator[Array]:
        self.venv.seed(seed)
        yield np.asarray(self.venv.reset())
        while True:
            chosen = np.array([actions.sample() for _ in range(self.num_envs)])
            yield np.asarray(self.venv.step(chosen)[0])

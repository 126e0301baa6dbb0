"""Reports a baseline's training to the user's callbacks, the progress bar and TensorBoard."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, configure
from stable_baselines3.common.utils import get_latest_run_id

from ..base import Agent
from ..callbacks import LearningMonitor, LearningStopped
from .generators import private_generators

_STEPS_BETWEEN_LOGS = 1000
"""How often TensorBoard gets new points. It is one of PPO's rollouts, with the default options."""


def new_run_folder(root: Path, name: str) -> Path:
    """Create the folder for a new run's TensorBoard log.

    Args:
        root: the folder of all the runs.
        name: the run's name, which is numbered as in SB3: `ppo_1`, `ppo_2` and so on.

    Returns:
        The new folder.
    """
    folder = root / f"{name}_{get_latest_run_id(str(root), name) + 1}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Reporter(BaseCallback):
    """The one callback that SB3 is given. It passes each event on to a `LearningMonitor`.

    `Trainer` calls SB3's `learn` once for each rollout, so the start and the end of training that
    SB3 announces are not passed on.

    Args:
        agent: the baseline, whose `steps` are kept up to date.
        monitor: runs the user's callbacks and the progress bar.
        log_folder: where to write TensorBoard's events, if anywhere.

    Attributes:
        monitor: as given.
    """

    def __init__(self, agent: Agent, monitor: LearningMonitor, log_folder: Path | None) -> None:
        super().__init__()
        self._agent = agent
        self.monitor = monitor
        self._log_folder = log_folder

    def begin(self, model: Any, envs: Any) -> None:
        """Open the log, and tell the callbacks that training starts.

        Args:
            model: the SB3 algorithm.
            envs: the batch that it trains on, with the env's own observations and rewards.
        """
        self.init_callback(model)
        folder = self._log_folder
        logger = configure(str(folder), ["tensorboard"]) if folder else Logger(None, [])
        model.set_logger(logger)
        self.monitor.cleanup.callback(logger.close)
        self._pass_on(self.monitor.start, envs, model)
        self._last_log = self.monitor.steps, time.perf_counter()

    def write_log(self, is_last: bool = False) -> None:
        """Write SB3's usual values, if enough steps have passed or if this time `is_last`."""
        new_steps = self.monitor.steps - self._last_log[0]
        if not self._log_folder or new_steps < (1 if is_last else _STEPS_BETWEEN_LOGS):
            return
        # SB3's `dump_logs` would leave the steps that calibrated an ICA out of the count.
        episodes = self.model.ep_info_buffer or ()
        for name, values in (
            ("ep_rew_mean", [episode["r"] for episode in episodes]),
            ("ep_len_mean", [episode["l"] for episode in episodes]),
            ("success_rate", self.model.ep_success_buffer),
        ):
            if values:
                self.logger.record(f"rollout/{name}", np.mean(values))
        self.logger.record("time/fps", new_steps / (time.perf_counter() - self._last_log[1]))
        self.logger.dump(self.monitor.steps)
        self._last_log = self.monitor.steps, time.perf_counter()

    def _on_rollout_start(self) -> None:
        self._pass_on(self.monitor.notify, "on_rollout_start")

    def _on_step(self) -> bool:
        self._agent.steps = self.num_timesteps
        self._pass_on(self.monitor.step, self.model.n_envs, self.locals)
        # On False, SB3 would drop this step. `Trainer` stops it before the next one instead.
        return True

    def _on_rollout_end(self) -> None:
        self._pass_on(self.monitor.notify, "on_rollout_end")
        if self.monitor.is_stopped:
            raise LearningStopped

    def _pass_on(self, method: Callable[..., None], *arguments: Any) -> None:
        """Whatever a callback draws from the global generators must not change the training."""
        if self.monitor.has_callbacks:
            with private_generators(self.monitor.steps % 2**32):
                method(*arguments)
        else:
            method(*arguments)

"""Runs an SB3 algorithm on a budget of steps that it may not exceed.

SB3 finishes the rollout that it is in, and its schedules depend on the length of the current call.
Here rollouts are sized to fit the budget, and schedules depend only on the steps taken so far.

When a callback stops the training, the weights stay as that callback saw them. The steps since the
last update stay in the algorithm's buffer, and are learned from if training goes on.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecNormalize

from ...models.errors import UnsuitableError
from ..callbacks import LearningStopped
from ..task import Task
from .inputs import NetworkInputs
from .network import policy_class_and_arguments
from .reporting import Reporter
from .settings import Settings
from .training_envs import NetworkInputWrapper, training_batch, with_episode_statistics

MAX_BUFFER_BYTES = 8 * 2**30
"""The largest rollout or replay buffer. It is a round number."""

_ALGORITHM_CLASSES: dict[str, Any] = {
    "a2c": A2C,
    "dqn": DQN,
    "recurrent-ppo": RecurrentPPO,
    "sac": SAC,
    "td3": TD3,
}
"""SB3's algorithm for each baseline that is not plain PPO."""

_OTHER_BYTES_PER_ROW = 32
"""A rough allowance for the action, reward and flags that a buffer stores with each input."""

_MAX_ROLLOUT_STRETCH = 1.5
"""The last rollout may be up to this many times the usual length, so that none is very short."""


class Trainer:
    """An SB3 algorithm with the batch of envs that it trains on.

    Args:
        task: gives the env, the discount and the baseline's name.
        settings: every option's value.
        inputs: makes the network's inputs.
        steps: how many steps the agent has learned from so far.
        replay_buffer: an off-policy algorithm's buffer to go on with; by default an empty one.

    Attributes:
        model: the SB3 algorithm. Its `num_timesteps` goes on from `steps`.
    """

    def __init__(
        self,
        task: Task,
        settings: Settings,
        inputs: NetworkInputs,
        steps: int,
        replay_buffer: Any = None,
    ) -> None:
        self._settings = settings
        self._is_off_policy = "buffer_size" in settings
        # This stays the same if the batch that is given has another size than `n_envs`.
        self._steps_between_updates = (
            settings["n_envs"] * settings["train_freq" if self._is_off_policy else "n_steps"]
        )
        self._require_buffer_fits(inputs)
        envs, self._uses_callers_env = training_batch(task.env_to_learn_in(), settings["n_envs"])
        envs = self._input_envs = NetworkInputWrapper(with_episode_statistics(envs), inputs)
        if settings.get("normalize_reward"):
            envs = VecNormalize(envs, norm_obs=False, gamma=task.discount)
        algorithm = _ALGORITHM_CLASSES.get(task.name, PPO)
        parameters = inspect.signature(algorithm).parameters
        given = {key: value for key, value in settings.items() if key in parameters}
        if self._is_off_policy and replay_buffer is None:
            # The replay buffer starts empty, also in an agent that was loaded.
            given["learning_starts"] += steps
        if algorithm is TD3:
            zeros = np.zeros(envs.action_space.shape or ())
            given["action_noise"] = NormalActionNoise(zeros, zeros + settings["action_noise"])
        policy, arguments = policy_class_and_arguments(task.name, settings)
        with warnings.catch_warnings():
            # `_resize_rollout` sizes the minibatches.
            warnings.filterwarnings("ignore", "You have specified a mini-batch size")
            self.model = algorithm(
                policy, envs, gamma=task.discount, policy_kwargs=arguments, device="cpu", **given
            )
        if algorithm is SAC:
            self.model.log_ent_coef = self.model.policy.log_ent_coef
            self.model.ent_coef_optimizer = self.model.policy.optimizer
        self.model.num_timesteps = steps
        self._begun = False
        self._has_unused_rollout = False
        if replay_buffer is not None:
            self.model.replay_buffer = replay_buffer

    def _require_buffer_fits(self, inputs: NetworkInputs) -> None:
        option = "buffer_size" if self._is_off_policy else "n_steps"
        rows = self._steps_between_updates
        if self._is_off_policy:
            # A replay buffer stores each observation and the next, and a minibatch is copied out.
            rows = 2 * self._settings["buffer_size"] + self._settings["batch_size"]
        needed = rows * (inputs.width * np.dtype(inputs.dtype).itemsize + _OTHER_BYTES_PER_ROW)
        if needed > MAX_BUFFER_BYTES:
            raise UnsuitableError(
                f"With {inputs.width:,} inputs, the buffer would take {needed / 2**30:,.0f} GiB, "
                f"over the limit of {MAX_BUFFER_BYTES // 2**30}. Lower {option}."
            )

    @property
    def reward_statistics(self) -> dict[str, Any]:
        """The running mean, variance and count by which rewards are scaled, to read or update."""
        normalizer = self.model.get_vec_normalize_env()
        return vars(normalizer.ret_rms) if normalizer else {}

    def run(
        self, budget: int, seed: int, before_rollout: Callable[[int], None], reporter: Reporter
    ) -> None:
        """Use as much of the budget as whole steps of the batch can.

        Args:
            budget: the most environment steps to take.
            seed: for the envs, if new episodes have to begin.
            before_rollout: called with the total of steps at which the coming rollout will end.
            reporter: is told of every step, and may stop the training after any.
        """
        reporter.begin(self.model, self._input_envs.venv)
        self._input_envs.must_stop = lambda: reporter.monitor.is_stopped
        if self._has_unused_rollout:
            self._has_unused_rollout = False
            self._learn_from_stopped_rollout()
        if self._uses_callers_env or not self._begun:
            # The caller's env may have been used since the last call.
            self._start_new_episodes(seed)
        n_envs = self.model.n_envs
        batch_steps_left = budget // n_envs
        # A rollout of one step has no spread by which to normalise its advantage.
        while batch_steps_left * n_envs > 1:
            length = max(round(self._steps_between_updates / n_envs), 1 if n_envs > 1 else 2)
            leaves_one_step = (batch_steps_left - length) * n_envs == 1
            if batch_steps_left < _MAX_ROLLOUT_STRETCH * length or leaves_one_step:
                length = batch_steps_left
            before_rollout(self.model.num_timesteps + length * n_envs)
            self._resize_rollout(length)
            self._follow_schedules()
            try:
                self.model.learn(
                    length * n_envs, reporter, log_interval=None, reset_num_timesteps=False
                )
            except LearningStopped:
                self._has_unused_rollout = not self._is_off_policy
                break
            reporter.write_log()
            batch_steps_left -= length
        reporter.write_log(is_last=True)

    def _learn_from_stopped_rollout(self) -> None:
        """Make the update that SB3 would have made if the rollout had ended where it stopped."""
        model = self.model
        buffer = model.rollout_buffer
        if buffer.pos * model.n_envs < 2:
            return
        for name, value in vars(buffer).items():
            if isinstance(value, np.ndarray):  # Each has a row for each step of the rollout.
                setattr(buffer, name, value[: buffer.pos])
        buffer.full = True
        self._resize_rollout(buffer.pos)
        starts = model._last_episode_starts
        inputs = [torch.as_tensor(model._last_obs)]
        if isinstance(model, RecurrentPPO):
            assert model._last_lstm_states is not None
            inputs += [model._last_lstm_states.vf, torch.as_tensor(starts, dtype=torch.float32)]
        with torch.no_grad():
            buffer.compute_returns_and_advantage(model.policy.predict_values(*inputs), starts)
        model.train()

    def _start_new_episodes(self, seed: int) -> None:
        model = self.model
        model.env.seed(seed)
        model.action_space.seed(seed)
        model.set_env(model.env, force_reset=True)
        self._begun = True
        if self._is_off_policy:
            # Returns over several steps must not run on into the new episodes.
            buffer = model.replay_buffer
            last = model.replay_buffer.pos - 1
            buffer.timeouts[last, buffer.dones[last] == 0] = 1
            buffer.dones[last] = 1

    def _resize_rollout(self, length: int) -> None:
        """Give the next rollout this many steps of each env, in nearly equal minibatches."""
        model = self.model
        if self._is_off_policy:
            model.train_freq = TrainFreq(length, TrainFrequencyUnit.STEP)
            return
        buffer = model.rollout_buffer
        size = length * model.n_envs
        model.n_steps = buffer.buffer_size = length
        if isinstance(model, RecurrentPPO):
            buffer.hidden_state_shape = (length, *buffer.hidden_state_shape[1:])
        if "batch_size" in self._settings:
            minibatches = max(round(size / self._settings["batch_size"]), 1)
            least = math.ceil(size / minibatches)
            # A last minibatch of one step could not have its advantage normalised.
            model.batch_size = next(each for each in range(least, size + 1) if size % each != 1)

    def _follow_schedules(self) -> None:
        """Set the learning rate, and DQN's epsilon, from the steps taken so far."""
        settings = self._settings
        steps = self.model.num_timesteps
        rate = settings["learning_rate"] / (1 + steps / (settings["decay_steps"] or np.inf))
        self.model.lr_schedule = lambda _: rate
        if isinstance(self.model, DQN):
            schedule_ends = (
                [0, settings["exploration_steps"]],
                [1, settings["exploration_final_eps"]],
            )
            self.model.exploration_schedule = lambda _: float(np.interp(steps, *schedule_ends))

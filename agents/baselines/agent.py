"""The model-free baselines: `ppo`, `a2c`, `dqn`, `sac`, `td3`, and PPO with three kinds of memory.

The algorithms are those of Stable-Baselines3 (SB3) and sb3-contrib: proximal policy optimisation
(PPO), advantage actor-critic (A2C), deep Q-networks (DQN), soft actor-critic (SAC) and twin delayed
deep deterministic policy gradient (TD3). `recurrent-ppo`, `ppo-stack` and `ppo-belief` give PPO a
memory for partial observability: an LSTM, a stack of recent frames, or the exact belief. SAC and
TD3 take a stack of frames as an option.

Unlike plain SB3, a baseline never trains past its budget of steps (`trainer.py`), leaves the global
random generators alone (`generators.py`), and is saved without pickle (`network.py`).

Reference: Raffin et al., "Stable-Baselines3: Reliable Reinforcement Learning Implementations",
Journal of Machine Learning Research 22(268), 2021.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from ...envs.coding.model_coding import coding_of, model_to_follow
from ...envs.inspection import layers
from ...envs.model_env import ModelEnv
from ...envs.vector_env import ModelVectorEnv
from ...envs.world import Insight
from ...models.discrete import DiscreteModel, action_mask_of
from ...models.errors import UnsuitableError, needs_extra
from ...models.io.files import PathLike
from ...models.numerics.arrays import Array, Bools
from ...models.numerics.draws import Keys, derive, derive_each, stream, uniforms
from ...models.simulator import Simulator
from ...models.stored import pack_model, unpack_model
from ..base import Agent, State
from ..callbacks import LearningMonitor
from ..progress import tensorboard_folder
from ..task import Task
from .inputs import BeliefInputs, FrameStack, NetworkInputs
from .outputs import best_actions, env_actions, sampling_noise, sb3_space, unscaled_actions
from .settings import DEFAULTS, REAL_ACTION_BASELINES, settings_for

with needs_extra("sb3", "An SB3 baseline"):
    import torch

    from . import network
    from .generators import private_generators
    from .reporting import Reporter, new_run_folder
    from .trainer import Trainer
    from .training_envs import input_space

_MAX_BATCH_INPUTS = 2**24
"""The most network inputs in one batch of episodes: 64 MiB as float32. It is a round number."""


class BaselineState(NamedTuple):
    """What a baseline carries from one step to the next, for each of B envs.

    Attributes:
        keys: (B,), the random keys from which actions are sampled.
        inputs: the memory from which the network's inputs are made; see `NetworkInputs`.
        actions: (B, ...), the last actions.
        lstm_state: (B, 2, units), the LSTM's hidden and cell state. With no LSTM, units is 0.
        outputs: (B, K), the network's last logits, action values or means.
    """

    keys: Keys
    inputs: Any
    actions: Array
    lstm_state: Array
    outputs: Array


class BaselineAgent(Agent):
    """One of SB3's algorithms, behind the interface of every other agent.

    Args:
        task: its name says which baseline this is.
        model: for `ppo-belief`, the model to filter with, such as a learned one. By default it
            is the env's.
        tensorboard_log: the folder in which training writes a log for TensorBoard, if any.
        options: any of those that `settings.DEFAULTS` lists for this baseline.

    Attributes:
        model: the model that `ppo-belief` filters with. It is None for the other baselines.
        settings: every option's value.
        inputs: makes the network's input rows from the observations.
        policy: the SB3 policy, which reads those rows.
        tensorboard_log: that folder. It may be set later, and is not saved.
    """

    learns = True

    def __init__(
        self,
        task: Task,
        model: Simulator | None = None,
        *,
        tensorboard_log: PathLike | None = None,
        **options: Any,
    ) -> None:
        super().__init__(task)
        self.tensorboard_log: PathLike | None = None
        if tensorboard_log is not None:
            self.tensorboard_log = tensorboard_folder(tensorboard_log)
        self._log_folders: dict[tuple[Path, str], Path] = {}
        self.settings = settings_for(task.name, options)
        _require_all_actions(task.name, task.env)
        actions = sb3_space(task.discrete_actions() if task.name == "dqn" else task.action_space)
        if task.name in REAL_ACTION_BASELINES and not isinstance(actions, spaces.Box):
            raise UnsuitableError(f"{task.name} needs real Box actions, not {task.action_space}.")
        if task.name == "ppo-belief" and (model is None or task.env is not None):
            model = model_to_follow(task.env, task.name, model)
        self.model = model
        self.inputs = self._new_inputs(model)
        self.batch_limit = max(min(self.batch_limit, _MAX_BATCH_INPUTS // self.inputs.width), 1)
        # Where torch has threads of its own, they use the cores, and ours would only compete.
        self.thread_safe = torch.get_num_threads() == 1 and isinstance(model, DiscreteModel | None)
        self._sb3_action_space = actions
        self.policy = self._new_policy()
        self._trainer: Trainer | None = None
        self._replay_buffer: Any = None
        self._unspent_steps = 0
        self._reward_statistics: dict[str, Any] = {}

    def _new_policy(self) -> network.Policy:
        with private_generators(self._seed_for("weights")):
            space = input_space(self.inputs)
            return network.new_policy(self.task.name, self.settings, space, self._sb3_action_space)

    def __getstate__(self) -> dict[str, Any]:
        """SB3's objects can be neither pickled nor deep-copied, so a copy builds its own."""
        return vars(self) | {"policy": network.to_arrays(self.policy), "_trainer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.policy = self._new_policy()
        network.restore(self.policy, state["policy"])

    @property
    def recoveries(self) -> int:  # type: ignore[override]
        return self.inputs.recoveries

    def _new_inputs(self, model: Simulator | None) -> NetworkInputs:
        observation_space = self.task.observation_space
        action_space = self.task.action_space
        if model is not None:
            return BeliefInputs(observation_space, model)
        if self.task.name in ("recurrent-ppo", "ppo-stack") or self.settings.get("frames", 1) > 1:
            return FrameStack(observation_space, action_space, self.settings.get("frames", 1))
        return FrameStack(observation_space)

    def for_env(self, env: Any) -> Agent:
        _require_all_actions(self.task.name, env)
        return super().for_env(env)

    def _seed_for(self, purpose: str) -> int:
        """A seed of its own for each purpose and each count of steps learned from."""
        return int(derive(stream(self.task.seed, purpose), self.steps)) % 2**31

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        return [*DEFAULTS[name], "tensorboard_log", *(["model"] if name == "ppo-belief" else [])]

    def learn_monitored(self, steps: int, monitor: LearningMonitor) -> None:
        """Train for more steps.

        Args:
            steps: the most environment steps to take. A remainder that is too small to move every
                env of the batch is kept for the next call.
            monitor: is told of each step of the batch.
        """
        self._train(self._unspent_steps + steps, monitor, lambda _: None)

    def learn_in_stages(
        self, checkpoints: Sequence[int], at_checkpoint: Callable[[int], object]
    ) -> None:
        """`Agent.learn_in_stages`, with the same weights as from one call of `learn`."""
        waiting = list(checkpoints)

        def before_rollout(end: int) -> None:
            # The weights do not change during a rollout, so they serve any checkpoint inside it.
            while len(waiting) > 1 and waiting[0] < end:
                with private_generators(self._seed_for("scoring")):
                    at_checkpoint(max(waiting.pop(0), self.steps))

        if (budget := checkpoints[-1] - self.steps) > 0:
            with LearningMonitor(self, budget) as monitor:
                self._train(budget, monitor, before_rollout)
        for _ in waiting:
            at_checkpoint(self.steps)

    def _train(
        self, budget: int, monitor: LearningMonitor, before_rollout: Callable[[int], None]
    ) -> None:
        with private_generators(self._seed_for("training")):
            trainer = self._trainer = self._trainer or self._new_trainer()
            reporter = Reporter(self, monitor, self._log_folder(monitor.tb_log_name))
            target = self.steps + budget
            self._unspent_steps = 0
            try:
                # "practice" names the envs' random stream. Another word would give other draws.
                trainer.run(budget, self._seed_for("practice"), before_rollout, reporter)
                if not monitor.is_stopped:
                    self._unspent_steps = target - trainer.model.num_timesteps
            finally:
                self.steps = trainer.model.num_timesteps

    def _log_folder(self, name: str | None) -> Path | None:
        """Later calls of `learn` go on with the same TensorBoard run, unless they rename it."""
        if self.tensorboard_log is None:
            return None
        run = tensorboard_folder(self.tensorboard_log), name or self.task.name
        if run not in self._log_folders:
            self._log_folders[run] = new_run_folder(*run)
        return self._log_folders[run]

    def _new_trainer(self) -> Trainer:
        trainer = Trainer(self.task, self.settings, self.inputs, self.steps, self._replay_buffer)
        self._replay_buffer = getattr(trainer.model, "replay_buffer", None)
        network.restore(trainer.model.policy, network.to_arrays(self.policy))
        trainer.reward_statistics.update(self._reward_statistics)
        self.policy = trainer.model.policy
        self._reward_statistics = trainer.reward_statistics
        return trainer

    def initial_state(self, keys: Keys) -> State:
        count = len(keys)
        space = self.task.action_space
        return BaselineState(
            keys=keys,
            inputs=self.inputs.initial_memory(count),
            actions=env_actions(space, np.zeros((count, *(space.shape or ())))),
            lstm_state=np.zeros((count, 2, self.settings.get("lstm_hidden_size", 0)), np.float32),
            outputs=np.zeros((count, 0), np.float32),
        )

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        previous = BaselineState(*state)
        keys = previous.keys
        memory = self.inputs.advance(previous.inputs, previous.actions, observations, starts)
        rows = self.inputs.rows(memory)
        lstm_state = previous.lstm_state * ~starts[:, None, None]  # Zero where an episode begins.
        outputs, lstm_state = network.forward(self.policy, rows, lstm_state)
        noise_keys = None
        if not deterministic:
            keys = derive_each(keys, 0)
            noise_keys = derive_each(keys, 1)
        if self.task.name in REAL_ACTION_BASELINES:
            actions = self._squashed_actions(outputs, noise_keys)
        else:
            scores = outputs if noise_keys is None else self._with_noise(outputs, noise_keys)
            actions = best_actions(self.task.action_space, scores)
        return actions.copy(), BaselineState(keys, memory, actions, lstm_state, outputs)

    def with_actions(self, state: State, actions: Array) -> State:
        return BaselineState(*state)._replace(actions=actions)

    def with_gaps(self, observations: Any) -> Any:
        takes_gaps = isinstance(self.inputs, BeliefInputs) and self.inputs.tracker.takes_gaps
        return observations if takes_gaps else None

    def insight(self, state: State) -> Insight:
        if not isinstance(self.task.action_space, spaces.Discrete):
            return Insight()
        latest = BaselineState(*state)
        outputs = latest.outputs[0].astype(np.float64)
        if self.task.name == "dqn":
            return Insight(action_values=outputs)
        # A learned model's states are not those of the env's picture.
        shows_belief = isinstance(self.model, DiscreteModel) and coding_of(self.model) is None
        belief = self.inputs.rows(latest.inputs)[0] if shows_belief else None
        return Insight(belief=belief, probabilities=softmax(outputs))

    def _with_noise(self, outputs: Array, keys: Keys) -> Array:
        """Perturb the (B, K) outputs, so that their best action is a sample of the policy.

        DQN's policy is epsilon-greedy. The others' is categorical or Gaussian.
        """
        noise = sampling_noise(self.task.action_space, keys, outputs.shape[1])
        if self.task.name == "dqn":
            at_random = uniforms(keys) < self.settings["exploration_final_eps"]
            return np.where(at_random[:, None], noise, outputs)
        if isinstance(self.task.action_space, spaces.Box):
            noise = noise * self.policy.state_dict()["log_std"].exp().numpy()
        return np.asarray(outputs + noise)

    def _squashed_actions(self, outputs: Array, keys: Keys | None) -> Array:
        """Turn SAC's or TD3's (B, K) outputs into actions, with exploration noise if given keys."""
        space = self.task.action_space
        size = spaces.flatdim(space)
        noise = 0.0 if keys is None else sampling_noise(space, keys, size)
        if self.task.name == "td3":
            return unscaled_actions(space, outputs + self.settings["action_noise"] * noise)
        means, log_deviations = np.split(outputs, 2, axis=1)
        return unscaled_actions(space, np.tanh(means + np.exp(log_deviations) * noise))

    def to_content(self) -> dict[str, Any]:
        return {
            "settings": self.settings,
            "model": self.model and pack_model(self.model),
            "policy": network.to_arrays(self.policy),
            "rewards": dict(self._reward_statistics),
        }

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        model = content["model"] and unpack_model(content["model"])
        agent = cls(task, model, **content["settings"])
        network.restore(agent.policy, content["policy"])
        agent._reward_statistics = dict(content["rewards"])
        return agent


def _require_all_actions(name: str, env: Any) -> None:
    """A toy-text env, such as Taxi, accepts the actions that it masks. Only our own refuse them."""
    ours = (each for each in layers(env) if isinstance(each, ModelEnv | ModelVectorEnv))
    if any(action_mask_of(each.model) is not None for each in ours):
        raise UnsuitableError(
            f"{name} cannot obey an action mask, and this model has unavailable actions (rewards "
            "of -inf). Use sb3-contrib's MaskablePPO, or give those actions a finite penalty."
        )

"""The loop of `evaluate`, which plays a batch of episodes in step and adds up their rewards."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...envs.spaces.batching import take
from ...models.numerics.arrays import Array, Bools, Floats, Ints
from ...models.numerics.draws import Keys
from ...models.numerics.kernels import kernel
from ..base import Agent, State
from .decision_log import DecisionLog
from .env_batches import (
    EnvBatch,
)
from .episode_seeds import episode_keys, episode_seed
from .external_policy import ExternalPolicy
from .scores import Evaluation


class Decisions(NamedTuple):
    """What `watch` is shown: one decision in each of N running episodes, before the env acts on it.

    Attributes:
        episodes: (N,), the numbers of the episodes.
        step: how many steps each of them has had.
        observations: the N observations that the agent was given.
        actions: the N actions that it chose.
        agent_state: its state after choosing, or None if it is not a beliefgym agent.
        states: the N true hidden states, or None if the env is not a beliefgym env.
    """

    episodes: Ints
    step: int
    observations: Any
    actions: Array
    agent_state: State | None
    states: Array | None


@dataclass
class BatchLoop:
    """Plays the episodes of one evaluation a batch at a time, in any order, and sums their rewards.

    The fields are the arguments of `evaluate`. `watch` becomes None once it has returned True.
    """

    agent: Agent | ExternalPolicy
    episodes: int
    seed: int
    discount: float
    horizon: int
    deterministic: bool
    watch: Callable[[Decisions], bool | None] | None
    log: DecisionLog | None

    def __post_init__(self) -> None:
        self._returns = np.zeros(self.episodes)
        self._discounted_returns = np.zeros(self.episodes)
        self._lengths = np.zeros(self.episodes, np.int64)
        # Each batch appends one entry to these lists, which is safe from any thread.
        self._decision_seconds: list[float] = []
        self._still_running: list[int] = []

    def play(self, batch: EnvBatch, first: int) -> float:
        """Play one episode in each env of a batch.

        Args:
            batch: the envs to play in.
            first: the number of the episode that the first env plays. The others follow in order.

        Returns:
            The mean seconds of a step, leaving out the first step, which loads kernels.
        """
        if self.log is None:
            return self._play(batch, first, lambda running, actions: None)
        with self.log.logging(batch, first) as log_step:
            return self._play(batch, first, log_step)

    def _play(self, batch: EnvBatch, first: int, log_step: Callable[[Bools, Any], None]) -> float:
        """`play`, which calls `log_step` before each step with the running envs and the actions."""
        count = min(batch.size, self.episodes - first)
        keys = episode_keys(self.seed, first, count)
        policy = _BatchPolicy(self.agent, keys, batch, self.deterministic)
        observations = batch.reset(episode_seed(self.seed, first))
        running = np.arange(batch.size) < count
        totals = self._returns[first:], self._discounted_returns[first:], self._lengths[first:]
        step_end_times = []
        for step in range(self.horizon):
            actions = policy.decide(observations, running)
            if self.watch:
                rows = running.nonzero()[0]
                states = batch.states()
                decisions = Decisions(
                    episodes=first + rows,
                    step=step,
                    observations=take(observations, rows),
                    actions=take(actions, rows),
                    agent_state=policy.agent_state,
                    states=None if states is None else states[rows],
                )
                if self.watch(decisions) is True:
                    self.watch = None
            log_step(running, actions)
            observations, rewards, terminated, truncated = batch.step(actions, running)
            rewards = np.asarray(rewards, np.float64)
            ended = np.logical_or(terminated, truncated)
            any_running = _add_step(running, rewards, ended, self.discount**step, *totals)
            step_end_times.append(time.perf_counter())
            if not any_running:
                break
        self._decision_seconds.append(policy.seconds)
        self._still_running.append(int(np.count_nonzero(running)))
        return (step_end_times[-1] - step_end_times[0]) / len(step_end_times)

    def result(self, is_default_horizon: bool) -> Evaluation:
        """The scores, once every episode has been played."""
        return Evaluation(
            returns=self._returns,
            discounted_returns=self._discounted_returns,
            lengths=self._lengths,
            discount=self.discount,
            horizon=self.horizon,
            decision_seconds=sum(self._decision_seconds) / self._lengths.sum(),
            cut_short=sum(self._still_running) if is_default_horizon else 0,
        )


@kernel(allocates=False)
def _add_step(
    running: Bools,
    rewards: Floats,
    ended: Bools,
    weight: float,
    returns: Floats,
    discounted_returns: Floats,
    lengths: Ints,
) -> bool:
    """Add one step of N envs to the totals of their episodes, in place.

    Args:
        running: (N,), true where the episode was not over before this step. It is updated.
        rewards: (N,), the rewards of this step.
        ended: (N,), true where this step terminated or truncated the episode.
        weight: the discount raised to the number of this step.
        returns, discounted_returns, lengths: the totals, from the first env's episode on. They
            have fewer than N entries if the last batch is not full.

    Returns:
        Whether any episode is still running.
    """
    any_running = False
    for i in range(min(len(running), len(rewards), len(ended), len(lengths))):
        reward = rewards[i] if running[i] else 0.0
        returns[i] += reward
        discounted_returns[i] += weight * reward
        lengths[i] += running[i]
        running[i] &= not ended[i]
        any_running |= running[i]
    return any_running


class _BatchPolicy:
    """An agent together with its state, over one batch of episodes.

    Our own agents decide only for the episodes that are still running. An external agent's state
    has no known layout from which to drop rows, so it decides for the whole batch.

    Args:
        agent: who decides.
        keys: the agent's random key for each episode.
        batch: the envs, which give the batch size and the action masks.
        deterministic: passed on to the agent.

    Attributes:
        agent_state: our own agent's state, with a row for each running episode; otherwise None.
        seconds: the time spent deciding so far.
    """

    def __init__(
        self, agent: Agent | ExternalPolicy, keys: Keys, batch: EnvBatch, deterministic: bool
    ) -> None:
        self._agent: Any = agent
        self._batch = batch
        self._deterministic = deterministic
        self._is_first_step = True
        self._rows = np.arange(len(keys))  # The env to which each row of `agent_state` belongs.
        self._external_state: Any = None
        self.agent_state = agent.initial_state(keys) if isinstance(agent, Agent) else None
        self.seconds = 0.0

    def decide(self, observations: Any, running: Bools) -> Any:
        """An action for every env of the batch, whether or not its episode is still running."""
        started = time.perf_counter()
        if self.agent_state is None:
            actions = self._decide_for_all(observations)
        else:
            actions = self._decide_for_running(observations, running, self.agent_state)
        self._is_first_step = False
        self.seconds += time.perf_counter() - started
        return actions

    def _decide_for_all(self, observations: Any) -> Any:
        batch = self._batch
        starts = np.full(batch.size, self._is_first_step)
        actions, self._external_state = self._agent.predict(
            observations, self._external_state, starts, self._deterministic, batch.action_masks
        )
        if isinstance(actions, dict | tuple):
            return actions
        actions = np.asarray(actions)
        if actions.shape[:1] != (batch.size,):
            raise ValueError(
                f"predict was given a batch of {batch.size} observations, and must return an "
                f"action for each; got shape {actions.shape}."
            )
        return actions

    def _decide_for_running(self, observations: Any, running: Bools, state: State) -> Any:
        if np.count_nonzero(running) < len(self._rows):
            kept = running[self._rows].nonzero()[0]
            self._rows = self._rows[kept]
            state = take(state, kept)
        rows = self._rows
        all_running = len(rows) == self._batch.size
        observations = observations if all_running else take(observations, rows)
        starts = np.full(len(rows), self._is_first_step)
        actions, self.agent_state = self._agent.act(
            observations, state, starts, self._deterministic
        )
        if all_running:
            return actions
        # A vector env also steps the envs whose episodes are over. They get the first row's action.
        row_of_env = np.zeros(self._batch.size, np.int64)
        row_of_env[rows] = np.arange(len(rows))
        return take(actions, row_of_env)

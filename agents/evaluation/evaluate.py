"""Monte Carlo evaluation of an agent, on episodes whose random draws are fixed in advance.

Episode k has its own seed for the env and its own random key for the agent. Every agent therefore
meets the same draws (the method of common random numbers), and no score depends on how episodes are
batched, or on which thread plays them.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...envs.inspection import discount_of, is_compiled, time_limit_of
from ...envs.spaces import take
from ...models import display
from ...models.numerics.arrays import Array, Bools, Floats, Ints
from ...models.numerics.checks import require_count
from ...models.numerics.draws import Keys, children, stream
from ...models.numerics.kernels import kernel
from ...models.numerics.threads import in_threads, one_blas_thread
from ...models.tabular.validation import checked_discount
from ..base import Agent, State, require_fit
from .decision_log import DecisionLog
from .env_batches import (
    EnvBatch,
    env_maker,
    make_temporary,
    open_env_batch,
    require_repeatable_maker,
)
from .external_policy import ExternalPolicy

DEFAULT_HORIZON = 1000
"""The most steps in an episode where neither the env nor the caller sets a limit. A round number.
"""

MAX_EPISODES = 100_000_000
"""The most episodes in one evaluation. Their scores take 24 bytes each, or 2.4 GB in all."""

_MIN_THREADED_STEP_SECONDS = 250e-6
"""Batches are shared among threads only if one step of a batch takes longer than this.

With shorter steps, threads lose more in handing over the GIL than they gain. The value is a rough
one, and affects no score.
"""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The scores of an evaluation. Each array has one entry for each episode, in order.

    Attributes:
        returns: the sum of each episode's rewards.
        discounted_returns: the same sum, with the reward of step t weighted by `discount**t`.
        lengths: the number of steps in each episode.
        discount: the discount that was used.
        horizon: the most steps that an episode was allowed.
        decision_seconds: the mean time that choosing one action took.
        cut_short: how many episodes were still running when the default horizon stopped them, so
            that their later rewards are missing. It is 0 if the env or the caller set the horizon.
    """

    returns: Floats
    discounted_returns: Floats
    lengths: Ints
    discount: float
    horizon: int
    decision_seconds: float
    cut_short: int = 0

    def __repr__(self) -> str:
        notice = f", {self.cut_short} cut short by the default horizon of {self.horizon:,} steps"
        return (
            f"Evaluation({len(self.returns)} episodes, mean return {self.returns.mean():.4g}, "
            f"mean discounted return {self.discounted_returns.mean():.4g}"
            f"{notice if self.cut_short else ''})"
        )

    def _repr_html_(self) -> str:
        count = len(self.returns)
        facts = {
            "episodes": count,
            "horizon": self.horizon,
            "discount": str(self.discount),
            "cut short by the default horizon": self.cut_short or None,
        }
        scores = (self.discounted_returns, self.returns, self.lengths)
        errors = [each.std(ddof=1) / count**0.5 if count > 1 else None for each in scores]
        cells = [[x.mean(), e, x.min(), x.max()] for x, e in zip(scores, errors, strict=True)]
        rows = ["discounted return", "return", "steps"]
        columns = ["mean", "standard error", "lowest", "highest"]
        table = display.table("over the episodes", cells, rows, columns)
        return display.summary("Evaluation", display.facts(facts), table)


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


def episode_seed(seed: int, episode: int = 0) -> int:
    """Find the seed with which an evaluation resets the env for an episode.

    Args:
        seed: the evaluation's seed.
        episode: the episode's number, from 0.

    Returns:
        The env's seed. Consecutive episodes have consecutive seeds, as the envs of a vector env do.
    """
    return int(stream(seed, "evaluation")) % 2**31 + int(episode)


def episode_keys(seed: int, first: int, count: int) -> Keys:
    """Find the random keys that an evaluation gives the agent for some consecutive episodes.

    Args:
        seed: the evaluation's seed.
        first: the number of the first episode.
        count: how many episodes.

    Returns:
        (count,) keys, for `Agent.initial_state`.
    """
    return children(stream(seed, "evaluated agent"), first, count)


def evaluate(
    agent: Any,
    env: Any,
    episodes: int = 1000,
    seed: int = 0,
    *,
    discount: float | None = None,
    horizon: int | None = None,
    deterministic: bool = True,
    watch: Callable[[Decisions], bool | None] | None = None,
    log: DecisionLog | None = None,
) -> Evaluation:
    """Score an agent by its returns over a fixed set of episodes.

    Args:
        agent: any object with SB3's `predict`.
        env: an env, a vector env, an SB3 `VecEnv`, a function that makes envs, or anything that
            `make_env` takes. An unwrapped beliefgym env is played as a compiled batch. Any other
            single env plays one episode at a time, so an id or a function is faster. Envs that
            are made here are closed here.
        episodes: how many to play.
        seed: fixes the random draws of every episode.
        discount: by default the model's, else 0.99.
        horizon: the most steps in an episode: by default the env's limit, else 1,000.
        deterministic: passed to the agent's `predict`.
        watch: called with the `Decisions` of each step, in order, until it returns True.
        log: is given every decision in the model's own terms, for `explain` and `compare`.

    Returns:
        Each episode's return and length, and how many the default horizon cut short.
    """
    episodes = require_count("episodes", episodes, most=MAX_EPISODES)
    make = env_maker(env)
    with ExitStack() as cleanup:
        env = make_temporary(make, cleanup) if make else env
        discount = discount_of(env) if discount is None else checked_discount(discount)
        limit = time_limit_of(env) if horizon is None else require_count("horizon", horizon)
        horizon = limit or DEFAULT_HORIZON
        agent = require_fit(agent, env)
        if make:
            require_repeatable_maker(agent, env, make, cleanup)

        size = min(episodes, getattr(agent, "batch_limit", Agent.batch_limit))
        new_batch = partial(open_env_batch, agent, env, make, size, horizon, cleanup)
        batch = new_batch()
        policy = agent if isinstance(agent, Agent) else ExternalPolicy(agent, env)
        loop = _BatchLoop(policy, episodes, seed, discount, horizon, deterministic, watch, log)

        thread_safe = isinstance(agent, Agent) and agent.thread_safe
        if thread_safe:
            cleanup.enter_context(one_blas_thread())
        may_use_threads = thread_safe and is_compiled(env)
        first_episodes = iter(range(0, episodes, batch.size))
        for first in first_episodes:
            step_seconds = loop.play(batch, first)
            if may_use_threads and step_seconds > _MIN_THREADED_STEP_SECONDS and not loop.watch:
                # The threads take all the remaining batches, which also ends this loop.
                remaining = list(first_episodes)
                list(in_threads(lambda later: loop.play(new_batch(), later), remaining))
        return loop.result(is_default_horizon=limit is None)


@dataclass
class _BatchLoop:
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

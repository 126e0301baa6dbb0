"""Monte Carlo evaluation of an agent, on episodes whose random draws are fixed in advance.

Episode k has its own seed for the env and its own random key for the agent. Every agent therefore
meets the same draws (the method of common random numbers), and no score depends on how episodes are
batched, or on which thread plays them.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from ...envs.inspection import discount_of, is_compiled, time_limit_of
from ...models.numerics.checks import require_count
from ...models.numerics.threads import in_threads, one_blas_thread
from ...models.tabular.validation import checked_discount
from ..base import Agent, require_fit
from .batch_loop import BatchLoop, Decisions
from .decision_log import DecisionLog
from .env_batches import (
    env_maker,
    make_temporary,
    open_env_batch,
    require_repeatable_maker,
)
from .external_policy import ExternalPolicy
from .scores import Evaluation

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
        discount, limit = discount_and_limit(env, discount, horizon)
        horizon = limit or DEFAULT_HORIZON
        agent = require_fit(agent, env)
        if make:
            require_repeatable_maker(agent, env, make, cleanup)

        size = min(episodes, getattr(agent, "batch_limit", Agent.batch_limit))
        new_batch = partial(open_env_batch, agent, env, make, size, horizon, cleanup)
        batch = new_batch()
        policy = agent if isinstance(agent, Agent) else ExternalPolicy(agent, env)
        loop = BatchLoop(policy, episodes, seed, discount, horizon, deterministic, watch, log)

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


def discount_and_limit(
    env: Any, discount: float | None, horizon: int | None
) -> tuple[float, int | None]:
    """Check `evaluate`'s `discount` and `horizon`, and take any that is None from the `env`.

    The second result is None if the env has no time limit either.
    """
    return (
        discount_of(env) if discount is None else checked_discount(discount),
        time_limit_of(env) if horizon is None else require_count("horizon", horizon),
    )

"""Playing the learner's episodes in one env, and cutting short those that would teach it little."""

from random import Random
from typing import Any

import gymnasium as gym

from ...envs.episode_loop import EpisodeLoop, TimeStep
from ...envs.model_env import ModelEnv
from ...envs.vector_env import ModelVectorEnv
from ...models.errors import UnsuitableError
from ...models.learning.episodes import Episodes
from ...models.numerics.arrays import Floats
from ...models.simulator import START
from ..evaluation.evaluate import DEFAULT_HORIZON
from ..task import Task
from . import tuning
from .behaviour_policy import BehaviourPolicy
from .continuous_exploration import ContinuousBehaviourPolicy
from .experience import NewSteps
from .imitation import Imitator
from .restarts import FULL_EPISODE_PERIOD


def single_env(env: Any) -> gym.Env[Any, Any]:
    """Return the `env` itself or, for one of our vector envs, a single env of the same world."""
    if type(env) is ModelVectorEnv:
        return ModelEnv(env.world)
    if not isinstance(env, gym.Env):
        raise UnsuitableError(
            "bayes-net learns in a single env, or in a beliefgym vector env with no wrapper."
        )
    return env


class DataCollector:
    """Plays episodes in one env. One that is under way when `play` stops goes on at the next call.

    Args:
        task: the spaces and the time limit.
        env: the env.
        seed: fixes the env's draws, and which steps explore.
        past: the episodes that were played before, if any.
    """

    def __init__(
        self, task: Task, env: gym.Env[Any, Any], seed: int, past: Episodes | None
    ) -> None:
        self._loop = EpisodeLoop(env, seed, task.horizon or DEFAULT_HORIZON)
        self._n_episodes = len(past.firsts) if past else 0
        self._random = Random(seed)
        self._imitator = None
        if isinstance(task.action_space, gym.spaces.Discrete):
            self._imitator = Imitator(int(task.discrete_actions().n), past, Random(seed + 1))
        self._new_steps = NewSteps(task)
        self._episode: list[tuple[Any, Floats, float]] = []

    def play(self, steps: int, behaviour: BehaviourPolicy | ContinuousBehaviourPolicy) -> None:
        """Take exactly so many `steps` with a `behaviour` policy."""
        if not self._loop.over:
            for action, row, _ in self._episode:
                behaviour.observe(action, row, is_new=False)

        def choose(last: TimeStep) -> Any:
            imitator = self._imitator
            if imitator and imitator.demonstration and isinstance(behaviour, BehaviourPolicy):
                return imitator.action(last.observation)
            rates = tuning.EXPLORATION_RATES
            explores = self._random.random() < rates[self._n_episodes % len(rates)]
            return behaviour.action(explores)

        for step in self._loop.play(choose, steps):
            if step.first:
                self._start_episode()
            self._new_steps.add(step)
            action = START if step.first else step.action
            row = step.observation[None]
            self._episode.append((action, row, step.reward))
            behaviour.observe(action, row, ended=step.terminated)
            is_absorbed = not step.first and behaviour.absorbed_steps >= tuning.ABSORBED_STEPS
            if is_absorbed and self._n_episodes % tuning.ABSORBING_CHECK_PERIOD:
                self._loop.abandon()
            is_long = len(self._episode) > behaviour.useful_length + 1
            if is_long and self._n_episodes % FULL_EPISODE_PERIOD:
                self._loop.abandon()

    def _start_episode(self) -> None:
        if self._imitator and self._episode:
            actions, rows, rewards = zip(*self._episode, strict=True)
            self._imitator.record(actions, rows, list(rewards))
            self._imitator.start_episode()
        self._episode = []
        self._n_episodes += 1

    def collect(self) -> Episodes | None:
        """Return what was played since the last call, if anything."""
        return self._new_steps.collect()

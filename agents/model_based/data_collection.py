"""Collecting episodes for the learner, with a behaviour policy that mixes its plan and exploration.

The behaviour policy is epsilon-greedy, except that an exploring action comes from the count-based
explorer and is not uniform, and that epsilon changes from one episode to the next.

Counts cannot lead the way along a corridor whose cells all look alike. So some episodes explore by
repeating a random action for a heavy-tailed number of steps (Dabney, Ostrovski and Barreto,
"Temporally-Extended epsilon-Greedy Exploration", 2021). A model with many hidden states knows its
corridors, so there the agent mostly makes trips instead; see `travel.py`.
"""

import math
from random import Random
from typing import Any

import gymnasium as gym
import numpy as np

from ...envs.episode_loop import EpisodeLoop, TimeStep
from ...envs.model_env import ModelEnv
from ...envs.vector_env import ModelVectorEnv
from ...models.errors import UnsuitableError
from ...models.gaussian.learned import StateSpaceModel
from ...models.learning.columns import codes_of
from ...models.learning.episodes import Episodes
from ...models.learning.family import LearningProblem
from ...models.learning.selection import LearnedModel
from ...models.learning.state_space.family import action_coding
from ...models.numerics.arrays import Floats, Ints
from ...models.numerics.codes import MISSING
from ...models.simulator import START
from ..base import State
from ..evaluation.evaluate import DEFAULT_HORIZON
from ..task import Task
from . import tuning
from .continuous_exploration import ContinuousBehaviourPolicy
from .exploration import CountExplorer, SituationKey
from .families import behaviour_of
from .imitation import Imitator
from .policy import LearnedPolicy
from .restarts import FULL_EPISODE_PERIOD, useful_episode_length
from .travel import Traveller


def single_env(env: Any) -> gym.Env[Any, Any]:
    """Return the `env` itself or, for one of our vector envs, a single env of the same world."""
    if type(env) is ModelVectorEnv:
        return ModelEnv(env.world)
    if not isinstance(env, gym.Env):
        raise UnsuitableError(
            "bayes-net learns in a single env, or in a beliefgym vector env with no wrapper."
        )
    return env


class BehaviourPolicy:
    """A plan and an explorer that follow the same episodes. Neither is shown a reward.

    Args:
        task: the spaces and the discount.
        past: the episodes so far.
        learned: their model. Before there is one, every action explores.
        seed: fixes the explorer's draws.

    Attributes:
        absorbed_steps: for how many steps it has been in a state that nothing has ever left.
        useful_length: the number of steps after which an episode had better restart.
    """

    def __init__(
        self, task: Task, past: Episodes | None, learned: LearnedModel | None, seed: int
    ) -> None:
        self._sensors = learned.sensors if learned else []
        self._behaviour = behaviour_of(learned) if learned else None
        self._policy = None
        situations = None
        if learned and past and self._behaviour:
            self._policy = LearnedPolicy.for_collection(task, learned)
            situations = self._behaviour.past_situations(learned, past, self._policy is not None)
        state_is_known = bool(self._behaviour and self._behaviour.state_is_known)
        n_actions = int(task.discrete_actions().n)
        self._n_actions = n_actions
        self._random = Random(seed)
        self._explorer = CountExplorer(situations, n_actions, state_is_known, self._random)
        self._n_episodes = len(past.firsts) if past else 0
        # Before any reward has been seen, every plan is as good as any other.
        self._has_goal = bool(past and past.rewards.any())
        self._repeats: list[int] = []
        self._traveller = None
        if self._policy and past:
            self._traveller = Traveller.for_model(self._policy.learned, past, self._random)
        self._agent_state: State = ()
        if self._policy:
            self._agent_state = self._policy.agent.initial_state(np.zeros(1, np.uint64))
        self._planned_action: Ints = np.zeros(1, np.int64)
        # A reactive plan has one answer for each observation, unless the time left matters.
        is_reactive = learned and self._behaviour and self._behaviour.is_reactive(learned)
        self._caches_actions = bool(is_reactive and task.discount < 1)
        self._cached_actions: dict[SituationKey, Ints] = {}
        self.absorbed_steps = 0
        self.useful_length = useful_episode_length(learned, past)
        self._situation: SituationKey = ()
        self._last_ending: tuple[SituationKey, int] | None = None

    def observe(self, action: int, row: Floats, ended: bool = False, is_new: bool = True) -> None:
        """Follow one step.

        Args:
            action: the action that was taken, or `START` at a reset.
            row: (1, columns): the observation that followed.
            ended: whether the step terminated the episode.
            is_new: false for a step that the explorer has already counted.
        """
        if ended:
            # For the explorer, an ending leads on to the start of the next episode.
            self._last_ending = self._situation, action
            return
        if action == START:
            self._n_episodes += is_new
            self._repeats = []
            if self._traveller:
                self._traveller.stop()
        situation = self._advance(action, row)
        cause = self._last_ending if action == START else (self._situation, action)
        if cause and is_new:
            self._explorer.update(*cause, situation)
        self._situation = situation
        self._last_ending = None
        is_absorbed = self._explorer.is_absorbing(situation)
        self.absorbed_steps = self.absorbed_steps + 1 if is_absorbed else 0

    def action(self, explores: bool) -> int:
        """Return the explorer's action if the step `explores`, and otherwise the plan's."""
        explores = explores or not (self._policy and self._has_goal)
        # A state that seems absorbing may be a long corridor, which only persistence would leave.
        periods = (tuning.PERSISTENT_EPISODE_PERIOD, tuning.ABSORBING_CHECK_PERIOD)
        is_seldom = self.absorbed_steps > 0 or self._traveller is not None
        is_persistent = self._n_episodes % periods[is_seldom] == 0
        if explores and is_persistent and not (self._repeats or self._explorer.has_frontier):
            duration = min(int(1 / (1 - self._random.random())), tuning.MAX_REPEATS)
            self._repeats = [self._random.randrange(self._n_actions)] * duration
        if self._repeats:
            return self._repeats.pop()
        if self._traveller:
            onward = self._traveller.action(self._situation[-1], explores)
            if onward is not None:
                return onward
        if explores or self._explorer.is_rare(self._situation):
            return self._explorer.action(self._situation)
        return int(self._planned_action[0])

    def _advance(self, action: int, row: Floats) -> SituationKey:
        """Update the plan's belief and its next action, and return the new situation."""
        policy = self._policy
        codes = codes_of(self._sensors, row)
        observed = tuple(codes[0].tolist())
        if observed in self._cached_actions:
            self._planned_action = self._cached_actions[observed]
        # A gap that the model cannot take leaves the plan as it was, until the next fit.
        elif policy and (policy.takes_gaps or MISSING not in observed):
            state = policy.agent.with_actions(self._agent_state, np.array([action]))
            starts = np.array([action == START])
            self._planned_action, self._agent_state = policy.act(codes, state, starts, row)
            if self._caches_actions:
                self._cached_actions[observed] = self._planned_action
        if self._behaviour is None:
            return observed
        agent = policy.agent if policy else None
        return observed + self._behaviour.inferred_state(agent, self._agent_state)


def behaviour_policy(
    task: Task,
    problem: LearningProblem,
    past: Episodes | None,
    learned: LearnedModel | None,
    seed: int,
) -> BehaviourPolicy | ContinuousBehaviourPolicy:
    """Return the behaviour policy that suits the actions and the model.

    Args:
        task, past, learned, seed: as for `BehaviourPolicy`.
        problem: describes the actions.
    """
    model = learned.model if learned and isinstance(learned.model, StateSpaceModel) else None
    if model is None and problem.action_bounds is None:
        return BehaviourPolicy(task, past, learned, seed)
    n_episodes = len(past.firsts) if past else 0
    return ContinuousBehaviourPolicy(action_coding(problem, None), model, n_episodes, seed)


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
        self._n_controls = sum(task.action_space.shape or ())
        self._n_episodes = len(past.firsts) if past else 0
        self._random = Random(seed)
        self._imitator = None
        if not self._n_controls:
            self._imitator = Imitator(int(task.discrete_actions().n), past, Random(seed + 1))
        self._new_rows: list[tuple[Any, Floats, float, bool]] = []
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
            if not math.isfinite(step.reward):
                raise ValueError(f"The env paid a reward of {step.reward}: rewards must be finite.")
            action = START if step.first else step.action
            row = step.observation[None]
            self._new_rows.append((action, row, step.reward, step.terminated))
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
        if not self._new_rows:
            return None
        rows, self._new_rows = self._new_rows, []
        return Episodes.played(rows, self._n_controls)

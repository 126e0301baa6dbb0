"""The behaviour policy, which mixes the learner's plan with exploration while it collects episodes.

It is epsilon-greedy, except that an exploring action comes from the count-based explorer and is not
uniform, and that epsilon changes from one episode to the next.

Counts cannot lead the way along a corridor whose cells all look alike. So some episodes explore by
repeating a random action for a heavy-tailed number of steps (Dabney, Ostrovski and Barreto,
"Temporally-Extended epsilon-Greedy Exploration", 2021). A model with many hidden states knows its
corridors, so there the agent mostly heads for chosen states instead; see `goal_exploration.py`.
"""

from random import Random

import numpy as np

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
from ..task import Task
from . import tuning
from .continuous_exploration import ContinuousBehaviourPolicy
from .exploration import CountExplorer, SituationKey
from .families import behaviour_of
from .goal_exploration import GoalExplorer
from .policy import LearnedPolicy
from .restarts import useful_episode_length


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
        self._count_explorer = CountExplorer(situations, n_actions, state_is_known, self._random)
        self._n_episodes = len(past.firsts) if past else 0
        # Before any reward has been seen, every plan is as good as any other.
        self._has_seen_reward = bool(past and past.rewards.any())
        self._repeats: list[int] = []
        self._goal_explorer = None
        if self._policy and past:
            self._goal_explorer = GoalExplorer.for_model(self._policy.learned, past, self._random)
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
            if self._goal_explorer:
                self._goal_explorer.stop()
        situation = self._advance(action, row)
        cause = self._last_ending if action == START else (self._situation, action)
        if cause and is_new:
            self._count_explorer.update(*cause, situation)
        self._situation = situation
        self._last_ending = None
        is_absorbed = self._count_explorer.is_absorbing(situation)
        self.absorbed_steps = self.absorbed_steps + 1 if is_absorbed else 0

    def action(self, explores: bool) -> int:
        """Return the explorer's action if the step `explores`, and otherwise the plan's."""
        explores = explores or not (self._policy and self._has_seen_reward)
        # Repeats are rarer where goals do their job, and in a state that seems absorbing. That may
        # still be a long corridor, which only repeats would leave.
        period = tuning.PERSISTENT_EPISODE_PERIOD
        if self.absorbed_steps > 0 or self._goal_explorer:
            period = tuning.ABSORBING_CHECK_PERIOD
        is_persistent = self._n_episodes % period == 0
        if explores and is_persistent and not (self._repeats or self._count_explorer.has_frontier):
            duration = min(int(1 / (1 - self._random.random())), tuning.MAX_REPEATS)
            self._repeats = [self._random.randrange(self._n_actions)] * duration
        if self._repeats:
            return self._repeats.pop()
        if self._goal_explorer:
            towards_goal = self._goal_explorer.action(self._situation[-1], explores)
            if towards_goal is not None:
                return towards_goal
        if explores or self._count_explorer.is_rare(self._situation):
            return self._count_explorer.action(self._situation)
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

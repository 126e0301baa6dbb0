"""A learned policy as an agent in the `CodedEnv`: it is shown rows, and returns action numbers."""

from typing import Any

import numpy as np

from ...envs.coding.observations import UNSEEN
from ...envs.world import Insight
from ...models.learning.columns import codes_of
from ...models.numerics.arrays import Array, Bools, Floats
from ...models.numerics.draws import Keys, uniforms
from ..base import Agent, State
from ..task import Task
from .families import behaviour_of
from .policy import LearnedPolicy


class PlanFollower(Agent):
    """Takes the plan's action, except where the state is a symbol that the model never saw.

    The model knows nothing of such a state, and a fixed action might never lead out of it, so the
    action there is random. A model with a hidden state goes by its belief.

    Args:
        task: the task in the coded env.
        policy: the model and its plan.
        has_symbols: whether any column is the symbol of an image or a text.
    """

    def __init__(self, task: Task, policy: LearnedPolicy, has_symbols: bool) -> None:
        super().__init__(task)
        self.policy = policy
        self.batch_limit = policy.agent.batch_limit
        self.thread_safe = policy.agent.thread_safe
        self._sensors = policy.learned.sensors
        self._state_is_known = behaviour_of(policy.learned).state_is_known
        self._unseen_codes = {
            place: len(sensor.labels) - 1
            for place, sensor in enumerate(self._sensors)
            if has_symbols and self._state_is_known and sensor.labels[-1] == UNSEEN
        }

    def can_read(self, rows: Floats) -> bool:
        """Return whether (B, K) `rows` are free of gaps that the model cannot take."""
        columns = [sensor.column for sensor in self._sensors]
        return self.policy.takes_gaps or not np.isnan(rows[:, columns]).any()

    def initial_state(self, keys: Keys) -> State:
        return self.policy.agent.initial_state(keys)

    def act(
        self, observations: Floats, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        codes = codes_of(self._sensors, observations)
        actions, state = self.policy.act(codes, state, starts, observations)
        for place, unseen in self._unseen_codes.items():
            if (is_unseen := codes[:, place] == unseen).any():
                keys = state[0]
                drawn = uniforms(keys) * len(self.policy.learned.model.action_names)
                actions = np.where(is_unseen, drawn.astype(np.int64), actions)
                state = self.policy.agent.with_actions(state, actions)
        return actions, state

    def with_actions(self, state: State, actions: Array) -> State:
        return self.policy.agent.with_actions(state, actions)

    def with_gaps(self, observations: Any) -> Any:
        return observations if self.policy.agent.has_filter_for_gaps else None

    def insight(self, state: State) -> Insight:
        """The belief is over the agent's own states, which are not those of the env's picture."""
        inner = self.policy.agent.insight(state)
        belief = None if self._state_is_known else inner.belief
        return Insight(action_values=inner.action_values, learned_belief=belief)

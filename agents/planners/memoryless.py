"""The `memoryless` agent, which acts on the latest observation alone."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from ...envs.inspection import visible_model
from ...envs.spaces.model_spaces import encode
from ...models.discrete import checked_indices, tables_of, unavailable_action
from ...models.numerics.arrays import Array, Bools, Ints
from ...models.numerics.draws import Keys
from ...models.solvers.memoryless import best_memoryless
from ..action_masks import required_mask
from ..base import Agent, State
from ..task import Task


class MemorylessAgent(Agent):
    """Looks its action up by the latest observation, in the best table that it could find.

    Args:
        task: the agent's task.
        table: an action for each observation, to use without searching.
    """

    thread_safe = True

    def __init__(self, task: Task, *, table: Ints | None = None) -> None:
        super().__init__(task)
        if table is None:
            model = tables_of(visible_model(task.env, task.name))
            table = best_memoryless(model, task.discount, task.horizon).table
        self.table = checked_indices("action", table, int(task.discrete_actions().n))
        space = task.observation_space
        n_observations = int(space.n) if isinstance(space, spaces.Discrete) else None
        if isinstance(space, spaces.MultiDiscrete):
            n_observations = math.prod(space.nvec)
        if self.table.shape != (n_observations,):
            raise ValueError(f"The table must have one action for each observation in {space}.")
        if (available := required_mask(task)) is not None:
            allowed = available[np.arange(len(self.table)), self.table]
            if not allowed.all():
                state = int(allowed.argmin())
                model = tables_of(visible_model(task.env, task.name))
                raise unavailable_action(model, state, self.table[state])

    def initial_state(self, keys: Keys) -> State:
        return (keys,)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        return self.table[encode(self.task.observation_space, observations)], state

    def with_actions(self, state: State, actions: Array) -> State:
        return state

    def to_content(self) -> dict[str, Any]:
        return {"table": self.table}

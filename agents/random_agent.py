"""The `random` agent, whose score shows what no skill earns."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ..envs.spaces.batching import stack
from ..envs.spaces.model_spaces import encode
from ..models.numerics.arrays import Array, Bools
from ..models.numerics.draws import Keys, derive_each, uniforms
from .action_masks import required_mask
from .base import Agent, State
from .task import Task


class RandomAgent(Agent):
    """Picks uniformly among the actions; in an MDP, among those that the state offers.

    Args:
        task: the agent's task.
    """

    acts_at_random = True
    batch_limit = 16_384
    thread_safe = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._available = required_mask(task)

    def initial_state(self, keys: Keys) -> State:
        return (keys,)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        (last_keys,) = state
        keys = derive_each(last_keys, 0)
        space = self.task.action_space
        if self._available is not None:
            # Draw a rank among the available actions, and find the action that has it.
            available = self._available[encode(self.task.observation_space, observations)]
            offered = available.cumsum(axis=1)
            ranks = (uniforms(keys) * offered[:, -1]).astype(np.int64)
            return (offered > ranks[:, None]).argmax(axis=1), (keys,)
        if isinstance(space, spaces.Discrete):
            return (uniforms(keys) * space.n).astype(np.int64) + space.start, (keys,)
        space = deepcopy(space)
        samples = []
        for key in keys.tolist():
            space.seed(key)
            samples.append(space.sample())
        return stack(space, samples), (keys,)

    def with_actions(self, state: State, actions: Array) -> State:
        return state

    def with_gaps(self, observations: Any) -> Any:
        return observations if self._available is None else None

    def to_content(self) -> dict[str, Any]:
        return {} if self._available is None else {"available": self._available}

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        agent = cls(task)
        if task.env is None:
            agent._available = content.get("available")
        return agent

"""The `random` agent, whose score shows what no skill earns."""

import math
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from ..envs.spaces.batching import stack
from ..envs.spaces.model_spaces import encode
from ..models.numerics.arrays import Array, Bools, Floats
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
        if self._available is not None:
            # Draw a rank among the available actions, and find the action that has it.
            available = self._available[encode(self.task.observation_space, observations)]
            offered = available.cumsum(axis=1)
            ranks = (uniforms(keys) * offered[:, -1]).astype(np.int64)
            return (offered > ranks[:, None]).argmax(axis=1), (keys,)
        return _sample(self.task.action_space, keys), (keys,)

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


def _sample(space: spaces.Space[Any], keys: Keys) -> Any:
    """Return a batch with one random action for each of the (N,) keys."""
    if isinstance(space, spaces.Discrete):
        return (uniforms(keys) * space.n).astype(np.int64) + space.start
    if isinstance(space, spaces.MultiDiscrete):
        ranks = (_uniform_arrays(keys, space.shape) * space.nvec).astype(space.dtype)
        return ranks + space.start
    if isinstance(space, spaces.Box) and space.is_bounded() and space.low.dtype.kind == "f":
        shares = _uniform_arrays(keys, space.shape)
        # Unlike high - low, a weighted mean cannot overflow. Its rounding can pass a bound.
        mean = (1 - shares) * space.low + shares * space.high
        return mean.clip(space.low, space.high).astype(space.dtype)
    # Gymnasium samples any other space, but seeding it for each action is far slower.
    space = deepcopy(space)
    samples = []
    for key in keys.tolist():
        space.seed(key)
        samples.append(space.sample())
    return stack(space, samples)


def _uniform_arrays(keys: Keys, shape: tuple[int, ...]) -> Floats:
    """Return (N, *shape) independent draws from [0, 1), an array for each of the (N,) keys."""
    # Child 0 of a key is the next step's key, so these begin at child 1.
    draws = [uniforms(derive_each(keys, 1 + entry)) for entry in range(math.prod(shape))]
    return np.stack(draws, axis=1).reshape(len(keys), *shape)

"""The floor of every comparison."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from ..envs.spaces import stack
from ..models.arrays import Array, Bools
from ..models.draws import Keys, derive_each, uniforms
from .base import Agent, State


class RandomAgent(Agent):
    """Picks each action uniformly."""

    acts_at_random = True
    batch_limit = 16_384
    thread_safe = True

    def initial_state(self, keys: Keys) -> State:
        return (keys,)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        keys, space = derive_each(state[0], 0), self.task.action_space
        if isinstance(space, spaces.Discrete):
            return (uniforms(keys) * space.n).astype(np.int64) + space.start, (keys,)
        space, samples = deepcopy(space), []
        for key in keys.tolist():
            space.seed(key)
            samples.append(space.sample())
        return stack(space, samples), (keys,)

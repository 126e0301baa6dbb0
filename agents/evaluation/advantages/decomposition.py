"""Adds up the noise and the costs of an evaluation's episodes, as the package describes."""

from typing import NamedTuple, Protocol

import numpy as np

from ....models.numerics.arrays import Floats
from ..decision_log import LoggedDecisions
from ..scores import Evaluation
from .mistakes import MistakeTally
from .values import ValueFunction

_MAX_EPISODES_TOGETHER = 512
_MAX_PROBABILITIES_TOGETHER = 1_000_000
"""The limits on the episodes that are valued together, and on their number times the states'."""


class Noise(NamedTuple):
    """K control variates for each of E episodes: parts of its return that have a mean of zero.

    Attributes:
        undiscounted: (E, K), for the plain sum of the rewards.
        discounted: (E, K), for the discounted return.
    """

    undiscounted: Floats
    discounted: Floats


class NoiseMeter(Protocol):
    """Finds the noise in one evaluation's episodes, from their decisions."""

    def add(self, decisions: LoggedDecisions) -> None:
        """Take in all the `decisions` of some episodes. Several threads may call this at once."""

    def noise(self, evaluation: Evaluation) -> Noise:
        """Return the noise of each of the `evaluation`'s episodes, once all have been added."""


class ReturnDecomposition:
    """A `NoiseMeter` for a model with tables. It gives the reward noise, then the value noise.

    Args:
        values: the value function.
        episodes: E, how many episodes the evaluation has.
        mistakes: is told of every decision, if it is given.

    Attributes:
        costs: (E,), the discounted sum of the costs of each episode's decisions.
    """

    def __init__(
        self, values: ValueFunction, episodes: int, mistakes: MistakeTally | None = None
    ) -> None:
        self._values = values
        self._mistakes = mistakes
        self.costs = np.zeros(episodes)
        # In each of these, column 0 is a plain sum over the steps and column 1 a discounted one.
        self._expected_rewards = np.zeros((episodes, 2))
        self._value_noise = np.full((episodes, 2), -values.start_value)

    def add(self, decisions: LoggedDecisions) -> None:
        discount = self._values.discount
        fitting = max(_MAX_PROBABILITIES_TOGETHER // self._values.model.n_states, 1)
        memory = None
        steps = []
        for logged in decisions.by_step(min(fitting, _MAX_EPISODES_TOGETHER)):
            valued, memory = self._values.value_step(logged, memory)
            step = int(logged.steps[0])
            weights = np.array([1, discount**step])
            # The value that was expected of this step was discounted once, as part of Q.
            arrival_weights = np.array([discount if step else 1, discount**step])
            expected_next = valued.action_values - valued.rewards
            self._value_noise[logged.episodes] += (
                valued.values[:, None] * arrival_weights - expected_next[:, None] * weights
            )
            self._expected_rewards[logged.episodes] += valued.rewards[:, None] * weights
            self.costs[logged.episodes] += discount**step * valued.costs
            if self._mistakes:
                steps.append((logged, valued))
        if self._mistakes:
            self._mistakes.add(steps)

    def noise(self, evaluation: Evaluation) -> Noise:
        returns = np.column_stack([evaluation.returns, evaluation.discounted_returns])
        noise = np.stack([returns - self._expected_rewards, self._value_noise], axis=-1)
        return Noise(noise[:, 0], noise[:, 1])

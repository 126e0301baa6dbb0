"""Prices each decision of a watched episode as `explain` does, and puts the result into words."""

from contextlib import ExitStack
from typing import Any

import gymnasium as gym
import numpy as np

from ...envs.rendering.picture import MistakeNote
from ...envs.rendering.style import number
from .advantages.values import ValueFunction
from .decision_log import LoggedDecisions
from .model_access import InnerEnvReader


class MistakeMarker:
    """Follows the episodes of one env, from before its first reset.

    Args:
        values: the solver's values for the env's model.
        env: the env. It is read for as long as it lives.
    """

    def __init__(self, values: ValueFunction, env: gym.Env[Any, Any]) -> None:
        self._values = values
        self._reader = InnerEnvReader([env], ExitStack())
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far."""
        self._memory: Any = None
        self._mistakes = 0
        self._cost = 0.0

    @property
    def summary(self) -> MistakeNote:
        """The count and the discounted cost of the episode's mistakes so far."""
        if not self._mistakes:
            return MistakeNote("No mistake so far", False)
        count = "1 mistake" if self._mistakes == 1 else f"{self._mistakes} mistakes"
        return MistakeNote(f"{count} so far, costing {number(self._cost)} discounted", False)

    def judge(self, step: int, action: int) -> MistakeNote:
        """Price a decision, before the env acts on it. Every decision must be given, in order.

        Args:
            step: how many steps the episode has had.
            action: the action that was chosen.

        Returns:
            What it costs and what is better if it is a mistake, and otherwise the `summary`.
        """
        episode, steps, actions = np.array([[0], [step], [action]])
        decisions = LoggedDecisions(episode, steps, *self._reader.read(), actions)
        valued, self._memory = self._values.value_step(decisions, self._memory)
        if not self._values.are_mistakes(decisions, valued)[0]:
            return self.summary
        cost = float(valued.costs[0])
        self._mistakes += 1
        self._cost += self._values.discount**step * cost
        names = self._values.model.action_names
        better = names[valued.best_actions[0]]
        return MistakeNote(
            f"Mistake: {names[action]} earns {number(cost)} less than {better}", True
        )

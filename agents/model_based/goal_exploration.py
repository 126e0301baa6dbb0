"""Goal-directed exploration, for a model with many hidden states.

Random steps stay near where they began, and soon leave the agent unsure of where it is. They show
little of how a large world is connected. So this explorer draws a *goal*, which is a state and an
action. It follows the model's shortest path to that state, and takes that action there. Most goals
are pairs that have seldom been tried. The others are past steps that paid unusually well: until the
model can tell that state from those that look like it, the plan may not think it worth the risk,
and would never gather the data that tells them apart.
"""

from random import Random
from typing import Self

import numpy as np

from ...models.discrete import tables_of
from ...models.learning.episodes import Episodes
from ...models.learning.hmm.family import HMMFamily
from ...models.learning.selection import LearnedModel
from ...models.numerics.arrays import Floats, Ints
from ...models.tabular.base import TabularModel

# These are round numbers, chosen on mit, hallway2 and an office floor.
_MIN_STATES = 16
"""In a smaller model, random steps reach every state."""
_NEW_GOAL_PROBABILITY = 0.25
"""The chance that an exploring step draws a goal. The others try actions near the last goal."""
_RARITY_EXPONENT = 0.5
"""A pair that was tried n times is chosen with odds of n to minus this power."""
_REWARD_GOAL_FRACTION = 1 / 3
"""The fraction of the goals that are a step that paid unusually well, if there is one."""
_USUAL_REWARD_QUANTILE = 0.95
"""A reward above this quantile is unusual."""
_PATH_DISCOUNT = 0.93
"""The discount of the value of reaching a goal."""
_PATH_SWEEPS = 50
"""The sweeps of value iteration, which is the most steps that a path to a goal can have."""
_MAX_STALLED_STEPS = 6
"""A goal is given up after so many steps in a row that came no nearer, as the model is wrong."""


class GoalExplorer:
    """Heads for one goal at a time, acting as if the most likely state were the true one.

    Args:
        model: a learned model.
        path: (N,): the states of its rows in the `past`.
        past: the episodes that it was fitted to.
        random: the source of its draws.
    """

    def __init__(self, model: TabularModel, path: Ints, past: Episodes, random: Random) -> None:
        self._random = random
        self._n_actions = model.n_actions
        self._values, self._actions = _shortest_paths(model)
        pairs = path[past.steps - 1] * model.n_actions + past.actions[past.steps]
        odds = _goal_odds(pairs, past.rewards[past.steps], model.n_states * model.n_actions)
        self._cumulative_odds = np.cumsum(odds).tolist()
        self._goal: tuple[int, int] | None = None
        self._best_value = 0.0
        self._stalled_steps = 0

    @classmethod
    def for_model(cls, learned: LearnedModel, past: Episodes, random: Random) -> Self | None:
        """Return an explorer, or None unless the `learned` model has many hidden states.

        The model must fit in tables. `past` and `random` are as for the class.
        """
        if learned.family is not HMMFamily:
            return None
        path = learned.warm_starts[HMMFamily.name]["path"]
        if path.max() + 1 < _MIN_STATES:
            return None
        return cls(tables_of(learned.model), path, past.take(slice(len(path))), random)

    def stop(self) -> None:
        """Give up the present goal, if any."""
        self._goal = None

    def action(self, state: int, explores: bool) -> int | None:
        """Return the next action towards the goal, or None if there is no goal.

        Args:
            state: the most likely state.
            explores: whether this step may draw a goal.
        """
        if self._goal is None:
            if not explores or self._random.random() >= _NEW_GOAL_PROBABILITY:
                return None
            pairs = range(len(self._cumulative_odds))
            (pair,) = self._random.choices(pairs, cum_weights=self._cumulative_odds)
            self._goal = divmod(pair, self._n_actions)
            self._best_value = 0.0
            self._stalled_steps = 0
        target, last_action = self._goal
        value = self._values[state, target]
        self._stalled_steps = 0 if value > self._best_value else self._stalled_steps + 1
        self._best_value = max(self._best_value, value)
        if state == target:
            self.stop()
            return last_action
        if value == 0 or self._stalled_steps > _MAX_STALLED_STEPS:
            self.stop()
            return None
        return int(self._actions[state, target])


def _shortest_paths(model: TabularModel) -> tuple[Floats, Ints]:
    """Solve, for every target at once, the MDP of a `model` in which only arriving pays.

    Returns:
        The values and the best actions, each (S, S) by state and target.
    """
    n_states = model.n_states
    values = np.eye(n_states)
    for _ in range(_PATH_SWEEPS):
        action_values = (model.transition_table @ values).reshape(n_states, -1, n_states)
        values = _PATH_DISCOUNT * action_values.max(axis=1)
        np.fill_diagonal(values, 1)
    return values, action_values.argmax(axis=1)


def _goal_odds(pairs: Ints, rewards: Floats, n_pairs: int) -> Floats:
    """Return the odds of each of `n_pairs`, given the `pairs` and `rewards` of the past steps."""
    odds = (np.bincount(pairs, minlength=n_pairs) + 1.0) ** -_RARITY_EXPONENT
    odds *= (1 - _REWARD_GOAL_FRACTION) / odds.sum()
    excess = np.maximum(rewards - np.quantile(rewards, _USUAL_REWARD_QUANTILE), 0)
    if excess.any():
        odds += _REWARD_GOAL_FRACTION * np.bincount(pairs, excess, n_pairs) / excess.sum()
    return np.asarray(odds)

"""The MDP whose state is the filter's mean, standardised so that the data have unit scale."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ....models.gaussian.learned import Outcomes, StateSpaceModel
from ....models.numerics.arrays import Array
from ....models.numerics.network import single

MAX_DISCOUNT = 0.995
"""A higher discount is lowered to this, so that values stay finite. It looks 200 steps ahead."""
_NOVELTY_DISCOUNT = 0.98
"""The discount when novelty is the reward. A round number."""
_BOX_MARGIN = 0.2
"""The model is trusted this many deviations beyond the data, since a goal may lie at their edge."""
_MAX_EXIT_CHANCE = 0.5
"""A step beyond that margin ends the episode, at the worst value, with up to this chance."""
_EXIT_DISTANCE = 0.5
"""That chance is reached at so many deviations beyond the margin."""
_EDGE_RISK = 3e-3
"""Where endings are failures, a step has this further chance of one for each unit of mean squared
distance from the data's centre. All safe states would otherwise have one value, and the value
network's small errors would steer the plan to the edge of safety."""
_MAX_EDGE_RISK = 0.5
"""That further chance is at most this, so that with the other it stays a probability."""
_MIN_SCALE = 1e-3
"""A dimension that varies less than this is not stretched to unit scale."""
_NEIGHBOURS = 4
"""Novelty is the distance to the last of so many nearest neighbours in the data."""
_NOVEL_QUANTILE = 0.98
"""The distance at which novelty is 1/2 is exceeded by only the rest of the data's own states."""


class Transitions(NamedTuple):
    """A step from each of B states. A state's value is `rewards + discounts * value(reached)`.

    Attributes:
        reached: (B, D).
        rewards: (B,), expected over whether the episode ends.
        discounts: (B,), the discount times the chance that it goes on.
    """

    reached: Array
    rewards: Array
    discounts: Array


class MeanMDP:
    """How the filter's mean moves, and what that pays.

    Args:
        model: a model with outcomes and coverage.
        discount: the discount to plan for.

    Attributes:
        discount: the discount that is used.
        centre, scale: (D,), by which the filter's means are standardised.
        visited: (N, D), standardised states from the data.
        low, high: (D,), the box within which the model is trusted.
        choices: (A, F), the features of the numbered actions; None if actions are real.
        n_features: F.
        worst, best: bounds on any value.
    """

    def __init__(self, model: StateSpaceModel, discount: float) -> None:
        assert model.coverage is not None
        assert model.outcomes is not None
        means, box, correction_root = model.coverage
        self.discount = min(discount, MAX_DISCOUNT)
        self.centre = single(means.mean(axis=0))
        self.scale = single(np.where(means.std(axis=0) > _MIN_SCALE, means.std(axis=0), 1))
        self._transition = model.transition.in_single_precision()
        reward, odds, ending_reward = model.outcomes
        self._outcomes = Outcomes(
            reward.in_single_precision(),
            odds,
            ending_reward and ending_reward.in_single_precision(),
        )
        self.visited = self.standardised(means)
        self.low = self.standardised(box[0]) - _BOX_MARGIN
        self.high = self.standardised(box[1]) + _BOX_MARGIN
        self.n_features = len(model.transition.weights) - model.state_size
        self.choices = None
        if model.action_bounds is None:
            self.choices = single(model.actions.features(np.arange(len(model.action_names))))
        self._correction_root = single(correction_root.T)
        assert reward.limits is not None
        extremes = reward.limits / (1 - self.discount)
        self._edge_risk = 0.0
        if ending_reward is not None:
            features = self.random_features(len(means), np.random.default_rng(0))
            usual = model.outcomes.predict(means, features, means)[0].mean() / (1 - self.discount)
            if np.max(np.asarray(ending_reward.limits)) < usual:
                self._edge_risk = _EDGE_RISK / model.state_size
            extremes = np.append(extremes, np.asarray(ending_reward.limits))
        self.worst = float(extremes.min())
        self.best = float(extremes.max())

    def standardised(self, means: Array) -> Array:
        """Return the MDP's states for the filter's (..., D) `means`."""
        return single((means - self.centre) / self.scale)

    def step(self, states: Array, features: Array, noise: Array | None = None) -> Transitions:
        """Take one step.

        Args:
            states, features: (B, D) and (B, F).
            noise: (B, D) standard normal draws, for the correction by the next reading. Without
                them, the reading is the one that was expected.
        """
        means = states * self.scale + self.centre
        after = self._transition(np.concatenate([means, features], axis=1))
        if noise is not None:
            after += noise @ self._correction_root
        rewards, chances, ending_rewards = self._outcomes.predict(means, features, after)
        after = (after - self.centre) / self.scale
        reached = np.minimum(np.maximum(after, self.low), self.high)
        beyond = np.einsum("bd->b", np.abs(after - reached))
        exits = _MAX_EXIT_CHANCE * np.minimum(beyond / _EXIT_DISTANCE, 1)
        if self._edge_risk:
            squares = np.einsum("bd,bd->b", reached, reached)
            exits += np.minimum(self._edge_risk * squares, _MAX_EDGE_RISK)
        return self._paid(reached, rewards, chances, ending_rewards, exits)

    def bonus(self, states: Array) -> Array | float:
        """Return a (B,) reward for being in (B, D) `states`, which no action can change."""
        return 0.0

    def random_features(self, count: int, rng: np.random.Generator) -> Array:
        """Return the (`count`, F) features of actions that are drawn uniformly by `rng`."""
        if self.choices is None:
            return single(rng.uniform(-1, 1, (count, self.n_features)))
        return np.asarray(rng.choice(self.choices, count))

    def _paid(
        self, reached: Array, rewards: Array, chances: Array, ending_rewards: Array, exits: Array
    ) -> Transitions:
        goes_on = 1 - chances
        rewards = (
            goes_on * (rewards + self.discount * self.worst * exits) + chances * ending_rewards
        )
        return Transitions(reached, rewards, self.discount * goes_on * (1 - exits))


class NoveltyMDP(MeanMDP):
    """The same dynamics, but the reward is for being where the model has little data.

    Novelty grows from 0 to 1 with the distance to the nearest neighbours in the data, much as in
    Liu and Abbeel (2021), "Behavior from the void", arXiv:2103.04551.

    Args:
        model: a model with outcomes and coverage.
    """

    def __init__(self, model: StateSpaceModel) -> None:
        super().__init__(model, _NOVELTY_DISCOUNT)
        self.worst = 0.0
        self.best = 1 / (1 - self.discount)
        self._tree = KDTree(self.visited)
        self._usual = float(np.quantile(self._distances(self.visited), _NOVEL_QUANTILE)) or 1.0

    def bonus(self, states: Array) -> Array:
        squares = np.square(self._distances(states) / self._usual)
        return single(squares / (1 + squares))

    def _distances(self, states: Array) -> Array:
        neighbours = min(_NEIGHBOURS, len(self.visited))
        # Any neighbour within twice the true distance will do, which is faster in many dimensions.
        return np.asarray(self._tree.query(states, [neighbours], eps=1)[0])[:, 0]

    def _paid(
        self, reached: Array, rewards: Array, chances: Array, ending_rewards: Array, exits: Array
    ) -> Transitions:
        return Transitions(reached, np.zeros_like(rewards), self.discount * (1 - chances))

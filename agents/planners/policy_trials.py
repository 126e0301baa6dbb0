"""Simulated episodes on which the planner `point-based` compares sets of alpha vectors.

The constants are round numbers, not tuned one by one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...models.filters.exact import ExactFilter
from ...models.numerics.arrays import Floats, Ints
from ...models.simulator import START
from ...models.solvers.mdp.planning import solve_for_planning
from ...models.solvers.pomdp.policy import POMDPPolicy
from ...models.tabular.base import TabularModel

# Policies are compared on as many simulated episodes as fit in this many belief entries in all,
# within the limits that follow.
_TRIAL_ENTRIES = 1e8
# The fewest episodes.
_MIN_TRIAL_EPISODES = 16
# The most episodes.
_MAX_TRIAL_EPISODES = 256
# An episode lasts this many effective horizons, after which the discount leaves under 2%.
_HORIZONS_PER_TRIAL = 4
# It lasts no more than this many steps.
_MAX_TRIAL_STEPS = 1000


class TrialScore(NamedTuple):
    """The means over simulated episodes of the discounted return and number of steps."""

    value: float
    steps: float


class PolicyTrials:
    """Simulates a model's episodes, which start alike for every policy.

    Args:
        model: a model with tables.
        discount: the discount factor.

    Attributes:
        values: (S,) the underlying MDP's optimal values.
        advantages: (S, A) its action values minus those, or 0 for an unavailable action.
    """

    def __init__(self, model: TabularModel, discount: float) -> None:
        self.model = model
        self.discount = discount
        action_values = solve_for_planning(model, discount).action_values
        self.values: Floats = action_values.max(axis=1)
        self.advantages = np.where(model.available_actions, action_values - self.values[:, None], 0)
        self._steps = int(
            _HORIZONS_PER_TRIAL / max(1 - discount, _HORIZONS_PER_TRIAL / _MAX_TRIAL_STEPS)
        )
        affordable = _TRIAL_ENTRIES / (self._steps * model.n_states)
        self._episodes = int(np.clip(affordable, _MIN_TRIAL_EPISODES, _MAX_TRIAL_EPISODES))

    def score(self, policy: POMDPPolicy) -> TrialScore:
        """Estimate a policy's return.

        The return has the same mean as the MDP's value at the start, plus the discounted sum of
        each step's expected advantage under the belief. That sum varies far less than the rewards'.

        Args:
            policy: the policy.

        Returns:
            Its score. An episode that is cut short earns nothing afterwards.
        """
        total = length = 0.0
        # An advantage counts on the MDP's value afterwards, which the last step must leave out.
        model = self.model
        at_last = np.where(model.available_actions, model.rewards - self.values[:, None], 0)
        for step, (weight, beliefs, actions) in enumerate(self._simulate(policy), 1):
            gains = beliefs @ (at_last if step == self._steps else self.advantages)
            total += weight * float(gains[np.arange(len(actions)), actions].sum())
            length += weight * len(actions)
        start_value = float(model.start @ self.values)
        return TrialScore(start_value + total / self._episodes, length / self._episodes)

    def are_long_enough(self, score: TrialScore) -> bool:
        """Tell whether little of a return was cut off.

        Args:
            score: a policy's score.

        Returns:
            Whether the discount, or the end of its episodes, came well before the last step.
        """
        longest = _MAX_TRIAL_STEPS / _HORIZONS_PER_TRIAL
        return 1 - self.discount >= 1 / longest or score.steps < longest

    def sample_beliefs(self, policy: POMDPPolicy, rate: float) -> Floats:
        """Sample a policy's beliefs, in proportion to their discounted visits.

        Args:
            policy: the policy.
            rate: how many beliefs to expect from a step with no discount, at which every episode
                still goes on. It is raised to 1, and cannot exceed the number of episodes.

        Returns:
            (n, S) beliefs, at least one.
        """
        rng = np.random.default_rng(1)
        share = max(rate, 1) / self._episodes
        # Rounding the counts' running total up takes at least one belief from the first step.
        sample, expected, taken = [], 0.0, 0
        for weight, beliefs, _ in self._simulate(policy):
            expected += weight * share * len(beliefs)
            sample.append(beliefs[rng.permutation(len(beliefs))[: int(np.ceil(expected)) - taken]])
            taken += len(sample[-1])
        return np.concatenate(sample)

    def _simulate(self, policy: POMDPPolicy) -> Iterator[tuple[float, Floats, Ints]]:
        """Yield each step's discount, and the beliefs and actions of the episodes that go on."""
        model = self.model
        rng = np.random.default_rng(0)
        exact = ExactFilter(model)
        states, observations = model.sample_start(self._episodes, rng)
        beliefs = np.zeros((self._episodes, model.n_states))
        actions = np.full(self._episodes, START)
        for step in range(self._steps):
            ended = np.zeros(len(actions), bool)
            beliefs, _ = exact.condition(beliefs, actions, observations, ended)
            actions = policy.action_values(beliefs).argmax(axis=1)
            yield self.discount**step, beliefs, actions
            for action in np.unique(actions):
                taken = actions == action
                states[taken], observations[taken], *_ = model.sample_step(
                    states[taken], action, rng
                )
            going = ~model.terminal[states]
            if not going.any():
                break
            states = states[going]
            observations = observations[going]
            actions = actions[going]
            beliefs = beliefs[going]

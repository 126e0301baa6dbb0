"""The expected return of a policy: a simulation in the model, corrected by the model's errors.

Let V be the policy's value function in the model. The model's *Bellman error* at a logged step is
the real reward plus the discounted V of the real next belief, less what the model expected of that
sum. By the simulation lemma,

    true return = return in the model + the discounted sum of the mean errors at the policy's steps.

The logged steps are weighted to stand in for the policy's, which estimates that sum. The result is
doubly robust: it is right if either the model or the weights are. The noise in the weighted errors
is the uncertainty of the model in just the direction that matters to this policy.

Reference: Kallus and Uehara (2019), "Double reinforcement learning for efficient off-policy
evaluation in Markov decision processes", arXiv:1908.08526.
"""

from typing import NamedTuple

import numpy as np

from ....models.filters.interface import Evidence
from ....models.numerics.arrays import Array, Floats
from ....models.simulator import START
from .estimate import Estimate, degrees_of_freedom
from .linear_values import LinearValues
from .logged_value import MIN_CLUSTERS
from .persistence import heaviest_long_stay, stay_lengths
from .replay import NO_NEXT_ROW, Replay, random_keys
from .simulation import Rollouts, Simulation, drawn_states, stepped
from .support import Pairs, places_of

# These are round numbers, chosen on the worlds of benchmarks/log_values.py, at other seeds.
_EXPLORING_SHARE = 0.3
"""Episodes from logged beliefs add this share of steps, so that V is known there too."""
_EXPLORING_LENGTH = 8
"""Each such start is followed for so many steps."""
_EXPECTATION_STEPS = 200_000
"""About so many steps of the model are drawn to find what it expected at the logged steps."""
_DRAWS = (2, 8)
"""The fewest and the most of those for each logged step."""
_PSEUDO_ERRORS = 1.0
"""A few steps may all turn out alike by chance. So each situation and action is taken to have had
so many more errors, of the size that is usual over the whole log."""
_CLEAR_CORRECTION = 2.0
"""A correction of so many standard errors counts by half in the estimate."""
_UNCORRECTED_SHARE = 0.5
"""The error that the correction leaves is taken to be about this share of the correction."""


class BellmanErrors(NamedTuple):
    """The errors of a model at n logged steps.

    Attributes:
        errors: (n,).
        variances: (n,): those that they would have if the model were right.
        weights: (n,): the discounted number of the policy's steps for which each stands.
        unseen_variance: as in `Reweighting`.
    """

    errors: Floats
    variances: Floats
    weights: Floats
    unseen_variance: float

    @property
    def correction(self) -> float:
        """What must be added to the return in the model."""
        return float(self.weights @ self.errors)


class PolicyValue:
    """A policy's episodes in its model, against which logged steps can be checked.

    Args:
        simulation: the policy and the model.
        replay: the log to which the model was fitted.
        horizon: the most steps that count.
        n_steps: about how many steps to simulate.

    Attributes:
        rollouts: the simulated episodes.
        pairs: their m steps.
        visits: (m,): the discounted number of steps in an episode for which each stands.
        limits: (2,): the lowest and highest return that the logged and simulated rewards allow.
    """

    def __init__(self, simulation: Simulation, replay: Replay, horizon: int, n_steps: int) -> None:
        self._simulation = simulation
        self._replay = replay
        self._discount = discount = simulation.agent.task.discount
        self.rollouts = rollouts = simulation.from_the_start(horizon, n_steps)
        self.pairs = Pairs(rollouts.points[rollouts.steps.rows], rollouts.steps.actions)
        self.visits = discount**rollouts.times / (rollouts.episodes.max() + 1)

        n_starts = max(int(_EXPLORING_SHARE * n_steps / _EXPLORING_LENGTH), 1)
        rows = simulation.rng.choice(replay.steps.rows, n_starts)
        every = Rollouts.joined(
            [rollouts, simulation.from_the_log(replay, rows, _EXPLORING_LENGTH)]
        )
        features = simulation.support.features(every.points)
        values = LinearValues(features, every.steps, discount)
        # V depends on the steps that are left. One V serves them all: the mean over the visits.
        shares = np.bincount(rollouts.times, self.visits, horizon) / self.visits.sum()
        self._mean_later = self._at_start = np.zeros(features.shape[1])
        for share, now in zip(shares[::-1], values.coefficients(horizon), strict=True):
            self._mean_later = self._mean_later + share * self._at_start
            self._at_start = now
        # A regression may overshoot, but no return lies outside these limits.
        rewards = np.concatenate([every.steps.rewards, replay.steps.rewards, [0]])
        self.limits = np.array([rewards.min(), rewards.max()]) * np.sum(
            discount ** np.arange(horizon)
        )

    def bellman_errors(self, replay: Replay) -> BellmanErrors:
        """Compare the model with the steps of a `replay`, which its own filter must have made."""
        model, _, support, _ = self._simulation
        steps = replay.steps
        points = support.locate(model, replay.beliefs)
        n_draws = int(np.clip(_EXPECTATION_STEPS // len(steps.rows), *_DRAWS))
        rewards, later, goes_on = np.stack([self._drawn(replay) for _ in range(n_draws)], axis=1)
        expected = rewards + self._discount * later

        reached = np.append(self._values(points, self._mean_later), 0)[steps.next_rows]
        # Where the log does not show what followed, the model's guess stands in for it.
        guessed = later.sum(axis=0) / np.maximum(goes_on.sum(axis=0), 1)
        reached = np.where(steps.next_rows == steps.rows, guessed, reached)
        errors = steps.rewards + self._discount * reached - expected.mean(axis=0)
        variances = expected.var(axis=0, ddof=1) * (1 + 1 / n_draws)
        logged = Pairs(points[steps.rows], steps.actions)
        reweighting = support.reweighting(logged, errors, self.pairs, self.visits)
        return BellmanErrors(errors, variances, *reweighting)

    def estimate(self) -> Estimate:
        """Estimate the return from the log to which the model was fitted.

        That flatters a policy which was chosen by the same log. `learner.py` corrects for it.
        """
        model, _, support, _ = self._simulation
        replay, rollouts = self._replay, self.rollouts
        steps = replay.steps
        points = support.locate(model, replay.beliefs)

        # The model may be wrong about the start too, so its starts are exchanged for the log's.
        is_first = rollouts.times == 0
        simulated_starts = self._values(self.pairs.points[is_first], self._at_start)
        logged_starts = self._values(points[replay.episodes.firsts], self._at_start)
        gains = rollouts.returns(self._discount) - simulated_starts
        variance = gains.var(ddof=1) / len(gains)
        variance += max(simulated_starts.var(), logged_starts.var()) / len(logged_starts)

        found = self.bellman_errors(replay)
        clusters = replay.clusters(MIN_CLUSTERS)
        by_cluster = np.bincount(clusters, found.weights * found.errors).astype(float)
        squares = found.weights**2
        variance += max(by_cluster @ by_cluster, squares @ found.variances) + found.unseen_variance
        counts = support.counts(Pairs(points[steps.rows], steps.actions))
        variance += _PSEUDO_ERRORS * np.mean(found.errors**2) * np.sum(squares / counts)
        # A model that needs much correcting also gives wrong weights and a wrong V.
        variance += (_UNCORRECTED_SHARE * found.correction) ** 2
        mean = gains.mean() + logged_starts.mean() + found.correction
        estimate = Estimate.of(mean, variance, min(degrees_of_freedom(by_cluster), len(gains) - 1))
        # The model alone is more precise if it is right. So the estimate, though not its interval,
        # takes only as much of the correction as stands out from the noise.
        noise = _CLEAR_CORRECTION**2 * (squares @ found.variances)
        if noise:
            mean -= found.correction * noise / (noise + found.correction**2)

        # A step with no evidence at all could be as wrong as the best and the worst are apart.
        blind_visits = self.visits @ np.maximum(1 - support.counts(self.pairs), 0)
        values = self._values(points[steps.rows], self._mean_later)
        if NO_NEXT_ROW in steps.next_rows:
            values = np.append(values, 0)
        span = float(np.ptp(steps.rewards) + np.ptp(values))
        allowance = float(blind_visits) * span
        low = estimate.low - allowance - self._unseen_failures(points) * span
        return Estimate(float(mean), low, estimate.high + allowance)

    def _unseen_failures(self, points: Array) -> float:
        """Return how often in an episode a long stay may go wrong in a way that the log missed.

        A hidden state may get worse as it lasts, so only the logged steps that came as late in a
        stay vouch for the policy's. The next such step could have been a failure.

        Args:
            points: those of the log's rows.
        """
        model = self._simulation.model
        replay = self._replay
        logged_places = places_of(model, points[replay.steps.rows])
        places = places_of(model, self.pairs.points)
        if logged_places is None or places is None or points.ndim == 1:
            return 0.0
        n_actions = len(model.action_names)
        cells = logged_places * n_actions + replay.steps.actions
        is_first = replay.episodes.actions[replay.steps.rows] == START
        logged = np.array([cells, stay_lengths(cells, is_first)])
        order = np.argsort(self.rollouts.episodes, kind="stable")
        cells = (places * n_actions + self.pairs.actions)[order]
        wanted = np.array([cells, stay_lengths(cells, self.rollouts.times[order] == 0)])
        return min(heaviest_long_stay(logged, wanted, self.visits[order]), 1)

    def _values(self, points: Array, coefficients: Floats) -> Floats:
        """Return the values of some `points`, under the function with these `coefficients`."""
        values = self._simulation.support.features(points) @ coefficients
        return np.asarray(values.clip(*self.limits))

    def _drawn(self, replay: Replay) -> Floats:
        """Take each logged action in the model, from a state that is drawn from the belief.

        Returns:
            (3, n): the reward, V of the belief that follows, and 1 if the episode goes on.
        """
        model, agent, support, rng = self._simulation
        beliefs = replay.beliefs[replay.steps.rows]
        step = stepped(model, drawn_states(beliefs, rng), replay.steps.actions, rng)
        rows = np.flatnonzero(~step.terminated)
        later = np.zeros(len(step.rewards))
        if len(rows):
            actions, observations = replay.steps.actions[rows], step.observations[rows]
            keys = random_keys(len(rows), rng)
            evidence = Evidence(np.zeros(len(rows), bool), actions, observations, keys)
            beliefs, _ = agent.filter.update_batch(beliefs[rows], evidence)
            later[rows] = self._values(support.locate(model, beliefs), self._mean_later)
        return np.array([step.rewards, later, ~step.terminated])

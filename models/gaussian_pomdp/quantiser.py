"""Observations in a few bins, for the planners that need a table of them.

A planner cares only for what an observation says about the state. So observations are drawn from
every state, each is replaced by its likelihoods, scaled to sum to 1, and those vectors are
clustered by k-means. The distance is Hellinger's: that between their square roots. A channel that
says nothing therefore costs no bin, and a rare state gets as many as a common one.

The bins only serve the planner to foresee what it will learn. The filter uses the real readings.
"""

import numpy as np
import scipy  # Its slow `cluster` is imported only if it is used.

from ..numerics.arrays import Floats, Ints
from .sensors import Sensors

# These are round numbers.
_BINS_PER_STATE = 8
"""The bins for each state, up to `_MAX_BINS` in all."""
_MAX_BINS = 64
"""The solver's work grows with the bins. A model with more states than this gets one for each."""
_DRAWS = 16_000
"""The observations that estimate the table, shared equally among the states."""
_CLUSTERED_DRAWS = 2000
"""How many of them place the bins."""
_MIN_BIN_PROBABILITY = 1e-5
"""A smaller probability becomes 0, which keeps planning sparse."""


def observation_table(sensors: Sensors, action: int, states: Ints) -> Floats:
    """Bin the observations that follow one action. The result is the same on every call.

    Args:
        sensors: the model's sensors.
        action: the action, or `START`.
        states: those that do not end the episode. The others always show bin 0.

    Returns:
        (S, O): the probability of each bin in each state. Some bins may be unused.
    """
    rng = np.random.default_rng(0)
    drawn = rng.permutation(np.repeat(states, _DRAWS // len(states) + 1))
    observations = sensors.sample(drawn, action, rng)
    likelihoods, _ = sensors.likelihoods(np.full(len(drawn), action), observations)
    shares = likelihoods[:, states] / likelihoods[:, states].sum(axis=1, keepdims=True)
    points = np.sqrt(shares)
    n_bins = max(min(_BINS_PER_STATE * len(states), _MAX_BINS), len(states))
    sample = points[:_CLUSTERED_DRAWS]
    centres, _ = scipy.cluster.vq.kmeans(sample, _far_apart(sample, n_bins), thresh=1e-4)

    # The draws come from an equal mixture of the states, so a state's share of a draw is its
    # importance weight. That resolves far smaller probabilities than counting its own draws would.
    totals = np.zeros((n_bins, len(states)))
    np.add.at(totals, scipy.cluster.vq.vq(points, centres)[0], shares)
    totals[totals < _MIN_BIN_PROBABILITY * totals.sum(axis=0)] = 0
    table = np.zeros((likelihoods.shape[1], n_bins))
    table[:, 0] = 1
    table[states] = (totals / totals.sum(axis=0)).T
    return table


def _far_apart(points: Floats, count: int) -> Floats:
    """Choose `count` of the (N, S) `points`, each the farthest from those before it."""
    chosen = [0]
    distances = np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, np.square(points - points[chosen[-1]]).sum(axis=1))
        chosen.append(int(distances.argmax()))
    return points[chosen]

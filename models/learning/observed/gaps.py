"""Missing readings, in a model whose state is the observation.

Such a model is fitted to the complete steps only. Its score must still cover the other steps, or it
could not be compared with that of a model which explains them all.
"""

import numpy as np

from ...numerics.arrays import Ints
from ...numerics.codes import MISSING
from ..coded import CodedEpisodes
from ..dirichlet import log_marginal_of_pairs
from ..episodes import Episodes


def complete_starts(episodes: Episodes) -> Ints:
    """Return the (n, K) first observations of the coded `episodes` that have no gap.

    If there is none, the observation before the first complete step stands in for them.
    """
    firsts = episodes.readings[episodes.firsts]
    firsts = firsts[(firsts != MISSING).all(axis=1)]
    return firsts if len(firsts) else episodes.readings[episodes.complete_steps()[:1] - 1]


def incomplete_steps_score(data: CodedEpisodes) -> float:
    """Return the score of the incomplete steps in `data`, as predicted from the action alone."""
    episodes = data.episodes
    rows = np.setdiff1d(episodes.steps, episodes.complete_steps())
    total = log_marginal_of_pairs(episodes.actions[rows], data.outcomes[rows])
    for column in data.readings.T:
        shown = rows[column[rows] != MISSING]
        total += log_marginal_of_pairs(episodes.actions[shown], column[shown])
    return total

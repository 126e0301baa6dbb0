"""The number of steps over which a log's returns are counted, unless the user gives it."""

import numpy as np

from ....models.learning.episodes import Episodes
from ...evaluation.evaluate import DEFAULT_HORIZON
from ...task import Task

MAX_VALUED_STEPS = 100_000
"""The limit on the horizon. A policy is valued by simulating whole episodes."""


def usual_length(episodes: Episodes, task: Task, is_shuffled: bool) -> int:
    """Return how long the record of an episode usually runs, if the episode does not terminate.

    That is the median length at which records are truncated. An episode that terminates shows only
    that its record could have run longer, so the median is Kaplan and Meier's.

    Args:
        episodes: the log.
        task: may have a time limit.
        is_shuffled: whether the log holds separate transitions, whose lengths mean nothing.

    Returns:
        That median. If too few records are truncated to have one, it is the time limit, or else the
        longest episode, so that every logged reward counts.
    """
    if is_shuffled:
        return min(task.horizon or DEFAULT_HORIZON, MAX_VALUED_STEPS)
    lasts = np.append(episodes.firsts[1:], len(episodes.actions)) - 1
    lengths = lasts - episodes.firsts
    truncated = np.bincount(lengths, ~episodes.ended[lasts])[1:]
    running = np.cumsum(np.bincount(lengths)[:0:-1])[::-1]
    (past_half,) = np.nonzero(np.cumprod(1 - truncated / running) < 0.5)
    length = past_half[0] + 1 if len(past_half) else task.horizon or lengths.max()
    return min(int(length), MAX_VALUED_STEPS)

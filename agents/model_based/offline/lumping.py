"""Whether a model may lump different hidden states together, unnoticed by the log.

The doubly robust estimate assumes that the belief sums up the history. A model that lumps states
can meet that assumption on the log's histories, and fail on the policy's. After four steps east, it
may promise that each further step could reach the goal, when in truth the agent stands at a wall.
A log of random actions seldom goes east five times, so its errors do not show this, and the policy
stays at the wall for ever. Only logged steps that follow the policy for long can rule that out.
"""

from collections.abc import Sequence

import numpy as np

from ....models.learning.selection import LearnedModel
from ....models.numerics.arrays import Array
from .fitting import size_of
from .persistence import stay_lengths
from .replay import Replay, times_of

# These are round numbers, and were not tuned.
_RUN_LENGTH = 10
"""A log tests the policy's histories where it takes the policy's action so many times in a row."""
_MIN_RUNS = 10
"""It needs so many such runs, which do not overlap."""


def is_unsettled(models: Sequence[LearnedModel]) -> bool:
    """Whether `models` of parts of one log disagree on the number of hidden states."""
    return len({n_states for _, n_states in map(size_of, models)}) > 1


def follows_policy(replay: Replay, advised: Array) -> bool:
    """Whether a log often takes a policy's actions for many steps in a row, or a whole episode.

    Args:
        replay: the log.
        advised: (n,): the policy's numbered actions at its first n steps.
    """
    count = len(advised)
    agrees = advised == replay.steps.actions[:count]
    times = times_of(replay.episodes)[replay.steps.rows]
    is_last = np.append(times[1:] == 0, True)[:count]
    lengths = stay_lengths(agrees.astype(np.int64), times[:count] == 0)
    ends_run = (lengths % _RUN_LENGTH == 0) | (is_last & (lengths == times[:count] + 1))
    return bool(np.count_nonzero(agrees & ends_run) >= _MIN_RUNS)


def stuck_return(replay: Replay, discount: float, horizon: int) -> float:
    """Return what a policy earns if it is stuck repeating a log's least rewarding action.

    Args:
        replay: the log, whose actions are numbered.
        discount: the discount factor.
        horizon: the number of steps.
    """
    actions = np.unique(replay.steps.actions, return_inverse=True)[1]
    rewards = np.bincount(actions, replay.steps.rewards) / np.bincount(actions)
    return float(rewards.min() * np.sum(discount ** np.arange(horizon)))

"""The rows of a log as arrays of numbers."""

from typing import NamedTuple

import numpy as np

from ....models.numerics.arrays import Bools, Floats, Ints
from ....models.numerics.codes import MISSING


class LogSteps(NamedTuple):
    """The N rows of a log as numbers, with K observation columns.

    Attributes:
        observations: (N, K): what was observed before the action, with NaN for a gap.
        next_observations: (N, K): what was observed after it, with NaN where the row does not say.
        actions: (N,), from 0; `MISSING` in a row that holds only an episode's last observation.
        rewards, terminated, truncated: (N,): what came of the action.
        states: (N,): the hidden state, or `MISSING`.
    """

    observations: Floats
    next_observations: Floats
    actions: Ints
    rewards: Floats
    terminated: Bools
    truncated: Bools
    states: Ints

    @property
    def has_action(self) -> Bools:
        """(N,): whether the row has an action."""
        return np.asarray(self.actions != MISSING)

    @property
    def stated_columns(self) -> Bools:
        """(K,): whether the log states the next values of each observation column."""
        return np.asarray(~np.isnan(self.next_observations).all(axis=0))

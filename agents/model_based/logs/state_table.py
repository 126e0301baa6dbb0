"""A row for each state of a log's model: what it is like, and what the log and the policy do there.

Shapes use V for the states that are counted, and A for the actions.
"""

from functools import cached_property

import numpy as np
import pandas as pd

from ....models.discrete import FiniteModel
from ....models.learning.columns import unused_name
from ....models.numerics.arrays import Array, Floats, Ints
from ....models.numerics.codes import MISSING
from ..agent import BayesNetAgent
from .row_beliefs import filtered, state_names
from .state_counts import Amounts, Categories, StateCounts

_MAX_FILTERED_ROWS = 20_000
"""The rows among which the agent's surest moments are sought. It is a round number."""
_SUREST_SHARE = 0.1
"""A state's advice is that on this share of its steps: those on which the agent was surest."""
_OWN_COLUMNS = ("share", "reward", "lasts", "logged", "advised")
"""The table's columns after the readings."""


class StateTable:
    """Describes the numbered states of an agent that has learned from a log.

    Args:
        agent: the agent.
        rows: (N,), rows of its episodes at which a logged action was chosen.
        advice: (N,), what the agent would have chosen there, after the logged history.

    Attributes:
        counts: what the log shows in each state.
        names: the name of each of the V states.
        readings: by the log's name for each column, what it shows in each state.
        action_names: the name of each action.
    """

    def __init__(self, agent: BayesNetAgent, rows: Ints, advice: Array) -> None:
        model = agent.model
        assert isinstance(model, FiniteModel)
        assert agent.episodes is not None
        self._policy = agent.policy
        self._episodes = agent.episodes
        self.counts = StateCounts(agent.policy.learned, agent.episodes, agent.columns)
        self.names = state_names(model, self.counts.states)
        self.readings = dict(zip(agent.log_names.observations, self.counts.readings, strict=True))
        self.action_names = model.action_names
        is_counted = self.counts.path[rows] != MISSING
        self._rows = rows[is_counted]
        self._advice = advice[is_counted]

    @cached_property
    def advised(self) -> list[str | None]:
        """For each state, the action that the agent advises when it is surest of being there.

        At most steps it is less sure, and may then act otherwise: it may look before it leaps.
        """
        steps = pd.DataFrame({"state": self.counts.path[self._rows], "action": self._advice})
        steps["sureness"] = self._sureness()[self._rows]
        least = steps.groupby("state").sureness.transform("quantile", 1 - _SUREST_SHARE)
        surest = steps[steps.sureness >= least].groupby("state").action
        actions = surest.agg(lambda each: int(np.bincount(each).argmax())).to_dict()
        return [
            self.action_names[actions[state]] if state in actions else None
            for state in range(len(self.names))
        ]

    def _sureness(self) -> Floats:
        """For each row, the agent's belief in the state that it is counted in; 0 if not found."""
        sureness = np.zeros(len(self.counts.path))
        if self.counts.is_hidden:
            states = self.counts.states[self.counts.path]
            for rows, beliefs in filtered(
                self._policy, self._episodes.take(slice(_MAX_FILTERED_ROWS))
            ):
                sureness[rows] = beliefs.probability_of(states[rows])
        return sureness

    def to_frame(self) -> pd.DataFrame:
        """Return the table that `LogFit.state_table` describes."""
        counts = self.counts
        columns: dict[str, object] = {}
        for name, reading in self.readings.items():
            columns[unused_name(name, [*_OWN_COLUMNS, *columns])] = _typical(reading)
        logged = [self.action_names[row.argmax()] if row.any() else None for row in counts.actions]
        own = (counts.shares, counts.mean_rewards, counts.durations, logged, self.advised)
        columns |= zip(_OWN_COLUMNS, own, strict=True)
        return pd.DataFrame(columns, index=pd.Index(self.names, name="state"))

    def commonest(self, count: int) -> Ints:
        """Return the places of the `count` states with the most steps, in the table's order."""
        return np.sort(np.argsort(-self.counts.visits, kind="stable")[:count])


def _typical(reading: Amounts | Categories) -> Floats | list[str | int | None]:
    """Return each state's median of a `reading` or, if that is a category, its commonest value."""
    if isinstance(reading, Amounts):
        return reading.typical
    return [reading.values[row.argmax()] if row.any() else None for row in reading.shares]

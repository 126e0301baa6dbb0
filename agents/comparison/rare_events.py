"""How much one chance event can change an episode's return, read off a world's model.

A sample of episodes cannot show a loss that is too rare to have happened in it. The model can, so
the intervals in `statistics.py` make room for an unseen event of this size.
"""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...models.discrete import DiscreteModel
from ...models.numerics.arrays import Floats
from ...models.tabular.base import TabularModel
from ...models.tabular.pomdp import POMDP
from ..evaluation.decision_log import LoggedDecisions

# The first three constants keep the computation to about a second. They are round numbers.
_MAX_STATE_ACTION_PAIRS = 2e5
"""A larger model is not tabulated."""

_MAX_ENTRIES_READ = 3e8
"""The most entries of the transition table that value iteration may read, over all its sweeps."""

_MIN_ENTRIES_PER_SWEEP = 5000
"""NumPy's overhead makes a sweep of a tiny model cost as much as reading this many entries."""

_EFFECTIVE_HORIZONS = 14
"""After 14 / (1 - discount) steps, a reward weighs under exp(-14), or about a millionth."""

_ENOUGH_VISITS = 30
"""A t interval can be trusted with an event that this many episodes met. It is a rule of thumb."""

_PROHIBITIVE_COST = 1e5
"""An action that costs this many event sizes, such as a reward of -1e9, stands for a ban."""


class ReturnRisks(NamedTuple):
    """How much of a return one chance event, or one mistake, can decide.

    Attributes:
        event_size: see `largest_event_size`.
        mistake_costs: (S, A), what each action costs beside the best, if the state is known and
            later play is optimal. It is 0 for an action that is not available.
    """

    event_size: float
    mistake_costs: Floats


def largest_event_size(model: DiscreteModel, discount: float, horizon: int) -> float | None:
    """Find the most that one chance event can change the return, with optimal play after it.

    It is the largest spread of reward plus discounted next value among the outcomes that the agent
    cannot choose between: those of one state and action or, where the state is hidden, those of one
    action. It is at least the spread of the states' values, which are those of the underlying MDP.

    Args:
        model: the world's model.
        discount: the discount of the return, which is 1 for the plain sum of rewards.
        horizon: the most steps in an episode.

    Returns:
        The event size, which is 0 only if every episode has the same return whatever the agent
        does; or None if the model is too large.
    """
    risks = return_risks(model, discount, horizon)
    return None if risks is None else risks.event_size


@lru_cache(maxsize=6)
def return_risks(model: DiscreteModel, discount: float, horizon: int) -> ReturnRisks | None:
    """Find the risks in a `model`'s return at a `discount` and `horizon`, unless it is too large.

    They are cached, because a study asks again at each checkpoint of each run.
    """
    if (solved := _value_iteration(model, discount, horizon)) is None:
        return None
    tables, action_values, next_values = solved
    values = action_values.max(axis=1)
    transitions = tables.transition_table
    rewards = tables.transition_rewards

    # Each entry of the table is one outcome, and its row is state * n_actions + action.
    rows = np.repeat(np.arange(transitions.shape[0]), np.diff(transitions.indptr))
    available = np.isfinite(tables.rewards.ravel()[rows])
    outcomes = (rewards + discount * next_values[transitions.indices])[available]
    groups = (rows % tables.n_actions if isinstance(tables, POMDP) else rows)[available]
    best = np.full(transitions.shape[0], -np.inf)
    worst = np.full(transitions.shape[0], np.inf)
    np.maximum.at(best, groups, outcomes)
    np.minimum.at(worst, groups, outcomes)
    spreads = [(best - worst).max(), np.ptp(values)]
    if isinstance(tables, POMDP) and tables.outcome_rewards is not None:
        spreads.append(np.ptp(tables.outcome_rewards[np.isfinite(tables.outcome_rewards)]))
    # Where chance changes nothing, an agent that draws its actions at random still may.
    event_size = float(max(spreads) or np.ptp(rewards[available]))
    costs = np.where(tables.available_actions, values[:, None] - action_values, 0.0)
    return ReturnRisks(event_size, costs)


class RareStates:
    """Finds the states of an MDP that an agent may reach, but that few of its episodes did.

    The event size supposes optimal play after an event. But a rare event may lead to a state in
    which the sample cannot show how the agent acts, and a mistake there may cost much more.

    Args:
        model: the MDP.
        episodes: how many episodes the evaluation has.
    """

    def __init__(self, model: TabularModel, episodes: int) -> None:
        self._model = model
        self._enough = min(_ENOUGH_VISITS, episodes)
        self._visits = np.zeros(model.n_states, np.int64)
        self._taken = np.zeros(model.rewards.shape, bool)
        self._lock = threading.Lock()

    def add(self, decisions: LoggedDecisions) -> None:
        """Take in all the `decisions` of some episodes."""
        count = self._model.n_states
        visited = np.unique(decisions.episodes * count + decisions.states) % count
        with self._lock:
            self._visits += np.bincount(visited, minlength=count)
            self._taken[decisions.states, decisions.actions] = True

    def event_size(self, risks: ReturnRisks) -> float:
        """Raise the event size of the model's `risks` to the worst mistake in a rare state."""
        size, costs = risks
        reachable = self._model.start + self._taken.ravel() @ self._model.transition_table > 0
        possible = costs[reachable & (self._visits < self._enough)]
        return float(possible[possible < _PROHIBITIVE_COST * size].max(initial=size))


def _value_iteration(
    model: DiscreteModel, discount: float, horizon: int
) -> tuple[TabularModel, Floats, Floats] | None:
    """Solve the underlying MDP, unless it is too large.

    Returns:
        Its tables, the (S, A) values of the first action, and the (S,) values a step later.
    """
    if model.n_states * model.n_actions > _MAX_STATE_ACTION_PAIRS:
        return None
    try:
        tables = model.tabulate()
    except ValueError:
        return None
    transitions = tables.transition_table
    sweeps = horizon if discount == 1 else min(horizon, int(_EFFECTIVE_HORIZONS / (1 - discount)))
    if sweeps * max(transitions.nnz, _MIN_ENTRIES_PER_SWEEP) > _MAX_ENTRIES_READ:
        return None
    action_values = np.zeros(tables.rewards.shape)
    for _ in range(sweeps):
        next_values = action_values.max(axis=1)
        expected = (transitions @ next_values).reshape(tables.rewards.shape)
        action_values = tables.rewards + discount * expected
    return tables, action_values, next_values

"""Measures how good an agent's beliefs are, while the agent is being evaluated.

The log loss is minus the logarithm of the probability that the belief gives the true state. For a
filter that is not exact, the filter distance is the total variation distance from its belief to the
exact one. Both are averaged over the decisions of the first episodes.
"""

from contextlib import suppress
from typing import Any, Self

import numpy as np

from ...envs.spaces.batching import take
from ...envs.spaces.model_spaces import encode
from ...models.discrete import DiscreteModel
from ...models.filters.beliefs import ObservedFilter
from ...models.filters.exact import ExactFilter
from ...models.numerics.arrays import Floats, Ints
from ...models.simulator import START
from ..belief_agent import BeliefAgent
from ..evaluation.batch_loop import Decisions
from .content_hashes import model_if_any

LOG_LOSS_FLOOR = 1e-6
"""The least probability that counts. Particles can miss the true state, for an infinite loss."""

# These three limit what the measurement adds to the cost of a run. They are round numbers.
_MAX_WATCHED_EPISODES = 500
"""How many of an evaluation's episodes are followed."""

_MAX_REFERENCE_FILTER_STATES = 20_000
"""A larger model gets no exact filter to compare with."""

_MAX_REFERENCE_PROBABILITIES = 200_000
"""Fewer episodes are followed if their exact beliefs would hold more probabilities than this."""


class BeliefWatcher:
    """Adds up the quality of an agent's beliefs. Pass it to `evaluate` as `watch`.

    Args:
        agent: the agent that is being evaluated.
        model: the env's model, which is also the agent's.
    """

    def __init__(self, agent: BeliefAgent, model: DiscreteModel) -> None:
        self._agent = agent
        self._n_states = model.n_states
        self._recoveries_before = agent.recoveries
        self._episodes = _MAX_WATCHED_EPISODES
        self._decisions = 0
        self._totals = {"log_loss": 0.0}
        self._exact: ExactFilter | None = None
        is_exact = isinstance(agent.filter, ExactFilter)
        if not is_exact and model.n_states <= _MAX_REFERENCE_FILTER_STATES:
            with suppress(ValueError):  # The model's tables may be too large to build.
                self._exact = ExactFilter(model)
                self._episodes = min(self._episodes, _MAX_REFERENCE_PROBABILITIES // model.n_states)
                self._exact_beliefs = np.zeros((self._episodes, model.n_states))
                self._last_actions = np.full(self._episodes, START)
                self._totals["filter_distance"] = 0.0

    @classmethod
    def of(cls, agent: Any, env: Any) -> Self | None:
        """Make a watcher, if there is a belief to measure.

        Args:
            agent: any agent.
            env: the env that it is evaluated in.

        Returns:
            None unless the agent keeps a belief over the env's own numbered, hidden states.
        """
        if not isinstance(agent, BeliefAgent) or isinstance(agent.filter, ObservedFilter):
            return None
        model = model_if_any(env)
        if isinstance(model, DiscreteModel) and model == agent.model:
            return cls(agent, model)
        return None

    def __call__(self, decisions: Decisions) -> bool:
        """Measure one step's `decisions`, and return whether the followed episodes are over."""
        rows = np.flatnonzero(decisions.episodes < self._episodes)
        if decisions.states is None or decisions.agent_state is None or not len(rows):
            return True
        beliefs = self._agent.beliefs(take(decisions.agent_state, rows))
        believed = beliefs.probability_of(decisions.states[rows])
        self._totals["log_loss"] -= np.log(np.maximum(believed, LOG_LOSS_FLOOR)).sum()
        self._decisions += len(rows)
        if self._exact is not None:
            errors = beliefs.histogram(self._n_states) - self._filter(self._exact, decisions, rows)
            self._totals["filter_distance"] += np.abs(errors).sum() / 2
        return False

    def _filter(self, exact: ExactFilter, decisions: Decisions, rows: Ints) -> Floats:
        """Update and return the `exact` beliefs for some `rows` of the `decisions`."""
        episodes = decisions.episodes[rows]
        codes = encode(self._agent.task.observation_space, take(decisions.observations, rows))
        beliefs, _ = exact.condition(
            self._exact_beliefs[episodes], self._last_actions[episodes], codes
        )
        self._exact_beliefs[episodes] = beliefs
        self._last_actions[episodes] = decisions.actions[rows]
        return beliefs

    def measures(self) -> dict[str, float]:
        """The means so far, and the filter's count of recoveries, by their columns in the table."""
        totals = self._totals if self._decisions else {}
        means = {name: total / self._decisions for name, total in totals.items()}
        return means | {"recoveries": self._agent.recoveries - self._recoveries_before}

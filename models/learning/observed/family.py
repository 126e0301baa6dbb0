"""The family in which the observation is the state, behind the interface of all families."""

from typing import Self

import numpy as np
from numpy.random import Generator

from ...numerics.codes import number_rows
from ..coded import CodedEpisodes
from ..constraints import OBSERVED
from ..family import ExportedModel, ModelFamily, TrainingData, WarmStart
from .factored import FactoredFit
from .flat import FlatFit


class ObservedFamily(ModelFamily):
    """An MDP over one sensor, or a dynamic Bayes net over several.

    Args:
        data: the episodes, and what is known of the model.
        fit: the flat or the factored fit to them.
    """

    name = "observed"
    description = "The observation is the state"

    def __init__(self, data: TrainingData, fit: FlatFit | FactoredFit) -> None:
        self._data = data
        self._fit = fit
        self.is_conclusive = data.problem.constraints.states == OBSERVED or _is_deterministic(
            data.coded
        )

    @classmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self | None:
        """Counting is cheap, so this family needs neither a warm start nor a budget."""
        constraints = data.problem.constraints
        is_required = constraints.states == OBSERVED
        if not is_required and (constraints.states or data.n_logged_states):
            return None
        if not len(data.coded.episodes.complete_steps()):
            if is_required:
                raise ValueError("With states='observed', some step must have no missing reading.")
            return None
        if len(data.sensors) == 1 and not constraints.parents:
            return cls(data, FlatFit(data.coded, data.sensors[0]))
        seed = int(rng.integers(2**31))
        return cls(data, FactoredFit(data.coded, data.sensors, constraints, seed))

    def score(self, threshold: float = -np.inf) -> float:
        return self._fit.score(threshold)

    def export(self) -> ExportedModel:
        problem = self._data.problem
        return self._fit.export(problem.action_names, problem.discount)


def _is_deterministic(data: CodedEpisodes) -> bool:
    """Return whether each observation and action have always had one result, though repeated."""
    episodes = data.episodes
    rows = episodes.complete_steps()
    causes = [*episodes.readings[rows - 1].T, episodes.actions[rows]]
    results = [*data.readings[rows].T, data.outcomes[rows]]
    n_causes = len(number_rows(causes)[0])
    n_pairs = len(number_rows([*causes, *results])[0])
    return n_causes == n_pairs and 2 * n_causes < len(rows)

"""The family of input-output HMMs with real readings, behind the interface of all families."""

from typing import Self

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Floats, Ints
from ...numerics.codes import MISSING
from ..binning import is_smooth
from ..constraints import OBSERVED
from ..densities import log_density_within_bins
from ..family import ExportedModel, ModelFamily, TrainingData, WarmStart
from ..hmm import proposals, tuning
from ..hmm.em import HMMData, HMMFit
from ..hmm.family import check_size
from ..hmm.search import SplitMergeSearch, best_fit
from .births import after_births
from .emissions import GaussianEmissionModel, emissions_of
from .export import exported, in_order

# These are round numbers, chosen on the worlds that docs/real-readings.md names.
_FIRST_STATES = 8
"""A search with no warm start begins with so many clusters of readings, and merges them."""
_BIRTH_EFFORT = 0.3
"""The share of the effort that goes to the proposals of `births.py`."""
_REFIT_ITERATIONS = 8
"""The iterations of plain EM, and then of variational EM, in a fit with no search."""
_MIN_STATE_ROWS = 0.1
"""A state with fewer expected rows than this is empty."""


class GaussianHMMFamily(ModelFamily):
    """An input-output hidden Markov model whose smooth readings have a density in each state.

    Args:
        data: the episodes, and what is known of the model.
        search: the search that found the model.
        fit: the model.
    """

    name = "gaussian hmm"
    description = "The state is hidden behind real readings"
    has_numbered_hidden_states = True

    def __init__(self, data: TrainingData, search: SplitMergeSearch, fit: HMMFit) -> None:
        self._data = data
        self._search = search
        self._fit = fit
        self._path = fit.sample_path(search.rng)

    @classmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self | None:
        """The user's `parents` and `tables` are over bins, so they rule this family out."""
        constraints = data.problem.constraints
        variables = constraints.hidden_variables
        is_constrained = constraints.tables or constraints.parents or len(variables) > 1
        if is_constrained or constraints.states == OBSERVED or not (real := _smooth_sensors(data)):
            return None
        emissions = GaussianEmissionModel(data, real)
        prepared = HMMData(data.coded, emissions)
        n_logged = data.n_logged_states
        n_given = next(iter(variables.values()), n_logged)
        check_size(prepared, n_given or None, n_logged)

        search = SplitMergeSearch(prepared, rng, (1 - _BIRTH_EFFORT) * effort)
        if n_logged:
            logged = data.episodes.states
            path = np.where(logged == MISSING, rng.integers(n_given, size=len(logged)), logged)
            start = _from_path(prepared, path, n_given, True)
            return cls(data, search, search.optimise(search.optimise(start)))
        values = np.nan_to_num(emissions.readings.values)
        path = warm_start["path"] if warm_start else _clusters(values, rng)
        # With the reward at the wrong end of the step, EM adds states that remember the one before,
        # and the search seldom undoes that. So both ends are tried. No effort means no proposals.
        starts = [_from_path(prepared, path, path.max() + 1, timing) for timing in (False, True)]
        fit = search.run(
            best_fit([SplitMergeSearch(prepared, rng, 0).run(each) for each in starts])
        )
        if fit.n_states < tuning.MAX_HIDDEN_STATES:
            fit = after_births(SplitMergeSearch(prepared, rng, _BIRTH_EFFORT * effort), fit)
        return cls(data, search, search.resize(fit, n_given) if n_given else _without_empty(fit))

    @classmethod
    def refit(cls, data: TrainingData, warm_start: WarmStart | None, rng: Generator) -> Self | None:
        """Run EM alone. Even a search with no effort tries several starts and merges."""
        if not warm_start or not (real := _smooth_sensors(data)):
            return super().refit(data, warm_start, rng)
        prepared = HMMData(data.coded, GaussianEmissionModel(data, real))
        n_given = next(iter(data.problem.constraints.hidden_variables.values()), 0)
        n_fixed = max(n_given, data.n_logged_states)
        path = warm_start["path"]
        n_states = max(n_fixed, path.max() + 1)
        fit = _from_path(prepared, path, n_states, warm_start["reward_on_arrival"])
        for variational in (False, True):
            fit = fit.run_em(_REFIT_ITERATIONS, variational, tuning.EM_MOMENTUM)
            fit = fit.with_best_priors("search")
        search = SplitMergeSearch(prepared, rng, 0)
        return cls(data, search, fit if n_fixed else _without_empty(fit))

    def score(self, threshold: float = -np.inf) -> float:
        real = emissions_of(self._fit).model.real
        return self._fit.elbo - sum(log_density_within_bins(self._data, index) for index in real)

    def export(self) -> ExportedModel:
        data = self._data
        fit = self._fit
        if not (data.problem.constraints.hidden_variables or data.n_logged_states):
            fit = in_order(fit)
            self._path = fit.sample_path(self._search.rng)
        return exported(fit, data)

    def warm_start(self) -> WarmStart:
        return {"path": self._path, "reward_on_arrival": self._fit.reward_on_arrival}


def _smooth_sensors(data: TrainingData) -> list[int]:
    """Return the places of the sensors whose readings are real, and not just a few levels."""
    return [
        index
        for index, sensor in enumerate(data.sensors)
        if data.problem.columns[sensor.column].size is None
        and is_smooth(
            data.episodes.readings[data.coded.readings[:, index] != MISSING, sensor.column]
        )
    ]


def _from_path(data: HMMData, path: Ints, n_states: int, reward_on_arrival: bool) -> HMMFit:
    """Start EM on `data`, with `reward_on_arrival`, from a `path` among `n_states`."""
    counts = proposals.smoothed_path_counts(data, path, int(n_states))
    return HMMFit.from_counts(data, counts, reward_on_arrival)


def _clusters(values: Floats, rng: Generator) -> Ints:
    """Number each of the (N, K) `values` by the nearest of a few, drawn as k-means++ does."""
    # This keeps outliers from taking all the centres.
    values = np.arcsinh(values).clip(*np.arcsinh(np.quantile(values, [0.002, 0.998], axis=0)))
    distances = [np.square(values - rng.choice(values)).sum(axis=1)]
    while len(distances) < _FIRST_STATES and (nearest := np.min(distances, axis=0)).any():
        centre = rng.choice(values, p=nearest / nearest.sum())
        distances.append(np.square(values - centre).sum(axis=1))
    return np.asarray(np.argmin(distances, axis=0))


def _without_empty(fit: HMMFit) -> HMMFit:
    """Delete the states of `fit` that no row uses. They cost nothing, so merging may leave them."""
    counts = fit.counts
    for state in np.flatnonzero(counts.emissions.sum(axis=0) < _MIN_STATE_ROWS)[::-1]:
        counts = proposals.without_state(counts, state)
    if counts is fit.counts:
        return fit
    return fit.with_counts(counts).run_em(tuning.MERGE_EM_ITERATIONS, variational=True)

"""The family of input-output HMMs, behind the interface of all families.

The split-merge search always runs. Unless it finds only a few states, there are often more that the
ELBO will not pay for, so `growth.py` tries to grow its model further. The larger model is exported
if it predicts held-out episodes better. If not, the search's states are kept, and their tables are
estimated again with the hierarchical priors of `smoothing.py`.

The warm start is a path of states from each of those. A path stays meaningful when more episodes
arrive and the bins or the classes of reward change, which tables would not.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Ints
from ...numerics.checks import require_count
from ...numerics.codes import number_rows
from ..columns import Sensor, unused_name
from ..constraints import MAX_GIVEN_STATES, ModelConstraints
from ..family import ExportedModel, ModelFamily, TrainingData, WarmStart
from ..observed.family import ObservedFamily
from . import proposals, tuning
from .constrained import constrained
from .em import HMMData, HMMFit
from .export import decision_network, planning_penalties
from .forward_backward import HMMCounts
from .growth import GrownModel
from .search import SplitMergeSearch, best_fit

# These are round numbers, and were not tuned.
_MIN_VISITS_PER_OBSERVATION = 20
"""With fewer on average, observations would belong to one state each just by being rare."""
_MIN_STATE_PURITY = 0.999
"""If the observation gives the state at this fraction of the visits, nothing is hidden."""


class HMMFamily(ModelFamily):
    """An input-output hidden Markov model.

    Args:
        data: the episodes, and what is known of the model.
        constraints: the user's, with the hidden variable that logged states imply.
        search: the search that found the model.
        fit: that search's model.
    """

    name = "hmm"
    description = "The state is hidden"
    has_numbered_hidden_states = True

    def __init__(
        self,
        data: TrainingData,
        constraints: ModelConstraints,
        search: SplitMergeSearch,
        fit: HMMFit,
    ) -> None:
        self._data = data
        self._constraints = constraints
        self._search = search
        self._fit = fit
        self._path = fit.sample_path(search.rng)
        self._grow: Callable[[], GrownModel] | None = None
        self._has_grown = False

    @classmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self:
        prepared = HMMData(data.coded)
        constraints = data.problem.constraints
        n_logged = data.n_logged_states
        if n_logged and not constraints.hidden_variables:
            constraints = _with_one_variable(constraints, data.sensors, n_logged)
        variables = constraints.hidden_variables
        n_given = math.prod(variables.values()) if variables else None
        check_size(prepared, n_given, n_logged)

        was_grown = bool(warm_start and "search_path" in warm_start)
        fraction = tuning.SEARCH_EFFORT_BESIDE_GROWTH if was_grown else 1.0
        search = SplitMergeSearch(prepared, rng, fraction * effort)
        if n_logged or constraints.tables or constraints.parents or len(variables) > 1:
            fit = _best_of_restarts(search, constraints, data.sensors, warm_start)
            return cls(data, constraints, search, fit)
        start = None
        if warm_start:
            path = warm_start["search_path" if was_grown else "path"]
            start = HMMFit.from_path(prepared, path, warm_start["reward_on_arrival"])
        fit = search.run(start)
        if n_given:
            return cls(data, constraints, search, search.resize(fit, n_given))
        family = cls(data, constraints, search, fit)
        if fit.n_states >= tuning.MIN_STATES_TO_GROW and not family.reduces_to():
            grown_path = warm_start["path"] if warm_start and was_grown else family._path
            family._grow = partial(family._grow_from, grown_path, effort)
        return family

    def _grow_from(self, path: Ints, effort: float) -> GrownModel:
        """Grow a model from a `path` with an `effort`, or else keep the search's states."""
        data = self._search.data
        rng = self._search.rng
        on_arrival = self._fit.reward_on_arrival
        as_found = GrownModel(data, self._path, on_arrival, 0.0, rng)
        grown = GrownModel(data, path, on_arrival, effort, rng)
        self._has_grown = grown.held_out_score > as_found.held_out_score + tuning.MIN_HELD_OUT_LEAD
        if self._has_grown:
            return grown
        self._refined()
        return GrownModel(data, self._path, on_arrival, 0.0, rng)

    def _refined(self) -> HMMFit:
        """Make the search's last splits, and draw the path anew among the resulting states."""
        fit = self._search.refine(self._fit)
        self._path = fit.sample_path(self._search.rng)
        return fit

    @cached_property
    def _grown(self) -> GrownModel | None:
        """Growth is put off until it is needed, since another family may well win."""
        return self._grow() if self._grow else None

    def score(self, threshold: float = -np.inf) -> float:
        if self._fit.n_states < tuning.MIN_STATES_TO_SCORE_GROWN or not self._grown:
            return self._fit.elbo
        return max(self._fit.elbo, self._grown.elbo())

    def export(self) -> ExportedModel:
        problem = self._data.problem
        sensors = self._data.sensors
        constraints = self._constraints
        fit = self._fit
        tables = None
        if not constraints.hidden_variables:
            if self._grown:
                fit = self._grown.fit
                tables = self._grown.tables
            else:
                fit = self._refined()
            constraints = _with_one_variable(constraints, sensors, fit.n_states)
        model = decision_network(
            fit, constraints, sensors, problem.action_names, problem.discount, tables
        )
        return ExportedModel(model, sensors, planning_penalties(fit, constraints))

    def warm_start(self) -> WarmStart:
        """Its "path" is among the states of the exported model."""
        start = {"path": self._path, "reward_on_arrival": self._fit.reward_on_arrival}
        if self._has_grown and self._grown:
            start |= {"path": self._grown.path, "search_path": self._path}
        return start

    def reduces_to(self) -> str | None:
        """If each observation belongs to one state, nothing is hidden after all."""
        episodes = self._data.coded.episodes
        rows = episodes.steps - 1
        observations = number_rows(list(episodes.readings[rows].T))[1]
        n_states = self._path.max() + 1
        pairs, counts = np.unique(observations * n_states + self._path[rows], return_counts=True)
        in_commonest_state = np.zeros(observations.max() + 1)
        np.maximum.at(in_commonest_state, pairs // n_states, counts)
        are_repeated = observations.max() < len(rows) / _MIN_VISITS_PER_OBSERVATION
        are_pure = in_commonest_state.sum() > _MIN_STATE_PURITY * len(rows)
        return ObservedFamily.name if are_repeated and are_pure else None


def _with_one_variable(
    constraints: ModelConstraints, sensors: Sequence[Sensor], n_states: int
) -> ModelConstraints:
    name = unused_name("state", [sensor.name for sensor in sensors])
    return replace(constraints, states={name: n_states})


def check_size(data: HMMData, n_given: int | None, n_logged: int) -> None:
    """Refuse logged states that the model lacks, and tables that would not fit in memory.

    Args:
        data: the episodes.
        n_given: the number of states, if the user gave it.
        n_logged: the highest state that a log shows, plus 1.
    """
    n_states = n_given or tuning.MAX_HIDDEN_STATES
    what = "The number of states that the log's hidden_state needs, counting from 0,"
    require_count(what, n_logged, 0, min(n_states, MAX_GIVEN_STATES))
    emissions = n_states * (data.coded.n_actions + 1) * sum(data.coded.sizes)
    # A search that is free to choose the number of states keeps its transitions small itself.
    transitions = data.n_matrices * n_states**2 if n_given else 0
    entries = max(emissions, transitions)
    require_count("The size of a hidden model's tables", entries, most=tuning.MAX_HMM_TABLE_ENTRIES)


def _best_of_restarts(
    search: SplitMergeSearch,
    constraints: ModelConstraints,
    sensors: Sequence[Sensor],
    warm_start: WarmStart | None,
) -> HMMFit:
    """Run EM from several starts. States that the user has defined cannot be split or merged.

    Args:
        search: supplies the data, the generator and the budget.
        constraints, sensors: as for `constrained`.
        warm_start: the first start, if there is one.
    """
    data = search.data
    n_states = math.prod(constraints.hidden_variables.values())

    def start_from(counts: HMMCounts, reward_on_arrival: bool) -> HMMFit:
        return constrained(
            HMMFit.from_counts(data, counts, reward_on_arrival), constraints, sensors
        )

    def random_restart(trial: SplitMergeSearch) -> HMMFit:
        counts = proposals.random_counts(data, n_states, trial.rng)
        # A random start is far from any optimum, so it gets twice the usual EM.
        return trial.optimise(trial.optimise(start_from(counts, bool(trial.rng.integers(2)))))

    if warm_start and warm_start["path"].max() < n_states:
        counts = proposals.smoothed_path_counts(data, warm_start["path"], n_states)
        best = search.optimise(start_from(counts, warm_start["reward_on_arrival"]))
    else:
        best = random_restart(search)
    best, _ = search.run_trials([random_restart] * tuning.CONSTRAINED_RESTARTS, best)
    perturbed = best.with_counts(proposals.smoothed(best.counts, tuning.PERTURBATION_SMOOTHING))
    return best_fit([best, search.optimise(search.optimise(perturbed))])

"""The family of input-output HMMs with real readings, behind the interface of all families."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Self, cast

import numpy as np
from numpy.random import Generator

from ...gaussian_pomdp.model import GaussianPOMDP
from ...numerics.arrays import Floats, Ints
from ...numerics.codes import MISSING
from ...simulator import START
from ...tabular.mdp import MDP
from ..binning import is_smooth
from ..columns import Sensor, codes_of
from ..constraints import OBSERVED
from ..densities import log_density_within_bins
from ..family import ExportedModel, ModelFamily, TrainingData, WarmStart
from ..hmm import proposals, tuning
from ..hmm.em import HMMData, HMMFit
from ..hmm.export import decision_network, planning_penalties
from ..hmm.family import check_size
from ..hmm.priors import TiedPrior
from ..hmm.search import SplitMergeSearch, best_fit
from ..hmm.transitions import REWARD_TABLE, TRANSITION_TABLE
from .emissions import GaussianEmissionModel, GaussianEmissions

# These are round numbers, chosen on the worlds that docs/real-readings.md names.
_FIRST_STATES = 8
"""A search with no warm start begins with so many clusters of readings, and merges them."""
_BIRTH_ROUNDS = 2
"""How often a new state is proposed for odd readings, and for odd rewards, if the effort lasts."""
_BIRTH_EFFORT = 0.3
"""The share of the effort that goes to those trials."""
_UNEXPLAINED_SHARE = 0.01
"""The share of the rows, those of the lowest density, among which a new state is sought."""
_BIRTH_SHARE = 0.25
"""The share of those that it starts with: the nearest to one of them."""
_REFIT_ITERATIONS = 8
"""The iterations of plain EM, and then of variational EM, in a fit with no search."""
_MIN_STATE_ROWS = 0.1
"""A state with fewer expected rows than this is empty."""
_EXPORTED_PRIOR_STEPS = 0.1
"""In the exported transitions and rewards, the fitted priors count as so many steps at most."""
_SELF_LOOP_STEPS = 0.5
"""The exported transitions also count so many steps in which each action changed nothing."""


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
        n_logged = int(data.episodes.states.max()) + 1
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
            births = [
                partial(_with_new_state, fit=fit, choose=choose)
                for choose in (_odd_readings, _odd_rewards) * _BIRTH_ROUNDS
            ]
            fit, _ = SplitMergeSearch(prepared, rng, _BIRTH_EFFORT * effort).run_trials(births, fit)
        return cls(data, search, search.resize(fit, n_given) if n_given else _without_empty(fit))

    @classmethod
    def refit(cls, data: TrainingData, warm_start: WarmStart | None, rng: Generator) -> Self | None:
        """Run EM alone. Even a search with no effort tries several starts and merges."""
        if not warm_start or not (real := _smooth_sensors(data)):
            return super().refit(data, warm_start, rng)
        prepared = HMMData(data.coded, GaussianEmissionModel(data, real))
        n_given = next(iter(data.problem.constraints.hidden_variables.values()), 0)
        n_fixed = max(n_given, int(data.episodes.states.max()) + 1)
        path = warm_start["path"]
        n_states = max(n_fixed, path.max() + 1)
        fit = _from_path(prepared, path, n_states, warm_start["reward_on_arrival"])
        for variational in (False, True):
            fit = fit.run_em(_REFIT_ITERATIONS, variational, tuning.EM_MOMENTUM)
            fit = fit.with_best_priors("search")
        search = SplitMergeSearch(prepared, rng, 0)
        return cls(data, search, fit if n_fixed else _without_empty(fit))

    def score(self, threshold: float = -np.inf) -> float:
        real = _emissions(self._fit).model.real
        return self._fit.elbo - sum(log_density_within_bins(self._data, index) for index in real)

    def export(self) -> ExportedModel:
        data = self._data
        problem = data.problem
        fit = self._fit
        if not problem.constraints.hidden_variables and data.episodes.states.max() == MISSING:
            fit = _in_order(fit)
            self._path = fit.sample_path(self._search.rng)
        constraints = replace(problem.constraints, states={"state": fit.n_states})
        cautious = _with_cautious_priors(fit)
        network = decision_network(
            cautious, constraints, [], problem.action_names, problem.discount
        )
        model = _with_sensors(cast(MDP, network.tabulate()), _emissions(fit), data)
        return ExportedModel(model, data.sensors, planning_penalties(cautious, constraints))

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


def _emissions(fit: HMMFit) -> GaussianEmissions:
    return cast(GaussianEmissions, fit.emissions)


def _from_path(data: HMMData, path: Ints, n_states: int, reward_on_arrival: bool) -> HMMFit:
    """Start EM on `data`, with `reward_on_arrival`, from a `path` among `n_states`."""
    counts = proposals.smoothed(data.path_counts(path, int(n_states)), tuning.PATH_SMOOTHING)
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


def _with_new_state(
    trial: SplitMergeSearch, fit: HMMFit, choose: Callable[[HMMFit, Ints, Generator], Ints]
) -> HMMFit:
    """Give `fit` a state for the rows that `choose` picks, and optimise it in a `trial`.

    A rare state has too few rows for a split to find it, and would pass for outliers.
    """
    path = fit.sample_path(trial.rng)
    path[choose(fit, path, trial.rng)] = fit.n_states
    counts = trial.data.path_counts(path, fit.n_states + 1)
    # A trial has no budget for proposals of its own, so this only runs EM and merges.
    return trial.run(fit.with_counts(proposals.smoothed(counts, tuning.PATH_SMOOTHING)))


def _odd_readings(fit: HMMFit, path: Ints, rng: Generator) -> Ints:
    """Draw with `rng` a row that `fit` takes for an outlier on its `path`, and add its like."""
    emissions = _emissions(fit)
    readings = emissions.model.readings
    densities = emissions.densities.evaluate(readings)[np.arange(len(path)), path]
    oddness = readings.outlier_densities / densities
    rows = np.argsort(-oddness, kind="stable")[: int(_UNEXPLAINED_SHARE * len(path)) + 1]
    values = np.nan_to_num(readings.values[rows])
    centre = rng.choice(values, p=oddness[rows] / oddness[rows].sum())
    distances = np.square(values - centre).sum(axis=1)
    return np.extract(distances <= np.quantile(distances, _BIRTH_SHARE), rows)


def _odd_rewards(fit: HMMFit, path: Ints, rng: Generator) -> Ints:
    """Draw with `rng` a reward far from the mean on the `path` of `fit`, and find its like."""
    coded = fit.data.coded
    steps = coded.episodes.steps
    rows = steps if fit.reward_on_arrival else steps - 1
    actions, rewards = coded.episodes.actions[steps], coded.episodes.rewards[steps]
    cells = path[rows] * coded.n_actions + actions
    errors = rewards - np.bincount(cells, rewards)[cells] / np.bincount(cells)[cells]
    if not errors.any():
        return _odd_readings(fit, path, rng)
    drawn = rng.choice(len(steps), p=errors**2 / np.sum(errors**2))
    outcomes = coded.outcomes[steps]
    return np.extract((actions == actions[drawn]) & (outcomes == outcomes[drawn]), rows)


def _without_empty(fit: HMMFit) -> HMMFit:
    """Delete the states of `fit` that no row uses. They cost nothing, so merging may leave them."""
    counts = fit.counts
    for state in np.flatnonzero(counts.emissions.sum(axis=0) < _MIN_STATE_ROWS)[::-1]:
        counts = proposals.without_state(counts, state)
    if counts is fit.counts:
        return fit
    return fit.with_counts(counts).run_em(tuning.MERGE_EM_ITERATIONS, variational=True)


def _with_cautious_priors(fit: HMMFit) -> HMMFit:
    """Keep the priors of `fit` from making a rare state look like the common ones.

    They would pull its cost towards the usual rewards, and promise that an action which was hardly
    tried there leads back to the usual states. A plan would then repeat that action for ever.
    """
    tables = fit.transitions
    for index in (TRANSITION_TABLE, REWARD_TABLE):
        prior = cast(TiedPrior, tables.priors[index])
        steps = prior.pseudo_counts * min(_EXPORTED_PRIOR_STEPS / prior.pseudo_counts.sum(), 1)
        if index == TRANSITION_TABLE:
            steps = steps + _SELF_LOOP_STEPS * np.eye(fit.n_states, len(steps))
        tables = tables.with_prior(index, prior._replace(pseudo_counts=steps))
    return replace(fit, transitions=tables)


def _in_order(fit: HMMFit) -> HMMFit:
    """Number the states of `fit` by the mean of the first real reading, which is easier to read."""
    moments = _emissions(fit).last.moments
    order = np.argsort(moments.sums[..., 0].sum(axis=0) / (moments.weights.sum(axis=0) + 1e-9))
    emissions = _emissions(fit).reordered(order)
    transitions = fit.counts.transitions[:, order][:, :, order]
    counts = fit.counts._replace(transitions=transitions, emissions=emissions.counts)
    return replace(fit, emissions=emissions).with_counts(counts)


def _with_sensors(process: MDP, emissions: GaussianEmissions, data: TrainingData) -> GaussianPOMDP:
    """Return a hidden `process` with the `emissions`, and the gaps that the `data` has."""
    model = emissions.model
    densities = emissions.densities
    names = [sensor.name for sensor in data.sensors]

    def with_endings(by_state: Floats) -> Floats:
        """What is shown as an episode ends is not modelled, so it is like the average state's."""
        n_endings = process.n_states - by_state.shape[1]
        return np.hstack([by_state, by_state.mean(axis=1, keepdims=True).repeat(n_endings, axis=1)])

    means = model.centre + model.spread * densities.means[densities.groups]
    covariances = np.outer(model.spread, model.spread) * densities.covariances[densities.groups]
    tables = zip(model.discrete, emissions.tables.probabilities(), strict=False)

    episodes = data.episodes
    codes = data.coded.episodes.readings
    firsts = episodes.firsts
    shown = observations_for(data.sensors, [names[i] for i in model.real], episodes.readings[:1])
    is_fixed = (data.coded.readings[firsts] == MISSING).all(axis=0) & (codes[0] != MISSING)
    # A log need not show what followed an episode's last action, so that is no dropped reading.
    inner = np.flatnonzero(~episodes.ended[:-1] & (episodes.actions[1:] != START))
    inputs = model.readings.inputs[inner]
    gaps = np.zeros((len(means), len(names)))
    np.add.at(gaps, inputs, codes[inner] == MISSING)
    return GaussianPOMDP(
        process,
        with_endings(means),
        with_endings(covariances),
        tables={names[index]: with_endings(table) for index, table in tables},
        names=names,
        degrees_of_freedom=densities.degrees,
        skews=densities.skews,
        outlier_rate=densities.outlier_rate,
        gap_rates=gaps / np.maximum(np.bincount(inputs, minlength=len(means)), 1)[:, None],
        reset_readings={names[i]: shown[0, i] for i in np.flatnonzero(is_fixed)},
    )


def observations_for(sensors: Sequence[Sensor], real: Collection[str], rows: Floats) -> Floats:
    """Return what a learned `GaussianPOMDP` is shown.

    Args:
        sensors: the C columns that it reads.
        real: the names of those that it reads as real numbers. It is shown the codes of the others.
        rows: (N, columns): the env's observations as numbers, with NaN for a gap.

    Returns:
        (N, C), with NaN for a gap.
    """
    values = rows[:, [sensor.column for sensor in sensors]]
    coded = [index for index, sensor in enumerate(sensors) if sensor.name not in real]
    codes = codes_of([sensors[index] for index in coded], rows)
    values[:, coded] = np.where(codes == MISSING, np.nan, codes)
    return values

"""The family with a continuous state, behind the interface of all families."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.special import ndtr

from ...gaussian.learned import ActionCoding, StateSpaceModel
from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.codes import MISSING, number_rows
from ...simulator import START
from ..binning import is_smooth
from ..columns import Sensor
from ..constraints import OBSERVED
from ..densities import log_density_within_bins, resolution_of
from ..dirichlet import log_marginal_of_pairs
from ..episodes import Episodes, finite
from ..family import ExportedModel, LearningProblem, ModelFamily, TrainingData, WarmStart
from .data import TAIL_DEGREES, SeriesData
from .identification import Identification

# These are round numbers, and were not tuned.
MAX_NUMBERED_ACTIONS = 64
"""With more numbered actions the family is not fitted, since its planner tries them all."""
_CONCLUSIVE_ERROR = 0.15
"""If every channel is smooth, and its errors are under this share of its usual change in a step,
then no model with a few discrete states can compete."""
_SETTLED_LEAD = 150.0
"""Once this family leads by so many nats, the costlier families are no longer fitted."""
_SETTLED_ROWS = 4000
"""That takes so many rows, for the other searches to have had their chance."""
_MIN_BIN_CHANCE = 1e-5
"""Every bin keeps this probability, so that an outlier costs a bounded amount."""
_REWARD_CONTEXTS = 24
"""Classes of reward are scored given one of so many quantiles of the predicted reward."""
_ENDING_CONTEXTS = (1e-3, 0.01, 0.05, 0.2, 0.5, 0.9)
"""Endings are scored given the place of their predicted chance among these."""


class StateSpaceFamily(ModelFamily):
    """A `StateSpaceModel` that reads every column as a real number.

    Args:
        data: the episodes, and what is known of the model.
        series: the same, as series of numbers.
        found: the best dynamics for them.
    """

    name = "state space"
    description = "The state is continuous"

    def __init__(self, data: TrainingData, series: SeriesData, found: Identification) -> None:
        self._data = data
        self._series = series
        self._found = found
        is_exact = all(_smooth_columns(data)) and found.unexplained.max() < _CONCLUSIVE_ERROR
        self.earlier_evidence = found.warm_start.get("evidence", "")
        self.is_conclusive = bool(data.problem.action_bounds or is_exact or self.earlier_evidence)

    @classmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self | None:
        """Its budgets are fixed, so `effort` plays no part. It alone takes real-valued actions."""
        problem, episodes = data.problem, data.episodes
        if problem.action_bounds is None and (
            problem.constraints.states
            or problem.constraints.parents
            or problem.needs_numbered_states
            or data.n_logged_states
            or len(problem.action_names) > MAX_NUMBERED_ACTIONS
            or not any(_smooth_columns(data))
        ):
            return None
        series = series_of(episodes, action_coding(problem, episodes))
        is_observed = problem.constraints.states == OBSERVED
        # Spawning leaves the draws of the other families as they would be without this one.
        found = Identification(series, warm_start or {}, rng.spawn(1)[0], is_observed)
        return cls(data, series, found)

    def score(self, threshold: float = -np.inf) -> float:
        """An estimate: the log-likelihood, less BIC's penalty and the shortfall on held-out steps.

        The rewards tell this family's filter nothing, which can only lower its score.
        """
        series, best = self._series, self._found.best
        n_parameters = best.model.state_size * series.parameters_per_dimension
        total = -n_parameters * np.log(len(series.times)) / 2
        if not best.model.is_linear:
            in_sample = best.log_densities[series.settled_steps].sum(axis=1).mean()
            total -= len(series.steps) * max(in_sample - best.score, 0)
        total += sum(map(self._sensor_score, range(len(self._data.sensors))))
        return float(total if total < threshold else total + self._outcome_score())

    def export(self) -> ExportedModel:
        columns = self._data.problem.columns
        sensors = [Sensor(each.name, i, np.empty(0), ["real"]) for i, each in enumerate(columns)]
        return ExportedModel(self._model, sensors)

    def warm_start(self) -> WarmStart | None:
        return self._found.warm_start

    def record_win(self, lead: float, evidence: str) -> None:
        n_rows = len(self._data.episodes.actions)
        if lead > _SETTLED_LEAD and n_rows >= _SETTLED_ROWS:
            settled = f"That was settled on the first {n_rows:,} rows. {evidence}"
            self._found.warm_start["evidence"] = settled

    def details(self) -> str:
        scores = "; ".join(f"{name}, {score:.2f}" for name, score in self._found.scores.items())
        return (
            f"The state is {self._found.name}. The log density of a held-out reading, in nats, "
            f"was: {scores}."
        )

    @cached_property
    def _model(self) -> StateSpaceModel:
        episodes = self._data.episodes
        return self._found.model(episodes.rewards, episodes.ended, self._data.problem.discount)

    def _sensor_score(self, index: int) -> float:
        """Return the log-probability of one of the sensors of `TrainingData.coded`."""
        data, series = self._data, self._series
        sensor = data.sensors[index]
        codes = data.coded.readings[:, index]
        is_used = codes != MISSING
        if not is_used.any():  # As when the reading varies only as episodes end.
            return 0.0
        values = series.filled[:, sensor.column]
        predicted = values - np.nan_to_num(self._found.best.errors[:, sensor.column])
        scales = np.full(len(values), self._found.best.error_scale[sensor.column])
        scales[series.times == 0] = values[series.times == 0].std()
        scales = np.maximum(scales, resolution_of(values) / 2)
        belief = stats.t(TAIL_DEGREES, predicted[is_used], scales[is_used])
        if _smooth_columns(data)[sensor.column]:
            # A discrete state must not win only by describing the shape of the noise.
            values, predicted = values[is_used], predicted[is_used]
            deviations = _deviations(values - predicted, series.times[is_used] == 0)
            deviations = np.maximum(deviations, resolution_of(values) / 2)
            gaussian = np.sum(stats.norm.logpdf(values, predicted, deviations))
            density = max(np.sum(belief.logpdf(values)), gaussian)
            binned = _binned_score(sensor.edges, codes[is_used], predicted, deviations)
            return max(float(density) - log_density_within_bins(data, index), binned)
        edges = np.concatenate([[-np.inf], sensor.edges, [np.inf]])
        chances = belief.cdf(edges[codes[is_used] + 1]) - belief.cdf(edges[codes[is_used]])
        return float(np.log(np.maximum(chances, np.finfo(float).eps)).sum())

    def _outcome_score(self) -> float:
        """Return the log-probability of the classes of reward and ending, given our predictions."""
        model, rows = self._model, self._series.steps
        means = self._found.best.means
        actions = self._data.episodes.actions[rows]
        rewards = model.rewards(means[rows - 1], actions, means[rows])
        cuts = np.quantile(rewards, np.arange(1, _REWARD_CONTEXTS) / _REWARD_CONTEXTS)
        risks = np.searchsorted(_ENDING_CONTEXTS, model.ending_probability(means[rows]))
        levels = np.searchsorted(cuts, rewards)
        contexts: list[list[Ints]] = [[risks], [risks, levels], [risks, levels, actions]]
        outcomes = self._data.coded.outcomes[rows]
        return max(log_marginal_of_pairs(number_rows(each)[1], outcomes) for each in contexts)


def _deviations(errors: Floats, is_first: Bools) -> Floats:
    """Return the root mean square of (N,) `errors`, apart for the rows where `is_first` holds."""
    groups = 1 * is_first
    mean_squares = np.bincount(groups, errors**2) / np.maximum(np.bincount(groups), 1)
    return np.asarray(np.sqrt(mean_squares)[groups])


def _binned_score(edges: Floats, codes: Ints, means: Floats, deviations: Floats) -> float:
    """Return the log-probability of a reading's bins, for noise that is only roughly Gaussian.

    Each bin's Gaussian probability is multiplied by a factor that makes it about as frequent as it
    really was. That allows for a sensor that saturates, or is skewed. BIC charges for the factors.

    Args:
        edges: (O - 1,), between the bins.
        codes: (N,), the bin of each reading.
        means, deviations: (N,), of its prediction.
    """
    below = ndtr((edges - means[:, None]) / deviations[:, None])
    chances = np.diff(below, prepend=0, append=1) + _MIN_BIN_CHANCE
    chances *= np.bincount(codes, minlength=len(edges) + 1) / chances.sum(axis=0)
    shown = chances[np.arange(len(codes)), codes] / chances.sum(axis=1)
    return float(np.log(shown).sum() - len(edges) * np.log(len(codes)) / 2)


def action_coding(problem: LearningProblem, episodes: Episodes | None) -> ActionCoding:
    """Describe the actions of a `problem`.

    The range of a real action is that which the `episodes` took, so that no plan relies on more.
    Without them it is the bounds, where -1 or 1 stands in for one that is infinite.
    """
    if problem.action_bounds is None:
        return ActionCoding(problem.action_names)
    low, high = problem.action_bounds
    stand_ins = [np.minimum(high - 2, -1), np.maximum(low + 2, 1)]
    tried: Floats = np.where(np.isfinite([low, high]), [low, high], stand_ins)
    if episodes is not None and episodes.controls is not None:
        logged = episodes.controls[episodes.steps]
        tried = np.where(np.ptp(logged, axis=0), [logged.min(axis=0), logged.max(axis=0)], tried)
    return ActionCoding((), problem.action_bounds, tried)


def series_of(episodes: Episodes, coding: ActionCoding) -> SeriesData:
    """Return some `episodes`, whose actions have this `coding`, as series of numbers."""
    is_first = episodes.actions == START
    actions = np.maximum(episodes.actions, 0) if episodes.controls is None else episodes.controls
    return SeriesData(finite(episodes.readings), actions, is_first, coding)


def _smooth_columns(data: TrainingData) -> list[bool]:
    pairs = zip(data.problem.columns, data.episodes.readings.T, strict=True)
    return [column.size is None and is_smooth(values) for column, values in pairs]

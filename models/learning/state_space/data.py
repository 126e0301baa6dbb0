"""Episodes as series of real numbers, and the score by which models of them are compared."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import stats

from ...filters.kalman.series import Series, forward
from ...gaussian.learned import ActionCoding, StateSpaceModel
from ...numerics.arrays import Array, Bools, Floats, Ints

_BLOCK_ROWS = 25
"""Rows are held out in blocks of this many, since there may be too few episodes to spare one."""
_BLOCKS_PER_HELD_OUT = 6
"""One block in so many is held out."""
TAIL_DEGREES = 4
"""Errors are scored by Student's t with these degrees of freedom, so that a rare jolt, such as a
collision, does not decide between two models. A round number."""
_SCALE_ITERATIONS = 10
"""The rounds of EM that fit the scale of that distribution."""
RESOLUTION = 2e-3
"""Errors under this share of a channel's usual change in a step count as equally good."""


class SeriesData:
    """The data for system identification.

    Args:
        readings: (N, K), with NaN for a gap.
        actions: (N,) numbers or (N, U) reals: the legal action that led to each row.
        is_first: (N,), whether a row begins an episode. Its action is then ignored.
        coding: the actions, and their features.

    Attributes:
        series: the same, as the Kalman filter takes it.
        features: (N, F), of each row's action, or zero in a first row.
        times: (N,), each row's place in its episode.
        steps: the rows that an action led to.
        is_held_out: (N,), the rows that no network is trained on while models are compared.
        is_seen: (N, K), whether a reading was taken.
        filled: (N, K), the readings, with their gaps filled by linear interpolation.
        centre, scale: (K,), the mean and deviation of each channel.
        change_scale: (K,), the deviation of each channel's change in a step.
    """

    def __init__(
        self, readings: Floats, actions: Array, is_first: Bools, coding: ActionCoding
    ) -> None:
        rows = np.arange(len(readings))
        bounds = np.append(rows[is_first], len(rows))
        self.readings = readings
        self.coding = coding
        self.series = Series(actions, readings, bounds)
        self.features = coding.features(actions) * ~is_first[:, None]
        self.times = rows - np.repeat(bounds[:-1], np.diff(bounds))
        self.steps = rows[~is_first]
        self.is_held_out = rows // _BLOCK_ROWS % _BLOCKS_PER_HELD_OUT == 1
        self.is_seen = ~np.isnan(readings)
        self.filled = np.column_stack([self._interpolated(channel) for channel in readings.T])
        self.centre = self.filled.mean(axis=0)
        self.scale = deviations(self.filled)
        changes = self.filled[self.steps] - self.filled[self.steps - 1]
        self.change_scale = np.maximum(changes.std(axis=0), RESOLUTION * self.scale)

    @property
    def parameters_per_dimension(self) -> int:
        """About how many free parameters each dimension of a linear model's state adds, for BIC.

        A change of basis leaves the likelihood as it is, so they grow only in line with the order.
        """
        return int(2 * len(self.scale) + self.features.shape[1] + 2)

    @property
    def controlled_series(self) -> Series:
        """The `series` for a `LinearGaussian` whose controls are the actions' features."""
        # A sole action has no features, and a model with no controls takes numbered actions.
        return self.series._replace(actions=self.features) if self.features.size else self.series

    @cached_property
    def settled_steps(self) -> Ints:
        """The steps from an episode's third on, by when a few readings have shown any velocity."""
        late = np.flatnonzero(self.times > 2)
        return late if 2 * len(late) > len(self.steps) else self.steps

    def _interpolated(self, channel: Floats) -> Floats:
        seen = np.flatnonzero(~np.isnan(channel))
        if not len(seen):
            return np.zeros(len(channel))
        # Episodes are placed far apart, so that a gap at the end of one takes its last value.
        places = np.cumsum(np.where(self.times == 0, float(len(channel)) ** 1.5, 1.0))
        return np.asarray(np.interp(places, places[seen], channel[seen]))


class Candidate(NamedTuple):
    """A model of the dynamics, and how it does on the data.

    Attributes:
        model: the model, which has no outcomes yet.
        means: (N, D), the filter's mean after each reading.
        predicted: (N, D), its mean before each reading.
        errors: (N, K), each reading less its prediction, or NaN for a gap.
        error_scale: (K,), the scale of Student's t for those errors.
        log_densities: (N, K), of each error, or 0 for a gap.
        score: their mean total in a held-out step, in nats.
    """

    model: StateSpaceModel
    means: Floats
    predicted: Floats
    errors: Floats
    error_scale: Floats
    log_densities: Floats
    score: float


def assess(model: StateSpaceModel, data: SeriesData, means: Floats | None = None) -> Candidate:
    """Score a model by its predictions of the next reading.

    Args:
        model: the model.
        data: the data.
        means: (N, D), the filter's means, if they are already known.

    Returns:
        The model, with its predictions and its score.
    """
    if means is None:
        means = forward(model.linear_gaussian() if model.is_linear else model, data.series).means
    predicted = np.tile(model.start_mean, (len(means), 1))
    predicted[data.steps] = model.transition_mean(
        means[data.steps - 1], data.series.actions[data.steps]
    )
    errors = data.readings - model.reading_mean(predicted)
    rows = data.settled_steps
    scale = _student_scale(errors[rows], RESOLUTION * data.change_scale)
    log_densities = np.nan_to_num(stats.t.logpdf(errors, TAIL_DEGREES, scale=scale))
    if data.is_held_out[rows].any():
        rows = rows[data.is_held_out[rows]]
    score = float(log_densities[rows].sum() / len(rows))
    return Candidate(model, means, predicted, errors, scale, log_densities, score)


def deviations(values: Array) -> Floats:
    """Return the deviation of each column of (N, any) `values`, or 1 if the column is constant."""
    spread = values.std(axis=0)
    return np.where(spread > np.finfo(np.float32).eps * np.abs(values).max(axis=0), spread, 1.0)


def covariance(values: Floats) -> Floats:
    """Return the (M, M) covariance of the rows of (N, M) `values`, which is zero if N is 1."""
    centred = values - values.mean(axis=0)
    return np.asarray(centred.T @ centred / len(values))


def _student_scale(errors: Floats, floor: Floats) -> Floats:
    """Return the (K,) most likely scales of Student's t for (N, K) errors with gaps, by EM."""
    counts = np.maximum((~np.isnan(errors)).sum(axis=0), 1)
    squares = np.nan_to_num(errors) ** 2
    variances = np.maximum(squares.sum(axis=0) / counts, floor**2)
    for _ in range(_SCALE_ITERATIONS):
        weights = (TAIL_DEGREES + 1) / (TAIL_DEGREES + squares / variances)
        variances = np.maximum((weights * squares).sum(axis=0) / counts, floor**2)
    return np.asarray(np.sqrt(variances))

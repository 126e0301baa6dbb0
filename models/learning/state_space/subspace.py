"""Subspace identification by canonical variate analysis (CVA).

A state is whatever about the past helps to predict the future. CVA finds the combinations of past
readings and actions that correlate best with future readings, once the effect of future actions is
regressed out. Those combinations estimate the state, and least squares then gives the matrices. See
Larimore (1990), "Canonical variate analysis in identification, filtering, and adaptive control".
Episodes may be short, so we pad the past with zeros. The result is only a start for EM.
"""

import numpy as np

from ...gaussian.linear import LinearGaussian
from ...numerics.arrays import Floats
from .data import SeriesData, covariance, deviations
from .regression import least_squares

_PAST_ROWS = 10
"""How many readings make up the past. A round number."""
_FUTURE_ROWS = 8
"""How many make up the future, unless most episodes are too short for that."""
_START_VARIANCE = 0.5
"""The first guess at the variance of a first state, where all states have 1. A round number."""
_JITTER = 1e-5
"""Added to the diagonal of each covariance of standardised numbers, to keep it invertible."""


def canonical_states(data: SeriesData) -> Floats:
    """Return (N, M) standardised estimates of the state, with the most predictive columns first."""
    times, count = data.times, len(data.times)
    readings = (data.filled - data.centre) / data.scale
    both = np.hstack([readings, data.features])
    past = np.hstack(
        [np.roll(both, lag, axis=0) * (times >= lag)[:, None] for lag in range(_PAST_ROWS)]
    )
    lengths = np.diff(data.series.bounds)
    rows_left = np.repeat(lengths, lengths) - times - 1
    horizon = int(np.clip(np.median(rows_left), 1, _FUTURE_ROWS))
    rows = np.arange(count)[rows_left >= horizon]
    ahead = [rows + step + 1 for step in range(horizon)]
    actions = np.hstack([data.features[each] for each in ahead])

    def whitened(values: Floats) -> tuple[Floats, Floats]:
        values = values - least_squares(actions, values)(actions)
        root = np.linalg.cholesky(covariance(values) + _JITTER * np.eye(values.shape[1]))
        whitening = np.linalg.inv(root).T
        return values @ whitening, whitening

    before, whitening = whitened(past[rows])
    after, _ = whitened(np.hstack([readings[each] for each in ahead]))
    directions = np.linalg.svd(before.T @ after, full_matrices=False)[0]
    states = past @ (whitening @ directions)
    return np.asarray((states - states.mean(axis=0)) / deviations(states))


def regressed_model(data: SeriesData, states: Floats) -> LinearGaussian:
    """Return the linear model that fits some estimates of the state.

    Args:
        data: the data.
        states: (N, D), of unit scale.

    Returns:
        A model whose controls are the actions' features.
    """
    rows, size = data.settled_steps, states.shape[1]
    inputs = np.hstack([states[rows - 1], data.features[rows]])
    transition = least_squares(inputs, states[rows])
    sensor = least_squares(states[rows], data.filled[rows])
    sensor_noise = covariance(data.filled[rows] - sensor(states[rows]))
    return LinearGaussian(
        transition=transition.weights[:size].T,
        control=transition.weights[size:].T,
        transition_offset=transition.offset,
        transition_noise=covariance(states[rows] - transition(inputs)) + _JITTER * np.eye(size),
        sensor=sensor.weights.T,
        sensor_offset=sensor.offset,
        sensor_noise=sensor_noise + _JITTER * np.diag(data.scale**2),
        start_mean=states[data.times == 0].mean(axis=0),
        start_covariance=_START_VARIANCE,
    )

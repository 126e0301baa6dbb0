"""Nonlinear dynamics behind noisy sensors, by the prediction-error method.

The transition's network is trained to make the Kalman filter predict each next reading well. EM has
the same aim, but all but stops where the transition has little noise, as in most machines: the
smoothed states then obey the present model, right or wrong, and so teach it nothing.

Each round records the filter's gains, takes some steps of gradient descent, and rescales the three
covariances by a step of the minorise-maximise (MM) algorithm for variance components.
"""

import numpy as np
from numpy.random import Generator

from ...gaussian.learned import Regression, StateSpaceModel
from ...gaussian.matrices import covariance_root
from ...numerics.arrays import Array, Floats
from ...numerics.network import NetworkTrainer, falling_rates
from .data import RESOLUTION, Candidate, SeriesData
from .filter_gradient import Gradient, RecordedFilter
from .regression import LEARNING_RATE, UNITS, WEIGHT_DECAY, ResidualFit

_TEST_STEPS = 400
"""The steps of gradient descent in the test for nonlinearity."""
_TEST_ERROR_RATIO = 0.98
"""That test passes if a network cuts some channel's held-out squared error to under this share."""
_HUBER_THRESHOLD = 2.0
"""Its loss is Huber's beyond this many deviations of the linear fit's errors."""
_TRAINING_ROUNDS = 13
"""The rounds in which the network is trained."""
_CALIBRATION_ROUNDS = 3
"""The rounds after those, which fit only the noises, to the held-out readings. The network's errors
are larger there, as they will be in new episodes."""
_STEPS_PER_ROUND = 40
"""The steps of gradient descent in each."""
_WARM_PACE = 0.5
"""The learning rate for a network that was trained before, as a share of that for a new one."""
_NOISE_SHRINKAGE = 0.7
"""Each round of training multiplies the transition's noise by this. With too little noise, the
filter relies on the model for longer, which exposes small errors that the noise would absorb."""
_VARIANCE_FLOOR = 1e-5
"""Added to each variance of the state, which has unit scale, so that it can grow again."""
_MIN_OUTPUT_SCALE = 0.01
"""The network's outputs are in units of the state's usual change in a step, plus this."""


def has_predictable_errors(linear: Candidate, data: SeriesData, rng: Generator) -> bool:
    """Test whether a network can predict a linear model's errors on held-out steps.

    Args:
        linear: the linear model.
        data: the data.
        rng: the source of every random choice.
    """
    rows = data.settled_steps
    inputs = np.hstack([linear.means[rows - 1], data.features[rows]])
    errors = np.nan_to_num(linear.errors[rows])
    is_test = data.is_held_out[rows]
    fit = ResidualFit(inputs, errors, rng, _HUBER_THRESHOLD)
    fit.train(inputs[~is_test], errors[~is_test], _TEST_STEPS)
    return bool(fit.keep_where_better(inputs[is_test], errors[is_test], _TEST_ERROR_RATIO).any())


def fit_nonlinear(model: StateSpaceModel, data: SeriesData, rng: Generator) -> StateSpaceModel:
    """Train a model's network and its noises. The network is not trained on the held-out rows.

    Args:
        model: the first guess, whose state has about zero mean and unit scale. It may be linear.
        data: the data.
        rng: the source of every random choice.

    Returns:
        A model with a network in its transition.

    Raises:
        ValueError: if the filter overflows.
    """
    linear = model.transition
    recorded = RecordedFilter(model, data, rng)
    scale = np.diff(recorded.means, axis=0).std(axis=(0, 1)) + _MIN_OUTPUT_SCALE
    trainer = NetworkTrainer(len(linear.weights), model.state_size, UNITS, rng)
    rates = falling_rates(LEARNING_RATE, _TRAINING_ROUNDS * _STEPS_PER_ROUND)
    if linear.network is not None:
        trainer.start_from(linear.network.times(np.diag(1 / scale)))
        rates *= _WARM_PACE

    def transition() -> Regression:
        return linear._replace(network=trainer.network.times(np.diag(scale)).copy())

    for round_rates in rates.reshape(_TRAINING_ROUNDS, -1).tolist():
        gradients = []
        for rate in round_rates:
            gradient = recorded.gradient(transition(), ~data.is_held_out)
            errors = -scale * gradient.by_transition[0]
            trainer.step(gradient.layers, errors, rate, WEIGHT_DECAY)
            gradients.append(gradient._replace(layers=[]))
        model = model.replace(transition=transition())
        model = _with_better_noises(model, data, gradients, _NOISE_SHRINKAGE)
        recorded = RecordedFilter(model, data, rng)
    for number in range(_CALIBRATION_ROUNDS):
        if number:
            recorded = RecordedFilter(model, data, rng)
        gradients = [
            recorded.gradient(model.transition, data.is_held_out) for _ in range(_STEPS_PER_ROUND)
        ]
        model = _with_better_noises(model, data, gradients, 1.0)
    return model


def _with_better_noises(
    model: StateSpaceModel, data: SeriesData, gradients: list[Gradient], shrinkage: float
) -> StateSpaceModel:
    """Move a model's noises and its start towards their most likely values.

    Args:
        model, data: the model, and what it is fitted to.
        gradients: those of a round's batches.
        shrinkage: multiplies the transition's noise.
    """
    by_transition = np.concatenate([each.by_transition for each in gradients], axis=1)
    by_reading = np.concatenate([each.by_reading for each in gradients], axis=1)
    by_start = np.concatenate([each.by_start for each in gradients], axis=1)
    floor = _VARIANCE_FLOOR * np.eye(model.state_size)
    sensor_floor = np.diag(RESOLUTION * data.change_scale) ** 2
    mean_slope = by_start[0].sum(axis=0) / max(by_start.shape[1], 1)
    return model.replace(
        transition_noise=shrinkage * _rescaled(model.transition_noise, by_transition) + floor,
        sensor_noise=_rescaled(model.sensor_noise, by_reading) + sensor_floor,
        start_mean=model.start_mean + model.start_covariance @ mean_slope,
        start_covariance=_rescaled(model.start_covariance, by_start) + floor,
    )


def _rescaled(covariance: Floats, slopes: Array) -> Floats:
    """Move the covariance of a noise towards its most likely value.

    There, the log-likelihood's slopes with respect to that noise are as large as chance makes them.
    For one dimension, the deviation is multiplied by the root of the ratio of their sizes.

    Args:
        covariance: (M, M).
        slopes: (2, any, M), real and by chance, as a `Gradient` has them.
    """
    root = covariance_root(covariance)
    whitened = slopes @ root
    # The identity leaves a direction as it is if the data say nothing of it.
    real, by_chance = whitened.swapaxes(1, 2) @ whitened + np.eye(len(root))
    # This solves X by_chance X = real, with the symmetric X = half @ half.T.
    lower = np.linalg.cholesky(by_chance)
    values, vectors = np.linalg.eigh(lower.T @ real @ lower)
    half = root @ np.linalg.solve(lower.T, vectors * np.abs(values) ** 0.25)
    return np.asarray(half @ half.T)

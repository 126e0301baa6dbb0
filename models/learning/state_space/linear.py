"""A `LinearGaussian` of unknown order: subspace identification, then EM, then BIC.

Each order is fitted from the subspace estimate and, if there is one, from the last round's model
of that order. EM creeps where the noise is large, so the second start lets its work add up.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy import linalg

from ...filters.kalman.series import forward
from ...gaussian.em import ModelFit, fit_linear
from ...gaussian.learned import Regression, StateSpaceModel
from ...gaussian.linear import PARAMETERS, LinearGaussian
from ...numerics.arrays import Floats
from .data import SeriesData, covariance
from .subspace import canonical_states, regressed_model

MAX_ORDER = 16
"""The most dimensions that a hidden state may have. A round number."""
_PATIENCE = 2
"""The search stops after so many orders in a row that do not raise BIC. It is 2 because a second
dimension, a velocity, may be needed before the first pays."""
_EM_TOLERANCE = 0.05
"""EM stops when its cycles gain under so many nats."""
_RELATIVE_JITTER = 1e-9
"""Keeps the covariance of the state invertible, as a share of its largest variance."""


def fit_orders(
    data: SeriesData, starts: Mapping[int, LinearGaussian], cycles: int
) -> tuple[LinearGaussian | None, dict[int, LinearGaussian]]:
    """Fit linear models of rising order.

    Args:
        data: the data.
        starts: by order, models that were fitted to part of the data.
        cycles: the most cycles of accelerated EM from each start.

    Returns:
        The model with the highest BIC, or None if every filter overflowed; and by order, the starts
        for the next fit. Their controls are the actions' features.
    """
    series = data.controlled_series
    states = canonical_states(data)
    penalty = data.parameters_per_dimension * np.log(len(states)) / 2
    found: dict[int, ModelFit] = {}
    best = None
    for order in range(max(min(starts, default=1), 1), min(MAX_ORDER, states.shape[1]) + 1):
        guesses = [regressed_model(data, states[:, :order])]
        fits = []
        for guess in guesses + ([starts[order]] if order in starts else []):
            with suppress(ValueError, np.linalg.LinAlgError):  # An unstable guess may overflow.
                fits.append(fit_linear(guess, series, PARAMETERS, cycles, _EM_TOLERANCE))
        if fits:
            found[order] = max(fits, key=lambda fit: fit.log_likelihood)
            best = max(found, key=lambda each: found[each].log_likelihood - penalty * each)
        if order >= (best or 0) + _PATIENCE:
            break
    if best is None:
        return None, {}
    return found[best].model, {
        order: fit.model for order, fit in found.items() if order >= best - 1
    }


def fit_order(data: SeriesData, order: int, cycles: int) -> LinearGaussian:
    """Fit a linear model of one order, from the subspace estimate.

    Args:
        data, cycles: as for `fit_orders`.
        order: the state's dimension.

    Returns:
        A model whose controls are the actions' features.

    Raises:
        ValueError: if the filter overflows.
    """
    guess = regressed_model(data, canonical_states(data)[:, :order])
    series = data.controlled_series
    model: LinearGaussian = fit_linear(guess, series, PARAMETERS, cycles, _EM_TOLERANCE).model
    return model


def as_state_space(model: LinearGaussian, data: SeriesData) -> StateSpaceModel:
    """Rewrite a fitted model in a basis that suits a network.

    In the data, the new state has unit covariance, and the filter's means are uncorrelated.

    Args:
        model: a model whose controls are the actions' features.
        data: what it was fitted to.
    """
    filtered = forward(model, data.controlled_series)
    roots = filtered.roots()
    centre, known = filtered.means.mean(axis=0), covariance(filtered.means)
    total = known + np.einsum("nik,njk->ij", roots, roots) / len(roots)
    total += _RELATIVE_JITTER * total.max() * np.eye(len(total))
    into = linalg.eigh(known, total)[1][:, ::-1]  # The new state is (x - centre) @ into.
    back = np.linalg.inv(into)
    drift = model.transition @ centre + model.transition_offset - centre

    def moved(matrix: Floats) -> Floats:
        values, vectors = np.linalg.eigh(into.T @ matrix @ into)
        return np.asarray((vectors * np.maximum(values, _RELATIVE_JITTER)) @ vectors.T)

    return StateSpaceModel(
        transition=Regression(
            np.vstack([back @ model.transition.T, model.control.T]) @ into, drift @ into
        ),
        sensor=model.sensor @ back.T,
        sensor_offset=model.sensor_offset + model.sensor @ centre,
        transition_noise=moved(model.transition_noise),
        sensor_noise=model.sensor_noise + _RELATIVE_JITTER * np.diag(data.scale**2),
        start_mean=(model.start_mean - centre) @ into,
        start_covariance=moved(model.start_covariance),
        actions=data.coding,
    )

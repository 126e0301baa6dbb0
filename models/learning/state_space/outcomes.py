"""Rewards and endings, as functions of the filter's means.

A step that ends an episode often pays far more or less than any other, so it has a regression of
its own. The other rewards are quadratic if that predicts held-out rows about as well as a network.
"""

import numpy as np
from numpy.random import Generator

from ...gaussian.learned import Outcomes, Regression
from ...numerics.arrays import Bools, Floats
from ...numerics.network import Network, NetworkTrainer, falling_rates, single
from .data import Candidate, SeriesData, deviations
from .regression import ResidualFit, least_squares

_REWARD_STEPS = 1000
"""The steps of gradient descent for a reward's network."""
_QUADRATIC_ALLOWANCE = 1.03
"""A quadratic reward is kept unless its held-out squared error is over this times the network's."""
_OUTLIER_ERRORS = 6
"""Nor is it kept if a reward lies beyond its range by so many times its usual error."""
_NEGLIGIBLE_SHARE = 0.2
"""That reward must also lie beyond by this share of the rewards' own range."""
_MAX_QUADRATIC_INPUTS = 24
"""With more inputs than this, a quadratic has too many terms to try."""
_MIN_VARIANCE_SHARE = 0.02
"""A quadratic weighs each row by its expected squared error, down to this share of the mean."""
_ENDING_REWARD_RIDGE = 1.0
"""There may be very few endings, so the linear part of their reward is shrunk."""
_STEPS_PER_ENDING = 10
"""And their network gets only so many steps of gradient descent for each."""
_ENDING_UNITS = 24
"""The width of the network for the chance of an ending."""
_ENDING_STEPS = 1500
"""Its steps of gradient descent."""
_ENDING_RATE = 2e-2
"""Its first learning rate."""
_ENDING_DECAY = 0.02
"""Its weight decay."""
_ENDING_SHARE = 0.05
"""Endings are repeated until they are about this share of the rows, so that each batch has some."""


def fit_outcomes(
    data: SeriesData, best: Candidate, rewards: Floats, ended: Bools, rng: Generator
) -> Outcomes:
    """Learn what steps pay, and when they end an episode.

    Args:
        data: the data.
        best: the dynamics, with the filter's mean at each row.
        rewards, ended: (N,), what came of the step that led to each row.
        rng: the source of every random choice.

    Returns:
        The reward and, if any episode ended, the chance and the reward of an ending.
    """
    means = best.means
    steps = data.steps
    rows = steps if ended[steps].all() else steps[~ended[steps]]
    inputs = np.hstack([means[rows - 1], data.features[rows], means[rows]])
    n_causes = inputs.shape[1] - means.shape[1]
    # The next mean reveals more of the last state, so a fair trial gives the quadratic that too.
    # Under linear dynamics, its expectation is still a quadratic in the state and the action.
    n_tried = inputs.shape[1] if best.model.is_linear else n_causes
    reward = _fit_reward(
        inputs, rewards[rows, None], data.is_held_out[rows], n_causes, n_tried, rng
    )
    if not ended.any():
        return Outcomes(reward)
    last = np.flatnonzero(ended)
    endings = np.hstack([means[last - 1], data.features[last], means[last]])
    paid = rewards[ended, None]
    fit = ResidualFit(endings, paid, rng, ridge=_ENDING_REWARD_RIDGE)
    fit.train(endings, paid, min(len(paid) * _STEPS_PER_ENDING, _REWARD_STEPS))
    odds = _fit_ending_odds(means[steps], ended[steps], rng)
    return Outcomes(reward, odds, _finished(fit.function(), paid))


def _fit_reward(
    inputs: Floats, rewards: Floats, is_test: Bools, n_causes: int, n_tried: int, rng: Generator
) -> Regression:
    """Fit (N, 1) rewards. The first `n_causes` inputs are the state and the action.

    A quadratic in those is returned if one in the first `n_tried` does well on the `is_test` rows.
    """
    fit = ResidualFit(inputs, rewards, rng)
    fit.train(inputs[~is_test], rewards[~is_test], _REWARD_STEPS)
    network = _finished(fit.function(), rewards)
    if network.network is None:
        return network
    if n_tried <= _MAX_QUADRATIC_INPUTS and is_test.any():
        quadratic = _quadratic(inputs[~is_test], rewards[~is_test], n_tried)
        ours, theirs = (
            np.square(rewards - each(inputs))[is_test].sum() for each in (quadratic, network)
        )
        # A sparse reward is too rare for the held-out rows to speak for it.
        if ours < _QUADRATIC_ALLOWANCE * theirs and not _has_outliers(rewards, quadratic(inputs)):
            return _finished(_quadratic(inputs, rewards, n_causes), rewards)
    fit.train(inputs, rewards, _REWARD_STEPS)
    return _finished(fit.function(), rewards)


def _has_outliers(rewards: Floats, predicted: Floats) -> bool:
    """Return whether any of the `rewards` is far outside the range of the `predicted` ones."""
    margin = _OUTLIER_ERRORS * np.sqrt(np.square(rewards - predicted).mean())
    margin += _NEGLIGIBLE_SHARE * np.ptp(rewards)
    return bool(max(rewards.max() - predicted.max(), predicted.min() - rewards.min()) > margin)


def _quadratic(inputs: Floats, rewards: Floats, n_causes: int) -> Regression:
    """Return the best quadratic in the first `n_causes` inputs, which ignores the others."""
    causes = inputs[:, :n_causes]
    left, right = np.triu_indices(n_causes)
    terms = np.hstack([causes, causes[:, left] * causes[:, right]])
    predicted = least_squares(terms, rewards)(terms)
    # Behind noisy sensors, a large cost is predicted less exactly than the small ones that matter.
    squares = np.square(rewards - predicted)
    floor = _MIN_VARIANCE_SHARE * squares.mean() + np.finfo(float).tiny
    variances = np.maximum(least_squares(predicted, squares)(predicted)[:, 0], floor)
    fit = least_squares(terms, rewards, precisions=variances.mean() / variances)
    weights = np.zeros((inputs.shape[1], 1))
    weights[:n_causes] = fit.weights[:n_causes]
    curvature = np.zeros((inputs.shape[1], inputs.shape[1]))
    curvature[left, right] = fit.weights[n_causes:, 0]
    return Regression(weights, fit.offset, curvature=(curvature + curvature.T) / 2)


def _finished(function: Regression, rewards: Floats) -> Regression:
    """Keep a function within the rewards seen, so that a plan cannot profit from extrapolation."""
    return function._replace(limits=np.array([rewards.min(), rewards.max()]))


def _fit_ending_odds(reached: Floats, ended: Bools, rng: Generator) -> Network:
    """Fit the log-odds that a step ends the episode, from the (N, D) means that it reached."""
    centre, scale = reached.mean(axis=0), deviations(reached)
    endings = np.flatnonzero(ended)
    repeats = max(int(_ENDING_SHARE * len(ended) / len(endings)), 1)
    rows = np.append(np.arange(len(ended)), np.repeat(endings, repeats - 1))
    trainer = NetworkTrainer(len(centre), 1, _ENDING_UNITS, rng)
    trainer.network.last_bias[:] = np.log(ended.mean())
    trainer.train(
        (reached[rows] - centre) / scale,
        ended[rows, None],
        falling_rates(_ENDING_RATE, _ENDING_STEPS),
        weight_decay=_ENDING_DECAY,
        is_logistic=True,
    )
    network = trainer.network.on_raw_inputs(centre, scale)
    # Repeating the endings multiplied their odds.
    return network._replace(last_bias=single(network.last_bias - np.log(repeats)))

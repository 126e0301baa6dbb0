"""Behaviour cloning: what a log's authors usually did in a situation.

They chose by what they saw, and a belief does not determine that: a crew that services a machine
when a noisy gauge passes a mark does different things in the same hidden state. So the regression
takes the latest reading beside the belief. It would smooth away what they did at the rarest
readings, which is often the most drastic action. So there the nearest logged step decides.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax

from ....models.discrete import DiscreteModel
from ....models.gaussian_pomdp.model import GaussianPOMDP
from ....models.learning.dirichlet import best_prior
from ....models.learning.family import Model
from ....models.memory.network import MemoryNetwork
from ....models.numerics.arrays import Array, Bools, Floats, Ints
from ....models.numerics.codes import MixedRadix
from ....models.simulator import SKIPPED
from .persistence import is_outside, supported_range
from .replay import Replay
from .support import SmoothSupport

# These are round numbers, and were not tuned.
_USUAL_SHARE = 0.25
"""An action is usual if its probability is at least this share of the likeliest action's."""
_MAX_SENSOR_VALUES = 256
"""The reading of a sensor with more values than this is left out."""
_MAX_ROWS = 6000
"""A regression is fitted to about so many steps, which are shared equally among the actions."""
_RIDGES = (100.0, 1.0, 0.01)
"""The penalties that are tried in turn, for as long as held-out steps are predicted better."""
_ITERATIONS = 60
"""The iterations of L-BFGS for each."""


class Behaviour(NamedTuple):
    """A multinomial logistic regression for numbered actions, or a linear one for real actions.

    Attributes:
        centre, scale: (R,) each, which standardise the numbers of a reading.
        weights: (F + R, A) or (F + R, U), on the features of the belief and on those numbers.
        extremes: (E, R): the logged real readings that are among the highest or lowest of a sensor.
        extreme_actions: (E,): the numbered action that was taken at each.
        ordinary: (2, R): the limits between which no reading is extreme.
    """

    centre: Floats
    scale: Floats
    weights: Floats
    extremes: Floats
    extreme_actions: Ints
    ordinary: Floats

    @classmethod
    def cloned(
        cls, model: Model, support: SmoothSupport, replay: Replay, rng: Generator
    ) -> "Behaviour":
        """Fit the regression.

        Args:
            model: the model whose filter made the replay.
            support: gives the features of a belief.
            replay: the log.
            rng: draws the steps that are used.

        Returns:
            The behaviour.
        """
        actions = replay.steps.actions
        groups = actions if actions.ndim == 1 else np.zeros(len(actions), np.int64)
        sizes = np.bincount(groups)
        chances = np.minimum(_MAX_ROWS / np.count_nonzero(sizes) / sizes[groups], 1)
        kept = rng.permutation(np.flatnonzero(rng.random(len(chances)) < chances))
        rows = replay.steps.rows[kept]
        readings = _readings(model, replay.observations[rows])
        shown = np.ma.masked_invalid(readings)
        centre, scale = shown.mean(axis=0).filled(0), shown.std(axis=0).filled(0)
        scale = np.where(scale > 0, scale, 1)
        features = support.features(support.locate(model, replay.beliefs[rows]))
        inputs = np.hstack([features, _standardised(readings, centre, scale)])
        if actions.ndim == 2:
            gram = inputs.T @ inputs + _RIDGES[-1] * np.eye(inputs.shape[1])
            weights = np.linalg.solve(gram, inputs.T @ actions[kept])
        else:
            weights = _logistic(inputs, actions[kept], 1 / chances[kept], len(model.action_names))

        ordinary = np.outer([-1, 1], np.full(len(centre), np.inf))
        if isinstance(model, GaussianPOMDP):
            readings = replay.observations[replay.steps.rows]
            ordinary = supported_range(readings)
            rare = np.flatnonzero(is_outside(readings, ordinary))
            return cls(centre, scale, weights, readings[rare], actions[rare], ordinary)
        return cls(centre, scale, weights, readings[:0], actions[:0], ordinary)

    def predict(self, model: Model, features: Any, observations: Array) -> Floats:
        """Predict the logged action.

        Args:
            model: the model.
            features: (B, F), of the beliefs.
            observations: (B, ...), the latest ones, as the model's filter takes them.

        Returns:
            The (B, A) logarithms of the probabilities of numbered actions, up to a constant in
            each row; or the (B, U) mean of a real action.
        """
        readings = _standardised(_readings(model, observations), self.centre, self.scale)
        return np.asarray(np.hstack([features, readings]) @ self.weights)

    def usual_actions(self, model: Model, features: Any, observations: Array) -> Bools:
        """Return the (B, A) mask of usual actions. The arguments are as for `predict`."""
        logits = self.predict(model, features, observations)
        is_usual: Bools = logits >= logits.max(axis=1, keepdims=True) + np.log(_USUAL_SHARE)
        if len(self.extremes):
            rows = np.flatnonzero(is_outside(observations, self.ordinary))
            ours, logged = (
                _standardised(each, self.centre, self.scale)
                for each in (observations[rows], self.extremes)
            )
            nearest = cdist(ours, logged).argmin(axis=1)
            is_usual[rows] = self.extreme_actions[nearest, None] == np.arange(logits.shape[1])
        return is_usual


def usual_actions(counts: Floats) -> Bools:
    """Return which actions are usual in each state, given the (S, A) `counts` of the logged ones.

    The counts are smoothed by the prior that suits them best. So if the log acts at random, an
    action is not unusual in a state just because it happened to be drawn less often there.
    """
    smoothed = counts + best_prior(counts)
    return np.asarray(smoothed >= _USUAL_SHARE * smoothed.max(axis=1, keepdims=True))


def _standardised(readings: Floats, centre: Floats, scale: Floats) -> Floats:
    """Standardise (B, R) `readings` by their `centre` and `scale`. A gap becomes 0."""
    return np.where(np.isfinite(readings), (readings - centre) / scale, 0)


def _readings(model: Model, observations: Array) -> Floats:
    """Return (B, R) numbers for some `observations` of a `model`, with NaN for a gap."""
    if isinstance(model, MemoryNetwork) or (isinstance(model, DiscreteModel) and model.shows_state):
        return np.empty((len(observations), 0))  # The belief holds the reading.
    if not isinstance(model, DiscreteModel):
        return np.asarray(observations, float)
    sizes = model.observation_sizes
    values = MixedRadix(sizes).decode(observations).T
    indicators = [
        each[:, None] == np.arange(size if size <= _MAX_SENSOR_VALUES else 0)
        for each, size in zip(values, sizes, strict=True)
    ]
    return np.where((observations == SKIPPED)[:, None], np.nan, np.hstack(indicators))


def _logistic(inputs: Floats, actions: Ints, repeats: Floats, n_actions: int) -> Floats:
    """Return the (I, A) weights of a multinomial logistic regression.

    Args:
        inputs: (n, I), in random order. The first input is the constant, which has no penalty.
        actions: (n,).
        repeats: (n,): for how many logged steps each stands.
        n_actions: A.
    """
    targets = (actions[:, None] == np.arange(n_actions)) * repeats[:, None]
    is_penalised = np.arange(inputs.shape[1])[:, None] > 0

    def loss(flat: Floats, rows: slice, ridge: float) -> tuple[float, Floats]:
        weights = flat.reshape(-1, n_actions)
        logs = log_softmax(inputs[rows] @ weights, axis=1)
        shrinkage = ridge * weights * is_penalised
        gradient = inputs[rows].T @ (np.exp(logs) * repeats[rows, None] - targets[rows]) + shrinkage
        return np.sum(shrinkage * weights) / 2 - np.sum(targets[rows] * logs), gradient.ravel()

    def fitted(start: Floats, rows: slice, ridge: float) -> Floats:
        found = minimize(
            loss, start, (rows, ridge), "L-BFGS-B", jac=True, options={"maxiter": _ITERATIONS}
        )
        return np.asarray(found.x)

    held_out = slice(len(inputs) // 3)
    others = slice(held_out.stop, None)
    best = np.zeros(inputs.shape[1] * n_actions)
    best_ridge = _RIDGES[0]
    best_loss = np.inf
    for ridge in _RIDGES:
        flat = fitted(best, others, ridge)
        if (held_out_loss := loss(flat, held_out, 0)[0]) >= best_loss:
            break
        best, best_ridge, best_loss = flat, ridge, held_out_loss
    return fitted(best, slice(None), best_ridge).reshape(-1, n_actions)

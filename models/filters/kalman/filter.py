"""`KalmanFilter` and its beliefs. This package's docstring explains the method."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...errors import UnsuitableError
from ...gaussian.base import AdditiveGaussian, as_floats
from ...gaussian.linear import LinearGaussian
from ...numerics.arrays import Array, Bools, Floats
from ...numerics.checks import require_count
from ...numerics.draws import Key, KeyedGenerator
from ...simulator import Simulator, require_model
from ..interface import Belief, Evidence, Filter
from .series import Series, forward
from .smoothing import backward
from .step import LinearStep, Updated, owned
from .unscented import sigma_points, sigma_weights, update

_SUPPORT_SIZE = 1000
"""A search starts from this many draws of a belief, as many as a particle filter has by default."""
_GENERATOR = KeyedGenerator()
"""The source of those draws."""


@dataclass(eq=False)
class GaussianBelief(Belief):
    """A normal distribution over the state. Its weighted states are its sigma points.

    Attributes:
        means: (B, D).
        roots: (B, D, D). Each covariance is `root @ root.T`.
        log_likelihood: (B,), the log density of the readings on which the belief is based.
    """

    means: Floats
    roots: Floats
    log_likelihood: Floats

    def mean(self) -> Floats:
        return self.means

    def covariance(self) -> Floats:
        return self.roots @ self.roots.swapaxes(-1, -2)

    def weighted_states(self) -> tuple[Floats, Floats]:
        *batch, size = self.means.shape
        flat = _reshaped(self, (-1,))
        states = sigma_points(owned(flat.means), owned(flat.roots)).reshape(
            *batch, 2 * size + 1, size
        )
        weights = np.repeat(sigma_weights(size), [1, 2 * size])
        return states, np.broadcast_to(weights, states.shape[:-1])

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """Draw states from each belief.

        Args:
            count: N, how many from each.
            rng: the source of the draws.

        Returns:
            (B, N, D) states.
        """
        *batch, size = self.means.shape
        standard = rng.standard_normal((*batch, count, size))
        return self.means[..., None, :] + standard @ self.roots.swapaxes(-1, -2)

    def support(self, key: Key) -> tuple[Floats, Floats]:
        states = self.sample(_SUPPORT_SIZE, _GENERATOR.at(key))
        return states, np.full(_SUPPORT_SIZE, 1 / _SUPPORT_SIZE)


class KalmanFilter(Filter):
    """Follows a Gaussian model, for one episode or a batch. Its beliefs are `GaussianBelief`.

    It is exact for a `LinearGaussian`. For a `GaussianModel` it is the unscented Kalman filter,
    which suits a belief that has one peak. It learns nothing from whether an episode ended.

    A reading of None is skipped, and so is any single channel that is NaN. A channel that has no
    noise, and whose value is already certain, is skipped too. A reading or a control of one number
    may leave out its axis. The methods on whole episodes also take a batch, along leading axes.

    Args:
        model: a `LinearGaussian` or a `GaussianModel`.
    """

    def __init__(self, model: Simulator) -> None:
        require_model(model)
        if not isinstance(model, AdditiveGaussian):
            raise UnsuitableError(
                "The Kalman filter needs a LinearGaussian or a GaussianModel, not a "
                f"{type(model).__name__}. The particle filter follows any model."
            )
        self.model = model
        # Nothing is known about whether a user's NumPy functions may run in several threads.
        self.thread_safe = isinstance(model, LinearGaussian)
        self._step: Callable[[Floats, Floats, Bools, Array, Floats], Updated] = (
            LinearStep(model) if isinstance(model, LinearGaussian) else partial(update, model)
        )

    def start(self, observation: Any = None, batch: int | None = None) -> GaussianBelief:
        """Return the belief at the start of an episode.

        Args:
            observation: the (K,) reading at reset, or (B, K) for a batch.
            batch: the number of episodes, if the readings do not show it.
        """
        shape: tuple[int, ...] = ()
        if batch is not None:
            shape = (require_count("batch", batch),)
        elif observation is not None:
            shape = self.model.batch_shape(observation)
        unused = _reshaped(self.initial_beliefs(math.prod(shape)), shape)
        return self._update_shaped(unused, True, self._no_actions(shape), observation)

    def update(
        self, belief: GaussianBelief, action: Any = None, observation: Any = None
    ) -> GaussianBelief:
        """Return the belief after one step, as a new object.

        Args:
            belief: the belief before the step, or a batch of them.
            action: the action taken, for all or for each. Leave it out if the model has only one.
            observation: what was read after it. Without it, this is the prediction.
        """
        if not isinstance(belief, GaussianBelief):
            raise ValueError(f"Expected a GaussianBelief, as `start` gives; got {type(belief)}.")
        actions = self.model.checked_actions(action, belief.means.shape[:-1])
        return self._update_shaped(belief, False, actions, observation)

    def beliefs(self, actions: Any, observations: Any) -> GaussianBelief:
        """Return the T + 1 beliefs of an episode, each given the readings up to its step.

        Args:
            actions: the episode's (T, U) controls, or T numbers. None if the model has one action.
            observations: (T + 1, K), the first being the reading at reset; or (T, K) without it.

        Returns:
            Beliefs whose `mean()` is (T + 1, D), and whose `covariance()` is (T + 1, D, D).
        """
        series, shape = self._series(actions, observations)
        found = forward(self.model, series)
        return _over_episodes(found.means, found.roots(), found.log_likelihoods, shape)

    def smooth(self, actions: Any, observations: Any) -> GaussianBelief:
        """Return the T + 1 beliefs of an episode, each given all of its readings.

        Args:
            actions, observations: the episode, as for `beliefs`.
        """
        series, shape = self._series(actions, observations)
        found = forward(self.model, series, smoothing=True)
        means, roots, _ = backward(self.model, series, found)
        totals = found.log_likelihoods[series.bounds[1:] - 1]
        return _over_episodes(means, roots, totals.repeat(shape[-1]), shape)

    def log_likelihood(self, actions: Any, observations: Any) -> Floats:
        """Return the log density of an episode's readings, given its actions.

        Args:
            actions, observations: the episode, as for `beliefs`.
        """
        series, shape = self._series(actions, observations)
        totals = forward(self.model, series).log_likelihoods[series.bounds[1:] - 1]
        return totals.reshape(shape[:-1])[()]

    def initial_beliefs(self, count: int) -> GaussianBelief:
        size = self.model.state_size
        means = np.zeros((count, size))
        return GaussianBelief(means, np.zeros((count, size, size)), np.zeros(count))

    def update_batch(
        self, beliefs: GaussianBelief, evidence: Evidence
    ) -> tuple[GaussianBelief, bool]:
        starts = np.asarray(evidence.starts, bool)
        readings = self.model.checked_readings(evidence.observations, starts.shape)
        self._require_shapes(beliefs, starts.shape)
        new = self._step(beliefs.means, beliefs.roots, starts, evidence.actions, readings)
        so_far = np.where(starts, 0.0, beliefs.log_likelihood)
        return GaussianBelief(new.means, new.roots, so_far + new.log_densities), False

    def _update_shaped(
        self, old: GaussianBelief, starts: bool, actions: Array, seen: Any
    ) -> GaussianBelief:
        """Update a user's batch, of any shape.

        Args:
            old: the beliefs.
            starts: whether the episodes begin here.
            actions: one for each belief, already checked.
            seen: the readings, as the user gave them.
        """
        shape, size = old.means.shape[:-1], self.model.state_size
        self._require_shapes(old, shape)
        count = math.prod(shape)
        new = self._step(
            old.means.reshape(count, size),
            old.roots.reshape(count, size, size),
            np.ones(count, bool) if starts else np.zeros(count, bool),
            actions.reshape(count, *actions.shape[len(shape) :]),
            self.model.checked_readings(seen, shape).reshape(count, self.model.reading_size),
        )
        return GaussianBelief(
            new.means.reshape(old.means.shape),
            new.roots.reshape(old.roots.shape),
            old.log_likelihood + new.log_densities.reshape(shape)[()],
        )

    def _require_shapes(self, belief: GaussianBelief, batch: tuple[int, ...]) -> None:
        """The kernels check no bounds."""
        size = self.model.state_size
        if belief.means.shape != (*batch, size) or belief.roots.shape != (*batch, size, size):
            raise ValueError(
                f"Expected a GaussianBelief over {size} numbers, with means of shape "
                f"{(*batch, size)}; got means {belief.means.shape} and roots {belief.roots.shape}."
            )

    def _no_actions(self, shape: tuple[int, ...]) -> Array:
        """Return what stands for the actions before a batch of this `shape` has begun."""
        bounds = self.model.action_bounds
        return np.zeros(shape, int) if bounds is None else np.zeros((*shape, len(bounds[0])))

    def _series(self, actions: Any, observations: Any) -> tuple[Series, tuple[int, ...]]:
        """Read a user's episodes. The second result is their shape, (..., T + 1)."""
        model = self.model
        readings = _with_vector_axis("reading", observations, model.reading_size)
        *batch, length, channels = readings.shape
        if actions is not None and model.action_bounds is not None:
            actions = _with_vector_axis("action", actions, len(model.action_bounds[0]))
            given = actions.shape[:-1]
        else:
            given = (*batch, length - 1) if actions is None else np.shape(actions)
        if given not in ((*batch, length - 1), (*batch, length)) or -1 in given or 0 in batch:
            raise ValueError(
                "An episode has as many readings as actions, or one more; got actions of shape "
                f"{np.shape(actions)} and readings of shape {readings.shape}."
            )
        readings = model.checked_readings(readings, (*batch, length))
        if given[-1] == length:
            readings = np.concatenate([np.full((*batch, 1, channels), np.nan), readings], axis=-2)
        shape = readings.shape[:-1]
        count = math.prod(shape)
        if actions is None:
            padded = np.full(count, model.checked_actions(None, ()), np.int8)
        else:
            checked = model.checked_actions(actions, given)
            vector = checked.shape[len(given) :]
            padded = np.zeros((count // shape[-1], shape[-1], *vector), checked.dtype)
            padded[:, 1:] = checked.reshape(padded[:, 1:].shape)
            padded = padded.reshape(count, *vector)
        bounds = np.arange(0, count + 1, shape[-1])
        return Series(padded, readings.reshape(count, channels), bounds), shape


def _with_vector_axis(what: str, values: Any, size: int) -> Floats:
    """Return a sequence of vectors as (..., T, size). Single numbers may lack the last axis."""
    array = as_floats(what, values, size)
    if array.ndim == 1 and not array.size:
        return array.reshape(0, size)
    if size == 1 and (array.ndim == 1 or array.shape[-1:] != (1,)):
        array = array[..., None]
    if array.ndim < 2 or array.shape[-1] != size:
        raise ValueError(f"Expected {what}s of shape (steps, {size}); got shape {array.shape}.")
    return array


def _reshaped(belief: GaussianBelief, shape: tuple[int, ...]) -> GaussianBelief:
    size = belief.means.shape[-1]
    return GaussianBelief(
        belief.means.reshape(*shape, size),
        belief.roots.reshape(*shape, size, size),
        np.reshape(belief.log_likelihood, shape)[()],
    )


def _over_episodes(
    means: Floats, roots: Floats, log_likelihoods: Floats, shape: tuple[int, ...]
) -> GaussianBelief:
    """Give a pass's `means`, `roots` and `log_likelihoods` a `shape`. Shared roots are views."""
    full = (*shape, *roots.shape[1:])
    roots = roots.reshape(full) if len(roots) == len(means) else np.broadcast_to(roots, full)
    return GaussianBelief(means.reshape(*shape, -1), roots, log_likelihoods.reshape(shape))

"""The choice between a delay embedding, a linear hidden state and a nonlinear one."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.random import Generator

from ...gaussian.learned import Coverage, StateSpaceModel
from ...gaussian.linear import LinearGaussian
from ...gaussian.matrices import covariance_root
from ...numerics.arrays import Bools, Floats
from .data import Candidate, SeriesData, assess, covariance
from .delays import DelayFit
from .linear import as_state_space, fit_order, fit_orders
from .nonlinear import fit_nonlinear, has_predictable_errors
from .outcomes import fit_outcomes

_MAX_LAGS = 4
"""The most readings in a delay embedding."""
_MAX_EMBEDDING_SIZE = 48
"""No lag is added that would give the state more dimensions than this. A round number."""
_LAG_GAIN = 0.25
"""One more lag must gain this many nats for each channel. Needless lags make control worse."""
_MAX_LAG_GAIN = 1.0
"""It need not gain more than this in all, however many channels there are."""
_EXACT_ERROR = 0.03
"""No lag is added once every channel's errors are under this share of its usual change."""
_NOISY_ERROR = 0.15
"""A hidden state is sought if some channel's errors are over this share of its usual change."""
_HIDDEN_STATE_ALLOWANCE = 0.02
"""A hidden state is preferred unless it scores so many nats a step less, since it is smaller."""
_NONLINEAR_GAIN = 0.01
"""The nats a step that a network in the hidden state's transition must gain."""
_TRIAL_STEPS = 800
"""The steps of gradient descent by which a number of lags is judged."""
_REFINING_STEPS = 2500
"""The further steps for the chosen number."""
_EM_CYCLES = 12
"""The cycles of accelerated EM from each start of a linear model."""
_DIMENSION_COST = 0.005
"""The nats a step that each further dimension of a nonlinear hidden state must gain."""
_RESTART_GROWTH = 3
"""Once a nonlinear model has won, rivals are fitted only when the data grow by this factor."""
_OVERFLOWS = (ValueError, np.linalg.LinAlgError)
"""What an unstable model raises when its filter overflows."""
_MIN_STEPS_FOR_HIDDEN_STATE = 100
"""With fewer steps than this, the last reading is taken to be the state."""
_COVERAGE_SIZE = 4000
"""How many of the filter's means a model keeps, for its planner to start from."""


class Identification:
    """The best dynamics found for some data.

    Args:
        data: the data.
        warm_start: the `warm_start` of the last fit, or an empty mapping.
        rng: the source of every random choice.
        is_observed: whether the last reading is known to be the state.

    Attributes:
        best: the winner.
        scores: by a few words for each model that was tried, its held-out nats a step.
        warm_start: where the next fit's searches for a hidden state begin.
    """

    def __init__(
        self, data: SeriesData, warm_start: Any, rng: Generator, is_observed: bool = False
    ) -> None:
        self._data = data
        self._rng = rng
        self.scores: dict[str, float] = {}
        self.warm_start = dict(warm_start)
        self._delays = self._best_delays(1 if is_observed else _MAX_LAGS)
        self.best = self._delays.candidate
        has_enough = len(data.steps) >= _MIN_STEPS_FOR_HIDDEN_STATE
        if has_enough and not is_observed and self.unexplained.max() > _NOISY_ERROR:
            hidden = self._best_hidden_state()
            if hidden and hidden.score > self.best.score - _HIDDEN_STATE_ALLOWANCE:
                self.best = hidden

    @property
    def name(self) -> str:
        """A few words for the winner."""
        return next(name for name, score in self.scores.items() if score == self.best.score)

    @property
    def unexplained(self) -> Floats:
        """(K,), the scale of the winner's errors, as a share of each channel's usual change."""
        return np.asarray(self.best.error_scale / self._data.change_scale)

    def model(self, rewards: Floats, ended: Bools, discount: float) -> StateSpaceModel:
        """Finish the winner, and give it outcomes.

        Args:
            rewards, ended: (N,), what came of the step that led to each row.
            discount: the model's discount.
        """
        data, best = self._data, self.best
        if best is self._delays.candidate:
            best = self._delays.refine(_REFINING_STEPS)
        going_on = best.means[~ended]
        sample = self._rng.permutation(len(going_on))[:_COVERAGE_SIZE]
        corrections = (best.means - best.predicted)[data.settled_steps]
        coverage = Coverage(
            going_on[sample].astype(np.float32),
            np.array([best.means.min(axis=0), best.means.max(axis=0)]),
            covariance_root(covariance(corrections)),
        )
        outcomes = fit_outcomes(data, best, rewards, ended, self._rng)
        return best.model.replace(outcomes=outcomes, coverage=coverage, discount=discount)

    def _best_delays(self, max_lags: int) -> DelayFit:
        data = self._data
        channels = len(data.scale)
        best = DelayFit(data, 1, _TRIAL_STEPS, self._rng)
        self.scores["the last reading"] = best.candidate.score
        needed_gain = min(_LAG_GAIN * channels, _MAX_LAG_GAIN)
        for lags in range(2, max_lags + 1):
            is_exact = (best.candidate.error_scale < _EXACT_ERROR * data.change_scale).all()
            size = lags * channels + (lags - 1) * data.features.shape[1]
            n_rows = np.count_nonzero(data.times >= lags)
            if is_exact or size > _MAX_EMBEDDING_SIZE or n_rows < _MIN_STEPS_FOR_HIDDEN_STATE:
                break
            longer = DelayFit(data, lags, _TRIAL_STEPS, self._rng)
            self.scores[f"the last {lags} readings"] = longer.candidate.score
            if longer.candidate.score < best.candidate.score + needed_gain:
                break
            best = longer
        return best

    def _best_hidden_state(self) -> Candidate | None:
        """Train the last fit's nonlinear model further and, unless that is enough, start afresh."""
        data = self._data
        nonlinear = []
        if last := self.warm_start.pop("nonlinear", None):
            model = StateSpaceModel.from_content(last).replace(actions=data.coding)
            with suppress(*_OVERFLOWS):
                nonlinear.append(assess(model, data))
            nonlinear += self._trained(model)
        linear = None
        if not nonlinear or len(data.times) >= _RESTART_GROWTH * self.warm_start["restart_rows"]:
            self.warm_start["restart_rows"] = len(data.times)
            linear = self._best_linear()
        if linear and (last or has_predictable_errors(linear, data, self._rng)):
            nonlinear += self._trained(linear.model)
            # A linear model imitates a nonlinear one with more dimensions. So a smaller order is
            # tried too: one that gives each channel a position and a velocity.
            if (order := 2 * linear.model.reading_size) < linear.model.state_size:
                with suppress(*_OVERFLOWS):
                    smaller = as_state_space(fit_order(data, order, _EM_CYCLES), data)
                    nonlinear += self._trained(smaller)
        if not nonlinear:
            return linear
        best = max(nonlinear, key=lambda each: each.score - _DIMENSION_COST * each.model.state_size)
        self.scores[f"a nonlinear hidden state of order {best.model.state_size}"] = best.score
        if linear and best.score < linear.score + _NONLINEAR_GAIN:
            return linear
        self.warm_start["nonlinear"] = best.model.to_content()
        return best

    def _best_linear(self) -> Candidate | None:
        data = self._data
        earlier = map(LinearGaussian.from_content, self.warm_start.get("linear", []))
        fitted, starts = fit_orders(data, {each.state_size: each for each in earlier}, _EM_CYCLES)
        self.warm_start["linear"] = [each.to_content() for each in starts.values()]
        if fitted is None:
            return None
        linear = assess(as_state_space(fitted, data), data)
        self.scores[f"a linear hidden state of order {fitted.state_size}"] = linear.score
        return linear

    def _trained(self, start: StateSpaceModel) -> list[Candidate]:
        """Return the nonlinear model that is trained from a `start`, or nothing if it overflows."""
        try:
            return [assess(fit_nonlinear(start, self._data, self._rng), self._data)]
        except _OVERFLOWS:
            return []

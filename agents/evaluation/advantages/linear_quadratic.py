"""The noise in the returns of a linear Gaussian model, whose costs have a closed form.

An action that differs by d from the regulator's, at the Kalman filter's mean, costs d' C d, where C
is the curvature of that step (see models/solvers/lqg.py). So the optimum minus the discounted sum
of those costs has the mean of the return, and the rest of the return is noise. The same holds for
the plain sum of rewards, with the regulator for a discount of 1.
"""

import numpy as np

from ....models.errors import UnsuitableError
from ....models.filters.kalman.filter import KalmanFilter
from ....models.gaussian.linear import LinearGaussian
from ....models.solvers.lqg import regulator_stages, require_linear_control
from ....models.solvers.reference import reference_values
from ..decision_log import LoggedDecisions
from ..scores import Evaluation
from .decomposition import Noise


class LinearQuadraticNoise:
    """A `NoiseMeter` for a `LinearGaussian` with real actions. It gives one control variate.

    Args:
        model: the model.
        discount: the discount of the return.
        horizon: the number of steps in an episode.
        episodes: how many episodes the evaluation has.

    Raises:
        UnsuitableError: if the model's optimum is not known.
    """

    def __init__(self, model: LinearGaussian, discount: float, horizon: int, episodes: int) -> None:
        self._model = require_linear_control(model)
        self._discounts = (1.0, discount)
        optima = [reference_values(model, each, horizon).upper for each in self._discounts]
        if None in optima:
            raise UnsuitableError("the model's optimum is not known")
        self._stages = [regulator_stages(model, each, horizon) for each in self._discounts]
        # For each episode and each of the two discounts: the optimum, less the costs so far.
        self._estimates = np.tile(np.array(optima, float), (episodes, 1))

    def add(self, decisions: LoggedDecisions) -> None:
        tracker = KalmanFilter(self._model)
        actions = None
        # No episode ends early, so every step has the same rows.
        for logged in decisions.by_step(len(decisions.episodes)):
            step = int(logged.steps[0])
            if step == 0:
                beliefs = tracker.start(logged.observations)
            else:
                beliefs = tracker.update(beliefs, actions, logged.observations)
            actions = logged.actions.reshape(len(logged.episodes), -1)
            errors = beliefs.mean() - self._model.target
            for column, discount in enumerate(self._discounts):
                gain, curvature, _ = self._stages[column][step]
                deviations = actions + errors @ gain[:, :-1].T + gain[:, -1]
                costs = (deviations @ curvature * deviations).sum(axis=1)
                self._estimates[logged.episodes, column] -= discount**step * costs

    def noise(self, evaluation: Evaluation) -> Noise:
        returns = np.column_stack([evaluation.returns, evaluation.discounted_returns])
        noise = returns - self._estimates
        return Noise(noise[:, :1], noise[:, 1:])

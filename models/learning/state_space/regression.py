"""Least squares, with a small neural network for what a linear function leaves unexplained.

Shapes use N for the rows, I for the inputs and M for the outputs.
"""

import numpy as np
from numpy.random import Generator

from ...gaussian.learned import Regression
from ...numerics.arrays import Bools, Floats
from ...numerics.network import NetworkTrainer, falling_rates
from .data import deviations

_RIDGE = 1e-6
"""The penalty on the squared weights of standardised inputs. It only settles exact collinearity."""
UNITS = 48
"""The width of the network's layers. Wider ones cost a planner more than they gained."""
LEARNING_RATE = 1e-2
"""The first step's rate, which then falls to zero."""
WEIGHT_DECAY = 0.01
"""Keeps the network smooth away from the data. A round number."""
_EXACT_FIT = 1e-5
"""A linear fit whose errors are under this share of the targets' deviation needs no network."""


def least_squares(
    inputs: Floats, targets: Floats, ridge: float = _RIDGE, precisions: Floats | None = None
) -> Regression:
    """Return the linear function that fits best.

    Args:
        inputs, targets: (N, I) and (N, M).
        ridge: the penalty on the squared weights of the standardised inputs.
        precisions: (N,), how much each row counts. By default, all count once.
    """
    # I may be 0, since a sole action has no features, and `np.average` refuses that.
    centre = inputs.mean(axis=0) if precisions is None else np.average(inputs, 0, precisions)
    scale = deviations(inputs)
    standard = (inputs - centre) / scale
    weighted = standard.T if precisions is None else standard.T * precisions
    mean = np.average(targets, 0, precisions)
    gram = weighted @ standard + ridge * np.eye(len(scale))
    weights = np.linalg.solve(gram, weighted @ (targets - mean)) / scale[:, None]
    return Regression(weights, mean - centre @ weights)


class ResidualFit:
    """A linear function plus a network, which can be trained again as the data change.

    Args:
        inputs, targets: (N, I) and (N, M), which fix the linear part and all the scales.
        rng: the source of the network's weights and batches.
        max_error: errors beyond so many deviations of the linear fit's count as outliers.
        ridge: as for `least_squares`.

    Attributes:
        linear: the linear part.
    """

    def __init__(
        self,
        inputs: Floats,
        targets: Floats,
        rng: Generator,
        max_error: float = np.inf,
        ridge: float = _RIDGE,
    ) -> None:
        self.linear = least_squares(inputs, targets, ridge)
        self._centre = inputs.mean(axis=0)
        self._scale = deviations(inputs)
        spread = (targets - self.linear(inputs)).std(axis=0)
        self._is_needed = spread > _EXACT_FIT * deviations(targets)
        self._spread = np.where(self._is_needed, spread, np.inf)
        self._max_error = max_error
        self._trainer = NetworkTrainer(inputs.shape[1], targets.shape[1], UNITS, rng)

    def train(self, inputs: Floats, targets: Floats, steps: int) -> None:
        """Train the network.

        Args:
            inputs, targets: (N, I) and (N, M).
            steps: the steps of gradient descent.
        """
        if self._is_needed.any() and len(inputs):
            self._trainer.train(
                (inputs - self._centre) / self._scale,
                (targets - self.linear(inputs)) / self._spread,
                falling_rates(LEARNING_RATE, steps),
                max_error=self._max_error,
                weight_decay=WEIGHT_DECAY,
            )

    def keep_where_better(self, inputs: Floats, targets: Floats, ratio: float) -> Bools:
        """Drop the network from each output that it does not help on held-out rows.

        Args:
            inputs, targets: the held-out rows.
            ratio: the squared error must fall to under this share of the linear part's.

        Returns:
            (M,), whether each output keeps the network.
        """
        before = np.square(targets - self.linear(inputs)).sum(axis=0)
        after = np.square(targets - self.function()(inputs)).sum(axis=0)
        self._is_needed &= after < ratio * before
        self._spread = np.where(self._is_needed, self._spread, np.inf)
        return np.asarray(self._is_needed)

    def function(self) -> Regression:
        """Return a copy of the function as it stands."""
        if not self._is_needed.any():
            return self.linear
        network = self._trainer.network.on_raw_inputs(self._centre, self._scale)
        network = network.times(np.diag(np.where(self._is_needed, self._spread, 0.0)))
        return self.linear._replace(network=network.copy())

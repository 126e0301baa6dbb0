"""Value functions that are linear in some features, by least-squares temporal differences (LSTD).

A regression predicts each step's reward and next features from its present features. Running that
linear model for a number of steps gives the finite-horizon values of the policy that took the
steps. With an indicator for each state, it is the Markov chain of the counts.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, eye_array
from scipy.sparse.linalg import splu

from ....models.numerics.arrays import Floats
from .replay import NO_NEXT_ROW, BeliefSteps

_RIDGE = 0.01
"""Keeps the regression well posed, and gives a state that was never left the average value."""


class LinearValues:
    """The linear model of some steps.

    Args:
        features: (N, F), dense or sparse, of the rows between which the steps lead.
        steps: the n steps.
        discount: the discount factor.
    """

    def __init__(self, features: Floats | csr_array, steps: BeliefSteps, discount: float) -> None:
        self._before = features[steps.rows]
        goes_on = np.flatnonzero(steps.next_rows != NO_NEXT_ROW)
        gram = csc_array(self._before.T @ self._before) + _RIDGE * eye_array(features.shape[1])
        self._solve = splu(csc_array(gram)).solve
        moves: Any = self._before[goes_on].T @ features[steps.next_rows[goes_on]]
        if isinstance(features, np.ndarray):
            moves = gram @ _stable(self._solve(moves))
        self._moves = discount * moves
        self._rewards = self._before.T @ steps.rewards

    def coefficients(self, horizon: int) -> Iterator[Floats]:
        """Yield the (F,) coefficients of the value with 1, 2 and up to `horizon` steps left."""
        coefficients = np.zeros(len(self._rewards))
        for _ in range(horizon):
            coefficients = self._solve(self._rewards + self._moves @ coefficients)
            yield coefficients

    def one_step_later(self, totals: Floats) -> Floats:
        """Return the discounted (F,) features that follow the `totals` of some rows' features."""
        return np.asarray(self._moves.T @ self._solve(totals))

    def weights(self, totals: Floats) -> Floats:
        """Return the smallest (n,) weights under which the steps' features have these `totals`."""
        return np.asarray(self._before @ self._solve(totals))

    def residuals(self, targets: Floats) -> Floats:
        """Return what the steps' features fail to predict of their (n,) `targets`."""
        return np.asarray(targets - self._before @ self._solve(self._before.T @ targets))


def _stable(matrix: Floats) -> Floats:
    """Shrink the eigenvalues of a `matrix` to the unit circle, within which a Markov chain's lie.

    A regression on smooth features can extrapolate a short trend into growth without bound.
    """
    values, vectors = np.linalg.eig(matrix)
    if np.abs(values).max() <= 1:
        return matrix
    values /= np.maximum(np.abs(values), 1)
    return np.asarray((vectors * values @ np.linalg.pinv(vectors)).real)

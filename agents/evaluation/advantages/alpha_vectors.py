"""One step's alpha vectors, laid out for many beliefs at once, and the choice of a few of them."""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ....models.numerics.arrays import Floats, Ints
from ....models.solvers.pomdp.policy import POMDPPolicy

_MAX_DENSE_STATES = 256
_MIN_DENSE_SHARE = 0.1
"""Vectors stay sparse if they have more states than the first, and are emptier than the second."""


class AlphaVectors(NamedTuple):
    """N vectors over S states. The value of a belief is its product with the best of them.

    Beliefs need not be normalised: the value of a multiple is that multiple of the value.

    Attributes:
        gains: (N, S), dense or sparse: each vector minus the floor. None is negative.
        floor: (S,).
        actions: (N,), the first action of each vector's plan.
    """

    gains: Floats | csr_array
    floor: Floats
    actions: Ints

    @classmethod
    def of_each_step(cls, policy: POMDPPolicy) -> list[Self]:
        """Split a solver's `policy` by step. One that ignores the step gives a list of one."""
        size = len(policy) * policy.n_states
        is_dense = (
            policy.n_states <= _MAX_DENSE_STATES or policy.gains.nnz >= _MIN_DENSE_SHARE * size
        )
        gains = policy.gains.toarray() if is_dense else policy.gains
        firsts = np.searchsorted(policy.steps, np.arange(len(policy.floor) + 1))
        return [
            cls(gains[first:last], floor, policy.actions[first:last])
            for floor, (first, last) in zip(policy.floor, pairwise(firsts), strict=True)
        ]

    def best(self, beliefs: Floats) -> Ints:
        """Return the index of the best vector for each of the (B, S) `beliefs`."""
        if isinstance(self.gains, csr_array):
            return np.asarray((self.gains @ _sparse_columns(beliefs)).toarray().argmax(axis=0))
        return np.asarray((beliefs @ self.gains.T).argmax(axis=1))

    def values(self, indices: Ints, beliefs: Floats) -> Floats:
        """Multiply each of the (B, S) `beliefs` by its vector among the (B,) `indices`."""
        return np.asarray((self.gains[indices] * beliefs).sum(axis=1) + beliefs @ self.floor)

    def expected_values(self, predictions: Floats, likelihoods: Floats) -> Floats:
        """Find the mean value of the next belief, over the observations that may come.

        Args:
            predictions: (B, S), the probability of each next state.
            likelihoods: (O, S), that of each observation in each next state.

        Returns:
            (B,) values.
        """
        totals = predictions @ (likelihoods.sum(axis=0) * self.floor)
        if isinstance(self.gains, csr_array):
            columns = _sparse_columns(predictions)
            for likelihood in likelihoods:
                totals += (self.gains @ (columns * likelihood[:, None])).toarray().max(axis=0)
        else:
            # With the vectors on the first axis, the maximum runs several times as fast.
            for likelihood in likelihoods:
                totals += ((self.gains * likelihood) @ predictions.T).max(axis=0)
        return np.asarray(totals)

    def witnesses(self, beliefs: Floats, most: int, tolerance: float) -> Floats:
        """Choose a few beliefs whose best vectors give nearly the full value at all the others.

        Each new one is the belief at which the vectors so far lose most.

        Args:
            beliefs: (B, S), those to choose from. The vectors must be dense.
            most: the most to choose.
            tolerance: no more are chosen once the mean loss is this small.

        Returns:
            The chosen beliefs, as rows.
        """
        best_gains = self.gains[self.best(beliefs)]
        full = (best_gains * beliefs).sum(axis=1)
        losses = np.full(len(beliefs), np.inf)
        chosen: list[int] = []
        while len(chosen) < most and losses.mean() > tolerance:
            chosen.append(int(losses.argmax()))
            losses = np.minimum(losses, full - beliefs @ best_gains[chosen[-1]])
        return beliefs[chosen]

    def best_at(self, witnesses: Floats) -> "AlphaVectors":
        """Keep only the vectors that are best at one of the (B, S) `witnesses`."""
        kept = np.unique(self.best(witnesses))
        return AlphaVectors(self.gains[kept], self.floor, self.actions[kept])


def _sparse_columns(beliefs: Floats) -> csr_array:
    """Turn (B, S) beliefs into a sparse (S, B) matrix, several times as fast as SciPy would."""
    rows, states = np.divmod(np.flatnonzero(beliefs > 0), beliefs.shape[1])
    return csr_array((beliefs[rows, states], (states, rows)), beliefs.shape[::-1])

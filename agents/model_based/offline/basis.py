"""Smooth features of a vector: a constant, a linear part, and a Gaussian kernel's local part.

A Gaussian process with the sum of a linear and a Gaussian kernel is a Bayesian linear regression on
these features. The Gaussian kernel is approximated from a few landmarks, by the Nystrom method.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ....models.numerics.arrays import Array, Floats

# These are round numbers, and were not tuned.
_MAX_SAMPLE = 4000
"""The features are chosen on so many of the vectors."""
_LANDMARKS = 48
"""The most landmarks."""
_MIN_VARIANCE = 1e-4
"""Whitening takes a direction to have at least this variance, once each number's own is 1."""
_MIN_EIGENVALUE = 1e-5
"""Directions in which the kernel among the landmarks is smaller than this are dropped."""
_MAX_MISSED_VARIANCE = 0.01
"""The kernel is widened until the landmarks miss at most this much of it at most of the vectors."""
_COVERED_SHARE = 0.9
"""That is, at this share of them."""


class Basis(NamedTuple):
    """A map from vectors of D numbers to F = 1 + P + L features.

    Attributes:
        centre: (D,), which is subtracted first.
        projection: (D, P), which then gives the linear features.
        landmarks: (M, P).
        length: the length scale of the Gaussian kernel, in the units of the linear features.
        mixing: (M, L), the inverse root of the kernel among the landmarks.
    """

    centre: Floats
    projection: Floats
    landmarks: Floats
    length: float
    mixing: Floats

    @classmethod
    def fitted(cls, vectors: Array, whiten: bool, max_size: int, rng: Generator) -> "Basis":
        """Choose features that suit some vectors.

        Args:
            vectors: (N, D).
            whiten: whether to give them unit covariance. Probabilities need no new scale.
            max_size: the limit on P. Only the directions of the most variance are kept.
            rng: draws the landmarks.

        Returns:
            The basis.
        """
        sample = vectors[rng.permutation(len(vectors))[:_MAX_SAMPLE]].astype(float)
        centre = sample.mean(axis=0)
        scales = sample.std(axis=0) if whiten else np.zeros(len(centre))
        scales = np.where(scales > 0, scales, 1)
        scaled = (sample - centre) / scales
        variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        if whiten:
            directions /= np.sqrt(np.maximum(variances, _MIN_VARIANCE))
        projection = directions[:, -max_size:] / scales[:, None]
        linear = (sample - centre) @ projection
        landmarks = _spread_out(linear, rng)
        length = float(np.sqrt(landmarks.var(axis=0).sum())) or 1.0
        while True:
            values, axes = np.linalg.eigh(_kernel(landmarks, landmarks, length))
            kept = values > _MIN_EIGENVALUE
            mixing = axes[:, kept] / np.sqrt(values[kept])
            basis = cls(centre, projection, landmarks, length, mixing)
            missed = basis.missed_variance(basis(sample))
            if np.quantile(missed, _COVERED_SHARE) <= _MAX_MISSED_VARIANCE:
                return basis
            length *= np.sqrt(2)

    @property
    def n_global(self) -> int:
        """1 + P: the number of features before the local ones."""
        return 1 + len(self.projection.T)

    def __call__(self, vectors: Array) -> Floats:
        """Return the (N, F) features of (N, D) `vectors`."""
        linear = (vectors - self.centre) @ self.projection
        local = _kernel(linear, self.landmarks, self.length) @ self.mixing
        return np.hstack([np.ones((len(linear), 1)), linear, local])

    def missed_variance(self, features: Floats) -> Floats:
        """Return the (N,) part of the kernel's variance of 1 that (N, F) `features` leave out.

        It is near 0 among the landmarks, and near 1 far from them all.
        """
        local = features[:, self.n_global :]
        return np.asarray(np.maximum(1 - np.einsum("nl,nl->n", local, local), 0))


def _kernel(vectors: Floats, landmarks: Floats, length: float) -> Floats:
    """Return the (N, M) Gaussian kernel. It works in place, since this is the costly part."""
    exponents = vectors @ (landmarks.T / length**2)
    exponents -= np.square(vectors).sum(axis=1, keepdims=True) / (2 * length**2)
    exponents -= np.square(landmarks).sum(axis=1) / (2 * length**2)
    return np.asarray(np.exp(exponents, out=exponents))


def _spread_out(vectors: Floats, rng: Generator) -> Floats:
    """Draw landmarks among the `vectors`, each far from the earlier ones, as k-means++ does."""
    landmarks = [vectors[0]]
    distances = np.square(vectors - vectors[0]).sum(axis=1)
    while len(landmarks) < _LANDMARKS and distances.any():
        landmarks.append(rng.choice(vectors, p=distances / distances.sum()))
        distances = np.minimum(distances, np.square(vectors - landmarks[-1]).sum(axis=1))
    return np.array(landmarks)

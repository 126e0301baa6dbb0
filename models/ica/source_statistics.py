"""Measure candidate sources, and fit a density to each by score matching.

The score function of a density p is -(log p)'. No one density suits every source, so each gets its
own from the family

    score(y) = a y + b tanh(y) + c tanh(y)^2 + constant,

in which b > 0 gives heavy tails, b < 0 light ones, c a skew, and b = c = 0 the Gaussian. The
coefficients nearest the true score follow from a few moments, because E[score f] = E[f'] for any
function f (score matching).

Shapes use K for the number of sources and N for the number of samples.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..numerics.arrays import Array, Floats
from .blocks import map_over_blocks

_SCORE_RIDGE = 1e-3 * np.eye(2)
"""A small, round ridge penalty on b and c, which would be infinite for a source with two values."""
_PRODUCT_POWERS = np.array([[1, 2], [2, 3]])
"""Indexes the moments of tanh^1 to tanh^4 to give the 2 x 2 products of tanh and tanh^2."""


@dataclass(frozen=True)
class SourceStatistics:
    """What the search needs to know about the sources y under one unmixing matrix.

    Attributes:
        unmixing: (K, K) the matrix, scaled to give sources of unit variance.
        correlation: (K, K) the correlations of the sources.
        products: (K, 2, K): entry [i, p - 1, j] is E[tanh(y_i)^p y_j], less the part linear in y_i.
        density: (K, 2) the coefficients b and c of each source's fitted score function.
        non_gaussianity: (K,) each source's Fisher information, in excess of the Gaussian's 1.
    """

    unmixing: Floats
    correlation: Floats
    products: Floats
    density: Floats
    non_gaussianity: Floats

    def gradient(self, density: Floats) -> Floats:
        """Return the (K, K) relative gradient of minus the log-likelihood.

        Args:
            density: (K, 2) the score coefficients to assume, which may have been fitted at another
                point.
        """
        nonlinear = (density[:, None, :] @ self.products)[:, 0]
        return np.asarray(nonlinear + self.correlation - np.eye(len(density)))


class WhitenedSignals:
    """Signals to be unmixed, which can be measured under any unmixing matrix.

    Args:
        signals: (K, N) float32, centred and at least roughly white.

    Attributes:
        n_samples: N.
        covariance: (K, K) the covariance of the signals.
    """

    def __init__(self, signals: Array) -> None:
        self._signals = signals
        n_sources, self.n_samples = signals.shape

        def gram(blocks: list[slice]) -> Floats:
            parts = (signals[:, block] for block in blocks)
            return sum((part @ part.T for part in parts), np.zeros((n_sources, n_sources)))

        self.covariance = (
            np.add.reduce(map_over_blocks(gram, self.n_samples, n_sources)) / self.n_samples
        )

    def normalised(self, unmixing: Floats) -> Floats:
        """Return the (K, K) `unmixing`, with each row scaled to give a source of unit variance."""
        variances = np.vecdot(unmixing @ self.covariance, unmixing)
        return np.asarray(unmixing / np.sqrt(variances)[:, None])

    def decorrelated(self, rotation: Floats) -> Floats:
        """Return an unmixing matrix near the (K, K) `rotation` whose sources are uncorrelated."""
        return np.asarray(rotation @ np.linalg.inv(np.linalg.cholesky(self.covariance)))

    def statistics(self, unmixing: Floats) -> SourceStatistics:
        """Measure the sources in one pass over the samples, and fit their score functions.

        Args:
            unmixing: (K, K), with rows of any scale.

        Returns:
            The statistics of the sources that it gives.
        """
        unmixing = self.normalised(unmixing)
        correlation = unmixing @ self.covariance @ unmixing.T
        n_sources = len(unmixing)
        add_up = partial(self._sums, unmixing.astype(np.float32))
        sums = np.add.reduce(map_over_blocks(add_up, self.n_samples, n_sources)) / self.n_samples
        products = sums[: 2 * n_sources].reshape(2, n_sources, n_sources).swapaxes(0, 1)
        moments = sums[-4:].T
        means = moments[:, :2]
        squares = moments[:, _PRODUCT_POWERS]
        linear = products.diagonal(axis1=0, axis2=2).T
        # By tanh' = 1 - tanh^2, the slopes of tanh and tanh^2 are 1 - tanh^2 and 2 (tanh - tanh^3).
        slopes = np.array([1 - moments[:, 1], 2 * (moments[:, 0] - moments[:, 2])]).T
        excess = slopes - linear  # zero for a Gaussian, by Stein's lemma
        # Least squares for b and c, on the parts of tanh and tanh^2 that are not linear in y.
        gram = squares - means[:, :, None] * means[:, None] - linear[:, :, None] * linear[:, None]
        density = np.linalg.solve(gram + _SCORE_RIDGE, excess[:, :, None])[:, :, 0]
        # Keep a >= 0. Otherwise the density has no integral, and rewards finding one source twice.
        density /= np.maximum(np.vecdot(density, linear), 1)[:, None]
        products = products - linear[:, :, None] * correlation[:, None]
        return SourceStatistics(
            unmixing, correlation, products, density, np.vecdot(density, excess)
        )

    def _sums(self, unmixing: Array, blocks: list[slice]) -> Floats:
        """Sum over some `blocks` of samples what `statistics` needs, for the sources y of
        `unmixing`.

        Returns:
            (2 K + 4, K): K rows of tanh(y_i) y_j, K rows of tanh(y_i)^2 y_j, and a row for each of
            the first four powers of tanh(y_j).
        """
        n_sources = len(unmixing)
        longest = blocks[0].stop - blocks[0].start
        sums = np.zeros((2 * n_sources + 4, n_sources))
        ones = np.ones(longest, np.float32)
        # One buffer holds the sources and four powers. Fresh memory for each block is slower.
        buffer = np.empty(5 * n_sources * longest, np.float32)
        for block in blocks:
            layers = buffer[: 5 * n_sources * (block.stop - block.start)].reshape(5, n_sources, -1)
            sources = np.matmul(unmixing, self._signals[:, block], layers[0])
            powers = layers[1:]
            np.square(np.tanh(sources, powers[0]), powers[1])
            np.multiply(powers[:2], powers[1], powers[2:])
            rows = powers.reshape(4 * n_sources, -1)
            sums[:-4] += np.dot(rows[: 2 * n_sources], sources.T)
            sums[-4:] += np.dot(rows, ones[: rows.shape[1]]).reshape(4, n_sources)
        return sums


def gaussian_components(non_gaussianity: Floats, n_samples: int) -> list[int]:
    """Find the largest set of components that are no less Gaussian than chance would make them.

    For one Gaussian, `n_samples * non_gaussianity` is about 4 times a chi-squared with 2 degrees of
    freedom. Among m of them the search picks the least Gaussian mixes, which adds a term in
    proportion to m. The bounds on the least and the greatest of the m are simulated 99% points.

    Args:
        non_gaussianity: (K,) as in `SourceStatistics`.
        n_samples: the number of samples that it was measured on.

    Returns:
        The indices of those components, in order.
    """
    order = np.argsort(non_gaussianity)
    statistics = n_samples * non_gaussianity[order]
    sizes = np.arange(1, len(order) + 1)
    bound_on_greatest = 50 + 12 * sizes
    bound_on_least = 30 + 4 * sizes
    within = (statistics < bound_on_greatest) & (statistics[0] < bound_on_least)
    return sorted(order[: sizes[within].max(initial=0)].tolist())

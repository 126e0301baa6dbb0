"""The density of real readings in each state: Student's t, mixed with a source of outliers.

    p(x | s) = (1 - outlier rate) * t(x; mean_s, covariance_s, degrees) + outlier rate * cauchy(x)

Student's t is a Gaussian whose covariance is divided, for each reading, by a random weight. With
many degrees of freedom it is the Gaussian itself, and with few it has heavy tails. The outliers are
the same in every state, so a wild reading is no evidence for any. They are standard Cauchy in each
channel, so the caller must have scaled the readings to a spread of about 1.

A channel's noise may be skewed, as `skew.py` describes. It is then made symmetric first, and the
moments are those of the symmetric noise about the same centre.

A channel that is NaN is integrated out, by sweeping the precision matrix on it. That also gives its
mean and covariance given the other channels, which EM needs.

Reference: EM for a mixture of such densities is described at
https://rdrr.io/cran/qcluster/man/tmix.html. Ours adds the outliers, the skews and the gaps.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ..numerics.arrays import Array, Floats, Ints
from ..numerics.simd import DOUBLE_WIDTH
from . import student_kernels as kernels
from .skew import Asymmetries


class ScaledReadings(NamedTuple):
    """N rows of K readings, prepared for any number of densities.

    Attributes:
        values: (N, K), with NaN for a gap.
        inputs: (N,), the input of each row.
        n_seen: (N,), how many of its channels are not gaps.
        outlier_densities: (N,), its density as an outlier.
    """

    values: Floats
    inputs: Ints
    n_seen: Ints
    outlier_densities: Floats

    @classmethod
    def of(cls, values: Floats, inputs: Ints) -> "ScaledReadings":
        """Prepare (N, K) scaled `values`, with their (N,) `inputs`, which are not checked."""
        values = np.array(values, np.float64, order="C")
        n_seen, outliers = np.empty(len(values), np.int64), np.empty(len(values))
        kernels.prepare_readings(values, n_seen, outliers)
        return cls(values, np.ascontiguousarray(inputs, np.int64), n_seen, outliers)


class ReadingMoments(NamedTuple):
    """The expected sufficient statistics of the readings that are no outliers.

    The leading axes are usually an input, or a group of inputs, and a state.

    Attributes:
        counts: (...), the number of readings.
        weights: (...), the sum of their weights in Student's t, which are small in its tails.
        sums: (..., K), the weighted sum of the readings, with their gaps filled in.
        squares: (..., K, K), that of their outer products.
    """

    counts: Floats
    weights: Floats
    sums: Floats
    squares: Floats


class StudentDensities:
    """A density for each state and each group of inputs. There are G groups.

    Args:
        groups: (A + 1,), the group of each input.
        means: (G, S, K).
        covariances: (G, S, K, K), positive definite: those of the Gaussian with a weight of 1.
        degrees: the degrees of freedom. A whole number needs no logarithm to evaluate.
        outlier_rate: the probability that a row is an outlier.
        skews: (K,), of each channel's noise.
    """

    def __init__(
        self,
        groups: Ints,
        means: Floats,
        covariances: Floats,
        degrees: int,
        outlier_rate: float,
        skews: Floats,
    ) -> None:
        self.groups = groups
        self.means = means
        self.covariances = covariances
        self.degrees = degrees
        self.outlier_rate = outlier_rate
        self.skews = skews
        self.precisions = np.linalg.inv(covariances)
        self.log_determinants = np.linalg.slogdet(covariances)[1]
        halves = np.arange(means.shape[-1] + 1) / 2
        log_constants = gammaln(degrees / 2 + halves) - gammaln(degrees / 2)
        log_constants -= halves * math.log(degrees * math.pi)
        self._parameters = kernels.DensityParameters(
            np.array(groups, np.int64),
            _states_last(means),
            _states_last(self.precisions),
            np.exp(-self.log_determinants / 2),
            np.exp(log_constants) * (1 - outlier_rate),
            int(degrees),
            float(outlier_rate),
            np.array(skews, np.float64),
            _states_last(np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))),
        )

    def evaluate(self, readings: ScaledReadings) -> Floats:
        """Return the (N, S) density of each row of the `readings` in each state."""
        densities = np.ones((len(readings.values), self.means.shape[1]))
        residuals = np.empty((self.means.shape[-1], DOUBLE_WIDTH))
        kernels.fill_densities(*readings, self._parameters, self._workspace(), residuals, densities)
        return densities

    def moments(
        self, readings: ScaledReadings, counts: Floats
    ) -> tuple[ReadingMoments, Asymmetries, float]:
        """Do the E-step for the outliers, the weights and the gaps.

        Args:
            readings: the rows.
            counts: (N, S), the probability of each state in each row.

        Returns:
            The moments for each input and state, what is left of each channel's skew, and the
            expected log density of all the rows.
        """
        _, n_states, size = self.means.shape
        shape = (len(self.groups), n_states)
        shapes = [shape, shape, (*shape, size), (*shape, size, size)]
        moments = ReadingMoments._make(map(np.zeros, shapes))
        counts = np.ascontiguousarray(counts)
        left = Asymmetries(np.zeros(size), np.zeros(size))
        total = kernels.add_moments(
            *readings, self._parameters, self._workspace(), counts, left, *moments
        )
        return moments, left, total

    def _workspace(self) -> tuple[Floats, Floats]:
        """Return new (K,) and (K, K) arrays for a kernel. Threads may share the densities."""
        size = self.means.shape[-1]
        return np.empty(size), np.empty((size, size))


def _states_last(array: Array) -> Floats:
    """Copy a (G, S, ...) array as (G, ..., S), so that a SIMD vector holds several states."""
    return np.array(array.transpose(0, *range(2, array.ndim), 1), np.float64, order="C")

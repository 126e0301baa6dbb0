"""Skewed noise: a monotone function of it is symmetric.

Let u be a reading less its state's centre, in units of that state's scale. For a skew k in (-1, 1),

    symmetrised(u) = u - k (sqrt(1 + u^2) - 1)

has the slope 1 + k far to the left, 1 at zero, and 1 - k far to the right. So a positive skew makes
the right tail the longer one, and the centre is the median. Up to a shift and a scale, this is the
sinh-arcsinh transform with no change to the weight of the tails. A skew of 0.5 to 0.7 is close to
gamma, Gumbel and log-normal noises.
"""

import math
from typing import NamedTuple

import numpy as np

from ..numerics import simd
from ..numerics.arrays import Floats
from ..numerics.kernels import inline_kernel

_MAX_LEARNED_SKEW = 0.85
"""A larger skew would make one tail all but flat. A round number."""
_MAX_DEVIATIONS = 3.0
"""A reading that is further out counts as only this far, so that a few cannot set the skew."""
_STEP_FACTOR = 3.0
"""About the variance of `asymmetry` over its slope in the skew, for Gaussian noise."""
_MIN_STANDARD_ERRORS = 5.0
"""A skew is kept only if it is so many standard errors from zero."""


@inline_kernel
def symmetrised(noise: float, skew: float) -> tuple[float, float]:
    """Return the symmetric form of some standardised `noise` with a `skew`, and its slope."""
    root = math.sqrt(1 + noise * noise)
    return noise - skew * (root - 1), 1 - skew * noise / root


@inline_kernel
def symmetrised_vector(noise: Floats, skew: float) -> tuple[Floats, Floats]:
    """Return `symmetrised` for a SIMD vector of `noise` with one `skew`."""
    one, against = simd.splat_double(1.0), simd.splat_double(-skew)
    root = simd.square_root(simd.multiply_add(noise, noise, one))
    symmetric = simd.multiply_add(against, simd.subtract(root, one), noise)
    return symmetric, simd.multiply_add(against, simd.divide(noise, root), one)


def skewed(symmetric: Floats, skews: Floats) -> Floats:
    """Invert `symmetrised`, for (..., K) `symmetric` noise and (K,) `skews`."""
    shifted, room = symmetric - skews, 1 - skews**2
    return np.asarray((shifted + skews * np.sqrt(shifted**2 + room)) / room)


@inline_kernel
def asymmetry(symmetric: float) -> float:
    """Return the third Hermite polynomial of `symmetric` noise, which should have a mean of 0.

    Unlike the plain cube, it hardly responds to an error in the centre.
    """
    clipped = min(max(symmetric, -_MAX_DEVIATIONS), _MAX_DEVIATIONS)
    return clipped * (clipped * clipped - 3)


class Asymmetries(NamedTuple):
    """What is left of the skew of some readings, once they have been symmetrised.

    Attributes:
        sums, squares: (K,), the sums of each channel's `asymmetry` and of its square.
    """

    sums: Floats
    squares: Floats

    def improved(self, skews: Floats) -> Floats:
        """Take a Newton step from the (K,) `skews` under which the readings were symmetrised."""
        information = self.squares + 1
        skews = skews + _STEP_FACTOR * self.sums / information
        is_clear = np.abs(skews) * np.sqrt(information) > _MIN_STANDARD_ERRORS * _STEP_FACTOR
        return np.asarray(is_clear * skews.clip(-_MAX_LEARNED_SKEW, _MAX_LEARNED_SKEW))

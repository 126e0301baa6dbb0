"""Particle smoothing: the belief about each step of an episode, given later observations too.

A simulator has no transition density, so the smoother can only follow the particles' genealogy: a
particle of an earlier step gets the total weight of its descendants. Resampling leaves fewer
distinct ancestors with every step, and in the end only one. Fixed-lag smoothing avoids that by
using only the next few observations, since later ones say little about a state that is forgotten.

Ours chooses the lag for each step: it takes in later observations for as long as the effective
sample size stays above a floor. The floor is a smaller share of more particles, so the lag grows
with their number, and the result converges to the exact smoother's.
"""

import numpy as np

from ..numerics.arrays import Bools, Floats, Ints
from ..numerics.kernels import inner_kernel, kernel

NO_ANCESTORS = -1
"""Fills the row of ancestors of a step whose particles were drawn afresh."""
_EFFECTIVE_SIZE_EXPONENT = 0.5
"""Of N particles, a smoothed belief keeps an effective sample size of N to this power."""


def smooth_genealogy(weights: Floats, log_weights: Floats, ancestors: Ints) -> None:
    """Reweigh filtered beliefs by their descendants, in place.

    Args:
        weights, log_weights: (T, N), the filter's weights at each step of some episodes.
        ancestors: (T, N), the index of each particle's ancestor at the step before.
    """
    changed = _reweigh(weights, ancestors, weights.shape[1] ** _EFFECTIVE_SIZE_EXPONENT)
    with np.errstate(divide="ignore"):
        np.log(weights, out=log_weights, where=changed[:, None])


@kernel
def _reweigh(weights: Floats, ancestors: Ints, floor: float) -> Bools:
    """Smooth the `weights` as far as an effective sample size of `floor`. Return which changed."""
    steps, count = weights.shape
    particles, masses, totals = np.empty(count, np.int64), np.empty(count), np.zeros(count)
    # For each step, the earliest one that is reweighed by the descendants there or later.
    earliest = np.empty(steps + 1, np.int64)
    earliest[steps] = steps
    for last in range(steps):
        alive = _with_weight(weights[last], particles, masses)
        t = last
        while t > (earliest[last - 1] if last else 0) and ancestors[t, 0] != NO_ANCESTORS:
            alive, squares = _step_back(ancestors[t], alive, particles, masses, totals)
            if squares * floor > 1:
                break
            t -= 1
        earliest[last] = t
    changed = np.zeros(steps, np.bool_)
    for last in range(steps):
        if earliest[last] < earliest[last + 1]:
            alive = _with_weight(weights[last], particles, masses)
            for t in range(last - 1, earliest[last] - 1, -1):
                alive, _ = _step_back(ancestors[t + 1], alive, particles, masses, totals)
                if t < earliest[last + 1]:
                    changed[t] = True
                    weights[t] = 0.0
                    for i in range(alive):
                        weights[t, particles[i]] = masses[i]
    return changed


@inner_kernel
def _with_weight(weights: Floats, particles: Ints, masses: Floats) -> int:
    """List the `particles` that have positive `weights`, with those as `masses`. Count them."""
    alive = 0
    for i in range(len(weights)):
        particles[alive], masses[alive] = i, weights[i]
        alive += weights[i] > 0
    return alive


@inner_kernel
def _step_back(
    ancestors: Ints, alive: int, particles: Ints, masses: Floats, totals: Floats
) -> tuple[int, float]:
    """Replace a list of particles by that of their ancestors, which is shorter with every step.

    Args:
        ancestors: (N,), of every particle.
        alive, particles, masses: the list's length, its particles, and their positive weights.
        totals: (N,) zeros, which are zeros again afterwards.

    Returns:
        The new length, and the sum of the squared weights.
    """
    distinct = 0
    for i in range(alive):
        ancestor = np.uint64(ancestors[np.uint64(particles[i])])
        particles[np.uint64(distinct)] = ancestor
        distinct += totals[ancestor] == 0
        totals[ancestor] += masses[i]
    squares = 0.0
    for i in range(distinct):
        ancestor = np.uint64(particles[i])
        masses[i] = totals[ancestor]
        totals[ancestor] = 0.0
        squares += masses[i] * masses[i]
    return distinct, squares

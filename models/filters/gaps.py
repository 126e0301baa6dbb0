"""The exact update for numbered observations in which some of the sensors were not read.

An observation's number stands for all the sensors together, so a filter can only skip the whole of
one that has a gap. The readings that remain are evidence too. Their likelihood in a state is the
sum of the likelihoods of all the observations that agree with them.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..numerics.arrays import Array, Bools, Floats, Ints
from ..numerics.codes import MISSING
from ..simulator import SKIPPED, START
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP
from .beliefs import CategoricalBelief
from .exact import ExactFilter
from .interface import Belief, Evidence
from .underflow import to_logs


def update_with_gaps(
    exact: ExactFilter, beliefs: Belief, evidence: Evidence, readings: Ints, sizes: Sequence[int]
) -> tuple[CategoricalBelief, Bools]:
    """Do what `exact.update_batch` does, and also use what was read of a `SKIPPED` observation.

    Args:
        exact: the model's exact filter.
        beliefs: B beliefs of any kind, over the model's S states.
        evidence: the step, with `SKIPPED` for each observation that has a gap.
        readings: (B, K), the value of each of the model's first K sensors, or `MISSING`.
        sizes: how many values each of the model's sensors has.

    Returns:
        The new beliefs, and a (B,) mask of those that had ruled out what was read.
    """
    prior = CategoricalBelief(beliefs.histogram(exact.n_states))
    posterior, recovered = exact.update_batch(prior, evidence)
    is_partial = (evidence.observations == SKIPPED) & (readings != MISSING).any(axis=1)
    for row in np.flatnonzero(is_partial):
        likelihoods = _likelihoods(
            exact.model, evidence.actions[row], _agreeing(readings[row], sizes)
        )
        joint = np.exp(to_logs(posterior.probabilities[row])) * likelihoods
        if not joint.any():
            recovered[row] = True
            joint = likelihoods
        if joint.any():
            posterior.probabilities[row] = joint / joint.sum()
    return posterior, recovered


def _agreeing(readings: Ints, sizes: Sequence[int]) -> Floats:
    """Return 1 for each joint value of sensors of these `sizes` that agrees with the `readings`."""
    possible: list[Array] = [np.ones(size) for size in sizes]
    for values, reading in zip(possible, readings, strict=False):
        if reading != MISSING:
            values *= np.arange(len(values)) == reading
    return np.asarray(reduce(np.kron, possible))


def _likelihoods(tables: TabularModel, action: int, agreeing: Floats) -> Floats:
    """Return each state's chance, in the `tables`, of an `agreeing` observation after `action`."""
    if isinstance(tables, POMDP):
        sensor = tables.first_observation if action == START else tables.observations[action]
        agreeing = np.ones(tables.n_states) if sensor is None else sensor @ agreeing
    return np.asarray(agreeing * ~tables.terminal)

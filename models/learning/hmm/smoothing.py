"""The M-step of a large model: from expected counts to probabilities, with hierarchical priors.

With hundreds of states, each row of a table has few counts. Two regularities of large worlds let
the rows borrow from each other:

- Where one action leads from a state, another is likely to lead too, if only by a slip, and a step
  can often be undone. So all of a state's rows of transitions share one base measure.
- Many states look alike. So states whose readings have about the same distribution form a *class*,
  and each is smoothed towards the others in its class.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array
from . import tuning
from .outputs import Output
from .priors import clustered


class StateTables(NamedTuple):
    """The counts or the probabilities of a large model, in float32. Leading axes may be added.

    Attributes:
        starts: (2, S): the state of a block's first row, after a reset and within an episode.
        transitions: (G, S, S), for each group of tied actions.
        outputs: (cells + 1, S), as `outputs.py` describes.
    """

    starts: Array
    transitions: Array
    outputs: Array

    def mapped(self, matrix: Array) -> "StateTables":
        """Return the counts of other states, which get the fractions in the (S, S') `matrix`."""
        transitions = matrix.T @ self.transitions @ matrix
        return StateTables(self.starts @ matrix, transitions, self.outputs @ matrix)


class Smoother:
    """Estimates probabilities, with the states' classes fixed.

    Args:
        outputs: the model's outputs.
        n_sensors: how many of the first of those are sensors.
        counts: the counts from which the classes are found.
    """

    def __init__(self, outputs: Sequence[Output], n_sensors: int, counts: StateTables) -> None:
        self._outputs = outputs
        self._classmates = [_classmates(each, counts.outputs) for each in outputs[:n_sensors]]

    def probabilities(self, counts: StateTables) -> StateTables:
        """Return the posterior mean tables, given the expected `counts`."""
        outputs = np.ones_like(counts.outputs)
        for index, output in enumerate(self._outputs):
            own = output.part_of(counts.outputs)
            prior = output.prior.pseudo_counts[:, None]
            if index < len(self._classmates):
                prior = prior + own @ self._classmates[index]
                prior /= 1 + prior.sum(axis=1, keepdims=True) / tuning.MAX_CLASS_PSEUDO_COUNTS
            output.part_of(outputs)[:] = _normalised(own + prior, axis=1)
        starts = counts.starts + 1 / counts.starts.shape[1]
        transitions = _smoothed_transitions(counts.transitions)
        return StateTables(_normalised(starts), transitions, outputs)


def _classmates(output: Output, counts: Array) -> Array:
    """Return (S, S): 1 where two different states are of one class for an `output`'s `counts`."""
    by_state = output.part_of(counts).transpose(2, 0, 1).astype(np.float64)
    classes = clustered(tuning.CLASS_EVIDENCE_WEIGHT * by_state, output.prior.pseudo_counts)
    are_alike = (classes[:, None] == classes) & ~np.eye(len(classes), dtype=bool)
    # A class of two may be the copies of one state, which have to be free to part.
    return np.asarray(are_alike & (are_alike.sum(axis=0) > 1), np.float32)


def _smoothed_transitions(counts: Array) -> Array:
    """Return the (G, S, S) probabilities for these `counts`."""
    n_states = counts.shape[1]
    # As in Good-Turing smoothing, a row with many rare successors is likely to have unseen ones.
    rare = (counts * (counts < tuning.MAX_RARE_COUNT)).sum(axis=2, keepdims=True)
    # As in Witten-Bell smoothing, so is a row of an action that usually has several.
    n_successors = (counts / (counts + 1)).sum(axis=2, keepdims=True)
    usual = np.maximum(np.median(n_successors, axis=1, keepdims=True) - 1, 0)
    concentration = tuning.MIN_CONCENTRATION + rare + tuning.PSEUDO_COUNTS_PER_SUCCESSOR * usual
    # Discounting lets the transitions that explain next to nothing die out.
    counts = counts * counts / (counts + tuning.COUNT_DISCOUNT)
    # A successor weighs 1 for each group of actions that has led to it, which approximates a
    # hierarchical Dirichlet process. The way back weighs by its probability, or else every state
    # would seem to lead to a goal from which the agent is sent anywhere.
    base = np.minimum(counts, 1).sum(axis=0)
    frequencies = counts / (counts.sum(axis=2, keepdims=True) + 1)
    base += tuning.REVERSE_SUCCESSOR_WEIGHT * frequencies.sum(axis=0).T
    base[np.diag_indices(n_states)] += tuning.SELF_SUCCESSOR_WEIGHT
    base = _normalised(base) + tuning.NOVEL_SUCCESSOR_FRACTION / n_states
    return _normalised(counts + concentration * base)


def _normalised(weights: Array, axis: int = -1) -> Array:
    return np.asarray(weights / weights.sum(axis=axis, keepdims=True))

"""A hidden variable inside a memory network, and the forward algorithm that tracks it.

The variable is a small hidden Markov chain behind one noisy sensor. The belief about it is a
function of the history, as every memory variable is, so it is kept in a register. The network's
trees test a summary of that belief: the most likely value, and how sure that is. This is the
innovations form of a hidden Markov model, in which predictions depend on the filter's state.

States are vectors of 16-bit integers, so probabilities are stored as multiples of 1 / `CERTAIN`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..numerics.arrays import Array, Floats
from ..numerics.kernels import inner_kernel

CERTAIN = 2**15 - 1
"""The stored form of a probability of 1. That of 0 is 1, so that no evidence is impossible."""
CONFIDENCE_CUTS = (0.6, 0.8, 0.95)
"""How sure the most likely value is counts as the number of these that its probability exceeds.
They are round numbers."""
CONFIDENCE_LEVELS = len(CONFIDENCE_CUTS) + 1
"""The summary of a belief is the most likely value times this number, plus how sure that is."""
_NEGLIGIBLE = 0.002
"""An entry of a table that is below this does not count as a parameter. A round number."""


class HiddenChain(NamedTuple):
    """The tables of a hidden variable with S values behind a sensor with O values.

    There are I *inputs*. Input 0 is the reset, and input 1 + a is the action a. If the actions make
    no difference, they all have input 1.

    Attributes:
        n_states: S.
        n_readings: O.
        weights: an (I, S + O, S) array of stored probabilities, flattened so that it can be hashed.
            For each input, row s is P(s' | s), and row S + o is P(o | s').
    """

    n_states: int
    n_readings: int
    weights: tuple[int, ...]

    @classmethod
    def of(cls, transitions: Floats, emissions: Floats) -> "HiddenChain":
        """The chain with (I, S, S) `transitions` and (I, S, O) `emissions`."""
        rows = np.concatenate([transitions, emissions.transpose(0, 2, 1)], axis=1)
        stored = np.maximum(np.rint(rows * CERTAIN), 1).astype(int)
        return cls(emissions.shape[1], emissions.shape[2], tuple(stored.ravel().tolist()))

    @classmethod
    def from_content(cls, content: Sequence[Any]) -> "HiddenChain":
        """The chain with these fields, whose tuple may have become a list in an archive."""
        n_states, n_readings, weights = content
        return cls(n_states, n_readings, tuple(weights))

    @property
    def tables(self) -> tuple[Floats, Floats]:
        """The (I, S, S) transitions and the (I, S, O) emissions."""
        size = self.n_states
        rows = np.reshape(self.weights, (-1, size + self.n_readings, size)) / CERTAIN
        return rows[:, :size], rows[:, size:].transpose(0, 2, 1)

    @property
    def n_parameters(self) -> int:
        """The number of free entries in the distinct rows of the tables."""
        rows = (np.unique(table.reshape(-1, table.shape[2]), axis=0) for table in self.tables)
        return sum(int(np.count_nonzero(each > _NEGLIGIBLE)) - len(each) for each in rows)

    def blank_cells(self) -> list[int]:
        """The cells of its register: the summary, the belief, and room for the belief before."""
        return [0] + [1] * (2 * self.n_states)


@inner_kernel
def filter_step(
    weights: Array, first: int, reading: int, cells: Array, address: int, n_states: int
) -> None:
    """One step of the forward algorithm, in place.

    Args:
        weights: a vector that holds the chain's weights.
        first: where those of this step's input begin.
        reading: the sensor's reading, which is negative if it is missing.
        cells: the vector that holds the register.
        address: the register's first cell.
        n_states: S.
    """
    belief = address + 1
    before = belief + n_states
    for state in range(n_states):
        cells[before + state] = cells[belief + state]
    total = 0.0
    for state in range(n_states):
        total += _joint(weights, first, reading, cells, before, n_states, state)
    likeliest = 0
    for state in range(n_states):
        joint = _joint(weights, first, reading, cells, before, n_states, state)
        cells[belief + state] = max(round(CERTAIN * joint / total), 1)
        if cells[belief + state] > cells[belief + likeliest]:
            likeliest = state
    confidence = 0
    for cut in CONFIDENCE_CUTS:
        confidence += cells[belief + likeliest] > cut * CERTAIN
    cells[address] = CONFIDENCE_LEVELS * likeliest + confidence


@inner_kernel
def _joint(
    weights: Array, first: int, reading: int, cells: Array, before: int, n_states: int, state: int
) -> float:
    """P(`state`, `reading`), up to a constant, given the belief in `cells` from `before` on.

    `weights`, `first` and `n_states` are as for `filter_step`. A register has no room for real
    numbers, so this is computed twice: once for the total, and once to divide by it.
    """
    predicted = 0.0
    for earlier in range(n_states):
        predicted += float(cells[before + earlier]) * weights[first + earlier * n_states + state]
    if reading < 0:
        return predicted
    return float(predicted * weights[first + (n_states + reading) * n_states + state])

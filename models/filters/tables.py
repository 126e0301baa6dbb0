"""A model's transitions and emissions, laid out for the kernels of the exact filters.

Shapes use S for the states, A for the actions and O for the observations. P is S, rounded up to
whole SIMD vectors. A vector over the states has P entries, and those after the first S are zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..numerics.arrays import Floats, Ints, frozen, read_only
from ..numerics.simd import DOUBLE_WIDTH, first_aligned, padded
from ..numerics.sparse import CSR, entry_rows
from ..tabular.base import TabularModel

PREDICTION_SCALE = 2.0**1022
"""Scaled by this, the product of a belief's positive entry and a transition probability cannot
round to zero. A power of two changes no digit."""
_ENTRIES_PER_ROW = 4
"""Starting a sparse row costs about as much as this many of its entries. A round number."""
_MAX_CACHED_CELLS = 2**20
"""A dense table of up to this many cells stays in the processor's cache. A round number."""


class Transitions(NamedTuple):
    """How a model's state starts, moves and ends.

    Attributes:
        n_actions: A.
        start: (S,), the distribution of the first state.
        rows: row `state * A + action` is the distribution of the next state.
        blocks: the same as `dense_blocks`, times `PREDICTION_SCALE`. It may be empty.
        agrees: (2, P). Row 0 is 1 for the states in which the episode goes on, and row 1 for those
            in which it has ended.
    """

    n_actions: int
    start: Floats
    rows: CSR
    blocks: Floats
    agrees: Floats

    @classmethod
    def of(cls, model: TabularModel) -> "Transitions":
        """Lay out the transitions of a `model`."""
        table = model.transition_table
        agrees = np.zeros((2, padded(model.n_states)))
        agrees[:, : model.n_states] = ~model.terminal, model.terminal
        blocks = dense_blocks(table, table.data * PREDICTION_SCALE)
        rows = _frozen_rows(table)
        return cls(model.n_actions, read_only(model.start), rows, blocks, frozen(agrees))

    def in_logs(self, table: csr_array) -> "Transitions":
        """Return the logarithms of these probabilities, whose transition `table` this is."""
        logs = _logs(table.data)
        return self._replace(
            start=_logs(self.start),
            rows=self.rows._replace(values=logs),
            blocks=dense_blocks(table, logs, absent=-np.inf),
            agrees=_logs(self.agrees),
        )


class Emissions(NamedTuple):
    """The likelihood of each observation in each state. None is above 1.

    Entry `[observation, offsets[action] + state]` of the table is P(observation | state, action).

    Attributes:
        dense: that table, or an empty array if it is large.
        sparse: that table, if `dense` is empty.
        offsets: (A + 1,). The last serves the action `START`, which is -1.
    """

    dense: Floats
    sparse: CSR
    offsets: Ints

    @classmethod
    def of(cls, model: TabularModel) -> "Emissions":
        """Lay out the observation tables of a `model`."""
        dynamics = model.dynamics
        if len(dynamics.likelihoods):
            return cls(dynamics.likelihoods, NO_ROWS, dynamics.reading_offsets)
        starts, outcomes, probabilities = dynamics.readings[:3]
        arrays = (probabilities, outcomes.view(np.int32), starts.view(np.int32))
        table = csr_array(arrays, (len(starts) - 1, model.n_symbols)).T.tocsr()
        return cls(dynamics.likelihoods, _frozen_rows(table), dynamics.reading_offsets)

    def in_logs(self) -> "Emissions":
        """Return the logarithms of these likelihoods."""
        sparse = self.sparse._replace(values=_logs(self.sparse.values))
        return Emissions(_logs(self.dense), sparse, self.offsets)


def dense_blocks(
    table: csr_array, entries: Floats, absent: float = 0.0, transposed: bool = False
) -> Floats:
    """Lay out a transition table for SIMD loops, unless its sparse rows would be faster.

    Each action's matrix is cut into blocks of columns, as wide as a vector, so that a loop down one
    block reads memory in order.

    Args:
        table: (S * A, S).
        entries: what to hold for each entry that the table stores.
        absent: what to hold for the others, and for the padding.
        transposed: whether to transpose each action's matrix.

    Returns:
        An (A, P / DOUBLE_WIDTH, S, DOUBLE_WIDTH) array. Its first axis is empty if the table is
        better left sparse.
    """
    n_rows, n_states = table.shape
    n_actions = n_rows // n_states
    shape = (padded(n_states) // DOUBLE_WIDTH, n_states, DOUBLE_WIDTH)
    cells = n_rows * padded(n_states)
    # A vector costs no more than one sparse entry, unless it has to be fetched from memory.
    cells_per_entry = DOUBLE_WIDTH if cells <= _MAX_CACHED_CELLS else 1.5
    if cells > cells_per_entry * (table.nnz + _ENTRIES_PER_ROW * n_rows):
        return frozen(np.empty((0, *shape)))
    memory = np.full(cells + DOUBLE_WIDTH, absent)
    blocks = memory[first_aligned(memory) :][:cells].reshape(n_actions, *shape)
    states, actions = np.divmod(entry_rows(table), n_actions)
    rows, columns = (table.indices, states) if transposed else (states, table.indices)
    blocks[actions, columns // DOUBLE_WIDTH, rows, columns % DOUBLE_WIDTH] = entries
    return frozen(blocks)


def _frozen_rows(table: csr_array) -> CSR:
    return CSR._make(frozen(array.view()) for array in CSR.of(table))


def _logs(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return frozen(np.log(probabilities))


NO_ROWS = _frozen_rows(csr_array((1, 1)))
"""The `sparse` table of dense `Emissions`."""

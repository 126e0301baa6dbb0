"""A terminal state leads only to itself, and so does an action that is not available.

Every row of the transition table is then a distribution, so no solver or filter needs a special
case. Whatever the user wrote in those rows is ignored.
"""

import numpy as np
from scipy.sparse import csr_array

from ..numerics.arrays import Bools, Ints
from .validation import Stack, Table, canonicalised, row_starts


def state_rows(states: Bools, actions: int) -> Ints:
    """Return the rows `s * A + a` of all the actions in the states of a mask."""
    return (np.flatnonzero(states)[:, None] * actions + np.arange(actions)).ravel()


def with_self_loops(stack: Stack, rows: Ints) -> Table:
    """Return a `stack`'s table, with each of the ascending `rows` leading to its own state."""
    table = canonicalised(stack.table)
    states = rows // stack.n_actions
    firsts = table.indptr[rows]
    lengths = np.diff(table.indptr)
    if np.all(lengths[rows] == 1):
        is_loop = (table.indices[firsts] == states) & (table.data[firsts] == 1)
        if is_loop.all():
            return table
    replaced = np.zeros(len(lengths), bool)
    replaced[rows] = True
    ignored = np.repeat(replaced, lengths)
    # Each such row gets its old entries set to zero, to be dropped later, and one new entry of 1.
    lengths[rows] += 1
    data = np.insert(np.where(ignored, 0.0, table.data), firsts, 1.0)
    columns = np.insert(table.indices, firsts, states)
    return csr_array((data, columns, row_starts(lengths)), table.shape)

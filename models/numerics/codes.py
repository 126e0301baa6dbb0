"""Index codes: one integer that stands for the values of several discrete variables."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Ints

MISSING = -1
"""The code of a value that is not known, such as a missing reading or an empty cell."""


class MixedRadix:
    """Numbers the joint values of some variables in C order: the last variable varies fastest.

    This is the numbering of `np.ravel_multi_index`, for arrays with the variables on the last axis.

    Args:
        sizes: how many values each variable has. Their product must be under 2**63.

    Attributes:
        sizes: (variables,): the same, as an array.
        strides: (variables,): how much the code grows when that variable grows by one.
    """

    def __init__(self, sizes: Sequence[int] | Ints) -> None:
        self.sizes: Ints = np.array(sizes, np.int64)
        self.strides: Ints = np.cumprod(self.sizes[::-1])[::-1] // self.sizes

    def encode(self, values: ArrayLike) -> Ints:
        """Return the (...) codes of (..., variables) values, which must be in range."""
        return np.asarray(np.asarray(values, np.int64) @ self.strides)

    def decode(self, codes: ArrayLike) -> Ints:
        """Return the (..., variables) values of (...) codes."""
        values: Ints = np.asarray(codes)[..., None] // self.strides % self.sizes
        return values


def number_rows(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Number the distinct rows of a table of integers, in lexicographic order.

    Args:
        columns: one (N,) array for each column. Entries are -1, for a gap, or more.

    Returns:
        For the D distinct rows, the (D,) index of the first example of each, and the (N,) number
        from 0 to D - 1 of every row.
    """
    keys = np.zeros(len(columns[0]), np.int64)
    key_range = 1
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if key_range * size >= 2**62:
            # Renumber the keys densely before they overflow.
            keys = np.unique(keys, return_inverse=True)[1]
            key_range = len(keys)
        keys = keys * size + (column + 1)
        key_range *= size
    _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return examples, numbers

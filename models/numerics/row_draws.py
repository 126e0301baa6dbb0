"""Keyed draws for a batch of episodes, in the form of a NumPy generator.

A NumPy generator fills an array from one stream, so an episode's draws would depend on its place in
the batch. Here row i of every array comes from key i alone. A simulator that draws in this way can
step all the envs of a batch in one call, and each still meets the draws that it would meet alone.
"""

import numpy as np

from .arrays import Floats, Ints
from .draws import Keys, derive, derive_each, uniforms
from .kernels import kernel
from .normal import normal


class RowGenerator:
    """Has the methods of a NumPy generator that a model with `draws_by_row` may call.

    Args:
        keys: (N,), one for each row of every draw.
    """

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._used = 0  # How many of each key's children have been drawn from.

    def standard_normal(self, size: tuple[int, int]) -> Floats:
        """Return standard normal draws of this `size`, which is (N, columns)."""
        draws = np.empty((len(self._keys), size[1]))
        _fill_normal(self._keys, self._used, draws)
        self._used += size[1]
        return draws

    def integers(self, low: int, high: int, size: int) -> Ints:
        """Return whole numbers from `low` to under `high`. The `size` is N."""
        shares = uniforms(derive_each(self._keys, self._used))
        self._used += 1
        return low + (shares * (high - low)).astype(np.int64)


@kernel
def derive_pairs(keys: Keys, indices: Ints) -> Keys:
    """The child of each of the (N,) `keys` at its own one of the (N,) `indices`."""
    derived = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        derived[i] = derive(keys[i], indices[i])
    return derived


@kernel(allocates=False)
def _fill_normal(keys: Keys, first: int, draws: Floats) -> None:
    """Fill each row of (N, M) `draws` from M children of its key, which begin at `first`."""
    for row in range(len(keys)):
        for column in range(draws.shape[1]):
            draws[row, column] = normal(derive(keys[row], first + column))

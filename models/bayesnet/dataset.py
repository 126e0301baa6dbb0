"""Rows of discrete data as integer codes: what inference and learning work on."""

import math
from typing import TYPE_CHECKING, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import Array, Floats, frozen
from ..numerics.codes import MISSING, number_rows
from .states import States, StateSpec, named_states, recoded, require_matching_columns

if TYPE_CHECKING:
    import pandas as pd

# Merging equal rows takes a sort, which is worth its cost above this many rows. It is a round
# number.
_MANY_ROWS = 100_000
# Merging is also worth it where each possible row occurs this often on average. It is not tuned.
_MANY_REPEATS = 16


class Dataset:
    """Integer-coded rows, accepted wherever a DataFrame is.

    Args:
        states: each variable's state names, or their number, in column order.
        codes: (rows, variables) indices into the states, with -1 for a missing cell.
        weights: (rows,) how many times each row counts. By default, once.
    """

    def __init__(self, states: StateSpec, codes: ArrayLike, weights: ArrayLike | None = None):
        self.states = named_states(states)
        self.names = tuple(self.states)
        self.sizes = frozen(np.array([len(own) for own in self.states.values()], np.int64))
        self.codes = frozen(self._checked_codes(np.asarray(codes)))
        self.weights = frozen(self._checked_weights(weights))

    def _checked_codes(self, codes: Array) -> Array:
        if codes.ndim != 2 or codes.shape[1] != len(self.names) or codes.dtype.kind not in "iub":
            raise ValueError(
                f"codes must be integers of shape (rows, {len(self.names)}); "
                f"got {codes.dtype} of shape {codes.shape}."
            )
        if codes.size:
            wrong = (codes.min(axis=0) < MISSING) | (codes.max(axis=0) >= self.sizes)
            for column in np.flatnonzero(wrong):
                raise ValueError(
                    f"The codes of {self.names[column]!r} must lie between -1 (missing) "
                    f"and {self.sizes[column] - 1}."
                )
        return np.array(codes, np.int16, order="F")

    def _checked_weights(self, weights: ArrayLike | None) -> Floats:
        checked = np.ones(len(self)) if weights is None else np.array(weights, np.float64)
        if checked.shape != (len(self),) or not (np.isfinite(checked) & (checked >= 0)).all():
            raise ValueError(f"weights must be {len(self):,} finite numbers, none negative.")
        return checked

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def total(self) -> float:
        """The number of rows, each counted by its weight."""
        return float(self.weights.sum())

    @property
    def complete(self) -> bool:
        """Whether no cell is missing."""
        return bool(self.codes.min(initial=0) >= 0)

    def aligned(self, wanted: States) -> "Dataset":
        """Code the same rows by other variables and states.

        Args:
            wanted: each variable's state names. A variable that has no column here is missing.

        Returns:
            A dataset with those variables, in that order.
        """
        require_matching_columns(self.names, wanted)
        if list(wanted.items()) == list(self.states.items()):
            return self
        codes = np.full((len(self), len(wanted)), MISSING, np.int16, order="F")
        columns = dict(zip(self.names, self.codes.T, strict=True))
        for place, (name, target) in enumerate(wanted.items()):
            if self.states.get(name) == target:
                codes[:, place] = columns[name]
            elif name in columns:
                codes[:, place] = recoded(name, columns[name], self.states[name], target)
        return Dataset(wanted, codes, self.weights)

    def compacted(self) -> "Dataset":
        """The `merged` rows if there are enough to repay the sorting, and otherwise these."""
        possible_rows = math.prod(self.sizes.tolist())
        repetitive = len(self) > min(_MANY_ROWS, _MANY_REPEATS * possible_rows)
        return self.merged() if repetitive else self

    def merged(self) -> "Dataset":
        """Each distinct row once, with its total weight. Rows of no weight are left out."""
        first, group = number_rows(list(self.codes.T) or [np.zeros(len(self), np.int64)])
        weights = np.bincount(group, self.weights)
        columns = self.codes.T.take(first[weights > 0], axis=1)
        return Dataset(self.states, columns.T, weights[weights > 0])


Data: TypeAlias = Union[Dataset, "pd.DataFrame"]


def as_dataset(
    data: Data, states: States | None = None, weights: ArrayLike | str | None = None
) -> Dataset:
    """Turn a user's data into a `Dataset`.

    Args:
        data: a DataFrame or a `Dataset`.
        states: the variables and states by which to code it. By default, those that it holds.
        weights: for a DataFrame, a number for each row, or the name of a column of them.

    Returns:
        The coded rows.
    """
    if not isinstance(data, Dataset):
        from .frames import from_frame

        return Dataset(*from_frame(data, states, weights))
    if weights is not None:
        raise ValueError("A Dataset carries its own weights: pass them when making it.")
    return data if states is None else data.aligned(states)

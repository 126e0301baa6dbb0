"""From the tables that users write to checked sparse ones, with errors that name the entry."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from ..arrays import Bools, Floats, frozen
from ..discrete import checked_indices
from ..errors import require_choice, require_probability

Table: TypeAlias = csr_array

ROW_SUM_TOLERANCE = 1e-4
MAX_STATES = 50_000_000
MAX_ENTRIES = 500_000_000


class RowError(ValueError):
    """A row that is not a distribution. A file reader uses `table` and `place` to find its line.

    `table` is "transition", "observation", "first observation" or "start"; `place` is
    (action, state), with None for whichever does not apply.
    """

    def __init__(self, message: str, table: str = "", place: Sequence[int | None] = ()) -> None:
        super().__init__(message)
        self.table, self.place = table, tuple(place)


def dense(what: str, values: Any) -> Floats:
    """`values` as an array of floats."""
    try:
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a rectangular array of numbers: {error}") from None


def is_sparse_list(values: Any) -> bool:
    if isinstance(values, np.ndarray):
        return values.dtype == object and values.ndim == 1 and is_sparse_list(list(values))
    return isinstance(values, list | tuple) and any(issparse(matrix) for matrix in values)


def as_table(what: str, matrix: Any) -> Table:
    """A matrix as CSR. SciPy takes the indices of a compressed one on trust, and kernels do too."""
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{what}: the sparse matrix is malformed: {error}.") from None
    return csr_array(matrix, dtype=np.float64)


def matrices(what: str, values: Any, layout: str) -> list[Table]:
    """One sparse matrix for each action, from a 3-D array or a sequence of matrices."""
    if not is_sparse_list(values):
        values = dense(what, values)
        if values.ndim != 3 or not values.size:
            raise ValueError(f"{what} must have shape {layout}; got {values.shape}.")
    shapes = {np.shape(matrix) for matrix in values}
    if len(shapes) != 1 or len(min(shapes)) != 2:
        raise ValueError(f"{what} must be matrices of one shape; got {sorted(shapes)}.")
    if max(min(shapes)) > MAX_STATES:
        raise ValueError(f"{what} have shape {min(shapes)}, over the limit of {MAX_STATES:,}.")
    return [as_table(what, matrix) for matrix in values]


def stacked(tables: Sequence[Table]) -> Table:
    """The tables one under another, as a copy with sorted indices and no stored zeros."""
    entries = sum(table.nnz for table in tables)
    if entries > MAX_ENTRIES:
        raise ValueError(f"The table has {entries:,} entries, over the limit of {MAX_ENTRIES:,}.")
    table: Table = csr_array(vstack(tables, format="csr"), copy=len(tables) == 1)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def distributions(table: Table, refuse: Callable[[int, str], RowError]) -> Table:
    """Check and freeze a table of our own whose rows should each sum to 1.

    Rows that are off by rounding are rescaled. `refuse(row, problem)` makes the error.
    """
    illegal = np.flatnonzero(~(table.data >= 0))
    if len(illegal):
        row = int(np.searchsorted(table.indptr, illegal[0], side="right")) - 1
        raise refuse(row, f"holds {table.data[illegal[0]]:g}, which is not a probability")
    sums = table @ np.ones(table.shape[1])
    errors = np.abs(sums - 1)
    if errors.max() > ROW_SUM_TOLERANCE * (1 + 1e-9):
        row = int(np.argmax(errors > ROW_SUM_TOLERANCE * (1 + 1e-9)))
        raise refuse(row, f"sums to {sums[row]:.6g}, not 1")
    # Rows that are already right keep their bits, so that saving and loading changes nothing.
    if (inexact := errors > 1e-12).any():
        table.data /= np.repeat(np.where(inexact, sums, 1.0), np.diff(table.indptr))
    return frozen_table(table)


def frozen_table(table: Table) -> Table:
    """Make a table read-only, with the int32 indices that the kernels are compiled for."""
    table.sort_indices()
    table.data = frozen(table.data)
    table.indices = frozen(table.indices.astype(np.int32, copy=False))
    table.indptr = frozen(table.indptr.astype(np.int32, copy=False))
    return table


def checked_names(what: str, names: Iterable[object] | None, count: int) -> tuple[str, ...] | None:
    """Distinct names, one for each item; None if they are just the items' numbers."""
    if names is None:
        return None
    if not isinstance(names, Iterable):
        raise ValueError(f"The {what} names must be a list; got {names!r}.")
    listed = tuple(map(str, names))
    if len(listed) != count:
        raise ValueError(f"There are {count} {what}s, but {len(listed)} {what} names.")
    if len(set(listed)) != count:
        raise ValueError(f"The {what} name {Counter(listed).most_common(1)[0][0]!r} is used twice.")
    return None if are_own_numbers(listed) else listed


def are_own_numbers(names: Sequence[str]) -> bool:
    """Whether each name is just its item's number."""
    return all(name == str(index) for index, name in enumerate(names))


def checked_discount(discount: object) -> float:
    return require_probability("The discount", discount)


def state_mask(states: Any, count: int, names: Sequence[str] | None) -> Bools:
    """A mask over the states, from a mask, or from their numbers or names."""
    if isinstance(states, np.ndarray) and states.dtype.kind in "biu":
        listed = np.atleast_1d(states)
    else:
        states = states.tolist() if isinstance(states, np.ndarray) else states
        several = isinstance(states, Iterable) and not isinstance(states, str)
        given = states if several else [] if states is None else [states]
        listed = np.array([_state_number(state, count, names) for state in given])
    if listed.dtype == bool:
        if listed.shape != (count,):
            raise ValueError(f"A mask needs {count} booleans; got shape {listed.shape}.")
        return frozen(listed.copy())
    if count > 1 and listed.shape == (count,) and np.isin(listed, (0, 1)).all():
        raise ValueError(
            f"{count} zeros and ones could be a mask or the states' numbers. Give a mask as "
            "booleans, or list each state once."
        )
    mask = np.zeros(count, bool)
    mask[checked_indices("state", listed, count)] = True
    return frozen(mask)


def _state_number(state: Any, count: int, names: Sequence[str] | None) -> Any:
    if not isinstance(state, str):
        return state
    names = names or [str(number) for number in range(count)]
    require_choice("state", state, names)
    return names.index(state)

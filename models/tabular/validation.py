"""From the tables that users write to checked sparse ones, with errors that name the entry."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from ..discrete import checked_indices
from ..numerics.arrays import Bools, Floats, Ints, frozen
from ..numerics.checks import require_probability
from ..numerics.probabilities import normalised_rows

Table: TypeAlias = csr_array

# The limit on a model's states. It is a round number.
MAX_TABULAR_STATES = 50_000_000
# The limit on the non-zero entries of one table. It is a round number that int32 indices can hold.
MAX_TABLE_ENTRIES = 500_000_000


class RowError(ValueError):
    """A row that is not a distribution. A file reader uses the attributes to find its line.

    Args:
        message: the text of the error.
        table: "transition", "observation", "first observation" or "start".
        place: (action, state), with None for whichever does not apply.
    """

    def __init__(self, message: str, table: str = "", place: Sequence[int | None] = ()) -> None:
        super().__init__(message)
        self.table = table
        self.place = tuple(place)


def dense(what: str, values: Any) -> Floats:
    """Return `values`, dense or sparse, as an array of floats. An error calls them `what`."""
    try:
        return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} must be a rectangular array of numbers: {error}") from None


def is_sparse_list(values: Any) -> bool:
    """Return whether `values` is a sequence of matrices of which at least one is sparse."""
    if isinstance(values, np.ndarray):
        return values.dtype == object and values.ndim == 1 and is_sparse_list(list(values))
    return isinstance(values, list | tuple) and any(issparse(matrix) for matrix in values)


@dataclass(frozen=True)
class Stack:
    """A matrix for each action, interleaved in one table as a model stores them.

    A model takes such a table over, with no copy and no check of its indices.

    Attributes:
        table: (S * A, columns) CSR, whose row `s * A + a` is row s of action a's matrix.
        n_actions: A.
    """

    table: Table
    n_actions: int

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape (A, S, columns) of the matrices as one array."""
        rows, width = self.table.shape
        return self.n_actions, rows // self.n_actions, width

    @classmethod
    def of(cls, what: str, values: Any, layout: str) -> "Stack":
        """Stack a user's `values`. They, `what` and `layout` are as for `action_matrices`."""
        if isinstance(values, cls):
            return values
        by_action = action_matrices(what, values, layout)
        actions = len(by_action)
        if isinstance(by_action, np.ndarray):
            return cls(sparse(by_action.transpose(1, 0, 2)), actions)
        tables = [as_table(what, matrix) for matrix in by_action]
        require_entry_limit(max(sum(table.nnz for table in tables), actions * tables[0].shape[0]))
        table = csr_array(vstack(tables, format="csr"))
        order = np.arange(table.shape[0], dtype=np.int32).reshape(actions, -1).T.ravel()
        return cls(table[order], actions)


def action_matrices(what: str, values: Any, layout: str) -> Any:
    """Check that the user gave one matrix for each action.

    Args:
        what: the subject of error messages, such as "Transitions".
        values: a 3-D array, or a sequence of sparse matrices of one shape.
        layout: the expected shape, in words, for error messages.

    Returns:
        A 3-D array of floats, or a list of the matrices.
    """
    if not is_sparse_list(values):
        values = values if issparse(values) else dense(what, values)
        if values.ndim != 3 or 0 in values.shape:
            raise ValueError(f"{what} must have shape {layout}; got {values.shape}.")
        return dense(what, values)
    shapes = {np.shape(matrix) for matrix in values}
    if len(shapes) != 1 or len(min(shapes)) != 2 or 0 in min(shapes):
        raise ValueError(f"{what} must be matrices of one shape, not empty; got {sorted(shapes)}.")
    if max(min(shapes)) > MAX_TABULAR_STATES:
        raise ValueError(
            f"{what} have shape {min(shapes)}, over the limit of {MAX_TABULAR_STATES:,}."
        )
    return list(values)


def sparse(array: Floats) -> Table:
    """Return an `array` as a table, with a row for each index of all its axes but the last."""
    kept = np.not_equal(array, 0, order="C")
    lengths = kept.sum(axis=-1).ravel()
    require_entry_limit(int(lengths.sum()))
    columns = np.broadcast_to(np.arange(array.shape[-1], dtype=np.int32), array.shape)[kept]
    return csr_array((array[kept], columns, row_starts(lengths)), (len(lengths), array.shape[-1]))


def as_table(what: str, matrix: Any) -> Table:
    """Return any `matrix` as a CSR table of floats. An error calls it `what`.

    Its indices are checked, because both SciPy and our kernels take them on trust.
    """
    if not hasattr(matrix, "tocsr"):
        return sparse(dense(what, matrix))
    if hasattr(matrix, "check_format"):
        try:
            matrix.check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{what}: the sparse matrix is malformed: {error}.") from None
    require_entry_limit(matrix.nnz)
    if isinstance(matrix, csr_array) and matrix.dtype == np.float64:
        return matrix
    return csr_array(matrix, dtype=np.float64)


def require_entry_limit(entries: int) -> None:
    """Refuse a table that would have too many `entries`."""
    if entries > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"The table has {entries:,} entries, over the limit of {MAX_TABLE_ENTRIES:,}."
        )


def row_starts(lengths: Ints) -> Ints:
    """Return where each row of these `lengths` begins, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def canonicalised(table: Table) -> Table:
    """Sort a `table`'s indices, and remove its duplicates and zeros, in place. Return it."""
    table.sum_duplicates()
    if not table.data.all():
        table.eliminate_zeros()
    return table


def checked_distributions(table: Table, refuse: Callable[[int, str], RowError]) -> Table:
    """Check that each row of a table is a distribution, and rescale those that are rounded.

    Args:
        table: the table, which is changed in place.
        refuse: makes the error from a bad row's number and its problem.

    Returns:
        The same table, now read-only.
    """
    sums = canonicalised(table) @ np.ones(table.shape[1])
    table.data = normalised_rows(table.data, table.indptr, refuse, sums)
    return frozen_table(table)


def frozen_table(table: Table) -> Table:
    """Make a `table` read-only, with the int32 indices that kernels expect, and return it."""
    table.sort_indices()
    table.data = frozen(table.data)
    table.indices = frozen(table.indices.astype(np.int32, copy=False))
    table.indptr = frozen(table.indptr.astype(np.int32, copy=False))
    return table


def are_equal(one: Table, other: Table) -> bool:
    """Return whether the tables `one` and `other`, of one shape, hold the same values."""
    return not (one - other).count_nonzero()


def content_key(table: Table) -> tuple[bytes, ...]:
    """Return a dictionary key that a checked `table` shares only with equal ones of its shape."""
    return table.indptr.tobytes(), table.indices.tobytes(), table.data.tobytes()


def checked_names(what: str, names: Iterable[object] | None, count: int) -> tuple[str, ...] | None:
    """Check that there is one distinct name for each state, action or observation.

    Args:
        what: "state", "action" or "observation", for error messages.
        names: the names, which are turned into text; or None.
        count: how many there must be.

    Returns:
        The names, or None if there are none or they are just the items' numbers.
    """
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
    """Return whether the `names` are just "0", "1" and so on."""
    return all(name == str(index) for index, name in enumerate(names))


def checked_discount(discount: object) -> float:
    """Return the `discount` as a float, and refuse it unless it is between 0 and 1."""
    return require_probability("The discount", discount)


def state_mask(states: Any, count: int, number_of: Callable[[str], int]) -> Bools:
    """Turn a user's set of states into a mask.

    Args:
        states: a mask, or one or several states by number or by name.
        count: the number of states, S.
        number_of: gives the number of a state from its name.

    Returns:
        (S,) read-only booleans.
    """
    if isinstance(states, np.ndarray) and states.dtype.kind in "biu":
        listed = np.atleast_1d(states)
    else:
        states = states.tolist() if isinstance(states, np.ndarray) else states
        several = isinstance(states, Iterable) and not isinstance(states, str)
        given = states if several else [] if states is None else [states]
        listed = np.array([number_of(one) if isinstance(one, str) else one for one in given])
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
    if listed.size:
        mask[checked_indices("state", listed, count)] = True
    return frozen(mask)

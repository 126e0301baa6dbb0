"""A POMDP's observation tables, called sensors: one for each action, and one for the reset.

Actions often share a sensor. Equal sensors are then one object, which is checked and stored once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack

from ..numerics.arrays import Ints
from .validation import (
    RowError,
    Table,
    action_matrices,
    as_table,
    checked_distributions,
    content_key,
    dense,
    frozen_table,
    is_sparse_list,
    require_entry_limit,
)


def checked_sensors(
    observations: Any,
    first: Any,
    n_states: int,
    n_actions: int,
    row_error: Callable[[str, int | None, int, str], RowError],
) -> tuple[tuple[Table, ...], Table | None]:
    """Check a user's observation tables.

    Args:
        observations, first: the `observations` and the `first_observation` of `POMDP`.
        n_states, n_actions: S and A.
        row_error: makes the error from a bad row's table, action, state and problem.

    Returns:
        The (S, O) sensor of each action, and that of the reset or None.
    """
    if not (issparse(observations) or is_sparse_list(observations)):
        observations = dense("Observations", observations)
    if getattr(observations, "ndim", 3) == 2:
        observations = [as_table("Observations", observations)] * n_actions
    by_action = list(action_matrices("Observations", observations, "(A, S, O) or (S, O)"))
    given = (len(by_action), *np.shape(by_action[0]))
    shape = (n_states, given[-1])
    if given != (n_actions, *shape):
        raise ValueError(
            f"With {n_states} states and {n_actions} actions, observations must have "
            f"shape (A, S, O) or (S, O); got {given}."
        )
    by_identity: dict[int, Table] = {}
    by_content: dict[tuple[bytes, ...], Table] = {}

    def checked(matrix: Any, name: str, action: int | None) -> Table:
        if id(matrix) not in by_identity:
            table = checked_distributions(
                as_table(f"The {name} table", matrix).copy(),
                lambda row, problem: row_error(name, action, row, problem),
            )
            by_identity[id(matrix)] = by_content.setdefault(content_key(table), table)
        return by_identity[id(matrix)]

    sensors = tuple(checked(matrix, "observation", a) for a, matrix in enumerate(by_action))
    if first is not None:
        first = first if issparse(first) else dense("The first observation", first)
        if first.shape != shape:
            raise ValueError(f"The first observation must have shape {shape}; got {first.shape}.")
        first = checked(first, "first observation", None)
    return sensors, first


def with_reset_sensor(sensors: Sequence[Table], first: Table | None) -> tuple[Table, ...]:
    """Return the actions' `sensors` and then that of the reset, all of one width.

    If `first` is None, the reset emits an extra symbol, the last, which tells nothing.
    """
    if first is not None:
        return (*sensors, first)
    n_states, extra = sensors[0].shape
    shape = n_states, extra + 1
    widened = {
        id(each): csr_array((each.data, each.indices, each.indptr), shape) for each in sensors
    }
    places = np.arange(n_states), np.full(n_states, extra)
    reset = frozen_table(csr_array((np.ones(n_states), places), shape))
    return (*(widened[id(each)] for each in sensors), reset)


def distinct_sensors(sensors: Sequence[Table]) -> tuple[list[Table], Ints]:
    """Return each of some `sensors` once, and the place in that list of each that was given."""
    distinct = {id(sensor): sensor for sensor in sensors}
    places = {identity: place for place, identity in enumerate(distinct)}
    return list(distinct.values()), np.array([places[id(each)] for each in sensors], np.int64)


def stacked_sensors(sensors: Sequence[Table]) -> tuple[Table, Ints]:
    """Return the distinct `sensors` one above the other, and the row at which each begins."""
    distinct, places = distinct_sensors(sensors)
    require_entry_limit(sum(table.nnz for table in distinct))
    return frozen_table(csr_array(vstack(distinct, format="csr"))), places * sensors[0].shape[0]

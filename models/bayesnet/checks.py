"""Checks of the parents and the tables from which a user builds a Bayes net.

Throughout, `name` is a variable, `states` holds the names of every variable's states, and a table
has the shape (*sizes of the parents, own size).
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import Floats, Ints, frozen
from ..numerics.checks import require_choice
from ..numerics.probabilities import normalised_rows
from .factors import require_table_size
from .states import States, require_distinct


def checked_parents(name: str, parents: Sequence[str], states: States) -> tuple[str, ...]:
    """Return a variable's `parents`, given as one name or several, as a tuple of known names."""
    own = (parents,) if isinstance(parents, str) else tuple(parents)
    require_distinct(f"the parents of {name!r}", own)
    for parent in own:
        if parent not in states:
            require_choice(f"parent of {name!r}:", parent, states)
    return own


def shaped_table(
    name: str, parents: Sequence[str], tables: Mapping[str, ArrayLike], states: States
) -> Floats:
    """Return a variable's entry of `tables` as floats, if its shape suits its `parents`."""
    shape = tuple([len(states[member]) for member in (*parents, name)])
    require_table_size(name, shape)
    if name not in tables:
        raise ValueError(f"Variable {name!r} has no table.")
    table = np.asarray(tables[name], np.float64)
    if table.shape != shape:
        raise ValueError(
            f"The table of {name!r} must have shape {shape}, for "
            f"({', '.join((*parents, name))}); got {table.shape}."
        )
    return table


def normalised_tables(
    tables: Sequence[Floats], parents: Mapping[str, Sequence[str]], states: States
) -> Floats:
    """Check that each row of each table is a distribution, and rescale those that are rounded.

    Args:
        tables: the table of each variable, in the order of `states`.
        parents: each variable's parents.
        states: the names of every variable's states.

    Returns:
        The entries of all the tables, end to end.
    """
    values: Floats = np.concatenate(tables, axis=None)
    sizes = [table.shape[-1] for table in tables]
    rows = [table.size // size for table, size in zip(tables, sizes, strict=True)]

    def refuse(row: int, _: str) -> ValueError:
        variable = int(np.searchsorted(np.cumsum(rows), row, "right"))
        name = list(states)[variable]
        table = tables[variable]
        where = np.unravel_index(row - sum(rows[:variable]), table.shape[:-1])
        pairs = zip(parents[name], where, strict=True)
        given = ", ".join(f"{parent}={states[parent][state]}" for parent, state in pairs)
        return ValueError(
            f"The probabilities of {name!r}{' given ' if given else ''}{given} must sum to 1, "
            f"with none negative; got {table[where][:12].tolist()}."
        )

    return normalised_rows(values, np.append(0, np.repeat(sizes, rows).cumsum()), refuse)


def checked_row_labels(name: str, table: Floats, given: ArrayLike) -> Ints:
    """Renumber from 0 the `given` labels of a `table`'s rows. Equal labels need equal rows."""
    labels = np.asarray(given)
    if labels.shape == table.shape[:-1]:
        _, first, groups = np.unique(labels.ravel(), return_index=True, return_inverse=True)
        rows = table.reshape(labels.size, -1)
        if np.allclose(rows, rows[first[groups]]):
            return frozen(groups.reshape(labels.shape))
    raise ValueError(
        f"The shared rows of {name!r} need labels of shape {table.shape[:-1]}, "
        "and equal probabilities under equal labels."
    )

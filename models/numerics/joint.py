"""Joint values of named discrete variables, and their joint distribution as a sparse table.

A joint value's code is its index in C order: the last variable varies fastest.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from .arrays import Ints
from .codes import MixedRadix

Variables: TypeAlias = Mapping[str, Sequence[str]]
"""The names of each variable's values."""

_MAX_JOINT_NAMES = 100_000
"""With more joint values than this round number, they are numbered instead of named."""


def joint_size(variables: Variables) -> int:
    """Return the number of joint values of some `variables`."""
    return math.prod(map(len, variables.values()))


def radix_of(variables: Variables) -> MixedRadix:
    """Return the numbering of the joint values of some `variables`."""
    return MixedRadix([len(values) for values in variables.values()])


def stride_of(variables: Variables, name: str) -> int:
    """Return how much the joint code of `variables` grows when the one called `name` grows by 1."""
    later = list(variables.values())[list(variables).index(name) + 1 :]
    return math.prod(map(len, later))


def value_of(variables: Variables, codes: Ints, name: str) -> Ints:
    """Decode one variable, without the memory that decoding all of them would take.

    Args:
        variables: the variables whose joint values the codes number.
        codes: joint codes, of any shape.
        name: one of the variables.

    Returns:
        The index of its value in each code.
    """
    return codes // stride_of(variables, name) % len(variables[name])


def joint_names(variables: Variables) -> list[str] | None:
    """Name the joint values of `variables`, with commas; None if too many, or two are alike."""
    if joint_size(variables) > _MAX_JOINT_NAMES:
        return None
    names = list(map(",".join, product(*variables.values())))
    return names if len(set(names)) == len(names) else None


class Conditional(NamedTuple):
    """The distribution of some of the variables, given their parents.

    Attributes:
        parents: the number of values of each parent.
        table: a row for each joint value of the parents. A column is what the variables' values add
            to the joint code: each value times its variable's stride.
    """

    parents: Mapping[str, int]
    table: csr_array


def joint_table(
    conditionals: Iterable[Conditional],
    variables: Variables,
    n_rows: int,
    given: Callable[[Ints, str], Any],
    require_room: Callable[[int], object],
) -> csr_array:
    """Multiply conditional probability tables into one joint distribution for each row.

    Each row is built one table at a time, following only the entries that are not zero. The work is
    therefore in proportion to the size of the sparse result.

    Args:
        conditionals: tables that cover each of `variables` once, parents first.
        variables: the variables whose joint values are the columns.
        n_rows: the number of rows.
        given: `given(rows, parent)` is the value in those rows of a parent outside `variables`.
        require_room: is told how many entries are about to be stored, and raises if too many.

    Returns:
        The (n_rows, joint values) probabilities.
    """
    # Each entry is a row, the code of the variables assigned so far, and their probability.
    rows = np.arange(n_rows)
    codes = np.zeros(n_rows, np.int64)
    probabilities = np.ones(n_rows)
    for parents, table in conditionals:
        parent_codes = np.zeros(len(rows), np.int64)
        for parent, size in parents.items():
            is_assigned = parent in variables
            value = value_of(variables, codes, parent) if is_assigned else given(rows, parent)
            parent_codes = parent_codes * size + value
        # Each entry splits into one for every value that these variables can then take.
        branch_counts = np.diff(table.indptr)[parent_codes]
        require_room(int(branch_counts.sum()))
        branches = table[parent_codes]
        rows = rows.repeat(branch_counts)
        codes = codes.repeat(branch_counts)
        codes += branches.indices
        probabilities = probabilities.repeat(branch_counts)
        probabilities *= branches.data
    return csr_array((probabilities, (rows, codes)), (n_rows, joint_size(variables)))

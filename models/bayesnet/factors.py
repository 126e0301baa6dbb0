"""A network's tables laid end to end, which is the form that kernels read, and forward sampling."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array, Floats, Ints
from ..numerics.kernels import kernel
from ..numerics.threads import in_threads

MAX_TABLE = 2**24
"""The limit on the entries of one table. They take 128 MB."""
MAX_PARENTS = 30
"""The limit on one variable's parents. Even those with one state each need an axis."""
_SAMPLED_CHUNK_ROWS = 2**16
"""Cases are sampled in chunks of this many, each with its own generator, for threads to share."""
_COUNTED_TABLES = 8
_COUNTED_ROWS = 328
"""Cases are counted in blocks of so many tables and rows, whose entries fit the fastest cache."""
_GAP = -(2**48)
"""What a gap adds to the position of an entry, which is then negative."""


def require_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse the table called `name` if its shape, (*parent sizes, own size), is too large."""
    if math.prod(shape) > MAX_TABLE or len(shape) - 1 > MAX_PARENTS:
        raise ValueError(
            f"The table of {name!r}, with {len(shape) - 1} parents, would have "
            f"{min(math.prod(shape), 10**300):.3g} entries. The limits are {MAX_PARENTS} parents "
            f"and {MAX_TABLE:,} entries."
        )


class Factors(NamedTuple):
    """Where each entry of each table lies in one flat array.

    Table f is over the variables `scopes[starts[f]:starts[f + 1]]`, its child last. Its entry for
    given states is at `offsets[f]` plus the sum of each state times the matching `strides`.

    Attributes:
        sizes: (variables,) the number of states of each.
        starts, offsets: (tables + 1,).
        scopes, strides: one entry, or slot, for each variable of each table.
    """

    sizes: Ints
    starts: Ints
    scopes: Ints
    strides: Ints
    offsets: Ints


def lay_out(sizes: Sequence[int], families: Sequence[Sequence[int]]) -> Factors:
    """Lay out one C-ordered table for each of the families, whose variables have these sizes."""
    starts = [0]
    offsets = [0]
    scopes = list[int]()
    strides = list[int]()
    for family in families:
        stride = math.prod(sizes[variable] for variable in family)
        offsets.append(offsets[-1] + stride)
        for variable in family:
            stride //= sizes[variable]
            scopes.append(variable)
            strides.append(stride)
        starts.append(len(scopes))
    return Factors(
        *(np.array(part, np.int64) for part in (sizes, starts, scopes, strides, offsets))
    )


def table_entries(factors: Factors, table: int, columns: Array) -> Ints:
    """Find each case's entry in one table.

    Args:
        factors: the layout.
        table: the table's number.
        columns: (variables, rows) states.

    Returns:
        (rows,) positions in the flat array.
    """
    entries = np.full(columns.shape[1], factors.offsets[table])
    for slot in range(factors.starts[table], factors.starts[table + 1]):
        entries += columns[factors.scopes[slot]] * factors.strides[slot]
    return entries


def count_entries(factors: Factors, tables: Ints, columns: Array, weights: Floats) -> Floats:
    """Count the cases at each entry of some tables. A case with a gap in a table is left out of it.

    Args:
        factors: the layout.
        tables: the numbers of the tables to count.
        columns: (variables, rows) states, with -1 for a gap.
        weights: (rows,) how many times each case counts.

    Returns:
        The flat counts, which are 0 in the other tables.
    """
    counts = np.zeros(factors.offsets[-1] + 1)
    entries = np.empty((_COUNTED_TABLES, _COUNTED_ROWS), np.int64)
    _count_entries(factors, tables, columns, weights, entries, counts)
    return counts[1:]


@kernel(allocates=False)
def _count_entries(
    factors: Factors, tables: Ints, columns: Array, weights: Floats, entries: Ints, counts: Floats
) -> None:
    """The loop of `count_entries`, on one block of tables and rows at a time.

    Args:
        factors, tables, columns, weights: as for `count_entries`.
        entries: room for the entries of a block.
        counts: the output, after one place that takes the cases with a gap.
    """
    for first_table in range(0, len(tables), _COUNTED_TABLES):
        block = tables[first_table : first_table + _COUNTED_TABLES]
        for first in range(0, len(weights), _COUNTED_ROWS):
            own_weights = weights[first : first + _COUNTED_ROWS]
            for place in range(len(block)):
                table = block[place]
                offset = factors.offsets[table] + 1
                for row in range(len(own_weights)):
                    entries[place, row] = offset
                for slot in range(factors.starts[table], factors.starts[table + 1]):
                    states = columns[factors.scopes[slot], first:]
                    stride = factors.strides[slot]
                    for row in range(len(own_weights)):
                        entries[place, row] += states[row] * stride if states[row] >= 0 else _GAP
            # Taking the tables in turn spares an addition the wait for the last one to its entry.
            for row in range(len(own_weights)):
                weight = own_weights[row]
                for place in range(len(block)):
                    counts[np.uint64(max(entries[place, row], 0))] += weight


def forward_sample(
    factors: Factors,
    values: Floats,
    order: Sequence[int],
    evidence: Ints,
    rows: int,
    generator: np.random.Generator,
) -> tuple[Array, Floats]:
    """Draw each variable given its parents, and hold the observed ones at their state.

    Args:
        factors, values: the layout of the tables, and their entries.
        order: the variables, parents first.
        evidence: (variables,) the observed states, with -1 elsewhere.
        rows: the number of cases.
        generator: the source of the draws.

    Returns:
        The (variables, rows) states, and the (rows,) log-likelihoods of the evidence, which are the
        logarithms of likelihood weighting's weights.
    """
    columns = np.empty((len(evidence), rows), np.int16)
    log_weights = np.zeros(rows)
    starts = range(0, rows, _SAMPLED_CHUNK_ROWS)
    seeds = generator.integers(2**63, size=len(starts[1:]))

    def draw_chunk(number: int) -> None:
        stream = np.random.default_rng(seeds[number - 1]) if number else generator
        chunk_rows = slice(starts[number], starts[number] + _SAMPLED_CHUNK_ROWS)
        chunk = columns[:, chunk_rows]
        uniforms = np.empty(len(log_weights[chunk_rows]))
        for variable in order:
            chunk[variable] = max(evidence[variable], 0)
            entries = table_entries(factors, variable, chunk)
            if evidence[variable] >= 0:
                with np.errstate(divide="ignore"):
                    log_weights[chunk_rows] += np.log(values[entries])
            else:
                size = factors.sizes[variable]
                _draw_states(values, entries, size, stream.random(out=uniforms), chunk[variable])

    list(in_threads(draw_chunk, range(len(starts))))
    return columns, log_weights


@kernel
def _draw_states(values: Floats, entries: Ints, size: int, uniforms: Floats, states: Array) -> None:
    """Draw (rows,) `states` from (rows,) `uniforms`, by the inverse CDF.

    Each row's distribution is the `size` numbers of `values` that begin at its place in `entries`.
    """
    for row in range(len(states)):
        remaining = uniforms[row]
        state = 0
        for entry in range(entries[row], entries[row] + size - 1):
            remaining -= values[entry]
            state += remaining >= 0
        while values[entries[row] + state] == 0:  # Round-off must not pick an impossible state.
            state -= 1
        states[row] = state

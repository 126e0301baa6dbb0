"""Lay out the buckets of bucket elimination for one pattern of gaps, as kernels."""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Ints
from ...numerics.codes import MISSING
from ...numerics.kernels import inline_kernel

IRRELEVANT = -2
"""The code of a variable that sums out to 1, because nothing at or below it is known or asked for.
Such a variable is also called barren.
"""

MAX_MESSAGE_VARIABLES = 32
"""The slots kept for a message's variables. One with so many is far over the limit on work."""


class Schedule(NamedTuple):
    """The buckets for one pattern of gaps.

    Attributes:
        sizes, starts, scopes, strides, offsets: those of `Factors`, extended by the messages.
        order: (variables,) every variable, in the order of elimination.
        rank: (variables,) each variable's place in that order.
        bucket_variables: the variable that each bucket eliminates.
        first_table: by variable, the head of a linked list of the tables in its bucket. The last
            list is of the tables with no free variable.
        next_table: by table, the next in the same list, or -1.
        product_starts: by bucket, where its product lies in `BucketNumbers.products`.
        map_starts: by table, where its map lies in `maps`.
        maps: for each entry of a bucket's product, the entry of the table that goes into it.
        marks: (variables + 1,) scratch space, which is zero between uses.
    """

    sizes: Ints
    starts: Ints
    scopes: Ints
    strides: Ints
    offsets: Ints
    order: Ints
    rank: Ints
    bucket_variables: Ints
    first_table: Ints
    next_table: Ints
    product_starts: Ints
    map_starts: Ints
    maps: Array
    marks: Ints


@inline_kernel
def make_schedule(schedule: Schedule, evidence: Array, n_tables: int) -> tuple[int, float]:
    """Fill the schedule's buckets for the evidence, and return their number and their
    multiplications.

    Past the capacity it goes on counting, but writes no maps.
    """
    sizes = schedule.sizes
    starts = schedule.starts
    scopes = schedule.scopes
    marks = schedule.marks
    for variable in range(len(schedule.first_table)):
        schedule.first_table[variable] = -1
    for table in range(n_tables):
        if evidence[scopes[starts[table + 1] - 1]] != IRRELEVANT:
            _drop_in_bucket(schedule, evidence, table)
    n_buckets = 0
    multiplications = 0.0
    for variable in schedule.order:
        if evidence[variable] != MISSING:
            continue
        message = n_tables + n_buckets
        end = starts[message]
        message_size = 1.0
        n_members = 0
        table = schedule.first_table[variable]
        while table >= 0:
            for slot in range(starts[table], starts[table + 1]):
                other = scopes[slot]
                is_new = evidence[other] == MISSING and other != variable and not marks[other]
                if is_new and end < starts[message] + MAX_MESSAGE_VARIABLES:
                    scopes[end] = other
                    schedule.strides[end] = int(min(message_size, 1e15))
                    marks[other] = 1
                    end += 1
                    message_size = message_size * sizes[other]
            table = schedule.next_table[table]
            n_members += 1
        starts[message + 1] = end
        for slot in range(starts[message], end):
            marks[scopes[slot]] = 0
        used = multiplications
        multiplications = multiplications + n_members * message_size * sizes[variable]
        if multiplications <= len(schedule.maps):
            schedule.bucket_variables[n_buckets] = variable
            schedule.offsets[message + 1] = schedule.offsets[message] + int(message_size)
            schedule.product_starts[n_buckets + 1] = (
                schedule.product_starts[n_buckets] + int(message_size) * sizes[variable]
            )
            _make_maps(schedule, variable, message, int(used))
        _drop_in_bucket(schedule, evidence, message)
        n_buckets += 1
    return n_buckets, multiplications


@inline_kernel
def _drop_in_bucket(schedule: Schedule, evidence: Array, table: int) -> None:
    """Put a table in the bucket of its free variable that is eliminated first."""
    bucket = earliest = len(schedule.order)
    for slot in range(schedule.starts[table], schedule.starts[table + 1]):
        variable = schedule.scopes[slot]
        if evidence[variable] == MISSING and schedule.rank[variable] < earliest:
            bucket = variable
            earliest = schedule.rank[variable]
    schedule.next_table[table] = schedule.first_table[bucket]
    schedule.first_table[bucket] = table


@inline_kernel
def _make_maps(schedule: Schedule, variable: int, message: int, used: int) -> None:
    """Map each entry of a bucket's product to the entry of each of its tables.

    Args:
        schedule: its `maps` are filled from the position `used` on.
        variable: the bucket's variable, which changes slowest in the product.
        message: the number of the bucket's message, as a table.
    """
    starts = schedule.starts
    scopes = schedule.scopes
    stride_of = schedule.marks
    table = schedule.first_table[variable]
    while table >= 0:
        for slot in range(starts[table], starts[table + 1]):
            stride_of[scopes[slot]] = schedule.strides[slot]
        schedule.map_starts[table] = used
        entries = schedule.maps[used:]
        length = 1
        entries[0] = 0
        for slot in range(starts[message], starts[message + 1] + 1):
            axis = scopes[slot] if slot < starts[message + 1] else variable
            stride = stride_of[axis]
            longer = length * schedule.sizes[axis]
            for entry in range(longer - length):
                entries[np.uint64(entry + length)] = entries[entry] + stride
            length = longer
        for slot in range(starts[table], starts[table + 1]):
            stride_of[scopes[slot]] = 0
        table = schedule.next_table[table]
        used = used + length

"""Run bucket elimination over many rows of evidence, within a limit on work and memory.

One elimination order, from the min-fill heuristic, serves all rows. A row for which it is too wide
gets an order of its own, and is refused only if that is too wide as well.
"""

import heapq
import math
import threading
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Bools, Floats, Ints
from ...numerics.codes import MISSING
from ...numerics.threads import in_threads
from ..factors import Factors
from ..graph import members
from . import buckets
from .schedule import IRRELEVANT, Schedule

MAX_MULTIPLICATIONS = 50_000_000
"""The limit on the work of exact inference for one row."""
_BYTES_PER_MULTIPLICATION = 24
"""The memory that this work takes: a map's entry, a product's, and half of a message's three."""
_ONE_WIDE_ROW = threading.Lock()
"""Held while a wide row runs, so that the limit on memory holds for any number of threads."""

# These affect speed alone. They are round numbers, and were not tuned.
_FIRST_CAPACITY = 2**13
"""The multiplications for which space is made at first. It grows to what the rows need."""
_WIDE_ROW = 2**22
"""A row that needs more multiplications than this is worth an order of its own."""
_MOST_CHUNK_ROWS = 4096
"""Rows are run in chunks of at most this many, which threads share."""
_LEAST_CHUNK_MULTIPLICATIONS = 2**22
"""Fewer rows are cut into chunks too, as long as each chunk has this much work."""
_MOST_SMALL_CHUNKS = 8
"""The most chunks that are made for that reason."""
_MOST_ROW_COST = 2**19
"""A row's work is guessed as if all its cells were missing, so the guess is capped at this."""

# These keep the search for an order quick on dense graphs. They are round numbers too.
_MOST_ASSESSED_NEIGHBOURS = 40
"""A variable with more neighbours is hopeless for now, so its fill-in is only guessed."""

_WIDE_CLIQUE = 16
"""After a variable with this many neighbours goes, only their own costs are brought up to date."""


def elimination_order(
    factors: Factors, free: Bools, ignored: Bools | None = None
) -> tuple[Ints, int]:
    """Order the variables greedily by min-fill, with ties going to the smaller table.

    Args:
        factors: the layout of the tables.
        free: (variables,) which are not observed.
        ignored: (variables,) those whose tables are left out, if any.

    Returns:
        The (variables,) order, which begins with the observed ones, and the multiplications that
        eliminating the free ones takes.
    """
    sizes = factors.sizes.tolist()
    scopes = factors.scopes.tolist()
    is_free = free.tolist()
    neighbours = dict.fromkeys(np.flatnonzero(free).tolist(), 0)
    tables_with: dict[int, set[int]] = {variable: set() for variable in neighbours}
    for table, (start, end) in enumerate(pairwise(factors.starts.tolist())):
        if ignored is not None and ignored[scopes[end - 1]]:
            continue
        scope = [variable for variable in scopes[start:end] if is_free[variable]]
        mask = sum(1 << variable for variable in scope)
        for variable in scope:
            neighbours[variable] |= mask & ~(1 << variable)
            tables_with[variable].add(table)

    def cost(variable: int) -> tuple[int, int, int]:
        adjacent = neighbours[variable]
        if adjacent.bit_count() > _MOST_ASSESSED_NEIGHBOURS:
            return adjacent.bit_count() ** 2, 0, variable
        others = members(adjacent)
        fill_in = sum((adjacent & ~neighbours[other]).bit_count() - 1 for other in others)
        return fill_in, math.prod(sizes[other] for other in others) * sizes[variable], variable

    costs = {variable: cost(variable) for variable in neighbours}
    heap = sorted(costs.values())
    order = np.flatnonzero(~free).tolist()
    multiplications = 0
    while heap:
        cheapest = heapq.heappop(heap)
        if costs.get(variable := cheapest[2]) != cheapest:
            continue
        del costs[variable]
        order.append(variable)
        adjacent = neighbours.pop(variable)
        tables = tables_with.pop(variable)
        multiplications += len(tables) * math.prod(
            sizes[other] for other in members(adjacent | 1 << variable)
        )
        touched = adjacent
        for other in members(adjacent):
            neighbours[other] = (neighbours[other] | adjacent) & ~(1 << other | 1 << variable)
            tables_with[other] -= tables
            tables_with[other].add(-1 - variable)  # A negative number stands for the new message.
            # Fill-in edges also change the cost of the neighbours' neighbours.
            if cheapest[0] and adjacent.bit_count() < _WIDE_CLIQUE:
                touched |= neighbours[other]
        for other in members(touched):
            if (updated := cost(other)) != costs[other]:
                costs[other] = updated
                heapq.heappush(heap, updated)
    return np.array(order, np.int64), multiplications


class InferenceResult(NamedTuple):
    """What `Eliminator.run` found.

    Attributes:
        log_probabilities: (rows,) of each row's evidence.
        counts: the expected count of each entry of the tables, for the task COUNTS.
        out: (rows, all states) for MARGINALS, (rows, samples x variables) for SAMPLES and
            EXPLANATION, and otherwise empty.
    """

    log_probabilities: Floats
    counts: Floats
    out: Array


class Eliminator:
    """Exact inference on one graph, prepared once for any tables and any evidence.

    Args:
        factors: the layout of the tables.
        free: (variables,) which may be unobserved; by default, all.
    """

    def __init__(self, factors: Factors, free: Bools | None = None):
        self.factors = factors
        free = factors.sizes > 1 if free is None else free & (factors.sizes > 1)
        self._order, multiplications = elimination_order(factors, free)
        self._row_cost = min(multiplications, _MOST_ROW_COST) + len(factors.scopes)
        self._constant_variables = np.flatnonzero(factors.sizes == 1)
        self._total_states = int(factors.sizes.sum())
        self._capacity = _FIRST_CAPACITY

    def run(
        self,
        task: int,
        values: Floats,
        codes: Array,
        weights: Floats | None = None,
        samples: int = 1,
        generator: np.random.Generator | None = None,
    ) -> InferenceResult:
        """Run a task on many rows. The result does not depend on the number of threads.

        Args:
            task: one of those of `buckets.eliminate`.
            values: the entries of the tables.
            codes: (rows, variables) evidence.
            weights: (rows,) how much each row adds to the counts; by default, 1.
            samples, generator: for SAMPLES, the draws for each row, and their source.
        """
        rows, variables = codes.shape
        chooses = task in (buckets.SAMPLES, buckets.EXPLANATION)
        width = samples * variables if chooses else self._total_states * (task == buckets.MARGINALS)
        out = np.zeros((rows, width), np.int16 if chooses else float)
        logs = np.empty(rows)
        weights = np.ones(rows) if weights is None else weights.copy()
        n_chunks = self._chunks(rows)
        streams = generator.spawn(n_chunks) if generator else []

        def run_chunk(number: int) -> Floats:
            chunk_rows = slice(rows * number // n_chunks, rows * (number + 1) // n_chunks)
            chunk = np.array(codes[chunk_rows], np.int16, order="C")
            chunk[:, self._constant_variables] = 0
            if not chooses:
                return self._run_rows(
                    task, values, chunk, weights[chunk_rows], logs[chunk_rows], out[chunk_rows]
                )
            shape = (len(chunk), width)
            drawn = streams[number].random(shape) if streams else np.zeros(shape)
            counts = self._run_rows(
                task, values, chunk, weights[chunk_rows], logs[chunk_rows], drawn
            )
            known = np.tile(chunk, samples)
            out[chunk_rows] = np.where(known == MISSING, drawn, known)
            return counts

        counts = (
            run_chunk(0)
            if n_chunks == 1
            else reduce(np.add, in_threads(run_chunk, range(n_chunks)))
        )
        return InferenceResult(logs, counts, out)

    def _chunks(self, rows: int) -> int:
        by_work = min(rows * self._row_cost // _LEAST_CHUNK_MULTIPLICATIONS, _MOST_SMALL_CHUNKS)
        return max(-(-rows // _MOST_CHUNK_ROWS), by_work, 1)

    def kernel_arguments(
        self, codes: Array
    ) -> tuple[Schedule, buckets.BucketNumbers, Array] | None:
        """Prepare the schedule, numbers and codes with which a kernel can call `eliminate` itself.

        Returns:
            None if the (rows, variables) codes are too many or too wide for one call.
        """
        if self._chunks(len(codes)) > 1:
            return None
        codes = np.array(codes, np.int16, order="C")
        values = np.ones(self.factors.offsets[-1])
        codes[:, self._constant_variables] = 0
        # With no room, each row only reports its need.
        schedule, numbers = buckets.allocate(self.factors, self._order, values, 0)
        unused, row_multiplications = np.zeros((2, len(codes)))
        out = np.empty((len(codes), 0))
        buckets.eliminate(
            schedule, numbers, buckets.LIKELIHOOD, codes, unused, unused, row_multiplications, out
        )
        if (capacity := int(row_multiplications.max(initial=0))) > _WIDE_ROW:
            return None
        return *buckets.allocate(self.factors, self._order, values, capacity), codes

    def _run_rows(
        self, task: int, values: Floats, codes: Array, weights: Floats, logs: Floats, out: Floats
    ) -> Floats:
        """Run one chunk, with more capacity if it turns out to need it, and return the counts.

        Args:
            task, values, codes, weights: as for `run`.
            logs, out: the chunk's rows of the result, which are filled in.
        """
        row_multiplications = np.empty(len(codes))

        def attempt(rows: slice, order: Ints, capacity: int) -> Floats:
            schedule, numbers = buckets.allocate(self.factors, order, values, capacity)
            buckets.eliminate(
                schedule,
                numbers,
                task,
                codes[rows],
                weights[rows],
                logs[rows],
                row_multiplications[rows],
                out[rows],
            )
            return numbers.counts[: len(values)].copy()

        capacity = self._capacity
        uniforms = out.copy() if task == buckets.SAMPLES else out
        counts = attempt(slice(None), self._order, capacity)
        if row_multiplications.max(initial=0) > capacity:
            wide = np.flatnonzero(row_multiplications > _WIDE_ROW).tolist()
            patterns = {row: np.minimum(codes[row], 0).tobytes() for row in wide}
            examples = {pattern: row for row, pattern in patterns.items()}
            own_orders = {pattern: self._own_order(codes[row]) for pattern, row in examples.items()}
            enough = int(row_multiplications[row_multiplications <= _WIDE_ROW].max(initial=0))
            if enough > capacity:
                self._capacity = enough
                out[:] = uniforms
                counts = attempt(slice(None), self._order, enough)
            for row, pattern in patterns.items():
                with _ONE_WIDE_ROW:
                    counts += attempt(slice(row, row + 1), *own_orders[pattern])
        return counts

    def _own_order(self, evidence: Array) -> tuple[Ints, int]:
        """An order for one wide row's evidence, with its multiplications. It is refused if too
        wide.
        """
        order, multiplications = elimination_order(
            self.factors, evidence == MISSING, evidence == IRRELEVANT
        )
        if multiplications > MAX_MULTIPLICATIONS:
            gigabytes = min(multiplications, 10**300) * _BYTES_PER_MULTIPLICATION / 1e9
            limit = MAX_MULTIPLICATIONS * _BYTES_PER_MULTIPLICATION / 1e9
            raise ValueError(
                f"Too wide for exact inference: it would need about {gigabytes:.3g} GB, over the "
                f"limit of {limit:g} GB. A query can be "
                "estimated by likelihood weighting: pass samples=100000 (--samples 100000). "
                "When learning, allow fewer parents."
            )
        return order, multiplications


def mark_irrelevant(codes: Array, children_first: Sequence[tuple[int, Sequence[int]]]) -> Array:
    """Mark the missing cells that have no known cell below them, which sum out to 1.

    Args:
        codes: (rows, variables) evidence.
        children_first: each variable with its parents, in reverse topological order.

    Returns:
        The same codes, with `IRRELEVANT` in those cells.
    """
    needed = np.asfortranarray(codes >= 0)
    for child, parents in children_first:
        for parent in parents:
            needed[:, parent] |= needed[:, child]
    return np.where(needed, codes, np.int16(IRRELEVANT))

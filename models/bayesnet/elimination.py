"""Choose an elimination order, keep the work within limits, and run it over rows of evidence."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Bools, Floats, Ints
from ..threads import in_threads
from . import buckets
from .buckets import IRRELEVANT
from .dataset import MISSING
from .factors import Factors

MAX_WORK = 50_000_000
_BYTES_PER_MULTIPLICATION = 24
_FIRST_ROOM = 2**13
# A row that needs more than this is worth an order of its own.
_SHARED_ROOM = 2**22
_CHUNK_ROWS = 4096


class TooWideError(ValueError):
    """Exact inference would need more memory than the limit allows."""


def members(mask: int) -> Iterator[int]:
    """The positions of the set bits of an integer, ascending."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def elimination_order(factors: Factors, free: Bools) -> tuple[Ints, int]:
    """Order the variables so that each free one, in its turn, links the fewest unlinked pairs.

    Also returns the number of multiplications that eliminating the free variables takes.
    """
    sizes, scopes, is_free = factors.sizes.tolist(), factors.scopes.tolist(), free.tolist()
    linked = dict.fromkeys(np.flatnonzero(free).tolist(), 0)
    holding: dict[int, set[int]] = {variable: set() for variable in linked}
    for table, (start, end) in enumerate(pairwise(factors.starts.tolist())):
        scope = [variable for variable in scopes[start:end] if is_free[variable]]
        mask = sum(1 << variable for variable in scope)
        for variable in scope:
            linked[variable] |= mask & ~(1 << variable)
            holding[variable].add(table)

    def cost(variable: int) -> tuple[int, int, int]:
        near = linked[variable]
        if near.bit_count() > 40:  # Hopeless for now, and slow to assess.
            return near.bit_count() ** 2, 0, variable
        others = list(members(near))
        unlinked = sum((near & ~linked[other]).bit_count() - 1 for other in others)
        return unlinked, math.prod(sizes[other] for other in others) * sizes[variable], variable

    costs = {variable: cost(variable) for variable in linked}
    heap, order, need = sorted(costs.values()), np.flatnonzero(~free).tolist(), 0
    while heap:
        cheapest = heapq.heappop(heap)
        if costs.get(variable := cheapest[2]) != cheapest:
            continue
        del costs[variable]
        order.append(variable)
        near, tables = linked.pop(variable), holding.pop(variable)
        need += len(tables) * math.prod(sizes[other] for other in members(near | 1 << variable))
        touched = near
        for other in members(near):
            linked[other] = (linked[other] | near) & ~(1 << other | 1 << variable)
            holding[other] -= tables
            holding[other].add(-1 - variable)
            touched |= linked[other] if cheapest[0] and near.bit_count() < 16 else 0
        for other in members(touched):
            if (updated := cost(other)) != costs[other]:
                costs[other] = updated
                heapq.heappush(heap, updated)
    return np.array(order, np.int64), need


class Outcome(NamedTuple):
    """Each row's log-probability, the tables' expected counts, and the task's own output."""

    log_probabilities: Floats
    counts: Floats
    out: Array


class Eliminator:
    """Exact inference on one graph, prepared once for any tables and any evidence.

    `free` marks the variables that may be unobserved, by default all of them.
    """

    def __init__(self, factors: Factors, free: Bools | None = None):
        self.factors = factors
        free = factors.sizes > 1 if free is None else free & (factors.sizes > 1)
        self._order = elimination_order(factors, free)[0]
        self._certain = np.flatnonzero(factors.sizes == 1)
        self._room = _FIRST_ROOM

    def run(
        self,
        task: int,
        values: Floats,
        codes: Array,
        weights: Floats | None = None,
        samples: int = 1,
        generator: np.random.Generator | None = None,
    ) -> Outcome:
        """Run one of the tasks of `buckets.eliminate` on `codes`, (rows, variables).

        `out` is (rows, all states) for MARGINALS, (rows, samples, variables) for SAMPLES and
        EXPLANATION, and otherwise empty. Results do not depend on the number of threads.
        """
        row_weights = np.ones(len(codes)) if weights is None else weights
        starts = range(0, max(len(codes), 1), _CHUNK_ROWS)
        streams = generator.spawn(len(starts)) if generator else []

        def run_chunk(start: int) -> Outcome:
            chunk = np.array(codes[start : start + _CHUNK_ROWS], np.int16, order="C")
            chunk[:, self._certain] = 0
            chooses = task in (buckets.SAMPLES, buckets.EXPLANATION)
            width = samples * chunk.shape[1] if chooses else 0
            out = np.zeros((len(chunk), self.states if task == buckets.MARGINALS else width))
            if streams:
                streams[start // _CHUNK_ROWS].random(out=out)
            own_weights = row_weights[start : start + _CHUNK_ROWS].copy()
            outcome = self._run_rows(task, values, chunk, own_weights, out)
            if chooses:
                chosen, known = out.reshape(len(chunk), samples, chunk.shape[1]), chunk[:, None]
                return outcome._replace(out=np.where(known == MISSING, chosen.astype("i2"), known))
            if task == buckets.MARGINALS:
                rows, columns = np.nonzero(chunk >= 0)
                first_states = np.cumsum(self.factors.sizes) - self.factors.sizes
                out[rows, first_states[columns] + chunk[rows, columns]] = 1
            return outcome

        if len(starts) == 1:
            return run_chunk(0)
        logs, counts, outs = [], np.zeros(len(values)), []
        for part in in_threads(run_chunk, starts):
            logs.append(part.log_probabilities)
            counts += part.counts
            outs.append(part.out)
        return Outcome(np.concatenate(logs), counts, np.concatenate(outs))

    @property
    def states(self) -> int:
        """The number of states of all variables together."""
        return int(self.factors.sizes.sum())

    def _run_rows(
        self, task: int, values: Floats, codes: Array, weights: Floats, out: Floats
    ) -> Outcome:
        logs, needs, counts = np.empty(len(codes)), np.empty(len(codes)), np.zeros(len(values))

        def attempt(rows: slice, order: Ints, room: int) -> None:
            plan, work = buckets.allocate(self.factors, order, values, room)
            buckets.eliminate(
                plan, work, task, codes[rows], weights[rows], logs[rows], needs[rows], out[rows]
            )
            np.add(counts, work.counts[: len(counts)], out=counts)

        room, uniforms = self._room, out.copy() if task == buckets.SAMPLES else out
        attempt(slice(None), self._order, room)
        if needs.max(initial=0) > room:
            wide = np.flatnonzero(needs > _SHARED_ROOM)
            own_plans = [self._own_plan(codes[row]) for row in wide]
            if (enough := int(needs[needs <= _SHARED_ROOM].max(initial=0))) > room:
                self._room, counts[:], out[:] = enough, 0, uniforms
                attempt(slice(None), self._order, enough)
            for row, own_plan in zip(wide, own_plans, strict=True):
                attempt(slice(row, row + 1), *own_plan)
        return Outcome(logs, counts, out)

    def _own_plan(self, evidence: Array) -> tuple[Ints, int]:
        order, need = elimination_order(self.factors, evidence == MISSING)
        if need > MAX_WORK:
            gigabytes = min(need, 10**300) * _BYTES_PER_MULTIPLICATION / 1e9
            raise TooWideError(
                f"Too wide for exact inference: it would need about {gigabytes:.3g} GB, over the "
                f"limit of {MAX_WORK * _BYTES_PER_MULTIPLICATION / 1e9:g} GB. A query can be "
                "estimated by likelihood weighting: pass samples=100000 (--samples 100000). "
                "When learning, allow fewer parents."
            )
        return order, need


def mark_irrelevant(codes: Array, upwards: Sequence[tuple[int, Sequence[int]]]) -> Array:
    """Mark the missing cells that have no known cell below them, which sum out to 1.

    `upwards` lists each variable with its parents, children first.
    """
    needed = np.asfortranarray(codes >= 0)
    for child, parents in upwards:
        for parent in parents:
            needed[:, parent] |= needed[:, child]
    return np.where(needed, codes, np.int16(IRRELEVANT))

"""Scores of families on complete data, in nats. Higher is better, and a graph's is their sum.

MDL is the maximum log-likelihood less (free parameters) x ln(rows) / 2: the description length,
negated. BDeu is the log-probability of the data when the tables are unknown, under a Dirichlet
prior that spreads four imaginary rows evenly over each table, less ln(variables) for each arc:
the more arcs there are to choose from, the more evidence each needs. Both scores are the same for
equivalent graphs.

A set of parents is an integer with one bit for each variable.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from ..arrays import Floats, Ints
from ..threads import thread_count
from .counting import bit_sets, count_by_bits, count_by_rows, fits
from .dataset import Dataset
from .graph import members

SCORES = ("bdeu", "mdl")
MAX_LEARNED_TABLE = 2**20
_SAMPLE_SIZE = 4.0
# A pass over the rows costs about as much as this many passes over a bit set, some being skipped.
_BIT_PASSES = 2000
_MOST_STATES_AS_BITS = 16
_MOST_COUNTS = 2**18
# The passes over one row's bit that make a share of work worth handing to another thread.
_SHARE = 1e8


class Scorer:
    """Scores families on complete data, by one of `SCORES` or by bare "likelihood"."""

    def __init__(self, data: Dataset, score: str):
        self.sizes = data.sizes.tolist()
        self.known: dict[tuple[int, int], float] = {}
        self._parameter_cost = math.log(max(data.total, 1)) / 2 if score == "mdl" else 0.0
        self._sample_size = _SAMPLE_SIZE if score == "bdeu" else 0.0
        self._arc_cost = math.log(len(self.sizes)) if score == "bdeu" else 0.0
        rows = data.compacted()
        # A last, constant column is the candidate that adds nothing.
        self._nothing = np.array([len(self.sizes)])
        columns = np.vstack([rows.codes.T, np.zeros(len(rows), np.int16)])
        self._sizes, self._rows = np.append(data.sizes, 1), len(rows)
        self._widest, self._passes = max(self.sizes), float(data.sizes.mean()) - 0.9
        # Equal weights are counted as 1, so that merged rows have whole weights, and scaled after.
        self._unit = 1.0 if np.ptp(data.weights) else float(data.weights[0])
        weights = rows.weights / self._unit
        self._by_rows, self._bit_rows = (
            partial(count_by_rows, columns, weights, self._sizes),
            math.inf,
        )
        whole = np.allclose(weights.round(), weights, 1e-9, 0) and weights.sum() < 2**53
        if whole and self._passes < _MOST_STATES_AS_BITS:
            bits = bit_sets(columns, self._sizes, weights.round().astype(np.int64))
            self._by_bits = partial(count_by_bits, *bits, self._sizes)
            self._bit_rows = 64 * (int(bits.edges[-1]) + 32 * len(bits.weights))
        self._threads = thread_count(len(self.sizes))
        # Starting threads for each call would cost as much as they save.
        self._helpers = ThreadPoolExecutor(max(self._threads - 1, 1))

    def family(self, child: int, parents: int) -> float:
        """The score of one family."""
        if (child, parents) not in self.known:
            self.known[child, parents] = float(self.extensions(child, parents, self._nothing)[0])
        return self.known[child, parents]

    def graph(self, parents: Sequence[int]) -> float:
        """The score of a graph, given each variable's parents."""
        return sum(self.family(child, own) for child, own in enumerate(parents))

    def cells(self, child: int, parents: int) -> int:
        """The size of a family's table."""
        return math.prod([self.sizes[member] for member in members(parents | 1 << child)])

    def extensions(self, child: int, parents: int, candidates: Ints) -> Floats:
        """The family's score with each candidate added; -inf if its table would be too large."""
        family = [*members(parents), child]
        cells = math.prod([self.sizes[member] for member in family])
        if len(candidates) and cells * self._widest <= MAX_LEARNED_TABLE:
            return self._scores(np.array(family), cells, candidates)
        scores = np.full(len(candidates), -np.inf)
        if (small := self._sizes[candidates] <= MAX_LEARNED_TABLE // cells).any():
            scores[small] = self._scores(np.array(family), cells, candidates[small])
        return scores

    def _scores(self, family: Ints, cells: int, candidates: Ints) -> Floats:
        """Count by the cheaper method, on as many threads as the work repays."""
        if len(candidates) > max(_MOST_COUNTS // (cells * self._widest), self._threads):
            halves = np.array_split(candidates, 2)
            return np.concatenate([self._scores(family, cells, half) for half in halves])
        by_bits, by_rows = self._bit_rows * cells * self._passes, _BIT_PASSES * self._rows
        count = self._by_bits if by_bits <= by_rows else self._by_rows
        work = min(by_bits, by_rows) * (len(candidates) + 1)
        shares = min(self._threads, int(work / _SHARE)) or 1
        others = [
            self._helpers.submit(count, family, candidates, s, shares) for s in range(1, shares)
        ]
        counts = count(family, candidates, 0, shares)
        for other in others:
            counts += other.result()
        return self._judge(
            family, cells, candidates, counts if self._unit == 1 else counts * self._unit
        )

    def _judge(self, family: Ints, cells: int, candidates: Ints, counts: Floats) -> Floats:
        fit = fits(counts, self._sizes, family, candidates, self._sample_size)
        if self._sample_size:
            return fit - (len(family) - int(candidates[0] == len(self.sizes))) * self._arc_cost
        free = cells - cells // self.sizes[family[-1]]
        return fit - free * self._parameter_cost * self._sizes[candidates]

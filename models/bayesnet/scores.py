"""Scores of families on complete data, in nats. Higher is better, and a graph's is their sum.

MDL is the maximum log-likelihood less (free parameters) x ln(rows) / 2: the description length,
negated. BDeu is the log-probability of the data when the tables are unknown, under a Dirichlet
prior that spreads one imaginary row evenly over each table. Both give equivalent graphs one score.

A set of parents is an integer with one bit for each variable.
"""

import math
from collections.abc import Sequence

import numba
import numpy as np

from ..arrays import Floats, Ints
from .counting import bit_sets, score_by_bits, score_by_rows
from .dataset import Dataset
from .elimination import in_threads, members

SCORES = ("bdeu", "mdl")
MAX_LEARNED_TABLE = 2**20
# A pass over the rows costs about as much as this many passes over a bit set.
_BIT_PASSES = 1200
_MOST_STATES_AS_BITS = 16
_WORTH_THREADS = 20_000_000


class Scorer:
    """Scores families on one data set, which has no missing cell."""

    def __init__(self, data: Dataset, score: str):
        self.sizes = data.sizes.tolist()
        self._parameter_cost = math.log(max(data.total, 1)) / 2 if score == "mdl" else 0.0
        self._sample_size = 1.0 if score == "bdeu" else 0.0
        if math.prod(self.sizes) * 16 < len(data):
            data = data.merged()
        # A last, constant column is the candidate that adds nothing.
        self._nothing = np.array([len(self.sizes)])
        self._columns = np.vstack([data.codes.T, np.zeros(len(data), np.int16)])
        self._sizes = np.append(data.sizes, 1)
        self._weights = data.weights.copy()
        self._passes = float(data.sizes.mean()) - 0.9
        self._first_slots = np.append(0, np.cumsum(self._sizes))
        as_bits = np.ptp(self._weights) == 0 and self._passes < _MOST_STATES_AS_BITS
        self._bits = bit_sets(self._columns, self._sizes) if as_bits else None
        self._known: dict[tuple[int, int], float] = {}

    def family(self, child: int, parents: int) -> float:
        """The score of one family."""
        if (child, parents) not in self._known:
            self._known[child, parents] = float(self.extensions(child, parents, self._nothing)[0])
        return self._known[child, parents]

    def graph(self, parents: Sequence[int]) -> float:
        """The score of a graph, given each variable's parents."""
        return sum(self.family(child, own) for child, own in enumerate(parents))

    def extensions(self, child: int, parents: int, candidates: Ints) -> Floats:
        """The family's score with each candidate added; -inf if its table would be too large."""
        family = [*members(parents), child]
        cells = math.prod(self.sizes[member] for member in family)
        sizes = self._sizes[candidates]
        if cells * max(self.sizes) <= MAX_LEARNED_TABLE:
            return self._scores(np.array(family), cells, candidates, sizes)
        scores, small = np.full(len(candidates), -np.inf), sizes <= MAX_LEARNED_TABLE // cells
        if small.any():
            scores[small] = self._scores(np.array(family), cells, candidates[small], sizes[small])
        return scores

    def _scores(self, family: Ints, cells: int, candidates: Ints, sizes: Ints) -> Floats:
        def fit(some: Ints) -> Floats:
            if self._bits is not None and cells * self._passes <= _BIT_PASSES:
                return score_by_bits(
                    self._bits, self._first_slots, family, some, self._weights[0], self._sample_size
                )
            return score_by_rows(
                self._columns, self._sizes, family, some, self._weights, self._sample_size
            )

        if len(candidates) * len(self._weights) < _WORTH_THREADS:
            fits = fit(candidates)
        else:
            shares = np.array_split(candidates, numba.config.NUMBA_NUM_THREADS)
            fits = np.concatenate(list(in_threads(fit, shares)))
        if self._parameter_cost:
            fits -= (cells - cells // self.sizes[family[-1]]) * self._parameter_cost * sizes
        return fits

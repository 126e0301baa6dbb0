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

import numpy as np

from ..arrays import Array, Floats, Ints
from ..threads import in_threads, thread_count
from .counting import bit_sets, score_by_bits, score_by_rows
from .dataset import Dataset
from .elimination import members

SCORES = ("bdeu", "mdl")
MAX_LEARNED_TABLE = 2**20
_SAMPLE_SIZE = 4.0
# A pass over the rows costs about as much as this many passes over a bit set.
_BIT_PASSES = 1200
_MOST_STATES_AS_BITS = 16
_MANY_ROWS = 100_000


def _with_constant(data: Dataset) -> Array:
    return np.vstack([data.codes.T, np.zeros(len(data), np.int16)])


class Scorer:
    """Scores families on complete data, by one of `SCORES` or by bare "likelihood"."""

    def __init__(self, data: Dataset, score: str):
        self.sizes = data.sizes.tolist()
        self._parameter_cost = math.log(max(data.total, 1)) / 2 if score == "mdl" else 0.0
        self._sample_size = _SAMPLE_SIZE if score == "bdeu" else 0.0
        self._arc_cost = math.log(len(self.sizes)) if score == "bdeu" else 0.0
        repetitive = len(data) > min(_MANY_ROWS, 16 * math.prod(self.sizes))
        rows = data.merged() if repetitive else data
        # A last, constant column is the candidate that adds nothing.
        self._nothing = np.array([len(self.sizes)])
        self._columns, self._weights = _with_constant(rows), rows.weights.copy()
        self._sizes = np.append(data.sizes, 1)
        self._bit_weight = float(data.weights[0])
        passes_per_cell = float(data.sizes.mean()) - 0.9
        self._bit_cells = _BIT_PASSES * len(rows) / len(data) / passes_per_cell
        self._first_slots = np.append(0, np.cumsum(self._sizes))
        as_bits = (
            np.ptp(data.weights) == 0
            and self._bit_cells >= 4
            and passes_per_cell < _MOST_STATES_AS_BITS
        )
        self._bits = bit_sets(_with_constant(data), self._sizes) if as_bits else None
        self._known: dict[tuple[int, int], float] = {}

    def family(self, child: int, parents: int) -> float:
        """The score of one family."""
        if (child, parents) not in self._known:
            self._known[child, parents] = float(self.extensions(child, parents, self._nothing)[0])
        return self._known[child, parents]

    def graph(self, parents: Sequence[int]) -> float:
        """The score of a graph, given each variable's parents."""
        return sum(self.family(child, own) for child, own in enumerate(parents))

    def cells(self, child: int, parents: int) -> int:
        """The size of a family's table."""
        return math.prod(self.sizes[member] for member in members(parents | 1 << child))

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
            if self._bits is not None and cells <= self._bit_cells:
                return score_by_bits(
                    self._bits, self._first_slots, family, some, self._bit_weight, self._sample_size
                )
            return score_by_rows(
                self._columns, self._sizes, family, some, self._weights, self._sample_size
            )

        if len(self._weights) < _MANY_ROWS or len(candidates) < 8:
            fits = fit(candidates)
        else:
            shares = np.array_split(candidates, thread_count(len(candidates)))
            fits = np.concatenate(list(in_threads(fit, shares)))
        if self._sample_size:
            fits -= (len(family) - (candidates == len(self.sizes))) * self._arc_cost
        else:
            fits -= (cells - cells // self.sizes[family[-1]]) * self._parameter_cost * sizes
        return fits

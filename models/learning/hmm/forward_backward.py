"""The forward-backward algorithm: the E-step of Baum-Welch, over all episodes as one sequence.

Each row t of the data names a transition matrix m_t and a vector of emission likelihoods y_t. A
path of hidden states has the weight

    product over t of  transitions[m_t][s_(t-1), s_t] * emissions[y_t][s_t].

The algorithm gives the total weight of all paths, and how often each entry of those arrays is
expected to be used. What the entries mean is the caller's business, and they need not sum to 1.
Rows with the same discrete readings share a vector of likelihoods. With real-valued readings each
row would have its own, and `emissions` would be the usual (N, S) array.

Matrix 0 begins an episode. Each of its rows is the initial distribution, so no information crosses
it and episodes need no other marker.

This is the scaled form of the algorithm, in float32 SIMD vectors. Each row has to wait for the
result of the one before, which would leave the processor mostly idle. So the data is cut into
*segments* that fit in the cache, each segment is cut into `N_STREAMS` *streams* of whole episodes,
and the streams take turns, one row each.

Shapes: N rows, S states, M transition matrices and Y emission vectors. W is S rounded up to a whole
number of SIMD vectors. The *stacked* form of the weights has M * S + Y rows: those of each
transition matrix, and then the emission vectors.

Reference: Rabiner (1989), "A tutorial on hidden Markov models and selected applications in speech
recognition", Proceedings of the IEEE 77(2).
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.simd import WIDTH, first_aligned
from ...numerics.threads import in_threads
from .passes import N_STREAMS, count_expected, sample_backward

MIN_TRANSITION_WEIGHT = 1e-9
"""Products of a few weights this small stay within the normal range of float32."""
MIN_EMISSION_WEIGHT = MIN_TRANSITION_WEIGHT * MIN_TRANSITION_WEIGHT
"""The same for an emission weight, relative to the largest in its vector."""
SEGMENT_ROWS = 4096
"""The usual length of a segment, whose filtered beliefs then fit in the processor's cache."""
_ROW_OVERHEAD = 10
"""The work of a row apart from its matrix product, counted like that in SIMD multiply-adds."""
_MIN_WORK_PER_JOB = 4e6
"""Fewer SIMD multiply-adds than this are not worth handing to another thread."""
_MAX_JOBS = 8
"""The most jobs into which one pass is divided. Each needs a workspace of its own."""


class RowSequence(NamedTuple):
    """The data as inference sees it.

    Attributes:
        transition_of: (N,): the transition matrix of each row.
        emission_of: (N,): the emission vector of each row.
        segments: (segments, streams + 1): the rows at which each segment's streams begin and end.
    """

    transition_of: Ints
    emission_of: Ints
    segments: Ints

    @classmethod
    def of(cls, transition_of: Ints, emission_of: Ints) -> "RowSequence":
        """Cut the rows, given by `transition_of` and `emission_of`, into segments and streams.

        The first row must begin an episode.
        """
        n_rows = len(transition_of)
        bounds = np.append(np.flatnonzero(transition_of == 0), n_rows)
        even_cuts = np.linspace(0, n_rows, N_STREAMS * math.ceil(n_rows / SEGMENT_ROWS) + 1)
        # Move each cut to the nearest boundary between episodes.
        cuts = np.unique(bounds[np.searchsorted((bounds[1:] + bounds[:-1]) / 2, even_cuts)])
        indices = np.arange(0, len(cuts) - 1, N_STREAMS)[:, None] + np.arange(N_STREAMS + 1)
        return cls(transition_of, emission_of, cuts.take(indices, mode="clip"))


class HMMCounts(NamedTuple):
    """How often each weight is used. The weights themselves have the same shapes.

    Attributes:
        transitions: (M, S, S), by matrix, state left and state reached.
        emissions: (Y, S), by emission vector and state.
    """

    transitions: Floats
    emissions: Floats

    @classmethod
    def unstacked(cls, rows: Floats, n_matrices: int) -> "HMMCounts":
        """Return views of the stacked `rows`, which begin with `n_matrices` matrices."""
        n_states = rows.shape[1]
        split = n_matrices * n_states
        return cls(rows[:split].reshape(-1, n_states, n_states), rows[split:])

    @property
    def n_states(self) -> int:
        """S."""
        return int(self.emissions.shape[1])

    def stacked(self) -> Floats:
        """Return the (M * S + Y, S) stacked form."""
        return np.concatenate([self.transitions.reshape(-1, self.n_states), self.emissions])


class _PassWorkspace(NamedTuple):
    """The segments of one job, and the memory in which it works. `passes.py` explains them."""

    segments: Ints
    beliefs: Array
    scales: Array
    messages: Array
    transposed: Array
    pair_sums: Array
    totals: Floats


class ForwardBackward:
    """Passes over one sequence with one number of states, which reuse their memory.

    Args:
        sequence: the rows.
        n_matrices, n_emissions, n_states: M, Y and S.

    Attributes:
        weights: (M * S + Y, W) float32: the stacked weights, whose first S columns the caller
            fills.
    """

    def __init__(
        self, sequence: RowSequence, n_matrices: int, n_emissions: int, n_states: int
    ) -> None:
        self._sequence = sequence
        self._n_states = n_states
        self._matrix_rows = n_matrices * n_states
        self.weights = aligned_zeros(self._matrix_rows + n_emissions, n_states)
        # The jobs do not depend on the number of threads, so neither does the order of the sums.
        row_work = _ROW_OVERHEAD + n_states * self.weights.shape[1] / WIDTH
        work = len(sequence.transition_of) * row_work
        n_jobs = min(2 ** int(math.log2(max(work / _MIN_WORK_PER_JOB, 1))), _MAX_JOBS)
        segments = sequence.segments
        per_job = math.ceil(len(segments) / n_jobs)
        self._jobs = [
            self._workspace(segments[first : first + per_job])
            for first in range(0, len(segments), per_job)
        ]

    def _workspace(self, segments: Ints) -> _PassWorkspace:
        longest = int((segments[:, -1] - segments[:, 0]).max()) + N_STREAMS
        return _PassWorkspace(
            segments,
            beliefs=aligned_zeros(longest, self._n_states),
            scales=np.empty(longest, np.float32),
            messages=aligned_zeros(2 * N_STREAMS, self._n_states),
            transposed=aligned_zeros(self._matrix_rows, self._n_states),
            pair_sums=aligned_zeros(self._matrix_rows, self._n_states),
            totals=aligned_zeros(len(self.weights), self._n_states, np.float64),
        )

    def expected_counts(self) -> tuple[Floats, float]:
        """Return the stacked expected counts, and the log of the total weight of all paths."""
        if len(self._jobs) == 1:
            return self._run(self._jobs[0])
        counts, log_totals = zip(*in_threads(self._run, self._jobs), strict=True)
        return reduce(np.add, counts), math.fsum(log_totals)

    def _run(self, job: _PassWorkspace) -> tuple[Floats, float]:
        counts = np.empty((len(self.weights), self._n_states))
        rows = self._sequence
        return counts, count_expected(
            counts, rows.transition_of, rows.emission_of, self.weights, *job
        )

    def sample_path(self, rng: np.random.Generator) -> Ints:
        """Return (N,) states, drawn with `rng` in proportion to the weight of the whole path."""
        rows = self._sequence
        path = np.empty(len(rows.transition_of), np.int64)
        uniforms = rng.random(len(path))
        for job in self._jobs:
            sample_backward(
                path,
                uniforms,
                self._n_states,
                self._matrix_rows,
                rows.transition_of,
                rows.emission_of,
                self.weights,
                job.segments,
                job.beliefs,
                job.scales,
            )
        return path


def aligned_zeros(n_rows: int, n_states: int, dtype: type = np.float32) -> Array:
    """Return (`n_rows`, W) zeros of a `dtype` for `n_states`, aligned to a 64-byte cache line."""
    width = math.ceil(n_states / WIDTH) * WIDTH
    padded: Array = np.zeros(n_rows * width + WIDTH, dtype)
    first = first_aligned(padded)
    return padded[first : first - WIDTH].reshape(n_rows, width)

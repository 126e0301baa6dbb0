"""A second upper bound: the optimum of the relaxed problem of slices.py.

The relaxed problem's beliefs are the states of an MDP that needs no interpolation. It is solved by
heuristic search, in the manner of LAO*. A belief keeps its QMDP value until it is expanded. Each
round expands the beliefs that the optimistic policy visits most, and runs value iteration. Values
start above the optimum and only fall, so they are upper bounds at any time.

Where it applies, this bound falls far sooner than that of upper_bound.py, but only as far as the
relaxed optimum. So the solver keeps both, and reports the lesser. The search works on whole batches
of beliefs with NumPy and SciPy, and adds nothing to the time for compiling.
"""

from itertools import pairwise
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from ...numerics.arrays import Floats, Ints
from ...numerics.sparse import ranges
from .belief_bound import BeliefBound
from .heuristics import (
    MAX_RELAXED_BATCH_ENTRIES,
    MIN_RELAXED_BATCH,
    MIN_RELAXED_WIDTH,
    RELAXED_GAP_SHARE,
    RELAXED_GROWTH,
    RELAXED_ROUND,
    RELAXED_SWEEPS,
    RELAXED_TEMPERATURE,
    SLICED_ENTRY,
    SUCCESSOR_LOOKUP,
)
from .problem import Problem
from .slices import SlicedDynamics, moves_hidden_state_deterministically

# Two probabilities count as equal if they differ only in this many last bits, which is a relative
# 1e-12. The same belief, reached by two paths, differs by round-off.
_IGNORED_BITS = 12
# Rough sizes in memory, which allow for the copies that NumPy makes.
_BYTES_PER_COLUMN = 150
"""A column of the relaxed dynamics while they are built, or an entry of a batch of successors."""
_BYTES_PER_ENTRY = 48
"""An entry of a stored belief, and its part of the belief's key."""
_BYTES_PER_BELIEF = 200
"""A stored belief, apart from its entries."""
_BYTES_PER_TERM = 64
"""A transition from one belief to another."""


class RelaxedBound:
    """The part of the relaxed problem that has been searched, as an MDP over N beliefs.

    Belief 0 stands before the episode. M of the beliefs are expanded. `work` is the work so far.

    Args:
        problem: the prepared problem.
        dynamics: its relaxed dynamics.
        n_bytes: the memory that the search may take.
    """

    def __init__(self, problem: Problem, dynamics: SlicedDynamics, n_bytes: int) -> None:
        self._dynamics = dynamics
        self._n_bytes = n_bytes
        self._n_actions = problem.n_actions
        self._position_rewards = problem.tables.rewards[problem.tables.states]
        self._qmdp = np.ascontiguousarray(problem.qmdp.T)
        self._blind = np.ascontiguousarray(problem.blind.T)
        positions = len(self._qmdp)
        # The most entries of beliefs to expand in a round. Each leads to up to `fan_out` entries.
        fan_out = np.diff(dynamics.matrix.indptr[1:]).max(initial=1)
        self._batch_entries = min(MAX_RELAXED_BATCH_ENTRIES, n_bytes / _BYTES_PER_COLUMN) / fan_out
        # These have a row for each belief. The blind policies give `_lower`.
        self._beliefs = csr_array((0, positions))
        self._ids: dict[bytes, int] = {}
        self._values = np.empty(0)
        self._lower = np.empty(0)
        self._visits = np.empty(0)
        # These describe the expanded beliefs: (M,) their ids, (M, A) their rewards, their
        # (M * A, N) discounted transitions, and the observation behind each entry of those.
        self._expanded = np.empty(0, np.int64)
        self._rewards = np.empty((0, self._n_actions))
        self._transitions = csr_array((0, 0))
        self._observations = np.empty(0, np.int64)
        self.work = float(SLICED_ENTRY * dynamics.matrix.nnz)
        self._find_or_add(csr_array(([1.0], [0], [0, 1]), shape=(1, positions)))
        self._visits[0] = 1.0
        self._expand(np.zeros(1, np.int64))
        # An estimate of how far the bound can still fall.
        self._potential = np.inf

    @classmethod
    def where_useful(cls, problem: Problem, n_bytes: int) -> Self | None:
        """Start the search, if the problem is of the kind that it helps.

        Args:
            problem: the prepared problem.
            n_bytes: the memory that the search may take.

        Returns:
            The bound. It is None if the blocks are so narrow that interpolation does well, if the
            relaxed beliefs would not repeat, or if the slices would fill the memory.
        """
        tables = problem.tables
        wide = np.diff(tables.block_starts).max() >= MIN_RELAXED_WIDTH
        if not (wide and moves_hidden_state_deterministically(tables)):
            return None
        dynamics = SlicedDynamics.of(tables, n_bytes // _BYTES_PER_COLUMN)
        return None if dynamics is None else cls(problem, dynamics, n_bytes)

    @property
    def value(self) -> float:
        """The upper bound on the optimal value at the start."""
        return float(self._values[0])

    def can_improve(self, upper: float, gap: float) -> bool:
        """Tell whether another round is worth its work.

        Args:
            upper: the best upper bound so far, from either search.
            gap: the present gap between the bounds at the start.

        Returns:
            Whether there is memory left, and this bound may yet fall clearly below `upper`.
        """
        used = (
            _BYTES_PER_ENTRY * self._beliefs.nnz
            + _BYTES_PER_BELIEF * len(self._values)
            + _BYTES_PER_TERM * self._transitions.nnz
        )
        goal = upper - RELAXED_GAP_SHARE * gap
        return used < self._n_bytes and self.value - self._potential < goal

    def improve(self, gap: float) -> None:
        """Run one round: expand beliefs, run value iteration, and count the visits.

        Args:
            gap: the present gap between the bounds at the start, which must be above 0.
        """
        priorities = self._frontier_priorities()
        count = MIN_RELAXED_BATCH + int(RELAXED_GROWTH * len(self._expanded))
        chosen = np.argsort(-priorities, kind="stable")[:count]
        chosen = chosen[priorities[chosen] > 0]
        sizes = np.diff(self._beliefs.indptr)[chosen]
        self._expand(chosen[np.cumsum(sizes) - sizes < self._batch_entries])
        before = self._values.copy()
        for _ in range(RELAXED_SWEEPS):
            action_values = self._action_values()
            best = action_values.max(axis=1)
            self._values[self._expanded] = np.minimum(self._values[self._expanded], best)
        self._count_visits(np.exp((action_values - best[:, None]) / (RELAXED_TEMPERATURE * gap)))
        falls = self._visits @ (before - self._values)
        self._potential = float(self._frontier_priorities().sum() + falls)
        self.work += RELAXED_ROUND + 2 * RELAXED_SWEEPS * (
            self._transitions.nnz + self._rewards.size
        )

    def export(self) -> BeliefBound:
        """Convert the bound to the form that certificates store.

        Returns:
            The same bound. An action gets a node only where QMDP values it above the belief's own
            value, and a belief is left out if it has no node.
        """
        values = self._values[self._expanded]
        is_node = np.asarray(self._beliefs[self._expanded] @ self._qmdp) > values[:, None]
        # Before the episode, all actions are alike.
        is_node[0] = np.arange(self._n_actions) == 0
        rows, actions = np.nonzero(is_node)
        kept_rows, node_beliefs = np.unique(rows, return_inverse=True)
        numbers = np.full(len(self._values), -1)
        numbers[self._expanded[kept_rows]] = np.arange(len(kept_rows))

        transitions = self._transitions
        pairs = np.flatnonzero(is_node)
        lengths = np.diff(transitions.indptr)[pairs]
        terms = ranges(transitions.indptr[pairs], lengths)
        sources = np.repeat(np.arange(len(pairs)), lengths)
        targets = numbers[transitions.indices[terms]]
        is_kept = targets >= 0
        terms, sources, targets = terms[is_kept], sources[is_kept], targets[is_kept]
        # The terms of one node and observation are next to each other, and form one interpolation.
        observations = self._observations[terms]
        begins = (np.diff(sources, prepend=-1) != 0) | (np.diff(observations, prepend=-1) != 0)
        weights = csr_array(
            (transitions.data[terms], (np.cumsum(begins) - 1, targets)),
            shape=(int(begins.sum()), len(kept_rows)),
        )
        return BeliefBound(
            self._beliefs[self._expanded[kept_rows]],
            node_beliefs,
            actions,
            values[rows],
            sources[begins],
            observations[begins],
            weights,
        )

    def _action_values(self) -> Floats:
        """Return the (M, A) value of each action at each expanded belief."""
        later: Floats = np.asarray(self._transitions @ self._values)
        return self._rewards + later.reshape(self._rewards.shape)

    def _frontier_priorities(self) -> Floats:
        """Return (N,) visits times gap for the beliefs that are not expanded, and 0 elsewhere."""
        priorities = self._visits * (self._values - self._lower)
        priorities[self._expanded] = 0.0
        return priorities

    def _count_visits(self, preferences: Floats) -> None:
        """Update the discounted visits, for a policy that acts in proportion to (M, A) weights."""
        policy = preferences / preferences.sum(axis=1, keepdims=True)
        backward = self._transitions.T
        for _ in range(RELAXED_SWEEPS):
            self._visits = backward @ (self._visits[self._expanded, None] * policy).ravel()
            self._visits[0] = 1.0

    def _expand(self, ids: Ints) -> None:
        """Give the beliefs with these `ids` their rewards and transitions, for every action."""
        beliefs = self._beliefs[ids]
        successors = self._dynamics.successors(beliefs)
        targets = self._find_or_add(successors.beliefs)
        self._expanded = np.append(self._expanded, ids)
        self._rewards = np.vstack([self._rewards, np.asarray(beliefs @ self._position_rewards)])
        self._observations = np.append(self._observations, successors.observations)
        old = self._transitions
        counts = np.bincount(successors.sources, minlength=len(ids) * self._n_actions)
        self._transitions = csr_array(
            (
                np.append(old.data, successors.probabilities),
                np.append(old.indices, targets),
                np.append(old.indptr, old.nnz + np.cumsum(counts)),
            ),
            shape=(self._rewards.size, len(self._values)),
        )
        self.work += SLICED_ENTRY * successors.beliefs.nnz + SUCCESSOR_LOOKUP * len(targets)

    def _find_or_add(self, beliefs: csr_array) -> Ints:
        """Return the id of each of some beliefs. New ones are stored, with their QMDP values."""
        rounded = (beliefs.data.view(np.int64) + 2 ** (_IGNORED_BITS - 1)) >> _IGNORED_BITS
        entries = np.column_stack([beliefs.indices, rounded])
        keys = entries.tobytes()
        offsets = (beliefs.indptr.astype(np.int64) * 2 * entries.itemsize).tolist()
        known = self._ids
        ids = np.array(
            [known.setdefault(keys[begin:end], len(known)) for begin, end in pairwise(offsets)], int
        )
        distinct, firsts = np.unique(ids, return_index=True)
        new = beliefs[firsts[distinct >= len(self._values)]]
        self._beliefs = csr_array(vstack([self._beliefs, new], format="csr"))
        self._values = np.append(self._values, (new @ self._qmdp).max(axis=1))
        self._lower = np.append(self._lower, (new @ self._blind).max(axis=1))
        self._visits = np.append(self._visits, np.zeros(new.shape[0]))
        return ids

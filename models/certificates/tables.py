"""A model's tables as the checks read them, and a bound on the round-off in those checks.

contents.py explains the shapes, the stages and node 0.
"""

from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import dijkstra

from ..numerics.arrays import Bools, Floats, Ints
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP
from .contents import POMDPProof, Proof

# Nodes are checked in batches of about this many entries, which keeps them in the CPU's cache.
_ENTRIES_PER_CHECK = 200_000


class Tables:
    """The tables of a `model`, for the actions, the discount and the horizon of a `proof`.

    Attributes:
        steps: the most discounted steps that an episode can have.
        rewards: (A * S + 1,) where entry `a * S + s` is for action a in state s. The last entry is
            node 0's.
        transitions: (A * S, S) with rows in the same order.
        live: (S,) the states from which some reward can be reached.
        moves: (A * S + 1, S) the discounted transitions into live states, and then the start.
        sensors: ((A + 1) * S, O) P(o | a, s'), and last the first observation. A POMDP's only.
        error: a bound on the round-off in computing any one inequality.
    """

    def __init__(self, model: TabularModel, proof: Proof) -> None:
        self.n_states = model.n_states
        self.horizon = proof.horizon
        self.steps = min(proof.horizon or np.inf, 1 / np.float64(1 - proof.discount))
        rows = (proof.actions[:, None] + np.arange(model.n_states) * model.n_actions).ravel()
        self.rewards = np.append(model.rewards.ravel()[rows], 0.0)
        self.transitions = model.transition_table[rows]
        pays = (self.rewards[:-1] != 0) & np.isfinite(self.rewards[:-1])
        self.live = can_reach(self.transitions, rows // model.n_actions, pays)
        moves = vstack([proof.discount * self.transitions, csr_array(model.start[None])])
        self.moves = csr_array(moves @ diags_array(1.0 * self.live))

        # A sum of n terms is wrong by at most n * eps / 2 times the sum of their magnitudes. That
        # is at most the largest of the `numbers` times the `mass` of the probabilities and weights.
        n_terms = _longest_row(self.moves) + model.n_actions + 4
        mass = 1.0
        numbers = [proof.state_values, proof.policy_values]
        if isinstance(model, POMDP) and isinstance(proof, POMDPProof):
            sensors = [model.observation_tables[action] for action in (*proof.actions, -1)]
            self.sensors = csr_array(vstack(sensors))
            support = max(_longest_row(proof.beliefs), _longest_row(proof.vectors))
            reach = min(model.n_states, support * _longest_row(self.transitions))
            n_terms += support + reach + model.n_symbols + _longest_row(proof.weights)
            mass += np.bincount(proof.sources, proof.weights.sum(axis=1), minlength=1).max()
            earned = self.rewards * (1 + proof.controller_steps)
            numbers += [proof.floor, proof.node_values, proof.vectors.data, earned]
        largest = max(np.abs(each).max(initial=0) for each in numbers)
        self.error = float(2 * np.finfo(float).eps * n_terms * mass * largest)

    def later(self, stages: Any) -> Any:
        """Return the stage that follows each of the `stages`."""
        return (stages + 1) * bool(self.horizon)

    def backups(self, values: Floats) -> Iterator[tuple[Floats, Floats]]:
        """For each stage, yield its (S,) row of `values`, and the (A, S) backup of the next row."""
        for stage in range(self.horizon or 1):
            backup = self.rewards + self.moves @ values[self.later(stage)]
            yield values[stage], backup[:-1].reshape(-1, self.n_states)

    def batches(self, supports: Ints) -> Iterator[slice]:
        """Cut nodes into small ranges, given how many states each has in its `supports`."""
        # A node touches each state that it reaches with each observation there. It also has a
        # flag for every observation, which is cheap.
        reach = np.minimum(supports * (self.moves.nnz / len(self.rewards)) + 1, self.n_states)
        entries = reach * self.sensors.nnz / self.sensors.shape[0] + self.sensors.shape[1] / 16
        _, firsts = np.unique(entries.cumsum() // _ENTRIES_PER_CHECK, return_index=True)
        return starmap(slice, pairwise([*firsts, len(supports)]))

    def shifted(self, rows: csr_array, offsets: Ints, width: int) -> csr_array:
        """Move each of (n, S) `rows` right by S times its entry of `offsets`, within `width`."""
        columns = rows.indices + np.repeat(offsets * self.n_states, np.diff(rows.indptr))
        return csr_array((rows.data, columns, rows.indptr), (len(offsets), width))


def can_reach(transitions: csr_array, states: Ints, targets: Bools) -> Bools:
    """Find the states from which one of the target rows can come to be used.

    Args:
        transitions: (rows, S) any rows of a transition table.
        states: (rows,) the state that each row leaves.
        targets: (rows,) which rows are targets.

    Returns:
        The (S,) mask of those states.
    """
    moves = transitions.tocoo()
    arcs = moves.col.astype(np.int32), states[moves.row].astype(np.int32)
    backward = csr_array((moves.data, arcs), (moves.shape[1],) * 2)
    sources = np.unique(states[targets])
    return np.isfinite(dijkstra(backward, indices=sources, unweighted=True, min_only=True))


def _longest_row(matrix: csr_array) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))

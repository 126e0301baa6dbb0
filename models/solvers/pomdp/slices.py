"""An information relaxation: the same problem, with sensors that are either exact or say nothing.

Suppose that each observation o comes with a number u, drawn uniformly below its likelihood
Z(o | s'), as in slice sampling. The agent then learns that Z(o | s') > u, and nothing else. For a
sensor that is right 9 times in 10, that is the truth in 8 readings of 10, and no information in the
other 2. The agent is free to ignore u, so the optimum can only rise.

All u between two neighbouring values of Z(o | .) tell the same. They form a slice: a set of states,
and a height, which is the difference of the two values. The likelihood is the sum of its slices'
heights times their indicators, so each real successor belief is exactly a sum of relaxed ones.

A slice rules states out, and leaves the odds of the others as they were. If the hidden part of the
state also moves deterministically, the same few sparse beliefs come up again and again. In
RockSample, each rock is then good, bad, or as unknown as at the start.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ...numerics.arrays import Floats, Ints
from ...numerics.sparse import entry_rows, ranges
from .tables import SolverTables


class RelaxedSuccessors(NamedTuple):
    """The n relaxed successors of a batch of beliefs, by belief, then action, then observation.

    Attributes:
        beliefs: (n, P) the successors, normalised.
        sources: (n,) the belief and action that lead to each, as `belief * A + action`.
        observations: (n,) the real observation of which each is a slice.
        probabilities: (n,) the probability of each, times the discount.
    """

    beliefs: csr_array
    sources: Ints
    observations: Ints
    probabilities: Floats


@dataclass(frozen=True)
class SlicedDynamics:
    """Bayes' rule in the relaxed problem, as one sparse matrix.

    Attributes:
        matrix: (P, C), with a column for each state of each slice of each link. An entry is the
            discounted probability of going from a position to that state, and drawing that slice.
        members: (slices, P), whose C entries, in order, give each column's slice and position.
        slices: (C,) the slice of each column.
        actions, observations: (slices,) those of each slice's link.
        n_actions: the number of actions, A.
    """

    matrix: csr_array
    members: csr_array
    slices: Ints
    actions: Ints
    observations: Ints
    n_actions: int

    @classmethod
    def of(cls, tables: SolverTables, max_entries: int) -> Self | None:
        """Cut a model's likelihoods into slices.

        Args:
            tables: the model's tables.
            max_entries: the most states that all the slices together may have.

        Returns:
            The relaxed dynamics, or None if they would be too large.
        """
        widths = np.diff(tables.block_starts)[tables.links["target"]]
        if widths.sum() > max_entries:
            return None
        likelihoods = tables.likelihoods[ranges(tables.links["likelihoods"], widths)]
        positions = ranges(tables.block_starts[tables.links["target"]], widths)
        links = np.repeat(np.arange(len(widths)), widths)
        # With each link's states in order of rising likelihood, a slice begins at every rise, and
        # runs to the end of the link.
        order = np.lexsort((likelihoods, links))
        likelihoods, positions = likelihoods[order], positions[order]
        ends = np.cumsum(widths)
        rises = np.diff(likelihoods, prepend=0.0)
        rises[ends - widths] = likelihoods[ends - widths]
        firsts = np.flatnonzero(rises)
        links = links[firsts]
        sizes = ends[links] - firsts
        if sizes.sum() > max_entries:
            return None
        members = csr_array(
            (
                np.repeat(rises[firsts], sizes),
                positions[ranges(firsts, sizes)],
                np.append(0, np.cumsum(sizes)),
            ),
            shape=(len(sizes), len(tables.states)),
        )
        members.sort_indices()
        n_actions = tables.rewards.shape[1]
        block_actions = np.searchsorted(tables.link_starts, links, side="right") - 1
        return cls(
            _transitions_into(tables, members, block_actions),
            members,
            entry_rows(members),
            block_actions % n_actions,
            tables.links["observation"][links],
            n_actions,
        )

    def successors(self, beliefs: csr_array) -> RelaxedSuccessors:
        """Apply Bayes' rule for every action and every slice that can follow it.

        Args:
            beliefs: (B, P) a batch of beliefs, each within one block.

        Returns:
            Their successors.
        """
        joint = beliefs @ self.matrix
        joint.sort_indices()
        slices = self.slices[joint.indices]
        begins = np.ones(joint.nnz + 1, bool)
        begins[1:-1] = slices[1:] != slices[:-1]
        begins[joint.indptr] = True
        starts = np.flatnonzero(begins)
        firsts = starts[:-1]
        probabilities = np.add.reduceat(joint.data, firsts)
        normalised = joint.data / np.repeat(probabilities, np.diff(starts))
        rows = np.searchsorted(joint.indptr, firsts, side="right") - 1
        return RelaxedSuccessors(
            csr_array(
                (normalised, self.members.indices[joint.indices], starts),
                shape=(len(firsts), beliefs.shape[1]),
            ),
            rows * self.n_actions + self.actions[slices[firsts]],
            self.observations[slices[firsts]],
            probabilities,
        )


def moves_hidden_state_deterministically(tables: SolverTables) -> bool:
    """Tell whether the agent sees the outcome of every random move.

    Args:
        tables: the model's tables.

    Returns:
        Whether no state and action have two successors in the same block.
    """
    blocks = np.zeros(len(tables.rewards), np.int64)
    widths = np.diff(tables.block_starts)
    blocks[tables.states] = np.repeat(np.arange(len(widths)), widths)
    # The last A rows draw the start.
    starts = tables.transitions.starts[: -tables.rewards.shape[1]]
    reached = blocks[tables.transitions.columns[: starts[-1]]]
    by_block = csr_array(
        (np.ones(len(reached)), reached, starts.copy()), shape=(len(starts) - 1, len(widths))
    )
    by_block.sum_duplicates()
    return bool(by_block.nnz == len(reached))


def _transitions_into(tables: SolverTables, members: csr_array, block_actions: Ints) -> csr_array:
    """Build `SlicedDynamics.matrix`.

    Args:
        tables: the model's tables.
        members: (slices, P) each slice's height, at its positions.
        block_actions: (slices,) where each slice's link starts.
    """
    n_states, n_actions = tables.rewards.shape
    widths = np.diff(tables.block_starts)
    starts = tables.transitions.starts.astype(np.int64)
    rows = (tables.states.astype(np.int64)[:, None] * n_actions + np.arange(n_actions)).ravel()
    lengths = np.diff(starts)[rows]
    entries = ranges(starts[rows], lengths)
    positions, actions = np.divmod(np.repeat(np.arange(len(rows)), lengths), n_actions)
    taken = np.repeat(np.arange(len(widths)), widths)[positions] * n_actions + actions
    # A transition meets a column if they have the same block, action and next state.
    of_transitions = taken * n_states + tables.transitions.columns[entries]
    of_columns = block_actions[entry_rows(members)] * n_states + tables.states[members.indices]
    outcomes, ids = np.unique(np.append(of_transitions, of_columns), return_inverse=True)
    to_outcomes = csr_array(
        (tables.transitions.values[entries], (positions, ids[: len(entries)])),
        shape=(len(tables.states), len(outcomes)),
    )
    to_columns = csr_array(
        (members.data, (ids[len(entries) :], np.arange(members.nnz))),
        shape=(len(outcomes), members.nnz),
    )
    return csr_array(to_outcomes @ to_columns)

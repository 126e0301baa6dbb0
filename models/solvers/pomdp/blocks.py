"""Blocks: sets of states such that every belief that the agent can come to hold lies within one.

Much of a state is often known for sure, such as the rover's position in RockSample. Beliefs and
alpha vectors are then stored over one block only, where they are short and dense. This is the
saving of a mixed-observability MDP, but found from the tables, not declared. It takes two steps:

- States that no history ever confuses fall into separate classes.
- Within a class, an observation may rule most states out. The states that remain are a cell. The
  cells of a class become its blocks if they are small and overlap little. Otherwise the class is
  one block.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack
from scipy.sparse.csgraph import connected_components

from ...numerics.arrays import Bools, Ints
from ...tabular.pomdp import POMDP
from ...tabular.sensors import distinct_sensors

# If the classes have not settled after this many passes, all states form one. A round number.
_MAX_CLASS_MERGES = 200

# Cells are not compared, and the classes are the blocks, if that would take more products.
_MAX_CELL_OVERLAPS = 20_000_000


class AugmentedModel(NamedTuple):
    """A model's tables, with one more state, the last, that stands before the episode.

    Attributes:
        table: ((S + 1) * A, S + 1), where row `s * A + a` is P(s' | s, a), without the
            transitions that end the episode.
        readings: (sensors * (S + 1), O), the distinct observation matrices ("sensors") one above
            the other. That of the first observation comes last.
        sensors: (A,) the sensor of each action.
    """

    table: csr_array
    readings: csr_array
    sensors: Ints

    @classmethod
    def of(cls, model: POMDP, endings: Bools) -> Self:
        """Augment a model.

        Args:
            model: the POMDP.
            endings: (S,) the states after which every reward is zero.

        Returns:
            Its tables.
        """
        count = model.n_states
        starts = csr_array(np.tile(model.start, (model.n_actions, 1)))
        transitions = csr_array(
            vstack([model.transition_table, starts]) @ diags_array(1.0 * ~endings)
        )
        transitions.eliminate_zeros()
        *after_actions, first = model.observation_tables
        distinct, sensors = distinct_sensors(after_actions)
        padded = [_padded_matrix(each, count + 1, model.n_symbols) for each in (*distinct, first)]
        emissions = csr_array(vstack(padded, format="csr"))
        return cls(_padded_matrix(transitions, transitions.shape[0], count + 1), emissions, sensors)


class Blocks(NamedTuple):
    """The blocks, and a link for each (block, action, observation) that can happen, in that order.

    Attributes:
        members: (K, S + 1) with a row for each block. Block 0 holds the state before the episode.
        block_actions: (L,) where each of the L links starts, as `block * A + action`.
        observations: (L,) each link's observation.
        sensors: (L,) the sensor that gives it.
        targets: (L,) the block that holds the next belief.
    """

    members: csr_array
    block_actions: Ints
    observations: Ints
    sensors: Ints
    targets: Ints


class _Outcomes(NamedTuple):
    """Parallel arrays: each block_action, with an observation and a state that can follow it."""

    block_actions: Ints
    observations: Ints
    sensors: Ints
    states: Ints


def find_blocks(model: AugmentedModel) -> Blocks:
    """Find the finest blocks that are worth having.

    Args:
        model: the model's tables.

    Returns:
        The blocks, and the links between them.
    """
    count = model.table.shape[1]
    n_observations = model.readings.shape[1]
    classes = _classes(model)

    def cell_keys(outcomes: _Outcomes) -> Ints:
        """A cell is the part of a class in which a sensor can give one observation."""
        signals = outcomes.sensors * n_observations + outcomes.observations
        return signals * count + classes[outcomes.states]

    outcomes = _outcomes(model, _members(classes))
    keys, cells = np.unique(cell_keys(outcomes), return_inverse=True)
    at_start = np.zeros(len(keys), bool)
    at_start[cells[outcomes.block_actions < len(model.sensors)]] = True
    class_members = _members(classes)
    cell_members = _indicator(cells, outcomes.states, (len(keys), count))
    cell_blocks = _assign_blocks(cell_members, keys % count, at_start, class_members)
    used, cell_blocks = np.unique(np.append(cell_blocks, 0), return_inverse=True)
    members = csr_array(vstack([class_members, cell_members], format="csr"))[used]
    members.sort_indices()

    outcomes = _outcomes(model, members)
    _, firsts = np.unique(
        outcomes.block_actions * n_observations + outcomes.observations, return_index=True
    )
    links = _Outcomes(*(column[firsts] for column in outcomes))
    targets = cell_blocks[np.searchsorted(keys, cell_keys(links))]
    return Blocks(members, links.block_actions, links.observations, links.sensors, targets)


def _classes(model: AugmentedModel) -> Ints:
    """Each state's class, or -1 if it is out of reach. The state before the episode has class 0.

    States share a class when one action and one observation can lead to both from one class.
    """
    count = model.table.shape[1]
    n_observations = model.readings.shape[1]
    classes = np.append(np.full(count - 1, -1), 0)
    for _ in range(_MAX_CLASS_MERGES):
        outcomes = _outcomes(model, _members(classes))
        _, events = np.unique(
            outcomes.block_actions * n_observations + outcomes.observations, return_inverse=True
        )
        known = np.flatnonzero(classes >= 0)
        states = np.concatenate([known, outcomes.states])
        groups = np.concatenate([classes[known], classes.max() + 1 + events]) + count
        graph = _indicator(states, groups, (groups.max() + 1,) * 2)
        labels = connected_components(graph, directed=False)[1]
        reached = np.flatnonzero(np.bincount(states))
        merged = np.full(count, -1)
        order = np.where(reached == count - 1, -1, labels[reached])
        merged[reached] = np.unique(order, return_inverse=True)[1]
        if np.array_equal(merged, classes):
            return classes
        classes = merged
    return np.append(np.ones(count - 1, np.int64), 0)


def _assign_blocks(
    cells: csr_array, classes: Ints, at_start: Ints, class_members: csr_array
) -> Ints:
    """Choose the block for each cell, as a row of `class_members` stacked on `cells`.

    That is the largest cell that contains it. It is the whole class instead, whose beliefs can all
    share their vectors, if the cells cover the class more than twice or one holds over half of it.

    Args:
        cells: (C, S + 1) the states of each cell.
        classes: (C,) the class of each cell.
        at_start: (C,) whether the first observation leads to the cell.
        class_members: (classes, S + 1) the states of each class.

    Returns:
        (C,) the rows.
    """
    if np.square(cells.sum(axis=0)).sum() > _MAX_CELL_OVERLAPS:
        return classes
    sizes = np.diff(cells.indptr)
    overlaps = (cells @ cells.T).tocoo()
    inner, outer = overlaps.coords
    # A start that spans many cells must not swallow them.
    inside = (overlaps.data == sizes[inner]) & (~at_start[outer] | (inner == outer))
    inner, outer = inner[inside], outer[inside]
    order = np.lexsort((outer, at_start[outer], -sizes[outer], inner))
    cell_blocks = outer[order][np.unique(inner[order], return_index=True)[1]]
    later = np.unique(cell_blocks[~at_start])
    class_sizes = np.diff(class_members.indptr)
    totals = np.bincount(classes[later], sizes[later], len(class_sizes))
    largest = np.zeros(len(class_sizes), np.int64)
    np.maximum.at(largest, classes[later], sizes[later])
    split = (totals <= 2 * class_sizes) & (2 * largest <= class_sizes)
    return np.where(split[classes], cell_blocks + len(class_sizes), classes)


def _outcomes(model: AugmentedModel, members: csr_array) -> _Outcomes:
    """Every state and observation that each action can lead to from each set of states."""
    actions = len(model.sensors)
    count = model.table.shape[1]
    sets, states = members.tocoo().coords
    rows, columns = (
        (indices.astype(np.int64)[:, None] * actions + np.arange(actions)).ravel()
        for indices in (sets, states)
    )
    chosen = _indicator(rows, columns, (members.shape[0] * actions, count * actions))
    taken, reached = (chosen @ model.table).tocoo().coords
    first_sensor = model.readings.shape[0] // count - 1
    sensors = np.where(taken < actions, first_sensor, model.sensors[taken % actions])
    pairs, observations = model.readings[sensors * count + reached].tocoo().coords
    return _Outcomes(taken[pairs].astype(np.int64), observations, sensors[pairs], reached[pairs])


def _padded_matrix(matrix: csr_array, rows: int, columns: int) -> csr_array:
    """Enlarge a matrix with zeros."""
    starts = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    return csr_array((matrix.data, matrix.indices, starts), shape=(rows, columns))


def _members(classes: Ints) -> csr_array:
    """Turn each state's class into a (classes, S + 1) matrix of zeros and ones."""
    known = np.flatnonzero(classes >= 0)
    return _indicator(classes[known], known, (classes.max() + 1, len(classes)))


def _indicator(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    """Make a matrix with ones at the given places, which may repeat."""
    matrix = csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
    matrix.data[:] = 1.0
    return matrix

"""The upper bound as plain sparse matrices, for use after the search.

A certificate stores this form, and `time_limit.py` runs backward induction on it.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.sparse import ranges
from .belief_mdp import N_BRANCHES, N_NODES, BeliefMDP
from .tables import SolverTables


class BeliefBound(NamedTuple):
    """An upper bound made of n beliefs, m nodes and k interpolations.

    A node is a belief and an action. Its value is at least its own Bellman backup, in which each
    successor belief is valued by the best of its interpolations, or by the corners alone. An
    interpolation holds for every next action. Where a belief has no node for that action, the
    corners give its value. What the weights leave over goes to the corners, and any excess is taken
    off at the floor.

    Attributes:
        beliefs: (n, P) over the positions. Belief 0 is sure of position 0, before the episode.
        node_beliefs: (m,) each node's belief. Node 0 has belief 0, so its value is the bound.
        node_actions: (m,) each node's action.
        node_values: (m,) each node's upper bound.
        sources: (k,) the node whose successor each interpolation is for.
        observations: (k,) the observation that leads to that successor.
        weights: (k, n) the weight of each belief. They add up to about the successor's
            probability times the discount.
    """

    beliefs: csr_array
    node_beliefs: Ints
    node_actions: Ints
    node_values: Floats
    sources: Ints
    observations: Ints
    weights: csr_array


def export_belief_mdp(mdp: BeliefMDP, tables: SolverTables) -> BeliefBound:
    """Convert the belief MDP.

    A node that no backup has lowered still has the value of the edge that it came from, and its own
    backup may be higher. It is left out, and replaced in every interpolation by that edge's terms.

    Args:
        mdp: the belief MDP, after the search.
        tables: the model's tables.

    Returns:
        The same bound.
    """
    n_positions = len(tables.states)
    n_corners = mdp.actions * n_positions
    stored = mdp.nodes[n_corners : mdp.used[N_NODES]]
    origins = mdp.origins[: len(stored)]
    is_backed_up = mdp.values[n_corners : mdp.used[N_NODES]] < origins["value"]
    corners = np.union1d(0, np.flatnonzero(mdp.nodes["expanded"][:n_corners]))
    positions, corner_beliefs = np.unique(corners % n_positions, return_inverse=True)
    node_ids = np.append(corners, n_corners + np.flatnonzero(is_backed_up))
    node_numbers = np.full(mdp.used[N_NODES], -1)
    node_numbers[node_ids] = np.arange(len(node_ids))

    blocks = stored["block_action"][is_backed_up] // mdp.actions
    widths = np.diff(tables.block_starts)[blocks]
    entries = (
        np.append(
            np.ones(len(positions)), mdp.beliefs[ranges(stored["belief"][is_backed_up], widths)]
        ),
        np.append(positions, ranges(tables.block_starts[blocks], widths)),
        np.append(np.arange(len(positions) + 1), len(positions) + np.cumsum(widths)),
    )
    beliefs = csr_array(entries, shape=(len(positions) + len(blocks), n_positions))
    beliefs.eliminate_zeros()

    edge_ids = np.flatnonzero(mdp.edges["count"][: mdp.used[N_BRANCHES] * mdp.actions])
    edge_ids = edge_ids[node_numbers[mdp.branches["node"][edge_ids // mdp.actions]] >= 0]
    # Row i says what stands in for stored node i: itself, or its origin's terms. Those are older
    # nodes, so substituting again and again comes to an end.
    inherited = diags_array(1.0 * ~is_backed_up) @ _terms(mdp, origins, n_corners)
    stand_ins = csr_array(diags_array(1.0 * is_backed_up) + inherited)
    while stand_ins[:, ~is_backed_up].nnz:
        stand_ins = stand_ins @ stand_ins
    weights = _terms(mdp, mdp.edges[edge_ids], n_corners) @ stand_ins[:, is_backed_up]
    has_terms = np.flatnonzero(np.diff(weights.indptr))
    weights = weights[has_terms]
    branches = mdp.branches[edge_ids[has_terms] // mdp.actions]
    scaled = weights.data * np.repeat(branches["probability"], np.diff(weights.indptr))
    return BeliefBound(
        beliefs,
        np.append(corner_beliefs, len(positions) + np.arange(len(blocks))),
        mdp.nodes["block_action"][node_ids] % mdp.actions,
        mdp.values[node_ids],
        node_numbers[branches["node"]],
        tables.links["observation"][branches["link"]],
        csr_array(
            (scaled, weights.indices + len(positions), weights.indptr),
            shape=(len(branches), beliefs.shape[0]),
        ),
    )


def _terms(mdp: BeliefMDP, edges: Array, n_corners: int) -> csr_array:
    """Return the weights that these edges give to the nodes after the corners, a row for each.

    An edge keeps its first LP's solution even if that is worse than the corners alone. Its value
    then does not rest on those weights, so they are left out.
    """
    terms = mdp.terms[ranges(edges["first"], edges["count"])]
    entries = terms["weight"], terms["node"].astype(np.int64), np.append(0, edges["count"].cumsum())
    weights = csr_array(entries, shape=(len(edges), mdp.used[N_NODES]))
    values = mdp.values[: mdp.used[N_NODES]]
    round_off = 1e-12 * (np.abs(edges["constant"]) + weights @ np.abs(values))
    is_useful = edges["constant"] + weights @ values <= edges["value"] + round_off
    return csr_array(diags_array(1.0 * is_useful) @ weights[:, n_corners:])

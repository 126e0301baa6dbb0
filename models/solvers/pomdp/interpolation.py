"""LP interpolation: write an edge's belief as the cheapest combination of stored beliefs.

An edge's LP is solved again from time to time, because beliefs have been added and values have
fallen since. This file sets the LP up and stores its solution as the edge's terms. simplex.py
states and solves it.
"""

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from .belief_mdp import BeliefMDP, bellman_update, greedy_edge
from .heuristics import LP_SETUP, LP_TOLERANCE_PER_STATE, MULTIPLY_ADD
from .simplex import Tableau, solve_interpolation_lp
from .tables import SolverTables
from .vector_sets import VectorSets, best_vector, id_at
from .workspace import END_OF_TERMS, NEXT_TERM, UpperWorkspace, compute_successors, reserve_terms

# An edge's weights should add up to about 1. Far more means that round-off has ruined the LP's
# solution. It would still be a bound, but would inflate the visits that steer the whole search.
_MAX_TOTAL_WEIGHT = 2.0


@kernel(allocates=False)
def reinterpolate(
    tables: SolverTables,
    mdp: BeliefMDP,
    workspace: UpperWorkspace,
    tableau: Tableau,
    edges: Ints,
    now: float,
    tolerance: float,
    cutoff: float,
) -> float:
    """Solve the LPs of some edges, and update their nodes.

    If that makes an edge greedy whose LP was never solved, it is solved too.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        tableau: this thread's simplex tableau.
        edges: the edges, with those of one node next to each other.
        now: the work so far, to be noted in `solved_at`.
        tolerance: the gain in value below which an LP counts as solved.
        cutoff: the probability below which a state is overlooked in choosing among vectors.

    Returns:
        The work done.
    """
    work = 0.0
    current_node = -1
    for i in range(len(edges)):
        edge = edges[i]
        branch = edges[i] // mdp.actions
        node = mdp.branches[branch]["node"]
        if node != current_node:
            work += compute_successors(tables, mdp, workspace, node)
            current_node = node
        link = tables.links[mdp.branches[branch]["link"]]
        next_belief = workspace.next_beliefs[link["next_belief"] :]
        _, lower, extra_work = best_vector(
            workspace.alpha_sets, link["target"], next_belief, cutoff
        )
        mdp.branches[branch]["lower"] = lower
        while True:
            block_action = link["target"] * mdp.actions + edge % mdp.actions
            work += _interpolate(
                tables, mdp, workspace, tableau, edge, block_action, next_belief, tolerance
            )
            mdp.edges[edge]["solved_at"] = now
            mdp.edges[edge]["error"] = _interpolation_error(mdp, edge, lower)
            edge = greedy_edge(mdp, branch)
            if mdp.edges[edge]["solved_at"]:
                break
        if i + 1 == len(edges) or mdp.branches[edges[i + 1] // mdp.actions]["node"] != node:
            work += bellman_update(mdp, node)[1]
        work += extra_work
    return work


@inline_kernel
def _interpolate(
    tables: SolverTables,
    mdp: BeliefMDP,
    workspace: UpperWorkspace,
    tableau: Tableau,
    edge_id: int,
    block_action: int,
    belief: Floats,
    tolerance: float,
) -> float:
    """Solve one edge's LP, and keep the solution if it is better than the present one.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        tableau: this thread's simplex tableau.
        edge_id: the edge's number.
        block_action: the block of its belief, and its action.
        belief: (W,) its belief.
        tolerance: the gain in value below which an LP counts as solved.

    Returns:
        The work done.
    """
    edge = mdp.edges[edge_id]
    layout = workspace.belief_sets.layouts[block_action]
    start = tables.block_starts[block_action // mdp.actions]
    # There can be a stored belief and a corner for each state, and spare capacity for both.
    if workspace.free[NEXT_TERM] + 3 * layout["width"] > workspace.free[END_OF_TERMS]:
        return float(LP_SETUP)
    first_corner = block_action % mdp.actions * len(workspace.floor) + start
    corners = mdp.values[first_corner:]
    floor = workspace.floor[start:]
    penalties = workspace.penalties
    residual = workspace.residual
    for i in range(layout["width"]):
        penalties[i] = corners[i] - floor[i]
        residual[i] = belief[i]
    n_warm = _set_up_lp(mdp, workspace, tableau, edge, block_action)
    height, work = solve_interpolation_lp(
        tableau,
        workspace.belief_sets,
        block_action,
        belief,
        workspace.costs,
        penalties,
        n_warm,
        tolerance,
    )

    # The new terms wait in the unused part of the array, until they have proved better.
    terms = mdp.terms[workspace.free[NEXT_TERM] :]
    constant = 0.0
    count = _take_weights(
        mdp, workspace.belief_sets, tableau, height, block_action, terms, residual
    )
    # A cost reads three entries, and a state four. Each term is taken from the residual.
    work += LP_SETUP + 3 * layout["count"] + layout["width"] * (4 + count * MULTIPLY_ADD)
    # What the weights leave over goes to the corners. Any excess is taken off at the floor.
    for i in range(layout["width"]):
        if residual[i] * penalties[i] > tolerance * LP_TOLERANCE_PER_STATE:
            terms[count]["node"] = first_corner + i
            terms[count]["weight"] = residual[i]
            count += 1
        else:
            constant += residual[i] * (corners[i] if residual[i] > 0 else floor[i])
    value = constant
    total_weight = 0.0
    for i in range(count):
        value += terms[i]["weight"] * mdp.values[terms[i]["node"]]
        total_weight += terms[i]["weight"]
    # An edge with no terms needs some, even slightly worse ones, for its value to follow theirs.
    if total_weight < _MAX_TOTAL_WEIGHT and (value <= edge["value"] or edge["count"] == 0):
        reserve_terms(workspace, edge, count)
        edge["value"] = min(value, edge["value"])
        edge["constant"] = constant
        for i in range(count):
            mdp.terms[edge["first"] + i] = terms[i]
    # Each term is written, valued and copied.
    return float(work + 3 * count)


@inner_kernel
def _set_up_lp(
    mdp: BeliefMDP, workspace: UpperWorkspace, tableau: Tableau, edge: Array, block_action: int
) -> int:
    """Fill in the LP's costs, and offer the edge's present nodes as a warm start.

    Args:
        mdp: the belief MDP.
        workspace: this thread's workspace.
        tableau: this thread's simplex tableau.
        edge: the edge's record.
        block_action: `block * A + action`.

    Returns:
        How many nodes were offered.
    """
    for column in range(workspace.belief_sets.layouts[block_action]["count"]):
        node_id = id_at(workspace.belief_sets, block_action, column)
        workspace.costs[column] = mdp.values[node_id] - mdp.nodes[node_id]["floor"]
    n_warm = 0
    for i in range(edge["first"], edge["first"] + edge["count"]):
        node = mdp.nodes[mdp.terms[i]["node"]]
        if node["belief"] >= 0 and n_warm < len(tableau.candidates):
            tableau.candidates[n_warm] = node["column"]
            n_warm += 1
    return n_warm


@inner_kernel
def _take_weights(
    mdp: BeliefMDP,
    belief_sets: VectorSets,
    tableau: Tableau,
    height: int,
    block_action: int,
    terms: Array,
    residual: Floats,
) -> int:
    """Turn the LP's solution into terms.

    Args:
        mdp: the belief MDP.
        belief_sets: the stored beliefs.
        tableau: this thread's simplex tableau.
        height: the number of rows in the tableau.
        block_action: `block * A + action`.
        terms: receives the nodes that have weight.
        residual: (W,) the belief, from which their weighted beliefs are subtracted.

    Returns:
        The number of terms.
    """
    count = 0
    for r in range(height):
        column = tableau.rows[r]["variable"]
        weight = tableau.rows[r]["level"]
        if column >= 0 and weight > 0:
            node_id = id_at(belief_sets, block_action, column)
            terms[count]["node"] = node_id
            terms[count]["weight"] = weight
            count += 1
            belief = mdp.beliefs[mdp.nodes[node_id]["belief"] :]
            for i in range(belief_sets.layouts[block_action]["width"]):
                residual[i] -= weight * belief[i]
    return count


@inner_kernel
def _interpolation_error(mdp: BeliefMDP, edge_id: int, lower: float) -> float:
    """Estimate an edge's interpolation error: the part of its gap that its nodes' gaps leave over.

    `lower` is the lower bound at the edge's belief. The estimate is what interpolating the lower
    bound with the same weights would add to it.

    A node's own lower bound is that of the best action at its belief, so it exceeds the node's
    value where the node's action is a poor one. Such a gap counts as zero. As a negative one, it
    would make an exact interpolation look like the worst of all, and draw every new node to itself.
    """
    edge = mdp.edges[edge_id]
    error: float = edge["constant"] - lower
    for i in range(edge["first"], edge["first"] + edge["count"]):
        node_id = mdp.terms[i]["node"]
        error += mdp.terms[i]["weight"] * min(mdp.nodes[node_id]["lower"], mdp.values[node_id])
    return error

"""Growing the belief MDP: store an edge's belief as a node, and give a node its branches.

An edge whose belief is stored needs no interpolation, so its error vanishes. The new belief also
becomes available to the LP of every other edge with the same block and action.
"""

from ...numerics.arrays import Ints
from ...numerics.kernels import inline_kernel, kernel
from .belief_mdp import (
    N_BELIEF_ENTRIES,
    N_BRANCHES,
    N_EXPANDED,
    N_NODES,
    BeliefMDP,
    bellman_update,
    greedy_edge,
)
from .heuristics import INNER_LOOP
from .tables import SolverTables
from .vector_sets import append_vector, best_vector
from .workspace import END_OF_TERMS, NEXT_TERM, UpperWorkspace, compute_successors, reserve_terms


@kernel(allocates=False)
def expand(
    tables: SolverTables,
    mdp: BeliefMDP,
    workspace: UpperWorkspace,
    candidate: int,
    cutoff: float,
    min_error: float,
    edges: Ints,
) -> tuple[int, float]:
    """Expand a corner, or a new node for an edge's belief. Does nothing if memory is full.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        candidate: the edge, or ~node for the corner.
        cutoff: the probability below which a state is overlooked in choosing among vectors.
        min_error: the probability times error above which a new edge is worth interpolating.
        edges: receives the new branches' greedy edges that are worth it. It must have room for
            every link of the node.

    Returns:
        How many those edges are, and the work done.
    """
    count = 0
    work = 0.0
    node_id = ~candidate
    branches_fit = mdp.used[N_BRANCHES] + len(edges) <= len(mdp.branches)
    if not branches_fit or mdp.used[N_EXPANDED] == len(mdp.expanded):
        return 0, work
    if candidate >= 0:
        work += compute_successors(
            tables, mdp, workspace, mdp.branches[candidate // mdp.actions]["node"]
        )
        node_id = _add_node(tables, mdp, workspace, candidate)
    if node_id < 0 or mdp.nodes[node_id]["expanded"]:
        return 0, work
    work += compute_successors(tables, mdp, workspace, node_id)
    work += _add_branches(tables, mdp, workspace, node_id, cutoff)
    for branch in range(mdp.nodes[node_id]["first"], mdp.nodes[node_id]["last"]):
        edges[count] = greedy_edge(mdp, branch)
        count += mdp.branches[branch]["probability"] * mdp.edges[edges[count]]["error"] > min_error
    return count, work + bellman_update(mdp, node_id)[1]


@inline_kernel
def _add_branches(
    tables: SolverTables, mdp: BeliefMDP, workspace: UpperWorkspace, node_id: int, cutoff: float
) -> float:
    """Give a node, whose successors are in the workspace, its branches.

    Each edge starts with the value that the corners give it, as a constant.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        node_id: the node's number.
        cutoff: the probability below which a state is overlooked in choosing among vectors.

    Returns:
        The work done.
    """
    node = mdp.nodes[node_id]
    positions = len(workspace.floor)
    work = 0.0
    node["expanded"] = 1
    node["first"] = mdp.used[N_BRANCHES]
    for link_id in range(
        tables.link_starts[node["block_action"]], tables.link_starts[node["block_action"] + 1]
    ):
        link = tables.links[link_id]
        probability = workspace.probabilities[link_id - tables.link_starts[node["block_action"]]]
        if probability == 0:
            continue
        next_belief = workspace.next_beliefs[link["next_belief"] :]
        branch = mdp.branches[mdp.used[N_BRANCHES]]
        _, branch["lower"], extra_work = best_vector(
            workspace.alpha_sets, link["target"], next_belief, cutoff
        )
        branch["node"] = node_id
        branch["link"] = link_id
        branch["probability"] = probability
        start = tables.block_starts[link["target"]]
        width = workspace.alpha_sets.layouts[link["target"]]["width"]
        for action in range(mdp.actions):
            value = 0.0
            corners = mdp.values[action * positions + start :]
            for i in range(width):
                value += next_belief[i] * corners[i]
            edge = mdp.edges[mdp.used[N_BRANCHES] * mdp.actions + action]
            edge["value"] = edge["constant"] = value
            edge["error"] = value - branch["lower"]
            edge["solved_at"] = 0.0
            edge["first"] = edge["count"] = edge["capacity"] = 0
        mdp.used[N_BRANCHES] += 1
        work += extra_work + mdp.actions * (INNER_LOOP + width)
    node["last"] = mdp.used[N_BRANCHES]
    mdp.expanded[mdp.used[N_EXPANDED]] = node_id
    mdp.used[N_EXPANDED] += 1
    return work


@inline_kernel
def _add_node(tables: SolverTables, mdp: BeliefMDP, workspace: UpperWorkspace, edge_id: int) -> int:
    """Store an edge's belief, which is in the workspace, as a node and the edge's only term.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        edge_id: the edge's number.

    Returns:
        The new node's number, or -1 if there is no room.
    """
    edge = mdp.edges[edge_id]
    branch = mdp.branches[edge_id // mdp.actions]
    link = tables.links[branch["link"]]
    node_id = mdp.used[N_NODES]
    block_action = link["target"] * mdp.actions + edge_id % mdp.actions
    next_belief = workspace.next_beliefs[link["next_belief"] :]
    layout = workspace.belief_sets.layouts[block_action]
    fits = mdp.used[N_BELIEF_ENTRIES] + layout["width"] <= len(mdp.beliefs)
    fits = (
        fits
        and node_id < len(mdp.nodes)
        and workspace.free[NEXT_TERM] < workspace.free[END_OF_TERMS]
    )
    if not (fits and append_vector(workspace.belief_sets, block_action, next_belief, node_id)):
        return -1
    node = mdp.nodes[node_id]
    floor = workspace.floor[tables.block_starts[link["target"]] :]
    node["block_action"] = block_action
    node["belief"] = mdp.used[N_BELIEF_ENTRIES]
    node["column"] = layout["count"] - 1
    node["lower"] = branch["lower"]
    node["floor"] = 0.0
    mdp.values[node_id] = edge["value"]
    for i in range(layout["width"]):
        mdp.beliefs[node["belief"] + i] = next_belief[i]
        node["floor"] += next_belief[i] * floor[i]
    mdp.used[N_NODES] += 1
    mdp.used[N_BELIEF_ENTRIES] += layout["width"]
    # The origin keeps the edge's old terms, so the edge needs new room.
    mdp.origins[node_id - mdp.actions * len(workspace.floor)] = edge
    edge["capacity"] = 0
    reserve_terms(workspace, edge, 1)
    edge["constant"] = edge["error"] = 0.0
    mdp.terms[edge["first"]]["node"] = node_id
    mdp.terms[edge["first"]]["weight"] = 1.0
    return int(node_id)

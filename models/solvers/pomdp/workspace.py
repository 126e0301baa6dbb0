"""What a thread needs, beside the belief MDP, to interpolate its edges and expand its nodes."""

from typing import NamedTuple

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from .belief_mdp import BeliefMDP
from .bellman import copy_belief, successor_beliefs
from .tables import SolverTables
from .vector_sets import VectorSets, best_at_corner, best_vector

# The entries of `UpperWorkspace.free`.
NEXT_TERM, END_OF_TERMS = range(2)


class UpperWorkspace(NamedTuple):
    """One thread's view of the stored vectors, and its working space.

    Attributes:
        belief_sets: the beliefs of the nodes that are not corners, with a set for each
            block_action.
        alpha_sets: the lower bound's alpha vectors, as they were when the round began.
        floor: (P,) the floor at each position.
        free: (2,) where the part of the MDP's terms that this thread may still fill begins and
            ends.
        scratch, next_beliefs, probabilities: the buffers of `successor_beliefs`.
        belief: the belief of the node in hand.
        penalties, costs: the LP's objective; see simplex.py.
        residual: the part of a belief that the LP's weights leave over.
    """

    belief_sets: VectorSets
    alpha_sets: VectorSets
    floor: Floats
    free: Ints
    scratch: Floats
    next_beliefs: Floats
    probabilities: Floats
    belief: Floats
    penalties: Floats
    residual: Floats
    costs: Floats


@inline_kernel
def compute_successors(
    tables: SolverTables, mdp: BeliefMDP, workspace: UpperWorkspace, node_id: int
) -> float:
    """Put a node's next beliefs and their probabilities in the workspace, and note its reward.

    Args:
        tables: the model's tables.
        mdp: the belief MDP.
        workspace: this thread's workspace.
        node_id: the node's number.

    Returns:
        The work done.
    """
    block_action = mdp.nodes[node_id]["block_action"]
    belief = workspace.belief
    width = workspace.belief_sets.layouts[block_action]["width"]
    copy_belief(mdp.beliefs, mdp.nodes[node_id]["belief"], width, belief)
    reward, work = successor_beliefs(
        tables,
        block_action,
        belief,
        workspace.scratch,
        workspace.next_beliefs,
        workspace.probabilities,
    )
    mdp.nodes[node_id]["reward"] = reward
    return work


@inner_kernel
def reserve_terms(workspace: UpperWorkspace, edge: Array, count: int) -> None:
    """Give an edge room for its terms. If it has to move, it gets a quarter more to spare.

    Args:
        workspace: this thread's workspace.
        edge: the edge's record. Its old terms are lost.
        count: the number of terms.
    """
    if count > edge["capacity"]:
        edge["first"] = workspace.free[NEXT_TERM]
        edge["capacity"] = count + count // 4
        workspace.free[NEXT_TERM] += edge["capacity"]
    edge["count"] = count


@kernel(allocates=False)
def refresh_lower_bounds(
    mdp: BeliefMDP, workspace: UpperWorkspace, nodes: Ints, cutoff: float
) -> float:
    """Bring the lower bounds that are noted in some nodes up to date.

    Args:
        mdp: the belief MDP.
        workspace: this thread's workspace.
        nodes: the nodes' numbers.
        cutoff: the probability below which a state is overlooked in choosing among vectors.

    Returns:
        The work done.
    """
    work = 0.0
    for node_id in nodes:
        node = mdp.nodes[node_id]
        block = node["block_action"] // mdp.actions
        if node["belief"] < 0:
            node["lower"], extra_work = best_at_corner(workspace.alpha_sets, block, ~node["belief"])
        else:
            belief = mdp.beliefs[node["belief"] :]
            _, node["lower"], extra_work = best_vector(workspace.alpha_sets, block, belief, cutoff)
        work += extra_work
    return work

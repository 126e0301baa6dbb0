"""The policy graph: the part of a controller that can be reached, with equal nodes merged."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from ...numerics.kernels import kernel
from .bellman import successor_beliefs
from .controller import Controller
from .problem import Problem

_successor_beliefs = kernel(successor_beliefs)
_Edges = dict[int, dict[int, int]]


@dataclass(frozen=True)
class PolicyGraph:
    """A policy that needs no belief: each node takes an action, and an observation picks the next.

    Attributes:
        first: the node for each first observation.
        actions: the action of each node. Nodes are numbered by distance from the start.
        edges: for each node, the next node for each observation that can follow it.
    """

    first: dict[int, int]
    actions: list[int]
    edges: list[dict[int, int]]


def policy_graph(problem: Problem, controller: Controller) -> PolicyGraph:
    """Reduce a controller to the graph that a user would draw.

    Args:
        problem: the prepared problem.
        controller: the finite-state controller.

    Returns:
        Its reachable nodes, with those that behave alike merged.
    """
    edges = _possible_edges(problem, controller)
    first = edges.pop(controller.root)
    # Moore's minimisation: nodes stay together until their successors tell them apart.
    labels = {node: int(controller.actions[node]) for node in edges}

    def labelled(out: dict[int, int]) -> dict[int, int]:
        return {observation: labels[successor] for observation, successor in sorted(out.items())}

    while True:
        signatures: dict[object, int] = {}
        finer = {
            node: signatures.setdefault((labels[node], *labelled(out).items()), len(signatures))
            for node, out in edges.items()
        }
        settled = len(signatures) == len(set(labels.values()))
        labels = finer
        if settled:
            break
    nodes = {label: node for node, label in labels.items()}.values()
    actions = [int(controller.actions[node]) for node in nodes]
    return PolicyGraph(labelled(first), actions, [labelled(edges[node]) for node in nodes])


def _possible_edges(problem: Problem, controller: Controller) -> _Edges:
    """Find the observations that can occur at each reachable node, and where they lead.

    The states that are possible at each node are propagated, until no node gains one.
    """
    tables = problem.tables
    scratch, next_beliefs, probabilities = problem.allocate_buffers()
    widths = problem.widths
    possible = {controller.root: np.ones(1, bool)}
    edges = _Edges()
    queue = OrderedDict({controller.root: None})
    while queue:
        node, _ = queue.popitem(last=False)
        block_action = int(controller.blocks[node] * problem.n_actions + controller.actions[node])
        _successor_beliefs(
            tables, block_action, 1.0 * possible[node], scratch, next_beliefs, probabilities
        )
        out = edges.setdefault(node, {})
        links = tables.links[
            tables.link_starts[block_action] : tables.link_starts[block_action + 1]
        ]
        for k in np.flatnonzero(probabilities[: len(links)]):
            link = links[k]
            successor = int(controller.successors[controller.firsts[node] + k])
            out[int(link["observation"])] = successor
            states = next_beliefs[link["next_belief"] :][: widths[link["target"]]] > 0
            known = possible.setdefault(successor, np.zeros(len(states), bool))
            if (states & ~known).any():
                known |= states
                queue[successor] = None
    return edges

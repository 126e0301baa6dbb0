"""Draw a POMDP's policy as a finite-state controller."""

from collections import defaultdict

from ..io.files import PathLike
from ..solvers.pomdp.policy_graph import PolicyGraph
from ..tabular.pomdp import POMDP
from .figure import PlotFigure
from .graph_drawing import GraphNode, draw_cyclic_graph

MAX_DRAWN_POLICY_NODES = 20
"""A policy graph with more nodes than this round number would be unreadable, and is not drawn."""
_ACTION_FILLS = (
    "#cfe3f5",
    "#fbd9c4",
    "#d3ecd0",
    "#e6d9f2",
    "#fbefbf",
    "#f7d4e1",
    "#d0eeee",
    "#e4e4e4",
)
"""The colours of the actions, which repeat if there are more."""


def draw_policy_graph(graph: PolicyGraph, model: POMDP, path: PathLike | None = None) -> PlotFigure:
    """Draw a policy graph from the start down: nodes are actions, and arrows are observations.

    Args:
        graph: the policy graph.
        model: the model that was solved, for its names.
        path: a PNG, SVG or PDF file to save the picture in, if any.

    Returns:
        The Matplotlib figure.
    """
    # Node 0 of the picture is the start, so node k of the graph becomes k + 1.
    nodes = [GraphNode("start")]
    for action in graph.actions:
        fill = _ACTION_FILLS[action % len(_ACTION_FILLS)]
        nodes.append(GraphNode(model.action_names[action], fill=fill))
    labels = {}
    for node, successors in enumerate([graph.first, *graph.edges]):
        observations = defaultdict[int, list[str]](list)
        for observation, successor in successors.items():
            # The slice is empty for a number that is none of the model's observations.
            observations[successor + 1] += model.observation_names[observation : observation + 1]
        for successor, names in observations.items():
            covers_all = len(names) == len(successors) > 1
            labels[node, successor] = "any" if covers_all else ", ".join(names)
    return draw_cyclic_graph(nodes, labels, path)

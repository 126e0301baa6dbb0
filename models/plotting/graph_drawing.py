"""Draw a directed graph in layers, with Matplotlib alone.

`draw_graph` draws a Bayes net or a decision network. `draw_cyclic_graph` draws a graph with cycles
and with labels on its arcs, such as a policy graph. Both use the layout of `graph_layout.py`.

Lengths are in inches. The constants only affect how the picture looks.
"""

import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Polygon
from matplotlib.path import Path as Curve
from matplotlib.textpath import TextToPath

from ..bayesnet.graph import Arc, parents_from_arcs, topological_order
from ..io.files import PathLike
from ..numerics.checks import require_choice
from .figure import PlotFigure
from .fonts import fonts_for
from .graph_layout import Placement, place

_LABEL_POINTS = 9
"""The font size of the labels."""
_LABEL_LINE_HEIGHT = 0.15
"""The height of one line of a label."""
_NODE_PADDING = (0.24, 0.15)
"""How much wider and taller a node is than its label."""
_DIAMOND_SCALE = (1.5, 1.6)
"""How many times wider and taller a diamond must be than a box, to hold the same label."""
_MIN_NODE_WIDTH = 0.4
"""The width of a node with a very short label."""
_NODE_CLEARANCE = 0.08
"""The width that is kept free beside a node, on top of the layout's own gap."""
_LAYER_GAPS = (0.15, 0.45, 3.0)
"""The space between two layers: with no arc between them, and the least and the most with one."""
_MIN_ARC_SLOPE = 0.2
"""Layers are moved apart until the arcs between them are this steep."""
_ARC_END_SPACING = 0.16
"""The space between the ends of arcs on one side of a node, where there is room."""
_ARROWHEAD_LENGTH = 0.08
"""An arc runs straight for this length at its head."""
_FIGURE_MARGIN = 0.25
"""The blank border of the picture."""
_GRAPH_DPI = 130
"""The pixels per inch, unless the picture would then pass `_MAX_GRAPH_PIXELS`."""
_MAX_GRAPH_PIXELS = 16_000
"""The most pixels along either side of the picture."""
_OUTLINE_COLOUR = "#1f2933"
"""The colour of the nodes' outlines and of the labels."""
_ARC_COLOUR = "#52606d"
"""The colour of the arcs."""
_BACK_ARC_COLOUR = "#c8552b"
"""The colour of the arcs that lead back up the picture."""
_SHAPE_FILLS = {"round": "#e3effb", "box": "#fdf0d5", "diamond": "#e1f4e3"}
"""The colour of a chance variable, a decision and a utility."""


class GraphNode(NamedTuple):
    """How a node is drawn.

    Attributes:
        label: its text, which is wrapped and, if it is very long, shortened.
        shape: "round", "box", "diamond", or "text" for a label with no outline.
        fill: its colour.
        dashed: whether its outline is dashed.
    """

    label: str
    shape: str = "round"
    fill: str = "white"
    dashed: bool = False


class _Segment(NamedTuple):
    """An arc, or the half of one that is on one side of its label.

    Attributes:
        upper: the node at its upper end.
        lower: the node at its lower end.
        head: the one of those two at which it has an arrowhead, if it has one.
        leads_back: whether the arc leads to an earlier node, or to the node that it leaves.
    """

    upper: int
    lower: int
    head: int | None
    leads_back: bool = False


class _NodeBox(NamedTuple):
    """The centre and the size of a node."""

    x: float
    y: float
    width: float
    height: float


def draw_graph(
    names: Sequence[str],
    arcs: Iterable[Arc],
    path: PathLike | None = None,
    *,
    shapes: Mapping[str, str] | None = None,
    hidden: Collection[str] = (),
) -> PlotFigure:
    """Draw a directed acyclic graph, with parents above their children.

    Args:
        names: the nodes.
        arcs: (parent, child) pairs of names.
        path: a PNG, SVG or PDF file to save the picture in, if any.
        shapes: "box" for each decision and "diamond" for each utility. Other nodes are round.
        hidden: the nodes to draw dashed.

    Returns:
        The Matplotlib figure.
    """
    parents = parents_from_arcs(arcs, names)
    topological_order(parents)  # This refuses a cycle.
    nodes = []
    for name in parents:
        shape = (shapes or {}).get(name, "round")
        require_choice("shape", shape, _SHAPE_FILLS)
        fill = "white" if name in hidden else _SHAPE_FILLS[shape]
        nodes.append(GraphNode(name, shape, fill, dashed=name in hidden))
    number = {name: index for index, name in enumerate(parents)}
    segments = [
        _Segment(number[parent], number[child], head=number[child])
        for child in parents
        for parent in parents[child]
    ]
    return _draw_and_save(nodes, segments, path)


def draw_cyclic_graph(
    nodes: Sequence[GraphNode], arcs: Mapping[tuple[int, int], str], path: PathLike | None = None
) -> PlotFigure:
    """Draw a directed graph that may have cycles, with a label on each arc.

    The layout needs an acyclic graph, so an arc that leads back to an earlier node is laid out
    reversed, and drawn pointing up in another colour. Each label is laid out as a node on its arc.

    Args:
        nodes: the nodes. Of two that an arc joins, the earlier is drawn higher.
        arcs: the label of each (tail, head) pair of node numbers. It may be empty.
        path: a PNG, SVG or PDF file to save the picture in, if any.

    Returns:
        The Matplotlib figure.
    """
    with_labels = list(nodes)
    segments = []
    for (tail, head), text in arcs.items():
        leads_back = head <= tail
        if not text and tail != head:
            segments.append(_Segment(min(tail, head), max(tail, head), head, leads_back))
            continue
        label = len(with_labels)
        with_labels.append(GraphNode(text, "text"))
        # The label of a loop hangs below its node.
        to_label = (tail, label) if tail <= head else (label, tail)
        from_label = (label, head) if tail < head else (head, label)
        segments += _Segment(*to_label, None, leads_back), _Segment(*from_label, head, leads_back)
    return _draw_and_save(with_labels, segments, path)


def _draw_and_save(
    nodes: list[GraphNode], segments: list[_Segment], path: PathLike | None
) -> PlotFigure:
    with fonts_for(node.label for node in nodes):
        figure = _figure([node._replace(label=_wrapped(node.label)) for node in nodes], segments)
        figure.save(path)
    return figure


def _figure(nodes: list[GraphNode], segments: list[_Segment]) -> PlotFigure:
    widths, heights = np.array([_node_size(node) for node in nodes]).T
    pairs = [(segment.upper, segment.lower) for segment in segments]
    placement = place(list(widths + _NODE_CLEARANCE), pairs)
    tallest = heights.max()
    xs = placement.positions
    ys = _vertical_positions(placement, tallest)
    boxes = [_NodeBox(*values) for values in zip(xs, ys, widths, heights, strict=False)]

    side_margin = widths.max() / 2 + _FIGURE_MARGIN
    end_margin = tallest / 2 + _FIGURE_MARGIN
    left, right = xs.min() - side_margin, xs.max() + side_margin
    bottom, top = min(ys) - end_margin, end_margin
    figure = PlotFigure(figsize=(right - left, top - bottom))
    figure.set_dpi(min(_GRAPH_DPI, _MAX_GRAPH_PIXELS / max(figure.get_size_inches())))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()

    starts = _arc_ends(nodes, boxes, segments, placement, on_top=False)
    ends = _arc_ends(nodes, boxes, segments, placement, on_top=True)
    for index, (segment, route) in enumerate(zip(segments, placement.routes, strict=True)):
        # The arc runs straight down through each layer that it crosses.
        crossings = [(xs[p], ys[p] + side * tallest / 2) for p in route[1:-1] for side in (1, -1)]
        _draw_segment(axes, segment, [starts[index], *crossings, ends[index]])
    for node, box in zip(nodes, boxes, strict=True):
        _draw_node(axes, node, box)
    return figure


def fits_label(label: str) -> bool:
    """Return whether a node or an arc can show the whole of a `label`."""
    return not _wrapped(label).endswith("...")


def _wrapped(label: str) -> str:
    """Replace control characters by spaces, and break the label into at most four short lines."""
    visible = "".join(" " if unicodedata.category(c) == "Cc" else c for c in label)
    return textwrap.fill(visible, 18, max_lines=4, placeholder="...")


def _node_size(node: GraphNode) -> tuple[float, float]:
    """Return the width and the height that a node needs for its label."""
    lines = node.label.split("\n")
    measure = TextToPath().get_text_width_height_descent
    font = FontProperties(size=_LABEL_POINTS)
    points_wide = max(measure(line, font, ismath=False)[0] for line in lines)
    width = points_wide / 72 + _NODE_PADDING[0]
    height = len(lines) * _LABEL_LINE_HEIGHT + _NODE_PADDING[1]
    if node.shape == "diamond":
        return width * _DIAMOND_SCALE[0], height * _DIAMOND_SCALE[1]
    return max(width, _MIN_NODE_WIDTH), height


def _vertical_positions(placement: Placement, tallest: float) -> list[float]:
    """Return each point's y, with the top layer at 0. `tallest` is the height of every layer."""
    without_arcs, least, most = _LAYER_GAPS
    gaps_above = np.full(max(placement.layers) + 1, without_arcs)
    for route in placement.routes:
        for upper, lower in pairwise(route):
            run = abs(placement.positions[upper] - placement.positions[lower])
            layer = placement.layers[lower]
            gaps_above[layer] = max(gaps_above[layer], least, min(_MIN_ARC_SLOPE * run, most))
    depths = np.cumsum(gaps_above + tallest) - gaps_above[0] - tallest
    return [-float(depths[layer]) for layer in placement.layers]


def _arc_ends(
    nodes: list[GraphNode],
    boxes: list[_NodeBox],
    segments: list[_Segment],
    placement: Placement,
    on_top: bool,
) -> dict[int, tuple[float, float]]:
    """Choose where the segments meet the tops, or the bottoms, of their nodes.

    Where there are arrowheads, the ends fan out along the side, so that each can be followed.

    Args:
        nodes: the nodes.
        boxes: where they are.
        segments: the segments.
        placement: their routes.
        on_top: whether to place the segments' lower ends, or else their upper ones.

    Returns:
        The (x, y) of that end, by the number of the segment.
    """
    end, next_point, side = (-1, -2, 1) if on_top else (0, 1, -1)
    meeting = defaultdict[int, list[int]](list)
    for index, route in enumerate(placement.routes):
        meeting[route[end]].append(index)
    ends = {}
    for node, indices in meeting.items():
        box = boxes[node]
        indices.sort(key=lambda index: placement.positions[placement.routes[index][next_point]])
        spacing = 0.0
        if nodes[node].shape == "text" or any(segments[index].head == node for index in indices):
            spacing = min(_ARC_END_SPACING, (box.width - _ARC_END_SPACING) / len(indices))
        slope = box.height / box.width if nodes[node].shape == "diamond" else 0
        for rank, index in enumerate(indices):
            shift = (rank - (len(indices) - 1) / 2) * spacing
            ends[index] = box.x + shift, box.y + side * (box.height / 2 - abs(shift) * slope)
    return ends


def _draw_segment(axes: Axes, segment: _Segment, stops: list[tuple[float, float]]) -> None:
    """Draw a smooth curve that is vertical at each of `stops`, which are listed from the top."""
    points_up = segment.head == segment.upper
    if points_up:
        stops = stops[::-1]
    if segment.head is not None:
        x, y = stops[-1]
        stops = [*stops[:-1], (x, y + (-1 if points_up else 1) * _ARROWHEAD_LENGTH), (x, y)]
    vertices = stops[:1]
    for (x0, y0), (x1, y1) in pairwise(stops):
        # A cubic Bezier curve: two control points, and its end.
        vertices += [(x0, 0.6 * y0 + 0.4 * y1), (x1, 0.4 * y0 + 0.6 * y1), (x1, y1)]
    curve = Curve(vertices, [Curve.MOVETO] + [Curve.CURVE4] * (len(vertices) - 1))
    colour = _BACK_ARC_COLOUR if segment.leads_back else _ARC_COLOUR
    style = "-" if segment.head is None else "-|>"
    axes.add_artist(
        FancyArrowPatch(path=curve, arrowstyle=style, mutation_scale=10, color=colour, lw=0.9)
    )


def _draw_node(axes: Axes, node: GraphNode, box: _NodeBox) -> None:
    x, y, width, height = box
    if node.shape != "text":
        left, right = x - width / 2, x + width / 2
        bottom, top = y - height / 2, y + height / 2
        outline: Polygon | FancyBboxPatch
        if node.shape == "diamond":
            outline = Polygon([(left, y), (x, top), (right, y), (x, bottom)])
        else:
            style = "round,pad=0,rounding_size=0.14" if node.shape == "round" else "square,pad=0"
            outline = FancyBboxPatch((left, bottom), width, height, boxstyle=style)
        outline.set(fc=node.fill, ec=_OUTLINE_COLOUR, lw=0.9, ls="--" if node.dashed else "-")
        axes.add_artist(outline)
    text = axes.text(x, y, node.label, ha="center", va="center", parse_math=False)
    text.set(size=_LABEL_POINTS, color=_OUTLINE_COLOUR)

"""Draw how each action moves the state: as a graph if few moves are likely, else as matrices."""

import textwrap
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import PercentFormatter

from ..io.files import PathLike
from ..numerics.arrays import Floats, Ints
from ..tabular.base import TabularModel
from .figure import PlotFigure
from .fonts import fonts_for
from .graph_drawing import GraphNode, draw_cyclic_graph, fits_label

# These constants only affect how the pictures look.
MAX_DRAWN_STATES = 60
"""The most states in a matrix."""
MAX_DRAWN_ACTIONS = 9
"""The most actions that get a matrix."""
MIN_DRAWN_PROBABILITY = 0.02
"""A graph leaves out the moves that are less likely than this."""
_MAX_GRAPH_STATES = 7
"""The most states in a graph."""
_MAX_GRAPH_ARCS = 12
"""The most arcs in a graph."""
_MAX_STATES_WITH_NUMBERS = 12
"""A matrix of up to so many states has the probability written in each cell."""
_CELL_INCHES = (0.42, 0.15)
"""The side of a cell with a number in it, and of one without."""
_LABEL_LETTERS = 36
"""A longer name is shortened beside a matrix."""
_PANELS_ACROSS = 3
"""The most matrices in a row."""
_MATRIX_DPI = 130
"""The pixels per inch of a matrix."""
_STATE_FILL = "#e3effb"
"""The colour of a state in a graph."""


def transitions_among(model: TabularModel, states: Ints) -> dict[str, Floats]:
    """Return, by each action's name, a `model`'s (V, V) probabilities among V of its `states`.

    The rows of terminal states are NaN, since nothing follows them.
    """
    is_terminal = model.terminal[states][:, None]
    return {
        name: np.where(is_terminal, np.nan, matrix[states][:, states].toarray())
        for name, matrix in zip(model.action_names, model.transitions, strict=True)
    }


def draw_transitions(model: TabularModel, path: PathLike | None = None) -> PlotFigure:
    """Draw the moves among the first `MAX_DRAWN_STATES` states of a model.

    Args:
        model: the model.
        path: a PNG, SVG or PDF file to save the picture in, if any.

    Returns:
        The Matplotlib figure.
    """
    names = model.state_names[:MAX_DRAWN_STATES]
    matrices = transitions_among(model, np.arange(len(names)))
    drawn = dict(list(matrices.items())[:MAX_DRAWN_ACTIONS])
    return draw_state_graph(names, matrices, path) or draw_matrices(names, drawn, path)


def draw_state_graph(
    names: Sequence[str], matrices: Mapping[str, Floats], path: PathLike | None = None
) -> PlotFigure | None:
    """Draw a node for each state, and an arc for each likely move to another.

    Args:
        names: the V states, from the top of the picture down.
        matrices: by each action's name, its (V, V) probabilities. NaN is not drawn.
        path: a PNG, SVG or PDF file to save the picture in, if any.

    Returns:
        The Matplotlib figure, or None if it would be too crowded to read.
    """
    arcs: dict[tuple[int, int], list[str]] = {}
    for action, matrix in matrices.items():
        for tail, head in np.argwhere(matrix >= MIN_DRAWN_PROBABILITY).tolist():
            if tail != head:
                arcs.setdefault((tail, head), []).append(f"{action} {matrix[tail, head]:.0%}")
    labels = {arc: ", ".join(moves) for arc, moves in arcs.items()}
    is_crowded = len(names) > _MAX_GRAPH_STATES or len(arcs) > _MAX_GRAPH_ARCS
    if is_crowded or not all(map(fits_label, [*names, *labels.values()])):
        return None
    nodes = [GraphNode(name, fill=_STATE_FILL) for name in names]
    return draw_cyclic_graph(nodes, labels, path)


def draw_matrices(
    names: Sequence[str],
    matrices: Mapping[str, Floats],
    path: PathLike | None = None,
    numbers: Sequence[int] | None = None,
) -> PlotFigure:
    """Draw a heat map for each action, with a row for the state before and a column for the next.

    Args:
        names: the V states.
        matrices: by each action's name, its (V, V) probabilities. NaN is drawn grey.
        path: a PNG, SVG or PDF file to save the picture in, if any.
        numbers: the states' numbers, which head the columns. By default they count from 0.

    Returns:
        The Matplotlib figure.
    """
    ticks = list(map(str, range(len(names)) if numbers is None else numbers))
    short = [textwrap.fill(name, _LABEL_LETTERS, max_lines=1, placeholder="...") for name in names]
    labels = [
        name if name == tick else f"{name}   [{tick}]"
        for name, tick in zip(short, ticks, strict=True)
    ]
    has_numbers = len(names) <= _MAX_STATES_WITH_NUMBERS
    side = max(len(names) * _CELL_INCHES[not has_numbers], 1.5)
    across = min(len(matrices), _PANELS_ACROSS)
    down = -(-len(matrices) // across)
    # Beside the matrices are their labels, at about 0.07 inches a letter, and a colour bar.
    size = (across * (side + 0.2) + 0.07 * max(map(len, labels)) + 1.2, down * (side + 0.9))
    style = {"text.parse_math": False, "font.size": 9 if has_numbers else 7}
    with fonts_for([*names, *matrices]), mpl.rc_context(style):  # type: ignore[arg-type]
        figure = PlotFigure(figsize=size, dpi=_MATRIX_DPI, layout="constrained")
        for place, (action, matrix) in enumerate(matrices.items()):
            axes = figure.add_subplot(down, across, place + 1)
            _draw_matrix(axes, matrix, has_numbers)
            title = f"action {action}" if action.isdecimal() else action
            axes.set_title(textwrap.fill(title, _LABEL_LETTERS, max_lines=1), size=10)
            axes.set_xticks(range(len(names)), ticks, rotation=0 if has_numbers else 90)
            axes.set_yticks(range(len(names)), ticks if place % across else labels)
            axes.set_xlabel("next state")
        if not has_numbers:
            figure.colorbar(axes.images[0], ax=figure.axes, shrink=0.5, format=PercentFormatter(1))
        figure.save(path)
    return figure


def _draw_matrix(axes: Axes, matrix: Floats, has_numbers: bool) -> None:
    """Shade by the square root of the probability, so that an unlikely move can still be seen."""
    colours = mpl.colormaps["Blues"].with_extremes(bad="0.85")
    axes.imshow(matrix, cmap=colours, norm=PowerNorm(0.5, 0, 1), aspect="auto")
    for row, column in np.argwhere(matrix >= 0.005) if has_numbers else ():
        colour = "white" if matrix[row, column] > 0.4 else "black"
        axes.text(
            column, row, f"{matrix[row, column]:.0%}", ha="center", va="center", c=colour, size=8
        )

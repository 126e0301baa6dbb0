"""A comparison's figures. This file lays out their panels, and writes them to files."""

import io
import math
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...agents.comparison.folder import derived_file
from ...agents.comparison.results import Results
from ...models.io.files import atomic_path
from ...models.plotting.fonts import fonts_for
from .panels import Legend, PanelPainter, shortened

MAX_PANELS = 24
"""The most worlds or sweeps in one figure. It is a round number."""

_FIGURE_NAMES = {"scores", "curves", "differences", "sweeps"}
"""The file name of every figure that a report may have."""

_FIGURE_FORMATS = ("pdf", "png")
"""The formats in which each figure is written."""

_FIGURE_STYLE: Any = {
    "axes.titleweight": "bold",
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
}
"""Matplotlib's settings. Mathematical text is off, so that a name with a $ stays text."""


Panel = tuple[str, pd.DataFrame]


class ReportFigure(NamedTuple):
    """A figure as the page shows it.

    Attributes:
        name: its file name, without the suffix.
        title: its heading.
        caption: how to read it.
        png: the image.
    """

    name: str
    title: str
    caption: str
    png: bytes


def write_figures(results: Results, folder: Path) -> list[ReportFigure]:
    """Write each figure that the results allow, as PNG and PDF, and remove the outdated rest.

    Args:
        results: the study's results. A file that cannot be replaced is named in
            `results.unwritten`.
        folder: where to write.

    Returns:
        The figures, in the page's order.
    """
    written = []
    with mpl.rc_context(_FIGURE_STYLE), fonts_for([*results.worlds, *results.agents]):
        for name, title, caption, figure in _figures(results):
            images = {suffix: io.BytesIO() for suffix in _FIGURE_FORMATS}
            for suffix, image in images.items():
                figure.savefig(image, format=suffix, dpi=150)
                path = folder / f"{name}.{suffix}"
                with derived_file(path, results.unwritten), atomic_path(path) as scratch:
                    scratch.write_bytes(image.getvalue())
            written.append(ReportFigure(name, title, caption, images["png"].getvalue()))
    for name, suffix in product(_FIGURE_NAMES - {each.name for each in written}, _FIGURE_FORMATS):
        with derived_file(path := folder / f"{name}.{suffix}", results.unwritten):
            path.unlink(missing_ok=True)
    return written


def _figures(results: Results) -> Iterator[tuple[str, str, str, Figure]]:
    """The name, title, caption and figure of each kind for which there are results."""
    painter = PanelPainter(results)
    # In inches: a margin, and a line for each agent.
    forest_height = 1.15 + 0.27 * painter.table.agent.nunique()
    if panels := _by_world(painter.table):
        caption = (
            "Each agent's mean with its 95% interval: over seeds for a learner, over episodes "
            "for a planner. A mean far below the others is written at the edge."
        )
        yield "scores", "Scores", caption, _grid(panels, painter.scores, forest_height)
    if panels := _by_world(results.curves):
        caption = (
            "Means over seeds, with 95% bands if there are several; a wide band may run off "
            "the panel. Agents that do not learn are dashed. A triangle on the lower edge stands "
            "for a point far below it."
        )
        yield "curves", "Learning curves", caption, _grid(panels, painter.curves)
    if panels := _by_world(results.differences):
        caption = (
            "Each agent minus the best on that world, on the same seeds and episodes. Where "
            "the 95% interval crosses zero, the study does not tell the two apart."
        )
        figure = _grid(panels, painter.differences, forest_height)
        yield "differences", "Paired differences", caption, figure
    if panels := list(_by_sweep(results.sweeps)):
        caption = (
            "One setting varies and the others are held. Bars are 95% intervals. A triangle on the "
            "lower edge stands for a point far below it."
        )
        yield "sweeps", "Sweeps", caption, _grid(panels, painter.sweep)


def _by_world(rows: pd.DataFrame) -> list[Panel]:
    return [(str(world), part) for world, part in rows.groupby("world", sort=False)]


def _by_sweep(sweeps: pd.DataFrame) -> Iterator[Panel]:
    for _, rows in sweeps.groupby(["swept", "option", "world"], sort=False):
        yield rows.world.iloc[0], rows


def _grid(
    panels: list[Panel], draw: Callable[[Axes, pd.DataFrame], Legend], height: float = 3.2
) -> Figure:
    """A figure with a panel `height` inches high for each table, and one legend below them all."""
    shown = panels[:MAX_PANELS]
    legend: Legend = {}
    columns = len(shown) if len(shown) <= 3 else 2
    rows = math.ceil(len(shown) / columns)
    figure = Figure(figsize=(4 + 3 * columns, (height + 0.2) * rows + 0.6), layout="constrained")
    for index, (title, table) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.use_sticky_edges = False
        axes.set_title(shortened(title, 45))
        legend |= draw(axes, table)
    if len(panels) > MAX_PANELS:
        figure.suptitle(f"The first {MAX_PANELS} of {len(panels)}; the CSV files hold them all")
    if legend:
        labels = [shortened(label, 45) for label in legend]
        # About 13 characters fit in an inch, and a label's marker takes the room of 7.
        legend_columns = int(
            np.clip(figure.get_figwidth() * 13 // (max(map(len, labels)) + 7), 1, 6)
        )
        figure.set_figheight(figure.get_figheight() + 0.2 * (len(labels) // legend_columns))
        below: Any = "outside lower center"  # Missing from matplotlib's type stubs.
        figure.legend(list(legend.values()), labels, loc=below, ncols=legend_columns)
    return figure

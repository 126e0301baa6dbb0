"""The before-and-after picture of `beliefgym unmix`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..models.io.files import atomic_path
from ..models.io.wav import Sound
from ..models.numerics.arrays import Array
from ..models.plotting.fonts import fonts_for

if TYPE_CHECKING:
    from ..models.io.signal_table import SignalTable

_MAX_TRACES = 32
"""Only so many of a recording's first channels are drawn, to keep the picture readable."""
_ENVELOPE_POINTS = 1500
"""A long trace is drawn as its range in this many intervals, about two for each pixel."""
_PANEL_COLOURS = ("#555555", "#1f6fb2", "#2a8a4a")
"""The colours of the recorded channels, the sources and the cleaned channels."""


def plot_signals(panels: dict[str, "Sound | SignalTable"], path: Path) -> None:
    """Draw recordings side by side, with one trace for each channel.

    Args:
        panels: up to three recordings, by their titles.
        path: the picture to write.
    """
    names = (name for signals in panels.values() for name in signals.names)
    with fonts_for(names), atomic_path(path) as scratch:
        _figure(panels).savefig(scratch, dpi=120)


def _figure(panels: dict[str, "Sound | SignalTable"]) -> Figure:
    rows = min(max(len(signals.names) for signals in panels.values()), _MAX_TRACES)
    figure = Figure((6 * len(panels), 1.2 + 0.6 * rows), layout="constrained")
    grid = figure.subplots(1, len(panels), sharex=True)
    for axes, (title, signals), colour in zip(grid, panels.items(), _PANEL_COLOURS, strict=False):
        shown = signals.names[:rows]
        rate = signals.rate if isinstance(signals, Sound) else None
        for row in range(len(shown)):
            _draw_trace(axes, signals.samples[:, row], -row, rate or 1, colour)
        labels = [name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}" for name in shown]
        axes.set_yticks(-np.arange(len(shown)), labels, parse_math=False)
        axes.set(xlabel="seconds" if rate else "sample", ylim=(0.4 - rows, 0.6))
        more = f" (the first {rows} of {len(signals.names)})" if shown != signals.names else ""
        axes.set_title(title + more)
        axes.margins(x=0)
        axes.tick_params(left=False)
        axes.spines[["left", "right", "top"]].set_visible(False)
    return figure


def _draw_trace(axes: Axes, values: Array, level: int, rate: int, colour: str) -> None:
    """Draw one channel, scaled to fill most of a row of height 1.

    Args:
        axes: the panel.
        values: (N,) the channel's samples.
        level: the height of the row's middle.
        rate: the samples in one unit of the horizontal axis.
        colour: the colour of the trace.
    """
    if len(values) <= 4 * _ENVELOPE_POINTS:
        starts = np.arange(len(values))
        bounds = values[None]
    else:  # The envelope keeps every spike, which plotting each n-th sample would not.
        starts = np.linspace(0, len(values), _ENVELOPE_POINTS, endpoint=False).astype(int)
        bounds = np.array(
            [np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]
        )
    low, high = bounds.min(), bounds.max()
    heights = level + 0.85 * (bounds - (low + high) / 2) / ((high - low) or 1)
    if len(heights) == 1:
        axes.plot(starts / rate, heights[0], color=colour, linewidth=0.6)
    else:
        axes.fill_between(starts / rate, *heights, color=colour, linewidth=0.4)

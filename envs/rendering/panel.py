"""Lays out panels side by side: each a heading, a picture, its legend and the agent's actions."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pygame

from ...models.numerics.arrays import Array
from .actions import draw_actions
from .canvas import Canvas, pixels_of
from .picture import MistakeNote, Picture, Scene
from .style import (
    BACKGROUND,
    BODY_SIZE,
    DIVIDER,
    FAINT_TEXT,
    MISTAKE,
    PLOT_BACKGROUND,
    SMALL_SIZE,
    TITLE_SIZE,
    LegendEntry,
    Rect,
    belief_colours,
    number,
)
from .traces import draw_traces

Panel: TypeAlias = tuple[Picture, Scene]

# The least that a panel needs, in points. In a smaller window, the points shrink.
_MIN_PANEL_WIDTH = 420
_MIN_PANEL_HEIGHT = 380  # Traces add their own height to this.
_USUAL_AREA = 600 * 440  # A panel of this area, in points, has text of a comfortable size.
_PANEL_MARGIN = 16  # The blank space at a panel's left and right.
_HEADING_HEIGHT = 54  # The title and the caption.
_NOTE_HEIGHT = 22  # The line about mistakes.
_LEGEND_ROW_HEIGHT = 18  # One row of the legend.
_ACTIONS_HEIGHT = 88  # The strip of action values, where it is below the picture.
_TRACES_HEIGHT = 120  # The strip of sensor traces.


def natural_size(panels: Sequence[Panel]) -> tuple[int, int]:
    """Return the (width, height) in pixels at which `panels` look best, at up to three in a row."""
    traces_height = 128 * any(scene.signals for _, scene in panels)
    if len(panels) == 1:
        return 960, 672 + traces_height
    rows = math.ceil(len(panels) / 3)
    columns = math.ceil(len(panels) / rows)
    return (640 if columns == 2 else 528) * columns, (576 + traces_height) * rows


def frame_of(panels: Sequence[Panel], size: tuple[int, int]) -> Array:
    """Draw `panels` at `size`, a (width, height) in pixels, into a (height, width, 3) array."""
    surface = pygame.Surface(size, depth=32)
    draw_panels(surface, panels)
    return pixels_of(surface)


def draw_panels(surface: pygame.Surface, panels: Sequence[Panel]) -> None:
    """Fill `surface` with `panels`, in whichever number of columns gives the largest text."""
    count = len(panels)
    width, height = surface.get_size()
    traces_height = _TRACES_HEIGHT * any(scene.signals for _, scene in panels)

    def scale_with(columns: int) -> float:
        across = width / columns
        down = height / math.ceil(count / columns)
        usual = math.sqrt(across * down / _USUAL_AREA)
        return min(usual, across / _MIN_PANEL_WIDTH, down / (_MIN_PANEL_HEIGHT + traces_height))

    columns = max(range(count, 0, -1), key=scale_with)
    rows = math.ceil(count / columns)
    surface.fill(BACKGROUND)
    canvas = Canvas(surface, scale_with(columns))
    rects = [canvas.rect.cell(i % columns, i // columns, columns, rows) for i in range(count)]
    available_width = rects[0].width - 2 * _PANEL_MARGIN
    legends = [
        _legend_rows(canvas, picture.legend(scene), available_width) for picture, scene in panels
    ]
    tallest = max(map(len, legends))
    for rect, (picture, scene), legend in zip(rects, panels, legends, strict=True):
        if rect.x:
            canvas.fill(
                Rect(rect.x, rect.y + _PANEL_MARGIN, 1, rect.height - 2 * _PANEL_MARGIN), DIVIDER
            )
        if rect.y:
            canvas.fill(Rect(rect.x + _PANEL_MARGIN, rect.y, available_width, 1), DIVIDER)
        legend += [[]] * (tallest - len(legend))
        _draw_panel(
            canvas, rect.inset(_PANEL_MARGIN, 12, _PANEL_MARGIN, 10), picture, scene, legend
        )


def _draw_panel(
    canvas: Canvas, rect: Rect, picture: Picture, scene: Scene, legend: list[list[LegendEntry]]
) -> None:
    """Draw one `scene` in `rect` of `canvas`.

    The heading, the actions, the traces and the rows of `legend` each take a strip, and `picture`
    gets what is left.
    """
    _draw_heading(canvas, rect, picture, scene)
    rect = rect.inset(top=_HEADING_HEIGHT)
    if scene.mistake_note:
        strip = rect._replace(y=rect.y - 6, height=_NOTE_HEIGHT)
        _draw_mistake_note(canvas, strip, scene.mistake_note)
        rect = rect.inset(top=_NOTE_HEIGHT + 2)
    if scene.shows_actions and picture.action_names:
        if picture.is_compact and rect.width > 1.55 * rect.height and not scene.signals:
            rect, strip = rect.cut_right(0.28 * rect.width, gap=16)
            strip = strip.inset(top=0.12 * strip.height, bottom=0.2 * strip.height)
        else:
            rect, strip = rect.cut_bottom(_ACTIONS_HEIGHT, gap=6)
            canvas.fill(strip._replace(height=1), DIVIDER)
        draw_actions(canvas, strip, picture.action_names, scene)
    if scene.signals:
        rect, strip = rect.cut_bottom(_TRACES_HEIGHT - 6, gap=6)
        draw_traces(canvas, strip, scene.signals)
    rect, strip = rect.cut_bottom(_LEGEND_ROW_HEIGHT * len(legend), gap=6)
    for row, entries in enumerate(legend):
        _draw_legend_row(canvas, strip.cell(0, row, 1, len(legend)), entries)
    picture.draw(canvas, rect, scene)


def _draw_heading(canvas: Canvas, rect: Rect, picture: Picture, scene: Scene) -> None:
    """Write the title, the return, the caption and the step.

    They go at the top of `rect` on `canvas`, and `picture` gives the words for `scene`.
    """
    total = number(scene.total, 4)
    text_width = canvas.text(
        f"return {total}", rect.right, rect.y + 11, BODY_SIZE + 1, align=1, bold=True
    )
    title = picture.title if scene.title is None else scene.title
    canvas.text(
        title,
        rect.x,
        rect.y + 10,
        TITLE_SIZE,
        bold=True,
        max_width=rect.width - max(text_width, 110) - 12,
    )
    step = f"ended at step {scene.step}" if scene.over else f"step {scene.step}"
    text_width = canvas.text(step, rect.right, rect.y + 33, BODY_SIZE, FAINT_TEXT, align=1)
    canvas.text(
        picture.caption(scene),
        rect.x,
        rect.y + 33,
        BODY_SIZE,
        FAINT_TEXT,
        max_width=rect.width - text_width - 12,
    )


def _draw_mistake_note(canvas: Canvas, rect: Rect, note: MistakeNote) -> None:
    """Write the `note` in `rect` of `canvas`, as a dark banner if it marks a mistake."""
    fill, colour = (MISTAKE, BACKGROUND) if note.is_mistake else (PLOT_BACKGROUND, FAINT_TEXT)
    canvas.fill(rect, fill, 4)
    x, y = rect.x + 8, rect.centre[1]
    canvas.text(note.text, x, y, BODY_SIZE, colour, bold=note.is_mistake, max_width=rect.width - 16)


def _symbol_width(entry: LegendEntry) -> float:
    return 28 if entry.shape == "ramp" else 11


def _entry_width(canvas: Canvas, entry: LegendEntry) -> float:
    return _symbol_width(entry) + 5 + canvas.measure(entry.label, SMALL_SIZE) + 14


def _legend_rows(
    canvas: Canvas, entries: list[LegendEntry], available_width: float
) -> list[list[LegendEntry]]:
    """Break the legend's entries into rows that fit the width."""
    rows: list[list[LegendEntry]] = []
    for entry in entries:
        if (
            not rows
            or sum(_entry_width(canvas, each) for each in (*rows[-1], entry)) > available_width + 14
        ):
            rows.append([])
        rows[-1].append(entry)
    return rows


def _draw_legend_row(canvas: Canvas, rect: Rect, entries: list[LegendEntry]) -> None:
    x, y = rect.centre
    x -= (sum(_entry_width(canvas, entry) for entry in entries) - 14) / 2
    for entry in entries:
        width = _symbol_width(entry)
        if entry.shape == "ramp":
            canvas.image(Rect(x, y - 5, width, 10), belief_colours(np.linspace(0, 1, 64)[None]))
        else:
            canvas.mark(entry.shape, x + width / 2, y, width, entry.colour)
        canvas.text(entry.label, x + width + 5, y, SMALL_SIZE, FAINT_TEXT)
        x += _entry_width(canvas, entry)

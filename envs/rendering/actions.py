"""The strip below a picture: what the agent makes of each action, and which one it takes."""

from collections.abc import Sequence

import numpy as np

from ...models.arrays import Floats
from .canvas import Canvas
from .charts import draw_columns
from .picture import Scene
from .style import CHOICE, INK, MUTED, PAPER, QUIET, RULE, SMALL, TINT, Box, number, percent
from .text import span_around

_NARROWEST, _WIDEST = 29, 130


def draw_actions(canvas: Canvas, box: Box, names: Sequence[str], scene: Scene) -> None:
    canvas.fill(box._replace(height=1), RULE)
    if (learned := getattr(scene.insight, "learned_belief", None)) is not None:
        box, side = box.cut_right(0.27 * box.width, gap=12)
        _draw_learned_belief(canvas, side, learned)
    chances = getattr(scene.insight, "probabilities", None)
    values = scene.insight.action_values if chances is None else chances
    fitting = max(int(box.width // _NARROWEST), 1)
    if values is None:
        heading = "Your move" if scene.keys is not None and not scene.over else "Action"
        shown = list(span_around(int(scene.action or 0), fitting, len(names)))
    else:
        heading = "Action values" if chances is None else "Action probabilities"
        shown = sorted(np.argsort(-values, kind="stable")[:fitting].tolist())
    if len(shown) < len(names):
        heading += f", {'' if values is None else 'the best '}{len(shown)} of {len(names):,}"
    canvas.text(heading, box.x, box.y + 13, SMALL, QUIET, room=box.width)
    row = box.inset(top=23)
    spare = max(row.width - _WIDEST * len(shown), 0) / 2
    row = row.inset(left=spare, right=spare)
    cells = [row.cell(i, 0, len(shown), 1) for i in range(len(shown))]
    for cell, action in zip(cells, shown, strict=True):
        chosen, x = action == scene.action, cell.centre[0]
        colour = INK if chosen else QUIET
        canvas.text(
            names[action], x, cell.bottom - 7, SMALL, colour, align=0.5, room=cell.width - 3
        )
        if values is None:
            key = scene.keys[action] if scene.keys is not None else ""
            _draw_button(canvas, cell.inset(top=8, bottom=20), key, chosen)
    if values is not None:
        chosen_cells = [action == scene.action for action in shown]
        _draw_bars(canvas, cells, values[shown], chosen_cells, chances is not None)


def _draw_button(canvas: Canvas, cell: Box, key: str, chosen: bool) -> None:
    x, y = cell.centre
    width = min(cell.width - 4, 52)
    canvas.fill(Box(x - width / 2, cell.y, width, cell.height), CHOICE if chosen else TINT, 5)
    if key:
        canvas.text(key, x, y, colour=PAPER if chosen else INK, align=0.5, bold=True, room=width)
    elif chosen:
        canvas.mark("tick", x, y, 14, PAPER)


def _draw_bars(
    canvas: Canvas, cells: list[Box], values: Floats, chosen: list[bool], are_chances: bool
) -> None:
    """Values have no natural zero, so their bars run from the worst action to the best."""
    finite = values[np.isfinite(values)]
    low, high = (0.0, 1.0) if are_chances or not len(finite) else (finite.min(), finite.max())
    for cell, value, taken in zip(cells, values.tolist(), chosen, strict=True):
        if not np.isfinite(value):
            continue
        plot, x = cell.inset(top=14, bottom=17), cell.centre[0]
        height = 2 + (plot.height - 2) * ((value - low) / (high - low) if high > low else 0.5)
        width = min(0.7 * cell.width, 52)
        bar = Box(x - width / 2, plot.bottom - height, width, height)
        canvas.fill(bar, CHOICE if taken else MUTED)
        label = percent(value) if are_chances else _value_label(value, cell.width)
        colour = INK if taken else QUIET
        canvas.text(label, x, bar.y - 8, SMALL - 1, colour, align=0.5, room=cell.width)


def _value_label(value: float, room: float) -> str:
    """As many digits as the column holds."""
    digits = 4 if room > 48 else 3
    if abs(value) < 1 and (room <= 48 or abs(value) >= 0.01):
        return f"{value:.{digits - 1}f}".replace("-0.", "-." if room < 36 else "-0.").replace(
            "-", "\N{MINUS SIGN}"
        )
    return number(value, digits)


def _draw_learned_belief(canvas: Canvas, box: Box, belief: Floats) -> None:
    canvas.text("Its own belief", box.x, box.y + 13, SMALL, QUIET, room=box.width)
    draw_columns(canvas, box.inset(top=26, bottom=17), belief, float(belief.max()))
    label = f"{len(belief):,} learned states"
    canvas.text(label, box.centre[0], box.bottom - 7, SMALL, QUIET, align=0.5, room=box.width)

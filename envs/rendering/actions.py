"""The strip beside a picture that shows the agent's action values, and the action it takes."""

import math
from collections.abc import Sequence

import numpy as np

from ...models.numerics.arrays import Floats
from .canvas import Canvas
from .charts import draw_bar_chart
from .picture import Scene
from .style import (
    BACKGROUND,
    CHOSEN_ACTION,
    FAINT_TEXT,
    FOREGROUND,
    NEUTRAL,
    PLOT_BACKGROUND,
    SMALL_SIZE,
    Rect,
    number,
    percent,
)
from .text import span_around

# The narrowest column for an action, in points. Actions that do not fit are left out.
_MIN_COLUMN_WIDTH = 29
# The widest, so that a few actions stay together in the middle.
_MAX_COLUMN_WIDTH = 130
# The height of one line of an action's name.
_NAME_LINE_HEIGHT = 12


def draw_actions(canvas: Canvas, rect: Rect, names: Sequence[str], scene: Scene) -> None:
    """Draw a bar for each action's value or probability, or a button if the agent gives neither.

    Args:
        canvas: what to draw on.
        rect: the strip to fill. A belief over learned states takes a part of it.
        names: the name of each action.
        scene: holds the agent's insight and its next action.
    """
    if (learned := scene.insight.learned_belief) is not None:
        if rect.height > rect.width:
            rect, side = rect.cut_bottom(0.4 * rect.height, gap=12)
        else:
            rect, side = rect.cut_right(min(0.25 * rect.width, 140), gap=10)
        _draw_learned_belief(canvas, side, learned)
    probabilities = scene.insight.probabilities
    values = scene.insight.action_values if probabilities is None else probabilities
    fitting = max(int(rect.width // _MIN_COLUMN_WIDTH), 1)
    if values is None:
        heading = "Action"
        if scene.keys is not None and not scene.over:
            heading = "Your move"
        elif not (scene.shows_policy or scene.over):
            heading = "Its next action is hidden"
        shown = list(span_around(scene.action or 0, fitting, len(names)))
    else:
        heading = "Action values" if probabilities is None else "Action probabilities"
        shown = sorted(np.argsort(-values, kind="stable")[:fitting].tolist())
        if scene.keys is not None:
            # Bars take the place of a person's buttons, so the keys go beside the names.
            heading = "Your move: action values"
            pairs = zip(scene.keys, names, strict=True)
            names = [f"[{key}] {name}" if key else name for key, name in pairs]
    if len(shown) < len(names):
        heading += f", {'' if values is None else 'the best '}{len(shown)} of {len(names):,}"
    canvas.text(heading, rect.x, rect.y + 13, SMALL_SIZE, FAINT_TEXT, max_width=rect.width)
    spare = max(rect.width - _MAX_COLUMN_WIDTH * len(shown), 0) / 2
    row = rect.inset(spare, 23, spare)
    chosen = [action == scene.action for action in shown]
    row = _draw_names(canvas, row, [names[action] for action in shown], chosen)
    cells = [row.cell(i, 0, len(shown), 1) for i in range(len(shown))]
    if values is not None:
        _draw_bars(canvas, cells, values[shown], chosen, probabilities is not None)
        return
    for cell, action, is_chosen in zip(cells, shown, chosen, strict=True):
        _draw_button(canvas, cell, "" if scene.keys is None else scene.keys[action], is_chosen)


def _draw_names(canvas: Canvas, row: Rect, names: list[str], chosen: list[bool]) -> Rect:
    """Write the actions' `names` along the bottom of `row` on `canvas`, and return what is left.

    A name takes two lines if it needs them, and is darker if it is `chosen`.
    """
    max_width = row.width / len(names) - 2
    size = SMALL_SIZE if max_width > 40 else SMALL_SIZE - 1.5
    lines = [
        _two_lines(name) if canvas.measure(name, size) > max_width else [name] for name in names
    ]
    row, strip = row.cut_bottom(_NAME_LINE_HEIGHT * max(map(len, lines)) + 2, gap=3)
    for index, words in enumerate(lines):
        x = strip.cell(index, 0, len(names), 1).centre[0]
        colour = FOREGROUND if chosen[index] else FAINT_TEXT
        for line, word in enumerate(words):
            canvas.text(
                word,
                x,
                strip.y + 7 + _NAME_LINE_HEIGHT * line,
                size,
                colour,
                align=0.5,
                max_width=max_width,
            )
    return row


def _two_lines(name: str) -> list[str]:
    """Break a name at the space, hyphen or underscore nearest its middle, if it has one."""
    breaks = [index for index, character in enumerate(name[1:-1], 2) if character in " -_"]
    cut = min(breaks, key=lambda index: abs(index - len(name) / 2), default=0)
    return [name[:cut].rstrip(), name[cut:]] if cut else [name]


def _draw_button(canvas: Canvas, cell: Rect, key: str, chosen: bool) -> None:
    """Draw a button in `cell` of `canvas`, with its keyboard `key`, and in green if `chosen`."""
    width, height = min(cell.width - 4, 52), min(cell.height - 4, 36)
    button = Rect(cell.centre[0] - width / 2, cell.bottom - height - 2, width, height)
    canvas.fill(button, CHOSEN_ACTION if chosen else PLOT_BACKGROUND, 5)
    if key:
        canvas.text(
            key, *button.centre, 15, BACKGROUND if chosen else FOREGROUND, align=0.5, bold=True
        )
    elif chosen:
        canvas.mark("tick", *button.centre, 14, BACKGROUND)


def _draw_bars(
    canvas: Canvas, cells: list[Rect], values: Floats, chosen: list[bool], are_probabilities: bool
) -> None:
    """Draw a labelled bar for each action that is available.

    Args:
        canvas: what to draw on.
        cells: the area of each bar.
        values: the number that each shows. Minus infinity marks an unavailable action.
        chosen: whether each is the action taken.
        are_probabilities: if so, bars start at 0. Values have no natural zero, so their bars run
            from the worst action to the best.
    """
    finite = values[np.isfinite(values)].tolist()
    low, high = 0 if are_probabilities else min(finite, default=0), max(finite, default=0)
    labels = (
        map(percent, values)
        if are_probabilities
        else _value_labels(canvas, values, cells[0].width - 5)
    )
    for cell, value, label, is_chosen in zip(cells, values.tolist(), labels, chosen, strict=True):
        if not math.isfinite(value):
            continue
        share = (value - low) / (high - low) if high > low else 0.5
        width, height = min(0.7 * cell.width, 52), 2 + (cell.height - 16) * share
        bar = Rect(cell.centre[0] - width / 2, cell.bottom - height, width, height)
        canvas.fill(bar, CHOSEN_ACTION if is_chosen else NEUTRAL)
        colour = FOREGROUND if is_chosen else FAINT_TEXT
        canvas.text(
            label,
            cell.centre[0],
            bar.y - 8,
            SMALL_SIZE - 1,
            colour,
            align=0.5,
            max_width=cell.width,
        )


def _value_labels(canvas: Canvas, values: Floats, max_width: float) -> list[str]:
    """Format the values to one decimal place in common, with as many digits as a column holds."""
    best = float(max(values[np.isfinite(values)], default=0))
    if not 0.01 <= (size := abs(best) or 1) < 1e5:
        return [number(value, 2) for value in values]
    for places in range(min(max(3 - math.floor(math.log10(size)), 0), 3), -1, -1):
        if canvas.measure(f"{best:.{places}f}", SMALL_SIZE - 1) <= max_width:
            break
    # A value far below the best has no room for so many decimals.
    labels = (f"{v:z.{places}f}" if abs(v) < 3 * size + 1 else number(v) for v in values.tolist())
    return [label.replace("-", "\N{MINUS SIGN}") for label in labels]


def _draw_learned_belief(canvas: Canvas, rect: Rect, belief: Floats) -> None:
    canvas.text("Its own belief", rect.x, rect.y + 13, SMALL_SIZE, FAINT_TEXT, max_width=rect.width)
    draw_bar_chart(canvas, rect.inset(top=26, bottom=17), belief, float(belief.max()))
    label = f"{len(belief):,} learned states"
    canvas.text(
        label,
        rect.centre[0],
        rect.bottom - 7,
        SMALL_SIZE,
        FAINT_TEXT,
        align=0.5,
        max_width=rect.width,
    )

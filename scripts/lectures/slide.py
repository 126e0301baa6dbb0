"""A slide: a title, two lines that explain it, and a diagram, in type that suits a projector."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pygame

from ...envs.rendering.canvas import Canvas, pixels_of
from ...envs.rendering.style import (
    BACKGROUND,
    DIVIDER,
    FAINT_TEXT,
    FOREGROUND,
    TRUE_STATE,
    Colour,
    Rect,
)
from ...models.numerics.arrays import Array

# The default (width, height) of the window and of a recording, in pixels.
SLIDE_PIXELS = (1280, 720)
# The font sizes of a slide, in points. On a screen of 1920 x 1080, a point is two pixels.
_HEADING_SIZE = 25.0  # The title.
TEXT_SIZE = 17.0  # Captions and tables.
LABEL_SIZE = 14.0  # Notes and small numbers.
# A slide has this (width, height) in points, and is scaled to fit whatever shows it.
_SLIDE_POINTS = (960, 540)
# A number loses decimals before its font shrinks below this share of its size.
_SMALLEST_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class Slide(ABC):
    """One stage of an algorithm.

    Attributes:
        title: names the algorithm and the stage.
        caption: one or two lines that say what has just happened.
    """

    title: str
    caption: tuple[str, ...]

    @abstractmethod
    def draw(self, canvas: Canvas, rect: Rect, reveal: bool) -> None:
        """Draw the diagram below the caption.

        Args:
            canvas: what to draw on.
            rect: the diagram's area, which is always 912 by 420 points.
            reveal: whether the true state may be shown.
        """


def draw_slide(surface: pygame.Surface, slide: Slide, reveal: bool) -> None:
    """Fill `surface` with `slide`, which shows the true state only if `reveal` holds."""
    surface.fill(BACKGROUND)
    width, height = _SLIDE_POINTS
    canvas = Canvas(surface, min(surface.get_width() / width, surface.get_height() / height))
    rect = canvas.rect.fit(width, height).inset(24, 10, 24, 10)
    canvas.text(slide.title, rect.x, rect.y + 18, _HEADING_SIZE, bold=True, max_width=rect.width)
    for index, line in enumerate(slide.caption):
        canvas.text(line, rect.x, rect.y + 50 + 23 * index, TEXT_SIZE, max_width=rect.width)
    canvas.fill(Rect(rect.x, rect.y + 92, rect.width, 1), DIVIDER)
    slide.draw(canvas, rect.inset(top=100), reveal)


def frames_of(slides: Iterable[Slide], size: tuple[int, int], reveal: bool) -> Iterator[Array]:
    """Draw slides for a recording.

    Args:
        slides: the slides.
        size: the width and the height of a frame, in pixels.
        reveal: whether to show the true state.

    Yields:
        A (height, width, 3) frame for each slide.
    """
    surface = pygame.Surface(size, depth=32)
    for slide in slides:
        draw_slide(surface, slide, reveal)
        yield pixels_of(surface)


def write_number(
    canvas: Canvas,
    value: float,
    rect: Rect,
    size: float,
    colour: Colour = FOREGROUND,
    bold: bool = False,
) -> None:
    """Write a number with three decimals, or with fewer where those would be too small to read.

    Args:
        canvas: what to draw on.
        value: the number.
        rect: the area to centre it in.
        size, colour, bold: as for `Canvas.text`.
    """
    for places in (3, 2, 1, 0):
        text = typeset(f"{value:z.{places}f}")
        if canvas.measure(text, _SMALLEST_SHARE * size, bold) < rect.width:
            break
    canvas.text(text, *rect.centre, size, colour, align=0.5, bold=bold, max_width=rect.width)


def draw_state_names(
    canvas: Canvas, rect: Rect, label_x: float, names: Sequence[str], true_state: int | None
) -> None:
    """Write the heading of a table that has a column for each state.

    Args:
        canvas: what to draw on.
        rect: the area above the columns.
        label_x: where the table's row labels begin.
        names: the name of each state.
        true_state: the state to outline, or None while it is hidden.
    """
    y = rect.centre[1]
    canvas.text("state", label_x, y, TEXT_SIZE, FAINT_TEXT)
    for state, name in enumerate(names):
        cell = rect.cell(state, 0, len(names), 1).inset(left=2, right=2)
        x = cell.centre[0]
        room = cell.width - 2
        canvas.text(typeset(name), x, y, TEXT_SIZE, align=0.5, bold=True, max_width=room)
        if state == true_state:
            canvas.outline(Rect(cell.x, y - 13, cell.width, 26), TRUE_STATE, 2)
            canvas.mark("frame", label_x + 72, y, 14, TRUE_STATE)
            canvas.text("true", label_x + 84, y, LABEL_SIZE, TRUE_STATE)


def typeset(name: str) -> str:
    """Return `name` with a minus sign in place of a leading hyphen."""
    return f"\N{MINUS SIGN}{name[1:]}" if name.startswith("-") else name

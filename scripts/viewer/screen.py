"""The window: the panels or a slide, a bar that lists the keys, and the event loop."""

import time

import pygame

from ...envs.rendering.canvas import Canvas
from ...envs.rendering.panel import draw_panels, natural_size
from ...envs.rendering.style import (
    BACKGROUND,
    BODY_SIZE,
    FAINT_TEXT,
    FOREGROUND,
    PLOT_BACKGROUND,
    SMALL_SIZE,
    WALL,
    Rect,
    number,
)
from ...envs.rendering.window import Window
from ..lectures.controls import LectureControls
from ..lectures.slide import SLIDE_PIXELS, draw_slide
from .controls import Controls

# The height of the bar that lists the keys, in points.
_KEY_BAR_HEIGHT = 30
# The width that its text needs. In a narrower window, the bar shrinks.
_KEY_BAR_WIDTH = 960
# The height of the banner that compares a person's return with the agents', in points.
_RETURNS_HEIGHT = 72
# The loop looks for key presses 60 times a second, and draws only after a change.
_FRAME_SECONDS = 1 / 60
# A held key repeats after the first of these, and then at intervals of the second.
_KEY_REPEAT_MILLISECONDS = (350, 70)


def show(
    controls: Controls | LectureControls, title: str, size: tuple[int, int] | None = None
) -> None:
    """Open the viewer's window, and run until it is closed.

    Args:
        controls: the viewer's state.
        title: the window's title.
        size: its (width, height) in pixels. By default this suits the slides or the panels.
    """
    width, height = (
        SLIDE_PIXELS if isinstance(controls, LectureControls) else natural_size(controls.panels())
    )
    window = Window(f"{title} - beliefgym", size or (width, height + _KEY_BAR_HEIGHT))
    try:
        _run(controls, window)
    finally:
        window.close()


def _run(controls: Controls | LectureControls, window: Window) -> None:
    changed = True
    last_tick = time.monotonic()
    window.surface()
    # Holding the step key steps on. A held arrow should not spend a person's whole episode.
    has_person = isinstance(controls, Controls) and controls.person is not None
    pygame.key.set_repeat(*(() if has_person else _KEY_REPEAT_MILLISECONDS))
    while not controls.quit and window.stays_open():
        if changed:
            draw(window.surface(), controls)
            window.flip()
        time.sleep(max(last_tick + _FRAME_SECONDS - time.monotonic(), 0))
        events = pygame.event.get()
        for event in events:
            if event.type == pygame.KEYDOWN:
                controls.press(key_name(event))
            controls.quit |= event.type in (pygame.QUIT, pygame.WINDOWCLOSE)
        now = time.monotonic()
        changed = controls.tick(now - last_tick) or any(
            e.type != pygame.MOUSEMOTION for e in events
        )
        last_tick = now


def key_name(event: pygame.Event) -> str:
    """Return what the key of `event` typed, so that + is + on any keyboard, or else its name."""
    typed = str(getattr(event, "unicode", ""))
    if typed.strip() and typed.isascii() and typed.isprintable():
        return typed.lower()
    name = pygame.key.name(event.key)
    return "shift tab" if name == "tab" and event.mod & pygame.KMOD_SHIFT else name


def draw(surface: pygame.Surface, controls: Controls | LectureControls) -> None:
    """Fill `surface` with the panels or slide of `controls`, above the bar that lists the keys."""
    width, height = surface.get_size()
    scale = min(width / _KEY_BAR_WIDTH, max(height / 600, 1))
    bar = round(_KEY_BAR_HEIGHT * scale)
    height -= bar
    _draw_key_bar(Canvas(surface.subsurface(0, height, width, bar), scale), controls)
    if isinstance(controls, LectureControls):
        draw_slide(surface.subsurface(0, 0, width, height), controls.slide, controls.reveal)
        return
    if returns := controls.final_returns():
        banner = round(_RETURNS_HEIGHT * scale)
        height -= banner
        _draw_returns(Canvas(surface.subsurface(0, height, width, banner), scale), returns)
    draw_panels(surface.subsurface(0, 0, width, height), controls.panels())


def _draw_key_bar(canvas: Canvas, controls: Controls | LectureControls) -> None:
    rect = canvas.rect
    keys, status = controls.key_help()
    canvas.fill(rect, PLOT_BACKGROUND)
    x, y = 16.0, rect.height / 2
    for key, meaning in keys.items():
        width = canvas.measure(key, SMALL_SIZE, bold=True) + 12
        canvas.fill(Rect(x, y - 9, width, 18), FAINT_TEXT, 4)
        canvas.text(key, x + width / 2, y, SMALL_SIZE, BACKGROUND, align=0.5, bold=True)
        x += width + 5
        x += canvas.text(meaning, x, y, SMALL_SIZE, FAINT_TEXT) + 12
    canvas.text(status, rect.right - 16, y, SMALL_SIZE, FOREGROUND, align=1)


def _draw_returns(canvas: Canvas, returns: list[tuple[str, float]]) -> None:
    """Fill `canvas` with a banner of the players' names and `returns`, side by side."""
    canvas.fill(canvas.rect, WALL)
    heading, row = canvas.rect.cut_bottom(0.66 * canvas.rect.height)
    x, y = heading.centre
    words = "Returns, on the same random draws"
    canvas.text(words, x, y + 4, BODY_SIZE + 1, BACKGROUND, align=0.5)
    for index, (name, total) in enumerate(returns):
        cell = row.cell(index, 0, len(returns), 1)
        text = f"{name}: {number(total, 4)}"
        room = cell.width - 12
        canvas.text(text, *cell.centre, 26, BACKGROUND, align=0.5, bold=True, max_width=room)

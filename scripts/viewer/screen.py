"""The window: the panels, a bar that lists the keys, and the loop that feeds both."""

import time

import pygame

from ...envs.rendering.canvas import Canvas
from ...envs.rendering.panel import draw_panels, natural_size
from ...envs.rendering.style import (
    BACKGROUND,
    FAINT_TEXT,
    FOREGROUND,
    PLOT_BACKGROUND,
    SMALL_SIZE,
    Rect,
)
from ...envs.rendering.window import Window
from .controls import Controls

# The height of the bar that lists the keys, in points.
_KEY_BAR_HEIGHT = 30
# The width that its text needs. In a narrower window, the bar shrinks.
_KEY_BAR_WIDTH = 960
# The loop looks for key presses 60 times a second, and draws only after a change.
_FRAME_SECONDS = 1 / 60
# A held key repeats after the first of these, and then at intervals of the second.
_KEY_REPEAT_MILLISECONDS = (350, 70)


def show(controls: Controls, title: str, size: tuple[int, int] | None = None) -> None:
    """Open the viewer's window, and run until it is closed.

    Args:
        controls: the viewer's state.
        title: the window's title.
        size: its (width, height) in pixels. By default this suits the number of panels.
    """
    width, height = natural_size(controls.panels())
    window = Window(f"{title} - beliefgym", size or (width, height + _KEY_BAR_HEIGHT))
    try:
        _run(controls, window)
    finally:
        window.close()


def _run(controls: Controls, window: Window) -> None:
    changed = True
    last_tick = time.monotonic()
    window.surface()
    # Holding the step key steps on. A held arrow should not spend a person's whole episode.
    pygame.key.set_repeat(*(() if controls.person else _KEY_REPEAT_MILLISECONDS))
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


def draw(surface: pygame.Surface, controls: Controls) -> None:
    """Fill `surface` with the panels of `controls`, above the bar that lists the keys."""
    width, height = surface.get_size()
    scale = min(width / _KEY_BAR_WIDTH, max(height / 600, 1))
    bar = round(_KEY_BAR_HEIGHT * scale)
    draw_panels(surface.subsurface(0, 0, width, height - bar), controls.panels())
    _draw_key_bar(Canvas(surface.subsurface(0, height - bar, width, bar), scale), controls)


def _draw_key_bar(canvas: Canvas, controls: Controls) -> None:
    rect = canvas.rect
    running = f"{controls.speed:g} steps/s"
    keys = {
        "Space": "play" if controls.paused else "pause",
        ".": "step",
        "+ \N{MINUS SIGN}": "speed",
    }
    state = "paused" if controls.paused else running
    if controls.over:
        keys = {}
        state = "finished"
    elif controls.awaits_person:
        keys = {"Tab": "select", "Enter": "take it"}
        state = "your move"
    if controls.can_seek_mistake:
        keys["M"] = "next mistake"
    keys |= {
        "R": "replay",
        "N": "next episode",
        "H": "hide state" if controls.reveal else "show state",
        "Q": "quit",
    }
    canvas.fill(rect, PLOT_BACKGROUND)
    x, y = 16.0, rect.height / 2
    for key, meaning in keys.items():
        width = canvas.measure(key, SMALL_SIZE, bold=True) + 12
        canvas.fill(Rect(x, y - 9, width, 18), FAINT_TEXT, 4)
        canvas.text(key, x + width / 2, y, SMALL_SIZE, BACKGROUND, align=0.5, bold=True)
        x += width + 5
        x += canvas.text(meaning, x, y, SMALL_SIZE, FAINT_TEXT) + 12
    canvas.text(
        f"episode {controls.episode}, {state}", rect.right - 16, y, SMALL_SIZE, FOREGROUND, align=1
    )

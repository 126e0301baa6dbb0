"""The window: the panels, a bar that lists the keys, and the loop that feeds both."""

import time

import pygame

from ...envs.rendering.canvas import Canvas
from ...envs.rendering.panel import draw_panels, natural_size
from ...envs.rendering.style import INK, PAPER, QUIET, SMALL, TINT, Box
from ...envs.rendering.window import Window
from .controls import Controls

_BAR_HEIGHT, _BAR_WIDTH, _FRAME_SECONDS = 30, 860, 1 / 60


def show(controls: Controls, title: str, size: tuple[int, int] | None = None) -> None:
    """Run until the window is closed."""
    width, height = natural_size(controls.panels())
    window = Window(f"{title} - beliefgym", size or (width, height + _BAR_HEIGHT))
    try:
        _run(controls, window)
    finally:
        window.close()


def _run(controls: Controls, window: Window) -> None:
    changed, before = True, time.monotonic()
    window.surface()
    # Holding the step key steps on. A held arrow should not spend a person's whole episode.
    pygame.key.set_repeat(*(() if controls.person else (350, 70)))
    while not controls.quit and window.is_wanted():
        if changed:
            draw(window.surface(), controls)
            window.flip()
        time.sleep(max(before + _FRAME_SECONDS - time.monotonic(), 0))
        events = pygame.event.get()
        for event in events:
            if event.type == pygame.KEYDOWN:
                controls.press(key_name(event))
            controls.quit |= event.type in (pygame.QUIT, pygame.WINDOWCLOSE)
        now = time.monotonic()
        changed = controls.tick(now - before) or any(e.type != pygame.MOUSEMOTION for e in events)
        before = now


def key_name(event: pygame.Event) -> str:
    """What the key typed, so that + is + on any keyboard; else the key's name."""
    typed = str(getattr(event, "unicode", ""))
    if typed.strip() and typed.isascii() and typed.isprintable():
        return typed.lower()
    name = pygame.key.name(event.key)
    return "shift tab" if name == "tab" and event.mod & pygame.KMOD_SHIFT else name


def draw(surface: pygame.Surface, controls: Controls) -> None:
    width, height = surface.get_size()
    scale = min(width / _BAR_WIDTH, max(height / 600, 1))
    bar = round(_BAR_HEIGHT * scale)
    draw_panels(surface.subsurface(0, 0, width, height - bar), controls.panels())
    _draw_bar(Canvas(surface.subsurface(0, height - bar, width, bar), scale), controls)


def _draw_bar(canvas: Canvas, controls: Controls) -> None:
    box, running = canvas.box, f"{controls.speed:g} steps/s"
    keys = {
        "Space": "play" if controls.paused else "pause",
        ".": "step",
        "+ \N{MINUS SIGN}": "speed",
    }
    state = "paused" if controls.paused else running
    if controls.over:
        keys, state = {}, "finished"
    elif controls.awaits_person:
        keys, state = {"Tab": "select", "Enter": "take it"}, "your move"
    keys |= {
        "R": "replay",
        "N": "next episode",
        "H": "hide state" if controls.reveal else "show state",
        "Q": "quit",
    }
    canvas.fill(box, TINT)
    x, y = 16.0, box.height / 2
    for key, meaning in keys.items():
        width = canvas.measure(key, SMALL, bold=True) + 12
        canvas.fill(Box(x, y - 9, width, 18), QUIET, 4)
        canvas.text(key, x + width / 2, y, SMALL, PAPER, align=0.5, bold=True)
        x += width + 5
        x += canvas.text(meaning, x, y, SMALL, QUIET) + 12
    canvas.text(f"episode {controls.episode}, {state}", box.right - 16, y, SMALL, INK, align=1)

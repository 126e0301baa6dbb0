"""A window that shares pygame with other envs.

It starts only pygame's display and never stops it. Gymnasium's own envs stop all of pygame when
they close, which takes every window along; ours open again at their next frame.
"""

import os
import sys
from weakref import WeakSet

import pygame

_SMALLEST = (320, 240)
_SCREEN_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
_windows: "WeakSet[Window]" = WeakSet()


def has_display() -> bool:
    """False where SDL finds no screen, and was not told to do without one."""
    # With nothing to go by, SDL tries Wayland, which prints a complaint of its own.
    if sys.platform == "linux" and not any(map(os.environ.get, _SCREEN_VARIABLES)):
        return False
    try:
        _start_display()
    except pygame.error:
        return False
    unseen = pygame.display.get_driver() in ("dummy", "offscreen")
    return not unseen or "SDL_VIDEODRIVER" in os.environ


def _start_display() -> None:
    if not pygame.display.get_init():
        _release_all()
        # Otherwise SDL turns SIGTERM into an event, and the program ignores `kill`.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        pygame.display.init()


def _release_all() -> None:
    for window in _windows:
        window.release()


class Window:
    def __init__(self, title: str, size: tuple[int, int]) -> None:
        self._title, self._size, self._wanted = title, size, True
        self._handle: pygame.Window | None = None
        _windows.add(self)

    def _opened(self) -> pygame.Window:
        _start_display()
        if self._handle is None:
            (width, height), screen = self._size, pygame.display.get_desktop_sizes()[0]
            shrink = min(1, screen[0] / width, screen[1] / height)
            size = round(width * shrink), round(height * shrink)
            self._handle = pygame.Window(self._title, size, resizable=True, allow_high_dpi=True)
            self._handle.minimum_size = _SMALLEST
            pygame.register_quit(_release_all)
        return self._handle

    def is_wanted(self) -> bool:
        """Whether nobody has closed the window. Key presses are left for whoever reads them."""
        if self._wanted:
            self._opened()
            for event in pygame.event.get((pygame.WINDOWCLOSE, pygame.MOUSEMOTION)):
                for window in _windows if event.type == pygame.WINDOWCLOSE else ():
                    if window._handle is event.window:
                        window.close()
        return self._wanted

    def surface(self) -> pygame.Surface:
        return self._opened().get_surface()

    def flip(self) -> None:
        self._opened().flip()

    def release(self) -> None:
        if self._handle is not None:
            self._handle.destroy()
            self._handle = None

    def close(self) -> None:
        self._wanted = False
        self.release()

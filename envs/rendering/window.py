"""A window that shares pygame with other envs: it never starts or stops more than it must."""

import os
from typing import ClassVar

import pygame

_HOUSEKEEPING = (pygame.WINDOWCLOSE, pygame.MOUSEMOTION)
_SMALLEST = (320, 240)


class Window:
    _closed_by_user: ClassVar[set[int]] = set()

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        self._title, self._size = title, size
        self._window: pygame.Window | None = None
        self._open()

    def _open(self) -> None:
        # Otherwise SDL turns SIGTERM into an event, and the program ignores `kill`.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        pygame.display.init()
        screen = pygame.display.get_desktop_sizes()[0]
        shrink = min(
            1, *(0.95 * room / side for room, side in zip(screen, self._size, strict=True))
        )
        size = [round(side * shrink) for side in self._size]
        self._window = pygame.Window(self._title, size, resizable=True, allow_high_dpi=True)
        self._window.minimum_size = _SMALLEST

    @property
    def is_visible(self) -> bool:
        """False where SDL found no screen, and was not told to do without one."""
        hidden = pygame.display.get_driver() in ("dummy", "offscreen")
        return not hidden or "SDL_VIDEODRIVER" in os.environ

    def is_wanted(self) -> bool:
        """Whether nobody has closed the window. Key presses are left for whoever reads them."""
        if self._window is None:
            return False
        for event in pygame.event.get(_HOUSEKEEPING):
            if event.type == pygame.WINDOWCLOSE and event.window is not None:
                self._closed_by_user.add(event.window.id)
        if self._window.id in self._closed_by_user:
            self.close()
        return self._window is not None

    def surface(self) -> pygame.Surface:
        assert self._window is not None
        return self._window.get_surface()

    def flip(self) -> None:
        assert self._window is not None
        self._window.flip()

    def close(self) -> None:
        if self._window is not None:
            self._closed_by_user.discard(self._window.id)
            self._window.destroy()
            self._window = None

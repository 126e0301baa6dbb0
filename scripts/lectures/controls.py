"""What the keys do in a lecture. Nothing here draws."""

from itertools import islice

from .slide import Slide
from .topics import Lecture


class LectureControls:
    """The slide that is shown, which key presses and the clock change. It starts paused.

    Slides are made only as they are needed, and are kept so that a teacher can go back.

    Args:
        lecture: the lecture.
        episode: the number of the first episode.
        speed: slides a second, while it plays by itself.
        reveal: whether the true state is shown at first.
    """

    def __init__(
        self, lecture: Lecture, episode: int = 0, speed: float = 1, reveal: bool = True
    ) -> None:
        self.lecture = lecture
        self.speed = speed
        self.reveal = reveal
        self.quit = False
        self.paused = True
        self._waited = 0.0
        self._begin(episode)

    @property
    def slide(self) -> Slide:
        """The slide to draw."""
        return self._slides[self.index]

    @property
    def is_last(self) -> bool:
        """Whether no slide follows this one."""
        return self.index == len(self._slides) - 1

    def press(self, key: str) -> None:
        """Act on `key`, which is a character, or pygame's name for a key that types none."""
        match key:
            # A presenter's remote control sends Page Down and Page Up.
            case "right" | "down" | "page down" | "return" | "enter" | ".":
                self._pause_at(self.index + 1)
            case "left" | "up" | "page up" | "backspace" | ",":
                self._pause_at(self.index - 1)
            case "home" | "r":
                self._pause_at(0)
            case "end":
                self._slides += self._coming
                self._pause_at(len(self._slides) - 1)
            case "space":
                self.paused = not self.paused or self.is_last
            case "n" if self.lecture.has_episodes:
                self._begin(self.episode + 1)
            case "h":
                self.reveal = not self.reveal
            case "q" | "escape":
                self.quit = True

    def tick(self, seconds: float) -> bool:
        """Let `seconds` pass, and return whether there is anything new to draw."""
        self._waited = 0.0 if self.paused else self._waited + seconds
        if self._waited < 1 / self.speed:
            return False
        self._pause_at(self.index + 1)
        self.paused = self.is_last
        return True

    def key_help(self) -> tuple[dict[str, str], str]:
        """Return the meaning of each key that is worth listing now, and a few words of status."""
        keys = {"→": "next", "←": "back", "Space": "play" if self.paused else "pause"}
        keys |= {"Home": "first", "End": "last"}
        status = f"slide {self.index + 1}{', the last' * self.is_last}"
        if self.lecture.has_episodes:
            keys |= {"N": "next episode", "H": "hide state" if self.reveal else "show state"}
            status = f"episode {self.episode}, {status}"
        return keys | {"Q": "quit"}, status

    def _begin(self, episode: int) -> None:
        self.episode = episode
        self._coming = self.lecture.slides(episode)
        self._slides: list[Slide] = []
        self._pause_at(0)

    def _pause_at(self, index: int) -> None:
        # One more slide is made than is shown, to know whether this is the last.
        self._slides += islice(self._coming, max(index + 2 - len(self._slides), 0))
        self.index = min(max(index, 0), len(self._slides) - 1)
        self.paused = True
        self._waited = 0.0

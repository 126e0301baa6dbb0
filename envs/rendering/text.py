"""The `ansi` mode: a scene as text."""

from collections.abc import Iterable

from rich.cells import cell_len, set_cell_size

from .picture import Scene, WorldPicture
from .style import number, percent

_BAR_LENGTH, _LONGEST_NAME = 30, 32


def as_text(picture: WorldPicture, scene: Scene) -> str:
    total = number(scene.total, 4)
    lines = [f"step {scene.step}: {picture.caption(scene)}; return {total}", *picture.text(scene)]
    # A name from a file must not be able to send the terminal an escape code.
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return "".join(f"{line.rstrip()}\n" for line in printable).replace("\N{MINUS SIGN}", "-")


def bar_lines(rows: Iterable[tuple[str, float, str]]) -> list[str]:
    """A line for each name, probability and remark."""
    listed = list(rows)
    width = min(max(cell_len(name) for name, _, _ in listed), _LONGEST_NAME)
    return [
        f"{set_cell_size(name, width)} |{'#' * round(share * _BAR_LENGTH):{_BAR_LENGTH}}| "
        f"{percent(share):>4} {remark}"
        for name, share, remark in listed
    ]


def remarks(**holds: bool) -> str:
    """Such as "<- true, reading"."""
    words = [word for word, applies in holds.items() if applies]
    return f"<- {', '.join(words)}" if words else ""


def span_around(centre: int, length: int, count: int) -> range:
    """At most `length` consecutive places out of `count`, as centred as the ends allow."""
    first = min(max(centre - length // 2, 0), max(count - length, 0))
    return range(first, min(first + length, count))

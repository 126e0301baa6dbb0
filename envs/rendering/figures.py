"""The little figures that stand for the true state."""

from typing import TYPE_CHECKING

from .style import INK, PAPER, TRUTH, WALL, Box

if TYPE_CHECKING:
    from .canvas import Canvas


def draw_robot(canvas: "Canvas", x: float, y: float, size: float) -> None:
    """A robot `size` tall, centred on a point. Too small for a face, it is a dot."""
    if size < 16:
        canvas.mark("dot", x, y, max(size, 8), TRUTH, halo=1.2)
        return

    def part(left: float, top: float, width: float, height: float) -> Box:
        return Box(x + left * size, y + top * size, width * size, height * size)

    body = part(-0.4, -0.25, 0.8, 0.6)
    canvas.fill(body.shrunk(-1.2), PAPER, 0.18 * size)
    canvas.fill(part(-0.025, -0.42, 0.05, 0.2), WALL)
    canvas.mark("dot", x, y - 0.43 * size, 0.14 * size, TRUTH, halo=0.8)
    canvas.fill(body, TRUTH, 0.16 * size)
    for side in (-1, 1):
        canvas.mark("dot", x + side * 0.22 * size, y + 0.38 * size, 0.24 * size, WALL, halo=0.8)
        canvas.mark("dot", x + side * 0.17 * size, y, 0.23 * size, PAPER)
        canvas.mark("dot", x + side * 0.17 * size, y, 0.11 * size, INK)

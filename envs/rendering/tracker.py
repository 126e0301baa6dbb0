"""The temperature over time, with the readings, the agent's guesses, its belief and particles."""

from typing import TYPE_CHECKING

import numpy as np

from ...models.arrays import Array, Floats
from ..world import World
from .charts import Timeline, some_particles
from .picture import Scene, WorldPicture
from .style import GUESS, INK, PARTICLE, SMALL, TRUTH, Box, Key, number
from .text import bar_lines, remarks, span_around

if TYPE_CHECKING:
    from .canvas import Canvas

_TEXT_ROWS = 21


class Tracker(WorldPicture):
    title = "Temperature tracker"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._names = [f"{number(degrees, 10)}°" for degrees in world.layout["temperatures"]]

    def summarise(self, states: Array, weights: Floats) -> Floats:
        return np.bincount(states, weights, len(self._names)).astype(float)

    def legend(self, scene: Scene) -> list[Key]:
        keys = [Key("dot", TRUTH, "true")] * scene.reveal
        keys += [Key("ring", INK, "reading"), Key("frame", GUESS, "guess"), scene.belief_key()]
        return keys + [Key("dot", PARTICLE, "particles")] * (scene.insight.particles is not None)

    def draw(self, canvas: "Canvas", box: Box, scene: Scene) -> None:
        margin = max(canvas.measure(self._names[end], SMALL) for end in (0, -1)) + 10
        plot, side = box.inset(left=margin, top=2, bottom=20).cut_right(0.22 * box.width, gap=8)
        chart = Timeline(canvas, plot, scene, len(self._names))
        chart.draw_heat(chart.trail)
        chart.draw_row_names(self._names.__getitem__, margin)
        chart.draw_step_axis("day")
        chart.draw_frames(chart.actions, GUESS)
        if scene.reveal:
            chart.draw_truth([moment.state for moment in chart.moments])
        chart.draw_readings([moment.observation for moment in chart.moments])
        chart.draw_now(side, scene.trail[-1], some_particles(scene))

    def text(self, scene: Scene) -> list[str]:
        now = scene.now
        return bar_lines(
            (
                self._names[row],
                scene.trail[-1][row],
                remarks(true=row == now.state, reading=row == now.observation),
            )
            for row in reversed(span_around(now.state, _TEXT_ROWS, len(self._names)))
        )

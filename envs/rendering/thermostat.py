"""The thermostat: the temperature and the window over time, with both sensors and each action."""

from typing import TYPE_CHECKING

import numpy as np

from ..world import World
from .charts import Timeline, some_particles
from .picture import Scene
from .style import BELIEF, CHOICE, INK, MUTED, PARTICLE, SMALL, TRUTH, Box, Key, percent
from .text import bar_lines, remarks
from .variables import Variables

if TYPE_CHECKING:
    from .canvas import Canvas

_MARGIN, _ROW = 56, 15
_ACTION_MARKS = {"heat": ("up", TRUTH), "cool": ("down", BELIEF), "read": ("diamond", INK)}


class Thermostat(Variables):
    title = "Thermostat"

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._names = self.model.states["temperature"]
        self._comfortable = [self._names.index(str(each)) for each in world.layout["comfortable"]]

    def _rows(self, observation: int) -> list[int | None]:
        """The row of the sensor's reading and that of the thermometer's; None for silence."""
        readings = self.readings(observation).values()
        return [self._names.index(each) if each in self._names else None for each in readings]

    def name_observation(self, observation: int) -> str:
        cheap, exact = self._rows(observation)
        if exact is not None:
            return f"{self._names[exact]}° exactly"
        return "nothing" if cheap is None else f"{self._names[cheap]}°"

    def legend(self, scene: Scene) -> list[Key]:
        keys = [Key("dot", TRUTH, "true")] * scene.reveal
        keys += [Key("ring", INK, "sensor"), Key("diamond", INK, "exact"), scene.belief_key()]
        keys += [Key("dot", PARTICLE, "particles")] * (scene.insight.particles is not None)
        keys += [Key(*_ACTION_MARKS[name], name) for name in ("heat", "cool")]
        return [*keys, Key("dash", CHOICE, "comfort")]

    def draw(self, canvas: "Canvas", box: Box, scene: Scene) -> None:
        lanes, side = box.inset(left=_MARGIN, bottom=20).cut_right(0.19 * box.width, gap=8)
        lanes, actions = lanes.cut_bottom(_ROW, gap=3)
        room, window = lanes.cut_bottom(_ROW, gap=6)
        self._draw_temperature(canvas, Timeline(canvas, room, scene, len(self._names)), side, scene)
        self._draw_window(canvas, Timeline(canvas, window, scene, 1), side, scene)
        chart = Timeline(canvas, actions, scene, 1)
        chart.draw_row_names(lambda _: "action", _MARGIN - 6)
        chart.draw_step_axis()
        for x, action in zip(chart.xs.tolist(), chart.actions, strict=True):
            if action is not None:
                shape, colour = _ACTION_MARKS.get(self.action_names[action], ("dot", MUTED))
                canvas.mark(shape, x, actions.centre[1], 4 if shape == "dot" else 10, colour)

    def _draw_temperature(self, canvas: "Canvas", chart: Timeline, side: Box, scene: Scene) -> None:
        chart.draw_heat([marginals["temperature"] for marginals in chart.trail])
        chart.draw_row_names(lambda row: f"{self._names[row]}°", _MARGIN)
        for y in chart.y([min(self._comfortable) - 0.5, max(self._comfortable) + 0.5]):
            canvas.fill(Box(chart.box.x, y - 0.75, chart.box.width, 1.5), CHOICE)
        cheap, exact = zip(*(self._rows(each.observation) for each in chart.moments), strict=True)
        chart.draw_readings(exact, "diamond", 1.3)
        if scene.reveal:
            chart.draw_truth(self.model.decode([m.state for m in chart.moments])["temperature"])
        chart.draw_readings(cheap)
        states, *scatter = some_particles(scene)
        rows = self.model.decode(states)["temperature"]
        chart.draw_now(side, scene.trail[-1]["temperature"], (rows, scatter[0], scatter[1]))

    def _draw_window(self, canvas: "Canvas", chart: Timeline, side: Box, scene: Scene) -> None:
        """One row, for "open"."""
        chart.draw_heat([marginals["window"][1:] for marginals in chart.trail])
        chart.draw_row_names(lambda _: "window", _MARGIN - 6)
        if scene.reveal:
            is_open = self.model.decode([moment.state for moment in chart.moments])["window"]
            chart.draw_truth(np.where(is_open, 0, np.nan), joined=False)
        words = f"{percent(scene.trail[-1]['window'][1])} open"
        canvas.text(words, side.x, chart.box.centre[1], SMALL, room=side.width)

    def text(self, scene: Scene) -> list[str]:
        truth, belief = self.model.decode(scene.now.state), scene.trail[-1]
        cheap, exact = self._rows(scene.now.observation)
        rows = [
            (
                f"{name}°",
                belief["temperature"][row],
                remarks(
                    true=row == truth["temperature"], sensor=row == cheap, thermometer=row == exact
                ),
            )
            for row, name in enumerate(self._names)
        ]
        window = "window open", belief["window"][1], remarks(true=bool(truth["window"]))
        return bar_lines([*reversed(rows), window])

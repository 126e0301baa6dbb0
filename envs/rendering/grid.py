"""The grid, with its belief as a heat map and its policy as arrows.

A grid too large to read is shown twice: whole, and close up around the walker.
"""

import math
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any
from warnings import catch_warnings

import numpy as np

from ...models.numerics.arrays import Array, Floats, Ints
from ...models.solvers.mdp.solve import solve_mdp
from ...models.tabular.base import TabularModel
from ...models.tabular.mdp import MDP
from ..world import World
from .charts import sample_particles
from .picture import Scene, WorldPicture
from .robot import draw_robot
from .style import (
    BACKGROUND,
    BAD_EXIT,
    DIVIDER,
    FAINT_TEXT,
    FOREGROUND,
    GOOD_EXIT,
    PARTICLE,
    SMALL_SIZE,
    TRUE_STATE,
    WALL,
    LegendEntry,
    Rect,
    belief_colour,
    belief_colours,
    percent,
    text_colour_on,
)
from .text import span_around

if TYPE_CHECKING:
    from .canvas import Canvas

# If its cells would be smaller than this, in points, a grid is shown as an overview and a close-up.
_MIN_CELL_SIZE = 14
# The side of the close-up, in cells.
_CLOSE_UP_CELLS = 9
# The overview has at most this many pixels a side, each of which pools a block of cells.
_OVERVIEW_PIXELS = 250
# The overview shows the walker's path over this many of the latest steps.
_PATH_STEPS = 200
# A larger grid is not solved just for its arrows, since that would delay the first frame.
_MAX_SOLVED_STATES = 100_000
# The overview marks at most this many exits, spread evenly among them all.
_MAX_DRAWN_EXITS = 40
# Among more cells than this, every probability may be small, so shades follow the largest.
_MAX_ABSOLUTELY_SHADED = 30
# The label and the colour of each kind of exit.
_EXIT_STYLES = {"+": ("+1", GOOD_EXIT), "-": ("\N{MINUS SIGN}1", BAD_EXIT)}
# The (x, y) direction of each bit of a foggy observation: north, east, south and west.
_SIDE_OFFSETS = ((0, -1), (1, 0), (0, 1), (-1, 0))


class GridPicture(WorldPicture):
    """The slippery grid, in clear air or in fog.

    Args:
        world: a world whose layout has the map's "cells".
    """

    model: TabularModel

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._cells = cells = world.layout["cells"]
        self._foggy = not isinstance(self.model, MDP)
        self.title = "Slippery grid in fog" if self._foggy else "Slippery grid"
        self.is_compact = cells.shape[1] <= min(1.5 * len(cells), 20)
        self._rows, self._columns = np.nonzero(cells != "#")
        self._states = np.full(cells.shape, -1)
        self._states[self._rows, self._columns] = np.arange(len(self._rows))

    def name_state(self, state: int) -> str:
        return f"({self._columns[state] + 1},{len(self._cells) - self._rows[state]})"

    def name_observation(self, observation: int) -> str:
        if not self._foggy:
            return self.name_state(observation)
        sides = [side for bit, side in enumerate("NESW") if observation >> bit & 1]
        return f"wall{'s' * (len(sides) > 1)} {' '.join(sides)}" if sides else "no wall"

    def _belief(self, scene: Scene) -> Floats:
        return scene.state_probabilities(len(self._rows))

    @cached_property
    def _mdp_policy(self) -> Ints | None:
        """The optimal policy, for when no agent gives one. None if it is slow or does not exist."""
        if self.model.n_states <= _MAX_SOLVED_STATES:
            # Values that round-off keeps from the tolerance still give good arrows.
            with suppress(ValueError), catch_warnings(action="ignore", category=RuntimeWarning):
                return solve_mdp(self.model).policy
        return None

    def _policy(self, scene: Scene) -> Ints | None:
        if not scene.shows_policy:
            return None
        return self._mdp_policy if scene.insight.policy is None else scene.insight.policy

    def legend(self, scene: Scene) -> list[LegendEntry]:
        keys = [LegendEntry("dot", TRUE_STATE, "walker")] * scene.reveal
        if self._foggy:
            relative = ", against its peak" * (len(self._rows) > _MAX_ABSOLUTELY_SHADED)
            keys += [LegendEntry("dash", FOREGROUND, "sensed wall")] * scene.reveal
            keys += [scene.belief_legend(detail=relative)]
            keys += [LegendEntry("dot", PARTICLE, "particles")] * scene.has_particles
        return keys + [LegendEntry("north", FAINT_TEXT, "MDP policy")] * (
            self._policy(scene) is not None
        )

    def draw(self, canvas: "Canvas", rect: Rect, scene: Scene) -> None:
        height, width = self._cells.shape
        belief = self._belief(scene)
        if min(rect.width / width, rect.height / height) >= _MIN_CELL_SIZE:
            self._draw_cells(canvas, rect, range(height), range(width), belief, scene)
            return
        focus = scene.now.state if scene.reveal else int(belief.argmax())
        rows = span_around(self._rows[focus], _CLOSE_UP_CELLS, height)
        columns = span_around(self._columns[focus], _CLOSE_UP_CELLS, width)
        whole, close = rect.inset(top=18).cut_right(0.46 * rect.width, gap=12)
        for part, words in (
            (whole, f"{width:,} \N{MULTIPLICATION SIGN} {height:,} cells"),
            (close, f"around {self.name_state(focus)}"),
        ):
            canvas.text(
                words,
                part.centre[0],
                rect.y + 6,
                SMALL_SIZE,
                FAINT_TEXT,
                align=0.5,
                max_width=part.width,
            )
        self._draw_overview(
            canvas, whole.shrunk(6).fit(width, height), rows, columns, belief, scene
        )
        self._draw_cells(canvas, close, rows, columns, belief, scene)

    def _draw_cells(
        self,
        canvas: "Canvas",
        rect: Rect,
        rows: range,
        columns: range,
        belief: Floats,
        scene: Scene,
    ) -> None:
        """Draw some `rows` and `columns` of the grid, cell by cell, in `rect` of `canvas`.

        The cells are shaded by the (S,) `belief`, and `scene` gives the particles and the walker.
        """
        board = rect.fit(len(columns), len(rows))
        side = board.width / len(columns)
        policy = self._policy(scene)
        top = 1.0 if len(belief) <= _MAX_ABSOLUTELY_SHADED else float(belief.max())

        def place(row: int, column: int) -> Rect:
            return board.cell(column - columns.start, row - rows.start, len(columns), len(rows))

        for row in rows:
            for column in columns:
                cell = place(row, column).shrunk(min(0.03 * side, 2))
                state = self._states[row, column]
                kind = self._cells[row, column]
                occupied = scene.reveal and state == scene.now.state
                if kind == "#":
                    canvas.fill(cell, WALL, _corner_radius(side))
                elif kind in _EXIT_STYLES:
                    draw_exit(canvas, cell, kind, float(belief[state]), occupied)
                else:
                    arrow = None if policy is None or occupied else self.action_names[policy[state]]
                    probability = float(belief[state])
                    _draw_floor(canvas, cell, probability / top, probability * self._foggy, arrow)
        for state, across, down in zip(*sample_particles(scene), strict=True):
            row, column = int(self._rows[state]), int(self._columns[state])
            if row in rows and column in columns:
                cell = place(row, column).shrunk(0.1 * side).inset(top=0.16 * side)
                x, y = cell.x + across * cell.width, cell.y + down * cell.height
                canvas.mark("dot", x, y, 2.6, PARTICLE)
        if scene.reveal:
            state = scene.now.state
            self._draw_walker(canvas, place(self._rows[state], self._columns[state]), scene)

    def _draw_walker(self, canvas: "Canvas", cell: Rect, scene: Scene) -> None:
        """Draw the walker in its cell and, in fog, a bar on each side where it senses a wall."""
        x, y = cell.centre
        side = cell.width
        draw_robot(canvas, x, y + 0.06 * side, (0.5 if side > 44 else 0.66) * side)
        for bit, (across, down) in enumerate(_SIDE_OFFSETS if self._foggy else ()):
            if scene.now.observation >> bit & 1:
                width, height = (0.055 * side if end else 0.5 * side for end in (across, down))
                left, top = x + across * side / 2 - width / 2, y + down * side / 2 - height / 2
                bumper = Rect(left, top, width, height)
                canvas.fill(bumper.shrunk(-1), BACKGROUND, side)
                canvas.fill(bumper, FOREGROUND, side)

    @cached_property
    def _overview(self) -> tuple[Ints, Array]:
        """Each state's pixel in the overview, and each pixel's brightness, which walls lower."""
        block = math.ceil(max(self._cells.shape) / _OVERVIEW_PIXELS)
        height, width = (math.ceil(side / block) for side in self._cells.shape)
        pixels = self._rows // block * width + self._columns // block
        rows, columns = np.indices(self._cells.shape, sparse=True)
        cells = np.bincount((rows // block * width + columns // block).ravel())
        open_share = np.bincount(pixels, minlength=len(cells)) / cells
        return pixels, (0.3 + 0.7 * open_share).reshape(height, width, 1).astype(np.float32)

    @cached_property
    def _exits(self) -> Ints:
        exits = np.flatnonzero(self.model.terminal)
        return exits[:: math.ceil(len(exits) / _MAX_DRAWN_EXITS) or 1]

    def _draw_overview(
        self,
        canvas: "Canvas",
        rect: Rect,
        rows: range,
        columns: range,
        belief: Floats,
        scene: Scene,
    ) -> None:
        """Draw the whole grid in `rect` of `canvas`, as an image of the (S,) `belief`.

        A frame marks the `rows` and `columns` of the close-up, and `scene` gives the walker's path.
        """
        height, width = self._cells.shape
        pixels, brightness = self._overview
        likely = np.flatnonzero(belief > 1e-4 * belief.max())
        mass = np.bincount(pixels[likely], belief[likely], brightness.size).reshape(
            brightness.shape[:2]
        )
        canvas.fill(rect.shrunk(-1), DIVIDER)
        canvas.image(rect, belief_colours(mass / mass.max()) * brightness)

        def place(row: Any, column: Any) -> tuple[Any, Any]:
            return rect.x + rect.width * column / width, rect.y + rect.height * row / height

        for state in self._exits:
            row, column = self._rows[state], self._columns[state]
            x, y = place(row + 0.5, column + 0.5)
            draw_exit(canvas, Rect(x - 8, y - 8, 16, 16), self._cells[row, column])
        corners = [[rows.start, rows.stop][i] for i in (0, 0, 1, 1, 0)]
        sides = [[columns.start, columns.stop][i] for i in (0, 1, 1, 0, 0)]
        canvas.line(*place(np.array(corners), np.array(sides)), FOREGROUND)
        if scene.reveal:
            path = [record.state for record in scene.history[-_PATH_STEPS:]]
            xs, ys = place(self._rows[path] + 0.5, self._columns[path] + 0.5)
            canvas.line(xs, ys, TRUE_STATE, 1.5)
            draw_robot(canvas, xs[-1], ys[-1], 8)

    def text(self, scene: Scene) -> list[str]:
        belief = self._belief(scene)
        policy = self._policy(scene)
        here = scene.now.state

        def cell(row: int, column: int) -> str:
            state = self._states[row, column]
            kind = self._cells[row, column]
            if kind == "#":
                return "#######"
            if kind in _EXIT_STYLES:
                words = f"{kind}1"
            else:
                probability = percent(belief[state]) if self._foggy else ""
                words = ("." if policy is None else "^>v<"[policy[state]]) + probability
            return f"[{words:^5}]" if state == here else f" {words:^5} "

        rows = span_around(self._rows[here], 15, self._cells.shape[0])
        columns = span_around(self._columns[here], 11, self._cells.shape[1])
        return ["".join(cell(row, column) for column in columns) for row in rows]


def _corner_radius(side: float) -> float:
    return 0.06 * side if side > 30 else 0


def draw_exit(
    canvas: "Canvas", cell: Rect, kind: str, probability: float = 0, occupied: bool = False
) -> None:
    """Draw an exit of this `kind`, "+" or "-", in `cell` of `canvas`.

    Its `probability` shows as a rim. If it is `occupied`, the label moves aside for the walker.
    """
    label, colour = _EXIT_STYLES[kind]
    canvas.fill(
        cell, belief_colour(probability) if probability else colour, _corner_radius(cell.width)
    )
    if probability:
        canvas.fill(cell.shrunk(0.05 * cell.width), colour, 0.4 * _corner_radius(cell.width))
    if occupied:
        cell = cell.shrunk(0.02 * cell.width).cell(0, 0, 2.6, 3)
    size = min(0.55 * cell.width, max(0.28 * cell.width, 13))
    canvas.text(label, *cell.centre, size, align=0.5, bold=True)


def _draw_floor(
    canvas: "Canvas", cell: Rect, strength: float, probability: float, arrow: str | None
) -> None:
    """Draw an open cell.

    Args:
        canvas: what to draw on.
        cell: the cell's area.
        strength: its shade in the heat map, from 0 to 1.
        probability: the belief that is written in its corner, if the cell is large enough.
        arrow: the direction of the policy's action, or None for no arrow.
    """
    canvas.fill(cell, belief_colour(strength), _corner_radius(cell.width))
    text_colour = text_colour_on(strength)
    is_large = cell.width > 42
    if arrow:
        size = (0.3 if is_large else 0.5) * cell.width
        canvas.mark(
            arrow, *cell.centre, size, FAINT_TEXT if text_colour == FOREGROUND else text_colour
        )
    if is_large and probability >= 0.005:
        size = min(0.19 * cell.width, 13)
        canvas.text(
            percent(probability), cell.x + 0.35 * size, cell.y + 0.8 * size, size, text_colour
        )

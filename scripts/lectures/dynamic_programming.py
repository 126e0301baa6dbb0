"""Value iteration sweep by sweep, and policy iteration round by round, on the slippery grid.

The values are those of `solve_mdp`. They are V, which counts the reward of each cell that is
entered. Textbooks that pay for the cell that one is in print U(s) = R(s) + discount * V(s), so a
cell shows both.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...envs.rendering.canvas import Canvas
from ...envs.rendering.grid import draw_exit
from ...envs.rendering.style import (
    BAD_EXIT,
    CHOSEN_ACTION,
    FAINT_TEXT,
    FOREGROUND,
    GOOD_EXIT,
    GUESS,
    PLOT_BACKGROUND,
    WALL,
    Colour,
    Rect,
    number,
)
from ...envs.world import World
from ...models.discrete import tables_of
from ...models.numerics.arrays import Bools, Floats, Ints
from ...models.solvers.mdp.process import Process
from ...models.solvers.mdp.solve import solve_process
from .slide import LABEL_SIZE, TEXT_SIZE, Slide, typeset, write_number

# The most (columns, rows) in whose cells a value can still be read.
MAX_GRID = (12, 9)
# Value iteration ends here if its values are not yet the optimal ones.
_MAX_SHOWN_SWEEPS = 1000
# The solver's tolerance, which is far below the three decimals that are shown.
_TOLERANCE = 1e-9
# A cell of at least this side, in points, has room for the textbook's U below its V.
_MIN_SIDE_FOR_U = 90
# The width of the worked example beside the grid, in points.
_EXAMPLE_WIDTH = 330
# The Greek letter for the discount.
_GAMMA = "\N{GREEK SMALL LETTER GAMMA}"


@dataclass(frozen=True, eq=False)
class GridSlide(Slide):
    """The values and the policy on the grid, beside the action values of one cell.

    Attributes:
        world: the grid.
        values: (S,), or None before any has been computed.
        policy: (S,) actions, with -1 where there is no arrow to draw.
        action_values: (S, A), from which the policy was just chosen; None if it was not.
        focus: the state whose action values are listed.
        changed: (S,), true where the policy has just changed.
    """

    world: World
    values: Floats | None
    policy: Ints
    action_values: Floats | None = None
    focus: int = 0
    changed: Bools | None = None

    @property
    def textbook_values(self) -> Floats:
        """(S,): U = R + discount * V, which holds in every cell but the exits."""
        assert self.values is not None
        discount = tables_of(self.world.model).discount
        return np.asarray(self.world.layout["step_reward"] + discount * self.values)

    def draw(self, canvas: Canvas, rect: Rect, reveal: bool) -> None:
        cells = self.world.layout["cells"]
        height, width = cells.shape
        left, side = rect.cut_right(_EXAMPLE_WIDTH, gap=24)
        board = left.fit(width, height)
        states = np.cumsum(cells != "#").reshape(cells.shape) - 1
        for (row, column), kind in np.ndenumerate(cells):
            cell = board.cell(column, row, width, height).shrunk(2)
            if kind == "#":
                canvas.fill(cell, WALL, 0.06 * cell.width)
            elif kind in "+-":
                draw_exit(canvas, cell, kind)
            else:
                self._draw_cell(canvas, cell, int(states[row, column]))
        if self.action_values is not None:
            self._draw_action_values(canvas, side, self.action_values[self.focus])
        self._write_notes(canvas, side, shows_u=cell.width >= _MIN_SIDE_FOR_U)

    def _draw_cell(self, canvas: Canvas, cell: Rect, state: int) -> None:
        """Draw the arrow and the value of `state` in its `cell` of `canvas`."""
        side = cell.width
        (x, y) = cell.centre
        value = 0.0 if self.values is None else float(self.values[state])
        canvas.fill(cell, _shade(value), 0.06 * side)
        if self.action_values is not None and state == self.focus:
            canvas.outline(cell, GUESS, max(0.035 * side, 2))
        if (action := self.policy[state]) >= 0:
            is_new = self.changed is not None and self.changed[state]
            size, colour = (0.34, CHOSEN_ACTION) if is_new else (0.25, FAINT_TEXT)
            arrow = self.world.model.action_names[action]
            canvas.mark(arrow, x, y - 0.25 * side, size * side, colour)
        if self.values is None:
            return
        shows_u = side >= _MIN_SIDE_FOR_U
        size, y = (0.21 * side, y + 0.07 * side) if shows_u else (0.28 * side, y + 0.18 * side)
        write_number(canvas, value, Rect(cell.x + 1, y, side - 2, 0), size, bold=True)
        if shows_u:
            text = "U " + typeset(f"{self.textbook_values[state]:z.3f}")
            canvas.text(text, x, y + 0.26 * side, 0.125 * side, FAINT_TEXT, align=0.5)

    def _draw_action_values(self, canvas: Canvas, rect: Rect, values: Floats) -> None:
        """List the (A,) action `values` of the outlined cell at the top of `rect` on `canvas`."""
        model = tables_of(self.world.model)
        canvas.mark("frame", rect.x + 9, rect.y + 14, 18, GUESS)
        heading = f"Action values in {model.state_names[self.focus]}"
        canvas.text(heading, rect.x + 26, rect.y + 14, TEXT_SIZE + 2, bold=True)
        formula = f"Q = \N{N-ARY SUMMATION} P(s' | s, a) [r + {_GAMMA} V(s')]"
        canvas.text(formula, rect.x, rect.y + 48, TEXT_SIZE, max_width=rect.width)
        for action, name in enumerate(model.action_names):
            is_chosen = action == self.policy[self.focus]
            y = rect.y + 92 + 36 * action
            colour = CHOSEN_ACTION if is_chosen else FOREGROUND
            canvas.mark(name, rect.x + 12, y, 22, colour)
            canvas.text(name, rect.x + 36, y, TEXT_SIZE + 4, colour, bold=is_chosen)
            value = typeset(f"{values[action]:z.3f}")
            canvas.text(value, rect.x + 220, y, TEXT_SIZE + 4, colour, align=1, bold=is_chosen)
            if is_chosen:
                canvas.text("best", rect.x + 236, y, TEXT_SIZE, colour)

    def _write_notes(self, canvas: Canvas, rect: Rect, shows_u: bool) -> None:
        """Say what the numbers are at the bottom of `rect` on `canvas`, with U if it `shows_u`."""
        discount = number(tables_of(self.world.model).discount, 6)
        step_reward = number(self.world.layout["step_reward"], 6)
        notes = [
            f"Discount {_GAMMA} = {discount}. A step pays r = {step_reward},",
            "but one into an exit pays +1 or \N{MINUS SIGN}1.",
            "The large number is the value V.",
        ]
        if shows_u:
            notes += [
                f"U = r + {_GAMMA} V is the value in textbooks",
                "that pay for the cell one is in.",
            ]
        for index, note in enumerate(notes, -len(notes)):
            y = rect.bottom + 12 + 23 * index
            canvas.text(note, rect.x, y, LABEL_SIZE + 1, FAINT_TEXT, max_width=rect.width)


def _shade(value: float) -> Colour:
    """Return a cell's colour, which nears that of an exit as its `value` nears +1 or -1."""
    full = np.array(GOOD_EXIT if value > 0 else BAD_EXIT)
    blend = PLOT_BACKGROUND + 0.8 * min(abs(value), 1) * (full - PLOT_BACKGROUND)
    red, green, blue = map(round, blend.tolist())
    return red, green, blue


def value_iteration_slides(world: World) -> Iterator[GridSlide]:
    """Show synchronous value iteration from zero.

    Args:
        world: a slippery grid. In fog, it is solved as if the cell were visible.

    Yields:
        The start and each sweep, until the values are optimal to the three decimals shown.
    """
    process = Process.of(tables_of(world.model))
    optimal = solve_process(process, _TOLERANCE).values.round(3)
    # The values with k steps to go are the k-th sweep's.
    sweeps = solve_process(process, _TOLERANCE, horizon=_MAX_SHOWN_SWEEPS)
    assert sweeps.values_to_go is not None
    assert sweeps.policy_to_go is not None
    start = sweeps.values_to_go[0]
    caption = ("Every value starts at zero.",)
    yield GridSlide("Value iteration: the start", caption, world, start, np.full(len(start), -1))
    for sweep, (before, values) in enumerate(pairwise(sweeps.values_to_go), 1):
        action_values = process.action_values(before)
        all_tie = np.ptp(action_values, axis=1) < _TOLERANCE
        policy = np.where(all_tie, -1, sweeps.policy_to_go[sweep])
        changes = np.abs(values - before)
        is_optimal = np.array_equal(values.round(3), optimal)
        outcome = f"The largest change is {number(changes.max(), 2)}, in the outlined cell."
        if is_optimal:
            outcome += " The values are now optimal, to three decimals."
        elif sweep == _MAX_SHOWN_SWEEPS:
            outcome += " The slides end here, short of the optimum."
        rule = "Every cell takes its best action value, computed from the last sweep's values."
        title = f"Value iteration: sweep {sweep}"
        focus = int(np.where(process.endings, -1, changes).argmax())
        yield GridSlide(title, (rule, outcome), world, values, policy, action_values, focus)
        if is_optimal:
            return


def policy_iteration_slides(world: World) -> Iterator[GridSlide]:
    """Show policy iteration, with exact evaluation.

    Args:
        world: a slippery grid. In fog, it is solved as if the cell were visible.

    Yields:
        The first policy, and then each round's evaluation and improvement, until nothing changes.
    """
    process = Process.of(tables_of(world.model))
    count = solve_process(process, _TOLERANCE, "policy").iterations
    # A run that is cut short returns its latest policy, with the values that the policy earns.
    rounds = [
        solve_process(process, _TOLERANCE, "policy", max_iterations=limit)
        for limit in range(1, count + 1)
    ]
    caption: tuple[str, ...] = (
        "The first policy takes the best immediate reward."
        if process.discount < 1
        else "With no discount, the first policy must be one that reaches an exit.",
    )
    yield GridSlide("Policy iteration: the start", caption, world, None, rounds[0].policy)
    for index, (current, following) in enumerate(pairwise([*rounds, rounds[-1]]), 1):
        title = f"Policy iteration, round {index}"
        values = current.values
        caption = (
            "Each value is the expected return of following these arrows for ever.",
            f"They solve the linear equations V(s) = \N{N-ARY SUMMATION} P(s' | s, arrow) "
            f"[r + {_GAMMA} V(s')].",
        )
        yield GridSlide(f"{title}: evaluate", caption, world, values, current.policy)
        action_values = current.action_values
        changed = (following.policy != current.policy) & ~process.endings
        gains = np.where(process.endings, -np.inf, action_values.max(axis=1) - values)
        # With no gain anywhere, round-off must not choose the cell.
        focus = int(gains.round(6).argmax())
        n_changed = int(changed.sum())
        outcome = (
            f"Changed arrows, drawn large and green: {n_changed}. The outlined cell gains most."
            if n_changed
            else "No arrow changes, so this policy and its values are optimal."
        )
        caption = ("Every cell turns its arrow to the action with the best action value.", outcome)
        policy = following.policy
        yield GridSlide(
            f"{title}: improve", caption, world, values, policy, action_values, focus, changed
        )
        if not n_changed:
            return

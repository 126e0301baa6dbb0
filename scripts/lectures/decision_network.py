"""The noisy robot's dynamic decision network, with the numbers of each step of an episode.

A step has three slides: predict the cell from the last action, update on the reading, and compare
the actions by the expected utility of the next cell. `ExactFilter` computes the distributions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...agents.evaluation.playthrough import Playthrough
from ...envs.rendering.canvas import Canvas
from ...envs.rendering.style import (
    BELIEF,
    CHOSEN_ACTION,
    FAINT_TEXT,
    FOREGROUND,
    PALE_BELIEF,
    PLOT_BACKGROUND,
    WALL,
    Rect,
    belief_colour,
    number,
    text_colour_on,
)
from ...envs.world import World
from ...models.filters.exact import ExactFilter
from ...models.numerics.arrays import Floats
from ...models.tabular.pomdp import POMDP
from .slide import LABEL_SIZE, TEXT_SIZE, Slide, draw_state_names, typeset, write_number

# Each cell of the corridor is a column, and more than this leave no room for their numbers.
MAX_CORRIDOR_CELLS = 7
# The width of the network, of the table's labels, and of its expected utilities, in points.
_NETWORK_WIDTH = 330
_LABELS_WIDTH = 140
_EXPECTATIONS_WIDTH = 84
# The table's rows: the cells' names, four for the belief, the utilities, and one for each action.
_TABLE_ROWS = 8
# The width of a node, in points.
_NODE_SIZE = 62
# Each node's letter, its time relative to the step, its shape, and its centre within the network.
# By convention a chance node is round, a decision is square and a utility is a diamond.
_NODES = {
    "last action": ("A", -1, "square", 88 + 34j),
    "action": ("A", 0, "square", 214 + 34j),
    "last state": ("X", -1, "dot", 34 + 136j),
    "state": ("X", 0, "dot", 160 + 136j),
    "next state": ("X", 1, "dot", 286 + 136j),
    "reading": ("E", 0, "dot", 160 + 240j),
    "utility": ("U", 1, "diamond", 286 + 240j),
}
# Each arc, from parent to child.
_ARCS = (
    ("last action", "state"),
    ("last state", "state"),
    ("state", "reading"),
    ("state", "next state"),
    ("action", "next state"),
    ("next state", "utility"),
)


class TableRow(NamedTuple):
    """One row of the table.

    Attributes:
        label: what the numbers are.
        values: (S,), a number for each cell of the corridor.
        is_probability: whether they are probabilities, and so are shaded.
        expected_utility: that of the action whose prediction this is.
        is_chosen: whether the agent takes that action.
    """

    label: str
    values: Floats
    is_probability: bool = True
    expected_utility: float | None = None
    is_chosen: bool = False


@dataclass(frozen=True, eq=False)
class NetworkSlide(Slide):
    """The network around one step, beside a table of the numbers computed so far.

    Attributes:
        model: the robot's model.
        step: the step's number.
        true_state: the robot's cell.
        known: the values of the nodes that the agent knows, by their keys in `_NODES`.
        active: the keys of the nodes that this slide's computation uses.
        rows: the table.
    """

    model: POMDP
    step: int
    true_state: int
    known: dict[str, str]
    active: tuple[str, ...]
    rows: tuple[TableRow, ...]

    def draw(self, canvas: Canvas, rect: Rect, reveal: bool) -> None:
        network, table = rect.cut_right(rect.width - _NETWORK_WIDTH - 14)
        self._draw_network(canvas, network)
        self._write_tables(canvas, network)
        numbers = table.inset(left=_LABELS_WIDTH, right=_EXPECTATIONS_WIDTH)
        heading = numbers.cell(0, 0, 1, _TABLE_ROWS)
        true_state = self.true_state if reveal else None
        draw_state_names(canvas, heading, table.x, self.model.state_names, true_state)
        for index, row in enumerate(self.rows, 1):
            _draw_row(canvas, numbers.cell(0, index, 1, _TABLE_ROWS), row)

    def _draw_network(self, canvas: Canvas, rect: Rect) -> None:
        """Draw the nodes and arcs at the top of `rect` on `canvas`. Step 0 has no earlier nodes."""
        nodes = {key: node for key, node in _NODES.items() if self.step + node[1] >= 0}
        centres = {key: complex(rect.x, rect.y) + node[3] for key, node in nodes.items()}
        for parent, child in _ARCS:
            if parent in nodes:
                _draw_arc(canvas, centres[parent], centres[child])
        for key, (letter, offset, shape, _) in nodes.items():
            x, y = centres[key].real, centres[key].imag
            size = _NODE_SIZE * {"dot": 1.0, "square": 0.92, "diamond": 1.15}[shape]
            is_active = key in self.active
            canvas.mark(shape, x, y, size, BELIEF if is_active else WALL)
            fill = PALE_BELIEF if is_active else PLOT_BACKGROUND
            canvas.mark(shape, x, y, size - (8 if is_active else 4), fill)
            if key in self.known:
                canvas.text(self.known[key], x, y + 12, LABEL_SIZE + 1, align=0.5, bold=True)
                y -= 10
            time = str(self.step + offset)
            x -= canvas.measure(time, LABEL_SIZE - 2) / 2 - 6
            canvas.text(letter, x, y, TEXT_SIZE + 2, align=1)
            canvas.text(time, x, y + 6, LABEL_SIZE - 2)

    def _write_tables(self, canvas: Canvas, rect: Rect) -> None:
        """Put the conditional probability tables into words at the bottom of `rect` on `canvas`."""
        right = self.model.transitions[1]
        sensor = self.model.observations[0]
        intended = right[0, 1]
        opposite = right[1, 0]
        stay = max(round(1 - intended - opposite, 12), 0)
        notes = (
            "A is the action, X the cell, E the reading",
            "and U the utility of the cell.",
            f"X moves as told with probability {number(intended)},",
            f"stays with {number(stay)}, goes back with {number(opposite)}.",
            f"E is the true cell with {number(sensor[0, 0])},",
            f"and each other cell with {number(sensor[0, 1])}.",
        )
        for index, note in enumerate(notes):
            y = rect.y + 298 + 19 * index + 7 * (index // 2)
            canvas.text(note, rect.x, y, LABEL_SIZE, FAINT_TEXT, max_width=_NETWORK_WIDTH)


def _draw_arc(canvas: Canvas, parent: complex, child: complex) -> None:
    """Draw an arrow on `canvas` between two nodes, whose centres are given as x + iy."""
    direction = (child - parent) / abs(child - parent)
    tip = child - direction * (_NODE_SIZE / 2 + 7)
    left, right = tip - direction * np.array([11 + 6j, 11 - 6j])
    for points in ([parent, tip], [left, tip, right]):
        canvas.line(np.real(points), np.imag(points), WALL, 2)


def _draw_row(canvas: Canvas, rect: Rect, row: TableRow) -> None:
    """Write the numbers of `row` in `rect` of `canvas`, with its label and any expected utility."""
    y = rect.centre[1]
    colour = CHOSEN_ACTION if row.is_chosen else FOREGROUND
    left = rect.x - _LABELS_WIDTH
    room = _LABELS_WIDTH - 6
    canvas.text(row.label, left, y, TEXT_SIZE, colour, bold=row.is_chosen, max_width=room)
    for state, value in enumerate(row.values.tolist()):
        cell = rect.cell(state, 0, len(row.values), 1).inset(1, 4, 1, 4)
        if row.is_probability:
            canvas.fill(cell, belief_colour(value), 4)
        if row.is_probability and value:
            write_number(canvas, value, cell.shrunk(2), TEXT_SIZE, text_colour_on(value))
        else:
            canvas.text(number(value), *cell.centre, TEXT_SIZE, align=0.5, max_width=cell.width)
    last = rect._replace(x=rect.right + 4, width=_EXPECTATIONS_WIDTH - 4)
    if not row.is_probability:
        for word, shift in (("expected", -8), ("utility", 9)):
            canvas.text(word, last.centre[0], y + shift, LABEL_SIZE, FAINT_TEXT, align=0.5)
    if row.expected_utility is not None:
        write_number(canvas, row.expected_utility, last, TEXT_SIZE + 2, colour, bold=True)


def network_slides(world: World, play: Playthrough, episode: int) -> Iterator[NetworkSlide]:
    """Play an episode, and show each of its steps as three slides.

    Args:
        world: a noisy robot's corridor.
        play: the agent in that world. It chooses the actions, whatever the table says.
        episode: the episode's number.

    Yields:
        The slides. The last step has none for a decision.
    """
    model = world.model
    utilities = world.layout["utilities"]
    assert isinstance(model, POMDP)
    tracker = ExactFilter(model)
    rows: list[TableRow] = []
    known: dict[str, str] = {}

    def slide(name: str, active: tuple[str, ...], *caption: str) -> NetworkSlide:
        step = play.scene.step
        state = play.scene.now.state
        title = f"Decision network, step {step}: {name}"
        return NetworkSlide(title, caption, model, step, state, dict(known), active, tuple(rows))

    play.reset(episode)
    belief = model.start
    while True:
        now = play.scene.now
        step = play.scene.step
        if step:
            known["last action"] = did = model.action_names[now.action]
            predicted = tracker.predict(belief, now.action)
            rows += [TableRow("last belief", belief), TableRow(f"after going {did}", predicted)]
            yield slide(
                "predict",
                ("last action", "last state", "state"),
                f"The robot tried to go {did}. Its last belief is passed through the motion model:",
                "P(x') = \N{N-ARY SUMMATION} P(x' | x, action) P(x).",
            )
            belief = tracker.update(belief, now.action, now.observation)
        else:
            rows += [TableRow("at the start", belief)]
            yield slide("start", ("state",), "The robot starts in the middle cell, and knows it.")
            belief = tracker.start(now.observation)

        known["reading"] = reading = typeset(model.observation_names[now.observation])
        likelihoods = model.observations[0].toarray()[:, now.observation]
        rows += [TableRow(f"P(read {reading} | cell)", likelihoods), TableRow("belief", belief)]
        yield slide(
            "observe",
            ("state", "reading"),
            f"The sensor reads {reading}.",
            "By Bayes' rule, the belief is the product of the two rows above it, normalised.",
        )
        if play.scene.over:
            return

        rows += [TableRow("utility", utilities, is_probability=False)]
        for action, name in enumerate(model.action_names):
            predicted = tracker.predict(belief, action)
            expected = float(predicted @ utilities)
            is_chosen = action == play.scene.action
            rows += [TableRow(f"if it goes {name}", predicted, True, expected, is_chosen)]
        known["action"] = model.action_names[play.scene.action]
        yield slide(
            "decide",
            ("state", "action", "next state", "utility"),
            "Each action predicts the next cell. Its expected utility is the sum of probability "
            "times utility.",
            f"The agent, {play.label}, goes {known['action']}.",
        )
        play.step()
        rows.clear()
        known.clear()

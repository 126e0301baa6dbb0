"""The colours, font sizes, number formats and rectangles that every picture shares.

The hues are Okabe and Ito's, which stay apart under colour blindness. Each meaning also has a shape
of its own, so a picture can be read when printed in grey.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...models.numerics.arrays import Array

Colour: TypeAlias = tuple[int, int, int]

BACKGROUND: Colour = (255, 255, 255)  # White, behind everything.
PLOT_BACKGROUND: Colour = (245, 247, 250)  # An empty plot or cell, and so a probability of 0.
DIVIDER: Colour = (214, 220, 227)  # The lines between panels and between their parts.
NEUTRAL: Colour = (166, 176, 188)  # Axes, paths, and the actions that are not chosen.
FAINT_TEXT: Colour = (92, 102, 115)  # Labels and captions.
WALL: Colour = (66, 74, 86)  # Walls, and other dark fills.
FOREGROUND: Colour = (26, 32, 41)  # Ordinary text, and the marks for observations.
BELIEF: Colour = (0, 114, 178)  # Blue: bars of belief, and a probability of 1.
MID_BELIEF: Colour = (86, 180, 233)  # The middle of the heat map's range.
PALE_BELIEF: Colour = (190, 223, 245)  # A belief with something drawn over it.
TRUE_STATE: Colour = (213, 94, 0)  # Vermilion: the hidden state.
CHOSEN_ACTION: Colour = (0, 158, 115)  # Green: what the agent does next.
GUESS: Colour = (230, 159, 0)  # Orange: the temperature that the agent names.
PARTICLE: Colour = (170, 68, 153)  # Purple: a particle filter's samples.
GOOD_EXIT: Colour = (196, 234, 220)  # An exit that pays.
BAD_EXIT: Colour = (240, 208, 226)  # An exit that costs.
MISTAKE: Colour = (136, 34, 85)  # Wine: the banner that marks a mistake.

TITLE_SIZE = 18.0  # The font size of a panel's title, in points.
BODY_SIZE = 13.0  # That of captions.
SMALL_SIZE = 11.5  # That of labels and legends.

# (256, 3): the heat map's colours for probabilities from 0 to 1. The exponent makes them change
# quickly near 0, so that small probabilities show.
_RAMP = np.column_stack(
    [
        np.interp(np.linspace(0, 1, 256) ** 0.6, (0, 0.6, 1), channel).round()
        for channel in zip(PLOT_BACKGROUND, MID_BELIEF, BELIEF, strict=True)
    ]
).astype(np.uint8)


def belief_colours(probabilities: ArrayLike) -> Array:
    """Return the (..., 3) heat map colours of (...) `probabilities`."""
    return np.asarray(_RAMP[np.rint(np.clip(probabilities, 0, 1) * 255).astype(np.intp)])


def belief_colour(probability: float) -> Colour:
    """Return the heat map colour of one `probability`."""
    red, green, blue = _RAMP[round(min(max(probability, 0), 1) * 255)].tolist()
    return red, green, blue


def text_colour_on(probability: float) -> Colour:
    """Return a colour in which text can be read on `belief_colour(probability)`."""
    return BACKGROUND if probability > 0.7 else FOREGROUND


def percent(probability: float) -> str:
    """Return `probability` as a whole percentage, never rounded to 0% or 100%."""
    if 0 < probability < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= probability < 1 - 1e-9 else f"{probability:.0%}"


def number(value: float, digits: int = 3) -> str:
    """Return `value` as text with `digits` significant digits, or in full if it is in thousands."""
    text = f"{value:,.0f}" if 10**digits <= abs(value) < 1e7 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


class LegendEntry(NamedTuple):
    """One entry of a picture's legend.

    Attributes:
        shape: a shape of `Canvas.mark`, or "ramp" for the heat map's range of blues.
        colour: the mark's red, green and blue, each from 0 to 255.
        label: what the mark stands for.
    """

    shape: str
    colour: Colour
    label: str


class Rect(NamedTuple):
    """A rectangle in points, which the canvas scales to pixels.

    Attributes:
        x: its left edge.
        y: its top edge. Values grow downward.
        width: its width.
        height: its height.
    """

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        """The position of the right edge."""
        return self.x + self.width

    @property
    def bottom(self) -> float:
        """The position of the bottom edge."""
        return self.y + self.height

    @property
    def centre(self) -> tuple[float, float]:
        """The (x, y) of the centre."""
        return self.x + self.width / 2, self.y + self.height / 2

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Rect":
        """Return this with its `left`, `top`, `right` and `bottom` edges moved inward."""
        width, height = self.width - left - right, self.height - top - bottom
        return Rect(self.x + left, self.y + top, max(width, 1), max(height, 1))

    def shrunk(self, margin: float) -> "Rect":
        """Return this with every edge moved inward by `margin`, or outward if that is negative."""
        return self.inset(margin, margin, margin, margin)

    def cut_bottom(self, height: float, gap: float = 0) -> tuple["Rect", "Rect"]:
        """Return the upper part and a bottom strip of this `height`, with `gap` between them."""
        return self.inset(bottom=height + gap), self.inset(top=self.height - height)

    def cut_right(self, width: float, gap: float = 0) -> tuple["Rect", "Rect"]:
        """Return the left part and a right strip of this `width`, with `gap` between them."""
        return self.inset(right=width + gap), self.inset(left=self.width - width)

    def fit(self, columns: float, rows: float) -> "Rect":
        """Return the largest centred rectangle that holds `columns` by `rows` square cells."""
        unit = min(self.width / columns, self.height / rows)
        x, y = self.centre
        return Rect(x - unit * columns / 2, y - unit * rows / 2, unit * columns, unit * rows)

    def cell(self, column: float, row: float, columns: float, rows: float) -> "Rect":
        """Divide the rectangle into a grid, and return one cell.

        Args:
            column: the cell's column, from 0 at the left.
            row: the cell's row, from 0 at the top.
            columns: the grid's number of columns.
            rows: the grid's number of rows.

        Returns:
            The cell.
        """
        width, height = self.width / columns, self.height / rows
        return Rect(self.x + column * width, self.y + row * height, width, height)

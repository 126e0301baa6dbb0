"""The HTML with which models, beliefs, solutions and results show themselves in a notebook.

A notebook shows the last value of a cell by calling its `_repr_html_`. Each class says in that
method what is worth showing, and builds it from the parts below: it calls `summary` with a title
and some facts, tables and pictures. The parts keep three rules, so that the classes need not:

- Text is escaped, and is marked so that MathJax does not read "$5 to $9" as a formula.
- A large table or list is cut to its first entries, and says so.
- No text has a colour of its own and shading is translucent, so light and dark themes both work.
"""

import base64
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

if TYPE_CHECKING:
    from .plotting.figure import PlotFigure

# These limits are round numbers, at which a display fits on about one screen.
MAX_ROWS = 12
"""The most rows or columns of a table, and the most names in a list."""
MAX_TABLES = 6
"""The most tables of one kind, such as one for each action."""
MAX_NAMED_STATES = 100_000
"""A model makes all its states' names at once, so with more than this they are shown as numbers."""
_MAX_LETTERS = 60
"""A longer name is shortened."""
_MAX_DRAWN_GRAPH = (40, 80)
"""The most nodes and arcs of a graph that is drawn unasked. `plot()` draws any."""

_BLUE = "66, 133, 244"
"""The red, green and blue of bars and shading. It stands out from both white and black."""
_CELL = "padding: 0.2em 0.6em; max-width: none"
"""The style of every cell. JupyterLab's own is more spacious."""


def summary(title: str, *parts: str) -> str:
    """Put a display together.

    Args:
        title: its heading, which is usually the name of a class.
        parts: what the other functions here return. Tables and pictures stand side by side where
            there is room. Plain text becomes a paragraph, and an empty part is left out.

    Returns:
        The HTML for `_repr_html_` to return.
    """
    line = Markup('<div style="flex-basis: 100%">{}</div>')
    blocks = [part if isinstance(part, Markup) else line.format(part) for part in parts if part]
    # The two classes turn off versions 2 and 3 of MathJax.
    page = Markup(
        '<div class="tex2jax_ignore mathjax_ignore" style="display: flex; flex-wrap: wrap; '
        'gap: 0.5em 2em; align-items: flex-start">{}{}</div>'
    )
    return str(page.format(line.format(Markup("<b>{}</b>").format(title)), Markup().join(blocks)))


def facts(values: Mapping[str, object]) -> Markup:
    """Return a line for each of some `values`, after its label. Any that is None is left out."""
    line = Markup('<div><span style="opacity: 0.7">{}:</span> {}</div>')
    lines = [
        line.format(label, value if isinstance(value, str) else _written(value))
        for label, value in values.items()
        if value is not None
    ]
    return Markup('<div style="flex-basis: 100%">{}</div>').format(Markup().join(lines))


def listed(names: Sequence[object]) -> str:
    """Return the first of some `names` as plain text for `facts`, and say how many are left out."""
    rest = len(names) - MAX_ROWS
    return ", ".join(map(_written, names[:MAX_ROWS])) + (f" and {rest:,} more" if rest > 0 else "")


def preformatted(text: str) -> Markup:
    """Return a `text` that was laid out for a terminal, with its lines and columns kept."""
    style = "flex-basis: 100%; white-space: pre-wrap; font-family: monospace; margin: 0"
    return Markup('<pre style="{}">{}</pre>').format(style, text)


def table(
    caption: str,
    cells: Any,
    rows: Sequence[object] | None = None,
    columns: Sequence[object] | None = None,
    *,
    shaded: bool = False,
    shape: tuple[int, int] | None = None,
) -> Markup:
    """Return a table, cut to its first `MAX_ROWS` rows and columns.

    Args:
        caption: what it shows.
        cells: (R, C) numbers or texts, as an array, a sparse array or nested lists. A vector is
            one row. None and NaN leave a cell empty.
        rows, columns: their labels, if they have any. Only those that are shown are read.
        shaded: whether the cells are probabilities, to be shaded by their size.
        shape: the size of the whole table, if the caller has cut `cells` already.
    """
    if not hasattr(cells, "toarray"):
        cells = np.atleast_2d(cells if isinstance(cells, np.ndarray) else np.array(cells, object))
    corner = cells[:MAX_ROWS, :MAX_ROWS]
    corner = corner.toarray() if hasattr(corner, "toarray") else corner
    lines = []
    if columns is not None:
        headings = [*([] if rows is None else [""]), *columns[: corner.shape[1]]]
        lines.append([_cell(heading, "th") for heading in headings])
    for index, values in enumerate(corner):
        label = [] if rows is None else [_cell(rows[index], "th")]
        lines.append(label + [_shaded_cell(each) if shaded else _cell(each) for each in values])
    sizes = zip(corner.shape, shape or cells.shape, ("rows", "columns"), strict=True)
    cuts = [f"{shown} of {size:,} {what}" for shown, size, what in sizes if shown < size]
    return _captioned(caption + (f" ({', '.join(cuts)})" if cuts else ""), lines)


def arrays(values: Mapping[str, Any]) -> list[Markup]:
    """Return a table for each of some named `values`: numbers, vectors or matrices."""
    named = {name: np.asarray(value) for name, value in values.items()}
    return [
        table(name, array if array.ndim <= 2 else array.reshape(len(array), -1))
        for name, array in named.items()
        if array.size
    ]


def bars(caption: str, labels: Iterable[object], probabilities: Iterable[float]) -> Markup:
    """Return a bar chart of a few `probabilities`, beside their `labels` and under a `caption`."""
    bar = Markup(
        '<td style="{}"><div style="width: 12em">'
        '<div style="width: {:.1%}; height: 1em; background-color: rgb({})"></div></div></td>'
    )
    lines = [
        [_cell(label, "th"), _cell(_probability(value, 4)), bar.format(_CELL, value, _BLUE)]
        for label, value in zip(labels, probabilities, strict=True)
    ]
    return _captioned(caption, lines)


def picture(description: str, figure: "PlotFigure") -> Markup:
    """Return a `figure` as an image, with a `description` for a reader who cannot see it."""
    png, width = figure.for_screen()
    image = Markup(
        '<img alt="{}" width="{}" style="max-width: 100%" src="data:image/png;base64,{}">'
    )
    return image.format(description, width, base64.b64encode(png).decode())


def graph_picture(network: Any, n_nodes: int, n_arcs: int) -> str:
    """Return what `network.plot()` draws, or a note if `n_nodes` or `n_arcs` would make it slow."""
    most_nodes, most_arcs = _MAX_DRAWN_GRAPH
    if n_nodes > most_nodes or n_arcs > most_arcs:
        return "The graph is too large to show here; plot() draws it."
    return picture("The network's graph", network.plot())


def _written(value: object) -> str:
    """Write a number with about four significant digits, and anything else as short text."""
    if value is None or (isinstance(value, Real) and value != value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value:z.4g}"
    text = str(value)
    return text if len(text) <= _MAX_LETTERS else text[: _MAX_LETTERS - 3] + "..."


def _probability(value: float, decimals: int = 3) -> str:
    """Round a probability, but never to 0 or to 1."""
    rounded, least = round(value, decimals), 10.0**-decimals
    if rounded == 0 < value:
        return f"<{least:g}"
    if rounded == 1 > value + 1e-9:  # A sum of weights may miss 1 by its round-off.
        return f">{1 - least:g}"
    return f"{rounded:g}"


def _cell(value: object, tag: str = "td", style: str = "") -> Markup:
    cell = Markup('<{0} style="{1}; text-align: right; {2}">{3}</{0}>')
    return cell.format(tag, _CELL, style, _written(value))


def _shaded_cell(probability: float) -> Markup:
    # At over about half strength, the blue would make the text hard to read.
    shade = f"background-color: rgba({_BLUE}, {0.55 * probability:.2f})"
    return _cell(_probability(probability), style=shade if probability else "opacity: 0.4")


def _captioned(caption: str, lines: Iterable[Iterable[Markup]]) -> Markup:
    rows = Markup().join(Markup("<tr>{}</tr>").format(Markup().join(line)) for line in lines)
    return Markup(
        '<div style="max-width: 100%; overflow-x: auto"><div style="opacity: 0.7">{}</div>'
        '<table style="margin: 0; width: auto; border-collapse: collapse">{}</table></div>'
    ).format(caption, rows)

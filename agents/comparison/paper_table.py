"""A study's scores as one compact table for a paper, in LaTeX and in Markdown.

Each cell is a mean discounted return with its 95% interval. The caption says what the intervals
sample, so that the table can be read without the rest of the study.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .results import Results
from .statistics import MAX_LOPSIDEDNESS

_MAX_WORLD_COLUMNS = 4
"""About this many columns of scores fit across a page. More worlds may become the rows instead."""

_ROUND_OFF = 1e-10
"""A number below this is taken for zero, and gets no extra decimal places."""

_GREEK_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
"""LaTeX's commands for Greek letters, which pdfLaTeX refuses as text."""


def _greek_letter(command: str) -> str:
    case = "small" if command.islower() else "capital"
    # Unicode spells this letter's name "lamda".
    return unicodedata.lookup(f"greek {case} letter {command.replace('ambda', 'amda')}")


_LATEX_ESCAPES = str.maketrans(
    {
        **{_greek_letter(command): f"$\\{command}$" for command in _GREEK_COMMANDS.split()},
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # The command that ends a row would take these, at the start of the next, for its options.
        **{char: f"{{{char}}}" for char in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        # LaTeX's default fonts have other signs in the places of the rest.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
"""What to write for each character that LaTeX would not print as it is."""


class _Score(NamedTuple):
    """The rounded numbers of one cell.

    Attributes:
        mean: the estimate.
        margins: none; one for both sides; or the margin above and then the margin below.
        is_bold: whether it is the best on its world, or not significantly worse.
        lacks_seeds: whether some of its runs failed or were skipped.
    """

    mean: str
    margins: tuple[str, ...]
    is_bold: bool
    lacks_seeds: bool


class _Range(NamedTuple):
    """A cell with two rounded ends. `low` is empty if only an upper bound is known."""

    low: str
    high: str


_Cell = str | _Score | _Range | None
"""A label, numbers, or nothing."""


def to_latex(results: Results) -> str:
    """Return the table of a study's `results` as a LaTeX float, which needs two packages."""
    heading, *body = rows = _grid(results)

    def line(row: list[_Cell]) -> str:
        return "    " + " & ".join(_written(row, _latex_text, _latex_score, "${}$", "--")) + r" \\"

    caption = _latex_text(_caption(results, rows)).replace("†", r"\dag{}")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}. To span two columns of text, use table*.",
        r"\begin{table}",
        r"  \centering",
        rf"  \caption{{{caption}}}",
        # The table shrinks if it would run into the margin, and otherwise keeps its size.
        r"  \smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{l{'r' * (len(heading) - 1)}}}",
        r"    \toprule",
        line(heading),
        r"    \midrule",
        *map(line, body),
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_markdown(results: Results) -> str:
    """Return the table of a study's `results` in GitHub's Markdown, with its caption below."""
    rows = _grid(results)
    texts = [_written(row, _markdown_text, _markdown_score, "{}", "\N{EN DASH}") for row in rows]
    texts.insert(1, ["---", *["---:"] * (len(rows[0]) - 1)])
    table = "".join(f"| {' | '.join(row)} |\n" for row in texts)
    return f"{table}\n{_markdown_text(_caption(results, rows))}\n"


def _grid(results: Results) -> list[list[_Cell]]:
    """The cells row by row, with the headings first. It omits what has no score at all."""
    scored = results.table[results.table.seeds > 0]
    agents = [agent for agent in results.agents if (scored.agent == agent).any()]
    columns: list[list[_Cell]] = [["Agent", *agents, "Optimum"]]
    steps = [_steps(scored.steps[scored.agent == agent]) for agent in agents]
    if any(steps):
        columns.append(["Steps", *steps, ""])
    for world, rows in scored.groupby("world", sort=False):
        places = _decimal_places(rows)
        bold = _among_the_best(rows, results.differences[results.differences.world == world])
        scores = {
            row["agent"]: _score(row, places, row["agent"] in bold)
            for row in rows.to_dict("records")
        }
        low, high = rows.optimum_low.iloc[0], rows.optimum_high.iloc[0]
        optimum = None if math.isnan(high) else _Range(*_rounded((low, high), places))
        columns.append([str(world), *map(scores.get, agents), optimum])
    if scored.optimum_high.isna().all():
        columns = [column[:-1] for column in columns]
    if scored.world.nunique() > max(_MAX_WORLD_COLUMNS, len(agents)):
        columns[0][0] = "World"
        return columns
    return [list(row) for row in zip(*columns, strict=True)]


def _steps(steps: "pd.Series[float]") -> _Cell:
    """An agent's steps of experience, which may differ between worlds."""
    return _Range(f"{steps.min():,.0f}", f"{steps.max():,.0f}") if steps.max() > 0 else ""


def _leading_place(value: float) -> int:
    """The decimal place of a positive number's first digit: 2 for 0.03, and -1 for 30."""
    return -math.floor(math.log10(value)) if value > _ROUND_OFF else 0


def _decimal_places(rows: pd.DataFrame) -> int:
    """Choose one precision for the scores on a world, so that they can be compared by eye.

    It gives the median margin two digits, unless the median score would then have over three. The
    smallest margin may add one place to that.
    """
    margins = np.maximum(
        rows.discounted_high - rows.discounted, rows.discounted - rows.discounted_low
    )
    margins = margins[margins > _ROUND_OFF]
    places = _leading_place(rows.discounted.abs().median()) + 2
    if len(margins):
        places = min(places, _leading_place(float(np.median(margins))) + 1)
        places += _leading_place(margins.min()) > places
    return max(places, 0)


def _rounded(values: Iterable[float], places: int) -> tuple[str, ...]:
    return tuple("" if math.isnan(value) else f"{value:z.{places}f}" for value in values)


def _score(row: Mapping[Any, Any], places: int, is_bold: bool) -> _Score:
    mean = row["discounted"]
    margins = [row["discounted_high"] - mean, mean - row["discounted_low"]]
    # A margin that was rounded down to zero would claim that the score is exact.
    margins = [max(each, 10.0**-places) if each > _ROUND_OFF else each for each in margins]
    if not max(margins) > _ROUND_OFF:
        margins = []
    elif max(margins) <= MAX_LOPSIDEDNESS * min(margins):
        margins = [max(margins)]
    (rounded_mean,) = _rounded([mean], places)
    return _Score(rounded_mean, _rounded(margins, places), is_bold, row["status"] != "done")


def _among_the_best(rows: pd.DataFrame, differences: pd.DataFrame) -> set[str]:
    """The agent with the highest mean on a world, and those that it does not clearly beat."""
    if len(rows) < 2:
        return set()
    best = rows.agent.iloc[int(rows.discounted.argmax())]
    leads = differences[differences.agent == best]
    return {best, *leads.other[(leads.difference_low <= 0) | (leads.difference <= _ROUND_OFF)]}


def _caption(results: Results, grid: list[list[_Cell]]) -> str:
    scored = results.table[results.table.seeds > 0]
    if scored.empty:
        return "No run has finished."
    settings = [results.worlds[label].settings for label in scored.world]
    discounts = _span([each["discount"] for each in settings], "g")
    horizons = _span([each["horizon"] for each in settings], ",")
    sentences = [f"Mean discounted return (discount {discounts}, horizon {horizons})."]
    samples = []
    for kind, rows in scored.groupby("interval"):
        if kind == "seeds":
            samples.append(f"{_span(rows.seeds, ',')} training seeds for a learner")
        elif kind == "episodes":
            episodes = _span(rows.seeds * rows.episodes, ",")
            samples.append(f"{episodes} episodes for an agent that is not trained here")
        else:
            samples.append(f"{_span(rows.episodes, ',')} episodes for a learner with one seed")
    sentences.append(f"The 95% intervals are over {', and '.join(samples)}.")
    if any(run.is_adjusted() for runs in results.records.values() for run in runs):
        sentences.append("Control variates from the model reduce the variance.")
    scores = [cell for row in grid for cell in row if isinstance(cell, _Score)]
    if scored.discounted_low.isna().any():
        sentences.append("A score has no interval if its samples did not vary.")
    if any(score.is_bold for score in scores):
        sentences.append(
            "Bold marks the best on each world, and any that is not significantly worse in a "
            "paired comparison."
        )
    if scored.optimum_high.notna().any():
        sentences.append("The optimum lies within the proven bounds shown.")
    if any(score.lacks_seeds for score in scores):
        sentences.append("A score marked † leaves out seeds that did not finish.")
    return " ".join(sentences)


def _span(values: Iterable[float], spec: str) -> str:
    """One number if all the `values` are alike in the format `spec`, and otherwise their range."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(format(each, spec) for each in (ordered[0], ordered[-1])))


def _written(
    row: list[_Cell],
    text: Callable[[str], str],
    score: Callable[[_Score], str],
    negative: str,
    missing: str,
) -> list[str]:
    """Write a row's cells in one of the two languages.

    Args:
        row: the cells.
        text, score: write a label, and a score.
        negative: the format of a negative number, whose minus sign LaTeX has only in formulas.
        missing: stands for a cell with nothing in it.
    """

    def written(cell: _Cell) -> str:
        if isinstance(cell, _Range):
            ends = [negative.format(end) if end.startswith("-") else end for end in cell]
            return " to ".join(dict.fromkeys(ends)) if cell.low else f"at most {ends[1]}"
        if isinstance(cell, _Score):
            return score(cell)
        return missing if cell is None else text(cell)

    return [written(cell) for cell in row]


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _latex_text(text: str) -> str:
    # Two hyphens, apostrophes or commas in a row would be joined into another sign.
    return re.sub(r"([-',])(?=\1)", r"\1{}", _one_line(text).translate(_LATEX_ESCAPES))


def _latex_score(score: _Score) -> str:
    mean = rf"\mathbf{{{score.mean}}}" if score.is_bold else score.mean
    margins = ("", r" \pm {}", "^{{+{}}}_{{-{}}}")[len(score.margins)].format(*score.margins)
    return f"${mean}{margins}$" + (r"\dag{}" if score.lacks_seeds else "")


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))


def _markdown_score(score: _Score) -> str:
    mean = f"**{score.mean}**" if score.is_bold else score.mean
    margins = ("", " ± {}", " (+{}, -{})")[len(score.margins)].format(*score.margins)
    return mean + margins + (" †" if score.lacks_seeds else "")

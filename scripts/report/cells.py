"""The words and rounded numbers that the terminal and the page both show."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ...agents.comparison.results import Results
from ...agents.comparison.statistics import MAX_LOPSIDEDNESS

Row = Mapping[Any, Any]
_SMALLEST_SHOWN_VALUE = 1e-10
"""A value below this is taken for round-off, and gets no extra decimal places."""

_MIN_WORLDS_FOR_IQM = 8
"""The interquartile mean drops half of the scores, which with fewer worlds hides whole worlds."""


class TableColumn(NamedTuple):
    """One column of a world's table.

    Attributes:
        heading: its heading.
        cell: gives its text for a row of `Results.table`.
        meaning: the explanation that the page gives.
    """

    heading: str
    cell: Callable[[Row], str]
    meaning: str


def decimals(*values: float) -> int:
    """Choose how many decimal places to show some numbers with.

    Args:
        values: the numbers.

    Returns:
        Enough for four significant figures of the largest. That is capped at three places, unless
        two figures need more.
    """
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    order = math.floor(math.log10(largest)) if largest > _SMALLEST_SHOWN_VALUE else 0
    return max(0, min(3, 3 - order), 1 - order)


def _places_to_show(width: float, places: int) -> int:
    """More places, if that keeps the width of an interval from being rounded to zero."""
    return max(places, -math.floor(math.log10(width))) if width > _SMALLEST_SHOWN_VALUE else places


def number(value: float, places: int | None = None) -> str:
    """Format a number.

    Args:
        value: the number.
        places: its decimal places; by default, what `decimals` chooses.

    Returns:
        The text, which is empty for NaN.
    """
    if math.isnan(value):
        return ""
    return f"{value:z.{decimals(value) if places is None else places}f}"


def interval(row: Row, name: str) -> str:
    """Format an estimate as "mean ± margin", or as "mean +above -below" if those differ much.

    Args:
        row: a row of one of the study's tables.
        name: the column of the mean. The interval's ends are in `name` + "_low" and "_high".

    Returns:
        The text, which is the mean alone if there is no interval.
    """
    mean = row[name]
    below, above = mean - row[f"{name}_low"], row[f"{name}_high"] - mean
    margin = max(below, above)
    places = _places_to_show(margin, decimals(mean, margin))
    if math.isnan(margin):
        return number(mean, places)
    if margin <= MAX_LOPSIDEDNESS * min(below, above) + _SMALLEST_SHOWN_VALUE:
        return f"{number(mean, places)} ± {number(margin, places)}"
    return f"{number(mean, places)} +{number(above, places)} -{number(below, places)}"


def bounds(low: float, high: float, places: int) -> str:
    """Format a range as "low to high".

    Args:
        low, high: its ends, which are NaN if unknown.
        places: their decimal places.

    Returns:
        The text, which is one number if both ends round alike.
    """
    ends = number(low, places), number(high, places)
    if math.isnan(low) and not math.isnan(high):
        return f"at most {ends[1]}"
    return ends[0] if ends[0] == ends[1] else f"{ends[0]} to {ends[1] or '?'}"


def duration(seconds: float) -> str:
    """Format a time in the unit that suits it, from nanoseconds to hours.

    Args:
        seconds: the time.

    Returns:
        The text, which is empty for 0 or NaN.
    """
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        # Hours and minutes are used from 2 on, and a decimal is shown only below 10.
        if seconds >= size * (2 if size > 1 else 1):
            return f"{seconds / size:.{0 if seconds >= 9.95 * size else 1}f} {unit}"
    return f"{seconds * 1e9:.0f} ns" if seconds > 0 else ""


def references(row: Row) -> str:
    """Say what a world's discounted returns can be measured against.

    Args:
        row: any of the world's rows of `Results.table`.

    Returns:
        One line with the reference values, or with the reason that there are none.
    """
    low = row["optimum_low"]
    high = row["optimum_high"]
    values = {name: number(row[name]) for name in ("random", "constant", "memoryless")}
    if optimum := bounds(low, high, decimals(low, high)):
        values["optimum"] = f"{optimum} ({row['bound']})"
    else:
        reasons = {"": "no model of this env", "none": "the model is too large"}
        values["no optimum"] = f"is known ({reasons.get(row['bound'], row['bound'])})"
    return ", ".join(f"{name} {value}" for name, value in values.items() if value)


def sampling(settings: Row) -> str:
    """Say how a world's returns were summed.

    Args:
        settings: the world's settings.

    Returns:
        A phrase with its discount and horizon.
    """
    return f"discount {settings['discount']:g}, up to {settings['horizon']:,} steps"


def filled_columns(
    columns: tuple[TableColumn, ...], rows: pd.DataFrame
) -> list[tuple[TableColumn, list[str]]]:
    """Format a table, and leave out the columns that would be empty.

    Args:
        columns: those that may be shown.
        rows: some rows of `Results.table`.

    Returns:
        Each remaining column, with its text for each row.
    """
    records = rows.to_dict("records")
    filled = [
        (column, [column.cell(row) if row["seeds"] else "" for row in records])
        for column in columns
    ]
    return [(column, cells) for column, cells in filled if any(cells)]


def remarks(results: Results, rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """Write the lines that go under a world's table.

    Args:
        results: the study's results.
        rows: the world's rows of `results.table`.

    Yields:
        A status and a line for each row that has a note, then for any episodes that were cut short.
    """
    for row in rows[(rows.status != "done") | (rows.note != "")].to_dict("records"):
        agent = row["agent"]
        status = row["status"]
        if status != "done":
            runs = results.records[row["world"], agent]
            seeds = ", ".join(str(run.seed) for run in runs if run.status != "done")
            agent += f" {status}"
            if row["seeds"]:
                agent += f" on seed {seeds}, which its row omits"
        yield status, f"{agent}: {row['note']}"
    if (rows.cut_short > 0).any():
        horizon = results.worlds[rows.world.iloc[0]].settings["horizon"]
        yield (
            "done",
            (
                f"This env has no time limit, so episodes were cut short at {horizon:,} steps, and "
                "later rewards are missing from their scores. Choose the limit with --horizon."
            ),
        )


def across_worlds(overall: pd.DataFrame) -> dict[str, list[str]]:
    """Format the table of scores across worlds.

    Args:
        overall: `Results.overall`.

    Returns:
        By heading, the text for each agent. It is empty for a study of one world.
    """
    rows = overall.to_dict("records")
    if not rows or rows[0]["worlds"] < 2:
        return {}
    columns = {
        "mean": [interval(row, "mean") for row in rows],
        "worst": [number(row["worst"], 3) for row in rows],
        "worst world": [row["worst_world"] for row in rows],
    }
    if rows[0]["worlds"] >= _MIN_WORLDS_FOR_IQM:
        columns["interquartile mean"] = [interval(row, "iqm") for row in rows]
    return columns


def score_scale(results: Results) -> str:
    """Say what the scores of a study's `results` are measured from and to."""
    has_constant = any(world.constant is not None for world in results.worlds.values())
    zero = "the better of random and a constant action" if has_constant else "random"
    return f"0 is {zero}, 1 the upper bound on the optimum"


def _samples(row: Row) -> str:
    """What a row's intervals sample: its seeds or its episodes."""
    if row["interval"] == "seeds":
        return f"{row['seeds']} seeds"
    return f"{row['seeds'] * row['episodes']:,} eps" + (
        " (1 seed)" if row["interval"] != "episodes" else ""
    )


def _regret(row: Row) -> str:
    places = decimals(row["discounted"], row["regret_high"])
    low = row["regret_low"]
    high = row["regret_high"]
    return bounds(low, high, _places_to_show(high - low, places))


def _worst_seed(row: Row) -> str:
    worst = number(row["worst_discounted"])
    return worst and f"{worst} (#{row['worst_seed']:.0f})"


def _cut_short(row: Row) -> str:
    return f"{row['cut_short']:,.0f}" if row["cut_short"] > 0 else ""


MAIN_COLUMNS = (
    TableColumn(
        "return",
        lambda row: interval(row, "return"),
        "The mean sum of an episode's rewards, with its 95% interval. Where the world has a model, "
        "the noise that it accounts for has been taken out, which does not bias the mean. There is "
        "no interval where all samples were equal and nothing says how much another might differ.",
    ),
    TableColumn(
        "discounted",
        lambda row: interval(row, "discounted"),
        "The same with each reward discounted. The references, the regret and every figure use it. "
        "An interval may reach further down than up, for a mistake that no episode met.",
    ),
    TableColumn(
        "worst seed",
        _worst_seed,
        "The discounted return of a learner's worst training, and the number of that seed.",
    ),
    TableColumn(
        "cut short",
        _cut_short,
        "The number of episodes that were still going when the default horizon stopped them.",
    ),
    TableColumn(
        "95% over",
        _samples,
        "What the intervals sample: training seeds for a learner, episodes (eps) for a planner. "
        "A learner's interval from one seed says nothing of how another training would turn out.",
    ),
    TableColumn(
        "regret",
        _regret,
        "The optimum minus the discounted return. It spans the bounds on the optimum and the "
        "agent's 95% interval.",
    ),
    TableColumn(
        "steps",
        lambda row: f"{row['steps']:,.0f}" if row["steps"] >= 0 else "",
        "Steps of experience used in training.",
    ),
    TableColumn(
        "prepare",
        lambda row: duration(row["train_seconds"]),
        "The time to build and train the agent, apart from compiling: the median over a "
        "learner's seeds, or the longest of a planner's.",
    ),
    TableColumn(
        "decide",
        lambda row: duration(row["decision_seconds"]),
        "The agent's time for one action, with episodes played in batches where the env allows.",
    ),
)
"""The columns of a world's table, in the terminal and on the page."""

FURTHER_COLUMNS = (
    TableColumn(
        "score",
        lambda row: number(row["score"], 3),
        "The discounted return on a scale from 0, the better of acting at random and the best "
        "constant action, to 1, the upper bound on the optimum. Where a constant action is "
        "optimal, 0 is acting at random.",
    ),
    TableColumn(
        "log-loss",
        lambda row: number(row["log_loss"], 3),
        "Minus the natural logarithm of the belief in the true state, averaged over steps. Lower "
        "is better.",
    ),
    TableColumn(
        "filter distance",
        lambda row: number(row["filter_distance"], 3),
        "The mean total variation distance between the particles and the exact belief: 0 to 1.",
    ),
)
"""The columns that only the page has room for."""

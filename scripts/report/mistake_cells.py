"""The words and rounded numbers of a table of mistakes, in the terminal and on the page."""

from collections.abc import Iterator
from typing import Any

from ...agents.comparison.records import WorldRecord
from ...agents.comparison.results import Results
from .cells import Row, TableColumn, number

_MISTAKES_ON_PAGE = 3
"""The most mistakes that the report lists for one agent on one world."""

_LEAST_LISTED_COST = 1e-3
"""The report lists no mistake that lowers the score by less than this."""


def _figures(value: float) -> str:
    """About three significant figures, without an exponent for numbers of an ordinary size."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


WORD_COLUMNS = (
    TableColumn(
        "situation",
        lambda row: row["situation"],
        "The state; or, where it is hidden, the likeliest one given all that the agent had seen.",
    ),
    TableColumn(
        "last seen",
        lambda row: row["last_seen"],
        "The latest observation in most of these mistakes, counted by their cost.",
    ),
    TableColumn("did", lambda row: row["action"], "The agent's action."),
    TableColumn("better", lambda row: row["better"], "What the solver's policy does there."),
)
"""The columns of a table of mistakes that hold names."""

NUMBER_COLUMNS = (
    TableColumn(
        "rate",
        lambda row: f"{row['rate']:.0%}" if row["rate"] >= 0.01 else "<1%",
        "The share of the visits to the situation in which the agent makes this mistake.",
    ),
    TableColumn(
        "per episode",
        lambda row: _figures(row["per_episode"]),
        "How often it happens in an episode, on average.",
    ),
    TableColumn(
        "each costs",
        lambda row: _figures(row["cost_each"]),
        "The return that is lost each time, if play is optimal afterwards.",
    ),
    TableColumn(
        "regret",
        lambda row: _figures(row["cost"]),
        "What the mistake takes from the mean discounted return.",
    ),
    TableColumn(
        "episode:step",
        lambda row: f"{row['episode']}:{row['step']}",
        "Where its costliest instance can be watched.",
    ),
)
"""The columns that hold numbers."""


def totals(attrs: Row) -> str:
    """Say how much is lost in all, from the `attrs` of the table that `explain` gives."""
    low, high, regret = attrs["optimum_low"], attrs["optimum_high"], attrs["regret"]
    margin = 1.96 * attrs["regret_error"]  # For 95% of a normal distribution.
    text = f"Regret {_figures(regret)}" + (f" ± {margin:.2g}" if margin > 0 else "")
    if number(low) == number(high):
        return f"{text}, from the optimum of {number(low)}."
    bound = f" The optimum is at most {number(high)}." if number(high) else ""
    return f"{text}, from the solver's {number(low)}.{bound}"


def costliest_mistakes(results: Results, world: WorldRecord) -> Iterator[dict[str, Any]]:
    """Choose the mistakes that the report lists for a world.

    Args:
        results: the study's results.
        world: one of its worlds.

    Yields:
        For each agent whose decisions were priced: its label as "agent", the "seed" of its worst
        training or else its first run, and that run's costliest "mistakes".
    """
    zero, one = world.score_scale or (0.0, 0.0)
    for agent in results.agents:
        runs = [run for run in results.records.get((world.label, agent), ()) if run.is_adjusted()]
        if runs:
            run = min(runs, key=lambda run: run.best_scores().mean()) if runs[0].learns else runs[0]
            listed = [
                row for row in run.mistakes if row["cost"] >= _LEAST_LISTED_COST * (one - zero)
            ]
            yield {"agent": agent, "seed": run.seed, "mistakes": listed[:_MISTAKES_ON_PAGE]}

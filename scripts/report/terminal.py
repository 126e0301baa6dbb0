"""The tables of a comparison and of an explanation, printed."""

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from ...agents.comparison.results import Results
from . import cells, mistake_cells

_PIPE_WIDTH = 160
"""The width of the output, in characters, where it goes to a file or a pipe."""

_NEGLIGIBLE_REST = 1e-3
"""What the printed mistakes leave of the regret is mentioned if it is over this share of it."""


def print_results(results: Results) -> None:
    """Print a table for each world, and then the scores across worlds.

    Args:
        results: the study's results.
    """
    console = _console()
    for world, rows in results.table.groupby("world", sort=False):
        first = rows.iloc[0].to_dict()
        console.print(f"\n{world}", style="bold", end=" ")
        console.print(f"({cells.sampling(results.worlds[str(world)].settings)})", style="dim")
        console.print(f"Discounted: {cells.references(first)}")
        done = rows[rows.seeds > 0]
        columns = {c.heading: texts for c, texts in cells.filled_columns(cells.MAIN_COLUMNS, done)}
        if len(done):
            _print_table(console, list(done.agent), columns)
        for status, remark in cells.remarks(results, rows):
            console.print(remark, style="red" if status == "failed" else "yellow", soft_wrap=True)
    # With one world, the bootstrap behind `overall` would be run for nothing.
    if results.runs.world.nunique() > 1 and (across := cells.across_worlds(results.overall)):
        console.print(f"\nAcross {results.overall.worlds[0]} worlds", style="bold", end=" ")
        console.print(f"({cells.score_scale(results)})", style="dim")
        _print_table(console, list(results.overall.agent), across)


def print_explanation(
    title: str, table: pd.DataFrame, episodes: int, most: int, replay: str
) -> None:
    """Print an agent's costliest mistakes.

    Args:
        title: names the agent and the world.
        table: what `explain` gave.
        episodes: how many episodes it played.
        most: the most mistakes to print.
        replay: the command that shows this agent's episodes, without the episode's number.
    """
    console = _console()
    console.print(f"\n{title}", style="bold", end=" ")
    console.print(f"({episodes:,} episodes)", style="dim")
    console.print(mistake_cells.totals(table.attrs))
    rows = table.iloc[:-1].head(most).to_dict("records")
    if not rows:
        console.print("No decision was worse than the solver's.")
        return
    situation, *others = (*mistake_cells.WORD_COLUMNS, *mistake_cells.NUMBER_COLUMNS)
    columns = {each.heading: [each.cell(row) for row in rows] for each in others}
    filled = {heading: texts for heading, texts in columns.items() if any(texts)}
    _print_table(console, [situation.cell(row) for row in rows], filled, situation.heading)
    rest = table.attrs["regret"] - sum(row["cost"] for row in rows)
    if abs(rest) > _NEGLIGIBLE_REST * abs(table.attrs["regret"]):
        console.print(f"All other decisions add {rest:.3g} to the regret.")
    console.print(f"Watch the first: {replay} --episode {rows[0]['episode']}", soft_wrap=True)


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def _print_table(
    console: Console, labels: list[str], columns: dict[str, list[str]], title: str = "agent"
) -> None:
    """Print `columns` of text by their headings, after a column of `labels` under a `title`.

    Where the terminal is too narrow, half of the columns go in a second table.
    """
    listed = list(columns.items())
    needed = sum(max(map(len, [heading, *texts])) + 2 for heading, texts in listed)
    needed += min(max(map(len, [*labels, title])), console.width // 3)
    if needed > console.width and len(listed) > 1:
        half = (len(listed) + 1) // 2
        _print_table(console, labels, dict(listed[:half]), title)
        console.print()
        _print_table(console, labels, dict(listed[half:]), title)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(title, overflow="fold")
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for row in zip(labels, *columns.values(), strict=True):
        table.add_row(*row)
    console.print(table)

"""How a notebook shows a model's table for each action."""

from collections.abc import Sequence

from .. import display
from .validation import Table, content_key


def action_tables(
    event: str,
    tables: Sequence[Table],
    actions: Sequence[str],
    rows: Sequence[str],
    columns: Sequence[str],
) -> list[str]:
    """Show the probabilities of an outcome after each action. Actions with equal tables share one.

    Args:
        event: what a cell is the probability of, such as "next state | state".
        tables: a sparse table for each action, with a row for each state.
        actions: the actions' names.
        rows, columns: the names of the states and of the outcomes.

    Returns:
        The parts for `display.summary`.
    """
    alike: dict[tuple[bytes, ...], list[int]] = {}
    for action, table in enumerate(tables):
        alike.setdefault(content_key(table), []).append(action)
    groups = list(alike.values())
    parts: list[str] = []
    for group in groups[: display.MAX_TABLES]:
        after = display.listed([actions[each] for each in group]) if groups[1:] else "any action"
        caption = f"P({event}) after {after}"
        parts.append(display.table(caption, tables[group[0]], rows, columns, shaded=True))
    if rest := sum(map(len, groups[display.MAX_TABLES :])):
        parts.append(f"The tables of {rest:,} more actions are left out.")
    return parts

"""How a notebook shows the main table of a study."""

from itertools import islice

import pandas as pd

from ...models import display

_HEADINGS = {
    "discounted": "discounted return",
    "discounted_low": "95% from",
    "discounted_high": "to",
    "seeds": "seeds",
    "episodes": "episodes",
}
"""The columns that are shown, each with its heading."""


def world_tables(table: pd.DataFrame) -> list[str]:
    """Show the agents' scores on each of the first worlds, with the optimum and any notes.

    Args:
        table: `Results.table`.

    Returns:
        The parts for `display.summary`.
    """
    worlds = table.groupby("world", sort=False)
    parts: list[str] = []
    for world, rows in islice(worlds, display.MAX_TABLES):
        limits = {"at least": rows.optimum_low.iloc[0], "at most": rows.optimum_high.iloc[0]}
        known = [f"{words} {value:.4g}" for words, value in limits.items() if pd.notna(value)]
        caption = f"{world}, where the optimum is {' and '.join(known)}" if known else str(world)
        cells = rows[list(_HEADINGS)].to_numpy(object)
        parts.append(display.table(caption, cells, list(rows.agent), list(_HEADINGS.values())))
        for row in rows.head(display.MAX_ROWS).to_dict("records"):
            status = "" if row["status"] == "done" else f" ({row['status']})"
            if status or row["note"]:
                parts.append(f"{row['agent']} on {world}{status}: {row['note']}")
    if len(worlds) > display.MAX_TABLES:
        parts.append(f"These are the first {display.MAX_TABLES} worlds; `table` has them all.")
    return parts

"""What is said under a table: who failed or was skipped, and what could not be kept."""

from collections.abc import Iterator

import pandas as pd

from ...agents.comparison.results import Results


def remarks(results: Results, rows: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The status and a line for each row of the table that has a note."""
    for row in rows[(rows.status != "done") | (rows.note != "")].to_dict("records"):
        agent, status = row["agent"], row["status"]
        if status != "done":
            runs = results.records[row["world"], agent]
            seeds = ", ".join(str(run.seed) for run in runs if run.status != "done")
            agent += f" {status}" + (f" on seed {seeds}, which its row omits" * bool(row["seeds"]))
        yield status, f"{agent}: {row['note']}"

"""What the name of a log's column says about it.

`beliefgym learn` asks this of every table, so the file imports none of the learner.
"""

import re
from collections.abc import Iterable

TIME_COLUMNS = ("time", "timestamp", "date", "datetime")
"""The names of a log's column that orders its rows by the clock."""
STEP_SYNONYMS = ("t", "timestep", *TIME_COLUMNS)
"""The other names of a log's column `step`."""
LOG_COLUMNS = ("episode", "step", "action", "reward", "terminated", "truncated", "hidden_state")
"""The roles of a log's columns, apart from the observations. Each is also its default name."""


def role_of(name: object) -> str | None:
    """Return the role that a column has by its `name` alone, in any letter case, or None."""
    plain = str(name).strip().lower()
    return plain if plain in LOG_COLUMNS else "step" if plain in STEP_SYNONYMS else None


def next_column(name: str, columns: Iterable[str]) -> str | None:
    """Find `next_<name>` or `<name>_next` among the `columns`, whatever its case and spacing."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).casefold()

    spellings = (f"next{plain(name)}", f"{plain(name)}next")
    return next((column for column in columns if plain(column) in spellings), None)

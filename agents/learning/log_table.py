"""Episodes as a table with a row for each step: what was seen, what was done, and what came of it.

    episode, step, <observation columns>, hidden_state, action, reward, terminated, truncated

Only `episode`, `action`, `reward` and one observation column are needed. An episode's last
observation may follow in a row with no action, or stand in columns named `next_<column>`.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces

from ...models.arrays import Bools, Floats, Ints
from ...models.files import PathLike
from ...models.sequences.columns import Column
from ...models.sequences.episodes import MISSING, Episodes
from ...models.simulator import START
from .log_columns import LogColumns, is_next
from .log_order import step_order
from .observations import LOG_COLUMNS, MOST_VALUES, Ranges

_DONE = ("done", "dones", "is_done")
_ENDINGS = (*_DONE, "terminal", "terminals", "is_terminal", "is_terminated")
_WHOLE_OBSERVATION = ("observation", "obs", "state")
_MOST_AMONG_SEVERAL = 64
_LEAST_SHARE_TAKEN = 0.75
_NOTE_NAME = re.compile(
    r"(^|[\W_])(comment|note|remark|memo|description|operator|author|user|username|by)s?($|[\W_])",
    re.IGNORECASE,
)
_SENTENCE_OR_DATE = re.compile(r"(\S+\s+){4}\S|\d+([-/.])\d+\2\d|\d+:\d\d")


class Log(NamedTuple):
    episodes: Episodes
    columns: list[Column]
    actions: Column


def read_log(
    source: pd.DataFrame | PathLike,
    drop: Sequence[str] = (),
    literal: Sequence[str] = (),
    columns: Sequence[Column] | None = None,
    actions: spaces.Discrete[Any] | None = None,
) -> Log:
    """The episodes, each made contiguous. The columns and actions are inferred unless given."""
    table = LogColumns(source, drop, literal)
    names = _observation_names(table, columns)
    taken, choice = _actions(table, actions)
    order, lasts = step_order(table)
    if columns is None:
        most = MOST_VALUES if len(names) == 1 else _MOST_AMONG_SEVERAL
        found = [table.inferred(name, most) for name in names]
        pairs, columns = [pair for pair, _ in found], [column for _, column in found]
        for pair, column in found:
            _require_sensor(table, column, pair[0], order, lasts, alone=len(names) == 1)
    else:
        pairs = [table.with_next(name) for name in names]
    readings, following = np.stack(pairs, axis=2)
    for rows in (readings, following):
        _require_within(table, columns, rows)
    return Log(_episodes(table, order, lasts, readings, following, taken), list(columns), choice)


def _episodes(
    table: LogColumns, order: Ints, lasts: Bools, readings: Floats, following: Floats, actions: Ints
) -> Episodes:
    acts, rewards = actions[order] != MISSING, table.numbers("reward")[order]
    ended, cut = (table.flags(name)[order] for name in ("terminated", "truncated"))
    # The ending may be marked on the row of the last observation.
    ended = acts & (ended | (~lasts & np.roll(ended & ~acts, -1)))
    continues = ~lasts & np.roll(acts, -1)
    for wrong, problem in (
        (~acts & ~lasts, "the action is missing, which only an episode's last row allows"),
        (acts & ~np.isfinite(rewards), "the reward is missing or infinite"),
        (~acts & (np.abs(rewards) > 0), "a reward belongs in the row of the action that earned it"),
        ((ended | cut) & continues, "the episode ends here, yet has later rows with its number"),
    ):
        if wrong.any():
            table.refuse(order[wrong.argmax()], problem)
    if not acts.any():
        raise ValueError(f"{table.title} has no step: no row has an action.")
    # Each row becomes an arrival. An episode whose last row has an action gets one more.
    copies = 1 + (lasts & acts)
    source = np.repeat(np.arange(len(order)), copies)
    added = np.append(False, source[1:] == source[:-1])
    cause = np.where(added, source, source - 1)
    first = ~added & np.roll(lasts, 1)[source]
    return Episodes(
        np.where(first, START, actions[order][cause]),
        np.where(added[:, None], following[order][source], readings[order][source]),
        np.where(first, 0.0, rewards[cause]),
        ~first & ended[cause],
        np.where(added, MISSING, _states(table)[order][source]),
    )


def _require_within(table: LogColumns, columns: Sequence[Column], rows: Floats) -> None:
    if fault := Ranges(list(columns)).first_fault(rows):
        table.refuse(*fault)


def _observation_names(table: LogColumns, wanted: Sequence[Column] | None) -> list[str]:
    """The columns with no other role. Those of an env are matched by name, or else in order."""
    free = [name for name in table.names if name not in LOG_COLUMNS]
    done = [name for name in free if name.lower() in _ENDINGS]
    if done and "terminated" not in table.names:
        raise ValueError(
            f"{table.title}: rename {done[0]!r} to 'terminated' if the task itself ended "
            "there, or to 'truncated' if time ran out."
        )
    by_name = {name.casefold(): name for name in free} | {name: name for name in free}
    matches = [by_name.get(each.name) or by_name.get(each.name.casefold()) for each in wanted or ()]
    if matches and all(matches):
        return list(filter(None, matches))
    spare = {name for name in done if name.lower() in _DONE} | {*map(table.next_name, free)}
    names = [name for name in free if name not in spare and not table.is_index(name)]
    for name in names:  # As a sensor, it would show the agent the future.
        if any(is_next(name, other) for other in _WHOLE_OBSERVATION):
            raise ValueError(
                f"{table.title}: {name!r} follows no column. Name it next_<column>, or drop it."
            )
    if not names or (wanted is not None and len(names) != len(wanted)):
        count = len(wanted) if wanted else "some"
        raise ValueError(f"{table.title} needs {count} observation column(s); found {names}.")
    if any(match not in (None, name) for match, name in zip(matches, names, strict=False)):
        raise ValueError(
            f"{table.title}: the columns {names} match the env's neither by name nor in order. "
            f"Name them {[column.name for column in wanted or ()]}."
        )
    return names


def _require_sensor(
    table: LogColumns, column: Column, values: Floats, order: Ints, lasts: Bools, alone: bool
) -> None:
    """Refuse a column of words that seems to be about the log, unless its name says otherwise."""
    if alone or not column.labels or column.name.lower().startswith("obs"):
        return
    known = ~np.isnan(values[order])
    filled, episodes = order[known], np.cumsum(np.roll(lasts, 1))[known]
    changes = np.diff(values[filled])[np.diff(episodes) == 0] != 0
    for suspect, reason in (
        (_NOTE_NAME.search(column.name), "is named like notes"),
        (len(filled) <= len(values) / 2, "is mostly empty"),
        (any(map(_SENTENCE_OR_DATE.match, column.labels)), "holds sentences or dates"),
        (len(changes) and changes.mean() < 0.01, "hardly ever changes within an episode"),
    ):
        if suspect and len(filled):
            table.refuse(
                row := filled.min(),
                f"column {column.name!r}, here {column.labels[int(values[row])]!r}, {reason}, so "
                f"it may be no sensor. Leave it out with drop=[{column.name!r}] (--drop) or, if "
                f"the agent does see it, rename it {'obs_' + column.name!r}",
            )


def _actions(table: LogColumns, space: spaces.Discrete[Any] | None) -> tuple[Ints, Column]:
    """Each row's action, from 0, or `MISSING`."""
    if space is None:
        (values, _), column = table.inferred("action", MOST_VALUES)
        column = column if column.labels else _numbered_actions(table, values)
    else:
        values, column = table.numbers("action"), Column("action", int(space.n), int(space.start))
    _require_within(table, [column], values[:, None])
    return np.where(np.isnan(values), MISSING, values - column.start).astype(np.int64), column


def _numbered_actions(table: LogColumns, values: Floats) -> Column:
    """The range of the numbers, if they nearly fill it. Those such as 5, 15, 25 may be names."""
    taken = np.unique(values[~np.isnan(values)])
    size, fractions = taken[-1] - taken[0] + 1, taken[taken % 1 > 0]
    if len(fractions) or len(taken) < _LEAST_SHARE_TAKEN * size:
        odd = fractions[0] if len(fractions) else taken[np.diff(taken).argmax() + 1]
        table.refuse(
            int(np.argmax(values == odd)),
            f"action {odd:g} is not one of consecutive whole numbers. To make each logged value an "
            f"action, pass literal=[{table.names['action']!r}] (--literal). To have all of an "
            "env's actions, pass env= (--env)",
        )
    return Column("action", int(size), int(taken[0]))


def _states(table: LogColumns) -> Ints:
    if "hidden_state" not in table.names or table.is_empty("hidden_state"):
        return np.full(table.length, MISSING)
    (values, _), _ = table.inferred("hidden_state", MOST_VALUES)
    _require_within(table, [Column("hidden_state", MOST_VALUES)], values[:, None])
    return np.array(np.nan_to_num(values, nan=MISSING), np.int64)

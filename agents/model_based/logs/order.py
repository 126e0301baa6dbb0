"""Put the rows of a log in order: by episode, and then by a count of steps, a date or a time.

Where the step column cannot settle the order, the log is refused, never sorted by guess.
"""

from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from ....models.numerics.arrays import Array, Bools, Ints
from ..column_names import TIME_COLUMNS, role_of
from .columns import LogColumns
from .dates import has_utc_offset, is_time_of_day, possible_times
from .options import Option
from .roles import ColumnRoles

# The fix for dates that cannot be read, or can be read in several ways.
_USE_ISO_DATES = "Write dates as 2024-12-31 23:59:00"
# The amount by which clocks go back.
_HOUR = np.timedelta64(1, "h")
_CLOCK_CHANGE_HOURS = (23, 0, 1, 2, 3)
"""The local hours that are repeated, in one country or another, when daylight saving ends."""


class RowOrder(NamedTuple):
    """The N rows of a log, sorted.

    Attributes:
        rows: (N,): the place of each in the log.
        same_episode: (N,): whether the row after it has the same episode label. In a log with no
            episode column, that is true of all but the last.
        skips: (N,): whether the step column shows that the row after it is not its next step.
    """

    rows: Ints
    same_episode: Bools
    skips: Bools


def sort_rows(table: LogColumns, roles: ColumnRoles) -> RowOrder:
    """Sort a log by episode, in order of first appearance, and then by its step column, if any.

    Args:
        table: the log.
        roles: what its columns hold.

    Returns:
        The order of its rows.
    """
    episodes = _episode_numbers(table, roles.episode)
    rows = np.argsort(episodes, kind="stable")
    same_episode = np.append(np.diff(episodes[rows]) == 0, False)
    file_order = RowOrder(rows, same_episode, np.zeros(table.length, bool))
    if roles.step is None:
        return file_order
    if table.holds_labels(roles.step):
        return _by_date(table, roles, roles.step, episodes, file_order)
    steps = table.numbers(roles.step)
    if np.isnan(steps).any():
        table.refuse(int(np.isnan(steps).argmax()), "the step is missing")
    increments = np.append(np.diff(steps[rows]), 0)
    is_sorted = not (same_episode & (increments < 0)).any()
    # With no episode column, a count that starts again cannot sort the rows, only check them.
    if not is_sorted and (roles.episode or len(pd.unique(steps)) == table.length):
        rows = np.lexsort((steps, episodes))
        increments = np.append(np.diff(steps[rows]), 0)
    if _is_count(roles.step, increments[same_episode]):
        return RowOrder(rows, same_episode, same_episode & (increments != 1))
    return _by_time(table, roles, roles.step, steps, episodes, file_order)


def _is_count(name: str, increments: Array) -> bool:
    """Whether a column of numbers counts the steps, so that a gap in it is a step left out."""
    if role_of(name) == "step":
        return name.strip().lower() not in TIME_COLUMNS and bool(np.any(increments == 1))
    return bool(2 * np.sum(increments == 1) > len(increments))


def _episode_numbers(table: LogColumns, name: str | None) -> Ints:
    """Each row's episode, counted as they first appear."""
    if name is None:
        return np.zeros(table.length, np.int64)
    if table.is_numeric(name):
        labels = table.numbers(name)
    else:
        codes = table.labels(name).codes
        labels = np.where(codes < 0, np.nan, codes)
    episodes = pd.factorize(labels)[0]
    if episodes.min() < 0:
        table.refuse(int(episodes.argmin()), "the episode is missing")
    return episodes


def _by_date(
    table: LogColumns, roles: ColumnRoles, name: str, episodes: Ints, file_order: RowOrder
) -> RowOrder:
    """Find the order on which all formats of the dates agree, such as day first and month first.

    Args:
        table, roles: the log, and what its columns hold.
        name: the column of dates.
        episodes: (N,) each row's episode.
        file_order: the rows sorted by episode alone.
    """
    codes, texts = table.words(name)
    candidates = [times[codes] for times in possible_times(texts)]
    complete = [times for times in candidates if not np.isnat(times).any()]
    if not complete:
        row = max(int(np.isnat(times).argmax()) for times in candidates)
        problem = f"cannot read {texts[codes[row]]!r} as a step, a date or a time"
        _ask_for_step(table, name, row, problem, _USE_ISO_DATES)
    times = complete[0]
    example = texts[codes[0]]
    if is_time_of_day(example):
        backwards = file_order.same_episode[:-1] & (
            times[file_order.rows[1:]] < times[file_order.rows[:-1]]
        )
        if backwards.any() and roles.episode:
            row = file_order.rows[backwards.argmax() + 1]
            problem = f"{texts[codes[row]]!r} may be past midnight, which changes the order"
            _ask_for_step(table, name, row, problem, _USE_ISO_DATES)
        return file_order._replace(skips=np.append(backwards, False))
    for other in complete[1:]:
        rows = np.lexsort((times, episodes))
        others = np.lexsort((other, episodes))
        if (differs := rows != others).any():
            row = rows[differs.argmax()]
            problem = f"{texts[codes[row]]!r} can be read as several dates, which changes the order"
            _ask_for_step(table, name, row, problem, _USE_ISO_DATES)
    if not has_utc_offset(example) and (turn := _clock_change(times, file_order)) is not None:
        problem = (
            f"at {texts[codes[turn]]!r} the clocks may have gone back, so the order is unclear"
        )
        _ask_for_step(table, name, turn, problem, "Write each time with its offset, such as +01:00")
    return _by_time(table, roles, name, times, episodes, file_order)


def _by_time(
    table: LogColumns,
    roles: ColumnRoles,
    name: str,
    times: Array,
    episodes: Ints,
    file_order: RowOrder,
) -> RowOrder:
    """Sort by time. Rows with equal times keep their order, but only if the log is oldest first.

    Args:
        table, roles, name, episodes, file_order: as for `_by_date`.
        times: (N,) each row's time, as a number or a `datetime64`.
    """
    earlier = times[file_order.rows[:-1]]
    later = times[file_order.rows[1:]]
    within = file_order.same_episode[:-1]
    backwards = within & (later < earlier)
    # If no time changes within an episode, only the order of the episodes shows the direction.
    if not backwards.any() and ((within & (later > earlier)).any() or times[0] <= times[-1]):
        if roles.episode or roles.has_next_observations:
            return file_order
        # With nothing to tell episodes apart, equal times may be those of several that interleave.
        return file_order._replace(skips=np.append(later == earlier, False))
    rows = np.lexsort((times, episodes))
    ties = within & (times[rows[1:]] == times[rows[:-1]])
    if ties.any() and roles.episode is None:  # The time may start again with each episode.
        return file_order._replace(skips=np.append(backwards, False))
    if ties.any():
        problem = (
            f"two steps of this episode have the same {name!r}, and the log is not oldest first, "
            "so their order is unknown"
        )
        _ask_for_step(table, name, rows[ties.argmax() + 1], problem, "Put the steps in order")
    return file_order._replace(rows=rows)


def _clock_change(times: Array, file_order: RowOrder) -> int | None:
    """A row at which a log that is otherwise in order turns back, at night, by up to an hour."""
    later = file_order.rows[1:][file_order.same_episode[:-1]]
    increments = np.diff(times[file_order.rows])[file_order.same_episode[:-1]] / _HOUR
    against = increments < 0 if np.sum(increments > 0) >= np.sum(increments < 0) else increments > 0
    rows = later[against]
    at_night = np.isin(pd.DatetimeIndex(times[rows]).hour, _CLOCK_CHANGE_HOURS)
    suspects = rows[at_night & (np.abs(increments[against]) <= 1)]
    # In a shuffled log, most of the steps back are of other sizes, or at other hours.
    return int(suspects[0]) if len(suspects) and 2 * len(suspects) >= len(rows) else None


def _ask_for_step(table: LogColumns, name: str, row: int, problem: str, fix: str) -> NoReturn:
    """Refuse a step column, and name the options that would do without it.

    Args:
        table, name: the log and that column.
        row, problem: where the order is unclear, and why.
        fix: how to correct the column itself.
    """
    table.ask(
        row,
        f"{problem}. {fix}, or add ",
        Option("step", "COLUMN"),
        " for a column that counts the steps. If the rows are already in order, leave this column "
        "out: use ",
        Option("drop", [name]),
        " in place of any step option",
    )

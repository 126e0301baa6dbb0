"""Put the rows of a log in order: by episode, and then by a count of steps, a date or a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd

from ...models.arrays import Array, Bools, Ints
from .log_columns import LogColumns

_COUNTS = ("step", "t", "timestep")
# With a space for each mark between the parts. The empty date is for a time of day alone.
_DATES = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%y %m %d", "%d %m %y", "%m %d %y", "")
_NAMED_DATES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_TIMES = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S %f", "%I:%M %p", "%I:%M:%S %p")
_MARKS = re.compile(r"[-/.,\s]+")
_FIX = "Write dates as 2024-12-31 23:59:00, or drop the column if the rows are in order"


def step_order(table: LogColumns) -> tuple[Ints, Bools]:
    """The rows by episode and then by step, and which of them are an episode's last."""
    episodes = _episode_numbers(table)
    if "step" not in table.names:
        order: Ints = np.argsort(episodes, kind="stable")
    elif table.is_worded("step"):
        order = _by_time(table, episodes)
    else:
        order = _by_number(table, episodes)
    return order, np.append(np.diff(episodes[order]) != 0, True)


def _episode_numbers(table: LogColumns) -> Ints:
    """Each row's episode, counted as they first appear."""
    if table.is_numeric("episode"):
        labels = table.numbers("episode")
    else:
        codes = table.labels("episode").codes
        labels = np.where(codes < 0, np.nan, codes)
    episodes = pd.factorize(labels)[0]
    if episodes.min() < 0:
        table.refuse(int(episodes.argmin()), "the episode is missing")
    return episodes


def _by_number(table: LogColumns, episodes: Ints) -> Ints:
    steps = table.numbers("step")
    order = np.lexsort((steps, episodes))
    within, strides = np.diff(episodes[order]) == 0, np.diff(steps[order])
    is_count = table.names["step"].strip().lower() in _COUNTS and np.any(strides[within] == 1)
    if (wrong := within & ((strides != 1) if is_count else ~(strides > 0))).any():
        table.refuse(order[wrong.argmax() + 1], "a step of this episode is repeated or left out")
    return order


def _by_time(table: LogColumns, episodes: Ints) -> Ints:
    """The order on which all readings agree, such as with the day first and with the month."""
    codes, words = table.words("step")
    readings = [_times(words, "ISO8601")[codes]]
    if np.isnat(readings[0]).any():
        plain = [_MARKS.sub(" ", word) for word in words]
        readings += [_times(plain, form)[codes] for form in _formats(plain[codes[0]])]
    orders = [np.lexsort((times, episodes)) for times in readings if not np.isnat(times).any()]
    if not orders:
        row = max(int(np.isnat(times).argmax()) for times in readings)
        table.refuse(row, f"cannot read {words[codes[row]]!r} as a step, a date or a time. {_FIX}")
    if of_day := re.match(r"\d+:", words[codes[0]]):  # Only the rows' order tells of midnight.
        orders.append(np.argsort(episodes, kind="stable"))
    if (differs := np.any(np.not_equal(orders, orders[0]), axis=0)).any():
        row = orders[0][differs.argmax()]
        doubt = "may be past midnight" if of_day else "can be read as several dates"
        table.refuse(row, f"{words[codes[row]]!r} {doubt}, which changes the order. {_FIX}")
    return orders[0]


def _formats(example: str) -> Iterator[str]:
    for date, time in product(_DATES + _NAMED_DATES, _TIMES):
        with suppress(ValueError):
            datetime.strptime(example, form := f"{date} {time}".strip())
            yield form


def _times(words: list[str], form: str) -> Array:
    times = pd.to_datetime(words, format=form, errors="coerce", utc=True)
    return times.tz_localize(None).to_numpy()

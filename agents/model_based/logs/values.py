"""Turn a log's observations and actions into numbers, and find what kind of column each is.

With no env to give the spaces, the constants below decide whether whole numbers name states or
measure something. They are round numbers, and are not tuned.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ....models.io.tables.words import MISSING_WORDS, is_number
from ....models.learning.columns import Column
from ....models.numerics.arrays import Floats
from ..observations import MAX_COLUMN_VALUES
from .columns import LogColumns
from .options import Option

# A column with more different words than this, or than half of its rows, is free text.
_MAX_LOG_LABELS = 1000
# So many words are allowed even in a short log.
_FEW_LABELS = 20
# An error message lists at most this many labels.
MAX_LISTED_LABELS = 30
_ALWAYS_DISCRETE = 64
"""Whole numbers that span up to this many values are discrete."""
_MIN_VISITS = 4
"""Values recur, as states do and prices do not, if they occur this often on average."""
# The numbers of states may span this many values, even if few of them occur.
_SMALL_SPAN = 1000
# Beyond that, they may span this many values for each one that occurs.
_MAX_SPAN_PER_VALUE = 20
# Fractions are real-valued actions if there are this many values. Fewer may be a menu of choices.
_MIN_REAL_ACTION_VALUES = 20
# Numbered actions must fill this share of their range. Otherwise they may be amounts or codes.
_MIN_SHARE_TAKEN = 0.75


class ColumnValues(NamedTuple):
    """A column of N rows as numbers, with NaN for a gap.

    Attributes:
        numbers: (2, N): the column, then the column of its next values, or NaN if there is none.
        column: its name and its range.
    """

    numbers: Floats
    column: Column


def read_numbers(table: LogColumns, name: str, next_name: str | None) -> Floats:
    """Read a column of numbers.

    Args:
        table: the log.
        name: the column.
        next_name: the column of its next values, if any.

    Returns:
        (2, N): the numbers of the two columns, with NaN for a gap.
    """
    following = table.numbers(next_name) if next_name else np.full(table.length, np.nan)
    numbers = np.array([table.numbers(name), following])
    if np.isinf(numbers).any():
        table.refuse(int(np.isinf(numbers).any(axis=0).argmax()), f"{name} is infinite")
    return numbers


def read_labels(
    table: LogColumns,
    name: str,
    next_name: str | None,
    labels: Sequence[str],
    are_fixed: bool = False,
) -> Floats:
    """Read a column of words whose numbers are known.

    Args:
        table, name, next_name: as for `read_numbers`.
        labels: the words, in the order of their numbers.
        are_fixed: whether they are those of a finished model, so that no option can change them.

    Returns:
        (2, N): each cell's index in `labels`, with NaN for a gap.
    """

    def key(word: str) -> str | float:
        """In a column with gaps, the label 5 is often saved as 5.0."""
        return float(word.replace(",", ".")) if is_number(word) else word

    places = {key(label): place for place, label in enumerate(labels)}
    if len(places) < len(labels):
        raise ValueError(f"The labels of column {name!r} must all differ; got {list(labels)}.")
    numbers = np.full((2, table.length), np.nan)
    for part, column in enumerate(filter(None, (name, next_name))):
        codes, words = table.words(column)
        found = [places.get(key(word), np.nan if word in MISSING_WORDS else -1) for word in words]
        numbers[part] = np.array(found)[codes]
        if (unknown := numbers[part] < 0).any():
            row = int(unknown.argmax())
            listed = list(labels[:MAX_LISTED_LABELS])
            problem = f"{words[codes[row]]!r} in column {column!r} is none of {listed}"
            if are_fixed:
                table.refuse(row, problem)
            table.ask(
                row,
                f"{problem}. To say what the log calls each value, in the order of their numbers, "
                "add ",
                Option("labels", {name: ["FIRST", "SECOND", "..."]}),
            )
    return numbers


def infer_values(
    table: LogColumns,
    name: str,
    next_name: str | None = None,
    alone: bool = False,
    is_state: bool = False,
) -> ColumnValues:
    """Read a column of which nothing is known. Words are numbered in sorted order.

    Args:
        table: the log.
        name, next_name: the column, and the column of its next values, if any.
        alone: whether it is the whole observation, and so may be the number of a state.
        is_state: whether there is a further reason to think that it is one.

    Returns:
        Its numbers, and its range if it is discrete.
    """
    if table.holds_labels(name):
        return _sorted_words(table, name, next_name)
    numbers = read_numbers(table, name, next_name)
    if np.isnan(numbers[0]).all():
        raise ValueError(f"{table.title}: column {name!r} is empty. Leave it out, or fill it in.")
    if (np.floor(numbers) < numbers).any():
        return ColumnValues(numbers, Column(name))
    low = np.nanmin(numbers)
    high = np.nanmax(numbers)
    most = _ALWAYS_DISCRETE
    if alone and max(high, high - low) >= most:
        most = min(_widest_span(numbers[0][~np.isnan(numbers[0])], is_state), MAX_COLUMN_VALUES)
    start = 0 if low >= 0 and high < most else low
    if high - start >= most:
        return ColumnValues(numbers, Column(name))
    return ColumnValues(numbers, Column(name, int(high - start) + 1, int(start)))


def _widest_span(values: Floats, is_state: bool) -> int:
    """The widest range in which these whole numbers are taken to number states, not to measure."""
    distinct = len(pd.unique(values))
    if _MIN_VISITS * distinct <= len(values):
        return MAX_COLUMN_VALUES if is_state else max(_SMALL_SPAN, _MAX_SPAN_PER_VALUE * distinct)
    return max(_SMALL_SPAN, _MAX_SPAN_PER_VALUE * distinct) if is_state else _ALWAYS_DISCRETE


def _sorted_words(table: LogColumns, name: str, next_name: str | None) -> ColumnValues:
    codes, labels = table.labels(name, next_name)
    most = min(_MAX_LOG_LABELS, max(table.length // 2, _FEW_LABELS))
    if not 0 < len(labels) <= most:
        raise ValueError(
            f"{table.title}: column {name!r} has {len(labels):,} different words, and the limit "
            f"for a log of this length is {most:,}. Leave it out, or save its numbers plainly."
        )
    numbers = np.full(2 * table.length, np.nan)
    numbers[: len(codes)] = np.where(codes < 0, np.nan, codes)
    return ColumnValues(numbers.reshape(2, -1), Column(name, len(labels), 0, labels))


def infer_actions(table: LogColumns, name: str) -> ColumnValues:
    """Read actions of which nothing is known: words, whole numbers, or real numbers.

    Whole numbers must nearly fill their range. Real numbers must take many different values.

    Args:
        table: the log.
        name: the column of actions.

    Returns:
        Their numbers and their range.
    """
    numbers, column = infer_values(table, name)
    if column.labels:
        return ColumnValues(numbers, column)
    taken = np.sort(pd.unique(numbers[0][~np.isnan(numbers[0])]))
    size = taken[-1] - taken[0] + 1
    fractions = taken[taken % 1 > 0]
    if len(fractions) and len(taken) >= _MIN_REAL_ACTION_VALUES:
        return ColumnValues(numbers, Column(name))
    if len(fractions) or len(taken) < _MIN_SHARE_TAKEN * size:
        odd = fractions[0] if len(fractions) else taken[np.diff(taken).argmax() + 1]
        table.ask(
            int(np.argmax(numbers[0] == odd)),
            f"action {odd:g} is not one of consecutive whole numbers. To make each logged value an "
            "action, add ",
            Option("literal", [name]),
            ". To have all of an env's actions, add ",
            Option("env", "ENV_ID"),
        )
    return ColumnValues(numbers, Column(name, int(size), int(taken[0])))

"""Read a log: a table with a row for each step, of what was observed, done and earned.

The work has four stages, each in a file of its own: find the columns' roles (`roles.py`), turn
their cells into numbers (`values.py`), sort the rows (`order.py`), and join them into episodes
(`episodes.py`, with `endings.py`).
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....envs.coding.actions import action_codes
from ....models.errors import UnsuitableError
from ....models.io.files import PathLike
from ....models.learning.columns import Column
from ....models.learning.episodes import Episodes
from ....models.numerics.arrays import Floats, Ints
from ....models.numerics.checks import require_choice
from ....models.numerics.codes import MISSING, MixedRadix
from ....models.simulator import START
from ...task import Task
from ..column_names import role_of
from ..labels import LogNames, env_labels
from ..observations import MAX_COLUMN_VALUES, Ranges, columns_of, reader_for
from .columns import LogColumns
from .episodes import join_steps
from .options import LogOptions, Option, OptionNeededError, as_list
from .order import sort_rows
from .roles import ColumnRoles, find_roles, same_roles
from .steps import LogSteps
from .values import (
    MAX_LISTED_LABELS,
    ColumnValues,
    infer_actions,
    infer_values,
    read_labels,
    read_numbers,
)


class LogLayout(NamedTuple):
    """How a log was read, so that others like it can be read in the same way.

    Attributes:
        roles: what its columns hold.
        literal: the columns in which every cell is a label.
        columns: the range and the words of each observation column, and then of each action column.
    """

    roles: ColumnRoles
    literal: Sequence[str]
    columns: list[Column]


class Log(NamedTuple):
    """A log, ready to learn from.

    Attributes:
        episodes: its steps, with each episode contiguous.
        columns: the parts of an observation.
        actions: the range of each component of an action, and its labels if they are words.
        names: what the log calls those columns.
        is_shuffled: whether its rows are separate transitions, as in a replay buffer.
        layout: how it was read.
    """

    episodes: Episodes
    columns: list[Column]
    actions: list[Column]
    names: LogNames
    is_shuffled: bool
    layout: LogLayout


def read_log(
    source: pd.DataFrame | PathLike, options: LogOptions | None = None, task: Task | None = None
) -> Log:
    """Read a log into episodes.

    Args:
        source: a DataFrame, or the file of a table.
        options: what the user says about its columns.
        task: that of the env which the log is for. It gives the spaces and the time limit.
            Without it, the spaces are inferred.

    Returns:
        The episodes, with the ranges and the names of their columns.

    Raises:
        OptionNeededError: if the log is ambiguous.
        ValueError: if it is damaged, or an option is wrong.
    """
    options = options or LogOptions()
    table = LogColumns(_with_index_levels(source, options), options.literal)
    env_names = [column.name for column in _env_columns(task)] if task else None
    roles = find_roles(table, options, env_names)
    values = _read_values(table, roles, options, task)
    observed = values[: len(roles.observations)]
    taken = values[len(roles.observations) :]
    observations, next_observations = np.stack([each.numbers for each in observed], axis=2)
    columns = [each.column for each in observed]
    components = [each.column for each in taken]
    _require_within(table, columns, observations)
    _require_within(table, columns, next_observations)
    controls = _real_actions(table, taken, task)
    if controls is not None:
        components = [Column(each.name) for each in components]
    states, state_words = _hidden_states(table, roles.hidden_state)
    steps = LogSteps(
        observations,
        next_observations,
        _action_numbers(table, taken),
        table.numbers(roles.reward),
        table.flags(roles.terminated),
        table.flags(roles.truncated),
        states,
    )
    endings = options.endings if isinstance(options.endings, str) else None
    order = sort_rows(table, roles)
    time_limit = task.horizon if task else None
    episodes, is_shuffled = join_steps(table, roles, steps, order, endings, time_limit)
    episodes = _with_controls(episodes, controls)
    if options.drop and options.observations is None and task is None:
        _refuse_end_flags(table, list(roles.observations), episodes)
    names = [*roles.observations, *roles.actions]
    in_sorted_order = [
        name
        for name, column in zip(names, [*columns, *components], strict=True)
        if column.labels and task is None and name not in map(table.spelled, options.labels)
    ]
    log_names = LogNames(list(roles.observations), roles.actions[0], in_sorted_order, state_words)
    layout = LogLayout(roles, options.literal, [*columns, *components])
    return Log(episodes, columns, components, log_names, is_shuffled, layout)


def read_again(
    source: pd.DataFrame | PathLike, layout: LogLayout
) -> "tuple[Episodes, Ints, pd.Index[Any]]":
    """Read the observations and actions of a log like one that has been read before.

    Args:
        source: a DataFrame, or the file of a table. It needs no rewards.
        layout: that of the earlier log.

    Returns:
        The episodes, with no rewards, in which only a flag terminates; the log's row for each of
        their rows, or `MISSING` for what followed a last action; and the labels of the log's rows.
    """
    roles = layout.roles
    options = LogOptions(roles.episode, roles.step, roles.actions, None, list(roles.observations))
    # A literal column that is not needed here may be absent.
    needed = [roles.episode, roles.step, *roles.observations, *roles.actions]
    literal = [name for name in as_list(layout.literal) if name in needed]
    table = LogColumns(_with_index_levels(source, options), literal)
    roles = same_roles(table, roles)
    pairs = [*roles.observations.items(), *((name, None) for name in roles.actions)]
    values = []
    for (name, next_name), column in zip(pairs, layout.columns, strict=True):
        if column.labels:
            numbers = read_labels(table, name, next_name, column.labels, True) + column.start
        else:
            numbers = read_numbers(table, name, next_name)
        _require_within(table, [column], numbers[0][:, None])
        values.append(ColumnValues(numbers, column))
    observed = values[: len(roles.observations)]
    taken = values[len(roles.observations) :]
    observations, next_observations = np.stack([each.numbers for each in observed], axis=2)
    steps = LogSteps(
        observations,
        next_observations,
        _action_numbers(table, taken),
        np.zeros(table.length),
        table.flags(roles.terminated),
        table.flags(roles.truncated),
        np.arange(table.length),  # In place of a hidden state, each row carries its own number.
    )
    episodes, _ = join_steps(table, roles, steps, sort_rows(table, roles), "truncated", None)
    return _with_controls(episodes, _real_actions(table, taken, None)), episodes.states, table.index


def _with_controls(episodes: Episodes, controls: Floats | None) -> Episodes:
    """Put the real `controls`, if any, in place of the row numbers that stood for them."""
    if controls is None:
        return episodes
    is_first = episodes.actions == START
    controls = np.where(is_first[:, None], 0.0, controls[episodes.actions])
    return episodes._replace(actions=np.where(is_first, START, 0), controls=controls)


def _env_columns(task: Task) -> list[Column]:
    """Return the columns of the env's observations, which the log must have too."""
    reader = reader_for(task.observation_space)
    if reader.vocabularies:
        raise UnsuitableError(
            "A log cannot be read for an env that shows images or text. Leave out env=, and give "
            "the log a column of words or numbers for each thing that was observed."
        )
    return columns_of(reader)


def _action_numbers(table: LogColumns, taken: list[ColumnValues]) -> Ints:
    """Number each row's action as `ActionNumbers` does, with `MISSING` where there is none.

    A real action gets the number of its row, which follows it as the rows are sorted and joined.
    """
    components = [each.column for each in taken]
    values = np.column_stack([each.numbers[0] for each in taken])
    _require_within(table, components, values)
    gaps = np.isnan(values)
    if (is_partial := gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        table.refuse(int(is_partial.argmax()), "a part of the action is missing")
    if not all(each.size for each in components):
        return np.where(gaps[:, 0], MISSING, np.arange(len(values)))
    offsets = np.nan_to_num(values - [each.start for each in components])
    numbers = MixedRadix([each.size or 1 for each in components]).encode(offsets)
    return np.where(gaps[:, 0], MISSING, numbers)


def _real_actions(table: LogColumns, taken: list[ColumnValues], task: Task | None) -> Floats | None:
    """Return each row's (U,) action if any part is real, having checked the `task`'s bounds."""
    if all(each.column.size for each in taken):
        return None
    if any(each.column.labels for each in taken):
        raise UnsuitableError(f"{table.title}: an action cannot mix words with real numbers.")
    values = np.column_stack([each.numbers[0] for each in taken])
    low, high = (task and action_codes(task.action_space, task.name).bounds) or (-np.inf, np.inf)
    # A table often holds a float32 action to fewer digits than its bound has.
    is_outside = ~np.isclose(values, values.clip(low, high), equal_nan=True) | np.isinf(values)
    if is_outside.any():
        row = int(is_outside.any(axis=1).argmax())
        table.refuse(row, f"the action {values[row]} must be finite, and from {low} to {high}")
    return np.asarray(values.clip(low, high))


def _with_index_levels(
    source: pd.DataFrame | PathLike, options: LogOptions
) -> pd.DataFrame | PathLike:
    """A level of a DataFrame's index is a column if its name or an option gives it a role."""
    if not isinstance(source, pd.DataFrame):
        return source
    wanted = [options.episode, options.step, options.reward]
    for names in (options.action, options.observations):
        wanted += as_list(names) if isinstance(names, Sequence) else []
    filled = {None, *map(role_of, source.columns)}
    levels = {
        str(name): source.index.get_level_values(place)
        for place, name in enumerate(source.index.names)
        if name is not None and name not in source.columns
        if name in wanted or role_of(name) not in filled
    }
    return source.assign(**levels) if levels else source


def _read_values(
    table: LogColumns, roles: ColumnRoles, options: LogOptions, task: Task | None
) -> list[ColumnValues]:
    """Read the observation columns, and last the actions.

    Args:
        table, roles: the log, and what its columns hold.
        options, task: as for `read_log`.
    """
    pairs = [*roles.observations.items(), *((name, None) for name in roles.actions)]
    given = {table.spelled(name): list(map(str, each)) for name, each in options.labels.items()}
    for name in given:
        require_choice("column for labels:", name, [name for name, _ in pairs])
    if task is not None:
        return _read_for_env(table, pairs, given, task)
    values = []
    for name, next_name in pairs:
        if labels := given.get(name):
            column = Column(name, len(labels), 0, labels)
            values.append(ColumnValues(read_labels(table, name, next_name, labels), column))
        elif name in roles.actions:
            values.append(infer_actions(table, name))
            if len(roles.actions) > 1 and (words := values[-1].column.labels):
                raise OptionNeededError(
                    f"{table.title}: the words of column {name!r} need an order, since they are "
                    "one part of the action. Add ",
                    Option("labels", {name: words[:MAX_LISTED_LABELS]}),
                    ".",
                )
        else:
            alone = len(roles.observations) == 1
            # `EpisodeRecorder` gives this name to the number of a `Discrete` observation.
            is_state = alone and (options.state_is_observed or name == "observation")
            values.append(infer_values(table, name, next_name, alone, is_state))
    return values


def _read_for_env(
    table: LogColumns,
    pairs: list[tuple[str, str | None]],
    given: Mapping[str, Sequence[str]],
    task: Task,
) -> list[ColumnValues]:
    """Read columns for a known env, whose numbers they must use.

    Args:
        table: the log.
        pairs: each observation column and that of its next values, and last the action columns.
        given: the labels that the user gave, by column. Other words must be the env's own names.
        task: gives the env and its spaces.
    """
    observed = _env_columns(task)
    components = action_codes(task.action_space, task.name).components
    columns = [*observed, *components]
    if len(pairs) != len(columns):
        raise ValueError(
            f"{table.title} needs {len(components)} action column(s) for this env; found "
            f"{[name for name, _ in pairs[len(observed) :]]}."
        )
    values = []
    for place, ((name, next_name), column) in enumerate(zip(pairs, columns, strict=True)):
        if name not in given and not (column.size and table.holds_labels(name)):
            values.append(ColumnValues(read_numbers(table, name, next_name), column))
            continue
        labels = given.get(name) or env_labels(task.env, len(observed))[min(place, len(observed))]
        if labels is None or len(labels) != column.size:
            raise OptionNeededError(
                f"{table.title}: column {name!r} needs a label for each of the env's "
                f"{column.size or 'continuous'} values. Add ",
                Option("labels", {name: table.labels(name, next_name).words[:MAX_LISTED_LABELS]}),
                ", with the words in the order of the env's numbers.",
            )
        numbers = read_labels(table, name, next_name, labels) + column.start
        values.append(ColumnValues(numbers, column._replace(labels=list(labels))))
    return values


def _require_within(table: LogColumns, columns: list[Column], rows: Floats) -> None:
    if fault := Ranges(columns).first_fault(rows):
        table.refuse(*fault)


def _hidden_states(table: LogColumns, name: str | None) -> tuple[Ints, Sequence[str]]:
    """Return each row's logged state, or `MISSING`, and the words that those numbers stand for."""
    if name is None or table.is_empty(name):
        return np.full(table.length, MISSING), ()
    (states, _), column = infer_values(table, name)
    _require_within(table, [Column(name, MAX_COLUMN_VALUES)], states[:, None])
    return np.array(np.nan_to_num(states, nan=MISSING), np.int64), column.labels or ()


def _refuse_end_flags(table: LogColumns, names: list[str], episodes: Episodes) -> None:
    """Refuse a column that is set only on last steps, where `drop` alone made it an observation.

    As an observation, a flag such as `done` would tell the agent that its action ends the episode.
    """
    rows = episodes.steps
    is_last = ~np.isin(rows + 1, rows)
    for name, before in zip(names, episodes.readings[rows - 1].T, strict=True):
        if len(names) > 1 and (before[is_last] == 1).any() and (before[~is_last] == 0).all():
            raise OptionNeededError(
                f"{table.title}: column {name!r} is true only on last steps, so it may be no "
                "observation. To leave it out, add ",
                Option("observations", [other for other in names if other != name]),
                ". To keep it, list it there too.",
            )

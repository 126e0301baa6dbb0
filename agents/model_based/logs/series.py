"""Read a log of real-valued readings and actions, for a model whose form is known.

The rows are ordered and joined into episodes just as for `learn_from_log`. But the model says how
many readings and controls there are, no reward is needed, and a log may be one long episode.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ....models.filters.kalman.series import Series
from ....models.gaussian.base import AdditiveGaussian
from ....models.io.files import PathLike
from ....models.numerics.arrays import Array, Bools, Ints
from ....models.numerics.checks import require_choice
from ....models.numerics.codes import MISSING
from ....models.real_actions import checked_actions
from ....models.simulator import START, Simulator
from ..column_names import next_column, role_of
from .columns import LogColumns
from .episodes import join_steps
from .options import LogOptions, Option, OptionNeededError, as_list
from .order import sort_rows
from .roles import ENDINGS, ColumnRoles
from .steps import LogSteps
from .values import read_labels, read_numbers

_MAX_RELATIVE_INTERVAL = 1.75
"""A lost row doubles the usual time between rows. Up to this multiple is taken for jitter."""


def read_series(
    source: pd.DataFrame | PathLike,
    model: Simulator,
    options: LogOptions,
    action: str | Sequence[str] | None,
) -> Series:
    """Read a log into episodes for a model.

    Args:
        source: a DataFrame, or the file of a table.
        model: gives the number of readings, and the kind of action.
        options: what the user says about the columns, other than those of the action.
        action: the action's column, or one for each part of a control.

    Returns:
        The episodes, with their actions checked.
    """
    if isinstance(source, pd.DataFrame):
        wanted = {options.episode, options.step} | set(filter(role_of, source.index.names))
        levels = [name for name in source.index.names if name and name in wanted - set(source)]
        source = source.reset_index(levels) if levels else source
    table = LogColumns(source, ())
    roles = _find_roles(table, model, options, action)
    pairs = [read_numbers(table, *pair) for pair in roles.observations.items()]
    readings, next_readings = np.stack(pairs, axis=2)
    for name, column in zip(roles.observations, readings.T, strict=True):
        if np.isnan(column).all():
            raise ValueError(f"{table.title}: column {name!r} is empty.")
    actions, has_action = _read_actions(table, model, roles.actions)
    # Each row's own number stands for its action while the rows are joined.
    steps = LogSteps(
        readings,
        next_readings,
        np.where(has_action, np.arange(table.length), MISSING),
        np.zeros(table.length),
        table.flags(roles.terminated),
        table.flags(roles.truncated),
        np.full(table.length, MISSING),
    )
    if not roles.actions:
        # No row can show, by its lack of an action, that it closes an episode flagged above it.
        is_closing = np.roll(steps.terminated | steps.truncated, 1) & np.isnan(
            table.numbers(roles.reward) if roles.reward else 0.0
        )
        steps.actions[is_closing] = MISSING
    episodes, _ = join_steps(table, roles, steps, sort_rows(table, roles), "truncated", None)
    if roles.step and not (table.holds_labels(roles.step) or roles.has_next_observations):
        _require_even_times(table, roles.step, episodes.actions)
    is_first = episodes.actions == START
    rows = np.where(is_first, has_action.argmax(), episodes.actions)
    bounds = np.append(np.flatnonzero(is_first), len(rows))
    return Series(actions[rows], np.ascontiguousarray(episodes.readings, np.float64), bounds)


def _require_even_times(table: LogColumns, name: str, rows: Ints) -> None:
    """Refuse a log whose times show lost rows, since several steps would be fitted as one.

    Args:
        table, name: the log, and its numeric column of times.
        rows: the row of each action, in order, with `START` before each episode.
    """
    within = (rows[:-1] != START) & (rows[1:] != START)
    later = rows[1:][within]
    times = table.numbers(name)
    intervals = times[later] - times[rows[:-1][within]]
    # A coarse clock gives several rows one time, and so cannot show a lost row.
    if not intervals.size or intervals.min() <= 0:
        return
    usual = np.median(intervals)
    if (is_late := intervals > _MAX_RELATIVE_INTERVAL * usual).any():
        first = is_late.argmax()
        table.ask(
            int(later[first]),
            f"{name!r} moves on by {intervals[first]:g} where it usually does by {usual:g}, so "
            "rows seem to be missing. Put them back with empty readings, or make each unbroken "
            "stretch an episode. If every row is one step of the model, use ",
            Option("drop", [name]),
            " in place of any step option",
        )


def _find_roles(
    table: LogColumns, model: Simulator, options: LogOptions, action: str | Sequence[str] | None
) -> ColumnRoles:
    """Return the roles, with "" for an absent reward.

    Args:
        table: the log.
        model, options, action: as for `read_series`.
    """
    free = [name for name in table.names if not table.is_index(name)]

    def claim(role: str, given: object) -> str:
        name = table.spelled(given)
        require_choice(f"column for {role}:", name, table.names)
        if name in claimed:
            raise ValueError(f"{table.title}: column {name!r} has two roles. It may have only one.")
        claimed.add(name)
        return name

    claimed: set[str] = set()
    for name in set(as_list(options.drop)):
        claim("drop", name)
    given = {"episode": options.episode, "step": options.step}
    if isinstance(options.endings, Mapping):
        for kind, name in options.endings.items():
            require_choice("kind of ending", kind, ENDINGS)
            given[kind] = name
    named = {role: claim(role, name) for role, name in given.items() if name is not None}
    actions = [claim("action", name) for name in as_list(action or [])]
    stated = options.observations or {}
    stated = stated if isinstance(stated, Mapping) else dict.fromkeys(as_list(stated))
    observations = {
        claim("observations", name): following and claim("next observations", following)
        for name, following in stated.items()
    }
    free = [name for name in free if name not in claimed]
    for name in free:
        role = role_of(name)
        if role and not given.get(role):
            if role == "step" and role in named:
                raise OptionNeededError(
                    f"{table.title} has two columns for the step. Add ", Option("step", name), "."
                )
            named[role] = name
    actions = actions or _numbered(free, "action")
    free = [name for name in free if not role_of(name) and name not in actions]
    if not observations:
        following = {next_column(name, free) for name in free}
        candidates = [name for name in free if name not in following]
        found = candidates if len(candidates) == 1 else _numbered(candidates, "observation")
        observations = dict.fromkeys(found)
    spare = [name for name in free if name not in observations]
    observations = {name: other or next_column(name, spare) for name, other in observations.items()}

    channels = model.reading_size if isinstance(model, AdditiveGaussian) else len(observations) or 1
    _require_columns(table, "observations", list(observations), channels, free)
    if model.action_bounds is not None:
        _require_columns(table, "action", actions, len(model.action_bounds[0]), spare)
    elif len(model.action_names) > 1:
        _require_columns(table, "action", actions, 1, spare)
    elif action is not None:
        raise ValueError("The model takes no action, so leave out `action`, or give it a control.")
    else:
        actions = []
    roles = ColumnRoles(
        episode=named.get("episode"),
        step=named.get("step"),
        actions=actions,
        reward=named.get("reward", ""),
        terminated=named.get("terminated"),
        truncated=named.get("truncated"),
        hidden_state=None,
        observations=observations,
        unused=[name for name in spare if name not in observations.values()],
    )
    if roles.episode is None and (unused := [name for name in roles.unused if name not in actions]):
        raise OptionNeededError(
            f"{table.title} has no column of episodes. If one of {unused} names them, add ",
            Option("episode", "COLUMN"),
            ". If none does, add ",
            Option("drop", unused),
            ".",
        )
    return roles


def _numbered(names: list[str], stem: str) -> list[str]:
    """Return the columns named like `action` or `action_0`, in the order of their numbers."""
    matches = [re.fullmatch(rf"{stem}(?:_(\d+))?", name, re.IGNORECASE) for name in names]
    return [match[0] for match in sorted(filter(None, matches), key=lambda m: int(m[1] or 0))]


def _require_columns(
    table: LogColumns, role: str, found: list[str], count: int, free: list[str]
) -> None:
    """Unless `count` columns were `found` in `table` for a `role`, ask which `free` ones fit."""
    if len(found) != count:
        raise OptionNeededError(
            f"{table.title}: the model needs {count} column(s) for its {role}; found {found}. Add ",
            Option(role, ["COLUMN"] * count),
            f", in the model's order. The columns without a role are {free}.",
        )


def _read_actions(table: LogColumns, model: Simulator, names: list[str]) -> tuple[Array, Bools]:
    """Return each row's action, and whether it has one."""
    if not names:
        return np.zeros(table.length, np.int64), np.ones(table.length, bool)
    if model.action_bounds is None:
        labels = model.action_names
        if not table.holds_labels(names[0]):
            labels = [str(number) for number in range(len(labels))]
        numbers = read_labels(table, names[0], None, labels)[0]
        return np.nan_to_num(numbers).astype(np.int64), ~np.isnan(numbers)
    controls = np.column_stack([read_numbers(table, name, None)[0] for name in names])
    has_action = ~np.isnan(controls).any(axis=1)
    try:
        checked_actions(model.action_bounds, controls[has_action], (int(has_action.sum()),))
    except ValueError as error:
        raise ValueError(f"{table.title}: {error}") from None
    return controls, has_action

"""Decide which column of a log holds the episode, the action, the observations, and so on.

An option settles a role. Without one, a column has a role only through its documented name.
Where that leaves a doubt, the user is asked for the option.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, takewhile
from typing import NamedTuple, NoReturn

from ....models.numerics.checks import require_choice
from ..column_names import LOG_COLUMNS, next_column, role_of
from .columns import LogColumns
from .options import LogOptions, Option, OptionNeededError, as_list

# Gymnasium's two ways in which an episode ends.
ENDINGS = ("terminated", "truncated")
# The names that `EpisodeRecorder` gives to the numbers of an observation.
_RECORDED_OBSERVATION = re.compile(r"observation(_\d+)*", re.IGNORECASE)
# A name such as `next_x` or `x_next`.
_NAMED_AS_NEXT = re.compile(r"^next[\W_]|[\W_]next$", re.IGNORECASE)


class ColumnRoles(NamedTuple):
    """The name of the column that has each role, or None if the log has no such column.

    Attributes:
        actions: a column for each component of an action. Most logs have one.
        observations: for each observation column, the column that states its next value, if any.
        unused: the columns that have no role and were not dropped.
    """

    episode: str | None
    step: str | None
    actions: list[str]
    reward: str
    terminated: str | None
    truncated: str | None
    hidden_state: str | None
    observations: dict[str, str | None]
    unused: list[str]

    @property
    def has_next_observations(self) -> bool:
        """Whether each row says what was observed after its action."""
        return any(self.observations.values())


def find_roles(
    table: LogColumns, options: LogOptions, env_names: Sequence[str] | None
) -> ColumnRoles:
    """Give each role its column.

    Args:
        table: the log.
        options: what the user said.
        env_names: the names of the numbers in the env's observation, if an env was given.

    Returns:
        The roles. With an env, the observations are in the order of `env_names`.
    """
    given = {role: table.spelled(name) for role, name in _given_columns(options).items()}
    stated = {
        table.spelled(name): next_name and table.spelled(next_name)
        for name, next_name in _given_observations(options).items()
    }
    actions = [table.spelled(name) for name in _given_actions(table, options)]
    uses = [*given.items(), *(("action", name) for name in actions)]
    uses += [("drop", name) for name in set(as_list(options.drop))]
    uses += [("observations", name) for name in stated]
    uses += [("next observations", name) for name in stated.values() if name]
    used: dict[str, str] = {}
    for role, name in uses:
        require_choice(f"column for {role}:", name, table.names)
        if name in used:
            _refuse_two_roles(table, name, used[name], role)
        used[name] = role
    if actions:
        given["action"] = actions[0]
    columns = {role: given.get(role) or _by_name(table, role, used) for role in LOG_COLUMNS}
    free = [name for name in table.names if name not in used and name not in columns.values()]
    action = columns["action"]
    reward = columns["reward"]
    if action is None or reward is None:
        _ask_for_columns(table, [role for role in ("action", "reward") if not columns[role]], free)
    has_ends = any(columns[role] for role in ("episode", *ENDINGS))
    # This comes first, so that the column of episodes is not suggested as an observation.
    if not (has_ends or stated or any(next_column(name, free) for name in free)):
        _ask_for_episodes(table, "NAME", free)
    actions = actions or [action]
    recorded = [name for name in _recorded_columns(table, columns, actions) if name in free]
    names = list(stated) or _unstated_observations(table, recorded, free, options, env_names)
    if env_names is not None:
        names = _in_env_order(table, names, env_names)
    free = [name for name in free if name not in names]
    observations = {name: stated.get(name) or next_column(name, free) for name in names}
    roles = ColumnRoles(
        columns["episode"],
        columns["step"],
        actions,
        reward,
        columns["terminated"],
        columns["truncated"],
        columns["hidden_state"],
        observations,
        [name for name in free if name not in observations.values()],
    )
    if not (has_ends or roles.has_next_observations):
        _ask_for_episodes(table, names[0], roles.unused)
    return roles


def same_roles(table: LogColumns, roles: ColumnRoles) -> ColumnRoles:
    """Find in a `table` the columns that had these `roles` in another log.

    It must have those for the episode, the step, the observations and the action.
    """

    def required(name: str) -> str:
        if table.spelled(name) not in table.names:
            raise ValueError(
                f"{table.title} has no column {name!r}, which the model's own log had. Its "
                f"columns are {table.names}."
            )
        return table.spelled(name)

    def optional(name: str | None) -> str | None:
        return table.spelled(name) if name and table.spelled(name) in table.names else None

    # With no column of episodes, only the flags and the next observations tell them apart.
    boundary = optional if roles.episode else lambda name: name and required(name)
    return roles._replace(
        episode=roles.episode and required(roles.episode),
        step=roles.step and required(roles.step),
        actions=list(map(required, roles.actions)),
        terminated=boundary(roles.terminated),
        truncated=boundary(roles.truncated),
        observations={
            required(name): boundary(after) for name, after in roles.observations.items()
        },
        unused=[],
    )


def _given_columns(options: LogOptions) -> dict[str, str]:
    """The roles that have a single column, where an option names it."""
    given = {role: getattr(options, role) for role in ("episode", "step", "reward")}
    if isinstance(options.endings, Mapping):
        for kind, name in options.endings.items():
            require_choice("kind of ending", kind, ENDINGS)
            given[kind] = name
    elif options.endings not in (None, *ENDINGS):
        raise OptionNeededError(
            f"Unknown endings {options.endings!r}. Give ",
            Option("endings", "terminated"),
            " or ",
            Option("endings", "truncated"),
            ", or name a column of flags, as in ",
            Option("endings", {"terminated": str(options.endings)}),
            ".",
        )
    return {role: str(name) for role, name in given.items() if name is not None}


def _given_actions(table: LogColumns, options: LogOptions) -> list[str]:
    """The action's columns by the option, or else `action_0`, `action_1`... if none is `action`."""
    if options.action is not None:
        is_one = isinstance(options.action, str) or not isinstance(options.action, Iterable)
        return [str(options.action)] if is_one else list(map(str, options.action))
    if "action" in map(role_of, table.names):
        return []
    recorded = (table.spelled(f"action_{place}") for place in count())
    return list(takewhile(table.names.__contains__, recorded))


def _given_observations(options: LogOptions) -> dict[str, str | None]:
    if options.observations is None:
        return {}
    if isinstance(options.observations, Mapping):
        stated = {str(name): next_name for name, next_name in options.observations.items()}
    else:
        names = [str(name) for name in as_list(options.observations)]
        stated = dict.fromkeys(names)
    if not stated:
        raise ValueError("The option observations must name at least one column.")
    return stated


def _by_name(table: LogColumns, role: str, used: Mapping[str, str]) -> str | None:
    """The column that has this role by its name. `used` holds the roles that options gave."""
    names = [name for name in table.names if role_of(name) == role and used.get(name) != "drop"]
    exact = [name for name in names if name.strip().lower() == role]
    for name in exact:
        if name in used:
            _refuse_two_roles(table, name, role, used[name])
    names = exact or [name for name in names if name not in used]
    if len(names) > 1:
        fix = Option("step", names[0]) if role == "step" else Option("drop", names[1:])
        raise OptionNeededError(
            f"{table.title} has two columns for the {role}, {names[0]!r} and {names[1]!r}. "
            "To use the first, add ",
            fix,
            ".",
        )
    return names[0] if names else None


def _refuse_two_roles(table: LogColumns, name: str, first: str, second: str) -> NoReturn:
    """Refuse the column `name` of a `table`, which has both the roles `first` and `second`."""
    raise ValueError(
        f"{table.title}: column {name!r} has two roles, {first} and {second}. It may have only one."
    )


def _ask_for_columns(table: LogColumns, roles: list[str], free: list[str]) -> NoReturn:
    options = [part for role in roles for part in (" and ", Option(role, "COLUMN"))][1:]
    raise OptionNeededError(
        f"{table.title} has no column named {' or '.join(map(repr, roles))}. Add ",
        *options,
        f", where COLUMN is one of {free}.",
    )


def _ask_for_episodes(table: LogColumns, observation: str, free: list[str]) -> NoReturn:
    raise OptionNeededError(
        f"{table.title} does not say where its episodes end. Add ",
        Option("episode", "COLUMN"),
        " if a column names each row's episode, ",
        Option("endings", {"terminated": "COLUMN"}),
        " if one flags the last steps, or ",
        Option("observations", {observation: "COLUMN"}),
        f" if one holds the next observation. The unused columns are {free}. If the log is one "
        "long episode, give it a column 'episode' with the same value in every row.",
    )


def _unstated_observations(
    table: LogColumns,
    recorded: list[str],
    free: list[str],
    options: LogOptions,
    env_names: Sequence[str] | None,
) -> list[str]:
    """Find the observation columns where no option lists them, or ask if there is any doubt.

    Args:
        table, options, env_names: as for `find_roles`.
        recorded: the free columns that stand where `EpisodeRecorder` puts the observation.
        free: the columns that have no role yet.
    """
    if env_names and (matched := _matched(free, env_names)):
        return matched
    # Extra columns may stand anywhere around the names that `EpisodeRecorder` makes up. But it
    # also writes the keys of a Dict, which only their place in its layout tells from extra ones.
    named = [name for name in free if _RECORDED_OBSERVATION.fullmatch(name)]
    if recorded and not named and not env_names:
        return recorded
    following = {next_column(name, free) for name in free}
    candidates = [name for name in free if name not in following and not table.is_index(name)]
    if not candidates:
        raise ValueError(f"{table.title} has no observation column; it has {table.names}.")
    if len(candidates) == 1:
        return candidates
    if env_names and len(candidates) == len(env_names):
        settled = candidates
    elif named and set(recorded) & set(candidates) <= set(named):
        return named
    else:
        settled = candidates if options.drop and not env_names else []
    # Such a column would show the agent what follows its action, so it is never taken unasked.
    plausible = [name for name in candidates if not _NAMED_AS_NEXT.search(name)]
    if settled == plausible:
        return settled
    raise OptionNeededError(
        f"{table.title} has several columns that could be observations: {candidates}. Add ",
        Option("observations", plausible or candidates),
        ", less any column that was not known when the action was chosen.",
    )


def _recorded_columns(
    table: LogColumns, columns: Mapping[str, str | None], actions: list[str]
) -> list[str]:
    """The observation columns, if the log has exactly the layout of `EpisodeRecorder`."""
    is_named_so = all(columns[role] == role for role in ("episode", "step", "reward", *ENDINGS))
    if not (is_named_so and actions[0] in ("action", "action_0")):
        return []
    layout = ("episode", "step", *actions, "reward", *ENDINGS)
    episode, step, action, *rest = map(table.names.index, layout)
    if step != episode + 1 or rest != list(range(action + 1, action + 1 + len(rest))):
        return []
    # The recorder closes each episode with a row that holds only the last observation.
    return table.names[step + 1 : action] if table.has_gaps(actions[0]) else []


def _matched(names: Sequence[str], env_names: Sequence[str]) -> list[str]:
    """The columns named like the env's, in the env's order; or none, unless all are there."""
    by_name = {name.casefold(): name for name in names} | {name: name for name in names}
    matches = [by_name.get(name) or by_name.get(name.casefold(), "") for name in env_names]
    return matches if all(matches) else []


def _in_env_order(table: LogColumns, names: list[str], env_names: Sequence[str]) -> list[str]:
    """Columns are matched with an env's by name, or else in the order given."""
    if len(names) != len(env_names):
        raise ValueError(
            f"{table.title} needs {len(env_names)} observation column(s) for this env; "
            f"found {names}."
        )
    if matched := _matched(names, env_names):
        return matched
    places = {name.casefold(): place for place, name in enumerate(env_names)}
    if any(places.get(name.casefold(), place) != place for place, name in enumerate(names)):
        raise ValueError(
            f"{table.title}: the columns {names} match the env's neither by name nor in order. "
            f"Name them {list(env_names)}."
        )
    return names

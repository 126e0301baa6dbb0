"""Join the sorted rows of a log into episodes."""

import numpy as np

from ....models.learning.episodes import Episodes
from ....models.numerics.arrays import Bools
from ....models.numerics.codes import MISSING
from ....models.simulator import START
from .columns import LogColumns
from .endings import RowLinks, find_terminations
from .options import Option
from .order import RowOrder
from .roles import ColumnRoles
from .steps import LogSteps

# Two readings are the same if they differ by this share, about ten times the precision of float32.
_FLOAT32_ROUND_OFF = 1e-6


def join_steps(
    table: LogColumns,
    roles: ColumnRoles,
    steps: LogSteps,
    order: RowOrder,
    endings: str | None,
    time_limit: int | None,
) -> tuple[Episodes, bool]:
    """Make episodes of a log's rows.

    Args:
        table, roles: the log, and what its columns hold.
        steps: its rows, in the log's own order.
        order: how to sort them.
        endings: "terminated" or "truncated", for the episodes whose ending no column flags.
        time_limit: the step at which the env truncates an episode, if that is known.

    Returns:
        The episodes, and whether the log is shuffled. A new episode begins wherever a row does
        not start from the next observation that the row before it states.
    """
    steps = _with_flags_on_actions(LogSteps._make(each[order.rows] for each in steps), order)
    flagged = steps.terminated | steps.truncated
    has_action = steps.has_action
    continues = order.same_episode.copy()
    if roles.episode is None:
        # A flagged step closes its episode, unless a row with the last observation follows it.
        continues &= ~np.where(has_action, flagged & np.roll(has_action, -1), np.roll(flagged, 1))
    breaks = np.zeros_like(continues)
    if roles.has_next_observations:
        overruns = flagged & np.roll(has_action, -1)
        breaks = (
            continues & has_action & (order.skips | overruns | _leads_elsewhere(steps, continues))
        )
        continues &= ~breaks
        gaps = np.isnan(steps.observations[1:]) & continues[:-1, None]
        steps.observations[1:][gaps] = steps.next_observations[:-1][gaps]
    _check_rows(table, roles, steps, order, continues)

    # If most episodes run upwards in the file, the latest episode is at its top.
    newest_first = 2 * np.sum(np.diff(order.rows)[continues[:-1]] < 0) > continues.sum()
    latest = order.rows.argmin() if newest_first else order.rows.argmax()
    links = RowLinks(continues, breaks, int(latest))
    terminated, unknown = find_terminations(table, roles, steps, links, endings, time_limit)
    episodes = _as_episodes(steps._replace(terminated=terminated), continues, unknown)
    return episodes, links.is_shuffled


def _with_flags_on_actions(steps: LogSteps, order: RowOrder) -> LogSteps:
    """An ending may be flagged on the row of the last observation. Move it to the action's row."""
    has_action = steps.has_action
    terminated, truncated = (
        has_action & (flags | (order.same_episode & np.roll(flags & ~has_action, -1)))
        for flags in (steps.terminated, steps.truncated)
    )
    return steps._replace(terminated=terminated, truncated=truncated)


def _leads_elsewhere(steps: LogSteps, continues: Bools) -> Bools:
    """Whether a row's stated next observation differs from that of the row below it."""
    stated = steps.stated_columns
    stated_next = steps.next_observations[:, stated]
    in_next_row = np.roll(steps.observations[:, stated], -1, axis=0)
    differs: Bools = np.asarray((np.abs(stated_next - in_next_row) > 0).any(axis=1))
    # Two columns may hold the same reading at different precisions. Whole numbers are exact.
    one = stated_next[differs]
    other = in_next_row[differs]
    tolerance = np.where((one % 1 > 0) | (other % 1 > 0), _FLOAT32_ROUND_OFF * np.abs(one), 0)
    differs[differs] = (np.abs(one - other) > tolerance).any(axis=1)
    if (differs & continues).any():
        # Neighbouring rows can be unrelated in this log, so one must not fill the other's gap.
        differs |= (np.isnan(stated_next) | np.isnan(in_next_row)).any(axis=1)
    return differs


def _check_rows(
    table: LogColumns, roles: ColumnRoles, steps: LogSteps, order: RowOrder, continues: Bools
) -> None:
    """Refuse the first row that cannot be a step of its episode.

    Args:
        table, roles, steps, order: as for `join_steps`, but with the steps sorted.
        continues: (N,) whether the next row is the next step of the same episode.
    """
    has_action = steps.has_action
    rewards = steps.rewards
    if (skips := order.skips & continues).any():
        row = order.rows[skips.argmax() + 1]
        problem = "a step of this episode is repeated or left out"
        if roles.episode:
            table.refuse(row, problem)
        table.ask(
            row, f"{problem}. If a column names the episodes, add ", Option("episode", "COLUMN")
        )
    overruns = (steps.terminated | steps.truncated) & continues & np.roll(has_action, -1)
    for wrong, problem in (
        (~has_action & continues, "the action is missing, which only an episode's last row allows"),
        (has_action & np.isnan(rewards), "the reward is missing"),
        (
            has_action & np.isinf(rewards),
            "the reward is infinite. A log holds what was really earned",
        ),
        (
            ~has_action & (np.abs(rewards) > 0),
            "a reward belongs in the row of the action that earned it",
        ),
        (overruns, "the episode ends here, yet has later rows with its number"),
    ):
        if wrong.any():
            table.refuse(order.rows[wrong.argmax()], problem)
    if not has_action.any():
        raise ValueError(f"{table.title} has no step: no row has an action.")


def _as_episodes(steps: LogSteps, continues: Bools, left_out: Bools) -> Episodes:
    """From a row for each action to a row for each observation, with the step that led to it.

    `left_out` marks last steps of episodes that are not to be learned from.
    """
    # An episode whose last row has an action needs one more row, for what followed that action.
    source = np.repeat(np.arange(len(continues)), 1 + (~continues & steps.has_action))
    # `source` is the log's row for each new row, and `cause` that of the action which led to it.
    added = np.append(False, source[1:] == source[:-1])
    cause = np.where(added, source, source - 1)
    first = ~added & ~np.roll(continues, 1)[source]
    episodes = Episodes(
        np.where(first, START, steps.actions[cause]),
        np.where(added[:, None], steps.next_observations[source], steps.observations[source]),
        np.where(first, 0.0, steps.rewards[cause]),
        ~first & steps.terminated[cause],
        np.where(added, MISSING, steps.states[source]),
    )
    return episodes.take(first | ~left_out[cause]) if left_out.any() else episodes

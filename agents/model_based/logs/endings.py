"""Decide which of a log's episodes terminated, where it has no column that says so.

Termination means that the task was over, so that nothing more could be earned. Truncation means
that only the record stops. A learner that confuses the two misjudges every state that leads there.
"""

from typing import NamedTuple, NoReturn

import numpy as np
import pandas as pd

from ....models.numerics.arrays import Array, Bools, Floats, Ints
from .columns import LogColumns
from .options import Option, OptionNeededError
from .roles import ColumnRoles
from .steps import LogSteps

# If a larger share of the steps do not lead to the next row, the log counts as shuffled. It is not
# tuned.
_MAX_BREAK_SHARE = 0.25


class RowLinks(NamedTuple):
    """How each of a log's N sorted rows is related to the one after it.

    Attributes:
        continues: (N,): whether the next row is the next step of the same episode.
        breaks: (N,): whether it is not, although no episode label changes there, because it does
            not start from what this row says was observed next.
        latest: a row of the episode that was recorded last.
    """

    continues: Bools
    breaks: Bools
    latest: int

    @property
    def is_shuffled(self) -> bool:
        """Whether the rows are separate transitions, as in a replay buffer."""
        return bool(self.breaks.mean() > _MAX_BREAK_SHARE)


def find_terminations(
    table: LogColumns,
    roles: ColumnRoles,
    steps: LogSteps,
    links: RowLinks,
    endings: str | None,
    time_limit: int | None,
) -> tuple[Bools, Bools]:
    """Apply the rules of "Endings" in docs/log-format.md.

    Args:
        table, roles: the log, and what its columns hold.
        steps, links: its N sorted rows, and how they are related.
        endings: "terminated" or "truncated", for the episodes whose ending no column flags.
        time_limit: the step at which the env truncates an episode, if that is known.

    Returns:
        Two (N,) masks: the steps that terminated an episode, and those that may or may not have.
    """
    has_action = steps.has_action
    no_steps = np.zeros_like(links.breaks)
    if endings == "truncated" or (endings is None and roles.terminated):
        return steps.terminated, no_steps
    # Within a labelled episode, a break is a gap in the record. With no labels, it is an ending.
    same_episode = links.continues | links.breaks if roles.episode else links.continues
    lengths, is_latest = _episode_lengths(has_action, same_episode, links.latest)
    unflagged = has_action & ~steps.terminated & ~steps.truncated
    if links.is_shuffled:
        dead_ends = _dead_ends(steps, unflagged & ~links.continues)
        if endings is None:
            flag = next(filter(table.is_flag, roles.unused), None)
            varied = roles.episode and not _have_one_length(
                lengths[~same_episode], is_latest[~same_episode]
            )
            if flag or varied or dead_ends.any():
                _ask_for_endings(table, "Its rows are separate transitions", flag or "COLUMN")
        elif not dead_ends.any():
            raise ValueError(
                f"{table.title}: its rows are separate transitions, and actions are taken at every "
                "observation, so the terminal steps cannot be found. Add a column 'terminated'."
            )
        return steps.terminated | dead_ends, no_steps
    unflagged &= ~(same_episode & np.roll(has_action, -1))
    if endings == "terminated":
        return steps.terminated | unflagged, no_steps
    may_merge = roles.episode is None and roles.has_next_observations
    if not (unflagged & ~is_latest).any() or _have_one_length(
        lengths[~same_episode], is_latest[~same_episode], may_merge
    ):
        return no_steps, no_steps
    has_gaps = roles.episode and links.breaks.any()
    if time_limit is None or lengths.max() > time_limit or has_gaps:
        shortest = lengths[lengths > 0].min()
        _ask_for_endings(table, f"They have {shortest:,} to {lengths.max():,} steps")
    # An episode that stops before the time limit terminated. One that reaches the limit, or the
    # end of the log, may have terminated at that very step as well.
    terminated = unflagged & (lengths < time_limit) & ~is_latest
    return terminated, unflagged & ~terminated


def _episode_lengths(has_action: Bools, same_episode: Bools, latest: int) -> tuple[Ints, Bools]:
    """For each row, the steps in its episode, and whether that episode was recorded last."""
    episodes = np.cumsum(~np.roll(same_episode, 1)) - 1
    return np.bincount(episodes, has_action).astype(np.int64)[episodes], episodes == episodes[
        latest
    ]


def _have_one_length(lengths: Ints, is_latest: Bools, may_merge: bool = False) -> bool:
    """Whether all episodes are equally long. The recording may have cut the last of several.

    With `may_merge`, an episode that happens to start where the one before it stopped has been
    joined to that one, so a few lengths may be multiples of the rest.
    """
    others = lengths[~is_latest & (lengths > 0)]
    latest = lengths[is_latest][0]
    if len(others) < 2:
        return bool(np.all(others == latest))
    length = others.min()
    if may_merge:
        return bool(np.median(others) == length and not (others % length).any())
    return bool(length == lengths.max())


def _dead_ends(steps: LogSteps, candidates: Bools) -> Bools:
    """The candidate steps that lead to an observation at which the log never takes an action."""

    def hashed(rows: Floats) -> Array:
        return pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy()

    stated = steps.stated_columns
    reached = steps.next_observations[:, stated]
    left = steps.observations[steps.has_action][:, stated]
    dead_ends = candidates & ~np.isnan(reached).any(axis=1)
    dead_ends[dead_ends] = ~np.isin(hashed(reached[dead_ends]), hashed(left))
    # Wherever the recording stopped, the last row may lead somewhere new.
    dead_ends[-1] &= bool((reached[:-1] == reached[-1]).all(axis=1).any())
    return dead_ends


def _ask_for_endings(table: LogColumns, finding: str, flag: str = "COLUMN") -> NoReturn:
    raise OptionNeededError(
        f"{table.title} does not say why its episodes end. {finding}. Add ",
        Option("endings", "terminated"),
        " if the task itself was over, so that nothing more could be earned, or ",
        Option("endings", "truncated"),
        " if only the record stops. If a column flags the steps that ended the task, add ",
        Option("endings", {"terminated": flag}),
        ".",
    )

"""Experience as flat arrays, with a row for each observation."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..numerics.arrays import Array, Bools, Floats, Ints
from ..numerics.codes import MISSING
from ..simulator import START


class Episodes(NamedTuple):
    """Episodes laid end to end. Each of the N rows holds an observation and the step that led to
    it.

    Attributes:
        actions: (N,): the action that led to the row, or `START` in an episode's first row.
        readings: (N, K): the observation. It holds numbers, with NaN for a gap, or, once it has
            been coded, integers with `MISSING` for a gap.
        rewards: (N,): the reward for the action, or 0 in an episode's first row.
        ended: (N,): whether the step terminated the episode. A truncation does not count.
        states: (N,): the hidden state where a log shows it, and `MISSING` elsewhere.
        controls: (N, U): where actions are real, the action that led to the row, or zeros in a
            first row. `actions` then holds only `START` and 0. None where actions are numbered.
    """

    actions: Ints
    readings: Array
    rewards: Floats
    ended: Bools
    states: Ints
    controls: Floats | None = None

    @classmethod
    def played(
        cls, steps: Sequence[tuple[Any, Floats, float, bool]], n_controls: int = 0
    ) -> "Episodes":
        """Gather steps that were played.

        Args:
            steps: for each row its action or `START`, its readings, its reward and its ending.
            n_controls: U if actions are real vectors, and otherwise 0.
        """
        actions, readings, rewards, ended = zip(*steps, strict=True)
        controls = None
        if n_controls:
            is_step = np.array([np.ndim(action) > 0 for action in actions])
            controls = np.zeros((len(actions), n_controls))
            for row in np.flatnonzero(is_step):
                controls[row] = actions[row]
            actions = tuple(np.where(is_step, 0, START))
        columns = (np.array(actions), np.vstack(readings), np.array(rewards), np.array(ended))
        return cls(*columns, np.full(len(actions), MISSING), controls)

    @classmethod
    def joined(cls, parts: Sequence["Episodes"]) -> "Episodes":
        """Return the rows of all the `parts`, in order."""
        columns = zip(*parts, strict=True)
        return cls._make(None if each[0] is None else np.concatenate(each) for each in columns)

    def take(self, rows: Array | slice) -> "Episodes":
        """Return the given `rows`, which must make up whole episodes or their beginnings."""
        return Episodes._make(None if column is None else column[rows] for column in self)

    @property
    def firsts(self) -> Ints:
        """The row at which each episode begins."""
        return np.flatnonzero(self.actions == START)

    @property
    def steps(self) -> Ints:
        """The rows that an action led to. The row before each is where the action was taken."""
        return np.flatnonzero(self.actions != START)

    def complete_steps(self) -> Ints:
        """Return the steps of coded episodes that have no missing reading at either end.

        A step that terminates its episode need not show where it led.
        """
        is_whole = (self.readings != MISSING).all(axis=1)
        rows = self.steps
        return np.extract(is_whole[rows - 1] & (is_whole[rows] | self.ended[rows]), rows)


def in_lockstep(firsts: Ints, is_reached: Bools) -> Iterator[tuple[Ints, Bools]]:
    """Go through some episodes together, one step at a time, as a batched filter needs them.

    Args:
        firsts: (B,): the first row of each.
        is_reached: (N,): whether each row is to be visited after the row before it.

    Yields:
        The rows of the episodes that are still running, and which of the last batch those are. At
        first that mask is (B,) and all true.
    """
    is_reached = np.append(is_reached, False)
    rows, kept = firsts, np.ones(len(firsts), bool)
    while len(rows):
        yield rows, kept
        kept = is_reached[rows + 1]
        rows = rows[kept] + 1


def finite(readings: Floats) -> Floats:
    """Return some `readings` with a gap in place of each infinity, which no density can explain."""
    return np.where(np.isinf(readings), np.nan, readings)

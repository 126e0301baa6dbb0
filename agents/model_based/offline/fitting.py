"""Models for a log: one of all its episodes, and one of each half.

Searching for states is far cheaper on a few episodes, and more episodes mostly refine them. So the
search runs on samples that double in size, each from the last one's result, and drops the families
that fall far behind. Past a fixed size it stops, and only the parameters are fitted to the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ....models.learning.constraints import OBSERVED
from ....models.learning.episodes import Episodes
from ....models.learning.family import LearningProblem
from ....models.learning.selection import LearnedModel, learn_model, refit_model
from ....models.simulator import START
from .. import tuning
from ..families import behaviour_of

# These are round numbers, and were not tuned.
_MIN_SEARCHED_ROWS = 1500
"""No sample but the first half is smaller than this."""
_MAX_SEARCHED_ROWS = 64_000
"""None is larger than this, unless the user's `effort` is above 1, which multiplies it."""
_LAST_EFFORT = 4.0
"""The search on the largest sample gets so many times the effort."""
_SETTLED_FITS = 3
"""The search has settled once so many samples in a row give one family and number of states."""
_SETTLED_EFFORT = 0.2
"""It then gets only this share of the effort."""
_MIN_HALF_STEPS = 5
"""A log is not split if a half would have fewer steps than this."""


class Half(NamedTuple):
    """Half of a log.

    Attributes:
        episodes: its episodes.
        learned: the model that was fitted to them.
    """

    episodes: Episodes
    learned: LearnedModel


def fit_log(
    problem: LearningProblem,
    episodes: Episodes,
    effort: float,
    rng: Generator,
    report: Callable[[str], None],
) -> tuple[LearnedModel, list[Half]]:
    """Fit the models.

    Args:
        problem: the columns, the actions and the constraints.
        episodes: the log, with its episodes in random order.
        effort: the user's.
        rng: the source of every random choice.
        report: is told what is being done.

    Returns:
        The model of the whole log, and its two halves, or none if it is too short. The first
        half's model owes nothing to the second half. The second's starts from the whole log's
        model, so it shares that one's choice of family and of states.
    """
    n_rows = len(episodes.actions)
    middle = _middle(episodes)
    sizes = [middle, n_rows] if middle else [n_rows]
    while sizes[0] >= 2 * _MIN_SEARCHED_ROWS and problem.constraints.states != OBSERVED:
        sizes.insert(0, sizes[0] // 2)

    searched = [size for size in sizes if size <= _MAX_SEARCHED_ROWS * max(effort, 1)] or sizes[:1]
    fits: dict[int, LearnedModel] = {}
    last = None
    for size in searched:
        report(f"Searching for a model on {size:,} rows")
        recent = [size_of(each) for each in fits.values()][-_SETTLED_FITS:]
        factor = _LAST_EFFORT if size == searched[-1] else 1
        if len(recent) == _SETTLED_FITS and len(set(recent)) == 1:
            factor = _SETTLED_EFFORT
        work = factor * effort * tuning.effort_for(size)
        skipped = last.outclassed if last else ()
        last = fits[size] = learn_model(
            problem, episodes.take(slice(size)), last, work, rng, skipped
        )
    assert last is not None
    for size in sizes[len(searched) :]:
        if size >= middle:
            report(f"Fitting the model to {size:,} rows")
            last = fits[size] = _refitted(problem, episodes.take(slice(size)), last, rng) or last

    whole = fits[n_rows]
    if not middle:
        return whole, []
    report("Fitting the model to the second half alone")
    second = _from_row(episodes, middle)
    first_row = n_rows - len(second.actions)
    if not (refitted := _refitted(problem, second, whole, rng, first_row)):
        return whole, []
    return whole, [Half(episodes.take(slice(middle)), fits[middle]), Half(second, refitted)]


def _middle(episodes: Episodes) -> int:
    """Return the first row of the second half, or 0 if there is too little to split.

    It is the start of an episode, unless that would make one half twice as long as the other.
    """
    steps = episodes.steps[~np.isnan(episodes.readings[episodes.steps - 1]).any(axis=1)]
    steps = steps if len(steps) >= len(episodes.steps) / 2 else episodes.steps
    if len(steps) < 2 * _MIN_HALF_STEPS:
        return 0
    row = steps[len(steps) // 2]
    nearest = episodes.firsts[np.abs(episodes.firsts - row).argmin()]
    return int(nearest if steps[len(steps) // 3] < nearest < steps[-len(steps) // 3] else row)


def _from_row(episodes: Episodes, row: int) -> Episodes:
    """Return the `episodes` from a `row` on. If a step leads there, its episode begins anew."""
    if episodes.actions[row] == START:
        return episodes.take(slice(row, None))
    rest = episodes.take(np.arange(row - 1, len(episodes.actions)))
    rest.actions[0] = START
    rest.rewards[0] = 0
    if rest.controls is not None:
        rest.controls[0] = 0
    return rest


def _refitted(
    problem: LearningProblem,
    episodes: Episodes,
    last: LearnedModel,
    rng: Generator,
    first_row: int = 0,
) -> LearnedModel | None:
    """Do `refit_model`, with its arguments, on as many of the rows as the family can afford."""
    sample = episodes.take(slice(behaviour_of(last).max_logged_rows))
    return refit_model(problem, sample, last, rng, first_row)


def size_of(learned: LearnedModel) -> tuple[str, int]:
    """Return the family of a `learned` model, and the number of its hidden states if it has any."""
    is_hidden = learned.family.has_numbered_hidden_states
    return learned.family.name, getattr(learned.model, "n_states", 0) if is_hidden else 0

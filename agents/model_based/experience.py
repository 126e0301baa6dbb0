"""What the learning agent has seen, and the fitting of a model to it."""

import math
from collections.abc import Sequence
from typing import Any

from numpy.random import Generator

from ...envs.coding.observations import ObservationReader
from ...envs.episode_loop import TimeStep
from ...models.errors import UnsuitableError
from ...models.learning.columns import Column
from ...models.learning.episodes import Episodes
from ...models.learning.family import LearningProblem
from ...models.learning.selection import LearnedModel, learn_model
from ...models.numerics.arrays import Floats
from ...models.simulator import START
from ..task import Task
from . import tuning
from .observations import Ranges, learnable, named_columns, require_recurring

MAX_LEARNER_PAIRS = 10_000_000
"""The limit on the values of one discrete observation times the actions."""
MAX_EFFORT = 1000
"""The limit on `effort`, past which a fit would take hours."""


class Experience:
    """All of an agent's episodes, with the description of their columns.

    Args:
        reader: turns observations into rows. The column of an image or a text grows with each new
            symbol that it reads.
        problem: the columns, the actions, and what the user knows of the model.
        effort: scales the work of each fit.

    Attributes:
        episodes: the episodes so far, or None before the first.
        ranges: checks the values in a row.
    """

    def __init__(self, reader: ObservationReader, problem: LearningProblem, effort: float) -> None:
        if not (isinstance(effort, int | float) and 0 < effort <= MAX_EFFORT):
            raise ValueError(f"effort must be above 0, and {MAX_EFFORT} at most; got {effort!r}.")
        self.reader = reader
        self.problem = problem
        self.effort = effort
        self.episodes: Episodes | None = None
        self.ranges = Ranges(problem.columns)

    @property
    def n_steps(self) -> int:
        """The steps in all the episodes."""
        return len(self.episodes.steps) if self.episodes else 0

    def update_columns(self) -> None:
        """Take in the symbols that the reader has met since the last call."""
        if self.reader.vocabularies:
            self.problem = self.problem._replace(columns=list(named_columns(self.reader)))
            self.ranges = Ranges(self.problem.columns)

    def add(self, new: Episodes) -> None:
        """Keep some `new` episodes, or raise a ValueError if one has an illegal reading."""
        self.update_columns()
        self.ranges.checked(new.readings)
        self.episodes = Episodes.joined([self.episodes, new]) if self.episodes else new

    def require_learnable(self) -> None:
        """Refuse images or texts whose symbols have grown past a limit."""
        assert self.episodes is not None
        require_recurring(self.reader, len(self.episodes.actions))
        learnable(list(self.problem.columns))
        require_few_pairs(self.problem.columns, len(self.problem.action_names))

    def fit(
        self, last: LearnedModel | None, rng: Generator, effort_factor: float = 1.0
    ) -> LearnedModel:
        """Fit a model to the episodes.

        Args:
            last: the previous fit, from which the search starts.
            rng: the source of its draws.
            effort_factor: multiplies the effort.
        """
        assert self.episodes is not None
        self.require_learnable()
        effort = effort_factor * self.effort * tuning.effort_for(len(self.episodes.actions))
        return learn_model(self.problem, self.episodes, last, effort, rng)


class NewSteps:
    """Steps that have been played in the coded env, and are not yet part of the experience.

    Args:
        task: the task in that env.
    """

    def __init__(self, task: Task) -> None:
        self._n_controls = sum(task.action_space.shape or ())
        self._rows: list[tuple[Any, Floats, float, bool]] = []

    def add(self, step: TimeStep) -> None:
        """Keep a reset or a `step`, or raise a ValueError if its reward is not finite."""
        if not math.isfinite(step.reward):
            raise ValueError(f"The env paid a reward of {step.reward}: rewards must be finite.")
        action = START if step.first else step.action
        self._rows.append((action, step.observation, step.reward, step.terminated))

    def collect(self) -> Episodes | None:
        """Return what was added since the last call, if anything."""
        rows, self._rows = self._rows, []
        return Episodes.played(rows, self._n_controls) if rows else None


def require_few_pairs(columns: Sequence[Column], n_actions: int) -> None:
    """Refuse too many pairs of a value of the first of the `columns` and one of `n_actions`."""
    if n_actions * (columns[0].size or 1) > MAX_LEARNER_PAIRS:
        raise UnsuitableError(
            f"bayes-net takes up to {MAX_LEARNER_PAIRS:,} pairs of an observation and an action."
        )

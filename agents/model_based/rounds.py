"""One call of `learn`: rounds of playing and fitting, and then a race between the resulting plans.

The rounds grow geometrically, so that all the fits together cost a few times as much as the last.
Their lengths and efforts are in `tuning.py`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from numpy.random import Generator

from ...models.learning.episodes import Episodes
from ...models.learning.selection import LearnedModel
from ..base import Agent
from ..callbacks import LearningMonitor, LearningStopped
from ..task import Task
from . import tuning
from .acting import PlanFollower
from .behaviour_policy import behaviour_policy
from .data_collection import DataCollector
from .diagnosis import failure_note
from .experience import Experience
from .race import (
    Race,
    RaceEntry,
    Returns,
    first_round_returns,
    race_entries,
    race_steps,
    rivals_among,
)


class RaceResult(NamedTuple):
    """What real episodes showed of the plans.

    Attributes:
        follower: the agent that follows the best plan.
        loses_to_random: whether random play is clearly better than that plan.
        beats_random: whether the plan is clearly better; None if the episodes cannot tell.
        note: if `beats_random` is False, why, in sentences for the user. Otherwise it is empty.
    """

    follower: PlanFollower
    loses_to_random: bool
    beats_random: bool | None
    note: str


class Rounds:
    """Spends some steps: most of them in `fits`, and any that are left in `race`.

    Args:
        task: the task in the coded env.
        env: that env.
        experience: the agent's episodes.
        remember: adds new episodes, if there are any, to that experience.
        steps: how many steps to take.
        rng: the source of every draw.

    Attributes:
        has_final_fit: whether `fits` has yielded its last.
    """

    def __init__(
        self,
        task: Task,
        env: gym.Env[Any, Any],
        experience: Experience,
        remember: Callable[[Episodes | None], None],
        steps: int,
        rng: Generator,
    ) -> None:
        self._task = task
        self._env = env
        self._experience = experience
        self._remember = remember
        self._steps = steps
        self._last_step = experience.n_steps + steps
        self._rng = rng
        self._fits: list[LearnedModel] = []
        self.has_final_fit = False

    @property
    def steps_left(self) -> int:
        """How many of its steps have not been taken."""
        return self._last_step - self._experience.n_steps

    def fits(
        self, learned: LearnedModel | None, monitor: LearningMonitor
    ) -> Iterator[LearnedModel]:
        """Play the rounds, and yield the model that is fitted after each.

        Args:
            learned: the model of the earlier experience, if there is one.
            monitor: if it stops the learning, the final fit is made at once.
        """
        experience = self._experience
        self._fits = [learned] if learned else []
        collector = DataCollector(self._task, self._env, self._new_seed(), experience.episodes)
        while not self.has_final_fit:
            round_end, is_last = self._next_round()
            behaviour = behaviour_policy(
                self._task, experience.problem, experience.episodes, learned, self._new_seed()
            )
            try:
                with suppress(LearningStopped):
                    collector.play(round_end - experience.n_steps, behaviour)
            finally:  # Steps may be costly, so an interruption loses none.
                self._remember(collector.collect())
            monitor.announce(f"fitting a model to {experience.n_steps:,} steps")
            self.has_final_fit = is_last or monitor.is_stopped
            effort_factor = 1.0
            if self.has_final_fit:
                new_steps = self._steps - self.steps_left if monitor.is_stopped else self._steps
                effort_factor = tuning.final_effort_factor(new_steps, experience.n_steps)
            learned = experience.fit(learned, self._rng, effort_factor)
            self._fits = [*rivals_among(self._fits), learned]
            yield learned

    def race(
        self, adopted: Agent, plan: Callable[[LearnedModel], PlanFollower], random_returns: Returns
    ) -> RaceResult:
        """Spend the steps that are left on trying the final plan against others in real episodes.

        Args:
            adopted: the agent that follows the plan of the final fit.
            plan: makes the agent for another fit.
            random_returns: what random play earned in earlier races. It grows in this one.
        """
        experience = self._experience
        rng = self._rng
        entries = race_entries(adopted, self._fits, plan)
        race = Race(self._task, self._env, entries, random_returns, rng)
        race.run(
            self.steps_left,
            self._remember,
            lambda: RaceEntry(partial(plan, experience.fit(self._fits[-1], rng))),
        )
        assert experience.episodes is not None
        beats_random = race.beats_random(first_round_returns(self._task, experience.episodes))
        note = failure_note(race, experience.episodes, rng) if beats_random is False else ""
        follower = race.best_plan.agent
        assert isinstance(follower, PlanFollower)
        return RaceResult(follower, race.winner is race.random, beats_random, note)

    def _next_round(self) -> tuple[int, bool]:
        """Return the agent's steps by the end of the next round, and whether that is the last."""
        experience = self._experience
        kept = race_steps(self._task, experience.episodes, self._last_step, self._steps)
        final_fit_step = self._last_step - kept
        round_end = max(tuning.FIRST_ROUND_STEPS, round(experience.n_steps * tuning.ROUND_GROWTH))
        is_last = round_end * tuning.LEAST_ROUND_GROWTH > final_fit_step
        return final_fit_step if is_last else round_end, is_last

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**31))

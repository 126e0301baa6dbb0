"""Choose among candidate policies by the returns of real episodes.

A plan is only as good as its model, and a plan that is optimal in a wrong model may walk in
circles. So the last steps of learning go to a *race*: the candidates take turns to play episodes,
and one that is clearly worse than another drops out. The candidates have an order of preference,
from the plan that has seen the most data down to random play. A later one wins only if the earlier
ones are clearly beaten, so that noise alone seldom costs the best plan its place.

"Clearly" is Welch's one-sided t-test, on the discounted returns or on the plain sums of rewards.
The sums often tell sooner, because they count the late steps that a plan spends stuck. In either
case the mean discounted return must be the higher.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from numpy.random import Generator
from scipy.special import stdtr

from ...envs.episode_loop import EpisodeLoop
from ...models.learning.episodes import Episodes
from ...models.learning.selection import LearnedModel
from ..base import Agent
from ..evaluation.evaluate import DEFAULT_HORIZON
from ..random_agent import RandomAgent
from ..task import Task
from . import tuning
from .acting import PlanFollower
from .experience import NewSteps

# These are round numbers, and were not tuned.
_MIN_EPISODES = 4
"""No comparison rests on fewer episodes of a candidate than this."""
_MAX_RACE_EPISODES = 60
"""A race takes no more steps than this many episodes of the usual length."""
_MAX_SHARE_OF_ALL_STEPS = 0.1
"""Nor more than this share of all the agent's steps, since the final model is fitted without it."""
_MAX_SHARE_OF_NEW_STEPS = 0.2
"""Nor more than this share of the steps in one call of `learn`."""
_SIGNIFICANCE = 0.025
"""The chance that one test calls a candidate better than an equal one."""
_LENIENT_SIGNIFICANCE = 0.1
"""A plan is reported as no better than random play only if it fails even at this level."""
_NEGLIGIBLE_WEIGHT = 0.01
"""An episode of the race stops once the discount has shrunk rewards to this fraction."""


class Returns(NamedTuple):
    """What one policy has earned, with an entry for each whole episode.

    Attributes:
        discounted: the discounted returns.
        sums: the plain sums of the rewards.
    """

    discounted: list[float]
    sums: list[float]

    @property
    def are_enough(self) -> bool:
        """Whether there are enough episodes for a comparison."""
        return len(self.sums) >= _MIN_EPISODES

    def add(self, rewards: Sequence[float], discount: float) -> None:
        """Score one more episode, from the `rewards` of its steps and their `discount`."""
        self.discounted.append(float(discount ** np.arange(len(rewards)) @ np.array(rewards)))
        self.sums.append(math.fsum(rewards))

    def beats(self, other: "Returns", level: float = _SIGNIFICANCE) -> bool:
        """Return whether these returns are higher than the `other` ones, by a test at a `level`."""
        if not (self.are_enough and other.are_enough):
            return False
        if np.mean(self.discounted) <= np.mean(other.discounted):
            return False
        return any(_p_value(*pair) < level for pair in zip(self, other, strict=True))


def _p_value(higher: Sequence[float], lower: Sequence[float]) -> float:
    """Welch's test that the first sample's mean is the higher. SciPy's warns if one is constant."""
    samples = (higher, lower)
    if math.isclose(np.mean(higher), np.mean(lower)):
        return 1.0
    difference = np.mean(higher) - np.mean(lower)
    variances = np.array([np.var(each, ddof=1) / len(each) for each in samples])
    if not variances.any():
        return float(difference < 0)
    shares = variances / variances.sum()
    freedom = 1 / np.sum(shares**2 / [len(each) - 1 for each in samples])
    return float(stdtr(freedom, -difference / math.sqrt(variances.sum())))


class RaceEntry:
    """A policy in the race.

    Args:
        make: builds its agent. Planning is costly, so this waits until the candidate is needed.
        returns: what it has earned in earlier races, if anything. New episodes are added to these.
    """

    def __init__(self, make: Callable[[], Agent], returns: Returns | None = None) -> None:
        self._make = make
        self.returns = Returns([], []) if returns is None else returns

    @cached_property
    def agent(self) -> Agent:
        """The agent that plays for it in the coded env."""
        return self._make()


def rivals_among(fits: Sequence[LearnedModel]) -> list[LearnedModel]:
    """Pick, from `fits` in the order of their rounds, the last two and the last of each family."""
    last_of_family = {each.family: place for place, each in enumerate(fits)}
    recent = range(len(fits))[-2:]
    return [fits[place] for place in sorted({*last_of_family.values(), *recent})]


def race_entries(
    adopted: Agent,
    fits: Sequence[LearnedModel],
    plan: Callable[[LearnedModel], Agent],
) -> list[RaceEntry]:
    """List the plans for a race, in order of preference.

    Args:
        adopted: the agent that follows the plan of the last fit.
        fits: the fits in the order of their rounds.
        plan: makes the agent for a fit.
    """
    *earlier, latest = fits
    rivals = [each for each in rivals_among(earlier) if each.has_gaps == latest.has_gaps]
    return [RaceEntry(lambda: adopted), *(RaceEntry(partial(plan, each)) for each in rivals[::-1])]


def race_steps(task: Task, past: Episodes | None, all_steps: int, new_steps: int) -> int:
    """Decide how many steps to keep for the race.

    Args:
        task: the discount and the time limit.
        past: the episodes so far, which show how long an episode usually is.
        all_steps: the steps that the agent will have taken in all.
        new_steps: how many of those belong to this call of `learn`.

    Returns:
        The steps, or 0 if too few could be spared to compare a plan with random play.
    """
    if past is None:
        return 0
    length = min(len(past.steps) / len(past.firsts), _horizon(task))
    spare = min(_MAX_SHARE_OF_ALL_STEPS * all_steps, _MAX_SHARE_OF_NEW_STEPS * new_steps)
    return (
        int(min(spare, _MAX_RACE_EPISODES * length)) if spare >= 2 * _MIN_EPISODES * length else 0
    )


def _horizon(task: Task) -> int:
    limit = task.horizon or DEFAULT_HORIZON
    if not 0 < task.discount < 1:
        return limit if task.discount else 1
    return min(limit, math.ceil(math.log(_NEGLIGIBLE_WEIGHT) / math.log(task.discount)))


def first_round_returns(task: Task, past: Episodes) -> Returns:
    """Score the whole episodes among the agent's first `FIRST_ROUND_STEPS` steps.

    It explored in them without a model, unless it began from a log or with a shorter `learn`.
    """
    firsts = past.firsts
    # Each episode has one more row than it has steps.
    firsts = firsts[firsts - np.arange(len(firsts)) <= tuning.FIRST_ROUND_STEPS]
    returns = Returns([], [])
    for first, end in pairwise(firsts):
        returns.add(past.rewards[first + 1 : end][: _horizon(task)].tolist(), task.discount)
    return returns


class Race:
    """Plays the candidates' episodes in one env, and keeps them as experience.

    Args:
        task: the task in the coded env.
        env: that env.
        plans: the candidates other than random play, in order of preference.
        random_returns: what random play earned in earlier races. It grows in this one.
        rng: the source of the env's seed and of the candidates' draws.

    Attributes:
        plans: as given. A plan may be added between calls of `play`.
        random: the candidate that plays at random.
    """

    def __init__(
        self,
        task: Task,
        env: gym.Env[Any, Any],
        plans: list[RaceEntry],
        random_returns: Returns,
        rng: Generator,
    ) -> None:
        self.plans = plans
        self.random = RaceEntry(lambda: RandomAgent(task), random_returns)
        self._discount = task.discount
        self._rng = rng
        self._loop = EpisodeLoop(env, int(rng.integers(2**31)), _horizon(task))
        self._new_steps = NewSteps(task)

    @property
    def best_plan(self) -> RaceEntry:
        """The most preferred plan that has been tried enough, and that no other clearly beats."""
        tried = [each for each in self.plans if each.returns.are_enough] or self.plans
        return _unbeaten(tried)[0]

    @property
    def winner(self) -> RaceEntry:
        """The best plan, unless random play clearly beats it."""
        return _unbeaten([self.best_plan, self.random])[0]

    def beats_random(self, first_round: Returns | None = None) -> bool | None:
        """Return whether the best plan clearly beats random play; None if the episodes cannot tell.

        Args:
            first_round: what the agent earned before it had a model. Random play has only a few
                episodes in the race, and where rewards are noisy it may do well in them by luck.
                So a plan that leads in the race, and clearly beats these returns, gets None.
        """
        ours = self.best_plan.returns
        theirs = self.random.returns
        if ours.beats(theirs):
            return True
        # Random play drops out once any plan has beaten it, perhaps with few episodes.
        has_dropped_out = any(plan.returns.beats(theirs) for plan in self.plans)
        # A single run of episodes can miss a large lead, so a lead then leaves the question open.
        is_one_run = min(len(ours.sums), len(theirs.sums)) < 2 * _MIN_EPISODES
        if not (ours.are_enough and theirs.are_enough):
            return None
        leads = np.mean(ours.discounted) > np.mean(theirs.discounted)
        beats_first_round = first_round is not None and ours.beats(first_round)
        is_promising = ours.beats(theirs, _LENIENT_SIGNIFICANCE) or (
            leads and (has_dropped_out or is_one_run or beats_first_round)
        )
        return None if is_promising else False

    def run(
        self,
        steps: int,
        remember: Callable[[Episodes | None], None],
        replan: Callable[[], RaceEntry],
    ) -> None:
        """Hold the whole race, with a chance to correct the first plan halfway.

        Args:
            steps: how many steps to take.
            remember: is given the episodes of each half, even if it is interrupted.
            replan: fits a model to all that has been remembered, and returns its plan.
        """
        for is_first_half in (True, False):
            try:
                steps -= self.play(steps, math.ceil(steps / 2) if is_first_half else steps)
            finally:
                remember(self.collect())
            if is_first_half and (
                self.best_plan is not self.plans[0] or self.beats_random() is False
            ):
                # The new episodes show just where the model is wrong, so a new fit may correct it.
                self.plans.insert(0, replan())

    def play(self, steps: int, pause_after: int) -> int:
        """Play whole episodes, apart from the last if the steps run out.

        Args:
            steps: the most steps to take.
            pause_after: begin no episode once so many have been taken.

        Returns:
            The number of steps taken.
        """
        taken = 0
        while taken < pause_after:
            # The candidates get their turns in runs that are long enough for a comparison, and
            # random play comes second, so that even a short race judges the first plan.
            first, *others = self.plans
            running = _unbeaten([first, self.random, *others])
            behind = min(running, key=lambda each: len(each.returns.sums) // _MIN_EPISODES)
            taken += self._play_episode(behind, steps - taken)
        return taken

    def _play_episode(self, candidate: RaceEntry, most_steps: int) -> int:
        """Play up to `most_steps` of an episode, score it if it is whole, and return its length."""
        agent = candidate.agent
        keys = self._rng.integers(2**63, size=1, dtype=np.uint64)
        state = agent.initial_state(keys)
        step = self._loop.reset()
        self._new_steps.add(step)
        rewards: list[float] = []
        while not self._loop.over and len(rewards) < most_steps:
            rows = step.observation[None]
            if isinstance(agent, PlanFollower) and not agent.can_read(rows):
                # Its model has never met a gap, so random play finishes the episode, unscored.
                agent = self.random.agent
                state = agent.initial_state(keys)
            actions, state = agent.act(rows, state, np.array([step.first]), True)
            step = self._loop.step(actions[0])
            self._new_steps.add(step)
            rewards.append(step.reward)
        if self._loop.over and agent is candidate.agent:
            candidate.returns.add(rewards, self._discount)
        return len(rewards)

    def collect(self) -> Episodes | None:
        """Return what was played since the last call, if anything."""
        return self._new_steps.collect()


def _unbeaten(candidates: Sequence[RaceEntry]) -> list[RaceEntry]:
    """Those that no other clearly beats, in order. The one with the highest mean is among them."""
    return [
        candidate
        for candidate in candidates
        if not any(other.returns.beats(candidate.returns) for other in candidates)
    ]

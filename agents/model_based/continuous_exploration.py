"""The behaviour policy for a model with a continuous state, or for real-valued actions.

Visits to a continuous state cannot be counted, so there are two other ways to explore. One is a
random action that is held for a random number of steps, which goes further than a fresh draw at
each step (Dabney, Ostrovski and Barreto, "Temporally-extended epsilon-greedy exploration",
arXiv:2006.01782). The other is a second plan in the model, which heads for where it has least data.
"""

import math
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ...models.filters.interface import Evidence
from ...models.filters.kalman.filter import KalmanFilter
from ...models.gaussian.learned import ActionCoding, StateSpaceModel
from ...models.learning.episodes import finite
from ...models.numerics.arrays import Array, Floats
from ...models.simulator import START
from ..planners.fitted_value.planner import FittedValue


class _Aim(Enum):
    REWARD = auto()
    NOVELTY = auto()


class _Style(NamedTuple):
    """How to play for a while.

    Attributes:
        aim: which plan to follow.
        rate: the chance that a step begins a random action.
        longest_hold: that action is held for up to so many steps, drawn log-uniformly.
    """

    aim: _Aim
    rate: float
    longest_hold: int


_STYLES = (
    _Style(_Aim.REWARD, 0.1, 4),
    _Style(_Aim.NOVELTY, 0.1, 2),
    _Style(_Aim.REWARD, 0.02, 1),
    _Style(_Aim.REWARD, 0.3, 1),
    _Style(_Aim.NOVELTY, 0.02, 60),
    _Style(_Aim.REWARD, 0.02, 60),
)
"""The styles, which are taken in turn. Random steps keep the actions' effects identifiable."""
_UNPLANNED_HOLDS = (1, 4, 60)
"""Before there is a model, every action is random, and these are the longest holds in turn."""
_STYLE_STEPS = 300
"""The style changes with each episode, and after so many steps of a long one."""
_REWARD_ITERATIONS = 50
"""The iterations of fitted value iteration, for the plan that seeks reward."""
_NOVELTY_ITERATIONS = 30
"""The same for the plan that seeks novelty."""
_NOVELTY_STEPS = 150
"""That plan is made afresh after so many steps, because where it leads is then no longer new."""
_NOVELTY_GROWTH = 1.4
"""It also lasts until the steps that such plans have chosen have grown by this factor."""
_NOVELTY_GROWTH_WITH_GOAL = 2.5
"""The factor once there is a reward to seek. New places matter less then, and a plan is costly."""
_EXTREME_SHARE = 0.5
"""The chance that a dimension of a random real action is at an end of its range."""
_NEGLIGIBLE_EFFECT = 0.3
"""The state has no effect on the reward if that is under this share of the actions' effect."""


class ContinuousBehaviourPolicy:
    """Collects episodes, with the same methods as a `BehaviourPolicy`. It is never shown a reward.

    Args:
        coding: the actions.
        model: the model of the episodes so far. Before there is one, every action is random.
        n_episodes: how many episodes were played before, which sets the next style.
        seed: fixes the plans and the draws.

    Attributes:
        absorbed_steps, useful_length: as for a `BehaviourPolicy`. It never cuts an episode short.
    """

    absorbed_steps = 0
    useful_length = math.inf

    def __init__(
        self, coding: ActionCoding, model: StateSpaceModel | None, n_episodes: int, seed: int
    ) -> None:
        self._coding = coding
        self._model = model
        self._rng = np.random.default_rng(seed)
        self._turn = n_episodes
        self._steps_in_turn = 0
        self._held: Any = None
        self._hold_left = 0
        self._planners: dict[_Aim, FittedValue] = {}
        self._novel_means: list[Floats] = []
        self._replan_at = float(_NOVELTY_STEPS)
        self._has_goal = model is not None and _state_matters(model)
        self._filter = KalmanFilter(model) if model else None
        self._beliefs = self._filter.initial_beliefs(1) if self._filter else None

    def observe(self, action: Any, row: Floats, ended: bool = False, is_new: bool = True) -> None:
        """Follow one step. The arguments are as for `BehaviourPolicy.observe`."""
        is_first = np.ndim(action) == 0 and action == START
        if is_first:
            action = np.zeros(len(self._coding.bounds[0])) if self._coding.bounds else 0
        if is_first or self._steps_in_turn >= _STYLE_STEPS:
            self._turn += 1
            self._steps_in_turn = self._hold_left = 0
        self._steps_in_turn += 1
        if self._filter and self._beliefs:
            keys = np.zeros(1, np.uint64)
            evidence = Evidence(np.array([is_first]), np.array([action]), finite(row), keys)
            self._beliefs, _ = self._filter.update_batch(self._beliefs, evidence)

    def action(self, explores: bool) -> Any:
        """Return a number or a (U,) vector. The style sets the rate, so `explores` is unused."""
        style = _STYLES[self._turn % len(_STYLES)]
        if self._model is None:
            style = _Style(_Aim.NOVELTY, 1.0, _UNPLANNED_HOLDS[self._turn % len(_UNPLANNED_HOLDS)])
        if not self._hold_left and self._rng.random() < style.rate:
            self._hold_left = int(style.longest_hold ** self._rng.random())
            self._held = self._random_action()
        if self._hold_left:
            self._hold_left -= 1
            return self._held
        assert self._beliefs is not None
        aim = style.aim if self._has_goal else _Aim.NOVELTY
        if aim is _Aim.NOVELTY:
            self._count_visit(self._beliefs.mean())
        actions = self._planner(aim).choose(self._beliefs.mean())
        return actions[0] if self._coding.bounds else int(actions[0])

    def _random_action(self) -> Any:
        if self._coding.tried is None:
            return int(self._rng.integers(len(self._coding.names)))
        features = self._rng.uniform(-1, 1, len(self._coding.tried.T)) / (1 - _EXTREME_SHARE)
        return self._coding.real_actions(np.clip(features, -1, 1))

    def _count_visit(self, mean: Floats) -> None:
        """Remember a (1, D) `mean` that was reached in search of novelty. Drop a stale plan."""
        self._novel_means.append(mean)
        count = len(self._novel_means)
        if count >= self._replan_at:
            growth = _NOVELTY_GROWTH_WITH_GOAL if self._has_goal else _NOVELTY_GROWTH
            self._replan_at = max(count + _NOVELTY_STEPS, count * growth)
            self._planners.pop(_Aim.NOVELTY, None)

    def _planner(self, aim: _Aim) -> FittedValue:
        """Return the plan for an aim, which is made when it is first needed."""
        model = self._model
        assert model
        assert model.coverage
        if aim not in self._planners:
            means = np.vstack([model.coverage.means, *self._novel_means])
            model = model.replace(coverage=model.coverage._replace(means=means))
            self._planners[aim] = FittedValue(
                model,
                model.discount,
                None,
                iterations=_REWARD_ITERATIONS if aim is _Aim.REWARD else _NOVELTY_ITERATIONS,
                depth=1,
                seed=int(self._rng.integers(2**31)),
                seeks_novelty=aim is _Aim.NOVELTY,
            )
        return self._planners[aim]


def _state_matters(model: StateSpaceModel) -> bool:
    """Return whether a model has found any state to be better than another.

    Until a sparse reward is found, steps pay the same, or only charge for the action. The best plan
    is then to do nothing, and following it would waste the episode.
    """
    assert model.outcomes
    assert model.coverage
    if model.outcomes.ending_odds is not None:
        return True
    states = model.coverage.means.astype(float)
    coding = model.actions
    actions: Array
    if coding.tried is None:
        actions = np.arange(len(coding.names))
    else:
        actions = np.linspace(coding.tried[0], coding.tried[1], 3)
    by_action = []
    for action in actions:
        repeated = np.repeat([action], len(states), axis=0)
        by_action.append(model.rewards(states, repeated, model.transition_mean(states, repeated)))
    effect_of_state = np.ptp(np.mean(by_action, axis=0))
    return bool(effect_of_state > _NEGLIGIBLE_EFFECT * np.ptp(np.mean(by_action, axis=1)))

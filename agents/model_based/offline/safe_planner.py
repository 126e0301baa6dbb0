"""Safe policy improvement with baseline bootstrapping (SPIBB), for beliefs.

A plan is followed where the model's prediction for its action rests on enough logged steps.
Elsewhere the policy does what the log's authors usually did. The original draws from their
distribution there. Ours takes the plan's favourite among their usual actions, so that its advice is
the same each time, and does not repeat their experiments.

Reference: Laroche, Trichelair and Tachet des Combes (2019), "Safe policy improvement with baseline
bootstrapping", ICML.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ....models.gaussian_pomdp.model import GaussianPOMDP
from ....models.learning.family import Model
from ....models.numerics.arrays import Floats, Ints
from ...planners.planner import Planner, Situation
from .behaviour import Behaviour, usual_actions
from .support import Pairs, Support, TabularSupport, support_from_content

MIN_SUPPORT = 10
"""The logged steps that an action needs. The standard error of the model's prediction is then under
a third of one step's noise. A round number."""
_DEPARTURES = (1.0, 0.85, 0.7, 0.5, 0.25)
"""A real action goes the largest of these parts of the way from the log's to the plan's that has
enough support."""
_RELATIVE_MARGIN = 0.01
"""An action that lacks support is made worse than the best other by this share of the rewards'
range, so that it wins no tie."""
_SWEEPS = 1000
"""The most sweeps of value iteration."""


class SafePlanner(Planner):
    """Follows another planner where a log supports it, and the log's behaviour elsewhere.

    Args:
        planner: the planner, whose model is a learned one.
        support: the counts of the logged steps.
        behaviour: what the log usually did, unless the support's table shows that.
        never_departs: whether to keep to the log's behaviour everywhere.

    Attributes:
        planner, support, behaviour, never_departs: as given.
    """

    model: Model

    def __init__(
        self,
        planner: Planner,
        support: Support,
        behaviour: Behaviour | None,
        never_departs: bool = False,
    ) -> None:
        super().__init__(planner.model, planner.discount, planner.horizon)
        self.planner = planner
        self.support = support
        self.behaviour = behaviour
        self.never_departs = never_departs
        self.batch_limit = planner.batch_limit
        self.thread_safe = planner.thread_safe
        self.note = planner.note
        if isinstance(support, TabularSupport):
            self._usual_by_point = usual_actions(support.table)

    def is_supported(self, pairs: Pairs) -> Any:
        """Return, for each of n `pairs`, whether the plan may take it against the log's habit."""
        return (self.support.counts(pairs) >= MIN_SUPPORT) & (not self.never_departs)

    def action_values(self, situation: Situation) -> Floats:
        """Where the plan lacks support, each action that is not usual has minus infinity."""
        values = np.array(self.planner.action_values(situation), float)
        points = self.support.locate(self.model, situation.beliefs)
        rows = np.flatnonzero(~self.is_supported(Pairs(points, values.argmax(axis=1))))
        if not len(rows):
            return values
        if isinstance(self.support, TabularSupport):
            is_usual = self._usual_by_point[points[rows]]
        else:
            assert self.behaviour is not None
            features = self.support.features(points[rows])
            observations = situation.observations[rows]
            is_usual = self.behaviour.usual_actions(self.model, features, observations)
        # A tree search may give minus infinity to a usual action that it never tried.
        values[rows] = np.where(is_usual, np.nan_to_num(values[rows]), -np.inf)
        return values

    def best_actions(self, situation: Situation) -> Floats:
        assert self.behaviour is not None
        assert self.model.action_bounds is not None
        assert not isinstance(self.support, TabularSupport)
        planned = self.planner.best_actions(situation)
        points = self.support.locate(self.model, situation.beliefs)
        usual = self.behaviour.predict(
            self.model, self.support.features(points), situation.observations
        )
        actions = usual.clip(*self.model.action_bounds)
        rows = np.arange(len(points))
        for share in _DEPARTURES:
            tried = actions[rows] + share * (planned[rows] - actions[rows])
            is_supported = self.is_supported(Pairs(points[rows], tried))
            actions[rows[is_supported]] = tried[is_supported]
            rows = rows[~is_supported]
        return np.asarray(actions)

    def state_policy(self) -> Ints | None:
        return None if self.never_departs else self.planner.state_policy()

    def to_content(self) -> dict[str, Any]:
        """Return all but the inner planner, which `around` is given."""
        return {name: getattr(self, name) for name in ("support", "behaviour", "never_departs")}

    @classmethod
    def around(cls, planner: Planner, content: Mapping[str, Any]) -> Self:
        """Rebuild a safe planner from its inner `planner` and the `content` of `to_content`."""
        behaviour = content["behaviour"] and Behaviour(*content["behaviour"])
        support = support_from_content(content["support"])
        return cls(planner, support, behaviour, content["never_departs"])


def bootstrapping_penalties(model: Model, counts: Floats, discount: float) -> Floats:
    """Keep a plan from counting on a later action that it will not be allowed to take.

    Value iteration finds what each state is worth with only the allowed actions: those that have
    enough support there, or are usual. The penalty takes away any advantage of the others.

    Args:
        model: a model with tables. If its state is hidden, it is solved as if it were not.
        counts: (S, A): the logged steps, or their expected number.
        discount: the discount to plan for.

    Returns:
        (S, A): what to take off the rewards.
    """
    is_unvisited = ~counts.any(axis=1, keepdims=True)
    is_allowed = (counts >= MIN_SUPPORT) | usual_actions(counts) | is_unvisited
    if is_allowed.all():
        return np.zeros(counts.shape)
    tables: Any = model.process if isinstance(model, GaussianPOMDP) else model.tabulate()  # type: ignore[union-attr]
    margin = _RELATIVE_MARGIN * np.ptp(tables.rewards[counts > 0])
    values = np.zeros(len(counts))
    for _ in range(_SWEEPS):
        later = (tables.transition_table @ values).reshape(counts.shape)
        action_values = tables.rewards + discount * later
        last, values = values, np.where(is_allowed, action_values, -np.inf).max(axis=1)
        if np.ptp(values - last) <= margin / _SWEEPS:
            break
    advantages = action_values - values[:, None]
    return np.where(is_allowed, 0, np.maximum(advantages + margin, 0))

"""Safe policy improvement with baseline bootstrapping (SPIBB), for beliefs.

A plan is followed where the model's prediction for its action rests on enough logged steps,
and where it does not repeat that action for longer than the log did. Elsewhere the policy does what
the log's authors usually did. The original draws from their distribution there. Ours takes the
plan's favourite among their usual actions, so that its advice is the same each time, and does not
repeat their experiments.

Reference: Laroche, Trichelair and Tachet des Combes (2019), "Safe policy improvement with baseline
bootstrapping", ICML.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from ....models.gaussian_pomdp.model import GaussianPOMDP
from ....models.learning.family import Model
from ....models.numerics.arrays import Array, Bools, Floats, Ints
from ....models.simulator import START
from ...planners.planner import Planner, Situation
from .behaviour import Behaviour, usual_actions
from .persistence import Persistence, Stays
from .replay import Replay
from .support import Pairs, Support, TabularSupport, places_of, support_from_content, support_of

MIN_SUPPORT = 10
"""The logged steps that an action needs. The standard error of the model's prediction is then under
a third of one step's noise. A round number."""
_BISECTIONS = 6
"""A real action goes from the log's towards the plan's for as far as it has support. That point is
found by so many steps of bisection."""
_RELATIVE_MARGIN = 0.01
"""An action that lacks support is made worse than the best other by this share of the rewards'
range, so that it wins no tie."""
_SWEEPS = 1000
"""The most sweeps of value iteration."""


class Baseline(NamedTuple):
    """What a log shows of its authors' behaviour.

    Attributes:
        support: the counts of the logged steps.
        behaviour: what they usually did, unless the support's table shows that.
        persistence: how long they repeated an action, if the states are numbered.
    """

    support: Support
    behaviour: Behaviour | None
    persistence: Persistence | None

    @classmethod
    def of(cls, model: Model, replay: Replay, rng: Generator) -> "Baseline":
        """Summarise a log's `replay` by the filter of a `model`. `rng` draws samples of steps."""
        support = support_of(model, replay, rng)
        places = places_of(model, support.locate(model, replay.beliefs))
        if isinstance(support, TabularSupport):
            assert places is not None
            return cls(support, None, Persistence.of(replay, places, support.table.shape))
        behaviour = Behaviour.cloned(model, support, replay, rng)
        if places is None:
            return cls(support, behaviour, None)
        shape = len(support.basis.centre), len(model.action_names)
        return cls(support, behaviour, Persistence.of(replay, places, shape))

    @classmethod
    def from_content(cls, content: Sequence[Any]) -> "Baseline":
        """Rebuild it from the `content` of an archive, which is its fields as a list."""
        support, behaviour, persistence = content
        return cls(
            support_from_content(support),
            behaviour and Behaviour(*behaviour),
            persistence and Persistence(*persistence),
        )


class SafePlanner(Planner):
    """Follows another planner where a log supports it, and the log's behaviour elsewhere.

    An episode's memory holds the other planner's, followed by the fields of its `Stays`.

    Args:
        planner: the planner, whose model is a learned one.
        baseline: what the log shows.
        never_departs: whether to keep to the log's behaviour everywhere.

    Attributes:
        planner, baseline, never_departs: as given.
    """

    model: Model

    def __init__(self, planner: Planner, baseline: Baseline, never_departs: bool = False) -> None:
        super().__init__(planner.model, planner.discount, planner.horizon)
        self.planner = planner
        self.baseline = baseline
        self.never_departs = never_departs
        self.batch_limit = planner.batch_limit
        self.thread_safe = planner.thread_safe
        self.note = planner.note
        if isinstance(baseline.support, TabularSupport):
            self._usual_by_point = usual_actions(baseline.support.table)

    def action_values(self, situation: Situation) -> Floats:
        """Where the plan lacks support, each action that is not usual has minus infinity."""
        support, behaviour, persistence = self.baseline
        points = support.locate(self.model, situation.beliefs)
        if persistence is None:
            values = np.array(self.planner.action_values(situation), float)
            is_allowed = np.ones(len(values), bool)
        else:
            values, stays = self._values_and_stays(situation, points)
            is_allowed = persistence.allows(stays, situation.observations, values.argmax(axis=1))
        is_allowed &= self._is_supported(Pairs(points, values.argmax(axis=1)))
        if is_allowed.all():
            return values
        rows = np.flatnonzero(~is_allowed)
        if behaviour is None:
            is_usual = self._usual_by_point[points[rows]]
        else:
            features = support.features(points[rows])
            is_usual = behaviour.usual_actions(self.model, features, situation.observations[rows])
        # A tree search may give minus infinity to a usual action that it never tried.
        values[rows] = np.where(is_usual, np.nan_to_num(values[rows]), -np.inf)
        return values

    def best_actions(self, situation: Situation) -> Floats:
        support, behaviour, _ = self.baseline
        assert behaviour is not None
        assert self.model.action_bounds is not None
        planned = self.planner.best_actions(situation)
        points = support.locate(self.model, situation.beliefs)
        usual = behaviour.predict(self.model, support.features(points), situation.observations)
        rows = np.flatnonzero(~self._is_supported(Pairs(points, planned)))
        near, far = usual[rows].clip(*self.model.action_bounds), planned[rows]
        for _ in range(_BISECTIONS if len(rows) else 0):
            middle = (near + far) / 2
            is_supported = self._is_supported(Pairs(points[rows], middle))[:, None]
            near, far = np.where(is_supported, middle, near), np.where(is_supported, far, middle)
        actions = np.array(planned, float)
        actions[rows] = near
        return actions

    def state_policy(self) -> Ints | None:
        return None if self.never_departs else self.planner.state_policy()

    def memories(self, replay: Replay, rows: Ints) -> Array:
        """Return the planner's memory in some `rows` of a `replay`, had it followed the log."""
        places = places_of(self.model, self.baseline.support.locate(self.model, replay.beliefs))
        if places is None:
            return np.full(len(rows), None)
        stays = Stays._make(each[rows] for each in Stays.of(places, replay.episodes))
        return _packed(np.full(len(rows), None), stays)

    def to_content(self) -> dict[str, Any]:
        """Return all but the inner planner, which `around` is given."""
        return {"baseline": self.baseline, "never_departs": self.never_departs}

    @classmethod
    def around(cls, planner: Planner, content: Mapping[str, Any]) -> Self:
        """Rebuild a safe planner from its inner `planner` and the `content` of `to_content`."""
        return cls(planner, Baseline.from_content(content["baseline"]), content["never_departs"])

    def _is_supported(self, pairs: Pairs) -> Bools:
        """Return, for each of n `pairs`, whether the plan may take it against the log's habit."""
        return (self.baseline.support.counts(pairs) >= MIN_SUPPORT) & (not self.never_departs)

    def _values_and_stays(self, situation: Situation, points: Array) -> tuple[Floats, Stays]:
        """Ask the inner planner in a `situation` at these `points`, and update the memories."""
        kept = (each or (None, 0, START, 0) for each in situation.memory)
        inner, *fields = zip(*kept, strict=True)
        memory = np.fromiter(inner, object, len(inner))
        values = np.array(self.planner.action_values(situation._replace(memory=memory)), float)
        places = places_of(self.model, points)
        assert places is not None
        stays = Stays._make(map(np.array, fields)).followed_by(situation.actions, places)
        situation.memory[:] = _packed(memory, stays)
        return values, stays


def _packed(inner: Array, stays: Stays) -> Array:
    """Return the (B,) memories that hold the `inner` planner's and these `stays`."""
    memories = zip(inner, *(each.tolist() for each in stays), strict=True)
    return np.fromiter(memories, object, len(inner))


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

"""From logged episodes to a safe policy, with estimates of its return and of the log's.

A policy that is planned in a model exploits that model's errors, and the steps to which the model
was fitted cannot reveal them. So the whole procedure is repeated on each half of the log, and each
half's policy is judged both by its own half and by the other. The mean difference is the
*optimism*, which is taken off the estimate for the whole log's policy. This is cross-fitting.
"""

import math
from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ....models.discrete import DiscreteModel, FiniteModel
from ....models.filters.choice import make_filter
from ....models.learning.episodes import Episodes
from ....models.learning.family import LearningProblem
from ....models.learning.penalties import penalised
from ....models.learning.selection import LearnedModel
from ....models.numerics.arrays import Array, Bools, Floats, Ints
from ...planners.fitted_value.planner import FittedValue
from ...planners.memory.planner import FactoredPlanner
from ...planners.point_based import PointBased
from ...planners.state_values import QMDP
from ...task import Task
from ..policy import LearnedPolicy, PlannerChoice, filter_options, has_tables, inputs_of
from .estimate import Estimate
from .fitting import Half, fit_log, size_of
from .held_out import HeldOut, held_out
from .logged_value import logged_value
from .lumping import follows_policy, is_unsettled, stuck_return
from .policy_value import PolicyValue
from .replay import Replay
from .safe_planner import Baseline, SafePlanner, bootstrapping_penalties
from .simulation import Simulation
from .support import SmoothSupport
from .thin_support import ThinSupport, thin_places

# These are round numbers. The error of a simulation is part of the interval, whatever its length.
_SIMULATED_STEPS = {
    QMDP: 100_000,
    PointBased: 100_000,
    FactoredPlanner: 60_000,
    FittedValue: 15_000,
}
"""About how many decisions each kind of planner makes to value the whole log's policy."""
_SEARCHING_STEPS = 1000
"""The same for any other planner, which searches anew at each step."""
_STEPS_SHARE_FOR_A_HALF = 0.2
"""A half's policy gets this share of them, since only where it goes matters, and not its return."""
_NEGLIGIBLE_DISCOUNT = 1e-4
"""Steps that the discount makes smaller than this are left out of both returns."""


class OfflineTask(NamedTuple):
    """What a `bayes-net` agent was asked for.

    Attributes:
        task: the task in the coded env.
        problem: the columns, the actions and the constraints.
        effort, planner, options: the agent's arguments of those names.
    """

    task: Task
    problem: LearningProblem
    effort: float
    planner: PlannerChoice
    options: Mapping[str, Any]


class Advice(NamedTuple):
    """What the policy would have done at n logged steps, each after the history that was logged.

    Attributes:
        rows: (n,): the rows of the agent's episodes at which the logged actions were chosen. In a
            long log they are those of the first episodes, whose order is random.
        actions: (n,), or (n, U) if actions are real.
        is_planned: (n,): false where evidence was thin, so that it left the plan for the log's
            behaviour.
    """

    rows: Ints
    actions: Array
    is_planned: Bools


class Assessment(NamedTuple):
    """What a log says of the policy that was learned from it. `LogFit` describes the fields."""

    value: Estimate
    logged_value: Estimate
    keeps_to_log: bool
    may_lump_states: bool
    thin_support: list[ThinSupport]
    advice: Advice
    held_out: HeldOut | None


class _SafePolicy(NamedTuple):
    """A safe policy, with the replay of the episodes from which it was learned."""

    policy: LearnedPolicy
    planner: SafePlanner
    replay: Replay

    def keeping_to_the_log(self) -> "_SafePolicy":
        """Return the policy that chooses only among the log's usual actions."""
        planner = copy(self.planner)
        planner.never_departs = True
        return _SafePolicy(self.policy.with_planner(planner), planner, self.replay)

    def simulation(self, rng: Generator) -> Simulation:
        """Return the policy in its model. It is a copy, so the user's counts no recoveries."""
        model = self.policy.learned.model
        return Simulation(model, copy(self.policy.agent), self.planner.baseline.support, rng)

    @property
    def n_steps(self) -> int:
        """How many decisions the planner can afford."""
        return _SIMULATED_STEPS.get(type(self.planner.planner), _SEARCHING_STEPS)


def learn_offline(
    setup: OfflineTask,
    episodes: Episodes,
    horizon: int,
    rng: Generator,
    report: Callable[[str], None],
    finish: Callable[[LearnedModel], LearnedModel],
) -> tuple[LearnedPolicy, Assessment]:
    """Learn a model and a safe policy, and estimate what the policy gains.

    Args:
        setup: the task and the user's options.
        episodes: the log, with its episodes in random order.
        horizon: the most steps that count towards a return.
        rng: the source of every random choice.
        report: is told what is being done.
        finish: may rename and reorder the states of the whole log's model.

    Returns:
        The policy, and what the log says of it.
    """
    discount = setup.task.discount
    if discount < 1:
        lasting = math.log(_NEGLIGIBLE_DISCOUNT) / math.log(discount) if discount else 1
        horizon = min(horizon, math.ceil(lasting))
    learned, halves = fit_log(setup.problem, episodes, setup.effort, rng, report)
    report("Planning")
    whole = _safe_policy(setup, finish(learned), episodes, rng, is_quick=False)
    parts = [_safe_policy(setup, half.learned, half.episodes, rng, True) for half in halves]

    report("Estimating both values")
    support = whole.planner.baseline.support
    features = support.features(support.locate(learned.model, whole.replay.beliefs))
    logged = logged_value(whole.replay, features, discount, horizon)  # type: ignore[arg-type]
    del features
    estimate, value = _cross_fitted(whole, parts, halves, horizon, rng)
    if estimate.mean < logged.mean:
        report("The plan seems worse than the log, so trying the log's usual actions")
        cautious, *parts = (each.keeping_to_the_log() for each in (whole, *parts))
        other = _cross_fitted(cautious, parts, halves, horizon, rng)
        if other[0].mean > estimate.mean:
            whole, (estimate, value) = cautious, other

    thin = thin_places(whole.policy.learned, support, value)
    scores = held_out(parts[0].policy, *(half.episodes for half in halves)) if halves else None
    advice = _advice(whole, rng)
    models = [learned, *(half.learned for half in halves)]
    may_lump = is_unsettled(models) and not follows_policy(whole.replay, advice.actions)
    if may_lump:
        stuck = stuck_return(whole.replay, discount, horizon)
        estimate = estimate._replace(low=min(estimate.low, logged.low, stuck))
    if halves:
        estimate = Estimate._make(np.clip(estimate, *value.limits).tolist())
    keeps_to_log = whole.planner.never_departs
    return whole.policy, Assessment(estimate, logged, keeps_to_log, may_lump, thin, advice, scores)


def _safe_policy(
    setup: OfflineTask, learned: LearnedModel, episodes: Episodes, rng: Generator, is_quick: bool
) -> _SafePolicy:
    """Plan within what some episodes support.

    Args:
        setup, rng: as for `learn_offline`.
        learned: the model.
        episodes: those from which it was learned.
        is_quick: whether to use the family's own planner, with a small budget, where it applies.
    """
    model = learned.model
    options = filter_options(learned, setup.options)
    replay = Replay.of(episodes, inputs_of(learned), make_filter(model, **options), rng)
    baseline = Baseline.of(model, replay, rng)
    is_smooth = isinstance(baseline.support, SmoothSupport)
    # A network whose states seldom recur predicts them by parts, so their counts say little.
    is_counted = not (is_smooth and isinstance(model, DiscreteModel) and model.shows_state)
    if is_counted and isinstance(model, FiniteModel) and has_tables(model):
        cautious = penalised(model, learned.penalties)
        counts = _counts_by_state(model, replay)
        penalties = bootstrapping_penalties(cautious, counts, setup.task.discount)
        if learned.penalties is not None:
            penalties += learned.penalties
        learned = learned._replace(penalties=penalties)
    policy = LearnedPolicy.for_collection(setup.task, learned, **options) if is_quick else None
    policy = policy or LearnedPolicy.planned(setup.task, learned, setup.planner, setup.options)
    planner = SafePlanner(policy.agent.planner, baseline)
    return _SafePolicy(policy.with_planner(planner), planner, replay)


def _counts_by_state(model: FiniteModel, replay: Replay) -> Floats:
    """Return the (S, A) expected number of steps in a `replay` for each state and action."""
    states, weights = replay.beliefs[replay.steps.rows].weighted_states()
    cells = states * model.n_actions + replay.steps.actions[:, None]
    counts = np.bincount(
        cells.ravel(), np.maximum(weights, 0).ravel(), model.n_states * model.n_actions
    )
    return counts.reshape(model.n_states, model.n_actions).astype(float)


def _cross_fitted(
    whole: _SafePolicy, parts: list[_SafePolicy], halves: list[Half], horizon: int, rng: Generator
) -> tuple[Estimate, PolicyValue]:
    """Estimate a policy's return, less its optimism.

    Args:
        whole: the whole log's policy.
        parts: that of each of the `halves`.
        halves: the halves of the log, if it has any.
        horizon, rng: as for `learn_offline`.

    Returns:
        The estimate, and the simulation behind it.
    """
    value = PolicyValue(whole.simulation(rng), whole.replay, horizon, whole.n_steps)
    estimate = value.estimate()
    if not halves:
        return Estimate(estimate.mean, -math.inf, math.inf), value
    optimism = 0.0
    for part, other in zip(parts, reversed(halves), strict=True):
        n_steps = int(_STEPS_SHARE_FOR_A_HALF * part.n_steps)
        check = PolicyValue(part.simulation(rng), part.replay, horizon, n_steps)
        unseen = Replay.of(other.episodes, part.policy.inputs, part.policy.agent.filter, rng)
        if len(unseen.steps.rows):
            own_view = check.bellman_errors(part.replay).correction
            optimism += (own_view - check.bellman_errors(unseen).correction) / len(halves)
    # Optimism usually halves when the data double. The interval allows for none of it, or all.
    optimism = max(optimism, 0)
    doubt = max(optimism, _loss_in_rival(whole, halves[0].learned, value, horizon, rng))
    return Estimate(estimate.mean - optimism / 2, estimate.low - doubt, estimate.high), value


def _loss_in_rival(
    whole: _SafePolicy, rival: LearnedModel, value: PolicyValue, horizon: int, rng: Generator
) -> float:
    """Return how much less a policy earns in a model that has another number of hidden states.

    If doubling the data changed that number, the model probably still lumps different states
    together. Its belief is then no summary of the history, which the correction assumes. A policy
    that lives on such a fault fails in a model that lumps them otherwise.

    Args:
        whole: the policy.
        rival: the first half's model.
        value: the policy's episodes in its own model.
        horizon, rng: as for `learn_offline`.

    Returns:
        The loss; or 0 if the models agree on the number, or do not show the same observations.
    """
    own = whole.policy.learned
    layouts = [
        (each.family, [sensor.column for sensor in each.sensors], each.model.observation_sizes)
        for each in (own, rival)
    ]
    if layouts[0] != layouts[1] or size_of(own) == size_of(rival):
        return 0.0
    simulation = whole.simulation(rng)._replace(model=rival.model)
    there = simulation.from_the_start(horizon, int(_STEPS_SHARE_FOR_A_HALF * whole.n_steps))
    discount = whole.planner.discount
    return float(value.rollouts.returns(discount).mean() - there.returns(discount).mean())


def _advice(whole: _SafePolicy, rng: Generator) -> Advice:
    """Ask the policy at as many of the logged steps as its planner can afford."""
    rows = whole.replay.steps.rows[: whole.n_steps]
    simulation = whole.simulation(rng)
    # The copy of the generator gives the inner planner the same draws both times.
    unchecked = whole.policy.with_planner(whole.planner.planner).agent
    planned = simulation._replace(agent=unchecked, rng=deepcopy(rng)).advice(whole.replay, rows)
    actions = simulation.advice(whole.replay, rows)
    is_planned = np.isclose(actions, planned).reshape(len(rows), -1).all(axis=1)
    return Advice(whole.replay.source_rows[rows], actions, np.asarray(is_planned))

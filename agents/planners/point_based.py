"""The planner that runs the policy of `solve_pomdp`, the offline point-based solver.

models/solvers/pomdp describes the method. The constants here decide when other policies are tried
beside the solver's own. They are round numbers, not tuned one by one.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from ...models.discrete import tables_of
from ...models.numerics.arrays import Floats, Ints
from ...models.simulator import Simulator
from ...models.solvers.mdp.planning import needed_horizon
from ...models.solvers.pomdp.policy import QMDP_NOTE, POMDPPolicy
from ...models.solvers.pomdp.refined_qmdp import affordable_beliefs, refine_qmdp
from ...models.solvers.pomdp.solution import POMDPSolution
from ...models.solvers.pomdp.solve import solve_pomdp
from ...models.tabular.base import TabularModel
from ...models.tabular.pomdp import POMDP
from .planner import Planner, Situation
from .policy_trials import PolicyTrials

# The solver's budget where the caller gives none: a few seconds' worth.
DEFAULT_SOLVER_ITERATIONS = 2000
# A search that leaves more than this share of its first gap may have found no good policy.
_MAX_TRUSTED_GAP_SHARE = 0.25
# On so few states, the policy is good long before the bounds close.
_MAX_SMALL_MODEL_STATES = 100
# Where beliefs spread over more states than this, the search's policy is often worse than QMDP's
# even if much of the gap has closed. It is then worth as much work again to refine QMDP's vectors.
_MAX_TRUSTED_WIDTH = 500
# Refining draws on a sample of this many times the beliefs that one sweep has.
_SAMPLE_RATIO = 6
# An iteration of the solver takes about a millisecond.
_ITERATIONS_PER_SECOND = 1000
# A batch's beliefs and scores hold at most this many numbers, which is 32 MB.
_MAX_SCORED_ENTRIES = 2**22
# The search converges ever more slowly as the discount nears 1, while the best policy changes ever
# less. So the policies for these lower discounts are candidates too.
_LOWER_DISCOUNTS = (0.95, 0.99)
# Each is tried if episodes last this many times its effective horizon.
_MIN_HORIZON_RATIO = 2.5

# The `note` of a policy whose vectors are from refined_qmdp.py.
_REFINED_NOTE = (
    "It acts on QMDP's vectors, refined by point-based backups, which did better in simulation "
    "than those that the search found within its budget. Their values are no lower bound."
)


class PointBased(Planner):
    """Solves the model once, then takes the action of the best alpha vector for the belief.

    If the bounds stay far apart, other vectors may do better: QMDP's where the model is large, as
    they are or refined by backups, and those for a lower discount where the discount is near 1.
    They are then tried on simulated episodes, and the best are kept. `note` says so if they are not
    the search's own.

    Args:
        model: a model with tables.
        discount: the discount to plan for.
        horizon: the episode's time limit, if it has one.
        iterations: the solver's budget; 2,000 unless `seconds` is given.
        seconds: a time limit instead, with which the policy differs from run to run.
        precision, policy_share: as for `solve_pomdp`.
        policy: one that is solved already.
    """

    thread_safe = True

    def __init__(
        self,
        model: Simulator,
        discount: float,
        horizon: int | None,
        *,
        iterations: int | None = None,
        seconds: float | None = None,
        precision: float | None = None,
        policy_share: float = 0.6,
        policy: POMDPPolicy | None = None,
    ) -> None:
        super().__init__(model, discount, horizon)
        tables = tables_of(model)
        if policy is None:
            if iterations is None and seconds is None:
                iterations = DEFAULT_SOLVER_ITERATIONS
            budget = _SolverOptions(iterations, seconds, precision, policy_share)
            policy = _best_policy(
                tables, discount, needed_horizon(tables, discount, horizon), budget
            )
        if not isinstance(policy, POMDPPolicy):
            raise ValueError(f"policy must be the `policy` of a solution; got {policy!r}.")
        if (policy.n_states, policy.n_actions) != (tables.n_states, tables.n_actions):
            raise ValueError(f"{policy!r} was not made for {tables!r}.")
        self.policy = policy
        self.note = policy.note
        self.batch_limit = max(
            min(self.batch_limit, _MAX_SCORED_ENTRIES // (policy.n_states + len(policy))), 1
        )

    def action_values(self, situation: Situation) -> Floats:
        beliefs = situation.beliefs.histogram(self.policy.n_states)
        return self.policy.action_values(beliefs, situation.steps)

    def to_content(self) -> dict[str, Any]:
        return self.policy.to_content()

    @classmethod
    def from_content(
        cls, model: Simulator, discount: float, horizon: int | None, content: Mapping[str, Any]
    ) -> Self:
        policy = POMDPPolicy.from_content(content)
        tables = tables_of(model)
        if "export" not in content and isinstance(tables, POMDP):
            # Files of version 0.1.0 lack this record.
            policy.for_export_of(tables, discount)
        return cls(model, discount, horizon, policy=policy)


class _SolverOptions(NamedTuple):
    """The options of one search."""

    iterations: int | None
    seconds: float | None
    precision: float | None
    policy_share: float

    def solve(self, model: TabularModel, discount: float, horizon: int | None) -> POMDPSolution:
        """Run `solve_pomdp` with these options, and pass Ctrl-C on."""
        return solve_pomdp(
            model,
            self.precision,
            self.seconds,
            iterations=self.iterations,
            horizon=horizon,
            discount=discount,
            policy_share=self.policy_share,
        ).uninterrupted()

    @property
    def effort(self) -> float:
        """The budget in iterations, or about what the time limit allows if that is less."""
        timed = np.inf if self.seconds is None else self.seconds * _ITERATIONS_PER_SECOND
        return min(timed, np.inf if self.iterations is None else self.iterations)

    def halved(self) -> Self:
        """Return the same options with half the budget."""
        return self._replace(
            iterations=self.iterations and self.iterations // 2,
            seconds=self.seconds and self.seconds / 2,
        )


@lru_cache(maxsize=2)
def _best_policy(
    model: TabularModel, discount: float, horizon: int | None, budget: _SolverOptions
) -> POMDPPolicy:
    """Solve a `model` for a `discount` and `horizon` within a `budget`, and return the best policy.

    That is the solver's own, unless it is in doubt and another does better in simulation. The
    result is cached, because a comparison builds the same agent once for each seed.
    """
    solution = budget.solve(model, discount, horizon)
    if solution.converged or horizon is not None:
        return solution.policy
    first = solution.history[0]
    gap_is_wide = solution.gap > _MAX_TRUSTED_GAP_SHARE * (first.upper - first.lower)
    # A vector has an entry for each state that the agent cannot rule out.
    beliefs_spread = solution.policy.gains.nnz > _MAX_TRUSTED_WIDTH * len(solution.policy)
    large = model.n_states > _MAX_SMALL_MODEL_STATES
    discount_near_1 = 1 - _LOWER_DISCOUNTS[0] > _MIN_HORIZON_RATIO * (1 - discount)
    if not (beliefs_spread or (gap_is_wide and (large or discount_near_1))):
        return solution.policy
    trials = PolicyTrials(model, discount)
    own = trials.score(solution.policy)
    best, value = solution.policy, own.value
    if trials.are_long_enough(own):
        # The bound has no sampling error.
        value = max(value, solution.lower)
    candidates = []
    if large:
        qmdp = _qmdp_policy(trials)
        score = trials.score(qmdp)
        if score.value > value:
            best, value = qmdp, score.value
        if beliefs_spread and (
            refined := _refined_policy(trials, qmdp, score.steps, budget.effort)
        ):
            candidates.append(refined)
    for lower_discount in _LOWER_DISCOUNTS:
        # Where episodes end soon anyway, the discount is not what makes the search hard.
        if gap_is_wide and own.steps * (1 - lower_discount) > _MIN_HORIZON_RATIO:
            candidates.append(_lower_discount_policy(model, lower_discount, budget.halved()))
    for candidate in candidates:
        score = trials.score(candidate)
        if score.value > value:
            best, value = candidate, score.value
    return best


def _qmdp_policy(trials: PolicyTrials) -> POMDPPolicy:
    """Make the policy whose alpha vectors are the underlying MDP's action values."""
    return _ranking_policy(
        trials, trials.advantages.T, np.arange(trials.model.n_actions), QMDP_NOTE
    )


def _refined_policy(
    trials: PolicyTrials, qmdp: POMDPPolicy, steps: float, iterations: float
) -> POMDPPolicy | None:
    """Refine QMDP's vectors at the beliefs that its own episodes visit.

    Args:
        trials: the model's simulator.
        qmdp: QMDP's policy.
        steps: the mean discounted length of its episodes.
        iterations: the budget.

    Returns:
        The policy, or None if the model is too large for the budget.
    """
    model = trials.model
    if not isinstance(model, POMDP) or not (count := affordable_beliefs(model, iterations)):
        return None
    beliefs = trials.sample_beliefs(qmdp, _SAMPLE_RATIO * count / steps)
    vectors, actions = refine_qmdp(model, trials.discount, trials.advantages, beliefs, count)
    return _ranking_policy(trials, vectors, actions, _REFINED_NOTE)


def _ranking_policy(trials: PolicyTrials, gains: Floats, actions: Ints, note: str) -> POMDPPolicy:
    """Make a policy whose vectors rank the actions, but are no lower bound.

    Args:
        trials: the model's simulator.
        gains: (n, S) the vectors, measured from the underlying MDP's values, so that a prohibitive
            cost takes no digits from the others.
        actions: (n,) the action of each.
        note: where they come from.
    """
    model = trials.model
    allowed = model.available_actions if model.has_unavailable_actions else None
    floor = trials.values[None]
    policy = POMDPPolicy(
        csr_array(gains), actions, 0 * actions, floor, model.n_actions, note=note, allowed=allowed
    )
    return policy.for_export_of(model, trials.discount) if isinstance(model, POMDP) else policy


def _lower_discount_policy(
    model: TabularModel, discount: float, budget: _SolverOptions
) -> POMDPPolicy:
    """Solve for a lower discount than the agent's, and note that in the policy."""
    policy = budget.solve(model, discount, None).policy
    policy.note = (
        f"It acts on the vectors for discount {discount:g}, which did better in simulation than "
        "those that the search found for its own discount. Their values are no lower bound."
    )
    return policy

"""The planner that runs the policy of `solve_pomdp`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ...models.arrays import Floats
from ...models.discrete import tables_of
from ...models.filters.beliefs import Exact
from ...models.filters.exact import ExactFilter
from ...models.markov.tabular import TabularModel
from ...models.mdp_solver.solve import require_episodic
from ...models.simulator import START, Simulator
from ..pointbased.policy import POMDPPolicy
from ..pointbased.solve import solve_pomdp
from .planner import Planner, Situation
from .state_values import solve_for_planning

DEFAULT_ITERATIONS = 2000
# A search that leaves more than this share of its first gap may have found no good policy.
_DOUBTFUL = 0.25
# On so few states, the policy is good long before the bounds close.
_FEW_STATES = 100
_FEWEST_TRIALS, _MOST_TRIALS, _LONGEST_TRIAL = 16, 256, 1000
_TRIAL_ENTRIES = 1e8


class PointBased(Planner):
    """Solves the model once, then takes the action of the best value vector for the belief.

    Where the model is too large for the budget, QMDP's vectors may do better. So if the bounds
    stay far apart, both are tried on simulated episodes.

    Args:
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
                iterations = DEFAULT_ITERATIONS
            steps = needed_horizon(tables, discount, horizon)
            policy = _solved(tables, discount, steps, iterations, seconds, precision, policy_share)
        if not isinstance(policy, POMDPPolicy):
            raise ValueError(f"policy must be the `policy` of a solution; got {policy!r}.")
        if (policy.n_states, policy.n_actions) != (tables.n_states, tables.n_actions):
            raise ValueError(f"{policy!r} was not made for {tables!r}.")
        self.policy = policy
        self.batch_limit = max(min(self.batch_limit, 2**22 // (policy.n_states + len(policy))), 1)

    def action_values(self, situation: Situation) -> Floats:
        beliefs = situation.beliefs.histogram(self.policy.n_states)
        return self.policy.action_values(beliefs, situation.steps)

    def to_content(self) -> dict[str, Any]:
        return self.policy.to_content()

    @classmethod
    def from_content(
        cls, model: Simulator, discount: float, horizon: int | None, content: Mapping[str, Any]
    ) -> Self:
        return cls(model, discount, horizon, policy=POMDPPolicy.from_content(content))


def needed_horizon(model: TabularModel, discount: float, horizon: int | None) -> int | None:
    """The horizon, if the problem has no value without one."""
    if discount < 1 or horizon is None:
        return None
    try:
        require_episodic(model)
    except ValueError:
        return horizon
    return None


@lru_cache(maxsize=2)
def _solved(
    model: TabularModel,
    discount: float,
    horizon: int | None,
    iterations: int | None,
    seconds: float | None,
    precision: float | None,
    policy_share: float,
) -> POMDPPolicy:
    """Cached, because a comparison builds the same agent once for each seed."""
    solution = solve_pomdp(
        model,
        precision,
        seconds,
        iterations=iterations,
        horizon=horizon,
        discount=discount,
        policy_share=policy_share,
    ).uninterrupted()
    first = solution.history[0]
    doubtful = not solution.converged and solution.gap > _DOUBTFUL * (first.upper - first.lower)
    if doubtful and horizon is None and model.n_states > _FEW_STATES:
        rival = _qmdp_policy(model, discount)
        score = _tried(rival, model, discount)
        if score > solution.lower and score > _tried(solution.policy, model, discount):
            return rival
    return solution.policy


def _qmdp_policy(model: TabularModel, discount: float) -> POMDPPolicy:
    values, actions = (
        solve_for_planning(model, discount).action_values.T,
        np.arange(model.n_actions),
    )
    floor = values.min(axis=0, keepdims=True)
    return POMDPPolicy(csr_array(values - floor), actions, 0 * actions, floor, len(actions))


def _tried(policy: POMDPPolicy, model: TabularModel, discount: float) -> float:
    """The mean return on simulated episodes, which start alike for every policy."""
    steps = int(4 / max(1 - discount, 4 / _LONGEST_TRIAL))
    count = int(np.clip(_TRIAL_ENTRIES / (steps * model.n_states), _FEWEST_TRIALS, _MOST_TRIALS))
    rng, exact, total = np.random.default_rng(0), ExactFilter(model), 0.0
    states, seen = model.sample_start(count, rng)
    beliefs, actions = exact.blank(count), np.full(count, START)
    for step in range(steps):
        (weights,), _ = exact.advance(beliefs, actions, seen)
        actions = policy.action_values(weights).argmax(axis=1)
        total += discount**step * (weights @ model.rewards)[np.arange(len(actions)), actions].sum()
        for action in np.unique(actions):
            taken = actions == action
            states[taken], seen[taken], *_ = model.sample_step(states[taken], action, rng)
        going = ~model.terminal[states]
        if not going.any():
            break
        states, seen, actions, beliefs = (
            states[going],
            seen[going],
            actions[going],
            Exact(weights[going]),
        )
    return total / count

"""The planner that runs the policy of `solve_pomdp`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Self

from ...models.arrays import Floats
from ...models.discrete import tables_of
from ...models.markov.tabular import TabularModel
from ...models.mdp_solver.solve import require_episodic
from ...models.simulator import Simulator
from ..pointbased.policy import POMDPPolicy
from ..pointbased.solve import solve_pomdp
from .planner import Planner, Situation

DEFAULT_ITERATIONS = 2000


class PointBased(Planner):
    """Solves the model once, then takes the action of the best value vector for the belief.

    Args:
        iterations: the solver's budget; 2,000 unless `seconds` is given.
        seconds: a time limit instead, with which the policy differs from run to run.
        policy: one that is solved already.
    """

    def __init__(
        self,
        model: Simulator,
        discount: float,
        horizon: int | None,
        *,
        iterations: int | None = None,
        seconds: float | None = None,
        precision: float = 1e-3,
        policy: POMDPPolicy | None = None,
    ) -> None:
        super().__init__(model, discount, horizon)
        tables = tables_of(model)
        if policy is None:
            if iterations is None and seconds is None:
                iterations = DEFAULT_ITERATIONS
            steps = needed_horizon(tables, discount, horizon)
            policy = _solved(tables, discount, steps, iterations, seconds, precision)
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
    precision: float,
) -> POMDPPolicy:
    """Cached, because a comparison builds the same agent once for each seed."""
    solution = solve_pomdp(
        model,
        precision,
        seconds,
        iterations=iterations,
        horizon=horizon,
        discount=discount,
        policy_share=0.6,
    )
    return solution.uninterrupted().policy

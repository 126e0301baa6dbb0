"""Model predictive path integral control (MPPI), for any model with real actions.

A plan is a sequence of actions. An iteration perturbs the plan at random, simulates each perturbed
plan, and averages them with weights proportional to exp(return / temperature). The agent takes the
plan's first action, and starts the next decision from the rest. See Williams et al. (2017),
"Information theoretic MPC for model-based reinforcement learning".

Ours differs so that it needs no tuning, and so that it can start from a belief:

- The temperature is set from the spread of the best returns, so the rewards' scale does not matter.
- Perturbations have many sizes and many degrees of smoothness, in place of one noise covariance.
- The last iteration also tries the plans that Newton's method proposes: see `newton_plans.py`.
- A plan's return is its mean over scenarios: states from the belief, each with noise of its own.
  Every plan meets the same scenarios. See `plan_simulator.py`.

A plan is open-loop, so MPPI allows for uncertainty but never acts in order to reduce it.

Shapes use K for the sampled plans, H for a plan's steps, P for the scenarios and U for an action.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...models.filters.interface import Belief
from ...models.numerics.arrays import Array, Floats
from ...models.numerics.checks import require_count
from ...models.numerics.draws import Key, KeyedGenerator, derive
from ...models.numerics.kernels import kernel
from ...models.simulator import Simulator, bounds_of
from .newton_plans import finite_hessian, newton_plans
from .plan_simulator import PlanSimulator
from .planner import Planner, Situation

# These constants are round numbers. docs/control.md names the problems that they were tried on.
_DEFAULT_DEPTH = 20
"""The steps of a plan."""
_DEPTH_WITH_VALUE = 8
"""The steps of a plan if the model has a `terminal_value`, which accounts for the later ones."""
_FIRST_ITERATIONS = 5
"""An episode's first decision has no plan to start from, so it takes this many times as many."""
_ELITE_SHARE = 0.1
"""This share of the plans, the best, are averaged. The next best sets the temperature."""
_ELITE_LOG_WEIGHT = 5.0
"""The logarithm of the best plan's weight over that of the plan at `_ELITE_SHARE`."""
_SMALLEST_PERTURBATION = 0.03
"""The sizes of perturbations run from this share of the search radius up to all of it."""
_RADIUS_PER_ACTION = 3.0
"""The search radius is at least this many times the largest action of the plan."""
_RADIUS_DECAY = 0.7
"""Otherwise each iteration multiplies the radius by this."""
_MIN_RADIUS = 1e-6
"""The radius stays above this, so that it can soon grow again after a long rest."""
_DIFFERENCE_STEP = 0.02
"""Finite differences change an action by this share of the radius."""
_HESSIAN_INTERVAL = 10
"""The Hessian is costly and changes slowly, so it is estimated once in this many decisions."""
_MAX_NEWTON_SIZE = 160
"""Plans of more numbers than this get no Newton step, whose cost grows with their square."""
_WIDE_SHARE = 0.25
"""This share of the perturbations spans the bounds, whatever the radius, to escape local optima."""
_MAX_SIMULATED_STEPS = 100_000_000
"""The limit on samples * depth * scenarios, which bounds an iteration's time and memory."""


class _Plan(NamedTuple):
    """What an episode keeps between decisions.

    Attributes:
        actions: (H, U). If the model has a nominal policy, they are added to its actions.
        radius: (U,), the size of the larger perturbations.
        hessian: (H * U, H * U), of the return with respect to `actions`; None if one is due.
    """

    actions: Floats
    radius: Floats
    hessian: Floats | None = None


class MPPI(Planner):
    """Improves a sequence of real actions by sampling, and takes the first.

    It uses the model's `terminal_value` and `nominal_policy`, if it has them. If it has neither, it
    uses the model's `plan_returns`, if any, in place of scenarios.

    Args:
        model, discount, horizon: as for any `Planner`.
        samples: K, the plans that an iteration simulates.
        depth: H. By default it is 20, or 8 for a model with a `terminal_value`.
        iterations: how often a decision improves the plan.
        scenarios: P, on which each plan is simulated. It is rounded up to an even number. A
            Gaussian belief has at least two for each of its sigma points.
    """

    # Episodes are planned one by one, so a larger batch gains nothing.
    batch_limit = 64

    def __init__(
        self,
        model: Simulator,
        discount: float,
        horizon: int | None,
        *,
        samples: int = 64,
        depth: int | None = None,
        iterations: int = 2,
        scenarios: int = 12,
    ) -> None:
        super().__init__(model, discount, horizon)
        if depth is None:
            depth = _DEFAULT_DEPTH if model.terminal_value is None else _DEPTH_WITH_VALUE
        self.samples = require_count("samples", samples, least=4)
        self.depth = require_count("depth", depth)
        self.iterations = require_count("iterations", iterations)
        self.scenarios = require_count("scenarios", scenarios)
        simulated_steps = self.samples * self.depth * self.scenarios
        require_count("samples * depth * scenarios", simulated_steps, most=_MAX_SIMULATED_STEPS)
        bounds = bounds_of(model)
        assert bounds is not None
        low, high = bounds
        self._half_range = (high - low) / 2
        # A plan that corrects a nominal policy may need to cross the whole range.
        self._limits = bounds
        if model.nominal_policy is not None:
            self._limits = (-2 * self._half_range, 2 * self._half_range)
        self._generator = KeyedGenerator()
        self._simulator = PlanSimulator(model, discount, bounds)
        if self._simulator.is_slow:
            self.note = "slow, because the model takes one action at a time"

    def to_content(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("samples", "depth", "iterations", "scenarios")
        }

    def best_actions(self, situation: Situation) -> Floats:
        actions = np.empty(situation.actions.shape)
        for row, key in enumerate(situation.keys):
            plan = situation.memory[row]
            if plan is not None and situation.steps[row] % _HESSIAN_INTERVAL == 0:
                plan = plan._replace(hessian=None)
            actions[row], situation.memory[row] = self._decide(situation.beliefs[row], plan, key)
        return actions

    def _decide(self, belief: Belief, plan: _Plan | None, key: Key) -> tuple[Floats, _Plan]:
        """Return one episode's action, and the plan for its next decision."""
        states, weights = self._simulator.start_states(belief, self.scenarios)
        iterations = self.iterations
        if plan is None:
            iterations *= _FIRST_ITERATIONS
            radius = np.where(np.isfinite(self._half_range), self._half_range, 1.0)
            plan = _Plan(self._feasible(np.zeros((self.depth, len(radius)))), radius)
        for iteration in range(iterations):
            iteration_key = np.uint64(derive(key, iteration))
            noise = self._perturbations(plan.radius, self._generator.at(iteration_key))
            candidates = plan.actions + noise
            if iteration == iterations - 1 and plan.actions.size <= _MAX_NEWTON_SIZE:
                plan, proposals = self._newton_proposals(plan, states, weights, iteration_key)
                candidates = np.concatenate([candidates, proposals])
            candidates = self._feasible(candidates)
            returns = self._simulator.returns(candidates, states, weights, iteration_key)
            plan = self._moved(plan, np.einsum("k,khu->hu", _softmax_weights(returns), candidates))
        action = plan.actions[0]
        if self.model.nominal_policy is not None:
            action = action + weights @ self._simulator.nominal_actions(states)
        shifted = np.concatenate([plan.actions[1:], np.zeros_like(plan.actions[:1])])
        return action, plan._replace(actions=self._feasible(shifted))

    def _moved(self, plan: _Plan, actions: Floats) -> _Plan:
        """Return the plan with new (H, U) actions, and a search radius that suits them."""
        needed = _RADIUS_PER_ACTION * np.abs(actions).max(axis=0)
        radius = np.maximum(_RADIUS_DECAY * plan.radius, needed).clip(_MIN_RADIUS, self._half_range)
        return plan._replace(actions=actions, radius=radius)

    def _feasible(self, plans: Floats) -> Floats:
        return plans.clip(*self._limits)

    def _newton_proposals(
        self, plan: _Plan, states: Array, weights: Floats, key: Key
    ) -> tuple[_Plan, Floats]:
        """Return the plan with a Hessian, and the (K, H, U) plans that Newton's method proposes.

        `states`, `weights` and `key` are those of `PlanSimulator.returns`.
        """
        shape = plan.actions.shape

        def returns(plans: Floats, states: Array = states, weights: Floats = weights) -> Floats:
            return self._simulator.returns(plans.reshape(-1, *shape), states, weights, key)

        low, high = (np.tile(limit, self.depth) for limit in self._limits)
        actions = plan.actions.ravel()
        steps = np.tile(_DIFFERENCE_STEP * plan.radius, self.depth)
        steps = np.where(actions + 2 * steps <= high, steps, -steps)
        hessian = plan.hessian
        if hessian is None:
            # The Hessian needs many plans and little accuracy, so one pair of scenarios will do.
            pair = states[[weights.argmax()] * 2]
            hessian = finite_hessian(
                lambda plans: returns(plans, pair, np.full(2, 0.5)), actions, steps
            )
        proposals = newton_plans(returns, actions, steps, hessian, (low, high))
        return plan._replace(hessian=hessian), proposals.reshape(-1, *shape)

    def _perturbations(self, radius: Floats, rng: Generator) -> Floats:
        """Draw (K, H, U) perturbations in opposite pairs. The first is zero, to keep the plan."""
        pairs = self.samples // 2
        noise = rng.standard_normal((self.depth, pairs, len(radius)))
        # Each is a first-order autoregressive process. Most are smooth, and some alternate in sign.
        correlations = 1 - 2 * rng.random(pairs) ** 3
        # Most fade out, so that the first actions, which matter most, are refined on their own.
        durations = (2.0 * self.depth) ** rng.random(pairs) / 2
        wide = round(_WIDE_SHARE * pairs)
        durations[:wide] = np.inf
        sizes = radius * _SMALLEST_PERTURBATION ** rng.random((pairs, 1))
        sizes[:wide] = np.where(np.isfinite(self._half_range), self._half_range, radius)
        return _shaped_pairs(noise, correlations, durations, sizes)[: self.samples]


@kernel
def _shaped_pairs(noise: Floats, correlations: Floats, durations: Floats, sizes: Floats) -> Floats:
    """Return (1 + 2 * N, H, U) perturbations: zero, N random processes, and their opposites.

    Args:
        noise: (H, N, U) standard normal draws.
        correlations: (N,), between consecutive steps of each process.
        durations: (N,), the steps in which each fades by a factor of e.
        sizes: (N, U), the standard deviations at the first step.
    """
    depth, pairs, controls = noise.shape
    perturbations = np.zeros((1 + 2 * pairs, depth, controls))
    for pair in range(pairs):
        innovation = np.sqrt(1 - correlations[pair] ** 2)
        fading = np.exp(-1 / durations[pair])
        for i in range(controls):
            value = noise[0, pair, i]
            size = sizes[pair, i]
            for step in range(depth):
                if step:
                    value = correlations[pair] * value + innovation * noise[step, pair, i]
                perturbations[1 + pair, step, i] = size * value
                perturbations[1 + pairs + pair, step, i] = -size * value
                size *= fading
    return perturbations


def _softmax_weights(returns: Floats) -> Floats:
    """Weigh (K,) plans by exp(return / temperature). Only the elite plans get any weight."""
    returns = np.where(np.isfinite(returns), returns, -np.inf)
    best = returns.max()
    if best == -np.inf:
        raise ValueError("The model gave NaN or an infinite reward for every plan that MPPI tried.")
    gaps = best - returns
    finite = np.sort(gaps[np.isfinite(gaps)])
    elite_gap = finite[min(max(round(_ELITE_SHARE * len(gaps)), 1), len(finite) - 1)]
    weights = (gaps == 0) * 1.0
    elite = gaps < elite_gap
    weights[elite] = np.exp(-_ELITE_LOG_WEIGHT * gaps[elite] / elite_gap)
    return np.asarray(weights / weights.sum())

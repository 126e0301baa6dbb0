"""The mean returns of open-loop plans from a belief, for a sampling planner such as MPPI.

A scenario is a state from the belief, with noise of its own. A model that has `plan_returns` scores
the plans itself, and needs no scenarios.

Shapes use K for the plans, H for a plan's steps, P for the scenarios and U for an action.
"""

from typing import Any

import numpy as np

from ...models.filters.interface import Belief
from ...models.numerics.arrays import Array, Floats
from ...models.numerics.common_noise import CommonNoise
from ...models.numerics.draws import Key, KeyedGenerator, derive
from ...models.real_actions import Bounds
from ...models.simulator import Simulator, Step

_MAX_UNSAMPLED_STATES = 65
"""A belief that is not sampled is used whole if it has at most this many weighted states."""


class PlanSimulator:
    """Scores plans in one model. Plans that are scored together meet the same random draws.

    Args:
        model: a model with real actions.
        discount: the discount factor.
        bounds: the model's `action_bounds`.

    Attributes:
        is_slow: whether the model must be called once for each plan.
    """

    def __init__(self, model: Simulator, discount: float, bounds: Bounds) -> None:
        self._model = model
        self._discount = discount
        self._low, self._high = bounds
        self._generator = KeyedGenerator()
        is_open_loop = model.nominal_policy is None and model.terminal_value is None
        self._plan_returns = model.plan_returns if is_open_loop else None
        self.is_slow = not (model.takes_action_batches or self._plan_returns)

    def start_states(self, belief: Belief, scenarios: int) -> tuple[Array, Floats]:
        """Return the (P, ...) states and (P,) weights of about so many `scenarios` of a `belief`.

        A model that scores plans itself is given the whole belief.
        """
        return belief.weighted_states() if self._plan_returns else _scenarios(belief, scenarios)

    def returns(self, plans: Floats, states: Array, weights: Floats, key: Key) -> Floats:
        """Return the (K,) mean discounted returns of (K, H, U) plans.

        They start from (P, ...) `states` with (P,) `weights`, and `key` gives their noise.
        """
        count = len(plans)
        if self._plan_returns:
            exact = self._plan_returns(states, weights, plans, self._discount)
            return _checked_shape("plan_returns", exact, (count,))
        period = len(states)
        rng = CommonNoise(self._generator.at(derive(key, 0)), count, period)
        states = np.concatenate([states] * count)
        returns = np.zeros(count * period)
        running = np.ones(count * period, bool)
        for step, actions in enumerate(plans.swapaxes(0, 1).repeat(period, axis=1)):
            if self._model.nominal_policy is not None:
                nominal = self.nominal_actions(states)
                if step == 0:
                    # The action that is taken now cannot depend on the hidden state.
                    nominal = weights @ nominal[:period]
                actions = (actions + nominal).clip(self._low, self._high)
            if self._model.takes_action_batches:
                outcome = self._model.sample_step(states, actions, rng)
            else:
                outcome = self._step_plan_by_plan(
                    states, actions, period, np.uint64(derive(key, step))
                )
            returns += np.where(running, self._discount**step * outcome.rewards, 0.0)
            running &= np.logical_not(outcome.terminated)
            if not running.any():
                break
            if running.all():
                states = outcome.states
            else:
                # A model need not be able to step on from a terminal state.
                states = states.astype(outcome.states.dtype)
                states[running] = outcome.states[running]
        if self._model.terminal_value is not None:
            values = _checked_shape(
                "terminal_value", self._model.terminal_value(states), returns.shape
            )
            returns += np.where(running, self._discount ** plans.shape[1] * values, 0.0)
        return np.asarray(returns.reshape(count, period) @ weights)

    def _step_plan_by_plan(self, states: Array, actions: Floats, period: int, key: Key) -> Step:
        """Step a model that takes one action at a time, with the same draws for every plan.

        `states` and `actions` hold `period` rows for each plan, and `key` gives the draws.
        """
        # Under a nominal policy, even the scenarios of one plan take different actions.
        size = period if self._model.nominal_policy is None else 1
        outcomes = []
        for first in range(0, len(states), size):
            rng = self._generator.at(derive(key, first % period))
            outcomes.append(
                self._model.sample_step(states[first : first + size], actions[first], rng)
            )
        return Step(*map(np.concatenate, zip(*outcomes, strict=True)))

    def nominal_actions(self, states: Array) -> Floats:
        """Return the (P, U) actions of the nominal policy in some `states`, within the bounds."""
        assert self._model.nominal_policy is not None
        shape = (len(states), len(self._low))
        actions = _checked_shape("nominal_policy", self._model.nominal_policy(states), shape)
        return actions.clip(self._low, self._high)


def _checked_shape(function: str, values: Any, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, np.float64)
    if shape not in (array.shape, (*array.shape, 1)):
        raise ValueError(f"`{function}` must give shape {shape}; got shape {array.shape}.")
    return array.reshape(shape)


def _scenarios(belief: Belief, count: int) -> tuple[Array, Floats]:
    """Represent one belief by about `count` weighted states, in pairs for antithetic noise."""
    states, weights = belief.weighted_states()
    states, weights = states[weights > 0], weights[weights > 0]
    pairs = (count + 1) // 2
    if len(states) > (pairs if belief.is_sampled else _MAX_UNSAMPLED_STATES):
        order = _order_along_spread(states, weights)
        # The midpoints of equal strata: a few random draws would miss the belief's mean by more.
        positions = (np.arange(pairs) + 0.5) / pairs
        chosen = np.searchsorted(weights[order].cumsum(), positions)
        states, weights = states[order[chosen]], np.full(pairs, 1 / pairs)
    copies = 2 * max(pairs // len(states), 1)
    return states.repeat(copies, axis=0), weights.repeat(copies) / copies


def _order_along_spread(states: Array, weights: Floats) -> Array:
    """Sort states along their first principal component, if they are numbers."""
    if states.dtype.kind not in "fiu":
        return np.arange(len(states))
    vectors = states.reshape(len(states), -1)
    deviations = vectors - weights @ vectors
    _, _, axes = np.linalg.svd(deviations * np.sqrt(weights)[:, None], full_matrices=False)
    return np.argsort(deviations @ axes[0])

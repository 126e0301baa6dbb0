"""Linear-quadratic-Gaussian (LQG) control: the optimal policy of a `LinearGaussian`, and its value.

By the separation principle, the best action is the linear-quadratic regulator's, applied to the
Kalman filter's mean. The regulator's gains come from the Riccati recursion, which runs backwards
from the horizon. See Sargent and Stachurski, "LQ Dynamic Programming Problems", QuantEcon
lectures.

The target and the offset are handled by the state s = (x - target, 1). Then the cost of a step is
s' Q s + u' R u, and s moves to A s + B u plus noise.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..errors import UnsuitableError
from ..filters.kalman.linear import factor_tree
from ..gaussian.linear import LinearGaussian
from ..numerics.arrays import Floats
from ..simulator import Simulator

MAX_LQG_STEPS = 100_000
"""The recursion is run for at most this many steps, which take a few seconds."""
_NEGLIGIBLE = 1e-13
"""A relative change in the gains, or a discounting of later rewards, that is taken for nothing."""
_CLIPPING_EPISODES = 2000
"""The cost of clipping actions to their bounds is estimated from this many episodes."""
_CLIPPING_STANDARD_ERRORS = 3
"""That estimate is raised by this many standard errors, so that it errs on the safe side."""


class Stage(NamedTuple):
    """The regulator with some number of steps to go.

    Attributes:
        gain: (U, D + 1). The best action is `-gain @ s`.
        curvature: (U, U). An action that differs from the best by d costs d' curvature d more.
        cost: (D + 1, D + 1). Without noise, the cost to go is s' cost s.
    """

    gain: Floats
    curvature: Floats
    cost: Floats


class LQGValues(NamedTuple):
    """Expected discounted returns in a `LinearGaussian`.

    Attributes:
        optimum: of the best policy, if actions had no bounds.
        clipped: of that policy with its actions clipped to the bounds, or slightly less.
        random: of actions drawn uniformly within the bounds; None if those are infinite.
    """

    optimum: float
    clipped: float
    random: float | None


def require_linear_control(model: Simulator) -> LinearGaussian:
    """Return `model` if LQG applies to it, and otherwise raise an `UnsuitableError`."""
    if not isinstance(model, LinearGaussian) or model.action_bounds is None:
        raise UnsuitableError(
            "lqg needs a LinearGaussian with a `control` matrix and real-valued actions."
        )
    return model


def regulator_gains(model: LinearGaussian, discount: float, horizon: int | None) -> Floats:
    """Return the (T, U, D + 1) gains for 1 to T steps to go. The last serves for any more.

    Args:
        model: the model.
        discount: the discount of the cost.
        horizon: the most steps to go. With None there is no limit, and only the last gain is kept.
    """
    steady_cost = _steady_cost(model, discount) if horizon is None else None
    # From no cost, an action may take D steps to reach a state that costs, and until then the gain
    # is zero.
    patience = model.state_size + 1 if steady_cost is None else 1
    stages = _riccati(model, discount, steady_cost)
    gains = []
    unchanged = 0
    for stage in islice(stages, min(horizon or MAX_LQG_STEPS, MAX_LQG_STEPS)):
        gains.append(stage.gain)
        change = np.abs(stage.gain - gains[max(len(gains) - 2, 0)]).max()
        unchanged = unchanged + 1 if change <= _NEGLIGIBLE * np.abs(stage.gain).max() else 0
        if unchanged > patience:
            break
    return np.array(gains if horizon else gains[-1:])


def regulator_stages(model: LinearGaussian, discount: float, horizon: int) -> list[Stage]:
    """Return the regulator at each step of an episode, from the first on.

    Args:
        model: the model.
        discount: the discount of the cost.
        horizon: the number of steps.
    """
    return list(islice(_riccati(model, discount), horizon))[::-1]


def lqg_values(model: LinearGaussian, discount: float, horizon: int | None) -> LQGValues | None:
    """Compute the expected return of the optimal policy, and that of a random one.

    The optimal cost has three parts: the regulator's from the first state, that of the noise in
    each transition, and that of acting on the filter's mean in place of the true state.

    Args:
        model: a model with real-valued actions.
        discount: the discount of the return.
        horizon: the number of steps that count, or None for no limit.

    Returns:
        The values, or None if more than `MAX_LQG_STEPS` steps matter.
    """
    steps = math.inf if horizon is None else horizon
    if horizon is None and discount < 1:
        steps = math.ceil(math.log(_NEGLIGIBLE) / math.log(discount)) if discount else 1
    if steps > MAX_LQG_STEPS:
        return None
    stages = regulator_stages(model, discount, int(steps))
    size, channels = model.state_size, model.reading_size
    no_gaps = np.zeros((len(stages), channels), bool)
    tree, nodes = factor_tree(model, no_gaps, np.array([0, len(stages)]), smoothing=False)
    state_rows = tree.factors[nodes, channels:]
    cost = np.sum(stages[0].cost * _start_moment(model))
    for t, (stage, rows) in enumerate(zip(stages, state_rows, strict=True)):
        action_error = stage.gain[:, :size] @ rows[:, channels:]
        cost += discount**t * np.sum(action_error * (stage.curvature @ action_error))
        if t:
            cost += discount**t * np.sum(stage.cost[:size, :size] * model.transition_noise)
    clipping = _clipping_cost(model, discount, stages, state_rows[..., :channels])
    if not np.isfinite(cost + clipping):
        return None
    random = _random_value(model, discount, len(stages))
    return LQGValues(-float(cost), -float(cost + clipping), random)


def _augmented(model: LinearGaussian) -> tuple[Floats, Floats, Floats]:
    """Return A, B and Q."""
    size = model.state_size
    transition, state_cost = np.zeros((2, size + 1, size + 1))
    transition[:size, :size] = model.transition
    transition[:size, size] = (
        model.transition @ model.target + model.transition_offset - model.target
    )
    transition[size, size] = 1.0
    state_cost[:size, :size] = model.state_cost
    return transition, np.vstack([model.control, np.zeros_like(model.control[0])]), state_cost


def _start_moment(model: LinearGaussian) -> Floats:
    """Return E[s s'] at the start."""
    mean = np.append(model.start_mean - model.target, 1.0)
    return np.asarray(np.outer(mean, mean) + np.pad(model.start_covariance, (0, 1)))


def _steady_cost(model: LinearGaussian, discount: float) -> Floats | None:
    """Find where the Riccati recursion's cost settles, by the doubling algorithm.

    After k iterations, `cost` is the recursion's with 2**k steps to go.

    Returns:
        The (D + 1, D + 1) cost, or None if some action is free or the numbers overflow.
    """
    transition, control, cost = _augmented(model)
    transition *= math.sqrt(discount)
    identity = np.eye(len(cost))
    with (
        suppress(np.linalg.LinAlgError, FloatingPointError),
        np.errstate(over="raise", invalid="raise"),
    ):
        whitened = np.linalg.solve(np.linalg.cholesky(model.action_cost), control.T)
        reach = discount * whitened.T @ whitened  # How cheaply the actions move the state.
        for _ in range(MAX_LQG_STEPS.bit_length()):
            damping = np.linalg.inv(identity + reach @ cost)
            closed = damping @ transition
            added = transition.T @ cost @ closed
            cost = cost + added
            if (added.diagonal() <= _NEGLIGIBLE * cost.diagonal()).all():
                break
            reach = reach + transition @ damping @ reach @ transition.T
            transition = transition @ closed
        return (cost + cost.T) / 2
    return None


def _riccati(
    model: LinearGaussian, discount: float, last_cost: Floats | None = None
) -> Iterator[Stage]:
    """Yield the regulator for 1, 2, 3 and more steps to go, before any `last_cost`."""
    transition, control, state_cost = _augmented(model)
    cost = np.zeros_like(state_cost) if last_cost is None else last_cost
    while True:
        with np.errstate(over="ignore", invalid="ignore"):
            pull = discount * control.T @ cost
            curvature = model.action_cost + pull @ control
            # Scaled, so that the units of the controls do not decide which of them count as free.
            scales = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))[:, None]
            scaled = np.linalg.lstsq(curvature / scales / scales.T, pull @ transition / scales)[0]
            gain = scaled / scales
            closed = transition - control @ gain
            # As a sum of positive terms, the cost cannot turn negative through round-off.
            later = discount * closed.T @ cost @ closed
            cost = state_cost + gain.T @ model.action_cost @ gain + later
        if not np.abs(cost).max() < math.sqrt(np.finfo(float).max):
            raise UnsuitableError(
                "The cost grows without limit: the model is unstable where its control cannot act."
            )
        yield Stage(gain, curvature, cost)


def _clipping_cost(
    model: LinearGaussian, discount: float, stages: list[Stage], corrections: Floats
) -> float:
    """Estimate what the bounds cost the regulator, by simulating the filter's mean.

    Only the cost of the clipped part of each action is sampled, so the estimate is zero if no
    action is clipped.

    Args:
        model, discount: as for `lqg_values`.
        stages: the regulator at each of the T steps.
        corrections: (T, D, K), how each step's whitened innovation moves the filter's mean.
    """
    assert model.action_bounds is not None
    if np.isinf(model.action_bounds).all():
        return 0.0
    rng = np.random.default_rng(0)
    means = np.tile(model.start_mean, (_CLIPPING_EPISODES, 1))
    costs = np.zeros(_CLIPPING_EPISODES)
    with np.errstate(over="ignore", invalid="ignore"):
        for t, (stage, correction) in enumerate(zip(stages, corrections, strict=True)):
            means += rng.standard_normal((len(means), model.reading_size)) @ correction.T
            best = -(means - model.target) @ stage.gain[:, :-1].T - stage.gain[:, -1]
            actions = best.clip(*model.action_bounds)
            costs += discount**t * ((actions - best) @ stage.curvature * (actions - best)).sum(1)
            means = model.transition_mean(means, actions)
        return float(costs.mean() + _CLIPPING_STANDARD_ERRORS * costs.std() / len(costs) ** 0.5)


def _random_value(model: LinearGaussian, discount: float, steps: int) -> float | None:
    """Carry E[s s'] forward under uniformly random actions, and add up the expected costs."""
    assert model.action_bounds is not None
    if np.isinf(model.action_bounds).any():
        return None
    low, high = model.action_bounds
    mean = (low + high) / 2
    covariance = np.diag(np.square(high - low) / 12)
    transition, control, state_cost = _augmented(model)
    transition[:, -1] += control @ mean
    noise = np.pad(model.transition_noise, (0, 1)) + control @ covariance @ control.T
    action_cost = np.sum(model.action_cost * (np.outer(mean, mean) + covariance))
    moment = _start_moment(model)
    cost = 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for t in range(steps):
            cost += discount**t * (np.sum(state_cost * moment) + action_cost)
            moment = transition @ moment @ transition.T + noise
    return -float(cost) if np.isfinite(cost) else None

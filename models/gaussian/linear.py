"""The linear Gaussian model, with a quadratic cost."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import Array, Floats
from ..stored import StoredModel
from .base import AdditiveGaussian
from .matrices import checked_array, checked_covariance, real_array
from .plan_returns import mean_trajectory_returns

PARAMETERS = (
    "transition",
    "control",
    "transition_offset",
    "transition_noise",
    "sensor",
    "sensor_offset",
    "sensor_noise",
    "start_mean",
    "start_covariance",
)
"""The arrays that decide how likely a series of readings is, and which can therefore be fitted."""
_ZERO_BY_DEFAULT = (
    "start_mean",
    "transition_offset",
    "sensor_offset",
    "state_cost",
    "action_cost",
    "target",
)


class LinearGaussian(AdditiveGaussian, StoredModel):
    """A linear dynamical system with Gaussian noise. For the state x and the control u::

        x'      = transition x + control u + transition_offset + N(0, transition_noise)
        reading = sensor x' + sensor_offset + N(0, sensor_noise)
        reward  = -((x - target)' state_cost (x - target) + u' action_cost u)

    There is a reading at reset too, and no state ends an episode. Each covariance and cost is a
    symmetric positive semi-definite matrix, or its diagonal, or one number for the whole diagonal.
    Every argument is also a read-only attribute, in its full shape.

    Args:
        transition: (D, D).
        sensor: (K, D).
        transition_noise: the (D, D) covariance.
        sensor_noise: the (K, K) covariance.
        control: (D, U). Without it the model has one action, which does nothing.
        start_mean: (D,).
        start_covariance: (D, D).
        transition_offset: (D,).
        sensor_offset: (K,).
        state_cost: (D, D); zero by default.
        action_cost: (U, U); zero by default.
        target: (D,), the state that costs nothing.
        action_bounds: (low, high), each (U,) or one number. Controls are unbounded by default.
        action_names: U names, to have numbered actions. Action a is then the control that is 1 in
            place a and 0 elsewhere, so its effect is column a of `control`.
        discount: as for any `Simulator`.
    """

    transition: Floats
    control: Floats
    sensor: Floats
    transition_offset: Floats
    sensor_offset: Floats
    state_cost: Floats
    action_cost: Floats
    target: Floats

    def __init__(
        self,
        *,
        transition: ArrayLike,
        sensor: ArrayLike,
        transition_noise: ArrayLike,
        sensor_noise: ArrayLike,
        control: ArrayLike | None = None,
        start_mean: ArrayLike = 0.0,
        start_covariance: ArrayLike = 1.0,
        transition_offset: ArrayLike = 0.0,
        sensor_offset: ArrayLike = 0.0,
        state_cost: ArrayLike | None = None,
        action_cost: ArrayLike | None = None,
        target: ArrayLike = 0.0,
        action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
        action_names: Sequence[str] | None = None,
        discount: float = 0.99,
    ) -> None:
        size = max(len(np.atleast_1d(real_array("transition", transition))), 1)
        sensor = real_array("sensor", sensor)
        channels = max(len(sensor) if sensor.ndim > 1 else sensor.size // size, 1)
        control = np.zeros((size, 0)) if control is None else real_array("control", control)
        controls = control.shape[1] if control.ndim > 1 else max(control.size // size, 1)
        self._set(
            transition=checked_array("transition", transition, (size, size)),
            sensor=checked_array("sensor", sensor, (channels, size)),
            control=checked_array("control", control, (size, controls)),
            transition_offset=checked_array("transition_offset", transition_offset, (size,)),
            sensor_offset=checked_array("sensor_offset", sensor_offset, (channels,)),
            state_cost=_checked_cost("state_cost", state_cost, size),
            action_cost=_checked_cost("action_cost", action_cost, controls),
            target=checked_array("target", target, (size,)),
        )
        self._set_shared(
            size, channels, transition_noise, sensor_noise, start_mean, start_covariance, discount
        )
        if action_bounds is not None and not controls:
            raise ValueError("`action_bounds` needs a `control` matrix for the actions to act by.")
        if controls and action_bounds is None and action_names is None:
            action_bounds = (-np.inf, np.inf)
        self._set_actions(action_names, action_bounds, controls)
        count = len(self.action_names if self.action_bounds is None else self.action_bounds[0])
        if controls and count != controls:
            given = "action_names" if self.action_bounds is None else "action_bounds"
            raise ValueError(f"`control` has {controls} columns, but `{given}` has {count}.")

    def replace(self, **changes: Any) -> Self:
        """Return a copy in which `changes` replace some of the constructor's arguments."""
        arguments = self.to_content()
        for name in _ZERO_BY_DEFAULT:
            if not arguments[name].any():
                arguments[name] = 0.0  # This fits any dimensions, which `changes` may alter.
        return type(self)(**arguments | changes)

    @property
    def mean_arrays(self) -> tuple[Floats, ...]:
        """For kernels: transition, control, its offset, sensor, its offset, and start mean."""
        dynamics = (self.transition, self.control, self.transition_offset)
        return (*dynamics, self.sensor, self.sensor_offset, self.start_mean)

    def controls(self, actions: Array) -> Floats:
        """Return the (..., U) controls u for `actions` as `checked_actions` returns them."""
        if self.action_bounds is not None:
            return actions
        if not self.control.size:
            return np.empty((*actions.shape, 0))
        return np.asarray(np.eye(len(self.action_names))[actions])

    def transition_mean(self, states: Floats, actions: Array) -> Floats:
        pushed = self.controls(actions) @ self.control.T
        return states @ self.transition.T + pushed + self.transition_offset

    def reading_mean(self, states: Floats) -> Floats:
        return states @ self.sensor.T + self.sensor_offset

    def rewards(self, states: Floats, actions: Array, reached: Floats) -> Floats:
        errors = states - self.target
        controls = self.controls(actions)
        state_costs = np.einsum("ni,ni->n", errors @ self.state_cost, errors)
        action_costs = np.einsum("ni,ni->n", controls @ self.action_cost, controls)
        return np.asarray(0.0 - state_costs - action_costs)

    @property
    def plan_returns(self) -> Callable[[Array, Floats, Floats, float], Floats] | None:
        # A subclass may have changed the equations that the kernel assumes.
        applies = type(self) is LinearGaussian and self.action_bounds is not None
        return self._plan_returns if applies else None

    def _plan_returns(
        self, states: Array, weights: Floats, plans: Floats, discount: float
    ) -> Floats:
        size = self.control.shape[1]
        if plans.shape[2:] != (size,):
            raise ValueError(f"Plans must have shape (K, H, {size}); got shape {plans.shape}.")
        return mean_trajectory_returns(
            self.transition,
            self.control,
            self.transition_offset,
            self.target,
            self.state_cost,
            self.action_cost,
            weights @ self._checked_states(states),
            np.ascontiguousarray(plans.transpose(1, 2, 0), np.float64),
            float(discount),
        )

    def to_content(self) -> dict[str, Any]:
        arrays = (*PARAMETERS, "state_cost", "action_cost", "target")
        return {name: getattr(self, name) for name in arrays} | {
            "action_bounds": self.action_bounds,
            "action_names": self.action_names if self.action_bounds is None else None,
            "discount": self.discount,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**content)

    def _displayed_arrays(self) -> dict[str, Floats]:
        arrays = {name: getattr(self, name) for name in (*PARAMETERS, *_ZERO_BY_DEFAULT)}
        unused = [name for name in _ZERO_BY_DEFAULT if not arrays[name].any()]
        return {name: array for name, array in arrays.items() if name not in unused}

    def __repr__(self) -> str:
        return (
            f"<LinearGaussian: {self.state_size} states, {self.control.shape[1]} controls, "
            f"{self.reading_size} channels>"
        )


def _checked_cost(name: str, cost: ArrayLike | None, size: int) -> Floats:
    return checked_covariance(name, 0.0 if cost is None else cost, size)

"""A Gaussian model whose means are a user's NumPy functions."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..numerics.arrays import Array, Bools, Floats
from .base import AdditiveGaussian
from .matrices import real_array


class GaussianModel(AdditiveGaussian):
    """A model with nonlinear means and additive Gaussian noise. For the state x and the action u::

        x'      = transition(x, u) + N(0, transition_noise)
        reading = observe(x') + N(0, sensor_noise)

    There is a reading at reset too. The functions take batches: `states` is (N, D), and `actions`
    has one for each state, as (N, U) controls or (N,) numbers. Each covariance is a symmetric
    positive semi-definite matrix, or its diagonal, or one number for the whole diagonal.

    Args:
        transition: `(states, actions) -> (N, D)` means of the next states.
        observe: `states -> (N, K)` means of the readings.
        transition_noise: the (D, D) covariance.
        sensor_noise: the (K, K) covariance.
        start_mean: (D,).
        start_covariance: (D, D).
        reward: `(states, actions, next states) -> (N,)`; zero if left out.
        terminal: `states -> (N,)` booleans; no state ends the episode if left out.
        action_bounds: (low, high), each (U,), for real-valued actions.
        action_names: the names of numbered actions. With neither, there is a single action.
        discount: as for any `Simulator`.
    """

    def __init__(
        self,
        *,
        transition: Callable[[Floats, Array], Floats],
        observe: Callable[[Floats], Floats],
        transition_noise: ArrayLike,
        sensor_noise: ArrayLike,
        start_mean: ArrayLike,
        start_covariance: ArrayLike = 1.0,
        reward: Callable[[Floats, Array, Floats], Floats] | None = None,
        terminal: Callable[[Floats], Bools] | None = None,
        action_bounds: tuple[ArrayLike, ArrayLike] | None = None,
        action_names: Sequence[str] | None = None,
        discount: float = 0.99,
    ) -> None:
        for name, function in {"transition": transition, "observe": observe}.items():
            if not callable(function):
                raise ValueError(f"`{name}` must be a function. For matrices, use LinearGaussian.")
        self.transition = transition
        self.observe = observe
        self.reward = reward
        self.terminal = terminal
        example = real_array("start_mean", start_mean).reshape(1, -1)
        channels = np.size(observe(example))
        self._set_shared(
            example.size,
            channels,
            transition_noise,
            sensor_noise,
            start_mean,
            start_covariance,
            discount,
        )
        self._set_actions(action_names, action_bounds)

    @property
    def draws_by_row(self) -> bool:
        """True, but for a subclass, which may draw in other ways."""
        return type(self) is GaussianModel

    def transition_mean(self, states: Floats, actions: Array) -> Floats:
        # The function may work in place, and the caller still needs the states.
        return _checked_result("transition", self.transition(states.copy(), actions), states.shape)

    def reading_mean(self, states: Floats) -> Floats:
        shape = (len(states), self.reading_size)
        return _checked_result("observe", self.observe(states.copy()), shape)

    def rewards(self, states: Floats, actions: Array, reached: Floats) -> Floats:
        if self.reward is None:
            return np.zeros(len(states))
        rewards = self.reward(states, actions, reached)
        rewards = rewards if np.ndim(rewards) else np.full(len(states), rewards)
        return _checked_result("reward", rewards, (len(states),))

    def is_terminal(self, states: Array) -> Bools | None:
        if self.terminal is None:
            return None
        return _checked_result("terminal", self.terminal(states), (len(states),)).astype(bool)


def _checked_result(function: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, np.float64)
    if array.shape != shape and (*array.shape, 1) != shape:
        raise ValueError(
            f"`{function}` must give shape {shape} for {shape[0]} states; got shape {array.shape}."
        )
    if np.count_nonzero(np.isfinite(array)) < array.size:  # On few numbers, `all` is slower.
        raise ValueError(f"`{function}` gave NaN or infinity.")
    return array.reshape(shape)

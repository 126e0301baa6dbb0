"""What linear and nonlinear Gaussian models share. Both have the form

    x' = f(x, u) + w,    w ~ N(0, transition_noise)
    y  = h(x') + v,      v ~ N(0, sensor_noise)

The first state is drawn from N(start_mean, start_covariance), and it is read at reset too.
"""

from abc import abstractmethod
from collections.abc import Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .. import display
from ..filters.arguments import action_codes
from ..numerics.arrays import Array, Floats, frozen
from ..numerics.checks import require_probability
from ..real_actions import checked_actions, checked_bounds
from ..simulator import Simulator, Step
from .matrices import checked_array, checked_covariance, covariance_root

_MAX_SIZE_TO_UNROLL = 8
"""Longer loops gain little from being unrolled. A round number."""


class AdditiveGaussian(Simulator):
    """A model whose next state and reading are functions plus Gaussian noise.

    `KalmanFilter` follows any such model. A reading's channel that is NaN was not taken.

    Attributes:
        start_mean: (D,).
        start_covariance, transition_noise: (D, D) covariances.
        sensor_noise: the (K, K) covariance.
        state_size, reading_size: D and K.
        action_bounds: the (U,) lowest and highest actions, or None if the actions are numbered.
    """

    takes_action_batches = True

    start_mean: Floats
    start_covariance: Floats
    transition_noise: Floats
    sensor_noise: Floats
    state_size: int
    reading_size: int
    _discount: float
    _action_names: tuple[str, ...]
    _action_bounds: tuple[Floats, Floats] | None

    @abstractmethod
    def transition_mean(self, states: Floats, actions: Array) -> Floats:
        """Return f, the (N, D) means of the next states.

        Args:
            states: (N, D).
            actions: one for each state, as `checked_actions` returns them.
        """

    @abstractmethod
    def reading_mean(self, states: Floats) -> Floats:
        """Return h, the (N, K) means of the readings of (N, D) `states`."""

    @abstractmethod
    def rewards(self, states: Floats, actions: Array, reached: Floats) -> Floats:
        """Return the (N,) rewards of some steps.

        Args:
            states, actions: as for `transition_mean`.
            reached: (N, D), the next states.
        """

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def action_names(self) -> Sequence[str]:
        return self._action_names

    @property
    def action_bounds(self) -> tuple[Floats, Floats] | None:
        return self._action_bounds

    @cached_property
    def start_root(self) -> Floats:
        """A (D, D) square root of `start_covariance`."""
        return frozen(covariance_root(self.start_covariance))

    @cached_property
    def transition_root(self) -> Floats:
        """A (D, D) square root of `transition_noise`."""
        return frozen(covariance_root(self.transition_noise))

    @cached_property
    def sensor_root(self) -> Floats:
        """A (K, K) square root of `sensor_noise`."""
        return frozen(covariance_root(self.sensor_noise))

    def _display_facts(self) -> dict[str, object]:
        return {"numbers in a state": self.state_size, "numbers in a reading": self.reading_size}

    def _display_parts(self) -> Sequence[str]:
        return display.arrays(self._displayed_arrays())

    def _displayed_arrays(self) -> dict[str, Floats]:
        """Return the parameters that a notebook shows, by name."""
        names = ("transition_noise", "sensor_noise", "start_mean", "start_covariance")
        return {name: getattr(self, name) for name in names}

    def sample_start(self, count: int, rng: Generator) -> tuple[Floats, Floats]:
        states = self.start_mean + _noise(self.start_root, count, rng)
        return states, self._sample_readings(states, rng)

    def sample_next(self, states: Array, action: Any, rng: Generator) -> Floats:
        states = self._checked_states(states)
        means = self.transition_mean(states, self.checked_actions(action, (len(states),)))
        return means + _noise(self.transition_root, len(states), rng)

    def sample_step(self, states: Array, action: Any, rng: Generator) -> Step:
        states = self._checked_states(states)
        actions = self.checked_actions(action, (len(states),))
        noise = _noise(self.transition_root, len(states), rng)
        reached = self.transition_mean(states, actions) + noise
        ended = self.is_terminal(reached)
        return Step(
            reached,
            self._sample_readings(reached, rng),
            self.rewards(states, actions, reached),
            np.zeros(len(states), bool) if ended is None else ended,
        )

    def log_likelihood(self, states: Array, action: Any, observation: Array) -> Floats:
        reading = self.checked_readings(observation, ())
        whitening, log_scale = self.reading_density(np.isnan(reading))
        errors = np.nan_to_num(reading) - self.reading_mean(self._checked_states(states))
        return np.asarray(log_scale - np.square(errors @ whitening.T).sum(axis=1) / 2)

    def reading_density(self, missing: Array) -> tuple[Floats, float]:
        """Return W and c such that an error e in a reading has the log density `c - |W e|^2 / 2`.

        Args:
            missing: (K,), true for the channels that were not read. Their columns of the (K, K)
                matrix W are zero.
        """
        key = missing.tobytes()
        if key not in self._densities:
            seen = np.ix_(~missing, ~missing)
            try:
                root = np.linalg.cholesky(self.sensor_noise[seen])
            except np.linalg.LinAlgError:
                raise ValueError(
                    "`sensor_noise` is singular, so readings have no density to weigh particles "
                    "by. Use the Kalman filter, or give every channel some noise."
                ) from None
            whitening = np.zeros_like(self.sensor_noise)
            whitening[seen] = np.linalg.inv(root)
            log_scale = -np.log(root.diagonal() * np.sqrt(2 * np.pi)).sum()
            self._densities[key] = whitening, float(log_scale)
        return self._densities[key]

    def loop_axes(self, unrolled: bool) -> tuple[Sized, Sized]:
        """Return two things of lengths D and K, which tell a kernel how long its loops are.

        Args:
            unrolled: whether the job is large enough to repay compiling the kernel for these
                dimensions. They are then tuples, whose lengths are part of their types.
        """
        size, channels = self.state_size, self.reading_size
        if unrolled and max(size, channels) <= _MAX_SIZE_TO_UNROLL:
            return (0,) * size, (0,) * channels
        return np.empty(size), np.empty(channels)

    def checked_actions(self, actions: Any, shape: tuple[int, ...]) -> Array:
        """Check some actions, and return one for each entry of a batch.

        Args:
            actions: one action for all, or one for each. None will do for a model that has a single
                action. A control of one number may leave out its axis.
            shape: the shape of the batch.

        Returns:
            A `(*shape, U)` array of controls or, if the actions are numbered, `shape` integers. It
            may be a read-only view.
        """
        if self.action_bounds is None:
            return self._checked_numbers(actions, shape)
        size = len(self.action_bounds[0])
        if actions is None:
            raise ValueError(f"This model needs an action, of shape {(size,)}; got None.")
        is_single = np.shape(actions) in ((), (size,))
        controls = checked_actions(self.action_bounds, actions, () if is_single else shape)
        return controls if controls.ndim > len(shape) else np.broadcast_to(controls, (*shape, size))

    def checked_readings(self, readings: Any, shape: tuple[int, ...]) -> Floats:
        """Check some readings, and return them as `(*shape, K)`, which may be a read-only view.

        Args:
            readings: one reading for all, or one for each. None or NaN stands for a reading, or a
                channel, that was not taken. A reading of one number may leave out its axis.
            shape: the shape of the batch.
        """
        if readings is None:
            return np.full((*shape, self.reading_size), np.nan)
        size = self.reading_size
        array = as_floats("reading", readings, size)
        if array.shape in ((), shape) and (size == 1 or np.isnan(array).all()):
            array = array[..., None].repeat(size, axis=-1)  # A list of None has the batch's shape.
        if array.shape not in ((size,), (*shape, size)):
            raise ValueError(f"Expected readings of shape {(*shape, size)}; got {array.shape}.")
        if np.count_nonzero(np.isinf(array)):
            raise ValueError("A reading is infinite. Use NaN for one that was not taken.")
        return array if array.shape[:-1] == shape else np.broadcast_to(array, shape + array.shape)

    def batch_shape(self, readings: Any) -> tuple[int, ...]:
        """Return the shape of the batch that some `readings` are for, which is () for one."""
        shape = as_floats("reading", readings, self.reading_size).shape
        return shape if self.reading_size == 1 and shape[-1:] != (1,) else shape[:-1]

    def _set_shared(
        self,
        state_size: int,
        reading_size: int,
        transition_noise: ArrayLike,
        sensor_noise: ArrayLike,
        start_mean: ArrayLike,
        start_covariance: ArrayLike,
        discount: float,
    ) -> None:
        vars(self).update(
            state_size=state_size,
            reading_size=reading_size,
            transition_noise=checked_covariance("transition_noise", transition_noise, state_size),
            sensor_noise=checked_covariance("sensor_noise", sensor_noise, reading_size),
            start_mean=checked_array("start_mean", start_mean, (state_size,)),
            start_covariance=checked_covariance("start_covariance", start_covariance, state_size),
            _discount=require_probability("The discount", discount),
        )

    def _set_actions(self, names: Sequence[str] | None, bounds: Any, size: int = 1) -> None:
        """Set numbered actions or real ones. Scalar bounds are repeated `size` times."""
        if names is not None and bounds is not None:
            raise ValueError("Give `action_names` or `action_bounds`, but not both.")
        if isinstance(names, str) or (names is not None and not len(names)):
            raise ValueError(f"action_names must list one name for each action; got {names!r}.")
        if bounds is not None:
            low, high = checked_bounds(bounds)
            bounds = checked_bounds((low.repeat(size), high) if len(low) == 1 else (low, high))
        if names is None:
            names = ("wait",) if bounds is None else ()
        vars(self).update(_action_names=tuple(map(str, names)), _action_bounds=bounds)

    @cached_property
    def _densities(self) -> dict[bytes, tuple[Floats, float]]:
        return {}

    def _checked_numbers(self, actions: Any, shape: tuple[int, ...]) -> Array:
        numbers = action_codes(self, actions)
        if numbers.shape not in ((), shape):
            raise ValueError(f"Expected one action, or shape {shape}; got shape {numbers.shape}.")
        return numbers if numbers.shape == shape else np.full(shape, numbers)

    def _checked_states(self, states: Array) -> Floats:
        states = np.asarray(states, np.float64)
        if states.shape[1:] != (self.state_size,):
            raise ValueError(f"States must have shape (N, {self.state_size}); got {states.shape}.")
        return states

    def _sample_readings(self, states: Floats, rng: Generator) -> Floats:
        return self.reading_mean(states) + _noise(self.sensor_root, len(states), rng)


def as_floats(what: str, values: Any, size: int) -> Floats:
    """Convert nested lists of vectors to an array, with NaN in place of None.

    Args:
        what: the kind of vector, for an error.
        values: the vectors.
        size: the length of one, which is how many NaN a missing vector becomes.
    """

    def filled(item: Any) -> Any:
        if item is None:
            return np.full(size, np.nan)
        is_vector = not isinstance(item, list | tuple) or not any(map(np.iterable, item))
        return np.array(item, np.float64) if is_vector else [filled(each) for each in item]

    try:
        try:
            return np.asarray(values, np.float64)
        except ValueError:
            return np.asarray(filled(values), np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"Each {what} must be {size} real numbers; got {values!r:.200}.") from None


def _noise(root: Floats, count: int, rng: Generator) -> Floats:
    return rng.standard_normal((count, len(root))) @ root.T

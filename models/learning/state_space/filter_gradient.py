"""The gradient of a Kalman filter's log-likelihood, by backpropagation through time.

The unscented filter is first run over some stretches of the data, and its gains are recorded. With
the gains held fixed, the filter is a recurrent network:

    predicted  = transition([last mean, action's features])
    innovation = whitening (reading - sensor predicted)
    mean       = predicted + gain innovation

Its loss is half the squared innovation. Holding the gains fixed loses little, because the Kalman
gain already minimises that loss. Everything is float32, for speed.

Shapes use L for the stretches, T for the steps of a stretch or a window, B for the windows of a
batch, D for the state's dimension and K for a reading's.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...filters.kalman.unscented import update
from ...gaussian.learned import Regression, StateSpaceModel
from ...numerics.arrays import Array, Bools, Ints
from ...numerics.network import single
from .data import SeriesData

_STRETCH_STEPS = 120
"""The rows in a stretch. One may run on from one episode into the next."""
_MAX_STRETCHES = 80
"""So many stretches are filtered at most, so that the cost does not grow with the data."""
_BURN_IN_STEPS = 12
"""A stretch begins with a vague belief, so no window begins in its first so many rows."""
_WINDOW_STEPS = 20
"""The steps through which the gradient is propagated."""
_WINDOWS = 40
"""The windows in a batch."""
_MAX_INNOVATION = 4.0
"""An innovation of more deviations than this pulls no harder, which makes the loss Huber's."""


class Gradient(NamedTuple):
    """The slopes of the log-likelihood in the N rows of a batch.

    The first axis of a slope has two entries. The first is for the real innovations. The second is
    for standard normal draws in their place, and shows how large a slope would be by chance alone.

    Attributes:
        log_likelihood: less a constant, and with Huber's loss for large innovations.
        layers: the (N, any) inputs of the transition's network, and its two hidden layers.
        by_transition: (2, N, D), with respect to the transition's output, or 0 in a first row.
        by_reading: (2, N, K), with respect to an offset to the sensor in that row alone.
        by_start: (2, first rows, D), with respect to the start of each episode that begins.
    """

    log_likelihood: float
    layers: list[Array]
    by_transition: Array
    by_reading: Array
    by_start: Array


class RecordedFilter:
    """A model's filter, as it ran over random stretches of the data.

    Args:
        model: the model, whose state has about zero mean and unit scale in the data.
        data: the data.
        rng: the source of the stretches, and of the batches that are drawn from them.

    Attributes:
        means: (T, L, D), the filter's mean after each reading.

    Raises:
        ValueError: if the filter overflows.
    """

    def __init__(self, model: StateSpaceModel, data: SeriesData, rng: Generator) -> None:
        self._model = model
        self._data = data
        self._rng = rng
        n_rows = len(data.times)
        size, channels = model.state_size, model.reading_size
        count = min(2 * n_rows // _STRETCH_STEPS + 1, _MAX_STRETCHES)
        firsts = rng.integers(n_rows) + np.arange(count) * n_rows // count
        self._rows = (firsts + np.arange(_STRETCH_STEPS)[:, None]) % n_rows
        means, roots = np.zeros((count, size)), np.tile(np.eye(size), (count, 1, 1))
        history = []
        for rows in self._rows:
            evidence = (data.times[rows] == 0, data.series.actions[rows], data.readings[rows])
            means, roots, _, _, factors = update(model, means, roots, *evidence)
            history.append((means, factors[..., :channels]))
        self.means, columns = map(single, map(np.array, zip(*history, strict=True)))
        if not np.isfinite(self.means).all():
            raise ValueError("The filter has overflowed.")
        self._gains = columns[..., channels:, :]
        # A channel that was not read has a row and a column of zeros in the reading's root.
        reading_roots = columns[..., :channels, :]
        unread = np.eye(channels, dtype=np.float32) * (reading_roots == 0)
        self._whitenings = np.linalg.inv(reading_roots + unread) - unread

    def gradient(self, transition: Regression, is_scored: Bools) -> Gradient:
        """Draw a batch of windows, and differentiate their log-likelihood.

        Args:
            transition: takes the place of the model's own. It has a network.
            is_scored: (rows of the data,), the readings that count. All move the filter.

        Returns:
            The slopes.
        """
        data = self._data
        transition = transition.in_single_precision()
        begins = self._rng.integers(_BURN_IN_STEPS, _STRETCH_STEPS - _WINDOW_STEPS + 1, _WINDOWS)
        stretches = self._rng.integers(self._rows.shape[1], size=_WINDOWS)
        places = (begins + np.arange(_WINDOW_STEPS)[:, None], stretches)
        window = _Window(self._rows[places], self._whitenings[places], self._gains[places])
        layers, real = self._forward(transition, window, self.means[begins - 1, stretches])
        by_chance = self._rng.standard_normal(real.shape, np.float32)
        innovations = np.stack([real, by_chance], axis=1)
        innovations = innovations.clip(-_MAX_INNOVATION, _MAX_INNOVATION)
        innovations *= is_scored[window.rows][:, None, :, None]
        by_state, by_reading = self._backward(transition, window, layers, innovations)
        is_first = data.times[window.rows].ravel() == 0
        clipped = innovations[:, 0]
        return Gradient(
            float(np.sum(clipped * (clipped / 2 - real))),
            [np.concatenate(each) for each in zip(*layers, strict=True)],
            by_state * ~is_first[:, None],
            by_reading,
            by_state[:, is_first],
        )

    def _forward(
        self, transition: Regression, window: "_Window", means: Array
    ) -> tuple[list[tuple[Array, Array, Array]], Array]:
        """Filter from (B, D) `means`. Return each step's layers, and the (T, B, K) innovations."""
        model, data = self._model, self._data
        network = transition.network
        assert network is not None
        features = single(data.features[window.rows])
        readings = single(np.nan_to_num(data.readings[window.rows] - model.sensor_offset))
        is_first = data.times[window.rows][..., None] == 0
        sensor, start = single(model.sensor.T), single(model.start_mean)
        offset = transition.offset + network.last_bias
        layers = []
        innovations = np.empty_like(readings)
        for t, (whitening, gain) in enumerate(zip(window.whitenings, window.gains, strict=True)):
            inputs = np.concatenate([means, features[t]], axis=1)
            lower, upper = network.activations(inputs)
            moved = inputs @ transition.weights + upper @ network.last + offset
            predicted = np.where(is_first[t], start, moved)
            innovations[t] = np.einsum("bij,bj->bi", whitening, readings[t] - predicted @ sensor)
            means = predicted + np.einsum("bij,bj->bi", gain, innovations[t])
            layers.append((inputs, lower, upper))
        return layers, innovations

    def _backward(
        self,
        transition: Regression,
        window: "_Window",
        layers: list[tuple[Array, Array, Array]],
        innovations: Array,
    ) -> tuple[Array, Array]:
        """Return the (2, T B, D) slopes by predicted state, and the (2, T B, K) ones by reading.

        Args:
            transition, window, layers: the arguments and the first result of `_forward`.
            innovations: (T, 2, B, K), real and by chance.
        """
        network = transition.network
        size = self._model.state_size
        assert network is not None
        sensor = single(self._model.sensor)
        has_past = self._data.times[window.rows][..., None] > 0
        by_mean = np.zeros((2, _WINDOWS, size), np.float32)
        by_state, by_reading = [], []
        for t in reversed(range(_WINDOW_STEPS)):
            surprise = innovations[t] - np.einsum("bij,cbi->cbj", window.gains[t], by_mean)
            by_reading.append(np.einsum("bij,cbi->cbj", window.whitenings[t], surprise))
            by_state.append(by_mean + by_reading[-1] @ sensor)
            _, lower, upper = layers[t]
            by_output = by_state[-1] * has_past[t]
            by_upper = by_output @ network.last.T * (1 - upper * upper)
            by_lower = by_upper @ network.second.T * (1 - lower * lower)
            by_mean = by_output @ transition.weights[:size].T + by_lower @ network.first[:size].T
        return np.concatenate(by_state[::-1], axis=1), np.concatenate(by_reading[::-1], axis=1)


class _Window(NamedTuple):
    """B runs of T successive steps.

    Attributes:
        rows: (T, B), their rows in the data.
        whitenings, gains: (T, B, K, K) and (T, B, D, K), as the filter had them.
    """

    rows: Ints
    whitenings: Array
    gains: Array

"""A state made of the last few readings and actions: a delay embedding.

With L lags, the state is the reading, its last L - 1 changes, and the last L - 1 actions, each
standardised. Changes are used in place of older readings because they are velocities, which a
network would otherwise have to find as small differences of its inputs. Before an episode's start
they are zero. Only the reading's next change has to be learned, and the rest of the state shifts.

The result is an ordinary state-space model with almost no sensor noise. Its Kalman filter
reproduces the embedding, and bridges any gap in the readings.
"""

import numpy as np
from numpy.random import Generator

from ...filters.kalman.series import forward
from ...filters.kalman.smoothing import backward
from ...gaussian.learned import Regression, StateSpaceModel
from ...numerics.arrays import Floats, Ints
from .data import Candidate, SeriesData, assess, covariance
from .regression import ResidualFit

_OUTLIER_ERROR = 1.0
"""The network's loss is Huber's beyond this many deviations of the linear fit's errors."""
_NETWORK_ERROR_RATIO = 0.9
"""A channel keeps its network if that cuts its held-out squared error to under this share."""
_SENSOR_NOISE_SHARE = 0.01
"""The sensor's deviation, as a share of the transition's. It is not zero, so that readings have a
density for a particle filter."""
_MIN_NOISE_SHARE = 1e-3
"""The transition's noise is at least this share of a channel's usual change in a step."""
_MIN_COMPLETE_ROWS = 300
"""With gaps, the first fit uses only the rows that have none nearby, if there are so many."""


class DelayFit:
    """The regression of a reading's change on a delay embedding.

    Args:
        data: the data.
        lags: L.
        steps: the steps of gradient descent for the network.
        rng: the source of every random choice.

    Attributes:
        candidate: the model, which was not trained on the held-out rows until `refine`.
    """

    def __init__(self, data: SeriesData, lags: int, steps: int, rng: Generator) -> None:
        self._data = data
        self._lags = lags
        self._readings = data.filled
        rows = self._rows(complete=True)
        inputs, changes = self._examples(rows)
        is_test = data.is_held_out[rows]
        self._fit = ResidualFit(inputs, changes, rng, _OUTLIER_ERROR)
        self._fit.train(inputs[~is_test], changes[~is_test], steps)
        self._fit.keep_where_better(inputs[is_test], changes[is_test], _NETWORK_ERROR_RATIO)
        self.candidate = self._assessed(rows)

    def refine(self, steps: int) -> Candidate:
        """Train for more `steps` on all the rows, and return the new model.

        Any gaps are first filled again, by the smoother of the model so far.
        """
        data, model = self._data, self.candidate.model
        if not data.is_seen.all():
            smoothed = backward(model, data.series, forward(model, data.series, smoothing=True))
            self._readings = np.where(data.is_seen, data.filled, model.reading_mean(smoothed.means))
        rows = self._rows(complete=False)
        self._fit.train(*self._examples(rows), steps)
        return self._assessed(self._rows(complete=True))

    def _rows(self, complete: bool) -> Ints:
        """Return the steps with L rows before them, and if so asked, with no gap among those."""
        data = self._data
        rows = np.flatnonzero(data.times >= self._lags)
        if complete:
            is_whole = np.asarray(data.is_seen.all(axis=1))
            whole = rows[np.all([is_whole[rows - lag] for lag in range(self._lags + 1)], axis=0)]
            return whole if len(whole) >= _MIN_COMPLETE_ROWS else rows
        return rows

    def _embedding(self) -> Floats:
        """Return the (N, D) states."""
        data = self._data
        changes = np.diff(self._readings, axis=0, prepend=0) / data.change_scale
        parts = [(self._readings - data.centre) / data.scale]
        for values in changes, data.features:
            for lag in range(self._lags - 1):
                parts.append(np.roll(values, lag, axis=0) * (data.times > lag)[:, None])
        return np.hstack(parts)

    def _examples(self, rows: Ints) -> tuple[Floats, Floats]:
        inputs = np.hstack([self._embedding()[rows - 1], self._data.features[rows]])
        return inputs, self._readings[rows] - self._readings[rows - 1]

    def _assessed(self, rows: Ints) -> Candidate:
        data = self._data
        states = self._embedding()
        change = self._fit.function()
        inputs, changes = self._examples(rows)
        errors = np.abs(changes - change(inputs))
        # This is the deviation of a Gaussian with that mean absolute error, which resists outliers.
        noise = errors.mean(axis=0) * np.sqrt(np.pi / 2)
        noise = np.maximum(noise, _MIN_NOISE_SHARE * data.change_scale)
        shift, entry = self._structure(states.shape[1])
        transition = Regression(
            shift + change.weights @ entry,
            change.offset @ entry,
            change.network and change.network.times(entry),
        )
        transition_noise = (entry.T * noise**2) @ entry
        channels = len(noise)
        firsts = states[data.times == 0]
        start_covariance = covariance(firsts)
        start_covariance[:channels, :channels] += transition_noise[:channels, :channels]
        model = StateSpaceModel(
            transition=transition,
            sensor=np.eye(channels, states.shape[1]) * data.scale[:, None],
            sensor_offset=data.centre,
            transition_noise=transition_noise,
            sensor_noise=(_SENSOR_NOISE_SHARE * noise) ** 2,
            start_mean=firsts.mean(axis=0),
            start_covariance=start_covariance,
            actions=data.coding,
        )
        return assess(model, data, states if data.is_seen.all() else None)

    def _structure(self, size: int) -> tuple[Floats, Floats]:
        """Return the matrices for which x' = [x, u] @ shift + (the reading's change) @ entry."""
        data = self._data
        channels, n_features = len(data.scale), data.features.shape[1]
        shift = np.zeros((size + n_features, size))
        entry = np.zeros((channels, size))
        shift[:channels, :channels] = np.eye(channels)
        entry[:, :channels] = np.diag(1 / data.scale)
        if self._lags > 1:
            actions = self._lags * channels  # Where the past actions begin.
            entry[:, channels : 2 * channels] = np.diag(1 / data.change_scale)
            shift[size:, actions : actions + n_features] = np.eye(n_features)
            for start, end, width in (channels, actions, channels), (actions, size, n_features):
                shift[start:end, start:end] = np.eye(end - start, k=width)
        return shift, entry

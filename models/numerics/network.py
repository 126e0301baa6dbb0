"""A small multilayer perceptron in NumPy, trained by Adam with decoupled weight decay.

It has two hidden layers of tanh units and a linear output. Its weights are float32, because NumPy
evaluates tanh several times faster in that precision. Given float64 inputs, it computes in float64.

Shapes use N for the rows of a batch, I for the inputs, H for a layer's units and M for the outputs.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from .arrays import Array

BATCH_SIZE = 256
"""The rows in one step of training. A round number."""
_MOMENTUM = 0.9
"""Adam's usual decay for the mean gradient."""
_SQUARE_MOMENTUM = 0.995
"""Its decay for the mean squared gradient. Training is short, so this is below the usual 0.999."""
_MIN_GRADIENT_SCALE = 1e-8
"""Adam's usual guard against dividing by zero."""
_BIAS_SPREAD = 0.5
"""The deviation of the first layer's initial biases, so that its units bend at different places."""


class Network(NamedTuple):
    """The weights of a perceptron. Calling it maps (N, I) inputs to (N, M) outputs.

    Attributes:
        first, first_bias: (I, H) and (H,).
        second, second_bias: (H, H) and (H,).
        last, last_bias: (H, M) and (M,).
    """

    first: Array
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    last_bias: Array

    def __call__(self, inputs: Array) -> Array:
        outputs: Array = self.activations(inputs)[1] @ self.last
        outputs += self.last_bias
        return outputs

    def activations(self, inputs: Array) -> tuple[Array, Array]:
        """Return the (N, H) values of the two hidden layers for (N, I) `inputs`."""
        lower = inputs @ self.first
        lower += self.first_bias
        np.tanh(lower, out=lower)
        upper = lower @ self.second
        upper += self.second_bias
        return lower, np.tanh(upper, out=upper)

    def copy(self) -> Self:
        """Return a network with the same weights, which further training leaves as they are."""
        return type(self)(*(each.copy() for each in self))

    def on_raw_inputs(self, centre: Array, scale: Array) -> Self:
        """Return a network that maps x to what this one makes of `(x - centre) / scale`."""
        first = self.first / scale[:, None]
        return self._replace(
            first=single(first), first_bias=single(self.first_bias - centre @ first)
        )

    def times(self, matrix: Array) -> Self:
        """Return a network whose outputs are this one's, multiplied by an (M, any) `matrix`."""
        return self._replace(
            last=single(self.last @ matrix), last_bias=single(self.last_bias @ matrix)
        )


class NetworkTrainer:
    """A network under training. It starts with outputs of zero, and expects inputs of unit scale.

    Args:
        n_inputs, n_outputs: I and M.
        n_units: H.
        rng: the source of the initial weights and of the batches.
        sharpness: scales the first layer's initial weights. A larger one suits a rougher function.

    Attributes:
        network: the current weights, which training changes in place.
    """

    def __init__(
        self, n_inputs: int, n_outputs: int, n_units: int, rng: Generator, sharpness: float = 1.0
    ) -> None:
        shapes: list[tuple[int, ...]] = []
        for fan_in, fan_out in (n_inputs, n_units), (n_units, n_units), (n_units, n_outputs):
            shapes += [(fan_in, fan_out), (fan_out,)]
        # Each quantity is one flat array, so that a step of Adam is a few calls to NumPy.
        size = sum(int(np.prod(shape)) for shape in shapes)
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, size), np.float32)
        self.network = _views(self._weights, shapes)
        self._slopes = _views(self._gradient, shapes)
        self._rng = rng
        self._steps = 0
        self.network.first[:] = rng.normal(0, sharpness / np.sqrt(n_inputs), shapes[0])
        self.network.first_bias[:] = rng.normal(0, _BIAS_SPREAD, n_units)
        self.network.second[:] = rng.normal(0, 1 / np.sqrt(n_units), shapes[2])

    def start_from(self, network: Network) -> None:
        """Take the weights of a `network` of the same shape."""
        self._weights[:] = np.concatenate([each.ravel() for each in network])

    def train(
        self,
        inputs: Array,
        targets: Array,
        rates: Array,
        *,
        max_error: float = np.inf,
        weight_decay: float = 0.0,
        is_logistic: bool = False,
    ) -> None:
        """Take steps of stochastic gradient descent on the squared error.

        Args:
            inputs, targets: (N, I) and (N, M).
            rates: the learning rate of each step.
            max_error: larger errors pull no harder than this, which makes the loss Huber's.
            weight_decay: the share of each weight that a step removes, per unit of learning rate.
            is_logistic: whether the outputs are log-odds, and the loss is the cross-entropy.
        """
        inputs, targets = single(inputs), single(targets)
        network = self.network
        batches = self._rng.integers(len(inputs), size=(len(rates), BATCH_SIZE))
        for rate, rows in zip(rates.tolist(), batches, strict=True):
            batch = inputs.take(rows, axis=0)
            lower, upper = network.activations(batch)
            outputs = upper @ network.last + network.last_bias
            errors = (logistic(outputs) if is_logistic else outputs) - targets.take(rows, axis=0)
            self.step((batch, lower, upper), errors.clip(-max_error, max_error), rate, weight_decay)

    def step(
        self, layers: Sequence[Array], errors: Array, rate: float, weight_decay: float = 0.0
    ) -> None:
        """Take one step of gradient descent on the mean of any loss.

        Args:
            layers: the (N, I) inputs, followed by their `activations`.
            errors: (N, M), the slope of each row's loss with respect to its outputs.
            rate, weight_decay: as for `train`.
        """
        averaging = np.full(len(errors), 1 / len(errors), np.float32)
        # Backpropagation. In a `Network`, each layer's weights are followed by its bias.
        for layer, below in zip((4, 2, 0), reversed(layers), strict=True):
            np.divide(below.T @ errors, len(errors), out=self._slopes[layer])
            np.matmul(averaging, errors, out=self._slopes[layer + 1])
            if layer:
                errors = np.dot(errors, self.network[layer].T) * (1 - below * below)
        self._descend(rate, weight_decay)

    def _descend(self, rate: float, weight_decay: float) -> None:
        self._steps += 1
        self._mean += (1 - _MOMENTUM) * (self._gradient - self._mean)
        self._square += (1 - _SQUARE_MOMENTUM) * (self._gradient * self._gradient - self._square)
        unbiased = (1 - _SQUARE_MOMENTUM**self._steps) ** 0.5 / (1 - _MOMENTUM**self._steps)
        self._weights *= 1 - rate * weight_decay
        self._weights -= (
            rate * unbiased * self._mean / (np.sqrt(self._square) + _MIN_GRADIENT_SCALE)
        )


def falling_rates(first: float, steps: int) -> Array:
    """Return learning rates for so many `steps`, which fall in a line from `first` to zero."""
    return np.linspace(first, 0, steps, endpoint=False)


def logistic(log_odds: Array) -> Array:
    """Return the probabilities for some `log_odds`. NumPy's tanh is faster than SciPy's expit."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * log_odds))


def single(array: Array) -> Array:
    """Return an `array` in single precision."""
    return np.ascontiguousarray(array, np.float32)


def _views(flat: Array, shapes: Sequence[tuple[int, ...]]) -> Network:
    parts = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    return Network(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)))

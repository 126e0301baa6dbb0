"""The beliefs of the built-in filters, and the trivial filter for a state that is observed.

Shapes are those of a batch of B beliefs. A single belief lacks the first axis.
"""

from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from typing import ClassVar

import numpy as np

from ..numerics.arrays import Array, Floats, Ints
from ..numerics.draws import Keys
from .interface import Belief, Evidence, Filter


@dataclass(eq=False)
class CategoricalBelief(Belief):
    """A probability for each numbered state.

    Attributes:
        probabilities: (B, S). `underflow.py` describes how the exact filter stores those that are
            below 1e-301.
        names: the S names with which a notebook labels the states. By default it shows numbers.
    """

    probabilities: Floats
    names: InitVar[Sequence[str] | None] = None

    def __post_init__(self, names: Sequence[str] | None) -> None:
        if names is not None:
            self._state_names = tuple(names)
            if len(names) != (count := np.shape(self.probabilities)[-1]):
                raise ValueError(f"The belief is over {count} states; got {len(names)} names.")

    def weighted_states(self) -> tuple[Ints, Floats]:
        shape = self.probabilities.shape
        return np.broadcast_to(np.arange(shape[-1]), shape), self.probabilities

    def features(self) -> Floats:
        """Return the probabilities themselves."""
        return self.probabilities

    def histogram(self, n_states: int) -> Floats:
        if self.probabilities.shape[-1] != n_states:
            raise ValueError(
                f"The belief is over {self.probabilities.shape[-1]} states, not {n_states}."
            )
        return self.probabilities

    def probability_of(self, states: Ints) -> Floats:
        return np.take_along_axis(self.probabilities, np.asarray(states)[..., None], -1)[..., 0]


@dataclass(eq=False)
class Particles(Belief):
    """N weighted samples of the state.

    Attributes:
        states: (B, N, ...).
        weights: (B, N). Each row sums to 1.
        log_weights: (B, N), their logarithms, which survive where the weights underflow.
        log_likelihood: (B,), an estimate of log P(every observation so far).
        key: (B,), the source of the draws of the next `ParticleFilter.update`.
    """

    is_sampled: ClassVar[bool] = True

    states: Array
    weights: Floats
    log_weights: Floats
    log_likelihood: Floats
    key: Keys

    def weighted_states(self) -> tuple[Array, Floats]:
        return self.states, self.weights

    def effective_size(self) -> Floats:
        """Return the (B,) effective sample size: what these are worth in equal particles."""
        return np.asarray(1 / np.square(self.weights).sum(axis=-1))

    def finite_expectation(self, table: Floats) -> Floats:
        n_states, n_columns = table.shape
        if self.weights.shape[-1] * n_columns < n_states:
            # There are so few particles that reading their rows costs less than a histogram.
            return np.asarray(np.einsum("...n,...nk->...k", self.weights, table[self.states]))
        return super().finite_expectation(table)


@dataclass(eq=False)
class KnownState(Belief):
    """Certainty about the state. It is one number, however many states the model has.

    Attributes:
        state: (B,), the number of the state.
    """

    state: Ints

    def weighted_states(self) -> tuple[Ints, Floats]:
        states = np.asarray(self.state)[..., None]
        return states, np.ones(states.shape)

    def most_likely_state(self, n_states: int) -> Ints:
        return self.state

    def finite_expectation(self, table: Floats) -> Floats:
        return table[self.state]


class ObservedFilter(Filter):
    """The filter for a model whose observation is its state, such as an MDP."""

    thread_safe = True

    def initial_beliefs(self, count: int) -> KnownState:
        return KnownState(np.zeros(count, np.int64))

    def update_batch(self, beliefs: KnownState, evidence: Evidence) -> tuple[KnownState, bool]:
        return KnownState(evidence.observations), False

"""The `Filter` and `Belief` interfaces, through which agents and pictures use any filter.

A belief is a distribution over the hidden state. A filter turns the last belief, an action and the
observation that followed into the next belief. Both work on a batch of episodes at once. Planners
read a belief only through the methods of `Belief`, so any filter can be paired with any planner.

Shapes use B for the episodes of a batch, S for the states and N for a belief's weighted states.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from .. import display
from ..numerics.arrays import Array, Bools, Floats, Ints
from ..numerics.draws import Key, Keys
from ..numerics.kernels import kernel
from .belief_display import belief_parts


class Belief(ABC):
    """A distribution over the hidden state for each episode of a batch.

    A subclass is usually a dataclass. The first axis of each array that it holds runs over the
    episodes. It must write `weighted_states`, from which every other method follows, and may
    override those that it can answer faster or more exactly.

    `beliefs[rows]` selects episodes as NumPy would. An integer gives a single belief, whose
    methods then return the shapes below without the axis B.

    Attributes:
        is_sampled: whether the weighted states are random draws, which a picture should show as
            particles.
    """

    is_sampled: ClassVar[bool] = False
    _state_names: Sequence[str] | None = None

    @abstractmethod
    def weighted_states(self) -> tuple[Array, Floats]:
        """Return the belief as (B, N, ...) states, with (B, N) weights whose rows sum to 1.

        A state may occur more than once. A continuous distribution gives points that represent it.
        """

    def __getitem__(self, rows: Any) -> Self:
        return self._map_arrays(itemgetter(rows))

    def take(self, rows: Ints, axis: int = 0) -> Self:
        """Return `self[rows]`, for code that selects from arrays and beliefs alike.

        Args:
            rows: the numbers of some episodes.
            axis: 0, the axis of the episodes.
        """
        if axis != 0:
            raise ValueError(f"Beliefs are selected along axis 0; got axis {axis}.")
        return self._map_arrays(lambda array: array.take(rows, axis=0))

    def mean(self) -> Floats:
        """Return the (B, ...) mean of the state."""
        states, weights = self.weighted_states()
        state_axes = (1,) * (states.ndim - weights.ndim)
        weighted = states * weights.reshape(weights.shape + state_axes)
        return np.asarray(weighted.sum(axis=weights.ndim - 1))

    def covariance(self) -> Floats:
        """Return the (B, D, D) covariance of the state, which is read as a vector of D numbers."""
        states, weights = self.weighted_states()
        vectors = states.reshape(*weights.shape, -1)
        deviations = vectors - weights[..., None, :] @ vectors
        return np.asarray((deviations * weights[..., None]).swapaxes(-1, -2) @ deviations)

    def features(self) -> Floats:
        """Return (B, F) numbers that describe the belief to a neural network.

        By default they are the mean, followed by the covariance's upper triangle, row by row.
        """
        covariance = self.covariance()
        rows, columns = np.triu_indices(covariance.shape[-1])
        means = self.mean().reshape(covariance.shape[:-1])
        return np.concatenate([means, covariance[..., rows, columns]], axis=-1)

    def histogram(self, n_states: int) -> Floats:
        """Return the (B, S) probabilities of the states, which must be numbered.

        Args:
            n_states: S, the number of states in the model.
        """
        return weighted_histogram(*self.weighted_states(), n_states)

    def probability_of(self, states: Ints) -> Floats:
        """Return the (B,) probability that each belief gives to one numbered state.

        Args:
            states: (B,), the state to look up in each belief.
        """
        own_states, weights = self.weighted_states()
        return np.asarray((weights * (own_states == np.asarray(states)[..., None])).sum(axis=-1))

    def most_likely_state(self, n_states: int) -> Ints:
        """Return the (B,) most probable numbered state, and the lowest of those that tie.

        Args:
            n_states: the number of states in the model.
        """
        return np.asarray(self.histogram(n_states).argmax(axis=-1))

    def expectation(self, table: Floats) -> Floats:
        """Return the (B, K) expected values of K functions of a numbered state.

        Args:
            table: (S, K), such as action values. An entry may be minus infinity, the value of an
                unavailable action. It makes the mean minus infinity if its state has any weight,
                and is ignored otherwise.
        """
        with np.errstate(invalid="ignore"):
            means = self.finite_expectation(table)
        if not math.isnan(means.sum()):  # Zero times infinity would have given NaN.
            return means
        unavailable = np.isneginf(table)
        means = self.finite_expectation(np.where(unavailable, 0.0, table))
        return np.where(self.finite_expectation(unavailable.astype(float)) > 0, -np.inf, means)

    def support(self, key: Key) -> tuple[Array, Floats]:
        """Return a single belief's (N, ...) possible states and their (N,) positive weights.

        A tree search starts its simulations from these.

        Args:
            key: the source of randomness, for a continuous belief that overrides this to sample.
        """
        states, weights = self.weighted_states()
        possible = np.flatnonzero(weights > 0)
        return states[possible], weights[possible]

    def _repr_html_(self) -> str:
        parts = belief_parts(*self.weighted_states(), self.is_sampled, self._state_names)
        return display.summary(type(self).__name__, *parts)

    def _map_arrays(self, function: Callable[[Array], Any]) -> Self:
        copy = object.__new__(type(self))
        for name, value in vars(self).items():
            vars(copy)[name] = function(value) if isinstance(value, np.ndarray) else value
        return copy

    def finite_expectation(self, table: Floats) -> Floats:
        """Return `expectation` faster, for an (S, K) table that has no infinite entry."""
        return self.histogram(len(table)) @ table


class Evidence(NamedTuple):
    """What a filter is told about one step of a batch of episodes.

    Numbered actions and observations are contiguous int64 arrays, which the caller has checked.

    Attributes:
        starts: (B,), true where an episode begins. There the last belief and the action mean
            nothing, and the observation is the one at reset.
        actions: (B,), the action that was taken; -1 (`START`) where an episode begins. Real actions
            are (B, U) float64, and zero where an episode begins.
        observations: (B, ...), what was seen after it. If the model numbers its observations, these
            are their numbers, and -1 (`SKIPPED`) is a reading that was not taken.
        keys: (B,), the source of this step's random draws for each episode.
        terminated: (B,), true where the step ended the episode. None means that none ended, which
            is always so when an agent asks.
    """

    starts: Bools
    actions: Array
    observations: Any
    keys: Keys
    terminated: Bools | None = None


@runtime_checkable
class Filter(Protocol):
    """Keeps the beliefs of a batch of episodes. Subclass it, or write its three members.

    Attributes:
        thread_safe: whether several threads may call `update_batch` at once.
    """

    thread_safe: bool = False

    @abstractmethod
    def initial_beliefs(self, count: int) -> Belief:
        """Return beliefs for episodes that have not begun. Only their shapes matter.

        Args:
            count: B, the number of episodes.
        """

    @abstractmethod
    def update_batch(self, beliefs: Any, evidence: Evidence) -> tuple[Belief, Bools | bool]:
        """Take one step's evidence into account. If it is impossible, recover and do not raise.

        Args:
            beliefs: what this filter last returned, or some rows of that. It must not be changed.
            evidence: the step.

        Returns:
            The new beliefs, and a (B,) mask of those that had to recover, or False if none did.
        """


def weighted_histogram(values: Array, weights: Floats, size: int) -> Floats:
    """Return the (..., size) total weight of each value.

    Args:
        values: (..., N) whole numbers from 0 to `size - 1`.
        weights: (..., N).
        size: how many different values there can be.
    """
    if values.dtype.kind not in "iu" or values.shape != weights.shape:
        raise ValueError(
            "A histogram needs numbered states, one for each weight. For other states, use "
            "`weighted_states()`."
        )
    shape = (-1, weights.shape[-1])
    totals = _total_weights(
        np.ascontiguousarray(values, np.int64).reshape(shape),
        np.ascontiguousarray(weights, np.float64).reshape(shape),
        size,
    )
    return totals.reshape(*weights.shape[:-1], size)


@kernel
def _total_weights(states: Ints, weights: Floats, n_states: int) -> Floats:
    """Add up the (B, N) weights of (B, N) states into (B, S) histograms."""
    totals = np.zeros((len(states), n_states))
    for row in range(len(states)):
        for i in range(states.shape[1]):
            state = np.uint64(states[row, i])
            if state >= np.uint64(n_states):
                raise ValueError("The belief holds a state that is not one of the model's.")
            totals[row, state] += weights[row, i]
    return totals

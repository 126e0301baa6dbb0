"""The model that the learner finds for a world with a continuous state.

It is made of numbers alone, unlike a `GaussianModel`, so it can be saved. Shapes use N for the
states of a batch, D for a state's dimension, K for a reading's, and F for an action's features.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from ..errors import UnsuitableError
from ..numerics.arrays import Array, Floats
from ..numerics.network import Network, logistic, single
from ..real_actions import Bounds
from ..simulator import Step
from ..stored import StoredModel
from .base import AdditiveGaussian
from .linear import LinearGaussian


class Regression(NamedTuple):
    """A function from (N, I) inputs x to (N, M) outputs, in the precision of x or better.

    Attributes:
        weights, offset: (I, M) and (M,), its linear part.
        network: a perceptron whose outputs are added, if any.
        curvature: (I, I), if M is 1 and `x @ curvature @ x` is added.
        limits: (2,), the lowest and highest output, if it is clipped.
    """

    weights: Array
    offset: Array
    network: Network | None = None
    curvature: Array | None = None
    limits: Array | None = None

    def __call__(self, inputs: Array) -> Array:
        outputs: Array = inputs @ self.weights + self.offset
        if self.network is not None:
            outputs += self.network(inputs)
        if self.curvature is not None:
            outputs += np.einsum("ni,ni->n", inputs @ self.curvature, inputs)[:, None]
        if self.limits is not None:
            return np.asarray(np.minimum(np.maximum(outputs, self.limits[0]), self.limits[1]))
        return outputs

    def in_single_precision(self) -> Self:
        """Return the same function with float32 arrays, which is faster."""
        fields: list[Any] = [single(x) if isinstance(x, np.ndarray) else x for x in self]
        return type(self)(*fields)

    @classmethod
    def from_content(cls, content: Sequence[Any]) -> Self:
        """Rebuild a regression from the `content` of an archive, which is its fields as a list."""
        weights, offset, network, curvature, limits = content
        return cls(weights, offset, network and Network(*network), curvature, limits)


class ActionCoding(NamedTuple):
    """How actions become the F features that a learned function takes.

    Attributes:
        names: the names of the A numbered actions; empty if actions are real.
        bounds: the (U,) lowest and highest real action, which may be infinite; else None.
        tried: (2, U), the finite range of real actions that the model covers; else None.
    """

    names: Sequence[str]
    bounds: Bounds | None = None
    tried: Floats | None = None

    def features(self, actions: Array) -> Floats:
        """Return (N, F) features for (N,) numbered or (N, U) real `actions`.

        The range of a real action becomes -1 to 1. A numbered action becomes centred indicators of
        all the actions but the first, so that no feature is a linear function of the others.
        """
        if self.tried is None:
            count = len(self.names)
            return np.asarray(2 * (np.eye(count)[:, 1:] - 1 / count)[actions])
        low, high = self.tried
        return np.asarray(2 * (actions - low) / (high - low) - 1)

    def real_actions(self, features: Array) -> Floats:
        """Return the (N, U) real actions that have these `features`."""
        assert self.tried is not None
        low, high = self.tried
        return np.asarray(low + (high - low) * (features.astype(float) + 1) / 2)


class Outcomes(NamedTuple):
    """What a step pays, and whether it ends the episode.

    Attributes:
        reward: from the state, the action's features and the next state, if the episode goes on.
        ending_odds: from the next state to the log-odds of an ending; None if none was seen.
        ending_reward: as `reward`, but for a step that ends the episode.
    """

    reward: Regression
    ending_odds: Network | None = None
    ending_reward: Regression | None = None

    def predict(self, states: Array, features: Array, reached: Array) -> tuple[Array, Array, Array]:
        """Return the (N,) rewards of going on, chances of an ending, and rewards of an ending.

        Args:
            states, features, reached: (N, D), (N, F) and (N, D), which describe some steps.
        """
        steps = np.concatenate([states, features, reached], axis=1)
        rewards = self.reward(steps)[:, 0]
        if self.ending_odds is None or self.ending_reward is None:
            return rewards, np.zeros_like(rewards), rewards
        return rewards, logistic(self.ending_odds(reached)[:, 0]), self.ending_reward(steps)[:, 0]

    @classmethod
    def from_content(cls, content: Sequence[Any]) -> Self:
        """Rebuild the outcomes from the `content` of an archive: a list of their fields."""
        reward, odds, ending_reward = content
        if odds is None:
            return cls(Regression.from_content(reward))
        return cls(
            Regression.from_content(reward), Network(*odds), Regression.from_content(ending_reward)
        )


class Coverage(NamedTuple):
    """The part of the state space on which a learned model rests, as the filter sees it.

    Attributes:
        means: (N, D), a sample of the filter's means in the data, at which episodes went on.
        box: (2, D), the lowest and highest of all its means.
        correction_root: (D, D), a root of the covariance of the change that a reading makes to the
            predicted mean.
    """

    means: Array
    box: Array
    correction_root: Array


class StateSpaceModel(AdditiveGaussian, StoredModel):
    """A learned model with a continuous hidden state x. For an action with the features u::

        x'      = transition([x, u]) + N(0, transition_noise)
        reading = sensor x' + sensor_offset + N(0, sensor_noise)

    The transition is linear, plus a small neural network where the data call for one. The episode
    ends with a chance that depends on x'. Every argument is also a read-only attribute.

    Args:
        transition: the mean of the next state.
        sensor, sensor_offset: (K, D) and (K,).
        transition_noise, sensor_noise: the (D, D) and (K, K) covariances.
        start_mean, start_covariance: (D,) and (D, D).
        actions: the actions, and their features.
        discount: as for any `Simulator`.
        outcomes: the rewards and endings. Without them, nothing is paid and no episode ends.
        coverage: where the data lay, which a planner needs to know.
    """

    transition: Regression
    sensor: Floats
    sensor_offset: Floats
    actions: ActionCoding
    outcomes: Outcomes | None
    coverage: Coverage | None

    def __init__(
        self,
        *,
        transition: Regression,
        sensor: Floats,
        sensor_offset: Floats,
        transition_noise: Floats,
        sensor_noise: Floats,
        start_mean: Floats,
        start_covariance: Floats,
        actions: ActionCoding,
        discount: float = 0.99,
        outcomes: Outcomes | None = None,
        coverage: Coverage | None = None,
    ) -> None:
        self._set(
            transition=transition,
            sensor=np.ascontiguousarray(sensor),
            sensor_offset=sensor_offset,
            actions=actions,
            outcomes=outcomes,
            coverage=coverage,
        )
        channels, size = sensor.shape
        self._set_shared(
            size, channels, transition_noise, sensor_noise, start_mean, start_covariance, discount
        )
        self._set(_action_names=tuple(actions.names), _action_bounds=actions.bounds)

    @property
    def is_linear(self) -> bool:
        """Whether the transition has no neural network."""
        return self.transition.network is None

    def linear_gaussian(self) -> LinearGaussian:
        """Return the same dynamics and sensor as a `LinearGaussian`, with no costs or endings.

        Raises:
            UnsuitableError: if the transition is not linear.
        """
        if not self.is_linear:
            raise UnsuitableError("This model's transition is not linear.")
        size, bounds = self.state_size, self.action_bounds
        by_feature = self.transition.weights[size:]
        at_zero = np.zeros(size)
        if bounds is None:
            control = self.actions.features(np.arange(len(self.action_names))) @ by_feature
        else:
            at_zero = self.actions.features(np.zeros(len(bounds[0]))) @ by_feature
            control = self.actions.features(np.eye(len(bounds[0]))) @ by_feature - at_zero
        return LinearGaussian(
            transition=self.transition.weights[:size].T,
            control=control.T,
            transition_offset=self.transition.offset + at_zero,
            action_bounds=bounds,
            action_names=None if bounds else self.action_names,
            **self._shared_arguments(),
        )

    def replace(self, **changes: Any) -> Self:
        """Return a copy in which `changes` replace some of the constructor's arguments."""
        return type(self)(**self.to_content() | changes)

    def transition_mean(self, states: Floats, actions: Array) -> Floats:
        return self.transition(np.concatenate([states, self.actions.features(actions)], axis=1))

    def reading_mean(self, states: Floats) -> Floats:
        return states @ self.sensor.T + self.sensor_offset

    def rewards(self, states: Floats, actions: Array, reached: Floats) -> Floats:
        """The expected rewards, over whether the episode ends."""
        going_on, chances, ending = self._outcomes_of(states, actions, reached)
        return np.asarray(going_on + chances * (ending - going_on))

    def ending_probability(self, states: Floats) -> Floats:
        """Return the (N,) chances that an episode ends on reaching (N, D) `states`."""
        if self.outcomes is None or self.outcomes.ending_odds is None:
            return np.zeros(len(states))
        return logistic(self.outcomes.ending_odds(self._checked_states(states))[:, 0])

    def sample_step(self, states: Array, action: Any, rng: Generator) -> Step:
        states = self._checked_states(states)
        reached = self.sample_next(states, action, rng)
        actions = self.checked_actions(action, (len(states),))
        going_on, chances, ending = self._outcomes_of(states, actions, reached)
        ended = rng.random(len(states)) < chances
        rewards = np.where(ended, ending, going_on)
        return Step(reached, self._sample_readings(reached, rng), rewards, ended)

    def to_content(self) -> dict[str, Any]:
        own = ("transition", "actions", "outcomes", "coverage")
        return self._shared_arguments() | {name: getattr(self, name) for name in own}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        names, bounds, tried = content["actions"]
        parts = {
            "transition": Regression.from_content(content["transition"]),
            "actions": ActionCoding(names, bounds and (bounds[0], bounds[1]), tried),
            "outcomes": content["outcomes"] and Outcomes.from_content(content["outcomes"]),
            "coverage": content["coverage"] and Coverage(*content["coverage"]),
        }
        return cls(**{**content, **parts})

    def __repr__(self) -> str:
        kind = "linear" if self.is_linear else "nonlinear"
        return (
            f"<StateSpaceModel: {kind}, {self.state_size} continuous states, "
            f"{self.reading_size} channels>"
        )

    def _shared_arguments(self) -> dict[str, Any]:
        """Return the arguments that a `LinearGaussian` takes too."""
        names = ("sensor", "sensor_offset", "transition_noise", "sensor_noise", "start_mean")
        return {name: getattr(self, name) for name in (*names, "start_covariance", "discount")}

    def _outcomes_of(
        self, states: Floats, actions: Array, reached: Floats
    ) -> tuple[Floats, Floats, Floats]:
        if self.outcomes is None:
            nothing = np.zeros(len(states))
            return nothing, nothing, nothing
        return self.outcomes.predict(states, self.actions.features(actions), reached)

"""Follow an env with any model's filter, and show the belief as a vector for a neural network."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from ...models.decision.network import DecisionNetwork
from ...models.discrete import DiscreteModel, checked_indices
from ...models.filters.choice import make_filter
from ...models.filters.exact import ExactFilter
from ...models.filters.interface import Belief, Evidence, Filter, weighted_histogram
from ...models.gaussian.base import AdditiveGaussian
from ...models.gaussian_pomdp.model import GaussianPOMDP
from ...models.numerics.arrays import Array, Bools, Floats
from ...models.numerics.codes import MixedRadix
from ...models.numerics.draws import Keys, derive_each
from ...models.simulator import SKIPPED, START, Simulator
from ..spaces.model_spaces import encode_with_gaps
from .model_coding import ModelCoding, coding_of

_MAX_JOINT_FEATURES = 2000
"""A learned network with more states than this shows each variable's marginal. A round number."""


class TrackedBeliefs(NamedTuple):
    """What `BeliefTracker` carries between the steps of B episodes.

    Attributes:
        keys: (B,), the source of a particle filter's draws. Every episode starts from the same key,
            so a belief depends on the episode's history alone.
        beliefs: the filter's beliefs.
    """

    keys: Keys
    beliefs: Belief


class BeliefTracker:
    """Runs a model's filter on an env's own observations and actions.

    Args:
        model: what `model_to_follow` returned. If it has a coding, that translates for it.
        observation_space: the env's.

    Attributes:
        width: F, the number of features of a belief.
        takes_gaps: whether an observation may have NaN for a reading that is missing.
    """

    def __init__(self, model: Simulator, observation_space: Space[Any]) -> None:
        self._model = model
        self._space = observation_space
        coding = coding_of(model)
        self._coding = None if coding is None else ModelCoding(model, coding)
        self._variables: MixedRadix | None = None
        if (
            coding is not None
            and isinstance(model, DecisionNetwork)
            and model.n_states > _MAX_JOINT_FEATURES
        ):
            self._variables = MixedRadix([len(values) for values in model.states.values()])
        # Only the exact filter takes a gap in a state that is otherwise observed.
        is_exact = isinstance(model, DiscreteModel) and self._variables is None
        self._filter: Filter = ExactFilter(model) if is_exact else make_filter(model)
        self.takes_gaps = is_exact or isinstance(model, AdditiveGaussian | GaussianPOMDP)
        self.width = self.features(self.initial(1)).shape[1]

    def initial(self, count: int) -> TrackedBeliefs:
        """Return the beliefs of `count` episodes that have not begun."""
        return TrackedBeliefs(np.zeros(count, np.uint64), self._filter.initial_beliefs(count))

    def advance(
        self, last: tuple[Any, ...], actions: Any, observations: Any, starts: Bools
    ) -> tuple[TrackedBeliefs, int]:
        """Follow one step of B episodes.

        Args:
            last: the beliefs before it.
            actions: the env's B actions. Those where an episode begins are ignored.
            observations: the env's B observations after them.
            starts: (B,), true where an episode begins.

        Returns:
            The new beliefs, and how many of them had ruled out what was observed.
        """
        last_keys, beliefs = last
        count = len(starts)
        model = self._model
        if self._coding is not None:
            actions = self._coding.actions.from_env(actions, count)
            observations = self._coding.observations(observations, count)
            if self._variables is not None and self._shows_state and SKIPPED in observations:
                raise ValueError("A reading is missing, and none was while this model was learned.")
        elif isinstance(model, DiscreteModel):
            observations = encode_with_gaps(self._space, observations)[0]
        taken: Array
        if model.action_bounds is None:
            numbers = checked_indices("action", actions, len(model.action_names))
            taken = np.where(starts, START, numbers)
        else:
            taken = np.where(starts[:, None], 0.0, np.reshape(actions, (count, -1))).astype(float)
        keys = derive_each(np.where(starts, np.uint64(0), last_keys), 0)
        evidence = Evidence(starts, taken, observations, derive_each(keys, 1))
        beliefs, recovered = self._filter.update_batch(beliefs, evidence)
        return TrackedBeliefs(keys, beliefs), int(np.count_nonzero(recovered))

    @property
    def _shows_state(self) -> bool:
        return isinstance(self._model, DiscreteModel) and self._model.shows_state

    def features(self, tracked: tuple[Any, ...]) -> Floats:
        """Return the (B, F) features of the `tracked` beliefs."""
        beliefs: Belief = tracked[1]
        if self._variables is None:
            return beliefs.features()
        states, weights = beliefs.weighted_states()
        values = self._variables.decode(states)
        sizes = enumerate(self._variables.sizes)
        return np.hstack([weighted_histogram(values[..., i], weights, size) for i, size in sizes])

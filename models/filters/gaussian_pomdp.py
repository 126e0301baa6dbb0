"""The exact Bayes filter for numbered states with real-valued readings.

The algorithms are those of `finite.py`, with the readings' density in place of a table's entry.
Shapes use S for the states, B for the episodes of a batch and C for the numbers of an observation.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import ImpossibleEvidenceError, UnsuitableError
from ..gaussian.base import as_floats
from ..gaussian_pomdp.model import GaussianPOMDP
from ..numerics.arrays import Bools, Floats, Ints, frozen
from ..simulator import START
from .arguments import action_codes
from .beliefs import CategoricalBelief
from .finite import FiniteFilter, Observed, has_first_observation, prefixed
from .interface import Evidence
from .tables import NO_ROWS, Emissions
from .underflow import to_logs


class GaussianPOMDPFilter(FiniteFilter):
    """Follows a `GaussianPOMDP`. A belief is an (S,) array, and NaN is a reading not taken.

    As in `ExactFilter`, no probability underflows to zero, and the methods on whole episodes also
    take a batch of them. An episode's observations are (T + 1, C), or (T, C) without the first.

    Args:
        model: the model.
    """

    def __init__(self, model: GaussianPOMDP) -> None:
        if not isinstance(model, GaussianPOMDP):
            raise UnsuitableError(f"This filter needs a GaussianPOMDP, not {type(model).__name__}.")
        self.model = model
        super().__init__(model.process)
        self._offsets = frozen(np.zeros(model.n_actions + 1, np.int64))

    def __reduce__(self) -> tuple[type["GaussianPOMDPFilter"], tuple[GaussianPOMDP]]:
        return type(self), (self.model,)

    def start(self, observation: ArrayLike) -> Floats:
        """Return the belief at the start of an episode, given the (C,) `observation` at reset."""
        return self._one(np.zeros(self.n_states), START, observation, False)

    def update(
        self, belief: ArrayLike, action: Any, observation: ArrayLike, terminated: bool = False
    ) -> Floats:
        """Return the belief after one step.

        Args:
            belief: (S,), the belief before the step.
            action: the action taken, as a number or a name.
            observation: (C,), what was seen after it.
            terminated: whether the step ended the episode.

        Raises:
            ImpossibleEvidenceError: if the model rules the step out.
        """
        prior = self._checked(belief)
        return self._one(prior, int(action_codes(self.model, action)), observation, terminated)

    def _one(self, prior: Floats, action: int, observation: ArrayLike, ended: bool) -> Floats:
        row = np.array(observation, np.float64).reshape(1, -1)
        posterior, logs = self.condition(prior[None], np.array([action]), row, np.array([ended]))
        if logs[0] == -np.inf:
            raise self._impossible(action, 0)
        return np.asarray(posterior[0])

    def update_batch(
        self, beliefs: CategoricalBelief, evidence: Evidence
    ) -> tuple[CategoricalBelief, Bools]:
        posterior, log_densities = self.condition(
            beliefs.probabilities, evidence.actions, evidence.observations, evidence.terminated
        )
        return CategoricalBelief(posterior), log_densities == -np.inf

    def condition(
        self, prior: Floats, actions: Ints, observations: Floats, terminated: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """Update a batch. After impossible evidence, start again from the observation alone.

        Args:
            prior: (B, S), the beliefs before the step.
            actions: (B,) legal actions, with `START` where an episode begins.
            observations: (B, C).
            terminated: (B,), whether the step ended each episode. By default none ended.

        Returns:
            The (B, S) posteriors, and the (B,) log densities of the evidence in the readings' own
            units.
        """
        emissions, log_factors = self._emissions(actions, observations)
        posterior, evidence = self._condition(
            emissions,
            np.ascontiguousarray(prior, np.float64),
            np.array(actions, np.int64),
            np.arange(len(actions)),
            None if terminated is None else np.array(terminated, bool),
        )
        return posterior, to_logs(evidence) + log_factors

    def _emissions(self, actions: Ints, observations: Floats) -> tuple[Emissions, Floats]:
        """Return a table with a row for each of N observations, and its (N,) log factors."""
        likelihoods, log_factors = self.model.sensors.likelihoods(actions, observations)
        # No entry may exceed 1. Dividing by a power of two changes no digit of any belief.
        if (exponent := math.frexp(likelihoods.max(initial=0))[1]) > 0:
            likelihoods *= 2.0**-exponent
            log_factors += exponent * math.log(2)
        return Emissions(frozen(likelihoods), NO_ROWS, self._offsets), log_factors

    def _observed(self, actions: Ints, observations: Any) -> Observed:
        size = len(self.model.sensors.names)
        rows = np.atleast_1d(as_floats("observation", observations, size))
        if size == 1 and rows.ndim == actions.ndim:
            rows = rows[..., None]
        if not has_first_observation(actions, rows.shape[:-1]):
            unread = np.full((*rows.shape[:-2], 1, rows.shape[-1]), np.nan)
            rows = np.concatenate([unread, rows], axis=-2)
        inputs = prefixed(actions, START)
        emissions, log_factors = self._emissions(inputs.ravel(), rows.reshape(-1, rows.shape[-1]))
        codes = np.arange(inputs.size).reshape(inputs.shape)
        return Observed(emissions, codes, log_factors.reshape(inputs.shape).sum(axis=-1))

    def _impossible(self, action: int, observation: int) -> ImpossibleEvidenceError:
        return ImpossibleEvidenceError("This step is impossible evidence: its probability is 0.")

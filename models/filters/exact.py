"""The exact Bayes filter for a model with tables. `finite.py` has its algorithms."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..discrete import DiscreteModel, tables_of
from ..errors import ImpossibleEvidenceError
from ..numerics.arrays import Bools, Floats, Ints
from ..numerics.checks import require_count
from ..numerics.kernels import specialised
from ..simulator import SKIPPED, START, Simulator
from ..tabular.base import TabularModel
from .arguments import action_codes, impossible_evidence, observation_codes, one_per_belief
from .beliefs import CategoricalBelief
from .exact_kernels import new_memory, update_one
from .finite import FiniteFilter, Observed, has_first_observation, prefixed
from .interface import Evidence
from .tables import Emissions


class ExactFilter(FiniteFilter):
    """Follows a model that has tables. Its beliefs are arrays: (S,), or (B, S) for a batch.

    Actions and observations are numbers or names, and an observation of None is a skipped reading.
    Evidence of probability zero raises `ImpossibleEvidenceError`.

    No probability underflows to zero. One below 1e-301 is held as another number below 1e-301, from
    which later updates and `log_probabilities` recover it.

    The methods on whole episodes also take a batch of them, along leading axes.

    Args:
        model: a `DiscreteModel` that is small enough to tabulate.

    Attributes:
        model: its tables.
        n_states: the number of states, S.
    """

    def __init__(self, model: Simulator) -> None:
        self.model: TabularModel = tables_of(model)
        super().__init__(self.model)
        # Tables merge several sensors into one, so observations are read by the model as given.
        self._given_model = cast(DiscreteModel, model)
        self._emissions = Emissions.of(self.model)

    def __reduce__(self) -> tuple[type["ExactFilter"], tuple[Simulator]]:
        return type(self), (self._given_model,)

    def start(self, observation: Any = None, batch: int | None = None) -> Floats:
        """Return the belief at the start of an episode.

        Args:
            observation: the observation at reset, or one for each episode of a batch.
            batch: the number of episodes, if the observations do not show it.
        """
        observations = observation_codes(self._given_model, observation)
        shape = observations.shape if batch is None else (require_count("batch", batch),)
        unused = np.zeros((*shape, self.n_states))
        return self._update_or_raise(unused, np.array(START), observations, False)

    def update(
        self,
        belief: ArrayLike,
        action: Any = None,
        observation: Any = None,
        terminated: ArrayLike = False,
    ) -> Floats:
        """Return the belief after one step, as a new array.

        Args:
            belief: the belief before the step, or a batch of them.
            action: the action taken. It may be left out if the model has only one.
            observation: what was seen after it.
            terminated: whether the step ended the episode.
        """
        actions = action_codes(self.model, action)
        observations = observation_codes(self._given_model, observation)
        return self._update_or_raise(self._checked(belief), actions, observations, terminated)

    def update_batch(
        self, beliefs: CategoricalBelief, evidence: Evidence
    ) -> tuple[CategoricalBelief, Bools]:
        prior = np.ascontiguousarray(beliefs.probabilities, np.float64)
        posterior, likelihoods = self.condition(
            prior, evidence.actions, evidence.observations, evidence.terminated
        )
        return CategoricalBelief(posterior), likelihoods == 0

    def condition(
        self, prior: Floats, actions: Ints, observations: Ints, terminated: Bools | None = None
    ) -> tuple[Floats, Floats]:
        """Update a batch from contiguous arrays whose types and ranges the caller has checked.

        After impossible evidence, it starts again from the observation alone.

        Args:
            prior: (B, S) float64, the beliefs before the step.
            actions: (B,) int64, with `START` where an episode begins.
            observations: (B,) int64, with `SKIPPED` for a reading that was not taken.
            terminated: (B,), whether the step ended each episode. By default none ended.

        Returns:
            The (B, S) posteriors and the (B,) probabilities of the evidence. Take the logarithms
            of either with `underflow.to_logs`.
        """
        return self._condition(self._emissions, prior, actions, observations, terminated)

    @cached_property
    def condition_one(self) -> Callable[[Floats, int, int, bool, Floats], float]:
        """`condition` for one belief and plain numbers, in one thread at a time.

        Its last argument takes the posterior.
        """
        model = (self._transitions, self._emissions, new_memory(self.n_states))
        row = np.zeros(1)
        return partial(specialised(update_one, *model, row, 0, 0, False, row), *model)

    def _observed(self, actions: Ints, observations: Any) -> Observed:
        codes = np.atleast_1d(observation_codes(self._given_model, observations))
        if not has_first_observation(actions, codes.shape):
            codes = prefixed(codes, SKIPPED)
        return Observed(self._emissions, codes, 0.0)

    def _impossible(self, action: int, observation: int) -> ImpossibleEvidenceError:
        return impossible_evidence(self.model, action, observation)

    def _in_logs(self, emissions: Emissions) -> Emissions:
        return self._log_emissions

    @cached_property
    def _log_emissions(self) -> Emissions:
        return self._emissions.in_logs()

    def _update_or_raise(
        self, beliefs: Floats, actions: Ints, observations: Ints, terminated: ArrayLike
    ) -> Floats:
        shape = beliefs.shape[:-1]
        actions = one_per_belief("action", actions, shape)
        observations = one_per_belief("observation", observations, shape)
        ended = None if terminated is False else np.full(shape, terminated, bool).reshape(-1)
        flat = beliefs.reshape(-1, self.n_states)
        posterior, likelihoods = self.condition(flat, actions, observations, ended)
        if np.count_nonzero(likelihoods) < len(likelihoods):
            first = likelihoods.argmin()
            raise self._impossible(actions[first], observations[first])
        return posterior.reshape(beliefs.shape)

"""The exact Bayes filter, with smoothing and the Viterbi algorithm.

After action a and observation o, the belief b becomes

    b'(s') ∝ P(o | s', a) * sum over s of P(s' | s, a) b(s),

restricted to the states that agree with whether the episode ended. The normaliser is the
probability of that evidence, so the normalisers of an episode multiply to its likelihood.

These are the algorithms of a hidden Markov model whose tables depend on the action. See Rabiner
(1989), "A tutorial on hidden Markov models and selected applications in speech recognition". Ours
differ in that transitions are sparse, and no probability underflows (see `underflow.py`).

Shapes use S for the states, B for the episodes of a batch and T for an episode's actions.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..discrete import DiscreteModel, tables_of
from ..errors import ImpossibleEvidenceError
from ..numerics.arrays import Array, Bools, Floats, Ints, frozen
from ..numerics.checks import require_count
from ..numerics.kernels import specialised
from ..numerics.probabilities import normalised
from ..numerics.threads import in_threads
from ..simulator import SKIPPED, START, Simulator
from ..tabular.base import TabularModel
from . import episode_kernels
from . import exact_kernels as kernels
from .arguments import action_codes, impossible_evidence, observation_codes, one_per_belief
from .beliefs import CategoricalBelief
from .interface import Evidence, Filter
from .underflow import to_logs

_MIN_CELLS_FOR_THREADS = 50_000
"""Episodes with fewer steps times states are too short to share between threads. Not tuned."""


class ExactFilter(Filter):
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

    thread_safe = True

    def __init__(self, model: Simulator) -> None:
        self.model: TabularModel = tables_of(model)
        self.n_states = self.model.n_states
        # Tables merge several sensors into one, so observations are read by the model as given.
        self._given_model = cast(DiscreteModel, model)
        self._tables = (self.model.dynamics, self.model.start)
        codes = np.zeros(1, np.int64)
        example = (frozen(np.zeros((1, 1))), codes, codes, codes > 0, np.zeros((1, 1)), np.zeros(1))
        self._update_all = specialised(kernels.update_all, *self._tables, *example)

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

    def predict(self, belief: ArrayLike, action: Any) -> Floats:
        """Return the distribution of the next state before any evidence, terminal states included.

        Args:
            belief: the belief before the step, or a batch of them.
            action: the action taken.
        """
        beliefs = self._checked(belief)
        actions = one_per_belief("action", action_codes(self.model, action), beliefs.shape[:-1])
        flat = beliefs.reshape(-1, self.n_states)
        return kernels.predict_all(*self._tables, flat, actions).reshape(beliefs.shape)

    def beliefs(self, actions: Any, observations: Any, terminated: ArrayLike = False) -> Floats:
        """Return the (T + 1, S) belief at each step, given the evidence up to that step.

        Args:
            actions: the episode's T actions.
            observations: T + 1 of them, the first being the one at reset; or T without that one.
            terminated: whether the last step ended the episode.
        """
        return self._map_episodes(
            lambda *episode: self._forward(*episode)[0], actions, observations, terminated
        )

    def smooth(self, actions: Any, observations: Any, terminated: ArrayLike = False) -> Floats:
        """Return the (T + 1, S) belief at each step, given the whole episode.

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        return self._map_episodes(self._smooth, actions, observations, terminated)

    def most_likely_path(
        self, actions: Any, observations: Any, terminated: ArrayLike = False
    ) -> Ints:
        """Return the (T + 1,) jointly most probable states, by the Viterbi algorithm.

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        return self._map_episodes(self._viterbi, actions, observations, terminated)

    def log_likelihood(
        self, actions: Any, observations: Any, terminated: ArrayLike = False
    ) -> Floats:
        """Return log P(the observations, and the episode lasting as it did | the actions).

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        return self._map_episodes(
            lambda *episode: to_logs(self._forward(*episode)[1]).sum(),
            actions,
            observations,
            terminated,
        )

    def log_probabilities(self, belief: ArrayLike) -> Floats:
        """Return the logarithms of a belief's probabilities, even of those too small for a float.

        Args:
            belief: (..., S), as any method of this filter returns it.

        Returns:
            An array of the same shape, with minus infinity for the states that are impossible.
        """
        return to_logs(self._checked(belief))

    def initial_beliefs(self, count: int) -> CategoricalBelief:
        return CategoricalBelief(np.zeros((count, self.n_states)))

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
        count = len(actions)
        if prior.shape != (count, self.n_states) or len(observations) != count:
            raise ValueError(
                f"Beliefs of shape {prior.shape} do not fit {len(observations)} observations of a "
                f"model with {self.n_states} states."
            )
        if terminated is None:
            terminated = np.zeros(count, bool)
        posterior = np.empty(prior.shape)
        likelihoods = np.empty(count)
        self._update_all(
            *self._tables, prior, actions, observations, terminated, posterior, likelihoods
        )
        return posterior, likelihoods

    @cached_property
    def condition_one(self) -> Callable[[Floats, int, int, bool, Floats], float]:
        """`condition` for one belief and plain numbers. Its last argument takes the posterior."""
        row = np.zeros(1)
        machine_code = specialised(kernels.update, *self._tables, row, 0, 0, False, row)
        return partial(machine_code, *self._tables)

    def _update_or_raise(
        self, beliefs: Floats, actions: Ints, observations: Ints, terminated: ArrayLike
    ) -> Floats:
        shape = beliefs.shape[:-1]
        actions = one_per_belief("action", actions, shape)
        observations = one_per_belief("observation", observations, shape)
        ended = np.full(shape, terminated, bool).reshape(-1)
        flat = beliefs.reshape(-1, self.n_states)
        posterior, likelihoods = self.condition(flat, actions, observations, ended)
        if np.count_nonzero(likelihoods) < len(likelihoods):
            first = likelihoods.argmin()
            raise impossible_evidence(self.model, actions[first], observations[first])
        return posterior.reshape(beliefs.shape)

    def _checked(self, belief: ArrayLike) -> Floats:
        beliefs = np.array(belief, np.float64, order="C")
        if beliefs.shape[-1:] != (self.n_states,):
            raise ValueError(
                f"A belief has one number for each of {self.n_states} states; "
                f"got shape {beliefs.shape}."
            )
        if kernels.are_normalised(beliefs.reshape(-1, self.n_states)):
            return beliefs  # The general check takes longer than a whole update.
        return normalised("A belief", beliefs)

    def _forward(self, actions: Ints, observations: Ints, ended: bool) -> tuple[Floats, Floats]:
        """Return one episode's (T + 1, S) beliefs, and the probability of each step's evidence."""
        filtered = np.empty((len(actions), self.n_states))
        likelihoods = np.empty(len(actions))
        episode_kernels.forward(*self._tables, actions, observations, ended, filtered, likelihoods)
        if not likelihoods.all():
            step = int(likelihoods.argmin())
            cause = impossible_evidence(self.model, actions[step], observations[step])
            raise ImpossibleEvidenceError(f"Step {step}: {cause}")
        return filtered, likelihoods

    def _smooth(self, actions: Ints, observations: Ints, ended: bool) -> Floats:
        beliefs, likelihoods = self._forward(actions, observations, ended)
        workspace = np.empty((3, self.n_states))
        episode_kernels.smooth(
            *self._tables, actions, observations, ended, beliefs, likelihoods, workspace
        )
        return beliefs

    def _viterbi(self, actions: Ints, observations: Ints, ended: bool) -> Ints:
        path, log_probability = episode_kernels.viterbi(
            *self._tables, self._log_transitions, actions, observations, ended
        )
        if log_probability == -np.inf:
            self._forward(actions, observations, ended)  # This raises, and names the step.
        return path

    @cached_property
    def _log_transitions(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.model.transition_table.data))

    def _map_episodes(
        self,
        method: Callable[[Ints, Ints, bool], Any],
        given_actions: Any,
        given_observations: Any,
        terminated: ArrayLike,
    ) -> Array:
        """Apply a method to one episode, or to each of a batch. Its actions begin with `START`."""
        actions = _prefixed(np.atleast_1d(action_codes(self.model, given_actions)), START)
        observations = np.atleast_1d(observation_codes(self._given_model, given_observations))
        if (*observations.shape[:-1], observations.shape[-1] + 1) == actions.shape:
            observations = _prefixed(observations, SKIPPED)
        if observations.shape != actions.shape:
            raise ValueError(
                "An episode has as many observations as actions, or one more; got actions of "
                f"shape {actions[..., 1:].shape} and observations of shape {observations.shape}."
            )
        batch = actions.shape[:-1]
        ended = np.full(batch, terminated, bool)
        if not (episodes := list(np.ndindex(batch))):
            raise ValueError("The batch holds no episode.")

        def result_of(episode: tuple[int, ...]) -> Any:
            return method(actions[episode], observations[episode], bool(ended[episode]))

        first = result_of(episodes[0])
        if not batch:
            return cast(Array, first)
        # This is filled in place, since a list of results would hold them all a second time.
        results = np.empty(batch + np.shape(first), np.result_type(first))
        results[episodes[0]] = first

        def fill(episode: tuple[int, ...]) -> None:
            results[episode] = result_of(episode)

        threads = None if actions.shape[-1] * self.n_states > _MIN_CELLS_FOR_THREADS else 1
        list(in_threads(fill, episodes[1:], threads))
        return results


def _prefixed(codes: Ints, first: int) -> Ints:
    return np.concatenate([np.full((*codes.shape[:-1], 1), first), codes], axis=-1)

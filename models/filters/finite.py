"""The exact Bayes filter for numbered states, with smoothing and the Viterbi algorithm.

After action a and observation o, the belief b becomes

    b'(s') ∝ P(o | s', a) * sum over s of P(s' | s, a) b(s),

restricted to the states that agree with whether the episode ended. The normaliser is the
probability of that evidence, so the normalisers of an episode multiply to its likelihood.

These are the algorithms of a hidden Markov model whose tables depend on the action. See Rabiner
(1989), "A tutorial on hidden Markov models and selected applications in speech recognition". Ours
differ in that transitions may be sparse, and no probability underflows (see `underflow.py`).

They see an observation only through its likelihood in each state. `exact.py` takes that from a
table, and `gaussian_pomdp.py` from the density of real readings.

Shapes use S for the states, B for the beliefs of a batch, E for episodes and T for their actions.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import ImpossibleEvidenceError
from ..numerics.arrays import Bools, Floats, Ints, frozen
from ..numerics.kernels import specialised
from ..numerics.probabilities import normalised
from ..numerics.threads import in_threads
from ..simulator import START
from ..tabular.base import TabularModel
from .arguments import action_codes, one_per_belief
from .beliefs import CategoricalBelief
from .exact_kernels import are_normalised, new_memory, predict_all, update_all
from .forward_backward import POSSIBLE, backward, forward
from .interface import Filter
from .tables import NO_ROWS, Emissions, Transitions, dense_blocks
from .underflow import to_logs
from .viterbi import viterbi

_CELLS_PER_JOB = 200_000
"""A thread takes episodes with about this many steps times states at a time. Not tuned."""


class Observed(NamedTuple):
    """The observations of some episodes, as the kernels take them.

    Attributes:
        emissions: the table of likelihoods.
        codes: (..., T + 1), each observation's row in that table, or `SKIPPED`.
        log_factors: (...), for each episode the log of what its likelihoods were divided by.
    """

    emissions: Emissions
    codes: Ints
    log_factors: Floats | float


_Episodes = tuple[Ints, Ints, Bools]
"""(E, T) actions, (E, T + 1) codes of observations, and whether each episode ended."""


def _select(episodes: _Episodes, rows: slice) -> _Episodes:
    actions, codes, ended = episodes
    return actions[rows], codes[rows], ended[rows]


class FiniteFilter(Filter):
    """What the exact filters share. A subclass says how likely its observations are.

    Args:
        process: the model whose start, transitions and endings the state follows.
    """

    thread_safe = True

    def __init__(self, process: TabularModel) -> None:
        self.n_states = process.n_states
        self._process = process
        self._transitions = Transitions.of(process)

    def predict(self, belief: ArrayLike, action: Any) -> Floats:
        """Return the distribution of the next state before any evidence, terminal states included.

        Args:
            belief: the belief before the step, or a batch of them.
            action: the action taken.
        """
        beliefs = self._checked(belief)
        actions = one_per_belief("action", action_codes(self._process, action), beliefs.shape[:-1])
        flat = beliefs.reshape(-1, self.n_states)
        predict_all(self._transitions, new_memory(self.n_states), flat, actions, flat)
        return beliefs

    def beliefs(self, actions: Any, observations: Any, terminated: ArrayLike = False) -> Floats:
        """Return the (T + 1, S) belief at each step, given the evidence up to that step.

        Args:
            actions: the episode's T actions.
            observations: T + 1 of them, the first being the one at reset; or T without that one.
            terminated: whether the last step ended the episode.
        """
        return self._passes(*self._read(actions, observations, terminated), self.n_states)[0]

    def smooth(self, actions: Any, observations: Any, terminated: ArrayLike = False) -> Floats:
        """Return the (T + 1, S) belief at each step, given the whole episode.

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        observed, episodes = self._read(actions, observations, terminated)
        return self._passes(observed, episodes, self.n_states, smoothing=True)[0]

    def log_likelihood(
        self, actions: Any, observations: Any, terminated: ArrayLike = False
    ) -> Floats:
        """Return log P(the observations, and the episode lasting as it did | the actions).

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        observed, episodes = self._read(actions, observations, terminated)
        return self._passes(observed, episodes, kept_states=0)[1][()] + observed.log_factors

    def most_likely_path(
        self, actions: Any, observations: Any, terminated: ArrayLike = False
    ) -> Ints:
        """Return the (T + 1,) jointly most probable states, by the Viterbi algorithm.

        Args:
            actions, observations, terminated: the episode, as for `beliefs`.
        """
        observed, episodes = self._read(actions, observations, terminated)
        model = (self._log_transitions, self._in_logs(observed.emissions))
        count, steps = episodes[1].shape
        paths = np.empty((count, steps), np.int64)

        def decode(rows: slice) -> None:
            predecessors = np.empty((steps, self.n_states), np.int32)
            given = (*model, new_memory(self.n_states), *_select(episodes, rows))
            if not viterbi(*given, predecessors, paths[rows]):
                self._passes(observed, episodes, kept_states=0)  # This raises, and names the step.

        self._in_jobs(decode, count, steps)
        return paths.reshape(observed.codes.shape)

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

    @abstractmethod
    def _observed(self, actions: Ints, observations: Any) -> Observed:
        """Read the `observations` that a user gave with (..., T) `actions`."""

    @abstractmethod
    def _impossible(self, action: int, observation: int) -> ImpossibleEvidenceError:
        """Return the error for a step with this action and this code of an observation."""

    def _in_logs(self, emissions: Emissions) -> Emissions:
        return emissions.in_logs()

    def _condition(
        self, emissions: Emissions, prior: Floats, actions: Ints, codes: Ints, ended: Bools | None
    ) -> tuple[Floats, Floats]:
        """Call `update_all`, and return the posteriors and the probabilities of the evidence."""
        count = len(actions)
        if prior.shape != (count, self.n_states) or len(codes) != count:
            raise ValueError(
                f"Beliefs of shape {prior.shape} do not fit {len(codes)} observations of a "
                f"model with {self.n_states} states."
            )
        if ended is None:
            ended = np.zeros(count, bool)
        results = np.empty(prior.shape), np.empty(count)
        memory = new_memory(self.n_states)
        self._update_all(
            self._transitions, emissions, memory, prior, actions, codes, ended, *results
        )
        return results

    @cached_property
    def _update_all(self) -> Callable[..., None]:
        codes, row, rows = np.zeros(1, np.int64), np.zeros(1), np.zeros((1, 1))
        emissions = Emissions(frozen(rows.view()), NO_ROWS, frozen(codes.view()))
        step = (emissions.dense, codes, codes, codes > 0, rows, row)
        return specialised(update_all, self._transitions, emissions, row, *step)

    @cached_property
    def _log_transitions(self) -> Transitions:
        return self._transitions.in_logs(self._process.transition_table)

    @cached_property
    def _transposed(self) -> Floats:
        table = self._process.transition_table
        return dense_blocks(table, table.data, transposed=True)

    def _checked(self, belief: ArrayLike) -> Floats:
        """Return a new array with a user's belief, or batch of them."""
        beliefs = np.array(belief, np.float64, order="C")
        if beliefs.shape[-1:] != (self.n_states,):
            raise ValueError(
                f"A belief has one number for each of {self.n_states} states; "
                f"got shape {beliefs.shape}."
            )
        if are_normalised(beliefs.reshape(-1, self.n_states)):
            return beliefs  # The general check takes longer than a whole update.
        return normalised("A belief", beliefs)

    def _read(
        self, given_actions: Any, observations: Any, terminated: ArrayLike
    ) -> tuple[Observed, _Episodes]:
        """Read a user's episode, or batch of them."""
        actions = np.atleast_1d(action_codes(self._process, given_actions))
        observed = self._observed(actions, observations)
        ended = np.empty(actions.shape[:-1], bool)
        ended[...] = terminated
        if not ended.size:
            raise ValueError("The batch holds no episode.")
        count, length = ended.size, actions.shape[-1]
        codes = observed.codes.reshape(count, length + 1)
        return observed, (actions.reshape(count, length), codes, ended.reshape(count))

    def _passes(
        self, observed: Observed, episodes: _Episodes, kept_states: int, smoothing: bool = False
    ) -> tuple[Floats, Floats]:
        """Run the forward pass, and then the backward one if it is asked for.

        Args:
            observed, episodes: what `_read` returned.
            kept_states: S, or 0 if the beliefs are not needed.
            smoothing: whether to run the backward pass.

        Returns:
            The beliefs, and the log-likelihoods without their factors, in the user's batch shape.
        """
        count, steps = episodes[1].shape
        beliefs, log_likelihoods = np.empty((count, steps, kept_states)), np.empty(count)
        model = (self._transitions, observed.emissions)

        def run(rows: slice) -> None:
            actions, codes, ended = _select(episodes, rows)
            given = (*model, new_memory(self.n_states), actions, codes, ended)
            evidence = np.empty(codes.shape)
            first = forward(*given, beliefs[rows], evidence, log_likelihoods[rows])
            if first != POSSIBLE:
                row, step = divmod(first, steps)
                action = actions[row, step - 1] if step else START
                cause = self._impossible(action, codes[row, step])
                raise ImpossibleEvidenceError(f"Step {step}: {cause}")
            if smoothing:
                more_memory = new_memory(self.n_states)
                backward(*given, beliefs[rows], evidence, self._transposed, more_memory)

        self._in_jobs(run, count, steps)
        shape = observed.codes.shape
        return beliefs.reshape(*shape, kept_states), log_likelihoods.reshape(shape[:-1])

    def _in_jobs(self, function: Callable[[slice], None], count: int, steps: int) -> None:
        """Call a function on slices that cover `count` episodes of so many `steps`, in threads."""
        size = _CELLS_PER_JOB // (steps * self.n_states) + 1
        if size >= count:
            function(slice(None))
        else:
            list(in_threads(function, [slice(i, i + size) for i in range(0, count, size)]))


def has_first_observation(actions: Ints, shape: tuple[int, ...]) -> bool:
    """Return whether observations of a `shape` begin at reset, given (..., T) `actions`."""
    if shape == (*actions.shape[:-1], actions.shape[-1] + 1):
        return True
    if shape != actions.shape:
        raise ValueError(
            "An episode has as many observations as actions, or one more; got actions of "
            f"shape {actions.shape} and observations of shape {shape}."
        )
    return False


def prefixed(codes: Ints, first: int) -> Ints:
    """Return (..., T) `codes` with `first` before each row."""
    return np.concatenate([np.full((*codes.shape[:-1], 1), first), codes], axis=-1)

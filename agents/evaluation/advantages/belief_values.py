"""The solver's values in a POMDP, at the exact belief that the model's observations give."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ....models.filters.exact import ExactFilter
from ....models.numerics.arrays import Floats, Ints
from ....models.simulator import SKIPPED, START
from ....models.solvers.mdp.process import reward_scale
from ....models.solvers.pomdp.policy import POMDPPolicy
from ....models.tabular.pomdp import POMDP
from ..decision_log import LoggedDecisions
from .alpha_vectors import AlphaVectors
from .values import ValuedDecisions, ValueFunction

_LEAST_PROBABILITY = 1e-100
"""A smaller one is dropped, because arithmetic on numbers near underflow is very slow."""

# These constants choose which vectors are kept. They affect the variance, but never the mean.
_WORK_OF_A_MAXIMUM = 24
"""Finding the best of a belief's products costs about this many multiplications for each."""
_MIN_VECTORS = 16
"""So many vectors are allowed however large the model is."""
_NEGLIGIBLE_LOSS = 1e-5
"""Vectors that would add under this share of the rewards' size to the mean value are dropped."""
_SAMPLED_EPISODES = 64
_SAMPLED_STEPS = 32
"""The beliefs at which vectors are compared come from so many episodes, of so many steps."""
_EXPLORATION = 0.2
"""In those episodes, this share of the actions is random, since the agent need not be optimal."""


class _Sensor(NamedTuple):
    """The observations that can follow some actions.

    Attributes:
        actions: those actions, or `START` alone.
        observations: (O,), the observations' codes.
        likelihoods: (O, S), the probability of each observation in each state. It is 0 in a
            terminal state, after which nothing has any value.
    """

    actions: list[int]
    observations: Ints
    likelihoods: Floats


class _Memory(NamedTuple):
    """What is kept of B episodes from one step to the next.

    Attributes:
        episodes, beliefs, actions: (B,), (B, S) and (B,).
        next_vectors: for `TrueStateValues`, (B, O): the vector to use after each observation.
    """

    episodes: Ints
    beliefs: Floats
    actions: Ints
    next_vectors: Ints | None = None


class BeliefValues(ValueFunction):
    """The value of a belief is its product with the best of the solver's alpha vectors.

    The solver may have thousands of vectors, most of which add almost nothing, and a look ahead
    tries each after every observation. So only as many are kept as the work allows.

    Args:
        model, discount, horizon: as for `ValueFunction`.
        policy: the solver's policy.
        work: about how many multiplications may be spent on one decision.
    """

    def __init__(
        self, model: POMDP, discount: float, horizon: int, policy: POMDPPolicy, work: float
    ) -> None:
        super().__init__(model, discount, horizon)
        self._filter = ExactFilter(model)
        self._sensors = _sensors_of(model)
        self._vectors = AlphaVectors.of_each_step(policy)
        self.knows_time_limit = len(self._vectors) == horizon
        first_beliefs = self._sensors[-1].likelihoods * model.start
        first_vectors = self._vectors[0]
        self.start_value = float(
            first_vectors.values(first_vectors.best(first_beliefs), first_beliefs).sum()
        )
        sampled = list(self._sample_beliefs())
        if not isinstance(first_vectors.gains, csr_array):
            self._drop_vectors(np.concatenate(sampled), first_beliefs, work)
        costs = [self._all_costs(step, sampled[step]) for step in _spread_over(len(sampled))]
        self.cost_range = float(np.min(costs)), float(np.max(costs))

    def _vectors_at(self, step: int) -> AlphaVectors:
        return self._vectors[min(step, len(self._vectors) - 1)]

    def _sample_beliefs(self) -> Iterator[Floats]:
        """Yield the (B, S) beliefs at each step of an agent that mostly follows the solver."""
        rng = np.random.default_rng(0)
        count = _SAMPLED_EPISODES
        beliefs = np.zeros((count, self.model.n_states))
        actions = np.full(count, START)
        # Stationary values misprice the last step, unless it is the only one.
        for step in range(min(_SAMPLED_STEPS, max(self.horizon - 1, 1))):
            predictions = self._predict(beliefs, actions)
            if not (going_on := predictions.sum(axis=1)).any():
                return
            # An episode that ends is replaced by a copy of one that goes on.
            copies = rng.choice(count, count, p=going_on / going_on.sum())
            rows = np.where(rng.random(count) < going_on, np.arange(count), copies)
            beliefs, actions, predictions = beliefs[rows], actions[rows], predictions[rows]
            observations = np.zeros(count, np.int64)
            for sensor in self._sensors:
                rows = np.isin(actions, sensor.actions)
                cumulative = (predictions[rows] @ sensor.likelihoods.T).cumsum(axis=1)
                draws = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
                observations[rows] = sensor.observations[(cumulative < draws).sum(axis=1)]
            yield (beliefs := self._update(beliefs, actions, observations))
            vectors = self._vectors_at(step)
            at_random = rng.integers(self.model.n_actions, size=count)
            best = vectors.actions[vectors.best(beliefs)]
            actions = np.where(rng.random(count) < _EXPLORATION, at_random, best)

    def _drop_vectors(self, beliefs: Floats, first_beliefs: Floats, work: float) -> None:
        """Keep at each step only the vectors that matter most.

        Args:
            beliefs: (B, S), typical beliefs.
            first_beliefs: those that an episode may begin with. They keep their best vectors, so
                that the start value stays the solver's.
            work: as for the class.
        """
        sensors = self._sensors[:-1]
        observations = sum(len(each.observations) * len(each.actions) for each in sensors)
        per_vector = (
            observations / self.model.n_actions * (self.model.n_states + _WORK_OF_A_MAXIMUM)
        )
        most = max(int(work / per_vector), _MIN_VECTORS)
        tolerance = _NEGLIGIBLE_LOSS * reward_scale(self.model.rewards)
        richest = max(self._vectors, key=lambda vectors: len(vectors.actions))
        witnesses = richest.witnesses(beliefs, most, tolerance)
        for step, each in enumerate(self._vectors):
            if len(each.actions) > most:
                kept = witnesses if step else np.concatenate([witnesses, first_beliefs])
                self._vectors[step] = each.best_at(kept)

    def _all_costs(self, step: int, beliefs: Floats) -> Floats:
        """The (A, B) costs of every action at each of the (B, S) beliefs, at this step."""
        vectors = self._vectors_at(step)
        values = vectors.values(vectors.best(beliefs), beliefs)
        actions = (np.full(len(beliefs), action) for action in range(self.model.n_actions))
        return np.array([values - self._action_values(step, beliefs, each)[1] for each in actions])

    def _update(self, beliefs: Floats, actions: Ints, observations: Ints) -> Floats:
        """The (B, S) beliefs after a step that did not end the episodes."""
        return self._filter.condition(beliefs, actions, observations)[0]

    def _predict(self, beliefs: Floats, actions: Ints) -> Floats:
        """The (B, S) probabilities that the episodes go on, in each next state."""
        skipped = np.full(len(actions), SKIPPED)
        predictions, going_on = self._filter.condition(beliefs, actions, skipped)
        predictions *= going_on[:, None]
        predictions[predictions < _LEAST_PROBABILITY] = 0
        return predictions

    def _action_values(self, step: int, beliefs: Floats, actions: Ints) -> tuple[Floats, Floats]:
        """The (B,) expected rewards of taking the actions at the beliefs, and their values Q."""
        rewards = np.einsum("bs,bs->b", beliefs, self.model.rewards.T[actions])
        later = np.zeros(len(actions))
        if step + 1 < self.horizon:
            vectors = self._vectors_at(step + 1)
            predictions = self._predict(beliefs, actions)
            for sensor in self._sensors[:-1]:
                if (rows := np.isin(actions, sensor.actions, kind="sort")).any():
                    later[rows] = vectors.expected_values(predictions[rows], sensor.likelihoods)
        return rewards, rewards + self.discount * later

    def _beliefs_at(self, decisions: LoggedDecisions, memory: _Memory) -> Floats:
        """The (B, S) exact beliefs at these decisions."""
        count = len(decisions.episodes)
        if decisions.steps[0] == 0:
            before, actions = np.zeros((count, self.model.n_states)), np.full(count, START)
        else:
            rows = np.searchsorted(memory.episodes, decisions.episodes)
            before, actions = memory.beliefs[rows], memory.actions[rows]
        beliefs = self._update(before, actions, decisions.observations)
        beliefs[beliefs < _LEAST_PROBABILITY] = 0
        return beliefs

    def value_step(
        self, decisions: LoggedDecisions, memory: _Memory
    ) -> tuple[ValuedDecisions, _Memory]:
        step, actions = int(decisions.steps[0]), decisions.actions
        beliefs = self._beliefs_at(decisions, memory)
        vectors = self._vectors_at(step)
        best = vectors.best(beliefs)
        valued = ValuedDecisions(
            vectors.values(best, beliefs),
            *self._action_values(step, beliefs, actions),
            vectors.actions[best],
            *_likeliest(beliefs),
        )
        return valued, _Memory(decisions.episodes, beliefs, actions)


class TrueStateValues(BeliefValues):
    """Values for an agent that may know more of the state than the model's observations tell.

    Its actions may then be evidence about the state, and expectations under the exact belief would
    be biased. So the belief only chooses the alpha vector, which is read at the true state, and
    expectations are taken from that state. This is right for any agent, but removes less variance.
    """

    def value_step(
        self, decisions: LoggedDecisions, memory: _Memory
    ) -> tuple[ValuedDecisions, _Memory]:
        step, states, actions = int(decisions.steps[0]), decisions.states, decisions.actions
        beliefs = self._beliefs_at(decisions, memory)
        vectors = self._vectors_at(step)
        if step and memory.next_vectors is not None:
            # Choosing again might break a tie the other way, and tied vectors differ by state.
            rows = np.searchsorted(memory.episodes, decisions.episodes)
            best = memory.next_vectors[rows, decisions.observations]
        else:
            best = vectors.best(beliefs)
        certainties = np.zeros_like(beliefs)
        certainties[np.arange(len(states)), states] = 1

        later = np.zeros(len(states))
        next_vectors = np.zeros((len(states), self.model.n_symbols), np.int64)
        after = self._vectors_at(step + 1)
        believed, actual = (self._predict(each, actions) for each in (beliefs, certainties))
        for sensor in self._sensors[:-1] if step + 1 < self.horizon else ():
            rows = np.flatnonzero(np.isin(actions, sensor.actions))
            for code, likelihood in zip(sensor.observations, sensor.likelihoods, strict=True):
                next_vectors[rows, code] = chosen = after.best(believed[rows] * likelihood)
                later[rows] += after.values(chosen, actual[rows] * likelihood)

        rewards = self.model.rewards[states, actions]
        valued = ValuedDecisions(
            vectors.values(best, certainties),
            rewards,
            rewards + self.discount * later,
            vectors.actions[best],
            *_likeliest(beliefs),
        )
        return valued, _Memory(decisions.episodes, beliefs, actions, next_vectors)


def _spread_over(steps: int) -> list[int]:
    """A few of so many steps, with more of the early ones: 0, 1, 3, 7 and so on."""
    return [2**power - 1 for power in range(steps.bit_length())]


def _likeliest(beliefs: Floats) -> tuple[Ints, Floats]:
    """The likeliest state of each of the (B, S) beliefs, and its probability."""
    states = beliefs.argmax(axis=1)
    return states, beliefs[np.arange(len(states)), states]


def _sensors_of(model: POMDP) -> list[_Sensor]:
    """The model's distinct sensors. The last is the one at reset."""
    actions_by_table: dict[int, list[int]] = {}
    for action, table in enumerate(model.observations):
        actions_by_table.setdefault(id(table), []).append(action)

    def sensor(actions: list[int], table: csr_array) -> _Sensor:
        observations = np.unique(table.indices).astype(np.int64)
        likelihoods = table[:, observations].T.toarray(order="C") * ~model.terminal
        return _Sensor(actions, observations, likelihoods)

    sensors = [sensor(each, model.observations[each[0]]) for each in actions_by_table.values()]
    if model.first_observation is not None:
        return [*sensors, sensor([START], model.first_observation)]
    start_symbol = np.array([model.n_observations])
    return [*sensors, _Sensor([START], start_symbol, np.ones((1, model.n_states)))]

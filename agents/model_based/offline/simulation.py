"""A policy's steps in its own model, from the model's start or from the beliefs of a log."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from ....models.filters.interface import Belief
from ....models.filters.kalman.filter import GaussianBelief
from ....models.learning.family import Model
from ....models.numerics.arrays import Array, Bools, Floats, Ints
from ....models.simulator import START, Step
from ...belief_agent import BeliefAgent, BeliefAgentState
from .replay import NO_NEXT_ROW, BeliefSteps, Replay, actions_of, random_keys, times_of
from .safe_planner import SafePlanner
from .support import Support

_MIN_SIMULATED_EPISODES = 8
"""So many whole episodes are played, however long they are. A round number."""
_MAX_STATE = 1e6
"""An episode is abandoned if a learned continuous state, whose usual size is 1, passes this."""


class Rollouts(NamedTuple):
    """Simulated episodes, in N rows with n steps between them.

    Attributes:
        points: (N, ...): the belief in each row, as the support locates it.
        steps: the steps.
        episodes, times: (n,) each: a step's episode, and how many steps came before it there.
        observations: (n, K), or (n, 1) if they are numbered: what had just been seen when its
            action was chosen.
    """

    points: Array
    steps: BeliefSteps
    episodes: Ints
    times: Ints
    observations: Array

    def returns(self, discount: float) -> Floats:
        """Return the return of each episode, at this `discount`."""
        return np.bincount(self.episodes, self.steps.rewards * discount**self.times).astype(float)

    @classmethod
    def joined(cls, parts: list["Rollouts"]) -> "Rollouts":
        """Return all the `parts` as one, whose rows and episodes follow each other in order."""
        n_rows = n_episodes = 0
        moved: list[tuple[Array, ...]] = []
        for points, (rows, actions, rewards, next_rows), episodes, times, observations in parts:
            next_rows = np.where(next_rows == NO_NEXT_ROW, NO_NEXT_ROW, next_rows + n_rows)
            steps = rows + n_rows, actions, rewards, next_rows
            moved.append((points, *steps, episodes + n_episodes, times, observations))
            n_rows += len(points)
            n_episodes += episodes.max() + 1
        return cls._of_columns(moved)

    @classmethod
    def _of_columns(cls, pieces: list[tuple[Array, ...]]) -> "Rollouts":
        """Concatenate `pieces`, which hold the fields in order, with `steps` spread out."""
        points, *steps, episodes, times, shown = map(np.concatenate, zip(*pieces, strict=True))
        return cls(points, BeliefSteps(*steps), episodes, times, shown)


class Simulation(NamedTuple):
    """A policy in a model.

    Attributes:
        model: the model, with its rewards as they were estimated. Whole episodes can also be played
            in another model than the agent's, if it shows the same observations.
        agent: the policy.
        support: locates its beliefs.
        rng: the source of every draw.
    """

    model: Model
    agent: BeliefAgent
    support: Support
    rng: Generator

    def from_the_start(self, length: int, n_steps: int) -> Rollouts:
        """Play whole episodes.

        Args:
            length: the most steps in one.
            n_steps: about how many steps to take in all.

        Returns:
            The episodes.
        """
        parts: list[Rollouts] = []
        n_episodes = n_taken = 0
        while n_taken < n_steps / 2 or n_episodes < _MIN_SIMULATED_EPISODES:
            mean_length = n_taken / n_episodes if n_episodes else length
            count = max(
                int((n_steps - n_taken) / mean_length), _MIN_SIMULATED_EPISODES - n_episodes, 1
            )
            count = min(count, self.agent.batch_limit)
            hidden, observations = self.model.sample_start(count, self.rng)
            state = self.agent.initial_state(random_keys(count, self.rng))
            parts.append(self._play(hidden, observations, state, np.ones(count, bool), length))
            n_episodes += count
            n_taken += len(parts[-1].times)
        return Rollouts.joined(parts)

    def from_the_log(self, replay: Replay, rows: Ints, length: int) -> Rollouts:
        """Take over from the log in some `rows` of its `replay`, for at most `length` steps."""
        parts = [
            self._play(drawn_states(replay.beliefs[batch], self.rng), *situation, length)
            for batch, situation in self._resumed(replay, rows)
        ]
        return Rollouts.joined(parts)

    def advice(self, replay: Replay, rows: Ints) -> Array:
        """Return the policy's action in some `rows` of a `replay`, after the logged history."""
        return np.concatenate(
            [self.agent.act_on_codes(*situation)[0] for _, situation in self._resumed(replay, rows)]
        )

    def _resumed(
        self, replay: Replay, rows: Ints
    ) -> Iterator[tuple[Ints, tuple[Array, BeliefAgentState, Bools]]]:
        """Yield batches of the `rows`, each with what the agent must be given to act there."""
        episodes = replay.episodes
        times = times_of(episodes)
        planner = self.agent.planner
        memory = np.full(len(rows), None)
        if isinstance(planner, SafePlanner):
            memory = planner.memories(replay, rows - 1)
        for first in range(0, len(rows), self.agent.batch_limit):
            span = slice(first, first + self.agent.batch_limit)
            batch = rows[span]
            state = self.agent.initial_state(random_keys(len(batch), self.rng))._replace(
                steps=times[batch] - 1,
                actions=actions_of(episodes)[batch],
                memory=memory[span],
                beliefs=replay.beliefs[batch - 1],
            )
            yield batch, (replay.observations[batch], state, episodes.actions[batch] == START)

    def _play(
        self,
        hidden: Array,
        observations: Array,
        state: BeliefAgentState,
        starts: Bools,
        length: int,
    ) -> Rollouts:
        """Play a batch of episodes.

        Args:
            hidden: the model's states.
            observations, state, starts: what the agent is given for its first action.
            length: the most steps.
        """
        episodes = np.arange(len(starts))
        pieces: list[tuple[Array, ...]] = []
        n_rows = 0
        for time in range(length + 1):
            actions, state = self.agent.act_on_codes(observations, state, starts)
            points = self.support.locate(cast(Model, self.agent.model), state.beliefs)
            if time == length:  # This row only shows where the last steps led.
                pieces.append((points, *(each[:0] for each in pieces[-1][1:])))
                break
            step = stepped(self.model, hidden, actions, self.rng)
            goes_on = ~step.terminated
            if step.states.dtype.kind == "f":
                goes_on &= (np.abs(step.states) < _MAX_STATE).all(axis=1)
            rows = n_rows + np.arange(len(episodes))
            n_rows += len(episodes)
            next_rows = np.where(goes_on, n_rows + np.cumsum(goes_on) - 1, NO_NEXT_ROW)
            steps = rows, actions, step.rewards, next_rows
            shown = observations.reshape(len(rows), -1)
            pieces.append((points, *steps, episodes, np.full(len(rows), time), shown))
            if not goes_on.any():
                break
            episodes, hidden = episodes[goes_on], step.states[goes_on]
            observations = step.observations[goes_on]
            state = BeliefAgentState._make(each[goes_on] for each in state)
            starts = np.zeros(len(episodes), bool)
        return Rollouts._of_columns(pieces)


def drawn_states(beliefs: Belief, rng: Generator) -> Array:
    """Draw one state from each of some `beliefs`, with `rng`."""
    if isinstance(beliefs, GaussianBelief):
        return beliefs.sample(1, rng)[:, 0]
    states, weights = beliefs.weighted_states()
    totals: Floats = np.cumsum(np.maximum(weights, 0), axis=1)
    places = (totals <= totals[:, -1:] * rng.random((len(totals), 1))).sum(axis=1)
    return np.asarray(states[np.arange(len(states)), places])


def stepped(model: Model, states: Array, actions: Array, rng: Generator) -> Step:
    """Take, in each of some `states` of a `model`, its own one of the `actions`, with `rng`."""
    if model.takes_action_batches:
        return model.sample_step(states, actions, rng)  # type: ignore[arg-type]
    steps = [model.sample_step(states[actions == a], a, rng) for a in np.unique(actions).tolist()]
    places = np.argsort(np.argsort(actions, kind="stable"))
    return Step._make(np.concatenate(each)[places] for each in zip(*steps, strict=True))

"""The words of a log, and envs that number those words otherwise."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformAction, TransformObservation

from ...envs.coding.actions import joint_names
from ...envs.inspection import single_spaces
from ...envs.names import SpaceNames, are_numbers, env_names
from ...envs.world import Insight
from ...models.errors import UnsuitableError
from ...models.learning.columns import Column
from ...models.learning.family import LearningProblem
from ...models.numerics.arrays import Array, Bools, Ints
from ...models.numerics.draws import Keys
from ..base import Agent, State
from .logs.options import Option


class LogNames(NamedTuple):
    """What a log calls its columns.

    Attributes:
        observations: the name of each observation column.
        action: the name of the action column.
        in_sorted_order: the columns whose words were numbered in sorted order, for want of any
            other. Their numbers need not be an env's.
        states: the words in its column of hidden states, if it has any.
    """

    observations: Sequence[str]
    action: str
    in_sorted_order: Sequence[str]
    states: Sequence[str] = ()


class Names(NamedTuple):
    """The names that an agent gets from a log.

    Attributes:
        columns: the parts of an observation, with the labels of those that are words.
        actions: the labels of the actions, if they are words.
        log: what the log calls those columns.
    """

    columns: list[Column]
    actions: Sequence[str] | None
    log: LogNames | None = None


def with_log_names(
    names: SpaceNames, problem: LearningProblem, log: LogNames, has_symbols: bool
) -> SpaceNames:
    """Put an agent's own names and words in the place of its env's, wherever it has any.

    Args:
        names: the env's.
        problem: the agent's columns and actions, with their labels.
        log: what its log called those columns.
        has_symbols: whether it reads images or texts as symbols, whose labels are no words.
    """
    words = [None if has_symbols else each.labels for each in problem.columns]
    is_renamed = list(log.observations) != [each.name for each in problem.columns]
    if is_renamed or any(words) or not any(names):
        names = names._replace(sensors=log.observations, values=words)
    actions = problem.action_names
    is_numbered = list(actions) == joint_names(problem.action_components)
    return names if is_numbered else names._replace(actions=actions, actions_are_logged=True)


def follow_the_space(
    readings: Mapping[str, Any],
    space: gym.Space[Any],
    columns: Sequence[Column],
    names: Sequence[str],
) -> bool:
    """Whether readings are labelled by position or by the keys of a space, and not by column.

    Args:
        readings: a value, or a batch of values, for each label.
        space: the agent's observation space.
        columns: the parts of its observation.
        names: the log's name for each.
    """
    is_named = not readings.keys().isdisjoint([*names, *(each.name for each in columns)])
    if not is_named and all(label.isdecimal() for label in readings):
        return True
    has_keys = isinstance(space, gym.spaces.Dict) and all(str(key) in readings for key in space)
    return has_keys and not any(column.labels for column in columns)


def env_labels(env: Any, n_columns: int) -> list[Sequence[str] | None]:
    """The env's names for the values of each observation column, and last for its actions.

    Args:
        env: the env.
        n_columns: how many columns its observations have.

    Returns:
        An entry for each column and one more. It is None where the env has only numbers.
    """
    names = env_names(env, most=math.inf)
    values = names.values if len(names.values) == n_columns else [None] * n_columns
    return [*values, names.actions or None]


class Renumbering(NamedTuple):
    """Translates between an agent's numbers and those that an env gives to the same words.

    Attributes:
        readings: by observation column, the agent's number for each of the env's. The key is None
            for a `Discrete` observation, which has no axis of columns.
        actions: the env's number for each of the agent's actions, or None if they agree.
    """

    readings: Mapping[int | None, Ints]
    actions: Ints | None

    def observations_for_agent(self, observations: Any) -> Any:
        """One of the env's observations, or a batch of them, in the agent's numbers."""
        if not self.readings:
            return observations
        translated = np.array(observations)
        for place, numbers in self.readings.items():
            where = ... if place is None else (..., place)
            translated[where] = numbers[translated[where]]
        return translated

    def actions_for_env(self, actions: Any) -> Any:
        """One of the agent's actions, or a batch of them, in the env's numbers."""
        return actions if self.actions is None else self.actions[actions]

    def wrap(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """The env as it would be with the agent's numbers."""
        env = TransformObservation(env, self.observations_for_agent, None)
        return TransformAction(env, self.actions_for_env, None)


def renumbering(
    env: Any, columns: Sequence[Column], actions: Column, names: LogNames
) -> Renumbering | None:
    """Match an agent's words with an env's, by name.

    Args:
        env: an env with the agent's spaces.
        columns, actions: the agent's observation columns and actions, with their labels.
        names: what its log called them.

    Returns:
        The translation, or None if the agent's numbers can be used as they are.

    Raises:
        UnsuitableError: if the env does not have words whose numbers the agent made up.
    """
    own = [*columns, actions]
    if not any(each.labels and not are_numbers(each.labels, each.start) for each in own):
        return None
    found: dict[int | None, Ints] = {}
    triples = zip(
        [*names.observations, names.action], own, env_labels(env, len(columns)), strict=True
    )
    for place, (name, column, theirs) in enumerate(triples):
        ours = list(column.labels or ())
        if theirs and sorted(theirs) == sorted(ours):
            if list(theirs) != ours:
                found[place] = np.array([ours.index(word) for word in theirs])
        elif name in names.in_sorted_order and not are_numbers(ours, column.start):
            option = Option("labels", {name: ours})
            raise UnsuitableError(
                f"The log has words in column {name!r}, and the env does not say which of its "
                f"numbers each one is. Learn from the log again with {option.in_python()} (for "
                f"beliefgym learn, {option.on_command_line()}), with the words in the order of "
                "the env's numbers."
            )
    if not found:
        return None
    agent_actions = found.pop(len(columns), None)
    if found and isinstance(single_spaces(env)[0], gym.spaces.Discrete):
        found = {None: found[0]}
    return Renumbering(found, None if agent_actions is None else np.argsort(agent_actions))


class RenumberedAgent(Agent):
    """An agent as it plays in an env that numbers its words otherwise.

    Args:
        agent: the agent that chooses the actions.
        numbers: the translation between its numbers and the env's.
    """

    def __init__(self, agent: Agent, numbers: Renumbering) -> None:
        super().__init__(agent.task)
        self._agent = agent
        self._numbers = numbers
        self.steps = agent.steps
        self.batch_limit = agent.batch_limit
        self.thread_safe = agent.thread_safe

    def initial_state(self, keys: Keys) -> State:
        return self._agent.initial_state(keys)

    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        observations = self._numbers.observations_for_agent(observations)
        actions, state = self._agent.act(observations, state, starts, deterministic)
        return self._numbers.actions_for_env(actions), state

    def with_actions(self, state: State, actions: Array) -> State:
        if self._numbers.actions is not None:
            actions = np.argsort(self._numbers.actions)[actions]
        return self._agent.with_actions(state, actions)

    def insight(self, state: State) -> Insight:
        insight = self._agent.insight(state)
        if insight.action_values is None or self._numbers.actions is None:
            return insight
        in_env_order = insight.action_values[np.argsort(self._numbers.actions)]
        return insight._replace(action_values=in_env_order)

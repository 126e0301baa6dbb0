"""The words of a log: observations given by label, and envs that number those words otherwise."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformAction, TransformObservation

from ...envs.inspection import layers, single_spaces, visible_model
from ...envs.world import Insight
from ...models.decision.network import DecisionNetwork
from ...models.errors import UnsuitableError
from ...models.io.tables.words import MISSING_WORDS
from ...models.learning.columns import Column
from ...models.numerics.arrays import Array, Bools, Floats, Ints
from ...models.numerics.checks import require_choice
from ...models.numerics.draws import Keys
from ...models.simulator import Simulator
from ..base import Agent, State
from .logs.options import Option

TRUTH_WORDS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
"""The number that each word for true or false stands for, in lower case."""


class LogNames(NamedTuple):
    """What a log calls its columns.

    Attributes:
        observations: the name of each observation column.
        action: the name of the action column.
        in_sorted_order: the columns whose words were numbered in sorted order, for want of any
            other. Their numbers need not be an env's.
    """

    observations: Sequence[str]
    action: str
    in_sorted_order: Sequence[str]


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


def rows_by_label(
    readings: Mapping[str, Any], columns: Sequence[Column], names: Sequence[str]
) -> Floats:
    """Pick out an agent's readings by label, and turn their words into numbers.

    Args:
        readings: a value, or a batch of values, for each label. Other labels are ignored.
        columns: the K parts of the agent's observation.
        names: the log's name for each. The column's own name is accepted too.

    Returns:
        (K,) for one observation or (batch, K), with NaN for a gap.
    """
    parts = []
    for name, column in zip(names, columns, strict=True):
        alike = [label for label in readings if label.casefold() == name.casefold()]
        label = next((each for each in (name, column.name, *alike) if each in readings), None)
        if label is None:
            raise ValueError(
                f"The observation has no {name!r}: the agent reads {list(names)}, and was given "
                f"{list(readings)}. Give NaN for a reading that is missing."
            )
        values = np.asarray(readings[label], object)
        numbers = [_number(value, name, column) for value in values.flat]
        parts.append(np.reshape(numbers, values.shape))
    return np.stack(parts, axis=-1)


def _number(value: object, name: str, column: Column) -> float:
    word = str(value).strip()
    if column.labels:
        for spelling in (word, word.removesuffix(".0"), f"{word}.0"):
            if spelling in column.labels:
                return column.start + column.labels.index(spelling)
    if value is None or word in MISSING_WORDS:
        return np.nan
    if column.labels:
        require_choice(f"value of {name!r}:", word, column.labels)
    try:
        return float(TRUTH_WORDS.get(word.lower(), value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ValueError(f"The reading {name!r} must be a number; got {value!r}.") from None


def env_labels(env: Any, n_columns: int) -> list[Sequence[str] | None]:
    """The env's names for the values of each observation column, and last for its actions.

    Args:
        env: the env.
        n_columns: how many columns its observations have.

    Returns:
        An entry for each column and one more. It is None where the env has only numbers.
    """
    labels: list[Sequence[str] | None] = [None] * (n_columns + 1)
    *_, inner = layers(env)
    model = vars(inner).get("model")
    if not isinstance(model, Simulator):
        return labels
    if single_spaces(env)[1] == gym.spaces.Discrete(len(model.action_names)):
        labels[-1] = model.action_names
    with suppress(UnsuitableError):  # A wrapper may have changed the observations.
        visible_model(env, "bayes-net", model)
        if isinstance(model, DecisionNetwork):
            labels[:-1] = (model.sensors or model.states).values()
        elif n_columns == 1:
            labels[0] = model.observation_names
    return [None if not each or _are_numbers(each, 0) else each for each in labels]


def _are_numbers(labels: Sequence[str], start: int) -> bool:
    return all(label == str(number) for number, label in enumerate(labels, start))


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
    if not any(each.labels and not _are_numbers(each.labels, each.start) for each in own):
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
        elif name in names.in_sorted_order and not _are_numbers(ours, column.start):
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

    def insight(self, state: State) -> Insight:
        insight = self._agent.insight(state)
        if insight.action_values is None or self._numbers.actions is None:
            return insight
        in_env_order = insight.action_values[np.argsort(self._numbers.actions)]
        return insight._replace(action_values=in_env_order)

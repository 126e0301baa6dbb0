"""What a model, and so its env, calls the readings and the actions that a space only numbers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gymnasium import spaces

from ..models.discrete import FiniteModel
from ..models.errors import UnsuitableError
from ..models.simulator import Simulator
from .inspection import layers, single_spaces, visible_model

_MAX_NAMED_OBSERVATIONS = 10_000
"""More observations than this round number go by their numbers, since listing names takes time."""


class SpaceNames(NamedTuple):
    """Names for an observation of K numbers, and for the actions. Each field may be empty.

    Attributes:
        sensors: the name of each of the K numbers.
        values: for each of the K numbers, the words that its values stand for, or None.
        actions: the name of each action, in the order of `ActionNumbers`.
        actions_are_logged: whether those names are the cells of a log, so that the number 15 means
            the action named "15". Otherwise a number is an action as the env takes it.
    """

    sensors: Sequence[str] = ()
    values: Sequence[Sequence[str] | None] = ()
    actions: Sequence[str] = ()
    actions_are_logged: bool = False


def are_numbers(words: Sequence[str], start: int = 0) -> bool:
    """Return whether the `words` only count from `start`, and so say no more than the numbers."""
    return all(word == str(number) for number, word in enumerate(words, start))


def model_names(model: Simulator, most: float = _MAX_NAMED_OBSERVATIONS) -> SpaceNames:
    """Return the names that a `model` has. Its observations are named if there are at `most`."""
    sensors: Sequence[str] = ()
    values: list[Sequence[str] | None] = []
    sizes = model.observation_sizes or ()
    # Every agent imports this file, so it tells the classes of model apart without importing them.
    own = getattr(model, "sensors", None) if isinstance(model, FiniteModel) else None
    if isinstance(own, Mapping):  # A DecisionNetwork.
        variables = own or vars(model)["states"]
        sensors = list(variables)
        values = list(variables.values())
    elif own is not None:  # A GaussianPOMDP.
        sensors = own.names
    elif len(sizes) == 1 and sizes[0] <= most:
        values = [model.observation_names]
    return SpaceNames(
        sensors,
        [None if not words or are_numbers(words) else words for words in values],
        () if are_numbers(model.action_names) else tuple(model.action_names),
    )


def env_names(env: Any, most: float = _MAX_NAMED_OBSERVATIONS) -> SpaceNames:
    """Return the names in an env's model, less those of a space that a wrapper has changed.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.
        most: as for `model_names`.
    """
    *_, inner = layers(env)
    model = vars(inner).get("model")
    if not isinstance(model, Simulator):
        return SpaceNames()
    names = model_names(model, most)
    with suppress(UnsuitableError):
        visible_model(env, "An agent", model)
        return names
    has_same_actions = names.actions and single_spaces(env)[1] == spaces.Discrete(
        len(names.actions)
    )
    return SpaceNames(actions=names.actions if has_same_actions else ())

"""What an env's wrappers leave of its model, and how to see the model's own observations."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import copy
from enum import IntEnum
from functools import wraps
from typing import Any

import gymnasium as gym
import numpy as np

from ...envs.batches import patch_attribute
from ...envs.inspection import layers, single_spaces
from ...envs.model_env import ModelEnv
from ...envs.spaces.model_spaces import encode
from ...envs.vector_env import ModelVectorEnv
from ...models.discrete import DiscreteModel
from ...models.numerics.arrays import Array
from ...models.tabular.toy_text import has_toy_text_table


class Alteration(IntEnum):
    """How an env may differ from the model underneath it. Each level includes those before.

    Attributes:
        NONE: it does not differ.
        OBSERVATIONS: it shows something else, made from the model's observations and from noise.
            So an agent knows no more than the model's observations tell.
        INFORMATION: what it shows is made by the user's code, which may read the hidden state.
        ANYTHING: its actions, rewards or transitions may differ too.
    """

    NONE = 0
    OBSERVATIONS = 1
    INFORMATION = 2
    ANYTHING = 3


# Wrappers are known by name, so that SB3 need not be imported. A subclass may do anything.
_KNOWN_LIBRARIES = ("beliefgym", "gymnasium", "stable_baselines3")
_KNOWN_WRAPPERS = {
    # `NormalizeReward` and `VecNormalize` pay the true rewards while an agent is scored.
    Alteration.NONE: """
        TimeLimit OrderEnforcing PassiveEnvChecker RecordEpisodeStatistics NormalizeReward Monitor
        SyncVectorEnv DummyVecEnv SB3VecEnv VecMonitor
    """,
    Alteration.OBSERVATIONS: """
        DelayObservation DtypeObservation FilterObservation FlattenObservation FrameStackObservation
        NormalizeObservation RescaleObservation ReshapeObservation TimeAwareObservation
        VecFrameStack VecNormalize MixObservation VectorMixObservation ICAObservation
        VectorICAObservation VecICAObservation BeliefObservation _VectorBeliefObservation
    """,
}


def alteration_of(env: Any) -> Alteration:
    """Find how far an env's wrappers, or its own subclass, may take it from its model.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`. The wrappers inside worker processes cannot
            be seen, so those may alter anything.

    Returns:
        The greatest alteration that any layer may make.
    """
    *wrappers, inner = layers(env)
    classes = [kind for kind in type(inner).__mro__ if kind not in (gym.Env, gym.vector.VectorEnv)]
    if any(sum(name in vars(kind) for kind in classes) > 1 for name in ("reset", "step")):
        return Alteration.ANYTHING
    return max((_alteration_by(type(wrapper)) for wrapper in wrappers), default=Alteration.NONE)


def _alteration_by(wrapper: type[Any]) -> Alteration:
    if wrapper.__module__.partition(".")[0] in _KNOWN_LIBRARIES:
        for alteration, names in _KNOWN_WRAPPERS.items():
            if wrapper.__name__ in names.split():
                return alteration
    for base in (gym.ObservationWrapper, gym.vector.VectorObservationWrapper):
        if wrapper.step is base.step and wrapper.reset is base.reset:
            return Alteration.INFORMATION
    return Alteration.ANYTHING


def why_model_is_unusable(env: Any) -> str | None:
    """Say why the model underneath an env, if it has one, does not describe the env's episodes.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.

    Returns:
        The reason, or None if the env's start, transitions and rewards are the model's.
    """
    *_, inner = layers(env)
    if alteration_of(env) is Alteration.ANYTHING:
        return "a wrapper or subclass may alter the model"
    if has_toy_text_table(inner) and not hasattr(inner, "initial_state_distrib"):
        return "the env does not say where it starts"
    return None


def shows_model_codes(env: Any, model: DiscreteModel) -> bool:
    """Tell whether the env underneath all wrappers uses its model's numbers.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.
        model: its model.

    Returns:
        True for our own envs. A toy-text env must show and take the numbers of its table.
    """
    *_, inner = layers(env)
    if isinstance(inner, ModelEnv | ModelVectorEnv):
        return True
    numbered = gym.spaces.Discrete(len(inner.P)), gym.spaces.Discrete(model.n_actions)
    return single_spaces(inner) == numbered


class InnerEnvReader:
    """Reads the observations and states of the envs underneath all wrappers, as they are stepped.

    Args:
        envs: single envs, or one batch of them, each with any wrappers. The envs underneath must
            be beliefgym's or toy-text envs.
        cleanup: closing this ends the reading, and leaves the envs as they were.

    Attributes:
        action_space: that of one env.
    """

    def __init__(self, envs: Sequence[Any], cleanup: ExitStack) -> None:
        self._envs = [list(layers(env))[-1] for env in envs]
        self._space, self.action_space = single_spaces(self._envs[0])
        self._latest: list[Any] = [None] * len(envs)
        for index, env in enumerate(self._envs):
            for name in ("reset", "step"):
                patch_attribute(env, name, self._keeping(index, getattr(env, name)), cleanup)

    def _keeping(self, index: int, method: Callable[..., Any]) -> Callable[..., Any]:
        """The `reset` or `step` of the env with this index, made to keep its observation."""

        @wraps(method)  # Gymnasium's checker reads the signature.
        def call(*arguments: Any, **options: Any) -> Any:
            result = method(*arguments, **options)
            self._latest[index] = copy(result[0])  # A wrapper may change it in place.
            return result

        return call

    def read(self) -> tuple[Array, Array]:
        """Return the latest observations and the hidden states, each with a row for each env.

        Numbered observations come as the model's codes.
        """
        first = self._envs[0]
        if isinstance(first, ModelVectorEnv):
            observations, states = self._latest[0], first.states
        elif isinstance(first, ModelEnv):
            observations = np.array(self._latest)
            states = np.array([env.state for env in self._envs])
        else:
            observations = states = np.array(self._latest, np.int64)
        if not isinstance(self._space, gym.spaces.Box):
            observations = encode(self._space, observations)
        return observations, states

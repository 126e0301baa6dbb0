"""Converts a network's outputs to the env's actions. SB3 wants flat spaces that start at 0."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from scipy.special import ndtri

from ...envs.spaces.nested import discrete_ranges
from ...models.errors import UnsuitableError
from ...models.numerics.arrays import Array
from ...models.numerics.draws import Keys, derive_each, uniforms

_SMALLEST_UNIFORM = 2.0**-54
"""Stands in for a uniform draw of 0, whose noise would be infinite. It is below any other draw."""


def sb3_space(space: Space[Any]) -> Space[Any]:
    """Find the action space that SB3 is given in place of the env's.

    Args:
        space: the env's action space.

    Returns:
        A space with the same actions. A discrete one is flat, and counts from 0.
    """
    match space:
        case spaces.Discrete():
            return spaces.Discrete(space.n)
        case spaces.MultiDiscrete() | spaces.MultiBinary():
            return spaces.MultiDiscrete(_choice_counts(space))
        case spaces.Box() if space.is_bounded() and np.issubdtype(space.dtype, np.floating):
            return deepcopy(space)
    raise UnsuitableError(
        f"SB3 needs Discrete, MultiDiscrete, MultiBinary or bounded real Box actions, not {space}."
    )


def _choice_counts(space: spaces.MultiDiscrete | spaces.MultiBinary) -> Array:
    """How many values each entry of an action may take."""
    # RecurrentPPO cannot train on MultiBinary actions, so a bit is a choice between two.
    ranges = discrete_ranges(space)
    assert ranges is not None
    return ranges.sizes


def env_actions(space: Space[Any], chosen: Array) -> Array:
    """Convert a batch of SB3's actions to the env's.

    Args:
        space: the env's action space.
        chosen: B actions of `sb3_space(space)`.

    Returns:
        The B actions in the shape and type of `space`. Real ones are clipped to its bounds.
    """
    actions = chosen.reshape(len(chosen), *(space.shape or ())) + getattr(space, "start", 0)
    if isinstance(space, spaces.Box):
        actions = actions.clip(space.low, space.high)
    return np.asarray(actions, space.dtype)


def best_actions(space: Space[Any], outputs: Array) -> Array:
    """Find the mode of a policy.

    Args:
        space: the env's action space.
        outputs: (B, K), the network's logits, action values or means.

    Returns:
        B actions of `space`.
    """
    if isinstance(space, spaces.Discrete):
        outputs = outputs.argmax(axis=1)
    elif isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        parts = np.split(outputs, np.cumsum(_choice_counts(space))[:-1], axis=1)
        outputs = np.column_stack([part.argmax(axis=1) for part in parts])
    return env_actions(space, outputs)


def unscaled_actions(space: Space[Any], scaled: Array) -> Array:
    """Stretch (B, U) `scaled` actions, from -1 to 1, into B actions of the Box `space`."""
    assert isinstance(space, spaces.Box)
    return env_actions(
        space, space.low.ravel() + (scaled + 1) / 2 * (space.high - space.low).ravel()
    )


def sampling_noise(space: Space[Any], keys: Keys, width: int) -> Array:
    """Draw the noise which, added to the outputs, makes `best_actions` a sample of the policy.

    Args:
        space: the env's action space.
        keys: (B,), a random key for each env.
        width: K, the number of outputs.

    Returns:
        (B, K) draws: standard normal for a Box, and otherwise Gumbel, for the Gumbel-max trick.
    """
    draws = np.column_stack([uniforms(derive_each(keys, i)) for i in range(width)]).clip(
        _SMALLEST_UNIFORM
    )
    return np.asarray(ndtri(draws) if isinstance(space, spaces.Box) else -np.log(-np.log(draws)))

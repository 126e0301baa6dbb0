"""The spaces of an env that plays a model, and the model's codes for that env's observations."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import index
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ...models.discrete import DiscreteModel, checked_indices
from ...models.numerics.arrays import Array, Ints
from ...models.numerics.codes import MISSING, MixedRadix
from ...models.simulator import SKIPPED, Simulator, bounds_of
from ..world import World

# Up to this many joint observations are decoded from a table, which is faster than dividing. It is
# a round number that keeps the table to a few megabytes.
_MAX_TABULATED_CODES = 2**16


def observation_space_of(world: World) -> Space[Any]:
    """Return the observation space of the env that plays `world`.

    Numbered observations are Discrete for one sensor and MultiDiscrete for several. Any other model
    has the space that the world gives, or else an unbounded Box.
    """
    sizes = world.model.observation_sizes
    if sizes is not None:
        own = spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(list(sizes))
        if world.observation_space not in (None, own):
            raise ValueError(f"This model shows {own}: leave out `observation_space`.")
        return own
    if world.observation_space is not None:
        return world.observation_space
    example = np.asarray(world.model.sample_start(1, np.random.default_rng(0))[1][0])
    if not example.size:
        raise ValueError(
            "This model draws no observations, so it cannot be an env: give `observe`."
        )
    if example.dtype.kind != "f":
        raise ValueError("The observations are whole numbers: give their `observation_space`.")
    limit = np.finfo(np.float32).max
    return spaces.Box(-limit, limit, example.shape or (1,), np.float32)


def action_space_of(model: Simulator) -> Space[Any]:
    """Return the action space of an env that plays `model`: Discrete, or a Box for real actions."""
    if (bounds := bounds_of(model)) is None:
        return spaces.Discrete(len(model.action_names))
    low, high = np.array(bounds, np.float32)
    return spaces.Box(low, high, dtype=np.float32)


def decoder(model: Simulator, batched: bool) -> Callable[[Any], Array] | None:
    """Make the function that splits an observation code into one reading for each sensor.

    Args:
        model: the model that numbers the observations.
        batched: whether the function is given (N,) codes, rather than one.

    Returns:
        A function that gives new (N, sensors) or (sensors,) arrays. None if the model does not have
        several sensors, so that its observations need no decoding.
    """
    sizes = model.observation_sizes if isinstance(model, DiscreteModel) else ()
    if len(sizes) < 2:
        return None
    radix = MixedRadix(sizes)
    if math.prod(sizes) > _MAX_TABULATED_CODES:
        return radix.decode
    table = radix.decode(np.arange(math.prod(sizes)))
    if batched:
        return partial(_take_rows, table)
    return partial(_copy_row, list(table))


def _take_rows(table: Array, codes: Ints) -> Array:
    return table.take(codes, axis=0)


def _copy_row(rows: list[Array], code: int) -> Array:
    return rows[code].copy()


def encode(space: Space[Any], observations: Array) -> Ints:
    """Check a batch of observations, and number them as the model does.

    Args:
        space: the Discrete or MultiDiscrete space of one observation.
        observations: (N,) or (N, sensors).

    Returns:
        (N,) codes, in the order of `MixedRadix`.
    """
    if isinstance(space, spaces.Discrete):
        return checked_indices("observation", observations, int(space.n))
    assert isinstance(space, spaces.MultiDiscrete)
    try:
        return np.asarray(np.ravel_multi_index(tuple(observations.T), tuple(space.nvec)), np.int64)
    except (TypeError, ValueError):
        raise ValueError(f"Illegal observation {observations}: it must lie in {space}.") from None


def encode_with_gaps(space: Space[Any], observations: Array) -> tuple[Ints, Ints | None]:
    """Do what `encode` does, for `observations` in a `space` that may have NaN for a gap.

    Returns:
        The (N,) codes, with `SKIPPED` where there is a gap. If there is any, also the (N, sensors)
        readings with `MISSING` for a gap, and otherwise None.
    """
    if observations.dtype.kind != "f" or not (gaps := np.isnan(observations)).any():
        return encode(space, observations), None
    filled = np.where(gaps, 0, observations)
    codes = encode(space, filled if (filled % 1).any() else filled.astype(np.int64))
    readings = np.where(gaps, MISSING, filled).astype(np.int64).reshape(len(codes), -1)
    return np.where((readings == MISSING).any(axis=1), SKIPPED, codes), readings


def encode_one(space: Space[Any], sizes: Sequence[int], observation: Any) -> int:
    """Do what `encode` does for one observation, in plain Python, which is faster for one.

    Args:
        space: the Discrete or MultiDiscrete space of the observation.
        sizes: how many values each sensor has.
        observation: one reading, or one for each sensor.

    Returns:
        The observation's code.
    """
    code = 0
    readings = [observation] if len(sizes) == 1 else np.asarray(observation).tolist()
    for reading, size in zip(readings, sizes, strict=True):
        if not 0 <= reading < size:
            encode(space, np.array([observation]))  # This raises the error.
        code = code * size + index(reading)
    return code

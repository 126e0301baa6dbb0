"""One flat index for the actions of a Discrete, MultiDiscrete or MultiBinary space.

The actions of a Box of real numbers become flat vectors instead.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from ...models.errors import UnsuitableError
from ...models.learning.columns import Column
from ...models.numerics.arrays import Array, Ints
from ...models.numerics.codes import MixedRadix
from ...models.real_actions import Bounds, checked_actions
from ..spaces.nested import discrete_ranges

MAX_ACTIONS = 1000
"""The most actions that a learner takes, since it must try each in many states. A round number."""
MAX_ACTION_DIMENSIONS = 16
"""The most numbers in a real action. A round number."""


def joint_names(components: Sequence[Column]) -> list[str]:
    """Name every action by the values of its `components`: "3", "(2, 0)" or "(left, fast)".

    Real actions have no names.
    """
    if not _checked_count(components):
        return []
    values = [
        each.labels or [str(each.start + offset) for offset in range(each.size or 0)]
        for each in components
    ]
    return list(values[0]) if len(values) == 1 else [f"({', '.join(v)})" for v in product(*values)]


def _checked_count(components: Sequence[Column]) -> int:
    count = math.prod(each.size or 0 for each in components)
    if count > MAX_ACTIONS:
        raise UnsuitableError(
            f"bayes-net takes up to {MAX_ACTIONS:,} actions, counting every combination of an "
            "action's components."
        )
    return count


class ActionNumbers:
    """Numbers an env's actions from 0 to A - 1. The last component of an action varies fastest.

    Args:
        space: the env's action space.
        user: who needs the numbers, for the error message.

    Attributes:
        space: the same space.
        count: A.
        components: the name and the range of each number in an action. A single one is named
            `action`, and several `action_0`, `action_1` and so on.
        bounds: None, since the actions are not real.

    Raises:
        UnsuitableError: if the actions are not discrete, or are over `MAX_ACTIONS`.
    """

    bounds: Bounds | None = None

    def __init__(self, space: Space[Any], user: str) -> None:
        ranges = discrete_ranges(space)
        if ranges is None:
            raise UnsuitableError(
                f"{user} needs Discrete, MultiDiscrete or MultiBinary actions, or a Box of floats, "
                f"not {space}."
            )
        self.space = space
        self._starts = ranges.starts
        self._sizes = ranges.sizes
        pairs = list(zip(ranges.sizes.tolist(), ranges.starts.tolist(), strict=True))
        self.components = [
            Column(f"action_{place}" if len(pairs) > 1 else "action", size, start)
            for place, (size, start) in enumerate(pairs)
        ]
        self.count = _checked_count(self.components)
        values = MixedRadix(self._sizes).decode(np.arange(self.count)) + self._starts
        self._table = values.reshape(self.count, *(space.shape or ())).astype(space.dtype)

    def to_env(self, numbers: Ints) -> Array:
        """Return the env's batch of actions for (B,) `numbers`."""
        return self._table.take(numbers, axis=0)

    def one_to_env(self, number: int) -> Any:
        """Return the env's action for one `number`: an array, or an int in a Discrete space."""
        return self._table[number].copy() if self.space.shape else self._table.item(number)

    def from_env(self, actions: Any, count: int) -> Ints:
        """Number some of the env's actions.

        Args:
            actions: a batch of `count` actions or, if that is 1, one alone.
            count: B.

        Returns:
            Their (B,) numbers.
        """
        values = np.asarray(actions)
        if values.size == count * len(self._sizes) and values.dtype.kind in "biuf":
            offsets = values.reshape(count, -1) - self._starts
            if ((offsets >= 0) & (offsets < self._sizes) & (offsets % 1 == 0)).all():
                return MixedRadix(self._sizes).encode(offsets)
        raise ValueError(f"Illegal action {actions}: it must lie in {self.space}.")


class ActionVectors:
    """Flattens the actions of a Box into (U,) vectors. It has the members of `ActionNumbers`.

    Args:
        space, user: as for `ActionNumbers`.

    Attributes:
        count: 0, since no action has a number.
        bounds: the (U,) lowest and highest vectors.

    Raises:
        UnsuitableError: if there are over `MAX_ACTION_DIMENSIONS`, or one of them cannot vary.
    """

    count = 0

    def __init__(self, space: spaces.Box, user: str) -> None:
        low, high = (bound.astype(float).ravel() for bound in (space.low, space.high))
        if not 0 < len(low) <= MAX_ACTION_DIMENSIONS:
            raise UnsuitableError(
                f"{user} takes real actions of 1 to {MAX_ACTION_DIMENSIONS} numbers, not "
                f"{len(low):,}."
            )
        if not (low < high).all():
            raise UnsuitableError(f"{user} needs each action's low below its high; got {space}.")
        self.space = space
        self.bounds: Bounds = (low, high)
        self.components = [
            Column(f"action_{place}" if len(low) > 1 else "action") for place in range(len(low))
        ]

    def to_env(self, vectors: Array) -> Array:
        """Return the env's batch of actions for (B, U) `vectors`."""
        shaped = vectors.reshape(len(vectors), *self.space.shape).astype(self.space.dtype)
        return np.asarray(shaped.clip(self.space.low, self.space.high))

    def one_to_env(self, vector: Array) -> Any:
        """Return the env's action for one (U,) `vector`."""
        return self.to_env(np.asarray(vector)[None])[0]

    def from_env(self, actions: Any, count: int) -> Array:
        """Return (B, U) vectors for a batch of `count` of the env's `actions`, or for one alone."""
        values = np.asarray(actions)
        if values.size == count * len(self.components):
            values = values.reshape(count, -1)
        return checked_actions(self.bounds, values, (count,))


ActionCodes: TypeAlias = ActionNumbers | ActionVectors
"""Either way to code an env's actions."""


def action_codes(space: Space[Any], user: str) -> ActionCodes:
    """Return the coding that suits an action `space`. An error names the `user`."""
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return ActionVectors(space, user)
    return ActionNumbers(space, user)

"""What a baseline's network is shown: one flat row for each env.

The same object makes the rows in training and in play, so the two cannot drift apart. It keeps no
state: the caller holds the *memory*, which is the last rows themselves or a filter's beliefs.
"""

import zlib
from functools import lru_cache
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces

from ...envs.coding.belief_features import BeliefTracker, TrackedBeliefs
from ...envs.spaces.nested import is_text, leaf_values, leaves
from ...models.errors import UnsuitableError
from ...models.numerics.arrays import Array, Bools
from ...models.numerics.threads import COUNTING
from ...models.simulator import Simulator

MAX_NETWORK_INPUTS = 1_000_000
"""The longest row that a network may be given. It is a round number."""
_TEXT_INPUTS = 128
"""The inputs among which the words of a text are hashed. It is a round number."""


class NetworkInputs(Protocol):
    """Makes the rows that a network is shown.

    Attributes:
        width: the length of a row.
        dtype: the type in which training stores rows.
        recoveries: how often its filter, if it has one, met evidence that it had ruled out.
    """

    width: int
    dtype: type[np.generic]
    recoveries: int

    def initial_memory(self, count: int) -> Any:
        """Return the memory of `count` envs before any episode. `batching.take` can index it."""

    def advance(self, memory: Any, actions: Array, observations: Any, starts: Bools) -> Any:
        """Follow one step of B envs.

        Args:
            memory: their memory before it.
            actions: the B actions that were taken.
            observations: the B observations that followed.
            starts: (B,), true where an episode begins, so that only the observation counts.

        Returns:
            The new memory.
        """

    def rows(self, memory: Any) -> Array:
        """Return the (B, width) rows that the network is shown for this `memory`."""


class FrameStack(NetworkInputs):
    """`NetworkInputs` that hold the latest frames, newest first, and zeros before the episode.

    A frame is a flattened observation, followed by the action before it if actions are shown.

    Args:
        observation_space: the env's.
        action_space: the env's, or None to show a single observation and no action.
        count: how many frames a row holds.
    """

    recoveries = 0

    def __init__(
        self, observation_space: Space[Any], action_space: Space[Any] | None = None, count: int = 1
    ) -> None:
        self._observations = _Flattener(observation_space)
        self._actions = None if action_space is None else _Flattener(action_space)
        parts = self._observations.parts + (self._actions.parts if self._actions else [])
        self._frame_width = sum(
            _TEXT_INPUTS if is_text(each) else spaces.flatdim(each) for each in parts
        )
        self.width = self._frame_width * count
        if self.width > MAX_NETWORK_INPUTS:
            raise UnsuitableError(
                f"The network would have {self.width:,} inputs, over the limit of "
                f"{MAX_NETWORK_INPUTS:,}."
            )
        continuous = any(isinstance(part, spaces.Box) for part in parts)
        self.dtype: type[np.generic] = np.float32 if continuous else np.uint8

    def initial_memory(self, count: int) -> Array:
        return np.zeros((count, self.width), self.dtype)

    def rows(self, memory: Array) -> Array:
        return memory

    def advance(self, memory: Array, actions: Array, observations: Any, starts: Bools) -> Array:
        blocks = self._observations.blocks(observations)
        if self._actions is not None:
            past = [*self._actions.blocks(actions), memory[:, : -self._frame_width]]
            blocks += [block * ~starts[:, None] for block in past]
        return np.concatenate(blocks, axis=1, dtype=self.dtype, casting="unsafe")


class BeliefInputs(NetworkInputs):
    """`NetworkInputs` that hold the belief, as `BeliefObservation` shows it.

    Args:
        observation_space: the env's.
        model: the model to filter with.

    Attributes:
        tracker: runs the model's filter.
    """

    dtype: type[np.generic] = np.float32
    recoveries = 0

    def __init__(self, observation_space: Space[Any], model: Simulator) -> None:
        self.tracker = BeliefTracker(model, observation_space)
        self.width = self.tracker.width

    def initial_memory(self, count: int) -> TrackedBeliefs:
        return self.tracker.initial(count)

    def advance(self, memory: Any, actions: Array, observations: Any, starts: Bools) -> Any:
        memory, n_recovered = self.tracker.advance(memory, actions, observations, starts)
        if n_recovered:
            with COUNTING:
                self.recoveries += n_recovered
        return memory

    def rows(self, memory: Any) -> Array:
        return self.tracker.features(memory)


class _Flattener:
    """Gymnasium's `flatten` for a batch, but with bytes scaled to 0..1, and text hashed."""

    def __init__(self, space: Space[Any]) -> None:
        self._space = space
        self.parts = [leaf.space for leaf in leaves(space)]
        fixed_size = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box
        for part in self.parts:
            if not (isinstance(part, fixed_size) or is_text(part)):
                raise UnsuitableError(f"A baseline needs observations of a fixed size, not {part}.")

    def blocks(self, batch: Any) -> list[Array]:
        """The flat form of a batch of B values, as (B, width) blocks to be put side by side."""
        pairs = zip(self.parts, leaf_values(self._space, batch), strict=True)
        return [block for part, values in pairs for block in _leaf_blocks(part, values)]


def _leaf_blocks(space: Space[Any], batch: Any) -> list[Array]:
    """The blocks for a space that is not nested. Each discrete entry gives a one-hot block."""
    if is_text(space):
        return [np.array([_hashed_words(str(text)) for text in batch])]
    values = np.asarray(batch).reshape(len(batch), -1)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = [space.n] if isinstance(space, spaces.Discrete) else space.nvec.ravel()
        codes = values - np.ravel(space.start)
        blocks = [codes[:, i, None] == np.arange(size) for i, size in enumerate(sizes)]
        # A value outside its range would leave its block all zero.
        if sum(map(np.count_nonzero, blocks)) == values.size:
            return blocks
    elif np.isfinite(values).all():
        if isinstance(space, spaces.Box) and space.dtype == np.uint8:
            return [values / np.float32(space.high.max())]
        return [values]
    raise ValueError(f"Illegal observation {batch}: it must lie in {space}.")


@lru_cache
def _hashed_words(text: str) -> Bools:
    """Mark an input for each word of a text and, to keep some order, each pair of neighbours.

    This is feature hashing. It needs no vocabulary, so a text that was never seen still has a row.
    """
    words = text.split()
    marks = np.zeros(_TEXT_INPUTS, bool)
    for term in [*words, *map(" ".join, pairwise(words))]:
        marks[zlib.crc32(term.encode()) % _TEXT_INPUTS] = True
    return marks

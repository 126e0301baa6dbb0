"""The compiled dynamics of a model held as tables."""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..draws import Key, derive, uniform
from ..dynamics import compile_method
from .rows import Rows, draw_entry, find_entry


class TableDynamics(NamedTuple):
    """See `Dynamics` for the methods.

    Attributes:
        moves: row `state * n_actions + action` is the distribution of the next state.
        readings: row `reading_offsets[action] + state` is that of the observation. The last
            offset serves `START`, which is -1.
        rewards: one for each entry of `moves`; or, where `reward_starts` is not empty, one for
            each entry of `moves` and each observation that can follow it.
    """

    n_actions: int
    start: Rows
    moves: Rows
    readings: Rows
    reading_offsets: Ints
    log_readings: Floats
    rewards: Floats
    reward_starts: Ints
    terminal: Bools

    def draw_start(self, key: Key) -> tuple[int, int]:
        state = int(self.start.outcomes[draw_entry(self.start, 0, uniform(key))])
        row = self.reading_offsets[-1] + state
        reading = draw_entry(self.readings, row, uniform(derive(key, 0)))
        return np.int64(state), np.int64(self.readings.outcomes[reading])  # type: ignore[return-value]

    def draw_step(self, state: int, action: int, key: Key) -> tuple[int, int, float, bool]:
        move = draw_entry(self.moves, state * self.n_actions + action, uniform(key))
        reached = self.moves.outcomes[np.uint64(move)]
        row = self.reading_offsets[np.uint64(action)] + reached
        reading = draw_entry(self.readings, row, uniform(derive(key, 0)))
        if len(self.reward_starts):
            move = self.reward_starts[move] + reading - self.readings.starts[row]
        observation = self.readings.outcomes[np.uint64(reading)]
        reward = self.rewards[np.uint64(move)]
        return np.int64(reached), np.int64(observation), reward, self.terminal[reached]  # type: ignore[return-value]

    def draw_next(self, state: int, action: int, key: Key) -> int:
        move = draw_entry(self.moves, state * self.n_actions + action, uniform(key))
        return np.int64(self.moves.outcomes[np.uint64(move)])  # type: ignore[return-value]

    def weigh(self, state: int, action: int, observation: int) -> float:
        entry = find_entry(self.readings, self.reading_offsets[action] + state, observation)
        return -np.inf if entry < 0 else float(self.log_readings[np.uint64(entry)])

    def likelihood(self, state: int, action: int, observation: int) -> float:
        """P(observation | state reached, action)."""
        entry = find_entry(self.readings, self.reading_offsets[action] + state, observation)
        return 0.0 if entry < 0 else float(self.readings.probabilities[np.uint64(entry)])

    def ends(self, state: int) -> bool:
        return bool(self.terminal[np.uint64(state)])


compile_method(TableDynamics.likelihood)

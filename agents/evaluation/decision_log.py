"""Keeps the decisions of an evaluation in the model's own terms, to be valued afterwards.

Valuing a step costs little more for hundreds of episodes than for one. So the decisions of small
batches are gathered into groups of episodes. A group is handed on as soon as it is complete, which
bounds the memory, and it holds the same episodes whichever threads played them.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...models.numerics.arrays import Array, Bools, Ints
from .env_batches import EnvBatch
from .model_access import InnerEnvReader

_MIN_GROUP_EPISODES = 512
"""A group is the fewest whole batches that hold this many episodes. It is a round number."""


class LoggedDecisions(NamedTuple):
    """D decisions. Each array has a row for each.

    Attributes:
        episodes: the number of its episode.
        steps: how many steps that episode had had.
        observations: the model's latest observation, whatever wrappers then made of it.
        states: the hidden state.
        actions: the action that the agent chose.
    """

    episodes: Ints
    steps: Ints
    observations: Array
    states: Array
    actions: Array

    def by_step(self, most_episodes: int) -> Iterator["LoggedDecisions"]:
        """Go through some episodes step by step, then through the next ones.

        Args:
            most_episodes: how many episodes to go through together.

        Yields:
            The decisions of one step in those episodes that were still running, in their order.
        """
        parts = (self.episodes - self.episodes.min()) // most_episodes
        order = np.lexsort((self.episodes, self.steps, parts))
        changes = (np.diff(self.steps[order]) != 0) | (np.diff(parts[order]) != 0)
        for rows in np.split(order, np.flatnonzero(changes) + 1):
            yield LoggedDecisions(*(column[rows] for column in self))


def _joined(parts: list[LoggedDecisions]) -> LoggedDecisions:
    return LoggedDecisions(*map(np.concatenate, zip(*parts, strict=True)))


class DecisionLog:
    """Logs an evaluation's decisions, and hands them on in groups of whole episodes.

    Args:
        episodes: how many episodes the evaluation has.
        receive: is called with each group, from the thread that completed it.
    """

    def __init__(self, episodes: int, receive: Callable[[LoggedDecisions], None]) -> None:
        self._episodes = episodes
        self._receive = receive
        self._waiting: dict[int, list[LoggedDecisions]] = defaultdict(list)
        self._lock = threading.Lock()

    @contextmanager
    def logging(self, batch: EnvBatch, first: int) -> Iterator[Callable[[Bools, Any], None]]:
        """Log one episode in each env of a batch. The batch is to be reset inside the block.

        Args:
            batch: the envs.
            first: the number of the episode that the first env plays.

        Yields:
            A function to call before each step, with which envs are running and all their actions.
        """
        steps: list[LoggedDecisions] = []

        def add(running: Bools, actions: Any) -> None:
            rows = np.flatnonzero(running)
            actions = np.asarray(actions).astype(reader.action_space.dtype)
            columns = (column[rows] for column in (*reader.read(), actions))
            steps.append(LoggedDecisions(first + rows, np.full(len(rows), len(steps)), *columns))

        with ExitStack() as cleanup:
            reader = InnerEnvReader(batch.envs(), cleanup)
            yield add

        group_size = batch.size * math.ceil(_MIN_GROUP_EPISODES / batch.size)
        group = first // group_size
        batches = math.ceil(min(group_size, self._episodes - group * group_size) / batch.size)
        with self._lock:
            self._waiting[group].append(_joined(steps))
            complete = self._waiting.pop(group) if len(self._waiting[group]) == batches else None
        if complete:
            self._receive(_joined(complete))

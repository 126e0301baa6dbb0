"""Playing to gather experience."""

import math
from collections.abc import Hashable
from random import Random
from typing import Any

import gymnasium as gym
import numpy as np

from ...models.arrays import Floats, Ints
from ...models.draws import children
from ...models.sequences.columns import Sensor, codes_of
from ...models.sequences.episodes import MISSING, Episodes
from ...models.simulator import START
from ..base import State, Task
from ..belief_agent import BeliefAgent
from ..evaluation import DEFAULT_HORIZON
from .exploration import Explorer
from .observations import rows_of
from .policy import Symbols

CURIOSITIES = (1.0, 0.1, 0.5, 0.25)
"""The share of exploring actions, which each episode takes from this list in turn."""


class Practice:
    """Episodes in one env. One that is under way when `play` stops goes on at the next call.

    Args:
        episodes: how many were played before.
    """

    def __init__(self, task: Task, env: gym.Env[Any, Any], seed: int, episodes: int) -> None:
        self._env, self._space, self._seed = env, task.observation_space, seed
        self._first_action = int(task.discrete_actions().start)
        self._limit = task.horizon or DEFAULT_HORIZON
        self._episodes, self._random = episodes, Random(seed)
        self._rows: list[tuple[int, Floats, float, bool]] = []
        self._episode: list[tuple[int, Floats]] = []
        self._over, self._seeded = True, False

    def collect(self) -> Episodes | None:
        """What was played since the last call."""
        if not self._rows:
            return None
        actions, readings, rewards, ended = zip(*self._rows, strict=True)
        self._rows = []
        unknown = np.full(len(actions), MISSING)
        return Episodes(
            np.array(actions), np.vstack(readings), np.array(rewards), np.array(ended), unknown
        )

    def play(self, steps: int, player: "Player") -> None:
        for action, row in () if self._over else self._episode:
            player.observe(action, row, learns=False)
        for _ in range(steps):
            if self._over:
                observation, _ = self._env.reset(seed=None if self._seeded else self._seed)
                self._episode, self._episodes, self._seeded = [], self._episodes + 1, True
                self._note(START, observation, 0.0, False, player)
            explores = self._random.random() < CURIOSITIES[self._episodes % len(CURIOSITIES)]
            action = player.action(explores)
            observation, reward, ended, cut, _ = self._env.step(action + self._first_action)
            if not math.isfinite(reward := float(reward)):
                raise ValueError(f"The env paid a reward of {reward}: rewards must be finite.")
            self._note(action, observation, reward, bool(ended), player)
            self._over = bool(ended or cut or len(self._episode) > self._limit)

    def _note(
        self, action: int, observation: Any, reward: float, ended: bool, player: "Player"
    ) -> None:
        row = rows_of(self._space, observation, 1)
        self._rows.append((action, row, reward, ended))
        self._episode.append((action, row))
        player.observe(action, row, ended=ended)


class Player:
    """An explorer and a policy that watch the same episodes. Neither is shown a reward."""

    def __init__(
        self,
        explorer: Explorer,
        sensors: list[Sensor],
        symbols: Symbols | None,
        policy: BeliefAgent | None,
    ) -> None:
        self._explorer, self._sensors, self._symbols, self._policy = (
            explorer,
            sensors,
            symbols,
            policy,
        )
        self._state: State = policy.initial_state(children(np.uint64(0), 0, 1)) if policy else ()
        self._seen: Hashable = None
        self._ending: tuple[Hashable, int] | None = None
        self._unread: list[tuple[int, Ints]] = []

    def observe(self, action: int, row: Floats, ended: bool = False, learns: bool = True) -> None:
        codes = codes_of(self._sensors, row)
        seen = tuple(codes[0].tolist())
        if ended:
            self._ending = self._seen, action
        elif action != START and learns:
            self._explorer.update(self._seen, action, seen)
        elif action == START:
            self._unread = []
            if self._ending:
                self._explorer.update(*self._ending, seen)
            self._ending = None
        self._seen = seen
        self._unread.append((action, codes))

    def action(self, explores: bool) -> int:
        """The policy catches up on the episode only when it is asked."""
        if explores or self._policy is None or self._symbols is None:
            return self._explorer.action(self._seen)
        for action, codes in self._unread:
            state = self._policy.with_actions(self._state, np.array([action]))
            actions, self._state = self._policy.act_on_codes(
                self._symbols.of_codes(codes), state, np.array([action == START])
            )
        self._unread = []
        return int(actions[0])

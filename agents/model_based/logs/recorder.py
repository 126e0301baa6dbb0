"""Record the episodes of any env, as the log that `learn_from_log` reads."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, SupportsFloat

import gymnasium as gym
import numpy as np

from ....envs.coding.observations import ObservationReader
from ....envs.episode_loop import EpisodeLoop, TimeStep
from ....envs.inspection import make_env
from ....models.errors import UnsuitableError
from ....models.io.files import PathLike
from ....models.learning.columns import Column
from ....models.numerics.arrays import Floats
from ....models.numerics.checks import require_count
from ....models.numerics.draws import stream
from ...base import Agent
from ...evaluation.episode_seeds import episode_keys
from ...random_agent import RandomAgent
from ...task import Task
from ..agent import BayesNetAgent
from ..observations import named_columns, text_reader

if TYPE_CHECKING:
    import pandas as pd

MAX_RECORDED_STEPS = 100_000_000
"""The limit on one call of `record_log`, which keeps every step in memory. A round number."""


class EpisodeRecorder(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A wrapper that keeps every step that is played through it.

    Args:
        env: the env to record.
        states: also keep `info["state"]`, a number, as the column `hidden_state`.
    """

    def __init__(self, env: gym.Env[Any, Any], states: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, states=states)
        super().__init__(env)
        self._observation_reader = text_reader(env.observation_space)
        self._action_reader = text_reader(env.action_space)
        self._columns = list(named_columns(self._observation_reader))
        self._action_columns = [
            column._replace(name=column.name.replace("observation", "action", 1))
            for column in named_columns(self._action_reader)
        ]
        self._keeps_states = states
        self._episode = -1
        self._step = 0
        # The episode, the step, the observation and the hidden state, for each row of the log.
        self._observed: list[tuple[int, int, Floats, int | None]] = []
        # By row: the action taken there, its reward, and the flags terminated and truncated.
        self._outcomes: dict[int, tuple[Floats, float, bool, bool]] = {}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        if self._observed and not self._step:  # An episode with no step is not worth a number.
            self._observed.pop()
        else:
            self._episode += 1
        self._step = 0
        self._record_observation(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        taken = self._action_reader.rows(action, 1, grow=True)[0]
        self._outcomes[len(self._observed) - 1] = (
            taken,
            float(reward),
            bool(terminated),
            bool(truncated),
        )
        self._step += 1
        self._record_observation(observation, info)
        return observation, reward, terminated, truncated, info

    def _record_observation(self, observation: Any, info: dict[str, Any]) -> None:
        state = info.get("state") if self._keeps_states else None
        if self._keeps_states and not isinstance(state, Integral):
            raise ValueError(
                'states=True needs a whole number in info["state"]: a beliefgym env gives it with '
                "reveal_state=True."
            )
        row = self._observation_reader.rows(observation, 1, grow=True)[0]
        self._observed.append((self._episode, self._step, row, state))

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each step, and after each episode a row with its last observation."""
        import pandas as pd

        if not self._outcomes:
            raise ValueError("Nothing has been recorded yet: play at least one step.")

        def table(columns: list[Column], reader: ObservationReader, rows: Any) -> "pd.DataFrame":
            frame = pd.DataFrame(np.array(rows), columns=[each.name for each in columns])
            frame = frame.astype({each.name: "Int64" for each in columns if each.size})
            texts = [each.name for each in columns if each.labels]
            for name, vocabulary in zip(texts, reader.vocabularies, strict=True):
                frame[name] = frame[name].map(dict(enumerate(vocabulary.numbers)))
            return frame

        # A last reset that no step followed is left out.
        rows = self._observed if self._step else self._observed[:-1]
        episodes, steps, observations, states = zip(*rows, strict=True)
        actions, rewards, terminated, truncated = zip(*self._outcomes.values(), strict=True)
        observed = table(self._columns, self._observation_reader, observations)
        if self._keeps_states:
            observed["hidden_state"] = states
        outcomes = table(self._action_columns, self._action_reader, actions).assign(
            reward=rewards, terminated=pd.array(terminated), truncated=pd.array(truncated)
        )
        counters = pd.DataFrame({"episode": episodes, "step": steps})
        return pd.concat([counters, observed, outcomes.set_axis(list(self._outcomes))], axis=1)

    def write(self, path: PathLike) -> None:
        """Write the log.

        Args:
            path: the file. It is CSV, unless its extension is .tsv, .gz, .xlsx or .parquet.
        """
        from ....models.io.tables.writing import write_table

        write_table(self.to_frame(), path)


def record_log(
    env: Any, steps: int, agent: Any = None, *, seed: int = 0, states: bool = False
) -> "pd.DataFrame":
    """Play an env, and log its steps.

    Args:
        env: an env, or anything that `make_env` takes.
        steps: how many steps to play, over as many episodes as that takes.
        agent: anything with SB3's `predict`. By default the actions are random.
        seed: fixes the episodes, and the draws of a beliefgym agent.
        states: also keep the hidden state, as `EpisodeRecorder` does.

    Returns:
        The log, as `EpisodeRecorder.to_frame` gives it.
    """
    if not hasattr(env, "step"):
        env = make_env(env, reveal_state=True) if states else make_env(env)
    if not isinstance(env, gym.Env):
        raise UnsuitableError("A log is recorded from a single env, not from a vector of them.")
    recorder = EpisodeRecorder(env, states)
    agent = agent or RandomAgent(Task.of("random", env, seed))
    if isinstance(agent, BayesNetAgent):
        agent = agent.matched_to(env)
    loop = EpisodeLoop(recorder, int(stream(seed, "log")) % 2**31)
    memory = None

    def choose(time_step: TimeStep) -> Any:
        nonlocal memory
        if time_step.first:
            keys = episode_keys(seed, loop.total_steps, 1)
            memory = agent.initial_state(keys) if isinstance(agent, Agent) else None
        is_first = np.array([time_step.first])
        action, memory = agent.predict(time_step.observation, memory, is_first, deterministic=False)
        # SB3 returns one action as an array of no dimensions, which an env cannot use as a key.
        return np.asarray(action)[()] if np.ndim(action) == 0 else action

    for _ in loop.play(choose, require_count("steps", steps, most=MAX_RECORDED_STEPS)):
        pass
    return recorder.to_frame()

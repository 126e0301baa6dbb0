"""What every agent is: SB3's `predict`, plus learning and saving."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

import numpy as np
from gymnasium import spaces

from ..envs.names import SpaceNames
from ..envs.spaces.batching import as_batch, take, with_dtype_of
from ..envs.spaces.labelled import labelled_readings
from ..envs.world import Insight
from ..models.errors import UnsuitableError
from ..models.io.archives import write_archive
from ..models.io.files import PathLike
from ..models.numerics.arrays import Array, Bools
from ..models.numerics.checks import option_names, require_count
from ..models.numerics.draws import Keys, children, stream
from ..models.stored import StoredModel, pack_model
from .callbacks import Callback, LearningMonitor
from .task import Task, require_spaces

if TYPE_CHECKING:
    from .live import LiveEpisode

State: TypeAlias = tuple[Any, ...]
"""All that an agent carries between steps: a tuple of arrays whose first axis runs over the envs.
An item after the first may also be an object that is indexed likewise, such as a `Belief`."""


class Agent(ABC):
    """The base class of every agent.

    A subclass writes `initial_state` and `act`, and `to_content` if it has anything to save. Its
    constructor takes the task, then its options as keyword-only parameters.

    Args:
        task: what the agent is told about its job.

    Attributes:
        learns: whether `learn` does anything.
        acts_at_random: whether it draws anew in each episode, even if asked to be deterministic.
        steps: the environment steps that it has learned from.
        recoveries: how often it met evidence that its belief had ruled out; 0 if it keeps none.
        batch_limit: the most episodes that it should be asked to play at once.
        thread_safe: whether several threads may call `act` at once, each with its own state.
    """

    learns: ClassVar[bool] = False
    acts_at_random = False
    recoveries = 0
    batch_limit = 2048
    thread_safe = False

    def __init__(self, task: Task) -> None:
        self.task = task
        self.steps = 0
        self._root_key = stream(task.seed, "agent")
        self._keys_used = 0

    @classmethod
    def option_names(cls, name: str) -> list[str]:
        """Return the options that the agent of this name takes."""
        return option_names(cls.__init__)

    @abstractmethod
    def initial_state(self, keys: Keys) -> State:
        """Return the state of B episodes that have not begun.

        Args:
            keys: (B,), one for each episode. Every draw in that episode must come from its key.
        """

    @abstractmethod
    def act(
        self, observations: Any, state: State, starts: Bools, deterministic: bool
    ) -> tuple[Array, State]:
        """Choose an action in each of B episodes.

        Args:
            observations: a batch, as a vector env gives it.
            state: what `initial_state` or the last call returned. It must not be changed.
            starts: (B,), true where the observation is the first of an episode.
            deterministic: whether a stochastic policy should take its most likely action.

        Returns:
            The batch of actions, and the next state.
        """

    @property
    def note(self) -> str:
        """What a reader of its score should know, if anything. `compare` shows it by the score."""
        return ""

    @property
    def learned_model(self) -> StoredModel | None:
        """The model that it has learned, if any. `save` stores it where `model=` can find it."""
        return None

    @property
    def names(self) -> SpaceNames:
        """The names by which `start_episode` knows the readings and the actions."""
        return self.task.names

    def with_actions(self, state: State, actions: Array) -> State:
        """Return the state to carry on from when the env took other actions than the agent's.

        Args:
            state: the state that came with the agent's own actions.
            actions: the batch of the env's actions that were really taken.
        """
        raise UnsuitableError(
            f"{self.task.name} cannot be told of an action that it did not choose. Give it the "
            "method `with_actions`, which returns `state` if that does not hold the last action."
        )

    def with_gaps(self, observations: Any) -> Any:
        """Return what to show `act` for `observations`, a batch of one with NaN for a gap.

        It is None, as by default, if the agent cannot act unless it has every reading.
        """
        return None

    def start_episode(self, deterministic: bool = True) -> "LiveEpisode":
        """Begin an episode that is played one row of readings at a time, with its method `act`.

        Args:
            deterministic: whether a stochastic policy should take its most likely action.

        Returns:
            The episode, which keeps the agent's belief or memory.
        """
        from .live import LiveEpisode

        state = self.initial_state(self._fresh_keys(1, deterministic))
        return LiveEpisode(self, state, deterministic)

    def insight(self, state: State) -> Insight:
        """Return what the agent thought of the first episode when it returned this state."""
        return Insight()

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, State]:
        """Choose an action for one observation, or for each of a batch, as an SB3 model does.

        Args:
            observation: one or a batch. A dict, a pandas Series and a DataFrame are read by their
                labels: see `read_labelled`.
            state: what the last call returned, or None to begin new episodes. It holds the agent's
                last action, so the env must have taken that action.
            episode_start: true for each env in which a new episode begins.
            deterministic: whether a stochastic policy should take its most likely action.

        Returns:
            The action or actions, and the state to pass to the next call.
        """
        space = self.task.observation_space
        readings = labelled_readings(space, observation)
        observation = observation if readings is None else self.read_labelled(readings)
        observations, count = as_batch(space, observation)
        size = 1 if count is None else count
        if state is None:
            state = self.initial_state(self._fresh_keys(size, deterministic))
            starts = np.ones(size, bool)
        elif episode_start is None:
            starts = np.zeros(size, bool)
        else:
            starts = np.asarray(episode_start, bool)
            starts = starts.ravel() if starts.ndim else starts.repeat(size)
        if len(starts) != size or (state and len(state[0]) != size):
            raise ValueError(f"state and episode_start must cover the {size} envs observed.")
        actions, state = self.act(observations, state, starts, deterministic)
        actions = with_dtype_of(self.task.action_space, actions)
        return take(actions, 0) if count is None else actions, state

    def read_labelled(self, readings: Mapping[str, Any]) -> Any:
        """Arrange labelled readings as the observation space wants them.

        An agent that knows names for its readings overrides this. Others know only the keys of a
        Dict space and the positions 0, 1, ... of a vector, and refuse to guess at other labels.

        Args:
            readings: for each label, as text, one value or an array with a value for each env.

        Returns:
            One observation, or a batch of them.
        """
        space = self.task.observation_space
        if isinstance(space, spaces.Dict):
            if missing := [key for key in space if str(key) not in readings]:
                raise ValueError(f"The observation lacks {missing}; it has {list(readings)}.")
            return {key: readings[str(key)] for key in space}
        if space.shape == () and len(readings) == 1:
            return next(iter(readings.values()))
        places = [str(place) for place in range(len(readings))]
        if readings and readings.keys() == set(places):
            parts = [readings[place] for place in places]
            return tuple(parts) if isinstance(space, spaces.Tuple) else np.stack(parts, axis=-1)
        raise ValueError(
            f"{self.task.name} knows its readings by position, so it cannot match the labels "
            f"{list(readings)}. Pass an array in the env's order, such as row[names].to_numpy()."
        )

    def for_env(self, env: Any) -> "Agent":
        """The agent that is to play in an env: by default this one, if the env has its spaces.

        Args:
            env: an env, a vector env or an SB3 `VecEnv`.

        Raises:
            UnsuitableError: if the agent cannot play there.
        """
        require_spaces(self.task, env)
        return self

    def _fresh_keys(self, count: int, deterministic: bool) -> Keys:
        """A deterministic agent always answers the same history alike; others draw anew."""
        if deterministic and not self.acts_at_random:
            return children(self._root_key, 0, count)
        self._keys_used += count
        return children(self._root_key, self._keys_used - count, count)

    def learn(
        self,
        steps: int,
        callback: Callback = None,
        *,
        progress_bar: bool = False,
        tb_log_name: str | None = None,
    ) -> Self:
        """Learn from some more environment steps. An agent with a given model does nothing.

        Args:
            steps: how many.
            callback: a function `callback(locals_, globals_)`, an SB3 `BaseCallback`, or a list of
                them. Each is called after every step, and stops the learning if it returns False.
            progress_bar: whether to show the steps taken, on standard error.
            tb_log_name: the name of a baseline's run in its `tensorboard_log`; by default its own.

        Returns:
            The agent itself.
        """
        steps = require_count("steps", steps, least=0)
        with LearningMonitor(self, steps, callback, progress_bar, tb_log_name) as monitor:
            if steps:
                self.learn_monitored(steps, monitor)
        return self

    def learn_monitored(self, steps: int, monitor: LearningMonitor) -> None:  # noqa: B027
        """Do the work of `learn`. A learner overrides this, or else `learn` itself.

        Args:
            steps: the most steps to take, which is at least 1.
            monitor: is told of the start and of each step, and says when to stop early.
        """

    def learn_in_stages(
        self, checkpoints: Sequence[int], at_checkpoint: Callable[[int], object]
    ) -> None:
        """Learn up to the last checkpoint, and pause at each so that the agent can be scored.

        Args:
            checkpoints: rising totals of `steps`.
            at_checkpoint: called once for each checkpoint, with the steps taken by then.
        """
        for checkpoint in checkpoints:
            if checkpoint > self.steps:
                self.learn(checkpoint - self.steps)
            at_checkpoint(self.steps)

    def save(self, path: PathLike) -> None:
        """Write one file to `path`, with no pickle in it, for `load_agent`."""
        model = self.learned_model
        write_archive(path, "agent", self.pack() | {"model": model and pack_model(model)})

    def pack(self) -> dict[str, Any]:
        """Return the whole agent as JSON values and arrays, for `unpack_agent`."""
        return {"task": self.task.to_content(), "steps": self.steps, "agent": self.to_content()}

    def to_content(self) -> dict[str, Any]:
        """Return what `from_content` needs. By default that is options for the constructor."""
        return {}

    @classmethod
    def from_content(cls, task: Task, content: Mapping[str, Any]) -> Self:
        """Rebuild a saved agent from its task, and the `content` that `to_content` returned."""
        return cls(task, **content)


def training_env(agent: Any) -> Any:
    """Return the env that `agent`, one of ours or an SB3 model, was made for, if it holds one."""
    if isinstance(agent, Agent):
        return agent.task.env
    return agent.get_env() if hasattr(agent, "get_vec_normalize_env") else None


def require_fit(agent: Any, env: Any) -> Any:
    """Return the agent that is to play in an env, or raise if it cannot.

    Args:
        agent: one of ours, or any object with SB3's `predict`.
        env: an env, a vector env or an SB3 `VecEnv`.
    """
    if not hasattr(agent, "predict"):
        raise ValueError(f"An agent needs SB3's predict method; a {type(agent).__name__} has none.")
    if isinstance(agent, Agent):
        return agent.for_env(env)
    require_spaces(agent, env)
    return agent

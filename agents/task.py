"""What an agent is told about its job, and the check that an env has the spaces for it."""

import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gymnasium import Space, spaces

from ..envs.inspection import discount_of, layers, single_spaces, time_limit_of
from ..envs.names import SpaceNames, env_names
from ..envs.spaces.nested import same_values
from ..envs.spaces.packing import pack_space, unpack_space
from ..models.errors import UnsuitableError
from ..models.numerics.checks import require_count
from ..models.tabular.validation import checked_discount

_SPACE_NAMES = ("observation_space", "action_space")
"""The attributes in which a task, like an SB3 model, holds its spaces."""


@dataclass(frozen=True)
class Task:
    """What an agent is told about its job.

    Attributes:
        name: the agent's name in `make_agent`.
        observation_space, action_space: those of a single env.
        discount: the discount factor of the return that it should maximise.
        horizon: the env's time limit, if it has one.
        seed: the source of all the agent's random draws.
        env: where a learner collects its data. It is not saved.
        names: what the env calls its readings and actions. They serve only `start_episode`.
    """

    name: str
    observation_space: Space[Any]
    action_space: Space[Any]
    discount: float
    horizon: int | None
    seed: int
    env: Any = field(default=None, compare=False, repr=False)
    names: SpaceNames = field(default=SpaceNames(), compare=False, repr=False)

    @classmethod
    def of(cls, name: str, env: Any, seed: int = 0, discount: float | None = None) -> "Task":
        """Describe the job of playing an env.

        Args:
            name: the agent's name.
            env: an env or a vector env.
            seed: the agent's seed.
            discount: by default that of the env's model, or else 0.99.
        """
        both_spaces = single_spaces(env)
        factor = discount_of(env) if discount is None else checked_discount(discount)
        seed = require_count("The seed", seed, least=0)
        return cls(name, *both_spaces, factor, time_limit_of(env), seed, env, env_names(env))

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes its own env along, unless that env cannot be copied."""
        import cloudpickle

        env = None
        # SB3's VecEnv wrappers do not survive pickling, and nor do processes, windows or files.
        if self.env is not None and not any("venv" in vars(each) for each in layers(self.env)):
            with suppress(TypeError, ValueError, RuntimeError, pickle.PicklingError):
                env = cloudpickle.dumps(self.env)
        return vars(self) | {"env": env}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, env=state["env"] and pickle.loads(state["env"]))

    def to_content(self) -> dict[str, Any]:
        """Return the task, without its env, as JSON values and arrays."""
        packed = {name: pack_space(getattr(self, name)) for name in _SPACE_NAMES}
        return {name: value for name, value in vars(self).items() if name != "env"} | packed

    @classmethod
    def from_content(cls, content: Mapping[str, Any], env: Any = None) -> "Task":
        """Return the task whose `to_content` gave `content`, with an env if one is given."""
        unpacked = {name: unpack_space(content[name]) for name in _SPACE_NAMES}
        names = SpaceNames(*content.get("names", ()))  # 0.1.0 kept none.
        return cls(**{**content, **unpacked, "env": env, "names": names})

    def discrete_actions(self) -> spaces.Discrete[Any]:
        """Return the action space, or raise `UnsuitableError` if it is not `Discrete`."""
        if not isinstance(self.action_space, spaces.Discrete):
            raise UnsuitableError(f"{self.name} needs Discrete actions, not {self.action_space}.")
        return self.action_space

    def env_to_learn_in(self) -> Any:
        """Return the env to learn in, or raise a ValueError if the task has none."""
        if self.env is None:
            raise ValueError(
                "This agent has no env: a file never holds one, and a copy only if the env can be "
                "pickled. To go on learning, load the agent with an env: load_agent(path, env)."
            )
        return self.env


def require_spaces(holder: object, env: Any) -> None:
    """Raise `UnsuitableError` if an env's spaces are not the ones expected.

    Args:
        holder: a task or an external agent. If it names no spaces, any env will do.
        env: an env, a vector env or an SB3 `VecEnv`.
    """
    observations, actions = single_spaces(env)
    own_observations, own_actions = (getattr(holder, name, None) for name in _SPACE_NAMES)
    if not (isinstance(own_observations, Space) and isinstance(own_actions, Space)):
        return
    # SB3 moves the channels of images to the front, and records the space that results.
    may_transpose = not isinstance(holder, Task)
    if not (
        same_values(own_actions, actions)
        and same_values(own_observations, observations, may_transpose)
    ):
        raise UnsuitableError(
            f"The agent was made for {own_observations} and {own_actions}, but this env has "
            f"{observations} and {actions}."
        )

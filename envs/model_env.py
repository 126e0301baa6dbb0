"""The one Gymnasium env: it plays out whichever model it is given."""

from operator import index
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from ..models.discrete import action_mask_of, unavailable_action
from ..models.numerics.arrays import Bools, Floats
from ..models.numerics.checks import require_choice
from ..models.numerics.draws import stream
from ..models.real_actions import checked_actions
from ..models.simulator import START, bounds_of
from . import stepping
from .spaces.model_spaces import action_space_of, decoder, observation_space_of
from .world import Insight, StepRecord, World, build_world

if TYPE_CHECKING:
    from .rendering.display import EnvRenderer

# What Gymnasium is told about rendering. Four steps a second is slow enough to follow a belief.
RENDER_METADATA: dict[str, Any] = {"render_modes": ["human", "rgb_array", "ansi"], "render_fps": 4}


class ModelEnv(gym.Env[Any, Any]):
    """Plays one episode at a time.

    If the model is an MDP with unavailable actions, `info["action_mask"]` holds (A,) int8, with 1
    for each action that may be taken next. Any other action raises `UnavailableActionError`, and
    leaves the episode as it was.

    Args:
        world: a `World`, or "module:function" for a function that builds one.
        render_mode: "human" (a window), "rgb_array", "ansi" or None.
        reveal_state: whether to put the hidden state in `info["state"]`.
        **parameters: the arguments of the function that builds the world.

    Attributes:
        world: the world that is played.
        model: its model.
        state: the hidden state, or None before the first reset.
        history: the episode so far, kept only under a render mode.
        insight: what an agent thinks now. Set it for the next frame to show; without it, frames
            show the exact filter's belief.
    """

    metadata = RENDER_METADATA

    def __init__(
        self,
        world: World | str,
        render_mode: str | None = None,
        reveal_state: bool = False,
        **parameters: Any,
    ) -> None:
        if render_mode is not None:
            require_choice("render mode", render_mode, self.metadata["render_modes"])
        self.world = build_world(world, parameters)
        self.model = self.world.model
        self.render_mode = render_mode
        self.reveal_state = reveal_state
        self._n_actions = len(self.model.action_names)
        self._action_bounds = bounds_of(self.model)
        self.action_space = action_space_of(self.model)
        self.observation_space = observation_space_of(self.world)
        self.state: Any = None
        self.history: list[StepRecord] = []
        self.insight: Insight | None = None
        self._stream: int | None = None
        self._episode = self._key = self._steps = 0
        self._decode = decoder(self.model, batched=False)
        self._action_mask = action_mask_of(self.model)
        # With no history to keep and nothing for `info`, `step` and `reset` take a shorter path.
        self._has_no_extras = not (render_mode or reveal_state) and self._action_mask is None
        self._bind_kernels()

    def _bind_kernels(self) -> None:
        """Make the parts that cannot be pickled: the bound kernels and the renderer."""
        given = (self.model, self.observation_space)
        key = np.uint64(0)
        self._start = stepping.bind(stepping.start_one, *given, key, 0)
        self._step = stepping.bind(stepping.step_one, *given, 0, 0, key, 0)
        self._renderer: EnvRenderer | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_start": None, "_step": None, "_renderer": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._bind_kernels()

    def pickled_world(self) -> bytes:
        """Return the world as bytes, lambdas included, so that it can leave a worker process."""
        import cloudpickle

        return bytes(cloudpickle.dumps(self.world))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start the next episode.

        Args:
            seed: fixes the random draws of this episode and of all that follow it.
            options: ignored.

        Returns:
            The first observation, and the `info` dict.
        """
        if seed is not None or self._stream is None:
            super().reset(seed=seed)
            self._stream = int(stream(seed, "env"))
            self._episode = 0
        self._key, self.state, observation = self._start(self._stream, self._episode)
        self._episode += 1
        self._steps = 0
        if self._has_no_extras:
            return self._decode(observation) if self._decode else observation, {}
        self.history = []
        return self._record_and_report(StepRecord(START, self.state, observation, 0.0, False))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take an action.

        Args:
            action: the action's number or, if the model has real actions, a (U,) array.

        Returns:
            Gymnasium's observation, reward, `terminated`, `truncated` and `info`. The env itself
            never truncates: the time limit is a wrapper, which `gym.make` adds.
        """
        chosen: Any
        try:
            chosen = index(action)
        except TypeError:
            chosen = -1
        # A model with real actions has no numbered ones, so it always takes this branch.
        if not 0 <= chosen < self._n_actions:
            chosen = self._real_action(action)
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        if self._action_mask is not None and not self._action_mask[self.state, chosen]:
            raise unavailable_action(self.model, self.state, chosen)
        self._steps += 1
        self.state, observation, reward, terminated = self._step(
            self.state, chosen, self._key, self._steps
        )
        if self._has_no_extras:
            decoded = self._decode(observation) if self._decode else observation
            return decoded, reward, terminated, False, {}
        decoded, info = self._record_and_report(
            StepRecord(chosen, self.state, observation, reward, terminated)
        )
        return decoded, reward, terminated, False, info

    def _real_action(self, action: Any) -> Floats:
        """Check an action that is not one of the model's numbered ones, and return it as (U,)."""
        if self._action_bounds is None:
            raise ValueError(
                f"Illegal action {action!r}: it must be a whole number, 0 to {self._n_actions - 1}."
            )
        return checked_actions(self._action_bounds, action)

    def action_masks(self) -> Bools:
        """Say which actions may be taken next. This is the method that MaskablePPO calls.

        Returns:
            (A,) booleans, which are all true unless the model has unavailable actions.
        """
        if self._action_mask is None:
            return np.ones(self._n_actions, bool)
        if self.state is None:
            raise gym.error.ResetNeeded("Call reset() before action_masks().")
        return np.array(self._action_mask[self.state])

    def _record_and_report(self, record: StepRecord) -> tuple[Any, dict[str, Any]]:
        """Add a step to the history if there is one, and return its observation and `info`."""
        if self.render_mode:
            self.history.append(record)
            self.insight = None
            if self.render_mode == "human":
                self.render()
        decoded = record.observation
        info = {"state": record.state} if self.reveal_state else {}
        if self._action_mask is not None:
            info["action_mask"] = self.action_masks().astype(np.int8)
        return self._decode(decoded) if self._decode else decoded, info

    def render(self) -> Any:
        if self.render_mode is None:
            gym.logger.warn(
                'Nothing is drawn without a mode: use gym.make(..., render_mode="...").'
            )
            return None
        if not self.history:
            raise gym.error.ResetNeeded("Call reset() before render().")
        if self._renderer is None:
            from .rendering.display import EnvRenderer

            self._renderer = EnvRenderer(self.world, self.render_mode, self.metadata["render_fps"])
        return self._renderer.render(self.history, self.insight)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

"""The native vector form of `ModelEnv`: the same episodes, with one compiled loop for the batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from ..models.discrete import DiscreteModel, action_mask_of, checked_indices, unavailable_action
from ..models.numerics.arrays import Array, Bools, Floats
from ..models.numerics.checks import require_choice, require_count
from ..models.numerics.draws import Keys, children, stream, streams
from ..models.real_actions import checked_actions
from ..models.simulator import START, bounds_of
from . import stepping
from .model_env import RENDER_METADATA
from .spaces.model_spaces import action_space_of, decoder, observation_space_of
from .stepping import EPISODE_OVER, BatchState
from .world import StepRecord, World, build_world

if TYPE_CHECKING:
    from .rendering.display import EnvRenderer

# The largest batch. At about 50 bytes for each env, it takes a few gigabytes.
MAX_ENVS = 50_000_000
# A step count that no episode reaches, for the kernel's time limit when there is none.
_NO_TIME_LIMIT = 2**62


class ModelVectorEnv(VectorEnv[Any, Any, Any]):
    """A batch of envs that play one model, as a Gymnasium vector env.

    `reset(seed=s)` gives env i the episodes of a single env seeded with s + i.
    `reset(options={"reset_mask": mask})` resets only some of the envs.

    If the model is an MDP with unavailable actions, `info["action_mask"]` holds (N, A) int8. An
    unavailable action in any env raises `UnavailableActionError`, and then no env moves.

    Args:
        world: a `World`, or "module:function" for a function that builds one.
        num_envs: N, the number of envs.
        max_episode_steps: the step at which an episode is truncated. None or -1 means never.
        autoreset_mode: any of Gymnasium's three: "NextStep", "SameStep" or "Disabled".
        render_mode: "rgb_array", "ansi" or None.
        reveal_state: whether to put the hidden states in `info["state"]`.
        **parameters: the arguments of the function that builds the world.

    Attributes:
        world: the world that is played.
        model: its model.
    """

    def __init__(
        self,
        world: World | str,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        reveal_state: bool = False,
        **parameters: Any,
    ) -> None:
        modes = ["rgb_array", "ansi"]
        if render_mode is not None:
            require_choice("render mode for a vector env", render_mode, modes)
        self.num_envs = count = require_count("num_envs", num_envs, most=MAX_ENVS)
        self.world = build_world(world, parameters)
        self.model = self.world.model
        self.render_mode = render_mode
        self.reveal_state = reveal_state
        if not isinstance(autoreset_mode, AutoresetMode):
            require_choice("autoreset mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = RENDER_METADATA | {
            "render_modes": modes,
            "autoreset_mode": self.autoreset_mode,
        }
        # gym.make takes -1 to mean that there is no limit.
        self.max_episode_steps = None if max_episode_steps == -1 else max_episode_steps
        limit = _NO_TIME_LIMIT if self.max_episode_steps is None else self.max_episode_steps
        self._time_limit = require_count("max_episode_steps", limit)
        self._n_actions = len(self.model.action_names)
        self._action_bounds = bounds_of(self.model)
        self.single_action_space = action_space_of(self.model)
        self.single_observation_space = space = observation_space_of(self.world)
        self.action_space = batch_space(self.single_action_space, count)
        self.observation_space = batch_space(space, count)

        self._action_mask = action_mask_of(self.model)
        self._is_discrete = isinstance(self.model, DiscreteModel)
        self._batch = BatchState(
            streams=np.zeros(count, np.uint64),
            episodes=np.zeros(count, np.int64),
            keys=np.zeros(count, np.uint64),
            steps=np.full(count, EPISODE_OVER, np.int64),
            states=stepping.blank_states(self.model, space, count),
        )
        # A discrete model's observations are kept as codes, and decoded when they are returned.
        if self._is_discrete:
            self._observations: Array = np.zeros(count, np.int64)
        else:
            self._observations = np.zeros((count, *(space.shape or ())), space.dtype)
        self._decode = decoder(self.model, batched=True)
        self._seeded = False
        self._histories: list[list[StepRecord]] = [[] for _ in range(count if render_mode else 0)]
        self._bind_kernels()

    def _bind_kernels(self) -> None:
        """Make the parts that cannot be pickled: the bound kernels and the renderers."""
        given = (self.model, self.single_observation_space, self._batch)
        numbers = np.zeros(1, np.int64)
        flags = np.zeros(1, bool)
        self._start = stepping.bind(stepping.start_finished, *given, numbers)
        self._step = stepping.bind(
            stepping.step_running, *given, numbers, 0, numbers, np.zeros(1), flags, flags
        )
        self._renderers: list[EnvRenderer] = []

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_start": None, "_step": None, "_renderers": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._bind_kernels()

    @property
    def states(self) -> Array:
        """The hidden state of each env."""
        states = self._batch.states
        return np.array(list(states)) if states.dtype == object else states.copy()

    def action_masks(self) -> Bools:
        """Say which actions each env may take next.

        Returns:
            (N, A) booleans, which are all true unless the model has unavailable actions.
        """
        if self._action_mask is None:
            return np.ones((self.num_envs, self._n_actions), bool)
        if not self._seeded:
            raise gym.error.ResetNeeded("Call reset() before action_masks().")
        return np.asarray(self._action_mask[self._batch.states])

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start the next episode in every env, or in some of them.

        Args:
            seed: a number, which gives env i the seed `seed + i`; or a seed or None for each env.
            options: may hold "reset_mask", a boolean for each env that says whether to reset it.

        Returns:
            The observations of all the envs, and the `info` dict.
        """
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must hold {self.num_envs} booleans.")
        if not self._seeded:
            mask = np.ones(self.num_envs, bool)
            self._batch.streams[:] = children(stream(None, "env"), 0, self.num_envs)
            self._seeded = True
        if seed is not None:
            given, keys = self._streams_for(seed)
            self._batch.streams[mask & given] = keys[mask & given]
            self._batch.episodes[mask & given] = 0
        # Envs outside the mask stay as they are, even if their episode is over.
        steps = self._batch.steps.copy()
        self._batch.steps[:] = np.where(mask, EPISODE_OVER, 0)
        self._start(self._batch, self._observations)
        self._batch.steps[:] = np.where(mask, 0, steps)
        self._record_starts(mask)
        return self._decoded_observations(), self._info()

    def _streams_for(self, seed: int | Sequence[int | None]) -> tuple[Bools, Keys]:
        """Return which envs are given a seed, (N,), and the (N,) stream keys of those seeds."""
        if isinstance(seed, int | np.integer):
            first = require_count("The seed", seed, least=0)
            super().reset(seed=first)
            return np.ones(self.num_envs, bool), streams(first, self.num_envs, "env")
        if len(seed) != self.num_envs:
            raise ValueError(f"Expected {self.num_envs} seeds; got {len(seed)}.")
        given = np.array([each is not None for each in seed])
        return given, np.array([stream(each or 0, "env") for each in seed])

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        """Take an action in each env. One whose episode ends is reset as `autoreset_mode` says.

        Args:
            actions: (N,) action numbers for N envs or, if the model has real actions, (N, U).

        Returns:
            The observations; the (N,) rewards, `terminated` and `truncated`; and the `info` dict.
        """
        count = self.num_envs
        batch = self._batch
        chosen: Any
        if self._action_bounds is not None:
            chosen = checked_actions(self._action_bounds, actions, (count,))
        elif (chosen := checked_indices("action", actions, self._n_actions)).shape != (count,):
            raise ValueError(
                f"Expected {count} actions, one for each env; got shape {chosen.shape}."
            )
        needs_manual_reset = self.autoreset_mode is AutoresetMode.DISABLED
        if not self._seeded or (needs_manual_reset and (batch.steps == EPISODE_OVER).any()):
            raise gym.error.ResetNeeded("Call reset() before step().")
        if self._action_mask is not None:
            # An env whose episode is over resets on this step, and ignores its action.
            refused = ~self._action_mask[batch.states, chosen] & (batch.steps != EPISODE_OVER)
            if refused.any():
                first = refused.argmax()
                raise unavailable_action(self.model, batch.states[first], chosen[first])
        rewards = np.zeros(count)
        terminated = np.zeros(count, bool)
        truncated = np.zeros(count, bool)
        self._step(
            batch, chosen, self._time_limit, self._observations, rewards, terminated, truncated
        )
        # The envs that ended in the step before were skipped above, and are reset now.
        self._start(batch, self._observations)
        if self._histories:
            self._record_steps(chosen, rewards, terminated)
        stepping.mark_finished(batch.steps, terminated, truncated)
        final: dict[str, Any] = {}
        if (
            self.autoreset_mode is AutoresetMode.SAME_STEP
            and (over := batch.steps == EPISODE_OVER).any()
        ):
            final = self._final_info(over)
            self._start(batch, self._observations)
            self._record_starts(over)
        return self._decoded_observations(), rewards, terminated, truncated, self._info() | final

    def reset_finished(self) -> tuple[Any, dict[str, Any]]:
        """Begin the next episode in every env whose episode has ended.

        This is a quicker form of `reset` with those envs as its "reset_mask".

        Returns:
            The observations and the info of all the envs.
        """
        if not self._seeded:
            raise gym.error.ResetNeeded("Call reset() before reset_finished().")
        finished = self._batch.steps == EPISODE_OVER if self._histories else None
        self._start(self._batch, self._observations)
        if finished is not None:
            self._record_starts(finished)
        return self._decoded_observations(), self._info()

    def _decoded_observations(self) -> Any:
        return self._decode(self._observations) if self._decode else self._observations.copy()

    def _info(self, present: Bools | None = None) -> dict[str, Any]:
        """The batch's `info`. As in Gymnasium, "_key" marks the envs that have a "key"."""
        info: dict[str, Any] = {"state": self.states} if self.reveal_state else {}
        if self._action_mask is not None:
            info["action_mask"] = self.action_masks().astype(np.int8)
        for key in tuple(info):
            info[f"_{key}"] = np.ones(self.num_envs, bool) if present is None else present
        return info

    def _final_info(self, over: Bools) -> dict[str, Any]:
        """Return the entries in which Gymnasium's same-step mode reports the ended episodes."""
        observations = self._decoded_observations()
        last = np.full(self.num_envs, None)
        for i in over.nonzero()[0]:
            last[i] = observations[i]
        info = self._info(over)
        return {"final_obs": last, "_final_obs": over, "final_info": info, "_final_info": over}

    def _record_steps(self, actions: Array, rewards: Floats, terminated: Bools) -> None:
        """Add the latest step to each env's history, which is kept for rendering."""
        for i, history in enumerate(self._histories):
            action = actions[i] if self._action_bounds else int(actions[i])
            history.append(self._step_record(i, action, float(rewards[i]), bool(terminated[i])))
        self._record_starts(self._batch.steps == 0)

    def _record_starts(self, started: Bools) -> None:
        for i in started.nonzero()[0].tolist() if self._histories else ():
            self._histories[i] = [self._step_record(i, START, 0.0, False)]

    def _step_record(self, i: int, action: Any, reward: float, terminated: bool) -> StepRecord:
        observation = self._observations[i].copy()
        # The kernels overwrite a row of vector states, so the history needs a copy.
        state = self._batch.states[i : i + 1].copy()[0]
        return StepRecord(action, state, observation, reward, terminated)

    def render(self) -> tuple[Any, ...] | None:
        if self.render_mode is None:
            return None
        if not self._seeded:
            raise gym.error.ResetNeeded("Call reset() before render().")
        if not self._renderers:
            from .rendering.display import EnvRenderer

            fps = self.metadata["render_fps"]
            self._renderers = [
                EnvRenderer(self.world, self.render_mode, fps) for _ in self._histories
            ]
        pairs = zip(self._renderers, self._histories, strict=True)
        return tuple(renderer.render(history, None) for renderer, history in pairs)

"""Plays one agent step by step for someone to watch, with a scene to draw at every step."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from ...envs.episode_loop import EpisodeLoop
from ...envs.inspection import time_limit_of
from ...envs.model_env import ModelEnv
from ...envs.rendering.external_env import ExternalEnvPicture
from ...envs.rendering.picture import MistakeNote, Picture, Scene
from ...envs.rendering.scene_builder import SceneBuilder
from ...envs.spaces.batching import stack
from ...envs.world import Insight, StepRecord
from ...models.simulator import START
from ..base import Agent, require_fit
from .advantages.values import ValueFunction
from .env_masks import action_masks
from .episode_seeds import episode_keys, episode_seed
from .evaluate import DEFAULT_HORIZON
from .external_policy import ExternalPolicy
from .mistake_marker import MistakeMarker
from .normalizers import freeze_normalizers
from .same_model import require_same_model
from .signal_traces import SignalTraces


def drawable_copy(env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
    """Copy an env so that it can be drawn, whatever render mode it was made with.

    Args:
        env: any single env. It is left as it was.

    Returns:
        The copy, with the same wrappers, in the mode "rgb_array" if the env has that mode.
    """
    inner = env.unwrapped
    if type(inner) is ModelEnv:
        recorded = ModelEnv(inner.world, "rgb_array", inner.reveal_state)
        recorded.spec = inner.spec
        return deepcopy(env, {id(inner): recorded})
    # Windows and clocks cannot be copied. An env makes them again when it next draws.
    pygame_objects = (
        value for value in vars(inner).values() if type(value).__module__.startswith("pygame")
    )
    copy = deepcopy(env, {id(value): None for value in pygame_objects})
    if "rgb_array" in inner.metadata.get("render_modes", ()):
        copy.unwrapped.render_mode = "rgb_array"
    return copy


class Playthrough:
    """Plays the episodes of `evaluate(agent, env, seed=seed)` in a copy of the env.

    The agent decides as soon as it has observed, so a scene shows the action that comes next.

    Args:
        agent: any object with SB3's `predict`, or None for a person, who hands `step` the actions.
        env: the env to copy.
        label: the title of the scenes.
        seed: the seed of the evaluation whose episodes are played.
        values: the solver's values, if mistakes are to be marked. An agent's mistake is marked
            while it is the next action, and a person's once it has been made.

    Attributes:
        picture: draws the scenes.
        scene: what there is to draw now. It exists after the first `reset`.
        adviser: None, or an agent that follows a person's own actions and observations, and gives
            the scenes its action values. Set it before `reset`.
    """

    def __init__(
        self,
        agent: Any,
        env: gym.Env[Any, Any],
        label: str | None = None,
        seed: int = 0,
        values: ValueFunction | None = None,
    ) -> None:
        if agent is not None:
            agent = require_fit(agent, env)
            require_same_model(agent, [env])
        self.agent = agent
        self.adviser: Agent | None = None
        self.label = label
        self._seed = seed
        self.env = drawable_copy(env)
        # The copy is ours alone, so its wrappers are never restored.
        freeze_normalizers(self.env, agent, ExitStack())
        if not isinstance(agent, Agent | None):
            self._external = ExternalPolicy(agent, env)
        self._loop = EpisodeLoop(self.env, horizon=time_limit_of(env) or DEFAULT_HORIZON)
        self._is_default_horizon = time_limit_of(env) is None
        inner = self.env.unwrapped
        self._scene_builder = None
        # Behind a wrapper that changes the actions, the agent's choices would not fit the picture.
        if (
            isinstance(inner, ModelEnv)
            and inner.render_mode
            and inner.action_space == env.action_space
        ):
            self._scene_builder = SceneBuilder(inner.world)
            self._model_env = inner
        self.picture: Picture = (
            self._scene_builder.picture if self._scene_builder else ExternalEnvPicture(self.env)
        )
        space = self.env.action_space
        self._first_action = int(space.start) if isinstance(space, gym.spaces.Discrete) else None
        self._traces = SignalTraces.if_mixed(agent, self.env)
        self._marker = values and MistakeMarker(values, self.env)

    @property
    def steps(self) -> int:
        """How many steps the current episode has had."""
        return self._loop.latest.step

    def reset(self, episode: int = 0) -> None:
        """Begin an episode.

        Args:
            episode: its number in the evaluation, from 0.
        """
        self._loop.reset(episode_seed(self._seed, episode))
        keys = episode_keys(self._seed, episode, 1)
        decider = self.adviser or self.agent
        self._state: Any = decider.initial_state(keys) if isinstance(decider, Agent) else None
        self._history: list[StepRecord] = []
        self._return = 0.0
        if self._marker:
            self._marker.reset()
        self._update_scene(START)

    def step(self, choice: int | None = None) -> None:
        """Take one step, unless the episode is over.

        Args:
            choice: a person's action, counted from 0. By default the agent's action is taken.
        """
        if self._loop.over:
            return
        # A scene counts Discrete actions from 0, while the env's space may start anywhere.
        action = shown = self.scene.action if choice is None else choice
        if self._first_action is not None:
            action = np.dtype(self.env.action_space.dtype).type(shown + self._first_action)
        note = None
        if self._marker and self.agent is None:
            note = self._marker.judge(self.steps, shown)
        if self.adviser:
            self._state = self.adviser.with_actions(self._state, np.array([action]))
        self._loop.step(action)
        self._update_scene(shown, note)

    def _update_scene(self, last_action: Any, note: MistakeNote | None = None) -> None:
        """Take in the latest time step, let the agent decide, and build the scene of both.

        Args:
            last_action: the action that led to this step.
            note: what the marker of mistakes said of it, if a person chose it.
        """
        latest = self._loop.latest
        over = self._loop.over
        self._history.append(
            StepRecord(last_action, None, latest.observation, latest.reward, latest.terminated)
        )
        self._return += latest.reward
        env_ended_it = latest.terminated or latest.truncated
        cut_short = over and self._is_default_horizon and not env_ended_it
        # After a truncation, our own agents still update the belief that is shown.
        has_stopped = latest.terminated if isinstance(self.agent, Agent) else over
        if self.adviser and not over:
            _, advice = self._decide(self.adviser, latest.observation)
            action, insight = None, Insight(action_values=advice.action_values)
        elif self.agent is None or has_stopped:
            action, insight = None, Insight()
        else:
            action, insight = self._decide(self.agent, latest.observation)
        if self._marker and note is None:
            marker = self._marker
            note = marker.summary if action is None or over else marker.judge(self.steps, action)
        if self._scene_builder:
            scene = self._scene_builder.scene(self._model_env.history, insight)
        else:
            drawn = self.env.render_mode == "rgb_array"
            env_frame = np.array(self.env.render()) if drawn else None
            scene = Scene(self._history, self._return, insight, env_frame=env_frame)
        self.scene: Scene = replace(
            scene,
            total=self._return,
            title=f"{self.label or ''} (cut short)".lstrip() if cut_short else self.label,
            action=None if over else action,
            over=over,
            shows_actions=True,
            mistake_note=note,
            signals=self._traces.add(latest.observation, latest.first) if self._traces else {},
        )

    def _decide(self, agent: Any, observation: Any) -> tuple[Any, Insight]:
        """The agent's next action, counted from 0 if it is Discrete, and what the agent thinks."""
        space = self.env.observation_space
        starts = np.array([self._loop.latest.first])
        batch = stack(space, [observation])
        insight = Insight()
        if isinstance(agent, Agent):
            actions, self._state = agent.act(batch, self._state, starts, True)
            insight = agent.insight(self._state)
        else:
            masks = partial(action_masks, self.env, [self._loop.latest.info])
            actions, self._state = self._external.predict(batch, self._state, starts, True, masks)
        action = next(iterate(batch_space(self.env.action_space, 1), actions))
        return action if self._first_action is None else int(action) - self._first_action, insight

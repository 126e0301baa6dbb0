"""Shows an agent the belief in place of the observation, which makes the world an MDP."""

from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from ...models.discrete import DiscreteModel, FiniteModel, checked_indices
from ...models.filters.exact import ExactFilter
from ...models.io.files import PathLike
from ...models.numerics.arrays import Array, Bools
from ...models.simulator import START, Simulator
from ..coding.belief_features import BeliefTracker
from ..coding.model_coding import model_to_follow
from ..inspection import layers, single_spaces
from ..spaces.batching import as_batch, stack, take
from ..spaces.model_spaces import encode, encode_one
from ..worlds.own_model import as_model
from .checks import require_gymnasium_env


def _given(model: Simulator | PathLike | None) -> Simulator | None:
    return None if model is None else as_model(model, "BeliefObservation")


def _beliefs_for(env: Any, model: Simulator | None, count: int) -> "_ExactBeliefs | _FilterBeliefs":
    """Return what follows `count` copies of an env, or raise if the wrapper could not do so."""
    require_gymnasium_env(env, "BeliefObservation")
    if any(isinstance(layer, gym.wrappers.Autoreset) for layer in layers(env)):
        raise ValueError("BeliefObservation must see each reset: put Autoreset outside it.")
    model = model_to_follow(env, "BeliefObservation", model)
    shown, taken = single_spaces(env)
    if isinstance(model, DiscreteModel) and model.coding is None:
        return _ExactBeliefs(ExactFilter(model), shown, count)
    return _FilterBeliefs(model, shown, taken, count)


class _ExactBeliefs:
    """The exact filter's beliefs for a batch of envs, which show the observations of `shown`."""

    def __init__(self, exact: ExactFilter, shown: Any, count: int) -> None:
        self.space = gym.spaces.Box(0.0, 1.0, (exact.n_states,), np.float32)
        self._filter = exact
        self._shown = shown
        self._n_actions = exact.model.n_actions
        is_multiple = isinstance(shown, gym.spaces.MultiDiscrete)
        sizes = shown.nvec.tolist() if is_multiple else [int(shown.n)]
        self._encode = partial(encode_one, shown, sizes)
        self._beliefs = np.zeros((count, exact.n_states))
        self._belief, self._spare_belief = np.zeros((2, exact.n_states))

    def update_one(self, action: Any, observation: Any, terminated: bool) -> Array:
        """Follow one step of a single env, and return its belief. The action at reset is None."""
        if action is None:
            action = START
        elif not 0 <= action < self._n_actions:
            # The filter checks no bounds, and an inner wrapper may have let any action through.
            checked_indices("action", action, self._n_actions)
        prior = self._belief
        posterior: Array = self._spare_belief
        code = self._encode(observation)
        self._filter.condition_one(prior, int(action), code, terminated, posterior)
        self._belief = posterior
        self._spare_belief = prior
        return posterior.astype(np.float32)

    def update(self, starts: Bools, actions: Any, observations: Array, terminated: Bools) -> Array:
        """Follow one step of every env, and return the beliefs."""
        taken = checked_indices("action", actions, self._n_actions)
        taken[starts] = START
        codes = encode(self._shown, observations)
        self._beliefs = self._filter.condition(self._beliefs, taken, codes, terminated)[0]
        return self._beliefs.astype(np.float32)

    def restart(self, mask: Bools, observations: Array) -> Array:
        """Begin an episode in the envs under `mask`, and return every env's belief."""
        codes = encode(self._shown, observations[mask])
        starts = np.full(len(codes), START)
        self._beliefs[mask] = self._filter.condition(self._beliefs[mask], starts, codes)[0]
        return self._beliefs.astype(np.float32)


class _FilterBeliefs:
    """Any other filter's beliefs for a batch of envs. Its methods are those of `_ExactBeliefs`."""

    def __init__(self, model: Simulator, shown: Any, taken: Any, count: int) -> None:
        self._tracker = BeliefTracker(model, shown)
        self._shown = shown
        self._tracked = self._tracker.initial(count)
        self._any_actions = stack(taken, [deepcopy(taken).sample()] * count)
        limit = np.finfo(np.float32).max
        low, high = (0.0, 1.0) if isinstance(model, FiniteModel) else (-limit, limit)
        self.space = gym.spaces.Box(low, high, (self._tracker.width,), np.float32)

    def update_one(self, action: Any, observation: Any, terminated: bool) -> Array:
        actions = self._any_actions if action is None else np.array([action])
        starts = np.array([action is None])
        observations = as_batch(self._shown, observation)[0]
        return np.asarray(self.update(starts, actions, observations, np.array([terminated]))[0])

    def update(self, starts: Bools, actions: Any, observations: Array, terminated: Bools) -> Array:
        self._tracked = self._tracker.advance(self._tracked, actions, observations, starts)[0]
        return self._tracker.features(self._tracked).astype(np.float32)

    def restart(self, mask: Bools, observations: Array) -> Array:
        rows = np.flatnonzero(mask)
        if len(rows):
            started, _ = self._tracker.advance(
                take(self._tracked, rows),
                self._any_actions[rows],
                take(observations, rows),
                mask[rows],
            )
            self._tracked.keys[rows] = started.keys
            for name, array in vars(self._tracked.beliefs).items():
                if isinstance(array, np.ndarray):
                    array[rows] = getattr(started.beliefs, name)
        return self._tracker.features(self._tracked).astype(np.float32)


class BeliefObservation(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Replaces each observation by the belief, as float32.

    For a model with tables, that is the (S,) exact belief. For a Gaussian model, it is the Kalman
    filter's mean, followed by the upper triangle of its covariance, row by row. A learned memory
    network shows its readings and its memory variables, and any other learned network of over 2,000
    states shows the marginal of each variable.

    Args:
        env: an env. Given a vector env, the result is a vector wrapper.
        model: the model to filter with, or the file of a model or of an agent that learned one. A
            learned model fits any env with the spaces that it was learned in. By default it is the
            env's own model, whose observations the env must show.
    """

    def __new__(cls, env: Any = None, model: Simulator | PathLike | None = None) -> Any:
        if isinstance(env, VectorEnv):
            return _VectorBeliefObservation(env, _given(model))
        return super().__new__(cls)

    def __init__(self, env: Any, model: Simulator | PathLike | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, model=model)
        self._given_model = _given(model)
        self._beliefs = _beliefs_for(env, self._given_model, 1)
        super().__init__(env)
        self.observation_space = self._beliefs.space

    def reset(self, **options: Any) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self._beliefs.update_one(None, observation, False), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        belief = self._beliefs.update_one(action, observation, bool(terminated))
        return belief, reward, terminated, truncated, info

    def batched(self, envs: VectorEnv[Any, Any, Any]) -> VectorEnv[Any, Any, Any]:
        """Return the same wrapper around `envs`, the vector form of the inner env."""
        return _VectorBeliefObservation(envs, self._given_model)


class _VectorBeliefObservation(VectorWrapper):
    """`BeliefObservation` for a vector env, in any autoreset mode."""

    def __init__(self, env: VectorEnv[Any, Any, Any], model: Simulator | None) -> None:
        super().__init__(env)
        self._beliefs = _beliefs_for(env, model, env.num_envs)
        self._resets_in_same_step = env.metadata.get("autoreset_mode") is AutoresetMode.SAME_STEP
        self._was_done = np.zeros(env.num_envs, bool)
        self.single_observation_space = self._beliefs.space
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        mask = np.array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        observations, info = self.env.reset(seed=seed, options=options)
        return self._restart(observations, mask), info

    def step(self, actions: Any) -> tuple[Array, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        # In the step after an episode's end, the env discards the action and resets.
        starts = self._was_done
        terminated = np.ascontiguousarray(terminated, bool)
        self._was_done = done = terminated | truncated
        if not (self._resets_in_same_step and done.any()):
            beliefs = self._beliefs.update(starts, actions, observations, terminated)
            return beliefs, rewards, terminated, truncated, info
        # Finished envs have already reset, so their last observation is in the info.
        if isinstance(observations, np.ndarray):
            last = observations.copy()
            last[done] = list(info["final_obs"][done])
        else:
            space = self.env.single_observation_space
            each = [
                info["final_obs"][i] if done[i] else take(observations, i) for i in range(len(done))
            ]
            last = stack(space, each)
        final = self._beliefs.update(starts, actions, last, terminated)
        info = info | {"final_obs": np.full(self.num_envs, None)}
        for i in done.nonzero()[0]:
            info["final_obs"][i] = final[i]
        return self._restart(observations, done), rewards, terminated, truncated, info

    def _restart(self, observations: Array, mask: Bools) -> Array:
        self._was_done = self._was_done & ~mask
        return self._beliefs.restart(mask, observations)

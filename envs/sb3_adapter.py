"""Makes a Gymnasium vector env into a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ..models.errors import needs_extra
from ..models.numerics.arrays import Array, Bools, Ints
from .batches import batch_layers, reset_some, sub_envs
from .spaces.batching import take
from .vector_env import ModelVectorEnv

with needs_extra("sb3", "SB3VecEnv"):
    from stable_baselines3.common.vec_env import VecEnv
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

# The entries of `info` in which Gymnasium's same-step mode reports an episode that has ended.
_FINAL_KEYS = ("final_obs", "final_info")
# The entry of `info` by which SB3 tells a time limit from a true end.
_TRUNCATED_KEY = "TimeLimit.truncated"
# The batches that honour "reset_mask". Others, such as Gymnasium's CartPole batch, ignore it and
# restart every env.
_PARTLY_RESETTABLE = (ModelVectorEnv, SyncVectorEnv, AsyncVectorEnv)
# What a batch calls the attributes of a single env, where the names differ.
_BATCH_NAMES = {
    "observation_space": "single_observation_space",
    "action_space": "single_action_space",
    "state": "states",
}
# The attributes and methods of a batch that give one entry for each env.
_PER_ENV_ATTRIBUTES = ("state", "action_masks", "render")


class SB3VecEnv(VecEnv):
    """A Gymnasium vector env, in any autoreset mode, that behaves as SB3's `DummyVecEnv` does.

    `get_attr`, `set_attr` and `env_method` reach the single envs of a sync or async batch, through
    their wrappers. The envs of a compiled batch are one object, so an attribute is set, and a
    method is called, once for them all. For episode statistics, wrap the result in SB3's
    `VecMonitor`, or the vector env in Gymnasium's `RecordEpisodeStatistics`.

    Args:
        envs: the vector env, which stays available as `vector_env`.
    """

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        if not isinstance(envs, VectorEnv):
            raise ValueError("SB3VecEnv takes a Gymnasium vector env, such as gym.make_vec gives.")
        self.vector_env = envs
        batch = envs.unwrapped
        mode = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = getattr(batch, "autoreset_mode", mode)
        if mode is AutoresetMode.NEXT_STEP and not isinstance(batch, _PARTLY_RESETTABLE):
            raise ValueError(
                f"{type(batch).__name__} may not be able to reset one env alone, as SB3 "
                'needs. Make it with vectorization_mode="sync" or "async".'
            )
        self._resets_itself = mode is AutoresetMode.SAME_STEP
        if mode is AutoresetMode.NEXT_STEP and not getattr(batch, "shared_memory", True):
            raise ValueError(
                "Without shared memory, an AsyncVectorEnv would reset a finished env twice. "
                'Make it with autoreset_mode="SameStep".'
            )
        self._reuses_buffer = not getattr(batch, "copy", True)
        self._sub_envs = sub_envs(envs)
        self._has_been_reset = False
        # With no wrapper to inform, our own batch has a quicker way to reset its finished envs.
        self._reset_finished = envs.reset_finished if type(envs) is ModelVectorEnv else None
        self._next_seed: int | None = None
        self._next_options: list[dict[str, Any]] = [{}]
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Set the seeds of the next `reset`.

        Args:
            seed: env i is seeded with `seed + i`. None draws a seed at random.

        Returns:
            The seed of each env.
        """
        seeds = super().seed(None if seed is None else int(seed))
        self._next_seed = seeds[0]
        return seeds

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Set the options of the next `reset`.

        Args:
            options: one dict for all the envs, or a list with a dict for each.
        """
        if isinstance(options, dict | None):
            options = [options or {}]
        elif len(options) != self.num_envs:
            raise ValueError(f"Expected options for {self.num_envs} envs; got {len(options)}.")
        elif not isinstance(self.vector_env.unwrapped, _PARTLY_RESETTABLE):
            raise ValueError("This batch resets all its envs at once: give one dict of options.")
        self._next_options = deepcopy(options)

    def reset(self) -> Any:
        seed = self._next_seed
        options = self._next_options
        self._next_seed = None
        self._next_options = [{}]
        # Gymnasium gives one dict to all the envs that it resets, and must first reset them all.
        resets_all = len(options) == 1 or not self._has_been_reset
        if resets_all:
            observations, info = self.vector_env.reset(seed=seed, options=options[0] or None)
            self.reset_infos = _split_info(info, range(self.num_envs))
            self._has_been_reset = True
        for i in range(int(resets_all), len(options)):
            mask = np.arange(self.num_envs) == i
            observations, info = reset_some(self.vector_env, mask, seed, options[i])
            self.reset_infos[i] = _split_info(info, [i])[0]
        return self._safe_to_keep(observations)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.vector_env.step(self._actions)
        observations = self._safe_to_keep(observations)
        dones = terminated | truncated
        # Making these dicts is most of a large batch's step. `repeat` is quicker than `range`.
        infos: list[dict[str, Any]] = [{_TRUNCATED_KEY: False} for _ in repeat(0, self.num_envs)]
        if info:
            _split_info(info, range(self.num_envs), infos)
        finished = dones.nonzero()[0]
        if len(finished):
            observations = self._end_episodes(observations, info, infos, finished, terminated)
        return observations, np.array(rewards, np.float32), dones, infos

    def _end_episodes(
        self,
        observations: Any,
        info: dict[str, Any],
        infos: list[dict[str, Any]],
        finished: Ints,
        terminated: Bools,
    ) -> Any:
        """Report the ended episodes as SB3 does, and begin the next ones if the batch has not.

        Args:
            observations: the batch's observations after the step.
            info: the batch's info after the step.
            infos: SB3's info for each env. Those of the finished envs are completed in place.
            finished: the indices of the envs whose episodes have ended, in order.
            terminated: (N,): false where an episode was only truncated.

        Returns:
            The observations, with each finished env at the start of its next episode.
        """
        rows = finished.tolist()
        if self._resets_itself:
            last_observations = info["final_obs"][finished]
            reset_infos = _swap_in_final_infos(infos, _split_info(info["final_info"], rows), rows)
        else:
            if isinstance(observations, np.ndarray):
                last_observations = observations[finished]
            else:
                last_observations = [take(observations, i) for i in rows]
            if self._reset_finished:
                observations, info = self._reset_finished()
            else:
                mask = np.zeros(self.num_envs, bool)
                mask[finished] = True
                observations, info = reset_some(self.vector_env, mask)
            observations = self._safe_to_keep(observations)
            reset_infos = _split_info(info, rows)
        truncated_only = (~terminated[finished]).tolist()
        endings = zip(rows, last_observations, truncated_only, reset_infos, strict=True)
        for i, last_observation, is_truncated, reset_info in endings:
            self.reset_infos[i] = reset_info
            infos[i][_TRUNCATED_KEY] = is_truncated
            infos[i]["terminal_observation"] = last_observation
        return observations

    def _safe_to_keep(self, observations: Any) -> Any:
        """SB3 stores an observation only after the next step, which must not overwrite it."""
        return deepcopy(observations) if self._reuses_buffer else observations

    def close(self) -> None:
        self.vector_env.close()

    def get_images(self) -> Sequence[Any]:
        return self.vector_env.render() or [None] * self.num_envs

    def has_attr(self, attr_name: str) -> bool:
        return self._in_sub_envs(attr_name) or self._holder(attr_name) is not None

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        chosen = self._index_list(indices)
        if attr_name not in ("observation_space", "action_space") and self._in_sub_envs(attr_name):
            return [self._sub_envs[i].get(attr_name) for i in chosen]
        return self._per_env(attr_name, self._batch_attribute(attr_name), chosen)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        holder = None if self._in_sub_envs(attr_name) else self._holder(attr_name)
        if self._sub_envs and holder is None:
            for i in self._index_list(indices):
                self._sub_envs[i].set(attr_name, value)
        else:
            self._require_whole_batch(indices)
            setattr(holder or self.vector_env.unwrapped, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        chosen = self._index_list(indices)
        if self._in_sub_envs(method_name):
            return [self._sub_envs[i].call(method_name, *args, **kwargs) for i in chosen]
        method = self._batch_attribute(method_name)
        if method_name not in _PER_ENV_ATTRIBUTES:
            self._require_whole_batch(indices)
        return self._per_env(method_name, method(*args, **kwargs), chosen)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        around_all = any(isinstance(each, wrapper_class) for each in batch_layers(self.vector_env))
        if around_all or not self._sub_envs:
            return [around_all for _ in self._index_list(indices)]
        return [
            self._sub_envs[i].depth_of(wrapper_class) is not None for i in self._index_list(indices)
        ]

    def _index_list(self, indices: VecEnvIndices) -> list[int]:
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        return [every[i] for i in ([indices] if isinstance(indices, int | np.integer) else indices)]

    def _in_sub_envs(self, name: str) -> bool:
        """Return whether every single env has an attribute. A worker ends if asked for one it
        lacks.
        """
        return bool(self._sub_envs) and all(member.has(name) for member in self._sub_envs)

    def _holder(self, name: str) -> Any:
        """The outermost of the vector env and its wrappers that has an attribute, if any has."""
        name = _BATCH_NAMES.get(name, name)
        return next((each for each in batch_layers(self.vector_env) if hasattr(each, name)), None)

    def _batch_attribute(self, name: str) -> Any:
        if (holder := self._holder(name)) is None:
            raise AttributeError(f"The envs have no attribute {name!r}.")
        return getattr(holder, _BATCH_NAMES.get(name, name))

    def _per_env(self, name: str, value: Any, chosen: list[int]) -> list[Any]:
        """Return a batch's attribute once for each chosen env, or that env's entry of it."""
        splits = name in _PER_ENV_ATTRIBUTES and np.iterable(value)
        return [value[i] if splits else value for i in chosen]

    def _require_whole_batch(self, indices: VecEnvIndices) -> None:
        if len(set(self._index_list(indices))) != self.num_envs:
            raise ValueError("The envs of this batch share that attribute: leave out `indices`.")


def _split_info(
    info: dict[str, Any], rows: Sequence[int], infos: list[dict[str, Any]] | None = None
) -> list[dict[str, Any]]:
    """Turn Gymnasium's dict of arrays into SB3's list of dicts.

    Args:
        info: the batch's info. The array "_name" marks the envs that have the entry "name", and
            without that array all have it.
        rows: the indices of the envs that are wanted, in order.
        infos: a dict for each of those envs to add the entries to. By default they are new.

    Returns:
        The dict of each env in `rows`.
    """
    if infos is None:
        infos = [{} for _ in rows]
    for name, values in info.items():
        if name in _FINAL_KEYS or (str(name).startswith("_") and name[1:] in info):
            continue
        marks = info.get(f"_{name}")
        if marks is not None and len(rows) < len(marks):
            marks = marks[rows]
        places = range(len(rows)) if marks is None else marks.nonzero()[0].tolist()
        if isinstance(values, dict):
            parts = _split_info(values, [rows[place] for place in places])
        elif isinstance(values, list | np.ndarray) and np.iterable(values):
            parts = [values[rows[place]] for place in places]
        else:
            parts = [values] * len(places)
        for place, part in zip(places, parts, strict=True):
            infos[place][name] = part
    return infos


def _swap_in_final_infos(
    infos: list[dict[str, Any]], final_infos: list[dict[str, Any]], finished: list[int]
) -> list[dict[str, Any]]:
    """Give SB3 the info of an episode's last step, where same-step mode gives that of the reset.

    Args:
        infos: the info of every env, changed in place.
        final_infos: the last step's info, for each finished env.
        finished: the indices of those envs.

    Returns:
        The reset's info, for each finished env.
    """
    reset_infos = [infos[i] for i in finished]
    for i, final_info, reset_info in zip(finished, final_infos, reset_infos, strict=True):
        infos[i] = final_info
        del reset_info[_TRUNCATED_KEY]
        # A vector wrapper adds its episode statistics outside the final info.
        if "episode" in reset_info and "episode" not in final_info:
            final_info["episode"] = reset_info.pop("episode")
    return reset_infos

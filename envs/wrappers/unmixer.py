"""What `ICAObservation` does, whichever kind of env it wraps."""

import copy
import math
import secrets
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np

from ...models.arrays import Array
from ...models.errors import require_count
from ...models.ica.checks import MAX_CHANNELS
from ...models.ica.estimator import ICA

ICALike: TypeAlias = ICA | Mapping[str, Any] | None
# Resets an env with a seed, and then yields a batch of observations for every step of random play.
RandomPlay: TypeAlias = Callable[[int, gym.Space[Any]], Iterator[Array]]

CALIBRATION = 2000
_LEAST_ROUNDS = 50  # a wide vector env would otherwise show nothing but the starts of episodes
_CALIBRATION_STREAM = 0x1CA
# Sources have no natural bound, but Gymnasium's checker wants one whose range fits in a float32.
_BOUND = 1e38


def as_ica(ica: ICALike) -> ICA:
    """An ICA itself, or the one that its options or `ICA.to_dict` describe."""
    if isinstance(ica, ICA):
        return ica
    if ica is not None and not isinstance(ica, Mapping):
        raise ValueError(f"ica must be an ICA or a dict of its options; got {ica!r}.")
    return ICA.from_dict(ica or {})


def count_channels(space: gym.Space[Any], ica: ICA) -> int:
    """How many numbers an observation holds, if `ica` can unmix them."""
    if not isinstance(space, gym.spaces.Box):
        raise ValueError(f"ICA unmixes Box observations, and this env's are {space}.")
    channels = require_count("The observation's size", math.prod(space.shape), most=MAX_CHANNELS)
    if ica.fitted and ica.n_features_in_ != channels:
        raise ValueError(
            f"This ICA was fitted to {ica.n_features_in_} channels, and the env has {channels}."
        )
    return channels


def unmix(ica: ICA, channels: Array) -> Array:
    """`ica.transform` for (..., C), in float32, without the checks that would dominate a step."""
    return np.asarray(np.dot(channels - ica.mean_, ica.components_.T), np.float32)


class Unmixer:
    """Calibrates an ICA, applies it to observations and, if asked, keeps refitting it."""

    def __init__(self, space: gym.Space[Any], ica: ICALike, adapt_every: int | None) -> None:
        self.ica = as_ica(ica)
        self.adapt_every = adapt_every
        if adapt_every is not None:
            require_count("adapt_every", adapt_every)
        self._channels = count_channels(space, self.ica)
        self._pending: list[Array] = []

    @property
    def space(self) -> gym.spaces.Box:
        return gym.spaces.Box(-_BOUND, _BOUND, (self.ica.n_components_,), np.float32)

    def calibrate(
        self, play: RandomPlay, actions: gym.Space[Any], envs: int, steps: int, seed: int
    ) -> int:
        """Fit the ICA to random play unless it is fitted already. Return the steps that took."""
        if self.ica.fitted:
            return 0
        steps = require_count("calibration", steps, least=_LEAST_ROUNDS)
        rounds = max(math.ceil(steps / envs), _LEAST_ROUNDS)
        rng = np.random.default_rng([require_count("The seed", seed, 0), _CALIBRATION_STREAM])
        env_seed, action_seed = rng.integers(2**31, size=2).tolist()
        actions = copy.deepcopy(actions)
        actions.seed(action_seed)
        seen = [np.array(batch) for batch in islice(play(env_seed, actions), rounds + 1)]
        # Left as it is, every copy of the env would go on to play the very same episodes.
        next(play(secrets.randbits(31), actions))
        self.ica.fit(np.reshape(seen, (-1, self._channels)))
        return rounds * envs

    def one(self, observation: Array) -> Array:
        """Unmix one observation."""
        return unmix(self.ica, np.ravel(observation))

    def many(self, observations: Array) -> Array:
        """Unmix a batch."""
        return unmix(self.ica, observations.reshape(-1, self._channels))

    def adapt(self, observations: Array) -> bool:
        """Take note of a step's observations. Return whether the ICA was refitted."""
        if self.adapt_every is None:
            return False
        self._pending.append(np.array(observations).reshape(-1, self._channels))
        if len(self._pending) * len(self._pending[0]) < self.adapt_every:
            return False
        samples, self._pending = np.concatenate(self._pending), []
        self.ica.partial_fit(samples)
        return True

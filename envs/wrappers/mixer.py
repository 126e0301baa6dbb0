"""What `MixObservation` computes, for a batch of envs: channels = matrix @ sources + noise.

The sources are the observation's own values, followed by the interference. Every draw is keyed by
the env's seed, its episode and its step, so the interference is the same whoever plays.
"""

import math
import reprlib
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ...models.ica.checks import MAX_CHANNELS
from ...models.numerics.arrays import Array, Bools, Floats, Ints
from ...models.numerics.checks import require_choice, require_count
from ...models.numerics.draws import Keys, children, derive, stream, streams, uniform
from ...models.numerics.kernels import kernel
from ..spaces.nested import discrete_ranges

Interference: TypeAlias = Sequence[str | Mapping[str, Any]]

# The kinds of interference, with their default options. The amplitudes are of the order of the
# temperature tracker's range. The periods, in steps, are not whole numbers or multiples of each
# other, so that the waves do not stay in phase.
DEFAULT_INTERFERENCE = {
    "hum": {"amplitude": 4.0, "period": 7.3},
    "spikes": {"amplitude": 2.0},
    "drift": {"amplitude": 5.0, "period": 31.7},
}
# The kernel knows each kind by its position in that table.
_HUM = 0
_SPIKES = 1  # The third and last kind is the drift.
# A bound, in scales, on a Laplace or Gaussian draw made from a 53-bit uniform, since -log(2**-53)
# is 36.7.
_LARGEST_DRAW = 38
# A source that may be larger than this counts as unbounded, since its mix could overflow a float32.
_LARGEST_BOUNDED_SOURCE = 1e30
# The bounds of the observation space are widened by this factor, to allow for rounding to float32.
_ROUNDING_MARGIN = 1.001


class ChannelMixer:
    """Mixes the observations of a batch of envs, and counts each env's episodes and steps.

    Args:
        space: the observation space of one env, before mixing.
        count: the number of envs.
        interference: as for `MixObservation`.
        matrix: (channels, sources), or None for a random square matrix.
        noise: the standard deviation of each channel's Gaussian noise.
        seed: the seed of the random matrix.

    Attributes:
        space: the observation space of one env, after mixing.
        steps: (count,): each env's step in its episode, which the wrapper advances.
    """

    def __init__(
        self,
        space: gym.Space[Any],
        count: int,
        interference: Interference,
        matrix: ArrayLike | None,
        noise: object,
        seed: int,
    ) -> None:
        self._centre, magnitudes = _centre_and_magnitudes(space)
        named: Any = interference if isinstance(interference, list | tuple) else [interference]
        self.interference = [_with_defaults(source) for source in named]
        rows = [
            (
                list(DEFAULT_INTERFERENCE).index(each["kind"]),
                each["amplitude"],
                each.get("period", 1),
            )
            for each in self.interference
        ]
        self._waves = np.array(rows, np.float64).reshape(-1, 3)
        size = require_count(
            "The number of sources", len(magnitudes) + len(rows), most=MAX_CHANNELS
        )
        self.matrix = (
            _seeded_matrix(size, seed) if matrix is None else _checked_matrix(matrix, size)
        )
        if not (isinstance(noise, Real) and 0 <= float(noise) < math.inf):
            raise ValueError(f"noise must be a deviation, 0 or more; got {noise!r}.")
        self.noise = float(noise)

        kinds, amplitudes, _ = self._waves.T
        magnitudes = np.concatenate(
            [magnitudes, amplitudes * np.where(kinds == _SPIKES, _LARGEST_DRAW, 1)]
        )
        bound = np.full(len(self.matrix), np.inf, np.float32)
        if magnitudes.max() < _LARGEST_BOUNDED_SOURCE:
            largest = np.abs(self.matrix) @ magnitudes + _LARGEST_DRAW * self.noise
            bound[:] = _ROUNDING_MARGIN * largest
        self.space = gym.spaces.Box(-bound, bound, dtype=np.float32)

        self._streams = children(stream(None, "mix"), 0, count)
        self._episodes = np.zeros(count, np.int64)
        self.steps = np.zeros(count, np.int64)

    def options(self) -> dict[str, Any]:
        """Return the arguments of `MixObservation` that give the same mix, as JSON values."""
        matrix = self.matrix.tolist()
        return {"interference": self.interference, "matrix": matrix, "noise": self.noise}

    def start_episodes(self, mask: Bools, seed: int | Sequence[int | None] | None = None) -> None:
        """Begin a new episode of interference in some envs.

        Args:
            mask: (count,), true for the envs that begin one.
            seed: as for a vector env's `reset`. An env with a seed begins that seed's first
                episode.
        """
        self._episodes += mask
        self.steps[mask] = 0
        if isinstance(seed, int | np.integer):
            self._streams[mask] = streams(seed, len(mask), "mix")[mask]
            self._episodes[mask] = 0
            return
        for index, each in enumerate(() if seed is None else seed):
            if mask[index] and each is not None:
                self._streams[index] = stream(each, "mix")
                self._episodes[index] = 0

    def mix(self, observations: Any) -> Array:
        """Return the (count, channels) mix of `observations`, which hold one for each env."""
        signals = np.array(observations, np.float64).reshape(len(self.steps), len(self._centre))
        clocks = self._streams, self._episodes, self.steps
        return _mix(*clocks, signals, self._centre, self._waves, self.matrix, self.noise)


@kernel
def _mix(
    env_keys: Keys,
    episodes: Ints,
    steps: Ints,
    signals: Floats,
    centre: Floats,
    waves: Floats,
    matrix: Floats,
    noise: float,
) -> Array:
    """Mix N envs' signals of D values with K waves of interference into C channels.

    Args:
        env_keys: (N,): each env's stream key.
        episodes: (N,): the number of its episode.
        steps: (N,): its step in that episode.
        signals: (N, D): its observation.
        centre: (D,): what is subtracted from an observation.
        waves: (K, 3): the kind, amplitude and period of each interference.
        matrix: (C, D + K): the mixing matrix.
        noise: the standard deviation of each channel's noise.

    Returns:
        (N, C) float32.
    """
    channels = np.empty((len(signals), len(matrix)), np.float32)
    sources = np.empty(matrix.shape[1])
    for env in range(len(signals)):
        episode_key = derive(env_keys[env], episodes[env])
        phase_key = derive(episode_key, 0)
        key = derive(episode_key, steps[env] + 1)
        for j in range(len(centre)):
            sources[j] = signals[env, j] - centre[j]
        for j in range(len(waves)):
            turns = uniform(derive(phase_key, j)) + steps[env] / waves[j, 2]
            turns -= math.floor(turns)
            if waves[j, 0] == _HUM:
                wave = math.sin(2 * math.pi * turns)
            elif waves[j, 0] == _SPIKES:
                # A Laplace draw: the whole part gives its sign, and the fraction its size.
                draw = 2 * uniform(derive(key, j))
                wave = math.copysign(math.log(1 - (draw - math.floor(draw))), draw - 1)
            else:
                wave = 2 * turns - 1
            sources[len(centre) + j] = waves[j, 1] * wave
        radius = angle = 0.0
        for i in range(len(matrix)):
            if i % 2 == 0:  # Box and Muller's method gives two Gaussians from two uniforms.
                radius = math.sqrt(-2 * math.log(1 - uniform(derive(key, len(waves) + i))))
                angle = 2 * math.pi * uniform(derive(key, len(waves) + i + 1))
            total = noise * radius * (math.sin(angle) if i % 2 else math.cos(angle))
            for j in range(len(sources)):
                total += matrix[i, j] * sources[j]
            channels[env, i] = total
    return channels


def _centre_and_magnitudes(space: gym.Space[Any]) -> tuple[Floats, Floats]:
    """What to subtract from each of an observation's values, and how large it can then be."""
    if isinstance(space, gym.spaces.Box):
        extremes = np.abs([space.low.ravel(), space.high.ravel()], dtype=np.float64)
        return np.zeros(extremes.shape[1]), extremes.max(axis=0)
    if (ranges := discrete_ranges(space)) is None:
        raise ValueError(f"Cannot mix {space}: wrap the env in FlattenObservation first.")
    half_widths = (ranges.sizes - 1) / 2
    return ranges.starts + half_widths, half_widths


def _with_defaults(source: str | Mapping[str, Any]) -> dict[str, Any]:
    """Check one interference, given by name or as a dict, and fill in its missing options."""
    given = dict(source) if isinstance(source, Mapping) else {"kind": source}
    kind = given.pop("kind", None)
    require_choice("kind of interference", kind, DEFAULT_INTERFERENCE)
    defaults = DEFAULT_INTERFERENCE[str(kind)]
    for name, value in given.items():
        require_choice(f"option of {kind}", name, defaults)
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"The {name} of {kind} must be a positive number; got {value!r}.")
    return {"kind": kind} | {name: float(value) for name, value in (defaults | given).items()}


def _seeded_matrix(size: int, seed: int) -> Floats:
    """Draw a matrix with singular values from 1 to 2, so that no source is lost in the noise."""
    rng = np.random.default_rng(require_count("The seed", seed, least=0))
    left, _, right = np.linalg.svd(rng.standard_normal((size, size)))
    return np.asarray(left * rng.uniform(1, 2, size) @ right)


def _checked_matrix(matrix: ArrayLike, size: int) -> Floats:
    try:
        checked = np.array(matrix, np.float64, order="C")
    except (TypeError, ValueError):
        checked = np.empty(0)
    if checked.shape[1:] != (size,) or not checked.size or not np.isfinite(checked).all():
        raise ValueError(
            f"The matrix needs a row of {size} finite numbers for each channel: one for each value "
            f"of the observation, then one for each interference. Got {reprlib.repr(matrix)}."
        )
    return checked

"""The temperature tracker, heard through four channels that each mix it with interference.

Actions and reward: as in the tracker.
Observation: `matrix @ (reading - 15, hum, spikes, drift)`, plus Gaussian `noise`.
The other parameters are the tracker's.
"""

from typing import Any

from numpy.typing import ArrayLike

from ..model_env import RENDER_METADATA, ModelEnv
from ..vector_env import ModelVectorEnv
from ..wrappers.mix import MixObservation, VectorMixObservation

TRACKER = "beliefgym.envs.worlds.temperature_tracker:temperature_tracker"
MATRIX = (
    (1.0, 0.8, -0.6, 0.5),
    (0.7, -1.0, 0.5, 0.8),
    (-0.8, 0.5, 1.0, 0.7),
    (0.6, 0.7, 0.8, -1.0),
)


def make_env(matrix: ArrayLike = MATRIX, noise: float = 0.02, **options: Any) -> MixObservation:
    return MixObservation(ModelEnv(TRACKER, **options), matrix=matrix, noise=noise)


def make_vector_env(
    matrix: ArrayLike = MATRIX, noise: float = 0.02, **options: Any
) -> VectorMixObservation:
    return VectorMixObservation(ModelVectorEnv(TRACKER, **options), matrix=matrix, noise=noise)


# gym.make reads the render modes off the entry point.
make_env.metadata = RENDER_METADATA  # type: ignore[attr-defined]

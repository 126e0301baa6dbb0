from .inspection import make_env as make_env
from .model_env import ModelEnv as ModelEnv
from .sb3_adapter import SB3VecEnv as SB3VecEnv
from .vector_env import ModelVectorEnv as ModelVectorEnv
from .world import World as World
from .wrappers.belief import BeliefObservation as BeliefObservation
from .wrappers.ica import ICAObservation as ICAObservation
from .wrappers.mix import MixObservation as MixObservation

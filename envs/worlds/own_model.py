"""A user's own model, or its file, as a world."""

import os
import zipfile
from typing import Any

from gymnasium import Space

from ...models.discrete import DiscreteModel
from ...models.files import PathLike
from ...models.markov.pomdp import POMDP
from ...models.simulator import Simulator
from ..world import World


def own_model(
    *, model: Simulator | PathLike | None = None, observation_space: Space[Any] | None = None
) -> World:
    """`model` is any `Simulator`, a .pomdp file, or a file that a model's `save` wrote."""
    if isinstance(model, str | os.PathLike):
        model = DiscreteModel.load(model) if zipfile.is_zipfile(model) else POMDP.read(model)
    if not isinstance(model, Simulator):
        raise ValueError(f"POMDP-v0 needs model=, a model or the path of one; got {model!r}.")
    return World(model, observation_space=observation_space)

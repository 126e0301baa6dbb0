"""A user's own model, or its file, as a world."""

import os
import zipfile
from typing import Any

from gymnasium import Space

from ...models.io.archives import read_archive
from ...models.io.files import PathLike
from ...models.simulator import Simulator
from ...models.stored import unpack_model
from ...models.tabular.pomdp import POMDP
from ..world import World


def own_model(
    *, model: Simulator | PathLike | None = None, observation_space: Space[Any] | None = None
) -> World:
    """Make a world of the user's model, with the picture that suits any model.

    Args:
        model: any `Simulator`, a .pomdp or .pomdpx file, or a saved model or learning agent.
        observation_space: as for `World`.

    Returns:
        The world.
    """
    return World(as_model(model, "POMDP-v0"), observation_space=observation_space)


def as_model(model: object, user: str) -> Simulator:
    """Return `model`, read from its file if it is a path. An error names `user` as the caller."""
    if isinstance(model, str | os.PathLike):
        return _saved_model(model) if zipfile.is_zipfile(model) else POMDP.read(model)
    if not isinstance(model, Simulator):
        raise ValueError(f"{user} needs model=, a model or the path of one; got {model!r}.")
    return model


def _saved_model(path: PathLike) -> Simulator:
    """Return the model in a saved model, or the one that a saved agent has learned."""
    content = read_archive(path, "model", "agent")
    if "task" not in content:
        return unpack_model(content)
    if not content.get("model"):
        raise ValueError(
            f"{path} holds a saved agent with no learned model to share. If it is a bayes-net "
            "agent from beliefgym 0.1.0, load it and save it again."
        )
    return unpack_model(content["model"])

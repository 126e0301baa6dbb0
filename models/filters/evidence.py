"""Actions and observations as users give them to a filter: numbers, names or None."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Ints
from ..discrete import DiscreteModel, checked_indices
from ..errors import ImpossibleEvidenceError, require_choice
from ..simulator import SKIPPED, START, Simulator


def action_codes(model: Simulator, actions: Any) -> Ints:
    names = model.action_names
    if actions is None and len(names) == 1:
        actions = 0
    if type(actions) is int and 0 <= actions < len(names):
        return np.array(actions)
    return checked_indices("action", _numbered("action", actions, names), len(names))


def observation_codes(model: DiscreteModel, observations: Any) -> Ints:
    """None, like `SKIPPED`, stands for a reading that was not taken."""
    if type(observations) is int and 0 <= observations < model.n_symbols:
        return np.array(observations)
    if not (isinstance(observations, np.ndarray) and observations.dtype.kind in "iu"):
        names = getattr(model, "observation_names", ())
        observations = _numbered("observation", observations, names)
    return checked_indices("observation", observations, model.n_symbols, least=SKIPPED)


def spread(what: str, values: Ints, shape: tuple[int, ...]) -> Ints:
    """One value for each belief of a batch of the given shape, as a flat array."""
    if values.shape == shape:
        return values.reshape(-1)
    if values.ndim:
        raise ValueError(f"Expected one {what} for each belief, shape {shape}; got {values.shape}.")
    return np.full(shape, values).reshape(-1)


def impossible(model: Simulator, action: int, observation: int) -> ImpossibleEvidenceError:
    when = "at the start" if action == START else f"after action {model.action_names[action]!r}"
    what = "The episode's going on" if observation == SKIPPED else f"Observation {observation}"
    return ImpossibleEvidenceError(f"{what} {when} is impossible evidence: its probability is 0.")


def _numbered(what: str, values: Any, names: Sequence[str]) -> Any:
    if isinstance(values, str):
        require_choice(what, values, names)
        return list(names).index(values)
    if isinstance(values, list | tuple):
        return [_numbered(what, value, names) for value in values]
    return SKIPPED if values is None and what == "observation" else values

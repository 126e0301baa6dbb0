"""Reads the actions and observations that users give to a filter: numbers, names or None."""

from collections.abc import Callable, Sequence, Sized
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..discrete import DiscreteModel, checked_indices, tables_of
from ..errors import ImpossibleEvidenceError
from ..numerics.arrays import Floats, Ints
from ..numerics.checks import require_choice
from ..real_actions import Bounds, checked_actions
from ..simulator import SKIPPED, START, Simulator


def action_codes(model: Simulator, actions: Any) -> Ints:
    """Return the numbers of some actions, in the shape that they were given.

    Args:
        model: the model whose actions they are.
        actions: a number, a name, or nested lists of them. None will do if there is one action.
    """
    names = model.action_names
    if actions is None and len(names) == 1:
        actions = 0
    if type(actions) is int and 0 <= actions < len(names):
        return np.array(actions)
    if isinstance(actions, float | np.floating) and not isinstance(model, DiscreteModel):
        raise ValueError(
            f"Illegal action {actions!r}: this model's actions are whole numbers, 0 to "
            f"{len(names) - 1}. A model with real actions needs action_bounds=(low, high)."
        )
    numbers = _names_to_numbers("action", actions, lambda: names)
    return checked_indices("action", numbers, len(names))


def observation_codes(model: DiscreteModel, observations: Any) -> Ints:
    """Return the numbers of some observations, with `SKIPPED` for a reading that was not taken.

    Args:
        model: the model whose observations they are.
        observations: a number, a name, None for a skipped reading, or nested lists of them. With
            several sensors, a row of numbers is one observation, as the env shows it.
    """
    if type(observations) is int and 0 <= observations < model.n_symbols:
        return np.array(observations)
    if len(model.observation_sizes) > 1 and isinstance(observations, list | tuple | np.ndarray):
        observations = _encode_sensor_rows(observations, model.observation_sizes)
    if not (isinstance(observations, np.ndarray) and observations.dtype.kind in "iu"):
        observations = _names_to_numbers(
            "observation",
            observations,
            lambda: model.observation_names or tables_of(model).observation_names or (),
        )
    return checked_indices("observation", observations, model.n_symbols, least=SKIPPED)


def one_per_belief(what: str, values: Ints, shape: tuple[int, ...]) -> Ints:
    """Return a flat array with one value for each belief of a batch.

    Args:
        what: what a value is, for the error message.
        values: an array of the batch's shape, or a single value for all.
        shape: the shape of the batch, which is () for a single belief.
    """
    if values.shape == shape:
        return values.reshape(-1)
    if values.ndim:
        raise ValueError(f"Expected one {what} for each belief, shape {shape}; got {values.shape}.")
    return np.full(shape, values).reshape(-1)


def real_action_per_belief(bounds: Bounds, actions: Any, shape: tuple[int, ...]) -> Floats:
    """Return checked (B, U) real actions, with a row for each belief of a batch.

    Args:
        bounds: the model's `action_bounds`.
        actions: an action for each belief, or a single one for all.
        shape: the shape of the batch, which is () for a single belief.
    """
    size = len(bounds[0])
    is_single = np.shape(actions) in ((), (size,))
    checked = checked_actions(bounds, actions, () if is_single else shape)
    return np.full((*shape, size), checked).reshape(-1, size)


def split_episodes(
    bounds: Bounds | None, actions: Any, observations: Any, terminated: ArrayLike
) -> tuple[tuple[int, ...], list[tuple[Any, Any, bool]]]:
    """Split a batch into its episodes. The actions show its shape, since observations may have any.

    Args:
        bounds: the model's `action_bounds`.
        actions: (..., T) numbered actions, or (..., T, U) real ones. If U is 1, it may be left out.
        observations: a sequence for each episode, along the same leading axes.
        terminated: whether the last step ended the episode, for all or for each.

    Returns:
        The batch's shape, which is () for one episode; and each episode's three arguments.
    """
    # Iterating over a DataFrame would give its column names, and not its rows.
    actions, observations = (
        np.asarray(given) if hasattr(given, "__array__") else given
        for given in (actions, observations)
    )
    try:
        shape = np.shape(actions)
    except ValueError:
        raise ValueError(
            "The episodes of a batch, and their actions, must be of one length."
        ) from None
    if not shape:
        raise ValueError(f"Expected a list with an action for each step; got {actions!r}.")
    has_vector_axis = bounds is not None and (len(bounds[0]) > 1 or shape[-1] == 1)
    batch = shape[:-2] if has_vector_axis else shape[:-1]
    if 0 in batch:
        raise ValueError("The batch holds no episode.")
    episodes = [(actions, observations)]
    for count in batch:
        if not all(isinstance(seen, Sized) and len(seen) == count for _, seen in episodes):
            raise ValueError(
                f"Actions of shape {shape} are a batch of shape {batch}, so the observations must "
                "have those leading axes too."
            )
        episodes = [pair for episode in episodes for pair in zip(*episode, strict=True)]
    if batch and not all(np.iterable(seen) for _, seen in episodes):
        raise ValueError(f"Actions of shape {shape} are a batch: give each episode's observations.")
    ended = np.full(batch, terminated, bool).ravel().tolist()
    return batch, [(*episode, end) for episode, end in zip(episodes, ended, strict=True)]


def impossible_evidence(model: Simulator, action: int, observation: int) -> ImpossibleEvidenceError:
    """Return the error for a step whose probability is zero.

    Args:
        model: the model that rules the step out.
        action: the number of its action, or `START`.
        observation: the number of its observation, or `SKIPPED`.
    """
    when = "at the start" if action == START else f"after action {model.action_names[action]!r}"
    what = "The episode's going on" if observation == SKIPPED else f"Observation {observation}"
    return ImpossibleEvidenceError(f"{what} {when} is impossible evidence: its probability is 0.")


def _encode_sensor_rows(values: Any, sizes: tuple[int, ...]) -> Any:
    """Replace each row of the sensors' readings by its code, and leave names and None alone."""
    if isinstance(values, list | tuple) and not any(isinstance(v, Number) for v in values):
        return [
            value if value is None or isinstance(value, str) else _encode_sensor_rows(value, sizes)
            for value in values
        ]
    rows = np.asarray(values)
    if not rows.ndim:
        return rows
    try:
        return np.ravel_multi_index(tuple(np.moveaxis(rows, -1, 0)), sizes)
    except (TypeError, ValueError):
        raise ValueError(
            f"Illegal observation {values!r}: it needs one whole number for each sensor, "
            f"below {sizes}."
        ) from None


def _names_to_numbers(what: str, values: Any, names: Callable[[], Sequence[str]]) -> Any:
    # `names` is called only if there is a name to look up, since it may have to build tables.
    if isinstance(values, str):
        require_choice(what, values, names())
        return names().index(values)
    if isinstance(values, np.ndarray) and values.dtype.kind in "UO":
        return _names_to_numbers(what, values.tolist(), names)
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {int}:
        return [_names_to_numbers(what, value, names) for value in values]
    return SKIPPED if values is None and what == "observation" else values

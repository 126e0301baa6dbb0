"""The action mask that an agent must obey in an MDP with unavailable actions."""

from ..envs.inspection import layers, visible_model
from ..models.discrete import action_mask_of
from ..models.errors import UnsuitableError
from ..models.numerics.arrays import Bools
from .task import Task


def required_mask(task: Task) -> Bools | None:
    """Find which actions the task's env allows in each state.

    Args:
        task: the agent's task, with or without an env.

    Returns:
        (S, A) booleans, to be indexed by the observation. None if the env allows every action.

    Raises:
        UnsuitableError: if there is a mask, but a wrapper hides the state or renumbers the actions.
    """
    if task.env is None:
        return None
    *_, inner = layers(task.env)
    model = vars(inner).get("model")
    if (available := action_mask_of(model)) is not None:
        try:
            visible_model(task.env, task.name, model)
        except UnsuitableError as error:
            raise UnsuitableError(f"To avoid this env's unavailable actions, {error}") from None
    return available

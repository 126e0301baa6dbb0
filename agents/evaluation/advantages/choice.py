"""Chooses the value function for an env, and keeps the last few, since they take time to make."""

from functools import lru_cache
from typing import Any

from ....envs.inspection import model_of
from ....models.discrete import DiscreteModel, tables_of
from ....models.errors import UnsuitableError
from ....models.solvers.reference import reference_policy
from ....models.tabular.pomdp import POMDP
from ..model_access import Alteration, alteration_of, shows_model_codes, why_model_is_unusable
from .belief_values import BeliefValues, TrueStateValues
from .values import StateValues, ValueFunction

# The limits are round numbers, which keep the solving and the valuing to some seconds each.
_MAX_STATE_ACTION_PAIRS = 2e6
"""A larger model is not tabulated."""
_MAX_SENSOR_ENTRIES = 4e5
"""A POMDP may have this many states times observations."""
_MAX_BACKWARD_ENTRIES = 2e8
"""An MDP's values know the time limit up to this many table entries times steps."""
_LEAST_ENTRIES_PER_STEP = 5000
_LEAST_ENTRIES_PER_STATE = 10
"""In that count a step is at least so many entries for its overhead, and a state for its memory."""

_TOO_LARGE = "the model is too large to solve"
"""The reason that is given past any of those limits."""


def value_function_of(env: Any, discount: float, horizon: int, work: float) -> ValueFunction:
    """Find the solver's values for the model that an env plays.

    The first call for a POMDP solves it, unless its reference values are cached on disk.

    Args:
        env: an env, a vector env or an SB3 `VecEnv`.
        discount: the discount of the return.
        horizon: the most steps in an episode.
        work: in a POMDP, about how many multiplications may be spent on one decision. More gives
            values that are nearer the solver's.

    Returns:
        The value function.

    Raises:
        UnsuitableError: with the reason, if the env has no model that the solver can take.
    """
    model = model_of(env)
    if model is None:
        raise UnsuitableError("the env has no model")
    if not isinstance(model, DiscreteModel):
        raise UnsuitableError("the model's states, actions and observations are not all numbered")
    if reason := why_model_is_unusable(env):
        raise UnsuitableError(reason)
    if not shows_model_codes(env, model):
        raise UnsuitableError("the env's observations or actions are not numbered as its table's")
    may_reveal_state = alteration_of(env) is Alteration.INFORMATION
    return _value_function(model, discount, horizon, work, may_reveal_state)


@lru_cache(maxsize=6)
def _value_function(
    model: DiscreteModel, discount: float, horizon: int, work: float, may_reveal_state: bool
) -> ValueFunction:
    """`value_function_of` for a `model`, whose env `may_reveal_state` to the agent."""
    if model.n_states * model.n_actions > _MAX_STATE_ACTION_PAIRS:
        limit = f"{_MAX_STATE_ACTION_PAIRS:,.0f} states times actions"
        raise UnsuitableError(f"{_TOO_LARGE}, with over {limit}")
    tables = tables_of(model)
    if isinstance(tables, POMDP):
        if tables.n_states * tables.n_symbols > _MAX_SENSOR_ENTRIES:
            limit = f"{_MAX_SENSOR_ENTRIES:,.0f} states times observations"
            raise UnsuitableError(f"{_TOO_LARGE}, with over {limit}")
        policy = reference_policy(model, discount, horizon)
        if policy is None:
            raise UnsuitableError(_TOO_LARGE)
        kind = TrueStateValues if may_reveal_state else BeliefValues
        return kind(tables, discount, horizon, policy, work)
    entries = max(
        tables.transition_table.nnz,
        _LEAST_ENTRIES_PER_STATE * tables.n_states,
        _LEAST_ENTRIES_PER_STEP,
    )
    knows_time_limit = horizon * entries <= _MAX_BACKWARD_ENTRIES
    if discount == 1 and not knows_time_limit:
        raise UnsuitableError(_TOO_LARGE)
    return StateValues(tables, discount, horizon, knows_time_limit)

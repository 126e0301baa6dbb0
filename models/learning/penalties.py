"""Pessimism in the face of uncertainty: rewards that are lowered for planning alone.

A learned model holds estimates. Where an action was never tried, the estimate is the prior's, which
promises an average reward, and a planner would seek out just those cases. So each family also
reports *penalties*, and the planner is given the rewards less those: a lower bound in place of the
mean. The model that a user reads, simulates or exports is left as it was estimated.
"""

import numpy as np

from ..decision.network import ACTION, DecisionNetwork, previous
from ..gaussian_pomdp.model import GaussianPOMDP
from ..memory.network import MemoryNetwork
from ..numerics.arrays import Floats
from ..numerics.sparse import entry_rows, with_entries
from ..tabular.mdp import MDP
from .columns import unused_name
from .episodes import Episodes
from .family import Model

_PRIOR_STEPS = 0.03
"""The strength of the prior in `lower_bound_gaps`. It is small because a learner that can still try
an action needs protection only where it has no data. A round number."""


def lower_bound_gaps(means: Floats, counts: Floats, episodes: Episodes) -> Floats:
    """Return how far some mean rewards lie above their lower bounds.

    The bound is the posterior mean under the worst Dirichlet prior of a fixed strength, which puts
    all its weight on the lowest reward seen. This is the imprecise Dirichlet model.

    Args:
        means: the estimated rewards, of any shape.
        counts: the steps on which each estimate rests, which may be fractions.
        episodes: the data.

    Returns:
        The gaps, in that shape. With a count of 0, the bound is the lowest reward itself.
    """
    lowest = episodes.rewards[episodes.steps].min()
    return np.asarray((means - lowest) * _PRIOR_STEPS / (counts + _PRIOR_STEPS))


def untried_action_penalties(episodes: Episodes, n_actions: int) -> Floats:
    """Rank each action that was never taken below all those that were.

    Args:
        episodes: the data.
        n_actions: the number of actions, A.

    Returns:
        (A,): 0 for an action that was taken. Otherwise the range of the rewards seen, or 1 if they
        were all equal.
    """
    is_tried = np.isin(np.arange(n_actions), episodes.actions)
    return np.where(is_tried, 0.0, np.ptp(episodes.rewards) or 1.0)


def penalised(model: Model, penalties: Floats | None) -> Model:
    """Return the model to plan in.

    Args:
        model: a learned model.
        penalties: what to take off the reward of each action, (A,); or of each numbered state and
            action, (S, A).

    Returns:
        A model of the same class, which differs only in its rewards.
    """
    if penalties is None or not penalties.any():
        return model
    if isinstance(model, MDP):
        return _penalised_tables(model, penalties)
    content = model.to_content()
    if isinstance(model, GaussianPOMDP):
        content["process"] = _penalised_tables(model.process, penalties).to_content()
    elif isinstance(model, MemoryNetwork):
        content["rewards"] = model.rewards - penalties[:, None]
    else:
        assert isinstance(model, DecisionNetwork), "A continuous state has no penalties."
        states = model.states if penalties.ndim == 2 else {}
        table = -penalties.reshape(*map(len, states.values()), -1)
        name = unused_name("penalty", [*model.two_slices.names, *model.utilities])
        content["utilities"].append((name, ([*map(previous, states), ACTION], table)))
    return type(model).from_content(content)


def _penalised_tables(model: MDP, penalties: Floats) -> MDP:
    table = model.transition_table
    by_row = np.broadcast_to(penalties, (model.n_states, model.n_actions)).ravel()
    rewards = with_entries(table, model.transition_rewards - by_row[entry_rows(table)])
    return model.replace(rewards=[rewards[a :: model.n_actions] for a in range(model.n_actions)])

"""The same learned model, with its hidden states in another order and under other names."""

from collections.abc import Sequence

import numpy as np

from ..decision.network import DecisionNetwork, previous
from ..decision.slices import Node
from ..gaussian_pomdp.model import GaussianPOMDP
from ..numerics.arrays import Ints
from ..numerics.sparse import with_entries
from ..tabular.mdp import MDP
from .selection import LearnedModel


def relabelled(learned: LearnedModel, order: Ints, names: Sequence[str]) -> LearnedModel:
    """Reorder and rename the states of a model that has one hidden variable.

    Args:
        learned: the model, with its path of states and its penalties, which are reordered too.
        order: (S,), the old number of each new state. Any states after those are endings, and stay.
        names: the new name of each of all the states.

    Returns:
        A model that gives every episode the same probability.
    """
    model = learned.model
    order = np.append(order, np.arange(len(order), len(names)))
    if isinstance(model, GaussianPOMDP):
        model = _relabelled_gaussian(model, order, names)
    else:
        assert isinstance(model, DecisionNetwork)
        model = _relabelled_network(model, order, names)
    start = learned.warm_starts[learned.family.name]
    start = {**start, "path": np.argsort(order)[start["path"]].astype(start["path"].dtype)}
    penalties = learned.penalties
    return learned._replace(
        model=model,
        warm_starts={**learned.warm_starts, learned.family.name: start},
        penalties=penalties[order] if penalties is not None and penalties.ndim == 2 else penalties,
    )


def _relabelled_gaussian(model: GaussianPOMDP, order: Ints, names: Sequence[str]) -> GaussianPOMDP:
    old = model.process
    rewards = with_entries(old.transition_table, old.transition_rewards)
    process = MDP(
        [matrix[order][:, order] for matrix in old.transitions],
        [rewards[action :: old.n_actions][order][:, order] for action in range(old.n_actions)],
        old.discount,
        old.start[order],
        old.terminal[order],
        state_names=names,
        action_names=old.action_names,
    )
    sensors = model.sensors.to_content()
    sensors["means"] = sensors["means"][:, order]
    sensors["covariances"] = sensors["covariances"][:, order]
    sensors["tables"] = {name: table[:, order] for name, table in sensors["tables"].items()}
    return GaussianPOMDP(process, **sensors)


def _relabelled_network(
    model: DecisionNetwork, order: Ints, names: Sequence[str]
) -> DecisionNetwork:
    (variable,) = model.states

    def reordered(node: Node, child: str | None = None) -> Node:
        table = node.table
        for axis, name in enumerate([*node.parents, child]):
            if name in (variable, previous(variable)):
                table = table.take(order, axis)
        return node._replace(table=table)

    content = model.to_content()
    for part in ("step", "start"):
        content[part] = {name: reordered(node, name) for name, node in content[part].items()}
    content["utilities"] = {name: reordered(node) for name, node in model.utilities.items()}
    content["ending"] = reordered(model.ending)
    content["states"] = {variable: names}
    return DecisionNetwork.from_content(content)

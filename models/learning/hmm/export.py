"""A fitted input-output HMM as a `DecisionNetwork`, with only the arcs that its tables use.

The network's tables are the posterior means. An ending becomes a terminal value of the first hidden
variable, and a reading that was sometimes missing gets the further value "missing".
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...decision.network import ACTION, DecisionNetwork, previous
from ...numerics.arrays import Floats, Ints
from ...numerics.codes import MISSING
from ...simulator import START
from ..coded import CodedEpisodes
from ..columns import Sensor, unused_name
from ..constraints import REWARD, ModelConstraints
from ..penalties import lower_bound_gaps, untried_action_penalties
from .em import HMMFit
from .transitions import REWARD_TABLE, TRANSITION_TABLE

ParentsAndTable: TypeAlias = tuple[list[str], Floats]

_MIN_RELATIVE_PROBABILITY = 1e-5
"""A probability under this fraction of its row's largest becomes 0, which keeps planning sparse."""


class HMMTables(NamedTuple):
    """The probabilities of a model.

    Attributes:
        initial: (S,).
        transitions: (A, S, S + E), where the last E columns are the kinds of ending.
        reward_classes: (A, S, C).
        emissions: (A + 1, S, O) for each sensor, where the last input is the reset.
    """

    initial: Floats
    transitions: Floats
    reward_classes: Floats
    emissions: list[Floats]

    @classmethod
    def of(cls, fit: HMMFit) -> "HMMTables":
        """Return the posterior means of a `fit`."""
        transitions, reward_classes = fit.transitions.probabilities()
        initial = fit.initial.probabilities()[0].ravel()
        return cls(initial, transitions, reward_classes, fit.emissions.probabilities())


def decision_network(
    fit: HMMFit,
    constraints: ModelConstraints,
    sensors: Sequence[Sensor],
    action_names: Sequence[str],
    discount: float,
    tables: HMMTables | None = None,
) -> DecisionNetwork:
    """Export a model.

    Args:
        fit: the model.
        constraints: names its hidden variables, and may give the reward's table.
        sensors: its sensors.
        action_names: the name of each action.
        discount: the network's discount.
        tables: the probabilities, if they are not the fit's own.

    Returns:
        The network.
    """
    coded = fit.data.coded
    variables = constraints.hidden_variables
    first_variable = next(iter(variables))
    states = {name: list(map(str, range(size))) for name, size in variables.items()}
    states[first_variable] += [f"end {kind}" for kind in range(coded.n_endings)]
    sizes = {name: len(values) for name, values in states.items()}
    shape = tuple(sizes.values())
    n_joint = math.prod(shape)
    # The joint state for each column of the fit's transitions. An ending sets the others to 0.
    stride = fit.n_states // variables[first_variable]
    joint_of_column = np.append(np.arange(fit.n_states), np.arange(fit.n_states, n_joint, stride))
    causes = [*map(previous, states), ACTION]

    def by_variables(table: Floats) -> Floats:
        """Reshape (A, S, S + E) to (*previous variables, A, *variables)."""
        joint = np.zeros((n_joint, len(action_names), n_joint))
        joint[: fit.n_states, :, joint_of_column] = table.transpose(1, 0, 2)
        # Nothing follows an ending. Copying a row makes those states add no arc.
        joint[fit.n_states :] = joint[0]
        return joint.reshape(*shape, -1, *shape)

    initial, transitions, reward_classes, sensor_tables = tables or HMMTables.of(fit)
    initial = np.pad(initial, (0, n_joint - fit.n_states))
    step = _by_chain_rule(causes, sizes, by_variables(transitions))
    start = _by_chain_rule([], sizes, initial.reshape(shape))
    sensor_values = {}
    for index, emissions in enumerate(sensor_tables):
        name, _, _, labels = sensors[index]
        table = _sensor_table(coded, index, emissions, n_joint)
        n_inputs, _, n_values = table.shape
        table = table.transpose(1, 0, 2).reshape(*shape, n_inputs, n_values)
        sensor_values[name] = list(labels)
        if n_values > len(labels):
            sensor_values[name].append(unused_name("missing", labels))
        step[name] = _distribution([*states, ACTION], table[..., :-1, :])
        start[name] = _distribution([*states], table[..., START, :])
    reward = _given_reward(constraints, len(action_names), coded.n_endings)
    if reward is None:
        mean_rewards = by_variables(_mean_rewards(fit, reward_classes))
        reward = _without_idle_parents([*causes, *states], mean_rewards)
    is_terminal = np.arange(sizes[first_variable]) >= variables[first_variable]
    return DecisionNetwork(
        states=states,
        sensors=sensor_values,
        actions=action_names,
        step=step,
        start=start,
        utilities={REWARD: reward},
        ending=([first_variable], is_terminal) if coded.n_endings else None,
        discount=discount,
    )


def planning_penalties(fit: HMMFit, constraints: ModelConstraints) -> Floats | None:
    """Return what a planner should take off the rewards of the exported model.

    Args:
        fit, constraints: as for `decision_network`.

    Returns:
        (joint states, A), with zeros for the terminal states; or None if the user gave the rewards.
    """
    coded = fit.data.coded
    if REWARD in constraints.tables:
        return None
    transitions, reward_classes = fit.transitions.probabilities()
    means = np.einsum("asc,ac->as", reward_classes, coded.reward_values)
    counts = fit.transitions.counts[REWARD_TABLE].sum(axis=2)
    groups = fit.transitions.action_groups(REWARD_TABLE)
    # Tied actions share their data, but no action has more support than its own uses.
    tied_counts = (groups[:, None] == groups) @ counts
    support = np.minimum(tied_counts, counts.sum(axis=1, keepdims=True))
    gaps = _by_transition(fit, lower_bound_gaps(means, support, coded.episodes))
    # These rewards are those of the steps that do not end the episode.
    penalties = (transitions[..., : fit.n_states] * gaps).sum(axis=2).T
    penalties += untried_action_penalties(coded.episodes, coded.n_actions)
    states_per_ending = fit.n_states // next(iter(constraints.hidden_variables.values()))
    return np.pad(penalties, [(0, coded.n_endings * states_per_ending), (0, 0)])


def _given_reward(
    constraints: ModelConstraints, n_actions: int, n_endings: int
) -> ParentsAndTable | None:
    """Return the user's reward table, if any, widened to the terminal values that were added."""
    variables = constraints.hidden_variables
    sizes = {ACTION: n_actions, **variables} | {previous(n): size for n, size in variables.items()}
    parents = list(constraints.parents.get(REWARD, ()))
    table = constraints.table(REWARD, [sizes[name] for name in parents])
    if table is None:
        return None
    first = next(iter(variables))
    if n_endings and first in parents:
        raise ValueError(f"An ending has no {first!r}: give the reward by {previous(first)!r}.")
    if previous(first) in parents:
        values = np.arange(variables[first] + n_endings)
        table = table.take(values, parents.index(previous(first)), mode="clip")
    return parents, table


def _mean_rewards(fit: HMMFit, class_probabilities: Floats) -> Floats:
    """Return the (A, S, S + E) expected rewards, given the (A, S, C) `class_probabilities`."""
    coded = fit.data.coded
    means = np.einsum("asc,ac->as", class_probabilities, coded.reward_values)
    table = np.empty(fit.transitions.counts[TRANSITION_TABLE].shape)
    table[..., : fit.n_states] = _by_transition(fit, means)
    table[..., fit.n_states :] = coded.ending_values[:, None]
    return table


def _by_transition(fit: HMMFit, by_state: Floats) -> Floats:
    """Give an (A, S) table of rewards an axis for the end of the step that they ignore."""
    return np.expand_dims(by_state, 1 if fit.reward_on_arrival else 2)


def _sensor_table(coded: CodedEpisodes, index: int, emissions: Floats, n_joint: int) -> Floats:
    """Complete a sensor's table with the readings that EM left out.

    Args:
        coded: the episodes.
        index: which sensor it is.
        emissions: (A + 1, S, O): its fitted table.
        n_joint: the number of joint states, with the terminal ones.

    Returns:
        (A + 1, n_joint, O), with one more value for "missing" if a reading ever was.
    """
    episodes = coded.episodes
    n_inputs, n_states, n_values = emissions.shape
    readings = episodes.readings[:, index]

    def frequencies(values: Ints) -> Floats:
        counts = np.bincount(values[values != MISSING], minlength=n_values)
        return counts / counts.sum() if counts.any() else np.full(n_values, 1 / n_values)

    table = np.tile(frequencies(readings[episodes.ended]), (n_inputs, n_joint, 1))
    table[:, :n_states] = emissions
    firsts = episodes.firsts
    if (coded.readings[firsts, index] != readings[firsts]).any():
        table[START] = frequencies(readings[firsts])

    # A log need not show what followed an episode's last action, so that is no dropped reading.
    rows = episodes.steps - 1
    is_gap = readings[rows] == MISSING
    if not is_gap.any():
        return table
    # Each input has its own rate of gaps, with the overall rate as one pseudo-observation.
    inputs = coded.inputs[rows]
    gaps = np.bincount(inputs, is_gap, n_inputs) + is_gap.mean()
    rates = gaps / (np.bincount(inputs, None, n_inputs) + 1)
    rates = np.broadcast_to(rates[:, None, None], (n_inputs, n_joint, 1))
    return np.concatenate([table * (1 - rates), rates], axis=2)


def _by_chain_rule(
    causes: list[str], sizes: Mapping[str, int], joint: Floats
) -> dict[str, ParentsAndTable]:
    """Factor a `joint` distribution, given the `causes`, into a table for each variable."""
    nodes = {}
    names = list(sizes)
    while names:
        name = names.pop()
        marginal = joint.sum(axis=-1, keepdims=True)
        table = np.divide(joint, marginal, out=np.full(joint.shape, np.nan), where=marginal > 0)
        nodes[name] = _distribution([*causes, *names], table)
        joint = marginal[..., 0]
    return nodes


def _distribution(parents: list[str], table: Floats) -> ParentsAndTable:
    """Drop idle parents and negligible probabilities. Rows that cannot occur become uniform."""
    parents, table = _without_idle_parents(parents, table)
    is_negligible = table < _MIN_RELATIVE_PROBABILITY * table.max(axis=-1, keepdims=True)
    table = np.where(np.isnan(table), 1.0, np.where(is_negligible, 0.0, table))
    return parents, table / table.sum(axis=-1, keepdims=True)


def _without_idle_parents(parents: list[str], table: Floats) -> ParentsAndTable:
    """Drop each parent on which the table does not depend. NaN marks what cannot occur."""
    kept: list[str] = []
    for parent in parents:
        axis = len(kept)
        low, high = np.fmin.reduce(table, axis), np.fmax.reduce(table, axis)
        if np.allclose(low, high, rtol=1e-9, atol=0, equal_nan=True):
            table = low
        else:
            kept.append(parent)
    return kept, np.asarray(table)

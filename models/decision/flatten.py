"""Flatten a decision network: multiply its tables out into those of a tabular MDP or POMDP.

Shapes use S for the number of joint states.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..bayesnet.network import BayesNet
from ..bayesnet.states import States
from ..numerics.arrays import Ints
from ..numerics.joint import Conditional, joint_names, joint_size, joint_table, stride_of, value_of
from ..numerics.sparse import entry_rows, with_entries
from ..numerics.threads import in_threads
from ..tabular.mdp import MDP
from ..tabular.pomdp import POMDP
from .slices import ACTION, NetworkTables, Node, nodes_of, previous

MAX_FLAT_ENTRIES = 30_000_000
"""The most nonzero entries in the transitions, or in the observations. A round number, at which the
probabilities and their indices take 360 MB."""
_STATES_PER_THREAD = 512
"""One thread is used for each so many states, so that small networks start none."""


def flatten(tables: NetworkTables, discount: float) -> MDP | POMDP:
    """Build the tabular model that equals a network.

    Args:
        tables: the network's variables and tables.
        discount: its discount.

    Returns:
        A `POMDP` or, if there are no sensors, an `MDP`.

    Raises:
        ValueError: if the result would pass `MAX_FLAT_ENTRIES`.
    """
    states = tables.states
    sensors = tables.sensors
    n_states = joint_size(states)
    n_actions = len(tables.actions)
    _require_within_limit(n_states * n_actions)
    if joint_size(sensors) > MAX_FLAT_ENTRIES:
        raise _too_large(f"its sensors have {joint_size(sensors):,} joint values")
    threads = n_states // _STATES_PER_THREAD
    steps = list(in_threads(partial(_transitions_and_rewards, tables), range(n_actions), threads))
    start_nodes = nodes_of(tables.first_slice, states)
    start = _joint_table(start_nodes, states, 1, partial(_parent_value, {}, 0))
    terminal = tables.ending.look_up(partial(value_of, states, np.arange(n_states)))
    arguments: dict[str, Any] = {
        "transitions": [transitions for transitions, _ in steps],
        "rewards": [rewards for _, rewards in steps],
        "discount": discount,
        "start": start.toarray()[0],
        "terminal": np.broadcast_to(terminal, n_states),
        "state_names": joint_names(states),
        "action_names": tables.actions,
    }
    if not sensors:
        return MDP(**arguments)

    def observation_table(net: BayesNet, action: int, copies: int) -> csr_array:
        given = partial(_parent_value, states, action)
        return _joint_table(nodes_of(net, sensors), sensors, n_states, given, copies)

    # If no sensor depends on the action, all actions share one table.
    depends_on_action = any(ACTION in tables.two_slices.parents[name] for name in sensors)
    distinct = n_actions if depends_on_action else 1
    for_action = partial(observation_table, tables.two_slices, copies=distinct)
    observations = list(in_threads(for_action, range(distinct), threads))
    return POMDP(
        observations=observations * (n_actions // distinct),
        first_observation=observation_table(tables.first_slice, action=0, copies=1),
        observation_names=joint_names(sensors),
        **arguments,
    )


def _parent_value(variables: States, action: int, codes: Ints, parent: str) -> Any:
    """Return the `action` if `parent` is the decision, or else that variable's value in `codes`.

    The codes number the joint values of `variables`.
    """
    return action if parent == ACTION else value_of(variables, codes, parent)


def _transitions_and_rewards(tables: NetworkTables, action: int) -> tuple[csr_array, csr_array]:
    """Return one action's (S, S) transition probabilities, and the reward of each transition."""
    states = tables.states
    n_states = joint_size(states)
    previous_states = {previous(name): values for name, values in states.items()}
    given = partial(_parent_value, previous_states, action)
    nodes = nodes_of(tables.two_slices, states)
    transitions = _joint_table(nodes, states, n_states, given, copies=len(tables.actions))
    origins = entry_rows(transitions)
    destinations = transitions.indices

    def in_each_transition(parent: str) -> Any:
        if parent in states:
            return value_of(states, destinations, parent)
        return given(origins, parent)

    in_each_state = partial(_parent_value, states, action, np.arange(n_states))
    transition_rewards = np.zeros(transitions.nnz)
    arrival_rewards = np.zeros(n_states)
    for node in tables.utilities.values():
        # Most utilities ignore the previous state, so one sum serves all transitions into a state.
        if {*node.parents} <= {ACTION, *states}:
            arrival_rewards += node.look_up(in_each_state)
        else:
            transition_rewards += node.look_up(in_each_transition)
    rewards = with_entries(transitions, transition_rewards + arrival_rewards[destinations])
    return transitions, rewards


def _joint_table(
    nodes: Mapping[str, Node],
    variables: States,
    n_rows: int,
    given: Callable[[Ints, str], Any],
    copies: int = 1,
) -> csr_array:
    """Multiply conditional probability tables into one joint distribution for each row.

    Args:
        nodes: the table of each of `variables`, parents first.
        variables: the variables whose joint values are the columns.
        n_rows: the number of rows.
        given: `given(rows, parent)` is the value in those rows of a parent outside `variables`.
        copies: how many such tables must fit within the limit together.

    Returns:
        The (n_rows, joint values) probabilities.
    """
    conditionals = []
    for name, (parents, table) in nodes.items():
        rows = csr_array(table.reshape(-1, table.shape[-1]))
        entries = rows.data, rows.indices.astype(np.int64) * stride_of(variables, name), rows.indptr
        sizes = dict(zip(parents, table.shape, strict=False))
        conditionals.append(
            Conditional(sizes, csr_array(entries, (rows.shape[0], joint_size(variables))))
        )
    return joint_table(
        conditionals, variables, n_rows, given, lambda count: _require_within_limit(count * copies)
    )


def _require_within_limit(entries: int) -> None:
    if entries > MAX_FLAT_ENTRIES:
        raise _too_large(f"it needs {entries:,} entries or more")


def _too_large(reason: str) -> ValueError:
    return ValueError(
        f"This network is too large to flatten: {reason}, and the limit is {MAX_FLAT_ENTRIES:,}. "
        "The env, the particle filter and pomcp need no tables."
    )

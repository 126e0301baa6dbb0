"""The parts of a decision network, and the checks that build them from a user's tables.

A *slice* is the variables of one time step. The first slice is a Bayes net for the reset, and a
two-slice Bayes net gives each later slice from the one before.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..bayesnet.factors import require_table_size
from ..bayesnet.network import BayesNet
from ..bayesnet.states import States, require_distinct
from ..numerics.arrays import Array, frozen
from ..numerics.checks import require_choice
from ..tabular.validation import dense

ACTION = "action"
"""The name of the decision, as a parent."""

TableSpec: TypeAlias = tuple[Sequence[str], ArrayLike]
"""A table as users write it: the names of its parents, and an array with one axis for each."""


class Node(NamedTuple):
    """A checked table.

    Attributes:
        parents: the names of its parents.
        table: one axis for each parent and, if it holds probabilities, a last one for the variable.
    """

    parents: tuple[str, ...]
    table: Array

    def look_up(self, values: Callable[[str], ArrayLike]) -> Array:
        """Look up the entries for many cases at once.

        Args:
            values: given a parent's name, returns its value in each case.

        Returns:
            The entry of each case, in the shape to which the parents' values broadcast.
        """
        return np.asarray(self.table[tuple(np.asarray(values(name)) for name in self.parents)])


class NetworkTables(NamedTuple):
    """The checked parts of a `DecisionNetwork`, from which it is flattened or packed.

    Attributes:
        states: the values of each state variable.
        sensors: the values of each sensor.
        actions: the names of the actions.
        first_slice: the Bayes net of the state and the sensors at reset.
        two_slices: the Bayes net of one step.
        utilities: the tables whose sum is the reward.
        ending: the table that is true in terminal states.
    """

    states: States
    sensors: States
    actions: tuple[str, ...]
    first_slice: BayesNet
    two_slices: BayesNet
    utilities: Mapping[str, Node]
    ending: Node


def previous(name: str) -> str:
    """Return the name, as a parent, of the state variable `name` before the step."""
    return f"previous {name}"


def nodes_of(net: BayesNet, names: Collection[str]) -> dict[str, Node]:
    """Return the tables of the variables of `net` that have these `names`, parents first."""
    return {name: Node(net.parents[name], net.tables[name]) for name in net.order if name in names}


def first_slice(
    states: States, sensors: States, start: Mapping[str, TableSpec], step: BayesNet
) -> BayesNet:
    """Build the Bayes net of the reset.

    Args:
        states: the values of each state variable.
        sensors: the values of each sensor.
        start: the user's tables for the reset. A state variable without one is uniform.
        step: the Bayes net of a step, which has the table of any sensor that `start` leaves out.

    Returns:
        P(state, sensors) at reset.
    """
    tables = {name: _uniform(values) for name, values in states.items()}
    for name in sensors:
        if ACTION in step.parents[name] and name not in start:
            raise ValueError(
                f"The sensor {name!r} depends on the action, and at reset there is none: "
                "give it a table in `start`."
            )
        tables[name] = (step.parents[name], step.tables[name])
    variables = states | sensors
    allowed_parents = dict.fromkeys(states, states) | dict.fromkeys(sensors, variables)
    try:
        return _bayes_net(variables, tables | _checked_pairs(start, allowed_parents))
    except ValueError as error:
        raise ValueError(f"In `start`: {error}") from None


def two_slices(
    states: States, sensors: States, actions: tuple[str, ...], step: Mapping[str, TableSpec]
) -> BayesNet:
    """Build the Bayes net of one step.

    Args:
        states: the values of each state variable.
        sensors: the values of each sensor.
        actions: the names of the actions.
        step: the user's table for every state variable and sensor.

    Returns:
        P(state, sensors | previous state, action). The previous state and the action are its roots,
        and are uniform.
    """
    given = {previous(name): values for name, values in states.items()} | {ACTION: actions}
    allowed_parents = dict.fromkeys(states, given | states)
    allowed_parents |= dict.fromkeys(sensors, {ACTION: actions} | states | sensors)
    roots = {name: _uniform(values) for name, values in given.items()}
    return _bayes_net(given | states | sensors, roots | _checked_pairs(step, allowed_parents))


def checked_node(name: str, spec: TableSpec, variables: States) -> Node:
    """Check a table that holds no probabilities, such as a utility.

    Args:
        name: its name, for error messages.
        spec: its parents, and finite numbers with one axis for each parent.
        variables: the values of each variable that may be a parent.

    Returns:
        A read-only copy.
    """
    parents, values = _checked_pair(name, spec, variables)
    require_distinct(f"the parents of {name!r}", parents)
    shape = tuple(len(variables[parent]) for parent in parents)
    require_table_size(name, (*shape, 1))
    table = np.array(values)
    if table.shape != shape:
        raise ValueError(
            f"The table of {name!r} must have shape {shape}, for ({', '.join(parents)}); "
            f"got {table.shape}."
        )
    if not np.isfinite(table).all():
        raise ValueError(f"The table of {name!r} must be finite.")
    return Node(parents, frozen(table))


def checked_ending(spec: TableSpec | None, states: States, start_net: BayesNet) -> Node:
    """Check the table that marks the terminal states.

    Args:
        spec: truth values over some state variables, or None if no state is terminal.
        states: the values of each state variable.
        start_net: the Bayes net of the reset, which may put no weight on a terminal state.

    Returns:
        The table, as booleans.
    """
    parents, table = checked_node("ending", ((), False) if spec is None else spec, states)
    if not np.isin(table, (0, 1)).all():
        raise ValueError("The table of 'ending' must hold only True and False.")
    if table.any():
        if any(start_net.parents[name] for name in parents):
            start = np.array(list(start_net.query(parents).values()))
        else:  # They are independent, which spares us from compiling inference.
            start = np.ones(1)
            for name in parents:
                start = np.kron(start, start_net.tables[name])
        if weight := table.ravel() @ start:
            raise ValueError(f"The start puts weight {weight:.3g} on states that end the episode.")
    return Node(parents, frozen(table.astype(bool)))


def _checked_pairs(
    tables: Mapping[str, TableSpec], allowed: Mapping[str, States]
) -> dict[str, TableSpec]:
    """Check `tables` against `allowed`, which has the possible parents of each variable."""
    for name in tables:
        require_choice("variable", name, allowed)
    return {name: _checked_pair(name, spec, allowed[name]) for name, spec in tables.items()}


def _checked_pair(
    name: str, spec: TableSpec, allowed: Collection[str]
) -> tuple[tuple[str, ...], ArrayLike]:
    """Split a table into its parents, all of which must be `allowed`, and its array."""
    match spec:
        case [str() as parent, table]:
            return _checked_pair(name, ([parent], table), allowed)
        case [[*parents], table] if all(isinstance(parent, str) for parent in parents):
            for parent in parents:
                require_choice(f"parent for {name!r}:", parent, allowed)
            return tuple(parents), dense(f"The table of {name!r}", table)
    raise ValueError(f"Give {name!r} as a pair: the names of its parents, and its table.")


def _uniform(values: Sequence[str]) -> TableSpec:
    return (), np.full(len(values), 1 / len(values))


def _bayes_net(variables: States, tables: Mapping[str, TableSpec]) -> BayesNet:
    parents = {name: names for name, (names, _) in tables.items()}
    return BayesNet(variables, parents, {name: table for name, (_, table) in tables.items()})

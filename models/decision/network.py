"""A dynamic decision network: a Bayes net over two slices of time, with a decision and utilities.

The state x and the observation e are each several variables, and every variable has a small table:

    P(x' | x, a) = product over i of P(x'_i | its parents among x, a and x')
    P(e | x', a) = product over j of P(e_j | its parents among x', a and e)
    R(x, a, x')  = sum over k of U_k(its parents among x, a and x')

A state's number is the C-order index of its variables' values, and so is an observation's.

This is the dynamic decision network of Russell and Norvig, "Artificial Intelligence: A Modern
Approach" (3rd edition, Figure 17.10), also called a factored POMDP. Ours also has an observation at
reset, and terminal states.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike

from .. import display
from ..bayesnet.graph import Arc
from ..bayesnet.network import BayesNet
from ..bayesnet.states import States, StateSpec, named_states, require_distinct
from ..discrete import DiscreteModel, checked_indices
from ..dynamics import Dynamics
from ..filters.interface import Belief, weighted_histogram
from ..io.files import PathLike
from ..numerics.arrays import Floats, Ints
from ..numerics.checks import require_count
from ..numerics.joint import joint_names, joint_size, stride_of, value_of
from ..tabular.mdp import MDP
from ..tabular.pomdp import POMDP
from ..tabular.validation import checked_discount, dense
from . import slices
from .flatten import flatten
from .packed_tables import MAX_PACKED_BITS, bits_needed, pack_tables
from .slices import ACTION, NetworkTables, Node, TableSpec, previous

if TYPE_CHECKING:
    from ..plotting.figure import PlotFigure

__all__ = ["ACTION", "DecisionNetwork", "previous"]

_MAX_ENTRIES_TO_SIMULATE_FLAT = 1_000_000
"""A network is simulated from its flat tables if, held densely, they have at most this many
entries. It is a round number.
"""


class DecisionNetwork(DiscreteModel):
    """A validated, immutable factored POMDP.

    Each table is given as `(parents, array)`, with one axis for each parent and, if it holds
    probabilities, a last one for the variable itself. A parent is "x" for a variable of the same
    slice, "previous x" for a state variable before the step, or "action".

    Args:
        states: each state variable's values, as names or as their number.
        sensors: the same for the sensors. With none, the state is observed.
        actions: their names, or their number.
        step: a table for every state variable and sensor.
        start: the tables at reset. A state variable that is left out is uniform. A sensor that is
            left out keeps its table from `step`, which must then ignore the action.
        utilities: tables whose sum is the reward of a step.
        ending: truth values over some state variables; entering a true one ends the episode.
        discount: the factor, from 0 to 1, by which a reward counts less for each step of delay.

    Attributes:
        states: the names of each state variable's values.
        sensors: the names of each sensor's values.
        utilities: the checked tables of the reward.
        ending: the checked table of the terminal states.
        first_slice: the `BayesNet` of the state and the sensors at reset.
        two_slices: that of one step. Its roots, the previous state and the action, are uniform.
    """

    states: States
    sensors: States
    first_slice: BayesNet
    two_slices: BayesNet
    utilities: dict[str, Node]
    ending: Node
    _discount: float

    def __init__(
        self,
        states: StateSpec,
        sensors: StateSpec,
        actions: Sequence[object] | int,
        step: Mapping[str, TableSpec],
        start: Mapping[str, TableSpec] | None = None,
        utilities: Mapping[str, TableSpec] | None = None,
        ending: TableSpec | None = None,
        discount: float = 0.95,
    ) -> None:
        state_values = named_states(states)
        sensor_values = named_states(sensors)
        utilities = utilities or {}
        for what, tables in (("step", step), ("start", start or {}), ("utilities", utilities)):
            if not isinstance(tables, Mapping):
                raise ValueError(f"Give `{what}` as a dict from a name to (parents, table).")
        require_count("The number of state variables", len(state_values))
        names = [
            ACTION,
            *map(previous, state_values),
            *state_values,
            *sensor_values,
            *map(str, utilities),
        ]
        require_distinct("the names of the network's nodes", names)
        for what, variables in (("state variables", state_values), ("sensors", sensor_values)):
            bits = bits_needed(variables)
            require_count(f"The number of bits in the {what}", bits, 0, MAX_PACKED_BITS)
        action_names = named_states({ACTION: actions})[ACTION]
        step_net = slices.two_slices(state_values, sensor_values, action_names, step)
        start_net = slices.first_slice(state_values, sensor_values, start or {}, step_net)
        utility_parents = {
            name: values for name, values in step_net.states.items() if name not in sensor_values
        }
        self._set(
            states=state_values,
            sensors=sensor_values,
            first_slice=start_net,
            two_slices=step_net,
            utilities={
                str(name): slices.checked_node(name, spec, utility_parents)
                for name, spec in utilities.items()
            },
            ending=slices.checked_ending(ending, state_values, start_net),
            _discount=checked_discount(discount),
        )

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.two_slices.states[ACTION]

    @cached_property
    def n_states(self) -> int:
        return joint_size(self.states)

    @cached_property
    def state_names(self) -> Sequence[str] | None:
        """Each state's values, joined by commas. It is None if there are too many to list."""
        return joint_names(self.states)

    @cached_property
    def observation_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, (self.sensors or self.states).values()))

    @property
    def shows_state(self) -> bool:
        return not self.sensors

    @cached_property
    def dynamics(self) -> Dynamics:
        """The compiled simulator: that of the flat model if it is small, or else the packed tables.

        One draw from a flat table replaces one for each variable. The flat tables are not used if a
        product of the sensors' probabilities could underflow to zero.
        """
        entries = self.n_states * self.n_actions * (self.n_states + self.n_symbols)
        least_likelihood = min(
            math.prod(net.tables[name][net.tables[name] > 0].min().item() for name in self.sensors)
            for net in (self.first_slice, self.two_slices)
        )
        if entries <= _MAX_ENTRIES_TO_SIMULATE_FLAT and least_likelihood >= sys.float_info.min:
            return self.tabulate().dynamics
        return pack_tables(self._tables())

    def _tables(self) -> NetworkTables:
        return NetworkTables(
            states=self.states,
            sensors=self.sensors,
            actions=self.action_names,
            first_slice=self.first_slice,
            two_slices=self.two_slices,
            utilities=self.utilities,
            ending=self.ending,
        )

    @property
    def arcs(self) -> list[Arc]:
        """Every (parent, child) pair of one step, those into utilities included."""
        into_utilities = [
            (parent, name) for name, node in self.utilities.items() for parent in node.parents
        ]
        return self.two_slices.arcs + into_utilities

    def tabulate(self) -> MDP | POMDP:
        """Multiply the tables out.

        Returns:
            The same model as a `POMDP` or, with no sensors, an `MDP`.

        Raises:
            ValueError: if it would be too large.
        """
        if isinstance(self._flat_or_error, str):
            raise ValueError(self._flat_or_error)
        return self._flat_or_error

    @cached_property
    def _flat_or_error(self) -> MDP | POMDP | str:
        """The flat model, or the reason why there is none, which is also costly to find again."""
        try:
            return flatten(self._tables(), self.discount)
        except ValueError as error:
            return str(error)

    def write(self, path: PathLike) -> None:
        """Write the flat model in Cassandra's .pomdp format. To keep the network, use `save`.

        Args:
            path: the file to write.
        """
        self.tabulate().write(path)

    def decode(self, states: ArrayLike) -> dict[str, Ints]:
        """Split numbered states into their variables.

        Args:
            states: state numbers, of any shape.

        Returns:
            For each state variable, the index of its value, in an array of that shape.
        """
        codes = checked_indices("state", states, self.n_states)
        return {name: value_of(self.states, codes, name) for name in self.states}

    def marginals(self, belief: Belief | ArrayLike) -> dict[str, Floats]:
        """Sum a belief over joint states down to one distribution for each state variable.

        Args:
            belief: (..., S) probabilities of the S states, or the `Belief` of any filter.

        Returns:
            For each state variable, the (..., values) probabilities of its values.
        """
        if isinstance(belief, Belief):
            states, weights = belief.weighted_states()
            return {
                name: weighted_histogram(values, weights, len(self.states[name]))
                for name, values in self.decode(states).items()
            }
        probabilities = dense("A belief", belief)
        if probabilities.shape[-1:] != (self.n_states,):
            raise ValueError(
                f"A belief holds {self.n_states} numbers; got shape {probabilities.shape}."
            )
        batch_shape = probabilities.shape[:-1]
        marginals = {}
        for name, values in self.states.items():
            # The last three axes are the variables before this one, itself, and those after it.
            shape = (*batch_shape, -1, len(values), stride_of(self.states, name))
            marginals[name] = probabilities.reshape(shape).sum(axis=(-3, -1))
        return marginals

    def plot(self, path: PathLike | None = None) -> "PlotFigure":
        """Draw the graph of one step, with the hidden variables dashed.

        A network that was learned from a log, with one hidden variable, draws the moves between its
        named states instead. Its graph would be the same for nearly any log.

        Args:
            path: a PNG, SVG or PDF file to save the picture in, if any.

        Returns:
            The Matplotlib figure.
        """
        from ..plotting.graph_drawing import draw_graph
        from ..plotting.transitions import draw_transitions

        values, *others = self.states.values()
        # A learner that has no names for its states numbers them from "0".
        has_named_states = self.coding and self.sensors and not others and values[0] != "0"
        if has_named_states and not isinstance(self._flat_or_error, str):
            return draw_transitions(self._flat_or_error, path)
        shapes = {ACTION: "box"} | dict.fromkeys(self.utilities, "diamond")
        hidden = [*self.states, *map(previous, self.states)] if self.sensors else []
        names = [*self.two_slices.names, *self.utilities]
        return draw_graph(names, self.arcs, path, shapes=shapes, hidden=hidden)

    def _display_facts(self) -> dict[str, object]:
        def described(variables: States) -> str:
            return display.listed(
                [f"{name} ({len(own)} values)" for name, own in variables.items()]
            )

        return {
            "states": self.n_states,
            "state variables": described(self.states),
            "sensors": described(self.sensors) or "none; the state is observed",
        }

    def _display_parts(self) -> Sequence[str]:
        n_nodes = len(self.two_slices.names) + len(self.utilities)
        return [display.graph_picture(self, n_nodes, len(self.arcs))]

    def to_content(self) -> dict[str, Any]:
        # Lists of pairs, not dicts: the order of the variables is part of the model.
        variables = self.states | self.sensors
        return {
            "states": list(self.states.items()),
            "sensors": list(self.sensors.items()),
            "actions": self.action_names,
            "step": slices.nodes_of(self.two_slices, variables),
            "start": slices.nodes_of(self.first_slice, variables),
            "utilities": list(self.utilities.items()),
            "ending": self.ending,
            "discount": self.discount,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        mappings = {name: dict(content[name]) for name in ("states", "sensors", "utilities")}
        return cls(**{**content, **mappings})

    def __repr__(self) -> str:
        return (
            f"DecisionNetwork({len(self.states)} state variables, {self.n_states:,} states, "
            f"{self.n_actions} actions, {len(self.sensors)} sensors, discount {self.discount:g})"
        )

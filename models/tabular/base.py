"""What MDPs and POMDPs share: sparse tables, names, and the forms derived from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import display
from ..discrete import DiscreteModel, checked_indices
from ..io.files import PathLike
from ..numerics.arrays import Bools, Floats, Ints, frozen
from ..numerics.checks import require_choice, require_options
from ..numerics.sparse import with_entries
from .display_tables import action_tables
from .rewards import expected_rewards, unavailable_rows
from .sampling import SamplingTable, draw_each
from .self_loops import state_rows, with_self_loops
from .storage import from_stored, to_stored
from .table_dynamics import TableDynamics, dense_likelihoods
from .validation import (
    RowError,
    Stack,
    Table,
    checked_discount,
    checked_distributions,
    checked_names,
    dense,
    frozen_table,
    sparse,
    state_mask,
)

if TYPE_CHECKING:
    from ..plotting.figure import PlotFigure

StateNames: TypeAlias = Iterable[object] | Callable[[], Iterable[object]] | None


class TabularModel(DiscreteModel):
    """A decision process with S states and A actions, in storage that follows its non-zero entries.

    Attributes:
        transition_table: (S * A, S) CSR, where row `s * A + a` is P(s' | s, a). A terminal state
            leads to itself, and so does an action that is not available.
        transition_rewards: the mean reward of each entry of that table. It is zero from terminal
            states, and -inf for an action that is not available.
        terminal: (S,) mask of the states that end the episode when entered.
        start: (S,) distribution of the first state.
    """

    transition_table: Table
    transition_rewards: Floats
    terminal: Bools
    start: Floats
    _shape: tuple[int, int]
    _discount: float
    _unavailable_rows: Ints
    _name_states: Callable[[], Iterable[object] | None]
    _action_names: tuple[str, ...] | None

    def _set_transitions(
        self,
        transitions: Any,
        discount: float,
        start: ArrayLike | None,
        terminal: Any,
        state_names: StateNames,
        action_names: Iterable[object] | None,
        rewards: Stack | Floats | None = None,
    ) -> None:
        """Check and store all that an MDP and a POMDP share, except the rewards.

        Args:
            transitions, discount, start, terminal, state_names, action_names: as for `MDP`.
            rewards: given only where -inf may mark an unavailable action, whose row of transitions
                is then ignored.
        """
        stack = Stack.of("Transitions", transitions, "(actions, states, states)")
        actions, count, width = stack.shape
        if count != width:
            raise ValueError(f"Each transition matrix must be square; got shape {count, width}.")
        if callable(state_names):
            self._set(_name_states=state_names)
        else:
            self._set(_state_names=checked_names("state", state_names, count))
        self._set(
            _shape=(count, actions),
            _discount=checked_discount(discount),
            _action_names=checked_names("action", action_names, actions),
        )
        self._set(terminal=state_mask(terminal, count, self._state_number))
        if self.terminal.all():
            raise ValueError("Every state is terminal, so no episode can start.")
        self._set_unavailable(
            np.empty(0, np.int64) if rewards is None else unavailable_rows(stack, rewards)
        )
        loops = np.sort(np.append(state_rows(self.terminal, actions), self._unavailable_rows))
        self._set(transition_table=with_self_loops(stack, loops))
        checked_distributions(
            self.transition_table,
            lambda row, problem: self._row_error(
                "transition", row % self.n_actions, row // self.n_actions, problem
            ),
        )
        self._set(start=self._checked_start(start))

    def _set_unavailable(self, rows: Ints) -> None:
        """Store the rows `s * A + a` of unavailable actions. Each state must keep one action."""
        rows = rows[~self.terminal[rows // self.n_actions]]
        states, counts = np.unique(rows // self.n_actions, return_counts=True)
        if len(stuck := states[counts == self.n_actions]):
            raise ValueError(
                f"The state {self.state_names[stuck[0]]!r} has no available action: all of its "
                "rewards are -inf. Give it an action, or list it in `terminal`."
            )
        self._set(_unavailable_rows=frozen(rows))

    def _checked_start(self, start: ArrayLike | None) -> Floats:
        if start is None:
            return frozen(~self.terminal / np.sum(~self.terminal))
        if np.isscalar(start) or getattr(start, "ndim", None) == 0:
            start = state_mask(start, self.n_states, self._state_number)
        weights = dense("The start", start)
        if weights.shape != (self.n_states,):
            raise ValueError(f"The start must have shape {(self.n_states,)}; got {weights.shape}.")
        row: Floats = checked_distributions(
            sparse(weights), lambda _, problem: RowError(f"The start {problem}.", "start")
        ).toarray()[0]
        if row[self.terminal].any():
            state = self.state_names[np.argmax(row * self.terminal)]
            raise ValueError(f"The start puts weight on the terminal state {state!r}.")
        return frozen(row)

    def _state_number(self, name: str) -> int:
        require_choice("state", name, self._state_numbers)
        return self._state_numbers[name]

    @cached_property
    def _state_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.state_names)}

    def _row_error(self, table: str, action: int | None, state: int, problem: str) -> RowError:
        where = f"state {self.state_names[state]!r}"
        if action is not None:
            where = f"action {self.action_names[action]!r} and {where}"
        return RowError(f"The {table} row for {where} {problem}.", table, (action, state))

    def _set_rewards(self, rewards: Floats) -> None:
        """Store a reward for each transition entry, with those of the self-loops put right."""
        # Adding zero turns -0.0, which a negated cost leaves, into 0.0.
        values = np.add(rewards, 0.0, out=rewards if rewards.flags.writeable else None)
        rows = state_rows(self.terminal, self.n_actions)
        values[self.transition_table.indptr[rows]] = 0.0
        values[self.transition_table.indptr[self._unavailable_rows]] = -np.inf
        self._set(transition_rewards=frozen(values))

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def n_states(self) -> int:
        return self._shape[0]

    @property
    def n_actions(self) -> int:
        return self._shape[1]

    @cached_property
    def _state_names(self) -> tuple[str, ...] | None:
        return checked_names("state", self._name_states(), self.n_states)

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return self._state_names or tuple(map(str, range(self.n_states)))

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return self._action_names or tuple(map(str, range(self.n_actions)))

    @cached_property
    def transitions(self) -> tuple[Table, ...]:
        """P(s' | s, a) as one sparse (S, S) matrix for each action."""
        table = self.transition_table
        actions = self.n_actions
        return tuple(frozen_table(table[action::actions]) for action in range(actions))

    @cached_property
    def rewards(self) -> Floats:
        """(S, A): the expected reward of each action in each state; -inf if it is unavailable."""
        return frozen(expected_rewards(self.transition_table, self.transition_rewards))

    @property
    def has_unavailable_actions(self) -> bool:
        return len(self._unavailable_rows) > 0

    @cached_property
    def available_actions(self) -> Bools:
        """(S, A): whether each action may be taken in each state. All may in a terminal state."""
        available = np.ones(self._shape, bool)
        available.flat[self._unavailable_rows] = False
        return frozen(available)

    @cached_property
    def _observation_rows(self) -> tuple[Table, Ints]:
        """Every observation row, and where those of each action, then `START`, begin."""
        raise NotImplementedError

    def _step_rewards(self) -> tuple[Floats, Ints]:
        """Return the fields `rewards` and `reward_starts` of `TableDynamics`."""
        return self.transition_rewards, frozen(np.empty(0, np.int64))

    @cached_property
    def dynamics(self) -> TableDynamics:
        readings, offsets = self._observation_rows
        return TableDynamics(
            self.n_actions,
            SamplingTable.of(frozen_table(sparse(self.start))),
            SamplingTable.of(self.transition_table),
            SamplingTable.of(readings),
            frozen(offsets),
            *dense_likelihoods(readings),
            *self._step_rewards(),
            self.terminal,
        )

    def next_states(self, states: ArrayLike, action: int, uniforms: ArrayLike) -> Ints:
        """Draw next states by inverting the cumulative distribution, in ascending order of state.

        Args:
            states: the current states, in an array of any shape.
            action: the action taken in all of them.
            uniforms: a number in [0, 1) for each state.

        Returns:
            The next states, in the same shape.
        """
        first_rows = checked_indices("state", states, self.n_states) * self.n_actions
        rows = first_rows + checked_indices("action", action, self.n_actions)
        draws = np.array(uniforms, dtype=np.float64)
        if draws.shape != rows.shape or not np.all((draws >= 0) & (draws < 1)):
            raise ValueError("There must be one uniform number in [0, 1) for each state.")
        return draw_each(self.dynamics.moves, rows.ravel(), draws.ravel()).reshape(rows.shape)

    def tabulate(self) -> Self:
        return self

    def replace(self, **changes: Any) -> Self:
        """Make a new model with some of the constructor's arguments changed.

        Only what can happen is stored, so a change that makes more possible must bring its tables.

        Args:
            changes: the new arguments, such as `discount=0.9`.

        Returns:
            The new model. This one is unchanged.
        """
        arguments = self._arguments()
        require_options("replace", changes, arguments)
        model = type(self)(**arguments | changes)
        if "transitions" not in changes and np.any(self.terminal & ~model.terminal):
            raise ValueError("A state that is no longer terminal needs `transitions` too.")
        if "transitions" not in changes and self.has_unavailable_actions:
            opened = model.available_actions > self.available_actions
            if opened[~model.terminal].any():
                raise ValueError("An action that becomes available needs `transitions` too.")
        if "transitions" in changes and "rewards" not in changes:
            added = (model.transition_table > 0) > (self.transition_table > 0)
            if np.any(~model.terminal[added.nonzero()[0] // self.n_actions]):
                raise ValueError(
                    "The new transitions allow moves that have no reward yet: give `rewards` too."
                )
        return model

    def write(self, path: PathLike) -> None:
        """Write Cassandra's .pomdp format, for other solvers.

        The optimal value at the start is kept, but not every detail: `save` loses nothing.

        Args:
            path: the file.
        """
        raise NotImplementedError

    def plot(self, path: PathLike | None = None) -> "PlotFigure":
        """Draw one step as a decision network.

        Args:
            path: where to save it as PNG, SVG or PDF, if anywhere.

        Returns:
            The Matplotlib figure.
        """
        from ..plotting.graph_drawing import draw_graph

        before = "previous state"
        arcs = [(cause, effect) for cause in (before, "action") for effect in ("state", "reward")]
        arcs.append(("state", "reward"))
        hidden = []
        if not self.shows_state:
            arcs += [("state", "sensor"), ("action", "sensor")]
            hidden = [before, "state"]
        names = list(dict.fromkeys(name for arc in arcs for name in arc))
        shapes = {"action": "box", "reward": "diamond"}
        return draw_graph(names, arcs, path, shapes=shapes, hidden=hidden)

    def _display_facts(self) -> dict[str, object]:
        has_names = self.n_states <= display.MAX_NAMED_STATES and self._state_names
        return {"states": display.listed(self.state_names) if has_names else self.n_states}

    def _display_parts(self) -> Sequence[str]:
        if self.n_states > display.MAX_ROWS:
            return []
        states = self.state_names
        ends = np.array(states)[self.terminal].tolist()
        return [
            display.facts({"terminal states": display.listed(ends)}) if ends else "",
            display.table("P(first state)", self.start[:, None], states, [""], shaded=True),
            display.table("mean reward of each action", self.rewards, states, self.action_names),
            *action_tables(
                "next state | state", self.transitions, self.action_names, states, states
            ),
        ]

    def _arguments(self) -> dict[str, Any]:
        """Constructor arguments that give this model."""
        table = self.transition_table
        actions = self.n_actions
        return {
            "transitions": Stack(with_entries(table, table.data), actions),
            "rewards": Stack(with_entries(table, self.transition_rewards), actions),
            "discount": self.discount,
            "start": self.start,
            "terminal": self.terminal,
            "state_names": self._state_names,
            "action_names": self._action_names,
        }

    def to_content(self) -> dict[str, Any]:
        return {name: to_stored(value) for name, value in self._arguments().items()}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**{name: from_stored(value) for name, value in content.items()})

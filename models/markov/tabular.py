"""What MDPs and POMDPs share: sparse tables, names, and the forms derived from them."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array

from ..arrays import Array, Bools, Floats, Ints, frozen
from ..discrete import DiscreteModel, checked_indices
from ..errors import require_options
from ..files import PathLike
from ..kernels import kernel
from .rows import Rows, draw_entry
from .table_dynamics import TableDynamics, sensor_look_ups
from .validation import (
    RowError,
    Table,
    checked_discount,
    checked_names,
    dense,
    distributions,
    frozen_table,
    is_sparse_list,
    matrices,
    stacked,
    state_mask,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class TabularModel(DiscreteModel):
    """A decision process with S states and A actions, in storage that follows its non-zero entries.

    Attributes:
        transition_table: (S * A, S) CSR, where row `s * A + a` is P(s' | s, a). A terminal state
            leads to itself.
        transition_rewards: the mean reward of each entry of that table; zero from terminal states.
        terminal: (S,) mask of the states that end the episode when entered.
        start: (S,) distribution of the first state.
    """

    transition_table: Table
    transition_rewards: Floats
    terminal: Bools
    start: Floats
    _discount: float
    _state_names: tuple[str, ...] | None
    _action_names: tuple[str, ...] | None

    def _set_process(
        self,
        transitions: Any,
        discount: float,
        start: ArrayLike | None,
        terminal: Any,
        state_names: Iterable[object] | None,
        action_names: Iterable[object] | None,
    ) -> None:
        by_action = matrices("Transitions", transitions, "(actions, states, states)")
        count, width = by_action[0].shape
        if count != width:
            raise ValueError(f"Each transition matrix must be square; got shape {count, width}.")
        names = checked_names("state", state_names, count)
        self._set(
            _discount=checked_discount(discount),
            _state_names=names,
            _action_names=checked_names("action", action_names, len(by_action)),
            terminal=state_mask(terminal, count, names),
        )
        if self.terminal.all():
            raise ValueError("Every state is terminal, so no episode can start.")
        if self.terminal.any():
            keep, stay = diags_array(1.0 - self.terminal), diags_array(1.0 * self.terminal)
            by_action = [csr_array(keep @ table + stay) for table in by_action]
        order = np.arange(count * len(by_action), dtype=np.int32).reshape(-1, count).T.ravel()
        table = stacked(by_action)
        del by_action  # A large model would otherwise be in memory four times over.
        self._set(transition_table=table[order])
        del table
        distributions(
            self.transition_table,
            lambda row, problem: self._row_error(
                "transition", row % self.n_actions, row // self.n_actions, problem
            ),
        )
        self._set(start=self._checked_start(start))

    def _checked_start(self, start: ArrayLike | None) -> Floats:
        if start is None:
            return frozen(~self.terminal / np.sum(~self.terminal))
        if np.isscalar(start) or getattr(start, "ndim", None) == 0:
            start = state_mask(start, self.n_states, self._state_names)
        weights = dense("The start", start)
        if weights.shape != (self.n_states,):
            raise ValueError(f"The start must have shape {(self.n_states,)}; got {weights.shape}.")
        row: Floats = distributions(
            csr_array(weights[None]), lambda _, problem: RowError(f"The start {problem}.", "start")
        ).toarray()[0]
        if row[self.terminal].any():
            state = self.state_names[np.argmax(row * self.terminal)]
            raise ValueError(f"The start puts weight on the terminal state {state!r}.")
        return frozen(row)

    def _row_error(self, table: str, action: int | None, state: int, problem: str) -> RowError:
        where = f"state {self.state_names[state]!r}"
        if action is not None:
            where = f"action {self.action_names[action]!r} and {where}"
        return RowError(f"The {table} row for {where} {problem}.", table, (action, state))

    def _entry_rewards(self, rewards: Any, layouts: str) -> Floats:
        """The reward of each transition entry, from rewards given as (S, A) or (A, S, S)."""
        count, actions = self.n_states, self.n_actions
        rows, reached = self.transition_rows(), self.transition_table.indices
        if is_sparse_list(rewards):
            by_action = matrices("Rewards", rewards, layouts)
            shape: tuple[int, ...] = (len(by_action), *by_action[0].shape)
            if shape == (actions, count, count):
                paid, taken = np.empty(len(rows)), rows % actions
                for action, table in enumerate(by_action):
                    require_finite_rewards(table.data)
                    entries = np.flatnonzero(taken == action)
                    paid[entries] = table[rows[entries] // actions, reached[entries]]
                return paid
        else:
            values = require_finite_rewards(dense("Rewards", rewards))
            shape = values.shape
            if shape == (count, actions):
                return values.ravel()[rows]
            if shape == (actions, count, count):
                return values[rows % actions, rows // actions, reached]
        raise ValueError(
            f"With {count} states and {actions} actions, rewards must have shape {layouts}; "
            f"got {shape}."
        )

    def _set_rewards(self, entry_rewards: Floats) -> None:
        if self.terminal.any():
            lengths = np.diff(self.transition_table.indptr[:: self.n_actions])
            entry_rewards[np.repeat(self.terminal, lengths)] = 0.0
        # Adding zero turns -0.0, which a negated cost leaves, into 0.0.
        self._set(transition_rewards=frozen(entry_rewards + 0.0))

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def n_states(self) -> int:
        return len(self.terminal)

    @property
    def n_actions(self) -> int:
        return self.transition_table.shape[0] // self.n_states

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return self._state_names or tuple(map(str, range(self.n_states)))

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return self._action_names or tuple(map(str, range(self.n_actions)))

    @cached_property
    def transitions(self) -> tuple[Table, ...]:
        """P(s' | s, a) as one sparse (S, S) matrix for each action."""
        return self._by_action(self.transition_table.data)

    @cached_property
    def rewards(self) -> Floats:
        """(S, A): the expected reward of each action in each state."""
        table = self.transition_table
        sums = np.add.reduceat(table.data * self.transition_rewards, table.indptr[:-1])
        return frozen(sums.reshape(self.n_states, self.n_actions))

    def transition_rows(self) -> Ints:
        """The row, `s * A + a`, of each entry of `transition_table`."""
        table = self.transition_table
        return np.repeat(np.arange(table.shape[0], dtype=np.int32), np.diff(table.indptr))

    def _by_action(self, entries: Floats) -> tuple[Table, ...]:
        layout = self.transition_table
        table = csr_array((entries, layout.indices, layout.indptr), shape=layout.shape)
        return tuple(frozen_table(table[a :: self.n_actions]) for a in range(self.n_actions))

    def _readings(self) -> tuple[Table, Ints]:
        """Every observation row, and where the rows of each action, then of `START`, begin."""
        raise NotImplementedError

    def _paid_rewards(self) -> tuple[Floats, Ints]:
        """`TableDynamics.rewards` and `TableDynamics.reward_starts`."""
        return self.transition_rewards, frozen(np.empty(0, np.int64))

    @cached_property
    def dynamics(self) -> TableDynamics:
        readings, offsets = self._readings()
        return TableDynamics(
            self.n_actions,
            Rows.of(frozen_table(csr_array(self.start[None]))),
            Rows.of(self.transition_table),
            Rows.of(readings),
            frozen(offsets),
            *sensor_look_ups(readings),
            *self._paid_rewards(),
            self.terminal,
        )

    def next_states(self, states: ArrayLike, action: int, uniforms: ArrayLike) -> Ints:
        """Move each state by an inverse-CDF draw from its transition row, in ascending order."""
        first_rows = checked_indices("state", states, self.n_states) * self.n_actions
        rows = first_rows + checked_indices("action", action, self.n_actions)
        draws = np.array(uniforms, dtype=np.float64)
        if draws.shape != rows.shape or not np.all((draws >= 0) & (draws < 1)):
            raise ValueError("There must be one uniform number in [0, 1) for each state.")
        return _draw_each(self.dynamics.moves, rows.ravel(), draws.ravel()).reshape(rows.shape)

    def tabulate(self) -> Self:
        return self

    def replace(self, **changes: Any) -> Self:
        """A new model with some of the constructor's arguments changed, such as the discount.

        Only what can happen is stored, so a change that makes more possible must bring its tables.
        """
        arguments = self._arguments()
        require_options("replace", changes, arguments)
        model = type(self)(**arguments | changes)
        if "transitions" not in changes and np.any(self.terminal & ~model.terminal):
            raise ValueError("A state that is no longer terminal needs `transitions` too.")
        if "transitions" in changes and "rewards" not in changes:
            added = (model.transition_table > 0) > (self.transition_table > 0)
            if np.any(~model.terminal[added.nonzero()[0] // self.n_actions]):
                raise ValueError(
                    "The new transitions allow moves that have no reward yet: give `rewards` too."
                )
        return model

    def write(self, path: PathLike) -> None:
        """Write Cassandra's .pomdp format, with the same optimal value. `save` loses nothing."""
        from .cassandra_writer import write_pomdp

        write_pomdp(self, Path(path))

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw one step as a decision network, and given a path save it as PNG, SVG or PDF."""
        from ..bayesnet.drawing import draw_graph

        before, sensed = "previous state", hasattr(self, "observations")
        arcs = [(cause, effect) for cause in (before, "action") for effect in ("state", "reward")]
        arcs += [("state", "reward")] + [("state", "sensor"), ("action", "sensor")] * sensed
        names = list(dict.fromkeys(name for arc in arcs for name in arc))
        shapes = {"action": "box", "reward": "diamond"}
        return draw_graph(names, arcs, path, shapes=shapes, hidden=[before, "state"] * sensed)

    def _arguments(self) -> dict[str, Any]:
        """Constructor arguments that give this model."""
        return {
            "transitions": self.transitions,
            "rewards": self._by_action(self.transition_rewards),
            "discount": self.discount,
            "start": self.start,
            "terminal": self.terminal,
            "state_names": self._state_names,
            "action_names": self._action_names,
        }

    def to_content(self) -> dict[str, Any]:
        return {name: _stored(value) for name, value in self._arguments().items()}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**{name: _restored(value) for name, value in content.items()})


def require_finite_rewards(values: Array) -> Array:
    if not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        at = f" at index {place}" if values.ndim > 1 else ""
        raise ValueError(f"Rewards must be finite; got {values[place]}{at}.")
    return values


def _stored(value: Any) -> Any:
    if isinstance(value, csr_array):
        return {"csr": [value.data, value.indices, value.indptr], "shape": value.shape}
    return [_stored(table) for table in value] if is_sparse_list(value) else value


def _restored(value: Any) -> Any:
    if isinstance(value, dict):
        data, indices, indptr = value["csr"]
        return csr_array((data, indices, indptr), shape=tuple(value["shape"]), copy=True)
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_restored(table) for table in value]
    return value


@kernel
def _draw_each(table: Rows, rows: Ints, uniforms: Floats) -> Ints:
    outcomes = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        outcomes[i] = table.outcomes[draw_entry(table, rows[i], uniforms[i])]
    return outcomes

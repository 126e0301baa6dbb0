"""Multiply the tables of a POMDPX file out into those of a `POMDP`.

States, actions and observations are the joint values of their variables, in C order. A fully
observed state variable becomes part of every observation, the first one included.

Shapes use S, A and O for the numbers of joint states, actions and observations.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.sparse import csr_array

from ...numerics.arrays import Floats, Ints
from ...numerics.checks import require_choice, require_count
from ...numerics.joint import (
    Conditional,
    joint_names,
    joint_size,
    joint_table,
    radix_of,
    stride_of,
    value_of,
)
from ...numerics.probabilities import normalised_rows
from ...numerics.sparse import entry_rows, with_entries
from ...tabular.validation import RowError, checked_discount
from ..pomdp.header import as_number
from ..pomdp.overrides import MAX_POMDP_ENTRIES, WildcardTable
from ..xml_tree import bare_tag, line_of, parse_xml
from .document import ElementError, Values, blaming, children, fields, read_declarations, words
from .parameters import Parameter

POMDPX_SUFFIXES = (".pomdpx", ".xml")
"""The extensions by which `POMDP.read` knows a POMDPX file."""
MAX_PARENT_INDICES = 100_000_000
"""The limit on a <CondProb>'s rows times its parents. Writing it out takes an index for each."""
# The section that gives each table which a `RowError` names.
_SECTIONS = {
    "start": "InitialStateBelief",
    "transition": "StateTransitionFunction",
    "observation": "ObsFunction",
}

_Variables = Mapping[str, Values]


@contextmanager
def open_pomdpx(path: Path) -> Iterator[dict[str, Any]]:
    """Read a POMDPX file into plain tables, and add lines to the errors that their checks raise.

    Args:
        path: the file.

    Yields:
        Keyword arguments for `POMDP`. Build the model inside the block, so that its errors name the
            file.
    """
    document = path.read_bytes()
    try:
        root = parse_xml(document)
        reader = _Reader(root)
        try:
            yield reader.model_arguments()
        except RowError as error:
            raise ElementError(reader.sections[_SECTIONS[error.table]], error) from None
    except ElementError as error:
        raise ValueError(
            f"{path}, line {line_of(error.element, root, document)}: {error}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


class _Table(NamedTuple):
    """A <CondProb> or <Func> `element`, with its `own` variables, their `parents` and `cells`."""

    element: Element
    own: list[str]
    parents: _Variables
    cells: WildcardTable


class _Reader:
    """Reads the document whose `root` is given. `sections` holds the root's children by tag."""

    def __init__(self, root: Element) -> None:
        if bare_tag(root.tag) != "pomdpx":
            raise ElementError(root, f"expected <pomdpx>, but found <{bare_tag(root.tag)}>.")
        required = "Discount", "Variable", "StateTransitionFunction", "RewardFunction"
        optional = "Description", "InitialStateBelief", "ObsFunction"
        self._root = root
        self.sections = fields(root, *required, optional=optional)
        self._declared = declared = read_declarations(self.sections["Variable"])
        self._n_states = joint_size(declared.current)
        self._n_actions = joint_size(declared.actions)

    def model_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for `POMDP`."""
        previous, current, _, actions, sensors, _ = self._declared
        with blaming(self.sections["Discount"]):
            text = " ".join(words(self.sections["Discount"]))
            discount = checked_discount(text if as_number(text) is None else float(text))
        # These tables are read, and so checked, before any is multiplied out.
        moves = self._conditionals("StateTransitionFunction", current, actions | previous | current)
        senses = self._conditionals("ObsFunction", sensors, actions | current | sensors)
        rewards = list(self._tables("RewardFunction", None, actions | previous | current | sensors))
        transitions = self._by_action(moves, current, previous)
        observations, readings = self._observations(self._by_action(senses, sensors, current))
        return observations | {
            "transitions": transitions,
            "rewards": self._rewards(rewards, transitions, readings),
            "discount": discount,
            "start": self._start(),
            "state_names": partial(joint_names, current),
            "action_names": joint_names(actions),
        }

    def _tables(self, section: str, own: _Variables | None, known: _Variables) -> Iterator[_Table]:
        """Read a section's tables: of the variables `own`, or of rewards, given `known` ones."""
        declared = self._declared
        previous_names = dict(zip(declared.current, declared.previous, strict=True))
        left = dict.fromkeys(declared.rewards if own is None else own)
        holder = self.sections.get(section, Element(section))
        for element in children(holder, "Func" if own is None else "CondProb"):
            found = fields(element, "Var", "Parent", "Parameter")
            names = words(found["Var"])
            parents = [name for name in words(found["Parent"]) if name != "null"]
            with blaming(element):
                for name in names or [""]:
                    require_choice(f"or repeated <Var> in <{section}>:", name, left)
                    del left[name]
                for name in parents:
                    require_choice(f"<Parent> in <{section}>:", name, known)
                if len({*parents, *names}) < len(parents) + len(names):
                    raise ValueError(f"a variable is listed twice in the table of {names[0]}.")
            given = {name: known[name] for name in parents}
            outcomes = {} if own is None else {name: own[name] for name in names}
            n_outcomes = joint_size(outcomes) if outcomes else None
            cells = Parameter(
                found["Parameter"], given | outcomes, n_outcomes, previous_names
            ).table
            yield _Table(element, names, given, cells)
        if left and own is not None:
            problem = f"<{section}> needs a <CondProb> for {next(iter(left))}."
            raise ElementError(self.sections.get(section, self._root), problem)

    def _conditionals(self, section: str, own: _Variables, known: _Variables) -> list[Conditional]:
        """Read and check a section's distributions of the variables `own`, parents first."""
        tables = list(self._tables(section, own, known))
        numbers = {name: number for number, table in enumerate(tables) for name in table.own}
        needs = {
            number: [numbers[name] for name in table.parents if name in own]
            for number, table in enumerate(tables)
        }
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            table = tables[error.args[1][0]]
            raise ElementError(table.element, f"{table.own[0]} depends on itself.") from None
        return [_conditional(tables[number], own) for number in order]

    def _start(self) -> Floats | None:
        """Return the (S,) start, or None for a uniform one."""
        previous, current, visible, *_ = self._declared
        if "InitialStateBelief" not in self.sections and len(visible) == len(current):
            return None
        conditionals = self._conditionals("InitialStateBelief", previous, previous)
        # The one row has no parents from outside, and at most S entries.
        row = joint_table(conditionals, previous, 1, lambda *_: 0, lambda _: None)
        return np.asarray(row.toarray()[0])

    def _by_action(
        self, conditionals: list[Conditional], own: _Variables, states: _Variables
    ) -> list[csr_array]:
        """For each action, the distribution of `own`, with a row for each value of `states`."""
        actions = self._declared.actions
        uses_action = any(name in actions for each in conditionals for name in each.parents)
        distinct = self._n_actions if uses_action else 1
        tables: list[csr_array] = []
        stored = 0

        def given(rows: Ints, name: str) -> Any:
            if name in actions:
                return value_of(actions, np.array(len(tables)), name)
            return value_of(states, rows, name)

        def require_room(entries: int) -> None:
            what = "The number of non-zero entries in the flat transitions or observations"
            require_count(what, stored + entries, 0, MAX_POMDP_ENTRIES)

        # A table that must be too large is refused before any of it is built.
        fewest = math.prod(int(np.diff(each.table.indptr).min()) for each in conditionals)
        require_room(distinct * self._n_states * fewest)
        for _ in range(distinct):
            tables.append(joint_table(conditionals, own, self._n_states, given, require_room))
            stored += tables[-1].nnz
        return tables * (self._n_actions // distinct)

    def _observations(self, sensed: list[csr_array]) -> tuple[dict[str, Any], Ints]:
        """Add the fully observed variables to each action's (S, joint readings) table.

        Returns:
            The observation arguments of `POMDP`, and the (O,) joint value of the observation
            variables in each observation.
        """
        _, current, visible, _, sensors, _ = self._declared
        n_readings = joint_size(sensors)
        if not visible:
            names = joint_names(sensors) if sensors else None
            return {"observations": sensed, "observation_names": names}, np.arange(n_readings)
        states = np.arange(self._n_states)
        shown = np.zeros_like(states)
        for name in visible:
            shown += value_of(current, states, name) * stride_of(visible, name)
        # At the start there is no reading yet, which counts as one more joint reading.
        width = n_readings + bool(sensors)
        first = csr_array((np.ones(len(states)), (states, np.full(len(states), width - 1))))
        distinct = {id(table): table for table in (*sensed, first)}
        codes = {key: shown[entry_rows(t)] * width + t.indices for key, t in distinct.items()}
        # Most pairs of a visible state and a reading may be impossible, and those get no number.
        possible = np.unique(np.concatenate([np.unique(each) for each in codes.values()]))
        shape = len(states), len(possible)
        tables = {
            key: csr_array((table.data, np.searchsorted(possible, codes[key]), table.indptr), shape)
            for key, table in distinct.items()
        }
        parts = joint_names(visible), joint_names(sensors)
        names = None
        if parts[0] and parts[1]:
            endings = [f",{name}" for name in (*parts[1], "start")] if sensors else [""]
            names = [parts[0][code // width] + endings[code % width] for code in possible.tolist()]
        return {
            "observations": [tables[id(table)] for table in sensed],
            "first_observation": tables[id(first)],
            "observation_names": names if names and len(set(names)) == len(names) else None,
        }, possible % width

    def _rewards(self, tables: list[_Table], transitions: list[csr_array], readings: Ints) -> Any:
        """Return the sum of the reward tables, in the simplest form that `POMDP` takes."""
        previous, current, _, actions, sensors, _ = self._declared

        def total(*codes: Ints) -> Floats:
            """The reward for each of some actions, states, next states and joint readings."""
            groups = zip((actions, previous, current, sensors), codes, strict=False)
            decoders = {name: partial(value_of, each, at) for each, at in groups for name in each}
            rewards = np.zeros(len(codes[0]))
            for _, _, parents, cells in tables:
                indices = [decoders[name](name) for name in parents]
                rewards += cells.look_up(*indices or [np.zeros_like(codes[0])])
            return rewards

        parents = {name for table in tables for name in table.parents}
        if parents & sensors.keys():
            return lambda action, state, to, seen: total(action, state, to, readings[seen])
        states = np.arange(self._n_states)
        if not parents & current.keys():
            taken = (np.full(len(states), action) for action in range(self._n_actions))
            return np.column_stack([total(action, states) for action in taken])
        return [
            with_entries(moves, total(np.full(moves.nnz, action), entry_rows(moves), moves.indices))
            for action, moves in enumerate(transitions)
        ]


def _conditional(table: _Table, variables: _Variables) -> Conditional:
    """Write out a <CondProb> of some of the `variables`, and check its distributions."""
    element, own, parents, cells = table
    n_rows = joint_size(parents)
    with blaming(element):
        what = f"The number of rows times parents in the table of {own[0]}"
        require_count(what, n_rows * len(parents), 0, MAX_PARENT_INDICES)
        places, values = cells.non_zero()
    rows = radix_of(parents).strides @ places[: len(parents)]
    columns = np.array([stride_of(variables, name) for name in own]) @ places[len(parents) :]
    matrix = csr_array((values, (rows, columns)), (n_rows, joint_size(variables)))
    sums: Floats = matrix.sum(axis=1)
    if parents.keys() & variables.keys():
        # Parents of the same step may have joint values that never occur, and need no row.
        sums[np.diff(matrix.indptr) == 0] = 1.0

    def refuse(row: int, problem: str) -> ElementError:
        given = [
            f"{name}={parents[name][value_of(parents, np.array(row), name)]}" for name in parents
        ]
        where = f" given {', '.join(given)}" if given else ""
        return ElementError(element, f"the distribution of {' '.join(own)}{where} {problem}.")

    matrix.data = normalised_rows(matrix.data, matrix.indptr, refuse, sums)
    return Conditional({name: len(each) for name, each in parents.items()}, matrix)

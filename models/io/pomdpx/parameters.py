"""One <Parameter> of a POMDPX file: a table over some variables, which is zero unless it is set.

Both of its forms become entries with wildcards, where a later entry overrides an earlier one.
"""

import math
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.checks import require_choice, require_count
from ..pomdp.header import as_number, finite_numbers
from ..pomdp.overrides import MAX_POMDP_ENTRIES, WILDCARD, WildcardTable
from ..xml_tree import bare_tag
from .document import ElementError, Values, attribute, blaming, children, fields, words

MAX_TABLE_VARIABLES = 60
"""The limit on the variables of one table, each of which takes a bit of a 64-bit pattern."""
MAX_DIAGRAM_STEPS = 200_000
"""The limit on the elements of a decision diagram, with its templates written out."""
# What a <DAG>, an <Edge> or a <SubDAGTemplate> can hold.
_DIAGRAM_TAGS = ("Node", "Terminal", "SubDAG")


class Parameter:
    """Reads a <Parameter> into `table`.

    Args:
        element: the <Parameter>.
        axes: the table's variables: the parents, and then those whose probabilities it gives.
        n_outcomes: how many joint values the latter have, or None in a table of rewards.
        previous_names: each state variable's `vnamePrev`, by its `vnameCurr`.
    """

    def __init__(
        self,
        element: Element,
        axes: Mapping[str, Values],
        n_outcomes: int | None,
        previous_names: Mapping[str, str],
    ) -> None:
        self._axes = axes
        self._names = list(axes)
        self._n_outcomes = n_outcomes
        self._previous_names = previous_names
        self._order = 0
        with blaming(element):
            require_count("The number of a table's variables", len(axes), 0, MAX_TABLE_VARIABLES)
            require_choice("Parameter type", kind := element.get("type", "TBL"), ("TBL", "DD"))
        # A constant reward has no variables, and gets one axis of length 1.
        self.table = WildcardTable([len(values) for values in axes.values()] or [1])
        if kind == "DD":
            self._read_diagram(element)
        else:
            for entry in children(element, "Entry"):
                with blaming(entry):
                    self._read_entry(entry)

    def _read_entry(self, entry: Element) -> None:
        # The specification's own example gives rewards in a <ProbTable>.
        tags = ("ProbTable",) if self._n_outcomes else ("ValueTable", "ProbTable")
        found = fields(entry, "Instance", optional=tags)
        instance = words(found.pop("Instance"))
        if len(found) != 1:
            raise ValueError(f"an <Entry> needs one <{tags[0]}>.")
        if len(instance) != len(self._names):
            raise ValueError(
                f"the <Instance> needs a value for each of {', '.join(self._names)}, but has "
                f"{len(instance)}."
            )
        place = [
            WILDCARD if word in ("*", "-") else self._axes[name].number_of(word, name)
            for name, word in zip(self._names, instance, strict=True)
        ]
        listed = [axis for axis, word in enumerate(instance) if word == "-"]
        shape = [self.table.shape[axis] for axis in listed]
        cells = words(*found.values())
        if self._n_outcomes and cells == ["uniform"]:
            self._set(place, 1 / self._n_outcomes)
        elif self._n_outcomes and cells == ["identity"]:
            if len(shape) != 2 or shape[0] != shape[1]:
                raise ValueError("'identity' needs two '-', for variables of equal size.")
            self._set_identity(place, listed)
        else:
            values = _numbers(cells, math.prod(shape))
            if listed:
                kept = np.flatnonzero(values)
                self._set_cells(place, listed, np.unravel_index(kept, shape), values[kept])
            else:
                self._set(place, values[0])

    def _read_diagram(self, parameter: Element) -> None:
        """Set the cells of each path through a decision diagram."""
        parts = children(parameter, "DAG", "SubDAGTemplate")
        roots = [part for part in parts if bare_tag(part.tag) == "DAG"]
        templates = {attribute(part, "id"): part for part in parts if bare_tag(part.tag) != "DAG"}
        if len(roots) != 1 or len(templates) != len(parts) - 1:
            raise ElementError(parameter, "expected one <DAG>, and templates with distinct ids.")
        pending = [(roots[0], [WILDCARD] * len(self._names))]
        for _ in range(MAX_DIAGRAM_STEPS):
            holder, place = pending.pop()
            if len(held := children(holder, *_DIAGRAM_TAGS)) != 1:
                raise ElementError(holder, "expected one <Node>, <Terminal> or <SubDAG> here.")
            element, tag = held[0], bare_tag(held[0].tag)
            with blaming(element):
                if tag == "Terminal":
                    self._set(place, _numbers(words(element), 1)[0])
                elif tag == "Node":
                    name = attribute(element, "var")
                    for edge in reversed(children(element, "Edge")):
                        pending.append((edge, self._with(place, name, attribute(edge, "val"))))
                elif attribute(element, "type") == "template":
                    require_choice("template", name := attribute(element, "idref"), templates)
                    pending.append((templates[name], place))
                else:
                    self._read_shorthand(element, place)
            if not pending:
                return
        raise ElementError(
            parameter,
            f"with its templates written out, the diagram has over {MAX_DIAGRAM_STEPS:,} elements.",
        )

    def _read_shorthand(self, element: Element, place: list[int]) -> None:
        """Set the distribution that a <SubDAG> stands for, at the end of a path."""
        kind, name = attribute(element, "type"), attribute(element, "var")
        require_choice("SubDAG type", kind, ("deterministic", "persistent", "uniform", "template"))
        axis = self._free_axis(place, name)
        if kind == "uniform":
            self._set(place, 1 / self.table.shape[axis])
        elif kind == "deterministic":
            self._set(self._with(place, name, attribute(element, "val")), 1.0)
        elif self._previous_names.get(name) not in self._axes:
            raise ValueError(f"{name} can be persistent only if its previous value is a parent.")
        elif place[before := self._names.index(self._previous_names[name])] == WILDCARD:
            self._set_identity(place, [before, axis])
        else:
            self._set(self._with(place, name, self._axes[name][place[before]]), 1.0)

    def _free_axis(self, place: list[int], name: str) -> int:
        """Return the axis of the variable `name`, on which a path must not have branched yet."""
        require_choice("variable of this table:", name, self._axes)
        if place[axis := self._names.index(name)] != WILDCARD:
            raise ValueError(f"a path of the diagram meets {name} twice.")
        return axis

    def _with(self, place: list[int], name: str, value: str) -> list[int]:
        """Return a copy of a path's `place`, in which the variable `name` has this `value`."""
        axis = self._free_axis(place, name)
        return [*place[:axis], self._axes[name].number_of(value, name), *place[axis + 1 :]]

    def _set(self, place: list[int], value: float) -> None:
        self._order += 2
        self.table.add(place or [WILDCARD], value, self._order)

    def _set_identity(self, place: list[int], axes: list[int]) -> None:
        size = self.table.shape[axes[0]]
        self._set_cells(place, axes, (np.arange(size),) * 2, np.ones(size))

    def _set_cells(
        self, place: list[int], axes: list[int], indices: Sequence[Ints], values: Floats
    ) -> None:
        """Set the cells that `place` covers to zero, but for N `values` at `indices` on `axes`."""
        self._set(place, 0.0)
        count = (self.table.count + len(values)) * len(place)
        require_count("The number of indices in a table's entries", count, 0, 6 * MAX_POMDP_ENTRIES)
        places = np.repeat(np.array(place, np.intc)[:, None], len(values), axis=1)
        places[axes] = indices
        self.table.add_each(places, values, np.full(len(values), self._order + 1))


def _numbers(cells: list[str], count: int) -> Floats:
    """Convert words, of which there must be `count`, to finite numbers."""
    try:
        values = finite_numbers(cells)
    except ValueError:
        word = next(cell for cell in cells if as_number(cell) is None)
        raise ValueError(f"expected a finite number, but found {word[:40]!r}.") from None
    if len(values) != count:
        hint = " Each '-' stands for all the values that its variable declares." * (count > 1)
        raise ValueError(f"expected {count:,} numbers here, but found {len(values):,}.{hint}")
    return values

"""A Bayes net: a directed acyclic graph with a table of P(variable | parents) at each node."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Floats, frozen
from ..errors import require_choice, require_count
from .dataset import MISSING, StateSpec, named_states, require_distinct
from .factors import Factors, forward_sample, lay_out
from .graph import Arc, topological_order

MAX_TABLE = 2**24


def require_table_size(name: str, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_TABLE or len(shape) > 32:
        raise ValueError(f"The table of {name!r} is too large.")


class BayesNet:
    def __init__(
        self,
        states: StateSpec,
        parents: Mapping[str, Sequence[str]],
        tables: Mapping[str, ArrayLike],
    ):
        self.states = named_states(states)
        self.names = tuple(self.states)
        self.index = {name: place for place, name in enumerate(self.names)}
        self.sizes = tuple(len(own) for own in self.states.values())
        self.parents = {name: tuple(parents.get(name, ())) for name in self.names}
        for name, own in self.parents.items():
            require_distinct(f"the parents of {name!r}", own)
            for parent in own:
                require_choice("variable", parent, self.states)
        self.order = tuple(topological_order(self.parents))
        self.tables = {name: self._table(name, tables[name]) for name in self.names}

    def _table(self, name: str, given: ArrayLike) -> Floats:
        shape = tuple(len(self.states[member]) for member in (*self.parents[name], name))
        require_table_size(name, shape)
        table = np.array(given, np.float64)
        sums = table.sum(axis=-1, keepdims=True)
        if table.shape != shape or not (table >= 0).all() or abs(sums - 1).max() > 1e-4:
            raise ValueError(f"The table of {name!r} must be probabilities of shape {shape}.")
        return frozen(table / sums)

    @property
    def arcs(self) -> list[Arc]:
        return [(parent, child) for child, own in self.parents.items() for parent in own]

    @cached_property
    def factors(self) -> Factors:
        families = [[self.index[v] for v in (*own, name)] for name, own in self.parents.items()]
        return lay_out(self.sizes, families)

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([table.ravel() for table in self.tables.values()])

    def sample_codes(self, rows: int, seed: int | np.random.Generator | None = None) -> Array:
        order = [self.index[name] for name in self.order]
        free = np.full(len(order), MISSING)
        rows, generator = require_count("rows", rows, 0), np.random.default_rng(seed)
        return forward_sample(self.factors, self.values, order, free, rows, generator)[0].T

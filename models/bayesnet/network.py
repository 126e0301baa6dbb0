"""A Bayes net: a directed acyclic graph with a table of P(variable | parents) at each node.

The joint distribution is the product of the tables. Queries are exact, by bucket elimination,
unless they are given a number of `samples`, which estimates them by likelihood weighting.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import display
from ..io.files import PathLike
from ..io.network_files import open_network, write_network
from ..numerics.arrays import Array, Floats, frozen
from ..numerics.checks import require_choice, require_count
from .checks import checked_parents, checked_row_labels, normalised_tables, shaped_table
from .dataset import Data, as_dataset
from .display_tables import probability_table
from .factors import Factors, lay_out, require_table_size
from .fit_report import FitReport
from .graph import Arc, topological_order
from .inference.queries import Evidence, Queries, Seed
from .states import StateSpec, named_states, require_distinct

if TYPE_CHECKING:
    import pandas as pd

    from ..plotting.figure import PlotFigure


class BayesNet:
    """A joint distribution over discrete variables with named states. It does not change.

    Args:
        states: each variable's state names, or their number.
        parents: each variable's parents; a root can be left out.
        tables: each variable's probabilities, of shape `(*parent_sizes, own_size)`.
        shared: for a tree-shaped table, a label per combination of parent states. Combinations
            with the same label have one row between them, whose parameters count once.
        report: how the tables were learned, if they were.

    Attributes:
        names: the variables, in the order of `states`. A variable's number is its place here.
        index, sizes: each variable's number, and how many states it has.
        order: the names in a topological order, parents first.
        values: all the tables in one flat array, of which `tables` holds views.
    """

    def __init__(
        self,
        states: StateSpec,
        parents: Mapping[str, Sequence[str]],
        tables: Mapping[str, ArrayLike],
        shared: Mapping[str, ArrayLike] | None = None,
        report: FitReport | None = None,
    ):
        self.states = named_states(states)
        if not self.states:
            raise ValueError("A Bayes net needs at least one variable.")
        self.names = tuple(self.states)
        self.index = {name: number for number, name in enumerate(self.names)}
        self.sizes = tuple(len(own) for own in self.states.values())
        for name in {*parents, *tables, *(shared or ())} - self.states.keys():
            require_choice("variable", name, self.states)
        self.parents = {
            name: checked_parents(name, parents.get(name, ()), self.states) for name in self.names
        }
        self.order = tuple(topological_order(self.parents))
        given = [shaped_table(name, own, tables, self.states) for name, own in self.parents.items()]
        self.values = frozen(normalised_tables(given, self.parents, self.states))
        ends = accumulate(table.size for table in given)
        self.tables = {
            name: self.values[end - table.size : end].reshape(table.shape)
            for name, table, end in zip(self.names, given, ends, strict=True)
        }
        self.shared = {
            name: checked_row_labels(name, self.tables[name], own)
            for name, own in (shared or {}).items()
        }
        self.report = report

    def __repr__(self) -> str:
        return (
            f"<BayesNet: {len(self.names)} variables, {len(self.arcs)} arcs, "
            f"{self.n_parameters} parameters>"
        )

    def _repr_html_(self) -> str:
        count = len(self.names)
        facts = {"variables": count, "arcs": len(self.arcs), "parameters": self.n_parameters}
        tables = [
            probability_table(name, self.parents[name], self.tables[name], self.states)
            for name in self.order[: display.MAX_ROWS]
        ]
        return display.summary(
            "BayesNet",
            display.facts(facts),
            display.graph_picture(self, count, len(self.arcs)),
            *tables,
            f"These are {len(tables)} of its {count:,} tables." if len(tables) < count else "",
        )

    @property
    def arcs(self) -> list[Arc]:
        """Every (parent, child) pair."""
        return [(parent, child) for child, own in self.parents.items() for parent in own]

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return sum(
            (int(self.shared[name].max()) + 1 if name in self.shared else table.size // size)
            * (size - 1)
            for (name, table), size in zip(self.tables.items(), self.sizes, strict=True)
        )

    @cached_property
    def families(self) -> list[list[int]]:
        """For each variable, the numbers of its parents and then its own."""
        return [[self.index[v] for v in (*own, name)] for name, own in self.parents.items()]

    @cached_property
    def factors(self) -> Factors:
        """Where each table's entries lie in `values`."""
        return lay_out(self.sizes, self.families)

    @cached_property
    def _queries(self) -> Queries:
        order = [self.index[name] for name in self.order]
        return Queries(self.states, self.families, order, self.factors, self.values)

    @classmethod
    def read(cls, path: PathLike) -> "BayesNet":
        """Read a network from a file.

        Args:
            path: a BIF or an XMLBIF file. Its content tells which.

        Returns:
            The network.
        """
        with open_network(path) as parts:
            return cls(*parts)

    def write(self, path: PathLike) -> None:
        """Write the network to a file, atomically.

        Args:
            path: ends in .bif for BIF, or in .xml, .xmlbif or .bifxml for XMLBIF.
        """
        write_network(path, self.states, self.parents, self.tables)

    def plot(self, path: PathLike | None = None) -> "PlotFigure":
        """Draw the graph in layers.

        Args:
            path: where to save the picture as PNG, SVG or PDF, if anywhere.

        Returns:
            The Matplotlib figure.
        """
        from ..plotting.graph_drawing import draw_graph

        hidden = self.report.hidden if self.report else ()
        return draw_graph(self.names, self.arcs, path, hidden=hidden)

    def sample(self, rows: int, seed: Seed = None) -> "pd.DataFrame":
        """Draw independent cases by forward sampling.

        Args:
            rows: how many.
            seed: a number or a NumPy generator. By default the draws are fresh.

        Returns:
            A DataFrame with a categorical column for each variable.
        """
        from .frames import to_frame

        return to_frame(self.states, self.sample_codes(rows, seed))

    def sample_codes(self, rows: int, seed: Seed = None) -> Array:
        """Draw cases like `sample`, with the same `rows` and `seed`, as (rows, variables) state
        numbers.
        """
        return self._queries.sample(None, rows, seed)[0].T

    @overload
    def query(
        self, variables: str, given: Evidence = ..., *, samples: int | None = ..., seed: Seed = ...
    ) -> dict[str, float]: ...

    @overload
    def query(
        self,
        variables: list[str] | tuple[str, ...],
        given: Evidence = ...,
        *,
        samples: int | None = ...,
        seed: Seed = ...,
    ) -> dict[tuple[str, ...], float]: ...

    def query(
        self,
        variables: str | Sequence[str],
        given: Evidence = None,
        *,
        samples: int | None = None,
        seed: Seed = 0,
    ) -> dict[Any, float]:
        """Compute the posterior distribution of one variable, or the joint one of several.

        Args:
            variables: a name, or a list of names.
            given: the evidence, as a dict or a DataFrame's row from variable to state. NaN and None
                are no finding.
            samples: estimate by likelihood weighting with this many samples. By default it is
                exact.
            seed: fixes those samples.

        Returns:
            The probability of each state or, for a list, of each tuple of states.
        """
        single = isinstance(variables, str) or not isinstance(variables, Iterable)
        names = [str(variables)] if single else list(map(str, variables))
        require_count("The number of queried variables", len(names))
        require_distinct("the queried variables", names)
        for name in names:
            require_choice("variable", name, self.states)
        targets = [self.index[name] for name in names]
        require_table_size("the query", [self.sizes[target] for target in targets])
        joint = self._queries.joint(targets, given, samples, seed)
        states = [self.states[name] for name in names]
        keys = states[0] if single else product(*states)
        return dict(zip(keys, joint.tolist(), strict=True))

    def marginals(
        self, given: Evidence = None, *, samples: int | None = None, seed: Seed = 0
    ) -> dict[str, dict[str, float]]:
        """Compute the posterior distribution of every variable, in one pass.

        Args:
            given: the evidence, as a dict or a DataFrame's row from variable to state. NaN and None
                are no finding.
            samples: estimate by likelihood weighting with this many samples. By default it is
                exact.
            seed: fixes those samples.

        Returns:
            For each variable, the probability of each state.
        """
        probabilities = iter(self._queries.marginals(given, samples, seed).tolist())
        return {
            name: dict(zip(own, probabilities, strict=False)) for name, own in self.states.items()
        }

    def posteriors(self, data: Data) -> dict[str, Floats]:
        """Compute every variable's posterior for each of many cases.

        Args:
            data: a DataFrame or a `Dataset`, which may have gaps and may lack some variables.

        Returns:
            For each variable, (rows, its states) probabilities, given the known cells of each row.
        """
        codes = as_dataset(data, self.states).codes
        return dict(zip(self.names, self._queries.posteriors(codes), strict=True))

    def most_probable(self, given: Evidence = None) -> dict[str, str]:
        """Find the most probable explanation (MPE) of some evidence.

        Args:
            given: the evidence, as a dict or a DataFrame's row from variable to state. NaN and None
                are no finding.

        Returns:
            The jointly most probable states of all the other variables.
        """
        return self._queries.most_probable(given)

    def probability(self, given: Evidence) -> float:
        """Return the probability of the evidence `given`. For hundreds of findings it underflows:
        use `log_probability`.
        """
        return math.exp(self.log_probability(given))

    def log_probability(self, given: Evidence) -> float:
        """Return the natural logarithm of the probability of the evidence `given`, or -inf if it is
        impossible.
        """
        return float(self._queries.log_probabilities(self._queries.evidence(given)[None])[0])

    def log_likelihood(self, data: Data, weights: ArrayLike | str | None = None) -> float:
        """Compute ln P(data), with missing cells and hidden variables summed out.

        Args:
            data: a DataFrame or a `Dataset`, which may have gaps and may lack some variables.
            weights: how many times each row counts, or the name of the column that says so.

        Returns:
            The sum over the rows, in nats.
        """
        coded = as_dataset(data, self.states, weights)
        return self._queries.log_likelihood(coded.codes, coded.weights)

    def description_length(self, data: Data, weights: ArrayLike | str | None = None) -> float:
        """Compute the MDL score: -log2 P(data) + (free parameters) x log2(rows) / 2.

        Args:
            data: a DataFrame or a `Dataset`, which may have gaps and may lack some variables.
            weights: how many times each row counts, or the name of the column that says so.

        Returns:
            The length in bits. Shorter is better.
        """
        coded = as_dataset(data, self.states, weights)
        parameter_bits = self.n_parameters * math.log2(max(coded.total, 1)) / 2
        return parameter_bits - self.log_likelihood(coded) / math.log(2)


def read_structure(path: PathLike) -> BayesNet:
    """Read only the variables and the graph of a network, whose tables may hold placeholders.

    Args:
        path: a BIF or an XMLBIF file. Some programs write -1 where a table is not yet known.

    Returns:
        A network with that graph and uniform tables.
    """
    with open_network(path) as (states, parents, tables):
        uniform = {name: np.full(own.shape, 1 / own.shape[-1]) for name, own in tables.items()}
        return BayesNet(states, parents, uniform)

"""A Bayes net: a directed acyclic graph with a table of P(variable | parents) at each node.

The joint distribution is the product of the tables. Queries are exact, by bucket elimination,
unless they are given a number of `samples`, which estimates them by likelihood weighting.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from .. import display
from ..errors import ImpossibleEvidenceError
from ..io import bif, xmlbif
from ..io.files import PathLike, read_text, write_text
from ..io.other_formats import naming_other_formats
from ..numerics.arrays import Array, Floats, Ints, frozen
from ..numerics.checks import require_choice, require_count
from ..numerics.codes import MISSING
from ..numerics.probabilities import normalised_rows
from .dataset import Data, as_dataset
from .display_tables import probability_table
from .factors import Factors, forward_sample, lay_out, require_table_size
from .graph import Arc, topological_order
from .inference import buckets
from .inference.elimination import Eliminator, InferenceResult, mark_irrelevant
from .inference.schedule import IRRELEVANT
from .states import StateSpec, is_gap, named_states, require_distinct, state_code

if TYPE_CHECKING:
    import pandas as pd

    from ..plotting.figure import PlotFigure

MAX_SAMPLED_CELLS = 10**9
"""The limit on rows times variables in one call of `sample`. They take 2 GB."""

Evidence: TypeAlias = Mapping[str, object] | None
Seed: TypeAlias = int | np.random.Generator | None


@dataclass(frozen=True)
class FitReport:
    """How a network's tables were learned.

    Attributes:
        objective: the log-likelihood plus the log prior, in nats, at each iteration of the best
            run of EM. It never falls. Complete data takes one iteration.
        converged: whether that run stopped because it had ceased to improve.
        restarts: the final objective of every run.
        hidden: the variables that no row shows.
    """

    objective: tuple[float, ...]
    converged: bool
    restarts: tuple[float, ...]
    hidden: tuple[str, ...] = ()

    @property
    def iterations(self) -> int:
        """The iterations of the best run."""
        return len(self.objective)

    def _repr_html_(self) -> str:
        facts = {
            "log-likelihood plus log prior": self.objective[-1],
            "iterations": self.iterations,
            "converged": self.converged,
            "runs of EM": len(self.restarts),
            "hidden variables": display.listed(self.hidden) or None,
        }
        return display.summary("FitReport", display.facts(facts))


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
        self.parents = {name: self._checked_parents(name, parents) for name in self.names}
        self.order = tuple(topological_order(self.parents))
        given = [self._shaped_table(name, tables) for name in self.names]
        self.values = frozen(self._normalised(given))
        ends = accumulate(table.size for table in given)
        self.tables = {
            name: self.values[end - table.size : end].reshape(table.shape)
            for name, table, end in zip(self.names, given, ends, strict=True)
        }
        self.shared = {
            name: self._checked_labels(name, own) for name, own in (shared or {}).items()
        }
        self.report = report

    def _checked_parents(self, name: str, parents: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
        given = parents.get(name, ())
        own = (given,) if isinstance(given, str) else tuple(given)
        require_distinct(f"the parents of {name!r}", own)
        for parent in own:
            if parent not in self.states:
                require_choice(f"parent of {name!r}:", parent, self.states)
        return own

    def _shaped_table(self, name: str, tables: Mapping[str, ArrayLike]) -> Floats:
        parents = self.parents[name]
        shape = tuple([len(self.states[member]) for member in (*parents, name)])
        require_table_size(name, shape)
        if name not in tables:
            raise ValueError(f"Variable {name!r} has no table.")
        table = np.asarray(tables[name], np.float64)
        if table.shape != shape:
            raise ValueError(
                f"The table of {name!r} must have shape {shape}, for "
                f"({', '.join((*parents, name))}); got {table.shape}."
            )
        return table

    def _normalised(self, tables: list[Floats]) -> Floats:
        """Join the tables, and check and rescale all their rows at once."""
        values: Floats = np.concatenate(tables, axis=None)
        rows = [table.size // size for table, size in zip(tables, self.sizes, strict=True)]

        def refuse(row: int, _: str) -> ValueError:
            variable = int(np.searchsorted(np.cumsum(rows), row, "right"))
            name = self.names[variable]
            table = tables[variable]
            where = np.unravel_index(row - sum(rows[:variable]), table.shape[:-1])
            pairs = zip(self.parents[name], where, strict=True)
            given = ", ".join(f"{parent}={self.states[parent][state]}" for parent, state in pairs)
            return ValueError(
                f"The probabilities of {name!r}{' given ' if given else ''}{given} must sum to 1, "
                f"with none negative; got {table[where][:12].tolist()}."
            )

        return normalised_rows(values, np.append(0, np.repeat(self.sizes, rows).cumsum()), refuse)

    def _checked_labels(self, name: str, given: ArrayLike) -> Ints:
        """Renumber one table's labels of shared rows from 0, checking that they fit the table."""
        table = self.tables[name]
        labels = np.asarray(given)
        if labels.shape == table.shape[:-1]:
            _, first, groups = np.unique(labels.ravel(), return_index=True, return_inverse=True)
            rows = table.reshape(labels.size, -1)
            if np.allclose(rows, rows[first[groups]]):
                return frozen(groups.reshape(labels.shape))
        raise ValueError(
            f"The shared rows of {name!r} need labels of shape {table.shape[:-1]}, "
            "and equal probabilities under equal labels."
        )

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
    def children_first(self) -> list[tuple[int, list[int]]]:
        """The number of each variable and those of its parents, in reverse topological order."""
        return [(self.index[v], self.families[self.index[v]][:-1]) for v in reversed(self.order)]

    @cached_property
    def _eliminator(self) -> Eliminator:
        return Eliminator(self.factors)

    @classmethod
    def read(cls, path: PathLike) -> "BayesNet":
        """Read a network from a file.

        Args:
            path: a BIF or an XMLBIF file. Its content tells which.

        Returns:
            The network.
        """
        with _reading(path) as parts:
            return cls(*parts)

    def write(self, path: PathLike) -> None:
        """Write the network to a file, atomically.

        Args:
            path: ends in .bif for BIF, or in .xml, .xmlbif or .bifxml for XMLBIF.
        """
        dialect = bif if require_net_suffix(path) == ".bif" else xmlbif
        write_text(path, dialect.compose(self.states, self.parents, self.tables))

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
        return self._forward_sample(self._evidence(None), rows, seed)[0].T

    def _forward_sample(self, evidence: Array, rows: int, seed: Seed) -> tuple[Array, Floats]:
        rows = require_count("The number of samples", rows, 0, MAX_SAMPLED_CELLS // len(self.names))
        order = [self.index[name] for name in self.order]
        generator = np.random.default_rng(seed)
        return forward_sample(self.factors, self.values, order, evidence, rows, generator)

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
        evidence = self._evidence(given)
        shape = [self.sizes[target] for target in targets]
        require_table_size("the query", shape)
        joint: Array
        if samples is None:
            joint = self._joint(targets, evidence, given)
        else:
            columns, weights = self._weighted_samples(evidence, samples, seed)
            cells = np.ravel_multi_index(tuple(columns[targets]), shape)
            joint = np.bincount(cells, weights, math.prod(shape))
        states = [self.states[name] for name in names]
        keys = states[0] if single else product(*states)
        return dict(zip(keys, joint.tolist(), strict=True))

    def _joint(self, targets: list[int], evidence: Array, given: Evidence) -> Floats:
        """The exact joint posterior of the targets, flat and in C order.

        For several targets we add a table of ones over them. Its expected counts are their
        posterior.
        """
        needed = {*targets, *np.flatnonzero(evidence >= 0).tolist()}
        for variable, parents in self.children_first:
            needed.update(parents if variable in needed else ())
        codes = np.where([v in needed for v in range(len(evidence))], evidence, IRRELEVANT)
        if len(targets) == 1:
            start = sum(self.sizes[: targets[0]])
            marginals: Floats = self._infer(buckets.MARGINALS, codes, given).out[0]
            return marginals[start : start + self.sizes[targets[0]]]
        factors = lay_out(self.sizes, [*self.families, targets])
        values = np.append(self.values, np.ones(factors.offsets[-1] - len(self.values)))
        outcome = Eliminator(factors, codes == MISSING).run(buckets.COUNTS, values, codes[None])
        return _possible(outcome, given).counts[len(self.values) :]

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
        if samples is None:
            flat = self._infer(buckets.MARGINALS, self._evidence(given), given).out[0]
        else:
            columns, weights = self._weighted_samples(self._evidence(given), samples, seed)
            pairs = zip(columns, self.sizes, strict=True)
            flat = np.concatenate([np.bincount(column, weights, size) for column, size in pairs])
        probabilities = iter(flat.tolist())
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
        outcome = self._eliminator.run(buckets.MARGINALS, self.values, codes)
        for row in np.flatnonzero(np.isneginf(outcome.log_probabilities)):
            raise ImpossibleEvidenceError(
                f"Row {row} (counting from 0) is impossible: it has probability 0 in this network."
            )
        parts = np.split(outcome.out, np.cumsum(self.sizes)[:-1], axis=1)
        return dict(zip(self.names, parts, strict=True))

    def most_probable(self, given: Evidence = None) -> dict[str, str]:
        """Find the most probable explanation (MPE) of some evidence.

        Args:
            given: the evidence, as a dict or a DataFrame's row from variable to state. NaN and None
                are no finding.

        Returns:
            The jointly most probable states of all the other variables.
        """
        evidence = self._evidence(given)
        codes = self._infer(buckets.EXPLANATION, evidence, given).out[0]
        states = zip(self.states.items(), codes, evidence, strict=True)
        return {name: own[code] for (name, own), code, seen in states if seen == MISSING}

    def probability(self, given: Evidence) -> float:
        """Return the probability of the evidence `given`. For hundreds of findings it underflows:
        use `log_probability`.
        """
        return math.exp(self.log_probability(given))

    def log_probability(self, given: Evidence) -> float:
        """Return the natural logarithm of the probability of the evidence `given`, or -inf if it is
        impossible.
        """
        return float(self._row_log_probabilities(self._evidence(given)[None])[0])

    def log_likelihood(self, data: Data, weights: ArrayLike | str | None = None) -> float:
        """Compute ln P(data), with missing cells and hidden variables summed out.

        Args:
            data: a DataFrame or a `Dataset`, which may have gaps and may lack some variables.
            weights: how many times each row counts, or the name of the column that says so.

        Returns:
            The sum over the rows, in nats.
        """
        coded = as_dataset(data, self.states, weights)
        counted = coded.weights > 0
        return float(
            (self._row_log_probabilities(coded.codes)[counted] * coded.weights[counted]).sum()
        )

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

    def _row_log_probabilities(self, codes: Array) -> Floats:
        codes = mark_irrelevant(codes, self.children_first)
        return self._eliminator.run(buckets.LIKELIHOOD, self.values, codes).log_probabilities

    def _evidence(self, given: Evidence) -> Array:
        """(variables,): the number of each observed state, and `MISSING` elsewhere."""
        if given is not None and not hasattr(given, "items"):  # A DataFrame's row will do.
            raise ValueError(f"Evidence is a dict from variable to state; got {given!r}.")
        codes = np.full(len(self.names), MISSING, np.int16)
        for key, value in () if given is None else given.items():
            require_choice("variable", name := str(key), self.states)
            if not is_gap(value):
                codes[self.index[name]] = state_code(name, self.states[name], value)
        return codes

    def _infer(self, task: int, codes: Array, given: Evidence) -> InferenceResult:
        return _possible(self._eliminator.run(task, self.values, codes[None]), given)

    def _weighted_samples(self, evidence: Array, samples: int, seed: Seed) -> tuple[Array, Floats]:
        """Likelihood weighting: (variables, samples) states, and weights that sum to 1."""
        columns, logs = self._forward_sample(evidence, require_count("samples", samples), seed)
        if np.isneginf(logs.max()):
            raise ImpossibleEvidenceError(
                f"None of the {samples:,} samples fits the evidence: it is impossible, or too rare."
            )
        weights = np.exp(logs - logs.max())
        return columns, weights / weights.sum()


def _possible(outcome: InferenceResult, given: Evidence) -> InferenceResult:
    """Return the outcome of inference on one row, or raise if its evidence was impossible."""
    if outcome.log_probabilities[0] == -math.inf:
        pairs = () if given is None else given.items()
        findings = ", ".join(f"{name}={state}" for name, state in pairs if not is_gap(state))
        raise ImpossibleEvidenceError(
            f"The evidence is impossible: {findings} has probability 0 in this network."
        )
    return outcome


@contextmanager
def _reading(path: PathLike) -> Iterator[bif.Parts]:
    """Parse a network's file, by its content. An error here or in the block names the file."""
    with naming_other_formats(path):
        text = read_text(path)
        try:
            yield (xmlbif if text.lstrip().startswith("<") else bif).parse(text)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def read_structure(path: PathLike) -> BayesNet:
    """Read only the variables and the graph of a network, whose tables may hold placeholders.

    Args:
        path: a BIF or an XMLBIF file. Some programs write -1 where a table is not yet known.

    Returns:
        A network with that graph and uniform tables.
    """
    with _reading(path) as (states, parents, tables):
        uniform = {name: np.full(own.shape, 1 / own.shape[-1]) for name, own in tables.items()}
        return BayesNet(states, parents, uniform)


def require_net_suffix(path: PathLike) -> str:
    """Return the suffix of a path that a network can be written to, and refuse any other."""
    suffix = Path(path).suffix.lower()
    require_choice("suffix for a network file:", suffix, (".bif", ".xml", ".xmlbif", ".bifxml"))
    return suffix

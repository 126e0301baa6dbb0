"""Parameter learning: the tables of a known graph, by maximum likelihood or a posteriori.

With complete data, each row of a table is a ratio of counts, to which a Dirichlet prior adds its
imaginary ones. With gaps, expectation-maximisation (EM) alternates two steps. The E-step counts
each row's completions by their posterior, which inference does without listing them. The M-step
sets the tables from those expected counts. No step lowers the objective, which is the
log-likelihood plus the log prior. Only the families that touch a gap need inference, and the others
are counted once.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.checks import require_choice, require_count
from ...numerics.codes import MISSING
from ..dataset import Data, Dataset, as_dataset
from ..factors import count_entries, lay_out, require_table_size
from ..fit_report import FitReport
from ..graph import Arc, parents_from_arcs, topological_order
from ..inference import buckets
from ..inference.elimination import Eliminator, mark_irrelevant
from ..inference.queries import Seed
from ..network import BayesNet
from ..states import States, StateSpec, named_states
from . import em
from .trees import shared_rows

Prior: TypeAlias = float | Mapping[str, ArrayLike]

_START_COUNT = 0.1
"""Added to the counts from which EM starts, since it can never raise a probability from 0."""


@dataclass(frozen=True)
class FitSettings:
    """How tables are fitted.

    Attributes:
        prior, trees, restarts, max_iterations, tolerance: as for `learn_parameters`.
        compiled: whether so many small fits will follow that compiling EM's loop pays.
    """

    prior: Prior = 0.0
    trees: bool = False
    restarts: int = 1
    max_iterations: int = 500
    tolerance: float = 1e-8
    compiled: bool = False

    def __post_init__(self) -> None:
        require_count("restarts", self.restarts)
        require_count("max_iterations", self.max_iterations)
        if not (isinstance(self.tolerance, Real) and self.tolerance >= 0):
            raise ValueError(f"tolerance must be a number, 0 or more; got {self.tolerance!r}.")
        for given in self.prior.values() if isinstance(self.prior, Mapping) else [self.prior]:
            counts = np.asarray(given)
            if counts.dtype.kind not in "iuf" or not (np.isfinite(counts) & (counts >= 0)).all():
                raise ValueError(f"prior must be finite counts, 0 or more; got {given!r}.")


def learn_parameters(
    structure: Iterable[Arc] | BayesNet,
    data: Data,
    *,
    prior: Prior = 0.0,
    weights: ArrayLike | str | None = None,
    hidden: StateSpec | None = None,
    trees: bool = False,
    restarts: int | None = None,
    max_iterations: int = 500,
    tolerance: float = 1e-8,
    seed: Seed = 0,
) -> BayesNet:
    """Fit a table for each variable, by EM if any cell is missing. See the result's `report`.

    Args:
        structure: (parent, child) arcs, or a network whose graph and states to keep.
        data: a DataFrame or a `Dataset`, which may have gaps.
        prior: the imaginary count added to every cell or, by variable, counts that broadcast to its
            table. With none, parent states that no row shows get a uniform row.
        weights: how many times each row counts, or the name of the column that says so.
        hidden: the states, or their number, of variables that have no column.
        trees: let parent states with the same distribution share a row.
        restarts: how many runs of EM to take the best of: by default 8 if a variable is hidden,
            and otherwise 1.
        max_iterations: the most iterations of one run.
        tolerance: a run has converged when an iteration gains less than this, in nats per row.
        seed: fixes the random starts.

    Returns:
        The network.
    """
    if isinstance(structure, BayesNet):
        coded = as_dataset(data, structure.states, weights)
        arcs = structure.arcs
    else:
        coded = as_dataset(data, weights=weights)
        arcs = list(structure)
    coded = with_hidden(coded, named_states(hidden or {}))
    parents = parents_from_arcs(arcs, coded.names)
    for name in parents:
        try:
            require_choice("variable", name, coded.states)
        except ValueError as error:
            raise ValueError(f"{error} If it is hidden, pass hidden={{{name!r}: 2}}.") from None
    require_rows(coded)
    if restarts is None:
        restarts = 8 if _never_observed(coded) else 1
    settings = FitSettings(prior, trees, restarts, max_iterations, tolerance)
    return fit_tables(coded, parents, settings, np.random.default_rng(seed))


def require_rows(data: Dataset) -> None:
    """Refuse data that holds nothing to learn from."""
    if not (data.total > 0 and data.names):
        raise ValueError("There is nothing to learn from: the data has no rows, or no columns.")


def with_hidden(data: Dataset, hidden: States) -> Dataset:
    """Return the data with a column of gaps for each hidden variable."""
    for name in hidden:
        if name in data.names:
            raise ValueError(f"{name!r} is declared hidden, but it is already a variable.")
    return data.aligned(data.states | hidden)


def _never_observed(data: Dataset) -> tuple[str, ...]:
    return tuple(data.names[v] for v in np.flatnonzero(data.codes.max(axis=0) == MISSING))


def fit_tables(
    data: Dataset,
    parents: Mapping[str, Sequence[str]],
    settings: FitSettings,
    generator: np.random.Generator,
    guess: Dataset | None = None,
) -> BayesNet:
    """Fit the tables of a graph over the data's variables.

    Args:
        data: the rows.
        parents: each variable's parents, by name.
        settings: the prior and the limits.
        generator: the source of the random starts.
        guess: the data with its gaps filled, whose counts start the first run.

    Returns:
        The network of the best run.
    """
    fitter = _TableFitter(data, parents, settings)
    hidden = _never_observed(data)
    runs = []
    for restart in range(settings.restarts if fitter.has_gaps else 1):
        if not fitter.has_gaps:
            counts = np.zeros(0)  # With nothing to infer, a run needs no start.
        elif restart or (hidden and guess is None):
            counts = generator.exponential(size=fitter.factors.offsets[-1])
        else:
            counts = fitter.known_counts(data if guess is None else guess) + _START_COUNT
        runs.append(fitter.run(counts))
    best = max(runs, key=lambda run: run.objective[-1])
    shared = {}
    if settings.trees:
        trees = {
            name: shared_rows(own, data.total) for name, own in fitter.split(best.counts).items()
        }
        shared = {name: leaves for name, leaves in trees.items() if leaves is not None}
        fitter.share_rows(shared)
        best = fitter.run(best.counts)
    finals = tuple(run.objective[-1] for run in runs)
    report = FitReport(tuple(best.objective), best.converged, finals, hidden)
    return BayesNet(data.states, parents, fitter.split(best.values), shared, report)


class _TableFitter:
    """EM for one graph on one data set. Tables and counts are flat, as in `Factors`."""

    def __init__(self, data: Dataset, parents: Mapping[str, Sequence[str]], settings: FitSettings):
        index = {name: v for v, name in enumerate(data.names)}
        sizes = data.sizes.tolist()
        families = [[index[member] for member in (*parents[name], name)] for name in data.names]
        children_first = [
            (index[v], families[index[v]][:-1]) for v in topological_order(parents)[::-1]
        ]
        self._shapes = {data.names[own[-1]]: [sizes[v] for v in own] for own in families}
        for name, shape in self._shapes.items():
            require_table_size(name, shape)
        self._settings = settings
        self._least_gain = settings.tolerance * data.total
        self.factors = lay_out(sizes, families)
        entries = np.diff(self.factors.offsets)

        free = data.codes.min(axis=0) == MISSING
        touches_gap = np.logical_or.reduceat(free[self.factors.scopes], self.factors.starts[:-1])
        row_sizes = np.repeat(data.sizes, entries // data.sizes)
        self._entries = em.TableEntries(
            row=np.repeat(np.arange(len(row_sizes)), row_sizes),
            uniform=np.repeat(1 / data.sizes, entries),
            owner=np.arange(entries.sum()),
            prior=self._flat_prior(settings.prior),
            complete_counts=self.known_counts(data, np.flatnonzero(~touches_gap)),
            incomplete=np.flatnonzero(np.repeat(touches_gap, entries)),
        )
        self.has_gaps = bool(touches_gap.any())
        if self.has_gaps:
            incomplete_families = [families[table] for table in np.flatnonzero(touches_gap)]
            involved = np.isin(np.arange(len(sizes)), np.concatenate(incomplete_families))
            rows = Dataset(data.states, data.codes * involved, data.weights).merged()
            # Neighbours with the same gaps share a schedule of buckets.
            alike = np.lexsort(np.packbits(rows.codes.T < 0, axis=0))
            self._codes = np.ascontiguousarray(mark_irrelevant(rows.codes, children_first))[alike]
            self._weights = rows.weights[alike]
            self._eliminator = Eliminator(lay_out(sizes, incomplete_families), free)
            self._kernel_arguments = (
                self._eliminator.kernel_arguments(self._codes) if settings.compiled else None
            )

    def _flat_prior(self, prior: Prior) -> Floats:
        flat = np.zeros(self.factors.offsets[-1])
        if isinstance(prior, Real):
            return flat + float(prior)
        tables = self.split(flat)
        given = prior if isinstance(prior, Mapping) else dict.fromkeys(tables, prior)
        for key, counts in given.items():
            require_choice("variable", name := str(key), tables)
            try:
                tables[name][...] = counts
            except ValueError:
                raise ValueError(
                    f"The prior of {name!r} does not fit its table, of shape {tables[name].shape}."
                ) from None
        return flat

    def split(self, flat: Array) -> dict[str, Array]:
        """Views of a flat array, shaped as the tables."""
        pieces = zip(self._shapes.items(), pairwise(self.factors.offsets.tolist()), strict=True)
        return {name: flat[start:end].reshape(shape) for (name, shape), (start, end) in pieces}

    def share_rows(self, leaves: Mapping[str, Ints]) -> None:
        """From now on, pool the counts of a table's rows that have the same label in `leaves`."""
        owner = self._entries.owner
        prior = self._entries.prior
        owners = self.split(owner)
        for name, labels in leaves.items():
            _, first, groups = np.unique(labels.ravel(), return_index=True, return_inverse=True)
            rows = owners[name].reshape(labels.size, -1)
            rows[:] = rows[first[groups]]
        prior /= np.bincount(owner)[owner]

    def known_counts(self, data: Dataset, tables: Ints | None = None) -> Floats:
        """Count each family, or those of `tables`, in the rows of `data` that show it whole."""
        tables = np.arange(len(data.names)) if tables is None else tables
        return count_entries(self.factors, tables, data.codes.T, data.weights)

    def _expect(self, entries: em.TableEntries, values: Floats) -> em.Expectation:
        """The E-step at the tables `values`: the objective, and the expected counts."""
        outcome = self._eliminator.run(
            buckets.COUNTS, values[entries.incomplete], self._codes, self._weights
        )
        fit = float((outcome.log_probabilities * self._weights).sum())
        return em.with_complete(entries, values, fit, outcome.counts)

    def run(self, counts: Floats) -> em.EMRun:
        """Iterate from the tables that some counts suggest."""
        entries = self._entries
        limits = (self._least_gain, self._settings.max_iterations)
        with np.errstate(divide="ignore"):
            if not self.has_gaps:
                counts = entries.complete_counts
                values = em.maximise(entries, counts)
                return em.EMRun(values, counts, [em.complete_objective(entries, values)], True)
            if self._kernel_arguments:
                rows = *self._kernel_arguments, self._weights
                return em.iterate_compiled(rows, entries, counts, *limits)
            return em.iterate(_TableFitter._expect, self, entries, counts, *limits)

"""A component of the model whose parameters are conditional probability tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from ...numerics.arrays import Floats, Ints
from .components import Component, MStep, Tying
from .m_step import TableMStep, WeightLayout
from .priors import TablePrior, TiedPrior


@dataclass(frozen=True)
class CategoricalTables(Component):
    """Some tables of shape (inputs, rows, values), each with its expected counts and its prior.

    Attributes:
        layout_for: gives the layout for any number of states.
        layout: how the tables make up the component's weights, with the present number.
        counts: the expected counts of each table.
        priors: the prior of each table.
    """

    layout_for: Callable[[int], WeightLayout]
    layout: WeightLayout
    counts: list[Floats]
    priors: Sequence[TablePrior]

    @classmethod
    def fitted(cls, layout_for: Callable[[int], WeightLayout], counts: Floats) -> Self:
        """Return the tables of `layout_for` with (rows, S) `counts`, and the best tied priors."""
        layout = layout_for(counts.shape[1])
        tables = layout.table_counts(counts)
        return cls(layout_for, layout, tables, [TiedPrior.fitted(table) for table in tables])

    def with_counts(self, counts: Floats) -> Self:
        n_states = counts.shape[1]
        layout = self.layout if n_states == self.layout.n_states else self.layout_for(n_states)
        return type(self)(self.layout_for, layout, layout.table_counts(counts), self.priors)

    def with_prior(self, index: int, prior: TablePrior) -> Self:
        """Return the tables with another `prior` for the one at `index`."""
        priors = list(self.priors)
        priors[index] = prior
        return type(self)(self.layout_for, self.layout, self.counts, priors)

    def with_best_priors(self, tying: Tying) -> Self:
        priors = [prior.refitted(counts, tying) for prior, counts in self._pairs()]
        return type(self)(self.layout_for, self.layout, self.counts, priors)

    def m_step(self) -> MStep:
        blocks = [prior.blocks(counts.shape) for prior, counts in self._pairs()]
        return TableMStep(self.layout, blocks)

    def log_marginals(self) -> list[float]:
        return [prior.log_marginal(counts) for prior, counts in self._pairs()]

    def merge_gains(self, first: Ints, second: Ints) -> list[Floats]:
        gains = []
        for prior, counts in self._pairs():
            assert isinstance(prior, TiedPrior), "States that the user defined are never merged."
            gains.append(prior.merge_gains(counts, first, second))
        return gains

    def action_groups(self, index: int) -> Ints:
        """Return a number for each input, equal for those that share the table at `index`."""
        prior = self.priors[index]
        if isinstance(prior, TiedPrior):
            return prior.groups
        return np.arange(len(self.counts[index]))

    def probabilities(self) -> list[Floats]:
        """Return the posterior mean of each table."""
        return [
            reduce(np.multiply, (b.posterior_mean(counts) for b in prior.blocks(counts.shape)))
            for prior, counts in self._pairs()
        ]

    def _pairs(self) -> "zip[tuple[TablePrior, Floats]]":
        return zip(self.priors, self.counts, strict=True)

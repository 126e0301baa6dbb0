"""The priors of the conditional probability tables, and parameter tying between actions.

Actions often do the same thing to one table: most do not affect the sensors at all. Such actions
are *tied*, which means that they share their rows, so those rows are learned from more data and are
paid for once in the score. The tying is chosen by the marginal likelihood, like everything else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...numerics.arrays import Floats, Ints
from ..dirichlet import best_prior, row_log_marginals
from .components import Tying


class ParameterBlock(NamedTuple):
    """A small table of parameters. Each entry of a model's table is a product of such parameters.

    Tying needs one block for a table. A state of several variables needs one for each variable.

    Attributes:
        cells: for each flat entry of the model's table, the flat index of its parameter in this
            block. The index one past the end stands for a factor of 1.
        shape: the block's shape. Each row along the last axis is a distribution.
        prior: the pseudo-counts of each row.
        known: the parameters, if the user gave them. Otherwise they are estimated.
    """

    cells: Ints
    shape: tuple[int, ...]
    prior: Floats
    known: Floats | None = None

    def counts(self, table_counts: Floats) -> Floats:
        """Return the counts of the parameters, given the `table_counts` of the model's table."""
        size = math.prod(self.shape)
        sums = np.asarray(np.bincount(self.cells, table_counts.ravel(), size + 1), np.float64)
        return sums[:size].reshape(self.shape)

    def posterior_mean(self, table_counts: Floats) -> Floats:
        """Return the block's factor in each entry of the model's table, given `table_counts`."""
        parameters = self.known
        if parameters is None:
            parameters = self.counts(table_counts) + self.prior
            parameters /= parameters.sum(axis=-1, keepdims=True)
        return np.append(parameters, 1.0)[self.cells].reshape(table_counts.shape)


class TablePrior(Protocol):
    """How one table of shape (inputs, rows, values) is parameterised, and its prior."""

    def log_marginal(self, counts: Floats) -> float:
        """Return the log-probability of the `counts`, with the parameters integrated out."""

    def blocks(self, shape: tuple[int, ...]) -> Sequence[ParameterBlock]:
        """Return the blocks whose product is a table of this `shape`."""

    def refitted(self, counts: Floats, tying: Tying) -> "TablePrior":
        """Return the prior that suits these `counts` best, with this `tying` of the actions."""


class TiedPrior(NamedTuple):
    """One Dirichlet prior for all the rows of a table, in which groups of actions share rows.

    Attributes:
        groups: (inputs,): the group of each action, from 0 up.
        pseudo_counts: (values,).
    """

    groups: Ints
    pseudo_counts: Floats

    @classmethod
    def fitted(cls, counts: Floats, groups: Ints | None = None) -> "TiedPrior":
        """Return the best prior for the `counts` and, unless `groups` are given, the best tying.

        The tyings tried are all actions together, all apart, and a greedy clustering.
        """
        if groups is not None:
            return cls(groups, best_prior(_pooled(counts, groups)))
        apart = cls.fitted(counts, np.arange(len(counts)))
        options = [cls.fitted(counts, np.zeros(len(counts), np.int64)), apart]
        groups = clustered(counts, apart.pseudo_counts)
        if 0 < groups.max() < len(groups) - 1:
            options.append(cls.fitted(counts, groups))
        return max(options, key=lambda option: option.log_marginal(counts))

    def log_marginal(self, counts: Floats) -> float:
        return float(row_log_marginals(_pooled(counts, self.groups), self.pseudo_counts).sum())

    def blocks(self, shape: tuple[int, ...]) -> Sequence[ParameterBlock]:
        per_action = shape[1] * shape[2]
        cells = self.groups[:, None] * per_action + np.arange(per_action)
        n_groups = int(self.groups.max()) + 1
        return [ParameterBlock(cells.ravel(), (n_groups, *shape[1:]), self.pseudo_counts)]

    def refitted(self, counts: Floats, tying: Tying) -> "TiedPrior":
        if tying == "search":
            return TiedPrior.fitted(counts)
        return TiedPrior.fitted(counts, self.groups if tying == "keep" else np.arange(len(counts)))

    def merge_gains(self, counts: Floats, first: Ints, second: Ints) -> Floats:
        """Return the gain in log marginal of `counts` from pooling rows `first` and `second`."""
        pooled = _pooled(counts, self.groups)
        alone = row_log_marginals(pooled, self.pseudo_counts).sum(axis=0)
        merged = row_log_marginals(pooled[:, first] + pooled[:, second], self.pseudo_counts)
        return np.asarray(merged.sum(axis=0) - alone[first] - alone[second])


def _pooled(counts: Floats, groups: Ints) -> Floats:
    """Sum (inputs, rows, values) counts into (groups, rows, values)."""
    membership = groups == np.arange(groups.max() + 1)[:, None]
    return np.reshape(membership @ counts.reshape(len(counts), -1), (-1, *counts.shape[1:]))


def clustered(counts: Floats, prior: Floats) -> Ints:
    """Group the actions greedily. From the most used on, each joins the group that gains most.

    One empty group is always on offer, so an action that suits no other starts a new group. With
    the first two axes swapped, this groups states instead.

    Args:
        counts: (actions, rows, values).
        prior: (values,): the pseudo-counts of each row.

    Returns:
        (actions,): the group of each, from 0 up.
    """
    groups = np.zeros(len(counts), np.int64)
    group_counts = np.zeros_like(counts)
    group_scores = np.zeros(len(counts))
    n_groups = 0
    for action in np.argsort(-counts.sum(axis=(1, 2)), kind="stable"):
        joined = row_log_marginals(group_counts[: n_groups + 1] + counts[action], prior).sum(axis=1)
        groups[action] = group = int(np.argmax(joined - group_scores[: n_groups + 1]))
        group_counts[group] += counts[action]
        group_scores[group] = joined[group]
        n_groups = max(n_groups, group + 1)
    return groups

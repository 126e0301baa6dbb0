"""Tables of probabilities with their priors, and which actions share one.

Each row of a table has the same Dirichlet prior, `concentration * base`, learned from the table
itself. The base favours the values that occur in many rows, and a low concentration says that rows
are nearly certain. A table's *score* is the log-probability of its counts with the probabilities
integrated out, so it charges for every entry that the data needs, and for no other.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import digamma, gammaln

from ..arrays import Floats, Ints

_CONCENTRATIONS = 2.0 ** np.arange(-5, 8)
_NEGLIGIBLE = 1e-4


class Table(Protocol):
    """What EM asks of the prior of a table, given its counts."""

    def score(self, counts: Floats) -> float: ...

    def probabilities(self, counts: Floats, variational: bool) -> Floats: ...

    def refitted(self, counts: Floats, regroup: bool) -> "Table": ...


class Family(NamedTuple):
    """P(value | row, action), for counts of shape (A, rows, V).

    Attributes:
        groups: (A,): actions of one number share a table.
        prior: (V,) pseudo-counts.
    """

    groups: Ints
    prior: Floats

    @classmethod
    def fitted(cls, counts: Floats, groups: Ints | None = None) -> "Family":
        """The best prior for the counts and, unless `groups` are given, the best sharing."""
        if groups is not None:
            return cls(groups, best_prior(_pooled(counts, groups)))
        apart = cls.fitted(counts, np.arange(len(counts)))
        options = [cls.fitted(counts, np.zeros(len(counts), np.int64)), apart]
        groups = _clustered(counts, apart.prior)
        if 0 < groups.max() < len(groups) - 1:
            options.append(cls.fitted(counts, groups))
        return max(options, key=lambda family: family.score(counts))

    def pooled(self, counts: Floats) -> Floats:
        """(groups, rows, V)."""
        return _pooled(counts, self.groups)

    def score(self, counts: Floats) -> float:
        return float(row_scores(self.pooled(counts), self.prior).sum())

    def probabilities(self, counts: Floats, variational: bool) -> Floats:
        """(A, rows, V)."""
        return estimate(self.pooled(counts) + self.prior, variational)[self.groups]

    def refitted(self, counts: Floats, regroup: bool) -> "Family":
        return Family.fitted(counts, None if regroup else self.groups)


def estimate(posterior: Floats, variational: bool) -> Floats:
    """The mean of each Dirichlet row; or exp E[log p], which starves entries of few counts."""
    totals = posterior.sum(axis=-1, keepdims=True)
    return np.asarray(
        np.exp(digamma(posterior) - digamma(totals)) if variational else posterior / totals
    )


def row_scores(counts: Floats, prior: Floats) -> Floats:
    """The score of each row, which lies along the last axis."""
    used = np.flatnonzero(counts > _NEGLIGIBLE)
    rows, values = np.divmod(used, len(prior))
    cells = gammaln(counts.ravel()[used] + prior[values]) - gammaln(prior)[values]
    totals = counts.sum(axis=-1)
    sums = np.bincount(rows, cells, totals.size).reshape(totals.shape)
    return np.asarray(sums + gammaln(prior.sum()) - gammaln(totals + prior.sum()))


def best_prior(counts: Floats) -> Floats:
    used = np.flatnonzero(counts > _NEGLIGIBLE)
    rows, values = np.divmod(used, counts.shape[-1])
    return _best_prior(rows, values, counts.ravel()[used], counts.shape[-1])[0]


def observed_score(rows: Ints, values: Ints) -> float:
    """The score, under its best prior, of a table that is given as a list of (row, value) pairs."""
    size = int(values.max(initial=0)) + 1
    cells, counts = np.unique(rows * size + values, return_counts=True)
    return _best_prior(cells // size, cells % size, counts.astype(np.float64), size)[1]


def _best_prior(rows: Ints, values: Ints, counts: Floats, size: int) -> tuple[Floats, float]:
    spread = np.bincount(values, np.minimum(counts, np.sqrt(np.sqrt(counts))), size)
    smoothed = np.where(spread > 0, spread + 1.0, 0.01)
    base = smoothed / smoothed.sum()
    totals = np.bincount(rows, counts)
    strengths = _CONCENTRATIONS[:, None]
    pseudo = strengths * base[values]
    scores = (gammaln(counts + pseudo) - gammaln(pseudo)).sum(axis=1)
    scores += (gammaln(strengths) - gammaln(totals[totals > 0] + strengths)).sum(axis=1)
    return _CONCENTRATIONS[scores.argmax()] * base, float(scores.max())


def _pooled(counts: Floats, groups: Ints) -> Floats:
    membership = groups == np.arange(groups.max() + 1)[:, None]
    return np.reshape(membership @ counts.reshape(len(counts), -1), (-1, *counts.shape[1:]))


def _clustered(counts: Floats, prior: Floats) -> Ints:
    """Take the actions by falling use; each joins the group that it suits, if there is one."""
    alone = row_scores(counts, prior).sum(axis=1)
    groups, pools, scores = np.zeros(len(counts), np.int64), np.zeros_like(counts), alone * 0
    opened = 0
    for action in np.argsort(-counts.sum(axis=(1, 2)), kind="stable"):
        joined = row_scores(pools[: opened + 1] + counts[action], prior).sum(axis=1)
        groups[action] = group = int(np.argmax(joined - scores[: opened + 1]))
        pools[group] += counts[action]
        scores[group] = joined[group]
        opened = max(opened, group + 1)
    return groups

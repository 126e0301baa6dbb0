"""A reward as a sum of small tables, found by greedy least squares.

One table over every variable would know nothing of a combination that it has not seen. A sum of
tables over a few variables each does. The search adds, grows and shrinks tables while the
description length falls.
"""

import math
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr

from ..arrays import Floats, Ints
from .episodes import number_rows

Scope: TypeAlias = tuple[str, ...]
_MOST_CELLS = 2**20
_EXACT = 1e-9


def additive_rewards(
    columns: Mapping[str, Ints], sizes: Mapping[str, int], rewards: Floats
) -> dict[Scope, Floats]:
    """Tables whose sum predicts the reward. Of columns that do equally well, the first is used."""
    problem = _Regression(columns, sizes, rewards)
    scopes: list[Scope] = []
    length, residuals, _ = problem.solve(scopes)
    while True:
        ranked = sorted(problem.growths(scopes, residuals), key=lambda option: -option[0])
        options = [option for _, option in ranked[:4]] if problem.is_inexact(residuals) else []
        best = _shortest(problem, options, length) or _shortest(problem, _cuts(scopes), length)
        if best is None:
            return problem.solve(scopes)[2]
        scopes = best
        length, residuals, _ = problem.solve(scopes)


def _shortest(problem: "_Regression", options: list[list[Scope]], bar: float) -> list[Scope] | None:
    lengths = [problem.solve(option)[0] for option in options]
    return options[int(np.argmin(lengths))] if min(lengths, default=bar) < bar - 1e-6 else None


def _with(scopes: list[Scope], new: Scope) -> list[Scope]:
    """A table takes over those whose variables it has."""
    return [scope for scope in scopes if not set(scope) <= set(new)] + [new]


def _cuts(scopes: list[Scope]) -> list[list[Scope]]:
    """Each way to drop a table, to drop one of its variables, or to give that one a table apart."""
    options = []
    for scope in scopes:
        others = [other for other in scopes if other != scope]
        options.append(others)
        for cut in scope if len(scope) > 1 else ():
            rest = tuple(name for name in scope if name != cut)
            options += [list(dict.fromkeys([*others, *new])) for new in ([rest], [rest, (cut,)])]
    return options


class _Regression:
    """Least squares on the distinct rows, each weighted by its count."""

    def __init__(self, columns: Mapping[str, Ints], sizes: Mapping[str, int], rewards: Floats):
        examples, kinds = number_rows(list(columns.values()))
        self._columns = {name: column[examples] for name, column in columns.items()}
        self._sizes, self._counts = sizes, np.bincount(kinds)
        self._mean, self._rows = float(rewards.mean()), len(rewards)
        means = np.bincount(kinds, rewards) / self._counts
        self._targets = means - self._mean
        self._floor = float(np.sum((rewards - means[kinds]) ** 2))
        self._floor += _EXACT * self._rows * float(rewards.var()) + 1e-300

    def _cells(self, scope: Scope) -> Ints:
        shape = [self._sizes[name] for name in scope]
        return np.asarray(np.ravel_multi_index([self._columns[name] for name in scope], shape))

    def _length(self, squares: float, parameters: int) -> float:
        return self._rows * math.log(self._floor + squares) + parameters * math.log(self._rows)

    def is_inexact(self, residuals: Floats) -> bool:
        return bool(self._counts @ residuals**2 > 1e-3 * self._floor)

    def solve(self, scopes: list[Scope]) -> tuple[float, Floats, dict[Scope, Floats]]:
        """Twice the description length, the residuals, and the tables."""
        if not scopes:
            length = self._length(self._counts @ self._targets**2, 0)
            return length, self._targets, {(): np.array(self._mean)}
        used, cells = zip(
            *(np.unique(self._cells(s), return_inverse=True) for s in scopes), strict=True
        )
        offsets = np.cumsum([0, *map(len, used)])
        places = np.column_stack(cells) + offsets[:-1]
        roots = np.sqrt(self._counts)
        norms = np.sqrt(np.bincount(places.ravel(), np.repeat(self._counts, len(scopes))))
        entries = (roots[:, None] / norms[places]).ravel()
        design = csr_array((entries, places.ravel(), np.arange(0, places.size + 1, len(scopes))))
        values = lsqr(design, roots * self._targets, atol=1e-9, btol=1e-9, iter_lim=100)[0] / norms
        residuals = self._targets - values[places].sum(axis=1)
        tables = {}
        for scope, seen, own in zip(scopes, used, np.split(values, offsets[1:-1]), strict=True):
            # A cell that was never seen promises nothing special.
            table = np.full([self._sizes[name] for name in scope], np.median(own))
            table.flat[seen] = own
            tables[scope] = table + self._mean / len(scopes)
        return (
            self._length(self._counts @ residuals**2, offsets[-1] - len(scopes)),
            residuals,
            tables,
        )

    def growths(
        self, scopes: list[Scope], residuals: Floats
    ) -> Iterator[tuple[float, list[Scope]]]:
        """Each way to add a table of one or two variables, or to grow one, with its likely gain."""
        names = list(self._columns)
        stems = {(), *scopes, *((name,) for name in names)}
        grown = {
            tuple(n for n in names if n in stem or n == name) for stem in stems for name in names
        }
        squares, weighted = self._counts @ residuals**2, self._counts * residuals
        for scope in sorted(grown - set(scopes), key=lambda s: [names.index(name) for name in s]):
            if math.prod(self._sizes[name] for name in scope) <= _MOST_CELLS:
                cells = self._cells(scope)
                counts = np.bincount(cells, self._counts)
                explained = np.sum(np.bincount(cells, weighted) ** 2 / np.maximum(counts, 1))
                left = max(squares - explained, 0)
                yield -round(self._length(left, np.count_nonzero(counts)), 3), _with(scopes, scope)

"""Changes to the set of hidden states, for the search to try.

A state deserves splitting if, within it, the past still predicts the future. Alternating
conditional expectations find the function of the past and the function of the future that agree
best, for all states at once, on one sampled path. Their sum sorts the visits into two halves.
"""

import numpy as np
from numpy.random import Generator

from ..arrays import Floats, Ints
from .chain import Weights
from .episodes import MISSING, number_rows
from .evidence import REWARDS, SENSORS, TRANSITIONS, Evidence
from .families import Family, row_scores
from .hidden import Fit

_ROUNDS = 8
_SHRINKAGE = 4.0


def observation_path(evidence: Evidence, most: int, rng: Generator) -> Ints:
    """A state for each of the commonest observations, with the rare ones spread among them."""
    readings = evidence.readings
    kinds = number_rows(list(readings.T))[1]
    if kinds.max() >= most and len(evidence.sizes) > 1 and rng.random() < 0.5:
        kinds = number_rows([readings[:, rng.integers(readings.shape[1])]])[1]
    ranks = np.argsort(np.argsort(-np.bincount(kinds), kind="stable"))
    return ranks[kinds] % most


def split(fit: Fit, most: int, rng: Generator) -> Weights:
    """Counts in which up to `most` states are halved, those with the most to gain first."""
    path, evidence = fit.sample_path(rng), fit.evidence
    rows = evidence.episodes.steps - 1
    states = path[rows]
    past, future = _contexts(fit, path, rows, rng)
    action = states * evidence.n_actions + evidence.episodes.actions[rows + 1]
    visits = np.bincount(states, minlength=fit.size) + 1e-9

    def standard(values: Floats, within: Ints) -> Floats:
        values = values - (np.bincount(within, values) / (np.bincount(within) + 1e-9))[within]
        return np.asarray(
            values / np.sqrt(np.bincount(states, values**2, fit.size) / visits + 1e-12)[states]
        )

    after = sum(rng.standard_normal(len(key.weights))[key.cells] for key in future)
    for _ in range(_ROUNDS):
        after = standard(after, action)
        before = standard(sum(key.expected(after) for key in past), action)
        after = sum(key.expected(before) for key in future)
    after = standard(after, action)
    agreement = np.bincount(states, before * after, fit.size) / np.sqrt(visits)
    chosen = np.argsort(-agreement * rng.uniform(0.5, 1, fit.size))[:most]
    labels = np.arange(fit.size)
    labels[chosen] = fit.size + np.arange(len(chosen))
    moved = rows[_upper_half(before + after, states)]
    path[moved] = labels[path[moved]]
    return evidence.path_counts(path, fit.size + len(chosen))


class _Key:
    """One way of sorting visits into cells."""

    def __init__(self, *columns: Ints) -> None:
        self.cells = np.zeros(len(columns[0]), np.int64)
        for column in columns:
            self.cells = self.cells * (column.max() + 2) + column + 1
        self.weights = 1 / (np.bincount(self.cells) + _SHRINKAGE)

    def expected(self, values: Floats) -> Floats:
        """The mean of the others in each visit's cell, so that noise predicts nothing."""
        others = np.bincount(self.cells, values)[self.cells] - values
        return np.asarray(others * self.weights[self.cells])


def _contexts(fit: Fit, path: Ints, rows: Ints, rng: Generator) -> tuple[list[_Key], list[_Key]]:
    """What came before each visit and what followed. What it showed may count as either."""
    evidence, states = fit.evidence, path[rows]
    actions, outcomes = evidence.episodes.actions, evidence.outcomes
    moves, pays = (np.append(fit.groups(i), -1)[actions] for i in (TRANSITIONS, REWARDS))
    previous = np.where(actions[rows] < 0, MISSING, path[rows - 1])
    following = np.where(evidence.episodes.ended[rows + 1], MISSING, path[rows + 1])
    past = [_Key(states, moves[rows], previous)]
    future = [
        _Key(states, moves[rows + 1], following),
        _Key(states, pays[rows + 1], outcomes[rows + 1]),
    ]
    shown = [_Key(states, pays[rows], outcomes[rows])]
    for sensor in rng.permutation(len(evidence.sizes))[:4]:
        readings, senses = evidence.readings[:, sensor], fit.groups(SENSORS + sensor)[actions]
        shown.append(_Key(states, senses[rows], readings[rows]))
        future.append(_Key(states, actions[rows + 1], readings[rows + 1]))
    for key in shown:
        (past if rng.random() < 0.6 else future).append(key)
    return past, future


def _upper_half(values: Floats, states: Ints) -> Ints:
    """Two-means in each state, since the half that differs may be a small one."""
    upper = values > 0
    for _ in range(3):
        cells, size = 2 * states + upper, 2 * states.max() + 2
        means = np.bincount(cells, values, size) / np.maximum(np.bincount(cells, None, size), 1)
        upper = values > means.reshape(-1, 2).mean(axis=1)[states]
    return np.flatnonzero(upper)


def doubled(fit: Fit, rng: Generator) -> Weights:
    """Counts with a slowly changing bit in every state: room for a memory or a second cause."""
    keeps = rng.choice([0.9, 0.98])
    moves = np.kron(fit.counts.moves, np.array([[keeps, 1 - keeps], [1 - keeps, keeps]]) / 2)
    symbols = np.repeat(fit.counts.symbols, 2, axis=1) / 2
    return Weights(*(each * rng.gamma(8, 1 / 8, each.shape) for each in (moves, symbols)))


def random_counts(evidence: Evidence, size: int, rng: Generator) -> Weights:
    """Counts that know nothing, but are uneven enough for the states to part."""
    moves, symbols = evidence.path_counts(np.zeros(len(evidence.outcomes), np.int64), 1)
    return Weights(
        moves / size**2 * rng.gamma(1.0, size=(len(moves), size, size)),
        symbols / size * rng.gamma(2.0, 0.5, size=(len(symbols), size)),
    )


def blurred(counts: Weights, share: float) -> Weights:
    """Spread a share of the counts over all states, since EM never revives a count of zero."""
    moves, symbols = counts
    spread = moves.mean(axis=2, keepdims=True), symbols.mean(axis=1, keepdims=True)
    visits = symbols.sum(axis=0) / symbols.mean(axis=1).sum()
    return Weights(
        *(n + share * (even * visits - n) for n, even in zip(counts, spread, strict=True))
    )


def without(counts: Weights, dropped: int) -> Weights:
    """Counts with one state fewer. EM finds its visits another home."""
    moves = np.delete(np.delete(counts.moves, dropped, axis=1), dropped, axis=2)
    return Weights(moves, np.delete(counts.symbols, dropped, axis=1))


def merged(counts: Weights, kept: int, dropped: int) -> Weights:
    """Counts in which one state has taken over another."""
    mapping = np.eye(counts.symbols.shape[1])
    mapping[dropped] = mapping[kept]
    mapping = np.delete(mapping, dropped, axis=1)
    return Weights(mapping.T @ counts.moves @ mapping, counts.symbols @ mapping)


def merge_gains(fit: Fit) -> Floats:
    """(S, S): what the score gains if two states share their tables; -inf but for i < j."""
    first, second = np.triu_indices(fit.size, 1)
    gains = np.full((fit.size, fit.size), -np.inf)
    gains[first, second] = 0
    for family, table in zip(fit.families[1:], fit.tables[1:], strict=True):
        assert isinstance(family, Family)
        pooled = family.pooled(table)
        alone = row_scores(pooled, family.prior).sum(axis=0)
        joined = row_scores(pooled[:, first] + pooled[:, second], family.prior).sum(axis=0)
        gains[first, second] += joined - alone[first] - alone[second]
    return gains

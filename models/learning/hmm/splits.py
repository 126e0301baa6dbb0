"""Which hidden states to split, and how.

A state should make the past irrelevant. So it deserves splitting if, among its visits, the past
still predicts the future. On one sampled path, we find the function of the past and the function of
the future that correlate best within each state, by alternating conditional expectations (ACE).
Their correlation says how much the state has to gain, and their sum sorts its visits into two new
states. Ours handles all states at once, and leaves each visit out of its own conditional mean.

A *visit* is a row of the path at which an action was taken. There are V of them.

Reference: Breiman and Friedman (1985), "Estimating optimal transformations for multiple regression
and correlation", Journal of the American Statistical Association 80.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Floats, Ints
from ...numerics.codes import MISSING
from ...simulator import START
from . import tuning
from .em import HMMData, HMMFit
from .forward_backward import HMMCounts
from .proposals import smoothed_path_counts
from .transitions import REWARD_TABLE, TRANSITION_TABLE


def split_states(fit: HMMFit, max_splits: int, rng: Generator) -> HMMCounts:
    """Split the states that have the most to gain, give or take some noise in their ranking.

    Args:
        fit: the model.
        max_splits: the most states to split.
        rng: the source of the sampled path and the noise.

    Returns:
        The counts of a larger model.
    """
    splits = find_splits(fit, fit.sample_path(rng), rng, tuning.PRESENT_AS_PAST_PROBABILITY)
    ranking = np.argsort(-splits.z_scores * rng.uniform(0.5, 1, fit.n_states))
    return splits.counts(ranking[:max_splits])


def split_significant_states(fit: HMMFit, max_splits: int, rng: Generator) -> HMMCounts | None:
    """Split each state whose past predicts its future beyond doubt.

    Args:
        fit: the model.
        max_splits: the most states to split.
        rng: the source of the sampled path.

    Returns:
        The counts of a larger model, or None if there is no such state.
    """
    splits = find_splits(fit, fit.sample_path(rng), rng, present_as_past=1.0)
    n_significant = np.sum(splits.z_scores > tuning.MIN_FINAL_SPLIT_Z)
    chosen = np.argsort(-splits.z_scores)[: min(max_splits, n_significant)]
    return splits.counts(chosen) if len(chosen) else None


class StateSplits(NamedTuple):
    """A way to split every state of one path.

    Attributes:
        data: the episodes.
        path: (N,): the sampled states.
        moved: the rows that go to their state's new copy.
        z_scores: (S,): the correlation of past and future in each state, in standard errors.
    """

    data: HMMData
    path: Ints
    moved: Ints
    z_scores: Floats

    def split_path(self, chosen: Ints) -> Ints:
        """Return the path with the `chosen` states split."""
        n_states = len(self.z_scores)
        copy_of = np.arange(n_states)
        copy_of[chosen] = n_states + np.arange(len(chosen))
        path = self.path.copy()
        path[self.moved] = copy_of[path[self.moved]]
        return path

    def counts(self, chosen: Ints) -> HMMCounts:
        """Return the smoothed counts of the path with the `chosen` states split."""
        n_states = len(self.z_scores) + len(chosen)
        return smoothed_path_counts(self.data, self.split_path(chosen), n_states)


def find_splits(fit: HMMFit, path: Ints, rng: Generator, present_as_past: float) -> StateSplits:
    """Run ACE in every state.

    Args:
        fit: the model, which says which actions are tied.
        path: (N,): states that were sampled from it.
        rng: the source of every random choice.
        present_as_past: the probability that each output of a visit itself joins its past.

    Returns:
        The best split of each state.
    """
    coded = fit.data.coded
    rows = coded.episodes.steps - 1
    states = path[rows]
    past, present, future = _predictors(fit, path, rows, rng)
    for predictor in present:
        (past if rng.random() < present_as_past else future).append(predictor)
    by_action = _Strata(states * coded.n_actions + coded.episodes.actions[rows + 1])
    visits = np.bincount(states, minlength=fit.n_states) + 1e-9

    def standardised(terms: list[Floats]) -> Floats:
        # The policy chose the next action from the past, so it must not count as the future.
        values = by_action.centred(reduce(np.add, terms))
        deviations = np.sqrt(np.bincount(states, values**2, fit.n_states) / visits + 1e-12)
        return np.asarray(values / deviations[states])

    target = standardised([rng.standard_normal(p.cells.max() + 1)[p.cells] for p in future])
    for _ in range(tuning.ACE_ITERATIONS):
        of_past = standardised([predictor.expected(target) for predictor in past])
        of_future = standardised([each.expected(each.strata.centred(of_past)) for each in future])
        target = of_future + target / tuning.ACE_DAMPING_DIVISOR
    z_scores = np.bincount(states, of_past * of_future, fit.n_states) / np.sqrt(visits)
    moved = rows[_upper_cluster(of_past + of_future, states)]
    return StateSplits(fit.data, path, moved, z_scores)


class _Strata:
    """A division of the visits into groups whose differences are of no interest."""

    def __init__(self, stratum_of: Ints) -> None:
        self._stratum_of = stratum_of
        self._sizes = np.bincount(stratum_of) + 1e-9

    def centred(self, values: Floats) -> Floats:
        """Subtract from each of the (V,) `values` the mean of its stratum."""
        means = np.bincount(self._stratum_of, values) / self._sizes
        return values - means.take(self._stratum_of)


class _Predictor:
    """A discrete variable of each visit, within strata of the state and one more variable.

    Args:
        states: (V,): the state of each visit.
        given: (V,): the other variable, such as an action, from -1 up.
        values: (V,): the variable itself, from -1 up.

    Attributes:
        cells: (V,): a number for each combination of the three.
    """

    def __init__(self, states: Ints, given: Ints, values: Ints) -> None:
        stratum_of = states * (given.max() + 2) + given + 1
        self.strata = _Strata(stratum_of)
        self.cells = stratum_of * (values.max() + 2) + values + 1
        if self.cells.max() > len(values):
            self.cells = np.unique(self.cells, return_inverse=True)[1]
        self._weights = 1 / (np.bincount(self.cells)[self.cells] + tuning.ACE_SHRINKAGE)

    def expected(self, values: Floats) -> Floats:
        """Return the mean of the other `values` in each visit's cell, so noise predicts nothing."""
        sums = np.bincount(self.cells, values).take(self.cells)
        return np.asarray((sums - values) * self._weights)


def _predictors(
    fit: HMMFit, path: Ints, rows: Ints, rng: Generator
) -> tuple[list[_Predictor], list[_Predictor], list[_Predictor]]:
    """Return what came before, at and after the visits at these `rows` of the `path` of `fit`.

    The sensors that are used are drawn with `rng`.
    """
    coded = fit.data.coded
    actions = coded.episodes.actions
    states = path[rows]

    def groups_by_row(groups: Ints) -> Ints:
        """Actions that share a table count as one. A reset, whose action is -1, stays apart."""
        return np.append(groups[: coded.n_actions], START)[actions]

    transition_groups = groups_by_row(fit.transitions.action_groups(TRANSITION_TABLE))
    reward_groups = groups_by_row(fit.transitions.action_groups(REWARD_TABLE))
    state_before = np.where(actions[rows] == START, MISSING, path[rows - 1])
    state_after = np.where(coded.episodes.ended[rows + 1], MISSING, path[rows + 1])
    past = [_Predictor(states, transition_groups[rows], state_before)]
    present = [_Predictor(states, reward_groups[rows], coded.outcomes[rows])]
    future = [
        _Predictor(states, transition_groups[rows + 1], state_after),
        _Predictor(states, reward_groups[rows + 1], coded.outcomes[rows + 1]),
    ]
    for sensor in rng.permutation(len(coded.sizes))[: tuning.MAX_SENSORS_PER_SPLIT]:
        readings = coded.readings[:, sensor]
        sensor_groups = groups_by_row(fit.emissions.action_groups(sensor))
        present.append(_Predictor(states, sensor_groups[rows], readings[rows]))
        future.append(_Predictor(states, actions[rows + 1], readings[rows + 1]))
    return past, present, future


def _upper_cluster(values: Floats, states: Ints) -> Ints:
    """Cluster each state's values by 2-means, and return the visits in the upper clusters.

    A cut at the median would be wrong, since the part that differs may be a small one.
    """
    is_upper = values > 0
    n_clusters = 2 * states.max() + 2
    for _ in range(tuning.TWO_MEANS_ITERATIONS):
        clusters = 2 * states + is_upper
        sizes = np.maximum(np.bincount(clusters, None, n_clusters), 1)
        means = np.bincount(clusters, values, n_clusters) / sizes
        is_upper = values > means.reshape(-1, 2).mean(axis=1)[states]
    return np.flatnonzero(is_upper)

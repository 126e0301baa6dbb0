"""How well a learned model predicts steps that it was not fitted to."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from ....models.decision.network import ACTION, DecisionNetwork, previous
from ....models.filters.exact import ExactFilter
from ....models.filters.gaussian_pomdp import GaussianPOMDPFilter
from ....models.filters.kalman.series import forward
from ....models.filters.underflow import to_logs
from ....models.gaussian.learned import StateSpaceModel
from ....models.gaussian_pomdp.model import GaussianPOMDP
from ....models.learning.columns import codes_of
from ....models.learning.episodes import Episodes, in_lockstep
from ....models.learning.model_inputs import observations_for
from ....models.learning.selection import LearnedModel
from ....models.learning.state_space.data import deviations
from ....models.learning.state_space.family import series_of
from ....models.memory.network import MemoryNetwork
from ....models.numerics.arrays import Array, Floats, Ints
from ....models.numerics.codes import MISSING
from ....models.simulator import SKIPPED, START
from ..policy import LearnedPolicy, has_tables

_HELD_OUT_NUMBERS_PER_BATCH = 2**22
"""Episodes are filtered in batches whose beliefs hold about this many numbers."""
_MAX_SCORED_ROWS = 50_000
"""More rows than this would hardly change the mean."""
_MAX_FILTERED_STATES = 10_000
"""A network with more states is scored from its tables, if its state is observed, or not at all."""


class HeldOut(NamedTuple):
    """Log-likelihoods, in nats a step, of what followed each action: a reading, or the end.

    Where the model reads real numbers, they are log densities in the readings' own units.

    Attributes:
        baseline: that of a model which knows only how common each reading is.
        surprises: the steps that the model ruled out. Each counts as 1 / (the steps fitted).
    """

    log_likelihood: float
    baseline: float
    steps: int
    surprises: int


def held_out(policy: LearnedPolicy, fitted_to: Episodes, others: Episodes) -> HeldOut | None:
    """Score a model on episodes that it has not seen.

    Args:
        policy: holds the model.
        fitted_to: the episodes to which it was fitted.
        others: those to score. Of very many, only the first are.

    Returns:
        The scores, or None if there is no step that can be scored exactly.
    """
    episodes = Episodes.joined([fitted_to, others.take(slice(_MAX_SCORED_ROWS))])
    split = len(fitted_to.actions)
    model = policy.learned.model
    if isinstance(model, StateSpaceModel):
        return _held_out_series(model, episodes, split)
    if isinstance(model, GaussianPOMDP):
        return _held_out_densities(model, policy.learned, episodes, split)
    coded = episodes._replace(readings=codes_of(policy.learned.sensors, episodes.readings))
    symbols = np.where(coded.ended, SKIPPED, policy.inputs.symbols(coded.readings))
    if isinstance(model, DecisionNetwork) and (
        model.n_states > _MAX_FILTERED_STATES or not has_tables(model)
    ):
        if model.sensors:
            return None
        rows = coded.complete_steps()
        rows = rows[(rows >= split) & ~coded.ended[rows]]
        probabilities = _looked_up(model, coded, rows)
    else:
        rows = coded.steps[coded.steps >= split]
        rows = rows[coded.ended[rows] | (coded.readings[rows] != MISSING).any(axis=1)]
        if isinstance(model, MemoryNetwork):
            every = model.evidence_probabilities(coded.actions, coded.readings, coded.ended)
        else:
            every = _evidence(ExactFilter(model), coded, symbols, split)
        probabilities = every[rows]
    if not len(rows):
        return None
    kinds = np.unique(np.where(coded.ended, SKIPPED - 1, symbols), return_inverse=True)[1]
    fitted = coded.steps[coded.steps < split]
    frequencies = np.bincount(kinds[fitted], minlength=kinds.max() + 1)[kinds[rows]] / len(fitted)
    ours, baseline = (
        to_logs(np.where(p > 0, p, 1 / len(fitted))).mean() for p in (probabilities, frequencies)
    )
    return HeldOut(float(ours), float(baseline), len(rows), int(np.sum(probabilities == 0)))


def _held_out_densities(
    model: GaussianPOMDP, learned: LearnedModel, episodes: Episodes, split: int
) -> HeldOut | None:
    """Do `held_out` for a `model` that reads real numbers, given all that was `learned`.

    The baseline draws a new state at each step, as often as each occurred before `split`.
    """
    shown = observations_for(learned.sensors, model.sensors.real_names, episodes.readings)
    shown[episodes.ended] = np.nan
    fitted, rows = np.split(episodes.steps, [np.searchsorted(episodes.steps, split)])
    rows = rows[episodes.ended[rows] | ~np.isnan(shown[rows]).all(axis=1)]
    if not len(rows):
        return None
    ours = _evidence(GaussianPOMDPFilter(model), episodes, shown, split)[rows]

    has_ended = episodes.ended[fitted]
    states = learned.warm_starts[learned.family.name]["path"][fitted[~has_ended]]
    frequencies = np.bincount(states, minlength=model.n_states) / len(fitted)
    densities, log_factors = model.sensors.likelihoods(episodes.actions[rows], shown[rows])
    mixed = np.where(episodes.ended[rows], has_ended.mean(), densities @ frequencies)
    baseline = to_logs(np.where(mixed > 0, mixed, 1 / len(fitted))) + log_factors
    is_surprise = ours == -np.inf
    ours[is_surprise] = baseline[is_surprise] - np.log(len(fitted))
    return HeldOut(float(ours.mean()), float(baseline.mean()), len(rows), int(is_surprise.sum()))


def _held_out_series(model: StateSpaceModel, episodes: Episodes, split: int) -> HeldOut | None:
    """Do `held_out` for a `model` with a continuous state, on the readings alone.

    The baseline draws each reading from a Gaussian that is fitted to its column before `split`.
    """
    data = series_of(episodes, model.actions)
    rows = data.steps[data.steps >= split]
    rows = rows[data.is_seen[rows].any(axis=1)]
    if not len(rows):
        return None
    totals = forward(model.linear_gaussian() if model.is_linear else model, data.series)
    ours = totals.log_likelihoods[rows] - totals.log_likelihoods[rows - 1]
    fitted = data.filled[:split]
    densities = stats.norm.logpdf(data.readings[rows], fitted.mean(axis=0), deviations(fitted))
    return HeldOut(float(ours.mean()), float(np.nansum(densities) / len(rows)), len(rows), 0)


def _evidence(
    exact: ExactFilter | GaussianPOMDPFilter, coded: Episodes, symbols: Array, begin: int
) -> Floats:
    """Return the probability, or the log density, that an `exact` filter gives each row.

    Args:
        coded, symbols: the episodes, and the model's observation in each row.
        begin: the first row of the first episode to filter.
    """
    firsts = coded.firsts[coded.firsts >= begin]
    is_reached = coded.actions != START
    probabilities = np.ones(len(symbols))
    batch = max(_HELD_OUT_NUMBERS_PER_BATCH // exact.n_states, 1)
    for first in range(0, len(firsts), batch):
        starts = firsts[first : first + batch]
        beliefs = np.zeros((len(starts), exact.n_states))
        for rows, kept in in_lockstep(starts, is_reached):
            evidence = coded.actions[rows], symbols[rows], coded.ended[rows]
            beliefs, probabilities[rows] = exact.condition(beliefs[kept], *evidence)
    return probabilities


def _looked_up(model: DecisionNetwork, coded: Episodes, rows: Ints) -> Floats:
    """Where the state is seen, a step's probability is a product of entries of the tables."""
    values = dict.fromkeys([*model.states, *map(previous, model.states)], 0 * rows)
    for name, column in zip(model.states, coded.readings.T, strict=False):
        values[name] = column[rows]
        values[previous(name)] = column[rows - 1]
    values[ACTION] = coded.actions[rows]
    net = model.two_slices
    entries = [net.tables[n][tuple(values[p] for p in (*net.parents[n], n))] for n in model.states]
    return np.asarray(np.prod(entries, axis=0))

"""Birth moves: proposals that add one state, for a few rows that the model explains badly.

A rare state has too few rows for a split to find it, and would pass for outliers. Each birth takes
a sampled path, and moves to the new state either some unlikely readings that resemble each other,
or the steps with one unexpected reward. It is kept if it raises the ELBO.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Ints
from ..hmm import proposals
from ..hmm.em import HMMFit
from ..hmm.search import SplitMergeSearch
from .emissions import emissions_of

# These are round numbers, chosen on the worlds that docs/real-readings.md names.
_BIRTH_ROUNDS = 2
"""How often a new state is proposed for odd readings, and for odd rewards, if the effort lasts."""
_UNEXPLAINED_SHARE = 0.01
"""The share of the rows, those of the lowest density, among which a new state is sought."""
_BIRTH_SHARE = 0.25
"""The share of those that it starts with: the nearest to one of them."""


def after_births(search: SplitMergeSearch, fit: HMMFit) -> HMMFit:
    """Return the best of `fit` and of some births from it, within the budget of a `search`."""
    births = [
        partial(_with_new_state, fit=fit, choose=choose)
        for choose in (_odd_readings, _odd_rewards) * _BIRTH_ROUNDS
    ]
    return search.run_trials(births, fit)[0]


def _with_new_state(
    trial: SplitMergeSearch, fit: HMMFit, choose: Callable[[HMMFit, Ints, Generator], Ints]
) -> HMMFit:
    """Give `fit` a state for the rows that `choose` picks, and optimise it in a `trial`."""
    path = fit.sample_path(trial.rng)
    path[choose(fit, path, trial.rng)] = fit.n_states
    counts = proposals.smoothed_path_counts(trial.data, path, fit.n_states + 1)
    # A trial has no budget for proposals of its own, so this only runs EM and merges.
    return trial.run(fit.with_counts(counts))


def _odd_readings(fit: HMMFit, path: Ints, rng: Generator) -> Ints:
    """Draw with `rng` a row that `fit` takes for an outlier on its `path`, and add its like."""
    emissions = emissions_of(fit)
    readings = emissions.model.readings
    densities = emissions.densities.evaluate(readings)[np.arange(len(path)), path]
    oddness = readings.outlier_densities / densities
    rows = np.argsort(-oddness, kind="stable")[: int(_UNEXPLAINED_SHARE * len(path)) + 1]
    values = np.nan_to_num(readings.values[rows])
    centre = rng.choice(values, p=oddness[rows] / oddness[rows].sum())
    distances = np.square(values - centre).sum(axis=1)
    return np.extract(distances <= np.quantile(distances, _BIRTH_SHARE), rows)


def _odd_rewards(fit: HMMFit, path: Ints, rng: Generator) -> Ints:
    """Draw with `rng` a reward far from the mean on the `path` of `fit`, and find its like."""
    coded = fit.data.coded
    steps = coded.episodes.steps
    rows = steps if fit.reward_on_arrival else steps - 1
    actions, rewards = coded.episodes.actions[steps], coded.episodes.rewards[steps]
    cells = path[rows] * coded.n_actions + actions
    errors = rewards - np.bincount(cells, rewards)[cells] / np.bincount(cells)[cells]
    if not errors.any():
        return _odd_readings(fit, path, rng)
    drawn = rng.choice(len(steps), p=errors**2 / np.sum(errors**2))
    outcomes = coded.outcomes[steps]
    return np.extract((actions == actions[drawn]) & (outcomes == outcomes[drawn]), rows)

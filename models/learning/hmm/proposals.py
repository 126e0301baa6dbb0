"""Changes to the set of hidden states for the search to try, apart from the splits of splits.py.

A proposal is an array of made-up counts, from which EM starts. So none of them depends on what the
model's parameters are.
"""

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Floats, Ints
from ...numerics.codes import number_rows
from . import tuning
from .em import HMMData, HMMFit
from .forward_backward import HMMCounts


def smoothed_path_counts(data: HMMData, path: Ints, n_states: int) -> HMMCounts:
    """Propose the counts of a `path` through `data`, among `n_states`, with none of them zero."""
    return smoothed(data.path_counts(path, n_states), tuning.PATH_SMOOTHING)


def observation_counts(data: HMMData, max_states: int, rng: Generator) -> HMMCounts:
    """Propose a state for each of the commonest observations, with the rest spread among them.

    Args:
        data: the episodes.
        max_states: the most states.
        rng: where there are more observations than that, half of the time it picks a single
            sensor to go by.

    Returns:
        The smoothed counts of that path.
    """
    readings = data.coded.readings
    n_sensors = readings.shape[1]
    observations = number_rows(list(readings.T))[1]
    if observations.max() >= max_states and n_sensors > 1 and rng.random() < 0.5:
        observations = number_rows([readings[:, rng.integers(n_sensors)]])[1]
    ranks = np.argsort(np.argsort(-np.bincount(observations), kind="stable"))
    path = ranks[observations] % max_states
    return smoothed(data.path_counts(path, int(path.max()) + 1), tuning.OBSERVATION_SMOOTHING)


def random_counts(data: HMMData, n_states: int, rng: Generator) -> HMMCounts:
    """Divide the counts of `data` among `n_states` with `rng`, unevenly enough for them to part."""
    totals = data.path_counts(np.zeros(data.coded.n_rows, np.int64), 1)
    transition_noise = rng.gamma(1.0, size=(data.n_matrices, n_states, n_states))
    emission_noise = rng.gamma(2.0, 0.5, size=(data.n_emissions, n_states))
    return HMMCounts(
        totals.transitions / n_states**2 * transition_noise,
        totals.emissions / n_states * emission_noise,
    )


def doubled(counts: HMMCounts, rng: Generator) -> HMMCounts:
    """Add a slowly changing bit to every state of `counts`, with noise from `rng`.

    EM can turn the bit into a memory or a second cause, which no split of a single state shows.
    """
    stays = rng.choice(tuning.MEMORY_BIT_PERSISTENCE)
    bit = np.array([[stays, 1 - stays], [1 - stays, stays]])
    transitions = np.kron(counts.transitions, bit / 2)
    emissions = np.repeat(counts.emissions, 2, axis=1) / 2
    shape = tuning.DOUBLING_NOISE_SHAPE
    return HMMCounts(
        transitions * rng.gamma(shape, 1 / shape, transitions.shape),
        emissions * rng.gamma(shape, 1 / shape, emissions.shape),
    )


def smoothed(counts: HMMCounts, fraction: float) -> HMMCounts:
    """Spread a `fraction` of the `counts` over all the states, in proportion to their visits.

    EM hardly ever revives a count of zero.
    """
    relative_visits = counts.emissions.sum(axis=0) / counts.emissions.mean(axis=1).sum()

    def smooth(array: Floats) -> Floats:
        spread = array.mean(axis=-1, keepdims=True) * relative_visits
        return np.asarray(array + fraction * (spread - array))

    return HMMCounts(smooth(counts.transitions), smooth(counts.emissions))


def without_state(counts: HMMCounts, state: int) -> HMMCounts:
    """Delete a `state` from the `counts`. EM gives its visits to the others."""
    transitions = np.delete(np.delete(counts.transitions, state, axis=1), state, axis=2)
    return HMMCounts(transitions, np.delete(counts.emissions, state, axis=1))


def merged(counts: HMMCounts, kept: int, dropped: int) -> HMMCounts:
    """Add the `counts` of the state `dropped` to those of the state `kept`, and delete it."""
    mapping = np.eye(counts.n_states)
    mapping[dropped] = mapping[kept]
    mapping = np.delete(mapping, dropped, axis=1)
    return HMMCounts(mapping.T @ counts.transitions @ mapping, counts.emissions @ mapping)


def merge_gains(fit: HMMFit) -> Floats:
    """Estimate what the ELBO of `fit` would gain from merging each pair of states.

    The estimate covers what the states emit and where they lead, and not how they are reached.

    Returns:
        (S, S): the gain for states i < j, and minus infinity elsewhere.
    """
    first, second = np.triu_indices(fit.n_states, 1)
    terms = fit.transitions.merge_gains(first, second) + fit.emissions.merge_gains(first, second)
    gains = np.full((fit.n_states, fit.n_states), -np.inf)
    gains[first, second] = sum(terms)
    return gains

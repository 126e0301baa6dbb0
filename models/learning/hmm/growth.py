"""Growing an input-output HMM to hundreds of states, by doubling and merging.

The split-merge search judges each change by the ELBO, after exact EM. For a large model that is too
slow, and the bound is too loose where states are hard to tell apart. Here each cycle

1. gives every state a copy, with a bit between the two that seldom changes;
2. runs EM on three quarters of the episodes, which finds a use for the bit wherever it has one; and
3. merges every pair of states, copies or not, whose difference does not help to predict the
   remaining quarter.

Splitting a single state seldom gains anything, since its neighbours forget the difference at once.
A bit that lasts lets EM tell two whole corridors apart in one go.

Reference: Petrov, Barrett, Thibaux and Klein (2006), "Learning accurate, compact, and interpretable
tree annotation", split all the symbols of a grammar, and estimate the loss of a merge as we do.
Ours adds the lasting bit, merges any two states, and judges on held-out data.
"""

import math

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Floats, Ints
from . import tuning
from .em import HMMData, HMMFit
from .incremental_em import ALL_FOLDS, HELD_OUT_FOLD, TRAINING_FOLDS, IncrementalEM
from .smoothing import StateTables


class GrownModel:
    """Runs cycles when it is made, until they stop helping or the effort is spent.

    Args:
        data: the episodes. Their emissions must be categorical.
        path: the states to start from, for the first rows or for all.
        reward_on_arrival: whether the reward depends on the state reached, or on the one left.
        effort: the work allowed, in multiples of `tuning.WORK_PER_EFFORT`.
        rng: the source of every random choice.

    Attributes:
        tables: the model.
        held_out_score: the log-likelihood of the held-out rows, before it was fitted to them too.
        path: (N,): states that were drawn from it.
        fit: the model of that path alone, whose counts show how much data each table has.
    """

    def __init__(
        self, data: HMMData, path: Ints, reward_on_arrival: bool, effort: float, rng: Generator
    ) -> None:
        coded = data.coded
        max_states = min(
            tuning.MAX_GROWN_STATES,
            math.isqrt(tuning.MAX_TRANSITION_WEIGHTS // data.n_matrices),
            tuning.MAX_TRANSITION_WEIGHTS // data.n_emissions,
            tuning.MAX_HMM_TABLE_ENTRIES // ((coded.n_actions + 1) * sum(coded.sizes)),
        )
        em = IncrementalEM(HMMFit.from_path(data, path, reward_on_arrival), path)
        em.run(tuning.SETTLING_PASSES, TRAINING_FOLDS)
        self.held_out_score = best_score = em.held_out_score()
        failures = 0
        while em.work < effort * tuning.WORK_PER_EFFORT and failures < tuning.MAX_FAILED_CYCLES:
            _double(em, rng)
            em.run(tuning.PASSES_AFTER_DOUBLING, TRAINING_FOLDS)
            _merge(em, max_states)
            self.held_out_score = score = em.held_out_score()
            failures = 0 if score > best_score + tuning.MIN_HELD_OUT_GAIN else failures + 1
            best_score = max(best_score, score)
        em.run(tuning.FINAL_PASSES, ALL_FOLDS)
        self.tables = em.tables()
        self.path = em.sample_path(rng)
        counts = data.path_counts(self.path, em.n_states)
        self.fit = HMMFit.from_counts(data, counts, reward_on_arrival)

    def elbo(self) -> float:
        """Return a lower bound on the log marginal likelihood, as the split-merge search's is."""
        return self.fit.run_em(tuning.GROWN_ELBO_ITERATIONS, variational=True).elbo


def _double(em: IncrementalEM, rng: Generator) -> None:
    """Give each state of `em` a copy, with noise from `rng` to break their symmetry."""
    stays = tuning.GROWTH_BIT_PERSISTENCE
    bit = np.array([[stays, 1 - stays], [1 - stays, stays]], np.float32)
    starts, transitions, outputs = em.counts
    transitions = np.kron(transitions, bit / 2)
    shape = tuning.GROWTH_NOISE_SHAPE
    transitions *= rng.gamma(shape, 1 / shape, transitions.shape[1:])
    starts, outputs = (np.repeat(table, 2, axis=-1) / 2 for table in (starts, outputs))
    em.counts = StateTables(starts, transitions, outputs)


def _merge(em: IncrementalEM, max_states: int) -> None:
    """Merge the states of `em` that held-out data cannot tell apart, down to `max_states` at most.

    One merge can make the states that lead to it alike, so this is repeated.
    """
    for _ in range(tuning.MERGE_ROUNDS):
        by_fold = em.merge_gains()
        training_losses = -by_fold[TRAINING_FOLDS].sum(axis=0)
        n_parameters = em.n_parameters()
        saved = np.minimum.outer(n_parameters, n_parameters)
        # A pair that the training rows keep apart is ranked by their loss, below the threshold.
        excess = training_losses - tuning.MAX_TRAINING_LOSS_PER_PARAMETER * saved
        gains = np.where(excess > -tuning.MIN_MERGE_GAIN, -training_losses, by_fold[HELD_OUT_FOLD])
        merged_into = paired_states(gains, em.n_states - max_states)
        if merged_into.max() + 1 == em.n_states:
            break
        em.counts = em.counts.mapped(np.eye(merged_into.max() + 1, dtype=np.float32)[merged_into])
        em.run(tuning.PASSES_AFTER_MERGING, TRAINING_FOLDS)


def paired_states(gains: Floats, min_pairs: int) -> Ints:
    """Pair off states greedily, for as long as their merges gain enough.

    Args:
        gains: (S, S): what the log-likelihood would gain from merging each two states.
        min_pairs: so many pairs are made, whatever they lose.

    Returns:
        (S,): the new number of each state, from 0 up, which is the same for the two of a pair.
    """
    first, second = np.triu_indices(len(gains), 1)
    merged_into = np.arange(len(gains))
    paired: set[int] = set()
    for index in np.argsort(-gains[first, second], kind="stable"):
        pair = int(first[index]), int(second[index])
        if gains[pair] < tuning.MIN_MERGE_GAIN and len(paired) >= 2 * min_pairs:
            break
        if paired.isdisjoint(pair):
            paired.update(pair)
            merged_into[pair[1]] = pair[0]
    return np.unique(merged_into, return_inverse=True)[1]

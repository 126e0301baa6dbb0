"""A collapsed Gibbs sampler for the hidden states of an input-output HMM with many of them.

With the tables integrated out, the only unknown is the path of states. A sweep takes each block of
rows, usually an episode, out of the counts, and draws its states anew by forward filtering and
backward sampling under the posterior mean tables of the rest. (That ignores how a block's own
counts would bear on each other, which matters little since a block is a small part of the data.)

Two things make this suit hundreds of states, where EM does not:

- The belief is thinned after each row. A state whose probability p is under a resolution r is kept
  with probability p / r, and then with the weight r. The path's present state is always kept, as in
  particle Gibbs. A row then costs S times the few states that are kept, and not S * S.
- The prior of the transitions is hierarchical: all of a state's actions share one base measure, so
  a state costs less to describe. See `priors.successor_weights`.

Unlike the ELBO, which is a loose bound where the path is uncertain, sampling has no bias against
states that are hard to tell apart.

Reference: Beal, Ghahramani and Rasmussen, "The infinite hidden Markov model". Van Gael, Saatci, Teh
and Ghahramani, "Beam sampling for the infinite hidden Markov model", thin the transitions where we
thin the belief. Code for the latter is at https://github.com/tmills/ihmm.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...numerics.arrays import Floats, Ints
from ...numerics.codes import MISSING
from ...simulator import START
from . import tuning
from .em import HMMData, HMMFit
from .forward_backward import HMMCounts
from .gibbs_sweep import AFTER_TERMINATION, RESET, SamplerCounts, SamplerRows, sweep
from .priors import SuccessorPrior, TiedPrior, successor_concentration, successor_weights
from .tables import CategoricalTables
from .transitions import REWARD_TABLE, TRANSITION_TABLE


class GibbsSampler:
    """A Markov chain over paths, with a fixed number of states and fixed priors.

    Args:
        data: the episodes. Their emissions must be categorical.
        path: the states of the first rows, or of all. The first sweep draws the others.
        reward_on_arrival: whether the reward depends on the state reached, or on the one left.

    Attributes:
        path: (N,): the present states, numbered from 0 with none unused at first.
        fit: the model of the first path, which supplies the priors and the tying of actions.
    """

    def __init__(self, data: HMMData, path: Ints, reward_on_arrival: bool) -> None:
        ended = data.coded.episodes.ended[: len(path)]
        # The row after a termination has no state, and by convention is given state 0.
        known = np.zeros(len(path), np.int64)
        known[~ended] = np.unique(path[~ended], return_inverse=True)[1]
        self.fit = HMMFit.from_path(data, known, reward_on_arrival)
        self.path = np.where(data.coded.episodes.ended, 0, MISSING)
        self.path[: len(known)] = known
        outputs = _outputs(self.fit)
        self._rows = _sampler_rows(self.fit, outputs)
        self._counts = _sampler_counts(self._rows, outputs, self.path, self.fit)

    def run(self, n_sweeps: int, rng: Generator) -> float:
        """Make `n_sweeps` sweeps with `rng`, and return the last one's log-likelihood."""
        n_states = self.fit.n_states
        shape = (tuning.BLOCK_ROWS + 1, n_states + 1)
        workspaces = (
            np.zeros(shape, np.int64),
            np.zeros(shape, np.float32),
            np.zeros(shape[0], np.int64),
            np.zeros(n_states, np.float32),
        )
        log_likelihood = -np.inf
        for _ in range(n_sweeps):
            uniforms = rng.random((len(self.path), 2), np.float32)
            log_likelihood = sweep(
                self._rows,
                self._counts,
                self.path,
                tuning.SAMPLING_CONCENTRATION,
                uniforms,
                *workspaces,
            )
        return log_likelihood

    def posterior_mean(self, n_sweeps: int, rng: Generator) -> HMMFit:
        """Make about `n_sweeps` sweeps with `rng`, and return the model of their mean counts."""
        data = self.fit.data
        n_samples = max(n_sweeps // tuning.SWEEPS_PER_SAMPLE, 1)
        transitions = np.zeros_like(self.fit.counts.transitions)
        emissions = np.zeros_like(self.fit.counts.emissions)
        for _ in range(n_samples):
            self.run(tuning.SWEEPS_PER_SAMPLE, rng)
            sample = data.path_counts(self.path, self.fit.n_states)
            transitions += sample.transitions
            emissions += sample.emissions
        fit = self.fit.with_counts(HMMCounts(transitions / n_samples, emissions / n_samples))
        prior = SuccessorPrior.fitted(
            fit.transitions.counts[TRANSITION_TABLE],
            fit.transitions.action_groups(TRANSITION_TABLE),
            tuning.EXTRA_SMOOTHING * successor_concentration(self._counts.transitions),
        )
        return replace(fit, transitions=fit.transitions.with_prior(TRANSITION_TABLE, prior))


class _Output(NamedTuple):
    """Something that each row's state emits.

    Attributes:
        groups: (N,): the group of the action on which it depends.
        values: (N,): its value, or `MISSING`.
        pseudo_counts: (values,): its prior.
    """

    groups: Ints
    values: Ints
    pseudo_counts: Floats


def _tied_prior(tables: object, index: int) -> TiedPrior:
    """Return the prior at `index` among the `tables` of a model that no user has constrained."""
    assert isinstance(tables, CategoricalTables)
    prior = tables.priors[index]
    assert isinstance(prior, TiedPrior)
    return prior


def _outputs(fit: HMMFit) -> list[_Output]:
    """List what each row's state emits under the tying and the priors of `fit`.

    Whether a step ends the episode is an output of the state that it leaves. So is its reward,
    unless that is paid on arrival.
    """
    coded = fit.data.coded
    actions = coded.episodes.actions
    ended = coded.episodes.ended
    outputs = []
    for sensor, readings in enumerate(coded.readings.T):
        prior = _tied_prior(fit.emissions, sensor)
        outputs.append(_Output(prior.groups[actions], readings, prior.pseudo_counts))
    prior = _tied_prior(fit.transitions, REWARD_TABLE)
    shift = 0 if fit.reward_on_arrival else -1
    rewards = np.where(ended, MISSING, coded.outcomes)
    groups = prior.groups[actions]
    outputs.append(_Output(np.roll(groups, shift), np.roll(rewards, shift), prior.pseudo_counts))
    if coded.n_endings:
        prior = _tied_prior(fit.transitions, TRANSITION_TABLE)
        kinds = np.where(ended, coded.outcomes - coded.n_reward_classes + 1, 0)
        kinds[actions == START] = MISSING
        going_on, ending = np.split(prior.pseudo_counts, [fit.n_states])
        pseudo_counts = np.append(going_on.sum(), ending)
        outputs.append(
            _Output(np.roll(prior.groups[actions], -1), np.roll(kinds, -1), pseudo_counts)
        )
    return outputs


def _sampler_rows(fit: HMMFit, outputs: list[_Output]) -> SamplerRows:
    """Number the cells of the `outputs`, and cut the episodes of `fit` into blocks."""
    episodes = fit.data.coded.episodes
    inputs = fit.transitions.action_groups(TRANSITION_TABLE)[episodes.actions]
    inputs[episodes.firsts] = RESET
    inputs[episodes.ended] = AFTER_TERMINATION
    cells = []
    context_sizes: list[int] = []
    for groups, values, pseudo_counts in outputs:
        size = len(pseudo_counts)
        cells.append(
            np.where(values == MISSING, MISSING, sum(context_sizes) + groups * size + values)
        )
        context_sizes += [size] * (groups.max() + 1)
    context_of = np.repeat(np.arange(len(context_sizes)), context_sizes)

    steps = np.arange(len(inputs)) - episodes.firsts[np.cumsum(inputs == RESET) - 1]
    cuts = np.flatnonzero((steps % tuning.BLOCK_ROWS == 0) | episodes.ended)
    blocks = np.column_stack([cuts, np.append(cuts[1:], len(inputs))])[~episodes.ended[cuts]]
    return SamplerRows(inputs, np.column_stack(cells), context_of, blocks)


def _sampler_counts(
    rows: SamplerRows, outputs: list[_Output], path: Ints, fit: HMMFit
) -> SamplerCounts:
    """Count the states of `path` that are known, given its `rows`, `outputs` and `fit`."""
    n_states = fit.n_states

    def tally(shape: tuple[int, ...], *indices: Ints) -> Floats:
        flat = np.ravel_multi_index(indices, shape)
        return np.bincount(flat, minlength=np.prod(shape)).reshape(shape).astype(np.float32)

    is_known = path != MISSING
    steps = np.flatnonzero(is_known & (rows.inputs >= 0))
    n_groups = max(rows.inputs.max(), 0) + 1
    transitions = tally(
        (n_groups, n_states, n_states), rows.inputs[steps], path[steps - 1], path[steps]
    )
    successors = successor_weights(transitions).astype(np.float32)
    emitting, columns = np.nonzero((rows.cells != MISSING) & is_known[:, None])
    cells = rows.cells[emitting, columns]
    priors = np.concatenate([np.tile(prior, groups.max() + 1) for groups, _, prior in outputs])
    return SamplerCounts(
        initial=tally((n_states,), path[is_known & (rows.inputs == RESET)]),
        transitions=transitions,
        departures=transitions.sum(axis=2),
        successors=successors,
        successor_totals=successors.sum(axis=1),
        outputs=tally((len(priors), n_states), cells, path[emitting]),
        output_totals=tally(
            (rows.context_of[-1] + 1, n_states), rows.context_of[cells], path[emitting]
        ),
        output_priors=priors.astype(np.float32),
        output_prior_totals=np.bincount(rows.context_of, priors).astype(np.float32),
    )

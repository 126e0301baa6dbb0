"""The exact filter's forward and backward passes over whole episodes, compiled.

The conventions are those of `exact_kernels.py`. There are E episodes of T actions. Each has T + 1
steps, since step 0 is the observation at reset.
"""

import numpy as np

from ..numerics import simd
from ..numerics.arrays import Bools, Floats, Ints
from ..numerics.kernels import inline_kernel, inner_kernel, kernel
from ..numerics.simd import DOUBLE_WIDTH, fill
from ..simulator import START
from .exact_kernels import (
    Workspace,
    bayes_rule,
    dense_product,
    entries_of,
    find_likelihoods,
    list_above,
    predict,
    read_row,
    workspace_in,
    write_row,
)
from .tables import Emissions, Transitions
from .underflow import LEAST_RELIABLE, from_log, to_log

POSSIBLE = -1
"""What `forward` returns if no step is impossible."""
_LEAST_FACTOR = 2.0**-500
"""The product of two probabilities this large cannot underflow."""
_NEEDS_LOGS = -1.0
"""Marks a smoothed probability whose terms are so extreme that they must be summed in logs."""


@kernel(allocates=False)
def forward(
    transitions: Transitions,
    emissions: Emissions,
    memory: Floats,
    actions: Ints,
    observations: Ints,
    ended: Bools,
    filtered: Floats,
    evidence: Floats,
    log_likelihoods: Floats,
) -> int:
    """Filter some episodes.

    Args:
        transitions, emissions, memory: the model, and what `new_memory` returned for it.
        actions, observations: (E, T) and (E, T + 1).
        ended: (E,), whether each episode's last step ended it.
        filtered: (E, T + 1, S), for each step's belief. It may be empty.
        evidence: (E, T + 1), for the probability of each step's evidence.
        log_likelihoods: (E,), for the logarithm of their product.

    Returns:
        `POSSIBLE`, or the flat index into `observations` of the first impossible step.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    count, steps = observations.shape
    for episode in range(count):
        # A logarithm costs as much as a small model's step, so it is taken once for many.
        log_likelihood = 0.0
        product = 1.0
        for t in range(steps):
            action = actions[episode, np.uint64(t - 1)] if t else START
            ends = ended[episode] & (t == steps - 1)
            observation = observations[episode, t]
            probability = bayes_rule(transitions, emissions, action, observation, ends, work)
            evidence[episode, t] = probability
            if min(probability, product) >= _LEAST_FACTOR:
                product *= probability
            elif probability > 0:
                log_likelihood += np.log(product) + to_log(probability)
                product = 1.0
            else:
                return int(episode * steps + t)
            if filtered.size:
                write_row(filtered, (episode * steps + t) * n_states, n_states, work.belief)
        log_likelihoods[episode] = log_likelihood + np.log(product)
    return POSSIBLE


@kernel(allocates=False)
def backward(
    transitions: Transitions,
    emissions: Emissions,
    memory: Floats,
    actions: Ints,
    observations: Ints,
    ended: Bools,
    beliefs: Floats,
    evidence: Floats,
    transposed: Floats,
    more_memory: Floats,
) -> None:
    """Turn filtered beliefs into smoothed ones, in place, by the scaled backward recursion.

    With a and o the next action and observation, and c the probability of that evidence,

        beta(s) = sum over s' of P(s' | s, a) * P(o | s', a) * beta'(s') / c,

    where beta' is that of the next step. The smoothed belief is the filtered one times beta.

    Args:
        transitions, emissions, memory, actions, observations, ended: as for `forward`.
        beliefs, evidence: what `forward` wrote.
        transposed: the transposed `dense_blocks` of the transition probabilities.
        more_memory: as large as `memory`.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    betas, smoothed, _, _ = workspace_in(more_memory, n_states)
    filtered, weighted = work.belief, work.likelihoods
    zero, infinity = simd.splat_double(0.0), simd.splat_double(np.inf)
    marked = simd.splat_double(_NEEDS_LOGS)
    count, steps = observations.shape
    for episode in range(count):
        row = ((episode + 1) * steps - 1) * n_states
        read_row(beliefs, row, n_states, filtered)
        fill(betas, 1.0)
        for t in range(steps - 1, 0, -1):
            action, observation = actions[episode, t - 1], observations[episode, t]
            ends = ended[episode] & (t == steps - 1)
            find_likelihoods(transitions, emissions, action, observation, ends, False, weighted)
            scale = simd.splat_double(1 / evidence[episode, t])
            for place in range(0, n_states, DOUBLE_WIDTH):
                simd.keep_rolled()
                # The beta of a state that is ruled out could be anything, so it is capped at zero.
                cap = simd.where_greater(simd.load(filtered, place), zero, infinity, zero)
                beta = simd.load(betas, place)
                beta = simd.where_greater(cap, beta, beta, cap)
                ratio = simd.multiply(simd.load(weighted, place), scale)
                simd.store(weighted, place, simd.multiply(beta, ratio))
            row -= n_states
            read_row(beliefs, row, n_states, filtered)
            if len(transposed):
                for place in range(0, n_states, DOUBLE_WIDTH):
                    simd.keep_rolled()
                    simd.store(betas, place, dense_product(transposed, action, weighted, place))
            else:
                _sparse_product(transitions, action, work, betas)

            is_reliable = evidence[episode, t] >= LEAST_RELIABLE
            least = simd.splat_double(LEAST_RELIABLE if is_reliable else np.inf)
            any_marked = False
            for place in range(0, n_states, DOUBLE_WIDTH):
                simd.keep_rolled()
                prior, beta = simd.load(filtered, place), simd.load(betas, place)
                value = simd.multiply(prior, beta)
                value = simd.where_greater(value, least, value, marked)
                value = simd.where_greater(prior, least, value, marked)
                value = simd.where_greater(infinity, beta, value, marked)
                value = simd.where_greater(prior, zero, value, zero)
                simd.store(smoothed, place, value)
                any_marked |= simd.any_greater(zero, value)
            if any_marked:
                _smooth_in_logs(transitions, action, work, beliefs[episode, t], betas, smoothed)
            write_row(beliefs, row, n_states, smoothed)


@inline_kernel
def _sparse_product(transitions: Transitions, action: int, work: Workspace, out: Floats) -> None:
    """Multiply the action's matrix by `work.likelihoods`, in the rows that the belief allows."""
    _, reached, probabilities = transitions.rows
    fill(out, 0.0)
    for i in range(list_above(work.belief, 0.0, work.possible)):
        state = work.possible[i]
        first, stop = entries_of(transitions, state, action)
        total = 0.0
        for entry in range(first, stop):
            simd.keep_rolled()
            total += probabilities[entry] * work.likelihoods[reached[entry]]
        out[np.uint64(state)] = total


@inner_kernel
def _smooth_in_logs(
    transitions: Transitions,
    action: int,
    work: Workspace,
    later: Floats,
    betas: Floats,
    smoothed: Floats,
) -> None:
    """Work out the entries of `smoothed` that are marked with `_NEEDS_LOGS`, and their `betas`.

    This uses beta(s) = sum over s' of P(s' | s, action) * later(s') / predicted(s'), where `later`
    is the smoothed belief at the next step, and the prediction is from the filtered `work.belief`.
    """
    _, columns, probabilities = transitions.rows
    has_predicted = False  # Most marked states are simply impossible, and need no prediction.
    for state in range(len(later)):
        if smoothed[state] == _NEEDS_LOGS:
            log_sum = -np.inf
            first, stop = entries_of(transitions, state, action)
            for entry in range(first, stop):
                reached = columns[entry]
                if later[reached] > 0:
                    if not has_predicted:
                        predict(transitions, action, work)
                        has_predicted = True
                    log_ratio = to_log(later[reached]) - to_log(work.prediction[reached])
                    log_sum = np.logaddexp(log_sum, np.log(probabilities[entry]) + log_ratio)
            betas[state] = smoothed[state] = 0.0
            if log_sum > -np.inf:
                # This may overflow or underflow, which the step before will notice if it matters.
                betas[state] = np.exp(log_sum)
                smoothed[state] = from_log(to_log(work.belief[state]) + log_sum)

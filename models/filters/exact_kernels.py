"""One step of the exact filter, compiled: prediction, then Bayes' rule.

Each loop works on plain probabilities, and turns to logarithms only where a result comes out too
small to trust. Beliefs and probabilities of evidence are stored as `underflow.py` describes.

Shapes are those of `tables.py`, with B for the beliefs of a batch. An action may be `START`, which
ignores the belief, and an observation may be `SKIPPED`.
"""

from typing import NamedTuple

import numpy as np

from ..numerics import simd
from ..numerics.arrays import Bools, Floats, Ints
from ..numerics.kernels import inline_kernel, inner_kernel, kernel
from ..numerics.simd import DOUBLE_WIDTH, fill, padded
from ..simulator import SKIPPED, START
from .tables import PREDICTION_SCALE, Emissions, Transitions
from .underflow import LEAST_RELIABLE, from_log, to_log

_NORMALISED_TOLERANCE = 1e-9
"""A belief whose sum is this close to 1 is off by round-off alone."""


class Workspace(NamedTuple):
    """The (P,) vectors on which a step works.

    Attributes:
        belief: the belief before the step, and then the one after it.
        prediction: the distribution of the next state, and then its product with the likelihoods.
        likelihoods: those of the step's evidence.
        possible: the numbers of the states that `belief` has not ruled out.
    """

    belief: Floats
    prediction: Floats
    likelihoods: Floats
    possible: Ints


def new_memory(n_states: int) -> Floats:
    """Return room for a `Workspace` over this many states. Each thread needs its own."""
    return np.empty(len(Workspace._fields) * padded(n_states) + DOUBLE_WIDTH)


@inner_kernel
def workspace_in(memory: Floats, n_states: int) -> Workspace:
    """Divide what `new_memory` returned for `n_states` into aligned vectors."""
    size = padded(n_states)
    aligned = memory[simd.first_aligned(memory) :]
    return Workspace(
        aligned[:size],
        aligned[size : 2 * size],
        aligned[2 * size : 3 * size],
        aligned[3 * size : 4 * size].view(np.int64),
    )


@inline_kernel
def read_row(array: Floats, first: int, n_states: int, vector: Floats) -> None:
    """Fill a (P,) `vector` with the `n_states` entries of an array from the flat index `first`."""
    for place in range(0, n_states, DOUBLE_WIDTH):
        simd.keep_rolled()
        simd.store(vector, place, simd.load_before(array, first + place, first + n_states))


@inline_kernel
def write_row(array: Floats, first: int, n_states: int, vector: Floats) -> None:
    """The reverse of `read_row`, with the same array, `first`, `n_states` and `vector`."""
    for place in range(0, n_states, DOUBLE_WIDTH):
        simd.keep_rolled()
        simd.store_before(array, first + place, first + n_states, simd.load(vector, place))


@inline_kernel
def list_above(vector: Floats, bound: float, states: Ints) -> int:
    """List in `states` where a `vector` is above a `bound`, and return how many places there are.

    A loop over the list has no branch that the processor could mispredict.
    """
    count = 0
    for state in range(len(vector)):
        simd.keep_rolled()
        states[np.uint64(count)] = state
        count += vector[state] > bound
    return count


@inline_kernel
def dense_product(blocks: Floats, action: int, vector: Floats, place: int) -> Floats:
    """Return the SIMD vector at `place` of a (P,) `vector` times an action's matrix in `blocks`."""
    n_states = blocks.shape[2]
    first = (action * len(vector) + place) * n_states
    return simd.weighted_sum(n_states, vector, 0, 1, blocks, first, DOUBLE_WIDTH)


@inline_kernel
def entries_of(transitions: Transitions, state: int, action: int) -> tuple[np.uint64, np.uint64]:
    """Return the range of the entries of `transitions.rows` for a state and an action."""
    row = np.uint64(state * transitions.n_actions + action)
    starts = transitions.rows.starts
    return np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])


@inline_kernel
def find_likelihoods(
    transitions: Transitions,
    emissions: Emissions,
    action: int,
    observation: int,
    ended: bool,
    in_logs: bool,
    out: Floats,
) -> None:
    """Write P(observation, whether the episode ended | state reached, action) for every state.

    Args:
        transitions, emissions: the model.
        action, observation, ended: the step.
        in_logs: whether the model holds logarithms, which the result then does too.
        out: (P,), for the result.
    """
    n_states = len(transitions.start)
    offset = emissions.offsets[action]
    if observation == SKIPPED:
        fill(out, 0.0 if in_logs else 1.0)
    elif len(emissions.dense):
        read_row(emissions.dense, observation * emissions.dense.shape[1] + offset, n_states, out)
    else:
        fill(out, -np.inf if in_logs else 0.0)
        starts, columns, values = emissions.sparse
        stop = np.int64(starts[observation + 1])
        entry = _first_from(columns, np.int64(starts[observation]), stop, offset)
        while entry < stop and columns[entry] < offset + n_states:
            out[columns[entry] - offset] = values[entry]
            entry += 1
    for place in range(0, len(out), DOUBLE_WIDTH):
        simd.keep_rolled()
        agrees = simd.load(transitions.agrees, ended * len(out) + place)
        found = simd.load(out, place)
        simd.store(out, place, simd.add(found, agrees) if in_logs else simd.multiply(found, agrees))


@inner_kernel
def _first_from(ascending: Ints, low: np.int64, high: np.int64, value: int) -> np.int64:
    """Bisect the indices from `low` to `high` for the first that holds `value` or more."""
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@inner_kernel
def _predict_scaled(transitions: Transitions, action: int, work: Workspace) -> None:
    """Set the prediction from the sparse rows, times `PREDICTION_SCALE`. Its zeros are exact."""
    belief, out = work.belief, work.prediction
    fill(out, 0.0)
    if action == START:
        for state in range(len(transitions.start)):
            simd.keep_rolled()
            out[state] = transitions.start[state] * PREDICTION_SCALE
        return
    _, reached, probabilities = transitions.rows
    for i in range(list_above(belief, 0.0, work.possible)):
        state = work.possible[i]
        weight = belief[np.uint64(state)] * PREDICTION_SCALE
        first, stop = entries_of(transitions, state, action)
        for entry in range(first, stop):
            simd.keep_rolled()
            out[reached[entry]] += weight * probabilities[entry]


@inner_kernel
def predict(transitions: Transitions, action: int, work: Workspace) -> None:
    """Set the prediction from the belief, with its smallest entries summed in logarithms.

    Args:
        transitions, action, work: the model, the action taken, and the vectors.
    """
    _predict_scaled(transitions, action, work)
    belief, out = work.belief, work.prediction
    _, columns, probabilities = transitions.rows
    any_small = False
    # Until the last loop, a negative entry is the logarithm of a sum in progress.
    for state in range(len(out)):
        simd.keep_rolled()
        small = 0 < out[state] < LEAST_RELIABLE * PREDICTION_SCALE
        out[state] = -np.inf if small else out[state] / PREDICTION_SCALE
        any_small |= small
    if not any_small:
        return
    for state in range(0 if action == START else len(out)):
        if belief[state] > 0:
            log_weight = to_log(belief[state])
            first, stop = entries_of(transitions, state, action)
            for entry in range(first, stop):
                reached = columns[entry]
                if out[reached] < 0:
                    term = log_weight + np.log(probabilities[entry])
                    out[reached] = np.logaddexp(out[reached], term)
    for state in range(len(out)):
        if out[state] < 0:
            log = np.log(transitions.start[state]) if action == START else out[state]
            out[state] = from_log(log)


@inner_kernel
def _bayes_rule_in_logs(n_states: int, work: Workspace) -> float:
    """Set the belief from the prediction and possible evidence, and return its probability."""
    belief = work.belief
    fill(belief, 0.0)
    largest = -np.inf
    for state in range(n_states):
        belief[state] = to_log(work.prediction[state]) + np.log(work.likelihoods[state])
        largest = max(largest, belief[state])
    total = 0.0
    for state in range(n_states):
        total += np.exp(belief[state] - largest)
    log_total = np.log(total)
    for state in range(n_states):
        belief[state] = from_log(belief[state] - largest - log_total)
    return from_log(largest + log_total)


@inline_kernel
def bayes_rule(
    transitions: Transitions,
    emissions: Emissions,
    action: int,
    observation: int,
    ended: bool,
    work: Workspace,
) -> float:
    """Update `work.belief`. If the evidence is impossible, leave it as it is.

    Args:
        transitions, emissions: the model.
        action, observation, ended: the step.
        work: the vectors.

    Returns:
        The probability of the evidence.
    """
    find_likelihoods(transitions, emissions, action, observation, ended, False, work.likelihoods)
    is_dense = len(transitions.blocks) > 0 and action != START
    if not is_dense:
        _predict_scaled(transitions, action, work)
    zero = sums = simd.splat_double(0.0)
    reliable = simd.splat_double(LEAST_RELIABLE * PREDICTION_SCALE)
    any_small = False
    for place in range(0, len(work.belief), DOUBLE_WIDTH):
        simd.keep_rolled()
        if is_dense:
            prior = dense_product(transitions.blocks, action, work.belief, place)
        else:
            prior = simd.load(work.prediction, place)
        likelihood = simd.load(work.likelihoods, place)
        joint = simd.multiply(prior, likelihood)
        simd.store(work.prediction, place, joint)
        sums = simd.add(sums, joint)
        # A product must reach `reliable`, unless one of its factors is zero.
        least = simd.where_greater(prior, zero, reliable, zero)
        any_small |= simd.any_greater(simd.where_greater(likelihood, zero, least, zero), joint)
    if any_small:
        predict(transitions, action, work)
        return _bayes_rule_in_logs(len(transitions.start), work)
    total: float = simd.total(sums)
    if total > 0:
        for place in range(0, len(work.belief), DOUBLE_WIDTH):
            simd.keep_rolled()
            joint = simd.load(work.prediction, place)
            simd.store(work.belief, place, simd.divide(joint, simd.splat_double(total)))
    return total / PREDICTION_SCALE


@kernel(allocates=False)
def update_all(
    transitions: Transitions,
    emissions: Emissions,
    memory: Floats,
    beliefs: Floats,
    actions: Ints,
    observations: Ints,
    ended: Bools,
    out: Floats,
    evidence: Floats,
) -> None:
    """Update each belief of a batch.

    After impossible evidence, the posterior is the first of these in which some state fits: the
    observation on a uniform prior; the prediction without the observation; every state that agrees
    with the episode's ending.

    Args:
        transitions, emissions, memory: the model, and what `new_memory` returned for it.
        beliefs: (B, S), before the step.
        actions, observations, ended: (B,) each, the step.
        out: (B, S), for the posteriors.
        evidence: (B,), for the probabilities of the evidence.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    for i in range(len(out)):
        read_row(beliefs, i * n_states, n_states, work.belief)
        evidence[i] = _update(transitions, emissions, actions[i], observations[i], ended[i], work)
        write_row(out, i * n_states, n_states, work.belief)


@inline_kernel
def update_one(
    transitions: Transitions,
    emissions: Emissions,
    memory: Floats,
    belief: Floats,
    action: int,
    observation: int,
    ended: bool,
    out: Floats,
) -> float:
    """Do what `update_all` does for one belief, and return the probability of the evidence.

    Args:
        transitions, emissions, memory: as for `update_all`.
        belief, action, observation, ended, out: one row of each of its arrays.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    read_row(belief, 0, n_states, work.belief)
    evidence = _update(transitions, emissions, action, observation, ended, work)
    write_row(out, 0, n_states, work.belief)
    return evidence


@inline_kernel
def _update(
    transitions: Transitions,
    emissions: Emissions,
    action: int,
    observation: int,
    ended: bool,
    work: Workspace,
) -> float:
    for attempt in range(2):
        simd.keep_rolled()
        used = SKIPPED if attempt else observation
        evidence = bayes_rule(transitions, emissions, action, used, ended, work)
        if evidence > 0 or _normalise_into(work.likelihoods, work.belief):
            return 0.0 if attempt else evidence
    return 0.0


@inner_kernel
def _normalise_into(weights: Floats, out: Floats) -> bool:
    """Set `out` to `weights` over their sum, unless that is zero. Return whether it was set."""
    total = 0.0
    for state in range(len(out)):
        simd.keep_rolled()
        total += weights[state]
    for state in range(len(out) if total else 0):
        simd.keep_rolled()
        out[state] = weights[state] / total
    return total > 0


@kernel(allocates=False)
def predict_all(
    transitions: Transitions, memory: Floats, beliefs: Floats, actions: Ints, out: Floats
) -> None:
    """Write the distributions of the next state.

    Args:
        transitions, memory, beliefs, actions, out: as for `update_all`.
    """
    n_states = len(transitions.start)
    work = workspace_in(memory, n_states)
    for i in range(len(out)):
        read_row(beliefs, i * n_states, n_states, work.belief)
        predict(transitions, actions[i], work)
        write_row(out, i * n_states, n_states, work.prediction)


@kernel(allocates=False, reorder_sums=True)
def are_normalised(beliefs: Floats) -> bool:
    """Return whether each row of the (B, S) `beliefs` is a distribution, to within round-off."""
    for i in range(len(beliefs)):
        total = 0.0
        negatives = 0
        for state in range(beliefs.shape[1]):
            total += beliefs[i, state]
            negatives += beliefs[i, state] < 0
        if negatives or not abs(total - 1) <= _NORMALISED_TOLERANCE:
            return False
    return True

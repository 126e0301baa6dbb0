"""The compiled sweep of the collapsed Gibbs sampler. `gibbs.py` gives the method.

Shapes: N rows, S states, G groups of tied actions, J outputs of a row, and B rows in a block. An
*output* is anything whose distribution depends on one state, such as a reading or a reward. Its
*context* says which table and which group of actions it belongs to, and its *cell* adds its value.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Ints
from ...numerics.codes import MISSING
from ...numerics.kernels import inner_kernel, kernel
from .tuning import BELIEF_RESOLUTION, INITIAL_CONCENTRATION, REVERSE_SUCCESSOR_WEIGHT

RESET = -1
"""The input of an episode's first row."""
AFTER_TERMINATION = -2
"""The input of the row after a termination, which has no state."""
_FRACTION_BITS = 24
"""Thinning adds up probabilities as fixed-point integers, with the precision of a float32."""
_ONE = np.float32(1)
"""A plain 1 would turn float32 arithmetic into float64."""


class SamplerRows(NamedTuple):
    """The data as the sampler sees it.

    Attributes:
        inputs: (N,): the group of the action that led to each row, or `RESET` or
            `AFTER_TERMINATION`.
        cells: (N, J): the cell of each output, or `MISSING`.
        context_of: (cells,): the context of each cell.
        blocks: (blocks, 2): the first row of each block, and the row after its last.
    """

    inputs: Ints
    cells: Ints
    context_of: Ints
    blocks: Ints


class SamplerCounts(NamedTuple):
    """The counts of a path, in float32. Pseudo-counts are kept apart, so that these stay exact.

    Attributes:
        initial: (S,): the episodes that began in each state.
        transitions: (G, S, S), and `departures`, (G, S), their sums over the state reached.
        successors: (S, S): `priors.successor_weights`, and `successor_totals`, (S,), their sums.
        outputs: (cells, S), and `output_totals`, (contexts, S), their sums within each context.
        output_priors: (cells,): pseudo-counts, and `output_prior_totals`, (contexts,), their sums.
    """

    initial: Array
    transitions: Array
    departures: Array
    successors: Array
    successor_totals: Array
    outputs: Array
    output_totals: Array
    output_priors: Array
    output_prior_totals: Array


@inner_kernel
def _count(rows: SamplerRows, counts: SamplerCounts, path: Ints, block: int, change: int) -> None:
    """Add `change`, 1 or -1, to each count in which one `block` of the `path` takes part.

    `rows` and `counts` are as their classes say. A state that is `MISSING` takes part in none.
    """
    first, end = rows.blocks[block, 0], rows.blocks[block, 1]
    for t in range(first, min(end + 1, len(path))):
        state = path[t]
        group = rows.inputs[t]
        if state == MISSING:
            continue
        if t < end:
            if group == RESET:
                counts.initial[state] += change
            for output in range(rows.cells.shape[1]):
                cell = rows.cells[t, output]
                if cell != MISSING:
                    counts.outputs[cell, state] += change
                    counts.output_totals[rows.context_of[cell], state] += change
        left = path[t - 1]
        if group < 0 or left == MISSING:
            continue
        was_unused = counts.transitions[group, left, state] == 0
        counts.transitions[group, left, state] += change
        counts.departures[group, left] += change
        if was_unused or counts.transitions[group, left, state] == 0:
            counts.successors[left, state] += change
            counts.successor_totals[left] += change
            counts.successors[state, left] += change * REVERSE_SUCCESSOR_WEIGHT
            counts.successor_totals[state] += change * REVERSE_SUCCESSOR_WEIGHT


@kernel(allocates=False, reorder_sums=True)
def sweep(
    rows: SamplerRows,
    counts: SamplerCounts,
    path: Ints,
    concentration: float,
    uniforms: Array,
    kept_states: Ints,
    kept_weights: Array,
    n_kept: Ints,
    belief: Array,
) -> float:
    """Draw the states of each block anew, given all the others.

    Args:
        rows: the data.
        counts: those of the path, which are kept up to date.
        path: (N,): the states, which are replaced. Those not drawn yet are `MISSING`.
        concentration: that of the prior of each row of transitions.
        uniforms: (N, 2): random numbers, for thinning and for sampling.
        kept_states, kept_weights: (B + 1, S + 1): workspaces for each row's thinned belief.
        n_kept: (B + 1,): a workspace for their lengths.
        belief: (S,) float32: a workspace.

    Returns:
        The sum, over the blocks, of the log-likelihood of each given the counts of the others.
    """
    n_states = len(belief)
    alpha = np.float32(concentration)
    log_likelihood = 0.0
    for block in range(len(rows.blocks)):
        first, end = rows.blocks[block, 0], rows.blocks[block, 1]
        _count(rows, counts, path, block, -1)
        # A block within an episode starts from the state before it.
        kept_states[0, 0] = path[first - 1]
        kept_weights[0, 0] = 1
        n_kept[0] = 1
        for t in range(first, end):
            slot = t - first
            group = rows.inputs[t]
            if group == RESET:
                for state in range(n_states):
                    belief[state] = counts.initial[state] + INITIAL_CONCENTRATION / n_states
            else:
                for state in range(n_states):
                    belief[state] = 0
                for index in range(n_kept[slot]):
                    left = kept_states[slot, index]
                    own = kept_weights[slot, index] / (counts.departures[group, left] + alpha)
                    shared = own * alpha / counts.successor_totals[left]
                    own_row = counts.transitions[group, left]
                    shared_row = counts.successors[left]
                    for state in range(n_states):
                        belief[state] += own * own_row[state] + shared * shared_row[state]
            mass = np.float32(0)
            for state in range(n_states):
                mass += belief[state]
            likelihood = 1.0
            for output in range(rows.cells.shape[1]):
                cell = rows.cells[t, output]
                if cell == MISSING:
                    continue
                context = rows.context_of[cell]
                seen, prior = counts.outputs[cell], counts.output_priors[cell]
                total, prior_total = (
                    counts.output_totals[context],
                    counts.output_prior_totals[context],
                )
                scale = _ONE / mass
                mass = np.float32(0)
                for state in range(n_states):
                    belief[state] *= scale * (seen[state] + prior) / (total[state] + prior_total)
                    mass += belief[state]
                likelihood *= float(mass)
            log_likelihood += np.log(likelihood)

            # Thin the belief by systematic sampling, in units of the resolution.
            scale = np.float32(1 / BELIEF_RESOLUTION) / mass
            if path[t] != MISSING:
                belief[path[t]] = max(belief[path[t]], _ONE / scale)
            states = kept_states[slot + 1]
            position = np.int64(uniforms[t, 0] * 2**_FRACTION_BITS)
            size = 0
            for state in range(n_states):
                chance = min(belief[state] * scale, _ONE)
                reached = position + np.int64(chance * np.float32(2**_FRACTION_BITS))
                states[size] = state
                size += int((reached >> _FRACTION_BITS) - (position >> _FRACTION_BITS))
                position = reached
            for index in range(size):
                kept_weights[slot + 1, index] = max(belief[states[index]] * scale, _ONE)
            n_kept[slot + 1] = size

        for t in range(end - 1, first - 1, -1):
            slot = t - first + 1
            is_linked = t + 1 < len(path) and rows.inputs[t + 1] >= 0 and path[t + 1] != MISSING
            mass = np.float32(0)
            for index in range(n_kept[slot]):
                weight = kept_weights[slot, index]
                if is_linked:
                    group, left, state = rows.inputs[t + 1], kept_states[slot, index], path[t + 1]
                    shared = alpha * counts.successors[left, state] / counts.successor_totals[left]
                    weight *= counts.transitions[group, left, state] + shared
                    weight /= counts.departures[group, left] + alpha
                mass += weight
                belief[index] = mass
            index = 0
            while index < n_kept[slot] - 1 and belief[index] <= uniforms[t, 1] * mass:
                index += 1
            path[t] = kept_states[slot, index]
        _count(rows, counts, path, block, 1)
    return log_likelihood

"""The loops of the particle filter, over a batch of beliefs."""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..draws import Keys, derive, uniform
from ..dynamics import Dynamics
from ..kernels import kernel, lean_kernel
from ..simulator import SKIPPED, START
from .resampling import SYSTEMATIC, resample_into

RESAMPLING, MOVING, RECOVERING, NEXT_UPDATE = range(4)
"""The children of an update's key."""


@kernel
def select(
    weights: Floats, log_weights: Floats, actions: Ints, keys: Keys, scheme: int, threshold: float
) -> tuple[Ints, Floats]:
    """The ancestor and log weight of each particle, resampled where the effective size is low."""
    batch, count = weights.shape
    ancestors, carried = np.empty((batch, count), np.int64), np.empty((batch, count))
    uniforms, even = np.empty(1 if scheme == SYSTEMATIC else count), -np.log(count)
    for b in range(batch):
        resampled = actions[b] != START and _is_degenerate(weights[b], threshold)
        if resampled:
            key = derive(keys[b], RESAMPLING)
            for i in range(len(uniforms)):
                uniforms[i] = uniform(derive(key, i))
            resample_into(scheme, weights[b], uniforms, ancestors[b])
        else:
            for i in range(count):
                ancestors[b, i] = i
        for i in range(count):
            carried[b, i] = even if resampled or actions[b] == START else log_weights[b, i]
    return ancestors, carried


@lean_kernel
def _is_degenerate(weights: Floats, threshold: float) -> bool:
    squares = 0.0
    for i in range(len(weights)):
        squares += weights[i] * weights[i]
    return threshold >= 1 or squares * threshold * len(weights) > 1


@lean_kernel
def propagate(
    model: Dynamics,
    states: Ints,
    ancestors: Ints,
    log_weights: Floats,
    actions: Ints,
    readings: Ints,
    keys: Keys,
) -> None:
    """Replace each ancestor with the state that it moves to, and add its evidence to its weight."""
    for b in range(len(states)):
        key, action, reading = derive(keys[b], MOVING), actions[b], readings[b]
        before, after, logs = states[b], ancestors[b], log_weights[b]
        for i in range(len(after)):
            if action == START:
                after[i] = model.draw_start(derive(key, i))[0]
            else:
                after[i] = model.draw_next(before[np.uint64(after[i])], action, derive(key, i))
        for i in range(len(after)):
            evidence = 0.0 if reading == SKIPPED else model.weigh(after[i], action, reading)
            logs[i] += -np.inf if model.ends(after[i]) else evidence


@kernel
def subtract_largest(log_weights: Floats) -> tuple[Floats, Bools]:
    """Shift each row's largest log weight to 0. Return the shifts, and the rows that have none."""
    shifts, lost = np.empty(len(log_weights)), np.empty(len(log_weights), np.bool_)
    for b in range(len(log_weights)):
        logs, largest = log_weights[b], -np.inf
        for i in range(len(logs)):
            largest = logs[i] if logs[i] > largest else largest
        shifts[b], lost[b] = largest, largest == -np.inf
        for i in range(0 if lost[b] else len(logs)):
            logs[i] -= largest
    return shifts, lost


@kernel
def normalise(
    weights: Floats, log_weights: Floats, shifts: Floats, so_far: Floats, actions: Ints, keys: Keys
) -> tuple[Floats, Keys]:
    """Scale each row to sum to 1. Return the running log-likelihoods, and the next update's keys."""
    log_likelihoods, next_keys = np.empty(len(weights)), np.empty(len(weights), np.uint64)
    for b in range(len(weights)):
        row, logs, total = weights[b], log_weights[b], 0.0
        for i in range(len(row)):
            total += row[i]
        if not 0 < total < np.inf:
            raise ValueError("The model's log-likelihood is NaN or +inf for some particle.")
        scale, log_total = 1 / total, np.log(total)
        for i in range(len(row)):
            row[i] *= scale
            logs[i] -= log_total
        log_likelihoods[b] = (0.0 if actions[b] == START else so_far[b]) + shifts[b] + log_total
        next_keys[b] = derive(keys[b], NEXT_UPDATE)
    return log_likelihoods, next_keys

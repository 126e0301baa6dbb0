"""The loops of the exact filter. In an episode's arrays, step 0 has the action `START`."""

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..kernels import batch_kernel, inner_kernel, kernel, lean_kernel
from ..markov.table_dynamics import TableDynamics
from ..simulator import SKIPPED, START


@inner_kernel
def _predict(model: TableDynamics, start: Floats, belief: Floats, action: int, out: Floats) -> None:
    moves = model.moves
    for state in range(len(out)):
        out[state] = start[state] if action == START else 0.0
    if action == START:
        return
    for state in range(len(out)):
        weight = belief[state]
        if weight > 0:
            row = state * model.n_actions + action
            for entry in range(np.uint64(moves.starts[row]), np.uint64(moves.starts[row + 1])):
                out[moves.outcomes[entry]] += weight * moves.probabilities[entry]


@inner_kernel
def _evidence(model: TableDynamics, state: int, action: int, reading: int, ended: bool) -> float:
    if model.ends(state) != ended:
        return 0.0
    return 1.0 if reading == SKIPPED else model.likelihood(state, action, reading)


@lean_kernel
def update(
    model: TableDynamics,
    start: Floats,
    belief: Floats,
    action: int,
    reading: int,
    ended: bool,
    out: Floats,
) -> float:
    """Write the posterior, and return the probability of the evidence.

    Where that is zero, try the evidence on a uniform prior; then the prediction without the
    reading; then, as nothing can be believed, any state.
    """
    for attempt in range(4):
        if attempt % 2 == 0:
            _predict(model, start, belief, action, out)
        else:
            for state in range(len(out)):
                out[state] = 1.0
        total = 0.0
        for state in range(len(out)):
            # Skipping a state pays only where its likelihood would need a search.
            if len(model.likelihoods) or out[state] > 0:
                out[state] *= _evidence(model, state, action, reading, ended)
                total += out[state]
        if total > 0:
            for state in range(len(out)):
                out[state] /= total
            return total if attempt == 0 else 0.0
        if attempt == 1:
            reading = SKIPPED
    return 0.0


@batch_kernel
def update_all(
    model: TableDynamics,
    start: Floats,
    beliefs: Floats,
    actions: Ints,
    readings: Ints,
    ended: Bools,
    out: Floats,
    evidence: Floats,
) -> None:
    for i in range(len(out)):
        evidence[i] = update(model, start, beliefs[i], actions[i], readings[i], ended[i], out[i])


@kernel
def predict_all(model: TableDynamics, start: Floats, beliefs: Floats, actions: Ints) -> Floats:
    out = np.empty(beliefs.shape)
    for i in range(len(out)):
        _predict(model, start, beliefs[i], actions[i], out[i])
    return out


@lean_kernel
def are_distributions(beliefs: Floats, tolerance: float) -> bool:
    for i in range(len(beliefs)):
        total, least = 0.0, 0.0
        for state in range(beliefs.shape[1]):
            total += beliefs[i, state]
            least = min(least, beliefs[i, state])
        if least < 0 or not abs(total - 1) <= tolerance:
            return False
    return True


@kernel
def forward(
    model: TableDynamics, start: Floats, actions: Ints, readings: Ints, ended: bool
) -> tuple[Floats, Floats]:
    steps = len(actions)
    filtered, evidence = np.empty((steps, len(start))), np.empty(steps)
    for t in range(steps):
        over = ended and t == steps - 1
        before = filtered[t - 1]
        evidence[t] = update(model, start, before, actions[t], readings[t], over, filtered[t])
    return filtered, evidence


@kernel
def smooth(model: TableDynamics, start: Floats, beliefs: Floats, actions: Ints) -> Floats:
    """Turn filtered beliefs into smoothed ones, in place, from the last step to the first.

    P(s | all) = sum over s' of P(s' | all) * P(s | s', evidence so far). Every factor is a
    probability, so nothing overflows however long the episode is.
    """
    moves, predicted = model.moves, np.empty(len(start))
    for t in range(len(actions) - 2, -1, -1):
        _predict(model, start, beliefs[t], actions[t + 1], predicted)
        for state in range(len(start)):
            row, total = state * model.n_actions + actions[t + 1], 0.0
            for entry in range(moves.starts[row], moves.starts[row + 1]):
                reached = moves.outcomes[entry]
                if predicted[reached] > 0:
                    share = beliefs[t, state] * moves.probabilities[entry] / predicted[reached]
                    total += share * beliefs[t + 1, reached]
            beliefs[t, state] = total
    return beliefs


@kernel
def viterbi(
    model: TableDynamics, start: Floats, actions: Ints, readings: Ints, ended: bool
) -> Ints:
    moves, steps, count = model.moves, len(actions), len(start)
    came_from = np.empty((steps, count), np.int32)
    scores, previous = np.empty(count), np.empty(count)
    for t in range(steps):
        scores, previous = previous, scores
        for state in range(count):
            scores[state] = np.log(start[state]) if t == 0 else -np.inf
        for state in range(count if t else 0):
            row = state * model.n_actions + actions[t]
            for entry in range(moves.starts[row], moves.starts[row + 1]):
                reached = moves.outcomes[entry]
                score = previous[state] + np.log(moves.probabilities[entry])
                if score > scores[reached]:
                    scores[reached], came_from[t, reached] = score, state
        over = ended and t == steps - 1
        for state in range(count):
            scores[state] += np.log(_evidence(model, state, actions[t], readings[t], over))
    path = np.empty(steps, np.int64)
    path[-1] = np.argmax(scores)
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path

"""The textbook's search: add, delete or reverse the arc that helps most, until none does."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from .constraints import Constraints
from .elimination import members
from .scores import Scorer

# Gains below this are round-off: equivalent graphs score the same.
TOLERANCE = 1e-6


def hill_climb(scorer: Scorer, constraints: Constraints, start: Sequence[int]) -> list[int]:
    """Climb from the graph `start`. A graph is each variable's parents, as a bit mask."""
    parents = list(start)
    count = len(parents)
    gains = np.array([_toggle_gains(scorer, constraints, c, parents[c]) for c in range(count)])
    while move := _best_move(gains, parents):
        for child, parent in move:
            parents[child] ^= 1 << parent
            gains[child] = _toggle_gains(scorer, constraints, child, parents[child])
    return parents


def _toggle_gains(scorer: Scorer, constraints: Constraints, child: int, parents: int) -> Floats:
    """What the score gains if each variable joins the child's parents, or leaves them."""
    scores = np.full(len(scorer.sizes), -np.inf)
    if parents.bit_count() < constraints.max_parents:
        candidates = np.fromiter(members(constraints.allowed[child] & ~parents), np.int64)
        scores[candidates] = scorer.extensions(child, parents, candidates)
    for parent in members(parents & ~constraints.required[child]):
        scores[parent] = scorer.family(child, parents ^ 1 << parent)
    # Rounded, so that ties go to the earlier column on any machine.
    return np.round(scores - scorer.family(child, parents), 7)


def _best_move(gains: Floats, parents: list[int]) -> list[tuple[int, int]]:
    """The (child, parent) pairs to toggle in the best move that leaves no cycle, if any helps."""
    best, best_gain = list[tuple[int, int]](), TOLERANCE
    for child in np.argsort(-(tops := gains.max(axis=1)), kind="stable").tolist():
        if tops[child] <= best_gain:
            break
        better = np.flatnonzero(gains[child] > best_gain)
        for parent in better[np.argsort(-gains[child, better], kind="stable")].tolist():
            if parents[child] >> parent & 1 or not ancestors(parents[parent], parents) >> child & 1:
                best, best_gain = [(child, parent)], gains[child, parent]
                break
    reversals = [
        (gains.item(child, parent) + gains.item(parent, child), child, parent)
        for child, own in enumerate(parents)
        for parent in members(own)
    ]
    for _, child, parent in sorted((r for r in reversals if r[0] > best_gain), reverse=True):
        if not ancestors(parents[child] ^ 1 << parent, parents) >> parent & 1:
            return [(child, parent), (parent, child)]
    return best


def ancestors(variables: int, parents: list[int]) -> int:
    """The given variables and all that lead to them."""
    found = waiting = variables
    while waiting:
        last = waiting.bit_length() - 1
        waiting = (waiting ^ 1 << last) | (parents[last] & ~found)
        found |= parents[last]
    return found

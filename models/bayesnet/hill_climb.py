"""The textbook's search: add, delete or reverse the arc that helps most, until none does."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Floats
from .constraints import Constraints
from .graph import ancestors, members
from .scores import Scorer

# Gains below this are round-off: equivalent graphs score the same.
TOLERANCE = 1e-6


def hill_climb(scorer: Scorer, constraints: Constraints, start: Sequence[int]) -> list[int]:
    """Climb from the graph `start`. A graph is each variable's parents, as a bit mask."""
    parents = list(start)
    count = len(parents)
    gains = np.array([_toggle_gains(scorer, constraints, c, parents[c]) for c in range(count)])
    arcs, cyclic = np.zeros((2, count, count), bool)  # All are indexed [child, parent].
    for child, own in enumerate(parents):
        arcs[child, members(own)] = True
    best_gains, best_parents, stale = np.empty(count), [0] * count, set(range(count))
    while True:
        for child in stale:
            moves = np.where(cyclic[child], -np.inf, gains[child])
            # To add an arc whose opposite exists is to reverse that one.
            np.add(moves, gains[:, child], out=moves, where=arcs[:, child])
            best_parents[child] = int(moves.argmax())
            best_gains[child] = moves[best_parents[child]]
        child = int(best_gains.argmax())
        if best_gains[child] <= TOLERANCE:
            return parents
        parent, stale = best_parents[child], {child}
        if ancestors(parents[parent] & ~(1 << child), parents) >> child & 1:
            cyclic[child, parent] = True
            continue
        if arcs[child, parent] or arcs[parent, child]:
            # Only the loss of an arc can make a move that closed a cycle possible again.
            stale.update(np.flatnonzero(cyclic.any(axis=1)).tolist())
            cyclic[:] = False
        for head, tail in [(child, parent), (parent, child)][: 1 + arcs[parent, child]]:
            arcs[head, tail] ^= True
            parents[head] ^= 1 << tail
            gains[head] = _toggle_gains(scorer, constraints, head, parents[head])
            stale.update([head, tail, *members(parents[head])])


def _toggle_gains(scorer: Scorer, constraints: Constraints, child: int, parents: int) -> Floats:
    """What the score gains if each variable joins the child's parents, or leaves them."""
    scores = np.full(len(scorer.sizes), -np.inf)
    if parents.bit_count() < constraints.max_parents:
        candidates = np.array(members(constraints.allowed[child] & ~parents), np.int64)
        scores[candidates] = scorer.extensions(child, parents, candidates)
    for parent in members(parents & ~constraints.required[child]):
        scores[parent] = scorer.family(child, parents ^ 1 << parent)
    # Rounded, so that ties go to the earlier column on any machine.
    scores -= scorer.family(child, parents)
    return scores.round(7)

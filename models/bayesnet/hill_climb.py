"""The textbook's search: add, delete or reverse the arc that helps most, until none does."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Bools, Floats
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
    arcs, cyclic = np.zeros((2, count, count), bool)
    for child, own in enumerate(parents):
        arcs[child, list(members(own))] = True
    while move := _best_move(gains, parents, arcs, cyclic):
        for child, parent in move:
            if arcs[child, parent]:
                cyclic[:] = False  # Only the loss of an arc can make such a move possible again.
            arcs[child, parent] ^= True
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
    scores -= scorer.family(child, parents)
    return scores.round(7)


def _best_move(
    gains: Floats, parents: list[int], arcs: Bools, cyclic: Bools
) -> list[tuple[int, int]]:
    """The (child, parent) pairs to toggle in the best move that leaves no cycle, if any helps.

    The arrays are indexed [child, parent]. `cyclic` remembers the arcs that would close a cycle.
    """
    # To add an arc whose opposite exists is to reverse that one.
    moves = np.where(cyclic, -np.inf, gains)
    np.add(moves, gains.T, out=moves, where=arcs.T)
    while moves.flat[place := int(moves.argmax())] > TOLERANCE:
        child, parent = divmod(place, len(parents))
        if (
            arcs[child, parent]
            or not ancestors(parents[parent] & ~(1 << child), parents) >> child & 1
        ):
            return [(parent, child), (child, parent)] if arcs[parent, child] else [(child, parent)]
        cyclic[child, parent], moves[child, parent] = True, -np.inf
    return []


def ancestors(variables: int, parents: list[int]) -> int:
    """The given variables and all that lead to them."""
    found = waiting = variables
    while waiting:
        last = waiting.bit_length() - 1
        waiting = (waiting ^ 1 << last) | (parents[last] & ~found)
        found |= parents[last]
    return found

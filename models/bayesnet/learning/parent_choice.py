"""Choose one variable's parents from among those that an order makes available to it.

The ordering-based search asks this many times over, with few changes in between. So every ranking
of candidates is kept, and a choice says which variables it depends on.
"""

from functools import cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ..graph import member_array, members
from . import tuning
from .constraints import ArcConstraints
from .scores import Scorer


class ParentChoice(NamedTuple):
    """The parents that one variable has chosen.

    Attributes:
        score: the family's score.
        parents: a bit mask.
        depends_on: the choice stands until a variable in this mask becomes available or
            unavailable.
    """

    score: float
    parents: int
    depends_on: int


class _Additions(NamedTuple):
    """The variables that would improve a family.

    Attributes:
        best: masks of one variable, or of a pair, best first.
        scores: the family's score with each.
        promising: the mask of the candidates that are worth trying after any of them.
    """

    best: list[int]
    scores: list[float]
    promising: int


class ParentChooser:
    """Picks one variable's parents by forward selection, followed by backward elimination.

    The first parent may be any variable. Larger families are slower to count, so each tries only
    the variables that did best one parent ago.

    Args:
        scorer: scores families on the data.
        constraints: the arcs that may and must be used.
        child: the variable.
        always_tried: a mask of candidates that are tried in every family.
        largest_table: a table with more cells than this grows no further.
    """

    def __init__(
        self,
        scorer: Scorer,
        constraints: ArcConstraints,
        child: int,
        always_tried: int,
        largest_table: int,
    ):
        self._scorer = scorer
        self._child = child
        self._largest_table = largest_table
        self._required = constraints.required[child]
        self._max_parents = constraints.max_parents
        self._always_tried = always_tried & constraints.allowed[child]
        # Both caches are keyed by the parents so far.
        self._additions: dict[int, _Additions] = {}
        self._pruned: dict[int, tuple[float, int]] = {}
        unhelpful = self._rank_additions(self._required, constraints.allowed[child])
        first = self._additions[self._required]
        if self._required.bit_count() + 2 <= self._max_parents:
            for score, pair in self._helpful_pairs(unhelpful[: tuning.PAIRED_CANDIDATES]):
                first.best.append(pair)
                first.scores.append(score)
        # Every variable that a choice can depend on.
        self.scope = reduce(or_, first.best, self._required | first.promising)

    def choose(self, available: int) -> ParentChoice:
        """Choose parents among the variables in the mask `available`."""
        parents = depends_on = self._required
        while True:
            best, scores, promising = self._additions[parents]
            for addition in best:
                depends_on |= addition
                if addition & available == addition:
                    break
            else:
                return ParentChoice(
                    *(self._pruned.get(parents) or self._prune(parents)), depends_on
                )
            parents |= addition
            if parents not in self._additions:
                self._scorer.cached_scores.setdefault(
                    (self._child, parents), scores[best.index(addition)]
                )
                self._rank_additions(parents, promising)

    def _rank_additions(self, parents: int, candidates: int) -> list[int]:
        """Note the candidates that would help. Returns the others, best first."""
        cells = self._scorer.cells(self._child, parents)
        if parents.bit_count() >= self._max_parents or cells > self._largest_table:
            self._additions[parents] = _Additions([], [], 0)
            return []
        others = member_array(candidates & ~parents)
        scores = self._scorer.extensions(self._child, parents, others)
        ranks = scores.argsort(kind="stable")[::-1]
        ranked: list[int] = others[ranks].tolist()
        scores = scores[ranks]
        helpful = np.count_nonzero(
            scores > self._scorer.family(self._child, parents) + tuning.SCORE_ROUND_OFF
        )
        best = list(map(_bit, ranked[: helpful + tuning.SPARE_CANDIDATES]))
        promising = sum(best[: tuning.SHORTLISTED_PARENTS]) | self._always_tried
        self._additions[parents] = _Additions(best[:helpful], scores[:helpful].tolist(), promising)
        return ranked[helpful:]

    def _helpful_pairs(self, unhelpful: list[int]) -> list[tuple[float, int]]:
        """The variables that help only two together, as the inputs of XOR do, best first."""
        pairs = []
        to_beat = self._scorer.family(self._child, self._required) + tuning.SCORE_ROUND_OFF
        for position, first in enumerate(unhelpful[:-1]):
            seconds = np.array(unhelpful[position + 1 :])
            scores = self._scorer.extensions(self._child, self._required | 1 << first, seconds)
            if scores[best := scores.argmax()] > to_beat:
                pairs.append((float(scores[best]), 1 << first | 1 << int(seconds[best])))
        return sorted(pairs, reverse=True)

    def _prune(self, parents: int) -> tuple[float, int]:
        """Drop parents one by one while that raises the score. Return the score and the rest."""
        kept = self._scorer.family(self._child, parents), parents
        smaller = [parents ^ 1 << parent for parent in members(parents & ~self._required)]
        best = max(((self._scorer.family(self._child, s), s) for s in smaller), default=kept)
        self._pruned[parents] = self._prune(best[1]) if best[0] > kept[0] else kept
        return self._pruned[parents]


@cache
def _bit(variable: int) -> int:
    """One object for each mask, so that the many lists of them stay in the processor's cache."""
    return 1 << variable

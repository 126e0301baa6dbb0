"""The default search, over orders of the variables.

Given an order, each variable takes its best parents from among those before it, so no cycle can
arise. A move takes one variable out and puts it back at its best place. That can turn many arcs at
once, and so escapes the traps in which arc-by-arc search sticks. When no move helps, part of the
order is shaken and the search goes on, keeping the result if it is no worse.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .constraints import Constraints
from .elimination import members
from .hill_climb import TOLERANCE, hill_climb
from .scores import Scorer

_SHORTLIST = 32
_SPARE = 4
_MOST_PAIRED = 24
_SMALL_TABLE = 64
_LARGEST_PATCH = 10


class Choice(NamedTuple):
    """A variable's parents. It stands until a variable in `depends_on` becomes (un)available."""

    score: float
    parents: int
    depends_on: int


class ParentChooser:
    """Picks one variable's parents: adds the best while any helps, then drops those that hurt.

    The first parent may be any variable. Larger families are slower to count, so each tries only
    the variables that did best one parent ago, and the `regulars`. A table with more than
    `largest` cells grows no further.
    """

    def __init__(
        self, scorer: Scorer, constraints: Constraints, child: int, regulars: int, largest: int
    ):
        self._scorer, self._child, self._largest = scorer, child, largest
        self._required, self._most = constraints.required[child], constraints.max_parents
        self._regulars = regulars & constraints.allowed[child]
        self._additions: dict[int, list[int]] = {}
        self._promising = {-1: constraints.allowed[child]}
        self._pruned: dict[int, tuple[float, int]] = {}

    def choose(self, available: int) -> Choice:
        parents, previous, depends_on = self._required, -1, 0
        while True:
            if parents not in self._additions:
                self._rank_additions(parents, self._promising[previous] & ~parents)
            for addition in self._additions[parents]:
                depends_on |= addition
                if addition & available == addition:
                    parents, previous = parents | addition, parents
                    break
            else:
                return Choice(*(self._pruned.get(parents) or self._prune(parents)), depends_on)

    def _rank_additions(self, parents: int, candidates: int) -> None:
        """List the parents that would help, best first, and those worth trying after them."""
        full = (
            parents.bit_count() >= self._most
            or self._scorer.cells(self._child, parents) > self._largest
        )
        others = list(members(0 if full else candidates))
        scores = self._scorer.extensions(self._child, parents, np.array(others, np.int64)).tolist()
        ranked = [1 << other for _, other in sorted(zip(scores, others, strict=True), reverse=True)]
        to_beat = self._scorer.family(self._child, parents) + TOLERANCE
        helpful = sum(score > to_beat for score in scores)
        self._additions[parents] = ranked[:helpful]
        if parents == self._required and parents.bit_count() + 2 <= self._most:
            self._additions[parents] += self._helpful_pairs(ranked[helpful:], to_beat)
        self._promising[parents] = sum(ranked[: min(helpful + _SPARE, _SHORTLIST)]) | self._regulars

    def _helpful_pairs(self, useless: list[int], to_beat: float) -> list[int]:
        """The variables that help only two together, as the inputs of XOR do."""
        others = np.array([bit.bit_length() - 1 for bit in useless[:_MOST_PAIRED]], np.int64)
        pairs = []
        for place, first in enumerate(useless[: len(others) - 1]):
            seconds = others[place + 1 :]
            scores = self._scorer.extensions(self._child, self._required | first, seconds)
            if scores[best := scores.argmax()] > to_beat:
                pairs.append((scores[best], first | 1 << int(seconds[best])))
        return [pair for _, pair in sorted(pairs, reverse=True)]

    def _prune(self, parents: int) -> tuple[float, int]:
        kept = self._scorer.family(self._child, parents), parents
        smaller = [parents ^ 1 << parent for parent in members(parents & ~self._required)]
        best = max(((self._scorer.family(self._child, s), s) for s in smaller), default=kept)
        self._pruned[parents] = self._prune(best[1]) if best[0] > kept[0] else kept
        return self._pruned[parents]


class _Ordering:
    """An order, and the parents that each variable chooses under it."""

    def __init__(self, choosers: list[ParentChooser], required: list[int], order: list[int]):
        self._choosers, self._required, self.order = choosers, required, order
        self.choices, before = {}, 0
        for variable in order:
            self.choices[variable] = choosers[variable].choose(before)
            before |= 1 << variable

    @property
    def score(self) -> float:
        return sum(choice.score for choice in self.choices.values())

    @property
    def parents(self) -> list[int]:
        return [self.choices[variable].parents for variable in range(len(self.order))]

    def settle(self, unsettled: int, generator: np.random.Generator) -> None:
        """Move the given variables, and any whose families a move changes, until none gains."""
        while unsettled:
            waiting = list(members(unsettled))
            generator.shuffle(waiting)
            for variable in waiting:
                unsettled = (unsettled | self._move(variable)) & ~(1 << variable)

    def _move(self, variable: int) -> int:
        """Put a variable in its best place. Returns the members of the families that changed."""
        home = self.order.index(variable)
        best_gain, best_place, best_changes = TOLERANCE, home, {}
        prefix = sum(1 << other for other in self.order[:home])
        bit, chooser, required = 1 << variable, self._choosers[variable], self._required
        for places in (range(home - 1, -1, -1), range(home + 1, len(self.order))):
            before, own, gain, changes = prefix, self.choices[variable], 0.0, {}
            for place in places:
                other = self.order[place]
                if required[variable] >> other & 1 or required[other] & bit:
                    break
                before ^= 1 << other
                theirs = self.choices[other]
                if theirs.depends_on & bit:
                    available = before | bit if place < home else before ^ 1 << other
                    changes[other] = self._choosers[other].choose(available)
                    gain += changes[other].score - theirs.score
                if own.depends_on >> other & 1:
                    gain -= own.score
                    own = changes[variable] = chooser.choose(before)
                    gain += own.score
                if gain > best_gain:
                    best_gain, best_place, best_changes = gain + TOLERANCE, place, dict(changes)
        self.order.insert(best_place, self.order.pop(home))
        touched = 0
        for other, choice in best_changes.items():
            if choice.parents != self.choices[other].parents:
                touched |= choice.parents | self.choices[other].parents | 1 << other
        self.choices |= best_changes
        return touched


def search_orders(
    scorer: Scorer,
    constraints: Constraints,
    start: Sequence[int],
    generator: np.random.Generator,
    patience: int,
) -> list[int]:
    """Improve on the graph `start`, until `patience` shakes in a row have gained nothing."""
    graph = hill_climb(scorer, constraints, start)
    # Poor orders call for huge families, which take most of the time and are never kept.
    largest = max(_SMALL_TABLE, *(scorer.cells(child, own) for child, own in enumerate(graph)))
    choosers = [
        ParentChooser(scorer, constraints, child, markov_blanket(graph, child), largest)
        for child in range(len(graph))
    ]
    order = _parents_first(generator.permutation(len(graph)).tolist(), graph)
    best = _Ordering(choosers, constraints.required, order)
    best.settle((1 << len(graph)) - 1, generator)
    failures = 0
    while failures < patience:
        parents = best.parents
        order, unsettled = _shake(parents, generator)
        trial = _Ordering(
            choosers, constraints.required, _parents_first(order, constraints.required)
        )
        for child, (old, new) in enumerate(zip(parents, trial.parents, strict=True)):
            unsettled |= old | new | 1 << child if old != new else 0
        trial.settle(unsettled, generator)
        failures = 0 if trial.score > best.score + TOLERANCE else failures + 1
        best = trial if trial.score > best.score - TOLERANCE else best
    polished = hill_climb(scorer, constraints, best.parents)
    return polished if scorer.graph(polished) > scorer.graph(graph) + TOLERANCE else graph


def markov_blanket(graph: Sequence[int], variable: int) -> int:
    """A variable, its parents, its children and their other parents."""
    blanket = 0
    for child, parents in enumerate(graph):
        if (family := parents | 1 << child) >> variable & 1:
            blanket |= family
    return blanket


def _shake(parents: list[int], generator: np.random.Generator) -> tuple[list[int], int]:
    """An order that suits the graph but for one connected patch, which is also returned."""
    neighbours = list(parents)
    for child, own in enumerate(parents):
        for parent in members(own):
            neighbours[parent] |= 1 << child
    patch, frontier = 0, (1 << len(parents)) - 1
    for _ in range(generator.integers(3, _LARGEST_PATCH + 1)):
        if options := list(members(frontier)):
            variable = options[generator.integers(len(options))]
            frontier = (frontier if patch else 0) | neighbours[variable]
            patch |= 1 << variable
            frontier &= ~patch
    order = np.array(_parents_first(generator.permutation(len(parents)).tolist(), parents))
    places = np.flatnonzero([patch >> variable & 1 for variable in order.tolist()])
    order[places] = order[
        places[::-1] if generator.random() < 0.5 else generator.permutation(places)
    ]
    return order.tolist(), patch


def _parents_first(order: list[int], parents: Sequence[int]) -> list[int]:
    """The same order, but with each variable's parents pulled ahead of it."""
    result, placed, stack = [], 0, order[::-1]
    while stack:
        if waiting := parents[stack[-1]] & ~placed:
            stack.append(waiting.bit_length() - 1)
        elif not placed >> (variable := stack.pop()) & 1:
            result.append(variable)
            placed |= 1 << variable
    return result

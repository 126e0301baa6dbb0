"""Ordering-based structure search (Teyssier and Koller), inside an iterated local search.

Given an order of the variables, each takes its best parents from among those before it, so no cycle
can arise. One change to the order can turn many arcs at once, and so escapes the local optima in
which hill climbing over arcs sticks.

Ours differs from the original in three ways. A move inserts a variable at its best place, where the
original swaps two neighbours. Parents are chosen greedily and on demand, with no table of all
parent sets. And when no move helps, a connected part of the order is perturbed and the search goes
on, keeping the result if it is no worse.
"""

import copy
from collections.abc import Sequence

import numpy as np

from ..graph import markov_blanket, member_array, members
from . import tuning
from .constraints import ArcConstraints
from .hill_climb import hill_climb
from .parent_choice import ParentChooser
from .scores import Scorer


class _Ordering:
    """An order, and the parents that each variable chooses under it."""

    def __init__(self, choosers: list[ParentChooser], required: list[int], order: list[int]):
        self._choosers = choosers
        self._required = required
        self.order = order
        # Two variables pass each other to no effect unless one is in the other's scope.
        self._interacting = [
            {variable, *members(own.scope)} for variable, own in enumerate(choosers)
        ]
        for variable, chooser in enumerate(choosers):
            for other in members(chooser.scope):
                self._interacting[other].add(variable)
        self._predecessors_of = _predecessors(order)
        self.choices = {
            variable: choosers[variable].choose(self._predecessors_of[variable])
            for variable in order
        }

    def rearranged(self, order: list[int]) -> "_Ordering":
        """A copy with another order, in which only the variables affected choose again."""
        other = copy.copy(self)
        other.order = order
        other._predecessors_of = _predecessors(order)
        other.choices = dict(self.choices)
        for variable, before in other._predecessors_of.items():
            if self.choices[variable].depends_on & (before ^ self._predecessors_of[variable]):
                other.choices[variable] = self._choosers[variable].choose(before)
        return other

    @property
    def score(self) -> float:
        """The score of the graph."""
        return sum([choice.score for choice in self.choices.values()])

    @property
    def parents(self) -> list[int]:
        """The graph."""
        return [self.choices[variable].parents for variable in range(len(self.order))]

    def optimise(self, to_move: int, generator: np.random.Generator) -> None:
        """Move the variables in `to_move`, and any whose families a move changes, until none gains.

        The generator shuffles their turns.
        """
        while to_move:
            waiting = members(to_move)
            generator.shuffle(waiting)
            for variable in waiting:
                to_move = (to_move | self._move(variable)) & ~(1 << variable)

    def _move(self, variable: int) -> int:
        """Put a variable in its best place. Returns the members of the families that changed."""
        bit = 1 << variable
        choices = self.choices
        required = self._required
        interacting = sorted(self._interacting[variable], key=self._predecessors_of.__getitem__)
        middle = interacting.index(variable)
        best_gain = tuning.SCORE_ROUND_OFF
        last_passed = variable
        best_changes = {}
        # Slide towards the front of the order, and then towards its end.
        for passed in (interacting[:middle][::-1], interacting[middle + 1 :]):
            own = choices[variable]
            gain = 0.0
            changes = {}
            for other in passed:
                if (theirs := choices[other]).depends_on & bit:
                    if required[other] & bit:
                        break
                    changes[other] = self._choosers[other].choose(
                        self._predecessors_of[other] ^ bit
                    )
                    gain += changes[other].score - theirs.score
                if own.depends_on >> other & 1:
                    if required[variable] >> other & 1:
                        break
                    before = self._predecessors_of[other]
                    # Moving later, it gains `other` as a possible parent. Moving earlier, it loses
                    # it.
                    available = (before ^ bit | 1 << other) if before & bit else before
                    gain -= own.score
                    own = changes[variable] = self._choosers[variable].choose(available)
                    gain += own.score
                if gain > best_gain:
                    best_gain = gain + tuning.SCORE_ROUND_OFF
                    last_passed = other
                    best_changes = dict(changes)
                elif gain < best_gain - tuning.HOPELESS_LOSS:
                    break
        if not best_changes:
            return 0
        old_position = self.order.index(variable)
        position = self.order.index(last_passed)
        first, last = sorted((old_position, position))
        before = self._predecessors_of[self.order[first]]
        self.order.insert(position, self.order.pop(old_position))
        self._predecessors_of |= _predecessors(self.order[first : last + 1], before)
        touched = 0
        for other, choice in best_changes.items():
            if choice.parents != self.choices[other].parents:
                touched |= choice.parents | self.choices[other].parents | 1 << other
        self.choices |= best_changes
        return touched


def search_orders(
    scorer: Scorer,
    constraints: ArcConstraints,
    start: Sequence[int],
    generator: np.random.Generator,
    patience: int,
) -> list[int]:
    """Search for a graph: hill climbing, then the search over orders, then hill climbing again.

    Args:
        scorer: scores families on the data.
        constraints: the arcs that may and must be used.
        start: the first graph.
        generator: the source of the perturbations.
        patience: stop after this many perturbations in a row have gained nothing.

    Returns:
        The best graph found.
    """
    graph = hill_climb(scorer, constraints, start)
    # Poor orders call for huge families, which take most of the time and are never kept.
    largest_table = max(
        tuning.ALWAYS_GROWN_CELLS, *(scorer.cells(child, own) for child, own in enumerate(graph))
    )
    choosers = [
        ParentChooser(scorer, constraints, child, markov_blanket(child, graph), largest_table)
        for child in range(len(graph))
    ]
    order = _parents_first(generator.permutation(len(graph)).tolist(), graph)
    best = _Ordering(choosers, constraints.required, order)
    best.optimise((1 << len(graph)) - 1, generator)
    failures = 0
    while failures < patience:
        parents = best.parents
        order, to_move = _perturb(parents, generator)
        trial = best.rearranged(_parents_first(order, constraints.required))
        for child, (old, new) in enumerate(zip(parents, trial.parents, strict=True)):
            if old != new:
                to_move |= old | new | 1 << child
        trial.optimise(to_move, generator)
        gain = trial.score - best.score
        failures = 0 if gain > tuning.SCORE_ROUND_OFF else failures + 1
        best = trial if gain > -tuning.SCORE_ROUND_OFF else best
    polished = hill_climb(scorer, constraints, best.parents)
    return (
        polished if scorer.graph(polished) > scorer.graph(graph) + tuning.SCORE_ROUND_OFF else graph
    )


def _predecessors(order: list[int], before: int = 0) -> dict[int, int]:
    """For each variable, those before it. As numbers, these masks rise along the order."""
    masks = {}
    for variable in order:
        masks[variable] = before
        before = before | 1 << variable
    return masks


def _perturb(parents: list[int], generator: np.random.Generator) -> tuple[list[int], int]:
    """Draw an order that suits the graph, and then reverse or shuffle one connected region in it.

    Returns:
        The order, and the region as a bit mask.
    """
    region = 0
    frontier = (1 << len(parents)) - 1
    least, most = tuning.PERTURBED_VARIABLES
    for _ in range(generator.integers(least, most + 1)):
        if len(options := member_array(frontier)):
            variable = int(options[generator.integers(len(options))])
            bit = 1 << variable
            children = sum([1 << child for child, own in enumerate(parents) if own & bit])
            frontier = ((frontier if region else 0) | parents[variable] | children) & ~(
                region | bit
            )
            region |= bit
    order = np.array(_parents_first(generator.permutation(len(parents)).tolist(), parents))
    positions = np.sort(order.argsort()[members(region)])
    reordered = positions[::-1] if generator.random() < 0.5 else generator.permutation(positions)
    order[positions] = order[reordered]
    return order.tolist(), region


def _parents_first(order: list[int], parents: Sequence[int]) -> list[int]:
    """The same order, but with each variable's parents pulled ahead of it."""
    if not any(parents):
        return order
    result = []
    unplaced = (1 << len(order)) - 1
    stack = order[::-1]
    while stack:
        if waiting := parents[stack[-1]] & unplaced:
            stack.append(waiting.bit_length() - 1)
        elif unplaced & (bit := 1 << (variable := stack.pop())):
            result.append(variable)
            unplaced ^= bit
    return result

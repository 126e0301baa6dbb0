"""The structure search: which functions of the history the rewards and readings depend on.

Each signal that the network predicts has its own tree, and the score is a sum over the trees, so
they are searched one by one. A search alternates three moves until the score stops rising: screen
the candidates on the rows that the tree leaves unexplained, grow a new tree that may also test the
best of them, and drop the variables that no longer pay. The reward and the ending come first, and
then the sensors that they depend on. If there are many sensors, the rest get a tree over the
variables already found.

U-Tree (McCallum, "Learning to use selective attention and short-term memory in sequential tasks")
also grows a tree over the history, and splits where the distinction helps to predict utility. Here
the tests also include counts and stored values, and the score is the probability of the data, so
that the result is a model and can be compared with other models.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...memory.dynamics import OUTCOME_TREES
from ...memory.variables import (
    CLOCK,
    CONSIDERED,
    ENDED,
    NONE,
    OUTCOME,
    SIGN,
    Feature,
    Operation,
    Variable,
    signal,
)
from .candidates import Candidates, propose
from .growing import Combination, FittedTree, Target
from .hidden_variables import hidden_variables
from .history import History
from .latches import entry_cost, learn_latch
from .screening import screen

# These are round numbers, checked on small memory tasks but not tuned.
_KIND_COST = 3.0
"""The part of a memory variable's code length, in nats, that names its kind."""
_CHOICE_COST = 2.0
"""The part for each unit of its `complexity`."""
_PARAMETER_COST = 4.0
"""The part for each parameter of a hidden variable. BIC charges this much at 3,000 rows."""
_OUTCOME_PASSES = 4
"""The most times that candidates are screened for a tree of the reward or the ending."""
_SENSOR_PASSES = 2
"""The same for a sensor's tree."""
_MIN_SHARE = 0.01
"""A variable is kept only if it explains this share of what its tree leaves unexplained, ..."""
_SURE_GAIN = 60.0
"""... or, in a tree for the reward or the ending, at least this many nats."""
_MAX_SEARCHED_SENSORS = 6
"""One search looks for new variables for at most this many sensors."""
_MAX_LATCHED_SENSORS = 2
"""Latches are sought on this many sensors, those with the most values."""


class Structure(NamedTuple):
    """What one tree tests. The next search starts from it."""

    features: Sequence[Feature] = ()
    combinations: Sequence[Combination] = ()


def variable_cost(variable: Variable, sizes: Sequence[int]) -> float:
    """The code length of a memory `variable` in nats, given the `sizes` of the signals."""
    if variable.chain:
        return _KIND_COST + _PARAMETER_COST * variable.chain.n_parameters
    if variable.operation == Operation.LATCH:
        return _KIND_COST + len(variable.codes) * entry_cost(sizes[variable.trigger])
    return _KIND_COST + _CHOICE_COST * variable.complexity


class MemorySearch:
    """One search over a history.

    Args:
        history: the episodes.
        rng: draws the samples of rows and of candidates.
    """

    def __init__(self, history: History, rng: Generator) -> None:
        self._history = history
        self._layout = history.layout
        self._rng = rng
        self._found: list[Variable] = []

    def run(self, start: Sequence[Structure], explores: bool) -> list[FittedTree]:
        """Find a tree for the ending, the reward's sign, its class, and each sensor.

        Args:
            start: the structures of an earlier search, in that order; or none.
            explores: whether to look for new variables. If not, the trees are only grown again.

        Returns:
            The trees, in that order, grown on the whole history.
        """
        layout = self._layout
        numbers = [ENDED, SIGN, OUTCOME, *layout.next_readings]
        structures = dict(zip(numbers, start or [Structure()] * len(numbers), strict=True))
        trees: dict[int, FittedTree] = {}
        # A variable that one tree found last time may serve another.
        tested = (each for own in start for feature in own.features for each in feature)
        shared = [((each,),) for each in dict.fromkeys(tested) if each.is_memory]
        urgent = [SIGN, ENDED, OUTCOME]
        others = self._rng.permutation(layout.next_readings).tolist()
        while len(trees) < len(numbers):
            number = next(each for each in (*urgent, *others) if each not in trees)
            target = _target(self._history, number)
            structure = structures[number]
            if explores and len(trees) < OUTCOME_TREES + _MAX_SEARCHED_SENSORS:
                structure = self._improved(target, structure, shared)
            trees[number] = tree = self._grown(target, structure)
            self._found += [each for each in tree.memories if each not in self._found]
            if number in urgent:
                urgent += self._sensors_behind(tree)
        return [trees[number] for number in numbers]

    @cached_property
    def _hidden(self) -> list[Variable]:
        # Spawning leaves the other draws as they would be without this search.
        return hidden_variables(self._history, self._rng.spawn(1)[0])

    @cached_property
    def _candidates(self) -> Candidates:
        return propose(self._history, self._hidden, self._rng)

    def _sensors_behind(self, tree: FittedTree) -> list[int]:
        """The next readings of the sensors from which a tree's features are computed."""
        layout = self._layout
        tested = (each for feature in tree.features for each in feature)
        sensors = (sensor for each in tested for sensor in layout.sensors_behind(each))
        return [layout.next_readings[sensor] for sensor in dict.fromkeys(sensors)]

    def _grown(
        self, target: Target, structure: Structure, without: Sequence[Variable] = ()
    ) -> FittedTree:
        """A tree that may test the plain signals, the variables found so far, and a structure."""
        layout = self._layout
        plain = [*layout.actions, *layout.readings]
        changes: list[Feature] = []
        if target.number in layout.next_readings:
            drawn = range(layout.next_readings.start, target.number)
            plain += [SIGN, OUTCOME, *drawn]
            # Sensors often change together or in turn, as the coordinates of one move do.
            changes = [
                tuple(map(signal, pair)) for pair in zip(drawn, layout.readings, strict=False)
            ]
        variables = [*map(signal, plain), signal(CLOCK), *self._found]
        features = [*((each,) for each in variables), *changes, *structure.features]
        pairs = [((signal(each),), (signal(CONSIDERED),)) for each in layout.readings]
        return FittedTree(
            target,
            [feature for feature in features if not set(feature).intersection(without)],
            [*structure.combinations, *pairs],
        )

    def _net_score(self, tree: FittedTree) -> float:
        """A tree's score, less the price of the variables that no earlier tree has paid for."""
        share = -_MIN_SHARE * tree.score
        if tree.target.number not in self._layout.next_readings:
            share = min(share, _SURE_GAIN)
        new = [each for each in tree.memories if each not in self._found]
        return tree.score - sum(variable_cost(each, self._layout.sizes) + share for each in new)

    def _improved(
        self, target: Target, structure: Structure, shared: Sequence[Combination]
    ) -> Structure:
        """The best structure that the search reaches from this one, with `shared` on offer."""
        best = self._grown(target, structure)
        is_sensor = target.number in self._layout.next_readings
        # The first pass starts afresh, so that it can replace variables that were a poor choice.
        is_warm = any(each not in self._found for each in best.memories)
        base = self._grown(target, Structure()) if is_warm else best
        for attempt in range(_SENSOR_PASSES if is_sensor else _OUTCOME_PASSES):
            proposals = screen(target, base.leaves, self._candidates, False, self._rng)
            if not proposals and not is_sensor:
                proposals = screen(target, base.leaves, self._candidates, True, self._rng)
            if attempt == 0:
                proposals += [*self._latches(base), *shared, *(((each,),) for each in self._hidden)]
            tree = self._pruned(self._grown(target, _extended(best, proposals)))
            if self._net_score(tree) > self._net_score(best):
                best = tree
            elif base is best:
                break
            base = best
        return _extended(best, [])

    def _latches(self, tree: FittedTree) -> list[Combination]:
        """Latches on the sensors that have the most values, with and without the action.

        A latch reads its sensor one step late. The tree sees the current reading anyway, and so one
        reading can both use what the latch holds and clear it.
        """
        layout = self._layout
        proposals: list[Combination] = []
        widest = np.argsort(-np.array(layout.sensor_sizes), kind="stable")[:_MAX_LATCHED_SENSORS]
        for sensor in (each for each in widest.tolist() if layout.sensor_sizes[each] > 2):
            for context in ([layout.readings[sensor]], [layout.readings[sensor], CONSIDERED]):
                trigger = layout.last_readings[sensor]
                if latch := learn_latch(tree.target, tree.leaves, context, trigger, self._rng):
                    proposals.append(((latch,), *((signal(each),) for each in context)))
        return proposals

    def _pruned(self, tree: FittedTree) -> FittedTree:
        """Backward elimination: drop each variable without which the net score is no lower."""
        dropped: list[Variable] = []
        for variable in reversed(tree.memories):
            if variable in tree.memories and variable not in self._found:
                smaller = self._grown(tree.target, _extended(tree, []), [*dropped, variable])
                if self._net_score(smaller) >= self._net_score(tree):
                    tree = smaller
                    dropped.append(variable)
        return tree


def _target(history: History, number: int) -> Target:
    """What is shown as an episode ends can inform no decision, so it is not predicted.

    Nor is the blank that follows the last action of a log which omits its last observations.
    """
    rows = history.steps
    if number in history.layout.next_readings:
        rows = rows[history.signals[rows, ENDED] == 0]
        is_blank = (history.signals[rows][:, history.layout.next_readings] == NONE).all(axis=1)
        rows = rows[~(is_blank & history.is_last_step[rows])]
    return Target(history, number, rows)


def _extended(tree: FittedTree, proposals: Sequence[Combination]) -> Structure:
    """A tree's structure, with the features and combinations of some proposals added."""
    features = [*tree.features, *(feature for proposal in proposals for feature in proposal)]
    together = list(tree.combinations)
    for place, proposal in enumerate(proposals):
        together += [each for size in (2, 3) for each in combinations(proposal, size)]
        if place == 0 and len(proposal) < 3:  # It may matter at one step of the episode only.
            together.append((*proposal, (signal(CLOCK),)))
    return Structure(features, together)

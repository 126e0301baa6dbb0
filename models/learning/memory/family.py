"""The family of memory networks, behind the interface of all families.

Its warm start is the list of features that each tree tests. Looking for new variables costs far
more than growing the trees again, so it is done only when the data or the effort has doubled.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from ...memory.description import NetworkNames
from ...memory.dynamics import OUTCOME_TREES
from ...memory.network import MemoryNetwork
from ...memory.trees import pack
from ...memory.variables import CLOCK, CONSIDERED, MAX_VALUES, Feature, Layout, Variable, signal
from ...numerics.codes import MISSING
from ..dirichlet import log_marginal_of_pairs
from ..family import ExportedModel, ModelFamily, TrainingData, WarmStart
from ..hmm.family import HMMFamily
from ..observed.family import ObservedFamily
from ..penalties import untried_action_penalties
from .growing import FittedTree, Target
from .history import History
from .search import MemorySearch, Structure, variable_cost

# These are round numbers, and were not tuned.
_GROWTH_BETWEEN_SEARCHES = 2
"""New variables are sought once the rows or the effort have grown by this factor."""
_SCORE_PENALTY = 30.0
"""These nats are taken off the score, so that a tie goes to a model with numbered states, which
every planner and file format takes. It is twice the margin by which a simpler family wins."""
_SETTLED_SHARE = 0.05
"""The choice of family is settled if the registers leave under this share of the code length that
the rewards and endings have without them. A hidden state could then add little of use."""
_SURE_READING = 0.05
"""The readings that the actions steer must take under this many nats a step to describe."""
_MIN_SETTLING_GAIN = 200.0
"""They must also have saved this many nats, so that a few lucky episodes settle nothing."""


class MemoryFamily(ModelFamily):
    """A dynamic Bayes net over the readings and some functions of their history.

    Args:
        data: the episodes, and what is known of the model.
        trees: the network's trees, in the order that `OUTCOME_TREES` describes.
        progress: the entries of the warm start that say when to search next.
    """

    name = "memory"
    description = "The state is a function of the history"

    def __init__(self, data: TrainingData, trees: list[FittedTree], progress: WarmStart) -> None:
        self._data = data
        self._trees = trees
        self._progress = progress
        self._history = trees[0].target.history
        self._memories = list(dict.fromkeys(each for tree in trees for each in tree.memories))
        self.is_conclusive = self._settles_the_choice()

    @classmethod
    def fit(
        cls, data: TrainingData, warm_start: WarmStart | None, effort: float, rng: Generator
    ) -> Self | None:
        coded = data.coded
        # A user who describes or logs the states has asked for another family.
        if data.problem.constraints.states or data.n_logged_states:
            return None
        if data.problem.needs_numbered_states:
            return None
        if max(coded.sizes) > MAX_VALUES or not (coded.readings[coded.episodes.steps] >= 0).any():
            return None
        n_outcomes = coded.n_reward_classes + coded.n_endings
        parts = tuple(each.size or 1 for each in data.problem.action_components)
        layout = Layout(coded.sizes, parts or (coded.n_actions,), n_outcomes)
        history = History.of(layout, coded.episodes, coded.outcomes)

        start: list[Structure] = []
        searched_rows = coded.n_rows
        if warm_start and warm_start["sensors"] == [each.column for each in data.sensors]:
            start = [_structure_of(each, layout) for each in warm_start["structures"]]
            growth = max(coded.n_rows / warm_start["rows"], effort / warm_start["effort"])
            if growth < _GROWTH_BETWEEN_SEARCHES:
                searched_rows = warm_start["rows"]
        trees = MemorySearch(history, rng).run(start, explores=searched_rows == coded.n_rows)

        resets = history.resets()
        for sensor, number in enumerate(layout.next_readings):
            earlier = [(signal(each),) for each in layout.next_readings[:sensor]]
            trees.append(
                FittedTree(Target(resets, number, np.arange(len(resets.signals))), earlier)
            )
        return cls(data, trees, {"rows": searched_rows, "effort": effort})

    def score(self, threshold: float = -np.inf) -> float:
        return self._score - _SCORE_PENALTY

    def export(self) -> ExportedModel:
        problem = self._data.problem
        coded = self._data.coded
        sensors = self._data.sensors
        variables, forest = pack([tree.nodes() for tree in self._trees])
        rewards = np.hstack([coded.reward_values, coded.ending_values])
        names = NetworkNames(
            [each.name for each in sensors], [each.labels for each in sensors], problem.action_names
        )
        longest = int(self._history.signals[:, CLOCK].max())
        layout = self._history.layout
        model = MemoryNetwork(layout, variables, forest, rewards, names, longest, problem.discount)
        penalties = untried_action_penalties(coded.episodes, coded.n_actions)
        return ExportedModel(model, sensors, penalties)

    def warm_start(self) -> WarmStart:
        searched = self._trees[: OUTCOME_TREES + len(self._data.sensors)]
        return {
            **self._progress,
            "sensors": [each.column for each in self._data.sensors],
            "structures": [Structure(tree.features, tree.combinations) for tree in searched],
        }

    def reduces_to(self) -> str | None:
        """A network that remembers nothing says that the observation is the state.

        One that has a hidden variable and nothing else is a hidden Markov model.
        """
        if len(self._memories) == 1 and self._memories[0].chain:
            return HMMFamily.name
        return None if self._memories else ObservedFamily.name

    @cached_property
    def _score(self) -> float:
        sizes = self._history.layout.sizes
        cost = sum(variable_cost(each, sizes) for each in self._memories)
        return sum(self._log_marginal(tree) - tree.structure_cost for tree in self._trees) - cost

    def _log_marginal(self, tree: FittedTree) -> float:
        """The score of a tree's leaves, under the other families' prior and on their readings."""
        coded = self._data.coded
        target = tree.target
        counted = np.ones(len(target.rows), bool)
        if target.number in self._history.layout.next_readings:
            is_reset = target.history is not self._history
            rows = coded.episodes.firsts[target.rows] if is_reset else target.rows + 1
            sensor = self._history.layout.next_readings.index(target.number)
            counted = coded.readings[rows, sensor] != MISSING
        classes = target.classes[counted].astype(np.int64)
        if not len(classes) or classes[0] == classes[-1]:
            return 0.0
        return log_marginal_of_pairs(tree.leaves[counted], classes)

    def _settles_the_choice(self) -> bool:
        """Whether a hidden state could add little that a plan can use.

        That is so if registers have turned the rewards and endings from uncertain to nearly sure,
        and the readings that the actions steer are nearly sure too. It is also so if they depend on
        the step count and on no register, and if registers hardly help to predict the readings
        either. It is never so if they depend on a hidden variable.
        """
        trees = self._trees[:OUTCOME_TREES]
        tested = {each for tree in trees for each in tree.memories}
        if not tested or any(each.chain for each in tested):
            return False
        left = sum(map(self._log_marginal, trees))
        if tested != {signal(CLOCK)}:
            if not self._steered_readings_are_sure():
                return False
            without = self._score_without_registers(trees)
            return left > _SETTLED_SHARE * without and left - without > _MIN_SETTLING_GAIN
        if left - self._score_without_registers(trees, timed=False) < _MIN_SETTLING_GAIN:
            return False
        sensors = [tree for tree in self._trees[OUTCOME_TREES:] if tree.memories]
        left = sum(map(self._log_marginal, sensors))
        return left <= (1 - _SETTLED_SHARE) * self._score_without_registers(sensors)

    def _steered_readings_are_sure(self) -> bool:
        """Where they are not, a hidden state may show the way to the readings that pay."""
        action = signal(CONSIDERED)
        sensors = self._trees[OUTCOME_TREES:]
        steered = [tree for tree in sensors if any(action in each for each in tree.features)]
        return -sum(map(self._log_marginal, steered)) < _SURE_READING * len(self._history.steps)

    def _score_without_registers(self, trees: list[FittedTree], timed: bool = True) -> float:
        """The score of `trees` when grown again on plain signals, with the clock if `timed`."""
        layout = self._history.layout
        numbers = [*layout.actions, *layout.readings, *[CLOCK] * timed]
        total = 0.0
        for tree in trees:
            own = [each for each in tree.features if not any(part.is_memory for part in each)]
            features = [*own, *((signal(each),) for each in numbers)]
            total += self._log_marginal(FittedTree(tree.target, features, tree.combinations))
        return total


def _structure_of(content: Sequence[Any], layout: Layout) -> Structure:
    """Read a structure from a warm start, in which its tuples may have become lists.

    A sensor may have gained bins or symbols since then, as the new `layout` shows. A hidden
    variable behind it has no probabilities for those, so it is left out, and must be found again.
    """

    def read(feature: Sequence[Any]) -> Feature:
        return tuple(map(Variable.from_content, feature))

    def is_stale(variable: Variable) -> bool:
        return bool(variable.chain and variable.chain.n_readings < layout.sizes[variable.source])

    features, combinations = content
    return Structure(
        [feature for feature in map(read, features) if not any(map(is_stale, feature))],
        [tuple(map(read, combination)) for combination in combinations],
    )

"""Which parts of a memory network's state a plan may need, read off the network's graph."""

import numpy as np

from ....models.memory.dynamics import ENDED_TREE, OUTCOME_TREES
from ....models.memory.network import MemoryNetwork
from ....models.memory.variables import CLOCK, MAX_VALUES, NONE, Operation, Variable
from ....models.numerics.arrays import Ints

_MAX_WHOLE_CELLS = 12
"""A delay or an array with up to this many cells may be part of an abstraction as a whole."""


class Relevance:
    """The ancestors of the reward and the ending.

    Args:
        model: the network.

    Attributes:
        direct: the numbers of the variables that the trees of the reward and the ending test.
        indirect: those that only the trees of relevant sensors test.
        sensors: the positions of the sensors from which any of those variables is computed.
    """

    def __init__(self, model: MemoryNetwork) -> None:
        self._model = model
        layout = model.layout
        tested = (each for tree in range(OUTCOME_TREES) for each in model.forest.variables_of(tree))
        self.direct = list(dict.fromkeys(tested))
        self.sensors: list[int] = []
        every = list(self.direct)
        for number in every:  # The list grows.
            for sensor in layout.sensors_behind(model.variables[number]):
                if sensor not in self.sensors:
                    self.sensors.append(sensor)
                    own = model.forest.variables_of(OUTCOME_TREES + sensor)
                    every += [each for each in own if each not in every]
        self.indirect = every[len(self.direct) :]

    def _variables(self) -> list[Variable]:
        return [self._model.variables[number] for number in (*self.direct, *self.indirect)]

    def remembered_actions(self) -> list[Variable]:
        """The relevant memory variables whose value depends on past actions."""
        actions = set(self._model.layout.last_actions)
        return [each for each in self._variables() if actions.intersection(each.signals)]

    def actions_have_consequences(self) -> bool:
        """Whether an action can change anything but its own step's reward."""
        layout = self._model.layout
        trees = [ENDED_TREE, *(OUTCOME_TREES + sensor for sensor in self.sensors)]
        tested = [self._model.forest.variables_of(tree) for tree in trees]
        # Every signal before the last action is the action, the clock, or a part of the outcome.
        return bool(self.remembered_actions()) or any(
            each.lookup in layout.actions or CLOCK < each.source < layout.actions.stop
            for each in (self._model.variables[number] for own in tested for number in own)
        )

    def trials_address(self) -> int:
        """Where the state counts the trials of action 0, if the reward depends on their success."""
        for number in self.direct:
            variable = self._model.variables[number]
            if (
                variable.operation == Operation.RATE
                and variable.lookup == self._model.layout.actions[0]
            ):
                record = self._model.dynamics.records[number]
                # The counts of steps are a rate's third array, whose entry 0 is for no action.
                return int(record["address"] + 2 * record["width"] + 1)
        return NONE

    def abstractions(self) -> list[Ints]:
        """Sets of cells to plan over, as in `Abstraction`, with the smaller ones first."""
        every = [*self.direct, *self.indirect]
        options = [
            self.cells(self.direct),
            self.cells(every),
            self.cells(every, whole=True),
            self.cells(self.direct, timed=True),
            self.cells(every, whole=True, timed=True),
        ]
        distinct = {frozenset(map(tuple, cells.tolist())): cells for cells in options}
        return list(distinct.values())

    def cells(self, numbers: list[int], whole: bool = False, timed: bool = False) -> Ints:
        """(M, 3): the cells of some variables, and of the readings that they are computed from.

        Args:
            numbers: the variables.
            whole: whether to take all the cells of a small delay or array, which makes it Markov,
                or only the one that is read.
            timed: whether to keep the clock, if it is among the variables.
        """
        layout = self._model.layout
        cells = []
        for number in numbers:
            variable = self._model.variables[number]
            record = self._model.dynamics.records[number]
            behind = layout.sensors_behind(variable)
            cells += [(layout.readings[sensor], NONE, MAX_VALUES) for sensor in behind]
            if not variable.is_memory or (variable.source == CLOCK and not timed):
                continue
            highest = self._highest_distinction(number)
            addresses = range(record["address"], record["stop"])
            if whole and not variable.chain and 1 < len(addresses) <= _MAX_WHOLE_CELLS:
                cells += [(address, NONE, highest) for address in addresses]
            elif variable.lookup not in layout.actions:
                cells.append((record["address"], variable.lookup, highest))
        return np.array(list(dict.fromkeys(cells)), np.int64).reshape(-1, 3)

    def _highest_distinction(self, number: int) -> int:
        """For a variable that counts, the value from which on no tree tells its values apart."""
        nodes = self._model.forest.nodes
        variable = self._model.variables[number]
        counts = (
            variable.operation in (Operation.COUNT, Operation.SINCE) or variable.source == CLOCK
        )
        own = nodes[(nodes["left"] == number) | (nodes["right"] == number)]
        if not counts or (own["right"] != NONE).any():
            return MAX_VALUES
        return int((own["last_child"] - own["shift"]).max())

"""Every memory variable that the search may consider, listed by kind.

The lists are built from the sizes of the signals and the frequencies of their values alone. They
know nothing of the rewards, nor of any particular task.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from ...memory.variables import CLOCK, NONE, Operation, Variable
from .history import History

# These are round numbers, chosen so that one screening takes about a tenth of a second.
_MAX_LAG = 256
"""The longest delay that is tried."""
_MAX_DELAYS = 3000
"""The most delays of all signals together. With many sensors, it shortens the longest lag."""
_COMMON_VALUES = 8
"""A condition names one of a signal's commonest values. Latches serve signals with many more."""
_COINCIDING_SENSORS = 8
"""Coincidences are sought among this many sensors."""
_EARLY_STEPS = 10
"""A value may be stored at any one of an episode's first steps."""
_MAX_RANGE = 32
"""Thresholds are tried on signals with up to this many values."""
_MAX_WIDTH = 256
"""The most entries of an array."""
_SMALL = 4
"""Signals with up to this many values get the kinds of variable that are the most numerous. It
also bounds the small numbers in a variable, such as how many events it passes over."""


def _when(trigger: int, value: int, holds: bool = True) -> dict[str, Any]:
    """The fields of a variable whose events are the steps at which trigger == value, or not."""
    return {"trigger": trigger, "codes": ((value, int(holds)),), "default": int(not holds)}


class VariableKinds:
    """Lists the variables of each kind that could apply to a `history`."""

    def __init__(self, history: History) -> None:
        self._layout = layout = history.layout
        self._sizes = layout.sizes
        self._longest = int(history.signals[:, CLOCK].max())
        self._common: dict[int, list[int]] = {}
        for each in (*layout.readings, *layout.last_actions, *layout.last_readings):
            counts = np.bincount(history.signals[:, each] + 1)[1:]
            commonest = np.argsort(-counts, kind="stable")[:_COMMON_VALUES]
            self._common[each] = commonest[counts[commonest] > 0].tolist()
        self._sources = self._varying([*layout.readings, *layout.last_actions])
        self._earlier = self._varying(layout.last_readings)

    def _varying(self, signals: Sequence[int]) -> list[int]:
        return [each for each in signals if len(self._common[each]) > 1]

    def _events(self, triggers: Sequence[int], negated: bool = False) -> Iterator[dict[str, Any]]:
        for trigger in triggers:
            for value in self._common[trigger]:
                yield _when(trigger, value)
                if negated and self._sizes[trigger] > 2:
                    yield _when(trigger, value, holds=False)

    def _small(self, signals: Sequence[int]) -> list[int]:
        return [each for each in signals if self._sizes[each] <= _SMALL]

    def delays(self) -> Iterator[Variable]:
        """Each reading and action, as it was some steps ago."""
        longest = min(_MAX_LAG, self._longest, _MAX_DELAYS // max(len(self._sources), 1))
        for lag, source in product(range(longest + 1), self._sources):
            if lag or source in self._layout.last_actions:
                yield Variable(Operation.DELAY, source, lag)

    def stored_values(self) -> Iterator[Variable]:
        """A signal's value at an early step, and its first and last few values that are unusual."""
        for source in self._sources:
            yield Variable(Operation.FIRST, source)
            yield Variable(Operation.LAST, source)
            usual = _when(source, self._common[source][0], holds=False)
            yield Variable(Operation.FIRST, source, **usual)
            yield Variable(Operation.LAST, source, **usual)
            for others in range(1, _SMALL):
                yield Variable(Operation.FIRST, source, others, **usual)
                yield Variable(Operation.DELAY, source, others, **usual)
            for step in range(1, min(_EARLY_STEPS, self._longest)):
                yield Variable(Operation.FIRST, source, **_when(CLOCK, step))

    def values_in_ranges(self) -> Iterator[Variable]:
        """The first and the last reading below a threshold, or not below it."""
        for source in self._varying(self._layout.readings):
            for cut in range(
                2, self._sizes[source] - 1 if self._sizes[source] <= _MAX_RANGE else 0
            ):
                for below, operation in product((1, 0), (Operation.FIRST, Operation.LAST)):
                    codes = tuple((value, below) for value in range(cut))
                    yield Variable(operation, source, 0, source, codes, 1 - below)

    def counts(self) -> Iterator[Variable]:
        """Counts of events and their differences, times since an event, and sums modulo n."""
        for modulus in range(2, _SMALL + 1):
            yield Variable(Operation.CYCLE, length=modulus)
        for event in self._events(self._sources, negated=True):
            yield Variable(Operation.COUNT, **event)
            yield Variable(Operation.SINCE, **event)
            yield Variable(Operation.CYCLE, length=2, **event)
        for trigger in self._sources:
            for up, down in permutations(self._common[trigger][: _SMALL + 1], 2):
                yield Variable(Operation.COUNT, NONE, 0, trigger, ((up, 1), (down, -1)), 0)
            for modulus in (
                range(3, _COMMON_VALUES + 1) if self._sizes[trigger] <= _MAX_WIDTH else ()
            ):
                codes = tuple((value, value % modulus) for value in range(self._sizes[trigger]))
                yield Variable(Operation.CYCLE, NONE, modulus, trigger, codes, 0)

    def conditional_values(self) -> Iterator[Variable]:
        """One signal's value at an event of another."""
        for event in self._events([*self._sources, *self._earlier], negated=True):
            for source in self._sources:
                if source != event["trigger"] or event["default"]:
                    yield Variable(Operation.LAST, source, **event)
                    yield Variable(Operation.FIRST, source, **event)
                    if (
                        event["trigger"] in self._layout.readings
                        and source in self._layout.readings
                    ):
                        yield Variable(Operation.FIRST, source, 1, **event)
                        yield Variable(Operation.DELAY, source, 1, **event)

    def coincidences(self) -> Iterator[Variable]:
        """How often two readings came together, or an action was taken at one or two readings."""
        taken = self._values([self._layout.last_actions.start])
        earlier = self._values(self._earlier[:_COINCIDING_SENSORS])
        current = self._values(self._varying(self._layout.readings)[:_COINCIDING_SENSORS])
        pairs = [pair for pair in combinations(earlier, 2) if pair[0][0] != pair[1][0]]
        groups = [
            *(pair for pair in combinations(current, 2) if pair[0][0] != pair[1][0]),
            *product(earlier, taken),
            *((*pair, action) for pair, action in product(pairs, taken)),
        ]
        for first, *others in groups:
            yield Variable(Operation.COUNT, conditions=tuple(others), **_when(*first))

    def _values(self, signals: Sequence[int]) -> list[tuple[int, int]]:
        return [(each, value) for each in signals for value in self._common[each]]

    def arrays(self) -> Iterator[Variable]:
        """Arrays that are read at a reading, or at the action being considered."""
        layout = self._layout
        indices = [*layout.actions, *self._varying(layout.readings)]
        for key, index in product([*self._sources, *self._earlier], indices):
            if abs(self._sizes[key] - self._sizes[index]) > 1 or self._sizes[key] > _MAX_WIDTH:
                continue
            place: dict[str, Any] = {"key": key, "lookup": index}
            others = [each for each in self._sources if each != key]
            yield Variable(Operation.COUNT, **place)
            if key != index:
                yield Variable(Operation.SINCE, **place)
            for event in self._events(self._small(others)):
                yield Variable(Operation.COUNT, **place, **event)
                yield Variable(Operation.RATE, **place, **event)
            for source in others:
                yield Variable(Operation.FIRST, source, **place)
                yield Variable(Operation.LAST, source, **place)
                unusual = _when(source, self._common[source][0], holds=False)
                for event in (unusual, *self._events(self._small(others))):
                    if event is unusual or event["trigger"] != source:
                        yield Variable(Operation.LAST, source, **place, **event)

    def sequences(self) -> Iterator[Variable]:
        """Stacks and queues of readings. An event in the current step shows the item it removes."""
        readings = self._varying(self._layout.readings)
        for operation, source in product((Operation.STACK, Operation.QUEUE), readings):
            for event in self._events([*readings, *self._earlier], negated=True):
                yield Variable(operation, source, int(event["trigger"] in readings), **event)

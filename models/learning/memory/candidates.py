"""The memory variables that the search considers, and the tests by which it screens them.

The candidates are built from the sizes of the signals and the frequencies of their values alone.
Where there are too many, a random sample is taken, so that later fits look at others.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from ...memory.variables import CLOCK, CONSIDERED, NONE, Operation, Variable, signal
from ...numerics.arrays import Array, Bools, Floats, Ints
from .history import History

# These are round numbers, chosen so that one screening takes about a tenth of a second.
MAX_LAG = 256
"""The longest delay that is tried."""
_SCREENED_ROWS = 30_000
"""Computing every candidate is costly, so it is done for a sample of episodes of this size."""
_MAX_DELAYS = 3000
"""The most delays of all signals together. With many sensors, it shortens the longest lag."""
_MAX_REGISTERS = 1200
"""The most candidates other than plain delays. Each takes one pass over the screened rows."""
_MAX_TESTS = 14_000
"""The most tests of one candidate, and also the most tests of two candidates together."""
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
"""Signals with up to this many values get the kinds of variable that are the most numerous."""
_MAX_REMOTE = 400
"""Every pair of this many delays and stored values is tested, if no other test succeeds."""
_PAIRED_LAG = 24
"""Delays up to this lag are tested in every pair. Longer ones are paired within one step."""

Item = TypeVar("Item")


class Candidates(NamedTuple):
    """Variables, and T tests of whether some of them bear on a target.

    Attributes:
        variables: the candidates, among which are the plain signals.
        costs: the code length of each, in nats. Simple kinds of variable are cheaper.
        kinds: the number of each one's kind, such as the delays or the arrays. Plain signals are 0.
        tests: (T, 4). A test is a table over up to three variables, given by their positions or by
            `NONE`. If its last entry is 1, the first two are replaced by their comparison.
        remote_tests: further tests of pairs, which are too many for anything but a tiny sample.
        rows: the rows of the episodes on which the candidates are screened.
        history: those rows alone.
    """

    variables: list[Variable]
    costs: Floats
    kinds: Ints
    tests: Ints
    remote_tests: Ints
    rows: Ints
    history: History


def propose(history: History, hidden: Sequence[Variable], rng: Generator) -> Candidates:
    """The candidates for a history.

    Args:
        history: the episodes that they will be screened on.
        hidden: hidden variables, which have been fitted to those episodes.
        rng: draws the sample, where there are too many.

    Returns:
        The variables and their tests.
    """
    layout = history.layout
    kinds = _Kinds(history)
    plain = [signal(each) for each in (*layout.actions, *layout.readings, CLOCK)]
    delays = list(kinds.delays())
    stored = _sample(list(kinds.stored_values()), _MAX_REGISTERS // 4, rng)
    counts = _sample(list(kinds.counts()), _MAX_REGISTERS // 4, rng)
    others = [kinds.values_in_ranges(), kinds.sequences(), kinds.coincidences()]
    others += [kinds.conditional_values(), kinds.arrays()]
    groups = [plain, delays, [*hidden, *stored], counts]
    for place, group in enumerate(others):
        room = _MAX_REGISTERS - sum(map(len, groups[2:]))
        groups.append(_sample(list(group), room // (len(others) - place), rng))
    variables = [variable for group in groups for variable in group]
    sizes = np.array([len(group) for group in groups])
    numbers = np.repeat(np.arange(len(groups)), sizes)
    costs = np.log(sizes + 1)[numbers]
    tests = _Tests(history, variables)
    lags = np.array([each.length * each.is_plain_delay for each in variables])
    is_simple = numbers < 3
    is_simple[: len(layout.actions)] = False
    every = [*tests.alone(), tests.with_readings(lags, rng), tests.paired(is_simple, lags, rng)]
    every.append(tests.with_two_readings(is_simple & (lags == 0), rng))
    remote = tests.remote_pairs(is_simple, lags, rng)
    rows = history.sample_episodes(_SCREENED_ROWS, rng)
    screened = History(layout, history.signals[rows])
    return Candidates(variables, costs, numbers, np.concatenate(every), remote, rows, screened)


def _sample(items: Sequence[Item], count: int, rng: Generator) -> list[Item]:
    return [items[i] for i in np.sort(rng.permutation(len(items))[:count])]


def _when(trigger: int, value: int, holds: bool = True) -> dict[str, Any]:
    """The fields of a variable whose events are the steps at which trigger == value, or not."""
    return {"trigger": trigger, "codes": ((value, int(holds)),), "default": int(not holds)}


class _Kinds:
    """Lists the variables of each kind."""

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
        longest = min(MAX_LAG, self._longest, _MAX_DELAYS // max(len(self._sources), 1))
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
                news = _when(source, self._common[source][0], holds=False)
                for event in (news, *self._events(self._small(others))):
                    if event is news or event["trigger"] != source:
                        yield Variable(Operation.LAST, source, **place, **event)

    def sequences(self) -> Iterator[Variable]:
        """Stacks and queues of readings. An event in the current step shows the item it removes."""
        readings = self._varying(self._layout.readings)
        for operation, source in product((Operation.STACK, Operation.QUEUE), readings):
            for event in self._events([*readings, *self._earlier], negated=True):
                yield Variable(operation, source, int(event["trigger"] in readings), **event)


class _Tests:
    """Lists the tests of each form, as (T, 4) arrays."""

    def __init__(self, history: History, variables: Sequence[Variable]) -> None:
        self._every = np.arange(len(variables))
        self._actions = [variables.index(signal(each)) for each in history.layout.actions]
        self._readings = [variables.index(signal(each)) for each in history.layout.readings]
        self._action = variables.index(signal(CONSIDERED))
        self._clock = variables.index(signal(CLOCK))

    def alone(self) -> Iterator[Ints]:
        """Each variable by itself, with the action, and compared with the action or its parts."""
        yield _rows(self._every, NONE, NONE, 0)
        for action in self._actions:
            yield _rows(self._every, NONE, action, 0)
            yield _rows(self._every, action, NONE, 1)

    def with_readings(self, lags: Ints, rng: Generator) -> Ints:
        """Each variable with each current reading. Short delays have the first claim."""
        first, second = (grid.ravel() for grid in np.meshgrid(self._every, self._readings))
        return self._in_all_forms(first, second, lags[first], rng)

    def with_two_readings(self, is_stored: Bools, rng: Generator) -> Ints:
        """Each stored value with each pair of current readings, such as the two of a position."""
        pairs = combinations(self._readings, 2)
        tests = [_rows(np.flatnonzero(is_stored), *pair, 0) for pair in pairs]
        return rng.permutation(np.concatenate([np.zeros((0, 4), int), *tests]))[: _MAX_TESTS // 4]

    def paired(self, is_simple: Bools, lags: Ints, rng: Generator) -> Ints:
        """Pairs of delays and stored values."""
        simple = np.flatnonzero(is_simple)
        first, second = (simple[side] for side in np.triu_indices(len(simple), 1))
        longer = np.maximum(lags[first], lags[second])
        apart = np.abs(lags[first] - lags[second])
        kept = (longer <= _PAIRED_LAG) | (apart <= 1)
        remoteness = np.where(apart <= 1, longer / _SMALL, longer)
        return self._in_all_forms(first[kept], second[kept], remoteness[kept], rng)

    def remote_pairs(self, is_simple: Bools, lags: Ints, rng: Generator) -> Ints:
        """Many more such pairs, each as one table with the action."""
        simple = np.flatnonzero(is_simple)
        simple = simple[np.argsort(lags[simple] * rng.random(len(simple)) ** 0.3)[:_MAX_REMOTE]]
        first, second = (simple[side] for side in np.triu_indices(len(simple), 1))
        return _rows(first, second, self._action, 0)

    def _in_all_forms(self, first: Ints, second: Ints, remoteness: Array, rng: Generator) -> Ints:
        """Test the pairs of `first` and `second` as a table and as a comparison.

        Each form is made with and without the action. If there are too many pairs, `rng` samples
        them, and favours those of low `remoteness`.
        """
        forms = list(product((NONE, self._action), (0, 1)))
        kept = np.argsort((remoteness + 1) * rng.random(len(first)))[: _MAX_TESTS // len(forms)]
        return np.concatenate([_rows(first[kept], second[kept], *form) for form in forms])


def _rows(*columns: Ints | int) -> Ints:
    return np.column_stack(np.broadcast_arrays(*columns))

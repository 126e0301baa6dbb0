"""The candidates of one search: a sample of the memory variables, and the tests that screen them.

`variable_kinds.py` lists the variables. Where there are too many of those or of the tests, a random
sample is taken, so that later fits look at others.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator

from ...memory.variables import CLOCK, CONSIDERED, NONE, Variable, signal
from ...numerics.arrays import Array, Bools, Floats, Ints
from .history import History
from .variable_kinds import VariableKinds

# These are round numbers, chosen so that one screening takes about a tenth of a second.
_SCREENED_ROWS = 30_000
"""Computing every candidate is costly, so it is done for a sample of episodes of this size."""
_MAX_REGISTERS = 1200
"""The most candidates other than plain delays. Each takes one pass over the screened rows."""
_MAX_TESTS = 14_000
"""The most tests of one candidate, and also the most tests of two candidates together."""
_MAX_REMOTE = 400
"""Every pair of this many delays and stored values is tested, if no other test succeeds."""
_PAIRED_LAG = 24
"""Delays up to this lag are tested in every pair. Longer ones are paired within one step."""
_ADJACENT_LAG_DIVISOR = 4
"""When pairs are sampled, two delays within one step count as this many times shorter."""
_REMOTE_JITTER = 0.3
"""The remote tests take the shortest lags, after each is scaled by a uniform draw to this power."""
_SIMPLE_KINDS = 3
"""The first kinds, which are tested in pairs: signals, delays, and hidden or stored values."""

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
    kinds = VariableKinds(history)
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
    is_simple = numbers < _SIMPLE_KINDS
    is_simple[: len(layout.actions)] = False
    every = [*tests.alone(), tests.with_readings(lags, rng), tests.paired(is_simple, lags, rng)]
    every.append(tests.with_two_readings(is_simple & (lags == 0), rng))
    remote = tests.remote_pairs(is_simple, lags, rng)
    rows = history.sample_episodes(_SCREENED_ROWS, rng)
    screened = History(layout, history.signals[rows])
    return Candidates(variables, costs, numbers, np.concatenate(every), remote, rows, screened)


def _sample(items: Sequence[Item], count: int, rng: Generator) -> list[Item]:
    return [items[i] for i in np.sort(rng.permutation(len(items))[:count])]


class _Tests:
    """Lists the tests of each form, as (T, 4) arrays."""

    def __init__(self, history: History, variables: Sequence[Variable]) -> None:
        self._every = np.arange(len(variables))
        self._actions = [variables.index(signal(each)) for each in history.layout.actions]
        self._readings = [variables.index(signal(each)) for each in history.layout.readings]
        self._action = variables.index(signal(CONSIDERED))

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
        remoteness = np.where(apart <= 1, longer / _ADJACENT_LAG_DIVISOR, longer)
        return self._in_all_forms(first[kept], second[kept], remoteness[kept], rng)

    def remote_pairs(self, is_simple: Bools, lags: Ints, rng: Generator) -> Ints:
        """Many more such pairs, each as one table with the action."""
        simple = np.flatnonzero(is_simple)
        simple = simple[
            np.argsort(lags[simple] * rng.random(len(simple)) ** _REMOTE_JITTER)[:_MAX_REMOTE]
        ]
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

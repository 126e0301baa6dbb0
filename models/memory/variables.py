"""What a memory network can remember: variables that are functions of the history.

A *signal* is a number that is at hand in one step, such as a sensor's reading or the last action.
A *memory variable* is a register that an operation updates from the signals after every step. It
never reads a reward, because an agent does not see rewards when it acts. So the agent can compute
every variable exactly, and its belief is a single state.

One description covers delays, stored values, counts, stacks and beliefs about hidden variables. A
register may also be an array, which is written at one signal's value and read at another's. For
example, an array of counts that is written at the last action and read at the action being
considered says how often that action has been taken.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..numerics.arrays import Ints
from .hidden import HiddenChain

NONE = -1
"""As a value, a missing reading or a register that is still empty. As a signal, none is used."""

CLOCK = 0
"""The signal that counts the episode's steps so far."""
ENDED = 1
"""The signal that says whether the step ends the episode."""
SIGN = 2
"""The signal that says whether the step's reward is negative (0), zero (1) or positive (2)."""
OUTCOME = 3
"""The signal that holds the class of the step's reward."""
CONSIDERED = 4
"""The signal that holds the action being considered. Its components follow it."""

MAX_CONDITIONS = 2
"""The most conditions that a variable's events may have, beside its trigger."""
MAX_COUNT = 4095
"""The clock and all counts stop at this value."""
MAX_VALUES = 32_000
"""The most values that a signal may have, since states are arrays of 16-bit integers."""


class Operation(IntEnum):
    """How a register changes. An *event* is a step whose code is not zero; see `Variable`."""

    SIGNAL = 0  # No register: the variable is the source itself.
    DELAY = 1  # The source as it was `length` events before the last.
    FIRST = 2  # The source at the first event that had it, after passing over `length` such.
    LAST = 3  # The source at the last event at which it was not missing.
    LATCH = 4  # The code of the last event.
    COUNT = 5  # The sum of the codes, which never falls below zero.
    CYCLE = 6  # The sum of the codes modulo `length`.
    SINCE = 7  # The number of steps since the last event.
    RATE = 8  # The share of the steps that were events, by Laplace's rule of succession.
    STACK = 9  # Events pop, and other steps push the source. The value is the top.
    QUEUE = 10  # Events remove the oldest item, and other steps add the source.
    HIDDEN = 11  # The belief about a hidden variable behind the source; the trigger is its input.


class Variable(NamedTuple):
    """A function of the history. Signals are given by their numbers in a `Layout`.

    Attributes:
        operation: how the register changes.
        source: the signal whose value is stored, for the operations that store one.
        length: as each operation says. For a stack or a queue, 1 reads the item that was removed
            in this step, and 0 reads the item that will be removed next.
        trigger: the signal whose value gives each step its code.
        codes: pairs of a value of the trigger and its code.
        default: the code of every other value, and of every step if there is no trigger.
        conditions: up to `MAX_CONDITIONS` pairs of a signal and a value. The code is zero unless
            each of those signals has its value.
        key: for an array, the signal whose value says which entry is updated.
        lookup: for an array, the signal whose value says which entry is read.
        chain: for a hidden variable, its tables.
    """

    operation: int
    source: int = NONE
    length: int = 0
    trigger: int = NONE
    codes: tuple[tuple[int, int], ...] = ()
    default: int = 1
    conditions: tuple[tuple[int, int], ...] = ()
    key: int = NONE
    lookup: int = NONE
    chain: HiddenChain | None = None

    @classmethod
    def from_content(cls, content: Sequence[Any]) -> "Variable":
        """The variable with these fields, whose tuples may have become lists in an archive."""
        found = cls(*content)
        codes = tuple((value, code) for value, code in found.codes)
        conditions = tuple((number, value) for number, value in found.conditions)
        chain = HiddenChain.from_content(found.chain) if found.chain else None
        return found._replace(codes=codes, conditions=conditions, chain=chain)

    @property
    def is_memory(self) -> bool:
        """Whether it tells more than the latest readings and the step being taken."""
        return self.operation != Operation.SIGNAL or self.source == CLOCK

    @property
    def is_plain_delay(self) -> bool:
        """Whether it is a signal as it was `length` steps ago, or as it is now."""
        return self.operation <= Operation.DELAY and self.trigger == NONE and not self.conditions

    @property
    def signals(self) -> list[int]:
        """The signals that it is computed from."""
        used = (self.source, self.trigger, self.key, self.lookup, *dict(self.conditions))
        return [each for each in used if each != NONE]

    @property
    def complexity(self) -> float:
        """Roughly the number of choices that describe the register; 0 if there is none."""
        if self.operation == Operation.SIGNAL:
            return 0.0
        values = len(self.codes[:2]) + len(self.conditions)
        return 1 + len(self.signals) + values + math.log(self.length + 1) / 2


Feature: TypeAlias = tuple[Variable, ...]
"""What a tree tests: one variable's value, or the comparison of two variables."""


def signal(number: int) -> Variable:
    """The variable that is simply the signal with this number."""
    return Variable(Operation.SIGNAL, number)


@dataclass(frozen=True)
class Layout:
    """The numbering of the signals, which are the first entries of a state.

    After `CLOCK`, `ENDED`, `SIGN` and `OUTCOME` come five blocks: the action being considered, the
    last action, the readings that the step will give, the current readings, and those before them.

    Attributes:
        sensor_sizes: the number of values of each of the K sensors.
        action_sizes: the number of values of each component of the action. An action's number is
            the C-order index of its components.
        n_outcomes: the number of classes of reward.
    """

    sensor_sizes: tuple[int, ...]
    action_sizes: tuple[int, ...]
    n_outcomes: int

    @cached_property
    def action_parts(self) -> Ints:
        """(A, P): each action's number, followed by its components if it has several."""
        numbers = np.arange(np.prod(self.action_sizes))
        if len(self.action_sizes) == 1:
            return numbers[:, None]
        return np.column_stack([numbers, *np.unravel_index(numbers, self.action_sizes)])

    @cached_property
    def actions(self) -> range:
        """The signals of the action being considered."""
        return range(CONSIDERED, CONSIDERED + self.action_parts.shape[1])

    @cached_property
    def last_actions(self) -> range:
        """The signals of the action that led to the current readings."""
        return _block_after(self.actions, len(self.actions))

    @cached_property
    def next_readings(self) -> range:
        """The signals of the readings that the step being considered gives."""
        return _block_after(self.last_actions, len(self.sensor_sizes))

    @cached_property
    def readings(self) -> range:
        """The signals of the current readings."""
        return _block_after(self.next_readings, len(self.sensor_sizes))

    @cached_property
    def last_readings(self) -> range:
        """The signals of the readings one step ago."""
        return _block_after(self.readings, len(self.sensor_sizes))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of values of each signal, not counting `NONE`."""
        parts = (self.action_parts.max(axis=0) + 1).tolist()
        return (MAX_COUNT + 1, 2, 3, self.n_outcomes, *parts * 2, *self.sensor_sizes * 3)

    def sensors_behind(self, variable: Variable) -> list[int]:
        """The positions of the sensors from whose readings a variable is computed."""
        places = (each - self.next_readings.start for each in variable.signals)
        return sorted({place % len(self.sensor_sizes) for place in places if place >= 0})


def _block_after(block: range, length: int) -> range:
    return range(block.stop, block.stop + length)

"""The names of a discrete variable's states, and the integer codes that stand for them."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from ..numerics.arrays import Array
from ..numerics.checks import require_choice, require_count
from ..numerics.codes import MISSING

# The most states of one variable. It is a round number whose codes fit in an int16.
MAX_STATES = 30_000
# A name that spells a number.
_DECIMAL_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")

# The variables as a user gives them: for each, its states or their number.
StateSpec: TypeAlias = Mapping[str, Sequence[object] | int]
# The variables once they are checked: for each, the names of its states.
States: TypeAlias = dict[str, tuple[str, ...]]


def state_name(value: object) -> str:
    """Return the name of a `value`. pandas turns 1 into 1.0 beside a gap, so both are "1"."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e15:
        return str(int(value))
    return str(value)


def is_gap(value: object) -> bool:
    """Return whether a `value` is None, NaN, or pandas' NA or NaT, and not text that says so."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def require_distinct(what: str, names: Sequence[str]) -> None:
    """Refuse a list of `names` in which one is repeated. The message calls the list `what`."""
    if len(set(names)) < len(names):
        raise ValueError(f"{Counter(names).most_common(1)[0][0]!r} appears twice among {what}.")


def require_matching_columns(columns: Collection[str], variables: Collection[str]) -> None:
    """Refuse a table that has both a spare column and no column for some variable.

    Either alone is allowed, but both at once suggest a misspelling.

    Args:
        columns: the names of the table's columns.
        variables: the names of the network's variables.
    """
    spare = [name for name in columns if name not in variables]
    absent = [name for name in variables if name not in columns]
    if spare and absent:
        raise ValueError(
            f"Column {spare[0]!r} is not a variable of the network, and variable {absent[0]!r} "
            "has no column. Rename the column, or drop it."
        )


def named_states(spec: StateSpec) -> States:
    """Return the checked state names of each variable in `spec`. See `checked_states`."""
    if not isinstance(spec, Mapping):
        raise ValueError(f"Give variables as a dict from name to states, or a count; got {spec!r}.")
    return {name: checked_states(name, given) for name, given in spec.items()}


def checked_states(name: str, given: Sequence[object] | int) -> tuple[str, ...]:
    """Check one variable's name and states.

    Args:
        name: the variable.
        given: its states, or a count n that stands for the names "0" to "n-1".

    Returns:
        The distinct names of its states.
    """
    if not isinstance(name, str) or not name:
        raise ValueError(f"A variable's name must be text, and not empty; got {name!r}.")
    if isinstance(given, (int, np.integer)):
        given = range(require_count(f"The number of states of {name!r}", given, most=MAX_STATES))
    if isinstance(given, (str, set)) or not hasattr(given, "__len__"):
        raise ValueError(f"Give the states of {name!r} as a list or a count; got {given!r}.")
    if not 0 < len(given) <= MAX_STATES:
        require_count(f"The number of states of {name!r}", len(given), most=MAX_STATES)
    states = tuple([state if type(state) is str else state_name(state) for state in given])
    require_distinct(f"the states of {name!r}", states)
    return states


def state_code(variable: str, states: Sequence[str], value: object) -> int:
    """Find a value among a variable's states: by name, or else as the same number or truth value.

    Args:
        variable: the variable's name, for the error message.
        states: the names of its states.
        value: what to look for.

    Returns:
        The index of the state.
    """
    name = state_name(value)
    if name in states:
        return states.index(name)
    number = _number(name)
    same = [c for c, state in enumerate(states) if number is not None and _number(state) == number]
    if len(same) != 1:
        require_choice(f"state of {variable!r}:", name, states)
    return same[0]


def _number(text: str) -> Decimal | None:
    """The number that a name spells, exactly: as floats, long codes would equal one another."""
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    return Decimal(text) if _DECIMAL_NUMBER.fullmatch(text) else None


def recoded(name: str, codes: Array, values: Sequence[object], states: Sequence[str]) -> Array:
    """Turn indices into a list of values into indices into a variable's states.

    Args:
        name: the variable, for the error message.
        codes: (rows,) indices into `values`, with -1 for a gap.
        values: the values. One that no row uses needs no state.
        states: the names of the variable's states.

    Returns:
        (rows,) indices into `states`, with -1 for a gap.
    """
    lookup = np.full(len(values) + 1, MISSING, np.int16)
    for code in np.flatnonzero(np.bincount(codes[codes >= 0])).tolist():
        lookup[code] = state_code(name, states, values[code])
    return lookup.take(codes)

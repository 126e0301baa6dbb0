"""Convert between pandas DataFrames and rows of state codes.

The cells of a DataFrame mean what they do in a file (`io/tables/words.py`), with two exceptions:
the categories of a categorical column are declared states, and a text that is already a state of
the network is never a gap. This is the only file of the folder that imports pandas.
"""

from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..io.tables.body import python_values
from ..io.tables.words import MISSING_WORDS, find_doubtful_label_by_use, natural_order
from ..numerics.arrays import Array
from ..numerics.checks import require_choice
from ..numerics.codes import MISSING
from .states import (
    MAX_STATES,
    States,
    is_gap,
    recoded,
    require_distinct,
    require_matching_columns,
    state_name,
)

# A column with more distinct whole numbers than this is taken for measurements. The days of a month
# still fit.
_MAX_WHOLE_NUMBER_STATES = 32
# The same, where some of the numbers are fractions. It is not tuned.
_MAX_FRACTION_STATES = 12
# A column of at least this many values, none of which recurs, is taken for identifiers.
_FEW_IDENTIFIERS = 8
# So is one where more values than this occur only once, and fill half of the rows. Neither number
# is tuned.
_MANY_IDENTIFIERS = 32


def to_frame(states: States, codes: Array) -> pd.DataFrame:
    """Make a DataFrame with a categorical column for each variable.

    Args:
        states: each variable's state names, in column order.
        codes: (rows, variables) indices into the states, with -1 for a gap.

    Returns:
        The DataFrame.
    """
    columns = {
        name: pd.Categorical.from_codes(column, pd.Index(own), validate=False)
        for (name, own), column in zip(states.items(), codes.T, strict=True)
    }
    return pd.DataFrame(columns, copy=False)


def from_frame(
    frame: object, states: States | None, weights: ArrayLike | str | None = None
) -> tuple[States, Array, ArrayLike | None]:
    """Turn the cells of a DataFrame into state codes.

    Args:
        frame: the DataFrame. Anything else is refused.
        states: each variable's state names. With None, they are the values that each column holds.
        weights: how many times each row counts, or the name of the column that says so.

    Returns:
        The arguments of `Dataset`: the states, the (rows, variables) codes, and the weights.
    """
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"The data must be a pandas DataFrame or a Dataset; got a {type(frame).__name__}. "
            "For a file, call read_table first."
        )
    require_distinct("the columns", [str(name) for name in frame.columns])
    columns = {str(name): column for name, column in frame.items()}
    if isinstance(weights, pd.Series) and not weights.index.equals(frame.index):
        raise ValueError(
            "The weights and the table have different indexes. Pass weights.loc[table.index] to "
            "match rows by label, or weights.to_numpy() to match them by position."
        )
    if isinstance(weights, str | int):
        require_choice("column", weights := str(weights), columns)
        if not pd.api.types.is_numeric_dtype(columns[weights]):
            raise ValueError(f"The weights in column {weights!r} must be numbers.")
        weights = columns.pop(weights).to_numpy(float, na_value=np.nan)
    if states is None and frame.empty:
        raise ValueError("There is nothing to learn from: the table is empty.")
    if states is not None:
        require_matching_columns(columns, states)
    found = {}
    codes = np.full((len(frame), len(states or columns)), MISSING, np.int16, order="F")
    for place, name in enumerate(states or columns):
        if name not in columns:
            continue
        indices, values = _factorize(name, columns[name], states[name] if states else ())
        if states is None:
            found[name] = _discrete_states(name, columns[name], indices, values, weights is None)
        else:
            _require_plain_gaps(name, indices, set(states[name]) - set(values))
        target = (states or found)[name]
        same = tuple(values) == target
        codes[:, place] = indices if same else recoded(name, indices, values, target)
    return states or found, codes, weights


def _factorize(
    name: str, column: "pd.Series[Any]", states: Collection[str]
) -> tuple[Array, list[Any]]:
    """A column's distinct values, and each row's index into them, or -1."""
    if isinstance(cells := column.array, pd.Categorical):
        # Categories are declared states, but for the one mark of a gap that pandas does not know.
        if "?" in (categories := python_values(cells.categories)) and "?" not in states:
            return _factorize(name, column.cat.remove_categories("?"), states)
        return cells.codes, categories
    try:
        indices, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise ValueError(f"Column {name!r} holds lists or the like, not single values.") from None
    values = [
        v.strip() if isinstance(v, str) and v not in states else v for v in python_values(distinct)
    ]
    # Arrow tells NaN from null, and pandas drops only the null.
    kept = np.array([v in states or not (v in MISSING_WORDS or is_gap(v)) for v in values], bool)
    if not kept.all():
        indices = np.append(np.where(kept, np.cumsum(kept) - 1, MISSING), MISSING)[indices]
    return indices, [value for value, keep in zip(values, kept, strict=True) if keep]


def _discrete_states(
    name: str, column: "pd.Series[Any]", indices: Array, values: list[Any], unweighted: bool
) -> tuple[str, ...]:
    """Return a column's states in their natural order, or refuse it as no discrete variable.

    Args:
        name: the column's name.
        column: its cells.
        indices, values: the result of `_factorize`.
        unweighted: whether each row counts once.
    """
    count = len(values)
    drop = f"drop it with --drop {name} (in Python, read_table's drop=[{name!r}])"
    if not count:
        raise ValueError(f"Column {name!r} has no values: {drop}.")
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    numeric = not declared and all(isinstance(value, Real | Decimal) for value in values)
    if numeric and count > _MAX_FRACTION_STATES:
        whole = count <= _MAX_WHOLE_NUMBER_STATES and all(float(v).is_integer() for v in values)
        if not whole:
            raise ValueError(
                f"Column {name!r} has {count:,} different numbers: measurements, or identifiers. "
                f"Bin it with --bins {name}=4 (in Python, read_table's bins={{{name!r}: 4}}), or "
                f"{drop}. To make each number a state, use --discrete {name} (the category dtype)."
            )
    if count >= _FEW_IDENTIFIERS:
        seen = np.bincount(indices[indices >= 0])
        once = np.count_nonzero(seen == 1)
        rows = seen.sum()
        share = 0.5 if once > _MANY_IDENTIFIERS else 1
        # In a weighted table each row may be a distinct case, so values need not recur.
        rarely_recur = unweighted and once >= max(_FEW_IDENTIFIERS, share * rows)
        if count > MAX_STATES or rarely_recur:
            raise ValueError(
                f"Column {name!r} has {np.count_nonzero(seen):,} different values in {rows:,} "
                f"rows, so it looks like identifiers: {drop}."
            )
    if declared:
        return tuple(map(state_name, values))
    if numeric:
        return tuple(dict.fromkeys(map(state_name, sorted(values))))
    labels = list(map(state_name, values))
    if doubt := find_doubtful_label_by_use(labels, indices):
        raise ValueError(
            f"In column {name!r}, {doubt.label!r} {doubt.problem}. To take every label as a state, "
            "give the column the category dtype."
        )
    return tuple(sorted(set(labels), key=natural_order))


def _require_plain_gaps(name: str, indices: Array, lacking: set[str]) -> None:
    """Readers turn a state such as NA into a gap, so a column's gaps may really be that state."""
    if (lost := lacking & MISSING_WORDS) and (indices < 0).any():
        raise ValueError(
            f"Column {name!r} has gaps and no {min(lost)!r}, a state that may have been read as "
            f"missing. Read the file with literal=[{name!r}] or, if the gaps are real, list "
            "that state among the column's categories."
        )

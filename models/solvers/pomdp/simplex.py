"""The interpolation LP: the cheapest way to write a belief as a combination of stored beliefs.

With the stored beliefs as the columns of B, and values measured from the floor, the program is

  minimise  costs . w + penalties . max(belief - B w, 0)  over w >= 0.

The costs are the values of the stored beliefs, and the penalties those of the corners. Probability
that the combination leaves out is valued as if its state were revealed. Probability in excess is
worth at least the floor, so it costs nothing more. Any w gives a valid bound, so the method may
stop early, and its round-off does no harm. The sawtooth bound of HSVI and SARSOP uses a w with a
single entry.

This is the primal simplex method on a condensed tableau. Each state has a slack of either sign, and
a step runs on through slacks that change sign for as long as it pays. It uses column generation:
pricing all the stored beliefs brings a few promising ones into the tableau at a time.
"""

from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel
from .heuristics import LP_TOLERANCE_PER_STATE, MULTIPLY_ADD, PIVOT, TABLEAU_COLUMN
from .vector_sets import VectorSets, score_vectors

# How many beliefs one pricing pass may add. This and the next two are round numbers that trade the
# LP's accuracy for time.
_COLUMNS_PER_PRICING = 24
# The most columns in the tableau.
_MAX_TABLEAU_COLUMNS = 320
# The most passes of column generation for one LP.
_MAX_PRICING_PASSES = 12
# Smaller entries count as zero in the ratio test, since dividing by them magnifies round-off.
_SMALLEST_PIVOT = 1e-9

# A variable is a column of the set of beliefs, or ~r for the slack of row r. A row belongs to a
# `state`, which has a `penalty`. `home` is where its slack is now: a row of the basis, or ~column
# of the tableau. The row's basic `variable` has the value `level` and the unit `cost`.
_ROW_RECORD = np.dtype(
    [(name, "i8") for name in ("state", "home", "variable")]
    + [(name, "f8") for name in ("penalty", "level", "cost")]
)
# A nonbasic `variable`, and its `price` under the dual variables. Its reduced cost is its cost
# minus that price.
_COLUMN_RECORD = np.dtype([("variable", "i8"), ("price", "f8")])


class Tableau(NamedTuple):
    """Working space. After solving, each row whose `variable` is >= 0 has its weight in `level`.

    Attributes:
        rows: a `_ROW_RECORD` for each state that matters.
        columns: a `_COLUMN_RECORD` for each nonbasic variable.
        entries: the tableau, column by column.
        duals: (W,) the dual variable of each state.
        steps, blockers: the ratio test's step lengths, and their rows.
        candidates: the stored beliefs that are to enter the tableau next.
    """

    rows: Array
    columns: Array
    entries: Floats
    duals: Floats
    steps: Floats
    blockers: Ints
    candidates: Ints

    @classmethod
    def empty(cls, width: int) -> "Tableau":
        """Allocate a tableau for beliefs over up to `width` states."""
        return cls(
            np.zeros(width, _ROW_RECORD),
            np.zeros(_MAX_TABLEAU_COLUMNS, _COLUMN_RECORD),
            np.empty(_MAX_TABLEAU_COLUMNS * width),
            np.empty(width),
            np.empty(width),
            np.empty(width, np.int64),
            np.empty(_MAX_TABLEAU_COLUMNS, np.int64),
        )


@inline_kernel
def solve_interpolation_lp(
    tableau: Tableau,
    sets: VectorSets,
    which: int,
    belief: Floats,
    costs: Floats,
    penalties: Floats,
    n_candidates: int,
    tolerance: float,
) -> tuple[int, float]:
    """Solve the program, and leave its solution in the tableau.

    Args:
        tableau: this thread's simplex tableau.
        sets: the stored beliefs.
        which: the set that holds the N columns of B.
        belief: (W,) a belief over the block's states.
        costs: (N,) the value of each stored belief, above the floor.
        penalties: (W,) the value of each corner, above the floor.
        n_candidates: how many of `tableau.candidates` to try first, as a warm start.
        tolerance: the gain in value below which an LP counts as solved.

    Returns:
        The number of rows in use, and the work done.
    """
    rows = tableau.rows
    columns = tableau.columns
    layout = sets.layouts[which]
    height = width = 0
    for state in range(layout["width"]):
        tableau.duals[state] = 0.0
        if belief[state] * penalties[state] > tolerance * LP_TOLERANCE_PER_STATE:
            row = rows[height]
            row["state"] = state
            row["home"] = height
            row["variable"] = ~height
            row["penalty"] = row["cost"] = penalties[state]
            row["level"] = belief[state]
            height += 1
    work = 0.0
    column_work = TABLEAU_COLUMN + height * MULTIPLY_ADD
    for _ in range(_MAX_PRICING_PASSES):
        if n_candidates == 0:
            for r in range(height):
                home = rows[r]["home"]
                dual = rows[home]["cost"] if home >= 0 else columns[~home]["price"]
                tableau.duals[rows[r]["state"]] = dual
            work += score_vectors(sets, which, tableau.duals, 0.0) + layout["count"]
            n_candidates = _choose_columns(
                sets.scores, costs, layout["count"], tolerance, tableau.candidates
            )
        if n_candidates == 0:
            break
        width = _keep_slacks(tableau, height, width)
        for candidate in range(min(n_candidates, _MAX_TABLEAU_COLUMNS - width)):
            _add_column(tableau, height, width, sets, which, tableau.candidates[candidate])
            # Two passes over the rows, and a multiple of each slack's column.
            work += PIVOT + 2 * height + (width - candidate) * column_work
            width += 1
        n_candidates = 0
        for _ in range(4 * height + 8):
            if not _pivot(tableau, height, width, costs, tolerance):
                break
            # The ratio test and the update each touch two entries of every row.
            work += PIVOT + 4 * height + width * column_work
    return height, work


@inner_kernel
def _choose_columns(
    scores: Floats, costs: Floats, count: int, tolerance: float, chosen: Ints
) -> int:
    """Put in `chosen` the best column of each stretch of the `count` beliefs; return how many.

    A column qualifies if its price in `scores` exceeds its entry in `costs` by over `tolerance`.
    """
    found = 0
    for stretch in range(_COLUMNS_PER_PRICING):
        best, gain = -1, tolerance
        for column in range(
            stretch * count // _COLUMNS_PER_PRICING, (stretch + 1) * count // _COLUMNS_PER_PRICING
        ):
            if scores[np.uint64(column)] - costs[np.uint64(column)] > gain:
                best, gain = column, scores[column] - costs[column]
        if best >= 0:
            chosen[found] = best
            found += 1
    return found


@inner_kernel
def _keep_slacks(tableau: Tableau, height: int, width: int) -> int:
    """Drop the nonbasic beliefs, and return the new width. The slacks hold the basis's inverse."""
    kept = 0
    columns = tableau.columns
    for column in range(width):
        if columns[column]["variable"] < 0:
            columns[kept] = columns[column]
            tableau.rows[~columns[kept]["variable"]]["home"] = ~kept
            if kept != column:
                for r in range(height):
                    tableau.entries[kept * height + r] = tableau.entries[column * height + r]
            kept += 1
    return kept


@inner_kernel
def _add_column(
    tableau: Tableau, height: int, column: int, sets: VectorSets, which: int, variable: int
) -> None:
    """Express a stored belief in the present basis, as a new column of the tableau.

    Args:
        tableau: this thread's simplex tableau.
        height: the number of rows.
        column: the column to fill.
        sets: the sets of vectors.
        which: the number of the set.
        variable: the belief's column in its set.
    """
    rows = tableau.rows
    entries = tableau.entries
    layout = sets.layouts[which]
    new = np.uint64(column * height)
    price = 0.0
    for i in range(np.uint64(height)):
        entries[new + i] = 0.0
    for r in range(height):
        entry = sets.data[layout["first"] + rows[r]["state"] * layout["capacity"] + variable]
        home = rows[r]["home"]
        if home >= 0:
            entries[column * height + home] += entry
            price += entry * rows[home]["cost"]
        elif entry != 0:
            old = np.uint64(~home * height)
            for i in range(np.uint64(height)):
                entries[new + i] += entry * entries[old + i]
            price += entry * tableau.columns[~home]["price"]
    tableau.columns[column]["variable"] = variable
    tableau.columns[column]["price"] = price


@inline_kernel
def _pivot(tableau: Tableau, height: int, width: int, costs: Floats, tolerance: float) -> bool:
    """Bring the column with the most negative reduced cost into the basis.

    Args:
        tableau: this thread's simplex tableau.
        height: the number of rows.
        width: the number of columns.
        costs: the cost of each stored belief.
        tolerance: the gain in value below which an LP counts as solved.

    Returns:
        Whether there was such a column.
    """
    rows = tableau.rows
    columns = tableau.columns
    entries = tableau.entries
    entering, slope, sign, cost = -1, -tolerance, 1.0, 0.0
    for column in range(width):
        variable = columns[column]["variable"]
        price = columns[column]["price"]
        rising = costs[variable] if variable >= 0 else rows[~variable]["penalty"]
        if rising - price < slope:
            entering, slope, sign, cost = column, rising - price, 1.0, rising
        if variable < 0 and price < slope:
            entering, slope, sign, cost = column, price, -1.0, 0.0
    if entering < 0:
        return False
    leaving, step = _ratio_test(tableau, height, width, entering, sign, slope)
    if leaving < 0:
        return False
    first = np.uint64(entering * height)
    inverse = 1 / entries[entering * height + leaving]
    saving = cost - columns[entering]["price"]
    for column in range(width):
        factor = entries[column * height + leaving] * inverse
        if column != entering and factor != 0:
            other = np.uint64(column * height)
            for i in range(np.uint64(height)):
                entries[other + i] -= factor * entries[first + i]
            entries[column * height + leaving] = factor
            columns[column]["price"] += factor * saving
    for i in range(np.uint64(height)):
        rows[i]["level"] -= sign * step * entries[first + i]
        entries[first + i] *= -inverse
    entries[entering * height + leaving] = inverse
    row = rows[leaving]
    swapped = columns[entering]
    swapped["price"] = row["cost"] + inverse * saving
    row["variable"], swapped["variable"] = swapped["variable"], row["variable"]
    row["level"] = sign * step
    row["cost"] = cost
    if row["variable"] < 0:
        rows[~row["variable"]]["home"] = leaving
    if swapped["variable"] < 0:
        rows[~swapped["variable"]]["home"] = ~entering
    return True


@inner_kernel
def _ratio_test(
    tableau: Tableau, height: int, width: int, entering: int, sign: float, slope: float
) -> tuple[int, float]:
    """Find how far the entering variable can go. Slacks that it passes on the way change sign.

    Args:
        tableau: this thread's simplex tableau.
        height: the number of rows.
        width: the number of columns.
        entering: the entering column.
        sign: 1 if its variable rises, or -1 if it falls.
        slope: the objective's rate of change, which is negative.

    Returns:
        The leaving row, or -1 if there is none, and the length of the step.
    """
    rows = tableau.rows
    entries = tableau.entries
    steps = tableau.steps
    blockers = tableau.blockers
    count = 0
    for r in range(height):
        negative = (rows[r]["variable"] < 0) & (rows[r]["cost"] == 0)
        rate = sign * entries[entering * height + r]
        steps[count], blockers[count] = rows[r]["level"] / rate, r
        count += (-rate if negative else rate) > _SMALLEST_PIVOT
    while count:
        nearest, step = 0, steps[0]
        for i in range(1, count):
            if steps[i] < step:
                nearest, step = i, steps[i]
        r = blockers[nearest]
        count -= 1
        if rows[r]["variable"] >= 0:
            return r, max(step, 0.0)
        penalty = rows[~rows[r]["variable"]]["penalty"]
        slope += penalty * abs(entries[entering * height + r])
        if slope >= 0 or count == 0:
            return r, max(step, 0.0)
        change = penalty - 2 * rows[r]["cost"]
        rows[r]["cost"] = penalty - rows[r]["cost"]
        for column in range(width):
            tableau.columns[column]["price"] += change * entries[column * height + r]
        steps[nearest], blockers[nearest] = steps[count], blockers[count]
    return -1, 0.0

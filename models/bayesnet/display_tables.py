"""How a notebook shows a variable's conditional probability table."""

from collections.abc import Sequence
from itertools import islice, product

from .. import display
from ..numerics.arrays import Floats
from .states import States


def probability_table(name: str, parents: Sequence[str], table: Floats, states: States) -> str:
    """Show a table with a row for each combination of the parents' states.

    Args:
        name: the variable.
        parents: its parents.
        table: its probabilities, of shape (*sizes of the parents, its own size).
        states: the names of every variable's states.

    Returns:
        A part for `display.summary`.
    """
    combinations = islice(product(*(states[parent] for parent in parents)), display.MAX_ROWS)
    rows = [", ".join(each) for each in combinations] if parents else None
    given = f" | {display.listed(parents)}" if parents else ""
    caption = f"P({display.listed([name])}{given})"
    cells = table.reshape(-1, table.shape[-1])
    return display.table(caption, cells, rows, states[name], shaded=True)

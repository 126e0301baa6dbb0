"""Cutting real numbers into bins. Bin i holds the values from edge i - 1 up to, but not, edge i."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .arrays import Floats, Ints
from .codes import MISSING


def equal_count_edges(ordered: Floats, bins: int) -> Floats:
    """Choose the edges of bins that hold about equally many values.

    Each edge is one of the values, and no bin is empty. Ties can therefore leave fewer bins.

    Args:
        ordered: finite values in ascending order. There must be at least one.
        bins: the most bins.

    Returns:
        The ascending edges, of which there are none if the values are all equal.
    """
    if ordered[0] == ordered[-1]:
        return np.empty(0)
    second_lowest = ordered[np.searchsorted(ordered, ordered[0], side="right")]
    return np.unique(np.maximum(ordered[np.arange(1, bins) * len(ordered) // bins], second_lowest))


def bin_codes(edges: Floats, values: Floats) -> Ints:
    """Return the number of the bin, between ascending `edges`, of each of `values`; -1 for NaN."""
    codes = edges.searchsorted(values, side="right")
    codes[np.isnan(values)] = MISSING
    return codes


def bin_labels(edges: Sequence[str]) -> list[str]:
    """Return the bins' names, such as `<3.5`, `3.5..7` and `>=7`, given their `edges` as text."""
    if not edges:
        return ["any"]
    return [f"<{edges[0]}", *(f"{low}..{high}" for low, high in pairwise(edges)), f">={edges[-1]}"]

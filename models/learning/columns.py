"""The columns of an observation, and how their numbers become the codes of discrete sensors."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats, Ints
from ..numerics.binning import bin_codes, bin_labels
from .binning import bin_edges, with_outcome_cuts
from .episodes import Episodes
from .relevance import columns_marking_rare_outcomes, relevant_columns

_MAX_JOINT_BINS = 1500
"""Continuous columns get fewer bins each, so that they have about so many joint values at most."""
_MAX_BINS_PER_COLUMN = 12
"""The bins of equal count for one smooth column. Both are round numbers."""
_MAX_OUTCOME_CUTS = 3
"""A column may get so many further bins, for rare levels that bear on the reward or the ending."""
_MAX_CODE_BITS = 60
"""What the codes of all the sensors may take up together, so that they fit in one integer."""


class Column(NamedTuple):
    """One number of an observation.

    Attributes:
        name: the name of the model's variable for it.
        size: how many whole values it has, or None if it is continuous.
        start: its lowest whole value.
        labels: the words that its values stand for, if any.
    """

    name: str
    size: int | None = None
    start: int = 0
    labels: Sequence[str] | None = None


class Sensor(NamedTuple):
    """A column as a discrete variable of a model.

    Attributes:
        name: the variable's name.
        column: which column of the observation it reads.
        edges: (O - 1,): a reading's code is the number of these that are at or below it.
        labels: the names of its O values.
    """

    name: str
    column: int
    edges: Floats
    labels: Sequence[str]


def choose_sensors(
    columns: Sequence[Column], episodes: Episodes, n_actions: int, required: Sequence[int]
) -> list[Sensor]:
    """Bin the continuous columns, and leave out those of them that have no bearing on the reward.

    Args:
        columns: the parts of an observation.
        episodes: the data, with its readings as numbers.
        n_actions: the number of actions.
        required: continuous columns to keep in any case. Discrete ones are always kept.

    Returns:
        A sensor for each column that is kept, in order.
    """
    discrete = [index for index, column in enumerate(columns) if column.size]
    discrete_bits = sum((each.size - 1).bit_length() or 1 for each in columns if each.size)

    def sensors_for(kept: Sequence[int]) -> list[Sensor]:
        n_continuous = max(len(kept) - len(discrete), 1)
        bins = int(np.clip(_MAX_JOINT_BINS ** (1 / n_continuous), 2, _MAX_BINS_PER_COLUMN))
        bits_each = (_MAX_CODE_BITS - discrete_bits) // n_continuous
        max_values = max(2**bits_each - 1, 2)  # One code is kept for a missing reading.
        return [_sensor(columns[i], i, episodes, bins, max_values) for i in kept]

    sensors = sensors_for(range(len(columns)))
    if len(discrete) == len(columns) or len(columns) == 1 or not len(episodes.steps):
        return sensors
    coded = episodes._replace(readings=codes_of(sensors, episodes.readings))
    marking = columns_marking_rare_outcomes(episodes, n_actions)
    return sensors_for(relevant_columns(coded, n_actions, [*discrete, *required, *marking]))


def _sensor(column: Column, index: int, episodes: Episodes, bins: int, max_values: int) -> Sensor:
    if column.size:
        numbers = range(column.start, column.start + column.size)
        edges = np.array(numbers[1:]) - 0.5
        return Sensor(column.name, index, edges, column.labels or list(map(str, numbers)))
    edges = bin_edges(episodes.readings[:, index], bins)
    # Where there are more clusters than codes, neighbours share a bin.
    clusters_per_bin = len(edges) // max_values + 1
    edges = edges[clusters_per_bin - 1 :: clusters_per_bin]
    n_spare = min(max_values - 1 - len(edges), _MAX_OUTCOME_CUTS)
    edges = with_outcome_cuts(edges, episodes, index, n_spare)
    # Write the edges with the fewest digits that tell them apart. Seventeen always do.
    for digits in range(3, 18):
        texts = [f"{edge:.{digits}g}" for edge in edges]
        if len(set(texts)) == len(edges):
            break
    return Sensor(column.name, index, edges, bin_labels(texts))


def codes_of(sensors: Sequence[Sensor], readings: Floats) -> Ints:
    """Code some observations.

    Args:
        sensors: the K sensors.
        readings: (N, columns): the observations as numbers, with NaN for a gap.

    Returns:
        (N, K): each sensor's code, with `MISSING` for a gap.
    """
    codes = np.empty((len(readings), len(sensors)), np.int64)
    for index, sensor in enumerate(sensors):
        codes[:, index] = bin_codes(sensor.edges, readings[:, sensor.column])
    return codes


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return `name`, with as many underscores after it as set it apart from those `taken`."""
    while name in taken:
        name += "_"
    return name

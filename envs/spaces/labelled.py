"""Observations that are given by label, as a dict or one of pandas' objects."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space


def labelled_readings(space: Space[Any], observation: Any) -> dict[str, Any] | None:
    """Read an observation that is given by label: a dict, a pandas Series or a DataFrame.

    A DataFrame is a batch, and gives an array for each column. Where an observation is one number,
    a Series without text labels is a batch too, because its index numbers the rows.

    Args:
        space: the space of one observation.
        observation: what the user passed as an observation.

    Returns:
        The readings by their labels as text, or None if the observation has no labels.
    """
    # `predict` asks this at every step, and the tests below are slow beside this one.
    if isinstance(observation, (int, np.ndarray, np.generic)):
        return None
    if isinstance(observation, Mapping):
        return {str(label): value for label, value in observation.items()}
    # Importing pandas is slow, and whoever holds one of its objects has done so already.
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(observation, pandas.Series | pandas.DataFrame):
        return None
    is_table = observation.ndim == 2
    if not is_table and space.shape == () and observation.index.inferred_type != "string":
        return None
    readings = {
        str(label): value.to_numpy() if is_table else value for label, value in observation.items()
    }
    if len(readings) < len(labels := list(observation.keys())):
        raise ValueError(f"The observation's labels must differ from each other; got {labels}.")
    return readings

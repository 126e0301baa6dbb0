"""From rows of readings to the observations that a learned model's filter takes."""

from collections.abc import Collection, Sequence

import numpy as np

from ..discrete import DiscreteModel
from ..gaussian.learned import StateSpaceModel
from ..gaussian_pomdp.model import GaussianPOMDP
from ..numerics.arrays import Array, Floats, Ints
from ..numerics.codes import MISSING, MixedRadix
from ..simulator import SKIPPED, Simulator
from .columns import Sensor, codes_of
from .episodes import finite


class ModelInputs:
    """Codes the readings, and joins the codes into one number if the model's observations are so.

    Args:
        model: a learned model.
        sensors: the K columns that it reads.
        names_gaps: whether a sensor that has one value more than its labels keeps that value for a
            missing reading, as in a model with a hidden state.
    """

    def __init__(self, model: Simulator, sensors: Sequence[Sensor], names_gaps: bool) -> None:
        self.names_gaps = names_gaps
        self._model = model
        self._sensors = sensors
        self._is_numbered = isinstance(model, DiscreteModel)
        radix = MixedRadix(model.observation_sizes or [1] * len(sensors))
        self._strides = radix.strides[: len(sensors)]
        n_labels = np.array([len(sensor.labels) for sensor in sensors])
        has_gap_value = (radix.sizes[: len(sensors)] > n_labels) & names_gaps
        self._gap_codes = np.where(has_gap_value, n_labels, MISSING)

    def symbols(self, codes: Ints) -> Ints:
        """Return the (N,) joint numbers of (N, K) `codes`.

        A row with a gap for which the model has no value is `SKIPPED`.
        """
        if MISSING not in codes:
            return np.asarray(codes @ self._strides)
        codes = np.where(codes == MISSING, self._gap_codes, codes)
        return np.where((codes == MISSING).any(axis=1), SKIPPED, codes @ self._strides)

    def observations(self, rows: Floats, codes: Ints | None = None) -> Array:
        """Return what the filter takes for (N, columns) `rows`, given their `codes` if known."""
        if isinstance(self._model, StateSpaceModel):
            return finite(rows)
        if isinstance(self._model, GaussianPOMDP):
            return observations_for(self._sensors, self._model.sensors.real_names, rows)
        codes = codes_of(self._sensors, rows) if codes is None else codes
        return self.symbols(codes) if self._is_numbered else codes


def observations_for(sensors: Sequence[Sensor], real: Collection[str], rows: Floats) -> Floats:
    """Return what a learned `GaussianPOMDP` is shown.

    Args:
        sensors: the C columns that it reads.
        real: the names of those that it reads as real numbers. It is shown the codes of the others.
        rows: (N, columns): the env's observations as numbers, with NaN for a gap.

    Returns:
        (N, C), with NaN for a gap.
    """
    values = rows[:, [sensor.column for sensor in sensors]]
    coded = [index for index, sensor in enumerate(sensors) if sensor.name not in real]
    codes = codes_of([sensors[index] for index in coded], rows)
    values[:, coded] = np.where(codes == MISSING, np.nan, codes)
    return values

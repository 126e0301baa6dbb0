"""What a `GaussianPOMDP` shows of its state: real readings, discrete ones, and gaps.

An observation is a row of C numbers, one for each sensor. The real readings are jointly Student's t
or Gaussian, and may be skewed. Each discrete sensor shows the index of its value, and is
independent of the others given the state. NaN is a gap, whose chance depends on the action and not
on the state.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..bayesnet.states import require_distinct
from ..gaussian.matrices import checked_array, real_array
from ..numerics.arrays import Floats, Ints, frozen
from ..numerics.checks import require_count
from ..numerics.kernels import kernel
from ..numerics.probabilities import normalised
from .skew import skewed
from .student import ScaledReadings, StudentDensities

GAUSSIAN_DEGREES = 1000
"""With so many degrees of freedom, Student's t is as good as Gaussian."""
DEFAULT_OUTLIER_RATE = 1e-3
"""Some outliers are always allowed for, so that one wild reading cannot settle a belief."""


class Sensors:
    """The sensors of a model. Each parameter may have a first axis for the A + 1 inputs.

    Args:
        n_actions, n_states: A and S.
        means, covariances, tables, names, degrees_of_freedom, skews, outlier_rate, gap_rates,
            reset_readings: as for `GaussianPOMDP`.

    Attributes:
        means: (A + 1, S, K).
        covariances: (A + 1, S, K, K).
        tables: by name, an (A + 1, S, O) table for each discrete sensor.
        names: those of all C sensors, in the order of an observation.
        real_names: those of the K real ones.
        degrees_of_freedom, outlier_rate: as given.
        skews: (K,).
        gap_rates: (A + 1, C).
        reset_readings: by name, the readings that are the same at every reset.
    """

    def __init__(
        self,
        n_actions: int,
        n_states: int,
        means: ArrayLike,
        covariances: ArrayLike,
        tables: Mapping[str, ArrayLike],
        names: Sequence[str] | None,
        degrees_of_freedom: int,
        skews: ArrayLike,
        outlier_rate: float,
        gap_rates: ArrayLike,
        reset_readings: Mapping[str, float],
    ) -> None:
        def by_input(name: str, value: ArrayLike, *shape: int) -> Floats:
            array = real_array(name, value)
            if array.shape == shape:
                array = np.broadcast_to(array, (n_actions + 1, *shape))
            return checked_array(name, array, (n_actions + 1, *shape))

        size = require_count("The number of real readings", np.atleast_1d(means).shape[-1])
        self.means = by_input("means", means, n_states, size)
        self.covariances = by_input("covariances", covariances, n_states, size, size)
        self.tables = {}
        for name, table in tables.items():
            checked = by_input(name, table, n_states, np.atleast_1d(table).shape[-1])
            self.tables[name] = frozen(normalised(f"The table of {name}", checked))
        self.names = tuple(names or [*(f"observation_{i}" for i in range(size)), *tables])
        require_distinct("the names of the sensors", self.names)
        self.real_names = tuple(name for name in self.names if name not in tables)
        if len(self.real_names) != size or not {*tables, *reset_readings} <= set(self.names):
            raise ValueError(
                f"`names` must list {size} real readings, and each sensor in `tables` or "
                f"`reset_readings`; got {self.names}."
            )
        self.degrees_of_freedom = require_count("degrees_of_freedom", degrees_of_freedom)
        self.skews = checked_array(
            "skews", np.full(size, skews) if np.ndim(skews) == 0 else skews, (size,)
        )
        if np.abs(self.skews).max() >= 1:
            raise ValueError(f"`skews` must be above -1 and below 1; got {skews!r}.")
        if not 0 < outlier_rate < 1:
            raise ValueError(f"`outlier_rate` must be above 0 and below 1; got {outlier_rate!r}.")
        self.outlier_rate = float(outlier_rate)
        rates = np.full(len(self.names), gap_rates) if np.ndim(gap_rates) == 0 else gap_rates
        self.gap_rates = by_input("gap_rates", rates, len(self.names))
        if self.gap_rates.min() < 0 or self.gap_rates.max() > 1:
            raise ValueError("`gap_rates` must be from 0 to 1.")
        self.reset_readings = {name: float(value) for name, value in reset_readings.items()}

        self._reset = n_actions
        self._real_columns = np.array([self.names.index(name) for name in self.real_names])
        self._fixed_columns = [self.names.index(name) for name in self.reset_readings]
        self._prepare_densities()

    def _prepare_densities(self) -> None:
        """Centre the outliers on the states' readings, and make them as wide as all those."""
        variances = np.diagonal(self.covariances, axis1=-2, axis2=-1)
        message = "Each of the `covariances` must be symmetric and positive definite."
        if variances.min() <= 0:
            raise ValueError(message)
        self._centre = self.means.mean(axis=(0, 1))
        self._spread = np.sqrt(self.means.var(axis=(0, 1)) + variances.mean(axis=(0, 1)))
        means = (self.means - self._centre) / self._spread
        scaled = self.covariances / np.outer(self._spread, self._spread)
        if (
            not np.allclose(scaled, scaled.swapaxes(-1, -2))
            or np.linalg.eigvalsh(scaled).min() <= 0
        ):
            raise ValueError(message)
        self._roots = np.linalg.cholesky(scaled)
        self._densities = StudentDensities(
            np.arange(len(means)),
            means,
            scaled,
            self.degrees_of_freedom,
            self.outlier_rate,
            self.skews,
        )

    def likelihoods(self, inputs: Ints, observations: Floats) -> tuple[Floats, Floats]:
        """Return the density of some observations in each state, given which of them are gaps.

        Args:
            inputs: (N,), the action before each, with `START` or A for a reset.
            observations: (N, C).

        Returns:
            (N, S) densities, and the (N,) logarithm of a factor by which each row must be
            multiplied to be in the readings' own units.
        """
        rows = np.array(observations, np.float64)
        if rows.shape != (len(inputs), len(self.names)):
            raise ValueError(
                f"An observation has one number for each of {', '.join(self.names)}; "
                f"got shape {rows.shape[1:]}."
            )
        inputs = inputs % (self._reset + 1)
        if self._fixed_columns:
            rows[np.ix_(inputs == self._reset, self._fixed_columns)] = np.nan
        scaled, log_factors = _scaled(rows, self._real_columns, self._centre, self._spread)
        densities = self._densities.evaluate(ScaledReadings.of(scaled, inputs))
        for name, table in self.tables.items():
            codes = rows[:, self.names.index(name)]
            seen = np.flatnonzero(~np.isnan(codes))
            if not np.isin(codes[seen], range(table.shape[-1])).all():
                raise ValueError(f"{name} must be a whole number, 0 to {table.shape[-1] - 1}.")
            densities[seen] *= table[inputs[seen], :, codes[seen].astype(np.int64)]
        return densities, log_factors

    def sample(self, states: Ints, action: int, rng: Generator) -> Floats:
        """Draw (N, C) observations of (N,) `states` with `rng`, after an `action` or `START`."""
        count = len(states)
        shape = (count, len(self.real_names))
        noise = np.einsum("nij,nj->ni", self._roots[action, states], rng.standard_normal(shape))
        weights = rng.chisquare(self.degrees_of_freedom, (count, 1)) / self.degrees_of_freedom
        scales = np.linalg.norm(self._roots[action, states], axis=2)
        noise = scales * skewed(noise / np.sqrt(weights) / scales, self.skews)
        scaled = self._densities.means[action, states] + noise
        is_outlier = rng.random((count, 1)) < self.outlier_rate
        scaled = np.where(is_outlier, rng.standard_cauchy(shape), scaled)
        rows = np.empty((count, len(self.names)))
        rows[:, self._real_columns] = self._centre + self._spread * scaled
        for name, table in self.tables.items():
            bounds = table[action, states, :-1].cumsum(axis=1)
            rows[:, self.names.index(name)] = (bounds <= rng.random((count, 1))).sum(axis=1)
        if action % (self._reset + 1) == self._reset:
            rows[:, self._fixed_columns] = list(self.reset_readings.values())
        rows[rng.random(rows.shape) < self.gap_rates[action]] = np.nan
        return rows

    def parameters_at(self, action: int) -> bytes:
        """Return bytes that are equal for any `action` or `START` after which the sensors agree."""
        arrays = [self.means, self.covariances, self.gap_rates, *self.tables.values()]
        is_fixed = bool(self._fixed_columns) and action % (self._reset + 1) == self._reset
        return b"".join(array[action].tobytes() for array in arrays) + bytes([is_fixed])

    def to_content(self) -> dict[str, Any]:
        """Return the arguments of `GaussianPOMDP` that describe the sensors."""
        return {
            "means": self.means,
            "covariances": self.covariances,
            "tables": self.tables,
            "names": self.names,
            "degrees_of_freedom": self.degrees_of_freedom,
            "skews": self.skews,
            "outlier_rate": self.outlier_rate,
            "gap_rates": self.gap_rates,
            "reset_readings": self.reset_readings,
        }


@kernel
def _scaled(rows: Floats, columns: Ints, centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Standardise the K real `columns` of (N, C) `rows`, by their (K,) `centre` and `spread`.

    It returns the (N, K) result, and the (N,) log Jacobians of the readings that are not gaps.
    """
    scaled, log_jacobians = np.empty((len(rows), len(columns))), np.zeros(len(rows))
    for i in range(len(columns)):
        column, log_spread = columns[i], math.log(spread[i])
        for row in range(len(rows)):
            scaled[row, i] = (rows[row, column] - centre[i]) / spread[i]
            log_jacobians[row] -= 0.0 if math.isnan(rows[row, column]) else log_spread
    return scaled, log_jacobians

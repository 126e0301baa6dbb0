"""Emissions with real readings beside discrete sensors. Each row has its own emission vector.

Given the probability of each state in each row, the densities are themselves fitted by EM, because
it is not known which rows are outliers, how far into a tail each is, or what a gap would have
shown. One *pass* over the rows finds those under the present densities, and gives the moments for
the next. Each iteration of the HMM's EM makes one pass.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from ...gaussian_pomdp.sensors import DEFAULT_OUTLIER_RATE, GAUSSIAN_DEGREES
from ...gaussian_pomdp.skew import Asymmetries
from ...gaussian_pomdp.student import ReadingMoments, ScaledReadings, StudentDensities
from ...numerics.arrays import Array, Floats, Ints
from ...numerics.codes import MISSING
from ...numerics.kernels import kernel
from ..coded import CodedEpisodes
from ..densities import resolution_of, spread_of
from ..family import TrainingData
from ..hmm.categorical_emissions import CategoricalEmissionModel
from ..hmm.components import EmissionModel, Emissions, MStep, Tying
from ..hmm.em import HMMFit
from ..hmm.forward_backward import MIN_EMISSION_WEIGHT
from .prior import GaussianPrior

# These are round numbers, and were not tuned.
_DEGREES = (3, 5, 10, 30, GAUSSIAN_DEGREES)
"""The degrees of freedom that are tried. A fit starts in the middle, and moves a step at a time."""
_MERGE_DEGREES = (5, GAUSSIAN_DEGREES)
"""Those that are tried when two states are merged, beside the present ones."""
_OVERLAP_ENTRIES = 500_000
"""The overlaps of pairs of states are estimated from evenly spaced rows: this many, times pairs."""
_MAX_OUTLIER_RATE = 0.2
"""If more rows than this fit no state, the model lacks states."""
_PASSES = 2
"""The passes that fit the densities to new counts."""
_MIN_FITTING_SHARE = 0.6
"""If a state's old density takes under this share of its new rows for no outliers, the state has
moved too far for that density to be a good start."""
_WILD_DISTANCE = 10.0
"""In a first guess, a reading that is so many spreads from the median has half of its weight."""
_FIRST_STRENGTH = 10.0
"""The strength of the prior until one has been chosen."""


class GaussianEmissionModel(EmissionModel):
    """The readings of some episodes, divided into real and discrete ones.

    Args:
        data: the episodes.
        real: the places, in `data.sensors`, of the sensors to model by a density.

    Attributes:
        real, discrete: the places of the two kinds of sensor.
        centre, spread: (K,), which scale the real readings.
        readings: the scaled readings.
        is_read: (N,), 1 where a row has any real reading, and otherwise 0.
        categorical: the emissions of the discrete sensors.
        log_scaling: what turns their total log density into that in their own units.
    """

    def __init__(self, data: TrainingData, real: list[int]) -> None:
        coded = data.coded
        self.real = real
        self.discrete = [index for index in range(len(coded.sizes)) if index not in real]
        self.n_emissions = coded.n_rows
        self.emission_of = np.arange(coded.n_rows)

        values = data.episodes.readings[:, [data.sensors[index].column for index in real]]
        values = np.where((coded.readings[:, real] == MISSING) | np.isinf(values), np.nan, values)
        channels = [channel[~np.isnan(channel)] for channel in values.T]
        self.centre = np.array([np.median(channel) for channel in channels])
        self.spread = np.array([spread_of(channel) for channel in channels])
        inputs = coded.inputs
        self.readings = ScaledReadings.of((values - self.centre) / self.spread, inputs)
        self.log_scaling = -float(np.log(self.spread) @ [len(channel) for channel in channels])
        self.is_read = 1.0 * (self.readings.n_seen > 0)
        steps = np.array([resolution_of(channel) for channel in channels]) / self.spread
        groups = np.zeros(coded.n_actions + 1, np.int64)
        # Rounding to a step adds a uniform error, whose variance is the step squared over 12.
        self._first_prior = GaussianPrior(groups, _FIRST_STRENGTH, steps**2 / 12)

        # With no discrete sensor, one that never changes still carries any logged states.
        codes = coded.episodes.readings[:, self.discrete] if self.discrete else 0 * inputs[:, None]
        sizes = [coded.sizes[index] for index in self.discrete] or [1]
        episodes = coded.episodes._replace(readings=codes)
        self.categorical = CategoricalEmissionModel(CodedEpisodes(episodes, sizes, coded.n_actions))
        cells = (self.categorical.emission_of, self.emission_of)
        self._to_categorical = csr_array((np.ones(coded.n_rows), cells))

    def table_counts(self, counts: Floats) -> Floats:
        """Add up (N, S) `counts` by the emission vectors of the discrete sensors."""
        return np.asarray(self._to_categorical @ counts)

    def fitted(self, counts: Floats) -> "GaussianEmissions":
        tables = self.categorical.fitted(self.table_counts(counts))
        degrees = _DEGREES[len(_DEGREES) // 2]
        start = self.first_guess(counts, degrees, DEFAULT_OUTLIER_RATE, np.zeros(len(self.real)))
        last = self.passes(start, self._first_prior, counts, _PASSES)
        prior = self._first_prior.with_best_groups(last.moments).with_best_strength(last.moments)
        return GaussianEmissions(self, counts, tables, prior, last)

    def first_guess(
        self, counts: Floats, degrees: int, outlier_rate: float, skews: Floats
    ) -> StudentDensities:
        """Fit each channel alone to (N, S) `counts`, and take the other parameters as given."""
        weights, firsts, seconds = np.split(counts.T @ self._powers, 3, axis=1)
        weights += np.finfo(float).eps
        means = firsts / weights
        variances = np.maximum(seconds / weights - means**2, 0) + self._first_prior.rounding
        covariances = variances[..., None] * np.eye(len(self.real))
        groups = self._first_prior.groups
        return StudentDensities(
            groups, means[None], covariances[None], degrees, outlier_rate, skews
        )

    @cached_property
    def _powers(self) -> Floats:
        """(N, 3 K): a weight for each reading, times the powers 0, 1 and 2 of that reading."""
        values = np.nan_to_num(self.readings.values)
        weights = ~np.isnan(self.readings.values) / (1 + (values / _WILD_DISTANCE) ** 4)
        return np.hstack([weights, weights * values, weights * values**2])

    def passes(
        self, densities: StudentDensities, prior: GaussianPrior, counts: Floats, n_passes: int
    ) -> "_Pass":
        """Make `n_passes` from some `densities`, under a `prior`, for (N, S) `counts`."""
        n_read = self.is_read @ counts
        last = _Pass(densities, *densities.moments(self.readings, counts), n_read)
        for _ in range(n_passes - 1):
            densities = last.improved(prior)
            last = _Pass(densities, *densities.moments(self.readings, counts), n_read)
        return last


class _Pass(NamedTuple):
    """The result of one pass.

    Attributes:
        densities: those under which it was made.
        moments: by input and state.
        asymmetries: what is left of each channel's skew.
        log_density: the expected log density of the rows.
        n_read: (S,), the expected number of rows with any real reading.
    """

    densities: StudentDensities
    moments: ReadingMoments
    asymmetries: Asymmetries
    log_density: float
    n_read: Floats

    def improved(self, prior: GaussianPrior, degrees: int | None = None) -> StudentDensities:
        """Do the M-step under a `prior`, and change to other `degrees` of freedom if given."""
        means, covariances = prior.estimates(prior.pooled(self.moments))
        rate = 1 - self.moments.counts.sum() / self.n_read.sum()
        rate = min(max(rate, DEFAULT_OUTLIER_RATE), _MAX_OUTLIER_RATE)
        degrees = degrees or self.densities.degrees
        skews = self.asymmetries.improved(self.densities.skews)
        return StudentDensities(prior.groups, means, covariances, degrees, rate, skews)

    def log_marginal(self, prior: GaussianPrior) -> float:
        """Bound the log density of the rows, with the parameters integrated out under a `prior`.

        Given the outliers, the weights and the gaps, the readings are Gaussian. So the bound is
        `log_density`, with its Gaussian part replaced by the marginal likelihood of the moments.
        """
        densities = self.densities
        counts, weights, sums, squares = self.moments
        means = densities.means[densities.groups]
        cross = (weights[..., None] * means - 2 * sums)[..., None] * means[..., None, :]
        distances = np.sum(densities.precisions[densities.groups] * (squares + cross))
        widths = densities.log_determinants[densities.groups] + means.shape[-1] * np.log(2 * np.pi)
        gaussian = -(distances + np.sum(counts * widths)) / 2
        skew_cost = np.count_nonzero(densities.skews) * np.log1p(counts.sum()) / 2  # As in BIC.
        return float(self.log_density - gaussian + prior.log_marginal(self.moments) - skew_cost)


@dataclass(frozen=True)
class GaussianEmissions(Emissions):
    """The densities of the real readings, and the tables of the discrete ones.

    Attributes:
        model: the readings.
        counts: (N, S), the probability of each state in each row.
        tables: the discrete sensors.
        prior: that of the densities.
        last: the last pass for these counts.
    """

    model: GaussianEmissionModel
    counts: Floats
    tables: Emissions
    prior: GaussianPrior
    last: _Pass

    @property
    def densities(self) -> StudentDensities:
        """The best densities for the counts, in the units of the scaled readings."""
        return self.last.improved(self.prior)

    def reordered(self, order: Ints) -> Self:
        """Return the densities with their states in another `order`. `with_counts` must follow."""
        moments = ReadingMoments._make(each[:, order] for each in self.last.moments)
        return replace(self, counts=self.counts[:, order], last=self.last._replace(moments=moments))

    def with_counts(self, counts: Floats) -> Self:
        model = self.model
        old = self.densities
        last = None
        if counts.shape == self.counts.shape:
            last = model.passes(old, self.prior, counts, 1)
        if last and all(last.moments.counts.sum(axis=0) + 1 >= _MIN_FITTING_SHARE * last.n_read):
            last = model.passes(last.improved(self.prior), self.prior, counts, _PASSES - 1)
        else:
            # Two states can stand in for one with other tails, so a merge must try those too.
            is_merge = counts.shape[1] < self.counts.shape[1]
            choices = sorted({old.degrees, *_MERGE_DEGREES}) if is_merge else [old.degrees]
            starts = [
                model.first_guess(counts, each, old.outlier_rate, old.skews) for each in choices
            ]
            options = [model.passes(start, self.prior, counts, _PASSES) for start in starts]
            last = max(options, key=lambda option: option.log_marginal(self.prior))
        tables = self.tables.with_counts(model.table_counts(counts))
        return replace(self, counts=counts, tables=tables, last=last)

    def with_best_priors(self, tying: Tying) -> Self:
        prior = self.prior
        last = self.last
        if tying == "untie":
            prior = prior._replace(groups=np.arange(len(prior.groups)))
        if tying == "search":
            prior = prior.with_best_groups(last.moments)
            place = _DEGREES.index(last.densities.degrees)
            options = [
                self.model.passes(last.improved(prior, degrees), prior, self.counts, _PASSES + 1)
                for degrees in _DEGREES[max(place - 1, 0) : place + 2]
            ]
            last = max(options, key=lambda option: option.log_marginal(prior))
        prior = prior.with_best_strength(last.moments)
        return replace(self, tables=self.tables.with_best_priors(tying), prior=prior, last=last)

    def m_step(self) -> MStep:
        model = self.model
        tables_step = self.tables.m_step()
        table_weights = np.zeros((model.categorical.n_emissions, self.counts.shape[1]), np.float32)
        densities: StudentDensities | None = None

        def step(
            counts: Floats, earlier: Floats, momentum: float, variational: bool, weights: Array
        ) -> None:
            """The densities are point estimates even in variational EM, which keeps the bound."""
            nonlocal densities
            if momentum:
                counts = np.maximum((1 + momentum) * counts - momentum * earlier, 0)
            if densities is None:  # EM starts from this component's own counts.
                densities = self.densities
            else:
                densities = model.passes(densities, self.prior, counts, 1).improved(self.prior)
            table_counts = model.table_counts(counts)
            tables_step(table_counts, table_counts, 0.0, variational, table_weights)
            real = densities.evaluate(model.readings)
            _fill_weights(real, table_weights, model.categorical.emission_of, weights)

        return step

    def log_marginals(self) -> list[float]:
        real = self.last.log_marginal(self.prior) + self.model.log_scaling
        return [real, *self.tables.log_marginals()]

    def merge_gains(self, first: Ints, second: Ints) -> list[Floats]:
        real = self.prior.merge_gains(self.last.moments, first, second)
        # The moments of two overlapping states make them look further apart than they are, by what
        # the readings say about which of the two it is.
        stride = len(self.counts) * len(first) // _OVERLAP_ENTRIES + 1
        in_rows = stride * _pair_entropies(self.counts[::stride], first, second)
        in_all = _pair_entropies(self.counts.sum(axis=0, keepdims=True), first, second)
        return [real + in_all - in_rows, *self.tables.merge_gains(first, second)]

    def action_groups(self, index: int) -> Ints:
        if index in self.model.real:
            return self.prior.groups
        return self.tables.action_groups(self.model.discrete.index(index))

    def probabilities(self) -> list[Floats]:
        """Return no table: the exported network holds only the hidden process."""
        return []


def emissions_of(fit: HMMFit) -> GaussianEmissions:
    """Return the emissions of a `fit` to data that has a `GaussianEmissionModel`."""
    return cast(GaussianEmissions, fit.emissions)


def _pair_entropies(counts: Floats, first: Ints, second: Ints) -> Floats:
    """Return the entropy of the choice between `first` and `second`, over the rows of `counts`."""
    alone = entr(counts).sum(axis=0)
    together = entr(counts[:, first] + counts[:, second]).sum(axis=0)
    return np.asarray(alone[first] + alone[second] - together)


@kernel
def _fill_weights(real: Floats, tables: Array, vector_of: Ints, weights: Array) -> None:
    """Set (N, W) `weights` to (N, S) `real` densities times each row's vector of the `tables`.

    The largest weight of a row is 1, so that float32 holds them.
    """
    for row in range(len(real)):
        largest = 0.0
        for state in range(real.shape[1]):
            real[row, state] *= tables[vector_of[row], state]
            largest = max(largest, real[row, state])
        scale = 1 / largest
        for state in range(real.shape[1]):
            weights[row, state] = max(real[row, state] * scale, MIN_EMISSION_WEIGHT)

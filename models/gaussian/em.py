"""Maximum-likelihood parameters of a `LinearGaussian`, by expectation-maximisation (EM).

The E step is the Kalman smoother. The M step is three linear regressions on its expectations: of
the first state on a constant, of each state on the last one and the control, and of each reading on
its state. A missing channel is one more hidden variable.

Plain EM creeps when the noise is large, so it is accelerated by SQUAREM (Varadhan and Roland, 2008;
see the R package SQUAREM). That extrapolates along two EM steps, and the result is kept only if it
is more likely. Covariances are extrapolated as their roots, which keeps them positive.

EM all but stops where a variance is far too small, although that is no maximum. So whenever it
stalls, each free variance is tried at much larger sizes, and the climb goes on if one is better.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .. import display
from ..filters.kalman.series import Series, forward
from ..filters.kalman.smoothing import Smoothed, backward
from ..numerics.arrays import Array, Floats
from ..numerics.checks import require_choice, require_count
from .linear import PARAMETERS, LinearGaussian
from .matrices import covariance_root

NOISES = ("transition_noise", "sensor_noise")
"""The parameters that are fitted by default. They leave the meaning of the state as it is."""
TOLERANCE = 1e-3
"""A gain in log-likelihood below this is negligible: one standard error in a parameter is 0.5."""
_COVARIANCES = (*NOISES, "start_covariance")
"""The parameters that must stay positive semi-definite."""
_STEP_GROWTH = 4.0
"""The longest extrapolation grows by this factor after a success, and shrinks after a failure."""
_INFLATIONS = (1e1, 1e3, 1e6, 1e9, 1e12)
"""The factors by which a variance is raised, to see whether EM has stalled. Round numbers."""
_COLLINEAR = 1e-13
"""Regressors are collinear in a direction that has under this share of their second moment."""


class ModelFit(NamedTuple):
    """A fitted model.

    Attributes:
        model: the model with the fitted parameters.
        parameters: those parameters, by name.
        log_likelihood: the log density of all the readings under it, given the actions.
        converged: whether the search stopped improving before its iterations ran out.
    """

    model: Any
    parameters: dict[str, Any]
    log_likelihood: float
    converged: bool

    def _repr_html_(self) -> str:
        facts = {"log-likelihood": f"{self.log_likelihood:,.2f}", "converged": self.converged}
        return display.summary("ModelFit", display.facts(facts), *display.arrays(self.parameters))


class _Moments(NamedTuple):
    """Expected sums, over some `cases`, for a regression with regressors z and residuals r."""

    zz: Floats
    rz: Floats
    rr: Floats
    cases: int


def fit_linear(
    model: LinearGaussian,
    series: Series,
    free: Collection[str] = NOISES,
    iterations: int = 200,
    tolerance: float = TOLERANCE,
) -> ModelFit:
    """Climb from a model to a local maximum of the likelihood.

    A direction in which a covariance is zero stays so, and its equation is then not fitted.

    Args:
        model: the first guess, which also holds the parameters that are not fitted.
        series: the episodes, whose shapes and actions the caller has checked.
        free: the names of the parameters to fit, from `PARAMETERS`.
        iterations: the most cycles of SQUAREM. Each takes three passes of the smoother.
        tolerance: it stops once two cycles in a row each gain less log-likelihood than this.

    Returns:
        The fit.
    """
    for name in free:
        require_choice("parameter", name, PARAMETERS)
    if not free:
        raise ValueError(f"`free` must name at least one of: {', '.join(PARAMETERS)}.")
    log_likelihood, improved = em_step(model, series, free)
    longest = _STEP_GROWTH
    small_gains = 0
    for _ in range(require_count("iterations", iterations)):
        before = log_likelihood
        log_likelihood, second = em_step(improved, series, free)
        start, middle, end = (_coordinates(each, free) for each in (model, improved, second))
        velocity = middle - start
        curvature = end - middle - velocity
        length = np.linalg.norm(velocity) / (np.linalg.norm(curvature) or np.inf)
        length = min(max(float(length), 1.0), longest)
        model, improved = improved, second
        is_better = False
        with suppress(ValueError), np.errstate(all="ignore"):  # It may go too far to filter.
            far = _at(start + 2 * length * velocity + length**2 * curvature, model, free)
            _, steadied = em_step(far, series, free)
            candidate, after = em_step(steadied, series, free)
            if is_better := candidate >= log_likelihood:
                model, improved = steadied, after
                log_likelihood = candidate
        if not is_better:
            longest = max(length / _STEP_GROWTH, 1.0)
        elif length == longest:
            longest *= _STEP_GROWTH
        is_small = log_likelihood - before < tolerance
        small_gains = small_gains + 1 if is_small else 0
        if small_gains == 2:
            inflated = _inflated(model, series, free, to_beat=log_likelihood + tolerance)
            if inflated is None:
                break
            model = inflated
            log_likelihood, improved = em_step(model, series, free)
            small_gains = 0
    parameters = {name: getattr(model, name) for name in free}
    return ModelFit(model, parameters, log_likelihood, small_gains == 2)


def _inflated(
    model: LinearGaussian, series: Series, free: Collection[str], to_beat: float
) -> LinearGaussian | None:
    """Look for a more likely model that has one variance much larger.

    Args:
        model, series, free: as for `fit_linear`.
        to_beat: the log-likelihood that it must exceed.

    Returns:
        The best that was found, or None.
    """
    best = None
    current = to_beat
    for name in filter(free.__contains__, _COVARIANCES):
        for i in range(len(getattr(model, name))):
            for factor in _INFLATIONS:
                covariance = getattr(model, name).copy()
                covariance[i, i] *= factor
                candidate = model.replace(**{name: covariance})
                found = forward(candidate, series).log_likelihoods[series.bounds[1:] - 1].sum()
                if found > to_beat:
                    best = candidate
                    to_beat = found
                elif found < current - 1:  # It is clearly past the peak.
                    break
    return best


def em_step(
    model: LinearGaussian, series: Series, free: Collection[str]
) -> tuple[float, LinearGaussian]:
    """Take one step of plain EM.

    Args:
        model, series, free: as for `fit_linear`.

    Returns:
        The log-likelihood of the given model, and a model that is at least as likely.
    """
    filtered = forward(model, series, smoothing=True)
    smoothed = backward(model, series, filtered, summed=True)
    first, last = series.bounds[:-1], series.bounds[1:] - 1
    # At an episode's last step, the smoothed covariance is the filtered one.
    last_nodes = filtered.nodes[last - first if filtered.shares_path else last]
    at_ends = _summed(filtered._replace(nodes=last_nodes).roots())
    at_starts = _summed(smoothed.roots[:1] if filtered.shares_path else smoothed.roots[first])
    total = _summed(smoothed.roots)

    deviations = smoothed.means[first] - model.start_mean
    starts = _Moments(
        zz=np.full((1, 1), float(len(first))),
        rz=deviations.sum(axis=0)[:, None],
        rr=deviations.T @ deviations + at_starts,
        cases=len(first),
    )
    transitions = _transition_moments(model, series, smoothed, total - at_ends, total - at_starts)
    readings = _reading_moments(model, series.readings, smoothed, total)
    dynamics = ("transition", "control", "transition_offset")
    changes = (
        _regress(model, starts, ("start_mean",), "start_covariance", free)
        | _regress(model, transitions, dynamics, "transition_noise", free)
        | _regress(model, readings, ("sensor", "sensor_offset"), "sensor_noise", free)
    )
    return float(filtered.log_likelihoods[last].sum()), model.replace(**changes)


def _summed(roots: Floats, others: Floats | None = None) -> Floats:
    """Return the sum of `root @ other.T` over (P, D, D) arrays. By default, `others` is `roots`."""
    flat = roots.reshape(len(roots), -1)
    products = flat.T @ (flat if others is None else others.reshape(flat.shape))
    return np.asarray(np.einsum("ikjk->ij", products.reshape(roots.shape[1:] * 2)))


def _transition_moments(
    model: LinearGaussian, series: Series, smoothed: Smoothed, before: Floats, after: Floats
) -> _Moments:
    """Add up the regression of each state on the last state, the control and a constant.

    Args:
        model, series, smoothed: the E step's arguments and its result.
        before, after: (D, D), the summed covariances of the states on either side of a step.
    """
    size = model.state_size
    transition = model.transition
    ones = np.ones((len(smoothed.means) - 1, 1))
    regressors = np.hstack([smoothed.means[:-1], model.controls(series.actions[1:]), ones])
    weights = np.column_stack([transition, model.control, model.transition_offset])
    residuals = smoothed.means[1:] - regressors @ weights.T
    between_episodes = series.bounds[1:-1] - 1
    regressors[between_episodes] = residuals[between_episodes] = 0
    across = _summed(smoothed.roots, smoothed.lagged)
    zz, rz = regressors.T @ regressors, residuals.T @ regressors
    zz[:size, :size] += before
    residual_by_state = across - transition @ before
    rz[:, :size] += residual_by_state
    rr = residuals.T @ residuals + after - transition @ across.T - residual_by_state @ transition.T
    return _Moments(zz, rz, rr, len(ones) - len(between_episodes))


def _reading_moments(
    model: LinearGaussian, readings: Floats, smoothed: Smoothed, total: Floats
) -> _Moments:
    """Add up the regression of each reading on its state and a constant.

    Args:
        model, readings, smoothed: the E step's model, its (N, K) readings and its result.
        total: (D, D), the sum of all the states' covariances.
    """
    size = model.state_size
    noise = model.sensor_noise
    zz = np.zeros((size + 1, size + 1))
    rz = np.zeros((len(noise), size + 1))
    rr = np.zeros_like(noise)
    cases = 0
    for seen, rows in _patterns(readings):
        means = smoothed.means[rows]
        spread = total if len(means) == len(readings) else _summed(smoothed.roots[rows])
        # A missing channel's noise is known only as far as it is correlated with the others'.
        fill = noise[:, seen] @ _inverse(noise[np.ix_(seen, seen)])
        fill[seen] = np.eye(fill.shape[1])
        regressors = np.column_stack([means, np.ones(len(means))])
        residuals = (readings[rows] - model.reading_mean(means))[:, seen] @ fill.T
        sensor = fill @ model.sensor[seen]
        zz += regressors.T @ regressors
        zz[:size, :size] += spread
        rz += residuals.T @ regressors
        rz[:, :size] -= sensor @ spread
        rr += residuals.T @ residuals + sensor @ spread @ sensor.T
        rr += len(means) * (noise - fill @ noise[seen])
        cases += len(means)
    return _Moments(zz, rz, rr, cases)


def _patterns(readings: Floats) -> list[tuple[Array, Array | slice]]:
    """Return each (K,) mask of channels that were read together, with the rows that have it."""
    seen = ~np.isnan(readings)
    if seen.all():
        return [(seen[0], slice(None))]
    order = np.lexsort(seen.T)
    changes = np.flatnonzero(np.diff(seen[order], axis=0).any(axis=1)) + 1
    return [(seen[rows[0]], rows) for rows in np.split(order, changes) if seen[rows[0]].any()]


def _regress(
    model: LinearGaussian,
    moments: _Moments,
    coefficients: tuple[str, ...],
    noise: str,
    free: Collection[str],
) -> dict[str, Floats]:
    """Solve one regression. A coefficient that the data cannot determine keeps its value.

    Args:
        model: holds the current parameters, against which the residuals were taken.
        moments: the regression's sums.
        coefficients: the names of its matrices and its offset, in the order of the regressors.
        noise: the name of its covariance.
        free: the names of the parameters that may change.

    Returns:
        The new parameters, by name.
    """
    if not moments.cases:
        return {}
    current = [getattr(model, name) for name in coefficients]
    widths = [value.size // len(value) for value in current]
    is_free = np.repeat([name in free for name in coefficients], widths)
    change = np.zeros_like(moments.rz)
    change[:, is_free] = moments.rz[:, is_free] @ _inverse(moments.zz[np.ix_(is_free, is_free)])
    parts = np.split(change, np.cumsum(widths)[:-1], axis=1)
    fitted = {
        name: value + part.reshape(value.shape)
        for name, value, part in zip(coefficients, current, parts, strict=True)
    }
    if noise in free:
        covariance = (moments.rr - change @ moments.rz.T) / moments.cases
        root = covariance_root((covariance + covariance.T) / 2)  # This drops negative round-off.
        fitted[noise] = root @ root.T
    return fitted


def _inverse(moment: Floats) -> Floats:
    """Return a generalised inverse of a second moment, whose cut-off does not depend on units."""
    scales = np.sqrt(np.where(moment.diagonal() > 0, moment.diagonal(), 1.0))
    scaling = np.outer(scales, scales)
    return np.asarray(np.linalg.pinv(moment / scaling, _COLLINEAR, hermitian=True) / scaling)


def _coordinates(model: LinearGaussian, free: Collection[str]) -> Floats:
    """Return the free parameters as one vector, with each covariance as its root."""
    parts = [
        covariance_root(getattr(model, name)) if name in _COVARIANCES else getattr(model, name)
        for name in free
    ]
    return np.concatenate([part.ravel() for part in parts])


def _at(coordinates: Floats, model: LinearGaussian, free: Collection[str]) -> LinearGaussian:
    """Return `model` with the free parameters that `_coordinates` would turn into this vector."""
    changes = unflattened(coordinates, {name: getattr(model, name) for name in free})
    for name in changes.keys() & set(_COVARIANCES):
        changes[name] = changes[name] @ changes[name].T
    return model.replace(**changes)


def unflattened(vector: Floats, like: Mapping[str, Floats]) -> dict[str, Floats]:
    """Cut a `vector` into arrays with the names and the shapes of those in `like`."""
    parts = np.split(vector, np.cumsum([value.size for value in like.values()])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(like, parts, strict=True)}

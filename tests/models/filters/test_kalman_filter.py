"""The Kalman filter and smoother, against brute-force conditioning and filterpy."""

from fractions import Fraction

import numpy as np
import pytest
from filterpy import kalman as filterpy
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, solve_discrete_are
from scipy.stats import multivariate_normal

from beliefgym.models import FunctionModel, GaussianModel, KalmanFilter, LinearGaussian
from beliefgym.models.filters.kalman import series
from beliefgym.models.filters.kalman.smoothing import backward


def assert_close(actual, desired, tolerance=1e-9):
    assert_allclose(actual, desired, rtol=tolerance, atol=tolerance)


def conditioned(model, controls, readings, known_steps):
    """Build the joint normal of a whole episode, and condition it on the first readings."""
    steps, size = len(readings), model.state_size
    means = [model.start_mean]
    maps = [np.eye(size, steps * size)]
    for t, control in enumerate(controls, 1):
        pushed = model.control @ control + model.transition_offset
        means.append(model.transition @ means[-1] + pushed)
        maps.append(model.transition @ maps[-1] + np.eye(size, steps * size, t * size))
    noises = block_diag(model.start_covariance, *[model.transition_noise] * (steps - 1))
    mean, covariance = np.concatenate(means), np.vstack(maps) @ noises @ np.vstack(maps).T
    seen = (~np.isnan(readings) & (np.arange(steps) < known_steps)[:, None]).ravel()
    log_density = 0.0
    if seen.any():
        sensor = np.kron(np.eye(steps), model.sensor)[seen]
        noise = np.kron(np.eye(steps), model.sensor_noise)[np.ix_(seen, seen)]
        errors = (readings - model.sensor_offset).ravel()[seen] - sensor @ mean
        spread = sensor @ covariance @ sensor.T + noise
        gain = np.linalg.solve(spread, sensor @ covariance).T
        mean, covariance = mean + gain @ errors, covariance - gain @ sensor @ covariance
        log_density = multivariate_normal(cov=spread).logpdf(errors)
    blocks = covariance.reshape(steps, size, steps, size)[np.arange(steps), :, np.arange(steps)]
    return mean.reshape(steps, size), blocks, log_density


def as_functions(model):
    shared = ("transition_noise", "sensor_noise", "start_mean", "start_covariance", "action_bounds")
    return GaussianModel(
        transition=model.transition_mean,
        observe=model.reading_mean,
        **{name: getattr(model, name) for name in shared},
    )


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("form", [lambda model: model, as_functions], ids=["linear", "unscented"])
def test_it_equals_conditioning_the_joint_normal(seed, form, random_linear, simulate):
    rng = np.random.default_rng(seed)
    size, channels, controls = rng.integers(1, 5 if seed < 20 else 20, 3)
    model = random_linear(rng, size, channels, controls, singular=seed % 3 == 0)
    actions, readings = simulate(model, 3, 7, rng)
    if seed % 2:
        readings[rng.random(readings.shape) < 0.3] = np.nan
    tracker = KalmanFilter(form(model))
    filtered, smoothed = tracker.beliefs(actions, readings), tracker.smooth(actions, readings)
    online = tracker.start(readings[:, 0])
    for t in range(8):
        online = tracker.update(online, actions[:, t - 1], readings[:, t]) if t else online
        for episode in range(3):
            means, covariances, log_density = conditioned(
                model, actions[episode], readings[episode], t + 1
            )
            for belief in (filtered[episode, t], online[episode]):
                assert_close(belief.mean(), means[t])
                assert_close(belief.covariance(), covariances[t])
                assert_close(belief.log_likelihood, log_density)
    assert_close(smoothed[-1].mean(), means)
    assert_close(smoothed[-1].covariance(), covariances)
    assert_close(tracker.log_likelihood(actions, readings)[-1], log_density)


def test_it_agrees_with_filterpy_into_the_steady_state_and_out_again(random_linear, simulate):
    rng = np.random.default_rng(0)
    model = random_linear(rng, 4, 2, 0).replace(transition_offset=0, sensor_offset=0)
    readings = list(simulate(model, 1, 900, rng)[1][0])
    readings[400:403] = [None] * 3
    peer = filterpy.KalmanFilter(4, 2)
    peer.F, peer.H = model.transition, model.sensor
    peer.Q, peer.R = model.transition_noise, model.sensor_noise
    peer.x, peer.P = model.start_mean, model.start_covariance
    means, covariances = [], []
    for reading in readings:
        peer.update(reading)
        means.append(peer.x)
        covariances.append(peer.P)
        peer.predict()
    filtered = KalmanFilter(model).beliefs(None, readings)
    assert_close(filtered.mean(), means)
    assert_close(filtered.covariance(), covariances)
    means, covariances, _, _ = peer.rts_smoother(np.array(means), np.array(covariances))
    smoothed = KalmanFilter(model).smooth(None, readings)
    assert_close(smoothed.mean(), means)
    assert_close(smoothed.covariance(), covariances)


def test_the_unscented_filter_and_smoother_agree_with_filterpy(simulate):
    def swing(x):
        return np.stack([x[..., 0] + 0.1 * x[..., 1], x[..., 1] - np.sin(x[..., 0])], axis=-1)

    model = GaussianModel(
        transition=lambda states, actions: swing(states),
        observe=lambda states: np.sin(states[:, :1]),
        transition_noise=[0.001, 0.01],
        sensor_noise=0.05,
        start_mean=[1.0, 0.0],
        start_covariance=0.1,
    )
    readings = simulate(model, 1, 40, np.random.default_rng(0))[1][0]
    points = filterpy.JulierSigmaPoints(2, kappa=1.0)
    peer = filterpy.UnscentedKalmanFilter(
        2, 1, 1.0, lambda x: np.sin(x[:1]), lambda x, dt: swing(x), points
    )
    peer.x, peer.P = model.start_mean, model.start_covariance
    peer.Q, peer.R = model.transition_noise, model.sensor_noise
    means, covariances = [], []
    for reading in readings:
        peer.sigmas_f = points.sigma_points(peer.x, peer.P)  # filterpy does not draw them again.
        peer.update(reading)
        means.append(peer.x)
        covariances.append(peer.P)
        peer.predict()
    filtered = KalmanFilter(model).beliefs(None, readings)
    assert_close(filtered.mean(), means)
    assert_close(filtered.covariance(), covariances)
    means, covariances, _ = peer.rts_smoother(np.array(means), np.array(covariances))
    smoothed = KalmanFilter(model).smooth(None, readings)
    assert_close(smoothed.mean(), means)
    assert_close(smoothed.covariance(), covariances)


def test_a_vague_start_and_a_precise_sensor_give_the_exact_line_fit():
    # The variances span 24 orders of magnitude, and the textbook update loses every digit.
    model = LinearGaussian(
        transition=[[1, 1], [0, 1]],
        sensor=[1, 0],
        transition_noise=0,
        sensor_noise=1e-12,
        start_covariance=1e12,
    )
    times = np.arange(50)
    readings = 3 + 0.5 * times + 1e-6 * np.random.default_rng(0).standard_normal(50)
    design = np.column_stack([np.ones(50), times])
    first = KalmanFilter(model).smooth(None, readings)[0]
    assert_close(first.mean(), np.linalg.lstsq(design, readings)[0], 1e-12)
    assert_allclose(first.covariance(), 1e-12 * np.linalg.inv(design.T @ design), rtol=1e-9)


def test_two_nearly_equal_precise_sensors_match_exact_fractions():
    tiny = 2.0**-30
    sensor = np.array([[1, 1], [1, 1 + tiny]])
    model = LinearGaussian(
        transition=np.eye(2), sensor=sensor, transition_noise=0, sensor_noise=tiny**2
    )
    exact = np.vectorize(Fraction)(sensor)
    (a, b), (_, d) = np.eye(2, dtype=int) + exact.T @ exact / Fraction(tiny) ** 2
    expected = np.array([[d, -b], [-b, a]]) / (a * d - b * b)
    assert_close(KalmanFilter(model).start([0, 0]).covariance(), expected.astype(float), 1e-6)


def test_a_million_steps_stay_accurate():
    rng = np.random.default_rng(0)
    count = 1_000_000
    readings = 5 + rng.standard_normal(count)
    readings[rng.random(count) < 0.1] = np.nan
    # A constant never reaches a steady state, and its posterior has a closed form.
    constant = LinearGaussian(transition=1, sensor=1, transition_noise=0, sensor_noise=1)
    precision = 1 + np.count_nonzero(~np.isnan(readings))
    first_and_last = KalmanFilter(constant).smooth(None, readings)[[0, -1]]
    assert_allclose(first_and_last.mean(), np.nansum(readings) / precision, rtol=1e-9)
    assert_allclose(first_and_last.covariance(), 1 / precision, rtol=1e-9)


def test_the_steady_state_solves_the_riccati_equation(random_linear):
    model = random_linear(np.random.default_rng(1), 3, 1, 0)
    tracker = KalmanFilter(model)
    predicted = tracker.update(tracker.beliefs(None, np.zeros(5000))[-1]).covariance()
    noises = (model.transition_noise, model.sensor_noise)
    assert_close(predicted, solve_discrete_are(model.transition.T, model.sensor.T, *noises), 1e-12)


def test_a_noiseless_channel_that_repeats_another_adds_nothing():
    shared = {"transition": 0.9, "transition_noise": 1, "sensor_noise": 0}
    once = KalmanFilter(LinearGaussian(sensor=1, **shared)).smooth(None, [1, 2])
    twice = KalmanFilter(LinearGaussian(sensor=[[1], [3]], **shared)).smooth(None, [[1, 3], [2, 6]])
    assert_close(twice.mean(), [[1], [2]])
    assert_close(twice.covariance(), 0)
    assert_close(twice.log_likelihood, once.log_likelihood)


def test_single_numbers_need_no_axis_and_the_first_reading_may_be_left_out():
    model = LinearGaussian(transition=1, control=1, sensor=1, transition_noise=0, sensor_noise=1)
    tracker = KalmanFilter(model)
    belief = tracker.update(tracker.start(), 0.7, 1.7)
    assert_close(belief.mean(), [1.2])
    assert_close(belief.covariance(), [[0.5]])
    assert_close(tracker.start([2, None, 4]).mean(), [[1], [0], [2]])
    named = KalmanFilter(model.replace(action_bounds=None, action_names=["up"]))
    assert_close(named.beliefs(["up", "up"], [None, None]).mean(), [[0], [1], [2]])
    assert_close(tracker.beliefs([0.7], [1.7]).mean(), [[0], [1.2]])
    assert_close(tracker.beliefs([0.7], [None, 1.7]).mean(), [[0], [1.2]])


def test_sigma_points_and_draws_have_the_beliefs_moments(random_linear):
    belief = KalmanFilter(random_linear(np.random.default_rng(0), 4, 1, 0)).start([0.3])
    states, weights = belief.weighted_states()
    assert_close(weights @ states, belief.mean())
    assert_close(np.cov(states.T, aweights=weights, bias=True), belief.covariance())
    drawn = belief.sample(100_000, np.random.default_rng(0))
    assert_close(np.cov(drawn.T), belief.covariance(), 0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.start([1, 2, 3]), r"readings of shape \(2,\)"),
        (lambda f: f.start([1, np.inf]), "infinite"),
        (lambda f: f.start("warm"), "real numbers"),
        (lambda f: f.update(f.start(), 1.5, [0, 0]), "out of the bounds"),
        (lambda f: f.update(f.start(), np.nan, [0, 0]), "NaN"),
        (lambda f: f.update(f.start(), None, [0, 0]), "needs an action"),
        (lambda f: f.update(np.zeros(2), 0.0, [0, 0]), "GaussianBelief"),
        (lambda f: f.smooth([0.0], np.zeros((4, 2))), "as many readings as actions"),
        (lambda f: f.smooth([0.0], np.zeros((2, 3))), r"shape \(steps, 2\)"),
    ],
)
def test_bad_input_is_named(call, message, random_linear):
    model = random_linear(np.random.default_rng(0), 2, 2, 1).replace(action_bounds=(-1, 1))
    with pytest.raises(ValueError, match=message):
        call(KalmanFilter(model))


def test_other_models_and_overflow_are_refused():
    with pytest.raises(ValueError, match="particle filter"):
        KalmanFilter(FunctionModel(print, print, print))
    unstable = LinearGaussian(transition=10, sensor=0, transition_noise=1, sensor_noise=1)
    with pytest.raises(ValueError, match="overflowed"):
        KalmanFilter(unstable).beliefs(None, np.zeros(400))


def test_code_compiled_for_the_models_sizes_gives_the_same_bits(monkeypatch, random_linear):
    rng = np.random.default_rng(0)
    model = random_linear(rng, 2, 2, 1)
    bounds = np.append(0, rng.integers(1, 40, 70).cumsum())
    episodes = series.Series(rng.random((bounds[-1], 1)), rng.random((bounds[-1], 2)), bounds)
    results = []
    for threshold in (np.inf, 0):
        monkeypatch.setattr(series, "_MIN_STEPS_TO_UNROLL", threshold)
        filtered = series.forward(model, episodes, smoothing=True)
        results.append([*filtered, *backward(model, episodes, filtered, summed=True)])
    for general, unrolled in zip(*results, strict=True):
        np.testing.assert_array_equal(general, unrolled)

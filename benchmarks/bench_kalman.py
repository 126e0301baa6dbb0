"""The Kalman filter, smoother and EM against the fastest of dynamax, statsmodels and filterpy.

Everything is float64. Unless a row says otherwise, the model tracks a position and a velocity in
the plane from two readings. Our linear filter reuses a covariance once it is steady, here after
about 150 steps, and so does statsmodels. The rows with gaps show the cost without that.
"""

from functools import partial

import numpy as np
from harness import Row, best_time

from beliefgym.models import GaussianModel, KalmanFilter, LinearGaussian, ParticleFilter
from beliefgym.models.filters.kalman.series import Series
from beliefgym.models.gaussian.em import em_step
from beliefgym.models.gaussian.linear import PARAMETERS

NOISES = {"transition_noise": 0.1, "sensor_noise": 0.5}
TRACK = LinearGaussian(transition=np.eye(4) + 0.1 * np.eye(4, k=2), sensor=np.eye(2, 4), **NOISES)
SERIES, STEPS = 1000, 1000


def random_model(size):
    rng = np.random.default_rng(size)
    rotation, _ = np.linalg.qr(rng.normal(size=(size, size)))
    sensor = rng.normal(size=(size // 2, size))
    return LinearGaussian(transition=0.95 * rotation, sensor=sensor, **NOISES)


def readings_of(count, steps, model=TRACK):
    rng = np.random.default_rng(0)
    states, first = model.sample_start(count, rng)
    readings = [first]
    while len(readings) < steps:
        states, seen, _, _ = model.sample_step(states, 0, rng)
        readings.append(seen)
    return np.stack(readings, axis=1)


def float64_jax():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def kalman():
    jax = float64_jax()
    from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params

    def their_filter(transition_noise, readings):
        start = (TRACK.start_mean, TRACK.start_covariance)
        matrices = (*start, TRACK.transition, transition_noise, TRACK.sensor, TRACK.sensor_noise)
        found = lgssm_filter(make_lgssm_params(*map(jax.numpy.asarray, matrices)), readings)
        return found.filtered_means, found.marginal_loglik

    def our_filter(tracker, readings):
        found = tracker.beliefs(None, readings)
        return found.mean(), found.log_likelihood[..., -1].copy()

    def row(job, ours, theirs, noise, readings, target):
        theirs, on_device = jax.jit(theirs), jax.device_put((noise, readings))
        means, log_likelihoods = theirs(*on_device)
        our_means, totals = zip(*ours(), strict=True)
        # dynamax adds 1e-9 to the diagonal of each matrix that it inverts.
        assert np.allclose(np.reshape(our_means, means.shape), means, 0, 1e-7)
        assert np.allclose(np.ravel(totals), log_likelihoods, 1e-8)
        steps = readings.size // 2
        peer = best_time(lambda: jax.block_until_ready(theirs(*on_device))) / steps
        return Row(
            f"Kalman filter, {job}", best_time(ours) / steps, "step", "dynamax", peer, target
        )

    tracker, noise = KalmanFilter(TRACK), TRACK.transition_noise
    one, many = readings_of(1, 10_000)[0], readings_of(SERIES, STEPS)
    for _ in range(10):  # This much work makes the filter compile for the model's dimensions.
        tracker.beliefs(None, many)
    yield row(
        "one series of 10,000", lambda: [our_filter(tracker, one)], their_filter, noise, one, 10
    )
    noises = noise * np.linspace(0.5, 2, SERIES)[:, None, None]
    trackers = [KalmanFilter(TRACK.replace(transition_noise=each)) for each in noises]
    yield row(
        "1,000 series of 1,000, a model each",
        lambda: list(map(our_filter, trackers, many)),
        jax.vmap(their_filter),
        noises,
        many,
        3,
    )
    yield row(
        "1,000 series of 1,000, one model",
        lambda: [our_filter(tracker, many)],
        jax.vmap(their_filter, (None, 0)),
        noise,
        many,
        2,
    )


def smoothing_and_gaps():
    """dynamax takes no gaps. Without them it is slower than statsmodels on one series."""
    from statsmodels.tsa.statespace import kalman_smoother

    for model, steps in [(TRACK, 10_000), (random_model(16), 1000), (random_model(64), 200)]:
        tracker, size = KalmanFilter(model), model.state_size
        whole = readings_of(1, steps, model)[0]
        gappy = np.where(np.random.default_rng(0).random(whole.shape) < 0.1, np.nan, whole)
        for gaps, readings in {"": whole, ", a tenth missing": gappy}.items():
            peer = kalman_smoother.KalmanSmoother(model.reading_size, size)
            peer.bind(readings)
            peer["transition"], peer["design"] = model.transition, model.sensor
            peer["state_cov"], peer["obs_cov"] = model.transition_noise, model.sensor_noise
            peer["selection"] = np.eye(size)
            peer.initialize_known(model.start_mean, model.start_covariance)
            wanted = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
            peer.set_smoother_output(wanted)
            smoothed = tracker.smooth(None, readings)
            found = peer.smooth()
            assert np.allclose(smoothed.mean(), found.smoothed_state.T, 0, 1e-6)
            assert np.allclose(smoothed.covariance(), found.smoothed_state_cov.T, 0, 1e-6)
            assert np.isclose(tracker.log_likelihood(None, readings), peer.loglike(), 1e-8)
            for ours, theirs in [
                (tracker.log_likelihood, peer.loglike),
                (tracker.smooth, peer.smooth),
            ]:
                job = f"Kalman `{ours.__name__}`, {size} states{gaps}"
                seconds = best_time(partial(ours, None, readings)) / steps
                yield Row(job, seconds, "step", "statsmodels", best_time(theirs) / steps)


def updates():
    import filterpy.kalman

    for model in (TRACK, random_model(16), random_model(64)):
        size, readings = model.state_size, readings_of(1, 50, model)[0]
        peer = filterpy.kalman.KalmanFilter(size, model.reading_size)
        peer.F, peer.H = model.transition, model.sensor
        yield update_row(f"Kalman `update`, {size} states", model, peer, readings)


def update_row(job, model, peer, readings, redraw=lambda: None):
    """Time steps from the same start, with a filterpy `peer` whose functions are set."""
    tracker = KalmanFilter(model)
    first = tracker.start()
    peer.Q, peer.R = model.transition_noise, model.sensor_noise

    def ours():
        belief = first
        for reading in readings:
            belief = tracker.update(belief, None, reading)
        return belief.mean()

    def theirs():
        peer.x, peer.P = model.start_mean, model.start_covariance
        for reading in readings:
            peer.predict()
            redraw()
            peer.update(reading)
        return peer.x

    assert np.allclose(ours(), theirs(), 0, 1e-8)
    steps = len(readings)
    return Row(job, best_time(ours) / steps, "step", "filterpy", best_time(theirs) / steps)


def unscented():
    """A pendulum, seen by the sine of its angle. dynamax compiles its functions; we call them."""
    import filterpy.kalman

    jax = float64_jax()
    from dynamax.nonlinear_gaussian_ssm import ParamsNLGSSM, inference_ukf

    def swing(x, np=np):
        angle, speed = x.T
        return np.array([angle + 0.1 * speed, 0.98 * speed - 0.1 * np.sin(angle)]).T

    model = GaussianModel(
        transition=lambda states, actions: swing(states),
        observe=lambda states: np.sin(states[:, :1]),
        transition_noise=[0.001, 0.01],
        sensor_noise=0.05,
        start_mean=[1.0, 0.0],
        start_covariance=0.1,
    )
    readings = readings_of(SERIES, 100, model)
    points = filterpy.kalman.JulierSigmaPoints(2, kappa=1.0)
    functions = (lambda x: np.sin(x[:1]), lambda x, dt: swing(x))
    peer = filterpy.kalman.UnscentedKalmanFilter(2, 1, 1.0, *functions, points)

    def redraw():
        peer.sigmas_f = points.sigma_points(peer.x, peer.P)

    yield update_row("unscented `update`, a pendulum", model, peer, readings[0], redraw)

    parameters = ParamsNLGSSM(
        model.start_mean,
        model.start_covariance,
        partial(swing, np=jax.numpy),
        model.transition_noise,
        lambda x: jax.numpy.sin(x[:1]),
        model.sensor_noise,
    )
    julier = inference_ukf.UKFHyperParams(alpha=1.0, beta=0, kappa=1)
    theirs = jax.jit(
        jax.vmap(
            lambda each: (
                inference_ukf.unscented_kalman_filter(parameters, each, julier).filtered_means
            )
        )
    )
    for job, batch in {"one series of 100": readings[:1], "1,000 series": readings}.items():
        ours = partial(KalmanFilter(model).beliefs, None, batch)
        on_device = jax.device_put(batch)
        assert np.allclose(ours().mean(), theirs(on_device), 0, 1e-4)
        seconds = best_time(lambda on_device=on_device: theirs(on_device).block_until_ready())
        steps = batch.size
        yield Row(
            f"unscented filter, {job}", best_time(ours) / steps, "step", "dynamax", seconds / steps
        )


def linear_particles():
    jax = float64_jax()
    jnp = jax.numpy
    count, steps = 100, 30
    readings = readings_of(SERIES, steps)
    whitening, log_scale = TRACK.reading_density(np.zeros(2, bool))

    def weighed(states, reading):
        errors = (reading - states @ TRACK.sensor.T) @ whitening.T
        logs = log_scale - 0.5 * jnp.square(errors).sum(axis=1)
        total = jax.nn.logsumexp(logs)
        return (states, jnp.exp(logs - total)), total - np.log(count)

    def their_step(belief, evidence):
        (states, weights), (reading, key) = belief, evidence
        for_resampling, for_noise = jax.random.split(key)
        points = (jnp.arange(count) + jax.random.uniform(for_resampling)) / count
        states = states[jnp.searchsorted(jnp.cumsum(weights), points)]
        noise = jax.random.normal(for_noise, states.shape) @ TRACK.transition_root.T
        return weighed(states @ TRACK.transition.T + noise, reading)

    def their_filter(readings, key):
        keys = jax.random.split(key, steps)
        belief, first = weighed(jax.random.normal(keys[0], (count, 4)), readings[0])
        return first + jax.lax.scan(their_step, belief, (readings[1:], keys[1:]))[1].sum()

    theirs = jax.jit(jax.vmap(their_filter))
    arguments = (jax.device_put(readings), jax.random.split(jax.random.key(0), SERIES))
    tracker = ParticleFilter(TRACK, count, threshold=1, seed=0)

    def ours():
        belief = tracker.start(readings[:, 0], batch=SERIES)
        for t in range(1, steps):
            belief = tracker.update(belief, None, readings[:, t])
        return belief.log_likelihood

    # Both are estimates, with the same small bias.
    assert abs(np.median(ours() - np.asarray(theirs(*arguments)))) < 0.5
    work = SERIES * count * steps
    peer = best_time(lambda: jax.block_until_ready(theirs(*arguments))) / work
    job = "1,000 particle filters of 100, a `LinearGaussian`"
    yield Row(job, best_time(ours) / work, "particle-step", "JAX", peer, target=2)


def expectation_maximisation():
    """One iteration on every parameter. `fit_model` also extrapolates, and so needs fewer."""
    jax = float64_jax()
    from dynamax.linear_gaussian_ssm import LinearGaussianSSM

    peer = LinearGaussianSSM(4, 2)
    parameters, properties = peer.initialize(
        jax.random.key(0),
        initial_mean=TRACK.start_mean,
        initial_covariance=TRACK.start_covariance,
        dynamics_weights=TRACK.transition,
        dynamics_bias=TRACK.transition_offset,
        dynamics_covariance=TRACK.transition_noise,
        emission_weights=TRACK.sensor,
        emission_bias=TRACK.sensor_offset,
        emission_covariance=TRACK.sensor_noise,
    )
    parameters = jax.tree.map(jax.numpy.asarray, parameters)

    @jax.jit
    def theirs(parameters, readings):
        statistics, _ = jax.vmap(partial(peer.e_step, parameters))(readings)
        return peer.m_step(parameters, properties, statistics, None)[0]

    for count, steps in [(1, 200), (1000, 100)]:
        readings = readings_of(count, steps)
        rows = readings.reshape(-1, 2)
        series = Series(np.zeros(len(rows), int), rows, np.arange(0, len(rows) + 1, steps))
        ours = partial(em_step, TRACK, series, PARAMETERS)
        arguments = (parameters, jax.device_put(readings))
        found = theirs(*arguments)
        assert np.allclose(ours()[1].transition, found.dynamics.weights, 0, 1e-5)
        assert np.allclose(ours()[1].sensor_noise, found.emissions.cov, 0, 1e-5)
        seconds = best_time(lambda arguments=arguments: jax.block_until_ready(theirs(*arguments)))
        job = f"EM for a `LinearGaussian`, {count:,} x {steps} steps"
        yield Row(job, best_time(ours), "iteration", "dynamax", seconds)


BENCHMARKS = [
    kalman,
    smoothing_and_gaps,
    updates,
    unscented,
    linear_particles,
    expectation_maximisation,
]

"""The exact filters over whole episodes, against the faster of hmmlearn and dynamax.

The models are hidden Markov models: they have one action, and random dense tables. Everything is
float64. Each side starts from the observations, and dynamax is jitted, and mapped over a batch.
"""

import numpy as np
from bench_kalman import float64_jax
from harness import Row, best_time

from beliefgym.models import MDP, POMDP, ExactFilter, GaussianPOMDP, GaussianPOMDPFilter

SYMBOLS, CHANNELS = 10, 3
METHODS = ("most_likely_path", "smooth", "log_likelihood")


def random_chain(states, rng):
    return rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)


def race(job, tracker, hmm, log_likelihoods, observations, agree, target=None):
    """Yield a row for each method. `observations` is (episodes, steps, ...)."""
    jax = float64_jax()
    from dynamax.hidden_markov_model import inference

    count, steps = observations.shape[:2]
    column, lengths = observations.reshape(count * steps, -1), [steps] * count
    hmmlearn = {
        "most_likely_path": lambda: hmm.predict(column, lengths),
        "smooth": lambda: hmm.predict_proba(column, lengths),
        "log_likelihood": lambda: hmm.score(column, lengths),
    }
    dynamax = {
        "most_likely_path": inference.hmm_posterior_mode,
        "smooth": lambda *given: inference.hmm_smoother(*given).smoothed_probs,
        "log_likelihood": lambda *given: inference.hmm_filter(*given).marginal_loglik,
    }
    observations = observations[0] if count == 1 else observations
    actions = np.zeros((count, steps - 1) if count > 1 else steps - 1, int)
    on_device = jax.device_put(observations)
    for method in METHODS:

        def one_episode(seen, method=method):
            return dynamax[method](hmm.startprob_, hmm.transmat_, log_likelihoods(seen))

        def ours(method=method):
            return getattr(tracker, method)(actions, observations)

        jitted = jax.jit(one_episode if count == 1 else jax.vmap(one_episode))
        peers = {
            "hmmlearn": hmmlearn[method],
            "dynamax": lambda jitted=jitted: jitted(on_device).block_until_ready(),
        }
        for peer in peers.values():
            agree(method, ours(), np.asarray(peer()))
        seconds, fastest = min((best_time(call), name) for name, call in peers.items())
        work = count * steps
        wanted = None if method == "log_likelihood" else target
        yield Row(
            f"`{method}`, {job}", best_time(ours) / work, "step", fastest, seconds / work, wanted
        )


def shape_of(count, steps):
    return f"{steps:,} steps" if count == 1 else f"{count:,} episodes of {steps}"


def symbols_race(states, count, steps, target=None):
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(states)
    start, moves = random_chain(states, rng)
    sensor = rng.dirichlet(np.ones(SYMBOLS), states)
    model = POMDP([moves], sensor, np.zeros((states, 1)), start=start, first_observation=sensor)
    hmm = CategoricalHMM(states, n_features=SYMBOLS, implementation="scaling")
    hmm.startprob_, hmm.transmat_, hmm.emissionprob_ = start, moves, sensor
    seen = rng.integers(SYMBOLS, size=(count, steps))
    table = float64_jax().numpy.log(sensor.T)

    def log_probability(paths):
        paths = paths.reshape(seen.shape)
        factors = start[paths[:, 0]], moves[paths[:, :-1], paths[:, 1:]], sensor[paths, seen]
        return sum(np.log(each).sum() for each in factors)

    def agree(method, ours, theirs):
        if method == "most_likely_path":  # Paths may tie, and round-off then chooses.
            ours, theirs = log_probability(ours), log_probability(theirs)
        if method == "log_likelihood":
            ours, theirs = ours.sum(), theirs.sum()
        np.testing.assert_allclose(ours.ravel(), theirs.ravel(), 1e-11, 1e-7)

    job = f"{states} states, {shape_of(count, steps)}"
    return race(job, ExactFilter(model), hmm, lambda each: table[each], seen, agree, target)


def targets():
    for states in (4, 16, 48):
        yield from symbols_race(states, 1, 10_000, target=2)


def other_sizes():
    for states, count, steps in [
        (2, 1, 100_000),
        (7, 1, 10_000),
        (100, 1, 2000),
        (300, 1, 500),
        (7, 1, 20),
        (7, 1000, 20),
        (100, 100, 50),
    ]:
        yield from symbols_race(states, count, steps)


def real_readings():
    """So many degrees of freedom, and so few outliers, make our readings Gaussian."""
    from hmmlearn.hmm import GaussianHMM

    jax = float64_jax()
    for states in (4, 32):
        rng = np.random.default_rng(states)
        start, moves = random_chain(states, rng)
        means = rng.normal(size=(states, CHANNELS))
        roots = rng.normal(size=(states, CHANNELS, 2 * CHANNELS))
        covariances = roots @ roots.swapaxes(1, 2) / (2 * CHANNELS)
        process = MDP([moves], np.zeros((states, 1)), start=start)
        model = GaussianPOMDP(process, means, covariances, outlier_rate=1e-12)
        hmm = GaussianHMM(states, "full", implementation="scaling")
        hmm.startprob_, hmm.transmat_, hmm.means_, hmm.covars_ = start, moves, means, covariances
        seen = hmm.sample(10_000, random_state=0)[0][None]

        def log_likelihoods(readings, means=means, covariances=covariances):
            density = jax.vmap(jax.scipy.stats.multivariate_normal.logpdf, (None, 0, 0), 1)
            return density(readings, means, covariances)

        def agree(method, ours, theirs):
            if method == "log_likelihood":
                assert abs(ours / theirs - 1) < 1e-4
            else:
                assert np.isclose(ours, theirs, 0, 0.01).mean() > 0.99

        job = f"{states} states, {CHANNELS} real readings"
        yield from race(job, GaussianPOMDPFilter(model), hmm, log_likelihoods, seen, agree)


BENCHMARKS = [targets, other_sizes, real_readings]

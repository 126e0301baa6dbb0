"""The particle filter and smoother, and single updates of the exact filter.

The particles' peer is `particles`, on the same AR(1) model and data. No library updates a belief
over many states, so the exact filter's peer is the recursion in NumPy or SciPy, which checks
nothing and lets probabilities underflow. `bench_hmm.py` has its methods on whole episodes.
"""

import gymnasium as gym
import numpy as np
from bench_envs import random_pomdp
from harness import Row, best_time

import beliefgym  # noqa: F401
from beliefgym.models import (
    ExactFilter,
    FunctionModel,
    KalmanFilter,
    LinearGaussian,
    ParticleFilter,
)

RHO, NOISE, STEPS = 0.9, 0.5, 50
LOG_SCALE = np.log(NOISE * np.sqrt(2 * np.pi))
AR1 = FunctionModel(
    start=lambda count, rng: rng.standard_normal(count),
    transition=lambda x, action, rng: RHO * x + rng.standard_normal(len(x)),
    weigh=lambda x, action, y: -0.5 * ((y - x) / NOISE) ** 2 - LOG_SCALE,
)


def episode(model, steps=STEPS):
    """The observations of an episode that always takes action 0."""
    rng = np.random.default_rng(0)
    states, seen = model.sample_start(1, rng)
    observations = [int(seen[0])]
    while len(observations) < steps:
        states, seen, _, _ = model.sample_step(states, 0, rng)
        observations.append(int(seen[0]))
    return observations


def follow(tracker, observations):
    belief = tracker.start(observations[0])
    for observation in observations[1:]:
        belief = tracker.update(belief, 0, observation)
    return belief


def ar1_data(steps):
    rng, state, data = np.random.default_rng(0), 0.0, []
    for _ in range(steps):
        state = RHO * state + rng.standard_normal()
        data.append(state + NOISE * rng.standard_normal())
    return data


def their_filter(data, count, **options):
    import particles
    from particles import kalman, state_space_models

    model = kalman.LinearGauss(rho=RHO, sigmaX=1.0, sigmaY=NOISE, sigma0=1.0)
    run = particles.SMC(state_space_models.Bootstrap(model, data), count, collect="off", **options)
    run.run()
    return run


def particle():
    data = ar1_data(STEPS)
    tracker = gym.make("beliefgym/TemperatureTracker-v0").unwrapped.model
    tabular = {"the tracker": tracker, "a 200-state model": random_pomdp(200, observations=6)}

    for count in (100, 1000, 10_000, 100_000):

        def theirs(count=count):
            return their_filter(data, count).logLt

        ours = ParticleFilter(AR1, count, seed=0)
        assert abs(follow(ours, data).log_likelihood - theirs()) < 150 / np.sqrt(count)
        work = count * STEPS
        peer = {"per": "particle-step", "peer": "particles", "theirs": best_time(theirs) / work}
        seconds = best_time(lambda ours=ours: follow(ours, data))
        yield Row(f"{count:,} particles, AR(1) in NumPy", seconds / work, **peer, target=2)
        for name, model in tabular.items():
            ours, seen = ParticleFilter(model, count, seed=0), episode(model)
            seconds = best_time(lambda ours=ours, seen=seen: follow(ours, seen))
            yield Row(f"{count:,} particles, {name}", seconds / work, **peer, target=5)


def particle_smoother():
    """The peer follows the genealogy too, which is its fastest smoother, at a fixed lag of 10."""
    data = ar1_data(200)
    actions, lag = [0] * (len(data) - 1), 10
    linear = LinearGaussian(transition=RHO, sensor=1, transition_noise=1, sensor_noise=NOISE**2)
    exact_means = KalmanFilter(linear).smooth(None, data).mean()[:, 0]

    for count in (100, 10_000):

        def theirs(count=count):
            history = their_filter(data, count, store_history=True).hist
            means = []
            for t in range(len(data)):
                last = min(t + lag, len(data) - 1)
                lineage = np.arange(count)
                for later in range(last, t, -1):
                    lineage = history.A[later][lineage]
                means.append(history.wgts[last].W @ history.X[t][lineage])
            return np.array(means)

        def ours(tracker=ParticleFilter(AR1, count, seed=0)):  # noqa: B008
            return tracker.smooth(actions, data).mean()

        errors = [np.sqrt(np.mean(np.square(run() - exact_means))) for run in (ours, theirs)]
        work = count * len(data)
        yield Row(
            f"`smooth`, {count:,} particles, AR(1) in NumPy",
            best_time(ours) / work,
            "particle-step",
            "particles",
            best_time(theirs) / work,
            note="RMS error of the means: {:.3f}, against {:.3f}".format(*errors),
        )


def exact():
    tracker = gym.make("beliefgym/TemperatureTracker-v0").unwrapped.model
    large = random_pomdp(20_000)
    for name, model, batch in [
        ("the tracker", tracker, ()),
        ("the tracker, 4,096 envs", tracker, (4096,)),
        ("20,000 sparse states", large, ()),
    ]:
        exact, seen = ExactFilter(model), episode(model)
        seen = np.repeat(np.array(seen)[:, None], *batch, axis=1) if batch else seen
        first, sensor = exact.start(seen[0]), model.observations[0].toarray().T.copy()
        moves = model.transitions[0]
        moves = moves.T.tocsr() if model is large else moves.toarray()

        def theirs(belief=first, seen=seen, moves=moves, sensor=sensor):
            for observation in seen[1:]:
                predicted = belief @ moves if isinstance(moves, np.ndarray) else moves @ belief
                belief = predicted * sensor[observation]
                belief /= belief.sum(axis=-1, keepdims=True)
            return belief

        np.testing.assert_allclose(follow(exact, seen), theirs(), 1e-9)
        ours = best_time(lambda exact=exact, seen=seen: follow(exact, seen)) / np.size(seen)
        peer = "SciPy" if model is large else "NumPy"
        yield Row(f"exact `update`, {name}", ours, "step", peer, best_time(theirs) / np.size(seen))
    for method in (exact.smooth, exact.most_likely_path):
        seconds = best_time(lambda method=method: method([0] * (STEPS - 1), seen))
        yield Row(f"`{method.__name__}`, 20,000 sparse states", seconds / STEPS, "step")


BENCHMARKS = [particle, particle_smoother, exact]

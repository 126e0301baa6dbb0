"""The filters. The particle filter's peer is `particles`, on the same AR(1) model and data."""

import gymnasium as gym
import numpy as np
from bench_envs import random_pomdp
from harness import Row, best_time

import beliefgym  # noqa: F401
from beliefgym.models import ExactFilter, FunctionModel, ParticleFilter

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


def particle():
    import particles
    from particles import kalman, state_space_models

    their_model = kalman.LinearGauss(rho=RHO, sigmaX=1.0, sigmaY=NOISE, sigma0=1.0)
    rng, state, data = np.random.default_rng(0), 0.0, []
    for _ in range(STEPS):
        state = RHO * state + rng.standard_normal()
        data.append(state + NOISE * rng.standard_normal())
    tracker = gym.make("beliefgym/TemperatureTracker-v0").unwrapped.model
    tabular = {"the tracker": tracker, "a 200-state model": random_pomdp(200, observations=6)}

    for count in (100, 1000, 10_000, 100_000):

        def theirs(count=count):
            run = particles.SMC(
                state_space_models.Bootstrap(their_model, data), N=count, collect="off"
            )
            run.run()
            return run.logLt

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


def exact():
    tracker = gym.make("beliefgym/TemperatureTracker-v0").unwrapped.model
    for name, model in {"the tracker": tracker, "20,000 states": random_pomdp(20_000)}.items():
        exact, seen = ExactFilter(model), episode(model)
        seconds = best_time(lambda exact=exact, seen=seen: follow(exact, seen))
        yield Row(f"exact `update`, {name}", seconds / STEPS, "step")
    exact, seen = ExactFilter(tracker), np.array(episode(tracker, 10_000))
    batch = np.repeat(seen[:STEPS, None], 4096, axis=1)
    seconds = best_time(lambda: follow(exact, batch))
    yield Row("exact `update`, the tracker, 4,096 envs", seconds / batch.size, "step")
    actions = np.zeros(len(seen) - 1, int)
    for method in (exact.smooth, exact.most_likely_path):
        seconds = best_time(lambda method=method: method(actions, seen))
        yield Row(f"`{method.__name__}`, the tracker, 10,000 steps", seconds / len(seen), "step")


BENCHMARKS = [particle, exact]

"""EM beside hmmlearn, and the learning agent through each of its interfaces."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, best_time, once

from beliefgym import make_agent
from beliefgym.agents import EpisodeRecorder, learn_from_log, record_log
from beliefgym.agents.model_based.logs.table import read_log
from beliefgym.envs import make_env
from beliefgym.models.learning.hmm.forward_backward import ForwardBackward, HMMCounts, RowSequence
from beliefgym.scripts.report.log_page import write_log_report


def expectation_step():
    from hmmlearn.hmm import CategoricalHMM

    rng = np.random.default_rng(0)
    for states, rows in ((4, 10_000), (16, 30_000), (48, 200_000)):
        start, moves = rng.dirichlet(np.ones(states)), rng.dirichlet(np.ones(states), states)
        sensor, symbols = rng.dirichlet(np.ones(12), states), rng.integers(12, size=rows)
        inference = ForwardBackward(
            RowSequence.of(np.sign(np.arange(rows) % 100), symbols), 2, 12, states
        )
        weights = HMMCounts(np.array([np.tile(start, (states, 1)), moves]), sensor.T)
        peer = CategoricalHMM(states, n_features=12, implementation="scaling")
        peer.startprob_, peer.transmat_, peer.emissionprob_ = start, moves, sensor
        inference.weights[:, :states], ours = weights.stacked(), inference.expected_counts
        theirs = partial(peer._do_estep, symbols[:, None], [100] * (rows // 100))
        sums, log_likelihood = theirs()
        np.testing.assert_allclose(
            HMMCounts.unstacked(ours()[0], 2).transitions[1], sums["trans"], rtol=1e-3
        )
        np.testing.assert_allclose(ours()[1], log_likelihood, rtol=1e-6)
        job = f"EM's expected counts, {states} states, {rows:,} steps"
        yield Row(job, best_time(ours), "iteration", "hmmlearn", best_time(theirs, 2))


def learning():
    make_agent("bayes-net", "SlipperyGridFog", effort=0.1).learn(1500)
    for world, steps in (
        ("SlipperyGridFog", 10_000),
        ("TemperatureTracker", 10_000),
        ("Thermostat", 30_000),
        ("Taxi-v4", 100_000),
    ):
        seconds, agent = once(partial(make_agent("bayes-net", world).learn, steps))
        yield Row(f"bayes-net learns {world}, {steps:,} steps", seconds)
        space = agent.task.observation_space
        for count in (1, 2048) if world == "Thermostat" else ():
            observations = np.array([space.sample() for _ in range(count)])
            call = partial(agent.predict, observations, agent.predict(observations)[1])
            yield Row(f"bayes-net predict, batch of {count:,}", best_time(call))


def logs():
    env = EpisodeRecorder(make_env("Tiger"))
    env.reset(seed=0)
    yield Row("EpisodeRecorder on Tiger", best_time(partial(env.step, 0)), "step")
    with tempfile.TemporaryDirectory() as folder:
        for steps in (10_000, 100_000):
            path = Path(folder) / "log.csv"
            record_log("Tiger", steps).to_csv(path, index=False)
            yield Row(f"read a log of {steps:,} steps", best_time(partial(read_log, path)))
            seconds, fit = once(partial(learn_from_log, path))
            yield Row(f"learn from a log of {steps:,} steps", seconds)
            yield Row(f"`fit.states`, {steps:,} steps", best_time(partial(fit.states, path), 1))
        report = partial(write_log_report, fit, "Tiger", Path(folder) / "report.html")
        yield Row("the report on that log", best_time(report, 1), "page")


BENCHMARKS = [expectation_step, learning, logs]

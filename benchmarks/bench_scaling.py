"""Each long job at ten times its usual size, and on two threads beside one.

A job is a function of the size. It does the set-up, and returns the call to time, whose result must
be the same on any number of threads.
"""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
from bench_bayesnet import network, shuffled_sample
from bench_envs import random_pomdp
from bench_ica import problem
from bench_mdp import maze
from harness import DATA, Row, once
from pomdpx_files import entry_by_entry
from threadpoolctl import threadpool_limits

from beliefgym import evaluate, explain, make_agent
from beliefgym.agents import learn_from_log, record_log, solve_mdp, solve_pomdp
from beliefgym.agents.planners.point_based import _best_policy
from beliefgym.envs import make_env
from beliefgym.models import (
    ICA,
    POMDP,
    ExactFilter,
    learn_parameters,
    learn_structure,
    read_table,
    verify_certificate,
    write_certificate,
)


def evaluating(name, world, **options):
    def job(episodes, _):
        agent = make_agent(name, world, **options)
        return lambda: evaluate(agent, world, episodes).returns

    return job


def smoothing(episodes, _):
    exact = ExactFilter(make_env("TemperatureTracker").unwrapped.model)
    actions, readings = np.random.default_rng(0).integers(5, size=(2, episodes, 20_000))
    return lambda: exact.smooth(actions, readings)[:, 0].copy()


def solving_a_maze(cells, _):
    model = maze(round(cells**0.5)).unwrapped.model
    return lambda: solve_mdp(model).values


def bounding_hallway2(iterations, _):
    model = POMDP.read(DATA / "pomdp" / "hallway2.pomdp")

    def bounds():
        solution = solve_pomdp(model, iterations=iterations)
        return solution.lower, solution.upper

    return bounds


def reading_a_model(cells, folder):
    maze(round(cells**0.5)).unwrapped.model.write(folder / "maze.pomdp")
    return lambda: POMDP.read(folder / "maze.pomdp").transition_table.data


def reading_a_table(rows, folder):
    network("alarm").sample(rows, 0).to_csv(folder / "rows.csv", index=False)
    return lambda: read_table(folder / "rows.csv").tail()


def searching(rows, _):
    table = shuffled_sample(network("alarm"), rows, 0)
    return lambda: learn_structure(table).arcs


def fitting_by_em(rows, _):
    net = network("alarm")
    table = shuffled_sample(net, rows, 0, missing=0.2)
    return lambda: list(learn_parameters(net.arcs, table).query("BP").values())


def learned(agent):
    """Its model. The plans are forgotten, or the next run would find its own ready made."""
    _best_policy.cache_clear()
    return agent.model.fingerprint


def learning_the_fog(steps, _):
    return lambda: learned(make_agent("bayes-net", "SlipperyGridFog").learn(steps))


def learning_from_a_log(steps, _):
    log = record_log("Tiger", steps)
    return lambda: learned(learn_from_log(log).agent)


def unmixing(samples, _):
    signals, _ = problem(64, samples)
    return lambda: ICA().fit(signals).components_


JOBS = [
    ("`evaluate`, qmdp, the tracker", 20_000, "episodes", evaluating("qmdp", "TemperatureTracker")),
    (
        "`evaluate`, 1,000 particles, the tracker",
        300,
        "episodes",
        evaluating("qmdp", "TemperatureTracker", particles=1000),
    ),
    (
        "`evaluate`, lookahead to depth 3, the fog",
        3000,
        "episodes",
        evaluating("lookahead", "SlipperyGridFog", depth=3),
    ),
    ("`evaluate`, pomcp, Tiger", 4, "episodes", evaluating("pomcp", "Tiger")),
    ("`smooth`, 20,000 steps an episode", 50, "episodes", smoothing),
    ("`solve_mdp`, a maze", 200_000, "cells", solving_a_maze),
    ("`solve_pomdp`, hallway2", 500, "iterations", bounding_hallway2),
    ("`POMDP.read`, a maze", 10_000, "cells", reading_a_model),
    ("`read_table`, ALARM", 100_000, "rows", reading_a_table),
    ("`learn_structure`, ALARM", 50_000, "rows", searching),
    ("`learn_parameters`, ALARM, 20% missing", 10_000, "rows", fitting_by_em),
    ("bayes-net learns the fog", 3000, "steps", learning_the_fog),
    ("`learn_from_log`, Tiger", 10_000, "steps", learning_from_a_log),
    ("`ICA.fit`, 64 channels", 80_000, "samples", unmixing),
]


def reading_pomdpx(states, folder):
    (folder / "model.pomdpx").write_text(entry_by_entry(random_pomdp(states)))
    return partial(POMDP.read, folder / "model.pomdpx")


def reading_as(suffix, writer):
    def job(rows, folder):
        path = folder / f"rows{suffix}"
        getattr(network("asia").sample(rows, 0), writer)(path, index=False)
        return partial(read_table, path)

    return job


def certifying(cells, folder):
    model = maze(round(cells**0.5)).unwrapped.model
    solution, path = solve_mdp(model), folder / "certificate.npz"
    return lambda: (write_certificate(model, solution, path), verify_certificate(model, path))


def explaining(episodes, _):
    return partial(explain, make_agent("qmdp", "Tiger"), "Tiger", episodes)


def labelling_a_log(steps, _):
    return partial(learn_from_log(record_log("Tiger", 2000)).states, record_log("Tiger", steps))


def counting(rows, _):
    net = network("alarm")
    return partial(learn_parameters, net, shuffled_sample(net, rows, 0))


ONE_THREAD_JOBS = [
    ("`POMDP.read`, POMDPX", 50, "states", reading_pomdpx),
    ("`read_table`, Parquet", 200_000, "rows", reading_as(".parquet", "to_parquet")),
    ("`read_table`, Excel", 500, "rows", reading_as(".xlsx", "to_excel")),
    ("write and verify a certificate, a maze", 30_000, "cells", certifying),
    ("`explain`, qmdp, Tiger", 1000, "episodes", explaining),
    ("`evaluate`, lqg", 1000, "episodes", evaluating("lqg", "ContinuousThermostat")),
    ("`evaluate`, mppi", 1, "episodes", evaluating("mppi", "ContinuousThermostat")),
    ("`evaluate`, random, Localization", 1000, "episodes", evaluating("random", "Localization")),
    ("`fit.states`, Tiger", 30_000, "steps", labelling_a_log),
    ("`learn_parameters`, ALARM, complete", 100_000, "rows", counting),
]


def on_threads(count, call):
    """The better of two runs, since one may wait for the system to find memory."""
    with mock.patch.object(numba.config, "NUMBA_NUM_THREADS", count), threadpool_limits(count):
        return min(once(call), once(call), key=lambda run: run[0])


def peak_bytes(call):
    """What Python, NumPy and Numba allocate during the call, at most."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(name, size, unit, job, threaded=True):
    with tempfile.TemporaryDirectory() as folder:
        usual = job(size, Path(folder))
        usual()
        usual_bytes, usual_seconds = peak_bytes(usual), on_threads(1, usual)[0]
        large = job(10 * size, Path(folder))
        large_bytes = peak_bytes(large)
        alone, expected = on_threads(1, large)
        if threaded:
            shared, result = on_threads(2, large)
            np.testing.assert_array_equal(result, expected)
    note = (
        f"{alone / usual_seconds:.1f}x the time and {large_bytes / usual_bytes:.1f}x the memory of "
        f"a tenth; {large_bytes / 1e6:,.0f} MB"
    )
    title = f"{name}, {10 * size:,} {unit}"
    if not threaded:
        return Row(title, alone, note=note)
    return Row(title, shared, "call", "one thread", alone, note=note)


def jobs():
    for job in JOBS:
        yield measure(*job)


def one_thread_jobs():
    for job in ONE_THREAD_JOBS:
        yield measure(*job, threaded=False)


BENCHMARKS = [jobs, one_thread_jobs]

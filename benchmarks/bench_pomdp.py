"""The POMDP solver beside APPL SARSOP (`pomdpsol`, if it is on PATH), and its other interfaces."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from harness import DATA, Row, best_time, once

from beliefgym import evaluate, make_agent
from beliefgym.agents import reference_values, solve_pomdp
from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP
from beliefgym.models.solvers.memoryless import best_memoryless

SECONDS = 10
MAZE_EPISODES = 10_000


def world(name):
    return make_env(name).unwrapped.model


def sarsop(path):
    """Its last bounds within the time limit. Its clock is CPU time, and omits reading the file."""
    command = ["pomdpsol", str(path), "--timeout", str(SECONDS), "--output", os.devnull]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^ *([\d.]+) +\d+ +\d+ +(\S+) +(\S+) ", output, re.MULTILINE)
    return [float(bound) for bound in rows[-1][1:]]


def race(name, model, path):
    history = solve_pomdp(model, time_limit=SECONDS).history
    ours = [bounds for bounds in history if bounds.seconds <= SECONDS][-1]
    note = f"at {SECONDS} s: {ours.lower:.4f} to {ours.upper:.4f}"
    if shutil.which("pomdpsol") is None:
        yield Row(f"{name}, bounds", ours.seconds, "solve", note=f"{note}; no pomdpsol on PATH")
        return
    lower, upper = sarsop(path)
    assert max(lower, ours.lower) <= min(upper, ours.upper), f"The brackets on {name} are apart."
    share = (ours.upper - ours.lower) / (upper - lower)
    note += f", SARSOP {lower:.4f} to {upper:.4f}; {share:.0%} of its gap"
    goals = (
        ("lower bound", lambda bounds: bounds.lower >= lower, 2, ""),
        ("gap, halved", lambda bounds: bounds.upper - bounds.lower <= (upper - lower) / 2, 1, note),
    )
    for goal, reached, target, remark in goals:
        job = f"{name}, to SARSOP's {goal}"
        if (first := next(filter(reached, history), None)) is None:
            yield Row(job, ours.seconds, "solve", note=f"**not reached** {remark}")
        else:
            yield Row(job, first.seconds, "solve", "SARSOP", SECONDS, target, remark)


def worlds():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("SlipperyGridFog", "TemperatureTracker", "RockSample"):
            path = Path(folder) / f"{name}.pomdp"
            model = world(name).tabulate()
            model.write(path)
            yield from race(name, model, path)


def files():
    for name in ("hallway", "hallway2", "tagavoid", "mit"):
        path = DATA / "pomdp" / f"{name}.pomdp"
        yield from race(name, POMDP.read(path), path)


def mazes():
    """The gain of `point-based` over `qmdp` in 40 x 40 cells of fog, of which some are walls."""
    for walls in (0.15, 0.3):
        cells = np.where(np.random.default_rng(0).random((40, 40)) < walls, "#", ".")
        cells[0, -2:] = ".", "+"
        env = make_env("SlipperyGridFog", layout=cells.tolist())
        seconds, agent = once(lambda env=env: make_agent("point-based", env))
        ours, theirs = (
            evaluate(each, env, episodes=MAZE_EPISODES, seed=0).discounted_returns
            for each in (agent, make_agent("qmdp", env))
        )
        error = (ours - theirs).std(ddof=1) / np.sqrt(MAZE_EPISODES)
        note = (
            f"{ours.mean():.3f}, qmdp {theirs.mean():.3f}; the gain's standard error is {error:.3f}"
        )
        yield Row(f"point-based, foggy maze, {walls:.0%} walls", seconds, "solve", note=note)


def interfaces():
    tiger, rng = world("Tiger"), np.random.default_rng(0)
    yield Row("Tiger to 1e-3", best_time(lambda: solve_pomdp(tiger)), "solve")
    moves, sensor = rng.dirichlet([0.1] * 60, (4, 60)), rng.dirichlet([0.2] * 16, 60)
    dense = POMDP(moves, sensor, rng.random((60, 4)))
    seconds, found = once(lambda: solve_pomdp(dense, iterations=100))
    note = f"{found.lower:.3f} to {found.upper:.3f}"
    yield Row("dense, 60 states, 100 iterations", seconds, "solve", note=note)

    tracker = world("TemperatureTracker")
    yield Row("memoryless search, tracker", once(lambda: best_memoryless(tracker, 0.95, 50))[0])
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, BELIEFGYM_CACHE=folder),
    ):
        for cache in ("computed", "cached"):
            seconds, _ = once(lambda: reference_values(tracker, 0.95, 100))
            yield Row(f"reference values, tracker, {cache}", seconds)


BENCHMARKS = [worlds, files, mazes, interfaces]

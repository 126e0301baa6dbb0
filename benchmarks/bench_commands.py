"""Whole processes: importing, each command, and each first call on an empty Numba cache."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import Row, best_time, once
from scipy.io import wavfile

from beliefgym.models import BayesNet

FIRST_CALLS = {
    "an env step": "env = make_env('Tiger'); env.reset(); env.step(0)",
    "`qmdp`": "evaluate(make_agent('qmdp', 'SlipperyGridFog'), 'SlipperyGridFog', 1)",
    "Viterbi": "ExactFilter(model('Tiger')).most_likely_path([0], [1])",
    "smoothing": "ExactFilter(model('Tiger')).smooth([0], [1])",
    "the particle filter": "f = ParticleFilter(model('Tiger')); f.update(f.start(), 0, 0)",
    "the Kalman smoother": (
        "m = model('ContinuousThermostat'); "
        "KalmanFilter(m).smooth(np.zeros((1, m.control.shape[1])), np.zeros((2, len(m.sensor))))"
    ),
    "`fit_model`": (
        "env = make_env('ContinuousThermostat'); "
        "fit_model(env.unwrapped.model, record_log(env, steps=200, seed=0))"
    ),
    "`solve_mdp`": "solve_mdp(model('SlipperyGrid'))",
    "`solve_pomdp`": "solve_pomdp(model('Tiger'))",
    "the same with a horizon": "solve_pomdp(model('Tiger'), horizon=5)",
    "`lookahead`": "evaluate(make_agent('lookahead', 'Tiger'), 'Tiger', 1)",
    "`pomcp`, RockSample": "make_agent('pomcp', 'RockSample').predict(0)",
    "`pomcp`, Light Dark": (
        "evaluate(make_agent('pomcp', 'LightDark', simulations=50), 'LightDark', 1)"
    ),
    "`mppi`": "evaluate(make_agent('mppi', 'ContinuousThermostat'), 'ContinuousThermostat', 1)",
    "`explain`": "explain(make_agent('qmdp', 'Tiger'), 'Tiger', episodes=5)",
    "`compare`": "compare(['Tiger'], ['qmdp', 'random'], episodes=5, workers=1)",
    "`bayes-net`, the fog": "make_agent('bayes-net', 'SlipperyGridFog').learn(2000)",
    "`bayes-net`, several sensors": "make_agent('bayes-net', 'Thermostat').learn(2000)",
    "`bayes-net`, RepeatPrevious": (
        "import popgym; "
        "make_agent('bayes-net', gym.make('popgym-RepeatPreviousEasy-v0')).learn(2000)"
    ),
    "`bayes-net`, Pendulum": "make_agent('bayes-net', gym.make('Pendulum-v1')).learn(400)",
    "`bayes-net`, real readings": "make_agent('bayes-net', pump.Pump()).learn(600)",
    "`learn_from_log`": (
        "learn_from_log(pump.crew_log(20), episode='machine', step='date', action='work', "
        "reward='profit', observations=['vibration', 'temp'], endings='truncated')"
    ),
    "a query": "BayesNet.read('net.bif').query('v0', {'v9': '1'})",
    "`learn_structure`": "learn_structure(read_table('rows.csv'))",
    "the same with trees and hidden nodes": (
        "learn_structure(read_table('rows.csv'), trees=True, hidden=True)"
    ),
    "`ICA`": "ICA().fit(np.random.default_rng(0).laplace(size=(2000, 3)))",
}
PREAMBLE = f"""
import sys
sys.path.append({str(Path(__file__).resolve().parents[1] / "examples")!r})
import gymnasium as gym
import numpy as np
import pump
from beliefgym import compare, evaluate, explain, make_agent
from beliefgym.agents import fit_model, learn_from_log, record_log, solve_mdp, solve_pomdp
from beliefgym.envs import make_env
from beliefgym.models import ICA, BayesNet, ExactFilter, KalmanFilter, ParticleFilter
from beliefgym.models import learn_structure, read_table

def model(world):
    return make_env(world).unwrapped.model
"""


def python(*arguments, folder=None, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def write_inputs(folder):
    rng, names = np.random.default_rng(0), [f"v{i}" for i in range(10)]
    parents = {name: names[max(i - 2, 0) : i] for i, name in enumerate(names)}
    tables = {name: rng.dirichlet([0.5] * 3, (3,) * len(parents[name])) for name in names}
    net = BayesNet(dict.fromkeys(names, 3), parents, tables)
    net.write(folder / "net.bif")
    net.sample(10_000, seed=0).to_csv(folder / "rows.csv", index=False)
    mixed = rng.laplace(size=(160_000, 4)) @ rng.normal(size=(4, 4)) / 50
    wavfile.write(folder / "mixed.wav", 16_000, mixed.astype(np.float32))


def start_up():
    ours, theirs = (
        best_time(lambda name=name: python("-c", f"import {name}"), repeats=5, at_least=0.4)
        for name in ("beliefgym", "gymnasium")
    )
    note = f"{ours / theirs:.2f} times as long; the target is 1.3"
    yield Row("`import beliefgym`", ours, "process", "import gymnasium", theirs, note=note)
    seconds = best_time(lambda: python("-m", "beliefgym", "--help"))
    yield Row("`beliefgym --help`", seconds, "process", note="the target is 0.5 s")


def commands():
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for line in (
            "list",
            "compare Tiger --agents qmdp,random",
            "play SlipperyGridFog --agent qmdp --record episode.gif",
            "solve Tiger",
            "learn rows.csv --out learned.bif",
            "query net.bif v0 --given v9=1",
            "unmix mixed.wav",
        ):

            def run(line=line):
                python("-m", "beliefgym", *line.split(), folder=folder)

            yield Row(f"`beliefgym {line}`", best_time(run, repeats=1), "process")


def first_calls():
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        for number, (job, call) in enumerate(FIRST_CALLS.items()):
            if "popgym" in call and not find_spec("popgym"):
                continue

            def run(call=call, cache=f"{folder}/cache{number}"):
                python("-c", PREAMBLE + call, folder=folder, NUMBA_CACHE_DIR=cache)

            cold, warm = once(run)[0], once(run)[0]
            note = f"{max(cold - warm, 0):.1f} s of it compiling; the target is 15 s"
            yield Row(f"first call: {job}", cold, "process", note=note)


BENCHMARKS = [start_up, commands, first_calls]

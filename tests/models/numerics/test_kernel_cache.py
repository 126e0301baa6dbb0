"""Machine code on disk is never stale, never holds a user's class, and is never required."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import beliefgym
from beliefgym.models import POMDP

PACKAGE = Path(beliefgym.__file__).parent

LISTEN = """
import gymnasium as gym, beliefgym
env = gym.make("beliefgym/Tiger-v0")
env.reset(seed=0)
print(env.step(0)[1])
"""
# Prints the name of each kernel that had to be compiled.
SHOW_COMPILING = """
import logging, sys
logging.getLogger("beliefgym.compiling").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("beliefgym.compiling").setLevel(logging.INFO)
"""
OWN_DYNAMICS = """
from typing import NamedTuple
from beliefgym.envs import make_env
from beliefgym.models import POMDP

class Pays(NamedTuple):
    unused: int
    def draw_start(self, key):
        return 0, 0
    def draw_step(self, state, action, key):
        return 0, 0, {reward}, False

class Mine(POMDP):
    dynamics = Pays(0)

env = make_env(Mine([[[1.0]]], [[1.0]], [[0.0]]))
env.reset(seed=0)
print(env.step(0)[1])
"""


def run(program, folder, **variables):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-W", "error", "-c", program]
    settings = {name: str(value) for name, value in variables.items()}
    return subprocess.check_output(command, cwd=folder, env=os.environ | settings, text=True)


def copy_package(folder):
    for layer in ("models", "envs", "agents", "scripts"):
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PACKAGE / layer, folder / "beliefgym" / layer, ignore=litter)
    for path in PACKAGE.glob("__init__.py*"):
        shutil.copy(path, folder / "beliefgym")
    return folder / "beliefgym"


def test_a_change_to_another_file_rebuilds_a_kernel(tmp_path):
    """The env's step is compiled in one file, with the model's dynamics from another."""
    package, cache = copy_package(tmp_path), {"NUMBA_CACHE_DIR": tmp_path / "cache"}
    assert run(SHOW_COMPILING + LISTEN, tmp_path, **cache).split()[1:][-1] == "-1.0"
    assert run(SHOW_COMPILING + LISTEN, tmp_path, **cache).split() == ["-1.0"]
    (dynamics,) = package.rglob("table_dynamics.py")
    with dynamics.open("a", encoding="utf-8") as source:
        source.write(
            "TableDynamics.draw_step = lambda self, state, action, key: (0, 0, 7.0, False)"
        )
    assert run(LISTEN, tmp_path, **cache).split() == ["7.0"]


@pytest.mark.slow
def test_a_users_class_is_not_stored_with_our_kernels(tmp_path):
    cache, home = {"NUMBA_CACHE_DIR": tmp_path / "cache"}, tmp_path / "home"
    home.mkdir()
    for reward in (5.0, 66.0):
        (home / "mine.py").write_text(OWN_DYNAMICS.format(reward=reward), encoding="utf-8")
        assert float(run("import mine", home, **cache)) == reward
    assert run(LISTEN, tmp_path / "elsewhere", **cache).split() == ["-1.0"]


@pytest.mark.slow
def test_a_rollout_policy_that_is_defined_again_takes_effect():
    """As in a notebook: the two classes have the same name and fields, but other methods."""

    def chosen_with(action):
        class Always(NamedTuple):
            unused: int

            def summarise(self, states, weights):
                return np.empty(0)

            def remember(self, memory, state, taken, observation):
                pass

            def considers(self, memory, state, candidate):
                return candidate == action

            def suggest(self, memory, state, key):
                return action

        class Mine(POMDP):
            rollout_policy = Always(0)

        model = Mine([[[1.0]], [[1.0]]], [[1.0]], [[0.0, 0.0]])
        options = {"leaves": "rollout", "simulations": 5000, "depth": 2}
        return beliefgym.make_agent("pomcp", model, **options).predict(0)[0]

    assert [chosen_with(0), chosen_with(1)] == [0, 1]


def test_it_runs_where_no_cache_can_be_written(tmp_path):
    # A file in a folder's place stops the superuser too, whom permissions do not.
    package, blocked = copy_package(tmp_path), tmp_path / "file"
    for folder in (package, *filter(Path.is_dir, package.rglob("*"))):
        (folder / "__pycache__").touch()
    blocked.touch()
    homes = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), blocked)
    assert run(LISTEN, tmp_path, **homes).split() == ["-1.0"]


def test_only_the_latest_folders_of_machine_code_are_kept(tmp_path):
    folders = tmp_path / "beliefgym-kernels"
    for age in range(8):
        (folders / f"old-{age}").mkdir(parents=True)
        os.utime(folders / f"old-{age}", (1000 - age, 1000 - age))
    copy_package(tmp_path)
    run("import beliefgym.models as models; models.MDP", tmp_path, NUMBA_CACHE_DIR=tmp_path)
    assert sorted(path.name for path in folders.glob("old-*")) == [f"old-{age}" for age in range(4)]


WITHOUT_JIT = {
    "planners": """
import beliefgym
for name, options in [("qmdp", {}), ("qmdp", {"particles": 20}), ("lookahead", {}),
                      ("point-based", {"iterations": 3}), ("pomcp", {"simulations": 20})]:
    agent = beliefgym.make_agent(name, "Tiger", **options)
    print(beliefgym.evaluate(agent, "Tiger", episodes=2, horizon=10).returns.sum())
""",
    "worlds": """
import beliefgym
for world in ("SlipperyGrid", "Thermostat", "RockSample", "TemperatureTrackerMixed"):
    print(beliefgym.evaluate(beliefgym.make_agent("random", world), world, 3).returns.sum())
""",
    "learners": """
import numpy as np, pandas as pd, beliefgym
from beliefgym.models import learn_structure
agent = beliefgym.make_agent("bayes-net", "Tiger", states=2, planner="qmdp", effort=0.02).learn(100)
print(agent.model.n_states)
cause = np.arange(200) % 2
table = pd.DataFrame({"a": cause, "b": 1 - cause, "c": np.arange(200) % 3})
print(len(learn_structure(table).arcs))
print(beliefgym.make_agent("bayes-net", "FrozenLake-v1", states="observed").learn(200).steps)
""",
}
EVERY_FAMILY = """
import beliefgym
print(beliefgym.make_agent("bayes-net", "FrozenLake-v1", effort=0.02).learn(200).steps)
"""


@pytest.mark.parametrize(
    "program",
    [*WITHOUT_JIT.values(), pytest.param(EVERY_FAMILY, marks=pytest.mark.slow)],
    ids=[*WITHOUT_JIT, "every family"],
)
def test_plain_python_gives_what_machine_code_gives(program, tmp_path, capsys):
    exec(program, {})
    compiled = np.array(capsys.readouterr().out.split(), float)
    interpreted = run(program, tmp_path, NUMBA_DISABLE_JIT=1).split()
    np.testing.assert_allclose(np.array(interpreted, float), compiled)

"""What users stored with a release opens whole in every later one.

Each folder of `stored/` was written by the release that it is named after, with
`stored/write_files.py`, and must never be written again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import beliefgym
from beliefgym.agents import POMDPPolicy, learn_from_log
from beliefgym.envs import make_env
from beliefgym.models import ICA, DiscreteModel
from beliefgym.scripts.cli import build_app

RELEASE = Path(__file__).parent / "stored" / "0.1.0"
EXPECTED = json.loads((RELEASE / "expected.json").read_text(encoding="utf-8"))
LEARNERS = [
    name for name, record in EXPECTED["agents"].items() if record["steps"] or "learner" in name
]


def assert_acts_as_recorded(agent, record):
    state, actions = None, []
    for observation, first, _ in record["played"]:
        shown = np.asarray(observation, agent.task.observation_space.dtype)
        action, state = agent.predict(shown, state, first)
        actions.append(int(action))
    assert actions == [action for _, _, action in record["played"]]


def arrays_in(path):
    with np.load(path) as archive:
        return [archive[name] for name in archive.files if name != "header"]


@pytest.mark.parametrize(("name", "world"), EXPECTED["models"].items())
def test_a_model_is_the_world_that_was_saved(name, world):
    stored, built = DiscreteModel.load(RELEASE / f"models/{name}.npz"), make_env(world)
    assert type(stored) is type(built.unwrapped.model)
    assert stored == built.unwrapped.model


@pytest.mark.parametrize("name", EXPECTED["agents"])
@pytest.mark.parametrize("with_env", [False, True], ids=["alone", "with its env"])
def test_an_agent_acts_as_it_did(name, with_env):
    record = EXPECTED["agents"][name]
    env = make_env(record["env"]) if with_env else None
    agent = beliefgym.load_agent(RELEASE / f"agents/{name}.npz", env)
    assert agent.steps == record["steps"]
    assert_acts_as_recorded(agent, record)


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_an_agent_loses_nothing_when_it_is_saved_again(name, tmp_path):
    beliefgym.load_agent(RELEASE / f"agents/{name}.npz").save(tmp_path / "again.npz")
    assert_acts_as_recorded(beliefgym.load_agent(tmp_path / "again.npz"), EXPECTED["agents"][name])
    kept = arrays_in(tmp_path / "again.npz")
    for array in arrays_in(RELEASE / f"agents/{name}.npz"):
        assert any(np.array_equal(array, each, array.dtype.kind == "f") for each in kept)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.usefixtures("brief_training")
def test_a_learner_goes_on_learning(name):
    record = EXPECTED["agents"][name]
    agent = beliefgym.load_agent(RELEASE / f"agents/{name}.npz", make_env(record["env"]))
    # A baseline rounds the steps down to a multiple of the envs that it plays at once.
    assert 200 < agent.learn(256).steps - record["steps"] <= 256
    assert np.isfinite(beliefgym.evaluate(agent, record["env"], episodes=4).returns).all()


def test_a_learner_builds_on_its_stored_experience():
    """A hundred steps alone teach nothing about Tiger, whose optimum is about 19."""
    agent = beliefgym.load_agent(RELEASE / "agents/learner-hidden.npz", make_env("Tiger"))
    result = beliefgym.evaluate(agent.learn(100), "Tiger", episodes=2000)
    assert result.discounted_returns.mean() > 14


def test_a_log_that_the_release_wrote_needs_no_option():
    assert learn_from_log(RELEASE / "log.csv", states="observed").agent.steps == 1500


def test_an_ica_unmixes_as_it_did():
    unmixed = ICA.load(RELEASE / "ica.npz").transform(EXPECTED["ica"]["mixed"])
    np.testing.assert_allclose(unmixed, EXPECTED["ica"]["unmixed"], atol=1e-12)


def test_a_policy_acts_as_it_did():
    policy = POMDPPolicy.load(RELEASE / "policy.npz")
    actions = policy.actions_for(EXPECTED["policy"]["beliefs"])
    assert actions.tolist() == EXPECTED["policy"]["actions"]


@pytest.mark.parametrize("source", ["study", "study.toml"], ids=["shown", "resumed"])
def test_a_study_folder_gives_its_scores_with_no_new_run(source, tmp_path):
    shutil.copytree(RELEASE / "study", tmp_path / "study")
    shutil.copy(RELEASE / "study.toml", tmp_path)
    out = ["--out", str(tmp_path / "study")] if source == "study.toml" else []
    result = CliRunner().invoke(build_app(), ["compare", str(tmp_path / source), "--json", *out])
    assert result.exit_code == 0
    table = pd.DataFrame(json.loads(result.stdout)["table"])
    assert dict(zip(table["agent"], table["discounted"], strict=True)) == pytest.approx(
        EXPECTED["study"]
    )
    stored, rewritten = (pd.read_csv(each / "study/runs.csv") for each in (RELEASE, tmp_path))
    assert sorted(rewritten["train_seconds"]) == pytest.approx(sorted(stored["train_seconds"]))


def test_a_study_folders_agent_earns_its_recorded_score():
    runs = pd.read_csv(RELEASE / "study/runs.csv").query("agent == 'learner' and seed == 0")
    agent = beliefgym.load_agent(RELEASE / "study/agents/Tiger/learner/seed-0.npz")
    result = beliefgym.evaluate(agent, "Tiger", episodes=20, seed=0)
    assert result.discounted_returns.mean() == pytest.approx(runs["discounted"].item())

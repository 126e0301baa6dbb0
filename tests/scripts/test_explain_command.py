"""`beliefgym explain`, and the same mistakes in a study's report and in `play`."""

import html
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from beliefgym.envs.rendering.style import MISTAKE
from beliefgym.models import MDP
from beliefgym.scripts.cli import build_app


def run(*arguments):
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout


def has_banner(path):
    return (np.array(Image.open(path).convert("RGB")) == MISTAKE).all(axis=-1).sum() > 5000


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Two steps. In the second, one action pays 3 more than the other. A name holds markup."""
    monkeypatch.chdir(tmp_path)
    moves = [[[0, 1, 0], [0, 0, 1], [0, 0, 1]]] * 2
    names = {"state_names": ["start", "x<b>[red]", "end"], "action_names": ["sulk", "work"]}
    MDP(moves, [[0, 0], [0, 3], [0, 0]], 1.0, 0, [2], **names).save("two steps.npz")
    return "two steps.npz"


def test_the_printed_command_replays_the_mistake(model):
    printed = run("explain", model, "--agent", "random", "--episodes", "40", "--seed", "2")
    assert re.search(r"in x<b>\[red\] +sulk +work +\d+% +[\d.]+ +3 ", printed)
    replay = shlex.split(printed.partition("Watch the first: beliefgym")[2])
    run(*replay, "--record", "before.png", "--length", "0")
    run(*replay, "--record", "at.png", "--length", "1")
    assert (has_banner("before.png"), has_banner("at.png")) == (False, True)


def test_an_optimal_agent_has_nothing_to_explain(model):
    assert "No decision was worse" in run("explain", model, "--agent", "mdp")


def test_a_study_reports_the_mistakes_that_explain_finds(model, tmp_path):
    run("compare", model, "--agents=random", "--episodes=40", "--workers=0", "--out=x")
    page = (tmp_path / "x/report.html").read_text()
    assert "in x&lt;b&gt;[red]" in page
    command = html.unescape(re.search(r"<code>beliefgym (explain.*)</code>", page)[1])
    (found,) = json.loads(run(*shlex.split(command), "--episodes=40", "--json"))["agents"]
    kept = pd.read_csv("x/mistakes.csv").iloc[0]
    assert found["regret"] == found["mistakes"][0]["cost"] == pytest.approx(kept.cost)
    assert found["regret"] == pytest.approx(3 - pd.read_csv("x/runs.csv").plain_discounted[0])


def test_an_env_with_no_model_is_refused_before_any_training(monkeypatch):
    monkeypatch.setattr("beliefgym.scripts.players.learn_more", pytest.fail)
    with pytest.raises(ValueError, match="the env has no model"):
        run("explain", "CartPole-v1", "--agent", "bayes-net")

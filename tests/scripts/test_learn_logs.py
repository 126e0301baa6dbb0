import sys

import pandas as pd
import pytest

from beliefgym import evaluate, load_agent
from beliefgym.agents import record_log
from beliefgym.models import POMDP
from beliefgym.scripts.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = record_log("SlipperyGrid", 2000).assign(worker=1)
    log.to_csv("log.csv", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["beliefgym", "learn", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr()) + str(exit.value.code)

    return run


def test_a_log_gives_an_agent_a_model_and_a_picture(run, tmp_path):
    files = ("--agent", "agent.npz", "--out", "model.pomdp", "--plot", "model.png")
    code, text = run("log.csv", "--drop", "worker", "--states", "observed", *files)
    assert not code
    assert "Read 2,000 steps" in text
    assert "Held-out log-likelihood: -0." in text
    assert "Barely covered actions: none" in text
    assert evaluate(load_agent("agent.npz"), "SlipperyGrid").discounted_returns.mean() > 0.75
    assert POMDP.read("model.pomdp").n_actions == 4
    assert (tmp_path / "model.png").exists()


def test_numbered_actions_can_be_taken_as_names(run):
    log = pd.read_csv("log.csv")
    log.assign(action=log.action.astype("Int64") * 10 + 5).to_csv("log.csv", index=False)
    assert "--literal" in run("log.csv")[1]
    run("log.csv", "--literal", "action", "--states", "observed", "--agent", "agent.npz")
    assert load_agent("agent.npz").model.action_names == ("5", "15", "25", "35")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "net.bif"], ".pomdp"),
        (["--agent", "log.csv"], "is the data"),
        (["--agent", "a.npz", "--out", "a.npz"], "a file of its own"),
        (["--trees"], "is a log"),
        (["--drop", "episode", "--discount", "0.9"], "is no log"),
        (["--env", "Thermostat", "--drop", "worker"], "needs 2 observation"),
    ],
)
def test_a_mistake_is_one_message(run, arguments, message):
    code, text = run("log.csv", *arguments)
    assert code
    assert message in text

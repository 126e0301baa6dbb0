import re
import shlex
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate, load_agent
from beliefgym.agents import record_log
from beliefgym.envs import make_env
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


class Page(HTMLParser):
    """The tags, the addresses and the text of a report, with a list of cells for each table row."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.rows, self.text = [], [], [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        self.text += f" {data} "
        if self.rows and data.strip():
            self.rows[-1].append(data.strip())


def test_the_report_holds_the_states_the_values_and_the_departures_as_text(run, tmp_path):
    red, green, go, wait = "<img src=x>", r"$\nope$ 緑", "<script>go()</script>", '$x^$ & "wait"'
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.arange(800) // 20, "<i>light": rng.choice([red, green], 800)})
    is_green = log["<i>light"] == green
    log["action"] = rng.choice([go, wait], 800)
    log["reward"] = (log.action == go) * np.where(is_green, 1, -5)
    log.to_csv("a&b.csv", index=False)
    code, text = run("a&b.csv", "--states", "observed", "--horizon", "7", "--report", "report.html")
    assert not code
    page = Page(tmp_path / "report.html")
    assert not {"script", "i", "link"} & set(page.tags)
    assert all(each.startswith(("#", "data:image/png;base64,")) for each in page.addresses)
    assert page.tags.count("img") >= 2
    assert "What was learned from a&b.csv" in page.text
    assert "an episode of up to 7 steps" in page.text
    assert "The log shows that the learned policy is better." in page.text
    printed = re.findall(r"^  the [a-z ]+ (\S+) \((\S+ to \S+)\)$", text, re.M)
    assert len(printed) == 3
    for mean, interval in printed:
        assert f"{mean} 95% interval: {interval}" in page.text
    beginnings = [row[:2] for row in page.rows]
    assert [red, wait] in beginnings
    assert [green, go] in beginnings
    missed = str((is_green & (log.action == wait)).sum())
    assert [green, wait, go, missed] in [row[:4] for row in page.rows]


def test_a_log_of_three_rows_has_a_report(run, tmp_path):
    pd.read_csv("log.csv")[:3].drop(columns="worker").to_csv("short.csv", index=False)
    assert not run("short.csv", "--report", "report.html")[0]
    assert "The log is too short" in Page(tmp_path / "report.html").text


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
        (["--agent", "log.csv"], "an input of this command"),
        (["--agent", "a.npz", "--out", "a.npz"], "a file of its own"),
        (["--report", "log.csv"], "an input of this command"),
        (["--report", "report.pdf"], "Unknown suffix for a report"),
        (["--trees"], "is a log"),
        (["--drop", "episode", "--discount", "0.9", "--trees"], "leave out --discount"),
        (["--reward", "pay"], "Unknown column for reward: 'pay'"),
        (["--endings", "done"], "--endings terminated=done"),
        (["--labels", "action"], "Expected --labels COLUMN=A,B"),
        (["--out", "log.csv/model.pomdp"], "not a folder"),
        (["--env", "Thermostat", "--drop", "worker"], "needs 2 observation"),
    ],
)
def test_a_mistake_is_one_message(run, arguments, message):
    code, text = run("log.csv", *arguments)
    assert code
    assert message in text


def test_the_envs_file_is_never_written_over(run, tmp_path):
    make_env("SlipperyGrid").unwrapped.model.write("true.pomdp")
    before = (tmp_path / "true.pomdp").read_bytes()
    assert (
        "an input of this command"
        in run("log.csv", "--env", "true.pomdp", "--out", "true.pomdp")[1]
    )
    assert (tmp_path / "true.pomdp").read_bytes() == before


def test_each_message_gives_the_words_that_the_command_needs_next(run):
    log = pd.read_csv("log.csv").drop(columns=["terminated", "truncated"])
    log["action"] = log.action.map(dict(enumerate(["up", "right", "down", "left"])))
    names = {"episode": "walk", "observation": "grid cell", "action": "move", "reward": "pay"}
    log.rename(columns=names).to_csv("log.csv", index=False)
    arguments = ["log.csv", "--states", "observed", "--agent", "agent.npz"]
    for asked, answer in [
        ("--action COLUMN and --reward COLUMN", "--action move --reward pay"),
        ("--episode COLUMN", "--episode walk"),
        ("--observations 'grid cell'", "--observations 'grid cell'"),
        ("--endings terminated ", "--endings terminated --labels move=up,right,down,left"),
    ]:
        code, text = run(*arguments)
        assert code
        assert asked in text
        arguments += shlex.split(answer)
    assert not run(*arguments)[0]
    agent = load_agent("agent.npz")
    assert evaluate(agent, "SlipperyGrid").discounted_returns.mean() > 0.75


def test_transitions_with_no_episode_column_are_a_log(run):
    log = pd.read_csv("log.csv").drop(columns=["episode", "step", "worker"])
    log = log.assign(after=log.observation.shift(-1)).dropna().sample(frac=1, random_state=0)
    log.rename(columns={"after": "next_observation"}).to_csv("log.csv", index=False)
    assert "Read 2,000 steps" in run("log.csv")[1]
    log.rename(columns={"terminated": "over"}).to_csv("log.csv", index=False)
    options = ("--observations", "observation=after", "--endings", "terminated=over")
    assert "Read 2,000 steps" in run("log.csv", *options)[1]

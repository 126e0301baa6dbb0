"""A learned model holds estimates, and only its planner is shown the penalties for want of data."""

import numpy as np
import pandas as pd
import pytest

from beliefgym import load_agent
from beliefgym.agents import learn_from_log
from beliefgym.models.learning.penalties import penalised


def tolls(n_sensors=1, noise=0.0):
    """A light alternates. Waiting pays -1, and going pays -3 but is only ever tried on green."""
    rng = np.random.default_rng(0)
    light = np.arange(600) % 2
    goes = light * rng.integers(2, size=600)
    log = pd.DataFrame({"episode": np.arange(600) // 20, "action": goes, "reward": -1 - 2.0 * goes})
    for index in range(n_sensors):
        log[f"observation_{index}"] = light + noise * rng.normal(size=600) if noise else light
    log.loc[7, ["action", "reward"]] = 1, -50
    return log


@pytest.mark.parametrize(
    ("log", "states"),
    [(tolls(), "observed"), (tolls(2), "observed"), (tolls(), 2), (tolls(noise=0.1), 2)],
)
def test_only_the_planner_sees_the_penalties_and_saving_keeps_them(log, states, tmp_path):
    log = log.assign(action=log.action.map({0: "wait", 1: "go"}))
    labels = {"action": ["wait", "go", "fly"]}
    agent = learn_from_log(log, labels=labels, states=states, effort=0.05).agent
    agent.save(tmp_path / "agent.npz")
    for each in (agent, load_agent(tmp_path / "agent.npz")):
        tables = each.model.tabulate()
        first = tables.start.argmax()
        assert -10 < tables.rewards[first, 2] < 0
        planned = each.policy.agent.model.tabulate().rewards
        assert planned[first, 2] < -50
        assert planned[first, 0] == pytest.approx(-1, abs=0.05)
        assert planned == pytest.approx(tables.rewards - each.policy.learned.penalties)


def test_no_penalty_leaves_the_model_itself():
    model = learn_from_log(tolls(), states="observed").model
    assert penalised(model, np.zeros(2)) is model

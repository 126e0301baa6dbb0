"""The learned agent takes a log's names and words, and goes on learning in an env."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import learn_from_log, record_log
from beliefgym.envs import make_env
from beliefgym.models import MDP
from beliefgym.models.errors import UnsuitableError

from .log_helpers import MACHINE_OPTIONS, assert_same, earns, read

DIRECTIONS = ["north", "east", "south", "west"]


@pytest.fixture(scope="module")
def mechanic(machines):
    return learn_from_log(machines, **MACHINE_OPTIONS, states="observed").agent


def test_words_are_matched_to_an_envs_names(grid, tmp_path):
    log = grid.assign(action=grid.action.map(dict(enumerate(DIRECTIONS))))
    assert_same(read(log, "SlipperyGrid"), read(grid))
    agent = learn_from_log(log, states="observed").agent
    assert agent.model.action_names == tuple(sorted(DIRECTIONS))
    assert earns(agent) > 0.79
    assert record_log("SlipperyGrid", 500, agent).reward.sum() > 30
    agent.save(tmp_path / "agent.npz")
    assert earns(load_agent(tmp_path / "agent.npz", make_env("SlipperyGrid")).learn(5000)) > 0.79


def test_observed_words_are_matched_too():
    model = MDP(
        [[[0.5, 0.5]] * 2] * 2,
        [[1.0, 0.0], [0.0, 1.0]],
        0.5,
        state_names=["wet", "dry"],
        action_names=["coat", "hat"],
    )
    log = record_log(make_env(model), 200)
    log["observation"] = log.observation.map({0: "wet", 1: "dry"})
    for env in (None, make_env(model)):
        agent = learn_from_log(log, env, discount=0.5, states="observed").agent
        assert earns(agent, make_env(model)) == pytest.approx(2)


def test_an_env_with_no_names_needs_the_order_of_the_words(tmp_path):
    numbered, words = record_log("FrozenLake-v1", 3000), ["left", "down", "right", "up"]
    log = numbered.assign(action=numbered.action.map(dict(enumerate(words))))
    learn_from_log(log, states="observed").agent.save(tmp_path / "agent.npz")
    with pytest.raises(UnsuitableError, match=r'labels={"action": \["down", "left"'):
        evaluate(load_agent(tmp_path / "agent.npz"), "FrozenLake-v1")
    with pytest.raises(ValueError, match=r'Add labels={"action": \["down", "left"'):
        read(log, "FrozenLake-v1")
    for env in (None, "FrozenLake-v1"):
        assert_same(read(log, env, labels={"action": words}), read(numbered))
    agent = learn_from_log(log, labels={"action": words}, states="observed").agent
    assert earns(agent, "FrozenLake-v1") > 0.1


def test_predict_reads_by_label(mechanic, machines):
    by_position = mechanic.predict(machines[["vibration", "temp"]].to_numpy())[0]
    assert set(by_position) == {0, 1}
    np.testing.assert_array_equal(mechanic.predict(machines.iloc[:, ::-1])[0], by_position)
    for row in range(10):
        series = machines[["temp", "vibration"]].iloc[row]
        for labelled in (series, dict(series), machines.iloc[row]):
            assert mechanic.predict(labelled)[0] == by_position[row]
    with pytest.raises(ValueError, match="has no 'vibration'"):
        mechanic.predict({"vibrations": 3.0, "temp": 60})
    with pytest.raises(ValueError, match="'temp' must be a number"):
        mechanic.predict({"vibration": 3.0, "temp": "hot"})


def test_predict_takes_a_logs_words(tmp_path):
    light, action = np.random.default_rng(0).integers(2, size=(2, 200))
    log = pd.DataFrame({"episode": 0, "start": np.take(["green", "red"], light), "action": action})
    agent = learn_from_log(log.assign(reward=1.0 * (light == action)), states="observed").agent
    agent.save(tmp_path / "agent.npz")
    agent = load_agent(tmp_path / "agent.npz")
    assert [agent.predict({"start": word})[0] for word in ("green", "red")] == [0, 1]
    with pytest.raises(ValueError, match="Unknown value of 'start': 'amber'"):
        agent.predict({"start": "amber"})


def test_the_learner_counts_its_recoveries_and_can_be_copied():
    agent = make_agent("bayes-net", "SlipperyGrid", states="observed", filter="particle").learn(
        1500
    )
    assert agent.recoveries == 0
    agent.predict(2, agent.predict(7)[1])
    assert agent.learn(100).recoveries == 1
    for twin in (pickle.loads(pickle.dumps(agent)), copy.deepcopy(agent)):
        assert twin.recoveries == 1
        assert earns(twin) == earns(agent)
        assert twin.learn(100).steps == agent.steps + 100


def test_unavailable_actions_stop_practice_but_not_learning_from_a_log():
    moves = [np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]]
    env = make_env(MDP(moves, [[1, 5, -np.inf], [1, 0.2, 0]], 0.9))
    with pytest.raises(UnsuitableError, match="action mask"):
        make_agent("bayes-net", env)
    log = record_log(env, 2000, make_agent("random", env))
    agent = learn_from_log(log, env, states="observed").agent
    assert agent.predict(np.arange(2))[0].tolist() == [1, 2]
    with pytest.raises(UnsuitableError, match="action mask"):
        agent.learn(10)

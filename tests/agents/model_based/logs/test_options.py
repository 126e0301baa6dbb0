"""A log that leaves a doubt asks for an option, and with that option gives the clean result."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from beliefgym.agents import EpisodeRecorder, learn_from_log, record_log
from beliefgym.agents.model_based.logs.options import OptionNeededError
from beliefgym.envs import make_env

from .log_helpers import MACHINE_OPTIONS, assert_same, read


def test_options_give_columns_their_roles(machines):
    names = {"machine": "episode", "day": "step", "work": "action", "profit": "reward"}
    clean = read(machines.rename(columns=names), observations=["vibration", "temp"])
    by_day = machines.sort_values(["day", "machine"], ascending=[False, True])
    assert_same(read(by_day, **MACHINE_OPTIONS), clean)
    assert_same(read(machines.set_index(["machine", "day"]), **MACHINE_OPTIONS), clean)
    assert_same(read(machines.rename(columns=str.upper), **MACHINE_OPTIONS), clean)
    assert len(clean.episodes.firsts) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"action": None}, 'Add action="COLUMN"'),
        ({"action": None, "reward": None}, 'Add action="COLUMN" and reward="COLUMN"'),
        ({"episode": None}, r"Add episode=\"COLUMN\".*\['machine'\]"),
        ({"observations": None}, r'Add observations=\["vibration", "temp"\]'),
        ({"observations": []}, "at least one column"),
        ({"reward": "profits"}, "Unknown column for reward: 'profits'. Did you mean 'profit'"),
        ({"observations": ["temp", "noise"]}, "Unknown column for observations: 'noise'"),
        ({"observations": ["temp", "profit"]}, "'profit' has two roles, reward and observations"),
        ({"step": "machine"}, "'machine' has two roles, episode and step"),
        ({"drop": ["temp"]}, "'temp' has two roles, drop and observations"),
        ({"endings": "done"}, 'endings={"terminated": "done"}'),
        ({"endings": {"over": "temp"}}, "Unknown kind of ending 'over'"),
        ({"labels": {"day": ["a"]}}, "Unknown column for labels: 'day'"),
        ({"labels": {"work": ["run", "run"]}}, "must all differ"),
        ({"labels": {"work": ["run", "mend"]}}, "'service' in column 'work' is none of"),
    ],
)
def test_a_missing_or_wrong_option_is_named(machines, change, message):
    with pytest.raises(ValueError, match=message):
        read(machines, **MACHINE_OPTIONS | change)


def test_a_request_for_an_option_has_a_form_for_the_command_and_can_be_pickled(machines):
    with pytest.raises(OptionNeededError) as caught:
        read(
            machines.rename(columns={"temp": "oil temp"}),
            **MACHINE_OPTIONS | {"observations": None},
        )
    words = pickle.loads(pickle.dumps(caught.value)).on_command_line()
    assert "Add --observations vibration --observations 'oil temp'," in words


@pytest.mark.parametrize("extra", ["success", "outcome", "next_action", "true_state", "comment"])
def test_an_extra_column_never_becomes_a_sensor_unasked(tiger, extra):
    clean, log = read(tiger), tiger.assign(**{extra: 1 * (tiger.reward > 0)})
    assert_same(read(log), clean)
    assert_same(read(log[[*log.columns[:3], extra, *log.columns[3:-1]]], "Tiger"), clean)
    renamed = log.rename(columns={"observation": "heard"}).iloc[:, ::-1]
    for env in (None, "Tiger"):
        with pytest.raises(ValueError, match="Add observations="):
            read(renamed, env)
    assert_same(read(renamed, observations="heard"), clean)
    assert_same(read(renamed, drop=extra), clean)


def test_dropping_one_column_lets_no_column_about_the_future_in(grid):
    log = grid.rename(columns={"observation": "cell"}).assign(note=0).iloc[:, ::-1]
    done = log.terminated.fillna(False) | log.truncated.fillna(False)
    for future in (log.assign(done=done), log.assign(next_state=log.cell.shift(-1))):
        with pytest.raises(ValueError, match=r'observations=\["cell"\]'):
            read(future, drop="note")
    assert len(read(log.assign(odd=log.cell % 2), drop="note").columns) == 2


@pytest.mark.parametrize("name", ["log.csv", "log.tsv", "log.csv.gz", "log.xlsx", "log.parquet"])
def test_a_recorded_log_needs_no_option_in_any_format(name, tmp_path):
    recorder = EpisodeRecorder(make_env("SlipperyGrid"))
    record_log(recorder, 200)
    recorder.write(tmp_path / name)
    assert_same(read(tmp_path / name), read(recorder.to_frame()))


def test_a_recorded_dict_needs_no_option():
    env = make_env("SlipperyGrid")
    space = gym.spaces.Dict({"row": gym.spaces.Discrete(3), "time": gym.spaces.Discrete(4)})
    env = gym.wrappers.TransformObservation(env, lambda s: {"row": s // 4, "time": s % 4}, space)
    log = record_log(env, 300)
    assert [column.name for column in read(log.assign(success=1)).columns] == ["row", "time_"]
    agent = learn_from_log(log, env, states="observed").agent
    assert agent.predict({"time": 1, "row": 2})[0] == agent.predict({"time_": 1, "row": 2})[0]


def test_a_recorded_key_that_begins_with_next_is_an_observation():
    space = gym.spaces.Dict(dict.fromkeys(["next_piece", "piece"], gym.spaces.Discrete(3)))
    env = gym.wrappers.TransformObservation(
        make_env("Tiger"), lambda heard: {"next_piece": 2 - heard, "piece": heard}, space
    )
    log = read(record_log(env, 300))
    assert (len(log.columns), len(log.episodes.firsts)) == (2, 3)


@pytest.mark.parametrize("low", [0, 100_000])
def test_whole_numbers_that_hardly_recur_are_a_continuous_reading(low):
    prices = np.random.default_rng(0).integers(low, 1_000_000, 2000)
    log = pd.DataFrame({"episode": 0, "price": prices, "action": 0, "reward": 0.0})
    assert read(log).columns[0].size is None
    assert read(log.assign(price=prices[:20].repeat(100))).columns[0].size is None
    assert read(log.assign(price=prices % 300)).columns[0].size == 300
    assert read(log, state_is_observed=True).columns[0].size is None


def test_sparse_numbers_of_states_stay_discrete():
    cells = np.arange(2000) * 5
    log = pd.DataFrame({"episode": 0, "observation": cells, "action": 0, "reward": 0.0})
    assert read(log).columns[0].size == cells[-1] + 1
    log = log.drop(columns="observation").assign(cell=cells % 200 * 1000)
    assert read(log, state_is_observed=True).columns[0].size == 195_001

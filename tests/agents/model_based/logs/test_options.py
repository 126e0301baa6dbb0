"""A log that leaves a doubt asks for an option, and with that option gives the clean result."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import EpisodeRecorder, learn_from_log, record_log, solve_mdp
from beliefgym.agents.model_based.logs.options import LogOptions, OptionNeededError
from beliefgym.agents.model_based.logs.table import read_log
from beliefgym.agents.task import Task
from beliefgym.envs import make_env
from beliefgym.models import MDP
from beliefgym.models.errors import UnsuitableError

FLAGS = ["terminated", "truncated"]
DIRECTIONS = ["north", "east", "south", "west"]


def read(log, env=None, **options):
    task = Task.of("bayes-net", make_env(env)) if env else None
    return read_log(log, LogOptions(**options), task)


def assert_same(log, other):
    for ours, theirs in zip(log.episodes, other.episodes, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def earns(agent, env="SlipperyGrid"):
    return evaluate(agent, env, 500).discounted_returns.mean()


def as_transitions(log):
    return log.assign(next_observation=log.observation.shift(-1)).dropna(subset="action")


@pytest.fixture(scope="module")
def grid():
    return record_log("SlipperyGrid", 10_000)


@pytest.fixture(scope="module")
def tiger():
    return record_log("Tiger", 1000)


@pytest.fixture(scope="module")
def machines():
    """Six machines over 40 days, with no column named as we would name it."""
    rng = np.random.default_rng(0)
    vibration, temp = rng.normal((3, 60), (1, 4), (240, 2)).round(2).T
    work = rng.choice(["run", "service"], 240)
    return pd.DataFrame(
        {
            "machine": np.repeat([f"P-{number}" for number in range(6)], 40),
            "day": np.tile(pd.date_range("2025-01-01", periods=40).strftime("%Y-%m-%d"), 6),
            "vibration": vibration,
            "temp": temp,
            "work": work,
            "profit": np.where(work == "run", 10.0 * np.sign(3 - vibration), 0.0),
        }
    )


MACHINE_OPTIONS = {
    "episode": "machine",
    "step": "day",
    "action": "work",
    "reward": "profit",
    "observations": ["vibration", "temp"],
    "endings": "truncated",
}


@pytest.fixture(scope="module")
def mechanic(machines):
    return learn_from_log(machines, **MACHINE_OPTIONS, states="observed").agent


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


def test_the_time_limit_settles_how_episodes_ended(grid):
    bare = grid.drop(columns=FLAGS)
    assert earns(learn_from_log(bare, "SlipperyGrid", states="observed").agent) > 0.79
    assert earns(learn_from_log(bare, endings="terminated", states="observed").agent) > 0.79
    for log in (bare, grid.drop(columns="terminated")):
        with pytest.raises(ValueError, match=r'Add endings="terminated".*or endings="truncated"'):
            read(log)
    assert not read(bare, endings="truncated").episodes.ended.any()


def test_a_last_step_that_may_or_may_not_have_terminated_is_left_out():
    log = pd.DataFrame(
        {"episode": [0] * 2 + [1] * 3 + [2], "x": 0, "action": 0, "reward": range(6)}
    )
    task = Task("bayes-net", gym.spaces.Discrete(1), gym.spaces.Discrete(1), 0.9, 3, 0)
    episodes = read_log(log, task=task).episodes
    assert episodes.rewards[episodes.steps].tolist() == [0, 1, 2, 3]
    assert episodes.ended[episodes.steps].tolist() == [False, True, False, False]


def test_episodes_of_one_length_were_truncated_even_if_the_recording_cut_the_last(tiger):
    log = tiger.iloc[:-30]
    assert_same(read(log.drop(columns=FLAGS)), read(log))
    newest_first = read(log.drop(columns=FLAGS).iloc[::-1])
    assert len(newest_first.episodes.steps) == len(read(log).episodes.steps)


@pytest.mark.parametrize("without", [["episode"], ["episode", "step"]])
@pytest.mark.parametrize("shape", [lambda log: log, as_transitions])
def test_end_flags_stand_in_for_the_episode_column(grid, shape, without):
    assert_same(read(shape(grid).drop(columns=without)), read(grid))


def test_flags_and_next_observations_may_have_any_names(grid):
    names = {"terminated": "terminals", "truncated": "timeouts", "next_observation": "sp"}
    log = as_transitions(grid).drop(columns=["episode", "step"]).rename(columns=names)
    endings = {"terminated": "terminals", "truncated": "timeouts"}
    assert_same(read(log, observations={"observation": "sp"}, endings=endings), read(grid))


def test_interleaved_episodes_with_no_episode_column_are_refused(tiger):
    log = tiger.dropna().sort_values("step", kind="stable").drop(columns="episode")
    with pytest.raises(ValueError, match='add episode="COLUMN"'):
        read(log)


@pytest.mark.parametrize("keeps_episodes", [False, True])
def test_a_shuffled_replay_buffer_gives_the_values_of_its_counts(keeps_episodes):
    rng = np.random.default_rng(0)
    state, action = rng.integers(6, size=3000), rng.integers(2, size=3000)
    reached = np.where(action, (state + 1) % 6, rng.integers(6, size=3000))
    log = pd.DataFrame({"state": state, "action": action, "reward": 1.0 * (reached == 5)})
    log = log.assign(next_state=reached, **({"episode": log.index // 50} if keeps_episodes else {}))
    model = learn_from_log(log, discount=0.9).model
    counts = np.zeros((2, 6, 6))
    np.add.at(counts, (action, state, reached), 1)
    moves, values = counts / counts.sum(axis=2, keepdims=True), np.zeros(6)
    for _ in range(300):
        values = (moves @ ((np.arange(6) == 5) + 0.9 * values)).max(axis=0)
    np.testing.assert_allclose(solve_mdp(model).values, values, atol=1e-4)


def test_shuffled_transitions_keep_their_endings_or_ask(grid):
    log = as_transitions(grid).sample(frac=1, random_state=0).drop(columns=["episode", "step"])
    assert earns(learn_from_log(log).agent) > 0.79
    with pytest.raises(ValueError, match=r"separate transitions\. Add endings="):
        read(log.drop(columns=FLAGS))
    assert_same(
        read(log.drop(columns=FLAGS), endings="terminated"), read(log.drop(columns="truncated"))
    )


def test_transitions_ask_for_endings_even_if_no_observation_shows_them():
    log = as_transitions(record_log("SlipperyGridFog", 2000)).drop(columns=["episode", "step"])
    with pytest.raises(ValueError, match="Add endings="):
        read(log.drop(columns=FLAGS))
    shuffled = log.sample(frac=1, random_state=0).drop(columns="truncated")
    with pytest.raises(ValueError, match=r'endings=\{"terminated": "done"\}'):
        read(shuffled.rename(columns={"terminated": "done"}))


def test_runs_of_one_length_need_no_option_although_some_meet_by_chance():
    states = np.random.default_rng(0).integers(4, size=(50, 21))
    log = pd.DataFrame({"s": states[:, :-1].ravel(), "next_s": states[:, 1:].ravel()})
    episodes = read(log.assign(action=0, reward=0.0)).episodes
    assert len(episodes.firsts) == 1 + np.sum(states[1:, 0] != states[:-1, -1]) < 50
    assert not episodes.ended.any()


def test_a_next_observation_at_a_lower_precision_breaks_no_episode(machines):
    log = machines.assign(next_temp=machines.groupby("machine").temp.shift(-1).astype("float32"))
    assert_same(read(log, **MACHINE_OPTIONS), read(machines, **MACHINE_OPTIONS))


def test_a_sample_of_transitions_may_skip_steps(grid):
    log = as_transitions(grid).sample(2000, replace=True, random_state=0)
    episodes = read(log).episodes
    rows, seen = episodes.steps, episodes.readings[:, 0]
    ours = zip(
        seen[rows - 1], episodes.actions[rows], seen[rows], episodes.ended[rows], strict=True
    )
    logged = log[["observation", "action", "next_observation", "terminated"]]
    assert sorted(ours) == sorted(logged.itertuples(index=False, name=None))


def stamped(log, start, stride):
    times = pd.date_range(start, periods=len(log), freq=stride, tz="Europe/Berlin")
    return log.drop(columns="step").assign(time=times)


@pytest.mark.parametrize("stride", ["20s", "100ms"])
def test_times_that_tie_are_read_only_oldest_first(tiger, stride):
    log = stamped(tiger, "2024-05-01 12:00", stride)
    log["time"] = log.time.dt.strftime("%Y-%m-%d %H:%M")
    assert_same(read(log), read(tiger))
    for newest_first in (log.iloc[::-1], log.sort_values("time", ascending=False, kind="stable")):
        with pytest.raises(ValueError, match="not oldest first"):
            read(newest_first)


@pytest.mark.parametrize("stride", ["1min", "47s", "25min"])
def test_the_autumn_clock_change_never_scrambles_a_log(tiger, stride):
    log = stamped(tiger, "2024-10-27 01:30", stride)
    assert_same(read(log), read(tiger))
    local = log.assign(time=log.time.dt.tz_localize(None))
    for rows in (local, local.iloc[::-1]):
        with pytest.raises(ValueError, match=r'clocks may have gone back.*drop=\["time"\]'):
            read(rows)
    assert_same(read(local, drop="time"), read(tiger))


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

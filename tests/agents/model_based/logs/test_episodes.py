"""How a log's rows are ordered and cut into episodes, and how each episode ended."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from beliefgym.agents import learn_from_log, record_log, solve_mdp
from beliefgym.agents.model_based.logs.table import read_log
from beliefgym.agents.task import Task

from .log_helpers import MACHINE_OPTIONS, assert_same, earns, read

FLAGS = ["terminated", "truncated"]


def as_transitions(log):
    return log.assign(next_observation=log.observation.shift(-1)).dropna(subset="action")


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

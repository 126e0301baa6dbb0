"""The learner keeps the policy that real episodes favour, and says when that is no good."""

from itertools import count

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import ttest_ind

from beliefgym import compare, evaluate, load_agent, make_agent
from beliefgym.agents.base import Agent
from beliefgym.agents.model_based.race import (
    Race,
    RaceEntry,
    Returns,
    _p_value,
    first_round_returns,
)
from beliefgym.agents.task import Task
from beliefgym.models import NoBetterThanRandomWarning


class Doors(gym.Env):
    """Ten steps with nothing to see. `pay(action, earlier actions, rng)` gives each reward."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(10)

    def __init__(self, pay):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = []
        return np.int64(0), {}

    def step(self, action):
        reward = float(self.pay(action, self.taken, self.np_random))
        self.taken.append(action)
        return np.int64(0), reward, False, len(self.taken) == 10, {}


class Always(Agent):
    def __init__(self, task, action):
        super().__init__(task)
        self.action = action

    def initial_state(self, keys):
        return ()

    def act(self, observations, state, starts, deterministic):
        return np.array([self.action]), ()


def raced(means, seed):
    """Race a plan for each of the first actions, whose rewards have these means."""
    env = Doors(lambda action, _, rng: rng.normal([*means, *[-1] * 10][action]))
    task = Task.of("test", env)
    plans = [RaceEntry(lambda each=each: Always(task, each)) for each in range(len(means))]
    race = Race(task, env, plans, Returns([], []), np.random.default_rng(seed))
    race.play(405, 405)
    assert len(race.collect().steps) == 405
    return race


def test_the_p_value_is_welchs():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 3, 5), rng.normal(0, 1, 9)
    expected = ttest_ind(first, second, equal_var=False, alternative="greater").pvalue
    assert _p_value(first, second) == pytest.approx(expected)


def test_noise_seldom_displaces_the_first_plan_but_a_clear_gap_does():
    equal = [raced([1, 1, 1], seed) for seed in range(20)]
    assert sum(race.winner is race.plans[0] for race in equal) >= 16
    assert all(race.beats_random() for race in equal)
    for race in (raced([0, 0, 1], seed) for seed in range(5)):
        assert race.winner is race.plans[2]


@pytest.mark.parametrize(
    ("in_the_race", "in_the_first_round", "verdict"),
    [
        ([10] * 11 + [-10], [10, -10] * 100, None),  # Random play was lucky.
        ([10] * 11 + [-10], ([10] * 11 + [-10]) * 20, False),  # It is always that good.
        ([10] * 11 + [5], [10, -10] * 100, False),  # It is ahead of the plan.
    ],
)
def test_a_lucky_run_of_random_play_raises_no_alarm(in_the_race, in_the_first_round, verdict):
    env = Doors(lambda *_: 0)
    plan = RaceEntry(None, Returns([8, 9] * 6, [8, 9] * 6))
    race = Race(
        Task.of("test", env),
        env,
        [plan],
        Returns(in_the_race, in_the_race),
        np.random.default_rng(0),
    )
    assert race.beats_random() is False
    assert race.beats_random(Returns(in_the_first_round, in_the_first_round)) is verdict


def test_the_first_round_is_scored_without_the_later_ones():
    env = Doors(lambda action, *_: action == 3)
    agent = make_agent("bayes-net", env, states="observed").learn(2000)
    returns = first_round_returns(agent.task, agent.episodes)
    rewards = agent.episodes.rewards[agent.episodes.steps][:1000].reshape(100, 10)
    assert returns.sums == rewards.sum(axis=1).tolist()
    assert returns.discounted == pytest.approx(rewards @ agent.task.discount ** np.arange(10))
    assert np.mean(returns.sums) == pytest.approx(1, abs=0.5)


def test_a_plan_that_is_worse_than_random_gives_way_to_it_and_says_so(tmp_path):
    # A model with no memory cannot see that a door pays only once, so its plan opens just one.
    env = Doors(lambda action, taken, _: action not in taken)
    agent = make_agent("bayes-net", env, states="observed")
    with pytest.warns(NoBetterThanRandomWarning, match=r"acts at random.* 1?\d% for the reward"):
        agent.learn(2500)
    assert agent.steps == len(agent.episodes.steps) == 2500
    agent.save(tmp_path / "agent.npz")
    for each in (agent, load_agent(tmp_path / "agent.npz")):
        assert each.beats_random is False
        assert "fails to predict" in each.note
        # Random play opens 10 * (1 - 0.9**10) = 6.5 different doors.
        assert evaluate(each, env, episodes=100).returns.mean() == pytest.approx(6.5, abs=0.4)


def test_a_good_plan_is_confirmed_without_a_warning():
    agent = make_agent("bayes-net", Doors(lambda action, *_: action == 3), states="observed")
    assert agent.learn(500).beats_random is None
    assert agent.learn(2000).beats_random is True
    assert agent.note == ""


def test_a_sensor_that_fails_for_good_during_the_race_does_not_stall_it():
    env = Doors(lambda action, *_: action == 3)
    shown = count()
    env = gym.wrappers.TransformObservation(
        env,
        lambda _: np.array([0.0 if next(shown) < 1400 else np.nan]),
        spaces.Box(0, 1, (1,), float),
    )
    agent = make_agent("bayes-net", env, states="observed").learn(1400)
    assert not agent.policy.learned.has_gaps
    assert np.isnan(agent.episodes.readings[-100:]).all()
    assert agent.steps == 1400


def test_compare_shows_the_note_beside_the_score():
    def unrewarding():
        return Doors(lambda *_: 0)

    agents = ["bayes-net:states=observed"]
    results = compare(
        [unrewarding], agents, steps=2500, seeds=1, episodes=2, checkpoints=1, workers=0
    )
    assert "Every reward has been 0" in results.note.iloc[0]

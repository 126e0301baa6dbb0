"""The learning agent in worlds with a continuous state, and with Box actions."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import learn_from_log, record_log
from beliefgym.agents.planners.fitted_value.planner import FittedValue
from beliefgym.envs import make_env
from beliefgym.models import KalmanFilter, StateSpaceModel
from beliefgym.models.errors import UnsuitableError

ROOM = "ContinuousThermostat"


class Puck(gym.Env):
    """Each of two actions, with ranges of their own, moves one axis. Only a far corner pays."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(np.float32([[0, -10]]), np.float32([[2, 10]]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, -0.9, 2)
        return self.position, {}

    def step(self, action):
        assert action in self.action_space
        self.position = (self.position + (action[0] - [1, 0]) / [10, 100]).clip(-1, 1)
        return self.position, float(self.position.min() > 0.6), False, False, {}


def puck():
    return gym.wrappers.TimeLimit(Puck(), 40)


def cost(agent):
    return -evaluate(agent, ROOM, episodes=100, seed=1).returns.mean()


@pytest.fixture(scope="module")
def heater():
    return make_agent("bayes-net", ROOM, seed=0).learn(2200)


@pytest.mark.slow
def test_it_balances_a_pole_that_shows_no_velocities():
    def positions_only():
        space = gym.spaces.Box(-np.inf, np.inf, (2,))
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda o: o[::2], space)

    agent = make_agent("bayes-net", positions_only(), seed=0).learn(1600)
    assert "The state is the last 2 readings" in agent.reason
    assert evaluate(agent, positions_only(), episodes=4).returns.mean() > 300


@pytest.mark.slow
def test_it_finds_a_sparse_reward_with_two_real_actions():
    agent = make_agent("bayes-net", puck(), seed=0).learn(2200)
    # Reaching the corner takes 16 of the 40 steps.
    assert evaluate(agent, puck(), episodes=5).returns.min() >= 22


def test_it_nearly_matches_the_optimal_controller_of_a_linear_room(heater):
    assert "a linear hidden state" in heater.reason
    assert cost(heater) < 1.15 * cost(make_agent("lqg", ROOM))


def test_a_linear_controller_still_acts_far_beyond_its_data(heater):
    assert heater.predict(np.array([200.0]))[0] == pytest.approx([-1])
    assert heater.predict(np.array([-200.0]))[0] == pytest.approx([1])


@pytest.mark.slow
def test_a_sensor_that_saturates_does_not_make_the_state_look_discrete(monkeypatch):
    monkeypatch.setitem(FittedValue.__init__.__kwdefaults__, "iterations", 1)
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(20, 100))
    positions = signal.lfilter([0, 0.3], [1, -0.95], 2 * actions - 1)
    readings = rng.normal(positions, 1).clip(-1.5, 1.5)
    log = pd.DataFrame({"observation": readings.ravel(), "action": actions.ravel(), "reward": 0.0})
    log = log.assign(episode=log.index // 100, step=log.index % 100)
    assert isinstance(learn_from_log(log, endings="truncated", effort=0.1).model, StateSpaceModel)


def test_an_env_a_filter_and_a_planner_follow_from_the_model(heater):
    model = heater.model
    assert isinstance(model, StateSpaceModel)
    dreamed = -evaluate(heater, gym.wrappers.TimeLimit(make_env(model), 100), 100).returns.mean()
    assert dreamed == pytest.approx(cost(heater), rel=0.5)
    belief = KalmanFilter(model).start([2.0])
    assert model.reading_mean(belief.mean()[None])[0, 0] == pytest.approx(2, abs=0.7)
    planned = make_agent("fitted-value", ROOM, model=model, iterations=1)
    assert cost(planned) == pytest.approx(cost(heater), rel=0.05)


@pytest.mark.usefixtures("brief_training")
def test_a_saved_agent_acts_alike_and_goes_on_learning(heater, tmp_path):
    heater.save(tmp_path / "agent.npz")
    loaded = load_agent(tmp_path / "agent.npz", make_env(ROOM))
    assert loaded.model == heater.model
    assert loaded.reason == heater.reason
    assert cost(loaded) == cost(heater) == cost(pickle.loads(pickle.dumps(heater)))
    assert len(loaded.learn(100).episodes.steps) == 2300


def test_a_missing_reading_is_bridged_by_the_filter(heater):
    _, state = heater.predict(np.float32([4]))
    action, _ = heater.predict(np.float32([np.nan]), state)
    assert action.shape == (1,)
    assert -1 <= action[0] < 0


@pytest.mark.slow
def test_a_shuffled_log_of_real_actions_gives_a_controller():
    log = record_log(ROOM, steps=3000, seed=0)
    fit = learn_from_log(log.sample(frac=1, random_state=0), env=ROOM)
    logged = np.sort(log["action"].dropna())
    episodes = fit.agent.episodes
    assert np.sort(episodes.controls[episodes.steps, 0]) == pytest.approx(logged)
    assert fit.held_out.log_likelihood > fit.held_out.baseline + 0.5
    assert fit.rare_actions == []
    # Both minimise the discounted cost. Random play says little about the late, slow drift.
    agents = (fit.agent, make_agent("lqg", ROOM))
    ours, best = (-evaluate(each, ROOM, 100, seed=1).discounted_returns.mean() for each in agents)
    assert ours < 1.15 * best


@pytest.mark.usefixtures("brief_training")
@pytest.mark.slow
def test_a_log_alone_gives_actions_within_the_range_that_it_took():
    rng = np.random.default_rng(0)
    levels, doses = rng.uniform(0, 1, 200), rng.uniform(10, 20, 200)
    rewards = -((doses - 10 - 20 * levels) ** 2)
    log = pd.DataFrame({"episode": range(200), "level": levels, "action": doses, "reward": rewards})
    agent = learn_from_log(log, endings="terminated").agent
    chosen = [agent.predict({"level": level})[0].item() for level in (0.2, 0.9)]
    assert chosen == pytest.approx([14, doses.max()], abs=1)


def test_a_logged_action_beyond_the_bounds_is_refused():
    log = pd.DataFrame({"episode": 0, "observation": [0.1, 0.2], "action": [0.5, 1.5], "reward": 0})
    with pytest.raises(ValueError, match=r"action \[1.5\] must be finite, and from"):
        learn_from_log(log, env=ROOM, endings="truncated")


@pytest.mark.parametrize("options", [{"states": 3}, {"planner": "qmdp"}, {"planner": "lqg"}])
def test_options_that_do_not_suit_box_actions_are_refused_at_once(options):
    with pytest.raises((UnsuitableError, ValueError)):
        make_agent("bayes-net", ROOM, **options)


@pytest.mark.usefixtures("brief_training")
def test_a_single_step_is_enough_for_a_model():
    agent = make_agent("bayes-net", puck(), seed=0).learn(1)
    assert agent.predict(np.zeros(2))[0] in Puck.action_space


class Hiss(gym.Env):
    """Shows noise on one channel, and on the other only as it ends. Pays the action's number."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), float)

    def __init__(self, n_actions):
        self.action_space = gym.spaces.Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.normal(size=2) * [1, 0], {}

    def step(self, action):
        self.time += 1
        ended = self.time == 5
        return self.np_random.normal(size=2) * [1, ended], float(action), ended, False, {}


@pytest.mark.usefixtures("brief_training")
@pytest.mark.parametrize("n_actions", [1, 2])
def test_a_sole_action_or_a_reading_that_varies_only_at_endings_is_learned(n_actions):
    agent = make_agent("bayes-net", Hiss(n_actions), seed=0, effort=0.1).learn(250)
    assert "state space, " in agent.reason
    assert agent.predict(np.zeros(2))[0] == n_actions - 1

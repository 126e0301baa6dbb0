"""Scores with the noise taken out, against exact values, and their intervals by simulation."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.wrappers import FlattenObservation, TransformObservation

import beliefgym
from beliefgym.agents import run_study
from beliefgym.agents.comparison import control_variates
from beliefgym.agents.comparison.control_variates import ScoreAdjuster, cross_fitted_weights
from beliefgym.agents.comparison.rare_events import largest_event_size
from beliefgym.agents.comparison.samples import Sample
from beliefgym.agents.comparison.statistics import EventSizes, estimate, mean_interval
from beliefgym.agents.comparison.study import Study
from beliefgym.agents.evaluation.advantages import alpha_vectors
from beliefgym.envs import make_env
from beliefgym.models import MDP, POMDP


class Table:
    def __init__(self, actions, decode=lambda observations: observations):
        self.actions, self.decode = np.array(actions), decode

    def predict(self, observations, state=None, episode_start=None, deterministic=True):
        return self.actions[self.decode(observations)], None


class Learner(Table):
    def learn(self, steps):
        self.actions = np.minimum(self.actions + 1, 1)


def study(worlds, agents, **settings):
    return run_study(Study.of(worlds, agents, **{"seeds": 1} | settings), workers=0)


def adjusted(agent, env, episodes, seed=0):
    model, horizon = env.unwrapped.model, env.spec.max_episode_steps
    adjuster = ScoreAdjuster(env, model.discount, horizon, episodes, is_final=False)
    evaluation = beliefgym.evaluate(agent, env, episodes, seed, log=adjuster.log())
    return evaluation, adjuster.adjust(evaluation)


def table_value(model, actions, horizon, discount):
    """The exact return of a table from observations to actions, over (observation, state)."""
    values = np.zeros((model.n_observations, model.n_states))
    for _ in range(horizon):
        ahead = [
            moves @ (sensor.toarray() * values.T).sum(axis=1)
            for moves, sensor in zip(model.transitions, model.observations, strict=True)
        ]
        values = (model.rewards.T + discount * np.array(ahead))[actions]
    return model.start @ (model.first_observation.toarray() * values.T).sum(axis=1)


def width(row, name="discounted"):
    return row[f"{name}_high"] - row[f"{name}_low"]


@pytest.mark.parametrize("seed", range(4))
def test_the_mean_is_unbiased_in_a_random_model_with_endings_and_a_time_limit(seed):
    rng = np.random.default_rng(seed)
    discount, horizon = [0.8, 1.0][seed % 2], [2, 6][seed // 2]
    model = POMDP(
        rng.dirichlet(np.full(5, 0.4), (3, 5)),
        rng.dirichlet(np.full(3, 0.5), (3, 5)),
        rng.normal(1, 1, (3, 5, 5, 3)),
        discount,
        first_observation=rng.dirichlet(np.ones(3), 5),
        terminal=[4],
    )
    actions = rng.integers(3, size=3)
    env = make_env(model, max_episode_steps=horizon)
    real, narrow = adjusted(Table(actions), env, 20_000)
    for plain, scores, each in (
        (real.returns, narrow.returns, 1.0),
        (real.discounted_returns, narrow.discounted_returns, discount),
    ):
        exact = table_value(model, actions, horizon, each)
        assert scores.mean() == pytest.approx(exact, abs=3.5 * scores.std() / len(scores) ** 0.5)
        assert scores.std() < 0.7 * plain.std()


def test_an_episodes_weights_do_not_depend_on_it():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(400, 2))
    returns = noise @ [0.3, 1.2] + rng.normal(0, 0.1, 400)
    weights = cross_fitted_weights(returns, noise)
    assert weights == pytest.approx(np.tile([0.3, 1.2], (400, 1)), abs=0.03)
    returns[7], noise[7] = 1e6, -50
    assert cross_fitted_weights(returns, noise)[7].tolist() == weights[7].tolist()


def test_the_optimal_agents_regret_is_near_zero_and_its_real_returns_are_kept():
    results = study("NoisyRobot", ["qmdp"], seeds=3)
    (row,) = results.table.to_dict("records")
    assert row["regret_low"] == pytest.approx(0)
    assert 0 < row["regret_high"] < 0.01
    real = [beliefgym.evaluate(Table([1] * 5), "NoisyRobot", 500, seed) for seed in range(3)]
    for run, evaluation in zip(results.records["NoisyRobot", "qmdp"], real, strict=True):
        assert run.discounted_returns.tolist() == evaluation.discounted_returns.tolist()
    assert row["plain_return"] == pytest.approx(np.mean([each.returns for each in real]))
    assert results.runs.discounted.mean() == pytest.approx(row["discounted"])


def test_no_interval_is_wider_than_the_plain_means():
    agents = {"listen": Table([0] * 3), "hasty": Table([2, 1, 0]), "random": "random", "q": "qmdp"}
    results = study("Tiger:max_episode_steps=20", agents, episodes=60, seeds=2)
    runs = [run for each in results.records.values() for run in each]
    bare = [replace(run, adjusted_curve=np.empty(0)) for run in runs]
    plain = type(results)(list(results.worlds.values()), results.agents, bare)
    for name in ("return", "discounted"):
        assert (width(results.table, name) <= width(plain.table, name) + 1e-12).all()
    assert results.table["return"][0] == -20
    assert width(results.table)[3] < width(plain.table)[3] / 2

    def by_pair(table):
        pairs = map(frozenset, zip(table.agent, table.other, strict=True))
        return dict(zip(pairs, width(table, "difference"), strict=True))

    before = by_pair(plain.differences)
    assert all(each <= before[pair] + 1e-12 for pair, each in by_pair(results.differences).items())


def test_a_learners_curve_is_narrow_too():
    results = study("NoisyRobot", {"x": lambda: Learner([-1] * 5)}, seeds=3, checkpoints=2)
    optimum = results.table.optimum_low[0]
    assert results.curves.discounted.tolist() == pytest.approx([-optimum, optimum], abs=0.3)
    assert width(results.curves)[1] < 0.01


def test_in_a_large_model_only_the_last_point_of_a_curve_is_narrowed(monkeypatch):
    monkeypatch.setattr(control_variates, "_MAX_CHECKPOINT_ENTRIES", 0)
    results = study("NoisyRobot", {"x": lambda: Learner([-1] * 5)}, seeds=2, checkpoints=2)
    real = np.mean([run.curve[0, 2] for run in results.records["NoisyRobot", "x"]])
    assert results.curves.discounted.tolist() == pytest.approx([real, results.table.optimum_low[0]])


def test_sparse_vectors_give_the_same_scores_as_dense_ones(monkeypatch):
    env = make_env("RockSample", size=2, rocks=2, max_episode_steps=6)
    agent = beliefgym.make_agent("random", env)
    _, dense = adjusted(agent, env, 50)
    monkeypatch.setattr(alpha_vectors, "_MAX_DENSE_STATES", 0)
    monkeypatch.setattr(alpha_vectors, "_MIN_DENSE_SHARE", 2)
    monkeypatch.setattr(control_variates, "_CHECKPOINT_WORK", 1e9)  # Not to get the cached values.
    _, sparse = adjusted(agent, env, 50)
    assert sparse.discounted_returns == pytest.approx(dense.discounted_returns, abs=1e-3)


@pytest.mark.parametrize("known", [True, False], ids=["Gymnasium's", "the user's"])
def test_scores_are_narrow_behind_an_observation_wrapper(known):
    def wrapped():
        env = make_env("NoisyRobot", max_episode_steps=10)
        if known:
            return FlattenObservation(env)
        return TransformObservation(env, np.eye(5).__getitem__, gym.spaces.Box(0, 1, (5,), float))

    actions = [1, 1, 1, 0, 1]
    agent = Table(actions, lambda one_hot: one_hot.argmax(axis=1))
    results = study({"w": wrapped}, {"x": agent}, episodes=300)
    (row,) = results.table.to_dict("records")
    exact = table_value(wrapped().unwrapped.model, actions, 10, 0.95)
    assert row["discounted_low"] < exact < row["discounted_high"]
    plain = mean_interval(results.records["w", "x"][0].discounted_returns)
    assert width(row) < (plain.high - plain.low) / 2
    assert np.isnan(row["optimum_high"]) != known


def test_an_agent_that_is_shown_the_state_gets_an_unbiased_score():
    def revealing():
        env = make_env("TemperatureTracker", high=13, resting=11, max_episode_steps=2)
        return TransformObservation(env, lambda _: env.unwrapped.state, env.observation_space)

    (row,) = study({"w": revealing}, {"x": Table(range(4))}, episodes=100).table.to_dict("records")
    assert row["discounted"] == pytest.approx(1.95)
    assert row["bound"] == "a wrapper may reveal the state"


def test_an_env_that_does_not_follow_its_table_gets_plain_means():
    env = FrozenLakeEnv()
    honest = env.step
    env.step = lambda action: (*honest(action)[:1], 1.0, True, False, {})
    (row,) = study({"w": lambda: env}, ["random"], episodes=50).table.to_dict("records")
    assert (row["discounted"], row["plain_discounted"]) == (1, 1)
    assert "do not fit the env's model" in row["note"]


def test_a_toy_text_env_that_shows_something_else_than_the_state_gets_plain_means():
    env = FrozenLakeEnv()
    env.observation_space = gym.spaces.Discrete(99)
    results = study({"w": env}, ["random"], episodes=30)
    assert results.table.discounted[0] == results.table.plain_discounted[0]


def test_without_a_model_the_scores_are_plain_means():
    results = study("CartPole-v1", ["random"], episodes=30)
    assert results.table["return"][0] == results.table.plain_return[0]
    assert results.mistakes.empty


def test_a_linear_models_scores_are_narrow_and_unbiased():
    table = study("ContinuousThermostat:max_episode_steps=20", ["lqg", "random"]).table
    best, random = table.to_dict("records")
    assert best["discounted_low"] <= best["optimum_high"]
    assert best["optimum_low"] <= best["discounted_high"] + 1e-4
    assert random["discounted_low"] < random["random"] < random["discounted_high"]
    agent = beliefgym.make_agent("lqg", "ContinuousThermostat")
    real = beliefgym.evaluate(agent, "ContinuousThermostat", 500, horizon=20).discounted_returns
    assert width(best) < 2 * 1.96 * real.std() / 500**0.5 / 5


@pytest.mark.parametrize("expected_losses", [1, 3.5, 6])
def test_a_rare_mistake_is_covered(expected_losses):
    """The agent is optimal but for a rare state. Most samples show little or no variance."""
    chance = expected_losses / 200
    moves = np.zeros((2, 4, 4))
    moves[:, 0, 1:3] = 1 - chance, chance
    moves[:, 1:, 3] = 1
    model = MDP(moves, [[0, 0], [1, 0], [-1000, 0], [0, 0]], 1.0, start=0, terminal=[3])
    env, size = make_env(model, max_episode_steps=2), largest_event_size(model, 1.0, 2)
    covered = []
    for seed in range(150):
        real, narrow = adjusted(Table([0] * 4), env, 200, seed)
        scores = {0: real.discounted_returns}, size, {0: narrow.discounted_returns}
        _, low, high = Sample(*scores, narrow.discounted_event_sizes, False).estimate()[0]
        covered.append(low <= 1 - 1001 * chance <= high)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("noise", [0.25, 0.6, 2])
def test_a_learners_interval_covers_93_percent_though_it_is_never_wider_than_the_plain_one(noise):
    rng = np.random.default_rng(0)
    covered = []
    for trained, luck in rng.normal(size=(4000, 2, 3, 1)):
        plain, narrow = dict(enumerate(trained + noise * luck)), dict(enumerate(trained))
        _, low, high = Sample(plain, None, narrow, EventSizes(0, 0), True).estimate()[0]
        _, plain_low, plain_high = estimate(plain, learns=True)[0]
        assert high - low <= plain_high - plain_low + 1e-9
        covered.append(low <= 0 <= high)
    assert np.mean(covered) >= 0.93

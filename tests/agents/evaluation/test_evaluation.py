"""`evaluate`: its episodes, batches, horizons and checks."""

import gc
import threading
from contextlib import closing

import gymnasium as gym
import numba
import numpy as np
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from beliefgym import evaluate, make_agent, record_episode
from beliefgym.agents.evaluation.episode_seeds import episode_seed
from beliefgym.agents.evaluation.playthrough import Playthrough
from beliefgym.envs import SB3VecEnv, make_env
from beliefgym.models import MDP

FOG = "beliefgym/SlipperyGridFog-v0"


@pytest.mark.parametrize(("name", "options"), [("random", {}), ("qmdp", {"particles": 30})])
def test_scores_do_not_depend_on_how_episodes_are_batched(name, options):
    agent = make_agent(name, FOG, **options)
    expected = evaluate(agent, FOG, 25, seed=3)
    assert len(set(expected.lengths)) > 5
    agent.batch_limit = 7
    for env in (
        gym.make(FOG),
        gym.Wrapper(gym.make(FOG)),
        lambda: gym.Wrapper(gym.make(FOG)),
        gym.make_vec(FOG, num_envs=4),
        gym.make_vec(FOG, num_envs=4, vectorization_mode="sync"),
        DummyVecEnv([lambda: gym.Wrapper(gym.make(FOG))] * 3),
    ):
        result = evaluate(agent, env, 25, seed=3)
        np.testing.assert_array_equal(result.lengths, expected.lengths)
        np.testing.assert_allclose(result.discounted_returns, expected.discounted_returns, 1e-5)


def test_an_episode_equals_playing_it_by_hand():
    env, agent = gym.make(FOG), make_agent("qmdp", FOG)
    (observation, _), state, rewards, over = env.reset(seed=episode_seed(9, 4)), None, [], False
    while not over:
        action, state = agent.predict(observation, state)
        observation, reward, over, _, _ = env.step(action)
        rewards.append(reward)
    result = evaluate(agent, env, 5, seed=9, discount=0.5)
    assert result.returns[4] == pytest.approx(sum(rewards))
    assert result.discounted_returns[4] == pytest.approx(np.polyval(rewards[::-1], 0.5))


def test_every_agent_meets_the_same_hidden_states():
    def weather(name):
        seen, world = [], "TemperatureTracker"
        evaluate(
            make_agent(name, world), world, 3, watch=lambda decisions: seen.append(decisions.states)
        )
        return seen

    np.testing.assert_array_equal(weather("random"), weather("qmdp"))


def test_wrappers_are_obeyed():
    agent, doubled = (
        make_agent("qmdp", FOG),
        gym.wrappers.TransformReward(gym.make(FOG), lambda r: 2 * r),
    )
    np.testing.assert_allclose(
        evaluate(agent, doubled, 5).returns, 2 * evaluate(agent, FOG, 5).returns
    )


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_episodes_stop_at_the_horizon(wrap):
    agent = make_agent("random", "Tiger")
    for limit, horizon, length in [(100, None, 100), (100, 7, 7), (10, 30, 30), (-1, None, 1000)]:
        env = wrap(gym.make("beliefgym/Tiger-v0", max_episode_steps=limit))
        assert evaluate(agent, env, 2, horizon=horizon).lengths.tolist() == [length] * 2


@pytest.mark.parametrize("world", ["Pendulum-v1", "Blackjack-v1"])
def test_gymnasiums_own_envs_are_scored_whatever_their_spaces(world):
    agent = make_agent("random", world)
    batched, singly = (
        evaluate(agent, world, 6, horizon=20),
        evaluate(agent, gym.make(world), 6, horizon=20),
    )
    np.testing.assert_array_equal(batched.returns, singly.returns)
    assert len(set(batched.returns)) > 1


def test_an_agent_for_another_env_is_refused():
    with pytest.raises(ValueError, match="was made for"):
        evaluate(make_agent("qmdp", "Tiger"), FOG)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("world", ["beliefgym/Tiger-v0", "FrozenLake-v1"])
@pytest.mark.parametrize(
    "batch", [gym.vector.AsyncVectorEnv, lambda makers: SubprocVecEnv(makers, "fork")]
)
def test_envs_in_other_processes_keep_their_model_discount_and_limit(world, batch):
    def make():
        return gym.make(world, max_episode_steps=30)

    expected = evaluate(make_agent("qmdp", make()), make, 8)
    with closing(batch([make] * 2)) as envs:
        result = evaluate(make_agent("qmdp", envs), envs, 8)
    assert (result.discount, result.horizon) == (expected.discount, 30)
    np.testing.assert_allclose(result.discounted_returns, expected.discounted_returns)


def test_vec_normalize_neither_scales_the_score_nor_learns_from_it():
    agent = make_agent("random", "Tiger")
    envs = VecNormalize(DummyVecEnv([lambda: gym.make("beliefgym/Tiger-v0")]), norm_obs=False)
    assert evaluate(agent, envs, 3).returns.tolist() == evaluate(agent, "Tiger", 3).returns.tolist()
    assert envs.ret_rms.count < 1
    assert envs.training
    assert envs.norm_reward


def test_it_closes_the_envs_that_it_made_and_no_other():
    still_open = set()

    class Counted(gym.Wrapper):
        def __init__(self):
            super().__init__(gym.make(FOG))
            still_open.add(self)

        def close(self):
            still_open.discard(self)

    mine, agent = Counted(), make_agent("random", FOG)
    evaluate(agent, mine, 3)
    evaluate(agent, Counted, 3)
    with pytest.raises(ValueError, match="was made for"):
        evaluate(make_agent("random", "Tiger"), Counted)
    assert still_open == {mine}


def test_a_function_that_always_gives_the_same_env():
    env, agent = gym.Wrapper(gym.make(FOG)), make_agent("qmdp", FOG)
    np.testing.assert_array_equal(
        evaluate(agent, lambda: env, 9).returns, evaluate(agent, FOG, 9).returns
    )


def test_an_agent_that_answers_for_only_one_env_is_refused():
    class Single:
        def predict(self, observation, **_):
            return [0], None

    with pytest.raises(ValueError, match="an action for each"):
        evaluate(Single(), "CartPole-v1", 4)


def test_a_horizon_past_the_limit_goes_through_wrappers_that_watch_for_it():
    agent, env = make_agent("qmdp", "Tiger"), gym.make("beliefgym/Tiger-v0", max_episode_steps=5)
    expected = evaluate(agent, env, 3, horizon=20).returns
    for wrap in (Monitor, gym.wrappers.Autoreset):
        np.testing.assert_array_equal(evaluate(agent, wrap(env), 3, horizon=20).returns, expected)
    assert evaluate(agent, env, 1).horizon == 5


def test_round_off_in_a_batch_does_not_settle_ties():
    agent, returns = make_agent("qmdp", "TemperatureTracker", particles=4), []
    for agent.batch_limit in (1, 7, 60):
        returns.append(evaluate(agent, "TemperatureTracker", 60).returns.tolist())
    assert returns[0] == returns[1] == returns[2]


@pytest.mark.parametrize("options", [{}, {"particles": 2}])
def test_threads_change_no_score_and_no_count(monkeypatch, options):
    monkeypatch.setattr("beliefgym.agents.evaluation.evaluate._MIN_THREADED_STEP_SECONDS", 0)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        agent = make_agent("qmdp", FOG, **options)
        agent.batch_limit, helped, rounds = 16, threading.Event(), []

        def begin(keys, begin=agent.initial_state, helped=helped, rounds=rounds, many=threads > 1):
            if threading.current_thread().name.startswith("beliefgym"):
                helped.set()
            elif rounds and many:
                helped.wait(60)
            rounds.append(keys)
            return begin(keys)

        agent.initial_state = begin
        scores = evaluate(agent, FOG, 200)
        results.append((scores.discounted_returns.tolist(), agent.recoveries))
        assert helped.is_set() == (threads > 1)
    assert results[0] == results[1]
    assert (results[0][1] > 0) == bool(options)


def test_an_external_agent_made_for_other_spaces_is_refused():
    class Elsewhere:
        observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(4)

        def predict(self, observation, **_):
            return np.zeros(len(observation), int), None

    with pytest.raises(ValueError, match=r"made for Discrete\(3\)"):
        evaluate(Elsewhere(), FOG)


def test_a_watch_is_called_in_order_until_it_has_seen_enough(monkeypatch):
    monkeypatch.setattr("beliefgym.agents.evaluation.evaluate._MIN_THREADED_STEP_SECONDS", 0)
    agent, seen = make_agent("qmdp", "Tiger"), []
    agent.batch_limit = 2

    def watch(decisions):
        seen.append((decisions.episodes[0], decisions.step))
        return len(seen) == 7

    watched = evaluate(agent, "Tiger", 20, horizon=3, watch=watch)
    assert seen == [(first, step) for first in (0, 2, 4) for step in range(3)][:7]
    np.testing.assert_array_equal(watched.returns, evaluate(agent, "Tiger", 20, horizon=3).returns)


class LatePay(gym.Env):
    """Declares no time limit. It pays 100 at step `last`, and the episode ends there."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, last=1500, truncates=False):
        self.last, self.truncates = last, truncates

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        over = self.time == self.last
        return 0, 100.0 * over, over and not self.truncates, over and self.truncates, {}


def test_episodes_that_the_default_horizon_cut_short_are_counted_and_shown():
    agent = make_agent("random", LatePay())
    for env in (LatePay, gym.vector.SyncVectorEnv([LatePay] * 2), DummyVecEnv([LatePay] * 2)):
        result = evaluate(agent, env, 3)
        assert (result.returns.mean(), result.cut_short) == (0, 3)
        assert "3 cut short by the default horizon of 1,000 steps" in repr(result)
    endless = gym.make("beliefgym/Tiger-v0", max_episode_steps=-1)
    assert evaluate(make_agent("random", endless), endless, 5).cut_short == 5
    assert evaluate(agent, LatePay, 2, horizon=2000).returns.tolist() == [100, 100]


def test_an_ending_that_the_env_or_the_caller_chose_is_not_counted_as_cut_short():
    agent = make_agent("random", LatePay())
    for env, horizon in [
        (LatePay(), 10),
        (gym.wrappers.TimeLimit(LatePay(), 1000), None),
        (LatePay(1000), None),
        (LatePay(1000, truncates=True), None),
    ]:
        result = evaluate(agent, env, 1, horizon=horizon)
        assert result.cut_short == 0
        assert "cut short" not in repr(result)


def lake(**options):
    return gym.make("FrozenLake-v1", map_name=None, is_slippery=False, **options)


def test_an_agent_made_for_one_random_map_is_not_scored_on_another():
    env = lake()
    agent = make_agent("mdp", env)
    assert evaluate(agent, env, 3).returns.tolist() == [1, 1, 1]
    for other in (lake, lake(), gym.vector.SyncVectorEnv([lake] * 2)):
        with pytest.raises(ValueError, match="fix the env's random choice"):
            evaluate(agent, other, 3)
    with pytest.raises(ValueError, match="drew another model"):
        record_episode(agent, lake)
    assert len(evaluate(make_agent("random", env), lake, 3).returns) == 3


def test_a_function_that_draws_another_of_our_models_each_time_is_refused():
    rewards = iter(range(100))

    def make():
        return make_env(MDP([[[1.0]]], [[next(rewards)]], discount=0.9))

    with pytest.raises(ValueError, match="each copy of this env has another"):
        evaluate(make_agent("mdp", make()), make, 3)


def test_an_agent_may_be_scored_on_a_model_that_was_asked_to_differ():
    agent = make_agent("mdp", gym.make("FrozenLake-v1", is_slippery=False))
    assert 0 < evaluate(agent, "FrozenLake-v1", 300).returns.mean() < 0.2


@pytest.mark.parametrize("mode", gym.vector.AutoresetMode)
@pytest.mark.parametrize("kind", ["vector_entry_point", "sync"])
def test_an_env_whose_episode_is_over_is_given_no_unavailable_action(mode, kind):
    # Each state allows one action, and the episodes end at different steps.
    moves = [[0.3, 0.5, 0.2], [0.5, 0.3, 0.2], [0, 0, 1]]
    rewards = [[1, -np.inf], [-np.inf, 2], [0, 0]]
    model = MDP([moves] * 2, rewards, discount=0.9, start=[0.5, 0.5, 0], terminal=[2])
    given = {"autoreset_mode": mode}
    given = {"vector_kwargs": given} if kind == "sync" else given
    envs = gym.make_vec("beliefgym/POMDP-v0", 7, kind, model=model, **given)
    agent = make_agent("mdp", model)
    expected = evaluate(agent, gym.Wrapper(make_env(model)), 20).returns.tolist()
    for env in (model, envs, SB3VecEnv(envs)):
        assert evaluate(agent, env, 20).returns.tolist() == expected


def test_a_watched_episode_says_that_the_default_horizon_cut_it_short():
    for env, title in [(LatePay(), "mine (cut short)"), (LatePay(1000, truncates=True), "mine")]:
        play = Playthrough(make_agent("random", env), env, "mine")
        play.reset()
        while not play.scene.over:
            play.step()
        assert play.scene.title == title


@pytest.mark.parametrize("enabled", [True, False])
def test_garbage_collection_is_left_as_it_was_even_if_a_copy_cannot_be_made(enabled):
    envs = [gym.make("CartPole-v1")]
    agent = make_agent("random", envs[0])
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(IndexError):
            evaluate(agent, envs.pop, 3)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()

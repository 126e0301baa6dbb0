import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from beliefgym import evaluate, make_agent
from beliefgym.agents.evaluation import episode_seed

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
            make_agent(name, world), world, 3, watch=lambda glimpse: seen.append(glimpse.states)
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
def test_the_horizon(wrap):
    agent = make_agent("random", "Tiger")
    for limit, horizon, length in [(100, None, 100), (100, 7, 7), (10, 30, 30), (-1, None, 1000)]:
        env = wrap(gym.make("beliefgym/Tiger-v0", max_episode_steps=limit))
        assert evaluate(agent, env, 2, horizon=horizon).lengths.tolist() == [length] * 2


@pytest.mark.parametrize("world", ["Pendulum-v1", "Blackjack-v1"])
def test_foreign_spaces(world):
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

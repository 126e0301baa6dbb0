"""The vector env's modes, the SB3 adapter, and the belief wrapper."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv

from beliefgym.envs import BeliefObservation, SB3VecEnv
from beliefgym.models import ExactFilter

FOG = {"id": "beliefgym/SlipperyGridFog-v0", "max_episode_steps": 12}
ACTIONS = np.random.default_rng(0).integers(4, size=(80, 4))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("wrap", [lambda env: env, BeliefObservation])
def test_the_adapter_behaves_as_sb3s_own_vec_env(mode, wrap):
    ours = SB3VecEnv(wrap(gym.make_vec(**FOG, num_envs=4, autoreset_mode=mode)))
    theirs = DummyVecEnv([lambda: wrap(gym.make(**FOG))] * 4)
    ours.seed(3), theirs.seed(3)
    np.testing.assert_array_equal(ours.reset(), theirs.reset())
    endings = set()
    for actions in ACTIONS:
        (*mine, infos), (*others, their_infos) = ours.step(actions), theirs.step(actions)
        for part, other in zip(mine, others, strict=True):
            np.testing.assert_array_equal(part, other)
        for i in np.flatnonzero(mine[2]):
            for name in ("terminal_observation", "TimeLimit.truncated"):
                np.testing.assert_array_equal(infos[i][name], their_infos[i][name])
            endings.add(infos[i]["TimeLimit.truncated"])
    assert endings == {False, True}


def test_the_vector_belief_skips_the_discarded_action():
    native = BeliefObservation(gym.make_vec(**FOG, num_envs=4))
    separate = gym.vector.SyncVectorEnv([lambda: BeliefObservation(gym.make(**FOG))] * 4)
    np.testing.assert_array_equal(native.reset(seed=0)[0], separate.reset(seed=0)[0])
    for actions in ACTIONS:
        np.testing.assert_array_equal(native.step(actions)[0], separate.step(actions)[0])


def test_the_belief_wrapper_shows_the_exact_belief_and_is_rebuilt_from_its_spec():
    raw, wrapped = gym.make(**FOG), BeliefObservation(gym.make(**FOG))
    check_env(wrapped)
    wrapped = gym.make(EnvSpec.from_json(wrapped.spec.to_json()))
    exact = ExactFilter(raw.unwrapped.model)
    expected = exact.update(exact.start(raw.reset(seed=2)[0]), 3, raw.step(3)[0])
    wrapped.reset(seed=2)
    np.testing.assert_allclose(wrapped.step(3)[0], expected, rtol=1e-6)


def test_misuse_of_a_vector_env_is_named():
    envs = gym.make_vec(**FOG, num_envs=2, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=[1, 2])
    for actions, message in [([0, 4], "Illegal action 4"), ([0], "2 actions"), ([0.5, 1], "whole")]:
        with pytest.raises(ValueError, match=message):
            envs.step(actions)


def test_the_adapter_refuses_a_batch_that_restarts_every_env_at_once():
    with pytest.raises(ValueError, match="reset one env alone"):
        SB3VecEnv(gym.make_vec("CartPole-v1", num_envs=2))


def test_the_last_observation_outlives_a_reused_buffer():
    ours = SB3VecEnv(gym.vector.SyncVectorEnv([lambda: gym.make("CartPole-v1")], copy=False))
    ours.reset()
    while not (step := ours.step(np.array([0])))[2][0]:
        pass
    assert abs(step[3][0]["terminal_observation"][2]) > 0.2


def test_the_belief_wrapper_refuses_what_it_cannot_follow():
    with pytest.raises(ValueError, match="put Autoreset outside"):
        BeliefObservation(gym.wrappers.Autoreset(gym.make(**FOG)))
    with pytest.raises(ValueError, match="wrapper_class"):
        BeliefObservation(DummyVecEnv([lambda: gym.make(**FOG)]))
    env = BeliefObservation(gym.wrappers.TransformAction(gym.make(**FOG), lambda a: a % 4, None))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="Illegal action"):
        env.step(10**9)


def test_a_time_limit_of_zero_does_not_mean_none():
    with pytest.raises(ValueError, match="max_episode_steps"):
        gym.make_vec(FOG["id"], num_envs=2, max_episode_steps=0)

"""`ModelVectorEnv`: its partial resets, and its messages on misuse."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

FOG = {"id": "beliefgym/SlipperyGridFog-v0", "max_episode_steps": 12}
ACTIONS = np.random.default_rng(0).integers(4, size=(80, 4))


def test_misuse_of_a_vector_env_is_named():
    envs = gym.make_vec(**FOG, num_envs=2, autoreset_mode="Disabled")
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset(seed=[1, 2])
    for actions, message in [([0, 4], "Illegal action 4"), ([0], "2 actions"), ([0.5, 1], "whole")]:
        with pytest.raises(ValueError, match=message):
            envs.step(actions)


def test_a_time_limit_of_zero_does_not_mean_none():
    with pytest.raises(ValueError, match="max_episode_steps"):
        gym.make_vec(FOG["id"], num_envs=2, max_episode_steps=0)


def test_reset_finished_is_a_reset_of_the_finished_envs():
    quick, masked = (
        gym.make_vec(**FOG, num_envs=4, reveal_state=True, render_mode="ansi") for _ in range(2)
    )
    with pytest.raises(gym.error.ResetNeeded):
        quick.reset_finished()
    quick.reset(seed=0), masked.reset(seed=0)
    resets = 0
    for actions in ACTIONS[:30]:
        quick.step(actions)
        _, _, terminated, truncated, _ = masked.step(actions)
        ended = terminated | truncated
        np.testing.assert_equal(quick.reset_finished(), masked.reset(options={"reset_mask": ended}))
        assert quick.render() == masked.render()
        resets += ended.sum()
    assert resets > 4


def test_a_batch_stepped_in_one_call_has_independent_noise_of_the_right_size():
    envs = gym.make_vec("beliefgym/Localization-v0", 4000)
    beacons = envs.unwrapped.world.layout["beacons"]
    envs.reset(seed=0)
    first = envs.unwrapped.states
    readings = envs.step(np.zeros((4000, 2)))[0]
    second = envs.unwrapped.states
    ranges = np.linalg.norm(second[:, None] - beacons, axis=2)
    noise = np.hstack([first - [2, 2.5], (second - first) / 0.12, (readings - ranges) / 1.5])
    np.testing.assert_allclose(np.cov(noise.T), np.eye(7), atol=0.07)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01


def test_a_batch_of_light_dark_starts_uniformly():
    envs = gym.make_vec("beliefgym/LightDark-v0", 6100)
    envs.reset(seed=0)
    positions, counts = np.unique(envs.unwrapped.states, return_counts=True)
    assert positions.tolist() == list(range(-30, 31))
    assert stats.chisquare(counts).pvalue > 0.01

"""The `random` agent's actions are uniform and independent, in each kind of space."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

from beliefgym import make_agent

COUNT = 4000


def two_steps(action_space):
    """The (2, COUNT, ...) actions of the first two steps of many episodes."""
    env = gym.Env()
    env.observation_space, env.action_space = spaces.Discrete(1), action_space
    agent, observations = make_agent("random", env, seed=0), np.zeros(COUNT, int)
    first, state = agent.predict(observations)
    second, _ = agent.predict(observations, state)
    assert all(action in action_space for action in first)
    return np.stack([first, second])


def test_real_actions_are_uniform_between_their_bounds():
    low, high = np.float32([[-2, 0], [5, -3e38]]), np.float32([[2, 0.001], [6, 3e38]])
    actions = two_steps(spaces.Box(low, high)).astype(float)
    shares = (actions - low) / (high.astype(float) - low)
    columns = np.moveaxis(shares, 1, -1).reshape(-1, COUNT)
    assert min(stats.kstest(column, "uniform").pvalue for column in columns) > 1e-3
    # Four standard errors of a correlation.
    np.testing.assert_allclose(np.corrcoef(columns), np.eye(8), atol=4 / COUNT**0.5)


def test_every_combination_of_discrete_actions_is_as_likely():
    actions = two_steps(spaces.MultiDiscrete([2, 3], start=[-1, 10]))
    _, counts = np.unique(np.hstack(actions), axis=0, return_counts=True)
    assert len(counts) == 6 * 6
    assert stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize(
    "space", [spaces.Box(0, np.inf, (2,)), spaces.Box(0, 3, (2,), int), spaces.MultiBinary(2)]
)
def test_other_spaces_are_sampled_within_their_bounds(space):
    assert two_steps(space).std(axis=1).min() > 0.4

"""The learning agent with a grown model, its goals, and its restarts in a world that drifts."""

from random import Random

import numpy as np
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents.model_based.goal_exploration import GoalExplorer
from beliefgym.agents.model_based.restarts import useful_episode_length
from beliefgym.envs import make_env
from beliefgym.models import MDP
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.hmm import tuning


@pytest.mark.slow
def test_an_agent_with_a_grown_model_is_saved_and_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "MIN_STATES_TO_GROW", 2)
    monkeypatch.setattr(tuning, "MIN_HELD_OUT_LEAD", -np.inf)
    make_agent("bayes-net", "SlipperyGridFog", seed=0, effort=0.3).learn(2500).save(
        tmp_path / "a.npz"
    )
    agent = load_agent(tmp_path / "a.npz", make_env("SlipperyGridFog")).learn(2000)
    assert "search_path" in agent.policy.learned.warm_starts["hmm"]
    ours = evaluate(agent, "SlipperyGridFog", 300, seed=0).discounted_returns
    chance = evaluate(make_agent("random", "SlipperyGridFog"), "SlipperyGridFog", 300, seed=0)
    assert ours.mean() > chance.discounted_returns.mean() + 0.3


@pytest.mark.slow
def test_episodes_restart_early_only_if_no_action_moves_the_state():
    tracker = make_agent("bayes-net", "TemperatureTracker", seed=0, effort=0.3).learn(3000)
    assert np.mean(np.diff(tracker.episodes.firsts) < 20) > 0.3
    fog = make_agent("bayes-net", "SlipperyGridFog", seed=0, states="hidden", effort=0.3).learn(
        1500
    )
    assert useful_episode_length(fog.policy.learned, fog.episodes) == np.inf


def corridor_explorer():
    """In a corridor of 30 cells, the past steps were taken near cell 0, but for one that paid."""
    cells = np.arange(30)
    moves = np.eye(30)[[np.maximum(cells - 1, 0), np.minimum(cells + 1, 29), cells]]
    path = np.append(np.arange(300) % 3, [25, 25])
    actions = np.append(-1, np.arange(301) % 3)
    actions[-2:] = -1, 2
    rewards = 1.0 * (np.arange(302) == 301)
    past = Episodes(actions, path[:, None], rewards, np.zeros(302, bool), np.full(302, -1))
    return moves, GoalExplorer(MDP(moves, np.zeros((30, 3)), 0.9), path, past, Random(0))


def test_goals_reach_far_states_and_repeat_a_step_that_paid():
    moves, explorer = corridor_explorer()
    state = 0
    tries = np.zeros((30, 3))
    for _ in range(3000):
        if (action := explorer.action(state, explores=True)) is not None:
            tries[state, action] += 1
            state = moves[action, state].argmax()
    assert tries.sum(axis=1).min() > 0
    assert tries[25, 2] > 5 * np.delete(tries[:, 2], 25).max()


def test_a_goal_that_comes_no_nearer_is_given_up():
    _, explorer = corridor_explorer()
    assert explorer.action(10, explores=False) is None
    while explorer.action(10, explores=True) is None:
        pass
    assert None in [explorer.action(10, explores=False) for _ in range(10)]

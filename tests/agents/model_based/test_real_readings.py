"""The agent, where a discrete state is hidden behind real readings."""

import numpy as np
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import learn_from_log, record_log
from beliefgym.envs import make_env
from beliefgym.models import MDP, GaussianPOMDP


def doors():
    """Listening gives -1 or 1 with unit noise. Opening a door ends the episode."""
    ending = np.eye(3)[[2, 2, 2]]
    rewards = [[-0.2, -10, 10], [-0.2, 10, -10], [0, 0, 0]]
    process = MDP([np.eye(3), ending, ending], rewards, 0.95, terminal=[2])
    means = [[-1], [1], [0]]
    first = {"observation_0": 5.0}
    return make_env(GaussianPOMDP(process, means, np.ones((3, 1, 1)), reset_readings=first))


@pytest.mark.parametrize("states", [2, pytest.param(None, marks=pytest.mark.slow)])
def test_it_listens_until_it_is_sure_and_is_saved_whole(states, tmp_path):
    agent = make_agent("bayes-net", doors(), states=states, effort=0.2).learn(2500)
    assert isinstance(agent.model, GaussianPOMDP)
    returns = evaluate(agent, doors(), 300).returns
    # Opening after one reading earns 0.95 * 6.83 - 0.2, which is 6.3.
    assert returns.mean() > 6.6
    agent.save(tmp_path / "agent.npz")
    loaded = load_agent(tmp_path / "agent.npz", doors())
    assert loaded.model == agent.model
    assert evaluate(loaded, doors(), 300).returns.tolist() == returns.tolist()
    assert loaded.learn(100).steps == 2600


@pytest.mark.slow
def test_a_logs_held_out_score_is_a_density_in_its_own_units():
    process = MDP([[[0.95, 0.05], [0.05, 0.95]]] * 2, np.eye(2))
    truth = GaussianPOMDP(process, [[0], [30]], np.full((2, 1, 1), 100))
    log = record_log(make_env(truth, max_episode_steps=50), steps=2500)
    check = learn_from_log(log, states=2, effort=0.1).held_out
    # The noise has an entropy of 3.72 nats. Not knowing the next state adds 0.2, or else 0.53.
    assert check.log_likelihood == pytest.approx(-3.92, abs=0.1)
    assert check.baseline == pytest.approx(-4.25, abs=0.1)
    assert check.surprises == 0

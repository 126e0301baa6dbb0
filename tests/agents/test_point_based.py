import numpy as np
import pytest

import beliefgym
from beliefgym.agents import POMDPPolicy, solve_pomdp
from beliefgym.envs.inspection import make_env


def world(name):
    return make_env(name).unwrapped.model


def test_where_the_budget_is_too_small_the_agent_does_as_well_as_qmdp():
    cells = np.where(np.random.default_rng(0).random((16, 16)) < 0.15, "#", ".")
    cells[0, -2:] = ".", "+"
    env = make_env("SlipperyGridFog", layout=["".join(row) for row in cells])
    agents = (
        beliefgym.make_agent("point-based", env, iterations=5),
        beliefgym.make_agent("qmdp", env),
    )
    ours, theirs = (beliefgym.evaluate(each, env, episodes=200) for each in agents)
    assert ours.discounted_returns.mean() >= theirs.discounted_returns.mean() - 0.02


def test_the_policy_survives_saving_and_is_written_as_alpha_vectors(tmp_path):
    solution = solve_pomdp(world("Tiger"))
    solution.policy.save(tmp_path / "policy.npz")
    POMDPPolicy.load(tmp_path / "policy.npz").write_alpha(tmp_path / "policy.alpha")
    entries = [part.split() for part in (tmp_path / "policy.alpha").read_text().split("\n\n")[:-1]]
    vectors, actions = solution.policy.vectors()
    np.testing.assert_array_equal(np.array(entries, float), np.column_stack([actions, vectors]))
    assert vectors.mean(axis=1).max() == pytest.approx(solution.lower, abs=1e-3)


def test_a_saved_agent_acts_alike_without_solving_again(tmp_path, monkeypatch):
    env = make_env("SlipperyGridFog")
    agent = beliefgym.make_agent("point-based", env, iterations=30, particles=50)
    agent.save(tmp_path / "agent.npz")
    monkeypatch.setattr("beliefgym.agents.planners.point_based._solved", None)
    loaded = beliefgym.load_agent(tmp_path / "agent.npz")
    returns = [beliefgym.evaluate(each, env, episodes=50).returns for each in (agent, loaded)]
    np.testing.assert_array_equal(*returns)


def test_a_policy_for_another_model_is_refused():
    policy = solve_pomdp(world("Tiger")).policy
    with pytest.raises(ValueError, match="was not made for"):
        beliefgym.make_agent("point-based", "NoisyRobot", policy=policy)
    with pytest.raises(ValueError, match="2 entries"):
        policy.actions_for([1, 0, 0])


def test_a_policy_refuses_a_broken_belief_and_has_vectors_for_every_step():
    policy = solve_pomdp(world("Tiger"), iterations=5).policy
    np.testing.assert_array_equal(policy.vectors(3)[0], policy.vectors()[0])
    with pytest.raises(ValueError, match="The step"):
        policy.vectors(-1)
    for belief in ([np.nan, 1], [-1, 2]):
        with pytest.raises(ValueError, match="probabilities"):
            policy.actions_for(belief)

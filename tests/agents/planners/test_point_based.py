import numpy as np
import pytest
from scipy.sparse import csr_array

import beliefgym
from beliefgym.agents import POMDPPolicy, solve_mdp, solve_pomdp
from beliefgym.agents.planners.policy_trials import PolicyTrials
from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP


def world(name):
    return make_env(name).unwrapped.model


def foggy_maze(size=16, walls=0.15):
    cells = np.where(np.random.default_rng(0).random((size, size)) < walls, "#", ".")
    cells[0, -2:] = ".", "+"
    return make_env("SlipperyGridFog", layout=["".join(row) for row in cells])


def test_where_the_budget_is_too_small_the_agent_does_as_well_as_qmdp():
    env = foggy_maze()
    agents = (
        beliefgym.make_agent("point-based", env, iterations=5),
        beliefgym.make_agent("qmdp", env),
    )
    ours, theirs = (beliefgym.evaluate(each, env, episodes=200) for each in agents)
    assert ours.discounted_returns.mean() >= theirs.discounted_returns.mean() - 0.02


@pytest.mark.slow
def test_in_a_large_maze_the_agent_beats_qmdp_and_says_how(tmp_path):
    env = foggy_maze(28, walls=0.3)
    beliefgym.make_agent("point-based", env, iterations=200).save(tmp_path / "agent.npz")
    agent = beliefgym.load_agent(tmp_path / "agent.npz")
    assert "refined" in agent.planner.note
    assert not agent.planner.policy.is_lower_bound
    ours, theirs = (
        beliefgym.evaluate(each, env, episodes=1500, seed=0).discounted_returns
        for each in (agent, beliefgym.make_agent("qmdp", env))
    )
    gains = ours - theirs
    assert gains.mean() > 2 * gains.std() / np.sqrt(len(gains))


def test_a_trial_estimates_what_a_policy_earns():
    model = world("SlipperyGridFog")
    solution = solve_pomdp(model, iterations=300)
    trials = PolicyTrials(model, model.discount)
    score = trials.score(solution.policy)
    assert solution.lower - 0.015 < score.value < solution.upper + 0.015
    beliefs = trials.sample_beliefs(solution.policy, 100 / score.steps)
    assert len(beliefs) == pytest.approx(100, abs=1)
    np.testing.assert_allclose(beliefs.sum(axis=1), 1)


def test_a_trial_gives_no_credit_for_a_reward_that_is_put_off_for_ever():
    wait_or_leave = POMDP(
        [np.eye(2), [[0, 1], [0, 1]]], np.ones((2, 1)), [[0, 1], [0, 0]], 1, [1, 0]
    )
    waiting = POMDPPolicy(
        csr_array([[1.0, 1.0]]), np.array([0]), np.array([0]), np.zeros((1, 2)), 2
    )
    assert PolicyTrials(wait_or_leave, 1.0).score(waiting).value == pytest.approx(0)


def test_qmdps_vectors_are_not_passed_off_as_a_lower_bound(tmp_path):
    agent = beliefgym.make_agent("point-based", foggy_maze(), iterations=5)
    agent.save(tmp_path / "agent.npz")
    for planner in (agent.planner, beliefgym.load_agent(tmp_path / "agent.npz").planner):
        assert not planner.policy.is_lower_bound
        assert "QMDP" in planner.note
    own = beliefgym.make_agent("point-based", "Tiger").planner
    assert own.policy.is_lower_bound
    assert own.note is None


def test_qmdps_vectors_are_recognised_in_a_file_of_the_first_release():
    model = foggy_maze().unwrapped.model
    values = solve_mdp(model).action_values.T
    gains = csr_array(values - values.min(axis=0))
    content = {
        "gains": [gains.data, gains.indices, gains.indptr],
        "actions": np.arange(4),
        "steps": np.zeros(4, int),
        "floor": values.min(axis=0, keepdims=True),
        "n_actions": 4,
    }
    assert not POMDPPolicy.from_content(content).is_lower_bound
    solved = solve_pomdp(model, iterations=2).policy.to_content()
    assert POMDPPolicy.from_content({name: solved[name] for name in content}).is_lower_bound


@pytest.mark.parametrize("discount", [0.999, 0.999999])
@pytest.mark.slow
def test_a_discount_near_1_earns_about_as_much_as_discount_1(discount):
    # At discount 1, the agent earns 63.3 in the env's 100 steps.
    env = make_env("Thermostat")
    agent = beliefgym.make_agent("point-based", env, discount=discount, iterations=200)
    assert beliefgym.evaluate(agent, env, episodes=300, seed=0).returns.mean() > 61


@pytest.mark.parametrize("name", ["qmdp", "mdp", "point-based"])
@pytest.mark.parametrize("mark", [-np.inf, -1e20])
def test_planners_avoid_an_unavailable_action(name, mark, tmp_path):
    moves = [np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]]
    env = make_env("POMDP", model=MDP(moves, [[1, 5, mark], [1, 0.2, 0]], 0.9))
    beliefgym.make_agent(name, env).save(tmp_path / "agent.npz")
    agent = beliefgym.load_agent(tmp_path / "agent.npz")
    assert [agent.predict(state)[0] for state in range(2)] == [1, 2]


@pytest.mark.parametrize(
    ("cost", "offset", "scale"), [(1e20, 0, 1), (1e3, 1e9, 1), (1e12, 0, 1e-12)]
)
def test_qmdp_is_not_misled_by_the_size_of_the_rewards(cost, offset, scale):
    tiger, returns = world("Tiger"), []
    rewards = np.column_stack([tiger.rewards, [-cost, -cost]]) * scale + offset
    moves, sensors = ([*each, each[1]] for each in (tiger.transitions, tiger.observations))
    for model in (tiger, POMDP(moves, sensors, rewards)):
        agent, state, actions = (
            beliefgym.make_agent("qmdp", make_env("POMDP", model=model)),
            None,
            [],
        )
        for heard in (2, 0, 1, 0, 0):
            action, state = agent.predict(heard, state)
            actions.append(int(action))
        returns.append(actions)
    assert returns == [[0, 0, 0, 0, 2]] * 2


def exported_models():
    tiger = world("Tiger")
    hinted = tiger.replace(first_observation=[[0.95, 0.05], [0.2, 0.8]])
    return {
        "unchanged": tiger,
        "first observation and terminal states": world("SlipperyGridFog"),
        "another first sensor": hinted,
        "an MDP": world("SlipperyGrid"),
    }


@pytest.mark.parametrize("kind", exported_models())
def test_alpha_vectors_fit_the_exported_file(kind, tmp_path):
    model = exported_models()[kind]
    solution = solve_pomdp(model, iterations=100)
    solution.policy.save(tmp_path / "policy.npz")
    POMDPPolicy.load(tmp_path / "policy.npz").write_alpha(tmp_path / "policy.alpha")
    model.write(tmp_path / "model.pomdp")
    exported = POMDP.read(tmp_path / "model.pomdp")
    entries = [part.split() for part in (tmp_path / "policy.alpha").read_text().split("\n\n")[:-1]]
    actions, vectors = np.array(entries, float)[:, 0].astype(int), np.array(entries, float)[:, 1:]
    assert vectors.shape[1] == exported.n_states
    assert solution.lower - 1e-3 <= (vectors @ exported.start).max() <= solution.upper
    # In the file's own terms, each best vector is worth its action's reward and what follows.
    rng, belief = np.random.default_rng(0), exported.start
    for _ in range(6):
        action = actions[(vectors @ belief).argmax()]
        joint = (belief @ exported.transitions[action]) * exported.observations[action].toarray().T
        later = (joint @ vectors.T).max(axis=1).sum()
        backed_up = belief @ exported.rewards[:, action] + exported.discount * later
        assert (vectors @ belief).max() == pytest.approx(backed_up, abs=4e-3)
        belief = joint[rng.choice(len(joint), p=joint.sum(axis=1))]
        belief = belief / belief.sum()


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
    monkeypatch.setattr("beliefgym.agents.planners.point_based._best_policy", None)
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

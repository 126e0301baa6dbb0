"""`pomcp` on real readings and real actions: the tree of beliefs, and the values of its leaves."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents.planners.pomcp import belief_search, tuning
from beliefgym.agents.planners.pomcp.aggregation import aggregate
from beliefgym.agents.planners.pomcp.candidate_actions import ActionCandidates
from beliefgym.envs.inspection import make_env
from beliefgym.models import FunctionModel, LightDark, StepModel


@pytest.fixture(autouse=True)
def small_approximations(monkeypatch):
    monkeypatch.setattr(tuning, "LEAF_SOLVER_ITERATIONS", 300)
    monkeypatch.setattr(tuning, "MAX_CELLS", 300)


def first_values(agent):
    return agent.insight(agent.predict(np.zeros(1))[1]).action_values


def corridor(length, noise):
    """Guess a sign for 1 or -1, or walk on. After `length` steps, one reading shows the sign.

    A state is the sign, the number of steps, and whether the guess has been made.
    """

    def mean(states):
        return states[:, 0] * (states[:, 1] == length)

    return FunctionModel(
        start=lambda count, rng: np.outer(rng.choice([-1, 1], count), [1, 0, 0]),
        transition=lambda states, action, rng: states + np.array([0, 1, action > 0]),
        observe=lambda states, action, rng: rng.normal(mean(states), noise),
        weigh=lambda states, action, seen: -0.5 * ((seen - mean(states)) / noise) ** 2,
        reward=lambda states, action, reached: states[:, 0] * (0, -1, 1)[action],
        terminal=lambda states: states[:, 2] > 0,
        action_names=("walk", "negative", "positive"),
        discount=0.9,
    )


def walk_to(target, **more):
    """A real action moves a point that is seen well, which pays for its distance to a target."""
    return FunctionModel(
        start=lambda count, rng: rng.normal(0, 0.01, count),
        transition=lambda x, action, rng: x + action[0],
        observe=lambda x, action, rng: rng.normal(x, 0.1),
        weigh=lambda x, action, seen: -50 * (x - seen) ** 2,
        reward=lambda x, action, reached: -((reached - target) ** 2),
        **{"action_bounds": (-1, 1), "discount": 0.5} | more,
    )


@pytest.mark.slow
def test_it_goes_to_the_light_and_stops_on_the_goal_also_once_saved(tmp_path):
    env = make_env("LightDark")
    agent = make_agent("pomcp", env, simulations=5)
    result = evaluate(agent, env, 30)
    assert result.returns.min() > 80
    assert result.discounted_returns.mean() > 57
    agent.save(tmp_path / "agent.npz")
    again = evaluate(load_agent(tmp_path / "agent.npz"), env, 5)
    assert np.array_equal(again.returns, result.returns[:5])


@pytest.mark.parametrize("leaves", ["pomdp", "mdp", "rollout"])
def test_the_search_finds_the_value_of_a_reading_several_steps_away(leaves):
    agent = make_agent("pomcp", corridor(4, 0.05), leaves=leaves, simulations=200, depth=7)
    walk, *guesses = first_values(agent)
    assert walk == pytest.approx(0.9**4, abs=0.03)
    assert guesses == pytest.approx([0, 0], abs=0.1)


def test_a_noisy_reading_is_worth_what_the_normal_distribution_says():
    agent = make_agent("pomcp", corridor(1, 1.0), simulations=300)
    assert first_values(agent)[0] == pytest.approx(0.9 * (2 * norm.cdf(1) - 1), abs=0.05)


def test_few_distinct_states_are_aggregated_without_loss():
    model = LightDark()
    cells, tables = aggregate(model, range(5), 0.95, np.random.default_rng(0))
    assert set(cells.centres) == set(range(-60, 61))
    for action in range(5):
        step = model.sample_step(cells.centres, action, np.random.default_rng(0))
        reached = np.where(step.terminated, len(cells), cells.of(step.states))
        assert np.array_equal(tables.transitions[action].toarray()[:-1], np.eye(122)[reached])


@pytest.mark.parametrize(("target", "bounds"), [(0.35, (-1, 1)), (2.4, (-np.inf, np.inf))])
def test_widening_finds_a_real_action_that_is_not_on_the_grid(target, bounds):
    model = walk_to(target, action_bounds=bounds)
    agent = make_agent("pomcp", model, leaves="rollout", depth=1, simulations=3000)
    assert agent.predict(np.zeros(1))[0] == pytest.approx(target, abs=0.04)


def test_it_steers_with_real_actions_within_their_bounds():
    model = walk_to(2.0)
    result = evaluate(make_agent("pomcp", model, simulations=10), make_env(model), 2, horizon=4)
    assert result.returns == pytest.approx(-1, abs=0.15)


def test_rollouts_follow_the_nominal_policy_and_end_with_the_terminal_value():
    options = {"leaves": "rollout", "simulations": 1}
    guided = walk_to(0.8, nominal_policy=lambda x: 0.8 - x[:, None])
    action, _ = make_agent("pomcp", guided, **options).predict(np.zeros(1))
    assert action == pytest.approx(0.8, abs=0.02)
    lured = walk_to(0.8, terminal_value=lambda x: -100 * x)
    assert make_agent("pomcp", lured, depth=1, **options).predict(np.zeros(1))[0] == -1


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_grid_has_distinct_actions_that_reach_every_bound(size):
    low, high = np.arange(size) - 3.0, np.arange(size) * 2.0
    grid = ActionCandidates(walk_to(0), (low, high)).grid
    assert len(np.unique(grid, axis=0)) == len(grid)
    assert np.array_equal([grid.min(axis=0), grid.max(axis=0)], [low, high])


@pytest.mark.parametrize("unit", [1e-4, 1e5])
@pytest.mark.parametrize(("target", "least", "most"), [(0, 0.018, 0.03), (-50, 50, 200)])
def test_the_grid_of_an_unbounded_action_follows_its_units(unit, target, least, most):
    model = replace(walk_to(target), transition=lambda x, action, rng: x + action[0] / unit)
    grid = ActionCandidates(model, (np.array([-np.inf]), np.array([np.inf]))).grid / unit
    assert least < grid.max() == -grid.min() < most


def aim(state, action, rng):
    return state + action[0], 0, -abs(state + action[0] - 1.5), False


@pytest.mark.slow
def test_a_step_model_with_real_actions_is_compiled():
    model = StepModel(
        lambda rng: 0.0,
        aim,
        observations=1,
        action_bounds=(-1, 1),
        rollout=lambda state, rng: np.array([1.5 - state]),
    )
    agent = make_agent("pomcp", model, particles=2, depth=3, simulations=3000)
    assert agent.planner.why_interpreted is None
    assert evaluate(agent, make_env(model), 1, horizon=3).returns == pytest.approx(-0.5)


def test_scores_depend_on_neither_batches_nor_copying():
    model = corridor(2, 1.0)
    agent = make_agent("pomcp", model, simulations=5, particles=50)
    twin = copy.deepcopy(agent)
    twin.batch_limit = 1
    together, apart = (evaluate(each, make_env(model), 6).returns for each in (agent, twin))
    assert np.array_equal(together, apart)


def test_the_clock_and_the_size_of_the_tree_each_end_a_search(monkeypatch):
    simulations = []
    simulate = belief_search.ParticleTree.simulate
    monkeypatch.setattr(
        belief_search.ParticleTree, "simulate", lambda tree: simulations.append(simulate(tree))
    )
    monkeypatch.setattr(belief_search, "perf_counter", itertools.count().__next__)
    agent = make_agent("pomcp", corridor(2, 1.0), leaves="rollout", seconds=7)
    first_values(agent)
    assert len(simulations) == 7
    monkeypatch.setattr(tuning, "MAX_ACTION_NODES", 3)
    first_values(agent)
    assert len(simulations) == 8


def test_a_discount_of_1_still_gives_finite_values():
    model = corridor(2, 0.05)
    agent = make_agent("pomcp", model, discount=1.0, simulations=5)
    assert evaluate(agent, make_env(model), 4).returns.tolist() == [1] * 4


@pytest.mark.parametrize("leaves", ["pomdp", "rollout"])
def test_a_reward_of_nan_is_named(leaves):
    model = replace(corridor(2, 1.0), reward=lambda *_: np.nan)
    with pytest.raises(ValueError, match="reward that is NaN"):
        first_values(make_agent("pomcp", model, leaves=leaves, simulations=2))


def test_many_actions_fall_back_on_rollouts():
    model = replace(corridor(2, 1.0), action_names=list(map(str, range(100))))
    assert make_agent("pomcp", model).planner.leaves == "rollout"
    with pytest.raises(ValueError, match="at most 64 actions"):
        make_agent("pomcp", model, leaves="pomdp")

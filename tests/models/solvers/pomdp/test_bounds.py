import gymnasium as gym
import numpy as np
import pytest

import beliefgym
from beliefgym.agents import solve_mdp, solve_pomdp
from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP

from .brute_force import BUDGETS, ROUND_OFF, earned_by_graph, exhaustive, random_pomdp, world


@pytest.mark.parametrize("seed", range(30))
def test_without_a_horizon_the_bounds_hold_at_every_stop(seed):
    model, depth = random_pomdp(100 + seed, 0.3), 6
    later = 0.3**depth / 0.7
    searched = exhaustive(model, depth)
    least = searched + later * min(model.rewards.min(), 0)
    most = searched + later * max(model.rewards.max(), 0)
    solution = solve_pomdp(model, 1e-6, iterations=200)
    assert solution.converged
    assert all(bounds.lower <= most and bounds.upper >= least for bounds in solution.history)
    lower, upper = solution.over(3)
    assert lower - ROUND_OFF <= exhaustive(model, 3) <= upper + ROUND_OFF


@pytest.mark.parametrize("seed", range(20))
def test_the_graph_earns_the_lower_bound_and_no_upper_bound_is_below_it(seed):
    model = random_pomdp(200 + seed, 0.95)
    solutions = [solve_pomdp(model, 1e-7, iterations=budget) for budget in BUDGETS]
    earned = [earned_by_graph(model, solution.graph) for solution in solutions]
    for solution, value in zip(solutions, earned, strict=True):
        assert solution.lower - ROUND_OFF <= value
        assert max(earned) <= solution.upper + ROUND_OFF


@pytest.mark.parametrize(
    ("name", "lower", "upper"),
    [
        ("tiger.95", 19.3711, 19.3721),
        ("tiger-reset", 19.3711, 19.3721),
        ("1d", 1.26034, 1.26133),
        ("4x3.95", 1.88988, 1.89085),
        ("4x4.95", 3.73227, 3.73314),
        ("parr95.95", 7.20012, 7.20104),
        ("loadunload", 4.56267, 4.56331),
        ("heavenhell_1", 13.8586, 13.8595),
        ("network", 293.185, 294.792),
    ],
)
def test_public_files_converge_within_sarsops_brackets(public_data, name, lower, upper):
    solution = solve_pomdp(POMDP.read(public_data / "pomdp" / f"{name}.pomdp"), iterations=1000)
    assert solution.gap <= 1e-3
    assert max(solution.lower, lower) <= min(solution.upper, upper) + 5e-6


@pytest.mark.parametrize(
    ("name", "lower", "upper", "gap"),
    [
        ("Tiger", 19.3711, 19.3721, 1e-3),
        ("NoisyRobot", 19.64915, 19.64925, 1e-3),
        ("NoisyRobotCenter", -20.817, -19.855, 0.05),
        ("SlipperyGridFog", 0.680, 0.742, 0.04),
        ("TemperatureTracker", 18.085, 18.095, 0.24),
    ],
)
def test_the_worlds_overlap_their_known_brackets(name, lower, upper, gap):
    solution = solve_pomdp(world(name), iterations=300)
    assert solution.gap <= gap
    assert max(solution.lower, lower) <= min(solution.upper, upper)


@pytest.mark.parametrize("name", ["SlipperyGridFog", "TemperatureTracker"])
def test_the_simulated_return_agrees_with_the_lower_bound(name):
    solution, env = solve_pomdp(world(name), iterations=100), make_env(name, max_episode_steps=250)
    agent = beliefgym.make_agent("point-based", env, policy=solution.policy)
    returns = beliefgym.evaluate(agent, env, episodes=2000, seed=0).discounted_returns
    error = 4 * returns.std() / np.sqrt(len(returns))
    assert solution.lower - error <= returns.mean() <= solution.lower + error + 0.02


def test_an_mdp_gets_its_own_value():
    model = MDP.from_env(gym.make("Taxi-v4"))
    solution = solve_pomdp(model, 1e-6, iterations=100)
    assert solution.lower == pytest.approx(model.start @ solve_mdp(model).values, abs=1e-5)


def test_tigers_graph_listens_until_one_side_leads_by_two():
    graph = solve_pomdp(world("Tiger")).graph
    assert sorted(graph.actions) == [0, 0, 0, 1, 2]
    (start,) = graph.first.values()
    assert graph.edges[graph.edges[start][0]][1] == start
    assert graph.actions[graph.edges[graph.edges[start][0]][0]] == 2


def test_the_bounds_meet_where_an_interpolation_uses_beliefs_at_which_its_action_is_poor():
    reset, flat = [[0.65, 0.35]] * 2, np.full((2, 2), 0.5)
    sensors = [[[0.8, 0.2], [0.3, 0.7]], flat, flat]
    dialogue = POMDP([np.eye(2), reset, reset], sensors, [[-1, 5, -20], [-1, -10, 5]], 0.95)
    solution = solve_pomdp(dialogue, 1e-5, iterations=300)
    assert solution.converged
    assert (solution.lower, solution.upper) == pytest.approx([2.728932] * 2, abs=2e-5)


@pytest.mark.parametrize("seed", range(20))
def test_the_bounds_meet_on_random_problems_of_asking_and_then_choosing(seed):
    rng = np.random.default_rng(seed)
    reset, flat = [rng.dirichlet([5, 5])] * 2, np.full((2, 2), 0.5)
    right, other = rng.uniform(0.65, 0.9, 2)
    sensors = [[[right, 1 - right], [1 - other, other]], flat, flat]
    wins, losses = rng.uniform(3, 10, 2), rng.uniform(-30, -5, 2)
    rewards = [[-1, wins[0], losses[0]], [-1, losses[1], wins[1]]]
    model = POMDP([np.eye(2), reset, reset], sensors, rewards, 0.95)
    solution = solve_pomdp(model, 1e-4, iterations=500)
    assert solution.converged
    assert solution.lower - 1e-7 <= earned_by_graph(model, solution.graph) <= solution.upper + 1e-7

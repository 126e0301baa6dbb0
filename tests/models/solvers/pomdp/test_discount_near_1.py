import gymnasium as gym
import numpy as np
import pytest

from beliefgym.agents import solve_pomdp
from beliefgym.models import MDP, POMDP
from beliefgym.models.solvers.mdp.evaluation import evaluate_policy

from .brute_force import ROUND_OFF, earned_by_graph, random_pomdp, world


def test_discount_1_gives_a_policy_that_does_not_circle_among_ties():
    env = gym.make("FrozenLake-v1", max_episode_steps=5000)
    solution = solve_pomdp(MDP.from_env(env, discount=1.0), iterations=500)
    assert solution.converged
    assert solution.lower <= 0.8235295 <= solution.upper + 1e-7
    states = solution.policy.actions_for(np.eye(16))
    assert evaluate_policy(MDP.from_env(env, 1.0), states)[0] == pytest.approx(0.823529, abs=1e-3)


def one_shot_tiger(terminal):
    moves = np.zeros((3, 3, 3))
    moves[0], moves[1:, :, 2] = np.eye(3), 1
    rewards = [[-1, -100, 10], [-1, 10, -100], [0, 0, 0]]
    sensor = [[0.85, 0.15], [0.15, 0.85], [0.5, 0.5]]
    return POMDP(moves, sensor, rewards, 1.0, [0.5, 0.5, 0], terminal=terminal)


@pytest.mark.parametrize("terminal", [[2], []])
def test_discount_1_is_solved_if_episodes_end(terminal):
    # Listen until one side leads by k: a gambler's ruin.
    leads = np.arange(1, 10)
    wrong = 1 / (1 + (0.85 / 0.15) ** leads)
    optimum = np.max(10 - 110 * wrong - leads * (1 - 2 * wrong) / 0.7)
    solution = solve_pomdp(one_shot_tiger(terminal), iterations=500)
    assert solution.converged
    assert all(
        each.lower - ROUND_OFF <= optimum <= each.upper + ROUND_OFF for each in solution.history
    )


@pytest.mark.parametrize("seed", [1005, 1089, 1229])
def test_at_discount_1_the_bounds_hold_the_value_of_the_graph(seed):
    model = random_pomdp(seed, 1.0)
    solution = solve_pomdp(model, iterations=200)
    assert solution.converged
    assert solution.lower - 1e-7 <= earned_by_graph(model, solution.graph) <= solution.upper + 1e-7


@pytest.mark.parametrize("discount", [0.99, 0.999])
def test_a_discount_near_1_converges(discount):
    solution = solve_pomdp(world("Tiger"), iterations=1000, discount=discount)
    earned = earned_by_graph(world("Tiger").replace(discount=discount), solution.graph)
    assert solution.converged
    assert solution.lower - 1e-7 <= earned <= solution.upper + 1e-7


def test_a_discount_near_1_does_not_stall_where_episodes_never_end():
    # Both bounds start about 200 apart, and the optimum is near 918.
    solution = solve_pomdp(world("TemperatureTracker"), iterations=1000, discount=0.999)
    assert 914 < solution.lower <= solution.upper < 950


def test_a_bad_controller_does_not_undo_the_progress_of_the_search():
    solution = solve_pomdp(world("Thermostat"), iterations=600, discount=0.999, policy_share=1)
    assert solution.lower > 570


def test_discount_1_is_refused_with_the_reason_if_they_do_not():
    with pytest.raises(ValueError, match=r"no ending can be reached from state .* or a horizon"):
        solve_pomdp(world("Tiger"), discount=1)


def test_discount_1_is_refused_if_episodes_are_too_long_for_the_bounds_to_hold():
    moves = [np.eye(2), [[1 - 1e-7, 1e-7], [0, 1]]]
    with pytest.raises(ValueError, match="over a million steps"):
        solve_pomdp(POMDP(moves, np.ones((2, 1)), [[-1, -1], [0, 0]], 1.0, [1, 0]))


def test_at_discount_1_an_action_that_all_but_never_ends_does_no_harm():
    moves = [[[1, 1e-30], [0, 1]], [[0, 1], [0, 1]]]
    solution = solve_pomdp(POMDP(moves, np.ones((2, 1)), [[-1, -2], [0, 0]], 1.0, [1, 0]))
    assert (solution.lower, solution.upper) == pytest.approx((-2, -2))

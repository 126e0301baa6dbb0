import numpy as np
import pytest

import beliefgym
from beliefgym.agents import solve_pomdp
from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP

from .brute_force import BUDGETS, ROUND_OFF, earned_by_policy, exhaustive, random_pomdp, world


@pytest.mark.parametrize("seed", range(30))
def test_with_a_horizon_the_bounds_hold_at_every_stop_and_meet(seed):
    model, horizon = random_pomdp(seed, (1.0, 0.9)[seed % 4 // 2]), 1 + seed % 5
    optimum = exhaustive(model, horizon)
    solution = solve_pomdp(model, 1e-6, iterations=500, horizon=horizon)
    assert solution.converged
    for bounds in solution.history:
        assert bounds.lower - ROUND_OFF <= optimum <= bounds.upper + ROUND_OFF
    for stopped in (solution, solve_pomdp(model, iterations=1, horizon=horizon)):
        assert earned_by_policy(model, stopped.policy, horizon) >= stopped.lower - ROUND_OFF


@pytest.mark.parametrize("seed", range(30))
def test_a_solution_cut_off_at_a_time_limit_brackets_that_optimum_and_earns_its_bound(seed):
    model, horizon = random_pomdp(300 + seed, 0.95), 1 + seed % 5
    found = solve_pomdp(model, iterations=BUDGETS[seed // 5 % 5]).truncated(horizon)
    assert found.lower - ROUND_OFF <= exhaustive(model, horizon) <= found.upper + ROUND_OFF
    assert earned_by_policy(model, found.policy, horizon) >= found.lower - ROUND_OFF


@pytest.mark.parametrize("seed", [2, 4])
def test_a_long_time_limit_keeps_the_bracket_narrow(seed):
    rng = np.random.default_rng(seed)
    tables = rng.dirichlet([0.3] * 4, (3, 4)), rng.dirichlet([0.5] * 3, (3, 4))
    model = POMDP(*tables, rng.normal(size=(4, 3)), discount=0.99)
    lower, upper = solve_pomdp(model, iterations=200).over(100)
    assert upper - lower < 0.01
    stepwise = solve_pomdp(model, iterations=50, horizon=100)
    assert max(lower, stepwise.lower) <= min(upper, stepwise.upper)


def test_over_a_long_horizon_the_bounds_are_those_of_no_horizon():
    solution = solve_pomdp(world("Tiger"))
    assert solution.over(10**9) == (solution.lower, solution.upper)


def test_the_agent_plans_for_the_time_limit_where_there_is_no_discount():
    env = make_env("Tiger", max_episode_steps=3)
    agent = beliefgym.make_agent("point-based", env, discount=1.0)
    model = world("Tiger").replace(discount=1.0)
    assert earned_by_policy(model, agent.planner.policy, 3) == pytest.approx(exhaustive(model, 3))


@pytest.mark.parametrize("discount", [0.9, 1])
def test_a_model_with_no_reward_in_reach_is_worth_nothing_over_any_horizon(discount):
    model = POMDP([np.eye(2)], np.eye(2), [[0], [0]], discount)
    assert solve_pomdp(model, iterations=3).over(3) == (0, 0)

"""`lqg` and its formula, against SciPy's Riccati solver and against simulation."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

import beliefgym
from beliefgym.models import LinearGaussian, reference_values
from beliefgym.models.errors import UnsuitableError
from beliefgym.models.solvers.lqg import regulator_gains


def env_of(model, horizon):
    return gym.make("beliefgym/POMDP-v0", model=model, max_episode_steps=horizon)


def simulated(name, env, episodes=2000):
    """The mean discounted return, and its standard error."""
    agent = beliefgym.make_agent(name, env, seed=0)
    returns = beliefgym.evaluate(agent, env, episodes=episodes, seed=0).discounted_returns
    return returns.mean(), returns.std() / np.sqrt(episodes)


@pytest.mark.parametrize("seed", range(4))
def test_the_gain_without_a_horizon_solves_the_riccati_equation(seed, random_linear):
    model = random_linear(np.random.default_rng(seed), 3, 1, 2)
    a, b = np.sqrt(0.95) * model.transition, np.sqrt(0.95) * model.control
    cost = solve_discrete_are(a, b, model.state_cost, model.action_cost)
    expected = np.linalg.solve(model.action_cost + b.T @ cost @ b, b.T @ cost @ a)
    assert_allclose(regulator_gains(model, 0.95, None)[-1, :, :3], expected, atol=1e-9)


@pytest.mark.parametrize("discount", [0.9, 1.0])
@pytest.mark.parametrize("action_cost", [0, 1e-14, 1, 100])
def test_the_gain_without_a_horizon_is_that_of_a_long_one(discount, action_cost, random_linear):
    model = random_linear(np.random.default_rng(5), 3, 1, 2)
    model = model.replace(action_cost=action_cost, target=[1, -2, 3], transition_offset=[0, 1, 0])
    steady, stepwise = (regulator_gains(model, discount, steps)[-1] for steps in (None, 5000))
    assert_allclose(steady, stepwise, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("seed", "discount", "horizon"), [(0, 0.9, 12), (1, 1.0, 4), (2, 0.5, 8)])
def test_the_simulated_return_agrees_with_the_formula(seed, discount, horizon, random_linear):
    model = random_linear(np.random.default_rng(seed), 3, 2, 2).replace(discount=discount)
    reference = reference_values(model, discount, horizon)
    mean, error = simulated("lqg", env_of(model, horizon))
    assert reference.bound == "exact"
    assert abs(mean - reference.upper) < 3 * error < 0.08 * abs(mean)


def test_without_noise_it_matches_least_squares_over_the_whole_plan():
    # The control takes two steps to reach the position, which is all that costs.
    model = LinearGaussian(
        transition=[[1, 1], [0, 1]],
        control=[0, 1],
        sensor=[1, 0],
        transition_noise=0,
        sensor_noise=1,
        start_covariance=0,
        state_cost=[1, 0],
        action_cost=4,
        target=[5, 0],
        discount=1,
    )
    positions = np.maximum(np.arange(8)[:, None] - np.arange(8) - 1, 0)
    _, [cost], _, _ = np.linalg.lstsq(np.vstack([positions, 2 * np.eye(8)]), [5] * 8 + [0] * 8)
    assert reference_values(model, 1, 8).upper == pytest.approx(-cost)
    assert simulated("lqg", env_of(model, 8), 2)[0] == pytest.approx(-cost, rel=1e-6)


def test_tight_bounds_widen_the_reference_and_give_random_a_value(random_linear):
    model = random_linear(np.random.default_rng(0), 2, 1, 1).replace(action_bounds=(-0.05, 0.2))
    reference, env = reference_values(model, 0.99, 10), env_of(model, 10)
    assert reference.bound == "actions unbounded"
    assert reference.random < reference.lower < reference.upper
    for name, value in (("lqg", reference.lower), ("random", reference.random)):
        mean, error = simulated(name, env)
        assert abs(mean - value) < 3 * error


def test_no_horizon_is_the_limit_of_long_ones(random_linear):
    model = random_linear(np.random.default_rng(0), 2, 1, 1)
    assert reference_values(model, 0.9, None).upper == pytest.approx(
        reference_values(model, 0.9, 250).upper
    )
    assert reference_values(model, 1, None).upper is None


def test_a_comparison_shows_regret_against_the_formula():
    found = beliefgym.compare(
        "ContinuousThermostat", "lqg,random", episodes=200, seeds=1, workers=0
    )
    rows = found.set_index("agent")
    assert rows.regret_low["lqg"] == 0 < rows.regret_low["random"]
    assert rows.optimum_low["lqg"] == pytest.approx(rows.optimum_high["lqg"], rel=0.01)


def test_it_is_saved_with_its_model(random_linear, tmp_path):
    env = env_of(random_linear(np.random.default_rng(0), 2, 1, 1), 10)
    agent = beliefgym.make_agent("lqg", env)
    agent.save(tmp_path / "lqg.npz")
    loaded = beliefgym.load_agent(tmp_path / "lqg.npz")
    reading, _ = env.reset(seed=0)
    assert loaded.predict(reading)[0] == agent.predict(reading)[0] != 0


def test_other_models_are_refused_with_the_reason():
    with pytest.raises(UnsuitableError, match="LinearGaussian"):
        beliefgym.make_agent("lqg", gym.make("beliefgym/Tiger-v0"))

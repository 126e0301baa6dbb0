import itertools
import os
from pathlib import Path

import gymnasium as gym
import numba
import numpy as np
import pytest

import beliefgym
from beliefgym.agents import reference_values
from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP, LightDark, RockSample
from beliefgym.models.solvers import reference
from beliefgym.models.solvers.memoryless import best_memoryless


@pytest.fixture(autouse=True)
def _small_budget_and_own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(reference, "_SOLVER_ITERATIONS", 200)
    monkeypatch.setenv("BELIEFGYM_CACHE", str(tmp_path / "cache"))


def world(name):
    return make_env(name).unwrapped.model


def lake():
    return MDP.from_env(gym.make("FrozenLake-v1"))


@pytest.mark.parametrize(
    ("name", "random", "memoryless", "lower", "upper"),
    [
        ("NoisyRobot", 0, 19.6492, 19.6491, 19.6493),
        ("NoisyRobotCenter", -23.1104, -21.2813, -20.817, -19.855),
        ("SlipperyGridFog", -0.5677, 0.5172, 0.680, 0.742),
        ("TemperatureTracker", 1.8182, 16.4037, 18.085, 18.095),
    ],
)
def test_the_known_values_with_no_time_limit(name, random, memoryless, lower, upper):
    found = reference_values(world(name), world(name).discount, None)
    assert (found.random, found.memoryless) == pytest.approx((random, memoryless), abs=6e-5)
    assert max(found.lower, lower) <= min(found.upper, upper)


def test_over_100_steps_the_bracket_is_on_those_steps():
    tracker = reference_values(world("TemperatureTracker"), 0.95, 100)
    assert tracker.memoryless == pytest.approx(16.3, abs=0.005)
    assert 17.96 < tracker.lower < 17.985
    assert 17.975 < tracker.upper < 18.3
    assert tracker.bound == "point-based"
    frozen = reference_values(lake(), 0.99, 100)
    assert (frozen.lower, frozen.upper) == pytest.approx((0.5223, 0.5223), abs=5e-5)
    assert frozen.bound == "exact"


@pytest.mark.parametrize(("discount", "optimum"), [(1.0, 2.72), (0.95, -1.95 + 0.95**2 * 4.72)])
def test_a_short_horizon_is_solved_step_by_step(discount, optimum):
    # Listen twice; open if both agree (7.225 - 2.25), else listen again (-0.255).
    found = reference_values(world("Tiger"), discount, 3)
    assert (found.lower, found.upper) == pytest.approx((optimum, optimum), abs=1e-3)


def test_the_best_constant_action_is_valued_over_the_same_steps():
    assert reference_values(world("Tiger"), 0.95, 10).constant == pytest.approx(-20 + 20 * 0.95**10)
    # The second action pays more, but is not available everywhere.
    model = MDP([np.eye(2)] * 2, [[1, 5], [1, -np.inf]], 0.5, start=0)
    assert reference_values(model, 0.5, None).constant == pytest.approx(2)


def test_the_policy_comes_from_the_same_solve_and_has_vectors_for_each_step(monkeypatch):
    tiger = world("Tiger")
    values = reference_values(tiger, 0.99, 20)
    assert reference.reference_policy(lake(), 0.99, 20) is None
    monkeypatch.setattr(reference, "_computed", None)
    policy = reference.reference_policy(tiger, 0.99, 20)
    assert policy.action_values(tiger.start, 0).max() == pytest.approx(values.lower)
    assert policy.action_values(tiger.start, 19).max() == pytest.approx(-1)


def test_the_values_scale_with_the_rewards():
    tiger = world("Tiger")
    small = reference_values(
        POMDP(tiger.transitions, tiger.observations, tiger.rewards / 1e9), 0.95, 3
    )
    optimum = (-1.95 + 0.95**2 * 4.72) / 1e9
    assert (small.lower, small.upper) == pytest.approx((optimum, optimum), abs=1e-10)


def test_a_vast_horizon_is_not_swept_step_by_step():
    assert reference_values(world("Tiger"), 0.95, 10**8).lower == pytest.approx(19.371, abs=1e-3)
    assert reference_values(world("Tiger"), 1.0, 10**8).bound == "none"


def test_one_thread_and_two_give_the_same_values(monkeypatch):
    found = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found.append(reference._computed(world("SlipperyGridFog"), 0.99, 100)[0])
    assert found[0] == found[1]


def test_at_discount_1_a_table_that_never_ends_is_not_taken_for_a_good_one():
    # Waiting costs so little that it would beat leaving, if it were cut short for free.
    moves = [np.eye(2), [[0, 1], [0, 1]]]
    model = POMDP(moves, np.ones((2, 1)), [[-1e-7, -1], [0, 0]], 1.0, [1, 0], terminal=[1])
    found = reference_values(model, 1.0, None)
    assert (found.memoryless, found.lower, found.upper) == pytest.approx((-1, -1, -1))


def test_looser_bounds_say_what_they_are(monkeypatch):
    huge = reference_values(RockSample(11, 11), 0.95, 100)
    assert (huge.bound, huge.lower, huge.random) == ("optimistic", None, None)
    assert huge.upper > 21
    monkeypatch.setattr(reference, "_MAX_SEARCHED_ENTRIES", 10)
    fog = reference_values(world("SlipperyGridFog"), 0.99, None)
    assert (fog.bound, fog.upper) == ("state visible", pytest.approx(0.7964, abs=1e-4))
    monkeypatch.setattr(reference, "_MAX_SWEPT_ENTRIES", 10)
    frozen = reference_values(lake(), 0.99, 100)
    assert frozen.bound == "no time limit"
    assert frozen.lower <= 0.5223 <= frozen.upper <= 0.5421


def test_values_are_cached_by_content_and_a_damaged_cache_is_rebuilt(monkeypatch):
    first = reference_values(lake(), 0.99, 100)
    (cached,) = Path(os.environ["BELIEFGYM_CACHE"]).glob("reference-*")
    cached.write_bytes(cached.read_bytes()[:100])
    assert reference_values(lake(), 0.99, 100) == first
    assert reference_values(lake(), 0.99, 50) != first
    monkeypatch.setattr(reference, "_computed", None)
    assert reference_values(lake(), 0.99, 100) == first


def value_of(table, model, horizon):
    """By summing over (state, observation) pairs, step by step."""
    moves, sensors = (
        [each.toarray() for each in part] for part in (model.transitions, model.observations)
    )
    pairs, total = model.start[:, None] * model.first_observation.toarray(), 0.0
    for step in range(horizon):
        total += model.discount**step * np.sum(pairs * model.rewards[:, table])
        pairs = sum((pairs[:, o] @ moves[a])[:, None] * sensors[a] for o, a in enumerate(table))
    return total


@pytest.mark.parametrize("seed", range(8))
def test_the_memoryless_search_finds_the_best_of_all_tables(seed):
    rng = np.random.default_rng(seed)
    moves, sensors = rng.dirichlet([0.3] * 5, (3, 5)), rng.dirichlet([0.3] * 4, (4, 5))
    rewards, terminal = rng.normal(size=(5, 3)), [4] * (seed % 2)
    model = POMDP(moves, sensors[1:], rewards, 0.9, None, sensors[0], terminal)
    found = best_memoryless(model, 0.9, 12)
    best = max(value_of(list(table), model, 12) for table in itertools.product(range(3), repeat=4))
    assert (found.value, value_of(found.table, model, 12)) == pytest.approx((best, best))


@pytest.mark.parametrize(("name", "value"), [("SlipperyGridFog", 0.5172), ("SlipperyGrid", 0.8083)])
def test_the_memoryless_agent_earns_its_value_and_survives_saving(name, value, tmp_path):
    beliefgym.make_agent("memoryless", name).save(tmp_path / "agent.npz")
    agent = beliefgym.load_agent(tmp_path / "agent.npz")
    returns = beliefgym.evaluate(agent, make_env(name), episodes=4000).discounted_returns
    assert returns.mean() == pytest.approx(value, abs=4 * returns.std() / 4000**0.5)


@pytest.mark.parametrize("table", [[0, 1], [0, 1, 3]])
def test_a_table_that_does_not_fit_is_refused(table):
    with pytest.raises(ValueError, match="action"):
        beliefgym.make_agent("memoryless", "Tiger", table=table)


def test_what_has_no_reference_values_is_named():
    with pytest.raises(ValueError, match="got a LightDark"):
        reference_values(LightDark(), 0.95, 10)
    with pytest.raises(ValueError, match=r"env\.unwrapped\.model"):
        reference_values(make_env("Tiger"), 0.95, 10)

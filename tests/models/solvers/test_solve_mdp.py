"""`solve_mdp` on small models, against brute force and printed values."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from beliefgym.models.solvers.mdp.evaluation import evaluate_policy
from beliefgym.models.solvers.mdp.solve import MDP_METHODS, require_episodic, solve_mdp
from beliefgym.models.tabular.mdp import MDP

from .small_mdps import (
    deterministic,
    discounted_value,
    every_method,
    random_tables,
    with_an_unavailable_action,
)

SLOW_PAIR = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]]


def all_chains(model):
    transitions = np.array([table.toarray() for table in model.transitions])
    states = np.arange(model.n_states)
    for policy in itertools.product(range(model.n_actions), repeat=model.n_states):
        yield transitions[policy, states], model.rewards[states, policy]


@every_method
def test_a_settled_policy_does_not_stop_the_values_early(method):
    solution = solve_mdp(MDP(*SLOW_PAIR, 0.99), method=method)
    assert solution.values == pytest.approx([392.2991, 386.1607], abs=1e-4)
    assert solution.policy.tolist() == [1, 0]
    assert solution.converged
    assert solution.action_values.max(axis=1) == pytest.approx(solution.values, abs=2e-6)


@every_method
@pytest.mark.parametrize("discount", [0.0, 0.5, 0.95, 0.999])
@pytest.mark.parametrize("tolerance", [1e-1, 1e-7])
def test_values_and_policy_are_within_the_error_of_the_best_of_all_policies(
    method, discount, tolerance
):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        tables = random_tables(rng, 4, 3), rng.normal(size=(4, 3))
        model = MDP(*tables, discount, terminal=[3] if seed % 2 else [])
        best = np.max([discounted_value(*chain, discount) for chain in all_chains(model)], axis=0)
        solution = solve_mdp(model, tolerance, method)
        assert solution.error <= tolerance
        assert solution.values == pytest.approx(best, abs=solution.error + 1e-9)
        earned = evaluate_policy(model, solution.policy)
        assert solution.values == pytest.approx(earned, abs=solution.error + 1e-9)


def test_discount_one_matches_the_limit_of_the_best_of_all_policies_or_is_refused():
    outcomes = set()
    for seed in range(80):
        rng = np.random.default_rng(seed)
        rewards = rng.choice([0, 0, -1, -2.3, 0.71], size=(5, 2))
        model = MDP(random_tables(rng, 5, 2), rewards, 1.0, terminal=[4])
        chains = list(all_chains(model))
        limit = np.max([discounted_value(*chain, 1 - 1e-9) for chain in chains], axis=0)
        reaches = np.linalg.matrix_power(np.eye(5) + sum(model.transitions).toarray(), 5) > 0
        endings = ~reaches[:, model.rewards.any(axis=1)].any(axis=1)
        if limit.max() > 1e5 or not reaches[:, endings].any(axis=1).all():
            outcomes.add("refused")
            with pytest.raises(ValueError, match="needs an episodic problem"):
                require_episodic(model)
            continue
        outcomes.add("solved")
        for method in MDP_METHODS:
            solution = solve_mdp(model, method=method)
            assert solution.values == pytest.approx(limit, rel=1e-4, abs=1e-4)
            assert evaluate_policy(model, solution.policy) == pytest.approx(solution.values)
    assert outcomes == {"solved", "refused"}


@every_method
def test_equally_good_actions_do_not_keep_it_going(method):
    rng = np.random.default_rng(0)
    transitions = np.repeat(random_tables(rng, 30, 1), 2, axis=0)
    solution = solve_mdp(MDP(transitions, np.full((30, 2), 0.1), 0.9), method=method)
    assert solution.iterations <= 2
    assert solution.values == pytest.approx(1.0)


@every_method
@pytest.mark.parametrize(
    ("env_id", "discount", "value"),
    [
        ("FrozenLake-v1", 0.99, 0.542026),
        ("FrozenLake-v1", 1.0, 0.823529),
        ("FrozenLake8x8-v1", 1.0, 1.0),
        ("CliffWalking-v1", 0.99, -12.247898),
        ("CliffWalking-v1", 1.0, -13.0),
        ("Taxi-v4", 1.0, 7.93),
    ],
)
def test_toy_text_policies_earn_their_known_values(method, env_id, discount, value):
    model = MDP.from_env(gym.make(env_id), discount)
    solution = solve_mdp(model, method=method)
    assert model.start @ solution.values == pytest.approx(value, abs=2e-6)
    earned = evaluate_policy(model, solution.policy, horizon=3000)
    assert earned == pytest.approx(solution.values, abs=2e-6)


@every_method
def test_an_absorbing_state_without_reward_is_an_ending(method):
    model = deterministic([[0, 1], [0, 2], [2, 2]], [[0, 0], [0, 3], [0, 0]])
    assert require_episodic(model).tolist() == [False, False, True]
    solution = solve_mdp(model, method=method)
    assert solution.values.tolist() == [3, 3, 0]
    assert solution.policy[:2].tolist() == [1, 1]


@every_method
def test_idling_for_free_beats_a_costly_ending(method):
    model = deterministic([[2, 1], [2, 0], [2, 2]], [[-1, 0], [-1, 0], [0, 0]], terminal=[2])
    solution = solve_mdp(model, method=method)
    assert solution.values.tolist() == [0, 0, 0]
    assert solution.policy[:2].tolist() == [1, 1]


@every_method
@pytest.mark.parametrize("back", [-2, -1])
def test_a_cycle_may_hold_a_reward_if_it_does_not_pay_in_all(method, back):
    model = deterministic([[1, 2], [0, 2], [2, 2]], [[1, 0], [back, 0.5], [0, 0]], terminal=[2])
    solution = solve_mdp(model, method=method)
    assert solution.values.tolist() == [1.5, 0.5, 0]
    assert solution.policy[:2].tolist() == [0, 1]


@every_method
def test_discount_one_is_refused_with_the_reason(method):
    names = {"state_names": ["a", "b", "end"], "terminal": ["end"]}
    paying = deterministic([[1, 2], [0, 2], [2, 2]], [[1, 0], [-0.999, 5], [0, 0]], **names)
    with pytest.raises(ValueError, match="from state 'a', a cycle of actions pays"):
        solve_mdp(paying, method=method)
    trapped = deterministic([[1, 2], [1, 1], [2, 2]], [[0, 0], [-1, -1], [0, 0]], **names)
    with pytest.raises(ValueError, match="no ending can be reached from state 'b'"):
        solve_mdp(trapped, method=method)
    assert solve_mdp(trapped, horizon=4).values.tolist() == [0, -4, 0]


def test_backward_induction_changes_its_mind_near_the_end():
    model = deterministic([[0, 1], [1, 1]], [[1, 0], [3, 3]])
    solution = solve_mdp(model, horizon=3)
    assert solution.values_to_go.tolist() == [[0, 0], [1, 3], [3, 6], [6, 9]]
    assert solution.policy_to_go[1:, 0].tolist() == [0, 1, 1]
    assert solution.action_values[0].tolist() == [4, 6]
    assert (solution.values[0], solution.policy[0]) == (6, 1)


def test_frozen_lake_within_its_time_limit():
    model = MDP.from_env(gym.make("FrozenLake-v1"), 0.99)
    assert solve_mdp(model, horizon=100).values[0] == pytest.approx(0.5223, abs=5e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"method": "value", "max_iterations": 3}, "max_iter"), ({"tolerance": 1e-15}, "round-off")],
)
def test_it_says_when_it_falls_short_and_its_error_still_holds(options, cause):
    model = MDP(*SLOW_PAIR, 0.99)
    with pytest.warns(RuntimeWarning, match=cause):
        solution = solve_mdp(model, **options)
    assert not solution.converged
    assert solution.values == pytest.approx(evaluate_policy(model, [1, 0]), abs=solution.error)


@pytest.mark.parametrize("discount", [0.99, 1.0])
@pytest.mark.parametrize("sweeps", [1, 2, 5, 12])
def test_value_iteration_that_is_cut_short_gives_the_textbooks_sweep(discount, sweeps):
    grid = gym.make("beliefgym/SlipperyGrid-v0", discount=discount).unwrapped.model
    moves, values = np.array([table.toarray() for table in grid.transitions]), np.zeros(11)
    for _ in range(sweeps):
        values = (grid.rewards + discount * (moves @ values).T).max(axis=1)
    with pytest.warns(RuntimeWarning, match="max_iterations"):
        solution = solve_mdp(grid, method="value", max_iterations=sweeps)
    assert solution.values == pytest.approx(values, abs=1e-12)
    assert solution.iterations == sweeps
    optimum = solve_mdp(grid).values
    assert np.abs(solution.values - optimum).max() <= solution.error
    finished = solve_mdp(grid, method="value", max_iterations=1000)
    assert finished.values == pytest.approx(optimum, abs=2e-6)


@pytest.mark.filterwarnings("ignore:solve_mdp was stopped")
@pytest.mark.parametrize("method", ["modified", "policy"])
@pytest.mark.parametrize("discount", [0.99, 1.0])
@pytest.mark.parametrize("limit", [1, 2, 3])
def test_policy_iteration_that_is_cut_short_gives_what_its_policy_earns(method, discount, limit):
    grid = gym.make("beliefgym/SlipperyGrid-v0", discount=discount).unwrapped.model
    solution = solve_mdp(grid, method=method, max_iterations=limit)
    assert solution.iterations <= limit
    assert solution.values == pytest.approx(evaluate_policy(grid, solution.policy), abs=1e-6)
    assert np.abs(solution.values - solve_mdp(grid, 1e-10).values).max() <= solution.error + 1e-10


@every_method
@pytest.mark.parametrize("mark", [-np.inf, -1e15, -1e20])
@pytest.mark.parametrize("limit", [None, 1000])
def test_an_unavailable_or_prohibitive_action_is_not_taken(method, mark, limit):
    solution = solve_mdp(with_an_unavailable_action(mark), method=method, max_iterations=limit)
    assert solution.converged
    assert solution.values == pytest.approx([42.372881, 38.135593], abs=2e-6)
    assert solution.policy.tolist() == [1, 2]
    assert solution.action_values[0, 2] == pytest.approx(mark)


@every_method
@pytest.mark.parametrize("discount", [0.0, 0.9, 1.0])
def test_unavailable_actions_give_the_best_of_the_policies_that_avoid_them(method, discount):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        rewards = rng.normal(size=(4, 3))
        rewards[np.arange(4), rng.integers(3, size=4)] = -np.inf
        # The last state is an ending, though it is not marked and lacks an action.
        moves, rewards[3] = rng.dirichlet(np.ones(4), (3, 4)), [-np.inf, 0, 0]
        moves[:, 3] = [0, 0, 0, 1]
        model = MDP(moves, rewards, discount)
        legal = [chain for chain in all_chains(model) if np.isfinite(chain[1]).all()]
        best = np.max([discounted_value(p[:3, :3], r[:3], discount) for p, r in legal], axis=0)
        for solution in (solve_mdp(model, method=method), solve_mdp(model, horizon=1000)):
            assert solution.values == pytest.approx([*best, 0], abs=2e-6)
            assert model.available_actions[np.arange(4), solution.policy].all()


@every_method
def test_the_default_tolerance_suits_tiny_rewards(method):
    grid = gym.make("beliefgym/SlipperyGrid-v0").unwrapped.model
    tiny, usual = (
        solve_mdp(grid.replace(rewards=grid.rewards * 1e-12), method=method),
        solve_mdp(grid),
    )
    assert tiny.values * 1e12 == pytest.approx(usual.values, abs=2e-5)
    assert tiny.policy.tolist() == usual.policy.tolist()


@every_method
def test_a_huge_offset_is_not_called_converged(method):
    model = MDP(SLOW_PAIR[0], np.add(SLOW_PAIR[1], 1e12), 0.9)
    with pytest.warns(RuntimeWarning, match="round-off"):
        solution = solve_mdp(model, method=method)
    assert not solution.converged
    assert solution.policy.tolist() == [1, 0]
    exact = solve_mdp(MDP(*SLOW_PAIR, 0.9)).values
    assert solution.values - 1e13 == pytest.approx(exact, abs=solution.error)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: solve_mdp(m, method="valeu"), "Did you mean 'value'"),
        (lambda m: solve_mdp(m, tolerance=0), "tolerance"),
        (lambda m: solve_mdp(m, tolerance=float("nan")), "tolerance"),
        (lambda m: solve_mdp(m, discount=1.5), "discount"),
        (lambda m: solve_mdp(m.replace(rewards=m.rewards * 1e307)), "scale the rewards"),
        (lambda m: solve_mdp(m, horizon=0), "horizon"),
        (lambda m: solve_mdp(m, horizon=10**10), "over the limit"),
        (lambda m: solve_mdp(gym.make("FrozenLake-v1")), "MDP.from_env"),
        (lambda m: evaluate_policy(m, [0, 2]), "Illegal action 2"),
        (lambda m: evaluate_policy(m, [0, 1, 0]), "shape"),
        (lambda m: evaluate_policy(m, [[1, 0], [0.5, 0.2]]), "state 1 sums to 0.7"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(MDP(*SLOW_PAIR))


def test_an_ending_that_round_off_hides_is_refused():
    with pytest.raises(ValueError, match="lost in round-off"):
        solve_mdp(MDP([[[1, 1e-20], [0, 1]]], [[-1], [0]], 1.0, terminal=[1]))

"""`solve_mdp` on large models, and the shortcuts that it takes for them."""

import gymnasium as gym
import numba
import numpy as np
import pytest
from scipy.sparse import csr_array, diags_array

from beliefgym.models.solvers.mdp import bellman, process, tuning
from beliefgym.models.solvers.mdp.solve import solve_mdp
from beliefgym.models.tabular.mdp import MDP

from .small_mdps import every_method, random_tables


@every_method
@pytest.mark.parametrize("discount", [0.97, 1.0])
def test_a_maze_agrees_with_a_long_backward_induction(method, discount):
    cells = np.where(np.random.default_rng(0).random((30, 30)) < 0.1, "#", ".")
    cells[0, -1], cells[20, 5], cells[9, 9] = "+", "+", "-"
    layout = ["".join(row) for row in cells]
    model = gym.make("beliefgym/SlipperyGrid-v0", layout=layout, discount=discount).unwrapped.model
    expected = solve_mdp(model, horizon=700).values
    assert solve_mdp(model, method=method).values == pytest.approx(expected, abs=1e-6)


@every_method
@pytest.mark.parametrize("terminal", [[], [7]])
def test_a_large_model_that_mixes_quickly(method, terminal):
    rng = np.random.default_rng(0)
    count = 3000
    rows = np.repeat(np.arange(count), 4)
    tables = [
        csr_array((np.full(len(rows), 0.25), (rows, columns)), shape=(count, count))
        for columns in rng.integers(count, size=(3, len(rows)))
    ]
    model = MDP(tables, rng.random((count, 3)), 0.98, terminal=terminal)
    expected = solve_mdp(model, horizon=1200).values
    assert solve_mdp(model, method=method).values == pytest.approx(expected, abs=1e-6)


def test_a_long_random_walk_lasts_as_long_as_the_gamblers_ruin():
    count = 601
    walk = diags_array([0.5, 0.5], offsets=[-1, 1], shape=(count, count)).tocsr()
    model = MDP([walk], np.full((count, 1), -1e-3), 1.0, terminal=[0, count - 1])
    states = np.arange(count)
    assert solve_mdp(model).values == pytest.approx(-1e-3 * states * states[::-1], abs=1e-6)


@pytest.mark.parametrize("branches", [2, 5])
def test_a_process_that_mixes_quickly_needs_few_rounds_at_any_discount(branches):
    rng = np.random.default_rng(branches)
    moves = np.zeros((3, 200, 200))
    np.put_along_axis(moves, rng.integers(200, size=(3, 200, branches)), 1.0, axis=2)
    moves /= moves.sum(axis=2, keepdims=True)
    model = MDP(moves, rng.random((200, 3)), 0.999)
    solution, states = solve_mdp(model), np.arange(200)
    exact = np.linalg.solve(
        np.eye(200) - 0.999 * moves[solution.policy, states], model.rewards[states, solution.policy]
    )
    assert np.abs(solution.values - exact).max() <= solution.error <= 1e-6
    assert (model.rewards + 0.999 * (moves @ exact).T).max(axis=1) == pytest.approx(exact, abs=1e-8)
    assert solution.iterations <= 12


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "value"}, {"method": "policy"}, {"discount": 1}, {"horizon": 9}, {"mixes": 1}],
)
def test_blocks_keep_the_tolerance_and_threads_keep_every_bit(options, monkeypatch):
    layout = ["." * 24 + "+", *["." * 25] * 24]
    model = gym.make("beliefgym/SlipperyGrid-v0", layout=layout).unwrapped.model
    if "mixes" in options:
        rng, options = np.random.default_rng(0), {}
        model = MDP(random_tables(rng, 60, 3), rng.random((60, 3)))
    whole, found = solve_mdp(model, **options), []
    monkeypatch.setattr(tuning, "ENTRIES_FOR_TWO_BLOCKS", 100)
    monkeypatch.setattr(tuning, "WIDEST_BORDER", 1)
    for threads in (1, 2, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        solution = solve_mdp(model, **options)
        assert solution.converged
        assert solution.values == pytest.approx(whole.values, abs=solution.error + whole.error)
        found.append((solution.values.tobytes(), solution.policy.tobytes(), solution.error))
    assert found[0] == found[1] == found[2]


@pytest.mark.parametrize("options", [{}, {"method": "policy"}, {"horizon": 30}])
@pytest.mark.parametrize("seed", range(4))
def test_skipping_hopeless_actions_changes_no_bit(options, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    twins = [0, 1, 2, 1, 0]
    tables = random_tables(rng, 80, 3)[twins], rng.integers(-2, 3, (80, 3))[:, twins]
    model = MDP(*tables, 0.95, terminal=[7] * (seed % 2))
    plain = solve_mdp(model, **options)
    monkeypatch.setattr(tuning, "ELIMINATION_TABLE_ENTRIES", 0)
    assert bellman.Bellman(process.Process.of(model))._eliminates
    skipping = solve_mdp(model, **options)
    np.testing.assert_equal((skipping.values, skipping.policy), (plain.values, plain.policy))

import os
import signal

import gymnasium as gym
import numba
import numpy as np
import pytest
from scipy.sparse import eye_array, kron

import beliefgym
from beliefgym.agents import solve_mdp, solve_pomdp
from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP, RockSample
from beliefgym.models.solvers.mdp.evaluation import evaluate_policy

BUDGETS = (0, 1, 2, 5, 20)
ROUND_OFF = 1e-9


def world(name):
    return make_env(name).unwrapped.model


def random_pomdp(seed, discount):
    """Sparse or dense, with or without terminal states and a first observation."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(2, 8), rng.integers(1, 4), rng.integers(1, 4)

    def rows(*shape):
        weights = rng.random(shape) ** 3
        kept = rng.random(shape) < rng.choice([0.0, 0.3, 1.0])
        weights *= kept | (weights == weights.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    terminal = [states - 1] if seed % 2 else []
    start = np.append(rows(states - len(terminal)), np.zeros(len(terminal)))
    return POMDP(
        rows(actions, states, states),
        rows(actions, states, observations),
        rng.normal(rng.choice([-3, 0, 3]), 2, (states, actions)),
        discount,
        start,
        rows(states, observations) if seed % 3 else None,
        terminal,
    )


def dense_tables(model):
    """(A, O, S, S') chances of going on with each observation, and (O, S) at the start."""
    moves = np.array([table.toarray() for table in model.transitions]) * ~model.terminal
    sensors = np.array([table.toarray() for table in model.observations])
    first = model.first_observation
    starts = model.start[None] if first is None else first.toarray().T * model.start
    return np.einsum("ast,ato->aost", moves, sensors), starts


def exhaustive(model, horizon):
    """The optimum, by trying every action after every history."""
    steps, beliefs = dense_tables(model)

    def values(beliefs, to_go):
        worth = beliefs @ model.rewards
        if to_go > 1:
            following = np.einsum("bs,aost->baot", beliefs, steps)
            later = values(following.reshape(-1, model.n_states), to_go - 1)
            worth = worth + model.discount * later.reshape(following.shape[:3]).sum(axis=2)
        return worth.max(axis=1)

    return values(beliefs, horizon).sum()


def earned_by_graph(model, graph):
    """The value of a policy graph, by one linear solve over (node, state)."""
    (steps, starts), count = dense_tables(model), model.n_states
    chain = np.zeros((len(graph.actions), count, len(graph.actions), count))
    for node, (action, edges) in enumerate(zip(graph.actions, graph.edges, strict=True)):
        for observation, successor in edges.items():
            chain[node, :, successor] += model.discount * steps[action, observation]
    size = len(graph.actions) * count
    rewards = model.rewards[:, graph.actions].T.ravel()
    values = np.linalg.solve(np.eye(size) - chain.reshape(size, size), rewards).reshape(-1, count)
    return sum(starts[seen % len(starts)] @ values[node] for seen, node in graph.first.items())


def earned_by_policy(model, policy, horizon):
    """The value of acting on the vectors, summed over every history."""
    (steps, beliefs), total = dense_tables(model), 0.0
    for step in range(horizon):
        beliefs = beliefs[beliefs.sum(axis=1) > 0]
        actions = policy.actions_for(beliefs / beliefs.sum(axis=1, keepdims=True), step)
        total += model.discount**step * np.sum(beliefs * model.rewards[:, actions].T)
        beliefs = np.einsum("bs,bost->bot", beliefs, steps[actions]).reshape(-1, model.n_states)
    return total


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


def test_what_is_known_for_sure_is_left_out_of_the_vectors():
    model = RockSample(3, 3)
    solution = solve_pomdp(model, 1e-2, iterations=1000)
    assert solution.converged
    assert np.diff(solution.policy.gains.indptr).max() <= 2**3
    assert earned_by_graph(model.tabulate(), solution.graph) == pytest.approx(
        solution.lower, abs=1e-2
    )


def test_an_observation_that_shows_part_of_the_state_splits_it():
    rng, rooms = np.random.default_rng(0), 4
    sensor = np.kron(np.eye(rooms), [[0.7, 0.3], [0.4, 0.6], [0.1, 0.9]])
    moves = rng.dirichlet(np.ones(3 * rooms), (2, 3 * rooms))
    model = POMDP(moves, sensor, rng.normal(size=(3 * rooms, 2)), 0.9)
    solution = solve_pomdp(model, 1e-6, iterations=500, horizon=4)
    assert solution.lower == pytest.approx(exhaustive(model, 4), abs=1e-6)
    assert np.median(np.diff(solution.policy.gains.indptr)) == 3


def test_costs_are_minimised(tmp_path):
    (tmp_path / "costs.pomdp").write_text(
        "discount: 0.5\nvalues: cost\nstates: 1\nactions: dear cheap\nobservations: 1\n"
        "T: * identity\nO: * uniform\nR: dear : * : * : * 3\nR: cheap : * : * : * 1\n"
    )
    solution = solve_pomdp(POMDP.read(tmp_path / "costs.pomdp"))
    assert (solution.lower, solution.upper) == pytest.approx((-2, -2), abs=1e-6)
    assert solution.policy.actions_for([1.0]) == 1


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


def test_an_mdp_gets_its_own_value():
    model = MDP.from_env(gym.make("Taxi-v4"))
    solution = solve_pomdp(model, 1e-6, iterations=100)
    assert solution.lower == pytest.approx(model.start @ solve_mdp(model).values, abs=1e-5)


def test_a_model_with_nothing_to_win_and_discount_0_are_solved():
    idle = solve_pomdp(POMDP([np.eye(2)] * 2, np.eye(2), np.zeros((2, 2))))
    assert (idle.lower, idle.upper) == pytest.approx((0, 0), abs=1e-9)
    assert idle.policy.actions_for([0.5, 0.5]) == 0
    assert solve_pomdp(world("Tiger"), discount=0).lower == pytest.approx(-1)


def test_tigers_graph_listens_until_one_side_leads_by_two():
    graph = solve_pomdp(world("Tiger")).graph
    assert sorted(graph.actions) == [0, 0, 0, 1, 2]
    (start,) = graph.first.values()
    assert graph.edges[graph.edges[start][0]][1] == start
    assert graph.actions[graph.edges[graph.edges[start][0]][0]] == 2


@pytest.mark.parametrize(
    ("name", "options"),
    [("SlipperyGridFog", {}), ("TemperatureTracker", {"horizon": 10, "megabytes": 2})],
)
def test_a_budget_in_iterations_repeats_exactly_on_any_number_of_threads(
    name, options, monkeypatch
):
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found = solve_pomdp(world(name), 0, iterations=200, **options)
        assert found.stopped_by == "iterations"
        results.append(([each[1:] for each in found.history], found.policy.gains.data.tobytes()))
    assert results[0] == results[1]


def tiger_with(column, place=3):
    """Tiger with one more action, which tells nothing and has these rewards."""
    tiger = world("Tiger")
    moves, sensors = list(tiger.transitions), list(tiger.observations)
    moves.insert(place, moves[1])
    sensors.insert(place, sensors[1])
    return POMDP(moves, sensors, np.insert(tiger.rewards, place, column, axis=1))


@pytest.mark.parametrize("place", [0, 3])
@pytest.mark.parametrize("cost", [1e4, 1e7, 1e10, 1e15, 1e20, 1e300])
def test_a_prohibitive_action_changes_nothing(cost, place):
    model = tiger_with(-cost, place)
    solution = solve_pomdp(model, iterations=300)
    assert solution.converged
    assert 19.3703 < solution.lower <= solution.upper <= solution.lower + 1e-3 < 19.3724
    assert earned_by_graph(model, solution.graph) == pytest.approx(19.371, abs=1e-3)
    usual = np.delete(np.arange(4), place)
    assert solution.policy.actions_for([[0.5, 0.5], [0, 1], [1, 0]]).tolist() == usual.tolist()
    lower, upper = solve_pomdp(model, iterations=300, horizon=4).history[-1][2:]
    assert (lower, upper) == pytest.approx([exhaustive(world("Tiger"), 4)] * 2, abs=1e-3)


@pytest.mark.parametrize("cost", [1e10, 1e15, 1e20])
def test_an_action_that_is_prohibitive_in_one_state_leaves_the_policy_whole(cost):
    model = tiger_with([-cost, -5])
    solution = solve_pomdp(model, iterations=100)
    assert 19.37 < solution.lower <= 19.3714 <= solution.upper + 1e-4
    assert solution.converged == (solution.gap <= 1e-3)
    assert solution.policy.actions_for([[0.5, 0.5], [0, 1], [1, 0]]).tolist() == [0, 1, 2]
    assert solution.policy.action_values([0.5, 0.5]).max() == pytest.approx(19.371, abs=2e-3)


@pytest.mark.parametrize(("offset", "converges"), [(1e6, True), (1e9, True), (1e12, False)])
def test_a_huge_offset_converges_only_within_the_precision(offset, converges):
    tiger = world("Tiger")
    solution = solve_pomdp(tiger.replace(rewards=tiger.rewards + offset), iterations=500)
    assert solution.stopped_by == ("precision" if converges else "round-off")
    assert solution.gap <= 1e-3 or not converges
    assert earned_by_graph(tiger, solution.graph) == pytest.approx(19.371, abs=1e-3)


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


@pytest.mark.parametrize("mark", [-np.inf, -1e20])
@pytest.mark.parametrize("seed", range(9))
def test_unavailable_actions_are_never_taken(seed, mark):
    rng = np.random.default_rng(seed)
    discount, horizon = [(0.9, None), (1.0, None), (1.0, 4)][seed % 3]
    rewards = rng.normal(size=(5, 3))
    rewards[np.arange(5), rng.integers(3, size=5)] = mark
    model = MDP(rng.dirichlet(np.ones(5), (3, 5)), rewards, discount, terminal=[4])
    best = solve_mdp(model, horizon=horizon)
    solution = solve_pomdp(model, 1e-5, iterations=100, horizon=horizon)
    assert solution.converged
    assert solution.lower == pytest.approx(model.start @ best.values, abs=2e-5)
    assert solution.policy.actions_for(np.eye(5)[:4]).tolist() == best.policy[:4].tolist()
    if mark == -np.inf:
        hasty = solve_pomdp(model, iterations=0, horizon=horizon).policy.actions_for(np.eye(5))
        assert model.available_actions[np.arange(5), hasty].all()


@pytest.mark.parametrize("scale", [1e-12, 1e-5])
def test_small_rewards_are_solved_as_well_as_ordinary_ones(scale):
    tiger = world("Tiger")
    model = POMDP(tiger.transitions, tiger.observations, tiger.rewards * scale)
    solution = solve_pomdp(model)
    assert 19.27 < solution.lower / scale <= 19.3721
    assert 19.3711 <= solution.upper / scale < 19.48


def test_a_belief_spread_over_thousands_of_states_is_not_overlooked():
    # Tiger, beside a part of the state that never matters and is never seen.
    tiger, copies = world("Tiger"), 1000
    moves = [kron(eye_array(copies), table, format="csr") for table in tiger.transitions]
    sensors = np.tile([table.toarray() for table in tiger.observations], (1, copies, 1))
    model = POMDP(moves, sensors, np.tile(tiger.rewards, (copies, 1)))
    assert 19 < solve_pomdp(model, iterations=300).lower < 19.3721


def test_a_budget_is_not_used_up_by_the_mere_number_of_states():
    count = 5000
    moves = [eye_array(count, format="csr")[np.roll(np.arange(count), step)] for step in (-1, 1)]
    sensor = np.random.default_rng(1).dirichlet([5] * 4, count)
    model = POMDP(moves, sensor, np.random.default_rng(0).random((count, 2)))
    solution = solve_pomdp(model, iterations=200)
    assert solution.upper < solution.history[0].upper - 0.4


def test_over_a_long_horizon_the_bounds_are_those_of_no_horizon():
    solution = solve_pomdp(world("Tiger"))
    assert solution.over(10**9) == (solution.lower, solution.upper)


def test_with_all_work_on_the_policy_the_upper_bound_stays_and_holds():
    solution = solve_pomdp(make_env("Tiger").unwrapped.model, iterations=100, policy_share=1)
    assert solution.lower == pytest.approx(19.3716, abs=0.005)
    assert solution.upper == solution.history[0].upper > 19.3721


def test_ctrl_c_and_the_time_limit_return_what_there_is():
    def press(bounds):
        if bounds.iterations >= 5:
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        pressed = solve_pomdp(world("SlipperyGridFog"), progress=press)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    timed = solve_pomdp(world("SlipperyGridFog"), time_limit=0.01)
    assert (pressed.stopped_by, timed.stopped_by) == ("Ctrl-C", "time limit")
    assert all(each.lower <= 0.69 and each.upper >= 0.68 for each in (pressed, timed))
    with pytest.raises(KeyboardInterrupt):
        pressed.uninterrupted()


def test_the_search_goes_on_within_its_memory():
    solution = solve_pomdp(world("TemperatureTracker"), iterations=600, megabytes=1)
    assert 18 < solution.lower <= 18.095
    assert solution.upper >= 18.085


def test_the_agent_plans_for_the_time_limit_where_there_is_no_discount():
    env = make_env("Tiger", max_episode_steps=3)
    agent = beliefgym.make_agent("point-based", env, discount=1.0)
    model = world("Tiger").replace(discount=1.0)
    assert earned_by_policy(model, agent.planner.policy, 3) == pytest.approx(exhaustive(model, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": -1}, "precision"),
        ({"precision": float("nan")}, "precision"),
        ({"time_limit": "soon"}, "time limit"),
        ({"iterations": 1.5}, "iterations"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**9}, "over the limit"),
        ({"discount": 2}, "discount"),
        ({"policy_share": 1.5}, "policy_share"),
        ({"megabytes": 0}, "megabytes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solve_pomdp(world("Tiger"), **options)

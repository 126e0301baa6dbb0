import numpy as np
import pytest

from beliefgym.agents import solve_mdp, solve_pomdp
from beliefgym.models import MDP, POMDP

from .brute_force import earned_by_graph, exhaustive, world


def test_costs_are_minimised(tmp_path):
    (tmp_path / "costs.pomdp").write_text(
        "discount: 0.5\nvalues: cost\nstates: 1\nactions: dear cheap\nobservations: 1\n"
        "T: * identity\nO: * uniform\nR: dear : * : * : * 3\nR: cheap : * : * : * 1\n"
    )
    solution = solve_pomdp(POMDP.read(tmp_path / "costs.pomdp"))
    assert (solution.lower, solution.upper) == pytest.approx((-2, -2), abs=1e-6)
    assert solution.policy.actions_for([1.0]) == 1


def test_a_model_with_nothing_to_win_and_discount_0_are_solved():
    idle = solve_pomdp(POMDP([np.eye(2)] * 2, np.eye(2), np.zeros((2, 2))))
    assert (idle.lower, idle.upper) == pytest.approx((0, 0), abs=1e-9)
    assert idle.policy.actions_for([0.5, 0.5]) == 0
    assert solve_pomdp(world("Tiger"), discount=0).lower == pytest.approx(-1)


@pytest.mark.parametrize("horizon", [None, 3])
def test_the_policy_of_a_model_with_nothing_to_win_has_a_vector_to_export(horizon, tmp_path):
    idle = POMDP([np.eye(2)] * 2, np.eye(2), np.zeros((2, 2)), first_observation=np.eye(2))
    policy = solve_pomdp(idle, horizon=horizon).policy
    assert policy.vectors()[0] == pytest.approx(np.zeros((1, 2)), abs=1e-6)
    policy.write_alpha(tmp_path / "idle.alpha")
    numbers = np.array((tmp_path / "idle.alpha").read_text().split(), float)
    assert np.abs(numbers).max() < 1e-6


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

import ast
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest

from beliefgym.envs.inspection import make_env
from beliefgym.models import (
    MDP,
    POMDP,
    RockSample,
    solve_mdp,
    solve_pomdp,
    verify_certificate,
    write_certificate,
)
from beliefgym.models.certificates.contents import digest, model_checksums
from beliefgym.models.errors import UnsuitableError
from beliefgym.models.io.archives import read_archive, write_archive
from beliefgym.models.solvers.pomdp.belief_mdp import N_BRANCHES, N_NODES

from .brute_force import exhaustive, random_pomdp, world

SETTINGS = [{}, {"horizon": 6}, {"discount": 1.0}, {"discount": 1.0, "horizon": 4}, {"discount": 0}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "certificate.npz"


def certified(model, path, iterations=10, **settings):
    if isinstance(model, POMDP):
        solution = solve_pomdp(model, iterations=iterations, **settings)
    else:
        solution = solve_mdp(model, **settings)
    write_certificate(model, solution, path)
    return solution


def forged(path, content, **changes):
    """Write the certificate with changes, and a digest to match, so only the proof can object."""
    content = content | changes
    write_archive(path, "certificate", content | {"digest": digest(content)})
    return path


@pytest.mark.parametrize("seed", range(40))
def test_the_solvers_bounds_are_proven_at_any_stop(seed, path):
    model = random_pomdp(seed, 0.95)
    settings = SETTINGS[seed // 2 % 5]
    if settings == {"discount": 1.0}:
        # Every step costs, and may end the episode.
        leave = np.eye(model.n_states)[-1]
        moves = [0.8 * table.toarray() + 0.2 * leave for table in model.transitions]
        model = POMDP(moves, model.observations, model.rewards - 1, terminal=leave > 0)
    solution = certified(model, path, (0, 1, 3, 20)[seed // 10], **settings)
    proven = verify_certificate(model, path)
    assert proven.upper == solution.upper
    assert proven.lower == pytest.approx(solution.lower, abs=0.02 * solution.gap + 1e-6)
    assert proven.round_off < (1e-4 if settings == {"discount": 1.0} else 1e-8)


@pytest.mark.parametrize("settings", SETTINGS[:3])
@pytest.mark.parametrize("name", ["SlipperyGrid", "FrozenLake-v1", "CliffWalking-v1"])
def test_an_mdps_value_is_proven(name, settings, path):
    model = MDP.from_env(gym.make(name)) if "-" in name else world(name)
    value = model.start @ certified(model, path, **settings).values
    assert verify_certificate(model, path)[:2] == pytest.approx((value, value), abs=1.1e-6)


@pytest.mark.parametrize("settings", SETTINGS[:3])
@pytest.mark.parametrize("name", ["SlipperyGridFog", "RockSample"])
def test_worlds_with_endings_and_blocks_are_proven(name, settings, path):
    model = RockSample(4, 3) if name == "RockSample" else world(name)
    solution = solve_pomdp(model, iterations=60, **settings)
    claimed = write_certificate(model, solution, path)
    assert verify_certificate(model, path)[:2] == claimed
    assert claimed == pytest.approx((solution.lower, solution.upper), abs=1e-4)


def test_the_bound_from_exact_sensors_is_proven(path):
    model = RockSample(5, 7).tabulate()
    solution = certified(model, path, 500)
    assert verify_certificate(model, path)[:2] == (solution.lower, solution.upper)


@pytest.mark.parametrize("seed", [1009, 1031, 1111, 1359])
def test_the_first_bounds_are_proven_where_the_mdp_is_solved_roughly(seed, path):
    model = random_pomdp(seed, 0.99)
    solution = certified(model, path, 0)
    assert verify_certificate(model, path)[:2] == (solution.lower, solution.upper)


def test_weights_that_support_no_value_are_left_out(path):
    model = world("SlipperyGridFog")
    solution = solve_pomdp(model, iterations=20)
    mdp = solution._belief_bound.args[0]
    # The edge's value still comes from the corners, and this term is far worse.
    edges = mdp.edges[: mdp.used[N_BRANCHES] * mdp.actions]
    unsolved = np.flatnonzero(edges["count"] == 0)[-1]
    mdp.terms[-1] = 1e12, mdp.used[N_NODES] - 1
    edges["first"][unsolved], edges["count"][unsolved] = len(mdp.terms) - 1, 1
    write_certificate(model, solution, path)
    assert verify_certificate(model, path).round_off < 1e-9


def test_unavailable_and_dominated_actions_are_allowed_for(path):
    moves = [np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]]
    limited = MDP(moves, [[1, 5, -np.inf], [1, -1e20, 0]], discount=0.9)
    certified(limited, path)
    assert verify_certificate(limited, path).round_off < 1e-9
    tiger = world("Tiger")
    costly = POMDP(
        [*tiger.transitions, tiger.transitions[0]],
        [*tiger.observations, tiger.observations[0]],
        np.column_stack([tiger.rewards, [-1e20] * 2]),
    )
    certified(costly, path)
    assert verify_certificate(costly, path)[:2] == pytest.approx((19.371, 19.372), abs=1e-3)


@pytest.mark.parametrize("name", ["Tiger", "SlipperyGrid"])
def test_a_solution_pickles_small_and_can_still_be_certified(name, path):
    model = world(name)
    solution = certified(model, path)
    pickled = pickle.dumps(solution)
    assert len(pickled) < 1_000_000
    claimed = write_certificate(model, pickle.loads(pickled), path)
    assert verify_certificate(model, path)[:2] == claimed


def test_what_cannot_be_certified_is_said(path):
    tiger, grid = world("Tiger"), world("SlipperyGrid")
    with pytest.raises(UnsuitableError, match="solve_pomdp"):
        write_certificate(tiger, solve_mdp(tiger), path)
    with pytest.raises(UnsuitableError, match="solve_mdp"):
        write_certificate(grid, solve_pomdp(grid, iterations=1), path)
    with pytest.raises(UnsuitableError, match="another model"):
        write_certificate(
            tiger.replace(rewards=-tiger.rewards), solve_pomdp(tiger, iterations=0), path
        )
    with pytest.raises(UnsuitableError, match="round-off"):
        certified(tiger.replace(rewards=np.where(tiger.rewards < -1, -1e20, 1)), path, 1)
    assert not path.exists()


@pytest.mark.parametrize("seed", range(8))
def test_no_forgery_proves_a_false_bound(seed, path):
    """Claim a little more than is true, and change the rest of the proof to suit."""
    model, rng = random_pomdp(seed, 0.9), np.random.default_rng(seed)
    optimum = exhaustive(model, 4)
    certified(model, path, 50, horizon=4, precision=1e-9)
    content = read_archive(path, "certificate")
    for claim, sign, names in (
        ("lower", 1, ["vectors"]),
        ("upper", -1, ["node_values", "state_values", "floor", "weights"]),
    ):
        for _ in range(8):
            moved = {n: content[n] + sign * rng.choice([0, 1e-3, 0.1, -0.1]) for n in names}
            with pytest.raises(ValueError, match="refused"):
                verify_certificate(
                    model, forged(path, content, **moved, **{claim: optimum + sign * 1e-5})
                )


def set_first(value):
    def change(array):
        array = np.array(array, np.result_type(np.asarray(array), np.asarray(value)))
        array.flat[0] = value
        return array

    return change


@pytest.fixture(scope="module")
def tiger_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiger") / "certificate.npz"
    certified(world("Tiger"), path)
    return read_archive(path, "certificate")


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("lower", lambda x: x + 1e-6, "lower bound is above its backup"),
        ("upper", lambda x: x - 1e-2, "upper bound is below its backup"),
        ("upper", lambda x: np.nan, "finite"),
        ("upper", lambda x: "19", "no numbers"),
        ("discount", lambda x: 0.96, "backup"),
        ("discount", lambda x: 2, "discount"),
        ("horizon", lambda x: 10**9, "shape"),
        ("actions", lambda x: x[:2], "whole numbers|leaves out"),
        ("state_values", lambda x: x - 1, "state's upper bound"),
        ("floor", lambda x: x + 1, "floor is too high"),
        ("floor", lambda x: x * 1e12, "too large"),
        ("vectors", lambda x: x + 1e-3, "above its backup"),
        ("vectors", set_first(np.inf), "finite"),
        ("vectors_columns", lambda x: x * 0, "ascending"),
        ("vectors_counts", set_first(-1), "whole numbers"),
        ("successors", lambda x: x * 0, "skips a step"),
        ("successors", set_first(10**6), "whole numbers"),
        ("controller_actions", lambda x: (x + 1) % 3, "above its backup"),
        ("controller_actions", set_first(3), "whole numbers"),
        ("node_values", lambda x: x - 0.1, "below its backup"),
        ("node_values", lambda x: x[1:], "shape"),
        ("beliefs", lambda x: x / 2, "add up to 1"),
        ("weights", set_first(-0.1), "negative"),
        ("weights", set_first(np.nan), "finite"),
        ("weights", lambda x: x * 1.5, "below its backup"),
        ("weights_columns", set_first(0.5), "whole numbers"),
        ("sources", set_first(-1), "whole numbers"),
    ],
)
def test_a_tampered_certificate_is_refused_with_the_reason(
    name, change, reason, tiger_content, path
):
    forged(path, tiger_content, **{name: change(tiger_content[name])})
    with pytest.raises(ValueError, match=reason):
        verify_certificate(world("Tiger"), path)


def test_a_missing_or_odd_entry_and_a_harmless_edit_are_refused_too(tiger_content, path):
    tiger = world("Tiger")
    for name in tiger_content:
        rest = {key: value for key, value in tiger_content.items() if key != name}
        for odd in ({}, {name: None}, {name: [[1], [1, 2]]}, {name: {"a": 1}}):
            write_archive(path, "certificate", rest | odd)
            with pytest.raises(ValueError, match="refused"):
                verify_certificate(tiger, path)
    write_archive(path, "certificate", tiger_content | {"upper": 20.0})
    with pytest.raises(ValueError, match="altered"):
        verify_certificate(tiger, path)


def test_values_that_rest_on_borrowed_weight_are_refused(path):
    """Weights of 2 make any very low value at least its own backup, unless it is above a floor."""
    model = POMDP(np.ones((1, 2, 2)) / 2, np.ones((2, 1)), [[0], [1]], 0.9)
    certified(model, path)
    one, half = np.ones(1, int), np.full(2, 0.5)
    forgery = forged(
        path,
        read_archive(path, "certificate"),
        upper=-50.0,
        beliefs=half,
        beliefs_columns=np.arange(2),
        beliefs_counts=2 * one,
        belief_stages=0 * one,
        node_beliefs=0 * one,
        node_actions=0 * one,
        node_values=-50.0 * one,
        sources=np.arange(2),
        observations=np.array([1, 0]),
        weights=np.array([1.0, 2.0]),
        weights_columns=np.zeros(2, int),
        weights_counts=np.ones(2, int),
    )
    with pytest.raises(ValueError, match="below its floor"):
        verify_certificate(model, forgery)


def test_at_discount_1_a_policy_that_idles_cannot_claim_the_prize(path):
    model = MDP([np.eye(2), [[0, 1], [0, 1]]], [[0, 1], [0, 0]], 1.0, terminal=[1])
    certified(model, path)
    content = read_archive(path, "certificate")
    with pytest.raises(ValueError, match="earn where it cannot"):
        verify_certificate(model, forged(path, content, policy=content["policy"] * 0))


@pytest.mark.parametrize(
    ("name", "options"), [("Tiger", {"accuracy": 0.9}), ("NoisyRobot", {}), ("SlipperyGrid", {})]
)
def test_another_model_is_refused_even_with_forged_checksums(name, options, tiger_content, path):
    model = make_env(name, **options).unwrapped.model
    with pytest.raises(ValueError, match="another model"):
        verify_certificate(model, forged(path, tiger_content))
    with pytest.raises(ValueError, match=r"shape|whole numbers|backup"):
        verify_certificate(model, forged(path, tiger_content, checksums=model_checksums(model)))


def test_the_file_is_versioned_and_a_damaged_one_is_refused(tiger_content, path):
    with np.load(forged(path, tiger_content), allow_pickle=False) as archive:
        assert json.loads(archive["header"].tobytes())["version"] == 1
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="damaged"):
        verify_certificate(world("Tiger"), path)


@pytest.mark.parametrize("name", ["verify", "tables", "contents"])
def test_the_checker_imports_nothing_from_the_solvers(name, project_root):
    tree = ast.parse((project_root / f"models/certificates/{name}.py").read_text(encoding="utf-8"))
    modules = [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert modules
    assert not [module for module in modules if "solvers" in module or "writer" in module]

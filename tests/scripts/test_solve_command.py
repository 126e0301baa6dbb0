import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium.wrappers import TransformReward
from PIL import Image

import beliefgym
from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP, GaussianPOMDP, reference_values, verify_certificate
from beliefgym.scripts.solve_command import solve
from beliefgym.scripts.verify_command import verify


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def bounds_in(text):
    return [float(re.search(rf"{name} +(\S+)", text)[1]) for name in ("lower", "upper")]


def test_a_pomdp_gives_bounds_an_agent_vectors_and_pictures(capsys):
    solve("Tiger")
    lower, upper = bounds_in(capsys.readouterr().out)
    assert 19.370 < lower <= upper < 19.373
    folder = Path("Tiger-solved")
    assert beliefgym.load_agent(folder / "agent.npz").predict(2)[0] == 0
    assert np.array(folder.joinpath("policy.alpha").read_text().split(), float).size % 3 == 0
    for name in ("bounds.png", "policy_graph.png"):
        with Image.open(folder / name) as picture:
            assert np.asarray(picture).std() > 10


def test_a_file_is_solved_over_a_horizon_whatever_its_names(capsys):
    names = {"action_names": [r"$\left$", "右"], "observation_names": ["$_$", "b"]}
    POMDP([np.eye(2)] * 2, np.eye(2), np.eye(2), 1.0, **names).save("own.npz")
    solve("own.npz", horizon=3)
    assert bounds_in(capsys.readouterr().out) == pytest.approx([2.5, 2.5], abs=1e-3)
    assert Path("own-solved/policy_graph.png").exists()


@pytest.mark.parametrize(
    ("world", "options"),
    [("Tiger", {}), ("Tiger", {"horizon": 5}), ("SlipperyGrid", {"discount": 1.0})],
)
def test_verify_proves_the_bounds_that_solve_printed(world, options, capsys):
    solve(world, out=Path("solved"), **options)
    printed = bounds_in(capsys.readouterr().out)
    verify(world, Path("solved/certificate.npz"))
    said = capsys.readouterr().out
    assert bounds_in(said) == printed
    assert ("over 5 steps" in said) == ("horizon" in options)
    assert ("100,000 steps" in said) == ("discount" in options)
    with pytest.raises(ValueError, match="another model"):
        verify(f"{world}:discount=0.9", Path("solved/certificate.npz"))


def test_bounds_for_binned_readings_are_not_given_out_as_the_models_own(capsys):
    model = GaussianPOMDP(MDP([np.eye(2)] * 2, np.eye(2), 0.5), [[-1], [1]], np.ones((2, 1, 1)))
    model.save("real.npz")
    certificate = Path("real-solved/certificate.npz")
    solve("real.npz", iterations=1)
    verify("real.npz", certificate)
    assert capsys.readouterr().out.count("for the binned model") == 2
    with pytest.raises(ValueError, match="tabulate"):
        verify_certificate(model, certificate)
    with pytest.raises(ValueError, match="got a GaussianPOMDP"):
        reference_values(model, 0.5, None)


def test_a_large_policy_is_not_drawn(capsys):
    solve("SlipperyGridFog:discount=0.98", iterations=50, out=Path("fog"))
    assert "Stopped by iterations" in capsys.readouterr().out
    written = {path.name for path in Path("fog").iterdir()}
    assert written == {"agent.npz", "bounds.png", "certificate.npz", "policy.alpha"}


def test_an_mdp_gives_its_values_and_policy(capsys):
    solve("SlipperyGrid")
    assert re.search(r"0\.73609\d +west", capsys.readouterr().out)
    with Path("SlipperyGrid-solved/values.csv").open() as file:
        assert float(next(csv.DictReader(file))["value"]) == pytest.approx(0.884143, abs=2e-6)
    agent = beliefgym.load_agent("SlipperyGrid-solved/agent.npz")
    assert beliefgym.evaluate(agent, make_env("SlipperyGrid")).discounted_returns.mean() > 0.78


def test_a_toy_text_env_is_solved_within_its_time_limit(capsys):
    solve("FrozenLake-v1", horizon=100)
    assert "at the start: 0.5222" in capsys.readouterr().out


def test_an_unavailable_action_is_left_out(capsys):
    moves = [np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]]
    MDP(moves, [[1, 5, -np.inf], [1, 0.2, 0]], 0.9).save("own.npz")
    solve("own.npz")
    assert re.search(r"42\.37288\d +1\n.*38\.13559\d +2", capsys.readouterr().out)
    assert beliefgym.load_agent("own-solved/agent.npz").predict(1)[0] == 2


def test_it_says_that_wrappers_are_no_part_of_the_model(capsys, monkeypatch):
    doubled = TransformReward(make_env("SlipperyGrid"), lambda reward: 2 * reward)
    monkeypatch.setattr("beliefgym.agents.comparison.building.resolve_env", lambda _: doubled)
    solve("SlipperyGrid")
    assert "wrappers are left out" in capsys.readouterr().out


@pytest.mark.parametrize("out", ["agent.npz", "."])
def test_the_model_is_not_written_over_and_nothing_is_solved_first(out, capsys):
    model = MDP([np.eye(2)], [[1], [0]])
    model.save("agent.npz")
    with pytest.raises(OSError, match=r"agent\.npz"):
        solve("agent.npz", out=Path(out))
    assert MDP.load("agent.npz") == model
    assert not capsys.readouterr().out


def test_names_stay_distinct_where_the_output_cannot_encode_them(monkeypatch):
    MDP([np.eye(2)] * 2, np.eye(2), state_names=["≤30", "≥30"], action_names=["左", "右"]).save(
        "own.npz"
    )
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", output)
    solve("own.npz")
    printed = output.buffer.getvalue().decode("cp1252")
    assert re.search(r"\\u226430 .*\\u5de6\s+\\u226530 .*\\u53f3", printed)
    assert "≥30" in Path("own-solved/values.csv").read_text("utf-8")


def test_names_stay_text_and_earlier_results_stay_put():
    MDP([np.eye(2)], [[1], [0]], state_names=["=1+1", "b"]).save("own.npz")
    for _ in range(2):
        solve("own.npz")
    assert "'=1+1" in Path("own-solved-2/values.csv").read_text()
    with pytest.raises(FileExistsError, match="exists already"):
        solve("own.npz", out=Path("own-solved"))


@pytest.mark.parametrize(
    ("world", "options", "message"),
    [
        ("CartPole-v1", {}, "no model"),
        ("Tiger", {"discount": 1.0}, "episodic"),
        ("Tiger", {"time_limit": -1.0}, "time limit"),
        ("SlipperyGrid", {"iterations": 5}, "are for POMDPs"),
        ("RockSample:size=15,rocks=15", {}, "too large"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(world, options, message):
    with pytest.raises(ValueError, match=message):
        solve(world, **options)
    assert not list(Path().iterdir())

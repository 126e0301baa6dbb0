"""The folder in which a study keeps its runs: resuming, refusing changes, and saved agents."""

import json

import numpy as np
import pandas as pd
import pytest

import beliefgym
from beliefgym.agents.comparison import jobs
from beliefgym.agents.comparison.building import resolve_env
from beliefgym.agents.comparison.compare import compare, run_study
from beliefgym.agents.comparison.folder import StudyFolder
from beliefgym.agents.comparison.study import Study

from .quick_studies import QUICK, WORLD, Rightward


@pytest.mark.parametrize(
    ("library", "expected", "kind"),
    [("beliefgym", pytest.raises, ValueError), ("numpy", pytest.warns, RuntimeWarning)],
)
def test_other_versions_runs_are_not_reused_silently(
    tmp_path, monkeypatch, library, expected, kind
):
    with monkeypatch.context() as earlier:
        earlier.setitem(jobs.library_versions(), library, "0.0.1")
        compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    with expected(kind, match=f"{library} 0.0.1"):
        compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK | {"seeds": 3})


def test_a_table_that_cannot_be_replaced_is_named_and_the_scores_are_returned(tmp_path):
    compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    (tmp_path / "table.csv").unlink()
    (tmp_path / "table.csv").mkdir()
    with pytest.warns(RuntimeWarning, match=r"table\.csv was not updated"):
        table = compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK | {"seeds": 3})
    assert table.seeds[0] == len(pd.read_csv(tmp_path / "runs.csv")) == 3


def test_a_second_study_in_a_folder_is_refused_until_the_first_ends(tmp_path):
    settings = {"horizon": 2, "out": tmp_path, **QUICK}

    def intrude(done, total, news):
        with pytest.raises(BlockingIOError, match="Another study is running"):
            compare("CartPole-v1", {"mine": Rightward()}, **settings)

    first = Study.of("CartPole-v1", {"mine": "random"}, horizon=2, seeds=2, episodes=40)
    run_study(first, tmp_path, workers=0, progress=intrude)
    assert compare("CartPole-v1", "random", **settings).seeds[0] == 2


def test_a_study_does_not_train_over_a_saved_agent_that_it_was_given(tmp_path):
    saved = tmp_path / "agents/CartPole-v1/mine/seed-0.npz"
    compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    beliefgym.make_agent("random", "CartPole-v1").save(saved)
    with pytest.raises(ValueError, match="would write over it"):
        compare("CartPole-v1", {"old": saved, "mine": Rightward}, horizon=2, out=tmp_path, **QUICK)


@pytest.mark.parametrize(
    ("world", "agent", "message"),
    [
        ("Tigger", "qmdp", "Tigger"),
        ("Tiger:acuracy=1", "qmdp", "acuracy"),
        ("Tiger", "qmpd", "Did you mean 'qmdp'"),
        ("Tiger", "qmdp:particle=5", "Did you mean 'particles'"),
        ("Tiger", "no_such_module:make", "Cannot import"),
        ("Tiger", "qmdp:episodes=0", "episodes must be"),
        ("Tiger", "qmdp:episodes=10_000_000_000", "over the limit"),
        ("missing.pomdp", "qmdp", "missing.pomdp"),
        ("Tiger", "missing.zip", "no saved agent"),
        ("Tiger", __file__, "not a saved agent"),
        ("Tiger", "qmdp:particles", "qmdp:particles=VALUE"),
        ("Tiger", "mine.py:make", "as in mine:make"),
        ("Tiger", "textwrap:indent:prefx=1", "Did you mean 'prefix'"),
        ("Tiger", "beliefgym:make_agent:seed=1", "gets its seed from each run"),
        ("FrozenLake-v1:map_name=9x9", "random", "KeyError: '9x9'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, world, agent, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        compare(world, agent, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_later_calls_add_agents_and_seeds_without_redoing_runs(tmp_path):
    compare(WORLD, "qmdp", out=tmp_path, **QUICK)
    written = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/**/*.npz")}
    compare(WORLD, "random", out=tmp_path, **QUICK)
    more = QUICK | {"seeds": 3}
    table = compare(WORLD, "qmdp", out=tmp_path, steps=7, **more)
    assert len(written) == 3
    assert written == {file: file.stat().st_mtime_ns for file in written}
    assert table.discounted[0] == compare(WORLD, "qmdp", **more).discounted[0]
    kept = pd.read_csv(tmp_path / "table.csv")
    assert dict(zip(kept.agent, kept.seeds, strict=True)) == {"qmdp": 3, "random": 2}
    index = json.loads((tmp_path / "study.json").read_text())
    assert (index["version"], index["versions"][0]["numpy"]) == (1, np.__version__)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": 41}, "episodes 40, not 41"),
        ({"steps": 8}, "checkpoints"),
        ({"worlds": {WORLD: f"{WORLD}:step_factor=2"}}, "step_factor None, not 2"),
        ({"discount": 0.5}, "discount 0.95, not 0.5"),
        ({"horizon": 5, "agents": "random"}, "horizon 100, not 5"),
        ({"agents": {"mine": "qmdp"}}, "name Rightward, not qmdp"),
        ({"worlds": {WORLD: "NoisyRobot:accuracy=0.5"}}, "options"),
    ],
)
def test_changed_settings_are_refused_and_nothing_is_lost(tmp_path, change, message):
    study = {"worlds": WORLD, "agents": {"mine": Rightward}, "steps": 4, "out": tmp_path, **QUICK}
    compare(**study)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with pytest.raises(ValueError, match=message):
        compare(**study | change)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


def test_a_changed_model_file_is_a_changed_setting(tmp_path):
    file, model = tmp_path / "world.pomdp", resolve_env("Tiger").unwrapped.model
    model.write(file)
    compare(file, "random", horizon=2, out=tmp_path / "out", **QUICK)
    file.write_text(file.read_text().replace("-100", "-90"))
    with pytest.raises(ValueError, match="other code or files"):
        compare(file, "random", horizon=2, out=tmp_path / "out", **QUICK)


def test_a_folder_of_other_files_or_a_newer_version_is_left_alone(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(ValueError, match="other files"):
        compare(WORLD, "qmdp", out=tmp_path)
    with pytest.raises(NotADirectoryError, match="needs a folder"):
        compare(WORLD, "qmdp", out=tmp_path / "table.csv")
    (tmp_path / "study.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="Upgrade"):
        compare(WORLD, "qmdp", out=tmp_path)


def test_trained_agents_are_kept_and_score_the_same_when_loaded(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    agents = {"ours": "a2c", "theirs": "stable_baselines3:A2C:policy=MlpPolicy,device=cpu"}
    settings = QUICK | {"seeds": 1, "horizon": 10}
    trained = compare(WORLD, agents, steps=200, checkpoints=2, out=tmp_path, **settings)
    files = [StudyFolder(tmp_path).trained_agent(WORLD, label) for label in agents]
    loaded = compare([WORLD, "CartPole-v1"], [*files, sb3.A2C.load(files[1])], **settings)
    assert [file.name for file in files] == ["seed-0.npz", "seed-0.zip"]
    assert list(loaded.discounted[:3]) == list(trained.discounted[[0, 1, 1]])
    assert list(loaded.steps[:2]) == list(trained.steps)
    assert list(loaded.status[3:]) == ["skipped"] * 3

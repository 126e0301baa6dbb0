"""No command writes over an input, and each checks its outputs before it works."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from beliefgym.models import POMDP
from beliefgym.scripts.cli import COMMANDS, build_app
from beliefgym.scripts.output import check_folder, check_outputs, results_folder


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("true.pomdp").write_text("precious")
    return tmp_path


@pytest.mark.parametrize(
    "alias", ["true.pomdp", "sub/../true.pomdp", "new/../true.pomdp", "soft", "hard", "here/soft"]
)
def test_an_input_is_recognised_by_any_path(alias, folder):
    Path("sub").mkdir()
    Path("soft").symlink_to("true.pomdp")
    Path("hard").hardlink_to("true.pomdp")
    Path("here").symlink_to(folder)
    with pytest.raises(ValueError, match="an input of this command"):
        check_outputs([None, Path(alias)], [None, folder / "true.pomdp"])


@pytest.mark.parametrize(
    "spec",
    ["true.pomdp", "true.pomdp:horizon=5", "qmdp:model=true.pomdp", "a:n=1,model='./true.pomdp'"],
)
def test_the_files_in_a_spec_are_inputs(spec):
    with pytest.raises(ValueError, match=r"Cannot write true\.pomdp"):
        check_outputs([Path("true.pomdp")], specs=[None, "Tiger", spec])


def test_the_module_of_a_factory_is_an_input():
    Path("mine.py").touch()
    with pytest.raises(ValueError, match="an input"):
        check_outputs([Path("mine.py")], specs=["mine:make:depth=2"])


@pytest.mark.parametrize("second", ["a.npz", "./x/../a.npz", "A.NPZ", "a.npz/plot.png"])
def test_two_results_need_two_files(second):
    with pytest.raises(ValueError, match="a file of its own"):
        check_outputs([Path("a.npz"), Path(second)])


def test_what_is_in_the_way_is_named():
    Path("taken.bif").mkdir()
    with pytest.raises(OSError, match=r"taken\.bif: it is a folder"):
        check_outputs([Path("taken.bif")])
    with pytest.raises(OSError, match=r"true\.pomdp is a file"):
        check_outputs([Path("true.pomdp/deep/net.bif")])
    with pytest.raises(OSError, match=r"true\.pomdp is a file"):
        check_folder(Path("true.pomdp/results"))
    os.mkfifo("pipe.bif")
    with pytest.raises(OSError, match="a device or a pipe"):
        check_outputs([Path("pipe.bif")])


def test_a_place_that_cannot_be_written_is_refused(monkeypatch):
    def refuse(**_):  # Permissions would not stop root, who often runs the tests.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    with pytest.raises(PermissionError, match=r"Cannot write new.net\.bif.*Permission denied"):
        check_outputs([Path("new/net.bif")])
    with pytest.raises(PermissionError, match="Cannot write solved"):
        results_folder(None, "solved", ["agent.npz"])


def test_good_outputs_pass_and_nothing_is_created(folder):
    Path("old.bif").write_text("an earlier result")
    outputs = [Path("old.bif"), Path("new/deep/net.png")]
    check_outputs(outputs, [Path("true.pomdp"), Path("absent.csv")], ["Tiger:name=" + "x" * 5000])
    assert results_folder(Path("new"), "solved", ["agent.npz"]) == Path("new")
    assert sorted(path.name for path in folder.iterdir()) == ["old.bif", "true.pomdp"]
    assert Path("old.bif").read_text() == "an earlier result"


# For each command that writes: lines that would destroy an input, or that cannot write a result.
BAD_OUTPUTS = {
    "learn": [
        "log.csv --env true.pomdp --out true.pomdp",
        "log.csv --agent log.csv",
        "log.csv --structure net.bif --out net.bif",
        "log.csv --plot log.csv/net.png",
    ],
    "solve": ["agent.npz --out .", "true.pomdp --out true.pomdp", "true.pomdp --out log.csv/new"],
    "unmix": ["sources.csv --out .", "sources.csv --out sources.csv/new"],
    "compare": ["true.pomdp --out true.pomdp", "true.pomdp --out log.csv/new"],
    "play": ["Tiger --agent agent.gif --record agent.gif", "Tiger --record log.csv/new.gif"],
}
# What each of those commands calls to do its work.
WORK = [
    "beliefgym.scripts.learn_command.learn_log",
    "beliefgym.scripts.learn_command.learn_network",
    "beliefgym.models.solvers.pomdp.solve.solve_pomdp",
    "beliefgym.models.ica.estimator.ICA.fit_transform",
    "beliefgym.agents.comparison.compare.run_study",
    "beliefgym.agents.evaluation.record.record_episode",
]


def test_every_command_that_writes_is_tried():
    assert set(COMMANDS) - set(BAD_OUTPUTS) == {"list", "explain", "query", "verify"}


@pytest.mark.parametrize(
    "line", [f"{command} {rest}" for command, lines in BAD_OUTPUTS.items() for rest in lines]
)
def test_a_command_refuses_a_bad_output_before_it_works(line, folder, monkeypatch):
    model = POMDP([np.eye(2)], np.eye(2), [[0], [1]])
    model.write("true.pomdp")
    model.save("agent.npz")
    np.savetxt("sources.csv", np.random.default_rng(0).laplace(size=(100, 2)), delimiter=",")
    for name in ("log.csv", "net.bif", "agent.gif"):
        Path(name).write_text("precious")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for name in WORK:
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("The work began."))
    with pytest.raises((ValueError, OSError), match=r"Cannot write|exists already|is a file"):
        CliRunner().invoke(build_app(), line.split(), catch_exceptions=False)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_file_that_a_users_module_left_open_is_flushed_at_exit(tmp_path):
    # The function puts the module's globals in a cycle, which only a collection frees.
    (tmp_path / "mine.py").write_text("log = open('log', 'w')\ndef note(): log.write('kept')\n")
    code = "import mine; mine.note(); from beliefgym.scripts.cli import main; main()"
    subprocess.run(
        [sys.executable, "-c", code, "list"], cwd=tmp_path, check=True, capture_output=True
    )
    assert (tmp_path / "log").read_text() == "kept"

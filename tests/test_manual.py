"""Runs the code in the README, the docs and examples/, and checks the API reference."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import beliefgym

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PACKAGES = [beliefgym, beliefgym.agents, beliefgym.envs, beliefgym.models]
# These train or search for long, in ways that quicker tests cover.
SLOW = {
    "docs/continuous-learning.md",
    "docs/ica.md",
    "docs/logs.md",
    "docs/online-planning.md",
    "docs/real-readings.md",
    "examples/edge_filters.py",
    "examples/learn_from_a_log.py",
}


def case(path):
    name = path.relative_to(ROOT).as_posix()
    return pytest.param(path, id=name, marks=[pytest.mark.slow] if name in SLOW else [])


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(script, *arguments, monkeypatch, folder):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", [case(page) for page in PAGES if code_blocks(page)])
def test_a_pages_code_runs(page, tmp_path, monkeypatch, capsys):
    """A `print(...)  # prints text` line must print that text."""
    if page == ROOT / "docs/logs.md":  # It starts from the log that examples/pump.py writes.
        crew_log = runpy.run_path(str(ROOT / "examples" / "pump.py"))["crew_log"]
        crew_log(pumps=20).to_csv(tmp_path / "pump.csv", index=False)
    script = tmp_path / "page.py"
    script.write_text("\n".join(code_blocks(page)), encoding="utf-8")
    run(script, monkeypatch=monkeypatch, folder=tmp_path)
    printed = capsys.readouterr().out
    for promised in re.findall(r"^print\(.*\) +# prints (.*)$", script.read_text("utf-8"), re.M):
        assert promised in printed


@pytest.mark.parametrize("example", [case(example) for example in EXAMPLES])
def test_an_example_runs_and_reports(example, tmp_path, monkeypatch, capsys):
    quick = ["--quick"] if "--quick" in example.read_text(encoding="utf-8") else []
    run(example, *quick, monkeypatch=monkeypatch, folder=tmp_path)
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_the_api_reference_lists_every_public_name(package):
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.rst"))
    listed = re.findall(r"^\.\. auto\w+:: [\w.]+\.(\w+)$", reference, re.M)
    assert set(package.__all__) - {"agents", "envs", "models"} <= set(listed)

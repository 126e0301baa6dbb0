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


def code_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run(script, *arguments, monkeypatch, folder):
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", list(filter(code_blocks, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path, monkeypatch, capsys):
    """A `print(...)  # prints text` line must print that text."""
    if page.name == "logs.md":  # It starts from the log that examples/pump.py writes.
        crew_log = runpy.run_path(str(ROOT / "examples" / "pump.py"))["crew_log"]
        crew_log(pumps=20).to_csv(tmp_path / "pump.csv", index=False)
    script = tmp_path / "page.py"
    script.write_text("\n".join(code_blocks(page)), encoding="utf-8")
    run(script, monkeypatch=monkeypatch, folder=tmp_path)
    printed = capsys.readouterr().out
    for promised in re.findall(r"^print\(.*\) +# prints (.*)$", script.read_text("utf-8"), re.M):
        assert promised in printed


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs_and_reports(example, tmp_path, monkeypatch, capsys):
    quick = ["--quick"] if "--quick" in example.read_text(encoding="utf-8") else []
    run(example, *quick, monkeypatch=monkeypatch, folder=tmp_path)
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_the_api_reference_lists_every_public_name(package):
    reference = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.rst"))
    listed = re.findall(r"^\.\. auto\w+:: [\w.]+\.(\w+)$", reference, re.M)
    assert set(package.__all__) - {"agents", "envs", "models"} <= set(listed)

"""What importing the package costs, and what a wheel and an sdist hold."""

import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile

import pytest

import beliefgym

LAYERS = ("models", "envs", "agents", "scripts")


@pytest.mark.parametrize(
    "program", ["import beliefgym", "from beliefgym.scripts.cli import *; build_app()"]
)
def test_starting_loads_nothing_heavy(program):
    report = "; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program + report], text=True).split()
    assert not {"torch", "pygame", "pandas", "matplotlib", "numba", "scipy"} & set(loaded)


def test_the_command_gives_its_version(project_root):
    project = tomllib.loads((project_root / "pyproject.toml").read_text(encoding="utf-8"))
    printed = subprocess.check_output([sys.executable, "-m", "beliefgym", "--version"], text=True)
    assert printed.split() == ["beliefgym", project["project"]["version"]]


def test_every_public_name_resolves():
    for package in (beliefgym, beliefgym.models, beliefgym.envs, beliefgym.agents):
        assert all(getattr(package, name) is not None for name in package.__all__)


def test_the_wheel_holds_every_source_file_and_nothing_else(project_root, tmp_path):
    source = tmp_path / "source"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "runs")
    shutil.copytree(project_root, source, ignore=litter)
    expected = {
        f"beliefgym/{path.relative_to(source).as_posix()}"
        for pattern in ("__*.py*", "py.typed", *(f"{layer}/**/*.*" for layer in LAYERS))
        for path in source.glob(pattern)
    }
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        top_level = {name.split("/")[1] for name in sdist.getnames() if "/" in name}
    assert "constraints.txt" in top_level
    assert "tests" not in top_level

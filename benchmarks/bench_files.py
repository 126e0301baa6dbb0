"""Reading and writing .pomdp files, beside APPL SARSOP's loader where `pomdpsol` is on PATH."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import DATA, Row, best_time, once

from beliefgym.envs.inspection import make_env
from beliefgym.models import MDP, POMDP


def sarsop_loading_time(path):
    """The time that `pomdpsol` reports for reading the file. It is stopped before it solves."""
    if not shutil.which("pomdpsol"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        command = ["pomdpsol", path.resolve()]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as solver:
            times = (re.search(r"loading time : ([\d.]+)s", line) for line in solver.stdout)
            seconds = float(next(filter(None, times))[1])
            solver.kill()
    return seconds or None  # It prints two decimals.


def public_files():
    for name in ("tiger.95", "hallway2", "tagavoid", "mit"):
        path = DATA / "pomdp" / f"{name}.pomdp"
        ours = best_time(lambda path=path: POMDP.read(path))
        theirs = sarsop_loading_time(path) if path.stat().st_size > 100_000 else None
        yield Row(f"read {name}.pomdp", ours, "file", "APPL SARSOP", theirs)


def growing_grids():
    """Ten times the states should take about ten times as long."""
    with tempfile.TemporaryDirectory() as folder:
        text, archive = Path(folder, "grid.pomdp"), Path(folder, "grid.npz")
        for side in (30, 95, 300):
            layout = ["." * (side - 1) + "+", *["." * side] * (side - 2), "S" + "." * (side - 1)]
            model = make_env("SlipperyGrid", layout=layout).unwrapped.model
            states = f"{model.n_states:,} states"
            writing, _ = once(lambda model=model: model.write(text))
            reading, copy = once(lambda: POMDP.read(text))
            assert (copy.transition_table != model.transition_table).nnz == 0
            size = f"{text.stat().st_size / 1e6:.1f} MB"
            yield Row(f"write .pomdp, {states}", writing, "file", note=size)
            yield Row(f"read .pomdp, {states}", reading, "file", note=size)
        yield Row(f"save an archive, {states}", once(lambda: model.save(archive))[0], "file")
        yield Row(f"load an archive, {states}", once(lambda: MDP.load(archive))[0], "file")


def wildcards():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wild.pomdp")
        path.write_text(
            "discount: 0.9\nstates: 1000000\nactions: 2\nobservations: 2\n"
            "T: * uniform\nT: * identity\nO: * uniform\nR: * : * : * : * 1\n"
        )
        yield Row(
            "read .pomdp, a million states by wildcards", once(lambda: POMDP.read(path))[0], "file"
        )


BENCHMARKS = [public_files, growing_grids, wildcards]

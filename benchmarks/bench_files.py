"""Model files and certificates, beside APPL SARSOP's loader where `pomdpsol` is on PATH."""

import re
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from bench_mdp import maze
from harness import DATA, Row, best_time, once
from pomdpx_files import entry_by_entry, ring_of_machines

from beliefgym.envs.inspection import make_env
from beliefgym.models import (
    MDP,
    POMDP,
    solve_mdp,
    solve_pomdp,
    verify_certificate,
    write_certificate,
)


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


def pomdpx():
    documents = {
        "tagavoid, entry by entry": entry_by_entry(POMDP.read(DATA / "pomdp" / "tagavoid.pomdp")),
        "a ring of 5 machines": ring_of_machines(5),
        "a ring of 8 machines": ring_of_machines(8),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.pomdpx")
        for name, document in documents.items():
            path.write_text(document)
            ours, theirs = best_time(partial(POMDP.read, path)), sarsop_loading_time(path)
            yield Row(f"read POMDPX, {name}", ours, "file", "APPL SARSOP", theirs)


def certificates():
    hallway = POMDP.read(DATA / "pomdp" / "hallway2.pomdp")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "certificate.npz")
        for name, model, solve in (
            ("Tiger", make_env("Tiger").unwrapped.model, solve_pomdp),
            ("hallway2", hallway, partial(solve_pomdp, iterations=1000)),
            ("a 300 x 300 maze", maze(300).unwrapped.model, solve_mdp),
        ):
            solve(model)
            solving, solution = once(partial(solve, model))
            writing = best_time(partial(write_certificate, model, solution, path), 1)
            verifying = best_time(partial(verify_certificate, model, path), 1)
            note = f"solving takes {solving * 1000:,.0f} ms, and writing {writing * 1000:,.0f} ms"
            yield Row(f"verify a certificate for {name}", verifying, "file", note=note)


def growing_grids():
    with tempfile.TemporaryDirectory() as folder:
        text, archive = Path(folder, "grid.pomdp"), Path(folder, "grid.npz")
        for side in (30, 300):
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


BENCHMARKS = [public_files, pomdpx, growing_grids, wildcards, certificates]

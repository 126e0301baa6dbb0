"""Time beliefgym beside its peers, and print Markdown tables.

    python benchmarks/run.py              # everything
    python benchmarks/run.py envs ica     # bench_envs.py and bench_ica.py
    python benchmarks/run.py envs.single  # one function

Each `bench_*.py` lists generator functions of `harness.Row` in `BENCHMARKS`. A benchmark whose peer
or data file is missing is skipped with the reason.
"""

import importlib
import os
import sys
from pathlib import Path

# Equal thread counts: these must be set before NumPy, Numba or a peer is imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def cells(row):
    peer = ratio = target = ""
    if row.theirs is not None:
        speedup = row.theirs / row.ours
        peer = f"{row.peer}: {duration(row.theirs)}"
        ratio = f"{speedup:,.1f}x" if speedup >= 0.095 else f"{speedup:.1g}x"
        if row.target is not None:
            target = f"{row.target:g}x, {'met' if speedup >= row.target else '**missed**'}"
    article = "an" if row.per[0] in "aeiou" else "a"
    return row.job, f"{duration(row.ours)} {article} {row.per}", peer, ratio, target, row.note


def main(selections):
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    for selection in selections or [file.stem.removeprefix("bench_") for file in files]:
        subject, _, only = selection.partition(".")
        print(f"\n### {subject}\n\n| job | beliefgym | peer | ratio | target | note |")
        print("| --- " * 6 + "|")
        for benchmark in importlib.import_module(f"bench_{subject}").BENCHMARKS:
            if only and benchmark.__name__ != only:
                continue
            try:
                for row in benchmark():
                    print("| " + " | ".join(cells(row)) + " |", flush=True)
            except (ModuleNotFoundError, FileNotFoundError) as missing:
                print(f"| {benchmark.__name__} | | | | | skipped: {missing} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

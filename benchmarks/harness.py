"""What every benchmark shares: the timer, the row that it reports, and the public test files."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("BELIEFGYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Row:
    """One job, timed for us and, where there is one, for a peer. Times are seconds per `per`."""

    job: str
    ours: float
    per: str = "call"
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    note: str = ""


def best_time(call, repeats=3, at_least=0.1):
    """Seconds per call, warm: the best of `repeats` rounds, each `at_least` seconds long."""
    call()
    best = float("inf")
    for _ in range(repeats):
        calls, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < at_least or not calls:
            call()
            calls += 1
        best = min(best, elapsed / calls)
    return best


def once(call):
    """Seconds for one call, and its result. For jobs too long to repeat; warm them up first."""
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result

"""`solve_pomdp`: two searches that close in on the optimum from both sides.

The package's docstring describes the method. This file checks the options, and runs rounds of the
lower bound (lower_bound.py) and the upper bound (upper_bound.py) until there is a reason to stop.
Where it applies, a second upper bound (relaxed_bound.py) gets rounds of its own in between. Each
bound guides the other by what it knew when the round began, so they can run side by side. They
count their work and do not read the clock, so a budget in iterations gives the same result every
time, on any number of threads.
"""

import math
import operator
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from numbers import Real

import numpy as np

from ...discrete import DiscreteModel
from ...numerics.checks import require_count
from ...numerics.threads import in_threads
from ...tabular.pomdp import POMDP
from ...tabular.validation import checked_discount
from ..mdp.process import EPSILON, reward_scale
from .belief_bound import BeliefBound
from .controller import Controller
from .dominated_actions import reduce_actions
from .heuristics import (
    MIN_THREADED_ROUND_WORK,
    STALLED_ROUNDS,
    WORK_PER_ITERATION,
    affordable_work,
    round_budgets,
)
from .lower_bound import LowerBound
from .problem import Problem, effective_horizon, prepare_problem
from .relaxed_bound import RelaxedBound
from .solution import Bounds, POMDPSolution
from .upper_bound import UpperBound

# The time limit where the caller gives no budget.
DEFAULT_SOLVER_SECONDS = 60.0


def solve_pomdp(
    model: DiscreteModel,
    precision: float | None = None,
    time_limit: float | None = None,
    *,
    iterations: int | None = None,
    horizon: int | None = None,
    discount: float | None = None,
    policy_share: float = 0.3,
    megabytes: int = 1024,
    progress: Callable[[Bounds], object] | None = None,
) -> POMDPSolution:
    """Find a policy, and bounds on the optimal value at the start that hold whenever it stops.

    Ctrl-C stops the search, and returns what it has.

    Args:
        model: a model with tables: a POMDP, an MDP, or one that can be tabulated.
        precision: stop when the bounds are this close. By default 0.001, times the size of the
            rewards if that is under 1.
        time_limit: seconds, not counting compilation; 60 unless `iterations` is given.
        iterations: a budget that gives the same result on every run. An iteration is a fixed
            amount of work, about a millisecond's worth.
        horizon: the number of steps; by default, no limit.
        discount: by default, the model's. At 1 with no horizon, the problem must be episodic.
        policy_share: the share of the work that goes to the policy, not the upper bound. At 1
            the upper bound keeps its first value, and its kernels are never compiled.
        megabytes: the most that the search may add to the memory that the model takes.
        progress: called with the bounds after each round of the search.

    Returns:
        The bounds, the policy that earns the lower one, and why the search stopped.
    """
    if not isinstance(model, DiscreteModel):
        raise ValueError(f"solve_pomdp needs a model with tables; got a {type(model).__name__}.")
    for name, value in (("precision", precision), ("time limit", time_limit)):
        if not (value is None or (isinstance(value, Real) and value >= 0)):
            raise ValueError(f"The {name} must be a number, 0 or more; got {value!r}.")
    if time_limit is None:
        time_limit = DEFAULT_SOLVER_SECONDS if iterations is None else math.inf
    work_limit = (
        math.inf
        if iterations is None
        else require_count("iterations", iterations, 0) * WORK_PER_ITERATION
    )
    if not (isinstance(policy_share, Real) and 0 < policy_share <= 1):
        raise ValueError(f"policy_share must be above 0, and at most 1; got {policy_share!r}.")
    n_bytes = require_count("megabytes", megabytes, most=32_768) * 2**20
    tables = model.tabulate()
    discount = checked_discount(tables.discount if discount is None else discount)
    reduced = reduce_actions(tables, effective_horizon(discount, horizon))
    precision = default_precision(reduced.model) if precision is None else precision
    if time_limit < math.inf:
        _compile()
    started = time.perf_counter()
    problem = prepare_problem(reduced.model, discount, horizon)
    search = _BoundSearch(problem, policy_share, n_bytes, started)
    reason, history = search.run(precision, time_limit, work_limit, progress or (lambda _: None))
    last = history[-1]
    return POMDPSolution(
        last.lower, last.upper, reason, history, problem, search.best, search.exporter, reduced
    )


def default_precision(model: POMDP) -> float:
    """Choose a gap that is small beside the rewards, however small they are.

    Args:
        model: the POMDP.

    Returns:
        0.001, times the size of the rewards if that is under 1.
    """
    return 1e-3 * min(reward_scale(model.rewards), 1.0)


@cache
def _compile() -> None:
    """Solve a toy, so that no time limit is spent on compiling."""
    moves = [np.eye(2), np.full((2, 2), 0.5), np.full((2, 2), 0.5)]
    toy = POMDP(moves, [[0.8, 0.2], [0.2, 0.8]], [[0, 1, -5], [0, -5, 1]])
    solve_pomdp(toy, iterations=5).uninterrupted()


class _BoundSearch:
    """The two bounds, and the loop that improves them in rounds.

    Args:
        problem: the prepared problem.
        policy_share: the share of the work that goes to the lower bound.
        n_bytes: the memory for both. The lower bound gets a third, and a relaxed bound a quarter.
        started: when the clock started, by `time.perf_counter`.
    """

    def __init__(self, problem: Problem, policy_share: float, n_bytes: int, started: float) -> None:
        self._problem = problem
        self._policy_share = policy_share
        self._started = started
        self._lower = LowerBound(problem, n_bytes // 3)
        relaxed_bytes = n_bytes // 4
        self._relaxed = (
            RelaxedBound.where_useful(problem, relaxed_bytes) if policy_share < 1 else None
        )
        self._upper = UpperBound(
            problem, n_bytes * 2 // 3 - (relaxed_bytes if self._relaxed else 0)
        )
        self._overrun = 1.0

    @property
    def best(self) -> Controller:
        return self._lower.best

    @property
    def exporter(self) -> Callable[[], BeliefBound]:
        if self._relaxed and self._relaxed.value < self._upper.value:
            return self._relaxed.export
        return self._upper.exporter()

    @property
    def _upper_work(self) -> float:
        return self._upper.work + (self._relaxed.work if self._relaxed else 0.0)

    @property
    def _work(self) -> float:
        return self._lower.work + self._upper_work

    def run(
        self,
        precision: float,
        time_limit: float,
        work_limit: float,
        progress: Callable[[Bounds], object],
    ) -> tuple[str, list[Bounds]]:
        """Search until there is a reason to stop.

        Args:
            precision: the gap at which to stop.
            time_limit: the seconds after which to stop.
            work_limit: the work after which to stop.
            progress: called with the bounds after each round.

        Returns:
            The reason, and the bounds after each round.
        """
        history = []
        round_off = self._problem.round_off
        with _deferred_interrupt() as interrupted:
            while True:
                history.append(now := self._bounds())
                progress(now)
                done = self._work
                gap = now.upper - now.lower
                # Bounds that have met may still be wrong by the round-off of each step.
                noise = EPSILON * abs(now.upper) * self._problem.tolerance_horizon
                reasons = {
                    "Ctrl-C": interrupted.is_set(),
                    "precision": max(gap, noise) <= precision,
                    "round-off": gap <= noise or (gap <= round_off and _stalled(history)),
                    "iterations": done >= work_limit,
                    "time limit": now.seconds >= time_limit,
                }
                if any(reasons.values()):
                    break
                relaxed = self._relaxed
                # The two upper bounds share their work equally, until the relaxed one is done.
                if (
                    relaxed
                    and relaxed.work < self._upper.work
                    and relaxed.can_improve(now.upper, gap)
                ):
                    relaxed.improve(gap)
                else:
                    self._run_round(affordable_work(done, work_limit, now.seconds, time_limit), gap)
        # The first reason that holds, in the order above.
        return max(reasons, key=reasons.__getitem__), history

    def _run_round(self, affordable: float, gap: float) -> None:
        """Improve both bounds once, side by side if the round is long enough."""
        lower, upper = self._lower, self._upper
        done = self._work
        lower_budget, upper_budget = round_budgets(
            lower.work, self._upper_work, self._policy_share, affordable, self._overrun
        )
        if not upper_budget:
            lower.improve(lower_budget, gap, upper.suggest_beliefs())
            return
        threads = 2 if lower_budget + upper_budget >= MIN_THREADED_ROUND_WORK else 1
        upper.solve_lps(upper_budget, gap, lower.alphas.sets.copy(), threads)
        jobs = (
            partial(upper.expand_and_solve, upper_budget),
            partial(lower.improve, lower_budget, gap, upper.suggest_beliefs()),
        )
        list(in_threads(operator.call, jobs, threads))
        self._overrun = (self._work - done) / (lower_budget + upper_budget)

    def _bounds(self) -> Bounds:
        iterations = int(self._work / WORK_PER_ITERATION)
        lower = self._lower.value
        upper = min(self._upper.value, self._relaxed.value if self._relaxed else math.inf)
        # Round-off may cross bounds that have met.
        upper = max(upper, lower)
        return Bounds(time.perf_counter() - self._started, iterations, lower, upper)


def _stalled(history: list[Bounds]) -> bool:
    """Tell whether the last `STALLED_ROUNDS` rounds have failed to halve the gap."""
    gaps = [bounds.upper - bounds.lower for bounds in history[-STALLED_ROUNDS - 1 :]]
    return len(gaps) > STALLED_ROUNDS and gaps[-1] > gaps[0] / 2


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Turn Ctrl-C into a flag, so that it never lands in the middle of a round."""
    pressed = threading.Event()
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if ours:
        signal.signal(signal.SIGINT, lambda *_: pressed.set())
    try:
        yield pressed
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)

"""Reference values for a score: a random policy's, a memoryless one's, and the optimum's.

All are the same quantity as the score: the expected discounted return over the same horizon.
Budgets are counted in work, not seconds, so they come out alike on every run, and are cached on
disk by the model's content and the package's source.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock

from .. import display
from ..discrete import DiscreteModel
from ..errors import UnsuitableError
from ..gaussian.linear import LinearGaussian
from ..io.archives import read_archive, write_archive
from ..numerics.arrays import Array
from ..numerics.checks import require_count
from ..numerics.kernel_cache import source_digest
from ..numerics.threads import in_threads
from ..simulator import require_model
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP
from ..tabular.validation import checked_discount
from .lqg import lqg_values, require_linear_control
from .mdp.bellman import Bellman
from .mdp.evaluation import evaluate_policy
from .mdp.planning import solve_for_planning
from .mdp.process import Process, reward_unit
from .memoryless import best_memoryless
from .pomdp.policy import POMDPPolicy
from .pomdp.solve import default_precision, solve_pomdp

_NEGLIGIBLE_DISCOUNTING = 1e-16
"""A horizon counts as none if the rewards after it are discounted by this much."""
_EXACT_GAP = 1e-6
"""Bounds this close count as exact, for rewards of an ordinary size."""

_NEGLIGIBLE_CLIPPING = 1e-6
"""The LQG optimum counts as exact if the bounds on actions cost under this share of it."""

# The budgets are round numbers, chosen so that the largest model within them takes a few seconds.
_SOLVER_ITERATIONS = 2000
"""The budget of each call of `solve_pomdp`."""
_MAX_SEARCHED_ENTRIES = 2e6
"""`solve_pomdp` is called only for a transition table of up to this many entries."""
_MAX_UNROLLED_PAIRS = 1e6
"""It is given the horizon only up to this many states times actions times steps."""
_MAX_SWEPT_ENTRIES = 2e9
"""Backward induction is done only up to this many table entries times steps."""
_LEAST_ENTRIES_PER_SWEEP = 5000
"""In that count, a step is at least this many entries, for its overhead in Python."""
_LEAST_ENTRIES_PER_STATE = 8
"""And each state is at least this many."""


@dataclass(frozen=True)
class Reference:
    """Expected discounted returns; None where one is out of reach.

    Attributes:
        random: of choosing uniformly among the available actions.
        memoryless: of the best observation-to-action table found.
        lower: of some policy, so the optimum is no less.
        upper: the optimum is no more.
        bound: where `upper` comes from. From tightest to loosest: "exact", "point-based",
            "no time limit" (that optimum, with the tail allowed for), "state visible",
            "optimistic" (the model's own bound), "none". A linear Gaussian model has "exact", or
            "actions unbounded" if the optimal controller would pass the bounds on its actions.
        constant: of the best policy that repeats one action, among those available in every state.
    """

    random: float | None
    memoryless: float | None
    lower: float | None
    upper: float | None
    bound: str
    constant: float | None = None

    def _repr_html_(self) -> str:
        returns = {
            "random actions": self.random,
            "the best constant action": self.constant,
            "the best memoryless policy found": self.memoryless,
            "the optimum, at least": self.lower,
            "the optimum, at most": self.upper,
            "source of that bound": self.bound,
        }
        return display.summary("Reference: expected discounted returns", display.facts(returns))


def reference_values(
    model: DiscreteModel | LinearGaussian, discount: float, horizon: int | None
) -> Reference:
    """Compute what a random policy, a memoryless policy and the optimal one earn in a model.

    It takes up to a few seconds, and the result is cached on disk.

    Args:
        model: any model with numbered states and observations, or a `LinearGaussian`.
        discount: the discount of the return.
        horizon: the number of steps that count, or None for no limit.

    Returns:
        The expected discounted returns from the start. The optimum is given by two bounds.
    """
    return Reference(**_cached("reference", model, discount, horizon))


def reference_policy(
    model: DiscreteModel, discount: float, horizon: int | None
) -> POMDPPolicy | None:
    """Return the best policy that the solver found for `reference_values`, from the same cache.

    Args:
        model: any model with numbered states and observations.
        discount: the discount of the return.
        horizon: the number of steps that count, or None for no limit.

    Returns:
        The policy, or None for an MDP and for a model that is too large to search. With a horizon,
        each step has its own vectors, for the return of the steps that are left. If those would
        take too much room, or the rewards after the horizon are negligible, the vectors are those
        of the problem with no horizon.
    """
    content = _cached("policy", model, discount, horizon)
    return POMDPPolicy.from_content(content) if content else None


def _cached(
    kind: str, model: DiscreteModel | LinearGaussian, discount: float, horizon: int | None
) -> dict[str, Any]:
    """Read the "reference" or the "policy" from the cache, or compute and store both."""
    if not isinstance(model, DiscreteModel | LinearGaussian):
        require_model(model)
        raise UnsuitableError(
            "Reference values need numbered states and observations, or a LinearGaussian; got a "
            f"{type(model).__name__}."
        )
    discount = checked_discount(discount)
    horizon = None if horizon is None else require_count("The horizon", horizon)
    if horizon is not None and discount**horizon < _NEGLIGIBLE_DISCOUNTING:
        horizon = None
    key = repr((model.fingerprint, discount, horizon, source_digest()))
    name = hashlib.sha256(key.encode()).hexdigest()
    paths = {each: cache_folder() / f"{each}-{name}.npz" for each in ("policy", "reference")}
    with contextlib.ExitStack() as held:
        # The lock keeps several workers from solving the same model at once. A cache that cannot
        # be locked, read or written costs time, and nothing else.
        with contextlib.suppress(OSError):
            held.enter_context(FileLock(cache_folder() / f"{name}.lock"))
        with contextlib.suppress(OSError, ValueError, TypeError):
            return read_archive(paths[kind], kind)
        if isinstance(model, LinearGaussian):
            reference, policy = _by_lqg(model, discount, horizon), None
        else:
            reference, policy = _computed(model, discount, horizon)
        contents = {
            "policy": {} if policy is None else policy.to_content(),
            "reference": asdict(reference),
        }
        with contextlib.suppress(OSError):
            for each, path in paths.items():
                write_archive(path, each, contents[each])
        return contents[kind]


def cache_folder() -> Path:
    """Return the folder of cached reference values."""
    return Path(os.environ.get("BELIEFGYM_CACHE") or platformdirs.user_cache_dir("beliefgym"))


def _by_lqg(model: LinearGaussian, discount: float, horizon: int | None) -> Reference:
    values = None
    with contextlib.suppress(UnsuitableError):
        values = lqg_values(require_linear_control(model), discount, horizon)
    if values is None:
        return Reference(None, None, None, None, "none")
    is_exact = values.optimum - values.clipped <= _NEGLIGIBLE_CLIPPING * abs(values.optimum)
    bound = "exact" if is_exact else "actions unbounded"
    return Reference(values.random, None, values.clipped, values.optimum, bound)


def _computed(
    model: DiscreteModel, discount: float, horizon: int | None
) -> tuple[Reference, POMDPPolicy | None]:
    # A model with a bound of its own is not tabulated merely to find that it is too large.
    own_bound = model.optimistic_value
    tables = None
    if own_bound is None or model.n_states * model.n_actions <= _MAX_SEARCHED_ENTRIES:
        with contextlib.suppress(ValueError):
            tables = model.tabulate()
    if tables is None:
        upper = None if own_bound is None else own_bound(discount)
        return Reference(None, None, None, upper, "none" if upper is None else "optimistic"), None
    entries = max(
        tables.transition_table.nnz,
        _LEAST_ENTRIES_PER_STATE * tables.n_states,
        _LEAST_ENTRIES_PER_SWEEP,
    )
    if horizon is not None and horizon * entries > _MAX_SWEPT_ENTRIES:
        return _without_time_limit(tables, discount, horizon), None
    jobs: list[Callable[..., Any]] = [_optimum, _simple_policies]
    results = in_threads(lambda job: job(tables, discount, horizon), jobs)
    (lower, upper, bound, policy), (random, memoryless, constant) = results
    lower = max(lower, random, memoryless, -np.inf if constant is None else constant)
    bound = "exact" if upper - lower <= _EXACT_GAP * reward_unit(tables.rewards) else bound
    return Reference(random, memoryless, lower, max(upper, lower), bound, constant), policy


def _simple_policies(
    model: TabularModel, discount: float, horizon: int | None
) -> tuple[float, float, float | None]:
    """The values of the random policy, the best memoryless one found, and the best constant one."""
    possible = model.start > 0

    def value(policy: Array) -> float:
        values = evaluate_policy(model, policy, horizon=horizon, discount=discount)
        return float(model.start[possible] @ values[possible])

    available = model.available_actions
    random = value(available / available.sum(axis=1, keepdims=True))
    actions = np.flatnonzero(available.all(axis=0))
    constants = (value(np.full(model.n_states, action)) for action in actions)
    # At discount 1, an action that never ends the episode may have no value.
    constant = max(filter(np.isfinite, constants), default=None)
    return random, best_memoryless(model, discount, horizon).value, constant


def _optimum(
    model: TabularModel, discount: float, horizon: int | None
) -> tuple[float, float, str, POMDPPolicy | None]:
    """Two bounds on the optimum, where the upper one comes from, and the solver's best policy."""
    lower, upper = _state_visible(model, discount, horizon)
    if not isinstance(model, POMDP):
        return lower, upper, "exact", None
    lower = -np.inf
    bound = "state visible"
    best = None
    if model.transition_table.nnz <= _MAX_SEARCHED_ENTRIES:
        for below, above, policy in _solver_bounds(model, discount, horizon):
            if below > lower:
                lower, best = below, policy
            if above < upper:
                upper = above
                bound = "point-based"
    return lower, upper, bound, best


def _solver_bounds(
    model: POMDP, discount: float, horizon: int | None
) -> Iterator[tuple[float, float, POMDPPolicy]]:
    """Lower and upper bounds from `solve_pomdp`, each pair with its policy.

    A search with no horizon shares its effort among all steps, so its bounds are usually the
    tighter ones, even once they are cut off at the horizon. A finite-horizon search is added where
    cutting them off leaves a wide gap.
    """
    search = partial(solve_pomdp, model, iterations=_SOLVER_ITERATIONS, discount=discount)
    if horizon is None or discount < 1:
        found = search().uninterrupted()
        lower, upper, policy = (
            (found.lower, found.upper, None) if horizon is None else found.truncated(horizon)
        )
        yield lower, upper, found.policy if policy is None else policy
        # With a horizon, the solver gets no further than it does here on a quarter of the budget.
        early = [each for each in found.history if 4 * each.iterations >= _SOLVER_ITERATIONS]
        attainable_gap = early[0].upper - early[0].lower if early else 0.0
        if upper - lower <= max(attainable_gap, 1.5 * default_precision(model)):
            return
    if horizon is not None and horizon * model.rewards.size <= _MAX_UNROLLED_PAIRS:
        # The solver's own limits on size leave the looser bounds standing.
        with contextlib.suppress(ValueError):
            found = search(horizon=horizon).uninterrupted()
            yield found.lower, found.upper, found.policy


def _state_visible(
    model: TabularModel, discount: float, horizon: int | None
) -> tuple[float, float]:
    """Bounds on the optimum of the underlying MDP, which is no less than the POMDP's."""
    if horizon is None:
        solution = solve_for_planning(model, discount)
        value = float(model.start @ solution.values)
        return value - solution.error, value + solution.error
    # Not `solve_mdp`, which would keep the values of every step.
    bellman = Bellman(Process.of(model, discount), many_passes=True)
    values = np.zeros(model.n_states)
    for _ in range(horizon):
        values, _ = bellman.update(values)
    return (float(model.start @ values),) * 2


def _without_time_limit(model: TabularModel, discount: float, horizon: int) -> Reference:
    """Bounds for a horizon H that is too long for backward induction, from the unlimited problem.

    Cutting the optimum off after H steps loses discount^H times the value of some state.
    """
    if discount == 1:
        return Reference(None, None, None, None, "none")
    solution = solve_for_planning(model, discount)
    value = float(model.start @ solution.values)
    tail = discount**horizon
    upper = value - tail * float(solution.values.min()) + 2 * solution.error
    if isinstance(model, POMDP):
        return Reference(None, None, None, upper, "state visible")
    lower = value - tail * float(solution.values.max()) - 2 * solution.error
    return Reference(None, None, lower, upper, "no time limit")

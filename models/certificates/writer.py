"""From a solution to a certificate. docs/formats.md lists the entries."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..discrete import DiscreteModel, tables_of
from ..errors import UnsuitableError
from ..io.archives import write_archive
from ..io.files import PathLike
from ..numerics.arrays import Floats, Ints
from ..numerics.sparse import ranges
from ..solvers.mdp.evaluation import chain_values
from ..solvers.mdp.process import Process, reward_magnitude
from ..solvers.mdp.solve import MDPSolution
from ..solvers.pomdp.solution import POMDPSolution
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP
from ..tabular.validation import are_equal
from .contents import MAX_CONTROLLER_STEPS, digest, model_checksums

MAX_CERTIFIED_ENTRIES = 50_000_000
"""The limit on an MDP's states times its horizon, and on controller nodes times observations."""
# With a cost of over this many times the other rewards, round-off would leave nothing to prove.
_MAX_COST_RATIO = 1e4
# At discount 1, the search for the best number of controller steps goes at least this far past it.
_PATIENCE = 50


def write_certificate(
    model: DiscreteModel, solution: MDPSolution | POMDPSolution, path: PathLike
) -> tuple[float, float]:
    """Write a file from which `verify_certificate` can prove a solution's bounds.

    Args:
        model: the model that was solved.
        solution: from `solve_mdp` for an MDP, or from `solve_pomdp` for a POMDP.
        path: the file to write. By convention it is `certificate.npz`.

    Returns:
        The lower and the upper bound that it claims. They are the solution's own, except that a
        POMDP's lower bound may be less at discount 1 with no horizon.

    Raises:
        UnsuitableError: if the solution is not this model's, or cannot be certified.
    """
    tables = tables_of(model)
    if not isinstance(solution, POMDPSolution if isinstance(tables, POMDP) else MDPSolution):
        solver = "solve_pomdp" if isinstance(tables, POMDP) else "solve_mdp"
        raise UnsuitableError(f"A certificate for this {tables!r} needs a solution from {solver}.")
    if not _is_solution_of(tables, solution):
        raise UnsuitableError(f"The solution is for another model, not this {tables!r}.")
    if isinstance(solution, POMDPSolution):
        content = _pomdp_content(solution)
    else:
        content = _mdp_content(tables, solution)
    content["checksums"] = model_checksums(tables)
    write_archive(path, "certificate", content | {"digest": digest(content)})
    return content["lower"], content["upper"]


def _is_solution_of(model: TabularModel, solution: MDPSolution | POMDPSolution) -> bool:
    """Compare the transitions and the rewards. The discount may differ, since solvers take one."""
    if isinstance(solution, POMDPSolution):
        solved = Process.of(solution._reduced.unreduced)
    else:
        solved = solution._process
    same_rewards = np.array_equal(solved.rewards, model.rewards)
    return same_rewards and are_equal(solved.table, model.transition_table)


def _mdp_content(model: TabularModel, solution: MDPSolution) -> dict[str, Any]:
    """The values plus and minus their error, and the policy."""
    if not np.isfinite(solution.error):
        raise UnsuitableError("The solver was stopped before it had any bounds to certify.")
    values, policy = solution.values[None], solution.policy[None]
    horizon = 0
    if solution.values_to_go is not None and solution.policy_to_go is not None:
        values, policy = solution.values_to_go[:0:-1], solution.policy_to_go[:0:-1]
        horizon = len(values)
    _require_room(values.size)
    value = float(model.start @ solution.values)
    return {
        "discount": solution._process.discount,
        "horizon": horizon,
        "lower": value - solution.error,
        "upper": value + solution.error,
        "actions": np.arange(model.n_actions),
        "state_values": values + solution.error,
        "policy": policy,
        "policy_values": values - solution.error,
    }


def _pomdp_content(solution: POMDPSolution) -> dict[str, Any]:
    problem, reduced = solution._problem, solution._reduced
    # At discount 1 the checker cannot confirm that an action was rightly dropped.
    worst = (reduced.unreduced if problem.episodic else reduced.model).rewards.min()
    if -worst > _MAX_COST_RATIO * reward_magnitude(reduced.model.rewards):
        raise UnsuitableError("Some costs are so large that round-off would drown the proof.")
    content = {
        "discount": problem.discount,
        "horizon": problem.horizon or 0,
        "lower": solution.lower,
        "upper": solution.upper,
        "actions": reduced.actions,
        "state_values": problem.state_values,
        "floor": problem.floor,
    }
    content |= _upper_bound_content(solution) | _controller_content(solution)
    return content | (_episodic_content(solution) if problem.episodic else {})


def _upper_bound_content(solution: POMDPSolution) -> dict[str, Any]:
    """The beliefs, nodes and interpolations, without belief 0 and node 0, which are implied."""
    problem, bound = solution._problem, solution._belief_bound()
    beliefs, weights = bound.beliefs[1:], csr_array(bound.weights[:, 1:])
    stages = np.repeat(problem.stages, problem.widths)
    states = problem.tables.states[beliefs.indices]
    return {
        **_sparse("beliefs", beliefs.data, states, np.diff(beliefs.indptr)),
        "belief_stages": _small(stages[beliefs.indices[beliefs.indptr[:-1]]]),
        "node_beliefs": _small(bound.node_beliefs[1:] - 1),
        "node_actions": _small(bound.node_actions[1:]),
        "node_values": bound.node_values[1:],
        "sources": _small(bound.sources),
        "observations": _small(bound.observations),
        **_sparse("weights", weights.data, weights.indices, np.diff(weights.indptr)),
    }


def _controller_content(solution: POMDPSolution) -> dict[str, Any]:
    """The controller, with its root as node 0."""
    problem, controller = solution._problem, solution._controller
    nodes = np.flatnonzero(controller.blocks)
    numbers = np.cumsum(controller.blocks > 0)
    blocks = controller.blocks[nodes]
    widths = problem.widths[blocks]
    vectors = controller.vectors[ranges(controller.offsets[nodes], widths)]
    states = problem.tables.states[problem.positions_of(blocks)]

    with_root = np.append(controller.root, nodes)
    links, n_links = problem.links_of(controller.blocks[with_root], controller.actions[with_root])
    shape = len(with_root), solution._reduced.model.n_symbols
    _require_room(shape[0] * shape[1])
    successors = np.zeros(shape, np.min_scalar_type(len(nodes)))
    targets = controller.successors[ranges(controller.firsts[with_root], n_links)]
    successors[np.repeat(np.arange(shape[0]), n_links), links["observation"]] = numbers[targets]
    return {
        "controller_actions": _small(controller.actions[nodes]),
        "controller_stages": _small(problem.stages[blocks]),
        **_sparse("vectors", vectors, states, widths),
        "successors": successors,
    }


def _episodic_content(solution: POMDPSolution) -> dict[str, Any]:
    """At discount 1: a simple policy that ends the episode, and when it should take over.

    The controller alone may circle for ever, so it is followed for the number of steps that gives
    the most, or that first reaches the solver's lower bound.
    """
    problem, controller, model = solution._problem, solution._controller, solution._reduced.model
    actions, fallback_values = _best_fallback(model)
    states = problem.tables.states[problem.positions_of(controller.blocks)]
    by_steps = controller.finite_horizon_vectors(problem, np.append(fallback_values, 0.0)[states])
    best, best_steps = -np.inf, 0
    for steps in range(MAX_CONTROLLER_STEPS + 1):
        value = controller.start_value(next(by_steps))
        if value - best > 1e-12 * abs(value):
            best, best_steps = value, steps
        if best >= solution.lower or steps > 2 * best_steps + _PATIENCE:
            break
    return {
        "lower": min(best, solution.lower),
        "controller_steps": best_steps,
        "fallback_actions": actions,
        "policy_values": fallback_values[None],
    }


def _best_fallback(model: POMDP) -> tuple[Ints, Floats]:
    """Choose the best of the blind policies and the random one that has a value in every state.

    Returns:
        The actions among which it picks uniformly, and its (S,) values.
    """
    process = Process.of(model, discount=1.0)
    every = np.arange(model.n_actions)
    candidates = []
    for actions in (*every[:, None], every):
        chain = process.following(
            np.tile(np.isin(every, actions) / len(actions), (model.n_states, 1))
        )
        # Rewards that cancel on average are still paid, so such a policy has not ended.
        pays = replace(chain, rewards=np.abs(process.rewards[:, actions]).sum(axis=1)[:, None])
        if not pays.endless.any():
            candidates.append((actions, chain_values(chain)))
    return max(candidates, key=lambda candidate: float(model.start @ candidate[1]))


def _sparse(name: str, values: Floats, columns: Ints, counts: Ints) -> dict[str, Any]:
    """The entries that store the matrix `name`: its `values`, `columns` and rows' `counts`."""
    return {name: values, f"{name}_columns": _small(columns), f"{name}_counts": _small(counts)}


def _small(numbers: Ints) -> Ints:
    """Store whole numbers from 0 up in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _require_room(entries: int) -> None:
    if entries > MAX_CERTIFIED_ENTRIES:
        raise UnsuitableError(
            f"A table of the certificate would hold {entries:,} numbers, over the limit of "
            f"{MAX_CERTIFIED_ENTRIES:,}."
        )

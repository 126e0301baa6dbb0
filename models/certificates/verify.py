"""Check a certificate against a model, with NumPy and SciPy alone.

Each bound is proven by one kind of inequality. Values that are at most their own Bellman backup
under a policy are earned by that policy. Values that are at least their own optimal backup exceed
what any policy earns. docs/reference/certificates.md gives the argument, in this file's order.

Throughout, `proof` is the certificate's contents (contents.py, which also explains the shapes), and
`tables` is the model (tables.py). Each inequality may fail by `tables.error`, for round-off.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from ..discrete import DiscreteModel, tables_of
from ..errors import UnsuitableError
from ..io.archives import read_archive
from ..io.files import PathLike
from ..numerics.arrays import Floats, Ints
from ..tabular.base import TabularModel
from .contents import POMDPProof, Proof, checked_contents, digest, require
from .tables import Tables, can_reach

MAX_EXPECTED_STEPS = 100_000
"""At discount 1, the upper bound is for policies that always expect to end within so many steps."""

_MAX_RELATIVE_ERROR = 1e-9
"""The most round-off allowed in one inequality, as a share of the largest possible value."""

_MAX_COUNTED_STEPS = 1e6
"""That value is taken to hold at most this many rewards, as the solver supposes at discount 1."""


class Proven(NamedTuple):
    """What a certificate proves about the expected return from the start.

    Attributes:
        lower: some policy earns at least this.
        upper: no policy earns more.
        round_off: the most by which floating-point round-off can make either bound wrong. At
            discount 1 with no horizon, this is for each step that an episode lasts on average.
        discount: the discount of the return.
        horizon: the number of steps that count, or None for no limit.
    """

    lower: float
    upper: float
    round_off: float
    discount: float
    horizon: int | None


def verify_certificate(model: DiscreteModel, path: PathLike) -> Proven:
    """Check that a certificate proves its bounds for a model.

    Args:
        model: an MDP, a POMDP, or a model that can be tabulated.
        path: the file that `write_certificate` or `beliefgym solve` wrote.

    Returns:
        What is proven.

    Raises:
        ValueError: with the reason, if the file is damaged, is for another model, or fails a check.
    """
    flat = tables_of(model)
    if not isinstance(model, DiscreteModel):
        raise UnsuitableError(
            f"A {type(model).__name__} has real readings, and a certificate bounds only the "
            "policies that see their bins. To check that, pass model.tabulate()."
        )
    content = read_archive(path, "certificate")
    # An overflow leaves an infinity or NaN, which fails the next check.
    with np.errstate(all="ignore"):
        proof = checked_contents(content, flat)
        tables = Tables(flat, proof)
        # Huge numbers must not buy a false inequality a huge allowance for round-off.
        reward = np.abs(tables.rewards[np.isfinite(tables.rewards)]).max() or 1.0
        largest_value = reward * min(tables.steps, _MAX_COUNTED_STEPS)
        require(tables.error <= _MAX_RELATIVE_ERROR * largest_value, "its numbers are too large")
        _check_dropped_actions(flat, tables, proof.actions)
        for values, backup in tables.backups(proof.state_values):
            require(backup <= values + tables.error, "a state's upper bound is below its backup")
        if len(proof.policy):
            _check_policy(tables, proof)
        if isinstance(proof, POMDPProof):
            _check_controller(tables, proof)
            _check_nodes(tables, proof)
        else:
            earned, most = flat.start @ proof.policy_values[0], flat.start @ proof.state_values[0]
            require(proof.lower <= earned + tables.error, "its lower bound is above its policy's")
            require(proof.upper >= most - tables.error, "its upper bound is below its states'")
    require(content.get("digest") == digest(content), "it was altered after it was written")
    # Each step's inequality may fail by `error`, and hide as much again. Node 0 is one more step.
    round_off = 2 * tables.error * (2 if proof.episodic else 1 + float(tables.steps))
    return Proven(proof.lower, proof.upper, round_off, proof.discount, proof.horizon)


def _check_dropped_actions(model: TabularModel, tables: Tables, kept: Ints) -> None:
    """An action may be left out if repeating some other action is sure to be better."""
    if len(np.unique(kept)) < model.n_actions:
        states = np.arange(model.rewards.size) // model.n_actions
        live = can_reach(model.transition_table, states, model.rewards.ravel() != 0)
        rewards = model.rewards[live]
        assured = rewards[:, kept].min(axis=0, initial=0).max() * tables.steps
        at_best = np.delete(rewards, kept, axis=1) + rewards.max(initial=0) * tables.steps
        require(at_best < assured, "it leaves out an action that may be worth taking")


def _check_policy(tables: Tables, proof: Proof) -> None:
    """Picking uniformly among the (stages, S, n) actions of `policy` must earn `policy_values`."""
    states = np.arange(tables.n_states)[:, None]
    for stage, (values, backup) in enumerate(tables.backups(proof.policy_values)):
        earned = backup[proof.policy[stage], states].mean(axis=1)
        require(values <= earned + tables.error, "a value of its policy is above its backup")
    if proof.episodic:
        # With no discount, any value equals its own backup in a cycle that pays nothing.
        rows = (proof.policy[0] * tables.n_states + states).ravel()
        chain, origins = tables.transitions[rows], rows % tables.n_states
        is_over = ~can_reach(chain, origins, tables.rewards[rows] != 0)
        require(can_reach(chain, origins, is_over[origins]), "its policy may never end an episode")
        require(proof.policy_values[0, is_over] <= 0, "its policy is said to earn where it cannot")


def _check_controller(tables: Tables, proof: POMDPProof) -> None:
    """Each node's vector must be at most its reward plus what its successors' vectors give."""
    vectors = proof.vectors
    # Zero is a value too, so we look an entry up by its number, counted from 1.
    numbers = csr_array(
        (np.arange(vectors.nnz) + 1, vectors.indices, vectors.indptr), vectors.shape
    )
    require(numbers.has_canonical_format, "a vector's states are not in ascending order")
    batches = tables.batches(np.diff(vectors.indptr))
    parts = (_step(tables, proof, nodes, numbers) for nodes in batches)
    if proof.episodic:
        # The controller plays some steps, and then the policy that is checked above takes over.
        stored = list(parts)
        values = proof.policy_values[0, vectors.indices]
        for _ in range(proof.controller_steps + 1):
            values = np.concatenate([r + moves @ (onward @ values) for r, moves, onward in stored])
        require(proof.lower <= values[0] + tables.error, "its lower bound is above its policy's")
    else:
        values = np.concatenate([r + moves @ (onward @ vectors.data) for r, moves, onward in parts])
        require(vectors.data <= values + tables.error, "a lower bound is above its backup")


def _step(
    tables: Tables, proof: POMDPProof, nodes: slice, numbers: csr_array
) -> tuple[Floats, csr_array, csr_array]:
    """Return r, M and N, such that the backup of these nodes' entries is r + M N (all entries)."""
    count, actions, stages = tables.n_states, proof.controller_actions, proof.controller_stages
    entries = numbers[nodes].tocoo()
    owners = nodes.start + entries.row.astype(np.int64)
    rows = actions[owners] * count + entries.col
    # M leads from each entry to its arrivals, which are pairs of the node and a next state.
    moves = diags_array(1.0 * (stages[owners] + 1 != proof.horizon)) @ tables.moves[rows]
    keys = np.repeat(owners * count, np.diff(moves.indptr)) + moves.indices
    arrivals, columns = np.unique(keys, return_inverse=True)
    # N leads from each arrival, by each observation, to an entry of the successor node.
    owners, states = np.divmod(arrivals, count)
    seen = tables.sensors[actions[owners] * count + states]
    owners, states = (np.repeat(each, np.diff(seen.indptr)) for each in (owners, states))
    successors = proof.successors[owners, seen.indices]
    require(stages[successors] == tables.later(stages[owners]), "its controller skips a step")
    targets = numbers[successors, states] - 1 if seen.nnz else successors
    require(targets > 0, "its controller may reach a state for which it has no value")
    moves = csr_array((moves.data, columns, moves.indptr), (len(rows), len(arrivals)))
    onward = csr_array((seen.data, targets, seen.indptr), (len(arrivals), numbers.nnz))
    return tables.rewards[rows], moves, onward


def _check_nodes(tables: Tables, proof: POMDPProof) -> None:
    """Each node's value must be at least its reward plus its successors' interpolated values."""
    count, n_observations = tables.n_states, tables.sensors.shape[1]
    floor = proof.floor.ravel()
    # From here on, a column is a stage and a state. Belief 0 is node 0's, which nothing weighs.
    beliefs = tables.shifted(proof.beliefs[1:], proof.belief_stages[1:], len(floor))
    corners, values = _known_values(tables, proof, beliefs)
    for nodes in tables.batches(np.diff(proof.beliefs.indptr)[proof.node_beliefs]):
        actions, ids = proof.node_actions[nodes], proof.node_beliefs[nodes]
        taking = tables.shifted(proof.beliefs[ids], actions, len(tables.rewards))
        reached = (taking @ tables.moves).tocoo()
        seen = tables.sensors[actions[reached.row] * count + reached.col].tocoo()
        owners, states = reached.row[seen.row], reached.col[seen.row]
        # A branch is a node and an observation, as `node * O + o`. Those in use get a row each.
        ours = np.flatnonzero((proof.sources >= nodes.start) & (proof.sources < nodes.stop))
        branches = (proof.sources[ours] - nodes.start) * n_observations + proof.observations[ours]
        arrivals = owners * n_observations + seen.col
        in_use = np.bincount(np.append(arrivals, branches), minlength=1) > 0
        rows = in_use.cumsum() - 1
        # Its row holds the probability of o and of each next state, times the discount.
        columns = tables.later(proof.belief_stages[ids])[owners] * count + states
        entries = reached.data[seen.row] * seen.data, (rows[arrivals], columns)
        successors = csr_array(entries, (in_use.sum(), len(floor)))
        weights = proof.weights[ours]
        left_over = successors[rows[branches]] - weights @ beliefs
        excess = left_over.copy()
        left_over.data, excess.data = left_over.data.clip(min=0), -excess.data.clip(max=0)
        interpolated = weights @ values + left_over @ corners - excess @ floor[:, None]
        next_values = successors @ corners
        np.minimum.at(next_values, rows[branches], interpolated)
        later = np.bincount(np.flatnonzero(in_use) // n_observations, next_values.max(1), len(ids))
        shortfall = taking @ tables.rewards + later - proof.node_values[nodes]
        require(shortfall <= tables.error, "an upper bound is below its backup")


def _known_values(tables: Tables, proof: POMDPProof, beliefs: csr_array) -> tuple[Floats, Floats]:
    """Return each action's upper bound at the corners and at `beliefs`, and check the floor."""
    floor = proof.floor.reshape(-1, 1)
    margin = 3 * tables.error
    corners = np.zeros((len(floor), len(proof.actions)))
    qmdp = np.vstack([backup.T for _, backup in tables.backups(proof.state_values)])
    corners[: len(qmdp)] = qmdp
    rows, actions = proof.node_beliefs[1:] - 1, proof.node_actions[1:]
    sure = ((np.diff(beliefs.indptr) == 1) & (beliefs.sum(axis=1) == 1))[rows]
    columns = beliefs.indices[beliefs.indptr[rows[sure]]]
    np.minimum.at(corners, (columns, actions[sure]), proof.node_values[1:][sure])
    values = beliefs @ corners
    np.minimum.at(values, (rows, actions), proof.node_values[1:])
    if proof.episodic:
        least = 2 * min(values.min(initial=0), corners.min())
        worst = least + (tables.rewards.min() - margin) * MAX_EXPECTED_STEPS
        require(floor[tables.live] <= worst, "its floor is too high")
    else:
        for stage_floor, backup in tables.backups(proof.floor):
            require(stage_floor <= backup - margin, "its floor is too high")
        for gains in ((corners - floor)[: len(qmdp)], values - beliefs @ floor):
            require(gains >= tables.error, "an upper bound is below its floor")
    return corners, values

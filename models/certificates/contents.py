"""What a certificate holds, and reading one. Nothing in the file is taken on trust.

Shapes: S states, O observations, and A actions, which are those that the certificate keeps. A stage
is a step if there is a horizon; otherwise there is one stage, 0. A table by stage has H rows: one
for each stage and, with a horizon, a last row of zeros.

Node 0, of the controller and of the upper bound alike, stands before the episode. The reader adds
it, with the claimed bound as its value: it is at stage -1 in state 0, and takes the extra action A,
which draws the start.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..numerics.arrays import Array, Floats, Ints
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP

# At discount 1, the most steps for which a certificate may have its controller followed.
MAX_CONTROLLER_STEPS = 10_000


class CertificateError(ValueError):
    """A certificate does not prove its claims for this model."""


@dataclass(frozen=True)
class Proof:
    """The claims of a certificate, and all that is needed to prove them for an MDP.

    Attributes:
        lower, upper: the claimed bounds.
        discount, horizon: the problem that they are for. The horizon is None if there is none.
        actions: (A,) the model's number for each action that is kept.
        state_values: (H, S) upper bounds on the values with the state visible.
        policy: (stages, S, n) actions, among which a policy picks uniformly. A POMDP's is empty,
            unless it is `episodic`. It then takes over from the controller.
        policy_values: (H, S) lower bounds on what that policy earns; empty if it is.
    """

    lower: float
    upper: float
    discount: float
    horizon: int | None
    actions: Ints
    state_values: Floats
    policy: Ints
    policy_values: Floats

    @property
    def episodic(self) -> bool:
        """Whether returns are finite only because episodes end: discount 1, and no horizon."""
        return self.discount == 1 and self.horizon is None


@dataclass(frozen=True)
class POMDPProof(Proof):
    """A POMDP's proof: a controller of C nodes, and an upper bound of B beliefs and N nodes.

    Attributes:
        controller_actions, controller_stages: (C,) the action and the stage of each node.
        vectors: (C, S) their alpha vectors. A vector has a value only where it has an entry.
        successors: (C, O) the node that follows each observation.
        controller_steps: if `episodic`, the steps after which `policy` takes over; otherwise 0.
        floor: (H, S) values below which no policy falls.
        beliefs, belief_stages: the (B, S) beliefs, and the (B,) stage of each.
        node_beliefs, node_actions, node_values: (N,) the belief, action and value of each node.
        sources, observations: (I,) the node and the observation of each of I interpolations.
        weights: (I, B - 1) their weights for the beliefs after node 0's.
    """

    controller_actions: Ints
    controller_stages: Ints
    vectors: csr_array
    successors: Ints
    controller_steps: int
    floor: Floats
    beliefs: csr_array
    belief_stages: Ints
    node_beliefs: Ints
    node_actions: Ints
    node_values: Floats
    sources: Ints
    observations: Ints
    weights: csr_array


def require(holds: Any, otherwise: str) -> None:
    """Refuse the certificate, for the reason `otherwise`, unless every entry of `holds` is true."""
    if not np.all(holds):
        raise CertificateError(f"The certificate is refused: {otherwise}.")


def model_checksums(model: TabularModel) -> Floats:
    """Return weighted sums of a model's numbers. Unlike a hash, they survive another CPU."""
    tables: list[Any] = [model.transition_table, model.rewards.clip(-1e300), model.start[None]]
    if isinstance(model, POMDP):
        tables += [
            table for table in (*model.observations, model.first_observation) if table is not None
        ]
    sums = [model.discount, model.n_states, model.n_actions, model.n_symbols]
    for table in map(csr_array, tables):
        rows, columns = (2 + np.cos(np.arange(size)) for size in table.shape)
        # The inverse sinh keeps a huge cost from hiding the other rewards.
        sums += [rows @ part.arcsinh() @ columns for part in (table.maximum(0), table.minimum(0))]
    return np.array(sums)


def digest(content: Mapping[str, Any]) -> str:
    """Return the SHA-256 of all of a certificate's `content` but the digest itself."""
    running = hashlib.sha256()
    for name in sorted(content.keys() - {"digest"}):
        running.update(np.ascontiguousarray(content[name]).data)
    return running.hexdigest()


def checked_contents(content: Mapping[str, Any], model: TabularModel) -> Proof:
    """Check that a certificate is for a model, and that every entry has its type, shape and range.

    Args:
        content: the archive's content.
        model: the model.

    Returns:
        The entries that docs/formats.md lists, with node 0 added: a `POMDPProof` for a POMDP.
    """

    def array(name: str, *shape: int | None, below: int | None = None, least: Any = None) -> Array:
        """Whole numbers from 0 to under `below` if that is given; else finite ones from `least`."""
        is_there = isinstance(content.get(name), np.ndarray | int | float)
        require(is_there, f"it has no numbers for {name!r}")
        found = np.asarray(content[name])
        fits = found.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, found.shape, strict=True)
        )
        require(fits, f"{name!r} has the wrong shape, {found.shape}")
        if below is not None:
            is_legal = found.dtype.kind in "iu" and (found >= 0) & (found < below)
            require(is_legal, f"{name!r} must hold whole numbers from 0 to {below - 1}")
            return found.astype(np.int64)
        require(
            found.dtype.kind in "fi" and np.isfinite(found), f"{name!r} must hold finite numbers"
        )
        require(least is None or found >= least, f"{name!r} must hold no negative numbers")
        return found.astype(np.float64)

    def matrix(name: str, rows: int, width: int, first: float | None, least: Any = 0) -> csr_array:
        """A sparse matrix, after a row for node 0 with the value `first`, if that is given."""
        counts = array(f"{name}_counts", rows, below=width + 1)
        columns = array(f"{name}_columns", counts.sum(), below=width)
        values = array(name, len(columns), least=least)
        if first is not None:
            counts, columns = np.append(1, counts), np.append(0, columns)
            values = np.append(first, values)
        return csr_array((values, columns, np.append(0, counts.cumsum())), (len(counts), width))

    def by_stage(name: str) -> Floats:
        return np.pad(array(name, n_stages, n_states), ((0, bool(horizon)), (0, 0)))

    expected, stored = model_checksums(model), array("checksums", None)
    is_same = stored.shape == expected.shape and np.allclose(stored, expected, 1e-11, 0)
    require(is_same, f"it was made for another model, not this {model!r}")
    discount, lower, upper = (float(array(name)) for name in ("discount", "lower", "upper"))
    require(0 <= discount <= 1, "its discount is not from 0 to 1")
    horizon = int(array("horizon", below=2**31)) or None
    actions = array("actions", None, below=model.n_actions)
    n_states, n_actions, n_stages = model.n_states, len(actions), horizon or 1
    require(n_actions, "it keeps no action")
    common = lower, upper, discount, horizon, actions, by_stage("state_values")
    if not isinstance(model, POMDP):
        policy = array("policy", n_stages, n_states, below=n_actions)[..., None]
        return Proof(*common, policy, by_stage("policy_values"))

    controller_steps, policy, policy_values = 0, np.empty(0, np.int64), np.empty(0)
    if discount == 1 and horizon is None:
        controller_steps = int(array("controller_steps", below=MAX_CONTROLLER_STEPS + 1))
        fallback = array("fallback_actions", None, below=n_actions)
        require(len(fallback), "it has no fallback action")
        policy, policy_values = np.tile(fallback, (1, n_states, 1)), by_stage("policy_values")

    # These counts are the file's own, without node 0 and its belief.
    belief_stages = array("belief_stages", None, below=n_stages)
    node_actions = array("node_actions", None, below=n_actions)
    controller_actions = array("controller_actions", None, below=n_actions)
    n_beliefs, n_nodes, n_vectors = len(belief_stages), len(node_actions), len(controller_actions)
    sources = array("sources", None, below=n_nodes + 1)
    beliefs = matrix("beliefs", n_beliefs, n_states, first=1.0)
    require(abs(beliefs.sum(axis=1) - 1) < 1e-9, "a belief does not add up to 1")
    return POMDPProof(
        *common,
        policy,
        policy_values,
        controller_actions=np.append(n_actions, controller_actions),
        controller_stages=np.append(-1, array("controller_stages", n_vectors, below=n_stages)),
        vectors=matrix("vectors", n_vectors, n_states, first=lower, least=None),
        successors=array("successors", n_vectors + 1, model.n_symbols, below=n_vectors + 1),
        controller_steps=controller_steps,
        floor=by_stage("floor"),
        beliefs=beliefs,
        belief_stages=np.append(-1, belief_stages),
        node_beliefs=np.append(0, array("node_beliefs", n_nodes, below=n_beliefs) + 1),
        node_actions=np.append(n_actions, node_actions),
        node_values=np.append(upper, array("node_values", n_nodes)),
        sources=sources,
        observations=array("observations", len(sources), below=model.n_symbols),
        weights=matrix("weights", len(sources), n_beliefs, first=None),
    )

"""What a certificate holds, and reading one. Nothing in the file is taken on trust.

Shapes: S states, O observations, and A actions, which are those that the certificate keeps. A stage
is a step if there is a horizon; otherwise there is one stage, 0. Node 0, of the controller and of
the upper bound alike, stands before the episode. The reader adds it, with the claimed bound as its
value: it is at stage -1 in state 0, and takes the extra action A, which draws the start.
"""

import hashlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..numerics.arrays import Array, Floats
from ..tabular.base import TabularModel
from ..tabular.pomdp import POMDP

# At discount 1, the most steps for which a certificate may have its controller followed.
MAX_CONTROLLER_STEPS = 10_000


class CertificateError(ValueError):
    """A certificate does not prove its claims for this model."""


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


def checked_contents(content: Mapping[str, Any], model: TabularModel) -> SimpleNamespace:
    """Check that a certificate is for a model, and that every entry has its type, shape and range.

    Args:
        content: the archive's content.
        model: the model.

    Returns:
        The entries that docs/formats.md lists, with node 0 added, and with a last stage of zeros in
        the tables if there is a horizon.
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
            counts, columns, values = (
                np.append(1, counts),
                np.append(0, columns),
                np.append(first, values),
            )
        return csr_array((values, columns, np.append(0, counts.cumsum())), (len(counts), width))

    def by_stage(name: str) -> Floats:
        return np.pad(array(name, n_stages, n_states), ((0, bool(found.horizon)), (0, 0)))

    expected, stored = model_checksums(model), array("checksums", None)
    is_same = stored.shape == expected.shape and np.allclose(stored, expected, 1e-11, 0)
    require(is_same, f"it was made for another model, not this {model!r}")
    found = SimpleNamespace(**{name: float(array(name)) for name in ("discount", "lower", "upper")})
    require(0 <= found.discount <= 1, "its discount is not from 0 to 1")
    found.horizon = int(array("horizon", below=2**31)) or None
    found.episodic = found.discount == 1 and not found.horizon
    found.actions = array("actions", None, below=model.n_actions)
    n_states, n_actions, n_stages = model.n_states, len(found.actions), found.horizon or 1
    require(n_actions, "it keeps no action")
    found.state_values = by_stage("state_values")
    if not isinstance(model, POMDP):
        found.policy = array("policy", n_stages, n_states, below=n_actions)[..., None]
        found.policy_values = by_stage("policy_values")
        return found
    if found.episodic:
        found.controller_steps = int(array("controller_steps", below=MAX_CONTROLLER_STEPS + 1))
        fallback = array("fallback_actions", None, below=n_actions)
        require(len(fallback), "it has no fallback action")
        found.policy = np.tile(fallback, (1, n_states, 1))
        found.policy_values = by_stage("policy_values")
    found.floor = by_stage("floor")
    found.belief_stages = np.append(-1, array("belief_stages", None, below=n_stages))
    n_beliefs = len(found.belief_stages)
    found.beliefs = matrix("beliefs", n_beliefs - 1, n_states, first=1.0)
    require(abs(found.beliefs.sum(axis=1) - 1) < 1e-9, "a belief does not add up to 1")
    found.node_actions = np.append(n_actions, array("node_actions", None, below=n_actions))
    n_nodes = len(found.node_actions)
    found.node_beliefs = np.append(0, array("node_beliefs", n_nodes - 1, below=n_beliefs - 1) + 1)
    found.node_values = np.append(found.upper, array("node_values", n_nodes - 1))
    found.sources = array("sources", None, below=n_nodes)
    found.observations = array("observations", len(found.sources), below=model.n_symbols)
    found.weights = matrix("weights", len(found.sources), n_beliefs - 1, first=None)
    found.controller_actions = np.append(
        n_actions, array("controller_actions", None, below=n_actions)
    )
    n_vectors = len(found.controller_actions) - 1
    found.controller_stages = np.append(-1, array("controller_stages", n_vectors, below=n_stages))
    found.vectors = matrix("vectors", n_vectors, n_states, first=found.lower, least=None)
    found.successors = array("successors", n_vectors + 1, model.n_symbols, below=n_vectors + 1)
    return found

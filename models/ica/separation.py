"""From whitened signals to ICA's result: runs a solver, then orders and judges its components.

Shapes use C for channels and K for components.
"""

from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Floats
from . import newton, sgd
from .source_statistics import gaussian_components
from .whitening import Whitening

_MIN_AGREEMENT = 0.95
"""A component from "sgd" is still mixed if it correlates less than this round number with every
component from "newton"."""


class Search(NamedTuple):
    """How to search for the unmixing matrix.

    Attributes:
        method, density, max_iter, tol: as for `ICA`.
    """

    method: str
    density: str | None
    max_iter: int
    tol: float


class Separation(NamedTuple):
    """The components that a search found.

    Attributes:
        unmixing: (K, C), from centred channels to sources.
        mixing: (C, K), from sources back to centred channels.
        non_gaussianity: (K,), which is zero for a Gaussian source.
        gaussian: the components that look Gaussian.
        still_mixed: those that "sgd" did not separate.
        iterations, converged: how the search ended.
    """

    unmixing: Floats
    mixing: Floats
    non_gaussianity: Floats
    gaussian: list[int]
    still_mixed: list[int]
    iterations: int
    converged: bool


def separate(
    whitening: Whitening, search: Search, seed: int | None, earlier: Floats | None = None
) -> Separation:
    """Find the independent components of whitened signals.

    Args:
        whitening: the signals, and the maps between them and the channels.
        search: the solver and its limits.
        seed: the source of the solver's random choices.
        earlier: the (K, C) unmixing matrix of an earlier fit, to start from. The components then
            keep its order and signs. By default the search starts from a random rotation.

    Returns:
        The components.
    """
    rng = np.random.default_rng(seed)
    size, n_samples = whitening.signals.shape
    if earlier is None:
        start = np.linalg.qr(rng.standard_normal((size, size))).Q
    else:
        start = earlier @ whitening.backward
    problem = whitening.signals, start, search.max_iter, search.tol
    solution = reference = newton.solve(*problem, rng if earlier is None else None)
    if search.method == "sgd":
        # A fixed density that does not suit the sources converges too, but to a mix of them.
        # Only a comparison with the default solver shows that.
        solution = sgd.solve(*problem, rng, search.density or "logistic")
    unmixing = solution.unmixing
    mixing = whitening.backward @ np.linalg.inv(unmixing)
    order = np.arange(size)
    signs = np.ones(size)
    if earlier is None:
        loadings = mixing * whitening.inverse_deviations[:, None]
        signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), order])
        order = np.argsort(-(loadings**2).sum(axis=0), kind="stable")
    non_gaussianity = solution.non_gaussianity[order]
    agreement = np.abs(unmixing @ reference.unmixing.T).max(axis=1)[order]
    return Separation(
        unmixing=(signs[:, None] * unmixing @ whitening.forward)[order],
        mixing=(mixing * signs)[:, order],
        non_gaussianity=non_gaussianity,
        gaussian=gaussian_components(non_gaussianity, n_samples),
        still_mixed=np.flatnonzero(agreement < _MIN_AGREEMENT).tolist(),
        iterations=solution.iterations,
        converged=solution.converged,
    )

"""The covariances of whole episodes of a linear model, compiled.

In a linear model, the covariances depend on which channels were read, but not on what they showed.
So they are found first, as a tree of factors in which each branch is a pattern of missing channels.
Episodes with the same gaps share a path. Once a step changes the covariance by no more than
round-off, the filter is in its steady state, and the same factor serves until the pattern changes.
The pass over the means is then only a few small matrix-vector products a step.
"""

import math
from typing import NamedTuple

import numpy as np

from ...gaussian.linear import LinearGaussian
from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel, kernel
from ...numerics.simd import keep_rolled
from .factors import LOG_ROOT_TWO_PI, copy_factor, new_columns, triangularise
from .step import LinearStep, fill_linear

_STEADY_FILTER_TOLERANCE = 1e-15
"""A root is steady if no entry moves by over this share of its row's sum, which is round-off."""
_FIRST_TREE_SIZE = 256
"""Room for this many factors is tried first. Most models are steady long before."""
_FIRST_NUMBERS_WITH_GAPS = 2**23
"""Gaps keep the filter from becoming steady, so then the first room holds this many numbers."""
_TREE_GROWTH = 16
"""If that is too little, the pass begins again with this many times the room."""
_NONE = -1
"""Stands for no node of the tree."""


class FactorTree(NamedTuple):
    """The M different factors of some episodes.

    Attributes:
        factors: (M, R, R), where R is K + D, or K + 2 D for smoothing.
        reciprocals: (M, K), one over each channel's diagonal entry, or zero if it is left out.
        log_scales: (M,), the logarithm of the normaliser of the reading's density.
    """

    factors: Floats
    reciprocals: Floats
    log_scales: Floats


def factor_tree(
    model: LinearGaussian, missing: Bools, bounds: Ints, smoothing: bool
) -> tuple[FactorTree, Ints]:
    """Find the factor of every step.

    Args:
        model: the model.
        missing: (P, K), which channels were not read at each step of some paths.
        bounds: the row at which each path begins, and then P.
        smoothing: whether the factors need the rows of the backward pass.

    Returns:
        The tree, and the (P,) number of each step's factor in it.
    """
    channels = model.reading_size
    step = LinearStep(model, smoothing)
    rows = step.rows
    nodes = np.empty(len(missing), np.int64)
    capacity = _FIRST_TREE_SIZE
    if missing.any():
        capacity += _FIRST_NUMBERS_WITH_GAPS // rows**2
    while True:
        room = min(capacity, len(missing))
        tree = (np.empty((room, rows, rows)), np.empty((room, channels)), np.empty(room))
        if count := _grow_tree(step.response, step.constants, missing, bounds, nodes, *tree):
            return FactorTree(*(array[:count] for array in tree)), nodes
        capacity *= _TREE_GROWTH


@kernel
def _grow_tree(
    response: Floats,
    constants: Floats,
    missing: Bools,
    bounds: Ints,
    nodes: Ints,
    factors: Floats,
    reciprocals: Floats,
    log_scales: Floats,
) -> int:
    """Walk each path down the tree, and compute a factor wherever the tree lacks one.

    Args:
        response, constants: those of the model's `LinearStep`.
        missing, bounds: as for `factor_tree`.
        nodes: (P,), for the number of each step's factor.
        factors, reciprocals, log_scales: room for a `FactorTree`.

    Returns:
        The number of factors, or 0 if the room ran out.
    """
    size, channels = len(response), missing.shape[1]
    room, rows, _ = factors.shape
    n_columns = constants.shape[1]
    columns = new_columns(n_columns + channels, rows)
    # The extra node, number `room`, is the tree's root: the time before the first reading.
    first_child = np.empty(room + 1, np.int64)
    first_child[room] = _NONE
    next_sibling = np.empty(room, np.int64)
    first_visit = np.empty(room, np.int64)
    # The node whose children follow this one: itself or, in the steady state, its parent.
    successor = np.empty(room, np.int64)
    count = 0
    for path in range(len(bounds) - 1):
        parent = room
        for step in range(bounds[path], bounds[path + 1]):
            node = int(first_child[parent])
            while node != _NONE and not _rows_match(missing, step, int(first_visit[node])):
                node = next_sibling[node]
            if node == _NONE:
                if count == room:
                    return 0
                node = count
                count += 1
                is_start = parent == room
                parent_root = (parent * rows + channels) * rows + channels
                fill_linear(columns, response, constants, is_start, factors, parent_root)
                triangularise(columns, rows, n_columns, missing[step])
                copy_factor(columns, factors[node])
                log_scales[node] = _log_scale(factors[node], reciprocals[node])
                is_steady = not is_start and _same_root(
                    factors[node], factors[parent], channels, size
                )
                successor[node] = parent if is_steady else node
                first_visit[node] = step
                first_child[node] = _NONE
                next_sibling[node] = first_child[parent]
                first_child[parent] = node
            nodes[step] = node
            parent = successor[node]
    return count


@inline_kernel
def _rows_match(missing: Bools, first: int, second: int) -> bool:
    same = True
    for i in range(missing.shape[1]):
        keep_rolled()
        same &= missing[first, i] == missing[second, i]
    return same


@inner_kernel
def _log_scale(factor: Floats, reciprocals: Floats) -> float:
    """Return a factor's log scale, and fill its reciprocals. `FactorTree` describes both."""
    log_scale = 0.0
    for i in range(len(reciprocals)):
        reciprocals[i] = 0.0
        if factor[i, i] != 0:
            reciprocals[i] = 1 / factor[i, i]
            log_scale -= math.log(factor[i, i]) + LOG_ROOT_TWO_PI
    return log_scale


@inner_kernel
def _same_root(factor: Floats, other: Floats, channels: int, size: int) -> bool:
    """Whether `factor` and `other` hold the same S', for K `channels` and a state of `size` D."""
    for i in range(channels, channels + size):
        total = change = 0.0
        for j in range(channels, i + 1):
            keep_rolled()
            total += abs(factor[i, j])
            change = max(change, abs(factor[i, j] - other[i, j]))
        if not change <= _STEADY_FILTER_TOLERANCE * total:
            return False
    return True

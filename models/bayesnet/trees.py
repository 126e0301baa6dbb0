"""Tree-shaped tables (Friedman and Goldszmidt): parent states with one distribution share a row.

Each inner node of the tree asks whether one parent is in one state, and each leaf holds a row of
probabilities. A tree is grown greedily and then cut back to its shortest description, which counts
the questions as well as the leaves' parameters. A family keeps its full table if that is shorter.
"""

import math

import numpy as np
from scipy.special import xlogy

from ..arrays import Floats, Ints
from ..kernels import kernel, lean_kernel
from .dataset import Dataset
from .scores import Scorer

# Growing a tree for every candidate is too slow past this size, so the full table is scored.
_LARGEST_TREE_TABLE = 2**16


def shared_rows(counts: Floats, rows: float) -> Ints | None:
    """Each row's leaf, given `counts`, (*parent sizes, size); None if the full table is best."""
    flat = counts.reshape(-1, counts.shape[-1])
    totals, row_cost = flat.sum(axis=1), (flat.shape[1] - 1) * math.log(max(rows, 1)) / 2
    full = xlogy(flat, flat).sum() - xlogy(totals, totals).sum() - len(flat) * row_cost
    score, leaves = _best_tree(counts, row_cost)
    return leaves.reshape(counts.shape[:-1]) if score > full else None


def _best_tree(counts: Floats, leaf_cost: float) -> tuple[float, Ints]:
    """The MDL score, in nats, and each row's leaf."""
    flat = counts.reshape(-1, counts.shape[-1])
    leaves = np.zeros(len(flat), np.int64)
    if counts.ndim == 1:
        return -math.inf, leaves
    # A question costs its choice among all the parents' states, and a bit for each new node.
    split_cost = leaf_cost + math.log(4 * sum(counts.shape[:-1]))
    return _grow(flat, np.array(counts.shape[:-1]), split_cost, leaves) - leaf_cost, leaves


class TreeScorer(Scorer):
    """Scores each family by the description length of its best tree."""

    def __init__(self, data: Dataset):
        super().__init__(data, "mdl")

    def _judge(self, family: Ints, cells: int, candidates: Ints, counts: Floats) -> Floats:
        scores = super()._judge(family, cells, candidates, counts.copy())
        *parents, child = family.tolist()
        shape, end = self._sizes[family].tolist(), 0
        for place, candidate in enumerate(candidates.tolist()):
            start, end = end, end + cells * self._sizes[candidate]
            if end - start > _LARGEST_TREE_TABLE:
                continue
            table = counts[start:end].reshape(
                shape if candidate == len(self.sizes) else [-1, *shape]
            )
            if table.ndim > len(shape):
                # Greedy growth breaks ties by position, so the parents go in one fixed order.
                table = table.transpose(np.argsort([candidate, *parents, len(self.sizes)])).copy()
            tree = _best_tree(table, (self.sizes[child] - 1) * self._parameter_cost)[0]
            scores[place] = max(scores[place], tree)
        return scores


@kernel
def _grow(counts: Floats, sizes: Ints, split_cost: float, leaves: Ints) -> float:
    """Fill in each row's leaf, and return the tree's log-likelihood less the cost of its splits.

    Node n holds the table rows `order[spans[n, 0]:spans[n, 1]]`. Its children, if any, are the
    nodes `spans[n, 2]` and the one after.
    """
    order, spans = np.arange(len(counts)), np.zeros((2 * len(counts), 3), np.int64)
    scores, nodes, node = np.empty(2 * len(counts)), 1, 0
    widest = 1
    for size in sizes:
        widest = max(widest, size)
    sums = np.empty((widest + 2, counts.shape[1]))
    spans[0, 1] = len(counts)
    while node < nodes:
        start, end = spans[node, 0], spans[node, 1]
        scores[node], cut = _split(counts, sizes, order[start:end], sums, split_cost)
        if cut:
            spans[node, 2], spans[nodes, 0], spans[nodes, 1] = nodes, start, start + cut
            spans[nodes + 1, 0], spans[nodes + 1, 1], nodes = start + cut, end, nodes + 2
        node += 1
    for node in range(nodes - 1, -1, -1):
        below = scores[spans[node, 2]] + scores[spans[node, 2] + 1] - split_cost
        if spans[node, 2] and below > scores[node]:
            scores[node] = below
        else:
            for place in range(spans[node, 0], spans[node, 1]):
                leaves[order[place]] = node
    return float(scores[0])


@lean_kernel
def _split(
    counts: Floats, sizes: Ints, rows: Ints, sums: Floats, split_cost: float
) -> tuple[float, int]:
    """Move the rows that say yes to the best question first. Returns the unsplit fit and how many.

    A question is asked even if it gains nothing yet, since the next one may: think of XOR.
    """
    whole, rest = sums[-1], sums[-2]
    best, best_stride, best_size, best_state, stride = -np.inf, 0, 0, 0, len(counts)
    for size in sizes:
        stride //= size
        for column in range(counts.shape[1]):
            whole[column] = 0.0
            for state in range(size):
                sums[state, column] = 0.0
        for row in rows:
            state = row // stride % size
            for column in range(counts.shape[1]):
                sums[state, column] += counts[row, column]
                whole[column] += counts[row, column]
        for state in range(size):
            inside, outside = 0.0, 0.0
            for column in range(counts.shape[1]):
                rest[column] = whole[column] - sums[state, column]
                inside, outside = inside + sums[state, column], outside + rest[column]
            if inside > 0 and outside > 0:
                fit = _log_likelihood(sums[state]) + _log_likelihood(rest)
                if fit > best + 1e-9:
                    best, best_stride, best_size, best_state = fit, stride, size, state
    unsplit, cut = _log_likelihood(whole), 0
    if best_size and -unsplit > split_cost:
        for place in range(len(rows)):
            if rows[place] // best_stride % best_size == best_state:
                rows[place], rows[cut], cut = rows[cut], rows[place], cut + 1
    return unsplit, cut


@lean_kernel
def _log_likelihood(counts: Floats) -> float:
    fit, total = 0.0, 0.0
    for count in counts:
        if count > 0:
            fit, total = fit + count * math.log(count), total + count
    return fit - total * math.log(total) if total > 0 else 0.0

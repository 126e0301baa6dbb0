"""A quick estimate of which of many thousands of candidates would improve a tree.

The rows are grouped into *strata* by the tree's leaves, and only strata that hold several classes
are kept, since the others are already explained. Rare classes are sampled as heavily as common
ones, as in a case-control study. A test's evidence in a stratum is the log Bayes factor of a table
over its variables against no table, which one pass over the rows computes as a product of
predictive probabilities. All tests run on a small sample, and the best few on a larger one.

Variables of one kind are often near copies of each other. The actions at an episode's first steps,
for example, all serve to tell the training episodes apart, which predicts whatever stays fixed in
an episode. So that such a group cannot take every place, each kind passes on its best tests too.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ...memory.registers import compare
from ...memory.variables import ENDED, NONE
from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inner_kernel, kernel
from .candidates import Candidates
from .growing import Combination, Target

# These are round numbers, checked on small memory tasks but not tuned.
_STAGES = ((700, 300), (6000, 40))
"""For each stage, the rows that it samples and the tests that it passes on."""
_REMOTE_STAGE = (250, 1000)
"""The same for the stage that the remote tests go through first."""
_MAX_STRATA = 24
"""The most strata that are sampled. With more, each would get too few rows."""
_MAX_CLASSES = 8
"""Within a stratum, the classes after the commonest few are taken as one."""
_CELLS = 4096
"""The cells of a table are hashed into this many. It is a power of two."""
_CONCENTRATIONS = (0.7, 12.0)
"""Two Dirichlet priors around the stratum's frequencies: for strong effects and for weak ones."""
_STRATUM_COST = 3.0
"""The evidence, in nats, that a stratum must give before it adds much to a test's total."""
_MIN_EVIDENCE = 4.0
"""A test is passed on to the tree if its evidence exceeds its code length by this much."""
_PLACES_FOR_A_KIND = 0.05
"""Each kind of variable may pass on this share of a stage's tests, however they rank overall."""
_MAX_PROPOSALS = 6
"""So many of the best tests offer their features to the tree, and so does each kind's best."""


class Sample(NamedTuple):
    """R rows in G strata.

    Attributes:
        rows: (R,) rows of the history, grouped by stratum.
        bounds: (G + 1,), where each stratum begins.
        classes: (R,), numbered within each stratum from 0 to `_MAX_CLASSES` - 1.
        shares: (R,), the share of the stratum's sampled rows that have the row's class.
    """

    rows: Ints
    bounds: Ints
    classes: Ints
    shares: Floats


def draw_sample(
    rows: Ints, values: Array, strata: Ints, size: int, max_strata: int, rng: Generator
) -> Sample:
    """Sample the rows that are still unexplained.

    Args:
        rows: the rows to draw from.
        values: the value to predict in each of them.
        strata: a number for each of them. Rows with one number are predicted alike.
        size: about how many rows to take.
        max_strata: how many strata to keep. Those with the most entropy in total are kept.
        rng: draws the rows.

    Returns:
        The sample, which is empty if every stratum holds one class.
    """
    width = int(values.max(initial=0)) + 2
    keys, groups, counts = np.unique(
        strata * width + values + 1, return_inverse=True, return_counts=True
    )
    owners = np.unique(keys // width, return_inverse=True)[1]
    entropies = np.bincount(owners, counts * np.log(np.bincount(owners, counts)[owners] / counts))
    chosen = np.argsort(-entropies)[:max_strata]
    counts = counts * np.isin(owners, chosen[entropies[chosen] > 0])
    # Find the highest limit on the rows of one class in one stratum that keeps within the size.
    ascending = np.sort(counts)
    limits = (size - np.cumsum(ascending) + ascending) / np.arange(len(counts), 0, -1)
    limit = max(limits.max(initial=0), 2)
    taken = rng.permutation(
        np.flatnonzero(rng.random(len(groups)) * counts[groups] < limit * (counts[groups] > 0))
    )
    taken = taken[np.argsort(owners[groups[taken]], kind="stable")]
    by_frequency = np.lexsort((-counts, owners))
    ranks = np.empty(len(counts), np.int64)
    ranks[by_frequency] = np.arange(len(counts)) - np.searchsorted(owners, owners)
    classes = np.minimum(ranks[groups[taken]], _MAX_CLASSES - 1)
    _, stratum, sizes = np.unique(owners[groups[taken]], return_inverse=True, return_counts=True)
    cells = stratum * _MAX_CLASSES + classes
    shares = np.bincount(cells)[cells] / sizes[stratum]
    return Sample(rows[taken], np.append(0, np.cumsum(sizes)), classes, shares)


def screen(
    target: Target, leaves: Ints, candidates: Candidates, remote: bool, rng: Generator
) -> list[Combination]:
    """The tests that promise most.

    Args:
        target: what is predicted.
        leaves: the leaf of each of the target's rows in the current tree.
        candidates: the variables and their tests.
        remote: whether to run the remote tests, in place of the usual ones.
        rng: draws the samples.

    Returns:
        The features of each of a few tests, with the best first.
    """
    # An episode's last step is often the only one whose reward depends on what went before.
    strata = 2 * leaves + target.history.is_last_step[target.rows] * (target.number != ENDED)
    kept = np.isin(target.rows, candidates.rows)
    rows = candidates.rows.searchsorted(target.rows[kept])
    tests = candidates.remote_tests if remote else candidates.tests
    for size, survivors in (_REMOTE_STAGE, *_STAGES) if remote else _STAGES:
        sample = draw_sample(rows, target.classes[kept], strata[kept], size, _MAX_STRATA, rng)
        if not len(sample.rows):
            return []
        used = np.flatnonzero(np.bincount(tests[:, :3].ravel() + 1)[1:])
        values = candidates.history.values([candidates.variables[i] for i in used], sample.rows)
        renumbered = tests.copy()
        renumbered[:, :3] = np.where(tests[:, :3] == NONE, NONE, used.searchsorted(tests[:, :3]))
        costs = np.append(candidates.costs, 0)[tests[:, :3]].sum(axis=1)
        # The code length counts for less in a smaller sample, where it would hide weak effects.
        margins = _run_tests(values, renumbered, sample) - costs * size / _STAGES[-1][0]
        best = np.argsort(-margins, kind="stable")
        is_passed = _ranks_within_kinds(tests[best], candidates) < _PLACES_FOR_A_KIND * survivors
        is_passed[:survivors] = True
        best = best[is_passed]
        tests = tests[best]
    return _distinct_proposals(tests[margins[best] > _MIN_EVIDENCE], candidates)


def _ranks_within_kinds(tests: Ints, candidates: Candidates) -> Ints:
    """(T,): how many earlier tests are of each one's kind, which is the last of its variables'."""
    kinds = np.append(candidates.kinds, 0)[tests[:, :3]].max(axis=1)
    is_of_kind = kinds[:, None] == np.unique(kinds)
    return np.asarray(np.cumsum(is_of_kind, axis=0)[is_of_kind] - 1)


def _distinct_proposals(tests: Ints, candidates: Candidates) -> list[Combination]:
    """The first tests, passing over any that only adds variables to an earlier one."""
    proposals: list[Combination] = []
    taken: list[set[int]] = []
    ranks = _ranks_within_kinds(tests, candidates)
    for (*places, compares), rank in zip(tests.tolist(), ranks, strict=True):
        own = set(places) - {NONE}
        has_place = len(proposals) < _MAX_PROPOSALS or rank == 0
        if has_place and not any(earlier < own for earlier in taken):
            variables = [candidates.variables[place] for place in places if place != NONE]
            features = [tuple(variables[:2])] if compares else []
            features += [(variable,) for variable in variables[2 * compares :]]
            proposals.append(tuple(dict.fromkeys(features)))
            taken.append(own)
    return proposals


@inner_kernel
def evidence(cells: Ints, sample: Sample, counts: Array) -> float:
    """The evidence, in nats, that the class depends on the cell, summed over the strata.

    Args:
        cells: (R,), each row's cell, below `_CELLS`.
        sample: the rows.
        counts: from `blank_counts`. It is all zeros again afterwards.
    """
    strong, weak = _CONCENTRATIONS
    total = 0.0
    for stratum in range(len(sample.bounds) - 1):
        stop = sample.bounds[stratum + 1]
        log_strong = 0.0
        log_weak = 0.0
        # A logarithm is slow, so it is taken of products that are too short to overflow.
        for start in range(sample.bounds[stratum], stop, 32):
            above_strong = below_strong = above_weak = below_weak = 1.0
            for row in range(start, min(start + 32, stop)):
                cell = np.uint64(cells[row])
                label = np.uint64(sample.classes[row])
                share = sample.shares[row]
                same = counts[cell, label]
                every = counts[cell, _MAX_CLASSES]
                above_strong *= same + strong * share
                below_strong *= (every + strong) * share
                above_weak *= same + weak * share
                below_weak *= (every + weak) * share
                counts[cell, label] = same + 1
                counts[cell, _MAX_CLASSES] = every + 1
            log_strong += math.log(above_strong / below_strong)
            log_weak += math.log(above_weak / below_weak)
        for row in range(sample.bounds[stratum], stop):
            counts[np.uint64(cells[row]), np.uint64(sample.classes[row])] = 0
            counts[np.uint64(cells[row]), _MAX_CLASSES] = 0
        # The variables may matter in this stratum or not, so the two cases are averaged.
        margin = max(log_strong, log_weak) - _STRATUM_COST
        total += max(margin, 0.0) + math.log1p(math.exp(-abs(margin)))
    return total


@kernel
def blank_counts() -> Array:
    """Room for `evidence` to count in: for each cell, the rows of each class and their total."""
    return np.zeros((_CELLS, _MAX_CLASSES + 1), np.int32)


@kernel
def _run_tests(values: Array, tests: Ints, sample: Sample) -> Floats:
    """(T,): the evidence for each test, given the (V, R) values of the variables."""
    results = np.empty(len(tests))
    cells = np.empty(len(sample.rows), np.int64)
    counts = blank_counts()
    for test in range(len(tests)):
        first = values[tests[test, 0]]
        second = values[tests[test, 1]]
        third = values[tests[test, 2]]
        # Odd multipliers that keep small values apart. A variable that is absent gets zero.
        second_stride = 67 * (tests[test, 1] != NONE)
        third_stride = 1237 * (tests[test, 2] != NONE)
        if tests[test, 3]:
            for row in range(len(cells)):
                cell = compare(first[row], second[row]) + third_stride * third[row]
                cells[row] = cell & (_CELLS - 1)
        else:
            for row in range(len(cells)):
                cell = first[row] + second_stride * second[row] + third_stride * third[row]
                cells[row] = cell & (_CELLS - 1)
        results[test] = evidence(cells, sample, counts)
    return results

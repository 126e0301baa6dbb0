"""The M-step of EM for conditional probability tables, compiled and in flat arrays.

Three levels lie between the expected counts and the next weights:

- A *weight* of the forward-backward pass is a product of a few entries of the tables, such as a
  transition probability times the probability of the reward. `WeightLayout` says which.
- An *entry* of a table is a product of parameters, as its `ParameterBlock`s say.
- A row of *parameters* is one distribution, which is either known or estimated from its counts.

Counts are summed down these levels, and probabilities are multiplied back up.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from ...numerics.arrays import Array, Floats, Ints
from ...numerics.kernels import inline_kernel, inner_kernel
from ...numerics.simd import keep_rolled
from .forward_backward import MIN_EMISSION_WEIGHT, MIN_TRANSITION_WEIGHT
from .priors import ParameterBlock


class WeightLayout:
    """Which entries of some tables make up each of a component's weights.

    The entries of the tables lie end to end in one flat array. After them come constants: S zeros,
    a one, and S more zeros. A link can read from those a factor of 1 for every state, or the
    indicator of any single state. Every link starts as a factor of 1, for the caller to change.

    Args:
        shapes: the shape of each table.
        n_states: S.
        n_rows: the component's number of rows of weights.
        n_links: the most entries of which one weight is a product.
        are_emissions: whether the rows are emission vectors.

    Attributes:
        offsets: where each table begins in the flat array, and last where the constants begin.
        one: the index of the constant 1.
        firsts, strides: (rows, links). The weight of state s in a row is the product, over the
            row's links, of the entries at `first + stride * s`.
        links: (rows, links, 2): the array of which those two are views.
    """

    def __init__(
        self,
        shapes: Sequence[tuple[int, ...]],
        n_states: int,
        n_rows: int,
        n_links: int,
        are_emissions: bool = False,
    ) -> None:
        self.shapes = shapes
        self.n_states = n_states
        self.are_emissions = are_emissions
        self.offsets = [0, *accumulate(map(math.prod, shapes))]
        self.one = self.offsets[-1] + n_states
        self.links = np.zeros((n_rows, n_links, 2), np.uint32)
        self.firsts = self.links[..., 0]
        self.strides = self.links[..., 1]
        self.firsts[:] = self.one

    def blank_entries(self) -> Floats:
        """Return the flat array, with zeros for the entries."""
        entries = np.zeros(self.one + self.n_states + 1)
        entries[self.one] = 1.0
        return entries

    def table_counts(self, counts: Floats) -> list[Floats]:
        """Return the counts of each table, given the (rows, S) `counts` of the weights."""
        entries = self.blank_entries()
        counts = np.ascontiguousarray(counts)  # Another layout would be compiled separately.
        _count_entries(counts, counts, 0.0, self.links, entries)
        spans = zip(pairwise(self.offsets), self.shapes, strict=True)
        return [entries[first:last].reshape(shape) for (first, last), shape in spans]


class TableMStep:
    """The M-step for some tables. Calling it is explained at `components.MStep`.

    Args:
        layout: how the tables make up the weights.
        blocks: for each table, the blocks of parameters whose product it is.
    """

    def __init__(self, layout: WeightLayout, blocks: Sequence[Sequence[ParameterBlock]]) -> None:
        offsets = layout.offsets
        n_parameters = sum(math.prod(block.shape) for table in blocks for block in table)
        # The parameter after the last stands for a factor of 1.
        parameter_of = np.full((max(map(len, blocks)), offsets[-1]), n_parameters)
        given = np.empty(n_parameters)
        spans = []
        first = 0
        for table, table_blocks in enumerate(blocks):
            for factor, block in enumerate(table_blocks):
                size = math.prod(block.shape)
                indices = parameter_of[factor, offsets[table] : offsets[table + 1]]
                np.add(block.cells, first, out=indices, where=block.cells < size)
                is_known = block.known is not None
                values = block.known if is_known else block.prior
                given[first : first + size].reshape(block.shape)[:] = values
                spans.append((first, first + size, block.shape[-1], is_known))
                first += size
        self._layout = layout
        self._parameter_of = parameter_of.view(np.uint64)
        self._spans = np.array(spans)
        self._given = given
        self._parameters = np.zeros(n_parameters + 1)
        self._entries = layout.blank_entries()
        self._row = np.empty(layout.n_states)

    def __call__(
        self, counts: Floats, earlier: Floats, momentum: float, variational: bool, weights: Array
    ) -> None:
        layout = self._layout
        entries = self._entries
        _count_entries(counts, earlier, momentum, layout.links, entries)
        _estimate(
            entries, variational, self._parameter_of, self._spans, self._given, self._parameters
        )
        _fill_weights(entries, layout.links, layout.are_emissions, self._row, weights)


@inline_kernel
def _count_entries(
    counts: Floats, earlier: Floats, momentum: float, links: Array, entries: Floats
) -> None:
    """Fill the entries with their counts, and leave the constants after them alone.

    Args:
        counts, earlier: (rows, S): the counts of the weights from the last two E-steps.
        momentum: the fraction of their change that is added again. No count falls by over half.
        links, entries: as in `WeightLayout`.
    """
    n_states = counts.shape[1]
    n_entries = len(entries) - 2 * n_states - 1
    for entry in range(n_entries):
        entries[entry] = 0.0
    for row in range(len(links)):
        for link in range(links.shape[1]):
            entry, stride = links[row, link, 0], links[row, link, 1]
            for state in range(n_states if entry < n_entries else 0):
                keep_rolled()
                count = counts[row, state]
                extrapolated = count + momentum * (count - earlier[row, state])
                entries[entry] += extrapolated if extrapolated > 0.5 * count else 0.5 * count
                entry += stride


@inline_kernel
def _estimate(
    entries: Floats,
    variational: bool,
    parameter_of: Array,
    spans: Ints,
    given: Floats,
    parameters: Floats,
) -> None:
    """Turn the entries' counts into probabilities.

    Args:
        entries: the flat array of a `WeightLayout`.
        variational: whether to use exp E[log p], in place of the posterior mean of p.
        parameter_of: (factors, entries): the parameters whose product each entry is.
        spans: (blocks, 4): each block's first parameter, its end, the length of its rows, and
            whether it is known.
        given: (parameters,): the value of a known parameter, and the pseudo-count of any other.
        parameters: (parameters + 1,): a workspace.
    """
    for parameter in range(len(given)):
        keep_rolled()
        parameters[parameter] = given[parameter]
    for factor in range(len(parameter_of)):
        for entry in range(parameter_of.shape[1]):
            keep_rolled()
            parameters[parameter_of[factor, entry]] += entries[entry]
    for block in range(len(spans)):
        length = spans[block, 2]
        is_known = spans[block, 3]
        for first in range(spans[block, 0], spans[block, 1], length):
            total = 0.0
            for parameter in range(first, first + length):
                keep_rolled()
                total += parameters[parameter]
            scale = 1 / (exp_digamma(total) if variational else total)
            for parameter in range(first, first + length):
                keep_rolled()
                count = parameters[parameter]
                weight = exp_digamma(count) if variational else count
                parameters[parameter] = given[parameter] if is_known else weight * scale
    parameters[-1] = 1.0
    for entry in range(parameter_of.shape[1]):
        product = 1.0
        for factor in range(len(parameter_of)):
            keep_rolled()
            product *= parameters[parameter_of[factor, entry]]
        entries[entry] = product if product > MIN_TRANSITION_WEIGHT else MIN_TRANSITION_WEIGHT


@inner_kernel
def exp_digamma(x: float) -> float:
    """Return exp(digamma(x)) to seven digits, for x > 0.

    Under a Dirichlet posterior alpha, exp E[log p_i] is this of alpha_i over this of their sum. We
    use the asymptotic series at x + 4, and the recurrence digamma(x) = digamma(x + 1) - 1 / x.
    """
    y = x + 3.5
    r = 1 / (y * y)
    series = y * (1 + r * (1 / 24 - r * (37 / 5760 - r * (10313 / 2903040 - r * 0.00395))))
    # The exponent is minus the sum of 1 / (x + k) for k from 0 to 3, with a single division.
    outer = x * (x + 3)
    inner = (x + 1) * (x + 2)
    return series * math.exp(-(2 * x + 3) * (outer + inner) / (outer * inner))


@inline_kernel
def _fill_weights(
    entries: Floats, links: Array, are_emissions: bool, products: Floats, weights: Array
) -> None:
    """Multiply the entries into weights.

    Args:
        entries, links: as in `WeightLayout`.
        are_emissions: if so, each row is scaled to a peak of 1. That favours no path, and keeps
            the product of many sensors within the range of float32.
        products: (S,): a workspace.
        weights: (rows, S or more): receives the result.
    """
    floor = MIN_EMISSION_WEIGHT if are_emissions else MIN_TRANSITION_WEIGHT
    for row in range(len(links)):
        peak = 1e-300 if are_emissions else 1.0
        for state in range(len(products)):
            product = 1.0
            for link in range(links.shape[1]):
                keep_rolled()
                product *= entries[links[row, link, 0] + links[row, link, 1] * state]
            products[state] = product
            peak = product if product > peak else peak
        scale = 1 / peak
        for state in range(len(products)):
            keep_rolled()
            weight = products[state] * scale
            weights[row, state] = weight if weight > floor else floor

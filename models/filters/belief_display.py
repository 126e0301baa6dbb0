"""How a notebook shows a belief of any kind, from its weighted states alone.

Numbered states, and Python objects, get their probabilities. Real numbers and vectors get their
mean and standard deviation. Shapes use N for a belief's weighted states.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .. import display
from ..display import MAX_ROWS
from ..numerics.arrays import Array, Floats

_Single = tuple[Array, Floats]
"""One belief: its (N, ...) states and their (N,) weights."""

_HISTOGRAM_TAIL = 0.001
"""A histogram leaves out this much weight at each end, so that outliers do not stretch it."""


def belief_parts(
    states: Array, weights: Floats, is_sampled: bool, names: Sequence[str] | None
) -> list[str]:
    """Describe one belief, or the first beliefs of a batch.

    Args:
        states, weights: what `Belief.weighted_states` returned.
        is_sampled: whether the states are particles.
        names: those of the numbered states, if they are known.

    Returns:
        The parts for `display.summary`.
    """
    *batch, count = weights.shape
    facts: dict[str, object] = {"beliefs": " x ".join(f"{size:,}" for size in batch) or None}
    if is_sampled:
        facts["particles"] = count
    if not weights.size:
        return [display.facts(facts)]
    if is_sampled and not batch:
        facts["effective sample size"] = 1 / np.square(weights).sum()
    if "state" in (states.dtype.names or ()):  # A `StepModel` keeps each state's observation too.
        states = states["state"]
    is_numbered = states.dtype.kind in "iub" and states.shape == weights.shape
    is_discrete = is_numbered or states.dtype.kind not in "iubf"

    if not batch:
        if is_discrete:
            return [display.facts(facts), _probabilities([(states, weights)], names)]
        has_histogram = is_sampled and states.size == count
        histogram = _histogram(states.ravel(), weights) if has_histogram else ""
        return [display.facts(facts), _moments(states, weights), histogram]

    numbers = range(min(math.prod(batch), MAX_ROWS))
    places = [tuple(map(int, np.unravel_index(number, batch))) for number in numbers]
    shown = [(states[place], weights[place]) for place in places]
    rows = [", ".join(map(str, place)) for place in places]
    if is_discrete:
        return [display.facts(facts), _probabilities(shown, names, rows, math.prod(batch))]
    means, deviations = np.array([_mean_and_deviation(*each) for each in shown]).swapaxes(0, 1)
    shape = (math.prod(batch), states.size // weights.size)
    return [
        display.facts(facts),
        display.table("mean", means, rows, _coordinates(shape[1]), shape=shape),
        display.table("standard deviation", deviations, rows, _coordinates(shape[1]), shape=shape),
    ]


def _probabilities(
    beliefs: list[_Single],
    names: Sequence[str] | None,
    rows: list[str] | None = None,
    batch_size: int = 1,
) -> str:
    """Return bars for one belief, or a table for a batch.

    Args:
        beliefs: those to show.
        names: as for `belief_parts`.
        rows: a label for each belief, if they come from a batch.
        batch_size: how many beliefs that batch holds.
    """
    distinct, cells = _total_weights(beliefs)
    shown = np.sort(np.argsort(-cells.sum(axis=0), kind="stable")[:MAX_ROWS])
    labels = [names[state] if names else str(state) for state in distinct[shown]]
    caption = "P(state)" + (f", for the {MAX_ROWS} likeliest" if len(distinct) > MAX_ROWS else "")
    if rows is None:
        return display.bars(caption, labels, cells[0, shown])
    shape = (batch_size, len(shown))
    return display.table(caption, cells[:, shown], rows, labels, shaded=True, shape=shape)


def _total_weights(beliefs: list[_Single]) -> tuple[Array, Floats]:
    """Return the V distinct states of B beliefs in order, and their (B, V) probabilities."""
    states = np.concatenate([own for own, _ in beliefs])
    if states.dtype.kind not in "iub":  # Python objects may have neither an order nor a hash.
        states = np.array([str(state) for state in states], object)
    distinct, codes = np.unique(states, return_inverse=True)
    pairs = zip(codes.reshape(len(beliefs), -1), beliefs, strict=True)
    return distinct, np.array([np.bincount(own, w, len(distinct)) for own, (_, w) in pairs])


def _coordinates(size: int) -> list[str]:
    return ["x"] if size == 1 else [f"x[{index}]" for index in range(min(size, MAX_ROWS))]


def _mean_and_deviation(states: Array, weights: Floats) -> Floats:
    """Return a (2, D) array for the first D numbers of the state, which is read as a vector."""
    vectors = states.reshape(len(weights), -1)[:, :MAX_ROWS]
    mean = weights @ vectors
    # A sigma point's weight may be negative, so round-off can take a variance below zero.
    return np.array([mean, np.sqrt(np.maximum(weights @ np.square(vectors - mean), 0))])


def _moments(states: Array, weights: Floats) -> str:
    size = states.size // len(weights)
    cells = _mean_and_deviation(states, weights).T
    columns = ["mean", "standard deviation"]
    return display.table("the state", cells, _coordinates(size), columns, shape=(size, 2))


def _histogram(values: Floats, weights: Floats) -> str:
    """Return bars for (N,) particles that are single numbers, unless all are alike."""
    tails = [_HISTOGRAM_TAIL, 1 - _HISTOGRAM_TAIL]
    low, high = np.quantile(values, tails, weights=weights, method="inverted_cdf")
    # Bins that are narrower than the round-off of their ends cannot be made.
    if not 1e-9 * abs(high) < high - low < math.inf:
        return ""
    totals, edges = np.histogram(values, MAX_ROWS, (low, high), weights=weights)
    decimals = max(1 - math.floor(math.log10(edges[1] - edges[0])), 0)
    labels = [f"{left:z.{decimals}f} to {right:z.{decimals}f}" for left, right in pairwise(edges)]
    return display.bars("P(x)", labels, totals)

"""The compiled pass of a linear model's means over whole episodes, once the factors are known."""

from collections.abc import Sized

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.kernels import kernel

LANES = 32
"""Episodes that share a path are filtered this many at a time, which fills vector registers."""
_TILE_STEPS = 8
"""Their numbers are gathered for this many steps at once, so that memory is read in runs."""


@kernel
def filter_means(
    state_axis: Sized,
    channel_axis: Sized,
    lane_axis: Sized,
    model: tuple[Floats, ...],
    tree: tuple[Floats, ...],
    nodes: Ints,
    shares_path: bool,
    controls: Floats,
    readings: Floats,
    bounds: Ints,
    means: Floats,
    innovations: Floats,
    log_likelihoods: Floats,
) -> None:
    """Run the filter's means through some episodes.

    Args:
        state_axis, channel_axis: the model's `loop_axes`.
        lane_axis: a tuple as long as the number of episodes to work on side by side. That must be 1
            unless they share a path.
        model: its `mean_arrays`.
        tree: the arrays of a `FactorTree`.
        nodes: the factor of each step.
        shares_path: whether `nodes` is one path for all episodes, or has a row for each step.
        controls, readings, bounds: (N, U), (N, K) and (E + 1,), as in a `Series`.
        means, innovations: (N, D) and (N, K), for the results. The second may have no rows.
        log_likelihoods: (N,), for the log density of the episode's readings up to each step.
    """
    transition, control, transition_offset, sensor, sensor_offset, start_mean = model
    factors, reciprocals, log_scales = tree
    size, channels, lanes = len(state_axis), len(channel_axis), len(lane_axis)
    # A tile holds, for each step and lane, the mean, the prediction, the reading and then the total
    # log density. These are where the last three begin. Step 0 is the last of the tile before.
    predicted = size
    reading = 2 * size
    total = 2 * size + channels
    tile = np.zeros((_TILE_STEPS + 1, total + 1, lanes))
    for group in range(0, len(bounds) - 1, lanes):
        firsts = bounds[group : group + lanes + 1]
        longest = 0
        for lane in range(len(firsts) - 1):
            longest = max(longest, firsts[lane + 1] - firsts[lane])
            tile[0, total, lane] = 0.0
        path = 0 if shares_path else firsts[0]
        for start in range(0, longest, _TILE_STEPS):
            steps = min(_TILE_STEPS, longest - start)
            for t in range(steps):
                offset = transition_offset if start + t else start_mean
                for i in range(size):
                    for lane in range(lanes):
                        tile[t + 1, predicted + i, lane] = offset[i]
            for lane in range(len(firsts) - 1):
                for t in range(min(steps, firsts[lane + 1] - firsts[lane] - start)):
                    row = np.uint64(firsts[lane] + start + t)
                    for i in range(channels):
                        tile[t + 1, reading + i, lane] = readings[row, i] - sensor_offset[i]
                    for j in range(controls.shape[1] if start + t else 0):
                        for i in range(size):
                            tile[t + 1, predicted + i, lane] += control[i, j] * controls[row, j]

            for t in range(steps):
                node = np.uint64(nodes[path + start + t])
                for i in range(size if start + t else 0):
                    for lane in range(lanes):
                        value = tile[t + 1, predicted + i, lane]
                        for j in range(size):
                            value += transition[i, j] * tile[t, j, lane]
                        tile[t + 1, predicted + i, lane] = value
                for lane in range(lanes):
                    tile[t + 1, total, lane] = tile[t, total, lane] + log_scales[node]
                for i in range(channels):
                    reciprocal = reciprocals[node, i]
                    for lane in range(lanes):
                        value = tile[t + 1, reading + i, lane]
                        for j in range(size):
                            value -= sensor[i, j] * tile[t + 1, predicted + j, lane]
                        for j in range(i):
                            value -= factors[node, i, j] * tile[t + 1, reading + j, lane]
                        value = value * reciprocal if reciprocal else 0.0
                        tile[t + 1, reading + i, lane] = value  # Now the whitened innovation.
                        tile[t + 1, total, lane] -= 0.5 * value * value
                for i in range(size):
                    for lane in range(lanes):
                        value = tile[t + 1, predicted + i, lane]
                        for j in range(channels):
                            value += factors[node, channels + i, j] * tile[t + 1, reading + j, lane]
                        tile[t + 1, i, lane] = value

            for lane in range(len(firsts) - 1):
                for t in range(min(steps, firsts[lane + 1] - firsts[lane] - start)):
                    row = np.uint64(firsts[lane] + start + t)
                    for i in range(size):
                        means[row, i] = tile[t + 1, i, lane]
                    if len(innovations):
                        for i in range(channels):
                            innovations[row, i] = tile[t + 1, reading + i, lane]
                    log_likelihoods[row] = tile[t + 1, total, lane]
            for i in range(total + 1):
                for lane in range(lanes):
                    tile[0, i, lane] = tile[steps, i, lane]

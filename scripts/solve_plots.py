"""The picture of the bounds over time that `beliefgym solve` writes."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..models.io.files import atomic_path
from ..models.solvers.pomdp.solution import Bounds

_LEAST_GAP_SHOWN = 1e-12
"""A smaller gap is drawn as this, since a logarithmic axis has no zero."""


def plot_bounds(history: list[Bounds], path: Path) -> None:
    """Plot the bounds on the start's value against time, and beside them their gap.

    Args:
        history: the bounds at each time that the solver recorded them.
        path: the picture to write.
    """
    seconds, _, lower, upper = np.array(history).T
    figure = Figure((10, 3.8), layout="constrained")
    values, gaps = figure.subplots(1, 2, sharex=True)
    style: dict[str, Any] = {"where": "post", "marker": "o", "markevery": [-1], "markersize": 4}
    values.fill_between(seconds, lower, upper, step="post", color="#eeeeee")
    values.step(seconds, upper, color="#c8552b", label=f"upper bound, {upper[-1]:.6g}", **style)
    values.step(seconds, lower, color="#1f6fb2", label=f"lower bound, {lower[-1]:.6g}", **style)
    values.set(title="The optimal value at the start", xscale="log")
    values.legend(frameon=False)
    gaps.step(seconds, np.maximum(upper - lower, _LEAST_GAP_SHOWN), color="#444444", **style)
    gaps.set(title="The gap", yscale="log")
    for axes in (values, gaps):
        axes.set_xlabel("seconds")
        axes.spines[["right", "top"]].set_visible(False)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, dpi=120)

"""The panels of a comparison's figures. All show the discounted return, in each agent's colour."""

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullFormatter

from ...agents.comparison.results import Results
from ...models.numerics.arrays import Floats
from .axis_range import AxisRange, are_hopeless, axis_range
from .cells import number

_MAX_SWEEP_TICKS = 6
"""A sweep of up to this many values gets a tick at each."""

_LOG_SCALE_RATIO = 20
"""An axis is logarithmic if its largest value is over this many times its smallest."""

_AGENT_COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#000000",
]
"""Okabe and Ito's colours, then Tol's, which readers with colour blindness can tell apart."""

_AGENT_MARKERS = "osD^vPX"
"""Matplotlib's codes for the markers, which tell agents apart in black and white."""

_OPTIMUM_BAND_STYLE: Mapping[str, Any] = {
    "facecolor": "0.85",
    "edgecolor": "0.6",
    "linewidth": 1.5,
    "zorder": 0,
}
"""The band between the bounds on the optimum. Its edge keeps it in view where they are equal."""

_REFERENCE_LINES = {
    "memoryless": ("best memoryless", "-."),
    "constant": ("best constant action", "--"),
    "random": ("random policy", ":"),
}
"""The label and the line style for each reference policy."""

_WORST_SEED: Mapping[str, Any] = {"marker": "x", "color": "0.2", "markersize": 4, "linestyle": ""}
"""The mark for a learner's worst seed."""

_TEXT_BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}
"""Keeps lines from running through a value that is written in a panel."""

_HOPELESS_START = -1
"""A point of a good learner's curve may be left off the scale if its score is below this."""

Legend = dict[str, Artist]


class PanelPainter:
    """Draws the panels of a study's figures.

    Each public method draws one world or sweep, and returns its entries for the legend.

    Args:
        results: the study's results.

    Attributes:
        table: the rows of `results.table` that have scores.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.table = results.table[results.table.seeds > 0]
        styles = zip(results.agents, cycle(_AGENT_COLOURS), cycle(_AGENT_MARKERS), strict=False)
        self.styles: dict[str, dict[str, Any]] = {
            agent: {"color": colour, "marker": marker} for agent, colour, marker in styles
        }

    def scores(self, axes: Axes, rows: pd.DataFrame) -> Legend:
        """Draw each agent's mean and interval from these `rows` of `table`, on `axes`."""
        first = rows.iloc[0]
        shown = _range_for(rows[~are_hopeless(rows)])
        self._forest_plot(axes, rows, "discounted", shown)
        legend = _optimum(axes.axvline, axes.axvspan, first)
        for index, row in enumerate(rows.to_dict("records")):
            if row["worst_discounted"] >= shown.low:
                (legend["worst seed"],) = axes.plot(row["worst_discounted"], index, **_WORST_SEED)
        # A reference far below the agents would squeeze them into a corner, so it is only named.
        low, high = shown.clip(*axes.get_xlim())
        nearest = low - (high - low) / 2
        distant = []
        for name in _REFERENCE_LINES:
            if first[name] < nearest:
                distant.append(f"{name}: {number(first[name])}")
            else:
                legend |= _reference_line(axes.axvline, first, name)
                low = min(low, first[name] - 0.05 * (high - low))
        axes.set_xlim(low, high)
        axes.set_xlabel("discounted return" + (_in_brackets(distant) if distant else ""))
        return legend

    def differences(self, axes: Axes, rows: pd.DataFrame) -> Legend:
        """Draw on `axes` how far each agent is behind the best, from these `rows`."""
        best = rows.agent.iloc[0]
        leads = rows[rows.agent == best]
        summary = self.table[self.table.world == rows.world.iloc[0]]
        gaps = pd.DataFrame(
            {
                "agent": leads.other,
                "gap": -leads.difference,
                "gap_low": -leads.difference_high,
                "gap_high": -leads.difference_low,
            }
        )
        kept = gaps[~gaps.agent.isin(summary.agent[are_hopeless(summary)])]
        kept = kept if len(kept) else gaps[:1]
        shown = axis_range([0.0, *kept.gap], kept.gap_low, kept.gap_high)
        self._forest_plot(axes, gaps, "gap", shown)
        axes.axvline(0, color="0.3", linewidth=1)
        axes.set_xlim(shown.clip(*axes.get_xlim()))
        axes.set_xlabel(f"discounted return minus that of {shortened(best)}")
        return {}

    def _forest_plot(self, axes: Axes, rows: pd.DataFrame, name: str, shown: AxisRange) -> None:
        """Draw a line for each agent, with its mean and its interval.

        Args:
            axes: where to draw.
            rows: one for each agent.
            name: the column of the means.
            shown: a mean below this range is written beside an arrow at the panel's edge.
        """
        for index, (agent, mean, margins) in enumerate(
            zip(rows.agent, rows[name], _margins(rows, name).T, strict=True)
        ):
            style = self.styles[agent]
            if mean >= shown.low:
                axes.errorbar(mean, index, xerr=margins[:, None], capsize=3, markersize=5, **style)
            else:
                text = f"\N{BLACK LEFT-POINTING TRIANGLE} {number(mean)}"
                place: dict[str, Any] = {
                    "transform": axes.get_yaxis_transform(),
                    "va": "center_baseline",
                }
                axes.text(0.01, index, text, color=style["color"], bbox=_TEXT_BACKING, **place)
        axes.set_yticks(range(len(rows)), [shortened(label) for label in rows.agent])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.locator_params(axis="x", nbins=5)
        axes.ticklabel_format(axis="x", useOffset=False)
        axes.grid(axis="y", color="0.92")

    def _line(
        self, axes: Axes, xs: Any, rows: pd.DataFrame, shown: AxisRange, **style: Any
    ) -> Artist:
        """Join the discounted returns of some `rows` at the places `xs`, on `axes` in a `style`.

        A return below the range that is `shown` leaves the panel, and an arrow marks its place.
        """
        below = (rows.discounted < shown.low).to_numpy()
        xs, returns = np.asarray(xs), rows.discounted.to_numpy()
        line = axes.add_artist(Line2D(xs, returns, markersize=4, **style))
        # The artist above does not affect the scale, which these points set.
        axes.update_datalim(np.column_stack([xs, np.where(below, np.nan, returns)]))
        axes.update_datalim(np.column_stack([xs, xs]), updatey=False)
        axes.autoscale_view()
        arrows: dict[str, Any] = {
            "marker": "v",
            "linestyle": "",
            "transform": axes.get_xaxis_transform(),
        }
        axes.add_artist(Line2D(xs[below], np.full(below.sum(), 0.02), **style | arrows))
        return line

    def curves(self, axes: Axes, rows: pd.DataFrame) -> Legend:
        """Draw on `axes` the learning curves in these `rows`, and the other agents as lines."""
        summary = self.table[self.table.world == rows.world.iloc[0]]
        first = summary.iloc[0]
        kept = summary[~are_hopeless(summary)]
        points = rows.discounted[rows.agent.isin(kept.agent)]
        early_scores = points.map(self.results.worlds[first.world].score)
        shown = _range_for(kept, points[~(early_scores < _HOPELESS_START)])

        legend: Legend = {}
        for agent, curve in rows.groupby("agent", sort=False):
            style = self.styles[str(agent)]
            legend[str(agent)] = self._line(axes, curve.steps, curve, shown, **style)
        for row in summary[~summary.agent.isin(rows.agent)].to_dict("records"):
            if row["discounted"] >= shown.low:
                colour = self.styles[row["agent"]]["color"]
                legend[row["agent"]] = axes.axhline(row["discounted"], color=colour, ls="--", lw=1)
        if first.memoryless >= shown.low:
            legend |= _reference_line(axes.axhline, first, "memoryless")
        legend |= _optimum(axes.axhline, axes.axhspan, first)
        # Few seeds make wide bands, which must not flatten the curves: fix the scale first. It
        # does take in the narrowest final band, or mere noise would be magnified into a result.
        finals = rows.drop_duplicates("agent", keep="last").dropna(subset="discounted_low")
        finals = finals[finals.discounted >= shown.low]
        low, high = axes.get_ylim()
        if len(finals):
            narrowest = finals.iloc[(finals.discounted_high - finals.discounted_low).argmin()]
            low, high = min(low, narrowest.discounted_low), max(high, narrowest.discounted_high)
        low, high = shown.clip(low, high)
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
        for agent, curve in rows.groupby("agent", sort=False):
            ends = curve.discounted_low, curve.discounted_high
            colour = self.styles[str(agent)]["color"]
            axes.fill_between(curve.steps, *ends, color=colour, alpha=0.12, linewidth=0)
        _choose_x_scale(axes, rows.steps)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.ticklabel_format(axis="y", useOffset=False)
        below = summary[summary.discounted < shown.low]
        distant = [
            f"{row['agent']}: {number(row['discounted'])}" for row in below.to_dict("records")
        ]
        label = "steps of experience" + (
            _in_brackets(distant, "off the scale are ") if distant else ""
        )
        axes.set(xlabel=label, ylabel="discounted return")
        return legend

    def sweep(self, axes: Axes, rows: pd.DataFrame) -> Legend:
        """Draw on `axes` each agent's return against the setting that these `rows` vary."""
        legend: Legend = {}
        spare = cycle(_AGENT_COLOURS)
        shown = _range_for(rows[~are_hopeless(rows)])
        for agent, line in rows.groupby("agent", sort=False):
            style = self.styles.setdefault(str(agent), {"color": next(spare), "marker": "*"})
            legend[str(agent)] = self._line(axes, line.value, line, shown, **style)
            if len(inside := line[line.discounted >= shown.low]):
                margins = _margins(inside, "discounted")
                axes.errorbar(inside.value, inside.discounted, margins, capsize=3, ls="", **style)
        optimum = (
            rows.dropna(subset=["optimum_low", "optimum_high"])
            .drop_duplicates("value")
            .sort_values("value")
        )
        if len(optimum):
            ends = optimum.optimum_low, optimum.optimum_high
            legend["optimum"] = axes.fill_between(optimum.value, *ends, **_OPTIMUM_BAND_STYLE)
        axes.set_ylim(shown.clip(*axes.get_ylim()))
        _choose_x_scale(axes, rows.value)
        if len(tried := sorted(set(rows.value))) <= _MAX_SWEEP_TICKS:
            axes.set_xticks(tried, [f"{value:g}" for value in tried])
        axes.set(xlabel=rows.option.iloc[0], ylabel="discounted return")
        return legend


def _range_for(rows: pd.DataFrame, others: Iterable[float] = ()) -> AxisRange:
    """The range for a panel that must show these `rows`, their optimum, and some `others`."""
    required = [*rows.discounted, *rows.optimum_low, *rows.optimum_high, *others]
    return axis_range(required, rows.discounted_low, rows.discounted_high)


def _margins(rows: pd.DataFrame, name: str) -> Floats:
    """The (2, rows) distances from the means in the column `name` down and up to their ends."""
    return np.array([rows[name] - rows[f"{name}_low"], rows[f"{name}_high"] - rows[name]])


def _in_brackets(values: list[str], opening: str = "") -> str:
    """Further lines for an axis's label, which name some `values` that are off the scale."""
    return "\n" + shortened(f"({opening}{', '.join(values)})", 45)


def _reference_line(line: Callable[..., Artist], row: Any, name: str) -> Legend:
    """Draw a reference policy's value with `line`, if the world's `row` has it under `name`."""
    if math.isnan(row[name]):
        return {}
    label, dashes = _REFERENCE_LINES[name]
    return {label: line(row[name], color="0.45", linestyle=dashes, linewidth=1)}


def _optimum(line: Callable[..., Artist], span: Callable[..., Artist], row: Any) -> Legend:
    """Draw the bounds on the optimum as a `span`, or as a `line` if only the upper is known."""
    if math.isnan(row.optimum_high):
        return {}
    if math.isnan(row.optimum_low):
        return {"upper bound on the optimum": line(row.optimum_high, color="0.2", linewidth=1)}
    return {"optimum": span(row.optimum_low, row.optimum_high, **_OPTIMUM_BAND_STYLE)}


def _choose_x_scale(axes: Axes, values: "pd.Series[float]") -> None:
    if 0 < _LOG_SCALE_RATIO * values.min() < values.max():
        axes.set_xscale("log")
        # The default labels are mathematical text, which is off so that names stay text.
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())


def shortened(label: str, width: int = 30) -> str:
    """Wrap a `label` to two lines of this `width`. Its end is kept, where sweeps differ."""
    kept = label if len(label) <= 2 * width else f"{label[: width - 1]}…{label[-width:]}"
    return "\n".join(textwrap.wrap(kept, width))

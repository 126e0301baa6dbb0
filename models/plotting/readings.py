"""Draw a `GaussianPOMDP`: the density of each real reading in each state, and the rewards."""

import numpy as np
from scipy import stats

from ..gaussian_pomdp.sensors import Sensors
from ..gaussian_pomdp.skew import skewed
from ..io.files import PathLike
from ..tabular.mdp import MDP
from .figure import PlotFigure
from .fonts import fonts_for

_PANEL_INCHES = (4.0, 2.8)
"""The width and the height of one panel."""
_PANELS_ACROSS = 3
"""The most panels in a row."""
_DRAWN_DEVIATIONS = 4
"""A density is drawn for so many scales of its noise on each side of its mean."""
_MAX_NAMED_STATES = 10
"""With more states than this the colours repeat, so there is no legend."""
_MAX_NAMED_ACTIONS = 12
"""With more actions than this their names would overlap, so the axis shows their numbers."""


def draw_readings(process: MDP, sensors: Sensors, path: PathLike | None) -> PlotFigure:
    """Draw a panel for each real reading and one for the rewards, with a colour for each state.

    Args:
        process: the hidden states.
        sensors: what they show. If that depends on the action, the first action's is drawn.
        path: a PNG, SVG or PDF file to save the picture in, if any.

    Returns:
        The Matplotlib figure.
    """
    states = np.flatnonzero(~process.terminal)
    n_panels = len(sensors.real_names) + 1
    across = min(n_panels, _PANELS_ACROSS)
    down = -(-n_panels // across)
    depends = (sensors.means[:-1] != sensors.means[0]).any()
    after = f", after {process.action_names[0]}" if depends else ""
    offsets = np.linspace(-_DRAWN_DEVIATIONS, _DRAWN_DEVIATIONS, 101)[:, None]
    standard = stats.t.pdf(offsets, sensors.degrees_of_freedom)
    with fonts_for([*sensors.names, *process.action_names, *process.state_names]):
        size = (across * _PANEL_INCHES[0], down * _PANEL_INCHES[1])
        figure = PlotFigure(figsize=size, layout="constrained")
        for index, name in enumerate(sensors.real_names):
            axes = figure.add_subplot(down, across, index + 1)
            scales = np.sqrt(sensors.covariances[0, states, index, index])
            noise = skewed(offsets, sensors.skews[index])
            density = standard / np.gradient(noise, offsets[:, 0], axis=0)
            axes.plot(sensors.means[0, states, index] + noise * scales, density / scales)
            axes.set_xlabel(name + after, parse_math=False)
            axes.set(ylabel="density", ylim=(0, None))

        axes = figure.add_subplot(down, across, n_panels)
        actions = np.arange(process.n_actions)
        width = 0.8 / len(states)
        for place, state in enumerate(states):
            centres = actions + (place - (len(states) - 1) / 2) * width
            name = process.state_names[state]
            # Matplotlib leaves a label that begins with an underscore out of the legend.
            label = f"state {name}" if name.isdecimal() else f" {name}".replace("$", r"\$")
            axes.bar(centres, process.rewards[state], width, label=label)
        axes.set(xlabel="action", ylabel="mean reward")
        if len(actions) <= _MAX_NAMED_ACTIONS:
            axes.set_xticks(actions, process.action_names, parse_math=False)
        if len(states) <= _MAX_NAMED_STATES:
            figure.legend(loc="outside right upper")
        figure.save(path)
    return figure

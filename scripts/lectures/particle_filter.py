"""The particle filter's three phases, move, weigh and resample, on an agent's own particles.

Nothing here filters. The agent plays its episode, and its filter reports the stages of each update.
The filter resamples at the start of an update, where textbooks resample at the end. The cycle is
the same, so a step's third slide shows the first stage of the next step's update.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...agents.belief_agent import BeliefAgent
from ...agents.evaluation.playthrough import Playthrough
from ...envs.rendering.canvas import Canvas
from ...envs.rendering.picture import Scene, WorldPicture
from ...envs.rendering.style import (
    BELIEF,
    FAINT_TEXT,
    FOREGROUND,
    NEUTRAL,
    PARTICLE,
    PLOT_BACKGROUND,
    Rect,
    number,
    percent,
)
from ...models.discrete import DiscreteModel
from ...models.filters.beliefs import Particles
from ...models.filters.particle import ParticleFilter
from ...models.filters.particle_steps import ParticleUpdate
from ...models.numerics.arrays import Floats, Ints
from .slide import LABEL_SIZE, TEXT_SIZE, Slide, draw_state_names, typeset

# Each state is a column, and more columns than this leave no room for their numbers.
MAX_SHOWN_STATES = 16
# Every particle is drawn, and this many are already dots of two points.
_MAX_SHOWN_PARTICLES = 1000
# With up to this many particles, a line joins each to the particle that it came from.
_MAX_JOINED_PARTICLES = 50
# The width of the rows' labels and the height of the states' names, in points.
_LABELS_WIDTH = 150
_NAMES_HEIGHT = 28
# The widest spacing of dots, and the diameter below which a light particle does not shrink.
_MAX_SPACING = 18.0
_MIN_DIAMETER = 4.5


class Phase(NamedTuple):
    """The N particles at the end of one phase, which are one row of a slide.

    Attributes:
        name: the row's label.
        states: (N,), the particles.
        weights: (N,), their weights, which sum to 1.
        parents: (N,), the particle in the row above that each came from, if it was drawn from one.
        likelihoods: for the phase that weighs, P(evidence | state) of each state with a particle.
    """

    name: str
    states: Ints
    weights: Floats
    parents: Ints | None = None
    likelihoods: dict[int, float] | None = None


@dataclass(frozen=True, eq=False)
class ParticleSlide(Slide):
    """One step of the filter as far as it has gone, with a row for each phase.

    Attributes:
        phases: the particles before the step, unless it is the first, and after each phase so far.
        state_names: the heading of each column.
        true_state: the hidden state after the step's action.
    """

    phases: tuple[Phase, ...]
    state_names: tuple[str, ...]
    true_state: int

    def draw(self, canvas: Canvas, rect: Rect, reveal: bool) -> None:
        count = len(self.state_names)
        table = rect.inset(left=_LABELS_WIDTH, top=_NAMES_HEIGHT)
        heading = table._replace(y=rect.y, height=_NAMES_HEIGHT - 4)
        true_state = self.true_state if reveal else None
        draw_state_names(canvas, heading, rect.x, self.state_names, true_state)
        rows = [table.cell(0, index, 1, 4).inset(bottom=8) for index in range(len(self.phases))]
        dots = []
        for row, phase in zip(rows, self.phases, strict=True):
            self._draw_row(canvas, row, phase)
            dots.append(_dot_layout(row.inset(top=18 * bool(phase.likelihoods)), phase, count))
        parents = self.phases[-1].parents
        if parents is not None and len(parents) <= _MAX_JOINED_PARTICLES:
            for (x0, y0, _), (x1, y1, _) in zip(dots[-2][parents], dots[-1], strict=True):
                canvas.line([x0, x1], [y0, y1], NEUTRAL, 1.2)
        for row, phase, layout in zip(rows, self.phases, dots, strict=True):
            for (x, y, size), weight in zip(layout.tolist(), phase.weights, strict=True):
                if weight:
                    canvas.mark("dot", x, y, size, PARTICLE)
                else:
                    canvas.mark("cross", x, y, 1.5 * size, FAINT_TEXT)
            self._write_numbers(canvas, row, phase)

    def _draw_row(self, canvas: Canvas, row: Rect, phase: Phase) -> None:
        """Draw the empty cells of `phase` in `row` of `canvas`, and its labels on their left."""
        count = len(self.state_names)
        for state in range(count):
            canvas.fill(row.cell(state, 0, count, 1).inset(left=2, right=2), PLOT_BACKGROUND, 4)
        is_latest = phase is self.phases[-1]
        left = row.x - _LABELS_WIDTH
        colour = PARTICLE if is_latest else FAINT_TEXT
        canvas.text(phase.name, left, row.centre[1], TEXT_SIZE + 2, colour, bold=is_latest)
        if phase.likelihoods:
            canvas.text("likelihood", row.x - 6, row.y + 10, LABEL_SIZE, FAINT_TEXT, align=1)
            canvas.text("belief", row.x - 6, row.bottom - 10, LABEL_SIZE, BELIEF, align=1)

    def _write_numbers(self, canvas: Canvas, row: Rect, phase: Phase) -> None:
        """Write each state's share of the weight in `phase`, and any likelihood, in its cell."""
        count = len(self.state_names)
        totals = np.bincount(phase.states, phase.weights, count)
        is_belief = phase.likelihoods is not None
        for state in range(count):
            cell = row.cell(state, 0, count, 1)
            lines = []
            if totals[state]:
                colour = BELIEF if is_belief else FAINT_TEXT
                lines.append((percent(totals[state]), cell.bottom - 10, colour, is_belief))
            if phase.likelihoods and state in phase.likelihoods:
                factor = f"\N{MULTIPLICATION SIGN}{number(phase.likelihoods[state], 2)}"
                lines.append((factor, cell.y + 10, FOREGROUND, False))
            for text, y, colour, bold in lines:
                x = cell.centre[0]
                width = min(canvas.measure(text, LABEL_SIZE, bold), cell.width - 4)
                # This covers the lines between the rows, which would cross the number.
                canvas.fill(Rect(x - width / 2, y - 7, width, 14), PLOT_BACKGROUND)
                canvas.text(
                    text, x, y, LABEL_SIZE, colour, align=0.5, bold=bold, max_width=cell.width
                )


def _dot_layout(row: Rect, phase: Phase, n_states: int) -> Floats:
    """Stack the particles of `phase` in the `n_states` cells of `row`.

    Returns:
        (N, 3): the x, y and diameter of each dot. Above the smallest size, its area is in
        proportion to its weight.
    """
    cell = row.cell(0, 0, n_states, 1).inset(4, 3, 4, 19)
    # The spacing is the widest at which the fullest cell's dots fit.
    fullest = int(np.bincount(phase.states).max())
    spacing = max(
        min(cell.width / across, cell.height / math.ceil(fullest / across), _MAX_SPACING)
        for across in range(1, fullest + 1)
    )
    across = int(cell.width / spacing + 1e-9)
    layout = np.empty((len(phase.states), 3))
    for state in np.unique(phase.states):
        members = np.flatnonzero(phase.states == state)
        level, place = np.divmod(np.arange(len(members)), across)
        offsets = place - (min(len(members), across) - 1) / 2
        layout[members, 0] = row.cell(state, 0, n_states, 1).centre[0] + spacing * offsets
        layout[members, 1] = cell.bottom - spacing * (level + 0.5)
    sizes = 0.86 * spacing * np.sqrt(phase.weights / phase.weights.max())
    layout[:, 2] = np.maximum(sizes, min(_MIN_DIAMETER, spacing / 2))
    return layout


def checked_filter(play: Playthrough) -> ParticleFilter:
    """Return the particle filter of the agent in `play`, or raise if it has none to show."""
    agent = play.agent
    if not (isinstance(agent, BeliefAgent) and isinstance(agent.filter, ParticleFilter)):
        raise ValueError(
            f"{play.label} has no particle filter. Leave out --agent, or give one such as "
            "qmdp:particles=10."
        )
    if agent.filter.n_particles > _MAX_SHOWN_PARTICLES:
        raise ValueError(
            f"The lecture draws every particle, up to {_MAX_SHOWN_PARTICLES:,}; "
            f"{play.label} has {agent.filter.n_particles:,}."
        )
    shown = play.picture.model if isinstance(play.picture, WorldPicture) else None
    if not (
        isinstance(shown, DiscreteModel)
        and isinstance(agent.model, DiscreteModel)
        and shown.n_states == agent.model.n_states
    ):
        raise ValueError(f"The particles of {play.label} are not states of this world.")
    return agent.filter


def particle_slides(play: Playthrough, episode: int) -> Iterator[ParticleSlide]:
    """Play an episode, and show each of its steps as three slides.

    Args:
        play: an agent with a particle filter, in a world with at most `MAX_SHOWN_STATES` states.
        episode: the episode's number.

    Yields:
        The slides. The last step has none for resampling, since no update follows it.
    """
    tracker = checked_filter(play)
    picture = play.picture
    assert isinstance(picture, WorldPicture)
    assert isinstance(picture.model, DiscreteModel)
    names = tuple(map(picture.name_state, range(picture.model.n_states)))
    updates: list[ParticleUpdate] = []
    tracker.on_update = updates.append
    play.reset(episode)
    update = updates.pop()
    phases: list[Phase] = []

    def slide(scene: Scene, name: str, *caption: str) -> ParticleSlide:
        title = f"Particle filter, step {scene.step}: {name}"
        return ParticleSlide(title, caption, tuple(phases), names, scene.now.state)

    while True:
        # The env appends to a scene's history, so the next step would change this one's.
        scene = replace(play.scene, history=tuple(play.scene.history))
        moved = update.moved[0]
        prior = np.exp(update.prior_log_weights[0])
        if scene.step:
            phases.append(Phase("1  Move", moved, prior, np.arange(len(moved))))
            yield slide(
                scene,
                "move",
                f"The agent's action was {typeset(picture.name_action(scene.now.action))}. Each "
                "particle moves by its own draw from P(x' | x, action).",
                "The observation has not been used yet.",
            )
        else:
            phases.append(Phase("1  Start", moved, prior))
            yield slide(
                scene, "start", f"{len(moved):,} particles are drawn from the start distribution."
            )

        belief = update.beliefs[0]
        phases.append(Phase("2  Weigh", belief.states, belief.weights, None, _likelihoods(update)))
        seen = f"The agent saw {typeset(picture.name_observation(scene.now.observation))}."
        yield slide(scene, "weigh", *_weighing_caption(seen, bool(update.recovered[0])))

        play.step()
        if not updates:
            return
        update = updates.pop()
        ancestors = update.ancestors[0]
        weights = np.exp(update.prior_log_weights[0])
        phases.append(Phase("3  Resample", belief.states[ancestors], weights, ancestors))
        yield slide(scene, "resample", *_resampling_caption(tracker, belief, update))
        phases[:] = [phases[-1]._replace(name="Before", parents=None)]


def _likelihoods(update: ParticleUpdate) -> dict[int, float]:
    """Return the factor by which `update` multiplied the weights of the particles in each state."""
    alive = update.prior_log_weights[0] > -np.inf
    logs = update.weighed_log_weights[0, alive] - update.prior_log_weights[0, alive]
    return dict(zip(update.moved[0, alive].tolist(), np.exp(logs).tolist(), strict=True))


def _weighing_caption(seen: str, recovered: bool) -> tuple[str, str]:
    if recovered:
        return (
            f"{seen} No particle fits that, so every weight is zero.",
            "The filter draws new particles that do fit. These are the agent's belief.",
        )
    return (
        f"{seen} Each weight is multiplied by the likelihood P(observation | x').",
        "Heavier particles are larger. Their total weight in each state is the agent's belief.",
    )


def _resampling_caption(
    tracker: ParticleFilter, belief: Particles, update: ParticleUpdate
) -> tuple[str, str]:
    """Say what `tracker` did with the particles of `belief` at the start of the next `update`."""
    count = tracker.n_particles
    ancestors = update.ancestors[0]
    worth = f"The effective sample size was {belief.effective_size():.1f} of {count:,}."
    same_weights = np.array_equal(update.prior_log_weights[0], belief.log_weights)
    if tracker.threshold < 1 and same_weights and np.array_equal(ancestors, np.arange(count)):
        return (
            f"{worth} This filter resamples only below {tracker.threshold * count:g}.",
            "So the particles keep their places and their weights.",
        )
    return (
        f"{count:,} particles are drawn in proportion to the weights ({tracker.resampling} "
        "resampling), and now weigh the same.",
        f"{worth} The new particles are copies of {len(np.unique(ancestors)):,} old ones.",
    )

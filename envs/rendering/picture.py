"""The interface of a picture, and the scene that it is asked to draw."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...models.discrete import DiscreteModel
from ...models.numerics.arrays import Array, Floats
from ..world import Insight, StepRecord, World
from .style import BELIEF, LegendEntry, Rect, number

if TYPE_CHECKING:
    from .canvas import Canvas

# A caption shows this many numbers of an array, and then an ellipsis.
_MAX_PRINTED_NUMBERS = 4


class MistakeNote(NamedTuple):
    """A line about the agent's mistakes, and whether it marks one at this step."""

    text: str
    is_mistake: bool


@dataclass(frozen=True)
class Scene:
    """An episode up to its latest step, and all that is shown with it.

    Attributes:
        history: the steps so far, from the reset. Each has an `action`, `state`, `observation`,
            `reward` and `terminated`.
        total: the sum of the rewards.
        insight: what the agent thinks now. For a world with a model, it always holds a belief.
        summaries: what the picture's `summarise` made of the belief at each step.
        belief_is_filtered: whether the belief is the picture's own filter's, as no agent gave one.
        title: the panel's title, in place of the picture's.
        action: what the agent does next, if that is known.
        reveal: whether the true state may be shown.
        shows_policy: whether a policy may be drawn. It is false while a person is to find it.
        over: whether the episode has ended.
        shows_actions: whether the panel has a strip for the agent's actions.
        keys: for a person who plays, the keyboard key of each action.
        signals: (steps, channels) traces to draw below the picture, by their heading.
        env_frame: the (height, width, 3) frame that another library's env drew.
        mistake_note: a line to show below the heading, if mistakes are being marked.
    """

    history: Sequence[StepRecord]
    total: float
    insight: Insight = field(default_factory=Insight)
    summaries: Sequence[Any] = ()
    belief_is_filtered: bool = False
    title: str | None = None
    action: Any = None
    reveal: bool = True
    shows_policy: bool = True
    over: bool = False
    shows_actions: bool = False
    keys: Sequence[str] | None = None
    signals: Mapping[str, Array] = field(default_factory=dict)
    env_frame: Array | None = None
    mistake_note: MistakeNote | None = None

    @property
    def now(self) -> StepRecord:
        """The latest step."""
        return self.history[-1]

    @property
    def step(self) -> int:
        """The number of the latest step, which is 0 at reset."""
        return len(self.history) - 1

    @property
    def has_particles(self) -> bool:
        """Whether the belief came with samples, which a picture may draw as dots."""
        return self.insight.particles is not None and self.insight.covariance is None

    def weighted_states(self) -> tuple[Array, Floats]:
        """Return the belief, whatever its form, as (N, ...) states and (N,) weights of sum 1."""
        return weighted_states(self.insight)

    def state_probabilities(self, n_states: int) -> Floats:
        """Return the belief, whatever its form, as a probability for each numbered state.

        Args:
            n_states: S, the model's number of states.

        Returns:
            (S,) probabilities.
        """
        if self.insight.belief is not None:
            return self.insight.belief
        return np.bincount(*self.weighted_states(), n_states).astype(float)

    def state_distribution(self) -> tuple[Array, Floats]:
        """Return the distinct numbered states of the belief, in order, and their probabilities."""
        states, weights = self.weighted_states()
        if self.insight.belief is not None:
            return states, weights
        states, positions = np.unique(states, return_inverse=True)
        return states, np.bincount(positions, weights).astype(float)

    def belief_legend(self, shape: str = "ramp", detail: str = "") -> LegendEntry:
        """Make the legend's entry for the belief, which says whose belief it is.

        Args:
            shape: as for `LegendEntry`.
            detail: text to add to the label.

        Returns:
            The entry, in the blue of the built-in pictures.
        """
        return LegendEntry(
            shape, BELIEF, ("filter's belief" if self.belief_is_filtered else "belief") + detail
        )


class Picture(ABC):
    """Draws the middle of a panel. The heading, the legend and the actions are drawn around it.

    Attributes:
        title: the panel's heading, unless the agent has a label.
        is_compact: whether it leaves the sides of a wide panel empty, for the actions to use.
        action_names: the name of each action, if the actions are Discrete.
    """

    title = ""
    is_compact = False
    action_names: Sequence[str] = ()

    @abstractmethod
    def draw(self, canvas: "Canvas", rect: Rect, scene: Scene) -> None:
        """Draw one frame.

        Args:
            canvas: what to draw on.
            rect: the part of the canvas that is the picture's. Its size follows the window's.
            scene: the episode so far. Draw the true state only if `scene.reveal` holds.
        """

    def legend(self, scene: Scene) -> list[LegendEntry]:
        """Return the entries of the legend below the picture of `scene`."""
        return []

    def name_action(self, action: Any) -> str:
        """Return `action` as the caption shows it."""
        return self.action_names[action] if self.action_names else short_text(action)

    def name_observation(self, observation: Any) -> str:
        """Return `observation` as the caption shows it."""
        return short_text(observation)

    def caption(self, scene: Scene) -> str:
        """Return a line with the latest action, observation and reward of `scene`."""
        seen = f"saw {self.name_observation(scene.now.observation)}"
        if not scene.step:
            return seen
        did = self.name_action(scene.now.action)
        reward = number(scene.now.reward)
        return f"did {did} \N{MIDDLE DOT} {seen} \N{MIDDLE DOT} reward {reward}"


class WorldPicture(Picture):
    """The picture of a world that has a model, and so a belief.

    For a picture of your own, subclass this, write `draw`, and pass the class to `World(model,
    picture=...)`. The other methods are optional.

    Args:
        world: the world to draw. Its `layout` holds whatever else you gave the picture.

    Attributes:
        model: the world's model.
    """

    def __init__(self, world: World) -> None:
        self.model = world.model
        self.action_names = world.model.action_names

    def summarise(self, states: Array, weights: Floats) -> Any:
        """Reduce one step's belief to the little that is needed to draw it at later steps.

        Args:
            states: (N, ...) states, among which one may occur several times.
            weights: (N,): their weights, which sum to 1.

        Returns:
            Any value, which becomes that step's entry of `scene.summaries`. By default, None.
        """

    def text(self, scene: Scene) -> list[str]:
        """Draw the picture as text, for the "ansi" render mode.

        Args:
            scene: the episode so far.

        Returns:
            The lines to print below the caption. By default there are none.
        """
        return []

    def name_state(self, state: int) -> str:
        """Return the model's name for the numbered `state`, or else its number."""
        names = self.model.state_names
        return str(names[state] if names else state)

    def name_observation(self, observation: Any) -> str:
        sizes = self.model.observation_sizes
        if sizes is None:
            return short_text(observation)
        names = self.model.observation_names
        if names is None:
            is_state = isinstance(self.model, DiscreteModel) and sizes[0] == self.model.n_states
            return self.name_state(observation) if is_state else short_text(observation)
        return str(names[observation]) if observation < len(names) else "nothing yet"


def weighted_states(insight: Insight) -> tuple[Array, Floats]:
    """Return the belief of `insight` as (N, ...) states and their (N,) weights."""
    if insight.belief is not None:
        states = np.flatnonzero(insight.belief > 0)
        return states, insight.belief[states]
    assert insight.particles is not None
    assert insight.weights is not None
    return insight.particles, insight.weights


def short_text(value: Any) -> str:
    """Return `value`, which is an observation, an action or a state, in a few characters."""
    if isinstance(value, dict | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return f"({', '.join(map(short_text, parts))})"
    if not isinstance(value, np.ndarray | np.number | float):
        return str(value)
    flat = np.ravel(value)
    shown = [
        number(v) if isinstance(v, float) else str(v) for v in flat[:_MAX_PRINTED_NUMBERS].tolist()
    ]
    more = ", \N{HORIZONTAL ELLIPSIS}" * (len(flat) > _MAX_PRINTED_NUMBERS)
    return shown[0] if len(flat) == 1 else f"({', '.join(shown)}{more})"

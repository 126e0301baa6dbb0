"""A dynamic Bayes net over the readings and a few functions of their history.

A hidden Markov model keeps all that matters of the past in one variable, which cannot hold the 4^32
histories of a task that asks for the reading 32 steps ago. A `MemoryNetwork` keeps a register for
each thing that matters, and gives the reward and each reading a tree over those registers. The
registers are deterministic, so the network is a factored Markov decision process whose state the
agent can always work out.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.random import Generator

from .. import display
from ..discrete import checked_indices
from ..errors import UnsuitableError
from ..io.files import PathLike
from ..numerics.arrays import Array, Bools, Floats, Ints
from ..simulator import START, Step
from ..stored import StoredModel
from .description import NetworkNames, dependencies, describe
from .dynamics import OUTCOME_TREES, MemoryDynamics, draw_steps, evidence_probabilities, observe
from .registers import lay_out
from .trees import NODE, Forest
from .variables import ENDED, NONE, Layout, Variable

if TYPE_CHECKING:
    from ..plotting.figure import PlotFigure


class MemoryNetwork(StoredModel):
    """A learned model with K sensors and A actions. The `bayes-net` agent builds it.

    A state is a vector of D integers. An observation is one number if there is one sensor, and
    otherwise K numbers. A sensor whose readings have gaps has one more value, for "missing".

    Args:
        layout: the sizes of the sensors and the actions, and the numbering of the signals.
        variables: what the trees test.
        forest: the trees, in the order that `OUTCOME_TREES` describes.
        rewards: (A, C), what each class of reward pays after each action.
        names: the names of the sensors, of their values and of the actions.
        longest_episode: the most steps that an episode had in the data. The model knows nothing of
            later steps, so planners look no further.
        discount: the discount factor.
    """

    layout: Layout
    variables: Sequence[Variable]
    forest: Forest
    rewards: Floats
    names: NetworkNames
    longest_episode: int
    _discount: float

    def __init__(
        self,
        layout: Layout,
        variables: Sequence[Variable],
        forest: Forest,
        rewards: Floats,
        names: NetworkNames,
        longest_episode: int,
        discount: float,
    ) -> None:
        self._set(
            layout=layout,
            variables=variables,
            forest=forest,
            rewards=rewards,
            names=names,
            longest_episode=longest_episode,
            _discount=discount,
        )

    @property
    def discount(self) -> float:
        return self._discount

    @property
    def action_names(self) -> Sequence[str]:
        """The name of each action."""
        return self.names.actions

    @property
    def n_actions(self) -> int:
        """The number of actions."""
        return len(self.rewards)

    @cached_property
    def observation_sizes(self) -> tuple[int, ...]:
        """How many values each sensor has, with "missing" where it occurs."""
        sizes = list(self.layout.sensor_sizes)
        for tree in range(OUTCOME_TREES, len(self.forest.roots)):
            nodes = self.forest.nodes_of(tree)
            if NONE in self.forest.values[nodes["start"][0] : nodes["stop"][-1]]:
                sensor = (tree - OUTCOME_TREES) % len(sizes)
                sizes[sensor] = self.layout.sensor_sizes[sensor] + 1
        return tuple(sizes)

    @cached_property
    def dynamics(self) -> MemoryDynamics:
        """The arrays that compiled code runs on."""
        return MemoryDynamics(
            **lay_out(self.variables, self.layout)._asdict(),
            **self.forest._asdict(),
            rewards=self.rewards,
            action_parts=self.layout.action_parts,
            n_sensors=len(self.layout.sensor_sizes),
        )

    @cached_property
    def parents(self) -> dict[str, list[str]]:
        """What the reward, the ending and each sensor's next reading depend on, in words."""
        return dependencies(self.layout, self.variables, self.forest, self.rewards, self.names)

    def sample_start(self, count: int, rng: Generator) -> tuple[Array, Array]:
        """Draw `count` first states, (count, D), and the first observation of each."""
        states = self.blank_states(count)
        draw_steps(self.dynamics, states, START, np.uint64(rng.bit_generator.random_raw()))
        return states, self._observations(states)

    def sample_step(self, states: Array, action: int, rng: Generator) -> Step:
        """Take one action from each of (B, D) states."""
        action = int(checked_indices("action", action, self.n_actions))
        states = self._checked(states)
        key = np.uint64(rng.bit_generator.random_raw())
        rewards = draw_steps(self.dynamics, states, action, key)
        return Step(states, self._observations(states), rewards, self.is_terminal(states))

    def log_likelihood(self, states: Array, action: int, observation: Array) -> Floats:
        """(B,): 0 for each state that holds this observation, and minus infinity for the others."""
        shown = self._observations(self._checked(states)).reshape(len(states), -1)
        return np.where((shown == np.ravel(observation)).all(axis=1), 0.0, -np.inf)

    def is_terminal(self, states: Array) -> Bools:
        """(B,): which of (B, D) states end the episode."""
        return np.asarray(states[:, ENDED] == 1)

    def blank_states(self, count: int) -> Array:
        """(count, D): states from before an episode's first observation."""
        return np.tile(self.dynamics.blank, (count, 1))

    def updated(self, states: Array, actions: Ints, observations: Array) -> Array:
        """The exact filter: the states after a step that did not end the episode.

        Args:
            states: (B, D), the states before the step.
            actions: (B,), the actions taken. `START` begins a new episode.
            observations: (B,) or (B, K). A number outside a sensor's values is a missing reading.

        Returns:
            (B, D) new states.
        """
        states = self._checked(states)
        actions = checked_indices("action", actions, self.n_actions, least=START)
        readings = self._readings(observations, len(states))
        observe(self.dynamics, states, actions.reshape(len(states)), readings)
        return states

    def evidence_probabilities(self, actions: Ints, observations: Array, ended: Bools) -> Floats:
        """How well the model predicts some episodes, which follow each other in N rows.

        Args:
            actions: (N,), the action that led to each row; `START` where an episode begins.
            observations: (N,) or (N, K), as for `updated`.
            ended: (N,), whether the step ended the episode.

        Returns:
            (N,): the probability of each step's ending or else of its observation, given the
            episode so far. It is 1 where an episode begins.
        """
        actions = checked_indices("action", actions, self.n_actions, least=START).reshape(-1)
        readings = self._readings(observations, len(actions))
        ended = np.array(ended, bool).reshape(len(actions))
        return evidence_probabilities(self.dynamics, actions, readings, ended)

    def _readings(self, observations: Array, count: int) -> Ints:
        readings = np.array(observations, np.int64, order="C").reshape(
            count, self.dynamics.n_sensors
        )
        readings[(readings < 0) | (readings >= self.layout.sensor_sizes)] = NONE
        return readings

    def _checked(self, states: Array) -> Array:
        """A copy that compiled code may change."""
        if np.ndim(states) != 2 or np.shape(states)[1] != len(self.dynamics.blank):
            raise ValueError(
                f"States must have the shape (count, {len(self.dynamics.blank)}), as "
                f"`sample_start` gives them; got {np.shape(states)}."
            )
        return np.array(states, np.int16, order="C")

    def _observations(self, states: Array) -> Ints:
        readings = states[:, self.layout.readings.start : self.layout.readings.stop]
        shown = np.where(readings == NONE, self.layout.sensor_sizes, readings)
        return shown[:, 0] if len(self.layout.sensor_sizes) == 1 else shown

    def __repr__(self) -> str:
        return describe(self.parents)

    def _display_parts(self) -> Sequence[str]:
        causes = [parent for own in self.parents.values() for parent in own]
        picture = display.graph_picture(self, len({*causes, *self.parents}), len(causes))
        first = islice(self.parents.items(), display.MAX_ROWS)
        lines = {f"{child} depends on": display.listed(own) or "nothing" for child, own in first}
        return [display.facts(lines), picture]

    def plot(self, path: PathLike | None = None) -> "PlotFigure":
        """Draw what depends on what.

        Args:
            path: a .png, .svg or .pdf file to save the picture in, if any.

        Returns:
            The Matplotlib figure.
        """
        from ..plotting.graph_drawing import draw_graph

        arcs = [(parent, child) for child, own in self.parents.items() for parent in own]
        names = list(dict.fromkeys([*(parent for parent, _ in arcs), *self.parents]))
        return draw_graph(names, arcs, path, shapes={"the action": "box", "reward": "diamond"})

    def write(self, path: PathLike) -> NoReturn:
        """Refuse to write the model to `path` as tables, and say what can be done in its place."""
        raise UnsuitableError(
            f"Cannot write {path}: a MemoryNetwork has too many states for tables. Save it as "
            ".npz, or learn with states='hidden' (--states hidden) to get a model that has tables."
        )

    def to_content(self) -> dict[str, Any]:
        """Everything about the model, as JSON values and arrays."""
        return {
            "sensor_sizes": self.layout.sensor_sizes,
            "action_sizes": self.layout.action_sizes,
            "variables": self.variables,
            "forest": self.forest._asdict(),
            "rewards": self.rewards,
            "names": self.names._asdict(),
            "longest_episode": self.longest_episode,
            "discount": self.discount,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        """The inverse of `to_content`."""
        sizes = tuple(content["sensor_sizes"]), tuple(content["action_sizes"])
        forest = Forest(**content["forest"])
        return cls(
            Layout(*sizes, content["rewards"].shape[1]),
            [Variable.from_content(each) for each in content["variables"]],
            forest._replace(nodes=forest.nodes.astype(NODE)),
            content["rewards"],
            NetworkNames(**content["names"]),
            content["longest_episode"],
            content["discount"],
        )

"""A POMDP with numbered states and real-valued readings."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from .. import display
from ..discrete import FiniteModel, checked_indices
from ..io.files import PathLike
from ..numerics.arrays import Array, Bools, Floats
from ..numerics.sparse import with_entries
from ..simulator import START, Step
from ..tabular.mdp import MDP
from ..tabular.pomdp import POMDP
from .quantiser import observation_table
from .sensors import DEFAULT_OUTLIER_RATE, GAUSSIAN_DEGREES, Sensors

if TYPE_CHECKING:
    from ..plotting.figure import PlotFigure

_MAX_LISTED_STATES = 20
"""`str` lists the readings of this many states at most."""


class GaussianPOMDP(FiniteModel):
    """An MDP whose S states are hidden behind K real readings, and any discrete sensors.

    An observation is a vector with a number for each sensor: a real reading, the index of a
    discrete value, or NaN for a gap. If the sensors depend on the action, give `means`,
    `covariances`, a table or `gap_rates` a first axis of length A + 1, whose last entry is for the
    observation at reset.

    Args:
        process: the states, actions, rewards, start, endings and discount.
        means: (S, K), of the real readings in each state.
        covariances: (S, K, K), of their noise.
        tables: by name, an (S, O) table of probabilities for each discrete sensor.
        names: those of all the sensors, in the order of an observation. By default the real
            readings come first.
        degrees_of_freedom: a small whole number makes the noise Student's t, which has heavy tails.
            `covariances` are then its scale matrices.
        skews: one number, or one for each real reading, between -1 and 1. A positive one lengthens
            the right tail of the noise and shortens the left. `means` are then its medians.
        outlier_rate: the probability that the real readings say nothing of the state. They are then
            Cauchy, and about as wide as those of all the states together.
        gap_rates: the probability that a sensor shows NaN: one number, or one for each sensor.
        reset_readings: by name, any readings that are the same at every reset.

    Attributes:
        process: as given.
        sensors: the other arguments, as attributes, with the first axis of length A + 1.
    """

    process: MDP
    sensors: Sensors

    def __init__(
        self,
        process: MDP,
        means: ArrayLike,
        covariances: ArrayLike,
        *,
        tables: Mapping[str, ArrayLike] | None = None,
        names: Sequence[str] | None = None,
        degrees_of_freedom: int = GAUSSIAN_DEGREES,
        skews: ArrayLike = 0.0,
        outlier_rate: float = DEFAULT_OUTLIER_RATE,
        gap_rates: ArrayLike = 0.0,
        reset_readings: Mapping[str, float] | None = None,
    ) -> None:
        if not isinstance(process, MDP) or process.has_unavailable_actions:
            raise ValueError("`process` must be an MDP in which every action is always available.")
        sensors = Sensors(
            process.n_actions,
            process.n_states,
            means,
            covariances,
            tables or {},
            names,
            degrees_of_freedom,
            skews,
            outlier_rate,
            gap_rates,
            reset_readings or {},
        )
        self._set(process=process, sensors=sensors)

    @property
    def discount(self) -> float:
        return self.process.discount

    @property
    def action_names(self) -> tuple[str, ...]:
        return self.process.action_names

    @property
    def n_states(self) -> int:
        return self.process.n_states

    @cached_property
    def state_names(self) -> tuple[str, ...]:
        return self.process.state_names

    def sample_start(self, count: int, rng: Generator) -> tuple[Array, Array]:
        states, _ = self.process.sample_start(count, rng)
        return states, self.sensors.sample(states, START, rng)

    def sample_step(self, states: Array, action: int, rng: Generator) -> Step:
        step = self.process.sample_step(states, action, rng)
        return step._replace(observations=self.sensors.sample(step.states, action, rng))

    def sample_next(self, states: Array, action: int, rng: Generator) -> Array:
        return self.process.sample_next(states, action, rng)

    def log_likelihood(self, states: Array, action: int, observation: Array) -> Floats:
        inputs = checked_indices("action", action, self.n_actions, least=START).reshape(1)
        densities, log_factors = self.sensors.likelihoods(inputs, np.reshape(observation, (1, -1)))
        with np.errstate(divide="ignore"):
            by_state = np.log(densities[0]) + log_factors[0]
        return np.asarray(by_state[checked_indices("state", states, self.n_states)])

    def is_terminal(self, states: Array) -> Bools:
        return self.process.is_terminal(states)

    def tabulate(self) -> POMDP:
        """Return a `POMDP` whose observations are bins of what the readings say about the state.

        It has the same states. A policy for it can therefore act on the beliefs of the real filter.
        """
        return self._binned

    @cached_property
    def _binned(self) -> POMDP:
        process = self.process
        going_on = np.flatnonzero(~process.terminal)
        known: dict[bytes, Floats] = {}
        tables = []
        for action in [*range(self.n_actions), START]:
            key = self.sensors.parameters_at(action)
            if key not in known:
                known[key] = observation_table(self.sensors, action, going_on)
            tables.append(known[key])
        rewards = with_entries(process.transition_table, process.transition_rewards)
        return POMDP(
            process.transitions,
            np.array(tables[:-1]),
            [rewards[action :: self.n_actions] for action in range(self.n_actions)],
            self.discount,
            process.start,
            tables[-1],
            process.terminal,
            state_names=self.state_names,
            action_names=self.action_names,
        )

    def write(self, path: PathLike) -> None:
        """Write the binned model to `path` in Cassandra's .pomdp format. `save` loses nothing."""
        self.tabulate().write(path)

    def plot(self, path: PathLike | None = None) -> "PlotFigure":
        """Draw each state's readings, and what each action pays there.

        Args:
            path: a PNG, SVG or PDF file to save the picture in, if any.

        Returns:
            The Matplotlib figure. `process.plot()` draws the transitions.
        """
        from ..plotting.readings import draw_readings

        return draw_readings(self.process, self.sensors, path)

    def to_content(self) -> dict[str, Any]:
        return {"process": self.process.to_content(), **self.sensors.to_content()}

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        return cls(**{**content, "process": MDP.from_content(content["process"])})

    def _display_facts(self) -> dict[str, object]:
        return {"states": self.n_states, "sensors": display.listed(self.sensors.names)}

    def _display_parts(self) -> Sequence[str]:
        if max(self.n_states, self.n_actions, len(self.sensors.real_names)) > display.MAX_ROWS:
            return ["The model is too large to show here; plot() draws it."]
        return [display.picture("Each state's readings and rewards", self.plot())]

    def __repr__(self) -> str:
        return (
            f"GaussianPOMDP({self.n_states:,} states, {self.n_actions} actions, "
            f"{len(self.sensors.real_names)} real readings, {len(self.sensors.tables)} discrete "
            f"sensors, discount {self.discount:g})"
        )

    def __str__(self) -> str:
        """Add each state's readings after the first action, as the mean and the noise's scale."""
        sensors = self.sensors
        lines = [repr(self)]
        if (sensors.means[:-1] != sensors.means[0]).any():
            lines.append(f"The readings depend on the action. After {self.action_names[0]}:")
        for name, skew in zip(sensors.real_names, sensors.skews, strict=True):
            if skew:
                lines.append(f"  the noise of {name} has a skew of {skew:.2f}")
        states = np.flatnonzero(~self.process.terminal)
        for state in states[:_MAX_LISTED_STATES]:
            deviations = np.sqrt(np.diag(sensors.covariances[0, state]))
            readings = zip(sensors.real_names, sensors.means[0, state], deviations, strict=True)
            text = ", ".join(f"{name} {mean:.4g} +/- {noise:.2g}" for name, mean, noise in readings)
            lines.append(f"  state {self.state_names[state]}: {text}")
        if len(states) > _MAX_LISTED_STATES:
            lines.append(f"  and {len(states) - _MAX_LISTED_STATES:,} more")
        return "\n".join(lines)

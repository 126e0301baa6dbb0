"""What a model is: a world that can be sampled.

That is all that the env, the particle filter and POMCP need. `discrete.py` adds what models with
numbered states share. Shapes use N for the states of a batch.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.random import Generator

from . import display
from .action_batches import TRIAL_STATES, TRIAL_STEPS, Layout, Trial, find_layout, random_actions
from .numerics.arrays import Array, Bools, Floats
from .numerics.checks import require_probability
from .real_actions import Bounds, checked_bounds

START = -1
"""Stands for the action before the first observation of an episode."""
Action: TypeAlias = Any
"""The number of an action or, for a model with `action_bounds`, a (U,) float64 vector."""
SKIPPED = -1
"""Stands, among numbered observations, for a reading that was not taken."""


class Step(NamedTuple):
    """What happened to each of a batch of states when an action was taken.

    Attributes:
        states: (N, ...), the states reached.
        observations: (N, ...), what was seen there.
        rewards: (N,).
        terminated: (N,), whether the episode ended.
    """

    states: Array
    observations: Array
    rewards: Floats
    terminated: Bools


@runtime_checkable
class Simulator(Protocol):
    """A generative model, written as NumPy functions of a batch of states.

    Subclass it and write the three abstract methods, or hand functions to `FunctionModel`. The
    other members have defaults, and are None where the model lacks what they describe.
    """

    @property
    def discount(self) -> float:
        """The factor by which a reward counts less for each step of delay."""
        return 0.99

    @property
    def action_names(self) -> Sequence[str]:
        """A name for each action. The actions are numbered from 0 in this order."""
        return ("wait",) if self.action_bounds is None else ()

    @property
    def action_bounds(self) -> Bounds | None:
        """The (U,) lowest and highest values of an action, if actions are real vectors.

        Such a model has no `action_names`. A bound may be infinite.
        """
        return None

    @property
    def takes_action_batches(self) -> bool:
        """Whether `sample_step` also takes (N, U) real actions, with a row for each state."""
        return False

    @property
    def draws_by_row(self) -> bool:
        """Whether a vector env may step all its episodes in one call of `sample_step`.

        That call has an action for each state. In it and in `sample_start`, the only draws must be
        `rng.standard_normal((N, columns))` and `rng.integers(low, high, N)`, with a row for each
        state.
        """
        return False

    @property
    def nominal_policy(self) -> Callable[[Array], Floats] | None:
        """A function from (N, ...) states to (N, U) real actions, for a planner to improve on."""
        return None

    @property
    def terminal_value(self) -> Callable[[Array], Floats] | None:
        """A function that estimates the (N,) returns from (N, ...) states where a plan ends."""
        return None

    @property
    def plan_returns(self) -> Callable[[Array, Floats, Floats, float], Floats] | None:
        """A function that scores sequences of real actions exactly, so that none is simulated.

        It takes (N, ...) states, their (N,) weights, (K, H, U) plans of H actions, and a discount.
        It returns the (K,) expected returns, less any constant that all the plans share.
        """
        return None

    @property
    def observation_sizes(self) -> tuple[int, ...] | None:
        """How many values each sensor has, if the observations are numbered."""
        return None

    @cached_property
    def state_names(self) -> Sequence[str] | None:
        """A name for each state, if the states are numbered and have names."""
        return None

    @cached_property
    def observation_names(self) -> Sequence[str] | None:
        """A name for each observation, if the observations are numbered and have names."""
        return None

    @abstractmethod
    def sample_start(self, count: int, rng: Generator) -> tuple[Array, Array]:
        """Draw the start of some episodes.

        Args:
            count: N, how many.
            rng: the source of every draw.

        Returns:
            The (N, ...) first states, and the (N, ...) first observations.
        """

    @abstractmethod
    def sample_step(self, states: Array, action: Action, rng: Generator) -> Step:
        """Take one action from each state, and return what happened.

        Args:
            states: (N, ...).
            action: the action, which is the same for all: its number, or a (U,) real vector.
            rng: the source of every draw.
        """

    @abstractmethod
    def log_likelihood(self, states: Array, action: Action, observation: Array) -> Floats:
        """Return the (N,) values of log P(observation | state reached, action).

        Args:
            states: (N, ...), the states reached.
            action: the action that reached them, or `START` for the observation at reset. Where
                actions are real, None stands for `START`, since -1 may be a legal action.
            observation: one observation.
        """

    def sample_next(self, states: Array, action: Action, rng: Generator) -> Array:
        """Return only the (N, ...) next states. Override this where that is cheaper than a step.

        Args:
            states, action, rng: as for `sample_step`, but `states` may be overwritten.
        """
        return self.sample_step(states, action, rng).states

    def is_terminal(self, states: Array) -> Bools | None:
        """Return which of the (N, ...) `states` end the episode, or None if no state does."""
        return None

    def _repr_html_(self) -> str:
        """Show the model in a notebook. A subclass adds to this by the next two methods."""
        actions = display.listed(self.action_names)
        if (bounds := bounds_of(self)) is not None:
            ranges = [f"{low:g} to {high:g}" for low, high in zip(*bounds, strict=True)]
            actions = f"real, from {display.listed(ranges)}"
        facts = self._display_facts() | {"actions": actions, "discount": str(self.discount)}
        return display.summary(type(self).__name__, display.facts(facts), *self._display_parts())

    def _display_facts(self) -> dict[str, object]:
        """Return what a notebook says of the states and the observations."""
        sizes = self.observation_sizes
        return {
            "states": getattr(self, "n_states", None),
            "observations": " x ".join(f"{size:,}" for size in sizes) if sizes else None,
        }

    def _display_parts(self) -> Sequence[str]:
        """Return the tables and pictures that a notebook shows below the facts."""
        return []


def require_model(model: object) -> None:
    """Raise a ValueError unless `model` is a `Simulator`."""
    if not isinstance(model, Simulator):
        hint = " An env's own is env.unwrapped.model." if hasattr(model, "unwrapped") else ""
        raise ValueError(f"Expected a model; got a {type(model).__name__}.{hint}")


def bounds_of(model: Simulator) -> Bounds | None:
    """Return the checked `action_bounds` of `model`, which a subclass may give as plain numbers."""
    return None if model.action_bounds is None else checked_bounds(model.action_bounds)


@dataclass(frozen=True)
class FunctionModel(Simulator):
    """A simulator made of NumPy functions. States may be continuous, and of any shape.

    Filtering needs the first three; an env also needs `observe`.

    Attributes:
        start: `(count, rng) -> states`.
        transition: `(states, action, rng) -> next states`.
        weigh: `(states, action, observation) -> log-likelihoods`.
        observe: `(states, action, rng) -> observations`.
        reward: `(states, action, next states) -> rewards`; zero if left out.
        terminal: `states -> booleans`; no state ends the episode if left out.
        action_names, discount: as for `Simulator`.
        action_bounds: `(low, high)`, two numbers or two vectors, in place of `action_names`. The
            functions then get each action as a (U,) array, and None at reset.
        nominal_policy, terminal_value: as for `Simulator`.
    """

    start: Callable[[int, Generator], Array]
    transition: Callable[[Array, Action, Generator], Array]
    weigh: Callable[[Array, Action, Array], Floats]
    observe: Callable[[Array, Action, Generator], Array] | None = None
    reward: Callable[[Array, Action, Array], Floats] | None = None
    terminal: Callable[[Array], Bools] | None = None
    action_names: Sequence[str] = ("wait",)
    discount: float = 0.99
    action_bounds: Any = None
    nominal_policy: Callable[[Array], Floats] | None = None
    terminal_value: Callable[[Array], Floats] | None = None

    def __post_init__(self) -> None:
        require_probability("The discount", self.discount)
        names: object = self.action_names
        if self.action_bounds is not None:
            if names not in (FunctionModel.action_names, ()):
                raise ValueError("Give action_names or, for real actions, action_bounds; not both.")
            object.__setattr__(self, "action_bounds", checked_bounds(self.action_bounds))
            object.__setattr__(self, "action_names", ())
        elif isinstance(names, str) or not isinstance(names, Sized) or not len(names):
            raise ValueError(f"action_names must list one name for each action; got {names!r}.")

    @property
    def takes_action_batches(self) -> bool:
        """Whether trials show that the functions work on a batch of actions too."""
        return self.action_bounds is not None and all(self._layouts.values())

    @cached_property
    def _layouts(self) -> dict[str, Layout | None]:
        """How each function takes an action for each state: see `action_batches.py`."""
        rng = np.random.default_rng(0)
        actions = random_actions(self.action_bounds, TRIAL_STATES, rng)
        batches = [np.asarray(self.start(TRIAL_STATES, rng))]
        for action in actions[:TRIAL_STEPS]:
            batches.append(self.sample_next(batches[-1].copy(), action.copy(), rng))
        if batches[0].dtype.kind not in "fiub":
            return {"transition": None}
        trials: dict[str, Trial | None] = {"transition": self.transition, "observe": self.observe}
        if reward := self.reward:
            trials["reward"] = lambda states, action, _: reward(states, action, batches[-1])
        return {
            name: find_layout(trial, batches, actions) for name, trial in trials.items() if trial
        }

    def _arranged(self, function: str, action: Action) -> Action:
        """Return one action as it is, and a batch in the layout that the named function takes."""
        if not isinstance(action, np.ndarray) or action.ndim < 2:
            return action
        if (layout := self._layouts.get(function)) is None:
            raise ValueError(f"`{function}` takes one action at a time; got shape {action.shape}.")
        return layout(action)

    def sample_start(self, count: int, rng: Generator) -> tuple[Array, Array]:
        states = np.asarray(self.start(count, rng))
        return states, self._observations(states, None if self.action_bounds else START, rng)

    def sample_step(self, states: Array, action: Action, rng: Generator) -> Step:
        # The transition may work in place, and the reward needs the states that it left.
        reached = self.sample_next(states.copy(), action, rng)
        ended = self.is_terminal(reached)
        observations = self._observations(reached, action, rng)
        rewards = np.zeros(len(states))
        if self.reward:
            rewards = self.reward(states, self._arranged("reward", action), reached)
        return Step(
            reached,
            observations,
            _per_state("reward", rewards, len(states)),
            np.zeros(len(states), bool) if ended is None else ended,
        )

    def log_likelihood(self, states: Array, action: Action, observation: Array) -> Floats:
        return self.weigh(states, action, observation)

    def sample_next(self, states: Array, action: Action, rng: Generator) -> Array:
        return np.asarray(self.transition(states, self._arranged("transition", action), rng))

    def is_terminal(self, states: Array) -> Bools | None:
        return _per_state("terminal", self.terminal(states), len(states)) if self.terminal else None

    def _observations(self, states: Array, action: Action, rng: Generator) -> Array:
        if self.observe is None:
            return np.empty((len(states), 0))
        observations = np.asarray(self.observe(states, self._arranged("observe", action), rng))
        if observations.shape[:1] != (len(states),):
            raise ValueError(
                f"`observe` must give one observation for each of {len(states)} states, along the "
                f"first axis; got shape {observations.shape}."
            )
        return observations


def _per_state(function: str, values: object, count: int) -> Array:
    """Return a function's answer as (count,). A single number stands for every state."""
    array = np.asarray(values)
    if array.ndim and array.shape != (count,):
        raise ValueError(
            f"`{function}` must give one value for each of {count} states; got shape {array.shape}."
        )
    return array if array.ndim else np.full(count, array)

"""The compiled forms of a discrete model: its `Dynamics` and, if it has one, its `RolloutPolicy`.

Each is a NamedTuple of arrays and numbers, whose methods are written in the Python that Numba
compiles. A kernel that calls them is specialised, inlined and cached for each such class, so the
env, the particle filter and POMCP are each written once.

States, actions and observations are int64 numbers. A `key` is the source of a call's random draws
(see `numerics/draws.py`). Compiled methods allocate nothing and check no bounds.
"""

import inspect
from collections.abc import Callable
from typing import Any, Protocol

from numba import types
from numba.extending import overload_method

from .numerics.arrays import Floats, Ints
from .numerics.draws import Key
from .numerics.kernel_compiler import CALLEE_OPTIONS
from .numerics.kernels import INLINE_OPTIONS


class Dynamics(Protocol):
    """A model as five functions of one state at a time."""

    def draw_start(self, key: Key) -> tuple[int, int]:
        """Draw a first state and its observation from `key`."""

    def draw_step(self, state: int, action: int, key: Key) -> tuple[int, int, float, bool]:
        """Draw from `key` what follows `action` in `state`.

        Returns:
            The next state, the observation, the reward, and whether the episode ends.
        """

    def draw_next(self, state: int, action: int, key: Key) -> int:
        """Draw from `key` only the state that follows `action` in `state`."""

    def weigh(self, state: int, action: int, observation: int) -> float:
        """Return log P(observation | state reached, action). The action is `START` at reset."""

    def ends(self, state: int) -> bool:
        """Return whether the state is terminal."""


class RolloutPolicy(Protocol):
    """What a model may tell POMCP about playing it well, as `DiscreteModel.rollout_policy`.

    The policy works from a `memory`: a few floats that summarise the belief, which it keeps up to
    date along a simulation. It is handed the simulated state too, but must read only what an agent
    would know of it, or the planner will count on knowledge that it never gets.

    `summarise` is ordinary Python. The other methods are compiled.
    """

    def summarise(self, states: Ints, weights: Floats) -> Floats:
        """Return the memory for a belief, given as (N,) states with weights that sum to 1."""

    def remember(self, memory: Floats, state: int, action: int, observation: int) -> None:
        """Update the memory in place, after an action reached `state` and gave an observation."""

    def considers(self, memory: Floats, state: int, action: int) -> bool:
        """Return whether the action is worth searching, given the memory and the state.

        At least one action always must be.
        """

    def suggest(self, memory: Floats, state: int, key: Key) -> int:
        """Return the action of a rollout, given the memory, the state and a key to draw from."""


def compile_method(prototype: Callable[..., Any]) -> None:
    """Let kernels call a method of any NamedTuple that has one like the prototype.

    Args:
        prototype: a function with the method's name and parameters.
    """

    def implementation(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, prototype.__name__, None)

    implementation.__signature__ = inspect.signature(prototype)  # type: ignore[attr-defined]
    options = {"strict": False, "jit_options": INLINE_OPTIONS | CALLEE_OPTIONS}
    overload_method(types.BaseNamedTuple, prototype.__name__, **options)(implementation)


for _prototype in (
    Dynamics.draw_start,
    Dynamics.draw_step,
    Dynamics.draw_next,
    Dynamics.weigh,
    Dynamics.ends,
    RolloutPolicy.remember,
    RolloutPolicy.considers,
    RolloutPolicy.suggest,
):
    compile_method(_prototype)

"""Markov decision processes: the agent sees the state."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import eye_array

from ..errors import UnsuitableError
from ..io.files import PathLike
from ..numerics.arrays import Ints
from .base import StateNames, TabularModel
from .pomdp import POMDP
from .rewards import checked_rewards, entry_rewards
from .toy_text import toy_text_arguments
from .validation import Table, frozen_table


class MDP(TabularModel):
    """A validated, immutable Markov decision process with S states and A actions.

    Args:
        transitions: P(s' | s, a), as an (A, S, S) array or a sparse matrix for each action. Rows
            must sum to 1 within 0.002, and are rescaled. Those of terminal states and of
            unavailable actions are ignored.
        rewards: (S, A), or (A, S, S) as an array or a sparse matrix for each action. A reward of
            -inf marks an action that is not available in that state.
        discount: the discount factor, from 0 to 1.
        start: a distribution, or one state. By default it is uniform over the states that are not
            terminal.
        terminal: the states that end the episode when entered: numbers, names or a mask.
        state_names: a list, or for a large model a function that returns it when first needed. By
            default the names are the numbers.
        action_names: a list. By default the names are the numbers.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        discount: float = 0.99,
        start: ArrayLike | None = None,
        terminal: Any = (),
        *,
        state_names: StateNames = None,
        action_names: Iterable[object] | None = None,
    ) -> None:
        layouts = "(S, A) or (A, S, S)"
        checked = checked_rewards(rewards, layouts, allow_unavailable=True)
        self._set_transitions(
            transitions, discount, start, terminal, state_names, action_names, checked
        )
        self._set_rewards(entry_rewards(self.transition_table, checked, layouts))

    @classmethod
    def from_env(cls, env: Any, discount: float = 0.99) -> "MDP":
        """Build the MDP of a toy-text env, such as FrozenLake, Taxi or CliffWalking.

        Args:
            env: any env with a transition table `P`.
            discount: the discount factor.

        Returns:
            The model, with the env's own numbers for states and actions.
        """
        return cls(**toy_text_arguments(env), discount=discount)

    def as_pomdp(self) -> POMDP:
        """The same process as a POMDP whose sensor, from the first step on, shows the state."""
        if self.has_unavailable_actions:
            raise UnsuitableError(
                "This MDP has unavailable actions (rewards of -inf), which a POMDP and the .pomdp "
                "format cannot express. Use `solve_mdp` or the agent `mdp` to solve it, and "
                "`save` (.npz) to store it."
            )
        sensor = eye_array(self.n_states, format="csr")
        return POMDP(
            observations=sensor,
            first_observation=sensor,
            observation_names=self._state_names,
            **self._arguments(),
        )

    def write(self, path: PathLike) -> None:
        self.as_pomdp().write(path)

    @property
    def shows_state(self) -> bool:
        return True

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.n_states,)

    @property
    def observation_names(self) -> tuple[str, ...]:
        return self.state_names

    @cached_property
    def _observation_rows(self) -> tuple[Table, Ints]:
        sensor = frozen_table(eye_array(self.n_states, format="csr"))
        return sensor, np.zeros(self.n_actions + 1, np.int64)

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, discount {self.discount:g})"

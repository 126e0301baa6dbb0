"""Partially observable Markov decision processes: the agent sees only a sensor."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import display
from ..io.files import PathLike
from ..io.pomdp.writer import PomdpTables, RewardEntries, compact_rewards, write_pomdp
from ..numerics.arrays import Floats, Ints, frozen
from ..numerics.sparse import entry_rows, ranges
from .base import StateNames, TabularModel
from .display_tables import action_tables
from .export import ADDED_STATE_COMMENT, starts_to_copy, with_added_start
from .rewards import checked_rewards, entry_rewards
from .sensors import checked_sensors, stacked_sensors, with_reset_sensor
from .validation import Table, checked_names, dense

RewardFunction = Callable[[Ints, Ints, Ints, Ints], Floats]
# The shapes that rewards may have, for error messages.
_REWARD_LAYOUTS = "(S, A), (A, S, S) or (A, S, S, O)"
# The limit on outcomes where each has a reward of its own. Listing them takes four index arrays,
# so it is a tenth of the limit on a table's entries.
_MAX_OUTCOMES = 50_000_000


class POMDP(TabularModel):
    """A validated, immutable POMDP with S states, A actions and O observations.

    Args:
        transitions: P(s' | s, a), as for `MDP`.
        observations: P(o | s', a), as an (A, S', O) array or a sparse matrix for each action; or
            one (S', O) matrix for all actions.
        rewards: as for `MDP`; or (A, S, S', O); or a NumPy function of index arrays `(action,
            state, next state, observation)`, which is asked about possible outcomes only. They must
            be finite: unlike an MDP, a POMDP has no unavailable actions.
        discount: the discount factor, from 0 to 1.
        start: the distribution of the first state, as for `MDP`.
        first_observation: (S, O), the sensor at reset. Without it, the env emits the extra
            observation O, named "start".
        terminal: the states that end the episode when entered: numbers, names or a mask.
        state_names, action_names, observation_names: as for `MDP`. By default the names are the
            numbers.

    Attributes:
        observations: one sparse (S', O) matrix for each action.
        first_observation: the sparse (S, O) sensor at reset, or None.
        outcome_rewards: None unless the reward depends on the observation; then one reward for each
            outcome, in the order of `outcomes()`.
    """

    observations: tuple[Table, ...]
    first_observation: Table | None
    outcome_rewards: Floats | None
    _observation_names: tuple[str, ...] | None

    def __init__(
        self,
        transitions: Any,
        observations: Any,
        rewards: Any,
        discount: float = 0.95,
        start: ArrayLike | None = None,
        first_observation: Any = None,
        terminal: Any = (),
        *,
        state_names: StateNames = None,
        action_names: Iterable[object] | None = None,
        observation_names: Iterable[object] | None = None,
    ) -> None:
        self._set_transitions(transitions, discount, start, terminal, state_names, action_names)
        sensors, first = checked_sensors(
            observations, first_observation, self.n_states, self.n_actions, self._row_error
        )
        self._set(observations=sensors, first_observation=first)
        self._set(
            _observation_names=checked_names("observation", observation_names, self.n_observations),
            outcome_rewards=None,
        )
        if not callable(rewards):
            rewards = table = _finite(rewards)
            if table.shape == (self.n_actions, self.n_states, self.n_states, self.n_observations):
                rewards = lambda *outcome: table[outcome]  # noqa: E731
        if callable(rewards):
            self._set_outcome_rewards(rewards)
        else:
            self._set_rewards(entry_rewards(self.transition_table, rewards, _REWARD_LAYOUTS))

    @classmethod
    def read(cls, path: PathLike) -> "POMDP":
        """Read a file in Cassandra's .pomdp format, or in SARSOP's POMDPX.

        Args:
            path: the file. It is taken for POMDPX if its name ends in .pomdpx or .xml.

        Returns:
            Its model. Costs become negative rewards.

        Raises:
            ValueError: with the line of the first fault.
        """
        from ..io.pomdp.reader import open_pomdp
        from ..io.pomdpx.reader import POMDPX_SUFFIXES, open_pomdpx

        is_xml = Path(path).suffix.lower() in POMDPX_SUFFIXES
        with (open_pomdpx if is_xml else open_pomdp)(Path(path)) as arguments:
            return POMDP(**arguments)

    def write(self, path: PathLike) -> None:
        model = self._without_first_observation()
        if model.outcome_rewards is None:
            rewards = compact_rewards(
                model.transition_table, model.transition_rewards, model.n_actions
            )
        else:
            rewards = [RewardEntries(model.outcomes(), model.outcome_rewards)]
        tables = PomdpTables(
            model.discount,
            model.start,
            model.state_names,
            model.action_names,
            model.observation_names,
            model.transitions,
            model.observations,
            rewards,
        )
        write_pomdp(tables, Path(path), "" if model is self else ADDED_STATE_COMMENT)

    def copied_starts(self) -> Ints | None:
        """Find which states this model's .pomdp file adds, to hold the first observation.

        Returns:
            None if the file adds no state. Otherwise the start states, perhaps none, whose copies
            follow the model's own states. After them comes the state in which the file begins.
        """
        if self.first_observation is None:
            return None
        return starts_to_copy(self.start, self.observations, self.first_observation)

    def _without_first_observation(self) -> "POMDP":
        """Return an equivalent model in which the first observation, if any, can be ignored."""
        copied = self.copied_starts()
        if copied is None or self.first_observation is None:
            return self
        arguments = with_added_start(self, self.observations, self.first_observation, copied)
        if (own := self.outcome_rewards) is not None:
            # Outcomes are ordered by state. A copy has those of its original, and the outcomes of
            # the added state, which come last, have no reward.
            _, states, _, _ = self.outcomes()
            rewards = np.concatenate([own, own[np.isin(states, copied)]]) / self.discount
            arguments["rewards"] = lambda asked, *_: np.pad(rewards, (0, len(asked) - len(rewards)))
        return POMDP(**arguments, observation_names=self.observation_names)

    def outcomes(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Every (action, state, next state, observation) that can happen, as four index arrays."""
        sensor_rows, _ = self._observation_rows
        starts, entries = self._outcome_entries()
        transition_entries = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        states, actions = np.divmod(
            entry_rows(self.transition_table)[transition_entries], self.n_actions
        )
        return (
            actions,
            states,
            self.transition_table.indices[transition_entries],
            sensor_rows.indices[entries],
        )

    def _outcome_entries(self) -> tuple[Ints, Ints]:
        """Where each transition entry's outcomes begin, and each outcome's observation entry."""
        sensor_rows, offsets = self._observation_rows
        actions = entry_rows(self.transition_table) % self.n_actions
        rows = offsets[actions] + self.transition_table.indices
        lengths = np.diff(sensor_rows.indptr)[rows]
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        if starts[-1] > _MAX_OUTCOMES:
            raise ValueError(
                f"Rewards that depend on the observation would need {starts[-1]:,} entries, over "
                f"the limit of {_MAX_OUTCOMES:,}."
            )
        return starts, ranges(sensor_rows.indptr[rows], lengths)

    def _set_outcome_rewards(self, reward: RewardFunction) -> None:
        """Store each transition's mean reward, and each outcome's if the observation matters."""
        outcomes = self.outcomes()
        values = _finite(dense("Rewards", reward(*outcomes)))
        if values.shape not in ((), outcomes[0].shape):
            raise ValueError(
                f"The reward function must return shape {outcomes[0].shape}; got {values.shape}."
            )
        values = np.where(self.terminal[outcomes[1]], 0.0, values) + 0.0
        starts, entries = self._outcome_entries()
        firsts = starts[:-1]
        means = values[firsts]
        varies = np.minimum.reduceat(values, firsts) != np.maximum.reduceat(values, firsts)
        if varies.any():
            probabilities = self._observation_rows[0].data[entries]
            means[varies] = np.add.reduceat(values * probabilities, firsts)[varies]
            self._set(outcome_rewards=frozen(values))
        self._set_rewards(means)

    @property
    def n_observations(self) -> int:
        """How many observations the sensor has, not counting the "start" symbol."""
        return self.observations[0].shape[1]

    @property
    def observation_sizes(self) -> tuple[int, ...]:
        return (self.n_observations + (self.first_observation is None),)

    @cached_property
    def observation_names(self) -> tuple[str, ...]:
        return self._observation_names or tuple(map(str, range(self.n_observations)))

    @cached_property
    def observation_tables(self) -> tuple[Table, ...]:
        """P(o | s', a) after each action, and last at reset, with a column for every symbol.

        These are A + 1 sparse matrices. Their columns include the "start" symbol, if there is one.
        """
        return with_reset_sensor(self.observations, self.first_observation)

    @cached_property
    def _observation_rows(self) -> tuple[Table, Ints]:
        return stacked_sensors(self.observation_tables)

    def _step_rewards(self) -> tuple[Floats, Ints]:
        if self.outcome_rewards is None:
            return super()._step_rewards()
        return self.outcome_rewards, frozen(self._outcome_entries()[0])

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments() | {
            "observations": self.observations,
            "first_observation": self.first_observation,
            "observation_names": self._observation_names,
        }
        if self.outcome_rewards is not None:
            arguments["rewards"] = _stored_reward_function(
                np.array(self.outcomes()), self.outcome_rewards
            )
        return arguments

    def to_content(self) -> dict[str, Any]:
        content = super().to_content()
        if self.outcome_rewards is not None:
            del content["rewards"]
            content |= {"outcomes": np.array(self.outcomes()), "paid": self.outcome_rewards}
        return content

    @classmethod
    def from_content(cls, content: Any) -> Self:
        arguments = dict(content)
        if "paid" in arguments:
            arguments["rewards"] = _stored_reward_function(
                arguments.pop("outcomes"), arguments.pop("paid")
            )
        return super().from_content(arguments)

    def _display_facts(self) -> dict[str, object]:
        names = self._observation_names
        shown = display.listed(names) if names else self.n_observations
        return super()._display_facts() | {"observations": shown}

    def _display_parts(self) -> Sequence[str]:
        if not (parts := super()._display_parts()):
            return []
        names = (self.action_names, self.state_names, self.observation_names)
        return [*parts, *action_tables("observation | state reached", self.observations, *names)]

    def __repr__(self) -> str:
        return (
            f"POMDP({self.n_states} states, {self.n_actions} actions, "
            f"{self.n_observations} observations, discount {self.discount:g})"
        )


def _finite(rewards: Any) -> Any:
    return checked_rewards(rewards, _REWARD_LAYOUTS, allow_unavailable=False)


def _stored_reward_function(outcomes: Ints, values: Floats) -> RewardFunction:
    """The reward function that returns `values` on the (4, N) `outcomes`, and knows no others."""

    def reward(*asked: Ints) -> Floats:
        if not np.array_equal(outcomes, asked):
            raise ValueError("The rewards depend on the observation: new tables need new rewards.")
        return values

    return reward

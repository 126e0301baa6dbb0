"""One episode of an agent at work: a row of readings goes in, and the action's name comes out."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from ..envs.coding.actions import action_codes
from ..envs.spaces.batching import stack, take, with_dtype_of
from ..envs.spaces.nested import from_leaves, is_text, leaves
from ..models.io.tables.words import is_number
from ..models.numerics.arrays import Array
from ..models.numerics.checks import require_choice
from .rows import RowReader, is_gap, place_of


class LiveEpisode:
    """What `Agent.start_episode` returns. It remembers the episode so far.

    Keep one for each machine, patient or game. Several may share an agent, and each can be pickled.

    Args:
        agent: the `Agent`.
        state: its state for one episode that has not begun.
        deterministic: whether a stochastic policy should take its most likely action.

    Attributes:
        action: the latest advice in the form that `env.step` takes, or None before the first.
        steps: how many rows it has acted on.
    """

    def __init__(self, agent: Any, state: tuple[Any, ...], deterministic: bool) -> None:
        self._agent = agent
        self._state = state
        self._deterministic = deterministic
        self._observation_space = agent.task.observation_space
        self._action_space = agent.task.action_space
        names = agent.names
        self._rows = RowReader(self._observation_space, names)
        self._action_names = list(names.actions)
        self._actions_are_logged = names.actions_are_logged
        self._latest_readings: list[Array] | None = None
        self.action: Any = None
        self.steps = 0

    def act(self, row: Any, taken: Any = None) -> Any:
        """Take in the next readings, and advise an action. If it raises, nothing has changed.

        Args:
            row: the readings, by label in a dict, a pandas Series or a DataFrame of one row; or an
                observation as the env gives it. Other labels are ignored. None or NaN is a gap, and
                so is a label that is left out, unless the row has a new label that may be its
                misspelling. An agent with a filter predicts across a gap. Any other is shown the
                latest value of that reading.
            taken: the action that was really taken since the previous row, as a name or as the env
                takes it. By default, or if it is NaN, that is the action which was advised.

        Returns:
            The action's name. Where actions have no names, it is the action as the env takes it.
        """
        parts = self._rows.read(row)
        is_as_advised = is_gap(taken) and place_of(taken, self._action_names) is None
        state = self._state if taken is None or is_as_advised else self._after(taken)
        filled = self._filled(parts)
        observations = self._batch(parts)
        if any(map(_has_gap, parts)):
            observations = self._agent.with_gaps(observations)
        if observations is None:
            if any(map(_has_gap, filled)):
                raise ValueError(
                    f"A reading is missing, and {self._agent.task.name} has no filter to predict "
                    "it. It can only repeat an earlier value, and this episode has had none."
                )
            observations = self._batch(filled)
        starts = np.array([self.steps == 0])
        actions, self._state = self._agent.act(observations, state, starts, self._deterministic)
        action = take(with_dtype_of(self._action_space, actions), 0)
        self.action = int(action) if isinstance(self._action_space, spaces.Discrete) else action
        self._latest_readings = filled
        self.steps += 1
        if not self._action_names:
            return self.action
        codes = action_codes(self._action_space, self._agent.task.name)
        return self._action_names[codes.from_env(self.action, 1)[0]]

    @property
    def belief(self) -> dict[str, float] | None:
        """The probability of each state, by name, on which the latest advice rests.

        It is None before the first row, and for an agent with no belief over numbered states.
        """
        if not self.steps:
            return None
        insight = self._agent.insight(self._state)
        belief = insight.belief if insight.learned_belief is None else insight.learned_belief
        if belief is None:
            return None
        model = getattr(self._agent, "model", None)
        names = (model and model.state_names) or map(str, range(len(belief)))
        return dict(zip(names, belief.tolist(), strict=True))

    def _after(self, taken: Any) -> tuple[Any, ...]:
        """Return the agent's state as it would be had it chosen the action that was `taken`."""
        if not self.steps:
            raise ValueError(
                "`taken` is the action that followed the previous row, and this is the first row "
                "of the episode. Leave it out here, and give this row's action with the next row."
            )
        actions = self._as_actions(taken)
        if np.array_equal(take(actions, 0), self.action):
            return self._state
        state: tuple[Any, ...] = self._agent.with_actions(self._state, actions)
        return state

    def _as_actions(self, taken: Any) -> Any:
        """Check the action that was `taken`, and return it as a batch of one of the env's."""
        space = self._action_space
        if not isinstance(space, spaces.Box) and not self._action_names:
            value = np.asarray(taken)
            is_whole = value.dtype.kind in "biuf" and (value % 1 == 0).all()
            action = value.astype(space.dtype)[()] if is_whole and space.dtype else taken
            if action not in space:
                raise ValueError(f"Illegal action {taken!r}: it must lie in {space}.")
            return stack(space, [action])
        codes = action_codes(space, self._agent.task.name)
        is_numeric = np.asarray(taken).dtype.kind in "biuf"
        if self._action_names and (self._actions_are_logged or not is_numeric):
            word = str(taken) if np.ndim(taken) == 0 else f"({', '.join(map(str, taken))})"
            if (place := place_of(word, self._action_names)) is not None:
                return codes.to_env(np.array([place]))
            # Where a log's actions are amounts, another number is a wrong amount and not an index.
            if not is_numeric or any(map(is_number, self._action_names)):
                require_choice("action", word, self._action_names)
        return codes.to_env(codes.from_env(taken, 1))

    def _filled(self, parts: list[Array]) -> list[Array]:
        """Fill each gap in some `parts` with that reading's latest value, if it has had one."""
        if self._latest_readings is None:
            return [part.copy() for part in parts]
        pairs = zip(parts, self._latest_readings, strict=True)
        return [np.where(_gaps(part), latest, part) for part, latest in pairs]

    def _batch(self, parts: list[Array]) -> Any:
        """Nest the `parts` as a batch of one observation."""
        pairs = zip(leaves(self._observation_space), parts, strict=True)
        typed = [_in_own_type(leaf.space, part)[None] for leaf, part in pairs]
        return from_leaves(self._observation_space, typed)


def _gaps(part: Array) -> Array:
    """Mark the NaNs in a `part`, which may hold text. Only NaN differs from itself."""
    return np.asarray(np.not_equal(part, part), bool)


def _has_gap(part: Array) -> bool:
    return bool(_gaps(part).any())


def _in_own_type(space: Space[Any], part: Array) -> Array:
    """Give a `part` the type of its `space`, unless that would hide a gap or an illegal value."""
    if _has_gap(part):
        return part
    if is_text(space):
        return part.astype(str)
    if np.issubdtype(space.dtype, np.floating):
        return part.astype(space.dtype)
    with np.errstate(invalid="ignore"):
        whole = part.astype(space.dtype)
    return whole if np.array_equal(whole, part) else part

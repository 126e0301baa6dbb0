"""A POMDP policy as value vectors: take the action of the vector that is best for the belief."""

from collections.abc import Mapping
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ...models.arrays import Floats, Ints
from ...models.discrete import checked_indices
from ...models.errors import require_count
from ...models.files import PathLike, atomic_path, read_archive, write_archive
from ...models.markov.validation import dense

_ROUND_OFF = 1e-9


class _Stage(NamedTuple):
    """One step's vectors as columns, and where those of each action that has any begin."""

    gains: Floats | csr_array
    actions: Ints
    firsts: Ints


class POMDPPolicy:
    """N value vectors over S states, for every step alike or for each step up to a horizon.

    Acting on them earns, from any belief, at least the value of the best one. A vector is stored
    as its gain over the worst that can happen, for the states that it was made for.

    Attributes:
        gains: (N, S), sparse.
        actions: (N,) the action of each vector.
        steps: (N,) the step at which each vector applies; all 0 without a horizon.
        floor: (horizon or 1, S).
    """

    def __init__(
        self, gains: csr_array, actions: Ints, steps: Ints, floor: Floats, n_actions: int
    ) -> None:
        order = np.lexsort((actions, steps))
        self.gains, self.actions, self.steps = gains[order], actions[order], steps[order]
        self.floor, self.n_actions = floor, n_actions

    @property
    def n_states(self) -> int:
        return int(self.floor.shape[1])

    def __len__(self) -> int:
        return len(self.actions)

    def vectors(self, step: int = 0) -> tuple[Floats, Ints]:
        """The value vectors of a step as a dense (n, S) array, and their actions."""
        last = len(self.floor) - 1
        step = min(require_count("The step", step, least=0), last)
        chosen = np.flatnonzero(self.steps == step)
        return self.gains[chosen].toarray() + self.floor[step], self.actions[chosen]

    def action_values(self, beliefs: ArrayLike, steps: ArrayLike = 0) -> Floats:
        """(..., A) for beliefs (..., S): the least that each action earns, if the policy follows.

        `steps` is how many actions came before. It matters only with a horizon.
        """
        weights = dense("Beliefs", beliefs)
        if weights.shape[-1:] != (self.n_states,):
            raise ValueError(f"A belief must have {self.n_states} entries; got {weights.shape}.")
        batch = weights.reshape(-1, self.n_states)
        if len(self.floor) == 1:
            values = self._values_at(0, batch)
        else:
            stages = np.minimum(checked_indices("step", steps, 2**62), len(self.floor) - 1)
            stages = np.broadcast_to(stages, weights.shape[:-1]).reshape(-1)
            values = np.empty((len(batch), self.n_actions))
            for stage in np.unique(stages):
                values[stages == stage] = self._values_at(stage, batch[stages == stage])
        return values.reshape(*weights.shape[:-1], self.n_actions)

    def actions_for(self, beliefs: ArrayLike, steps: ArrayLike = 0) -> Ints:
        """The action for a belief, or for each of a batch."""
        weights = dense("Beliefs", beliefs)
        if not (weights >= -_ROUND_OFF).all():
            raise ValueError("A belief must hold probabilities, with none negative or NaN.")
        return np.asarray(self.action_values(weights, steps).argmax(axis=-1))

    def _values_at(self, step: int, beliefs: Floats) -> Floats:
        gains, actions, firsts = self._stages[step]
        values = np.zeros((len(beliefs), self.n_actions))
        if isinstance(gains, csr_array):
            scores = (csr_array(beliefs) @ gains).toarray()
        else:
            scores = beliefs @ gains
        values[:, actions] = np.maximum.reduceat(scores, firsts, axis=1)
        values += (beliefs @ self.floor[step])[:, None]
        return values

    @cached_property
    def _stages(self) -> list[_Stage]:
        stages = []
        for first, last in pairwise(np.searchsorted(self.steps, np.arange(len(self.floor) + 1))):
            gains = csr_array(self.gains[first:last].T)
            crowded = self.n_states * (last - first) <= max(10 * gains.nnz, 2**16)
            by_action = np.unique(self.actions[first:last], return_index=True)
            stages.append(_Stage(gains.toarray() if crowded else gains, *by_action))
        return stages

    def write_alpha(self, path: PathLike) -> None:
        """Write pomdp-solve's .alpha format. With a horizon, it holds the first step's vectors."""
        with atomic_path(path) as scratch, scratch.open("w", encoding="ascii") as file:
            for row in np.flatnonzero(self.steps == 0):
                vector = self.gains[[row]].toarray()[0] + self.floor[0]
                file.write(f"{self.actions[row]}\n{' '.join(map(repr, vector.tolist()))}\n\n")

    def save(self, path: PathLike) -> None:
        write_archive(path, "policy", self.to_content())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return cls.from_content(read_archive(path, "policy"))

    def to_content(self) -> dict[str, Any]:
        return {
            "gains": [self.gains.data, self.gains.indices, self.gains.indptr],
            "actions": self.actions,
            "steps": self.steps,
            "floor": self.floor,
            "n_actions": self.n_actions,
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        shape = len(content["actions"]), content["floor"].shape[1]
        gains = csr_array(tuple(content["gains"]), shape=shape)
        gains.check_format()
        return cls(**{**content, "gains": gains})

    def __repr__(self) -> str:
        return f"POMDPPolicy({len(self):,} vectors over {self.n_states:,} states)"

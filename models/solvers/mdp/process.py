"""The part of a model that dynamic programming needs, and the searches of its graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from ...discrete import DiscreteModel
from ...numerics.arrays import Bools, Floats, Ints
from ...numerics.kernels import kernel
from ...tabular.base import TabularModel
from ...tabular.validation import checked_discount, frozen_table
from . import tuning

EPSILON = float(np.finfo(np.float64).eps)
"""The relative round-off of a float64."""
_PROHIBITIVE = 1e6
"""A cost this many times the size of the best rewards is taken to mean "never do this"."""


@dataclass(frozen=True)
class Process:
    """An MDP's tables and discount. With one action, it is a Markov chain with rewards.

    Attributes:
        table: (S * A, S), where row `s * A + a` is P(s' | s, a), with no stored zeros.
        rewards: (S, A) expected rewards. An unavailable action has -inf, and leads to its own
            state, so the searches of the graph need not know of it.
        discount: from 0 to 1.
        state_name: gives a state's name, for messages.
        action_names: the actions' names, if they are known.
    """

    table: csr_array
    rewards: Floats
    discount: float
    state_name: Callable[[int], str] = str
    action_names: Sequence[str] = ()

    @classmethod
    def of(cls, model: DiscreteModel, discount: float | None = None) -> "Process":
        """A model's process, with its own discount unless another is given."""
        if not isinstance(model, DiscreteModel):
            raise ValueError(
                f"Dynamic programming needs a model with tables, such as an MDP; got a "
                f"{type(model).__name__}. For a toy-text env, use MDP.from_env(env)."
            )
        discount = checked_discount(model.discount if discount is None else discount)
        tables = model.tabulate()
        return cls(
            tables.transition_table,
            tables.rewards,
            discount,
            partial(_state_name, tables),
            tables.action_names,
        )

    def action_values(self, values: Floats) -> Floats:
        """Return the (S, A) action values Q = R + discount * P v, for (S,) values v."""
        action_values: Floats = (self.table @ (self.discount * values)).reshape(self.rewards.shape)
        action_values += self.rewards
        return action_values

    def following(self, policy: Ints | Floats) -> "Process":
        """Return the Markov chain of a policy: (S,) actions, or (S, A) probabilities."""
        n_states, n_actions = self.rewards.shape
        if policy.ndim == 1:
            rows = np.arange(n_states) * n_actions + policy
            table = self.table[rows]
            rewards = self.rewards.ravel()[rows]
        else:
            layout = (policy.ravel(), np.arange(policy.size), np.arange(n_states + 1) * n_actions)
            table = csr_array(layout) @ self.table
            # An unavailable action that is never taken adds nothing, though 0 * -inf is NaN.
            rewards = (policy * np.where(policy > 0, self.rewards, 0.0)).sum(axis=1)
            table.eliminate_zeros()
        return Process(frozen_table(table), rewards[:, None], self.discount)

    def blocks(self, many_passes: bool = False) -> list[slice]:
        """Cut the states into ranges for threads, the same however many threads there are.

        A large process gets two, and two more each time that its size quadruples. A job of
        `many_passes`, such as the exact values of a chain, repays threads sooner.
        """
        count = len(self.rewards)
        size = self.table.nnz * (4 if many_passes else 1) // tuning.ENTRIES_FOR_TWO_BLOCKS
        if not size:
            return [slice(0, count)]
        parts = min((size.bit_length() + 1) // 2 * 2, tuning.MAX_STATE_BLOCKS, count)
        return [slice(*span) for span in pairwise(count * i // parts for i in range(parts + 1))]

    @cached_property
    def predecessors(self) -> tuple[Ints, Ints]:
        """The transposed graph: (S + 1,) `starts` and the `rows` of the table.

        The rows that can lead to state s are `rows[starts[s] : starts[s + 1]]`.
        """
        return _transposed(self.table.indptr, self.table.indices, len(self.rewards))

    def search_back(self, targets: Bools) -> tuple[Ints, Ints]:
        """Search breadth first, backwards from a (S,) mask of targets.

        Returns:
            The states that can reach a target, nearest first, and the (S,) fewest steps from each
            state to one, or -1.
        """
        return _search_back(*self.predecessors, self.rewards.shape[1], np.flatnonzero(targets))

    def can_reach(self, targets: Bools) -> Bools:
        """Return the (S,) mask of states from which some policy may reach one of the targets."""
        return self.search_back(targets)[1] >= 0

    @cached_property
    def endings(self) -> Bools:
        """(S,): the states after which nothing can be won or lost, the terminal ones among them."""
        pays = np.einsum("sa->s", (self.rewards != 0) & (self.rewards > -np.inf))
        return ~(pays if pays.all() else self.can_reach(pays))

    @cached_property
    def endless(self) -> Bools:
        """(S,): the states from which no ending can be reached."""
        return ~self.can_reach(self.endings)


def _state_name(model: TabularModel, state: int) -> str:
    """A large model makes its names only when one is needed."""
    return model.state_names[state]


def reward_scale(rewards: Floats) -> float:
    """Measure the size of the rewards that matter, by which default tolerances are set.

    Unavailable actions and prohibitive costs such as -1e20 are left out, and so is an offset that
    all rewards share, because neither changes the differences that a good policy must resolve.

    Args:
        rewards: (S, A) expected rewards.

    Returns:
        The largest magnitude of the other rewards, or their range if that is smaller. It is 1 if
        they are all zero.
    """
    low, high = float(rewards.min()), float(rewards.max())
    if low < -_PROHIBITIVE * abs(high):
        usual = np.abs(rewards.max(axis=1)).max() or -rewards[rewards < 0].max()
        kept = np.isfinite(rewards) & (rewards >= -_PROHIBITIVE * usual)
        low = float(rewards[kept].min())
    size = max(high, -low)
    # Rewards that are equal but for round-off must not ask for a tolerance that is out of reach.
    return min(size, max(high - low, min(size / 1000, 1.0))) or 1.0


def reward_magnitude(rewards: Floats) -> float:
    """Measure (S, A) `rewards` like `reward_scale`, but count an offset, as round-off does."""
    return max(reward_scale(rewards), float(np.abs(rewards.max(axis=1)).max()))


def reward_unit(rewards: Floats) -> float:
    """Find the factor by which rewards are larger or smaller than ordinary ones.

    Args:
        rewards: (S, A) expected rewards.

    Returns:
        1 if their `reward_scale` is between 0.1 and 100, and otherwise its ratio to that range.
    """
    scale = reward_scale(rewards)
    return scale / min(max(scale, 0.1), 100.0)


@kernel
def _transposed(starts: Ints, columns: Ints, n_columns: int) -> tuple[Ints, Ints]:
    """Transpose the pattern of a CSR matrix by counting sort. SciPy would copy the values too."""
    # The counts are shifted by two places. Filling then advances each column's start into place.
    column_starts = np.zeros(n_columns + 2, np.uint32)
    for column in columns:
        column_starts[np.uint32(column + 2)] += 1
    for column in range(n_columns):
        column_starts[column + 2] += column_starts[column + 1]
    rows = np.empty(len(columns), np.uint32)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            cursor = np.uint32(columns[np.uint32(entry)] + 1)
            rows[column_starts[cursor]] = row
            column_starts[cursor] += 1
    return column_starts[:-1], rows


@kernel
def _search_back(starts: Ints, rows: Ints, n_actions: int, targets: Ints) -> tuple[Ints, Ints]:
    """`Process.search_back`, given its predecessors (`starts`, `rows`), `n_actions` and targets."""
    queue = np.empty(len(starts) - 1, np.int64)
    distances = np.full(len(starts) - 1, -1, np.int32)
    head, tail = 0, len(targets)
    for i in range(tail):
        queue[i] = targets[i]
        distances[targets[i]] = 0
    while head < tail:
        next_state = queue[head]
        head += 1
        for entry in range(starts[next_state], starts[next_state + 1]):
            state = np.uint32(rows[np.uint32(entry)]) // np.uint32(n_actions)
            if distances[state] < 0:
                queue[tail] = state
                distances[state] = distances[next_state] + 1
                tail += 1
    return queue[:tail], distances

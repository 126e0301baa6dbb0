"""From the rewards that users write to a reward for each entry of the transition table.

A reward of -inf marks an action that is not available, as in QuantEcon's `DiscreteDP`. The
transition row of such an action is arbitrary, so the rewards must be read before the transitions
can be checked.
"""

from typing import Any

import numpy as np

from ..numerics.arrays import Array, Floats, Ints
from ..numerics.sparse import entry_rows
from ..numerics.threads import in_threads
from .validation import Stack, Table, dense, is_sparse_list, sparse

# Expected rewards are summed in pieces of about this many entries. It is a round number.
_REWARD_ENTRIES_PER_JOB = 2**18
# A thread is started only for at least this many pieces. It is not tuned.
_JOBS_PER_THREAD = 4


def checked_rewards(rewards: Any, layouts: str, *, allow_unavailable: bool) -> Stack | Floats:
    """Convert a user's rewards, and refuse those that are NaN or infinite.

    Args:
        rewards: an array, or a sparse matrix for each action.
        layouts: the shapes that the model accepts, for error messages.
        allow_unavailable: whether -inf is accepted.

    Returns:
        A `Stack` if the rewards were sparse, and otherwise an array of floats.
    """
    if isinstance(rewards, Stack) or is_sparse_list(rewards):
        stack = Stack.of("Rewards", rewards, layouts)
        _require_legal(stack.table.data, allow_unavailable)
        return stack
    return _require_legal(dense("Rewards", rewards), allow_unavailable)


def _require_legal(values: Array, allow_unavailable: bool) -> Array:
    legal = values < np.inf if allow_unavailable else np.isfinite(values)
    if legal.all():
        return values
    place = tuple(np.argwhere(~legal)[0].tolist())
    found = f"got {values[place]}" + (f" at index {place}" if values.ndim > 1 else "")
    if allow_unavailable:
        raise ValueError(f"Rewards must be finite, or -inf for an unavailable action; {found}.")
    if values[place] == -np.inf:
        raise ValueError(
            f"A POMDP's rewards must be finite; {found}. Only an MDP can mark an action as "
            "unavailable, because an agent that does not see the state cannot tell which actions "
            "it has. Use a finite penalty."
        )
    raise ValueError(f"Rewards must be finite; {found}.")


def unavailable_rows(transitions: Stack, rewards: Stack | Floats) -> Ints:
    """Find the pairs of a state and an action whose expected reward is -inf.

    Args:
        transitions: the transitions, not yet checked.
        rewards: (S, A) or (A, S, S). In the second form, -inf on a move of probability zero is
            ignored, unless the action has no move at all.

    Returns:
        The numbers `s * A + a` of those pairs, in ascending order. There are none if the rewards
        have a wrong shape, which is reported when they are read.
    """
    actions, count, _ = transitions.shape
    none = np.empty(0, np.int64)
    if (rewards.table.data if isinstance(rewards, Stack) else rewards).min(initial=0) > -np.inf:
        return none
    if isinstance(rewards, np.ndarray) and rewards.shape == (count, actions):
        return np.flatnonzero(rewards == -np.inf)
    if rewards.shape != transitions.shape:
        return none
    if isinstance(rewards, Stack):
        marked: Any = rewards.table == -np.inf  # type: ignore[comparison-overlap]
    else:
        marked = sparse(rewards.transpose(1, 0, 2) == -np.inf)
    possible: Any = transitions.table != 0  # type: ignore[comparison-overlap]
    rows = entry_rows(marked)
    counts = possible[rows, marked.indices] | (np.diff(possible.indptr)[rows] == 0)
    return np.unique(rows[counts]).astype(np.int64)


def entry_rewards(table: Table, rewards: Stack | Floats, layouts: str) -> Floats:
    """Find the reward of each transition.

    Args:
        table: (S * A, S) the transitions.
        rewards: (S, A) or (A, S, S), from `checked_rewards`.
        layouts: the shapes that the model accepts, for error messages.

    Returns:
        A reward for each entry that the table stores.
    """
    count = table.shape[1]
    actions = table.shape[0] // count
    if isinstance(rewards, Stack):
        if rewards.shape == (actions, count, count):
            if _same_entries(rewards.table, table):
                return rewards.table.data
            return np.asarray(rewards.table[entry_rows(table), table.indices])
    elif rewards.shape == (count, actions):
        return np.repeat(rewards, np.diff(table.indptr))
    elif rewards.shape == (actions, count, count):
        states, taken = np.divmod(entry_rows(table), actions)
        return rewards[taken, states, table.indices]
    raise ValueError(
        f"With {count} states and {actions} actions, rewards must have shape {layouts}; "
        f"got {rewards.shape}."
    )


def _same_entries(one: Table, other: Table) -> bool:
    return np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices)


def expected_rewards(table: Table, rewards: Floats) -> Floats:
    """Return the (S, A) mean rewards, from (S * A, S) transitions and their entries' `rewards`."""
    sums = np.empty(table.shape[0])
    step = max(len(table.indptr) * _REWARD_ENTRIES_PER_JOB // table.nnz, 1)

    def add_up(first: int) -> None:
        starts = table.indptr[first : first + step + 1]
        entries = slice(starts[0], starts[-1])
        values = table.data[entries] * rewards[entries]
        np.add.reduceat(values, starts[:-1] - starts[0], out=sums[first : first + step])

    threads = table.nnz // _REWARD_ENTRIES_PER_JOB // _JOBS_PER_THREAD
    list(in_threads(add_up, range(0, len(sums), step), threads))
    return sums.reshape(table.shape[1], -1)

"""Reads the table `P` that Gymnasium's toy-text envs carry."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from .validation import Stack

TOY_TEXT_ATTRIBUTES = ("P", "initial_state_distrib", "fickle_passenger")
"""All that is read of such an env."""


def has_toy_text_table(env: Any) -> bool:
    return isinstance(getattr(getattr(env, "unwrapped", env), "P", None), dict)


def toy_text_arguments(env: Any) -> dict[str, Any]:
    """`MDP` arguments for `P[state][action] = [(probability, next state, reward, ends), ...]`.

    There, ending belongs to a transition; here, to a state. A state becomes terminal if episodes
    only ever end on entering it. Any other ending leads to one extra state, numbered last.
    """
    inner = env.unwrapped
    if not has_toy_text_table(env):
        raise ValueError(f"{type(inner).__name__} has no toy-text transition table P.")
    if getattr(inner, "fickle_passenger", False):
        raise ValueError(
            "The table P leaves out the fickle passenger, so it is not the true model."
        )
    count, n_actions = len(inner.P), len(inner.P[0])
    listed = np.array(
        [
            (state, action, *outcome)
            for state in range(count)
            for action in range(n_actions)
            for outcome in inner.P[state][action]
            if outcome[0] != 0
        ],
        dtype=np.float64,
    )
    states, actions, reached = listed[:, [0, 1, 3]].astype(np.int64).T
    chances, rewards, ends = listed[:, 2], listed[:, 4], listed[:, 5] != 0
    if not 0 <= reached.min() <= reached.max() < count:
        raise ValueError(f"The table P leads to a state that is not one of its {count}.")

    terminal = np.isin(np.arange(count), reached[ends])
    start = np.asarray(getattr(inner, "initial_state_distrib", ~terminal / np.sum(~terminal)))
    goes_on = csr_array((chances[~ends], (states[~ends], reached[~ends])), shape=(count, count))
    terminal &= np.isinf(dijkstra(goes_on, indices=np.flatnonzero(start), min_only=True))
    if (stray := ends & ~terminal[reached]).any():
        reached[stray] = count
        count, terminal, start = count + 1, np.append(terminal, True), np.append(start, 0.0)

    # Outcomes that share a next state are merged, with their mean reward.
    places, shape = (states * n_actions + actions, reached), (count * n_actions, count)
    moves, paid = (csr_array((values, places), shape) for values in (chances, chances * rewards))
    paid.data /= moves.data
    return {
        "transitions": Stack(moves, n_actions),
        "rewards": Stack(paid, n_actions),
        "start": start,
        "terminal": terminal,
    }

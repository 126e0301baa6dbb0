"""Random POMDPs, and independent answers for the tests of `solve_pomdp`."""

import numpy as np

from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP

BUDGETS = (0, 1, 2, 5, 20)
ROUND_OFF = 1e-9


def world(name):
    return make_env(name).unwrapped.model


def random_pomdp(seed, discount):
    """Sparse or dense, with or without terminal states and a first observation."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers(2, 8), rng.integers(1, 4), rng.integers(1, 4)

    def rows(*shape):
        weights = rng.random(shape) ** 3
        kept = rng.random(shape) < rng.choice([0.0, 0.3, 1.0])
        weights *= kept | (weights == weights.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    terminal = [states - 1] if seed % 2 else []
    start = np.append(rows(states - len(terminal)), np.zeros(len(terminal)))
    return POMDP(
        rows(actions, states, states),
        rows(actions, states, observations),
        rng.normal(rng.choice([-3, 0, 3]), 2, (states, actions)),
        discount,
        start,
        rows(states, observations) if seed % 3 else None,
        terminal,
    )


def dense_tables(model):
    """(A, O, S, S') chances of going on with each observation, and (O, S) at the start."""
    moves = np.array([table.toarray() for table in model.transitions]) * ~model.terminal
    sensors = np.array([table.toarray() for table in model.observations])
    first = model.first_observation
    starts = model.start[None] if first is None else first.toarray().T * model.start
    return np.einsum("ast,ato->aost", moves, sensors), starts


def exhaustive(model, horizon):
    """The optimum, by trying every action after every history."""
    steps, beliefs = dense_tables(model)

    def values(beliefs, to_go):
        worth = beliefs @ model.rewards
        if to_go > 1:
            following = np.einsum("bs,aost->baot", beliefs, steps)
            later = values(following.reshape(-1, model.n_states), to_go - 1)
            worth = worth + model.discount * later.reshape(following.shape[:3]).sum(axis=2)
        return worth.max(axis=1)

    return values(beliefs, horizon).sum()


def earned_by_graph(model, graph):
    """The value of a policy graph, by one linear solve over (node, state)."""
    (steps, starts), count = dense_tables(model), model.n_states
    chain = np.zeros((len(graph.actions), count, len(graph.actions), count))
    for node, (action, edges) in enumerate(zip(graph.actions, graph.edges, strict=True)):
        for observation, successor in edges.items():
            chain[node, :, successor] += model.discount * steps[action, observation]
    size = len(graph.actions) * count
    rewards = model.rewards[:, graph.actions].T.ravel()
    values = np.linalg.solve(np.eye(size) - chain.reshape(size, size), rewards).reshape(-1, count)
    return sum(starts[seen % len(starts)] @ values[node] for seen, node in graph.first.items())


def earned_by_policy(model, policy, horizon):
    """The value of acting on the vectors, summed over every history."""
    (steps, beliefs), total = dense_tables(model), 0.0
    for step in range(horizon):
        beliefs = beliefs[beliefs.sum(axis=1) > 0]
        actions = policy.actions_for(beliefs / beliefs.sum(axis=1, keepdims=True), step)
        total += model.discount**step * np.sum(beliefs * model.rewards[:, actions].T)
        beliefs = np.einsum("bs,bost->bot", beliefs, steps[actions]).reshape(-1, model.n_states)
    return total

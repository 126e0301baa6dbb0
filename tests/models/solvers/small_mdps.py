"""Small MDPs, and the exact value of a Markov chain."""

import numpy as np
import pytest

from beliefgym.models.solvers.mdp.solve import MDP_METHODS
from beliefgym.models.tabular.mdp import MDP

every_method = pytest.mark.parametrize("method", MDP_METHODS)


def deterministic(moves, rewards, discount=1.0, **options):
    """An MDP from `moves[s][a]`, the next state."""
    return MDP(np.eye(len(moves))[np.transpose(moves)], rewards, discount, **options)


def random_tables(rng, count, actions):
    shape = (actions, count, count)
    transitions = rng.random(shape) * (rng.random(shape) < 0.3)
    transitions += np.eye(count)[rng.integers(count, size=shape[:2])]
    return transitions / transitions.sum(axis=2, keepdims=True)


def discounted_value(chain, rewards, discount):
    return np.linalg.solve(np.eye(len(chain)) - discount * chain, rewards)


def with_an_unavailable_action(mark=-np.inf):
    moves = [np.eye(2), [[0.8, 0.2], [0.6, 0.4]], [[1, 0], [1, 0]]]
    return MDP(moves, [[1, 5, mark], [1, 0.2, 0]], 0.9)

"""The value of a given policy in an MDP."""

import numpy as np
import pytest

from beliefgym.models.solvers.mdp.evaluation import evaluate_policy
from beliefgym.models.tabular.mdp import MDP

from .small_mdps import deterministic, discounted_value, random_tables, with_an_unavailable_action


def test_a_policy_that_may_take_an_unavailable_action_is_worth_minus_infinity():
    model = with_an_unavailable_action()
    expected = pytest.approx([42.372881, 38.135593], abs=1e-6)
    assert evaluate_policy(model, [[0, 1, 0], [0, 0, 1]]) == expected
    assert evaluate_policy(model, [2, 0]) == pytest.approx([-np.inf, 10])
    assert evaluate_policy(model, [2, 2], horizon=1).tolist() == [-np.inf, 0]
    assert evaluate_policy(model, [2, 2], discount=0).tolist() == [-np.inf, 0]
    assert evaluate_policy(model, [2, 2], horizon=2).tolist() == [-np.inf, -np.inf]


def test_a_stochastic_policy_is_evaluated_exactly():
    rng = np.random.default_rng(1)
    transitions, rewards = random_tables(rng, 6, 3), rng.normal(size=(6, 3))
    policy = rng.dirichlet(np.ones(3), size=6)
    chain, paid = np.einsum("sa,ast->st", policy, transitions), (policy * rewards).sum(axis=1)
    model = MDP(transitions, rewards, 0.9)
    assert evaluate_policy(model, policy) == pytest.approx(discounted_value(chain, paid, 0.9))
    assert evaluate_policy(model, policy, horizon=2, discount=1) == pytest.approx(
        paid + chain @ paid
    )


def test_a_policy_that_never_ends_has_no_undiscounted_value():
    model = deterministic([[0, 2], [0, 2], [2, 2]], [[-1, 0], [0, 4], [0, 0]], terminal=[2])
    assert evaluate_policy(model, [0, 1, 0]) == pytest.approx([np.nan, 4, 0], nan_ok=True)

import numpy as np
import pytest

from beliefgym.agents import solve_mdp, solve_pomdp
from beliefgym.models.solvers.pomdp.refined_qmdp import (
    HIDDEN_PROBABILITY,
    affordable_beliefs,
    refine_qmdp,
)

from .brute_force import random_pomdp, world


@pytest.mark.parametrize("seed", range(12))
def test_the_vectors_solve_the_problem_in_which_the_state_may_show(seed):
    model = random_pomdp(500 + seed, 0.6).replace(first_observation=None)
    values = solve_mdp(model, 1e-10).action_values
    advantages = values - values.max(axis=1, keepdims=True)
    beliefs = np.random.default_rng(seed).dirichlet(np.full(model.n_states, 0.5), 600)
    beliefs[0] = model.start
    vectors, actions = refine_qmdp(model, 0.6, advantages, beliefs, 600)
    shaped = model.replace(rewards=advantages, discount=0.6 * HIDDEN_PROBABILITY)
    solution = solve_pomdp(shaped, 1e-5, iterations=200)
    assert (vectors @ model.start).max() == pytest.approx(solution.lower, abs=2e-3)
    assert set(actions) == set(range(model.n_actions))


def test_the_number_of_beliefs_follows_the_budget():
    model = world("SlipperyGridFog")
    assert affordable_beliefs(model, 4) == pytest.approx(2 * affordable_beliefs(model, 1), abs=1)
    assert affordable_beliefs(model, 0) == 0

import numpy as np
import pytest
from scipy.optimize import linprog

from beliefgym.models.solvers.pomdp.simplex import Tableau, solve_interpolation_lp
from beliefgym.models.solvers.pomdp.vector_sets import VectorSets, append_vector


@pytest.mark.parametrize("seed", range(5))
def test_the_simplex_method_finds_the_cheapest_interpolation(seed):
    rng = np.random.default_rng(seed)
    belief, *points = rng.dirichlet(np.ones(6), 41)
    penalties = rng.uniform(1, 2, 6)
    costs = np.square(points).sum(axis=1) + rng.uniform(0, 0.2, 40)
    sets = VectorSets.empty(np.array([6]), 10_000)
    tableau = Tableau.empty(6)
    for number, point in enumerate(points):
        append_vector(sets, 0, point, number)
    solve_interpolation_lp(tableau, sets, 0, belief, costs, penalties, 0, 1e-12)
    weights = np.zeros(40)
    used = tableau.rows[tableau.rows["variable"] >= 0]
    weights[used["variable"]] = used["level"]
    found = costs @ weights + penalties @ np.maximum(belief - weights @ points, 0)
    best = linprog([*costs, *penalties], -np.vstack([points, np.eye(6)]).T, -belief)
    assert found == pytest.approx(best.fun)

import numpy as np
import pytest
from scipy.sparse import eye_array, kron

from beliefgym.agents import solve_pomdp
from beliefgym.models import POMDP, RockSample

from .brute_force import earned_by_graph, exhaustive, world


def test_what_is_known_for_sure_is_left_out_of_the_vectors():
    model = RockSample(3, 3)
    solution = solve_pomdp(model, 1e-2, iterations=1000)
    assert solution.converged
    assert np.diff(solution.policy.gains.indptr).max() <= 2**3
    assert earned_by_graph(model.tabulate(), solution.graph) == pytest.approx(
        solution.lower, abs=1e-2
    )


def test_an_observation_that_shows_part_of_the_state_splits_it():
    rng, rooms = np.random.default_rng(0), 4
    sensor = np.kron(np.eye(rooms), [[0.7, 0.3], [0.4, 0.6], [0.1, 0.9]])
    moves = rng.dirichlet(np.ones(3 * rooms), (2, 3 * rooms))
    model = POMDP(moves, sensor, rng.normal(size=(3 * rooms, 2)), 0.9)
    solution = solve_pomdp(model, 1e-6, iterations=500, horizon=4)
    assert solution.lower == pytest.approx(exhaustive(model, 4), abs=1e-6)
    assert np.median(np.diff(solution.policy.gains.indptr)) == 3


def test_a_belief_spread_over_thousands_of_states_is_not_overlooked():
    # Tiger, beside a part of the state that never matters and is never seen.
    tiger, copies = world("Tiger"), 1000
    moves = [kron(eye_array(copies), table, format="csr") for table in tiger.transitions]
    sensors = np.tile([table.toarray() for table in tiger.observations], (1, copies, 1))
    model = POMDP(moves, sensors, np.tile(tiger.rewards, (copies, 1)))
    assert 19 < solve_pomdp(model, iterations=300).lower < 19.3721

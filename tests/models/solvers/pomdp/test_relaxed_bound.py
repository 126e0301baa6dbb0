import numpy as np
import pytest

from beliefgym.agents import solve_pomdp
from beliefgym.models import POMDP, RockSample
from beliefgym.models.solvers.pomdp.problem import prepare_problem
from beliefgym.models.solvers.pomdp.relaxed_bound import RelaxedBound
from beliefgym.models.solvers.pomdp.slices import SlicedDynamics

from .brute_force import ROUND_OFF, exhaustive, random_pomdp

MEMORY = 2**26


def relaxed_values(model, horizon, rounds):
    problem = prepare_problem(model, None, horizon)
    bound = RelaxedBound(problem, SlicedDynamics.of(problem.tables, MEMORY), MEMORY)
    values = [bound.value]
    for _ in range(rounds):
        bound.improve(100.0)
        values.append(bound.value)
    return values


def with_sliced_sensors(model):
    """The relaxed problem written out, with a symbol for each observation and threshold."""

    def sliced(sensor):
        tops = np.sort(sensor.toarray(), axis=0)
        heights = np.diff(tops, axis=0, prepend=0)
        return (heights * (sensor.toarray()[:, None] >= tops)).reshape(model.n_states, -1)

    first = model.first_observation
    return POMDP(
        model.transitions,
        [sliced(sensor) for sensor in model.observations],
        model.rewards,
        model.discount,
        model.start,
        None if first is None else sliced(first),
        model.terminal,
    )


def shuffling(seed, states, slip=0.0):
    """Two actions that each rearrange the states, unless they slip, and a two-valued sensor."""
    rng = np.random.default_rng(seed)
    moves = (1 - slip) * np.eye(states)[rng.integers(states, size=(2, states))]
    sensors = np.array([[0.9, 0.1], [0.2, 0.8]])[rng.integers(2, size=(2, states))]
    start = rng.dirichlet(np.ones(states))
    return POMDP(moves + slip * np.eye(states), sensors, rng.normal(size=(states, 2)), 0.8, start)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_falls_to_the_optimum_with_sliced_sensors_and_never_below(seed):
    model, horizon = random_pomdp(400 + seed, (1.0, 0.9)[seed % 4 // 2]), 1 + seed % 3
    relaxed_optimum = exhaustive(with_sliced_sensors(model), horizon)
    values = relaxed_values(model, horizon, 45)
    assert values == sorted(values, reverse=True)
    assert values[-1] == pytest.approx(relaxed_optimum, abs=1e-7)
    assert values[-1] >= exhaustive(model, horizon) - ROUND_OFF


@pytest.mark.parametrize("seed", range(5))
def test_with_no_horizon_it_lies_in_the_bracket_of_the_relaxed_problem(seed):
    model = shuffling(seed, 6)
    relaxed = solve_pomdp(with_sliced_sensors(model), 1e-4, iterations=200)
    assert relaxed.lower - ROUND_OFF <= relaxed_values(model, None, 30)[-1] <= relaxed.upper + 1e-3


def test_it_is_kept_for_wide_blocks_whose_hidden_state_moves_deterministically():
    def is_used(model, n_bytes=MEMORY):
        return RelaxedBound.where_useful(prepare_problem(model, None, None), n_bytes) is not None

    assert is_used(shuffling(0, 40))
    assert not is_used(shuffling(0, 40, slip=0.1))
    assert not is_used(shuffling(0, 8))
    assert not is_used(shuffling(0, 40), n_bytes=1000)


def test_a_random_move_that_the_agent_sees_does_not_rule_it_out():
    hidden = shuffling(0, 40)
    moves = [np.kron(np.full((2, 2), 0.5), table.toarray()) for table in hidden.transitions]
    sensors = [np.kron(np.eye(2), table.toarray()) for table in hidden.observations]
    start = np.append(hidden.start, np.zeros(40))
    model = POMDP(moves, sensors, np.tile(hidden.rewards, (2, 1)), 0.8, start)
    assert RelaxedBound.where_useful(prepare_problem(model, None, None), MEMORY) is not None


def test_the_solver_reports_the_lesser_upper_bound():
    model = RockSample(5, 7)
    solution = solve_pomdp(model, iterations=500)
    # Interpolation alone is still above 28 here. A longer search earns 25.57.
    assert 25.57 < solution.upper < 27

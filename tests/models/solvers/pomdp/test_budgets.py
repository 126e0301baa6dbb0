import os
import signal

import numba
import numpy as np
import pytest
from scipy.sparse import eye_array

from beliefgym.agents import solve_pomdp
from beliefgym.envs.inspection import make_env
from beliefgym.models import POMDP

from .brute_force import (
    world,
)


@pytest.mark.parametrize(
    ("name", "options"),
    [("SlipperyGridFog", {}), ("TemperatureTracker", {"horizon": 10, "megabytes": 2})],
)
def test_a_budget_in_iterations_repeats_exactly_on_any_number_of_threads(
    name, options, monkeypatch
):
    results = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        found = solve_pomdp(world(name), 0, iterations=200, **options)
        assert found.stopped_by == "iterations"
        results.append(([each[1:] for each in found.history], found.policy.gains.data.tobytes()))
    assert results[0] == results[1]


def test_a_budget_is_not_used_up_by_the_mere_number_of_states():
    count = 5000
    moves = [eye_array(count, format="csr")[np.roll(np.arange(count), step)] for step in (-1, 1)]
    sensor = np.random.default_rng(1).dirichlet([5] * 4, count)
    model = POMDP(moves, sensor, np.random.default_rng(0).random((count, 2)))
    solution = solve_pomdp(model, iterations=200)
    assert solution.upper < solution.history[0].upper - 0.4


def test_with_all_work_on_the_policy_the_upper_bound_stays_and_holds():
    solution = solve_pomdp(make_env("Tiger").unwrapped.model, iterations=100, policy_share=1)
    assert solution.lower == pytest.approx(19.3716, abs=0.005)
    assert solution.upper == solution.history[0].upper > 19.3721


def test_ctrl_c_and_the_time_limit_return_what_there_is():
    def press(bounds):
        if bounds.iterations >= 5:
            os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        pressed = solve_pomdp(world("SlipperyGridFog"), progress=press)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    timed = solve_pomdp(world("SlipperyGridFog"), time_limit=0.01)
    assert (pressed.stopped_by, timed.stopped_by) == ("Ctrl-C", "time limit")
    assert all(each.lower <= 0.69 and each.upper >= 0.68 for each in (pressed, timed))
    with pytest.raises(KeyboardInterrupt):
        pressed.uninterrupted()


def test_the_search_goes_on_within_its_memory():
    solution = solve_pomdp(world("TemperatureTracker"), iterations=600, megabytes=1)
    assert 18 < solution.lower <= 18.095
    assert solution.upper >= 18.085


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": -1}, "precision"),
        ({"precision": float("nan")}, "precision"),
        ({"time_limit": "soon"}, "time limit"),
        ({"iterations": 1.5}, "iterations"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**9}, "over the limit"),
        ({"discount": 2}, "discount"),
        ({"policy_share": 1.5}, "policy_share"),
        ({"megabytes": 0}, "megabytes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solve_pomdp(world("Tiger"), **options)

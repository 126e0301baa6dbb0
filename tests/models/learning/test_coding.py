"""From numbers to discrete data: classes of reward, bins, and the columns that matter."""

import numpy as np
import pytest

from beliefgym.models.learning.binning import bin_edges
from beliefgym.models.learning.coded import RewardClasses
from beliefgym.models.learning.columns import Column, choose_sensors
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.relevance import columns_marking_rare_outcomes, relevant_columns
from beliefgym.models.numerics.codes import number_rows
from beliefgym.models.simulator import START


def test_an_actions_own_cost_is_taken_out_of_the_reward_classes():
    rng = np.random.default_rng(0)
    actions, comfort = rng.integers(3, size=500), rng.integers(4, size=500)
    rewards = (comfort - np.array([0, 0.1, 0.3])[actions]).astype(np.float32).astype(float)
    classes = RewardClasses.of(rewards, actions, 3)
    np.testing.assert_array_equal(classes.codes, comfort)
    np.testing.assert_allclose(classes.values[actions, classes.codes], rewards)


def test_a_huge_penalty_does_not_hide_the_small_rewards():
    rewards = np.tile([-1e7, 0.0, 0.1, float(np.float32(0.1)), 1.0], 5)
    codes = RewardClasses.of(rewards, np.zeros(25, int), 1).codes
    np.testing.assert_array_equal(codes[:5], [0, 1, 2, 2, 3])


def test_noisy_rewards_fall_into_few_classes_that_keep_their_mean():
    rng = np.random.default_rng(0)
    rewards = np.where(rng.random(3000) < 0.5, 0.0, rng.normal(size=3000))
    classes = RewardClasses.of(rewards, np.zeros(3000, int), 1)
    assert 4 < classes.values.shape[1] <= 14
    assert classes.values[0, classes.codes].mean() == pytest.approx(rewards.mean())


def test_rows_too_wide_for_one_integer_are_still_told_apart():
    rows = np.random.default_rng(0).integers(-1, 1000, (50, 30))[np.arange(200) % 50]
    examples, kinds = number_rows(list(rows.T))
    assert len(examples) == 50
    np.testing.assert_array_equal(rows[examples][kinds], rows)


def test_clusters_get_a_bin_each_however_rare():
    rng = np.random.default_rng(0)
    levels = rng.choice(11, 3000, p=[0.02] * 5 + [0.8] + [0.02] * 5)
    edges = bin_edges(levels + 0.04 * rng.standard_normal(3000), 6)
    np.testing.assert_allclose(edges, np.arange(10) + 0.5, atol=0.2)


@pytest.mark.parametrize("draw", ["standard_normal", "random", "laplace", "standard_cauchy"])
def test_smooth_values_get_bins_of_equal_count(draw):
    values = getattr(np.random.default_rng(0), draw)(size=6000)
    np.testing.assert_allclose(np.bincount(bin_edges(values, 6).searchsorted(values)), 1000, atol=2)


@pytest.mark.parametrize("outcome", ["reward", "ending", "neither"])
def test_a_rare_level_in_a_tail_gets_a_bin_if_it_matters(outcome):
    rng, rows = np.random.default_rng(0), 6000
    is_broken = rng.random(rows) < 0.005
    readings = rng.normal(size=rows) + 3.5 * is_broken
    actions = np.append(START, rng.integers(2, size=rows - 1))
    fails = np.roll(is_broken, 1) & (actions == 1)
    rewards = rng.normal(size=rows) - 100 * fails * (outcome == "reward")
    ended = fails & (outcome == "ending")
    episodes = Episodes(actions, readings[:, None], rewards, ended, actions * 0 - 1)
    (sensor,) = choose_sensors([Column("x")], episodes, 2, [])
    if outcome == "neither":
        assert len(sensor.labels) == 12
    else:
        assert is_broken[readings > sensor.edges[-1]].mean() > 0.7


def test_a_constant_or_empty_column_has_one_bin():
    assert len(bin_edges(np.ones(100), 6)) == len(bin_edges(np.full(5, np.nan), 6)) == 0


def test_many_columns_of_many_clusters_still_fit_in_one_integer():
    readings = 1.0 * np.random.default_rng(0).integers(30, size=(600, 16))
    actions = np.append(-1, np.zeros(599, int))
    episodes = Episodes(actions, readings, np.zeros(600), actions > 0, actions * 0 - 1)
    sensors = choose_sensors([Column(f"x{i}") for i in range(16)], episodes, 1, [])
    assert [len(sensor.labels) for sensor in sensors] == [6] * 16


def test_only_columns_that_bear_on_the_reward_are_kept():
    rng, rows = np.random.default_rng(0), 4000
    speed = rng.integers(3, size=rows)
    place = np.roll(np.cumsum(speed), 1) % 5
    hum = np.arange(rows) // 3 % 7
    actions = np.append(-1, rng.integers(2, size=rows - 1))
    readings = np.column_stack([hum, place, rng.integers(4, size=rows), speed])
    coded = Episodes(actions, readings, 1.0 * (place == 0), np.zeros(rows, bool), actions * 0 - 1)
    assert relevant_columns(coded, 2, []) == [1, 3]
    assert relevant_columns(coded._replace(rewards=np.zeros(rows)), 2, []) == [0, 1, 2, 3]


def test_relevance_needs_no_table_over_every_combination():
    rng = np.random.default_rng(0)
    actions, readings = rng.integers(1000, size=3000), rng.integers(1000, size=(3000, 2))
    actions[0], readings[:, 0] = -1, np.arange(3000) % 2 * 999
    coded = Episodes(actions, readings, 1.0 * readings[:, 0], actions > 1000, actions * 0 - 1)
    assert 0 in relevant_columns(coded, 1000, [0])


def test_rare_large_costs_among_noisy_rewards_get_classes_of_their_own():
    rng = np.random.default_rng(0)
    levels = rng.choice([100, -60, -300, -700], 5000, p=[0.96, 0.034, 0.003, 0.003])
    classes = RewardClasses.of(levels + rng.normal(0, 5, 5000), np.zeros(5000, int), 1)
    assert classes.values[0, classes.codes] == pytest.approx(levels, abs=15)


def test_a_column_that_marks_a_few_costly_steps_is_found():
    rng = np.random.default_rng(0)
    readings, rewards = rng.normal(size=(5000, 3)), rng.normal(size=5000)
    readings[400::600, 1] += 6
    rewards[401::600] = -100
    actions = np.where(np.arange(5000) % 100, 0, START)
    episodes = Episodes(actions, readings, rewards, np.zeros(5000, bool), np.full(5000, -1))
    assert columns_marking_rare_outcomes(episodes, 1) == [1]

import itertools

import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial

from beliefgym.models.sequences.binning import bin_edges, relevant
from beliefgym.models.sequences.chain import STRETCH, Chain, Weights, expected_counts, sample_path
from beliefgym.models.sequences.episodes import Episodes, RewardClasses, number_rows
from beliefgym.models.sequences.evidence import Evidence
from beliefgym.models.sequences.families import Family, row_scores
from beliefgym.models.sequences.hidden import Fit
from beliefgym.models.sequences.proposals import random_counts
from beliefgym.models.sequences.rewards import additive_rewards
from beliefgym.models.sequences.search import Search


def random_chain(rng, size, length):
    moves = rng.dirichlet(np.ones(size), (3, size))
    moves[0] = moves[0, 0]
    chain = Chain(
        np.append(0, rng.integers(1, 3, length - 1)),
        rng.integers(4, size=length),
        np.array([0, length]),
    )
    return chain, Weights(moves, rng.random((4, size)))


def path_weights(chain, weights):
    size = weights.symbols.shape[1]
    paths = np.array(list(itertools.product(range(size), repeat=len(chain.moves))))
    steps = weights.moves[chain.moves, np.roll(paths, 1, axis=1), paths]
    return paths, (steps * weights.symbols[chain.symbols, paths]).prod(axis=1)


def test_expected_counts_equal_a_sum_over_all_paths():
    chain, weights = random_chain(np.random.default_rng(0), 3, 6)
    paths, mass = path_weights(chain, weights)
    moves, symbols = np.zeros((3, 3, 3)), np.zeros((4, 3))
    for path, share in zip(paths, mass / mass.sum(), strict=True):
        np.add.at(moves, (chain.moves, np.append(0, path[:-1]), path), share)
        np.add.at(symbols, (chain.symbols, path), share)
    counts, log_total = expected_counts(chain, weights)
    assert log_total == pytest.approx(np.log(mass.sum()), abs=1e-5)
    np.testing.assert_allclose(counts.moves, moves, atol=1e-5)
    np.testing.assert_allclose(counts.symbols, symbols, atol=1e-5)


@pytest.mark.parametrize(("size", "length"), [(1, 9), (16, 50), (17, 50), (35, 2 * STRETCH + 7)])
def test_every_width_and_length_agrees_with_float64(size, length):
    chain, weights = random_chain(np.random.default_rng(size), size, length)
    beliefs, log_total = [np.eye(size)[0]], 0.0
    for move, symbol in zip(chain.moves, chain.symbols, strict=True):
        joint = beliefs[-1] @ weights.moves[move] * weights.symbols[symbol]
        log_total += np.log(joint.sum())
        beliefs.append(joint / joint.sum())
    moves, future = np.zeros(weights.moves.shape), np.ones(size)
    for t in reversed(range(length)):
        onward = weights.moves[chain.moves[t]] * weights.symbols[chain.symbols[t]] * future
        pair = beliefs[t][:, None] * onward
        moves[chain.moves[t]] += pair / pair.sum()
        future = onward.sum(axis=1) / onward.sum()
    counts, found = expected_counts(chain, weights)
    assert found == pytest.approx(log_total, rel=1e-5)
    np.testing.assert_allclose(counts.moves, moves, rtol=1e-3, atol=1e-6)


def test_paths_are_drawn_in_proportion_to_their_weight():
    rng = np.random.default_rng(1)
    chain, weights = random_chain(rng, 2, 3)
    copies = 20_000
    many = Chain(*(np.tile(column, copies) for column in chain[:2]), np.array([0, 3 * copies]))
    drawn = sample_path(many, weights, rng).reshape(copies, 3) @ [4, 2, 1]
    mass = path_weights(chain, weights)[1]
    np.testing.assert_allclose(
        np.bincount(drawn, minlength=8) / copies, mass / mass.sum(), atol=0.012
    )


def test_a_rows_score_is_the_probability_of_one_ordering_of_its_counts():
    prior, counts = np.array([0.3, 1.0, 2.5]), np.array([[2.0, 0.0, 1.0], [0.0, 0.0, 0.0]])
    expected = dirichlet_multinomial.logpmf([2, 0, 1], prior, 3) - np.log(3)
    np.testing.assert_allclose(row_scores(counts, prior), [expected, 0.0], atol=1e-12)


def test_actions_with_one_effect_share_a_table():
    rng = np.random.default_rng(0)
    effects = rng.dirichlet(np.ones(4), (2, 5))
    groups = Family.fitted(1.0 * rng.multinomial(200, effects[[0, 1, 0, 0, 1]])).groups
    assert groups[0] == groups[2] == groups[3] != groups[1] == groups[4]


def ring_world(size, rows, rng, dropout=0.0):
    """Action 1 usually turns a ring, and a noisy sensor tells only odd from even."""
    actions = rng.integers(2, size=rows)
    turns = actions * (rng.random(rows) < 0.95)
    actions[::50], turns[::50] = -1, 0
    states = turns.reshape(-1, 50).cumsum(axis=1).ravel() % size
    readings = np.where(rng.random(rows) < dropout, -1, (states + (rng.random(rows) < 0.2)) % 2)
    rewards = 1.0 * (states == 0) * (actions >= 0)
    episodes = Episodes(
        actions, readings[:, None], rewards, np.zeros(rows, bool), np.full(rows, -1)
    )
    return Evidence(episodes, [2], 2)


def test_variational_em_never_lowers_the_score():
    rng = np.random.default_rng(0)
    evidence = ring_world(4, 1000, rng)
    fit, scores = Fit.of(evidence, random_counts(evidence, 5, rng), True), []
    for _ in range(25):
        fit = fit.iterated(1, variational=True)
        scores.append(fit.score)
    assert np.diff(scores).min() > -0.02
    assert scores[-1] > scores[0] + 10


@pytest.mark.parametrize(("size", "dropout"), [(2, 0.0), (3, 0.5), (6, 0.0)])
def test_the_number_of_states_comes_from_the_data(size, dropout):
    rng = np.random.default_rng(size)
    assert Search(ring_world(size, 4000, rng, dropout), rng, 0.6).run(None, 5).size == size


def test_an_actions_own_cost_is_taken_out_of_the_reward_classes():
    rng = np.random.default_rng(0)
    actions, comfort = rng.integers(3, size=500), rng.integers(4, size=500)
    rewards = (comfort - np.array([0, 0.1, 0.3])[actions]).astype(np.float32).astype(float)
    classes = RewardClasses.of(rewards, actions, 3)
    np.testing.assert_array_equal(classes.codes, comfort)
    np.testing.assert_allclose(classes.values[actions, classes.codes], rewards)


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


def test_a_constant_or_empty_column_has_one_bin():
    assert len(bin_edges(np.ones(100), 6)) == len(bin_edges(np.full(5, np.nan), 6)) == 0


def test_only_columns_that_bear_on_the_reward_are_kept():
    rng, rows = np.random.default_rng(0), 4000
    speed = rng.integers(3, size=rows)
    place = np.roll(np.cumsum(speed), 1) % 5
    hum = np.arange(rows) // 3 % 7
    actions = np.append(-1, rng.integers(2, size=rows - 1))
    readings = np.column_stack([hum, place, rng.integers(4, size=rows), speed])
    coded = Episodes(actions, readings, 1.0 * (place == 0), np.zeros(rows, bool), actions * 0 - 1)
    assert relevant(coded, 2, []) == [1, 3]
    assert relevant(coded._replace(rewards=np.zeros(rows)), 2, []) == [0, 1, 2, 3]


def test_a_sum_of_rewards_is_found_and_holds_where_it_was_not_seen():
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in range(9)]
    seen, unseen = (dict(zip(names, rng.integers(4, size=(9, 1500)), strict=True)) for _ in "ab")

    def reward(x):
        return x["x0"] - 0.5 * x["x3"] ** 2 + 10.0 * ((x["x5"] == 1) & (x["x6"] == 2))

    tables = additive_rewards(seen, dict.fromkeys(names, 4), reward(seen))
    assert set(tables) == {("x0",), ("x3",), ("x5", "x6")}
    predicted = sum(table[tuple(unseen[n] for n in scope)] for scope, table in tables.items())
    np.testing.assert_allclose(predicted, reward(unseen), atol=1e-5)


@pytest.mark.parametrize("weight", [0, 1])
def test_a_parity_is_found_in_the_reward_and_none_in_noise(weight):
    rng = np.random.default_rng(0)
    seen = dict(zip("abcdef", rng.integers(2, size=(6, 1000)), strict=True))
    rewards = weight * (seen["a"] ^ seen["c"] ^ seen["d"]) + rng.normal(0, 0.3, 1000)
    tables = additive_rewards(seen, dict.fromkeys(seen, 2), rewards)
    assert list(tables) == [("a", "c", "d") if weight else ()]

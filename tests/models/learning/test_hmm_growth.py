"""Pruned incremental EM, and the doubling and merging that grow an HMM to many states."""

import numba
import numpy as np
import pytest

from beliefgym.models.learning.coded import CodedEpisodes
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.hmm import tuning
from beliefgym.models.learning.hmm.em import HMMData, HMMFit
from beliefgym.models.learning.hmm.growth import GrownModel, paired_states
from beliefgym.models.learning.hmm.incremental_em import (
    ALL_FOLDS,
    HELD_OUT_FOLD,
    TRAINING_FOLDS,
    IncrementalEM,
)


def prepared(actions, readings, rewards=None, ended=None):
    n_rows = len(actions)
    readings = readings.reshape(n_rows, -1)
    rewards = np.zeros(n_rows) if rewards is None else rewards
    ended = np.zeros(n_rows, bool) if ended is None else ended
    episodes = Episodes(actions, readings, rewards, ended, np.full(n_rows, -1))
    return HMMData(CodedEpisodes(episodes, readings.max(axis=0) + 1, actions.max() + 1))


def walk(successors, n_episodes, length, rng):
    """Return random actions, and the states through which the (A, S) `successors` lead them."""
    actions = rng.integers(len(successors), size=(length, n_episodes))
    actions[0] = -1
    states = rng.integers(successors.shape[1], size=actions.shape)
    for t in range(1, length):
        states[t] = successors[actions[t], states[t - 1]]
    return actions.T.ravel(), states.T.ravel()


def started(data, path, reward_on_arrival=True):
    return IncrementalEM(HMMFit.from_path(data, path, reward_on_arrival), path)


def purity(path, states):
    """The fraction of the rows whose true state is the commonest one in their learned state."""
    together = np.zeros((path.max() + 1, states.max() + 1))
    np.add.at(together, (path, states), 1)
    return together.max(axis=1).sum() / len(states)


def textbook_counts(rows, blocks, tables):
    """The forward-backward algorithm in float64, with nothing pruned."""
    counts = [np.zeros(table.shape) for table in tables]
    log_likelihood = 0.0
    for first, end in blocks:
        inputs, cells = rows.inputs[first:end], rows.cells[first:end]
        shown = tables.outputs[cells].astype(float).prod(axis=1)
        kind = int(inputs[0] >= 0)
        alphas = [tables.starts[kind] * shown[0]]
        betas = [np.ones(shown.shape[1])]
        for t in range(1, len(inputs)):
            alphas.append(alphas[-1] @ tables.transitions[inputs[t]] * shown[t])
            betas.insert(0, tables.transitions[inputs[-t]] @ (shown[-t] * betas[0]))
        total = alphas[-1].sum()
        log_likelihood += np.log(total)
        counts[0][kind] += alphas[0] * betas[0] / total
        for t, group in enumerate(inputs):
            np.add.at(counts[2], cells[t], alphas[t] * betas[t] / total)
            if t:
                pairs = np.outer(alphas[t - 1], shown[t] * betas[t]) / total
                counts[1][group] += pairs * tables.transitions[group]
    return counts, log_likelihood


@pytest.mark.parametrize("reward_on_arrival", [False, True])
def test_the_pruned_passes_agree_with_the_textbook(reward_on_arrival, monkeypatch):
    """With endings, gaps, episodes of several blocks, and rows that have no state at first."""
    monkeypatch.setattr(tuning, "BLOCK_ROWS", 7)
    rng = np.random.default_rng(1)
    actions, states = walk(rng.integers(40, size=(3, 40)), 100, 20, rng)
    ended = np.arange(2000) % 40 == 19
    rewards = 1.0 * (rng.random(2000) < states / 50) * (actions >= 0)
    is_wrong = rng.random((2000, 2)) < 0.2
    readings = np.where(is_wrong, rng.integers(-1, 4, (2000, 2)), states[:, None] % [4, 3])
    em = started(prepared(actions, readings, rewards, ended), states[:1610], reward_on_arrival)
    tables = em._probabilities(TRAINING_FOLDS)
    counts, log_likelihood = textbook_counts(em._rows, em._folds[HELD_OUT_FOLD], tables)
    assert em.held_out_score() == pytest.approx(log_likelihood, rel=0.005)
    for ours, exact in zip(em.counts, counts, strict=True):
        assert np.abs(ours[HELD_OUT_FOLD] - exact).sum() < 0.04 * exact.sum()

    em.run(2, ALL_FOLDS)
    assert em.visits.sum() == pytest.approx(np.sum(~ended), rel=1e-3)
    assert not em.sample_path(rng)[ended].any()
    transitions = em.tables().transitions
    np.testing.assert_allclose(transitions.sum(axis=2), 1, rtol=1e-5)
    assert transitions[..., 40:].sum(axis=2).mean() == pytest.approx(50 / 1900, abs=0.015)


def test_only_copies_of_one_state_are_merged():
    rng = np.random.default_rng(0)
    actions, states = walk(np.array([np.arange(6), np.roll(np.arange(6), 1)]), 50, 40, rng)
    path = np.where((states == 2) & (rng.random(2000) < 0.5), 6, states)
    em = started(prepared(actions, np.array([0, 0, 1, 0, 1, 1])[states]), path)
    merged_into = paired_states(em.merge_gains()[HELD_OUT_FOLD], min_pairs=0)
    np.testing.assert_array_equal(merged_into[path], states)


def test_a_model_that_is_too_large_makes_the_merges_that_lose_least():
    gains = -np.array([[0, 9, 5, 7], [9, 0, 6, 8], [5, 6, 0, 9], [7, 8, 9, 0]], float)
    assert paired_states(gains, min_pairs=0).tolist() == [0, 1, 2, 3]
    assert paired_states(gains, min_pairs=1).tolist() == [0, 1, 0, 2]


def test_a_rare_state_borrows_the_readings_of_those_that_look_like_it():
    rng = np.random.default_rng(0)
    states = rng.integers(8, size=8000)
    states[rng.choice(8000, 12, replace=False)] = 8
    sensors = np.array([[0.7, 0.2, 0.08, 0.02], [0.02, 0.08, 0.2, 0.7]])
    readings = (rng.random((8000, 1)) > sensors.cumsum(axis=1)[states % 2]).sum(axis=1)
    em = started(prepared(np.tile([-1] + [0] * 19, 400), readings), states)
    np.testing.assert_allclose(em.tables().emissions[0][0, 8], sensors[0], atol=0.02)


@pytest.mark.slow
def test_a_hundred_states_are_found_from_six_readings():
    """On a torus of coloured cells, the true model is surprised only until it knows its place."""
    rng = np.random.default_rng(0)
    cells = np.arange(100).reshape(10, 10)
    successors = np.array([np.roll(cells, by, axis).ravel() for by in (1, -1) for axis in (0, 1)])
    colours = rng.integers(6, size=100)
    actions, states = walk(successors, 200, 100, rng)
    grown = GrownModel(prepared(actions, colours[states]), colours[states], True, 1.0, rng)
    assert purity(grown.path, states) > 0.9
    assert grown.fit.n_states < 130


def test_two_wings_that_differ_in_one_cell_get_states_of_their_own(monkeypatch):
    """No single state is worth splitting. The result is the same on any number of threads."""
    rng = np.random.default_rng(0)
    actions, cells = walk(np.array([np.roll(np.arange(6), 1)]), 100, 40, rng)
    wings = rng.integers(2, size=100).repeat(40)
    data = prepared(actions, np.where(cells == 0, 6 * wings, cells))
    paths = []
    for threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        paths.append(GrownModel(data, cells, True, 0.2, np.random.default_rng(0)).path)
    assert purity(paths[0], cells + 6 * wings) > 0.99
    np.testing.assert_array_equal(*paths)


def test_noise_leaves_hardly_any_states():
    rng = np.random.default_rng(0)
    actions, states = walk(np.zeros((2, 1), int), 20, 50, rng)
    grown = GrownModel(prepared(actions, rng.integers(2, size=1000)), states, True, 0.1, rng)
    assert grown.fit.n_states <= 2
    assert grown.elbo() == pytest.approx(-1000 * np.log(2), abs=20)

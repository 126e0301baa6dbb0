"""Learning hidden states from real readings."""

import numpy as np
import pytest
from scipy import stats

from beliefgym.models import MDP, GaussianPOMDP
from beliefgym.models.learning.columns import Column
from beliefgym.models.learning.constraints import ModelConstraints
from beliefgym.models.learning.densities import log_density_within_bins
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.learning.family import LearningProblem, TrainingData
from beliefgym.models.learning.gaussian_hmm.family import GaussianHMMFamily
from beliefgym.models.numerics.codes import MISSING
from beliefgym.models.simulator import START

STICKY = [[0.9, 0.1], [0.1, 0.9]]


def sampled(model, n_episodes, length, seed=0):
    """Return episodes of random actions, with every state logged."""
    rng = np.random.default_rng(seed)
    states, shown = model.sample_start(n_episodes, rng)
    rows = [(np.full(n_episodes, START), shown, np.zeros(n_episodes), states)]
    for _ in range(length):
        action = int(rng.integers(model.n_actions))
        states, shown, rewards, _ = model.sample_step(states, action, rng)
        rows.append((np.full(n_episodes, action), shown, rewards, states))
    actions, shown, rewards, states = (
        np.concatenate(np.stack(column, axis=1)) for column in zip(*rows, strict=True)
    )
    return Episodes(actions, shown, rewards, np.zeros(len(actions), bool), states)


def training_data(model, episodes, logged=False):
    sensors = model.sensors
    sizes = {name: table.shape[-1] for name, table in sensors.tables.items()}
    columns = [Column(name, sizes.get(name)) for name in sensors.names]
    sizes = {column.name: column.size for column in columns}
    constraints = ModelConstraints.checked(sizes, model.n_actions, None, None, None)
    if not logged:
        episodes = episodes._replace(states=np.full(len(episodes.states), MISSING))
    return TrainingData(LearningProblem(columns, model.action_names, 0.9, constraints), episodes)


def fitted(model, episodes, effort=0.1, **options):
    data = training_data(model, episodes, **options)
    return GaussianHMMFamily.fit(data, None, effort, np.random.default_rng(0))


def test_it_recovers_correlated_readings_with_gaps_outliers_and_a_discrete_sensor():
    covariance = [[1, 8], [8, 100]]
    truth = GaussianPOMDP(
        MDP([STICKY], [[0], [1]]),
        [[0, 500], [2, 490]],
        [covariance] * 2,
        tables={"lamp": [[0.8, 0.2], [0.3, 0.7]]},
        names=["x", "lamp", "y"],
        gap_rates=[0.2, 0.1, 0],
    )
    episodes = sampled(truth, 30, 100)
    episodes.readings[50::100, 2] = 99_999
    learned = fitted(truth, episodes).export().model
    sensors = learned.sensors
    assert learned.n_states == 2
    assert sensors.names == ("x", "lamp", "y")
    assert sensors.means[0] == pytest.approx(truth.sensors.means[0], abs=0.1, rel=0.002)
    assert sensors.covariances[0] == pytest.approx(truth.sensors.covariances[0], rel=0.15)
    assert sensors.tables["lamp"][0] == pytest.approx(truth.sensors.tables["lamp"][0], abs=0.05)
    assert sensors.gap_rates[0] == pytest.approx([0.2, 0.1, 0], abs=0.03)
    assert 0.005 < sensors.outlier_rate < 0.03
    assert learned.process.transitions[0].toarray() == pytest.approx(np.array(STICKY), abs=0.03)


def test_heavy_tails_get_few_degrees_of_freedom_and_no_states_of_their_own():
    process = MDP([STICKY], [[0], [1]])
    truth = GaussianPOMDP(process, [[0], [3]], np.ones((2, 1, 1)), degrees_of_freedom=3)
    learned = fitted(truth, sampled(truth, 30, 100)).export().model
    assert learned.n_states == 2
    assert learned.sensors.degrees_of_freedom <= 5


def test_skewed_noise_gets_a_skew_and_no_states_of_its_own():
    truth = GaussianPOMDP(MDP([STICKY], [[0], [0]]), [[0, 0], [3, 1]], [np.eye(2)] * 2)
    episodes = sampled(truth, 50, 100)
    noise = np.random.default_rng(1).gumbel(size=len(episodes.states))
    episodes.readings[:, 0] = 3 * episodes.states - noise
    learned = fitted(truth, episodes).export().model
    assert learned.n_states == 2
    assert learned.sensors.skews == pytest.approx([-0.5, 0], abs=0.1)


def test_a_rare_state_is_found_from_its_readings_alone():
    process = MDP([[[0.998, 0.002], [0.3, 0.7]]], [[0], [0]], start=0)
    truth = GaussianPOMDP(process, [[0], [6]], np.ones((2, 1, 1)))
    learned = fitted(truth, sampled(truth, 40, 100)).export().model
    assert learned.sensors.means[0].ravel() == pytest.approx([0, 6], abs=0.5)


def test_logged_states_keep_their_numbers():
    truth = GaussianPOMDP(MDP([STICKY], [[0], [0]]), [[1], [0]], np.ones((2, 1, 1)))
    episodes = sampled(truth, 20, 100)
    episodes.states[::2] = MISSING
    learned = fitted(truth, episodes, logged=True).export().model
    assert learned.sensors.means[0].ravel() == pytest.approx([1, 0], abs=0.15)


def test_the_score_is_that_of_the_bins_whatever_the_units():
    noise = GaussianPOMDP(MDP([[[1.0]]], [[0]]), [[0]], [[[1]]], outlier_rate=1e-9)
    episodes = sampled(noise, 20, 100)
    data = training_data(noise, episodes)
    of_bins = -len(episodes.actions) * np.log(data.coded.sizes[0])
    of_readings = stats.norm.logpdf(episodes.readings).sum()
    assert log_density_within_bins(data, 0) == pytest.approx(of_readings - of_bins, abs=25)
    score = fitted(noise, episodes).score()
    assert score == pytest.approx(of_bins, abs=50)
    rescaled = episodes._replace(readings=1e6 + 1000 * episodes.readings)
    assert fitted(noise, rescaled).score() == pytest.approx(score, abs=2)

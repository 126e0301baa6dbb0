"""System identification, against the models that made the data."""

import numpy as np
import pytest

from beliefgym.models import GaussianModel, KalmanFilter, LinearGaussian, StateSpaceModel
from beliefgym.models.filters.kalman.series import forward
from beliefgym.models.gaussian.learned import ActionCoding
from beliefgym.models.learning.state_space.data import SeriesData
from beliefgym.models.learning.state_space.filter_gradient import RecordedFilter
from beliefgym.models.learning.state_space.identification import Identification
from beliefgym.models.learning.state_space.linear import as_state_space, fit_order
from beliefgym.models.numerics.network import NetworkTrainer

BOUNDS = (np.array([-1.0]), np.array([3.0]))
CODING = ActionCoding((), BOUNDS, np.array(BOUNDS))
SPRING = LinearGaussian(
    transition=[[0.9, 0.3], [-0.3, 0.9]],
    control=[[0], [0.3]],
    sensor=[[100, 0]],
    sensor_offset=5000,
    transition_noise=0.05**2,
    sensor_noise=50**2,
    state_cost=[1, 0],
    action_cost=0.5,
    action_bounds=BOUNDS,
)


def swing(sensor_noise, transition_noise):
    def transition(states, actions):
        speeds = 0.9 * states[:, 1] - 0.6 * np.sin(2 * states[:, 0]) + 0.15 * (actions[:, 0] - 1)
        return np.column_stack([0.95 * states[:, 0] + 0.4 * speeds, speeds])

    return GaussianModel(
        transition=transition,
        observe=lambda states: states[:, :1],
        transition_noise=transition_noise,
        sensor_noise=sensor_noise,
        start_mean=[0, 0],
        start_covariance=[3, 0.5],
        action_bounds=BOUNDS,
    )


def simulate(model, seed, episodes=60, length=40, gap_chance=0.0):
    """Return random play as the learner's data, and its rewards."""
    rng = np.random.default_rng(seed)
    actions = rng.uniform(*BOUNDS, (episodes, length, 1))
    readings = np.empty((episodes, length, model.reading_size))
    rewards = np.zeros((episodes, length))
    states, readings[:, 0] = model.sample_start(episodes, rng)
    for t in range(1, length):
        states, readings[:, t], rewards[:, t], _ = model.sample_step(states, actions[:, t], rng)
    readings[rng.random(readings.shape) < gap_chance] = np.nan
    is_first = np.arange(episodes * length) % length == 0
    flat = readings.reshape(len(is_first), -1)
    return SeriesData(flat, actions.reshape(-1, 1), is_first, CODING), rewards.ravel()


def identify(data):
    return Identification(data, {}, np.random.default_rng(0))


def log_density(model, data):
    totals = forward(model, data.series).log_likelihoods[data.series.bounds[1:] - 1]
    return totals.sum() / data.is_seen.sum()


@pytest.mark.parametrize("gap_chance", [0, 0.3])
def test_a_noisy_linear_system_is_recovered_with_its_order(gap_chance):
    model = identify(simulate(SPRING, 0, gap_chance=gap_chance)[0]).best.model
    assert model.is_linear
    assert model.state_size == 2
    poles = np.sort_complex(np.linalg.eigvals(model.linear_gaussian().transition))
    assert poles == pytest.approx([0.9 - 0.3j, 0.9 + 0.3j], abs=0.02)
    fresh, _ = simulate(SPRING, 1)
    assert log_density(model, fresh) == pytest.approx(log_density(SPRING, fresh), abs=0.015)
    assert log_density(model.linear_gaussian(), fresh) == pytest.approx(log_density(model, fresh))


def test_an_exact_position_needs_two_readings_and_the_filter_reproduces_them():
    data, _ = simulate(swing(0, 0), 0)
    found = identify(data)
    assert found.name.startswith("the last")
    assert found.name != "the last reading"
    assert found.unexplained.max() < 0.05
    assert forward(found.best.model, data.series).means == pytest.approx(found.best.means, abs=0.01)


@pytest.mark.slow
def test_a_network_beats_the_linear_model_behind_a_noisy_sensor():
    truth = swing(0.15**2, 0.02**2)
    found = identify(simulate(truth, 0, episodes=400, length=12)[0])
    assert found.name.startswith("a nonlinear hidden state"), found.scores
    fresh, _ = simulate(truth, 1, length=12)
    assert log_density(found.best.model, fresh) > log_density(truth, fresh) - 0.15


def test_the_filters_gradient_is_that_of_its_innovations():
    data, _ = simulate(swing(0.15**2, 0.02**2), 0, episodes=20, gap_chance=0.2)
    rng = np.random.default_rng(0)
    model = as_state_space(fit_order(data, 2, 3), data)
    network = NetworkTrainer(3, 2, 8, rng).network
    network.last[:] = rng.normal(0, 0.03, network.last.shape)
    transition = model.transition._replace(network=network)
    model = model.replace(transition=transition)

    def gradient(shift):
        recorded = RecordedFilter(model, data, np.random.default_rng(1))
        shifted = transition._replace(offset=transition.offset + shift)
        return recorded.gradient(shifted, np.ones(len(data.times), bool))

    for axis, shift in enumerate(1e-3 * np.eye(2)):
        difference = (gradient(shift).log_likelihood - gradient(-shift).log_likelihood) / 2e-3
        assert gradient(0).by_transition[0, :, axis].sum() == pytest.approx(difference, rel=0.02)


def test_a_rare_reward_is_not_lost_beside_a_quadratic_charge_for_actions():
    data, _ = simulate(swing(0, 0), 0)
    is_goal = (np.abs(data.readings[:, 0] - 0.8) < 0.05) & ~data.is_held_out & (data.times > 0)
    assert 0.002 < is_goal.mean() < 0.02
    rewards = is_goal - 0.01 * data.series.actions[:, 0] ** 2
    found = identify(data)
    model = found.model(rewards, np.zeros(len(rewards), bool), 0.9)
    rows, means = np.flatnonzero(is_goal), found.best.means
    assert model.rewards(means[rows - 1], data.series.actions[rows], means[rows]).mean() > 0.2


def test_rewards_and_endings_are_learned_and_the_model_is_saved_whole(tmp_path):
    data, _ = simulate(swing(0, 0), 0)
    positions = data.readings[:, 0]
    ended = (positions > 2) & (data.times > 0)
    rewards = np.where(ended, -50, np.abs(positions) < 0.3)
    model = identify(data).model(rewards, ended, 0.9)
    model.save(tmp_path / "model.npz")
    loaded = StateSpaceModel.load(tmp_path / "model.npz")
    assert loaded == model

    states = KalmanFilter(loaded).start([[0.0], [1.5], [3.1]]).mean()
    step = loaded.sample_step(states, [1.0], np.random.default_rng(0))
    assert step.terminated.tolist() == [False, False, True]
    assert step.rewards == pytest.approx([1, 0, -50], abs=0.2)

"""A POMDP with real readings: its densities, filter, bins, env, file and picture."""

import itertools

import numpy as np
import pytest
from scipy import stats

from beliefgym import evaluate, make_agent
from beliefgym.envs import make_env
from beliefgym.models import MDP, POMDP, GaussianPOMDP, GaussianPOMDPFilter
from beliefgym.models.gaussian_pomdp.student import ScaledReadings, StudentDensities
from beliefgym.models.simulator import START

LISTEN = 0


def tiger(**options):
    """Listening gives a roar of -1 or 1 with unit noise. Opening a door starts afresh."""
    afresh = np.full((2, 2), 0.5)
    process = MDP([np.eye(2), afresh, afresh], [[-1, -100, 10], [-1, 10, -100]], 0.95)
    means = np.zeros((4, 2, 1))
    means[LISTEN] = [[-1], [1]]
    return GaussianPOMDP(process, means, np.ones((2, 1, 1)), **options)


def random_model(rng, **options):
    process = MDP(rng.dirichlet(np.ones(3), (2, 3)), rng.normal(size=(3, 2)))
    roots = rng.normal(size=(3, 3, 3)) * [[1], [10], [0.1]]
    return GaussianPOMDP(
        process,
        rng.normal(size=(3, 3)) * [1, 10, 0.1],
        roots @ roots.swapaxes(1, 2),
        tables={"lamp": rng.dirichlet(np.ones(2), 3)},
        names=["x", "lamp", "y", "z"],
        **options,
    )


@pytest.mark.parametrize("seen", [[0, 1, 2], [0, 2], [1]])
def test_the_density_is_scipys_with_the_gaps_left_out(seen):
    rng = np.random.default_rng(0)
    model = random_model(rng, degrees_of_freedom=4, outlier_rate=1e-15)
    sensors = model.sensors
    real = np.full(3, np.nan)
    real[seen] = sensors.means[0, 0, seen]
    expected = [
        stats.multivariate_t(mean[seen], shape[np.ix_(seen, seen)], df=4).logpdf(real[seen])
        for mean, shape in zip(sensors.means[0], sensors.covariances[0], strict=True)
    ] + np.log(sensors.tables["lamp"][0, :, 1])
    found = model.log_likelihood(np.arange(3), 0, np.insert(real, 1, 1))
    assert found == pytest.approx(expected, abs=1e-6)


def test_the_moments_fill_a_gap_with_its_conditional_mean_and_variance():
    covariance = np.array([[1.0, 0.8], [0.8, 1.0]])
    groups = np.zeros(1, int)
    densities = StudentDensities(
        groups, np.zeros((1, 1, 2)), covariance[None, None], 10**6, 1e-12, np.zeros(2)
    )
    readings = ScaledReadings.of(np.array([[2.0, np.nan]]), groups)
    moments, *_ = densities.moments(readings, np.ones((1, 1)))
    assert moments.sums.ravel() == pytest.approx([2, 1.6], abs=1e-4)
    assert moments.squares.ravel() == pytest.approx([4, 3.2, 3.2, 1.6**2 + 0.36], abs=1e-4)


def test_skewed_readings_are_drawn_from_their_density():
    covariance = [[4, 1], [1, 1]]
    model = GaussianPOMDP(
        MDP([[[1.0]]], [[0]]), [[10, 0]], [covariance], skews=[0.6, -0.3], outlier_rate=1e-12
    )
    _, drawn = model.sample_start(4000, np.random.default_rng(0))
    assert np.median(drawn, axis=0) == pytest.approx([10, 0], abs=0.1)
    assert stats.skew(drawn[:, 0]) > 0.8 > -0.4 > stats.skew(drawn[:, 1])
    grid = np.linspace(0, 50, 2001)
    rows = np.column_stack([grid, np.full(len(grid), np.nan)])
    densities, log_factors = model.sensors.likelihoods(np.zeros(len(grid), int), rows)
    below = np.cumsum(densities[:, 0] * np.exp(log_factors)) * grid[1]
    assert below[-1] == pytest.approx(1, abs=1e-3)
    assert stats.kstest(drawn[:, 0], lambda x: np.interp(x, grid, below)).pvalue > 0.01
    assert GaussianPOMDP.from_content(model.to_content()).sensors.skews.tolist() == [0.6, -0.3]
    with pytest.raises(ValueError, match="skews"):
        tiger(skews=1)


def test_the_filter_agrees_with_a_sum_over_all_paths():
    rng = np.random.default_rng(1)
    model = random_model(rng, gap_rates=0.3)
    actions = [START, 1, 0, 1]
    shown = np.vstack([model.sensors.sample(np.array([1]), action, rng) for action in actions])
    weights = np.zeros((3,) * 4)
    for path in itertools.product(range(3), repeat=4):
        weight = model.process.start[path[0]]
        for step, action in enumerate(actions):
            weight *= np.exp(model.log_likelihood([path[step]], action, shown[step])[0])
            if step:
                weight *= model.process.transitions[action][path[step - 1], path[step]]
        weights[path] = weight
    marginals = [np.moveaxis(weights, t, 0).sum(axis=(1, 2, 3)) / weights.sum() for t in range(4)]
    tracker = GaussianPOMDPFilter(model)
    belief = tracker.start(shown[0])
    for action, row in zip(actions[1:], shown[1:], strict=True):
        belief = tracker.update(belief, action, row)
    assert belief == pytest.approx(marginals[-1])
    episode = actions[1:], shown
    assert tracker.beliefs(*episode)[-1] == pytest.approx(marginals[-1])
    np.testing.assert_allclose(tracker.smooth(*episode), marginals)
    assert weights[tuple(tracker.most_likely_path(*episode))] == weights.max()
    batch = tracker.log_likelihood([actions[1:]] * 2, [shown] * 2)
    assert batch == pytest.approx([np.log(weights.sum())] * 2)


def test_a_state_comes_back_from_below_the_smallest_float():
    wearing_out = MDP([[[0.99, 0.01], [0, 1]]], np.zeros((2, 1)), start=0)
    model = GaussianPOMDP(wearing_out, [[0], [1]], np.full((2, 1, 1), 0.01))
    tracker = GaussianPOMDPFilter(model)
    belief = tracker.start([0])
    for reading in [1] * 200 + [0] * 300:
        belief = tracker.update(belief, 0, [reading])
    assert belief[0] > 0.99
    beliefs = tracker.beliefs([0] * 500, [1] * 200 + [0] * 300)
    assert -np.inf < tracker.log_probabilities(beliefs[200])[0] < -1000


@pytest.mark.parametrize("n_states", [3, 11])
def test_rows_with_no_gap_have_the_density_that_a_gap_in_one_more_channel_leaves(n_states):
    rng = np.random.default_rng(0)
    means, roots = rng.normal(size=(1, n_states, 4)), rng.normal(size=(1, n_states, 4, 6))
    covariances, skews = roots @ roots.swapaxes(2, 3), np.array([0.5, 0, -0.3, 0])
    rows = np.column_stack([rng.normal(size=(5, 3)), np.full(5, np.nan)])
    inputs = np.zeros(5, int)
    found = [
        StudentDensities(
            inputs[:1], means[..., :size], covariances[..., :size, :size], 5, 0.01, skews[:size]
        ).evaluate(ScaledReadings.of(rows[:, :size], inputs))
        for size in (3, 4)
    ]
    np.testing.assert_allclose(*found, rtol=1e-11)


@pytest.mark.parametrize("wild", [40.0, -1e300, np.inf, np.nan])
def test_a_wild_reading_is_no_evidence(wild):
    assert GaussianPOMDPFilter(tiger()).update([0.3, 0.7], LISTEN, [wild]) == pytest.approx(
        [0.3, 0.7]
    )


def test_the_bins_keep_nearly_all_that_a_reading_says():
    table = tiger().tabulate().observations[LISTEN].toarray()
    assert table.max(axis=0).sum() / 2 == pytest.approx(stats.norm.cdf(1), abs=0.01)
    useless = tiger().tabulate().observations[1].toarray()
    assert useless[0] == pytest.approx(useless[1])


@pytest.mark.parametrize("options", [{}, {"filter": "particle", "particles": 100}])
def test_a_planner_acts_on_the_real_readings_of_its_env(options):
    env = make_env(tiger())
    assert env.observation_space.shape == (1,)
    # Listening for ever earns -17 in 40 steps, and opening at random far less.
    agent = make_agent("point-based", env, iterations=100, **options)
    assert evaluate(agent, env, 30, horizon=40).returns.mean() > 0


def test_it_is_saved_whole_written_in_bins_printed_and_drawn(tmp_path):
    model = random_model(np.random.default_rng(2), gap_rates=0.1, reset_readings={"y": 7.0})
    model.save(tmp_path / "model.npz")
    assert GaussianPOMDP.load(tmp_path / "model.npz") == model
    assert model.sample_start(50, np.random.default_rng(0))[1][:, 2].tolist().count(7.0) > 35
    model.write(tmp_path / "model.pomdp")
    assert POMDP.read(tmp_path / "model.pomdp").n_actions == 2
    assert f"x {model.sensors.means[0, 2, 0]:.4g} +/-" in str(model).splitlines()[-1]
    labels = [axes.get_xlabel() for axes in model.plot(tmp_path / "model.png").axes]
    assert labels == ["x", "y", "z", "action"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"means": np.zeros((5, 1))}, "`means` must have shape"),
        ({"covariances": np.zeros((2, 1, 1))}, "positive definite"),
        ({"tables": {"lamp": [[0.5, 0.1], [1, 0]]}}, "table of lamp"),
        ({"names": ["a", "b"]}, "`names` must list 1 real"),
        ({"outlier_rate": 0}, "outlier_rate"),
        ({"gap_rates": 2}, "gap_rates"),
    ],
)
def test_bad_parameters_are_named(changes, message):
    arguments = {"means": [[0], [1]], "covariances": np.ones((2, 1, 1))} | changes
    with pytest.raises(ValueError, match=message):
        GaussianPOMDP(tiger().process, **arguments)

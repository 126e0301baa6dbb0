"""The particle smoother and log-likelihood, against exact answers."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from beliefgym.models import POMDP, ExactFilter, FunctionModel, ParticleFilter
from beliefgym.models.filters import particle_smoother


def test_each_step_gets_the_weights_of_its_last_descendants_that_are_diverse_enough():
    rng = np.random.default_rng(0)
    filtered, ancestors = rng.dirichlet(np.ones(400), 60), rng.integers(400, size=(60, 400))
    ancestors[[0, 45]] = particle_smoother.NO_ANCESTORS
    expected = filtered.copy()
    for step in range(60):
        lineage = np.arange(400)
        for later in range(step + 1, 45 if step < 45 else 60):
            lineage = lineage[ancestors[later]]
            weights = np.bincount(lineage, filtered[later], 400)
            if 1 / (weights @ weights) < 400**particle_smoother._EFFECTIVE_SIZE_EXPONENT:
                break
            expected[step] = weights
    logs = np.log(filtered)
    particle_smoother.smooth_genealogy(filtered, logs, ancestors)
    np.testing.assert_allclose([filtered, np.exp(logs)], [expected] * 2)


def test_it_converges_to_the_exact_smoother():
    rng = np.random.default_rng(0)
    sticky = 0.7 * np.eye(4) + 0.3 * rng.dirichlet(np.ones(4), (2, 4))
    model = POMDP(sticky, rng.dirichlet(np.ones(3), (2, 4)), np.zeros((4, 2)), 0.9)
    episode = rng.integers(2, size=12), rng.integers(3, size=12)
    exact = ExactFilter(model)
    tracker = ParticleFilter(model, 50_000, seed=0)
    assert np.abs(exact.smooth(*episode) - exact.beliefs(*episode)).max() > 0.15
    smoothed = tracker.smooth(*episode).histogram(4)
    np.testing.assert_allclose(smoothed, exact.smooth(*episode), atol=0.03)
    estimate = tracker.log_likelihood(*episode)
    assert estimate == pytest.approx(exact.log_likelihood(*episode), abs=0.05)
    assert estimate == tracker.log_likelihood(*episode)
    with pytest.raises(ValueError, match="2 actions and 5 observations"):
        tracker.smooth([0, 0], [0] * 5)


def test_a_long_episode_with_real_controls_keeps_its_early_uncertainty():
    model = FunctionModel(
        start=lambda count, rng: rng.normal(size=count),
        transition=lambda states, action, rng: states + action + rng.normal(size=len(states)),
        weigh=lambda states, _, seen: norm.logpdf(seen - states, scale=2),
        action_bounds=(-np.inf, np.inf),
    )
    rng = np.random.default_rng(1)
    controls = rng.normal(size=150)
    times = np.arange(151)
    prior_mean = np.append(0, controls.cumsum())
    prior = 1.0 + np.minimum.outer(times, times)
    marginal = multivariate_normal(prior_mean, prior + 4 * np.eye(151))
    readings = marginal.rvs(random_state=rng)
    gain = prior @ np.linalg.inv(marginal.cov)
    tracker = ParticleFilter(model, 3000, seed=0)
    smoothed = tracker.smooth(controls, readings)
    errors = smoothed.mean() - prior_mean - gain @ (readings - prior_mean)
    assert np.sqrt(np.mean(errors**2)) < 0.2  # The posterior's deviation is about 1.
    variances = smoothed.covariance()[:, 0, 0] / np.diag(prior - gain @ prior)
    assert variances.min() > 0.5
    assert variances.mean() == pytest.approx(1, abs=0.1)
    estimate = tracker.log_likelihood(controls, readings)
    assert estimate == pytest.approx(marginal.logpdf(readings), abs=1)


@pytest.mark.parametrize("action_shape", [(2, 3, 4), (2, 3, 4, 1), (2, 3, 4, 2), None])
def test_each_episode_of_a_batch_gets_the_result_that_it_would_alone(action_shape):
    rng = np.random.default_rng(0)
    bound = np.ones(2 if action_shape == (2, 3, 4, 2) else 1)
    model = FunctionModel(
        start=lambda count, rng: rng.normal(size=count),
        transition=lambda states, action, rng: rng.normal(states + np.sum(action)),
        weigh=lambda states, _, seen: norm.logpdf(seen - states),
        **({"action_bounds": (-bound, bound)} if action_shape else {"action_names": ["a", "b"]}),
    )
    actions = rng.random(action_shape) if action_shape else rng.integers(2, size=(2, 3, 4))
    readings = rng.normal(size=(2, 3, 5))
    tracker = ParticleFilter(model, 50, seed=0)
    means = tracker.smooth(actions, readings).mean()
    totals = tracker.log_likelihood(actions.tolist(), readings.tolist())
    assert (means.shape, totals.shape) == ((2, 3, 5), (2, 3))
    for index in np.ndindex(2, 3):
        episode = actions[index], readings[index]
        np.testing.assert_allclose(means[index], tracker.smooth(*episode).mean())
        assert totals[index] == tracker.log_likelihood(*episode)
    with pytest.raises(ValueError, match="leading axes"):
        tracker.smooth(actions, readings[0])
    with pytest.raises(ValueError, match="of one length"):
        tracker.smooth([[0, 0], [0]], [[0, 0], [0]])

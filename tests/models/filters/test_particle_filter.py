from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import norm

from beliefgym.models import (
    POMDP,
    ExactFilter,
    FunctionModel,
    ImpossibleEvidenceError,
    ParticleFilter,
    resample,
)

SCHEMES = ("multinomial", "systematic", "stratified", "residual")
WALK = FunctionModel(
    start=lambda count, rng: rng.standard_normal(count),
    transition=lambda x, action, rng: 0.9 * x + action + rng.standard_normal(len(x)),
    weigh=lambda x, action, y: norm.logpdf(y, x, 0.5),
    action_names=("drift", "push"),
)


def world(name, **parameters):
    return gym.make(f"beliefgym/{name}-v0", **parameters).unwrapped.model


@pytest.mark.parametrize("kind", ["tables", "functions"])
def test_on_update_reports_the_stages_and_changes_nothing(kind):
    model, seen = (world("TemperatureTracker"), 3) if kind == "tables" else (WALK, 0.4)
    watched, plain = (ParticleFilter(model, 50, threshold=1, seed=1) for _ in range(2))
    updates = []
    watched.on_update = updates.append
    first = watched.start(seen)
    belief = watched.update(first, 1, seen)
    expected = plain.update(plain.start(seen), 1, seen)
    assert np.array_equal(belief.states, expected.states)
    assert np.array_equal(belief.weights, expected.weights)
    _, update = updates
    assert np.array_equal(update.moved[0], belief.states)
    # Systematic resampling gives each particle its expected number of copies, to within one.
    assert np.abs(np.bincount(update.ancestors[0], minlength=50) - 50 * first.weights).max() < 1
    logs = update.weighed_log_weights[0] - update.prior_log_weights[0]
    assert logs == pytest.approx(model.log_likelihood(belief.states, 1, seen))


def test_the_printed_example_draw_for_draw():
    model = world("TemperatureTracker")
    particles = np.array([15, 12, 12, 10, 18, 14, 12, 11, 11, 10]) - 10
    draws = [0.467, 0.452, 0.583, 0.604, 0.748, 0.932, 0.609, 0.372, 0.402, 0.026]
    moved = model.next_states(particles, 0, draws)
    assert (moved + 10).tolist() == [15, 13, 13, 11, 17, 15, 13, 12, 12, 10]
    totals = np.bincount(moved, np.exp(model.log_likelihood(moved, 0, 13 - 10)), 11)
    assert totals.sum() == pytest.approx(2.54)
    assert totals[3] / totals.sum() == pytest.approx(0.9449, abs=5e-5)
    draws = [0.315, 0.829, 0.304, 0.368, 0.459, 0.891, 0.282, 0.980, 0.898, 0.341]
    assert (resample(totals, draws, "multinomial") + 10).tolist() == [13] * 7 + [15, 13, 13]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_resampling_is_unbiased(scheme):
    rng, weights = np.random.default_rng(0), [0.1, 0.2, 0.3, 0.4]
    drawn = np.concatenate([resample(weights, rng.random(4), scheme) for _ in range(5000)])
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), weights, atol=0.012)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("offset", [0.0, np.nextafter(1, 0)])
def test_round_off_never_picks_a_particle_without_weight(scheme, offset):
    for weights in ([0.1] * 10, [0, *[0.1] * 10, 0, 0]):
        drawn = resample(weights, np.full(len(weights), offset), scheme)
        assert np.all(np.array(weights)[drawn] > 0)


@pytest.mark.parametrize("seed", range(20))
def test_schemes_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(rng.integers(2, 40)) ** 4
    weights[1:] *= rng.random(len(weights) - 1) < 0.7
    draws = rng.random(rng.integers(1, 60))
    cells, cumulative = np.arange(len(draws)), np.cumsum(weights) / weights.sum()
    positions = (draws, (cells + draws[0]) / len(draws), (cells + draws) / len(draws))
    for scheme, at in zip(SCHEMES, positions, strict=False):
        np.testing.assert_array_equal(resample(weights, draws, scheme), cumulative.searchsorted(at))
    copies = np.bincount(resample(weights, draws, "residual"), minlength=len(weights))
    assert np.all(copies >= np.floor(weights / weights.sum() * len(draws) - 1e-9))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_particles_approach_the_exact_filter(scheme):
    model, rng = world("SlipperyGridFog"), np.random.default_rng(1)
    exact, sampled = ExactFilter(model), ParticleFilter(model, 30_000, scheme, seed=0)
    actions, seen = rng.integers(4, size=(3, 6)), rng.integers(16, size=(3, 7))
    belief = sampled.start(seen[:, 0])
    for t in range(6):
        belief = sampled.update(belief, actions[:, t], seen[:, t + 1])
    np.testing.assert_allclose(belief.histogram(11), exact.beliefs(actions, seen)[:, -1], atol=0.03)
    np.testing.assert_allclose(belief.log_likelihood, exact.log_likelihood(actions, seen), atol=0.1)


def test_a_continuous_model_agrees_with_the_kalman_filter():
    sampled = ParticleFilter(WALK, 50_000, seed=0)
    belief, mean, variance, total = sampled.start(), 0.0, 1.0, 0.0
    for action, seen in [(1, 1.2), (0, None), (1, 2.5), (0, 1.9), (0, None)]:
        belief = sampled.update(belief, action, seen)
        mean, variance = 0.9 * mean + action, 0.81 * variance + 1
        if seen is not None:
            total += norm.logpdf(seen, mean, np.sqrt(variance + 0.25))
            gain = variance / (variance + 0.25)
            mean, variance = mean + gain * (seen - mean), (1 - gain) * variance
        assert belief.mean() == pytest.approx(mean, abs=0.03)
    assert belief.log_likelihood == pytest.approx(total, abs=0.03)


def test_vector_states_in_a_batch_with_a_transition_that_works_in_place():
    def move(x, action, rng):
        x += 0.1 * rng.standard_normal(x.shape)
        return x

    model = FunctionModel(
        lambda count, rng: rng.standard_normal((count, 2)),
        move,
        lambda x, action, y: -50 * ((x - y) ** 2).sum(axis=1),
    )
    sampled, seen = ParticleFilter(model, 5000, seed=0), np.array([[1.0, 0], [0, -1]])
    first = sampled.start(batch=2)
    kept = first.states.copy()
    np.testing.assert_allclose(sampled.update(first, None, seen).mean(), seen, atol=0.1)
    np.testing.assert_array_equal(first.states, kept)


def test_log_weights_survive_a_wild_reading():
    sampled = ParticleFilter(WALK, 100, seed=0)
    belief = sampled.start(500.0)
    assert belief.weights.argmax() == belief.states.argmax()
    assert np.isfinite(belief.log_weights).all()
    assert sampled.recoveries == 0


@pytest.mark.parametrize(("threshold", "resampled"), [(0.0, False), (0.5, False), (0.9, True)])
def test_resampling_waits_for_the_effective_size_to_fall(threshold, resampled):
    sampled = ParticleFilter(world("Tiger"), 1000, threshold=threshold, seed=0)
    heard = sampled.update(sampled.start(), "listen", 0)
    assert heard.effective_size() == pytest.approx(671, abs=30)
    assert (sampled.update(heard, "listen").effective_size() > 999) == resampled


def test_recovery_when_every_weight_is_zero():
    sampled = ParticleFilter(world("NoisyRobot", accuracy=1.0), 5, seed=0)
    assert sampled.update(sampled.start(2), "right", 0).states.tolist() == [0] * 5
    assert sampled.recoveries == 1


def test_particles_that_all_exit_give_a_belief_over_ordinary_states():
    moves = [[[0, 1, 0], [0, 1, 0], [0, 0, 1]]]
    sampled = ParticleFilter(POMDP(moves, np.ones((3, 1)), np.zeros((3, 1)), start=0, terminal=[1]))
    belief = sampled.update(sampled.start(), 0, 0).histogram(3)
    assert belief[1] == 0
    assert belief.sum() == pytest.approx(1)


def test_bad_input_is_named():
    tiger = ParticleFilter(world("Tiger"), 10)
    with pytest.raises(ImpossibleEvidenceError):
        tiger.update(tiger.start(), "listen", 2)
    with pytest.raises(ValueError, match="not one of the model's states"):
        tiger.update(replace(tiger.start(), states=np.full(10, 7)), 0, 0)
    with pytest.raises(ValueError, match="NaN"):
        ParticleFilter(WALK).start(np.nan)
    with pytest.raises(ValueError, match="Unknown resampling scheme"):
        ParticleFilter(WALK, resampling="sistematic")
    with pytest.raises(ValueError, match="over the limit"):
        ParticleFilter(WALK, 10**10)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_weights_that_have_nearly_underflowed(scheme):
    weights, uniforms = np.array([1.0, 2, 0, 5]), np.linspace(0.01, 0.99, 9)
    np.testing.assert_array_equal(
        resample(weights * 2.0**-1070, uniforms, scheme), resample(weights, uniforms, scheme)
    )


def test_a_slice_of_a_batch_goes_on_as_it_would_have():
    tracker = ParticleFilter(
        gym.make("beliefgym/TemperatureTracker-v0").unwrapped.model, 50, seed=0
    )
    batch = tracker.start([5] * 6)
    whole = tracker.update(batch, 0, 5)
    part = tracker.update(batch[::-2], 0, 5)
    np.testing.assert_array_equal(part.states, whole.states[::-2])


@pytest.mark.parametrize("weights", [[-50.0, 1, 50], [np.nan, 0.5, 0.5], [1e-320] * 3])
def test_edited_weights_must_be_probabilities(weights):
    tracker = ParticleFilter(WALK, 3, threshold=1, seed=0)
    with pytest.raises(ValueError, match="must be probabilities"):
        tracker.update(replace(tracker.start(), weights=np.array(weights)), 0, 0.0)


def test_slips_in_a_models_functions_are_named():
    def first_reward(**changes):
        model = replace(WALK, **{"observe": lambda x, action, rng: x} | changes)
        env = gym.make("beliefgym/POMDP-v0", model=model)
        env.reset(seed=0)
        return env.step(0)[1]

    assert first_reward(reward=lambda x, action, reached: -1) == -1
    for changes, message in [
        ({"reward": lambda x, action, reached: x * np.nan}, "reward nan"),
        ({"terminal": lambda x: x[:, None] > 0}, "`terminal` must give one value"),
        ({"observe": lambda x, action, rng: np.array([x, x])}, "along the first axis"),
        ({"action_names": 3}, "one name for each action"),
        ({"discount": 95}, "from 0 to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            first_reward(**changes)


def test_observations_must_lie_in_the_space_that_was_given():
    for observe in (lambda x, a, rng: np.full(len(x), 2), lambda x, a, rng: np.full(len(x), 0.5)):
        given = {
            "model": replace(WALK, observe=observe),
            "observation_space": gym.spaces.Discrete(2),
        }
        with pytest.raises(ValueError, match=r"not in Discrete\(2\)"):
            gym.make("beliefgym/POMDP-v0", **given).reset()


@pytest.mark.parametrize("kind", [ExactFilter, ParticleFilter])
def test_an_env_is_not_a_model(kind):
    with pytest.raises(ValueError, match=r"env\.unwrapped\.model"):
        kind(gym.make("beliefgym/Tiger-v0"))

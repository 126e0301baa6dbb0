import itertools

import gymnasium as gym
import numba
import numpy as np
import pytest

from beliefgym.models import POMDP, ExactFilter, ImpossibleEvidenceError, ParticleFilter
from beliefgym.models.filters import finite
from beliefgym.models.tabular import table_dynamics


def world(name, **parameters):
    return gym.make(f"beliefgym/{name}-v0", **parameters).unwrapped.model


def test_the_robots_worked_example():
    model = world("NoisyRobot")
    exact = ExactFilter(model)
    belief = exact.update(exact.start(), "right", "1")
    np.testing.assert_allclose(belief, [0, 0.013514, 0.013514, 0.972973, 0], atol=1e-6)
    predicted = [0.003378, 0.006757, 0.253378, 0.25, 0.486486]
    np.testing.assert_allclose(exact.predict(belief, 1), predicted, atol=1e-6)
    np.testing.assert_allclose(belief @ model.rewards, [0.709459, 1.209459], atol=1e-6)


def test_one_listen_to_the_tiger():
    exact = ExactFilter(world("Tiger"))
    np.testing.assert_allclose(exact.update(exact.start(2), "listen", "hear-left"), [0.85, 0.15])


@pytest.mark.parametrize("seed", range(8))
def test_whole_episodes_agree_with_enumerating_every_path(seed):
    rng = np.random.default_rng(seed)
    moves, sensor = rng.dirichlet(np.ones(4), (2, 4)), rng.dirichlet(np.ones(3), (2, 4))
    first, start = rng.dirichlet(np.ones(3), 4), np.append(rng.dirichlet(np.ones(3)), 0)
    exact = ExactFilter(POMDP(moves, sensor, np.zeros((4, 2)), 0.9, start, first, terminal=[3]))
    actions, seen, ended = rng.integers(2, size=4), rng.integers(3, size=5).tolist(), bool(seed % 2)
    seen[2] = None

    paths = np.array(list(itertools.product(range(4), repeat=5)))
    weights = start[paths[:, 0]] * first[paths[:, 0], seen[0]]
    for t, action in enumerate(actions, 1):
        weights *= moves[action, paths[:, t - 1], paths[:, t]]
        weights *= 1 if seen[t] is None else sensor[action, paths[:, t], seen[t]]
        weights *= (paths[:, t] == 3) == (ended and t == 4)
    marginals = [np.bincount(states, weights, 4) / weights.sum() for states in paths.T]

    np.testing.assert_allclose(exact.smooth(actions, seen, ended), marginals, atol=1e-12)
    np.testing.assert_allclose(exact.beliefs(actions, seen, ended)[-1], marginals[-1], atol=1e-12)
    np.testing.assert_array_equal(
        exact.most_likely_path(actions, seen, ended), paths[weights.argmax()]
    )
    assert exact.log_likelihood(actions, seen, ended) == pytest.approx(np.log(weights.sum()))


def test_a_batch_equals_its_members():
    exact, rng = ExactFilter(world("SlipperyGridFog")), np.random.default_rng(0)
    actions, seen = rng.integers(4, size=(3, 6)), rng.integers(16, size=(3, 7))
    batch = exact.start(seen[:, 0])
    for t in range(6):
        batch = exact.update(batch, actions[:, t], seen[:, t + 1])
    np.testing.assert_allclose(batch, exact.beliefs(actions, seen)[:, -1])
    singly = [exact.log_likelihood(*episode) for episode in zip(actions, seen, strict=True)]
    np.testing.assert_allclose(exact.log_likelihood(actions, seen), singly)
    assert not batch[:, exact.model.terminal].any()


def test_long_episodes_do_not_underflow():
    exact, seen = ExactFilter(world("TemperatureTracker")), np.arange(20_000) * 7 % 11
    np.testing.assert_allclose(exact.smooth(np.zeros(20_000, int), seen).sum(axis=1), 1)
    assert -np.inf < exact.log_likelihood(np.zeros(20_000, int), seen) < -50_000


def test_impossible_evidence_and_bad_input_raise():
    exact = ExactFilter(world("NoisyRobot", accuracy=1.0))
    with pytest.raises(ImpossibleEvidenceError, match="Observation 0 after action 'right'"):
        exact.update(exact.start(2), 1, 0)
    with pytest.raises(ImpossibleEvidenceError, match="Step 2"):
        exact.smooth([1, 1], [2, 3, 0])
    with pytest.raises(ImpossibleEvidenceError, match="Step 1: Observation 0"):
        exact.most_likely_path([[1], [1]], [[2, 3], [2, 0]])
    for arguments, message in [
        ((exact.start(), 2, 0), "Illegal action 2"),
        ((exact.start(), 0, 5), "Illegal observation 5"),
        ((exact.start(), "up", 0), "Unknown action 'up'"),
        (([0.5, 0.5], 0, 0), "5 states"),
        (([np.nan] * 5, 0, 0), "sum to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            exact.update(*arguments)


def test_several_sensors_are_read_as_the_env_shows_them():
    env = gym.make("beliefgym/Thermostat-v0")
    model, seen = env.unwrapped.model, [env.reset(seed=0)[0], env.step(3)[0]]
    codes = [np.ravel_multi_index(each, model.observation_sizes) for each in seen]
    expected = ExactFilter(model.tabulate()).beliefs([3], codes)
    exact, particle = ExactFilter(model), ParticleFilter(model, 20_000, seed=0)
    np.testing.assert_array_equal(exact.update(exact.start(seen[0]), 3, seen[1]), expected[1])
    for episode in (seen, np.array(seen), [each.tolist() for each in seen]):
        np.testing.assert_array_equal(exact.beliefs([3], episode), expected)
    particles = particle.update(particle.start(seen[0]), 3, seen[1])
    np.testing.assert_allclose(particles.histogram(model.n_states), expected[1], atol=0.03)
    assert particle.start("none,none").weights.ndim == 1
    assert particle.start([seen[0]] * 3).weights.shape == (3, 20_000)
    with pytest.raises(ValueError, match="one whole number for each sensor"):
        exact.start([1, 2, 3])


def test_names_may_come_in_arrays():
    exact, heard = ExactFilter(world("Tiger")), ["hear-left", None]
    np.testing.assert_array_equal(
        exact.beliefs(np.array(["listen"] * 2), np.array(heard)), exact.beliefs([0, 0], heard)
    )


def test_long_episodes_are_smoothed_alike_on_any_number_of_threads(monkeypatch):
    exact, rng = ExactFilter(world("TemperatureTracker")), np.random.default_rng(0)
    actions, seen = rng.integers(5, size=(2, 3, 6000))
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    monkeypatch.setattr(finite, "_CELLS_PER_JOB", 1)
    alone = [exact.smooth(*episode) for episode in zip(actions, seen, strict=True)]
    np.testing.assert_array_equal(exact.smooth(actions, seen), alone)
    alone = [exact.most_likely_path(*episode) for episode in zip(actions, seen, strict=True)]
    np.testing.assert_array_equal(exact.most_likely_path(actions, seen), alone)


@pytest.mark.parametrize("dense_likelihoods", [True, False])
@pytest.mark.parametrize(
    ("n_states", "successors"), [(1, 1), (3, 3), (8, 8), (21, 21), (21, 3), (90, 3)]
)
def test_every_layout_agrees_with_matrix_recursions(
    n_states, successors, dense_likelihoods, monkeypatch
):
    if not dense_likelihoods:
        monkeypatch.setattr(table_dynamics, "_MAX_DENSE_LIKELIHOODS", 0)
    rng = np.random.default_rng(n_states)
    moves = np.zeros((n_states, n_states))
    moves[:, :successors] = rng.dirichlet(np.ones(successors), n_states)
    moves, sensor = rng.permuted(moves, axis=1), rng.dirichlet(np.ones(4), n_states)
    sensor[1::3] = [0.5, 0.5, 0, 0]
    unused = rng.dirichlet(np.ones(4), n_states)
    exact = ExactFilter(POMDP([np.eye(n_states), moves], [unused, sensor], np.zeros((n_states, 2))))
    assert len(exact._transitions.blocks) == (0 if n_states == 90 else 2)
    seen = rng.integers(4, size=30)
    steps = [moves * sensor[:, observation] for observation in seen]
    alphas, betas, best = [np.ones(n_states)], [np.ones(n_states)], np.ones(n_states)
    for forward, backward in zip(steps, steps[::-1], strict=True):
        alphas.append(alphas[-1] @ forward)
        betas.append(backward @ betas[-1])
        best = (best[:, None] * forward).max(axis=0)
    joint = np.array(alphas) * betas[::-1]
    np.testing.assert_allclose(exact.smooth([1] * 30, seen), joint / joint[0].sum(), rtol=1e-11)
    path = exact.most_likely_path([1] * 30, seen)
    probability = np.prod(moves[path[:-1], path[1:]] * sensor[path[1:], seen])
    np.testing.assert_allclose(probability, best.max(), rtol=1e-11)
    assert exact.log_likelihood([1] * 30, seen) == pytest.approx(
        np.log(alphas[-1].sum() / n_states)
    )

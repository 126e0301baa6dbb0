"""Probabilities far below 1e-308, against exact fractions and sums of logarithms."""

import itertools
import math
import pickle
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import logsumexp

import beliefgym
from beliefgym.envs import BeliefObservation
from beliefgym.models import POMDP, BayesNet, DecisionNetwork, ExactFilter, ParticleFilter
from beliefgym.models.filters import tables
from beliefgym.models.filters.beliefs import CategoricalBelief, Particles

READINGS = [0] * 10 + [1] * 400 + [0] * 1000
SENSOR = [[0.9, 0.1], [0.1, 0.9]]
LAST_BELIEF = pytest.approx([0.9987, 0.0013], abs=5e-5)


def wearing_out(sensor=SENSOR):
    """State 1 never ends, so 400 ones leave state 0 a probability of about 1e-383."""
    rewards = np.zeros((2, 1))
    return POMDP([[[0.99, 0.01], [0, 1]]], sensor, rewards, start=0, first_observation=sensor)


def log_of(fraction):
    return math.log(fraction.numerator) - math.log(fraction.denominator) if fraction else -math.inf


def test_a_state_comes_back_from_below_the_smallest_float():
    exact, actions = ExactFilter(wearing_out()), [0] * (len(READINGS) - 1)
    assert exact.log_likelihood(actions, READINGS) == pytest.approx(-1041.61, abs=0.005)
    assert exact.beliefs(actions, READINGS)[-1] == LAST_BELIEF
    assert exact.smooth(actions, READINGS)[409] == pytest.approx([1, 0], abs=1e-12)
    assert not exact.most_likely_path(actions, READINGS).any()


def test_step_by_step_a_belief_may_be_copied_stacked_and_saved():
    exact = ExactFilter(wearing_out())
    belief = exact.start(0)
    for reading in READINGS[1:410]:
        belief = exact.update(belief, 0, reading)
    assert belief == pytest.approx([0, 1], abs=1e-300)
    assert exact.log_probabilities(belief)[0] / math.log(10) == pytest.approx(-382, abs=2)
    batch = np.stack([pickle.loads(pickle.dumps(belief)), belief.tolist(), [0, 1]])
    for reading in READINGS[410:]:
        batch = exact.update(batch, 0, reading)
    assert batch[0] == LAST_BELIEF
    assert batch[1:].tolist() == [batch[0].tolist(), [0, 1]]


def test_evidence_that_only_an_unlikely_state_explains_is_possible():
    exact = ExactFilter(wearing_out([[0.9, 0.05, 0.05], [0.1, 0.9, 0]]))
    log_likelihood = exact.log_likelihood([0] * 400, [1] * 400 + [2])
    assert log_likelihood == pytest.approx(401 * math.log(0.05) + 400 * math.log(0.99))


def extreme_rows(rng, *shape):
    """Distributions with zeros, and with entries of every size down to 1e-300."""
    rows = 10.0 ** -rng.choice([0, 1, 120, 200, 290, 300], shape) * rng.uniform(0.5, 1, shape)
    rows *= rng.random(shape) < 0.75
    np.put_along_axis(rows, rng.integers(shape[-1], size=(*shape[:-1], 1)), 1.0, axis=-1)
    return rows / rows.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("seed", range(35))
def test_extreme_models_agree_with_exact_fractions(seed, monkeypatch):
    if seed >= 25:
        monkeypatch.setattr(tables, "_ENTRIES_PER_ROW", -3)  # This keeps the transitions sparse.
    rng = np.random.default_rng(seed)
    moves, sensor, start = extreme_rows(rng, 2, 3, 3), extreme_rows(rng, 3, 3), extreme_rows(rng, 3)
    exact = ExactFilter(POMDP(moves, sensor, np.zeros((3, 2)), 0.9, start, sensor))
    actions, seen = rng.integers(2, size=4), rng.integers(3, size=5)

    def weight(path):
        factors = [start[path[0]], *moves[actions, path[:-1], path[1:]], *sensor[path, seen]]
        return math.prod(map(Fraction, factors)) if all(factors) else Fraction(0)

    weights = {path: weight(path) for path in itertools.product(range(3), repeat=5)}
    if not (total := sum(weights.values())):
        with pytest.raises(beliefgym.models.ImpossibleEvidenceError):
            exact.log_likelihood(actions, seen)
        return
    marginals = [
        [log_of(sum(w for path, w in weights.items() if path[t] == s) / total) for s in range(3)]
        for t in range(5)
    ]
    belief = exact.start(seen[0])
    for action, reading in zip(actions, seen[1:], strict=True):
        belief = exact.update(belief, action, reading)
    smoothed = exact.log_probabilities(exact.smooth(actions, seen))
    np.testing.assert_allclose(smoothed, marginals, atol=1e-9, rtol=0)
    np.testing.assert_allclose(exact.log_probabilities(belief), marginals[-1], atol=1e-9, rtol=0)
    assert exact.log_likelihood(actions, seen) == pytest.approx(log_of(total), abs=1e-9)
    best = weights[tuple(exact.most_likely_path(actions, seen))]
    assert log_of(best) == pytest.approx(log_of(max(weights.values())), abs=1e-9)


def test_an_agent_keeps_an_unlikely_state():
    env = gym.make("beliefgym/POMDP-v0", model=wearing_out())
    agent, state = beliefgym.make_agent("qmdp", env), None
    for reading in READINGS:
        _, state = agent.predict(reading, state)
    assert agent.insight(state).belief == LAST_BELIEF
    assert agent.recoveries == 0


@pytest.mark.parametrize("batched", [False, True])
def test_the_belief_wrapper_keeps_an_unlikely_state(batched):
    def scripted():
        readings = iter(READINGS)
        env = gym.make("beliefgym/POMDP-v0", model=wearing_out(), max_episode_steps=5000)
        return gym.wrappers.TransformObservation(env, lambda _: next(readings), None)

    env = BeliefObservation(gym.vector.SyncVectorEnv([scripted]) if batched else scripted())
    env.reset(seed=0)
    for _ in READINGS[1:]:
        belief = env.step(np.zeros(1, int) if batched else 0)[0]
    assert belief.ravel() == LAST_BELIEF


def test_a_decision_network_keeps_an_unlikely_state():
    network = DecisionNetwork(
        states={"part": ["sound", "worn"]},
        sensors={"noise": ["quiet", "loud"]},
        actions=["run"],
        start={"part": ([], [1, 0]), "noise": (["part"], SENSOR)},
        step={"part": (["previous part"], [[0.99, 0.01], [0, 1]]), "noise": (["part"], SENSOR)},
    )
    beliefs = ExactFilter(network).beliefs([0] * (len(READINGS) - 1), READINGS)
    assert beliefs[-1] == LAST_BELIEF


def test_particles_keep_weights_below_the_smallest_float():
    """Two sensors give a likelihood of 1e-400. Nothing moves, so each weight has a formula."""
    sensor = (["coin"], [[1, 1e-200], [1e-200, 1]])
    network = DecisionNetwork(
        states={"coin": ["heads", "tails"]},
        sensors={"one": ["heads", "tails"], "other": ["heads", "tails"]},
        actions=["wait"],
        step={"coin": (["previous coin"], np.eye(2)), "one": sensor, "other": sensor},
    )
    tracker = ParticleFilter(network, particles=100, threshold=0, seed=0)
    first = belief = tracker.start()
    for reading in [[0, 0]] * 3 + [[1, 1]] * 3:
        belief = tracker.update(belief, 0, reading)
    assert belief.histogram(2) == pytest.approx(first.histogram(2))
    assert belief.log_likelihood == pytest.approx(-1200 * math.log(10))
    assert tracker.recoveries == 0


@pytest.mark.parametrize("seed", range(10))
def test_extreme_bayes_nets_agree_with_summing_logarithms(seed):
    rng, names = np.random.default_rng(seed), list("abcdefgh")
    parents = {name: names[max(i - 2, 0) : i] for i, name in enumerate(names)}
    cpts = {name: extreme_rows(rng, *[2] * (len(parents[name]) + 1)) + 1e-300 for name in names}
    net = BayesNet({name: ["no", "yes"] for name in names}, parents, cpts)
    codes = dict(zip("bdegh", rng.integers(2, size=5), strict=True))
    logs = np.zeros((2, 2, 2))
    for hidden in np.ndindex(logs.shape):
        values = codes | dict(zip("acf", hidden, strict=True))
        for name in names:
            logs[hidden] += np.log(cpts[name][tuple(values[v] for v in [*parents[name], name])])
    given = {name: ["no", "yes"][code] for name, code in codes.items()}
    assert net.log_probability(given) == pytest.approx(logsumexp(logs), abs=1e-9)
    expected = np.exp(logsumexp(logs, axis=(0, 2)) - logsumexp(logs))
    assert list(net.marginals(given)["c"].values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("particles", [False, True])
def test_an_unavailable_action_counts_only_in_states_that_have_weight(particles):
    weights = np.array([[0.25, 0.75, 0]])
    beliefs = (
        Particles(np.array([[0, 1, 2]]), weights, *[None] * 3)
        if particles
        else CategoricalBelief(weights)
    )
    table = np.array([[4, -np.inf], [8, 1], [-np.inf, 1]])
    assert beliefs.expectation(table).tolist() == [[7, -np.inf]]

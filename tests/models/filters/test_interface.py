"""The `Filter` and `Belief` interfaces, with built-in filters and with a user's own."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest

from beliefgym import evaluate, make_agent
from beliefgym.envs import make_env
from beliefgym.models import (
    POMDP,
    Belief,
    CategoricalBelief,
    ExactFilter,
    Filter,
    FunctionModel,
    ParticleFilter,
)


@dataclass
class Points(Belief):
    states: np.ndarray
    weights: np.ndarray

    def weighted_states(self):
        return self.states, self.weights


class DenseBayes:
    """Bayes' rule for Tiger in plain NumPy. It has the members of a Filter, but is no subclass."""

    thread_safe = False

    def __init__(self, model):
        self.transitions = np.array([table.toarray() for table in model.transitions])
        self.sensors = np.array([table.toarray() for table in model.observations])

    def initial_beliefs(self, count):
        return Points(np.tile([0, 1], (count, 1)), np.full((count, 2), 0.5))

    def update_batch(self, beliefs, evidence):
        weights = np.full(beliefs.weights.shape, 0.5)
        for row in np.flatnonzero(~evidence.starts):
            action, seen = evidence.actions[row], evidence.observations[row]
            joint = beliefs.weights[row] @ self.transitions[action] * self.sensors[action, :, seen]
            weights[row] = joint / joint.sum()
        return Points(beliefs.states, weights), False


class Fixed(Filter):
    def __init__(self, belief):
        self.belief = belief

    def initial_beliefs(self, count):
        return self.belief[np.zeros(count, int)]

    def update_batch(self, beliefs, evidence):
        return beliefs, ~evidence.starts


@pytest.mark.parametrize(
    ("name", "options"),
    [("qmdp", {}), ("mdp", {}), ("lookahead", {"depth": 3}), ("pomcp", {"simulations": 30})],
)
def test_a_users_filter_plays_as_the_exact_one_does(name, options):
    own = make_agent(name, "Tiger", filter=DenseBayes, **options)
    exact = make_agent(name, "Tiger", **options)
    expected = evaluate(exact, "Tiger", 4, horizon=10).returns.tolist()
    assert evaluate(own, "Tiger", 4, horizon=10).returns.tolist() == expected
    assert not own.thread_safe


def test_a_users_beliefs_follow_episodes_that_end_at_different_times():
    belief = CategoricalBelief(np.eye(11)[:1])
    agent = make_agent("qmdp", "SlipperyGridFog", filter=Fixed(belief))
    lengths = evaluate(agent, "SlipperyGridFog", 30).lengths
    assert lengths.min() < lengths.max()
    assert agent.recoveries == (lengths - 1).sum()


@pytest.mark.slow
def test_a_users_continuous_belief_is_searched_and_shown():
    model = FunctionModel(
        start=lambda count, rng: rng.normal(size=count),
        transition=lambda x, action, rng: x + 2 * action - 1,
        weigh=lambda x, action, seen: -((x - seen) ** 2),
        observe=lambda x, action, rng: x,
        reward=lambda x, action, reached: -np.abs(reached),
        action_names=("left", "right"),
    )
    belief = Points(np.array([[-4.0, -3.0]]), np.array([[0.5, 0.5]]))
    agent = make_agent("pomcp", model, filter=Fixed(belief), simulations=20, depth=1)
    action, state = agent.predict(make_env(model).reset(seed=0)[0])
    assert action == 1
    assert agent.insight(state).particles.tolist() == [-4, -3]


def test_an_agent_with_a_users_filter_can_be_pickled_but_not_saved(tmp_path):
    agent = make_agent("qmdp", "Tiger", filter=DenseBayes)
    with pytest.raises(ValueError, match="Cannot save an agent with the filter DenseBayes"):
        agent.save(tmp_path / "agent.npz")
    assert not list(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(agent)).predict(2)[0] == 0


def test_what_is_no_filter_for_the_model_is_refused():
    with pytest.raises(ValueError, match="initial_beliefs, update_batch"):
        make_agent("qmdp", "Tiger", filter=3)
    with pytest.raises(ValueError, match="must subclass"):
        make_agent("qmdp", "Tiger", filter=Fixed(np.ones((1, 2))))
    with pytest.raises(ValueError, match="The filter's model has"):
        make_agent("qmdp", "Tiger", filter=ExactFilter(make_env("NoisyRobot").unwrapped.model))
    with pytest.raises(ValueError, match="is for filter=particle"):
        make_agent("qmdp", "Tiger", filter=DenseBayes, particles=5)


@pytest.mark.parametrize("name", ["qmdp", "mdp", "pomcp"])
@pytest.mark.parametrize("state", [-1, 2])
def test_a_belief_in_a_state_that_the_model_lacks_is_refused(name, state):
    belief = Points(np.array([[state]]), np.ones((1, 1)))
    with pytest.raises(ValueError, match="state"):
        make_agent(name, "Tiger", filter=Fixed(belief)).predict(2)


def test_what_follows_from_weighted_states_agrees_with_numpy():
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(9), 3)
    vectors, numbers = rng.normal(size=(3, 9, 2)), rng.integers(4, size=(3, 9))
    continuous, discrete = Points(vectors, weights), Points(numbers, weights)
    table = rng.normal(size=(4, 5))
    for row in range(3):
        covariance = np.cov(vectors[row].T, aweights=weights[row], bias=True)
        np.testing.assert_allclose(continuous.covariance()[row], covariance)
        np.testing.assert_allclose(continuous[row].covariance(), covariance)
        np.testing.assert_allclose(continuous.mean()[row], weights[row] @ vectors[row])
        totals = np.bincount(numbers[row], weights[row], 4)
        for belief in (discrete, CategoricalBelief(discrete.histogram(4))):
            np.testing.assert_allclose(belief[row].histogram(4), totals)
            np.testing.assert_allclose(belief.expectation(table)[row], totals @ table)
            assert belief.probability_of(np.arange(3))[row] == pytest.approx(totals[row])
            assert belief.most_likely_state(4)[row] == totals.argmax()


def test_the_exact_and_particle_filters_take_the_same_arguments():
    transitions = [[[0.5, 0.3, 0.2], [0, 1, 0], [0, 0, 1]]]
    sensor = [[0.5, 0.5], [0.9, 0.1], [0.2, 0.8]]
    model = POMDP(transitions, sensor, np.zeros((3, 1)), start=0, terminal=[1, 2])
    exact, sampled = (
        each.update(each.start(batch=2), observation=1, terminated=[False, True])
        for each in (ExactFilter(model), ParticleFilter(model, 20_000, seed=0))
    )
    np.testing.assert_allclose(exact, [[1, 0, 0], [0, 3 / 19, 16 / 19]])
    np.testing.assert_allclose(sampled.histogram(3), exact, atol=0.02)

import numpy as np
import pytest

from beliefgym.models import ParticleFilter, StepModel


def toss(rng):
    return "left" if rng.random() < 0.5 else "right"


def listen(tiger, action, rng):
    return tiger, int((tiger == "left") != (rng.random() < 0.85)), -1, False


def hearing(tiger, action, observation):
    return 0.85 if observation == (tiger == "right") else 0.15


@pytest.mark.parametrize("likelihood", [None, hearing])
def test_particles_follow_a_function_with_or_without_a_likelihood(likelihood):
    model = StepModel(toss, listen, ["listen"], 2, likelihood=likelihood)
    tracker = ParticleFilter(model, 5000, seed=0)
    belief = tracker.start(2)
    for expected in (0.85, 0.85**2 / (0.85**2 + 0.15**2)):
        belief = tracker.update(belief, 0, 0)
        left = belief.weights @ (belief.states["state"] == "left")
        assert left == pytest.approx(expected, abs=0.02)


def test_a_function_that_works_in_place_leaves_the_given_states_alone():
    def count(state, action, rng):
        state[0].append(action)
        return state, 0, 0.0, True

    model, rng = StepModel(lambda rng: ([],), count, 2, 1), np.random.default_rng(0)
    states, _ = model.sample_start(2, rng)
    step = model.sample_step(states, 1, rng)
    assert states["state"].tolist() == [([],), ([],)]
    assert step.states["state"].tolist() == [([1],), ([1],)]
    assert model.is_terminal(step.states).all()


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ((0, 0, 1.0), r"must return \(next state"),
        (None, r"must return \(next state"),
        ((0, 0.5, 1.0, False), "whole number"),
        ((0, 2, 1.0, False), "observation 2, not 0 to 1"),
        ((0, 0, np.nan, False), "reward nan"),
    ],
)
def test_a_faulty_step_is_named(outcome, message):
    model, rng = StepModel(toss, lambda *_: outcome, 1, 2), np.random.default_rng(0)
    with pytest.raises(ValueError, match=message):
        model.sample_step(model.sample_start(3, rng)[0], 0, rng)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": 0}, "number of actions"),
        ({"actions": ["a", "a"]}, "used twice"),
        ({"observations": 1.5}, "number of observations"),
        ({"discount": 2}, "discount"),
        ({"start": 0}, "`start` must be a function"),
        ({"rollout": 0}, "`rollout` must be a function"),
        ({"likelihood": 0.5}, "`likelihood` must be a function"),
        ({"actions": "wait"}, "number of actions"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        StepModel(**{"start": toss, "step": listen, "actions": 1, "observations": 2} | changes)


@pytest.mark.parametrize("chance", [-0.1, None, np.inf])
def test_a_faulty_likelihood_is_named(chance):
    model = StepModel(toss, listen, 1, 2, likelihood=lambda *_: chance)
    with pytest.raises(ValueError, match="`likelihood` must give a probability"):
        model.log_likelihood(model.sample_start(2, np.random.default_rng(0))[0], 0, 1)

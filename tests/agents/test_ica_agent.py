import pickle
import subprocess
import sys
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics

import beliefgym
from beliefgym.envs import ICAObservation
from beliefgym.models.errors import UnsuitableError

MIXED = "beliefgym/TemperatureTrackerMixed-v0"


def heard(count=200):
    return gym.make_vec(MIXED, count).reset(seed=5)[0]


@pytest.fixture(scope="module", params=["bayes-net", "ppo"])
def trained(request):
    if request.param == "ppo":
        pytest.importorskip("stable_baselines3")
    return beliefgym.make_agent(request.param, MIXED, seed=1, ica=True).learn(2600)


def test_the_inner_agent_sees_what_it_was_trained_on(trained, tmp_path):
    observations = heard()
    sources = trained.inner.task.env.observation(observations[0])
    assert np.array_equal(trained.unmix(observations[0]), sources)
    expected = trained.inner.predict(trained.ica.transform(observations))[0]
    assert np.array_equal(trained.predict(observations)[0], expected)
    assert trained.steps == 2000 + trained.inner.steps
    assert trained.batch_limit == trained.inner.batch_limit
    assert trained.thread_safe == trained.inner.thread_safe
    trained.save(tmp_path / "agent.npz")
    loaded = beliefgym.load_agent(tmp_path / "agent.npz")
    assert np.array_equal(loaded.predict(observations)[0], expected)


@pytest.mark.parametrize("trained", ["bayes-net"], indirect=True)
def test_a_new_process_takes_the_same_actions(trained, tmp_path):
    trained.save(tmp_path / "agent.npz")
    np.save(tmp_path / "heard.npy", heard())
    code = (
        "import beliefgym, numpy as np; agent = beliefgym.load_agent('agent.npz');"
        "np.save('actions.npy', agent.predict(np.load('heard.npy'))[0]);"
        "np.save('sources.npy', agent.unmix(np.load('heard.npy')))"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "actions.npy"), trained.predict(heard())[0])
    assert np.array_equal(np.load(tmp_path / "sources.npy"), trained.unmix(heard()))


def test_calibration_comes_out_of_the_budget_even_across_a_save(tmp_path):
    env = RecordEpisodeStatistics(gym.make(MIXED))
    agent = beliefgym.make_agent("bayes-net", env, ica={"calibration": 1000}).learn(600)
    assert (agent.steps, agent.inner.steps, sum(env.length_queue)) == (600, 0, 1000)
    agent.save(tmp_path / "agent.npz")
    loaded = beliefgym.load_agent(tmp_path / "agent.npz", env).learn(900)
    assert (loaded.steps, loaded.inner.steps) == (1500, 500)
    assert np.array_equal(loaded.ica.components_, agent.ica.components_)


def test_a_fitted_ica_costs_nothing_and_is_copied():
    ica = ICAObservation(gym.make(MIXED)).ica
    agent = beliefgym.make_agent("bayes-net", MIXED, ica=ica)
    expected = ica.transform(heard())
    ica.mean_ += 1
    assert agent.learn(300).inner.steps == 300
    assert np.array_equal(agent.unmix(heard()), expected)


def test_a_number_is_the_count_of_components():
    agent = beliefgym.make_agent("bayes-net", MIXED, ica=np.int64(3))
    assert agent.unmix(heard()).shape == (200, 3)


def test_what_ica_cannot_serve_is_refused():
    with pytest.raises(UnsuitableError, match="Box"):
        beliefgym.make_agent("bayes-net", "Tiger", ica=True)
    with pytest.raises(ValueError, match="ica"):
        beliefgym.make_agent("qmdp", MIXED, ica=True)


@pytest.mark.slow
def test_a_copy_acts_alike_and_goes_on_learning(trained):
    for copy in (deepcopy(trained), pickle.loads(pickle.dumps(trained))):
        assert np.array_equal(copy.predict(heard())[0], trained.predict(heard())[0])
        assert copy.recoveries == copy.inner.recoveries
        assert copy.learn(100).steps == trained.steps + 100


def test_checkpoints_do_not_change_what_a_baseline_learns():
    options = {"ica": {"calibration": 500}, "n_steps": 5}
    whole, staged = (beliefgym.make_agent("ppo", MIXED, **options) for _ in range(2))
    seen = []
    staged.learn_in_stages([200, 630, 900], seen.append)
    assert seen == [200, 630, 900]
    np.testing.assert_equal(staged.pack(), whole.learn(900).pack())

"""`ICAObservation`: calibration, sharing and adapting, for each kind of env."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RecordEpisodeStatistics, ReshapeObservation

from beliefgym.envs import ICAObservation
from beliefgym.models import ICA

MIXED, CLEAN = "beliefgym:beliefgym/TemperatureTrackerMixed-v0", "beliefgym/TemperatureTracker-v0"


def play(env, steps=100, seed=0):
    return np.array([env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(steps))])


def finds_the_reading(sources, seed=0):
    reading = play(gym.make(CLEAN), len(sources) - 1, seed)
    return np.abs(np.corrcoef(reading, sources.T)[0, 1:]).max() > 0.99


def test_it_calibrates_counts_the_steps_and_freezes():
    counted = RecordEpisodeStatistics(gym.make(MIXED))
    env = ICAObservation(counted)
    assert env.calibration_steps == sum(counted.length_queue) == 2000
    first = play(env)
    assert finds_the_reading(first)
    assert env.ica.transform([env.mixed])[0] == pytest.approx(first[-1], abs=1e-6)
    play(env, 3000)
    assert np.array_equal(play(env), first)


def test_copies_share_a_transform_but_not_their_episodes():
    one, other = ICAObservation(gym.make(MIXED)), ICAObservation(gym.make(MIXED))
    assert not np.array_equal(one.reset()[0], other.reset()[0])
    assert np.array_equal(play(one), play(other))


def test_an_unfitted_ica_is_fitted_once_and_then_shared():
    ica = ICA(random_state=1)
    training = ICAObservation(gym.make(MIXED), ica, seed=1)
    evaluation = ICAObservation(gym.make(MIXED), ica, seed=2)
    assert (training.calibration_steps, evaluation.calibration_steps) == (2000, 0)
    assert np.array_equal(play(training), play(evaluation))


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda env: gym.make(env.spec),
        lambda env: gym.make(EnvSpec.from_json(env.spec.to_json())),
        lambda env: pickle.loads(pickle.dumps(env)),
        copy.deepcopy,
    ],
)
def test_it_can_be_rebuilt(rebuild):
    env = ICAObservation(gym.make(MIXED), seed=3)
    assert np.array_equal(play(rebuild(env)), play(env))


def test_adapting_follows_a_moved_sensor():
    gain = np.eye(4, dtype=np.float32)
    source = gym.make(MIXED, max_episode_steps=-1)
    moved = gym.wrappers.TransformObservation(source, lambda x: gain @ x, None)
    env = ICAObservation(moved, {"window": 1000}, adapt_every=500)
    gain[0, 1] = 0.8
    assert not finds_the_reading(play(env))
    play(env, 2000)
    assert finds_the_reading(play(env))
    assert env.spec.additional_wrappers[-1].kwargs["ica"] == env.ica.to_dict()


def test_a_box_of_any_shape():
    env = ICAObservation(ReshapeObservation(gym.make(MIXED), (2, 2)))
    assert np.array_equal(play(env), play(ICAObservation(gym.make(MIXED))))


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_both_checkers_pass():
    sb3 = pytest.importorskip("stable_baselines3.common.env_checker")
    check_env(ICAObservation(gym.make(MIXED)), skip_render_check=True)
    sb3.check_env(ICAObservation(gym.make(MIXED)))


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_env(mode):
    envs = ICAObservation(gym.make_vec(MIXED, 3, autoreset_mode=mode))
    assert isinstance(envs, gym.vector.VectorEnv)
    assert envs.calibration_steps == 2001
    expected = play(ICAObservation(gym.make(MIXED), envs.ica), seed=2)
    assert finds_the_reading(expected, seed=2)
    seen = [envs.reset(seed=0)[0][2]]
    for _ in range(100):
        observations, *_, info = envs.step(np.zeros(3, int))
        assert observations in envs.observation_space
        seen.append(info.get("final_obs", observations)[2])
    assert np.array(seen) == pytest.approx(expected, abs=1e-6)


def test_an_sb3_vec_env():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    envs = ICAObservation(vec_env.DummyVecEnv([lambda: gym.make(MIXED)] * 2))
    expected = play(ICAObservation(gym.make(MIXED), envs.ica), seed=1)
    assert finds_the_reading(expected, seed=1)
    envs.seed(0)
    seen = [envs.reset()[1]]
    for _ in range(100):
        observations, _, _, infos = envs.step(np.zeros(2, int))
        seen.append(infos[1].get("terminal_observation", observations[1]))
    assert np.array(seen) == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_ppo_trains_on_wrapped_envs_in_other_processes():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import SubprocVecEnv

    spec = ICAObservation(gym.make(MIXED)).spec
    envs = SubprocVecEnv([lambda: gym.make(spec)] * 2)
    try:
        model = sb3.PPO("MlpPolicy", envs, n_steps=128, n_epochs=1, seed=0, device="cpu")
        before = model.policy.parameters_to_vector()
        assert model.learn(256).num_timesteps == 256
        assert not np.array_equal(model.policy.parameters_to_vector(), before)
        assert ICAObservation(envs).reset().shape == (2, 4)
    finally:
        envs.close()


def test_bad_input_is_explained():
    with pytest.raises(ValueError, match="Box observations"):
        ICAObservation(gym.make(CLEAN))
    with pytest.raises(ValueError, match="fitted to 4 channels, and the env has 3"):
        ICAObservation(gym.make("Pendulum-v1"), ICAObservation(gym.make(MIXED)).ica)
    with pytest.raises(ValueError, match="over the limit"):
        ICAObservation(gym.make(MIXED), calibration=10**12)
    with pytest.raises(ValueError, match="Unknown ICA option"):
        ICAObservation(gym.make(MIXED), {"components": 2})

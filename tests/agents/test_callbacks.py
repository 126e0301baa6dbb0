"""The callbacks, progress bar and TensorBoard log of `learn`."""

import random
import re
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import (
    BaseCallback,
    CheckpointCallback,
    EvalCallback,
    StopTrainingOnMaxEpisodes,
    StopTrainingOnRewardThreshold,
)
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from beliefgym import compare, evaluate, load_agent, make_agent
from beliefgym.agents import Agent
from beliefgym.agents.baselines.network import to_arrays

TRACKER = "beliefgym/TemperatureTracker-v0"
MIXED = "beliefgym/TemperatureTrackerMixed-v0"
SMALL = {"n_envs": 4, "n_steps": 10}


class Quiz(gym.Env):
    """Shows one of three cues, as `show` draws it, and pays 1 for naming it, ten times."""

    action_space = spaces.Discrete(3)

    def __init__(self, observation_space=None, show=int):
        self.observation_space = observation_space or spaces.Discrete(3)
        self.show = show
        self.taken = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.cue(), {}

    def cue(self):
        self.shown = int(self.np_random.integers(3))
        return self.show(self.shown)

    def step(self, action):
        reward = float(action == self.shown)
        self.time += 1
        self.taken += 1
        return self.cue(), reward, False, self.time == 10, {}


def image_quiz():
    image = spaces.Box(0, 255, (8, 8, 3), np.uint8)
    return Quiz(image, lambda cue: np.full(image.shape, 40 * cue, np.uint8))


def weights(agent):
    return np.concatenate([each.ravel() for each in to_arrays(agent.policy)["weights"].values()])


def stop_at(steps):
    return lambda locals_, globals_: locals_["self"].num_timesteps < steps


def evaluator(env, **options):
    return EvalCallback(Monitor(env), verbose=0, **{"n_eval_episodes": 1} | options)


def draws_from_every_generator(locals_, globals_):
    random.random(), np.random.random(), torch.rand(1)  # noqa: NPY002


def scalars(folder, tag):
    return {each.step: each.value for each in EventAccumulator(str(folder)).Reload().Scalars(tag)}


@pytest.mark.parametrize(
    ("name", "options"), [("ppo-stack", SMALL), ("dqn", {"n_envs": 4, "learning_starts": 20})]
)
def test_watching_a_baseline_changes_no_weight(name, options, tmp_path):
    plain = make_agent(name, TRACKER, **options).learn(120)
    watched = make_agent(name, TRACKER, tensorboard_log=tmp_path, **options)
    noisy = evaluator(gym.make(TRACKER), eval_freq=15, deterministic=False)
    watched.learn(120, [noisy, draws_from_every_generator], progress_bar=True)
    assert noisy.n_calls == 30
    assert np.array_equal(weights(watched), weights(plain))


@pytest.mark.parametrize("make", [Quiz, image_quiz])
def test_watching_the_learner_changes_nothing_and_shows_its_latest_fit(make, tmp_path):
    plain = make_agent("bayes-net", make(), states="observed").learn(3000)
    scores = evaluator(make(), eval_freq=250, log_path=str(tmp_path))
    callbacks = [scores, CheckpointCallback(1250, tmp_path)]
    agent = make_agent("bayes-net", make(), states="observed")
    agent.learn(3000, callbacks, progress_bar=True)
    assert agent.model == plain.model
    assert np.array_equal(agent.episodes.actions, plain.episodes.actions)
    assert scores.evaluations_timesteps == list(range(250, 3001, 250))
    assert scores.evaluations_results[0] < scores.evaluations_results[8] == [10]
    checkpoint = load_agent(tmp_path / "rl_model_2500_steps.zip", make())
    assert checkpoint.steps == len(checkpoint.episodes.steps) > 0
    assert evaluate(checkpoint, make, episodes=2).returns.mean() == 10


@pytest.mark.parametrize("last", [150, 155, 2990], ids=["episode's end", "round", "race"])
def test_the_learner_stops_at_once_and_keeps_every_step(last):
    env = Quiz()
    agent = make_agent("bayes-net", env, states="observed").learn(3000, stop_at(last))
    assert agent.steps == env.taken == len(agent.episodes.steps) == last
    assert evaluate(agent, Quiz, episodes=2).returns.mean() == 10
    assert agent.learn(50).steps == env.taken == last + 50


@pytest.mark.parametrize("name", ["ppo", "a2c", "recurrent-ppo"])
@pytest.mark.parametrize("last", [24, 40], ids=["inside a rollout", "at its end"])
def test_a_stopped_rollout_is_learned_from_when_training_goes_on(name, last, monkeypatch):
    # RecurrentPPO cuts its sequences at a random step, and the two agents would draw differently.
    monkeypatch.setattr(np.random, "randint", lambda *_: 0)
    options = SMALL | ({} if name == "a2c" else {"n_epochs": 1})
    agent = make_agent(name, TRACKER, **options)
    untrained = weights(agent)
    assert agent.learn(400, stop_at(last)).steps == last
    assert np.array_equal(weights(agent), untrained)
    # One step is too few to move the batch, so this makes only the update that was due.
    agent.learn(1)
    expected = weights(make_agent(name, TRACKER, **options).learn(last))
    assert np.abs(expected - untrained).max() > 1e-3
    assert weights(agent) == pytest.approx(expected, abs=2e-4)
    assert agent.learn(79).steps == last + 80


def test_a_stopped_dqn_has_every_step_in_its_buffer():
    env = Quiz()
    stop = StopTrainingOnMaxEpisodes(3)
    agent = make_agent("dqn", env).learn(1000, stop)
    assert agent.steps == env.taken == stop.model.replay_buffer.size() == 30
    assert agent.learn(15).steps == env.taken == 45


@pytest.mark.parametrize(
    ("name", "world", "options"),
    [
        ("ppo-belief", TRACKER, SMALL),
        ("recurrent-ppo", TRACKER, SMALL),
        ("ppo-stack", MIXED, SMALL | {"ica": True}),
        ("sac", "beliefgym/ContinuousThermostat-v0", {"n_envs": 4, "frames": 2}),
    ],
)
def test_checkpoints_are_whole_agents_that_earn_what_was_evaluated(name, world, options, tmp_path):
    class SameEpisode(gym.Wrapper):
        def reset(self, **_):
            return self.env.reset(seed=1)

    def short():
        return SameEpisode(gym.make(world, max_episode_steps=20))

    first = 2000 * ("ica" in options)
    scores = evaluator(short(), eval_freq=15, best_model_save_path=tmp_path)
    agent = make_agent(name, world, **options)
    agent.learn(first + 80, [scores, CheckpointCallback(15, tmp_path, save_vecnormalize=True)])
    assert {file.name for file in tmp_path.iterdir()} == {
        "best_model.zip",
        f"rl_model_{first + 60}_steps.zip",
    }
    for file in tmp_path.iterdir():
        loaded = load_agent(file, gym.make(world))
        assert loaded.steps == first + 60
        earned = evaluate(loaded, short, episodes=1).returns[0]
        assert earned == pytest.approx(scores.best_mean_reward, rel=1e-4)


def test_a_reward_threshold_leaves_the_agent_that_reached_it():
    stop = StopTrainingOnRewardThreshold(10)
    scores = evaluator(Quiz(), eval_freq=40, n_eval_episodes=3, callback_on_new_best=stop)
    agent = make_agent("ppo", Quiz(), learning_rate=0.01, **SMALL).learn(5000, scores)
    assert agent.steps == scores.num_timesteps < 5000
    assert agent.predict(np.arange(3))[0].tolist() == [0, 1, 2]


def test_a_users_normalizer_is_copied_to_the_evaluation_env():
    training, scoring = (VecNormalize(make_vec_env("CartPole-v1", n)) for n in (2, 1))
    scoring.training = False
    callback = EvalCallback(scoring, eval_freq=10, n_eval_episodes=1, verbose=0)
    make_agent("ppo", training).learn(20, callback)
    assert np.array_equal(scoring.obs_rms.mean, training.obs_rms.mean)


def test_a_callback_meets_one_training_and_can_change_the_algorithm():
    events = []

    class Recorder(BaseCallback):
        def _on_training_start(self):
            events.append(("start", self.locals["total_timesteps"], self.training_env.num_envs))
            self.model.ent_coef = 0.5

        def _on_step(self):
            assert self.locals["rewards"].shape == (4,)
            return True

        def _on_rollout_end(self):
            events.append((self.num_timesteps, agent.steps))

        def _on_training_end(self):
            events.append(("end", self.model.ent_coef))

    agent = make_agent("ppo", TRACKER, **SMALL)
    agent.learn(80, Recorder())
    assert events == [("start", 80, 4), (40, 40), (80, 80), ("end", 0.5)]


def test_each_agent_logs_its_true_returns_to_a_run_of_its_own(tmp_path):
    class PaysSeven(gym.RewardWrapper):
        def reward(self, reward):
            return 7.0

    def new():
        return make_agent("ppo", PaysSeven(Quiz()), tensorboard_log=tmp_path, **SMALL)

    first = new().learn(40)
    new().learn(20, evaluator(PaysSeven(Quiz()), eval_freq=15))
    first.learn(40).learn(20, tb_log_name="longer")
    assert {each.name for each in tmp_path.iterdir()} == {"ppo_1", "ppo_2", "longer_1"}
    assert scalars(tmp_path / "ppo_1", "rollout/ep_rew_mean") == {40: 70, 80: 70}
    assert list(scalars(tmp_path / "ppo_1", "train/value_loss")) == [40, 80]
    assert scalars(tmp_path / "ppo_2", "eval/mean_reward") == {15: 70}
    first.save(tmp_path / "agent.npz")
    assert load_agent(tmp_path / "agent.npz").tensorboard_log is None


def test_a_log_needs_a_folder():
    for not_a_folder in (True, __file__):
        with pytest.raises(ValueError, match="must name a folder"):
            make_agent("ppo", Quiz(), tensorboard_log=not_a_folder)


def test_a_study_logs_each_run_under_its_own_name_and_still_resumes(tmp_path):
    def sb3(env, seed):
        return A2C("MlpPolicy", env, n_steps=10, seed=seed)

    own = tmp_path / "own"
    own.mkdir()
    (own / "earlier.log").touch()
    agents = {"a/b": "ppo:n_envs=2", "own": f"a2c:n_envs=2,tensorboard_log='{own}'", "sb3": sb3}
    settings = {"steps": 20, "seeds": 2, "episodes": 2, "checkpoints": 1, "workers": 0}
    study = partial(compare, {"quiz": Quiz}, agents, out=tmp_path / "out", **settings)
    table = study(tensorboard_log=tmp_path / "logs")
    runs = sorted(file.parent for file in tmp_path.rglob("events.*"))
    names = [re.sub("_[0-9a-f]{8}", "", run.relative_to(tmp_path).as_posix()) for run in runs]
    assert names == [
        *(f"logs/quiz/a_b/seed-{seed}/ppo_1" for seed in (0, 1)),
        *(f"logs/quiz/sb3/seed-{seed}/A2C_0" for seed in (0, 1)),
        *(f"own/quiz/own/seed-{seed}/a2c_1" for seed in (0, 1)),
    ]
    assert list(scalars(runs[0], "rollout/ep_len_mean").items()) == [(20, 10)]
    (own / "earlier.log").unlink()
    assert study().equals(table)
    assert "| a/b | 20 |" in (tmp_path / "out/table.md").read_text(encoding="utf-8")


def test_progress_is_lines_in_a_log_and_a_bar_in_a_terminal(capsys, monkeypatch):
    make_agent("bayes-net", Quiz(), states="observed").learn(200, progress_bar=True)
    shown = capsys.readouterr()
    assert not shown.out
    assert shown.err.count("of 200 steps") == 10
    assert "bayes-net: fitting a model to 200 steps" in shown.err
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    make_agent("ppo", TRACKER, **SMALL).learn(80, progress_bar=True)
    assert "80/80" in capsys.readouterr().err


def test_a_planner_takes_the_options_and_does_nothing(capsys):
    agent = make_agent("qmdp", "Tiger")
    assert agent.learn(100, callback=lambda *_: pytest.fail("called"), progress_bar=True) is agent
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("callback", ["eval", [3], EvalCallback])
def test_what_is_no_callback_is_refused_before_any_step(callback):
    env = Quiz()
    with pytest.raises(ValueError, match="A callback is a function"):
        make_agent("bayes-net", env).learn(100, callback)
    assert env.taken == 0


def test_a_subclass_may_write_learn_with_steps_alone():
    class Counter(Agent):
        learns = True

        def initial_state(self, keys):
            return ()

        def act(self, observations, state, starts, deterministic):
            return observations, state

        def learn(self, steps):
            self.steps += steps
            return super().learn(steps)

    marks = []
    make_agent(Counter, Quiz()).learn(5).learn_in_stages([10, 30], marks.append)
    assert marks == [10, 30]

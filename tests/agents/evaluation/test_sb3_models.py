"""Models that plain SB3 and sb3-contrib train: they learn and score here as they do there."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from beliefgym import evaluate
from beliefgym.agents.comparison.sb3_files import load_sb3_policy
from beliefgym.agents.comparison.training import learn_in_stages
from beliefgym.agents.evaluation.episode_seeds import episode_seed
from beliefgym.agents.evaluation.playthrough import Playthrough
from beliefgym.envs import SB3VecEnv, make_env
from beliefgym.models import MDP

SMALL = {"net_arch": [8]}
ON_POLICY = {"n_steps": 16, "batch_size": 16}
OFF_POLICY = {"learning_starts": 8, "batch_size": 8, "buffer_size": 200}


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=8)


def cart():
    return gym.make("CartPole-v1")


def taxi():
    return gym.make("Taxi-v4", max_episode_steps=8)


def masked_taxi():
    return ActionMasker(taxi(), lambda env: env.unwrapped.action_mask(env.unwrapped.s))


class Camera(gym.Env):
    """Shows an image with its channels last, beside a number, and pays the action's size."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self):
        image = spaces.Box(0, 255, (36, 40, 3), np.uint8)
        self.observation_space = spaces.Dict(image=image, speed=spaces.Box(0, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), True, False, {}


def sb3_returns(model, make, score=evaluate_policy):
    returns = []
    for episode in range(3):
        envs = DummyVecEnv([make])
        envs.seed(episode_seed(0, episode))
        returns.append(score(model, envs, 1, warn=False)[0])
    return returns


def watched_return(agent, env):
    play = Playthrough(agent, env)
    play.reset()
    while not play.scene.over:
        play.step()
    return play.scene.total


@pytest.mark.parametrize(
    ("algorithm", "policy", "make", "options"),
    [
        (A2C, "MlpPolicy", cart, {}),
        (PPO, "MlpPolicy", pendulum, ON_POLICY | {"use_sde": True}),
        (PPO, "MultiInputPolicy", Camera, ON_POLICY | {"n_epochs": 1}),
        (TRPO, "MlpPolicy", pendulum, ON_POLICY),
        (RecurrentPPO, "MlpLstmPolicy", pendulum, ON_POLICY | {"n_epochs": 1}),
        (MaskablePPO, "MlpPolicy", masked_taxi, ON_POLICY),
        *[(each, "MlpPolicy", cart, OFF_POLICY) for each in (DQN, QRDQN)],
        *[(each, "MlpPolicy", pendulum, OFF_POLICY) for each in (DDPG, TD3, SAC, TQC, CrossQ)],
        (SAC, "MlpPolicy", pendulum, OFF_POLICY | {"use_sde": True}),
        (ARS, "MlpPolicy", pendulum, {"n_delta": 2, "zero_policy": False}),
        (ARS, "LinearPolicy", cart, {"n_delta": 2, "policy_kwargs": {}}),
    ],
)
def test_a_model_and_its_zip_score_as_in_sb3(algorithm, policy, make, options, tmp_path):
    model = algorithm(policy, make(), seed=0, **{"policy_kwargs": dict(SMALL)} | options).learn(16)
    model.save(tmp_path / "model.zip")
    score = evaluate_masked if algorithm is MaskablePPO else evaluate_policy
    expected = sb3_returns(model, make, score)
    for agent in (model, load_sb3_policy(tmp_path / "model.zip")):
        np.testing.assert_allclose(evaluate(agent, make, 3).returns, expected, 1e-4, 1e-6)


def test_masks_come_from_every_kind_of_env():
    model = MaskablePPO("MlpPolicy", masked_taxi(), seed=0, policy_kwargs=SMALL)
    with torch.no_grad():
        model.policy.action_net.bias[5] = 100  # An illegal drop-off costs 10, and a move 1.
    assert sb3_returns(model, taxi) == [-80] * 3
    for make in (masked_taxi, taxi):
        batch = gym.vector.SyncVectorEnv([make] * 2)
        for env in (make, batch, SB3VecEnv(batch), DummyVecEnv([make] * 2)):
            assert evaluate(model, env, 3).returns.tolist() == [-8] * 3
    assert watched_return(model, taxi()) == -8


def test_maskable_ppo_learns_and_plays_in_a_model_with_unavailable_actions():
    mdp = MDP([[[0, 1], [1, 0]]] * 2, [[1, -np.inf], [-np.inf, 1]], discount=0.9)
    envs = SB3VecEnv(gym.make_vec("beliefgym/POMDP-v0", 2, model=mdp))
    model = MaskablePPO("MlpPolicy", envs, **ON_POLICY).learn(32)
    assert evaluate(model, mdp, 3, horizon=6).returns.tolist() == [6] * 3


@pytest.mark.parametrize("make", [cart, lambda: make_env("Tiger")])
def test_a_masked_model_is_not_scored_without_its_masks(make):
    env = ActionMasker(make(), lambda env: np.arange(env.action_space.n) == 0)
    with pytest.raises(ValueError, match="ActionMasker"):
        evaluate(MaskablePPO("MlpPolicy", env), make, 1)


def test_a_model_sees_observations_scaled_as_in_its_training():
    envs = VecNormalize(DummyVecEnv([pendulum]))
    model = PPO("MlpPolicy", envs, seed=0, learning_rate=0.01, **ON_POLICY).learn(32)
    expected = evaluate(model, envs, 3).returns
    assert not np.allclose(sb3_returns(model, pendulum), expected, 1e-4)
    np.testing.assert_allclose(evaluate(model, pendulum, 3).returns, expected, 1e-5)


@pytest.mark.parametrize(
    ("algorithm", "make", "options"),
    [
        (PPO, cart, ON_POLICY | {"n_epochs": 1}),
        (RecurrentPPO, cart, ON_POLICY | {"n_epochs": 1}),
        (MaskablePPO, masked_taxi, ON_POLICY | {"n_epochs": 1}),
        (DQN, cart, OFF_POLICY | {"exploration_fraction": 0.8}),
        (SAC, pendulum, OFF_POLICY | {"train_freq": 8}),
        (ARS, pendulum, {"n_delta": 2}),
    ],
)
def test_checkpoints_leave_training_as_in_one_call_of_learn(algorithm, make, options):
    def new():
        policy = "MlpLstmPolicy" if algorithm is RecurrentPPO else "MlpPolicy"
        rate = {"learning_rate": lambda remaining: 0.01 * remaining}
        return algorithm(policy, make(), seed=0, policy_kwargs=dict(SMALL), **rate, **options)

    def at_mark(steps):
        evaluate(staged, make, 1, horizon=3)
        np.random.rand(), torch.rand(1)  # noqa: NPY002
        seen.append(steps)

    expected = new().learn(96).policy.parameters_to_vector()
    staged, seen = new(), []
    learn_in_stages(staged, [24, 48, 72, 96], at_mark)
    assert seen == [24, 48, 72, 96]
    np.testing.assert_array_equal(staged.policy.parameters_to_vector(), expected)


def test_any_other_learner_is_given_the_steps_between_checkpoints():
    class Learner:
        def learn(self, steps):
            calls.append(steps)

    calls, seen = [], []
    learn_in_stages(Learner(), [10, 30], seen.append)
    assert (calls, seen) == ([10, 20], [10, 30])

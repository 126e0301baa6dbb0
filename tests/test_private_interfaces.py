"""Every private or undocumented part of another library that the package relies on.

A failure here after an upgrade means that the library has changed. Each test names the code to fix.
"""

import itertools
from contextlib import closing
from typing import NamedTuple

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import NormalizeObservation, NormalizeReward, TimeLimit, vector
from numba.core import event
from numba.core.codegen import CPUCodeLibrary
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from beliefgym.agents.baselines.network import FusedLSTMPolicy
from beliefgym.envs.inspection import call_worker
from beliefgym.models.numerics.kernel_cache import enable_caching
from beliefgym.models.numerics.kernels import inner_kernel


def cart():
    return gym.make("CartPole-v1").unwrapped


# Numba


def increment(number):
    return number + 1


def test_a_dispatcher_uses_the_cache_that_we_give_it():
    """models/numerics/kernel_cache.py replaces `_cache` by a subclass of `FunctionCache`."""
    first, second = numba.njit(increment), numba.njit(increment)
    for dispatcher in (first, second):
        enable_caching(dispatcher)
        assert dispatcher(1) == 2
    assert sum(second.stats.cache_hits.values()) == 1


def test_reference_counting_can_be_switched_off():
    """models/numerics/kernels.py passes `_nrt=False`. Its sign is that nothing can be allocated."""
    with pytest.raises(Exception, match="NRT required but not enabled"):
        numba.njit(_nrt=False)(lambda: np.empty(1))()


def test_numba_calls_the_methods_that_our_libraries_override():
    """models/numerics/kernel_compiler.py. Were they renamed, kernels would only compile slowly."""

    @inner_kernel
    def total(numbers):
        summed = 0
        for number in numbers:
            summed += number
        return summed

    assert inner_kernel(lambda numbers: total(numbers))(np.arange(5)) == 10
    assert not total.overloads
    (compiled,) = numba.typeof(total).dispatcher.overloads.values()
    code = compiled.library.get_llvm_str()
    assert "define available_externally" in code  # It has no machine code.
    assert "vector.body" not in code  # It was not optimised.
    assert "alloca" not in code  # But its variables are in registers.
    assert "_optimize_functions" in vars(CPUCodeLibrary)


def test_compiling_is_announced_with_its_dispatcher():
    """models/numerics/kernels.py and a study's jobs.py and scoring.py listen to these events."""
    dispatcher = numba.njit(increment)
    with (
        event.install_recorder("numba:compile") as compiles,
        event.install_recorder("numba:compiler_lock") as locks,
    ):
        dispatcher(1)
    assert compiles.buffer[0][1].data["dispatcher"] is dispatcher
    assert locks.buffer


def test_types_know_their_class_and_can_be_unified():
    """models/dynamics.py finds methods by the first; POMCP types a user's states by the second."""

    class Pair(NamedTuple):
        whole: int
        real: float

    assert numba.typeof(Pair(1, 2.0)).instance_class is Pair
    assert numba.njit(increment).typingctx.unify_types(numba.int64, numba.float64) == numba.float64


# Gymnasium


def test_a_time_limit_is_read_and_moved_through_its_private_attribute():
    """envs/inspection.py reads it, and agents/evaluation/env_batches.py moves it up to the
    horizon.
    """
    env = TimeLimit(cart(), 1)
    assert vars(env)["_max_episode_steps"] == 1
    env._max_episode_steps = 2
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(2)] == [False, True]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_one_async_worker_answers_a_call_and_names_its_wrappers():
    """`call_worker` in envs/inspection.py speaks the workers' protocol; envs/batches.py asks."""
    with closing(AsyncVectorEnv([cart, lambda: TimeLimit(cart(), 5)])) as envs:
        names = [call_worker(envs, i, "__str__") for i in range(2)]
        assert names == ["<CartPoleEnv<CartPole-v1>>", "<TimeLimit<CartPoleEnv<CartPole-v1>>>"]
        with pytest.raises(AttributeError):
            call_worker(envs, 0, "nothing")


@pytest.mark.parametrize("batched", [False, True])
def test_normalizers_keep_their_statistics_where_we_look(batched):
    """agents/evaluation/normalizers.py replaces these, and envs/batches.py keeps them through a
    reset.
    """
    if batched:
        env = vector.NormalizeReward(vector.NormalizeObservation(SyncVectorEnv([cart])))
    else:
        env = NormalizeReward(NormalizeObservation(cart()))
    assert {"return_rms", "accumulated_reward" if batched else "discounted_reward"} <= {*vars(env)}
    assert vars(vars(env.env)["obs_rms"]).keys() == {"mean", "var", "count"}
    env.update_running_mean, env.return_rms.var, env.epsilon = False, 3.0, 1.0
    env.reset(seed=0)
    assert env.step(env.action_space.sample())[1] == 0.5


# Stable-Baselines3 and sb3-contrib


def test_the_fused_lstm_is_sb3s():
    """agents/baselines/network.py overrides `_process_sequence`."""
    lstm, features, memory = torch.nn.LSTM(3, 4), torch.rand(4, 3), torch.rand(2, 1, 2, 4).unbind()
    for starts in itertools.product([0.0, 1.0], repeat=4):
        given = (features, memory, torch.tensor(starts), lstm)
        expected = RecurrentActorCriticPolicy._process_sequence(*given)
        torch.testing.assert_close(FusedLSTMPolicy._process_sequence(*given), expected)


def test_training_calls_the_method_that_the_fused_lstm_overrides(monkeypatch):
    lengths, fused = set(), FusedLSTMPolicy._process_sequence

    def counted(features, *rest):
        lengths.add(len(features))
        return fused(features, *rest)

    monkeypatch.setattr(FusedLSTMPolicy, "_process_sequence", staticmethod(counted))
    RecurrentPPO(FusedLSTMPolicy, cart(), n_steps=4, batch_size=4, n_epochs=1, seed=0).learn(4)
    assert lengths == {1, 4}


def test_a_rollout_and_the_learning_rate_can_be_changed_between_calls():
    """agents/baselines/trainer.py fits each rollout to the budget, and sets the schedules."""
    model = RecurrentPPO("MlpLstmPolicy", cart(), n_steps=8, batch_size=8, n_epochs=1)
    buffer = model.rollout_buffer
    assert buffer.hidden_state_shape[0] == 8
    model.n_steps = buffer.buffer_size = 3
    buffer.hidden_state_shape = (3, *buffer.hidden_state_shape[1:])
    model.lr_schedule = lambda _: 0.125
    assert model.learn(3, reset_num_timesteps=False).num_timesteps == len(buffer.rewards) == 3
    assert model.policy.optimizer.param_groups[0]["lr"] == 0.125


def test_dqn_follows_a_replaced_schedule_and_its_buffer_marks_timeouts():
    """agents/baselines/trainer.py sets epsilon, and ends the last stored episode."""
    model = DQN("MlpPolicy", TimeLimit(cart(), 3), buffer_size=10)
    model.exploration_schedule = lambda _: 0.125
    buffer = model.learn(4).replay_buffer
    assert (model.exploration_rate, buffer.pos) == (0.125, 4)
    assert buffer.dones[:4, 0].tolist() == buffer.timeouts[:4, 0].tolist() == [0, 0, 1, 0]


def test_sb3s_batches_hold_their_parts_where_we_look():
    """envs/inspection.py walks through `venv` and `envs`; agents/evaluation/normalizers.py sets
    the flags.
    """
    envs = VecNormalize(DummyVecEnv([cart]))
    assert isinstance(vars(vars(envs)["venv"])["envs"], list)
    assert {"training", "norm_obs", "norm_reward"} <= vars(envs).keys()
    assert vars(envs.ret_rms).keys() == {"mean", "var", "count"}


def test_a_zip_names_its_policy(tmp_path):
    """agents/comparison/training.py builds the policy without knowing the algorithm."""
    model = PPO("MlpPolicy", cart())
    model.save(tmp_path / "model.zip")
    data, weights, _ = load_from_zip_file(tmp_path / "model.zip")
    assert data["policy_class"] is type(model.policy)
    wanted = {"policy_kwargs", "observation_space", "action_space", "use_sde", "num_timesteps"}
    assert wanted <= data.keys()
    np.testing.assert_equal(list(weights["policy"]), list(model.policy.state_dict()))

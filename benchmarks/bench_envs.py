"""Stepping the worlds: one env, the vector env, the SB3 adapter and the belief wrapper."""

from itertools import cycle

import gymnasium as gym
import numpy as np
from harness import Row, best_time

from beliefgym.envs import BeliefObservation
from beliefgym.models import POMDP

WORLDS = ("SlipperyGridFog", "TemperatureTracker", "Tiger", "Thermostat", "RockSample")


def random_pomdp(states, actions=5, observations=30, successors=8):
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)

    def rows(width, entries):
        places = np.repeat(np.arange(states), entries), rng.integers(width, size=states * entries)
        chances = rng.dirichlet(np.ones(entries), states).ravel()
        return csr_array((chances, places), shape=(states, width))

    moves = [rows(states, successors) for _ in range(actions)]
    return POMDP(moves, rows(observations, 6), rng.normal(size=(states, actions)))


def random_actions(space, *shape):
    rng = np.random.default_rng(0)
    if isinstance(space, gym.spaces.Discrete):
        return rng.integers(space.n, size=shape)
    return rng.uniform(space.low, space.high, (*shape, *space.shape)).astype(space.dtype)


def single_step_time(env, steps=5000):
    """Random actions, in NumPy's types the way a policy gives them, with resets included."""
    actions = list(random_actions(env.action_space, steps))
    env.reset(seed=0)

    def play():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return best_time(play) / steps


def batch_step_time(envs, count, action_space):
    actions = cycle(random_actions(action_space, 64, count))
    envs.reset()
    return best_time(lambda: envs.step(next(actions))) / count


def vector_step_time(envs):
    return batch_step_time(envs, envs.num_envs, envs.single_action_space)


def single():
    peer = {"peer": "FrozenLake-v1", "theirs": single_step_time(gym.make("FrozenLake-v1"))}
    envs = {name: gym.make(f"beliefgym/{name}-v0") for name in WORLDS}
    envs["a 20,000-state model"] = gym.make("beliefgym/POMDP-v0", model=random_pomdp(20_000))
    for name, env in envs.items():
        yield Row(f"`gym.make`, {name}", single_step_time(env), "step", **peer, target=5)
    wrapped = BeliefObservation(gym.make("beliefgym/SlipperyGridFog-v0"))
    yield Row("`BeliefObservation`, one env", single_step_time(wrapped), "step", **peer)


def vector():
    for count, names in ((4096, WORLDS), (16, WORLDS[:1]), (65_536, WORLDS[:1])):
        theirs = vector_step_time(gym.make_vec("CartPole-v1", num_envs=count))
        for name in names:
            ours = vector_step_time(gym.make_vec(f"beliefgym/{name}-v0", num_envs=count))
            job, target = f"`gym.make_vec`, {count:,} envs, {name}", 3 if count == 4096 else None
            yield Row(job, ours, "step", "NumPy CartPole", theirs, target)
    wrapped = BeliefObservation(gym.make_vec("beliefgym/SlipperyGridFog-v0", num_envs=4096))
    yield Row("`BeliefObservation`, 4,096 envs", vector_step_time(wrapped), "step")


def envpool_peer():
    import envpool

    pool = envpool.make("FrozenLake-v1", env_type="gymnasium", num_envs=4096, num_threads=1)
    ours = vector_step_time(gym.make_vec("beliefgym/SlipperyGrid-v0", num_envs=4096))
    theirs = batch_step_time(pool, 4096, gym.spaces.Discrete(4))
    job = "`gym.make_vec`, 4,096 envs, SlipperyGrid"
    yield Row(job, ours, "step", "EnvPool FrozenLake", theirs, 3)


def real_valued():
    """The worlds with real readings or actions, beside Gymnasium's simplest of that kind."""
    import envpool

    pendulum = single_step_time(gym.make("Pendulum-v1"), 1000)
    pool = envpool.make("Pendulum-v1", env_type="gymnasium", num_envs=4096, num_threads=1)
    pendulums = batch_step_time(pool, 4096, pool.action_space)
    cart_pole = single_step_time(gym.make("CartPole-v1"), 1000)
    cart_poles = vector_step_time(gym.make_vec("CartPole-v1", num_envs=4096))
    for name in ("LightDark", "ContinuousThermostat", "Localization"):
        single, batch = ("Pendulum-v1", pendulum), ("EnvPool Pendulum", pendulums)
        if name == "LightDark":
            single, batch = ("CartPole-v1", cart_pole), ("NumPy CartPole", cart_poles)
        ours = single_step_time(gym.make(f"beliefgym/{name}-v0"), 1000)
        yield Row(f"`gym.make`, {name}", ours, "step", *single)
        ours = vector_step_time(gym.make_vec(f"beliefgym/{name}-v0", num_envs=4096))
        yield Row(f"`gym.make_vec`, 4,096 envs, {name}", ours, "step", *batch)


def adapter():
    from stable_baselines3.common.vec_env import DummyVecEnv

    from beliefgym.envs import SB3VecEnv

    for count in (16, 1024):
        native = SB3VecEnv(gym.make_vec("beliefgym/SlipperyGridFog-v0", num_envs=count))
        peer = DummyVecEnv([lambda: gym.make("FrozenLake-v1")] * count)
        ours, theirs = (batch_step_time(envs, count, envs.action_space) for envs in (native, peer))
        yield Row(f"`SB3VecEnv`, {count:,} envs", ours, "step", "DummyVecEnv, FrozenLake", theirs)


BENCHMARKS = [single, vector, envpool_peer, real_valued, adapter]

"""What an agent earns with its default options on control tasks: docs/continuous-learning.md.

    python benchmarks/continuous_scores.py [--agent NAME] [--times N] [--seeds N] [TASK ...]

A score is the mean undiscounted return. The POPGym tasks need that package.
"""

import argparse
import statistics
import time

import gymnasium as gym
import numpy as np

from beliefgym import evaluate, make_agent
from beliefgym.envs import make_env


class Degraded(gym.ObservationWrapper):
    """Shows only some channels, with Gaussian noise, and loses each reading with some chance."""

    def __init__(self, env, channels, deviation=0.0, gap_chance=0.0):
        super().__init__(env)
        self.channels = channels
        self.deviation = deviation
        self.gap_chance = gap_chance
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(channels),), np.float64)

    def observation(self, observation):
        readings = self.np_random.normal(observation[self.channels], self.deviation)
        return np.where(self.np_random.random(len(readings)) < self.gap_chance, np.nan, readings)


class Reach(gym.Env):
    """Push a mass from one corner of a box to a goal, seeing its position but not its velocity.

    A sparse reward is 1 within 0.2 of the goal. A dense one is minus the distance. Pushing costs.
    """

    def __init__(self, dimensions, is_sparse, deviation):
        self.is_sparse = is_sparse
        self.deviation = deviation
        self.action_space = gym.spaces.Box(-1, 1, (dimensions,))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (dimensions,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-0.8, -0.6, self.action_space.shape)
        self.velocity = np.zeros(self.action_space.shape)
        return self.np_random.normal(self.position, self.deviation), {}

    def step(self, action):
        velocity = 0.9 * self.velocity + 0.01 * action
        position = self.position + velocity
        self.velocity = np.where(np.abs(position) > 1, 0, velocity)
        self.position = position.clip(-1, 1)
        distance = np.linalg.norm(self.position - 0.5)
        reward = (float(distance < 0.2) if self.is_sparse else -distance) - 0.01 * action @ action
        return self.np_random.normal(self.position, self.deviation), reward, False, False, {}


def registered(name):
    return lambda: gym.make(name, disable_env_checker=True)


def popgym(name):
    return registered(f"popgym:popgym-{name}-v0")


def degraded(name, *arguments):
    return lambda: Degraded(registered(name)(), *arguments)


def reach(*arguments):
    return lambda: gym.wrappers.TimeLimit(Reach(*arguments), 100)


LEVELS = ("Easy", "Medium", "Hard")
# How to make the env, the steps to learn from, and the episodes to score on.
TASKS = {
    "CartPole-v1": (registered("CartPole-v1"), 5000, 20),
    "Pendulum-v1": (registered("Pendulum-v1"), 3000, 50),
    "MountainCar-v0": (registered("MountainCar-v0"), 20_000, 50),
    "ContinuousThermostat": (lambda: make_env("ContinuousThermostat"), 5000, 200),
    **{
        f"PositionOnlyCartPole{level}": (popgym(f"PositionOnlyCartPole{level}"), 5000, 20)
        for level in LEVELS
    },
    **{
        f"NoisyPositionOnlyCartPole{level}": (
            popgym(f"NoisyPositionOnlyCartPole{level}"),
            30_000 if level == "Easy" else 100_000,
            200 if level == "Easy" else 1000,
        )
        for level in LEVELS
    },
    "PositionOnlyPendulumEasy": (popgym("PositionOnlyPendulumEasy"), 5000, 50),
    "VelocityOnlyCartpoleEasy": (popgym("VelocityOnlyCartpoleEasy"), 5000, 20),
    "MountainCarContinuous-v0": (registered("MountainCarContinuous-v0"), 10_000, 20),
    "Acrobot-v1": (registered("Acrobot-v1"), 10_000, 20),
    "CartPole-gaps": (degraded("CartPole-v1", [0, 1, 2, 3], 0, 0.2), 5000, 20),
    "NoisyPositionOnlyPendulumEasy": (popgym("NoisyPositionOnlyPendulumEasy"), 10_000, 50),
    "Pendulum-noisy": (degraded("Pendulum-v1", [0, 1], 0.2), 10_000, 50),
    "Pendulum-gaps": (degraded("Pendulum-v1", [0, 1], 0.05, 0.2), 10_000, 50),
    "MountainCar-noisy": (degraded("MountainCar-v0", [0], 0.02), 10_000, 50),
    "Reach-2-sparse-noisy": (reach(2, True, 0.05), 10_000, 20),
    "Reach-5": (reach(5, False, 0), 10_000, 20),
}


def row(name, agent_name, times, seeds):
    make, steps, episodes = TASKS[name]

    def score(agent):
        return evaluate(agent, make(), episodes, seed=2024).returns.mean()

    scores = []
    seconds = []
    for seed in seeds:
        started = time.process_time()
        agent = make_agent(agent_name, make(), seed=seed).learn(round(times * steps))
        seconds.append(time.process_time() - started)
        scores.append(score(agent))
    return (
        f"| {name} | {agent.steps:,} | {statistics.median(scores):.4g} | {min(scores):.4g} | "
        f"{score(make_agent('random', make())):.3g} | {statistics.median(seconds):.0f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", help=f"by default all of: {' '.join(TASKS)}")
    parser.add_argument("--agent", default="bayes-net", help="such as sac or recurrent-ppo")
    parser.add_argument("--times", type=float, default=1, help="multiplies each task's steps")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"unknown tasks: {', '.join(sorted(unknown))}")
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print("| task | steps | median | worst | random | CPU seconds |")
    print("| --- " * 6 + "|")
    for name in arguments.tasks or TASKS:
        print(row(name, arguments.agent, arguments.times, seeds), flush=True)

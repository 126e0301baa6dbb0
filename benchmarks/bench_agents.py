"""Each planner's `predict`, and `evaluate` beside SB3's `evaluate_policy`."""

import gymnasium as gym
import numpy as np
from harness import Row, best_time

from beliefgym import evaluate, make_agent

AGENTS = [
    ("random", {}),
    ("memoryless", {}),
    ("mdp", {}),
    ("qmdp", {}),
    ("qmdp", {"particles": 1000}),
    ("lookahead", {"depth": 3}),
    ("point-based", {}),
]


def predict():
    for name, options in AGENTS:
        agent = make_agent(name, "SlipperyGridFog", **options)
        label = name + "".join(f":{option}={value}" for option, value in options.items())
        seconds = []
        for observation in (np.int64(3), np.arange(1024) % 16):
            _, state = agent.predict(observation)
            seconds.append(best_time(lambda a=agent, o=observation, s=state: a.predict(o, s)))
        note = f"{seconds[1] / 1024 * 1e6:.3g} µs each in a batch of 1,024"
        yield Row(f"`predict`, {label}, the fog", seconds[0], note=note)


class ConstantPolicy:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.zeros(len(observation), int), None


def evaluation():
    from stable_baselines3.common.evaluation import evaluate_policy

    for world in ("TemperatureTracker", "SlipperyGridFog"):
        env = gym.make(f"beliefgym/{world}-v0")
        agent = make_agent("qmdp", env)
        steps = evaluate(agent, env, 10_000).lengths.sum()
        ours = best_time(lambda agent=agent, env=env: evaluate(agent, env, 10_000)) / steps

        def peer(env=env):
            env.reset(seed=0)
            options = {"return_episode_rewards": True, "warn": False}
            return sum(evaluate_policy(ConstantPolicy(), env, 200, **options)[1])

        job = f"`evaluate`, qmdp, 10,000 episodes, {world}"
        yield Row(job, ours, "step", "evaluate_policy, constant", best_time(peer) / peer(), 50)


BENCHMARKS = [predict, evaluation]

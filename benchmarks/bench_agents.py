"""Each planner's `predict`, `evaluate` beside SB3's `evaluate_policy`, and what builds on them."""

from functools import partial

import gymnasium as gym
import numpy as np
from harness import Row, best_time

from beliefgym import evaluate, explain, make_agent
from beliefgym.agents.comparison.control_variates import ScoreAdjuster
from beliefgym.envs import make_env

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


def live_episode():
    for world in ("SlipperyGridFog", "Thermostat"):
        env = make_env(world)
        agent, (observation, _) = make_agent("qmdp", env), env.reset(seed=0)
        seconds = best_time(partial(agent.start_episode().act, observation))
        bare = best_time(partial(agent.predict, observation, agent.predict(observation)[1]))
        note = f"{seconds / bare:.1f} times as long as `predict`"
        yield Row(f"`start_episode().act`, qmdp, {world}", seconds, note=note)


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


def adjusted_evaluation(agent, env, episodes):
    """A run's score with control variates, as a study computes it."""
    model, horizon = env.unwrapped.model, env.spec.max_episode_steps
    adjuster = ScoreAdjuster(env, model.discount, horizon, episodes, is_final=True)
    return adjuster.adjust(evaluate(agent, env, episodes, log=adjuster.log()))


def pricing_decisions():
    """The model is solved once, before the timing."""
    for world in ("SlipperyGrid", "SlipperyGridFog"):
        env = make_env(world)
        agent = make_agent("qmdp", env)
        steps = evaluate(agent, env, 2000).lengths.sum()
        plain = best_time(partial(evaluate, agent, env, 2000))
        for name, job in (("control variates", adjusted_evaluation), ("`explain`", explain)):
            seconds = best_time(partial(job, agent, env, 2000), repeats=2)
            note = f"{seconds / plain:.1f} times as long as `evaluate`"
            yield Row(f"{name}, qmdp, 2,000 episodes, {world}", seconds / steps, "step", note=note)


BENCHMARKS = [predict, live_episode, evaluation, pricing_decisions]

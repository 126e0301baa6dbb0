"""Train plain Stable-Baselines3 PPO on a beliefgym world, score it, and watch it play.

Run `python examples/train_sb3.py`. With `--quick` it trains briefly and opens no window.
"""

import sys

import gymnasium as gym
from stable_baselines3 import PPO

import beliefgym

WORLD = "beliefgym/SlipperyGridFog-v0"
quick = "--quick" in sys.argv

env = gym.make(WORLD)
ppo = PPO("MlpPolicy", env, n_steps=256 if quick else 2048, seed=0, device="cpu")
ppo.learn(256 if quick else 50_000)

# PPO acts on the latest reading alone. QMDP is given the model, and keeps a belief.
for name, agent in {"PPO": ppo, "QMDP": beliefgym.make_agent("qmdp", env)}.items():
    result = beliefgym.evaluate(agent, env, episodes=1000, seed=0)
    print(f"{name}: mean discounted return {result.discounted_returns.mean():.3f}")

shown = gym.make(WORLD, render_mode="ansi" if quick else "human")
observation, _ = shown.reset(seed=0)
over = False
while not over:
    action, _ = ppo.predict(observation, deterministic=True)
    observation, _, terminated, truncated, _ = shown.step(action)
    over = terminated or truncated
if quick:
    print(shown.render())
shown.close()

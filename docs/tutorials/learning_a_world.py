# %% [markdown]
# # Learning a world, with ICA, against Stable-Baselines3
#
# So far the agent was given its model. Now it gets only observations and rewards, and its sensors
# are scrambled too. We unmix the sensors, learn a model, plan in it, and compare the result with
# deep reinforcement learning. The last part needs beliefgym's `sb3` extra.
#
# ## The world
#
# A hidden temperature between 10 and 20 degrees drifts from day to day. The agent earns 1 for each
# day on which it names the temperature. A thermometer is right 80% of the time, but the agent never
# sees it. It sees four channels, each a different mix of the thermometer and three kinds of
# interference. We record them for 2,000 steps of random actions.

# %%
import gymnasium as gym
import pandas as pd

import beliefgym

env = gym.make("beliefgym/TemperatureTrackerMixed-v0")

env.reset(seed=0)
env.action_space.seed(0)
rows = []
for _ in range(2000):
    observation, reward, terminated, truncated, info = env.step(env.action_space.sample())
    rows.append(observation)
    if terminated or truncated:
        env.reset()

channels = pd.DataFrame(rows).add_prefix("channel ")
style = {"subplots": True, "legend": False, "xlabel": "step", "figsize": (7, 4.5)}
axes = channels[:100].plot(title=list(channels), **style)
axes[0].figure.tight_layout()

# %% [markdown]
# ## Unmix the sensors
#
# The channels are $x = A s$, for an unknown matrix $A$ and independent sources $s$. A sum of
# independent signals looks more Gaussian than its parts do. **Independent component analysis**
# (ICA) uses this to undo the mix from the recordings alone, provided that at most one source is
# Gaussian. It cannot tell the sources' order, sign or scale.

# %%
from beliefgym.models import ICA

ica = ICA().fit(channels)
components = pd.DataFrame(ica.transform(channels)).add_prefix("component ")
axes = components[:100].plot(title=list(components), **style)
axes[0].figure.tight_layout()

# %% [markdown]
# One component is a regular hum, one a sawtooth, and one is random spikes. The remaining one keeps
# returning to one level, and is the thermometer. ICA does not know which of them matters.
#
# ## Learn a model, and plan in it
#
# The agent `bayes-net` finds that out from its rewards. With `ica=True`, it spends its first 2,000
# steps on fitting ICA, as we just did. Then it learns a Bayes net with a hidden state,
# [filters](filtering.py) that state, and [plans](planning.py) on its beliefs.
# `states="hidden"` saves time: without it, the agent also tries other kinds of model.

# %%
STEPS = 6000
learner = beliefgym.make_agent("bayes-net", env, ica=True, states="hidden", seed=0).learn(STEPS)
learner.model

# %% [markdown]
# Nobody told the agent what the hidden state is, or how many values it has. It has found about one
# for each temperature, and has kept only the component that helps to predict its rewards.
#
# ## Compare with deep reinforcement learning
#
# PPO, from Stable-Baselines3, learns no model. It adjusts a neural network that maps observations
# to actions. We give it the same number of steps, and score every agent on the same 500 episodes.
# For reference, we also score random actions, and a planner that has the true model and the unmixed
# thermometer.

# %%
ppo = beliefgym.make_agent("ppo", env, seed=0).learn(STEPS)
mixed, clean = "TemperatureTrackerMixed", "TemperatureTracker"  # By name, episodes run in batches.
players = {
    "random": (beliefgym.make_agent("random", env), mixed),
    "PPO": (ppo, mixed),
    "bayes-net with ICA": (learner, mixed),
    "true model, clean sensor": (beliefgym.make_agent("qmdp", clean), clean),
}
returns = pd.DataFrame(
    {
        name: beliefgym.evaluate(agent, world, episodes=500).discounted_returns
        for name, (agent, world) in players.items()
    }
)
returns.agg(["mean", "sem"]).rename({"sem": "standard error"}).round(2).T

# %% [markdown]
# The learned model comes close to the true one, while PPO is still below the 13 that always naming
# 15 degrees would earn. Read this with care, for two reasons.
#
# - It is one training run of each. The standard errors cover the luck of the episodes, and not the
#   luck of training. `beliefgym.compare` trains with several seeds, and its intervals cover both.
# - PPO usually gets far more steps than these. With them it improves, but it sees only the latest
#   observation, so it cannot notice a wrong reading as a filter does. The manual has
#   [its scores after 200,000 steps](../ica.md#agents).
#
# ## Try it
#
# - Leave out `ica=True`. How much does the learner lose?
# - Replace `"ppo"` by `"ppo-stack"`, which also sees some earlier observations, and raise `STEPS`.
# - Run `beliefgym.compare("TemperatureTrackerMixed", ["bayes-net:ica=true", "ppo"], steps=20_000)`.
#
# The manual has more on [the learner](../learning.md), [ICA](../ica.md),
# [the baselines](../baselines.md) and [comparing agents](../comparing.md).

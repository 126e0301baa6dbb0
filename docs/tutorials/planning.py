# %% [markdown]
# # Planning: what should the agent do?
#
# A planner is given a model, and finds a **policy**: a rule for choosing actions. The best policy
# has the highest expected **discounted return**, $\sum_t \gamma^t r_t$, where $r_t$ is the reward
# at step $t$ and the discount $\gamma$ is a little under 1. We first plan with a state that the
# agent can see, and then with one that is hidden.
#
# ## When the state is visible
#
# A walker starts at S on this grid, where `#` is a wall. The exit `+` pays 1, the exit `-` pays -1,
# and any other step costs 0.02. One time in five, the walker slips to one side.
#
# ```
# . . . +
# . # . -
# S . . .
# ```
#
# This is a Markov decision process (MDP). The **value** $V(s)$ of a state is the best expected
# return from there, and it satisfies Bellman's equation:
#
# $$V(s) = \max_a \sum_{s'} P(s' \mid s, a) \, [r(s, a, s') + \gamma V(s')]$$
#
# **Value iteration** applies the right-hand side again and again, until the values stop changing.

# %%
import gymnasium as gym
import pandas as pd

import beliefgym
from beliefgym.models import solve_mdp

grid = gym.make("beliefgym/SlipperyGrid-v0")
plan = solve_mdp(grid.unwrapped.model, method="value")
plan

# %% [markdown]
# Cells are named `(x,y)`, from `(1,1)` at the bottom left. Nothing follows an exit, so its value is
# 0 and its action means nothing. At `(3,1)` the policy goes west, the long way round, because going
# north would risk a slip into the `-` exit.
#
# A value is a prediction, so we can check it. The agent `mdp` follows this policy, and its mean
# discounted return should be near the value of `(1,1)`.

# %%
walker = beliefgym.evaluate(beliefgym.make_agent("mdp", grid), grid, episodes=2000)
walker

# %% [markdown]
# ## When the state is hidden
#
# A tiger waits behind one of two doors. Opening the other door pays 10 and opening the tiger's
# costs 100; after either, the tiger is placed afresh. Listening costs 1, and gives the right side
# 85% of the time. This is a partially observable MDP (POMDP).

# %%
tiger = gym.make("beliefgym/Tiger-v0")
tiger.unwrapped.model

# %% [markdown]
# The agent cannot act on the state, so it acts on its **belief**, the probability of each state
# that [filtering](filtering.py) gives. There are infinitely many beliefs, so `solve_pomdp` does not
# solve the problem exactly. It proves two bounds on the optimum, and narrows the gap between them.

# %%
from beliefgym.models import solve_pomdp

solution = solve_pomdp(tiger.unwrapped.model, precision=0.001)
solution

# %% [markdown]
# In the picture, a node is an action and an arrow is an observation. The policy listens until it
# has heard two more roars on one side than on the other, and then opens the quieter door. Here is
# the same policy as a function of the belief. One roar gives a probability of 0.85, which is not
# enough, and two give 0.97.

# %%
names = tiger.unwrapped.model.action_names
advice = {p: names[solution.policy.actions_for([p, 1 - p])] for p in (0.03, 0.15, 0.5, 0.85, 0.97)}
pd.DataFrame({"P(tiger-left)": list(advice), "action": list(advice.values())})

# %% [markdown]
# ## Does it pay to plan with the whole belief?
#
# We score three agents on the same 2,000 episodes.
#
# - `point-based` follows the policy that we have just found.
# - `qmdp` averages the MDP's action values over its belief. It plans as if the state would be
#   visible from the next step on.
# - `mdp` acts as if the most likely state were certain.

# %%
agents = {
    "point-based": beliefgym.make_agent("point-based", tiger, policy=solution.policy),
    "qmdp": beliefgym.make_agent("qmdp", tiger),
    "mdp": beliefgym.make_agent("mdp", tiger),
}
returns = pd.DataFrame(
    {
        name: beliefgym.evaluate(agent, tiger, episodes=2000).discounted_returns
        for name, agent in agents.items()
    }
)
returns.agg(["mean", "sem"]).rename({"sem": "standard error"}).round(1)

# %% [markdown]
# `mdp` is always sure, so it never listens, and meets the tiger half of the time. `qmdp` listens
# because waiting is cheaper than a risky door, and here that happens to give the best policy. It
# fails in worlds where an agent must go out of its way for information. The two good scores differ
# from the solver's bounds by chance, and because an episode is cut off after 100 steps.
#
# ## Try it
#
# - Make the grid with `step_reward=-0.5`. Does the walker still go the long way round?
# - Make the tiger with `accuracy=0.7`. How many roars does the policy now wait for?
# - End a cell with `beliefgym.record_episode(agents["point-based"], tiger)` to watch an episode.
#
# Next, [Bayes nets](bayes_nets.py) describe worlds with many variables. The manual has more on
# [the solvers](../solving.md) and on [which agent to choose](../agents.md).

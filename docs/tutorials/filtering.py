# %% [markdown]
# # Filtering: where is the hidden state now?
#
# A machine is either sound or worn, and you cannot open it to look. You can only listen, and a
# rattle is weak evidence. A **filter** turns such evidence into a **belief**, which is a
# probability distribution over the hidden state. This tutorial computes beliefs in three ways:
# exactly, with particles, and with a Kalman filter.
#
# ## A model
#
# A model says how the state moves under each action, what the sensor shows in each state, and what
# each action pays. Together these make a partially observable Markov decision process (POMDP).

# %%
import numpy as np
import pandas as pd

from beliefgym.models import POMDP, CategoricalBelief, ExactFilter

machine = POMDP(
    transitions=[
        [[0.9, 0.1], [0, 1]],  # When it runs, a sound machine wears with probability 0.1.
        [[1, 0], [1, 0]],  # A repair always leaves it sound.
    ],
    observations=[[0.9, 0.1], [0.3, 0.7]],
    rewards=[[1, -2], [-1, -2]],
    start="sound",
    state_names=["sound", "worn"],
    action_names=["run", "repair"],
    observation_names=["quiet", "rattle"],
)
machine

# %% [markdown]
# ## One step of Bayes' rule
#
# We run the new machine for a day, and hear a rattle. The filter works in two steps.
#
# 1. **Predict.** Push the belief $b$ through the transitions:
#    $\bar b(s') = \sum_s P(s' \mid s, a) \, b(s)$. That gives 0.9 for sound and 0.1 for worn.
# 2. **Correct.** Multiply by the likelihood of the observation, and normalise:
#    $b'(s') \propto P(o \mid s') \, \bar b(s')$. That gives $0.9 \times 0.1 = 0.09$ against
#    $0.1 \times 0.7 = 0.07$, so the machine is worn with probability $0.07 / 0.16 = 0.4375$.
#
# `ExactFilter` does both. Its beliefs are plain NumPy arrays, which `CategoricalBelief` can draw.

# %%
exact = ExactFilter(machine)
belief = exact.update(exact.start(), "run", "rattle")
CategoricalBelief(belief, machine.state_names)

# %% [markdown]
# ## A whole episode, and hindsight
#
# `beliefs` gives the belief on each day from the evidence up to that day, which is all that you
# have when you must act. `smooth` also uses the later days. `None` is a day when nobody listened.

# %%
heard = ["quiet", "rattle", "quiet", "quiet", "quiet", None, "rattle", "rattle", "rattle"]
actions = ["run"] * len(heard)
worn = pd.DataFrame(
    {
        "filtered": exact.beliefs(actions, heard)[:, 1],
        "smoothed": exact.smooth(actions, heard)[:, 1],
    }
)
axes = worn.plot(marker="o", xlabel="day", ylabel="P(worn)", figsize=(7, 3))

# %% [markdown]
# The rattle on day 2 alarms the filter. In hindsight it was probably noise: a worn machine never
# mends itself, and three quiet days followed.
#
# ## Particles
#
# An exact belief needs a number for every state. Where there are too many states, a **particle
# filter** keeps a sample of them. It moves each particle by the model, weighs it by the likelihood
# of the observation, and resamples when the weights become uneven. Here it comes close to 0.4375.

# %%
from beliefgym.models import ParticleFilter

sampler = ParticleFilter(machine, particles=10_000, seed=0)
particles = sampler.update(sampler.start(), "run", "rattle")
particles

# %% [markdown]
# State 0 is sound and state 1 is worn. The effective sample size says how many equally weighted
# particles these are worth. The error shrinks as one over its square root.
#
# ## A continuous state
#
# A cart has a position and a velocity, and a noisy sensor reads the position alone. The motion is
# linear and the noise is Gaussian, so the belief stays Gaussian, and the **Kalman filter** computes
# it exactly. We simulate 60 steps and filter the readings.

# %%
from beliefgym.models import KalmanFilter, LinearGaussian

cart = LinearGaussian(
    transition=[[1, 0.2], [0, 0.9]],  # The velocity moves the cart, and friction slows it.
    sensor=[1, 0],
    transition_noise=[0.001, 0.05],  # These are variances, not standard deviations.
    sensor_noise=0.25,
)

rng = np.random.default_rng(0)
state, reading = cart.sample_start(1, rng)  # A model samples in batches; this is a batch of one.
positions, readings = [state[0, 0]], [reading[0, 0]]
for _ in range(60):
    state, reading, _, _ = cart.sample_step(state, 0, rng)  # Its only action, 0, does nothing.
    positions.append(state[0, 0])
    readings.append(reading[0, 0])

tracked = KalmanFilter(cart).beliefs([0] * 60, readings)
tracked[-1]

# %% [markdown]
# The filter has a belief about the velocity, `x[1]`, though no sensor reads it. And its estimate of
# the position is closer to the truth than the readings are.

# %%
mean, deviation = tracked.mean()[:, 0], np.sqrt(tracked.covariance()[:, 0, 0])
axes = pd.DataFrame({"filter's mean": mean, "true position": positions}).plot(figsize=(7, 3))
axes.fill_between(range(61), mean - 2 * deviation, mean + 2 * deviation, alpha=0.2)
axes.plot(readings, ".", color="grey")
axes.set(xlabel="step", title="The readings are dots, and the band is two standard deviations")

filter_error, sensor_error = np.nanmean(np.abs(np.array([mean, readings]) - positions), axis=1)
print(f"The mean error is {filter_error:.2f} for the filter and {sensor_error:.2f} for the sensor.")

# %% [markdown]
# ## Try it
#
# - Make both rows of the machine's `observations` equal. What is left of the belief?
# - Use 20 particles, with several seeds. How far does the estimate stray from 0.4375?
# - Lose some readings, with `readings[20:40] = [np.nan] * 20`. What happens to the band?
#
# Next, [planning](planning.py) uses beliefs to choose actions. The manual has more on
# [models and filters](../your-own-world.md) and on [continuous states](../continuous.md).

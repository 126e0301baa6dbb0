"""Settings and an agent for studies that finish at once."""

import numpy as np

QUICK = {"episodes": 40, "seeds": 2, "workers": 0}
WORLD = "NoisyRobot"


class Rightward:
    """Goes left until it has had `needs` steps of experience."""

    def __init__(self, env=None, seed=0, needs=0):
        self.needs, self.steps = needs, 0

    def learn(self, steps):
        self.steps += steps

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.full(len(observation), int(self.steps >= self.needs)), None

"""Worlds for `log_values.py`, each with a crew whose episodes make a log.

A seed draws each world's parameters, so every log comes from a slightly different world. They are
plain NumPy, and share no code with the models that are learned from them.
"""

import numpy as np
import pandas as pd


class World:
    """A batch of episodes. A subclass writes `start`, `read`, `step` and `rule`.

    Attributes:
        length: the steps in an episode that does not terminate.
        n_actions: their number, or 0 for one real action.
        sizes: how many values each reading has, if they are discrete.
        experiments: the share of the crew's actions that are random.
        lost: the share of the first reading's values that the log lacks.
    """

    length = 100
    discount = 0.99
    n_actions = 3
    sizes = ()
    experiments = 0.05
    lost = 0.0

    def __init__(self, rng):
        """Draw the parameters."""

    def record_stops(self, readings, rng):
        """Return which records stop early, given the (N, K) readings."""
        return np.zeros(len(readings), bool)

    def crew(self, rng):
        """Return the logging policy: a function of the (N, K) readings and the step's number."""
        history = []

        def policy(readings, time):
            history[:] = [*history[-2:], readings] if time else [readings]
            actions = self.rule(history, rng)
            if not self.n_actions:
                return actions
            is_experiment = rng.random(len(actions)) < self.experiments
            return np.where(is_experiment, rng.integers(self.n_actions, size=len(actions)), actions)

        return policy

    def play(self, policy, count, rng):
        """Yield each step's readings, actions, rewards and endings, and who was still playing."""
        states = self.start(count, rng)
        actions = np.full(count, -1)
        is_playing = np.ones(count, bool)
        for time in range(self.length):
            readings = self.read(states, actions, rng)
            actions = policy(readings, time)
            states, rewards, ended = self.step(states, actions, rng)
            yield readings, actions, rewards, ended & is_playing, is_playing
            is_playing = is_playing & ~np.asarray(ended)
            if not is_playing.any():
                return

    def value(self, policy, count, horizon, rng):
        """Return a policy's mean discounted return over `count` episodes."""
        steps = zip(range(horizon), self.play(policy, count, rng), strict=False)
        return sum(self.discount**t * np.mean(step[2] * step[4]) for t, step in steps)

    def log(self, n_rows, rng):
        """Return whole episodes of the crew, as many as fit in `n_rows`."""
        count = 4 * n_rows // min(self.length, 20)
        is_recorded = np.ones(count, bool)
        frames = []
        for readings, actions, rewards, ended, is_playing in self.play(self.crew(rng), count, rng):
            frame = pd.DataFrame(readings).add_prefix("observation_")
            if self.lost:
                frame["observation_0"] = frame["observation_0"].mask(rng.random(count) < self.lost)
            frame = frame.assign(episode=range(count), action=actions, reward=rewards)
            frames.append(frame.assign(terminated=ended)[is_playing & is_recorded])
            is_recorded &= ~self.record_stops(readings, rng)
        log = pd.concat(frames).sort_values("episode", kind="stable", ignore_index=True)
        return log[log.episode < log.episode[n_rows]]

    def labels(self):
        """Return `labels=` for `learn_from_log`, so that every value keeps its number."""
        labels = {f"observation_{k}": list(range(size)) for k, size in enumerate(self.sizes)}
        return labels | ({"action": list(range(self.n_actions))} if self.n_actions else {})


class Pumps(World):
    """Four hidden levels of wear behind two real readings. The actions: replace, run, service."""

    lost = 0.02

    def __init__(self, rng):
        self.means = np.array([(2, 60), (3, 62), (4.2, 67), (7, 75)]) + rng.normal(0, 0.1, (4, 2))
        self.wear = np.array([0.06, 0.12, 0.2, 0]) * rng.uniform(0.7, 1.3, 4)
        self.marks = rng.uniform(3.6, 5), 6

    def start(self, count, rng):
        return np.zeros(count, int)

    def read(self, states, actions, rng):
        return rng.normal(self.means[states], (0.8, 4)).round(2)

    def step(self, states, actions, rng):
        chance = rng.random(len(states))
        serviced = np.where(states == 3, 3, np.maximum(states - 1, 0) * (chance > 0.8))
        reached = np.choose(actions, [0, states + (chance < self.wear[states]), serviced])
        profits = np.choose(actions, [-700, np.array([100, 95, 80, -300])[states], -60])
        return reached, rng.normal(profits, 5).round(2), False

    def rule(self, history, rng):
        return np.array([1, 2, 0])[np.searchsorted(self.marks, history[-1][:, 0])]


class StrictPumps(Pumps):
    """The same, with a crew that never experiments."""

    experiments = 0.0
    lost = 0.0


class Cracks(World):
    """A crack grows by skewed jumps until a part fails. No family of models is right for it.

    Records stop early, and more often where the gauge is high. The actions: run, repair.
    """

    length = 60
    n_actions = 2

    def __init__(self, rng):
        self.growth = rng.uniform(0.25, 0.4)
        self.mark = rng.uniform(2, 6)

    def start(self, count, rng):
        return rng.uniform(0, 2, count)

    def read(self, states, actions, rng):
        return (states + rng.gamma(3, 0.4, len(states)))[:, None].round(2)

    def step(self, states, actions, rng):
        grown = states + rng.exponential(self.growth, len(states))
        fails = (actions == 0) & (rng.random(len(states)) < 0.3 / (1 + np.exp(2 * (5 - grown))))
        profits = np.where(actions, -15, 10 - 0.5 * states - 100 * fails)
        return np.where(actions, 0.2 * states, grown), rng.normal(profits, 1).round(2), fails

    def rule(self, history, rng):
        return 1 * (history[-1][:, 0] > self.mark)

    def record_stops(self, readings, rng):
        return rng.random(len(readings)) < 0.002 * readings[:, 0]


class Doors(World):
    """The tiger problem. The crew opens a door after two like sounds, which is nearly optimal."""

    length = 50
    discount = 0.95
    sizes = (3,)

    def __init__(self, rng):
        self.accuracy = rng.uniform(0.82, 0.9)

    def start(self, count, rng):
        return rng.integers(2, size=count)

    def read(self, states, actions, rng):
        heard = states ^ (rng.random(len(states)) > self.accuracy)
        return np.where(actions == 2, heard, 2)[:, None]

    def step(self, states, actions, rng):
        rewards = np.where(actions == 2, -1, np.where(actions == states, -100, 10))
        return np.where(actions == 2, states, self.start(len(states), rng)), rewards, False

    def rule(self, history, rng):
        last = history[-1][:, 0]
        agree = (last == history[-2][:, 0]) & (last < 2) if len(history) > 1 else False
        return np.where(agree, 1 - last, 2)


class RandomMDP(World):
    """25 observed states, with noisy rewards and endings. The crew is right in half of them."""

    length = 50
    discount = 0.95
    n_actions = 4
    sizes = (25,)
    experiments = 0.2
    expertise = 0.5
    effect = 1.0

    def __init__(self, rng):
        self.successors = rng.integers(25, size=(25, 4, 3))
        self.rewards = rng.normal(1, 1, (25, 1)) + self.effect * rng.normal(size=(25, 4))
        self.risks = 0.1 * (rng.random(25) < 0.2)
        if not self.effect:
            self.successors[:] = self.successors[:, :1]
        values = np.zeros(25)
        for _ in range(200):
            later = (1 - self.risks[:, None]) * values[self.successors].mean(axis=2)
            action_values = self.rewards + self.discount * later
            values = action_values.max(axis=1)
        is_right = rng.random(25) < self.expertise
        self.habits = np.where(is_right, action_values.argmax(axis=1), rng.integers(4, size=25))

    def start(self, count, rng):
        return rng.integers(5, size=count)

    def read(self, states, actions, rng):
        return states[:, None]

    def step(self, states, actions, rng):
        reached = self.successors[states, actions, rng.integers(3, size=len(states))]
        rewards = rng.normal(self.rewards[states, actions], 2).round(2)
        return reached, rewards, rng.random(len(states)) < self.risks[states]

    def rule(self, history, rng):
        return self.habits[history[-1][:, 0]]


class Placebo(RandomMDP):
    """The same, but the crew's actions are random and none has any effect. Every gain is false."""

    experiments = 1.0
    effect = 0.0


class Stock(World):
    """An observed stock and season, with demand that can be lost. The action is the order."""

    length = 52
    n_actions = 4
    sizes = (10, 2)
    experiments = 0.1

    def __init__(self, rng):
        self.demands = rng.uniform(0.5, 1), rng.uniform(2, 3)
        self.target = rng.integers(3, 7)

    def start(self, count, rng):
        return np.column_stack([rng.integers(5, size=count), rng.integers(2, size=count)])

    def read(self, states, actions, rng):
        return states

    def step(self, states, actions, rng):
        stock, season = states.T
        sold = np.minimum(rng.poisson(np.take(self.demands, season)), stock)
        rewards = 5 * sold - 2 * actions - 2 * (actions > 0) - 0.25 * stock
        season = season ^ (rng.random(len(states)) < 0.1)
        return np.column_stack([np.minimum(stock - sold + actions, 9), season]), rewards, False

    def rule(self, history, rng):
        return np.clip(self.target - history[-1][:, 0], 0, 3)


class Recall(World):
    """It pays to repeat the sign of two steps ago. The crew recalls it only some of the time."""

    length = 30
    discount = 0.95
    sizes = (3,)

    def __init__(self, rng):
        self.experiments = rng.uniform(0.1, 0.6)
        self.reliability = rng.uniform(0.7, 0.95)

    def start(self, count, rng):
        return np.column_stack([np.full((count, 2), -1), rng.integers(3, size=count)])

    def read(self, states, actions, rng):
        return states[:, -1:]

    def step(self, states, actions, rng):
        chances = np.where(actions == states[:, 0], self.reliability, 0.1)
        reached = np.column_stack([states[:, 1:], rng.integers(3, size=len(states))])
        return reached, 1.0 * (rng.random(len(states)) < chances), False

    def rule(self, history, rng):
        return history[0][:, 0]


class Heater(World):
    """A room with a noisy thermometer and a real heater, under a jittery proportional rule."""

    length = 40
    discount = 0.95
    n_actions = 0

    def __init__(self, rng):
        self.gain = rng.uniform(0.1, 0.7)
        self.jitter = rng.uniform(0.1, 0.5)

    def start(self, count, rng):
        return rng.normal(0, 2, count)

    def read(self, states, actions, rng):
        return rng.normal(states, 0.5)[:, None].round(3)

    def step(self, states, actions, rng):
        reached = rng.normal(0.9 * states + 0.6 * actions - 0.2, 0.4)
        return reached, (-(states**2) - 0.5 * actions**2).round(3), False

    def rule(self, history, rng):
        return rng.normal(-self.gain * history[-1][:, 0], self.jitter).round(3)


WORLDS = {
    world.__name__: world
    for world in (Pumps, StrictPumps, Cracks, Doors, RandomMDP, Placebo, Stock, Recall, Heater)
}

"""How often the 95% intervals of `compare` hold the true value, by simulation.

Each case is scored again and again on new episodes, as a study would score it. The agents are
stochastic finite-state controllers, so their true values can be computed exactly, with no code
that the intervals use. Run it with `python benchmarks/interval_coverage.py [REPLICATIONS]`.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np

import beliefgym
from beliefgym.agents.comparison.control_variates import ScoreAdjuster
from beliefgym.agents.comparison.rare_events import largest_event_size
from beliefgym.agents.comparison.samples import Sample
from beliefgym.agents.comparison.statistics import EventSizes, estimate
from beliefgym.envs import make_env
from beliefgym.models import MDP, solve_mdp, solve_pomdp

EPISODES = 300
RNG = np.random.default_rng(0)


@dataclass
class Controller:
    """Moves to the node `edges[node, observation]`, and takes its action, or by chance any one."""

    edges: np.ndarray
    actions: np.ndarray
    n_actions: int
    noise: float = 0.0

    def predict(self, observations, state=None, episode_start=None, deterministic=True):
        nodes = self.edges[0 if state is None else state, observations]
        at_random = RNG.integers(self.n_actions, size=len(nodes))
        return np.where(RNG.random(len(nodes)) < self.noise, at_random, self.actions[nodes]), nodes

    def value(self, model, horizon):
        """The exact discounted return, by backward induction over pairs of a node and a state."""
        model = model.as_pomdp() if isinstance(model, MDP) else model
        chances = (1 - self.noise) * np.eye(self.n_actions)[self.actions]
        chances += self.noise / self.n_actions
        edges = self.edges[:, : model.n_observations]
        values = np.zeros((len(edges), model.n_states))
        for _ in range(horizon):
            later, values = values[edges], np.zeros_like(values)
            for action, sensor in enumerate(model.observations):
                arrival = np.einsum("so,nos->sn", sensor.toarray(), later)
                ahead = model.discount * (model.transitions[action] @ arrival).T
                values += chances[:, [action]] * (model.rewards[:, action] + ahead)
        if model.first_observation is None:
            return values[self.edges[0, -1]] @ model.start
        first = model.first_observation.toarray()
        return np.einsum("s,so,os", model.start, first, values[edges[0]])


def table_agent(actions, n_actions, noise=0.0):
    """A controller that takes `actions[observation]`."""
    edges = np.tile(np.arange(len(actions)), (len(actions), 1))
    return Controller(edges, np.array(actions), n_actions, noise)


def solver_agent(model, iterations):
    """The solver's policy graph, with an added node 0 for the start."""
    graph = solve_pomdp(model, iterations=iterations).graph
    edges = np.zeros((len(graph.actions) + 1, model.n_symbols), int)
    for node, targets in enumerate([graph.first, *graph.edges]):
        edges[node, list(targets)] = np.array(list(targets.values()), int) + 1
    return Controller(edges, np.array([0, *graph.actions]), model.n_actions)


def alarm_world(chance):
    """Two steps. By `chance` an alarm rings, and to ignore it (action 0) then costs 1,000."""
    moves = np.zeros((2, 4, 4))
    moves[:, 0, 1:3] = 1 - chance, chance
    moves[:, 1:, 3] = 1
    rewards = [[0, 0], [1, 0], [-1000, 0], [0, 0]]
    return MDP(moves, rewards, 1.0, start=0, terminal=[3])


def score(env, agents, first_seed):
    """The `Sample` of a study that has one run of each of these agents."""
    model, horizon = env.unwrapped.model, env.spec.max_episode_steps
    plain, adjusted, sizes = {}, {}, []
    for seed, agent in enumerate(agents, first_seed):
        adjuster = ScoreAdjuster(env, model.discount, horizon, EPISODES, is_final=True)
        evaluation = beliefgym.evaluate(agent, env, EPISODES, seed, log=adjuster.log())
        adjustment = adjuster.adjust(evaluation)
        plain[seed], adjusted[seed] = evaluation.discounted_returns, adjustment.discounted_returns
        sizes.append(adjustment.discounted_event_sizes)
    return Sample(plain, None, adjusted, EventSizes(*np.max(sizes, axis=0)), len(agents) > 1)


def plain_estimate(sample):
    """The estimate from the real returns, with room for the same rare events."""
    event_size = max(sample.event_size, *sample.adjusted_sizes or (0,))
    return estimate(sample.plain, sample.learns, event_size)[0]


def report(name, samples, truth):
    """Print the coverage, the bias in standard errors, and the width beside the plain mean's."""
    means, lows, highs = np.array([sample.estimate()[0] for sample in samples]).T
    plain = np.array([plain_estimate(sample) for sample in samples])
    covered = np.mean((lows - 1e-9 <= truth) & (truth <= highs + 1e-9))
    bias = (means.mean() - truth) / (means.std() / len(means) ** 0.5 + 1e-9)
    widths = (highs - lows) / (plain[:, 2] - plain[:, 1])
    print(
        f"| {name} | {covered:.1%} | {bias:+z.1f} | {np.median(widths):.2f} | {widths.max():.2f} |"
    )


def simulate(name, env, choices, replications, seeds=1):
    """Score an agent many times. A learner has several `seeds`, each ending as one of `choices`."""
    model, horizon = env.unwrapped.model, env.spec.max_episode_steps
    size = largest_event_size(model, model.discount, horizon)
    samples = []
    for replication in range(replications):
        agents = [choices[index] for index in RNG.integers(len(choices), size=seeds)]
        samples.append(replace(score(env, agents, replication * seeds), event_size=size))
    truth = np.mean([agent.value(model, horizon) for agent in choices])
    report(name, samples, truth)
    return samples, truth


def main(replications):
    print("| case | covered | bias, in standard errors | width / plain: median | greatest |")
    print("| --- | --- | --- | --- | --- |")
    fog = make_env("SlipperyGridFog", max_episode_steps=30)
    good = solver_agent(fog.unwrapped.model, 100)
    poor = table_agent([0, 1, 0, 3] * 4, 4)
    stochastic = replace(good, noise=0.1)
    first, first_value = simulate("fog, good", fog, [good], replications)
    simulate("fog, poor", fog, [poor], replications)
    simulate("fog, random", fog, [replace(poor, noise=1)], replications)
    second, second_value = simulate("fog, stochastic", fog, [stochastic], replications)
    differences = [one.minus(other) for one, other in zip(first, second, strict=True)]
    report("fog, good minus stochastic", differences, first_value - second_value)
    trainings = [replace(good, noise=noise) for noise in np.abs(RNG.normal(0.15, 0.05, 30))]
    simulate("fog, a learner with 3 seeds", fog, trainings, replications, seeds=3)

    tiger = make_env("Tiger", max_episode_steps=10)
    slipping = replace(solver_agent(tiger.unwrapped.model, 100), noise=0.002)
    simulate("Tiger for 10 steps, rare slips", tiger, [slipping], replications)
    grid = make_env("SlipperyGrid", max_episode_steps=30)
    slipping = table_agent(solve_mdp(grid.unwrapped.model).policy, 4, noise=0.003)
    simulate("the grid, rare slips", grid, [slipping], replications)
    for expected in (1, 3, 4, 6, 10):
        alarm = make_env(alarm_world(expected / EPISODES))
        name = f"a loss of 1,000 that {expected} of the episodes should meet"
        simulate(name, alarm, [table_agent([0, 0, 0, 0], 2)], replications)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 600)

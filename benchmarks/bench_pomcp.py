"""POMCP's simulations a second, beside pomdp_py. `pomcp_returns.py` compares what they earn."""

import random

import gymnasium as gym
import numpy as np
from harness import Row, best_time

import beliefgym
from beliefgym.models import RockSample, StepModel

DEPTHS = {"Tiger": 20, "RockSample": 30}


def peer_problem(world, simulations):
    """pomdp_py's own version of a world, and its planner with the settings of its examples."""
    import pomdp_py
    from pomdp_py.problems.rocksample import rocksample_problem as rocks
    from pomdp_py.problems.tiger.tiger_problem import TigerProblem

    if world == "Tiger":
        problem = TigerProblem.create(random.choice(["tiger-left", "tiger-right"]))
        particles = pomdp_py.Particles.from_histogram(problem.agent.belief, num_particles=200)
        problem.agent.set_belief(particles, prior=True)
        options = {"exploration_const": 50}
    else:
        ours = RockSample()
        state = rocks.State(ours.start_position, [rocks.RockType.random() for _ in ours.rocks])
        places = {place: rock for rock, place in enumerate(ours.rocks)}
        belief = rocks.init_particles_belief(8, 200, state)
        problem = rocks.RockSampleProblem(7, 8, state, places, belief)
        options = {"exploration_const": 5, "num_visits_init": 1}
    planner = pomdp_py.POMCP(
        max_depth=DEPTHS[world],
        discount_factor=0.95,
        planning_time=-1,
        num_sims=simulations,
        rollout_policy=problem.agent.policy_model,
        **options,
    )
    return problem, planner


def seconds_a_simulation(env, simulations, batch=None, **options):
    """For a first step through `predict`, the filter's work included."""
    agent = beliefgym.make_agent("pomcp", env, simulations=simulations, **options)
    observation, _ = env.reset(seed=0)
    observation = observation if batch is None else np.full(batch, observation)
    return best_time(lambda: agent.predict(observation)) / simulations / (batch or 1)


def beside_pomdp_py(simulations=2000):
    for world, depth in DEPTHS.items():

        def plan(world=world):
            problem, planner = peer_problem(world, simulations)
            planner.plan(problem.agent)

        theirs = best_time(plan) / simulations
        for leaves in ("rollout", "mdp"):
            env = gym.make(f"beliefgym/{world}-v0")
            ours = seconds_a_simulation(env, simulations, depth=depth, leaves=leaves)
            job = f"pomcp, {world}, depth {depth}, {leaves} leaves"
            yield Row(job, ours, "simulation", "pomdp_py", theirs, target=100)


def small_and_large():
    tiger, rocks = gym.make("beliefgym/Tiger-v0"), gym.make("beliefgym/RockSample-v0")
    large = gym.make("beliefgym/RockSample-v0", size=15, rocks=15)
    for job, seconds in {
        "Tiger, 100 a step": seconds_a_simulation(tiger, 100),
        "Tiger, 1,000 a step, 64 envs": seconds_a_simulation(tiger, 1000, batch=64),
        "RockSample(7,8), 200,000 a step": seconds_a_simulation(rocks, 200_000),
        "RockSample(15,15), 10,000 a step": seconds_a_simulation(large, 10_000),
    }.items():
        yield Row(f"pomcp, {job}", seconds, "simulation")


def tiger_step(tiger, action, rng):
    if action == 0:
        return tiger, tiger if rng.random() < 0.85 else 1 - tiger, -1.0, False
    reward = -100.0 if action == tiger + 1 else 10.0
    return int(rng.random() < 0.5), int(rng.random() < 0.5), reward, False


def own_functions():
    # Numba cannot call a plain Python function, so the second form is interpreted.
    forms = {"compiled": (tiger_step, 20_000), "interpreted": (lambda *a: tiger_step(*a), 2000)}
    for form, (step, simulations) in forms.items():
        model = StepModel(lambda rng: int(rng.random() < 0.5), step, actions=3, observations=2)
        seconds = seconds_a_simulation(
            gym.make("beliefgym/POMDP-v0", model=model), simulations, depth=20
        )
        yield Row(f"pomcp, Tiger as a user's function, {form}", seconds, "simulation")


BENCHMARKS = [beside_pomdp_py, small_and_large, own_functions]

"""`lqg` beside SciPy, QuantEcon and FilterPy, and `mppi` beside pytorch-mppi."""

from functools import partial

import numpy as np
from control_scores import random_model
from harness import Row, best_time
from scipy.linalg import solve_discrete_are

from beliefgym import make_agent
from beliefgym.envs import make_env
from beliefgym.models import GaussianModel
from beliefgym.models.solvers.lqg import regulator_gains

SIZES = ((4, 2), (60, 10))
"""The numbers in a state and in an action."""


def scipy_gain(model):
    a, b = np.sqrt(model.discount) * model.transition, np.sqrt(model.discount) * model.control
    cost = solve_discrete_are(a, b, model.state_cost, model.action_cost)
    return np.linalg.solve(model.action_cost + b.T @ cost @ b, b.T @ cost @ a)


def quantecon_gain(model, horizon):
    """The first gain of an episode, or with no horizon the steady one."""
    from quantecon import LQ

    costs = model.action_cost, model.state_cost
    problem = LQ(*costs, model.transition, model.control, beta=model.discount, T=horizon)
    if horizon is None:
        return problem.stationary_values()[1]
    problem.P = np.zeros_like(model.state_cost)
    for _ in range(horizon):
        problem.update_values()
    return problem.F


def regulator():
    for states, actions in SIZES:
        model = random_model(0, states, actions, 1)
        # A high price on actions makes the regulator slow, and so the recursion long.
        model = model.replace(action_cost=1000, discount=0.999)
        for horizon in (None, 200):
            ours = partial(regulator_gains, model, model.discount, horizon)
            peers = {"QuantEcon": partial(quantecon_gain, model, horizon)}
            if horizon is None:
                peers["SciPy"] = partial(scipy_gain, model)
            for peer in peers.values():
                np.testing.assert_allclose(ours()[-1, :, :-1], peer(), atol=1e-8)
            theirs, name = min((best_time(peer), name) for name, peer in peers.items())
            job = f"LQR gains, {states} states, {f'{horizon} steps' if horizon else 'no horizon'}"
            yield Row(job, best_time(ours), "solve", name, theirs)


def decision_time(agent, readings):
    """The mean over an episode of these readings, whose first decision may take longest."""

    def episode():
        state = None
        for reading in readings:
            _, state = agent.predict(reading, state)

    return best_time(episode, repeats=2) / len(readings)


def lqg_decisions():
    from filterpy.kalman import KalmanFilter

    readings = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)
    for states, actions in SIZES:
        model = random_model(0, states, actions, 1)
        peer, gain = KalmanFilter(states, 2, actions), scipy_gain(model)
        peer.F, peer.B, peer.H = model.transition, model.control, model.sensor
        peer.Q, peer.R = model.transition_noise, model.sensor_noise

        def episode(peer=peer, gain=gain):
            for reading in readings:
                peer.update(reading)
                peer.predict(-gain @ peer.x)

        ours = decision_time(make_agent("lqg", model), readings)
        theirs = best_time(episode) / len(readings)
        yield Row(f"`predict`, lqg, {states} states", ours, "decision", "FilterPy", theirs)


def pendulum(xp):
    """The step and the cost of a pendulum, for batches in the array library `xp`."""

    def step(states, torques):
        speeds = states[:, 1] + 0.05 * (15 * xp.sin(states[:, 0]) + 3 * torques[:, 0])
        return xp.stack([states[:, 0] + 0.05 * speeds, speeds], 1)

    def cost(states, torques, *_):
        return states[:, 0] ** 2 + 0.1 * states[:, 1] ** 2 + 0.001 * torques[:, 0] ** 2

    return step, cost


def mppi_problems():
    """Each problem's name and model, and its step and cost in torch."""
    import torch

    step, cost = pendulum(np)
    model = GaussianModel(
        transition=step,
        observe=lambda states: states,
        transition_noise=1e-4,
        sensor_noise=0.01,
        start_mean=[0, 0],
        reward=lambda *step: -cost(*step),
        action_bounds=(-2, 2),
    )
    yield "a pendulum", model, *pendulum(torch)
    model = random_model(0, 6, 3, 1)
    a, b = torch.tensor(model.transition.T), torch.tensor(model.control.T)
    yield (
        "6 linear states",
        model,
        lambda states, actions: states @ a + actions @ b,
        lambda states, actions: (states**2).sum(1) + 0.3 * (actions**2).sum(1),
    )


def mppi_decisions():
    import torch
    from pytorch_mppi import MPPI

    torch.set_num_threads(1)
    readings = np.random.default_rng(0).normal(0, 0.1, (30, 2)).astype(np.float32)
    for name, model, step, cost in mppi_problems():
        for samples in (64, 1024):
            agent = make_agent("mppi", make_env(model), samples=samples)
            planner = agent.planner
            rollouts = samples * planner.iterations * planner.scenarios
            noise = torch.eye(len(model.action_bounds[0]), dtype=torch.float64)
            peer = MPPI(step, cost, model.state_size, noise, rollouts, planner.depth)
            theirs = best_time(partial(peer.command, torch.zeros(model.state_size).double()), 2)
            ours = decision_time(agent, readings if samples == 64 else readings[:10])
            job = f"`predict`, mppi, {name}, {rollouts:,} rollouts"
            note = "the peer has no filter, and draws no noise in the model"
            yield Row(job, ours, "decision", "pytorch-mppi", theirs, note=note)


BENCHMARKS = [regulator, lqg_decisions, mppi_decisions]

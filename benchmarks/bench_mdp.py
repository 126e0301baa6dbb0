"""Solving MDPs, beside QuantEcon and mdpsolver."""

import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
from harness import Row, best_time, once
from scipy.sparse import csr_array, csr_matrix

from beliefgym.agents import solve_mdp
from beliefgym.models import MDP

TOLERANCE = 1e-6


def maze(size, walls=0.15, exits=1):
    """A slippery grid with walls at random, and the textbook's two exits in a corner."""
    rng = np.random.default_rng(0)
    cells = np.where(rng.random((size, size)) < walls, "#", ".")
    cells[tuple(rng.integers(size, size=(2, exits - 1)))] = "+"
    cells[:2, -3:] = [list("..+"), list("..-")]
    cells[-1, 0] = "S"
    return gym.make("beliefgym/SlipperyGrid-v0", layout=["".join(row) for row in cells])


def random_mdp(states, actions, branches, discount):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(states), branches)

    def table():
        chances = rng.dirichlet(np.ones(branches), states).ravel()
        return csr_array((chances, (rows, rng.integers(states, size=len(rows)))), (states, states))

    return MDP([table() for _ in range(actions)], rng.random((states, actions)), discount)


def quantecon_model(model):
    from quantecon.markov import DiscreteDP

    pairs = np.divmod(np.arange(model.rewards.size), model.n_actions)
    table = csr_matrix(model.transition_table, copy=True)
    return DiscreteDP(model.rewards.flatten(), table, model.discount, *pairs)


def beside_quantecon(job, model, target=None, method="modified"):
    peer = quantecon_model(model)
    peer_method = {"modified": "mpi", "value": "vi", "policy": "pi"}[method]

    def theirs():
        # QuantEcon's values are within half of its epsilon.
        limit = 100 if method == "policy" else 10_000
        return peer.solve(peer_method, epsilon=2 * TOLERANCE, max_iter=limit)

    assert np.abs(solve_mdp(model, TOLERANCE, method).values - theirs().v).max() <= 2 * TOLERANCE
    ours = best_time(lambda: solve_mdp(model, TOLERANCE, method))
    return Row(job, ours, "solve", "QuantEcon", best_time(theirs, repeats=2), target)


def mazes():
    model = maze(500).unwrapped.model
    yield beside_quantecon(f"solve_mdp, maze of {model.n_states:,} states", model, target=4)
    yield beside_quantecon(
        "solve_mdp, 300 x 300 with 20 exits", maze(300, exits=20).unwrapped.model
    )
    yield beside_quantecon("solve_mdp, 300 x 300 with no walls", maze(300, 0).unwrapped.model)
    patient = maze(150).unwrapped.model.replace(discount=0.999)
    yield beside_quantecon("solve_mdp, 150 x 150 at discount 0.999", patient)


def other_models():
    yield beside_quantecon("solve_mdp, FrozenLake", MDP.from_env(gym.make("FrozenLake-v1")))
    yield beside_quantecon("solve_mdp, Taxi", MDP.from_env(gym.make("Taxi-v4")))
    yield beside_quantecon("solve_mdp, random, 50,000 x 4", random_mdp(50_000, 4, 5, 0.99))
    yield beside_quantecon("solve_mdp, random, 1,000 x 20, dense", random_mdp(1000, 20, 200, 0.999))


def beside_mdpsolver():
    """On a smaller maze, since mdpsolver is much the slower peer on the large one."""
    import mdpsolver

    model = maze(150).unwrapped.model
    table, shape = model.transition_table, model.rewards.shape

    def nested(entries):
        rows = [row.tolist() for row in np.split(entries, table.indptr[1:-1])]
        return [rows[first : first + shape[1]] for first in range(0, len(rows), shape[1])]

    peer = mdpsolver.model()
    tables = {"tranMatProbs": nested(table.data), "tranMatColumns": nested(table.indices)}
    peer.mdp(discount=model.discount, rewards=model.rewards.tolist(), **tables)
    theirs, _ = once(lambda: peer.solve(tolerance=TOLERANCE, parallel=False))
    assert np.abs(solve_mdp(model).values - peer.getValueVector()).max() < 1e-4
    ours = best_time(lambda: solve_mdp(model))
    yield Row(f"solve_mdp, maze of {model.n_states:,} states", ours, "solve", "mdpsolver", theirs)


def methods():
    from quantecon.markov import backward_induction

    taxi, grid = MDP.from_env(gym.make("Taxi-v4")), maze(100).unwrapped.model
    for name, model in (("Taxi", taxi), ("100 x 100", grid)):
        yield beside_quantecon(f"value iteration, {name}", model, method="value")
        # Where actions tie, QuantEcon's policy iteration never stops.
        nudges = np.random.default_rng(0).uniform(0, 1e-4, model.rewards.shape)
        untied = MDP(model.transitions, model.rewards + nudges, model.discount)
        yield beside_quantecon(f"policy iteration, {name}", untied, method="policy")
        ours = partial(solve_mdp, model, horizon=100)
        theirs = partial(backward_induction, quantecon_model(model), 100)
        np.testing.assert_allclose(ours().values, theirs()[0][0], atol=1e-9)
        job = f"a horizon of 100, {name}"
        yield Row(job, best_time(ours), "solve", "QuantEcon", best_time(theirs))
    seconds = best_time(partial(solve_mdp, maze(100, walls=0).unwrapped.model, discount=1))
    yield Row("discount 1, 100 x 100", seconds, "solve", note="the peers need a discount below 1")


def million_states():
    """In a process of its own, so that the peak memory is this job's."""
    printed = subprocess.run([sys.executable, __file__], capture_output=True, check=True).stdout
    seconds, megabytes = map(float, printed.split())
    note = f"peak {megabytes:,.0f} MB; the targets are 15 s and 1,500 MB"
    yield Row("1,000 x 1,000 SlipperyGrid: build, solve, take 100 steps", seconds, note=note)


def build_solve_and_step(size):
    started = time.perf_counter()
    env = maze(size, walls=0)
    solution = solve_mdp(env.unwrapped.model)
    assert solution.converged
    state, _ = env.reset(seed=0)
    for _ in range(min(size, 100)):
        state = env.step(solution.policy[state])[0]
    return time.perf_counter() - started


def peak_megabytes():
    """On Linux. `getrusage` would start from the peak of the process that launched this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


BENCHMARKS = [mazes, other_models, beside_mdpsolver, methods, million_states]

if __name__ == "__main__":
    build_solve_and_step(10)
    print(build_solve_and_step(1000), peak_megabytes())

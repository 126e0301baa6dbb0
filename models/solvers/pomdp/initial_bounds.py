"""The bounds from which the search starts. All come from the underlying MDP.

- The QMDP bound is the MDP's optimal action values. Seeing the state cannot hurt, so it is an upper
  bound.
- A blind policy repeats one action whatever it observes. Its value is an alpha vector, and a lower
  bound.
- The floor is the value of the worst policy that sees the state. No policy earns less.

See Hauskrecht (2000), in the package's references, for the first two.
"""

from dataclasses import replace

import numpy as np

from ...numerics.arrays import Floats
from ..mdp.episodic import not_episodic
from ..mdp.evaluation import chain_values
from ..mdp.process import Process, reward_magnitude, reward_scale
from ..mdp.solve import solve_process

# The floor is lowered by this share of the size of the values for each step. The proof of a
# certificate needs the floor to hold even if every reward is less by the round-off of a step.
_FLOOR_MARGIN = 1e-9
# At discount 1, a value is taken to hold this many steps' worth of reward for that purpose.
_EPISODIC_VALUE_STEPS = 100

# A step's chance of dropping to the floor in `_episodic_values`: some 50 times the round-off of 1.
_DROP_PROBABILITY = 1e-14


# The floor gets at most this many sweeps, a round number. It need not be tight.
_MAX_FLOOR_SWEEPS = 400


# Those sweeps read at most this many transition entries in all.
_MAX_FLOOR_ENTRIES = 20_000_000


def initial_bounds(
    process: Process, horizon: int | None, steps: float
) -> tuple[Floats, Floats, Floats]:
    """Compute the floor, the QMDP bound and the values of the blind policies.

    Args:
        process: the underlying MDP.
        horizon: the number of steps, or None for no limit.
        steps: the effective horizon.

    Returns:
        The floor (stages, S), the QMDP bound (A, stages, S), and the blind policies' values (A,
        stages, S). In an episodic problem, the uniformly random policy follows those.
    """
    count, actions = process.rewards.shape
    tolerance = 1e-9 * steps * reward_scale(process.rewards)
    # At discount 1, this supposes that a sensible episode lasts under a million steps.
    floor = np.where(process.endings, 0.0, min(process.rewards.min(), 0) * steps)
    blind_policies = [process.following(np.full(count, action)) for action in range(actions)]
    size = reward_magnitude(process.rewards)
    is_episodic = process.discount == 1 and horizon is None
    margin = _FLOOR_MARGIN * size * (_EPISODIC_VALUE_STEPS if is_episodic else steps)
    if horizon is not None:
        return _finite_horizon_bounds(process, blind_policies, horizon, margin)
    if process.discount < 1:
        mdp_solution = solve_process(process, tolerance)
        # Each sweep from below gives a floor that no step can break, converged or not.
        affordable = min(_MAX_FLOOR_SWEEPS, _MAX_FLOOR_ENTRIES // process.table.nnz)
        # After four effective horizons, under 2% of the first guess's error is left.
        for _ in range(min(int(4 * steps), affordable)):
            floor = process.action_values(floor).min(axis=1)
        blind = [chain_values(blind_policy) for blind_policy in blind_policies]
    else:
        mdp_solution = solve_process(process, np.inf)
        allowed = max(tolerance, 1e-9 * steps * float(np.abs(process.rewards.max(axis=1)).max()))
        if mdp_solution.error > allowed or (mdp_solution.values + mdp_solution.error < floor).any():
            raise not_episodic("the best episodes last over a million steps")
        blind_policies.append(process.following(np.full((count, actions), 1 / actions)))
        blind = [_episodic_values(blind_policy, floor) for blind_policy in blind_policies]
    # These values are at least their own backup, as a certificate needs, and so is the QMDP bound.
    optimistic = np.where(process.endings, 0.0, mdp_solution.values + mdp_solution.error)
    qmdp = process.action_values(optimistic).T
    return floor[None] - margin * steps, qmdp[:, None], np.array(blind)[:, None]


def _episodic_values(blind_policy: Process, floor: Floats) -> Floats:
    """Return the (S,) values of a policy at discount 1, or the floor where it may never end."""
    # Undiscounted, an ending that is all but impossible would leave nothing but round-off. So each
    # step has a slight chance of dropping to the floor.
    rewards = blind_policy.rewards + _DROP_PROBABILITY * floor[:, None]
    values = chain_values(replace(blind_policy, rewards=rewards, discount=1 - _DROP_PROBABILITY))
    return np.where(blind_policy.can_reach(blind_policy.endless), floor, np.maximum(values, floor))


def _finite_horizon_bounds(
    process: Process, blind_policies: list[Process], horizon: int, margin: float
) -> tuple[Floats, Floats, Floats]:
    """Compute the same three bounds for each step, by backward induction.

    The floor is lowered by `margin` at each step.
    """
    count, actions = process.rewards.shape
    mdp_solution = solve_process(process, np.inf, horizon=horizon)
    assert mdp_solution.values_to_go is not None
    floor = np.zeros((horizon + 1, count))
    blind = np.zeros((actions, horizon + 1, count))
    qmdp = np.empty((actions, horizon, count))
    for step in reversed(range(horizon)):
        floor[step] = process.action_values(floor[step + 1]).min(axis=1) - margin
        qmdp[:, step] = process.action_values(mdp_solution.values_to_go[horizon - step - 1]).T
        for values, blind_policy in zip(blind, blind_policies, strict=True):
            values[step] = blind_policy.action_values(values[step + 1])[:, 0]
    return floor[:-1], qmdp + mdp_solution.error, blind[:, :-1]

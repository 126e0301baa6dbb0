"""Alpha vectors for models that are too large for the search: QMDP's, refined by backups.

Where beliefs spread over hundreds of states, a controller needs very many nodes before it is any
good over a whole episode, since a plan that is made for one belief goes wrong in the states that it
thought unlikely. QMDP has no such trouble, but supposes that the state shows after one step.

This file solves a problem between the two, in which the state shows with a small probability at
each step, and the agent then earns the MDP's value V. Measured from V, that is the same POMDP with
a lower discount, and with the advantages Q(s, a) - V(s) as its rewards. So a plan has to be good
for only a dozen steps or so. The method is point-based value iteration from QMDP's vectors, on
beliefs that the caller samples. The vectors rank the actions, but are no bound on the return.
"""

import numpy as np

from ...numerics.arrays import Floats, Ints
from ...numerics.threads import one_blas_thread
from ...tabular.pomdp import POMDP
from .heuristics import WORK_PER_ITERATION

HIDDEN_PROBABILITY = 0.93
"""The probability that the state stays hidden for another step. In foggy mazes, values from 0.9 to
0.98 do about equally well."""

# The number of sweeps. The steps that lie further ahead have under a quarter of the weight.
_SWEEPS = 20
# Each sweep has this share of the next one's beliefs, since the errors of early sweeps fade.
_BELIEF_RATIO = 0.9
# With fewer beliefs than this in the last sweep, the vectors are unlikely to beat QMDP's.
_MIN_BELIEFS = 64
# More than this many gain little, and make the policy slow to run.
_MAX_BELIEFS = 1000
# The most numbers in the vectors of one sweep, or in one action's likelihoods, which is 64 MB.
_MAX_ENTRIES = 2**23
# The successors of a batch of beliefs hold about this many numbers, so that they stay in the cache.
_BATCH_ENTRIES = 2**20
# A dense matrix product in single precision does this many multiply-adds in a unit of work.
_MULTIPLY_ADDS_PER_WORK = 40
# In choosing among vectors, lower entries count as this one, which single precision can hold.
_LOWEST_SCORE = -1e30


def affordable_beliefs(model: POMDP, iterations: float) -> int:
    """Decide how many beliefs the last sweep can have.

    Args:
        model: the POMDP.
        iterations: the budget, in the units of `solve_pomdp`.

    Returns:
        The number, or 0 if refining is not worth trying.
    """
    if model.n_symbols * model.n_states > _MAX_ENTRIES:
        return 0
    pairs = model.n_states * model.n_actions
    # A sweep scores every successor of each of its beliefs against each vector of the last one.
    per_square = pairs * model.n_symbols / (1 - _BELIEF_RATIO**2)
    multiply_adds = iterations * WORK_PER_ITERATION * _MULTIPLY_ADDS_PER_WORK
    count = int(min(np.sqrt(multiply_adds / per_square), _MAX_ENTRIES / pairs, _MAX_BELIEFS))
    return count if count >= _MIN_BELIEFS else 0


def refine_qmdp(
    model: POMDP, discount: float, advantages: Floats, beliefs: Floats, count: int
) -> tuple[Floats, Ints]:
    """Improve QMDP's alpha vectors by sweeps of point-based backups.

    Args:
        model: the POMDP.
        discount: the discount to plan for.
        advantages: (S, A) the underlying MDP's action values, minus each state's best.
        beliefs: (B, S) beliefs that the agent is likely to hold. Each sweep draws its own of them.
        count: how many beliefs the last sweep draws.

    Returns:
        (n, S) vectors, measured from the MDP's values, and their (n,) actions. Every action has at
        least one vector.
    """
    rng = np.random.default_rng(0)
    vectors = advantages.T
    with one_blas_thread():
        for sweeps_left in reversed(range(_SWEEPS)):
            size = int(np.ceil(count * _BELIEF_RATIO**sweeps_left))
            witnesses = beliefs[rng.permutation(len(beliefs))[:size]]
            by_action = np.array(
                [
                    advantages[:, action]
                    + discount
                    * HIDDEN_PROBABILITY
                    * _best_future(model, action, witnesses, vectors)
                    for action in range(model.n_actions)
                ]
            )
            best_actions = np.einsum("ans,ns->an", by_action, witnesses).argmax(axis=0)
            vectors = by_action[best_actions, np.arange(len(witnesses))]
        # The last sweep's other actions are candidates too. Without them, a belief near a witness
        # may find no good vector for its best action, and the agent can then go round in circles.
        candidates = by_action.reshape(-1, model.n_states)
        batches = np.array_split(beliefs, len(beliefs) * len(candidates) // _MAX_ENTRIES + 1)
        useful = np.concatenate([(batch @ candidates.T).argmax(axis=1) for batch in batches])
    kept = np.union1d(useful, np.arange(model.n_actions) * len(witnesses))
    return candidates[kept], kept // len(witnesses)


def _best_future(model: POMDP, action: int, beliefs: Floats, vectors: Floats) -> Floats:
    """Value the plans that take an action, then follow the best vector for each next belief.

    Args:
        model: the POMDP.
        action: the action.
        beliefs: (B, S) the beliefs for which the plans are made.
        vectors: (n, S) the alpha vectors that may follow. They are 0 in terminal states.

    Returns:
        (B, S) each plan's expected value after the action, from each state, with no discount.
    """
    transitions = model.transitions[action]
    likelihoods = model.observations[action].T.toarray(order="C")
    # Single precision is twice as fast, and only decides which vector follows.
    predicted = np.ascontiguousarray(beliefs @ transitions, np.float32)
    rough_likelihoods = likelihoods.astype(np.float32)
    rough_vectors = np.maximum(vectors, _LOWEST_SCORE).astype(np.float32)
    futures = np.empty(beliefs.shape)
    batch = max(_BATCH_ENTRIES // likelihoods.size, 1)
    for first in range(0, len(beliefs), batch):
        successors = predicted[first : first + batch, None] * rough_likelihoods
        scores = successors.reshape(-1, model.n_states) @ rough_vectors.T
        chosen = scores.argmax(axis=1).reshape(successors.shape[:2])
        futures[first : first + batch] = np.einsum("bos,os->bs", vectors[chosen], likelihoods)
    expected: Floats = futures @ transitions.T
    return expected

"""Choosing a policy for a memory network by its simulated return.

The network has far too many states to list, but a good policy rarely needs them all. Candidates are
tried from the simplest up, and one replaces the best so far only if it clearly earns more in the
same simulated episodes:

1. The action with the highest expected reward. This is optimal if actions change nothing else.
2. The same with a bonus for actions that were rarely tried, as in an upper confidence bound, where
   the network estimates each action's rate of success within the episode.
3. Value iteration on each of a few abstractions, for tasks in which one must go somewhere.
4. Rollouts of the first and of the best, for actions whose effects come too late for those.
"""

import numpy as np

from ....models.memory.network import MemoryNetwork
from ....models.memory.variables import NONE, Operation
from ....models.numerics.arrays import Floats
from ....models.numerics.draws import Key, derive
from .abstract_mdp import blank_abstraction, solve
from .policy import ROLLOUTS, FactoredPolicy, simulated_returns
from .relevance import Relevance

# These are round numbers, and were not tuned.
DEFAULT_SIMULATED_STEPS = 240_000
"""The steps that are simulated to build one abstraction, which takes about a tenth of a second."""
_SCORING_WORK = 2
"""To score a candidate, about this many actions are valued for each of those steps."""
_ROLLOUT_SCORING_WORK = 16
"""The same for the candidate with rollouts, each of whose decisions values very many actions."""
_MIN_ROLLOUT_EPISODES = 6
"""The fewest episodes in which that candidate is scored."""
_SCORING_EPISODES = (24, 600)
"""The fewest and the most episodes in which a candidate is scored."""
_SIMULATED_HORIZONS = 4
"""Episodes are simulated for this many times 1 / (1 - discount) steps at most."""
_BONUSES = (0.1, 0.2, 0.35, 0.5)
"""The bonuses to try, as shares of the range of the rewards."""
_MIN_DEPTH = 8
"""The length of a rollout, unless the network has a longer delay of an action."""
_MAX_ROLLOUT_WORK = 12_000
"""Rollouts are not tried if one decision would have to value more actions than this."""
_STANDARD_ERRORS = 1.5
"""A candidate must beat the best so far by this many standard errors of the difference."""


def greedy_policy(n_actions: int, discount: float) -> FactoredPolicy:
    """The policy that takes the best of `n_actions` by expected reward, with this `discount`."""
    abstraction = blank_abstraction(np.zeros((0, 3), np.int64), 1)
    return FactoredPolicy(
        abstraction, np.zeros((0, n_actions)), True, NONE, 0.0, 0, float(discount)
    )


def plan(
    model: MemoryNetwork, discount: float, horizon: int | None, simulations: int, key: Key
) -> FactoredPolicy:
    """The best of the candidate policies.

    Args:
        model: the network.
        discount: the discount factor.
        horizon: the env's time limit, if it has one.
        simulations: the steps that are simulated to build each abstraction.
        key: the source of all draws.

    Returns:
        The policy.
    """
    n_actions = len(model.action_names)
    greedy = greedy_policy(n_actions, discount)
    relevance = Relevance(model)
    if not relevance.actions_have_consequences():
        return greedy
    steps = max(min(horizon or model.longest_episode, model.longest_episode), 1)
    if discount < 1:
        steps = min(steps, round(_SIMULATED_HORIZONS / (1 - discount)))
    episodes = int(np.clip(simulations * _SCORING_WORK / (steps * n_actions), *_SCORING_EPISODES))
    selection = _PolicySelection(model, greedy, episodes, steps, np.uint64(derive(key, 0)))

    if (address := relevance.trials_address()) != NONE:
        for share in _BONUSES:
            bonus = share * float(np.ptp(model.rewards))
            selection.consider(greedy._replace(trials_address=address, bonus=bonus))
    visits = simulations // n_actions + 1
    for cells in relevance.abstractions():
        for policy in solve(
            model.dynamics, greedy, cells, visits, steps, np.uint64(derive(key, 1))
        ):
            selection.consider(policy)
    if remembered := relevance.remembered_actions():
        # A delay of length n shows the action of n + 1 steps ago, so it pays in step n + 2.
        lags = [each.length + 2 for each in remembered if each.operation == Operation.DELAY]
        depth = min(max(_MIN_DEPTH, *lags, 0), steps)
        work = ROLLOUTS * depth * n_actions**2
        if work <= _MAX_ROLLOUT_WORK and (lags or simulations >= DEFAULT_SIMULATED_STEPS):
            affordable = simulations * _ROLLOUT_SCORING_WORK // (work * steps)
            # The greedy policy makes the less noisy rollouts, so it has the first claim.
            for base in [greedy] if selection.best is greedy else [greedy, selection.best]:
                selection.consider(
                    base._replace(depth=depth), max(affordable, _MIN_ROLLOUT_EPISODES)
                )
    return selection.best


class _PolicySelection:
    """Keeps the best policy so far. Every policy meets the same draws.

    Args:
        model: the network.
        first: the policy to beat.
        episodes: the number of episodes in which a policy is scored.
        horizon: the most steps of an episode.
        key: the source of the draws.
    """

    def __init__(
        self, model: MemoryNetwork, first: FactoredPolicy, episodes: int, horizon: int, key: Key
    ) -> None:
        self._model = model
        self._horizon = horizon
        self._key = key
        self.best = first
        self._returns = self._play(first, episodes)

    def _play(self, policy: FactoredPolicy, episodes: int) -> Floats:
        return simulated_returns(self._model.dynamics, policy, episodes, self._horizon, self._key)

    def consider(self, policy: FactoredPolicy, max_episodes: int | None = None) -> None:
        """Make `policy` the best if it clearly earns more, in up to `max_episodes` episodes."""
        returns = self._play(policy, len(self._returns[:max_episodes]))
        gains = returns - self._returns[: len(returns)]
        error = gains.std() / np.sqrt(len(gains))
        if gains.mean() > _STANDARD_ERRORS * error + 1e-9 * np.abs(returns).mean():
            self.best = policy
            self._returns = returns

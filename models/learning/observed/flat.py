"""A world whose one sensor shows its state: the maximum-likelihood tabular MDP.

Each transition probability is a ratio of counts, and each reward is a mean. This is also known as
the certainty-equivalent model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...numerics.arrays import Floats
from ...numerics.codes import MISSING
from ...tabular.mdp import MDP
from ..coded import CodedEpisodes
from ..columns import Sensor, unused_name
from ..dirichlet import log_marginal_of_pairs
from ..episodes import Episodes
from ..family import ExportedModel
from ..penalties import untried_action_penalties
from .gaps import complete_starts, incomplete_steps_score


class FlatFit(NamedTuple):
    """The model in which one sensor shows the state.

    Attributes:
        data: the episodes, which must have a complete step.
        sensor: their only sensor.
    """

    data: CodedEpisodes
    sensor: Sensor

    def score(self, threshold: float) -> float:
        """Return the log marginal likelihood. It is cheap, so the `threshold` is not needed."""
        data = self.data
        episodes = data.episodes
        states = episodes.readings[:, 0]
        left = np.roll(states, 1)
        left_and_action = left * data.n_actions + episodes.actions
        reached_and_action = states * data.n_actions + episodes.actions

        # Each kind of ending counts as a further state to reach.
        rows = episodes.complete_steps()
        reached = np.where(episodes.ended, states.max() + 1 + data.outcomes, states)
        steps = log_marginal_of_pairs(left_and_action[rows], reached[rows])

        # The reward has whichever parents explain it best.
        going_on = rows[~episodes.ended[rows]]
        steps += max(
            log_marginal_of_pairs(parents[going_on] + data.n_actions, data.outcomes[going_on])
            for parents in (left_and_action, reached_and_action, left, states)
        )
        firsts = episodes.firsts
        starts = log_marginal_of_pairs(np.zeros_like(firsts), states[firsts] + 1)
        return starts + steps + incomplete_steps_score(data)

    def export(self, action_names: Sequence[str], discount: float) -> ExportedModel:
        """Return the MDP of the counts, with these `action_names` and this `discount`.

        An action that was never tried in a state stays there, and pays what it does on average
        elsewhere. Its penalty brings that down to the lowest reward seen. A state is terminal if
        episodes always ended there. Other endings lead to one added state.
        """
        episodes = self.data.episodes
        rows = episodes.complete_steps()
        states = episodes.readings[:, 0]
        ended = episodes.ended[rows]
        reached = states[rows]
        names = list(self.sensor.labels)
        is_not_terminal = (reached == MISSING) | np.isin(reached, states[~episodes.ended])
        if (ended & is_not_terminal).any():
            reached = np.where(ended & is_not_terminal, len(names), reached)
            names.append(unused_name("ended", names))
        n_states = len(names)
        n_actions = len(action_names)

        # A pair is an action and a state. A cell is a pair and the state reached.
        pairs = episodes.actions[rows] * n_states + states[rows - 1]
        pair_counts = np.bincount(pairs, minlength=n_actions * n_states)
        cells, cell_of_step, counts = np.unique(
            pairs * n_states + reached, return_inverse=True, return_counts=True
        )
        probabilities = counts / pair_counts[cells // n_states]
        rewards = np.bincount(cell_of_step, episodes.rewards[rows]) / counts

        untried = np.flatnonzero(pair_counts == 0)
        untried_actions, untried_states = np.divmod(untried, n_states)
        guesses = _usual_rewards(episodes, n_actions)
        gaps = guesses - episodes.rewards.min() + untried_action_penalties(episodes, n_actions)
        penalties = np.zeros((n_states, n_actions))
        penalties[untried_states, untried_actions] = gaps[untried_actions]
        cells = np.append(cells, untried * n_states + untried_states)
        probabilities = np.append(probabilities, np.ones(len(untried)))
        rewards = np.append(rewards, guesses[untried_actions])

        def by_action(entries: Floats) -> list[csr_array]:
            table = csr_array((entries, np.divmod(cells, n_states)), (len(pair_counts), n_states))
            return [table[a * n_states : (a + 1) * n_states] for a in range(n_actions)]

        starts = np.bincount(complete_starts(episodes)[:, 0], minlength=n_states)
        model = MDP(
            by_action(probabilities),
            by_action(rewards),
            discount,
            starts / starts.sum(),
            np.unique(reached[ended]),
            state_names=names,
            action_names=action_names,
        )
        return ExportedModel(model, [self.sensor], penalties)


def _usual_rewards(episodes: Episodes, n_actions: int) -> Floats:
    """Return the (A,) mean reward of each action, over the steps that did not end an episode.

    An action with no such step gets the mean over all actions, or 0 if there is none at all.
    """
    rows = episodes.steps[~episodes.ended[episodes.steps]]
    counts = np.bincount(episodes.actions[rows], minlength=n_actions)
    sums = np.bincount(episodes.actions[rows], episodes.rewards[rows], n_actions)
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / max(len(rows), 1))

"""Self-imitation: when episodes imitate, and what they do."""

from random import Random

import numpy as np

from beliefgym.agents.model_based.imitation import Imitator
from beliefgym.models.simulator import START

ACTIONS = [START, *np.random.default_rng(0).integers(4, size=40).tolist()]
ROWS = np.arange(41.0)[:, None]


def record(imitator, reward):
    imitator.record(ACTIONS, ROWS, [0.0] * 40 + [reward])


def imitated_share(imitator, own_reward, other_reward, episodes=300):
    count = 0
    for _ in range(episodes):
        imitator.start_episode()
        is_imitating = imitator.demonstration is not None
        record(imitator, own_reward if is_imitating else other_reward)
        count += is_imitating
    return count / episodes


def after_one_success():
    imitator = Imitator(4, None, Random(0))
    for reward in [0.0] * 30 + [1.0]:
        record(imitator, reward)
    return imitator


def test_nothing_is_imitated_while_all_episodes_earn_alike():
    assert imitated_share(Imitator(4, None, Random(0)), 1.0, 1.0) == 0


def test_a_rare_reward_is_imitated_for_as_long_as_only_imitation_wins_it():
    assert imitated_share(after_one_success(), 1.0, 0.0) == 1 / 3
    assert imitated_share(after_one_success(), 1.0, 1.0) < 0.02


def test_imitation_that_never_wins_is_given_up():
    imitator = after_one_success()
    imitated_share(imitator, 0.0, 0.0)
    assert imitated_share(imitator, 0.0, 0.0) == 0


def test_it_follows_the_readings_and_changes_few_actions():
    imitator = after_one_success()
    while imitator.demonstration is None:
        imitator.start_episode()
    steps = np.random.default_rng(1).integers(40, size=2000)
    agrees = [imitator.action(ROWS[step]) == ACTIONS[step + 1] for step in steps]
    # Two random actions in 40 steps, of which a quarter happen to agree.
    assert abs(np.mean(agrees) - (1 - 0.05 * 0.75)) < 0.015

"""The two values of a log, against returns that are known exactly."""

import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate
from beliefgym.agents import learn_from_log, record_log
from beliefgym.agents.model_based.offline.estimate import Estimate
from beliefgym.agents.model_based.offline.lumping import follows_policy
from beliefgym.agents.model_based.offline.replay import Replay

DISCOUNT = 0.9
# A chain of two states. The action is the state to go to, and it succeeds four times in five.
MOVES = np.array([[0.8, 0.2], [0.2, 0.8]])
REWARDS = np.array([[1.0, 0.0], [3.0, 4.0]])


def chain_log(n_episodes, length, seed=0, stops_in_state_1=0.0):
    """The crew takes action 1 three times in ten, and rewards have noise."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(n_episodes):
        state = 0
        for _ in range(length):
            action = int(rng.random() < 0.3)
            reached = int(rng.random() < MOVES[action, 1])
            rows.append((episode, state, action, REWARDS[state, action] + rng.normal(), reached))
            state = reached
            if state and rng.random() < stops_in_state_1:
                break
    return pd.DataFrame(rows, columns=["episode", "x", "action", "reward", "next_x"])


def chain_value(chance_of_1, horizon, discount=DISCOUNT):
    mix = np.array([1 - chance_of_1, chance_of_1])
    later = mix @ MOVES @ REWARDS @ mix
    return REWARDS[0] @ mix + later * np.sum(discount ** np.arange(1, horizon))


def chain_fit(log, **options):
    options = {"states": "observed", "endings": "truncated", "discount": DISCOUNT} | options
    return learn_from_log(log, **options)


def assert_holds(estimate, truth, width):
    assert estimate.low < truth < estimate.high < estimate.low + width
    assert estimate.low < estimate.mean < estimate.high


def test_the_logged_value_of_whole_episodes_is_their_mean_return():
    log = chain_log(60, 20)
    fit = chain_fit(log)
    returns = log.reward.to_numpy().reshape(60, 20) @ DISCOUNT ** np.arange(20)
    assert fit.horizon == 20
    assert fit.logged_value.mean == pytest.approx(returns.mean())
    margin = fit.logged_value.high - returns.mean()
    assert 1 < margin / (2 * returns.std(ddof=1) / np.sqrt(60)) < 1.15
    assert_holds(fit.value, chain_value(1, 20), 6)
    assert_holds(fit.gain, chain_value(1, 20) - chain_value(0.3, 20), 7)
    assert fit.gain.mean == pytest.approx(fit.value.mean - fit.logged_value.mean)
    assert "the learned policy is better" in fit.summary()
    assert not fit.thin_support


@pytest.mark.parametrize(("horizon", "discount"), [(3, 0.9), (60, 1.0), (5000, 0.9), (10, 0.0)])
def test_any_horizon_and_discount_can_be_asked_for(horizon, discount):
    fit = chain_fit(chain_log(100, 20), horizon=horizon, discount=discount)
    best = chain_value(1, horizon, discount) if discount else REWARDS[0, 0]
    assert fit.horizon == horizon
    assert_holds(fit.logged_value, chain_value(0.3, horizon, discount), best / 2)
    assert_holds(fit.value, best, best / 2)


def test_records_that_stop_in_the_good_state_do_not_lower_the_logged_value():
    fit = chain_fit(chain_log(500, 20, stops_in_state_1=0.5), horizon=20)
    assert_holds(fit.logged_value, chain_value(0.3, 20), 2)


def test_one_long_episode_gives_both_intervals():
    fit = chain_fit(chain_log(1, 3000))
    assert fit.horizon == 3000
    assert_holds(fit.logged_value, chain_value(0.3, 3000), 2.5)
    assert_holds(fit.value, chain_value(1, 3000), 5)


def test_the_usual_length_is_that_of_the_records_and_not_of_the_episodes_that_terminate():
    log = record_log("FrozenLake-v1", 1000)
    assert learn_from_log(log, "FrozenLake-v1", states="observed").horizon == 100
    longest = log.groupby("episode").action.count().max()
    assert learn_from_log(log, states="observed").horizon == longest


def test_actions_with_no_effect_are_not_credited_with_the_luck_of_their_rewards():
    """The best of 8 sample means looks good in each of 10 states, and is worth nothing."""
    promised = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        log = pd.DataFrame(
            {"episode": np.arange(2000) // 10, "x": rng.integers(10, size=2000)}
            | {"action": rng.integers(8, size=2000), "reward": rng.normal(size=2000)}
        )
        fit = chain_fit(log)
        assert fit.value.low < 0 < fit.value.high
        assert "does not show which is better" in fit.summary()
        promised.append(fit.model.rewards.max(axis=1).mean() * np.sum(DISCOUNT ** np.arange(10)))
    assert min(promised) > 1.2


def test_the_errors_of_a_wrong_model_are_corrected():
    """The user's table says that the reward is the state, though it is three or four in state 1."""
    wrong = {"parents": {"reward": ["previous x"]}, "tables": {"reward": [0, 1]}}
    fit = chain_fit(chain_log(200, 20), **wrong)
    assert fit.value.mean == pytest.approx(chain_value(1, 20), rel=0.05)


def test_a_hidden_state_is_valued_within_its_interval():
    fit = learn_from_log(record_log("Tiger", 12_000), "Tiger", states=2, effort=0.05)
    truth = evaluate(fit.agent, "Tiger", 3000).discounted_returns.mean()
    assert_holds(fit.value, truth, 40)
    # Random play loses 91 / 3 at each step.
    assert_holds(fit.logged_value, -91 / 3 * (1 - 0.95**100) / 0.05, 80)


def test_a_thinly_logged_state_is_named_and_widens_the_interval():
    def fit_with(visits):
        rng = np.random.default_rng(0)
        roads = ["side"] * visits + ["main"] * (400 - visits)
        first = pd.DataFrame({"x": "gate", "action": roads, "reward": 0.0, "terminated": False})
        rewards = np.where(first.action == "side", 9, 0) + rng.normal(size=400)
        second = pd.DataFrame({"x": roads, "action": "main", "reward": rewards, "terminated": True})
        log = pd.concat([first, second]).rename_axis("episode").sort_index(kind="stable")
        return learn_from_log(log.reset_index(), states="observed")

    thin, ample = fit_with(12), fit_with(200)
    assert {each[1:4] for each in thin.thin_support} == {
        ("x gate", "side", 12),
        ("x side", "main", 12),
    }
    assert "x side, action main" in thin.summary()
    assert not ample.thin_support
    assert thin.value.high - thin.value.low > 3 * (ample.value.high - ample.value.low)


def corner_log(n_episodes, policy, seed=0):
    """A blind walk on a 4 by 4 grid. One corner pays 1, is seen, and sends the walker anywhere."""
    rng = np.random.default_rng(seed)
    rows = []
    for episode in range(n_episodes):
        act, cell, seen = policy(rng), rng.integers(15), "nothing"
        for _ in range(50):
            action = act({"x": seen})
            row, column = divmod(cell, 4)
            row = np.clip(row + (action == "south") - (action == "north"), 0, 3)
            column = np.clip(column + (action == "east") - (action == "west"), 0, 3)
            cell = 4 * row + column
            rows.append((episode, seen, action, float(cell == 15)))
            cell, seen = (rng.integers(15), "goal") if cell == 15 else (cell, "nothing")
    return pd.DataFrame(rows, columns=["episode", "x", "action", "reward"])


@pytest.mark.slow
def test_the_interval_allows_for_a_policy_that_too_few_states_leave_stuck_at_a_wall():
    log = corner_log(100, lambda rng: lambda _: rng.choice(["north", "south", "east", "west"]))
    fit = learn_from_log(log, endings="truncated", discount=DISCOUNT)
    played = corner_log(20, lambda _: fit.agent.start_episode().act)
    truth = np.mean(played.reward.to_numpy().reshape(20, 50) @ DISCOUNT ** np.arange(50))
    assert fit.may_lump_states
    assert fit.value.low == 0 < truth < fit.value.high
    assert "does not show which is better" in fit.summary()
    assert "may lump some together" in fit.summary()


@pytest.mark.parametrize(
    ("length", "departures", "follows"),
    [(10, [], True), (3, [], True), (10, [9], False), (19, [9], False), (19, [8], True)],
)
def test_a_log_follows_a_policy_for_ten_steps_or_a_whole_episode(length, departures, follows):
    fit = chain_fit(chain_log(12, length))
    policy = fit.agent.policy
    replay = Replay.of(
        fit.agent.episodes, policy.inputs, policy.agent.filter, np.random.default_rng(0)
    )
    advised = replay.steps.actions.reshape(12, length).copy()
    advised[:, departures] ^= 1
    assert follows_policy(replay, advised.ravel()) == follows


def test_a_log_of_a_few_steps_has_no_interval():
    fit = chain_fit(chain_log(1, 4))
    assert (fit.value.low, fit.gain.high) == (-np.inf, np.inf)
    assert "too short" in fit.summary()


@pytest.mark.parametrize("horizon", [0, -1, 2.5, "long", 10**9])
def test_a_bad_horizon_is_refused(horizon):
    with pytest.raises((ValueError, TypeError), match="horizon"):
        chain_fit(chain_log(1, 4), horizon=horizon)


def test_progress_goes_to_standard_error_only_if_it_is_wanted(capsys):
    chain_fit(chain_log(10, 10))
    assert capsys.readouterr() == ("", "")
    chain_fit(chain_log(10, 10), progress=True)
    assert "Estimating both values" in capsys.readouterr().err


def test_a_difference_combines_the_margins_that_push_it_the_same_way():
    assert Estimate(10, 7, 15).minus(Estimate(2, -10, 6)) == (8, 3, 21)
    assert str(Estimate(5712.3, 5630.1, 5790.8)) == "5,712 (5,630 to 5,791)"

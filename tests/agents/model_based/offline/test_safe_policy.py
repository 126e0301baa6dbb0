"""A policy from a log keeps to the log where evidence is thin, also once it has been saved."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate, load_agent
from beliefgym.agents import learn_from_log, record_log
from beliefgym.agents.model_based.offline import fitting
from beliefgym.agents.model_based.offline.persistence import Stays, heaviest_long_stay, stay_lengths
from beliefgym.envs import make_env
from beliefgym.models.learning.episodes import Episodes
from beliefgym.models.simulator import START


def restored(agent, tmp_path):
    agent.save(tmp_path / "agent.npz")
    return agent, load_agent(tmp_path / "agent.npz"), pickle.loads(pickle.dumps(agent))


def advice(agent, rows):
    live = agent.start_episode()
    return [live.act(row) for row in rows]


@pytest.mark.parametrize(("trials", "advised"), [(3, "usual"), (30, "new")])
def test_a_better_action_is_taken_only_with_enough_evidence(trials, advised, tmp_path):
    actions = ["new"] * trials + ["usual"] * (400 - trials)
    rewards = np.random.default_rng(0).normal(np.where(np.array(actions) == "new", 5, 0))
    log = pd.DataFrame({"episode": range(400), "x": "a", "action": actions, "reward": rewards})
    fit = learn_from_log(log, endings="terminated", states="observed")
    assert fit.model.rewards[0, 0] == pytest.approx(rewards[:trials].mean())
    for agent in restored(fit.agent, tmp_path):
        assert advice(agent, [{"x": "a"}]) == [advised]


def test_a_plan_is_not_lured_by_a_later_action_that_it_may_not_take():
    """Far away, `gamble` paid 100 in its two trials. The usual action there pays less than home."""
    episodes = [[("start", "stay", 5)]] * 50 + [[("start", "go", 0), ("far", "stay", 1)]] * 50
    episodes += [[("start", "go", 0), ("far", "gamble", 100)]] * 2
    rows = [(number, *step) for number, steps in enumerate(episodes) for step in steps]
    log = pd.DataFrame(rows, columns=["episode", "x", "action", "reward"])
    fit = learn_from_log(log, endings="terminated", states="observed")
    assert advice(fit.agent, [{"x": "start"}]) == ["stay"]
    assert advice(fit.agent, [{"x": "far"}]) == ["stay"]


def wear_log(n_machines=40):
    """Wear is seen through a noisy gauge. The crew repairs when the gauge passes 2, so that a worn
    machine never runs for long. It would seem never to need a repair."""
    rng = np.random.default_rng(0)
    rows = []
    for machine in range(n_machines):
        is_worn = False
        for _ in range(50):
            gauge = rng.normal(2.3 * is_worn, 0.6)
            repairs = gauge > 2
            action, reward = ("repair", -20) if repairs else ("run", 10 - is_worn)
            rows.append((machine, gauge, action, reward))
            is_worn = not repairs and (is_worn or rng.random() < 0.2)
    return pd.DataFrame(rows, columns=["episode", "gauge", "action", "reward"])


@pytest.fixture(scope="module")
def wear_fit():
    return learn_from_log(wear_log(), endings="truncated", states=2, effort=0.05)


@pytest.mark.slow
def test_a_plan_that_would_wait_for_ever_yields_to_the_crews_rule_on_the_reading(
    wear_fit, tmp_path
):
    assert wear_fit.model.process.rewards[:, 1] == pytest.approx([10, 9], abs=0.05)
    for agent in restored(wear_fit.agent, tmp_path):
        # The belief is the same after either last reading, but the crew's action is not.
        assert advice(agent, [{"gauge": x} for x in (0, 1.7, 1.7, 1.7)]) == ["run"] * 4
        assert advice(agent, [{"gauge": x} for x in (0, 1.7, 1.7, 2.6)])[-1] == "repair"


def test_the_advice_is_what_the_agent_does_after_each_logged_history(wear_fit):
    episodes, (rows, actions, is_planned) = wear_fit.agent.episodes, wear_fit.advice
    names = wear_fit.model.action_names
    for row, action in zip(rows[:200], actions, strict=False):
        is_first = episodes.actions[row] == START
        if is_first:
            live = wear_fit.agent.start_episode()
        taken = None if is_first else names[episodes.actions[row]]
        assert live.act({"gauge": episodes.readings[row, 0]}, taken=taken) == names[action]
    # The plan itself never repairs.
    assert is_planned.tolist() == (actions == names.index("run")).tolist()


def test_the_safe_policy_earns_its_value_in_its_own_model(wear_fit):
    env = make_env(wear_fit.model)
    returns = evaluate(copy.deepcopy(wear_fit.agent), env, 500, horizon=50).discounted_returns
    assert wear_fit.value.low < returns.mean() < wear_fit.value.high


def test_a_plan_that_the_log_refutes_gives_way_to_the_logs_usual_actions(tmp_path):
    """The user's table has the two rewards the wrong way round."""
    actions = (np.random.default_rng(0).random(600) < 0.1) * 1
    log = pd.DataFrame({"episode": np.arange(600) // 10, "x": 0, "action": actions})
    wrong = {"parents": {"reward": ["action"]}, "tables": {"reward": [0, 1]}}
    fit = learn_from_log(log.assign(reward=1.0 - actions), states="observed", **wrong)
    assert fit.keeps_to_log
    assert "only the log's usual actions" in fit.summary()
    assert [agent.predict(0)[0] for agent in restored(fit.agent, tmp_path)] == [0, 0, 0]


@pytest.mark.usefixtures("brief_training")
@pytest.mark.slow
def test_a_real_action_stays_near_those_that_the_log_took_in_like_situations(tmp_path):
    """A higher dose always pays more, but the log gives high doses only at high levels."""
    rng = np.random.default_rng(0)
    levels = rng.uniform(0, 10, 400)
    doses = rng.normal(levels, 0.3)
    log = pd.DataFrame({"episode": range(400), "level": levels, "action": doses, "reward": doses})
    fit = learn_from_log(log, endings="terminated")
    for agent in restored(fit.agent, tmp_path):
        assert 2 < agent.predict({"level": 2})[0].item() < 3.3
    assert fit.advice.is_planned.mean() < 0.3


@pytest.mark.parametrize(
    "options",
    [{"planner": "pomcp", "simulations": 8}, {"planner": "qmdp", "particles": 30}],
)
def test_the_users_planner_and_filter_are_wrapped_too(options, tmp_path):
    log = record_log("Tiger", 600)
    fit = learn_from_log(log, "Tiger", states=2, effort=0.05, horizon=10, **options)
    assert fit.value.low < fit.value.mean < fit.value.high < np.inf
    first, *others = (
        evaluate(agent, "Tiger", 4, horizon=10).discounted_returns.tolist()
        for agent in restored(fit.agent, tmp_path)
    )
    assert others == [first, first]


def test_stays_are_counted_alike_in_a_log_and_step_by_step():
    rng = np.random.default_rng(0)
    places = (rng.random(300) < 0.2) * 1
    actions = np.where(np.arange(300) % 30, (rng.random(300) < 0.2) * 1, START)
    logged = Stays.of(places, Episodes(actions, *[None] * 4))
    stays = Stays(*np.array([[0], [START], [0]]))
    for row in range(300):
        stays = stays.followed_by(actions[row, None], places[row, None])
        length = 0
        while START != actions[row - length] == actions[row] and (
            places[row - length - 1] == places[row]
        ):
            length += 1
        assert stays.lengths[0] == logged.lengths[row] == length


def test_the_heaviest_long_stay_is_the_one_that_brute_force_finds():
    rng = np.random.default_rng(0)
    logged, wanted = (
        np.array([cells, stay_lengths(cells, np.arange(200) % 25 == 0)])
        for cells in (rng.choice(3, 200, p=p) for p in ([0.6, 0.3, 0.1], [0.1, 0.8, 0.1]))
    )
    visits = rng.random(200)
    ratios = [
        visits[(wanted[0] == cell) & (wanted[1] >= length)].sum()
        / (np.sum((logged[0] == cell) & (logged[1] >= length)) + 1)
        for cell in range(3)
        for length in range(2, 26)
    ]
    assert heaviest_long_stay(logged, wanted, visits) == pytest.approx(max(ratios))


@pytest.mark.slow
def test_rows_past_the_search_still_give_the_parameters(monkeypatch, capsys):
    monkeypatch.setattr(fitting, "_MAX_SEARCHED_ROWS", 2000)
    log = wear_log(160)
    fit = learn_from_log(log, endings="truncated", states=2, effort=0.05, progress=True)
    assert "Fitting the model to 8,160 rows" in capsys.readouterr().err
    assert fit.model.process.transitions[1][0, 1] == pytest.approx(0.2, abs=0.015)
    assert fit.held_out.log_likelihood > fit.held_out.baseline

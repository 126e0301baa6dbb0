"""The names, the order and the table of a log's states, and the belief at each of its rows."""

import html

import numpy as np
import pandas as pd
import pytest

import beliefgym
from beliefgym.agents import learn_from_log, record_log
from beliefgym.agents.model_based.logs import state_names
from beliefgym.agents.model_based.logs.state_counts import Amounts, Categories
from beliefgym.envs import make_env
from beliefgym.models import DecisionNetwork, GaussianPOMDP, MemoryNetwork
from beliefgym.models.learning.relabel import relabelled

MACHINE = {"episode": "machine", "step": "day", "action": "work", "reward": "pay"}


@pytest.fixture(scope="module")
def log():
    """A sound machine wears out on one day in ten, and is then quieter. A fix makes it sound."""
    rng = np.random.default_rng(0)
    rows = []
    for machine in range(60):
        worn = False
        for day in range(40):
            work = rng.choice(["run", "fix"], p=(0.85, 0.15))
            power = rng.normal(40 if worn else 50, 4)
            sound = "ok" if rng.random() < (0.2 if worn else 0.9) else "knock"
            pay = -2 if work == "fix" else -1 if worn else 3
            rows.append((f"M{machine}", day, power, sound, work, pay, worn))
            worn = work == "run" and (worn or rng.random() < 0.1)
    return pd.DataFrame(rows, columns=["machine", "day", "power", "sound", "work", "pay", "worn"])


@pytest.fixture(scope="module", params=["power", "sound"])
def fit(request, log):
    effort = 0.05 if request.param == "power" else 1
    return learn_from_log(log, observations=[request.param], states=2, effort=effort, **MACHINE)


def test_states_run_from_best_to_worst_under_the_same_names_everywhere(fit, tmp_path):
    is_real = isinstance(fit.model, GaussianPOMDP)
    names = ["power 50", "power 40"] if is_real else ["sound ok", "sound knock"]
    fit.model.save(tmp_path / "model.npz")
    fit.agent.save(tmp_path / "agent.npz")
    loaded = beliefgym.load_agent(tmp_path / "agent.npz")
    live = loaded.start_episode()
    live.act({"power": 50, "sound": "ok"})
    for found in (
        fit.model.state_names,
        type(fit.model).load(tmp_path / "model.npz").state_names,
        loaded.model.tabulate().state_names,
        fit.state_table.index,
        live.belief,
    ):
        assert list(found) == names
    drawn = [
        text.get_text().strip()
        for text in fit.model.plot().findobj(lambda a: hasattr(a, "get_text"))
    ]
    assert [text for text in dict.fromkeys(drawn) if text in names] == names
    assert str(fit).index(names[0]) < str(fit).index(names[1])


def test_a_notebook_shows_what_printing_does_and_the_models_picture(fit):
    assert str(fit) in html.unescape(fit._repr_html_())
    assert "<img" in fit.model._repr_html_()


def test_the_table_agrees_with_the_true_states(fit, log):
    table = fit.state_table
    by_state = log.groupby("worn")
    assert table.share.tolist() == pytest.approx(list(by_state.size() / len(log)), abs=0.01)
    assert table.reward.tolist() == pytest.approx(list(by_state.pay.mean()), abs=0.1)
    following = log.groupby("machine").worn.shift(-1).dropna()
    leaves = (following != log.worn[following.index]).groupby(log.worn).mean()
    assert table.lasts.tolist() == pytest.approx(list(1 / leaves), rel=0.1)
    assert table.logged.tolist() == ["run", "run"]
    assert table.advised.tolist() == ["run", "fix"]
    if "power" in table:
        assert table.power.tolist() == pytest.approx([50, 40], abs=0.4)
    else:
        assert table.sound.tolist() == ["ok", "knock"]


def test_relabelling_only_renumbers_the_model(fit):
    learned = fit.agent.policy.learned
    swapped = relabelled(learned, np.array([1, 0]), ["b", "a"])
    old, new = learned.model.tabulate(), swapped.model.tabulate()
    assert new.state_names == ("b", "a")
    assert np.allclose(new.rewards, old.rewards[::-1])
    assert np.allclose(new.start, old.start[::-1])
    for before, after in zip(old.transitions, new.transitions, strict=True):
        assert np.allclose(after.toarray(), before.toarray()[::-1, ::-1])
    reading = np.array([47.0]) if isinstance(fit.model, GaussianPOMDP) else 0
    likelihoods = [
        each.model.log_likelihood(np.arange(2), 0, reading) for each in (learned, swapped)
    ]
    assert np.allclose(likelihoods[1], likelihoods[0][::-1])
    name = learned.family.name
    assert np.array_equal(swapped.warm_starts[name]["path"], 1 - learned.warm_starts[name]["path"])


def test_each_rows_belief_is_that_of_the_running_agent(fit, log):
    rows = log[log.machine == "M7"].copy()
    rows.iloc[5, 2:4] = None
    live = fit.agent.start_episode()
    expected = []
    for (_, row), taken in zip(rows.iterrows(), rows.work.shift(), strict=True):
        live.act(row, taken=taken)
        expected.append(live.belief)
    pd.testing.assert_frame_equal(fit.states(rows), pd.DataFrame(expected, rows.index))


def test_beliefs_follow_the_rows_of_a_shuffled_log_and_find_the_true_state(fit, log, tmp_path):
    beliefs = fit.states(log)
    assert np.mean((beliefs.iloc[:, 1] > 0.5) == log.worn) > 0.85
    shuffled = log.sample(frac=1, random_state=0).drop(columns="pay")
    pd.testing.assert_frame_equal(fit.states(shuffled), beliefs.loc[shuffled.index])
    indexed = shuffled.set_index(["machine", "day"])
    assert fit.states(indexed).index.equals(indexed.index)
    shuffled.to_csv(tmp_path / "new.csv", index=False)
    assert np.allclose(fit.states(tmp_path / "new.csv"), beliefs.loc[shuffled.index])


def test_a_new_log_may_lack_some_words_and_its_last_action(fit, log):
    rows = log[:3].assign(work=["run", "run", None], sound="ok")
    assert np.allclose(fit.states(rows), fit.states(pd.concat([rows.fillna("fix"), log[3:]]))[:3])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.drop(columns="machine"), "no column 'machine'"),
        (
            lambda log: log.replace("fix", "oil"),
            r"'oil' in column 'work' is none of \['fix', 'run'\].$",
        ),
        (lambda log: log.drop(index=2), "repeated or left out"),
    ],
)
def test_a_log_that_differs_is_refused(fit, log, change, message):
    with pytest.raises(ValueError, match=message):
        fit.states(change(log))


def test_logged_states_keep_their_words(log):
    known = log.assign(hidden_state=log.worn.map({True: "bad", False: "good"}).where(log.day < 9))
    fit = learn_from_log(known, observations=["sound"], effort=0.05, **MACHINE)
    assert fit.state_table.advised.to_dict() == {"bad": "fix", "good": "run"}


def amounts(*typical, noise=1.0):
    return Amounts(*(np.array(typical) + 1.28 * side * noise for side in (-1, 0, 1)))


@pytest.mark.parametrize(
    ("readings", "reward", "names"),
    [
        ({"x": amounts(1.02, 1.07), "y": amounts(-0.01, 9.04)}, amounts(0, 5), ["y 0.0", "y 9.0"]),
        ({"x": amounts(12345, 23456, noise=900)}, amounts(0, 0), ["x 12300", "x 23500"]),
        (
            {"x": amounts(0, 0, 90), "y": amounts(0, 5, 5)},
            amounts(0, 0, 0),
            ["x 0.0, y 0.0", "x 0.0, y 5.0", "x 90.0"],
        ),
        (
            {"alarm": Categories(["off", "on"], np.array([[0.99, 0.01], [0.7, 0.3]]))},
            amounts(0, 0),
            ["alarm off", "alarm sometimes on"],
        ),
        (
            {"wall": Categories([3], np.ones((3, 1)))},
            amounts(0, 0, 1, noise=0),
            ["reward 0 #1", "reward 0 #2", "reward 1"],
        ),
    ],
)
def test_a_name_has_just_the_readings_that_set_its_state_apart(readings, reward, names):
    found = state_names._descriptions(readings, reward, list(range(len(names))))
    assert state_names._numbered(list(found.values())) == names


def delayed_cards():
    rng = np.random.default_rng(0)
    cards, guesses = rng.choice(["red", "black"], (2, 1200))
    log = pd.DataFrame({"episode": np.arange(1200) // 20, "card": cards, "action": guesses})
    return log.assign(reward=1.0 * (log.action == log.groupby("episode").card.shift(3)))


@pytest.mark.slow
def test_a_memory_network_shows_what_it_remembers():
    log = delayed_cards()
    fit = learn_from_log(log)
    assert isinstance(fit.model, MemoryNetwork)
    assert fit.state_table is None
    remembered = fit.states(log)["the card 3 steps ago"]
    assert remembered.fillna("").equals(log.groupby("episode").card.shift(3).fillna(""))
    assert beliefgym.evaluate(fit.agent, make_env(fit.model), 20, horizon=20).returns.mean() > 16


def test_an_observed_state_is_certain_until_the_episode_ends():
    log = record_log("FrozenLake-v1", 1500)
    fit = learn_from_log(log, states="observed")
    beliefs = fit.states(log)
    has_ended = log.terminated.shift(fill_value=False).fillna(False).to_numpy(bool)
    assert beliefs[has_ended].isna().all(axis=None)
    assert (
        beliefs[~has_ended].idxmax(axis=1).tolist()
        == log.observation[~has_ended].astype(str).tolist()
    )
    shares = log.observation[log.action.notna()].value_counts(normalize=True).sort_index()
    assert fit.state_table.share.tolist() == pytest.approx(shares.tolist())
    assert beliefgym.evaluate(fit.agent, make_env(fit.model), 20).lengths.mean() > 1


@pytest.mark.slow
def test_a_network_of_many_observed_states_names_each_rows_state():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(40, size=(600, 2)), columns=["x", "y"])
    log = log.assign(
        episode=np.arange(600) // 20, action=rng.integers(2, size=600), reward=log.x % 2
    )
    fit = learn_from_log(log, observations=["x", "y"], states="observed")
    assert isinstance(fit.model, DecisionNetwork)
    assert fit.states(log).state.tolist() == [f"{x},{y}" for x, y in zip(log.x, log.y, strict=True)]
    assert "rarer states" in str(fit)
    assert len(beliefgym.evaluate(fit.agent, make_env(fit.model), 5, horizon=5).returns) == 5


@pytest.mark.usefixtures("brief_training")
@pytest.mark.slow
def test_a_continuous_state_has_a_mean_and_a_deviation():
    log = record_log("ContinuousThermostat", 600)
    fit = learn_from_log(log, horizon=10)
    size = fit.model.state_size
    beliefs = fit.states(log).to_numpy()
    assert beliefs.shape == (len(log), 2 * size)
    assert (beliefs[:, size:] > 0).all()
    readings = log.filter(like="observation").to_numpy()
    errors = fit.model.reading_mean(beliefs[:, :size]) - readings
    assert errors.std() < 0.5 * readings.std()
    live = fit.agent.start_episode()
    live.act(log.iloc[0])
    assert live.act(None, taken=log.action[0]) in fit.agent.task.action_space
    assert len(beliefgym.evaluate(fit.agent, make_env(fit.model), 5, horizon=5).returns) == 5


def test_the_agent_plays_in_its_own_model_as_it_would_in_the_world(fit):
    played = beliefgym.evaluate(fit.agent, make_env(fit.model), 300, horizon=40)
    # Never fixing earns about 0 in 40 days, and the logged behaviour about 40.
    assert played.returns.mean() > 60

import io

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import EpisodeRecorder, learn_from_log, record_log
from beliefgym.agents.model_based.logs.options import LogOptions
from beliefgym.agents.model_based.logs.table import read_log
from beliefgym.agents.task import Task
from beliefgym.envs import make_env
from beliefgym.models import ExactFilter

CLEAN = """episode,light,action,reward,terminated,truncated
a,red,wait,0,False,False
a,green,go,1.5,True,False
b,red,go,-1,False,False
b,,wait,0,False,True
"""


def read(text, tmp_path, **options):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return read_log(tmp_path / "log.csv", LogOptions(**options))


def assert_same(log, other):
    for ours, theirs in zip(log.episodes, other.episodes, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert [each[1:] for each in (*log.columns, log.actions)] == [
        each[1:] for each in (*other.columns, other.actions)
    ]


@pytest.fixture(scope="module")
def tiger_log():
    return record_log("Tiger", 4000)


def test_a_log_is_read_as_arrivals(tmp_path):
    episodes, [light], [actions], *_ = read(CLEAN, tmp_path)
    assert (light.labels, actions.labels) == (["green", "red"], ["go", "wait"])
    assert episodes.actions.tolist() == [-1, 1, 0, -1, 0, 1]
    np.testing.assert_array_equal(episodes.readings[:, 0], [1, 0, np.nan, 1, np.nan, np.nan])
    assert episodes.rewards.tolist() == [0, 0, 1.5, 0, -1, 0]
    assert episodes.ended.tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace("1.5", "1,5"),
        lambda text: text.replace(",", " , ").replace("\n", "\n\n"),
        lambda text: "Crossing, second week\n" + text,
        lambda text: text.replace("True", "1").replace("False", "0"),
        lambda text: text.replace("True", "TRUE").replace("False", ""),
        lambda text: text.replace("b,,", "b,n/a,").replace("0,False,F", "0,FALSE,F"),
        lambda text: text.replace("episode", "Episode").replace("reward", "REWARD"),
        lambda text: "\n".join(text.splitlines()[i] for i in (0, 1, 3, 2, 4)),
        lambda text: pd.read_csv(io.StringIO(text)).to_csv(),
        lambda text: (
            pd.read_csv(io.StringIO(text))
            .assign(t=[0, 1, 0, 1])
            .iloc[[1, 3, 0, 2]]
            .to_csv(index=False)
        ),
    ],
)
def test_logs_as_people_save_them(change, tmp_path):
    assert_same(read(change(CLEAN), tmp_path), read(CLEAN, tmp_path))


def test_a_frame_reads_like_its_file(tmp_path):
    assert_same(read_log(pd.read_csv(io.StringIO(CLEAN))), read(CLEAN, tmp_path))


def test_next_columns_give_the_last_observation_and_are_no_sensor(tmp_path):
    log = read("episode,x,action,reward,next_x\n0,0,0,0,1\n0,1,0,1,2\n", tmp_path)
    assert [column[:2] for column in log.columns] == [("x", 3)]
    assert log.episodes.readings.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1.5", "lots", "line 3: 'lots' in column 'reward' is not a number"),
        ("1.5", "", "line 3: the reward is missing"),
        ("1.5", "inf", "line 3: the reward is infinite"),
        ("1.5", "-inf", "line 3: the reward is infinite"),
        ("a,red,wait", "a,red,", "line 2: the action is missing"),
        ("b,red", ",red", "line 4: the episode is missing"),
        ("b,", "a,", "line 3: the episode ends here"),
        ("1.5,True", "1.5,2", "line 3: terminated must be true or false"),
        ("b,red", "b,Red", "line .: '.ed' in column 'light' differs from '.ed' only in case"),
        ("b,red", "b,#REF!", "line 4: '#REF!' in column 'light' is a spreadsheet's error"),
        ("b,red,go", "b,red,GO", "line .: .* in column 'action' differs"),
        ("b,red", "A,red", "line 4: 'A' in column 'episode' differs"),
        ("reward", "pay", 'no column named .reward.. Add reward="COLUMN"'),
        ("terminated", "done", "several columns that could be observations"),
        ("light", "step", "observation column"),
        ("truncated", "Action", "two columns"),
    ],
)
def test_a_damaged_log_names_the_cause(old, new, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(CLEAN.replace(old, new), tmp_path)


def test_faults_in_a_frame_name_the_row(tiger_log):
    with pytest.raises(ValueError, match="row 8: a step of this episode is repeated or left out"):
        learn_from_log(tiger_log.drop(7))
    with pytest.raises(ValueError, match=r"row 0: observation is 7; it must be .* 0 to 2"):
        learn_from_log(tiger_log.replace({"observation": {2: 7}}), "Tiger")
    with pytest.raises(ValueError, match="row 0: '#REF!' in column 'observation' is not a number"):
        learn_from_log(
            tiger_log.astype({"observation": object}).replace({"observation": {2: "#REF!"}})
        )
    with pytest.raises(ValueError, match="different words"):
        learn_from_log(tiger_log.assign(observation=[f"at {row}" for row in tiger_log.index]))


@pytest.mark.slow
def test_a_log_gives_a_policy_and_an_honest_likelihood(tmp_path):
    world = "TemperatureTracker"
    record_log(world, 6000).to_csv(tmp_path / "log.csv", index=False)
    fit = learn_from_log(tmp_path / "log.csv", discount=0.95, effort=0.2)
    assert fit.agent.steps == sum(fit.action_counts.values()) == 6000
    assert not fit.rare_actions
    assert evaluate(fit.agent, world, 300).discounted_returns.mean() > 16.3
    other = record_log(world, 6000, seed=1).fillna({"action": 0})
    actions, readings = (other[n].to_numpy(int).reshape(-1, 101) for n in ("action", "observation"))
    true = ExactFilter(make_env(world).unwrapped.model).log_likelihood(actions[:, :-1], readings)
    assert fit.held_out.steps == 3000
    assert fit.held_out.log_likelihood == pytest.approx(true.mean() / 101, abs=0.12)
    assert fit.held_out.log_likelihood > fit.held_out.baseline


def test_missing_readings_are_allowed_in_the_log_and_afterwards(tiger_log):
    gaps = np.random.default_rng(0).random(len(tiger_log)) < 0.2
    log = tiger_log.assign(observation=tiger_log.observation.mask(gaps))
    agent = learn_from_log(log, "Tiger", effort=0.3).agent
    assert agent.model.sensors["observation"][-1] == "missing"
    assert evaluate(agent, "Tiger", 500).discounted_returns.mean() > 15
    assert agent.predict(np.nan)[0] == 0


@pytest.mark.parametrize("states", ["observed", "hidden"])
def test_actions_that_the_log_barely_covers_are_named_and_an_untried_one_is_avoided(states):
    class Timid:
        rng = np.random.default_rng(0)

        def predict(self, observation, state, episode_start, deterministic):
            return self.rng.choice(4, p=[0, 0.5, 0.005, 0.495]), None

    fit = learn_from_log(
        record_log("SlipperyGrid", 1500, Timid()), "SlipperyGrid", states=states, effort=0.1
    )
    assert fit.rare_actions == ["0", "2"]
    assert 0 not in fit.agent.predict(np.setdiff1d(np.arange(11), [3, 6]))[0]


@pytest.mark.slow
def test_logged_states_become_the_models_states():
    log = record_log("NoisyRobotCenter", 3000, states=True)
    log["hidden_state"] = log.hidden_state.where(log.episode % 3 == 0)
    learned = learn_from_log(log, effort=0.2).model.tabulate()
    true = make_env("NoisyRobotCenter").unwrapped.model
    np.testing.assert_allclose(
        learned.transition_table.toarray(), true.transition_table.toarray(), atol=0.1
    )
    np.testing.assert_allclose(learned.rewards, true.rewards, atol=0.15)


def test_words_name_the_model_and_survive_saving(tmp_path):
    log = pd.concat(
        pd.read_csv(io.StringIO(CLEAN)).assign(episode=[k, k, -k, -k]) for k in range(1, 40)
    )
    learn_from_log(log, effort=0.1).agent.save(tmp_path / "agent.npz")
    agent = load_agent(tmp_path / "agent.npz")
    assert agent.model.action_names == ("go", "wait")
    assert (
        agent.model.action_names[agent.predict(agent.columns[0].labels.index("red"))[0]] == "wait"
    )


def test_a_log_without_last_observations_still_gives_the_optimum():
    log = record_log("FrozenLake-v1", 12_000).dropna(subset="action")
    fit = learn_from_log(log, "FrozenLake-v1", states="observed")
    assert fit.model.state_names[-1] == "ended"
    assert evaluate(fit.agent, "FrozenLake-v1", 200).discounted_returns.mean() > 0.42


@pytest.mark.slow
def test_a_factored_log_without_last_observations_still_knows_what_ends_an_episode():
    log = record_log("Blackjack-v1", 8000).dropna(subset="action")
    agent = learn_from_log(log, "Blackjack-v1", states="observed").agent
    assert [agent.predict((total, 10, 0))[0] for total in (9, 20)] == [1, 0]
    model = agent.model.tabulate()
    hit_on_twenty = np.ravel_multi_index((20, 10, 0, 0), agent.model.observation_sizes) * 2 + 1
    assert (model.transition_table @ model.terminal)[hit_on_twenty] == pytest.approx(
        12 / 13, abs=0.06
    )


def test_a_model_too_large_for_tables_is_scored_from_its_own():
    bits = np.random.default_rng(0).integers(2, size=(1000, 25))
    log = pd.DataFrame(bits).add_prefix("bit ").assign(episode=0, action=0, reward=0.0)
    options = {"states": "observed", "planner": "pomcp", "simulations": 5, "horizon": 5}
    fit = learn_from_log(log, observations=list(log.columns[:25]), **options)
    assert fit.held_out.log_likelihood == pytest.approx(-25 * np.log(2), abs=0.05)


def test_an_agent_from_a_log_can_go_on_in_the_env():
    agent = learn_from_log(record_log("SlipperyGrid", 200), "SlipperyGrid", states="observed").agent
    assert evaluate(agent.learn(2000), "SlipperyGrid").discounted_returns.mean() > 0.77


def test_one_step_is_a_log():
    fit = learn_from_log(pd.DataFrame({"episode": [0], "x": [1], "action": [0], "reward": [1.0]}))
    assert fit.held_out is None
    assert fit.agent.predict(1)[0] == 0


def test_the_recorder_keeps_exactly_what_was_played(tmp_path):
    env, played = EpisodeRecorder(gym.make("Blackjack-v1")), []
    env.reset(seed=1)
    for episode in range(20):
        observation, over = env.reset()[0], False
        while not over:
            after, reward, over, _, _ = env.step(action := int(observation[0] < 17))
            played.append((episode, *observation, action, reward, over))
            observation = after
    env.reset()
    env.write(tmp_path / "log.csv")
    frame = pd.read_csv(tmp_path / "log.csv")
    assert len(frame) == len(played) + 20
    steps = frame.dropna().drop(columns=["step", "truncated"])
    assert list(steps.itertuples(index=False, name=None)) == played


def test_a_recorded_learner_reads_back_as_its_own_experience():
    env = EpisodeRecorder(make_env("Thermostat"))
    agent = make_agent("bayes-net", env, effort=0.05).learn(250)
    for ours, theirs in zip(read_log(env.to_frame()).episodes, agent.episodes, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_any_env_can_be_recorded():
    frame = record_log("Pendulum-v1", 5)
    assert frame.filter(like="observation").shape == (6, 3)
    assert frame.action.abs().max() <= 2
    with pytest.raises(ValueError, match="reveal_state"):
        record_log(make_env("Tiger"), 5, states=True)


def resaved(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()))


DAYS = ["2020-01-01", "2020-01-02"] * 2


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.reset_index(),
        lambda log: resaved(resaved(log)),
        lambda log: log.set_index("episode"),
        lambda log: log.assign(step=[0, 1, 0, 1]).iloc[[1, 0, 3, 2]].set_index(["episode", "step"]),
        lambda log: log.assign(time=DAYS).iloc[[1, 0, 3, 2]],
        lambda log: log.assign(time=pd.to_datetime(DAYS)).iloc[[1, 0, 3, 2]],
        lambda log: log.assign(time=["9:00", "10:00"] * 2),
    ],
)
def test_indexes_and_dates_give_the_clean_log(change, tmp_path):
    assert_same(read_log(change(pd.read_csv(io.StringIO(CLEAN)))), read(CLEAN, tmp_path))


@pytest.mark.parametrize("name", ["Next_X", "next x", "nextX", "x_next"])
def test_the_next_observation_is_no_sensor_however_it_is_spelled(name, tmp_path):
    text = "episode,x,action,reward,{}\n0,0,0,0,1\n0,1,0,1,2\n"
    assert_same(read(text.format(name), tmp_path), read(text.format("next_x"), tmp_path))


@pytest.mark.parametrize(
    ("name", "message"),
    [("terminal", "several columns"), ("next_state", r'observations=\["x"\]'), ("step", "line 4")],
)
def test_a_column_that_would_be_misread_is_refused(name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(f"episode,x,action,reward,{name}\n0,0,0,0,1\n0,1,0,1,0\n0,1,0,1,x\n", tmp_path)


def test_the_last_observation_may_carry_the_ending_but_no_reward(tmp_path):
    text = "episode,x,action,reward,terminated\n0,0,0,1,0\n0,1,,{},1\n1,0,0,1,0\n1,0,,,0\n"
    assert read(text.format(0), tmp_path).episodes.ended.tolist() == [False, True, False, False]
    with pytest.raises(ValueError, match="line 3: a reward belongs"):
        read(text.format(5), tmp_path)


def crossing(**columns):
    """Twenty episodes of five steps."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.arange(100) // 5, "light": rng.choice(["red", "green"], 100)})
    return log.assign(action=rng.integers(3, size=100), reward=rng.random(100)).assign(**columns)


def test_two_columns_of_words_are_two_sensors():
    log = crossing(road=["wet", "wet", "dry", "icy"] * 25)
    assert len(read_log(log, LogOptions(observations=["light", "road"])).columns) == 2


@pytest.mark.parametrize("taken", [(5, 15, 25), (-1, 1, 1), (0.5, 1, 1.5)])
def test_numbers_that_may_be_names_are_not_spread_into_a_range(taken, tmp_path):
    log = crossing(action=lambda log: np.take(taken, log.action))
    with pytest.raises(ValueError, match=r"line \d+: action .* literal=\[.action.\]"):
        read(log.to_csv(index=False), tmp_path)
    episodes, _, [actions], *_ = read_log(log, LogOptions(literal=["action"]))
    assert [float(actions.labels[a]) for a in episodes.actions if a >= 0] == log.action.tolist()


def test_an_action_left_out_of_a_full_range_keeps_its_number():
    assert read_log(crossing(action=[0, 1, 3, 3] * 25)).actions[0][1:3] == (4, 0)


def test_a_literal_column_keeps_na_and_case():
    log = crossing(light=["NA", "Aa", "aa", None] * 25)
    assert read_log(log, LogOptions(literal="light")).columns[0].labels == ["Aa", "NA", "aa"]


def test_an_envs_columns_are_never_swapped():
    space = gym.spaces.Dict(dict.fromkeys(["left", "right"], gym.spaces.Box(0, 9, ())))
    task = Task("bayes-net", space, gym.spaces.Discrete(1), 0.9, None, 0)
    log = pd.DataFrame({"episode": [0], "Right": 2, "LEFT": 1, "action": 0, "reward": 0})
    assert read_log(log, task=task).episodes.readings[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match="neither by name nor in order"):
        read_log(log.rename(columns={"LEFT": "port"}), task=task)


def test_a_word_seen_only_at_the_end_is_kept(tmp_path):
    log = read("episode,x,action,reward,next_x\n0,a,0,0,b\n0,b,0,1,goal\n", tmp_path)
    assert log.episodes.readings.ravel().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%b %d, %Y",
        "%d-%b-%y",
        "%Y/%m/%d",
        "%m/%d/%y %H:%M",
        "%d %B %Y %I:%M:%S %p",
        "%Y-%m-%d %I:%M %p",
    ],
)
def test_dates_in_any_form_order_the_rows(form, tmp_path):
    log = crossing(Date=pd.date_range("2023-12-29", periods=100, freq="25h").strftime(form))
    backwards = log.iloc[np.arange(100).reshape(20, 5)[:, ::-1].ravel()]
    assert_same(read(backwards.to_csv(index=False), tmp_path), read_log(crossing()))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "02/01/2024"] * 2, "line .: '0./0./2024' can be read as several dates"),
        (["23:59", "0:01"] * 2, "line 3: '0:01' may be past midnight"),
        (["2024-01-01", "2024-01-02", "soon", "2024-01-02"], "line 4: cannot read 'soon'"),
        (["31/01/2024", "", "30/01/2024", "31/01/2024"], "line 3: cannot read ''"),
    ],
)
def test_times_that_leave_the_order_in_doubt_are_refused(times, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(pd.read_csv(io.StringIO(CLEAN)).assign(time=times).to_csv(index=False), tmp_path)


def test_a_word_given_to_predict_is_told_to_come_with_its_label():
    agent = learn_from_log(pd.read_csv(io.StringIO(CLEAN)), effort=0.1).agent
    with pytest.raises(ValueError, match="by label"):
        agent.predict("red")

"""`agent.start_episode().act(row)`: labels, names, gaps, and actions that a person overrode."""

import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from beliefgym import load_agent, make_agent
from beliefgym.agents import Agent, learn_from_log, record_log
from beliefgym.envs import make_env
from beliefgym.models import MDP, DecisionNetwork, FunctionModel


class Echo(Agent):
    """Keeps the observations that it is shown. It has no filter, and cannot be overridden."""

    def initial_state(self, keys):
        self.shown = []
        return (keys,)

    def act(self, observations, state, starts, deterministic):
        self.shown.append(observations)
        return np.zeros(len(starts), int), state


def echo(observation_space):
    env = gym.Env()
    env.observation_space, env.action_space = observation_space, spaces.Discrete(2)
    agent = make_agent(Echo, env)
    return agent, agent.start_episode()


@pytest.mark.parametrize(
    ("name", "world", "options"),
    [
        ("random", "Tiger", {}),
        ("memoryless", "TemperatureTracker", {}),
        ("qmdp", "Thermostat", {}),
        ("qmdp", "FrozenLake-v1", {}),
        ("qmdp", "Tiger", {"filter": "particle"}),
        ("pomcp", "Tiger", {"simulations": 20}),
        ("pomcp", "LightDark", {"simulations": 20}),
        ("lqg", "ContinuousThermostat", {}),
        ("mppi", "Localization", {"particles": 50}),
        ("bayes-net", "TemperatureTrackerMixed", {"ica": True}),
        ("ppo", "Blackjack-v1", {}),
        ("ppo-stack", "CartPole-v1", {}),
        ("ppo-belief", "Tiger", {}),
        ("recurrent-ppo", "Thermostat", {}),
        ("sac", "ContinuousThermostat", {"frames": 2}),
    ],
)
def test_every_agent_acts_as_predict_does_then_takes_a_gap_and_an_override(name, world, options):
    if name in ("ppo", "ppo-stack", "ppo-belief", "recurrent-ppo", "sac"):
        pytest.importorskip("sb3_contrib")
    env = make_env(world)
    env.action_space.seed(0)
    live = make_agent(name, env, **options).start_episode()
    twin = make_agent(name, env, **options)
    observation, _ = env.reset(seed=1)
    state = None
    for _ in range(4):
        advice = live.act(observation)
        expected, state = twin.predict(observation, state)
        assert np.array_equal(live.action, expected)
        names = getattr(getattr(env.unwrapped, "model", None), "action_names", None)
        assert np.array_equal(advice, names[expected] if names else expected)
        observation, _, ended, *_ = env.step(live.action)
        if ended:
            break
    live.act(None, taken=env.action_space.sample())
    assert live.action in env.action_space


def test_the_tiger_is_tracked_by_name_through_a_gap_and_an_override():
    live = make_agent("qmdp", "Tiger").start_episode()
    assert live.belief is None
    assert live.act(None) == "listen"
    assert live.act("hear-left") == "listen"
    assert live.act({"observation": None}) == "listen"
    assert live.belief == pytest.approx({"tiger-left": 0.85, "tiger-right": 0.15})
    as_advised = pickle.loads(pickle.dumps(live))
    assert as_advised.act({"observation": "hear-left", "note": "loud"}) == "open-right"
    # Opening a door hides the tiger anew, so what is heard next says nothing.
    assert live.act("hear-left", taken="open-left") == "listen"
    assert live.belief["tiger-left"] == pytest.approx(0.5)


def test_a_baselines_belief_names_the_states():
    pytest.importorskip("sb3_contrib")
    live = make_agent("ppo-belief", "Tiger").start_episode()
    live.act(None)
    assert live.belief == pytest.approx({"tiger-left": 0.5, "tiger-right": 0.5})


@pytest.mark.parametrize("name", ["random", "memoryless", "qmdp", "bayes-net"])
def test_a_loaded_agent_keeps_the_names_of_its_env(name, tmp_path):
    make_agent(name, "Tiger").save(tmp_path / "agent.npz")
    live = load_agent(tmp_path / "agent.npz").start_episode()
    assert live.act("hear-left") in ("listen", "open-left", "open-right")
    assert live.act("hear-right", taken="listen") in ("listen", "open-left", "open-right")


def test_the_rows_of_a_recorded_log_are_read_as_they_are():
    agent = make_agent("qmdp", "Thermostat")
    log = record_log("Thermostat", 30, agent).iloc[:30]
    for rows in (
        log.to_dict("records"),
        [log.loc[i] for i in log.index],
        [log[i : i + 1] for i in log.index],
    ):
        live = agent.start_episode()
        advised = [agent.model.action_names.index(live.act(row)) for row in rows]
        assert advised == log.action.tolist()


def test_a_stack_of_frames_holds_the_action_that_was_really_taken():
    pytest.importorskip("sb3_contrib")
    agent = make_agent("ppo-stack", "Tiger")
    stacks = set()
    for taken in ("listen", "open-left", "open-right"):
        live = agent.start_episode()
        live.act(2)
        live.act("hear-left", taken=taken)
        stacks.add(live._state.inputs.tobytes())
    assert len(stacks) == 3


def test_a_number_is_the_envs_action_unless_a_log_named_the_actions_so():
    live = make_agent("qmdp", "TemperatureTracker").start_episode()
    assert [live._as_actions(taken)[0] for taken in (10, "10", "20")] == [10, 0, 10]
    doses = np.tile([1, 2, 50], 40)
    log = pd.DataFrame(
        {"episode": np.arange(120) // 10, "pain": 0, "action": doses, "reward": doses}
    )
    live = learn_from_log(log, literal=["action"], states="observed").agent.start_episode()
    assert live.act({"pain": 0}) == "50"
    assert [live._as_actions(taken)[0] for taken in (1, 2.0, "50")] == [0, 1, 2]
    with pytest.raises(ValueError, match="Unknown action '0'"):
        live.act({"pain": 0}, taken=0)


def test_a_gap_in_an_observed_state_is_predicted():
    wear = MDP(
        [[[0.6, 0.4], [0, 1]], [[1, 0], [1, 0]]],
        [[1, 0], [-0.5, 0]],
        0.5,
        start=0,
        state_names=["good", "bad"],
        action_names=["run", "fix"],
    )
    live = make_agent("qmdp", wear).start_episode()
    assert [live.act(row) for row in ("good", None)] == ["run", "run"]
    assert live.belief == pytest.approx({"good": 0.6, "bad": 0.4})
    live.act(np.nan)
    assert live.belief["good"] == pytest.approx(0.36)
    assert live.act("good") == "run"
    assert live.belief == {"good": 1, "bad": 0}


def test_the_readings_beside_a_gap_are_still_evidence():
    network = DecisionNetwork(
        states={"weather": ["dry", "wet"]},
        sensors={"grass": ["dry", "wet"], "sky": ["blue", "grey"]},
        actions=["wait"],
        step={
            "weather": (["previous weather"], np.eye(2)),
            "grass": (["weather"], [[0.9, 0.1], [0.2, 0.8]]),
            "sky": (["weather"], [[0.7, 0.3], [0.4, 0.6]]),
        },
    )
    live = make_agent("qmdp", network).start_episode()
    live.act({"grass": "wet"})
    assert live.belief["wet"] == pytest.approx(0.8 / 0.9)
    live.act({"grass": pd.NA, "sky": "blue"})
    assert live.belief["wet"] == pytest.approx(0.8 * 0.4 / (0.8 * 0.4 + 0.1 * 0.7))


@pytest.mark.slow
def test_a_likelihood_of_your_own_is_never_shown_a_gap():
    def log_likelihood(states, action, reading):
        assert np.isfinite(reading).all()
        return -np.square(states - reading).sum(axis=1)

    model = FunctionModel(
        start=lambda count, rng: rng.normal(size=(count, 1)),
        transition=lambda states, action, rng: states + action - 0.5,
        observe=lambda states, action, rng: states + rng.normal(size=states.shape),
        weigh=log_likelihood,
        reward=lambda states, action, reached: -np.abs(reached[:, 0]),
        action_names=["down", "up"],
    )
    live = make_agent("pomcp", model, simulations=50, particles=200, depth=3).start_episode()
    assert [live.act(row) for row in ([3.0], [None])] == ["down", "down"]


def test_an_agent_without_a_filter_is_shown_the_latest_value():
    agent, live = echo(spaces.Dict(mode=spaces.Discrete(3), place=spaces.Box(-9, 9, (2,))))
    with pytest.raises(ValueError, match="no filter"):
        live.act({"mode": None, "place": [1, 2]})
    live.act({"mode": 2, "place": [1, 2], "time": 0})
    live.act({"place": [None, 5], "time": 1})
    live.act({"mode": 1.0, "place_0": 7, "place_1": "n/a"})
    assert [each["mode"].tolist() for each in agent.shown] == [[2], [2], [1]]
    assert [each["place"].tolist() for each in agent.shown] == [[[1, 2]], [[1, 5]], [[7, 5]]]
    assert agent.shown[-1]["mode"].dtype == np.int64


def test_another_column_is_not_taken_for_the_only_reading():
    agent, live = echo(spaces.Discrete(5))
    live.act({"observation": 3, "day": 0})
    live.act({"day": 1})
    assert np.ravel(agent.shown).tolist() == [3, 3]


def test_images_and_text_pass_through():
    space = spaces.Dict(image=spaces.Box(0, 255, (40, 40, 3), np.uint8), mission=spaces.Text(9))
    agent, live = echo(space)
    image = np.full((40, 40, 3), 7, np.uint8)
    live.act({"image": image, "mission": "go"})
    live.act({"image": None, "mission": None})
    for shown in agent.shown:
        assert shown["mission"].tolist() == ["go"]
        assert shown["image"].dtype == np.uint8
        assert np.array_equal(shown["image"], [image])


def test_an_agent_that_cannot_be_overridden_says_so():
    _, live = echo(spaces.Discrete(2))
    assert live.act(1) == live.act(0, taken=0) == 0
    with pytest.raises(ValueError, match="with_actions"):
        live.act(0, taken=1)
    with pytest.raises(ValueError, match="Illegal action 2"):
        live.act(0, taken=2)


@pytest.fixture(scope="module")
def crossing():
    """A log of words, in which going pays on green and is fined on red."""
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "car": np.arange(1200) // 20,
            "Light": rng.choice(["green", "red"], 1200),
            "lane": rng.integers(2, size=1200),
            "move": rng.choice(["go", "wait"], 1200),
        }
    )
    log["pay"] = (log.move == "go") * np.where(log.Light == "green", 1, -5)
    options = {"episode": "car", "action": "move", "reward": "pay", "states": "observed"}
    return log, learn_from_log(log, observations=["Light", "lane"], **options).agent


def test_an_agent_from_a_log_takes_its_rows_and_answers_in_its_words(crossing, tmp_path):
    log, agent = crossing
    agent.save(tmp_path / "agent.npz")
    live = load_agent(tmp_path / "agent.npz").start_episode()
    rows = log[:20].assign(last=log.move.shift())
    advice = [live.act(row, taken=row["last"]) for _, row in rows.iterrows()]
    assert advice == rows.Light.map({"green": "go", "red": "wait"}).tolist()
    # The log had no gap, and the light still counts when the lane is unknown.
    assert live.act({"light": "green", "lane": None}) == live.act(["green", 1]) == "go"
    assert live.act({"Light": "red"}) == live.act({}) == "wait"


@pytest.mark.parametrize(
    ("row", "taken", "message"),
    [
        ({"Lihgt": "red", "lane": 0}, None, "has no 'Light'"),
        ({"Light": "gren", "lane": 0}, None, "Did you mean 'green'"),
        ({"Light": 1, "lane": 0}, None, "Unknown value of 'Light'"),
        ({"Light": "red", "lane": "left"}, None, "'lane' must be a number"),
        ({"Light": "red", "lane": 7}, None, "lane is 7"),
        ({"Light": "red", "lane": np.inf}, None, "infinite"),
        ({"Light": "red", "lane": [0, 1]}, None, "must be one value"),
        (pd.DataFrame({"Light": ["red"] * 2, "lane": 0}), None, "one row at a time"),
        ([0, 1, 1], None, "does not fit"),
        ({"Light": "red", "lane": 0}, "wiat", "Did you mean 'wait'"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(crossing, row, taken, message):
    live = crossing[1].start_episode()
    with pytest.raises(ValueError, match="first row"):
        live.act({"Light": "green", "lane": 0}, taken="go")
    live.act({"Light": "green", "lane": 0})
    with pytest.raises(ValueError, match=message):
        live.act(row, taken)
    assert (live.steps, live.action) == (1, 0)

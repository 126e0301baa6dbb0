import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformAction, TransformObservation

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents import solve_pomdp
from beliefgym.envs import make_env
from beliefgym.models import MDP, POMDP, DecisionNetwork
from beliefgym.models.errors import UnsuitableError

LISTENING = [[0.85, 0.15, 0], [0.15, 0.85, 0]]


class Sealed(gym.Env):
    """Plays another env, of which nothing can be reached but `reset` and `step`."""

    def __init__(self, inner):
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.steps = 0

        def step(action):
            self.steps += 1
            return *inner.step(action)[:4], {}

        self.step = step
        self.reset = lambda seed=None, options=None: (inner.reset(seed=seed)[0], {})


def learner(env, steps, **options):
    return make_agent("bayes-net", env, **{"effort": 0.25} | options).learn(steps)


def score(agent, env, episodes=300):
    return evaluate(agent, env, episodes).discounted_returns.mean()


@pytest.fixture(scope="module")
def tiger():
    env = Sealed(make_env("Tiger"))
    return learner(env, 4000, discount=0.95, effort=0.5), env


def test_it_learns_to_listen_through_an_env_that_exposes_nothing(tiger):
    agent, env = tiger
    assert env.steps == agent.steps == 4000
    assert agent.model.n_states == 2
    assert agent.predict(2)[0] == 0
    assert score(agent, "Tiger") > 0.9 * score(make_agent("point-based", "Tiger"), "Tiger")


def test_the_model_is_an_ordinary_one(tiger, tmp_path):
    model = tiger[0].model
    model.plot(tmp_path / "tiger.png")
    model.write(tmp_path / "tiger.pomdp")
    model.save(tmp_path / "tiger.npz")
    assert (tmp_path / "tiger.png").stat().st_size > 1000
    assert POMDP.read(tmp_path / "tiger.pomdp").n_actions == 3
    assert DecisionNetwork.load(tmp_path / "tiger.npz") == model
    heard = model.tabulate().observations[0].toarray().max(axis=1)
    np.testing.assert_allclose(heard, 0.85, atol=0.035)
    optimum = solve_pomdp(model.tabulate()).lower
    assert score(make_agent("point-based", "Tiger"), make_env(model), 2000) == pytest.approx(
        optimum, abs=2.5
    )


@pytest.mark.slow
def test_a_loaded_agent_acts_alike_in_a_new_process(tiger, tmp_path):
    tiger[0].save(tmp_path / "agent.npz")
    program = (
        "import beliefgym, sys; agent = beliefgym.load_agent(sys.argv[1]);"
        "print(beliefgym.evaluate(agent, 'Tiger', 20).returns.tolist())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "agent.npz"], text=True
    )
    assert printed.strip() == str(evaluate(tiger[0], "Tiger", 20).returns.tolist())


def test_a_loaded_agent_goes_on_learning_as_the_saved_one_would(tmp_path):
    agent = learner("Tiger", 700, seed=3)
    agent.save(tmp_path / "agent.npz")
    loaded = load_agent(tmp_path / "agent.npz", make_env("Tiger"))
    assert loaded.learn(450).model == agent.learn(450).model
    assert loaded.steps == 1150
    with pytest.raises(ValueError, match="with an env"):
        load_agent(tmp_path / "agent.npz").learn(10)


def test_an_observed_state_gives_an_mdp_and_its_optimum(tmp_path):
    agent = learner("CliffWalking-v1", 4000)
    assert isinstance(agent.model, MDP)
    assert score(agent, "CliffWalking-v1", 1) == pytest.approx(-12.247898)
    agent.model.plot(tmp_path / "cliff.png")


@pytest.mark.slow
def test_endings_are_learned_along_with_the_hidden_states():
    agent = learner("SlipperyGridFog", 6000, effort=0.5)
    assert agent.model.tabulate().terminal.sum() == 2
    assert score(agent, "SlipperyGridFog", 3000) > 0.6


class Lock(gym.Env):
    """One action of four leads on, and the others back to the start: random play never opens it."""

    observation_space, action_space = spaces.Discrete(25), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = self.place + 1 if action == self.place**2 % 7 % 4 else 0
        return self.place, float(self.place == 24), self.place == 24, False, {}


def test_exploration_reaches_what_random_play_cannot():
    env = TimeLimit(Lock(), 100)
    assert evaluate(learner(env, 6000), env, 1).lengths[0] == 24


def test_a_trap_is_not_worth_waiting_out():
    falls = [[[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]] * 2
    agent = learner(MDP(falls, np.zeros((3, 2)), start=0), 3000, states="observed")
    assert agent.steps == 3000
    assert len(agent.episodes.firsts) > 100


def machines(count):
    """A ring of machines, each likelier to fail if the one before it has. Action i restarts one."""
    names, step = [f"observation_{i}" for i in range(count)], {}
    for i, name in enumerate(names):
        works = np.tile([[[0.05], [0.5]], [[0.05], [0.95]]], count)
        works[..., i] = 1
        parents = [f"previous {names[i - 1]}", f"previous {name}", "action"]
        step[name] = parents, np.stack([1 - works, works], axis=-1)
    utilities = {f"{name} works": ([name], [0, 1]) for name in names}
    return DecisionNetwork(dict.fromkeys(names, 2), {}, count, step, utilities=utilities)


@pytest.mark.slow
def test_the_structure_of_a_factored_world_is_recovered():
    world = machines(6)
    agent = learner(Sealed(make_env(world)), 5000, discount=0.95)
    assert set(agent.model.two_slices.arcs) == set(world.two_slices.arcs)
    assert sorted(tuple(own.parents) for own in agent.model.utilities.values()) == [
        (n,) for n in world.states
    ]
    assert score(agent, world) > 0.98 * score(make_agent("qmdp", world), world)


def test_it_generalises_to_combinations_that_it_has_not_seen():
    world = machines(8)
    agent = learner(make_env(world), 2500, states="observed")
    seen = np.unique(agent.episodes.readings @ 2 ** np.arange(8)[::-1])
    rows = np.setdiff1d(np.arange(256), seen) * 8
    assert len(rows) >= 5
    learned, true = (m.tabulate().transition_table[rows].toarray() for m in (agent.model, world))
    assert np.abs(learned - true).sum(axis=1).mean() / 2 < 0.25


def test_known_parents_and_tables_of_an_observed_world_are_kept():
    world = machines(3)
    parents = {
        "observation_0": list(world.two_slices.parents["observation_0"]),
        "observation_1": [],
    }
    table = world.two_slices.tables["observation_0"]
    net = learner(
        world, 600, states="observed", parents=parents, tables={"observation_0": table}
    ).model.two_slices
    np.testing.assert_allclose(net.tables["observation_0"], table)
    assert not net.parents["observation_1"]


def test_a_known_sensor_is_kept_and_names_the_hidden_states():
    sensor = make_env("NoisyRobot").unwrapped.model.observations[0].toarray()
    known = {"parents": {"observation": ["state"]}, "tables": {"observation": sensor}}
    model = learner("NoisyRobot", 2000, states=5, **known).model.tabulate()
    np.testing.assert_allclose(model.observations[0].toarray(), sensor, atol=1e-9)
    np.testing.assert_allclose(
        model.transitions[1].toarray()[2], [0, 0.25, 0.25, 0.5, 0], atol=0.12
    )


def test_a_known_hidden_structure_is_filled_in():
    stays = [[0.95, 0.05], [0.05, 0.95]]
    parents = {
        "rain": ["previous rain"],
        "lamp": ["action"],
        "observation_0": ["rain"],
        "observation_1": ["lamp"],
    }
    tables = [stays, np.eye(2), [[0.8, 0.2], [0.2, 0.8]], stays]
    world = DecisionNetwork(
        {"rain": 2, "lamp": 2},
        {"observation_0": 2, "observation_1": 2},
        2,
        {name: (own, table) for (name, own), table in zip(parents.items(), tables, strict=True)},
        utilities={"fits": (["rain", "lamp"], np.eye(2))},
    )
    agent = learner(world, 2000, states={"rain": 2, "lamp": 2}, parents=parents)
    assert set(agent.model.two_slices.arcs) == set(world.two_slices.arcs)
    np.testing.assert_allclose(agent.model.two_slices.tables["rain"], stays, atol=0.03)
    assert score(agent, world) > 0.97 * score(make_agent("qmdp", world), world)


@pytest.mark.parametrize("count", [1, 4])
def test_the_number_of_states_may_be_fixed(count):
    assert learner("Tiger", 400, states=count).model.n_states == count


@pytest.mark.parametrize(
    "options",
    [
        {"planner": "qmdp", "filter": "particle", "particles": 200},
        {"planner": "lookahead", "depth": 2},
        {"planner": "pomcp", "simulations": 50},
    ],
)
def test_any_planner_and_either_filter(options):
    assert score(learner("NoisyRobot", 600, states="hidden", **options), "NoisyRobot", 30) > 12


def shown_as(space, show):
    env = TransformObservation(make_env("SlipperyGrid"), show, space)
    return TransformAction(env, lambda action: action - 5, spaces.Discrete(4, start=5))


@pytest.mark.parametrize(
    ("space", "show"),
    [
        (spaces.Discrete(11, start=-3), lambda o: o - 3),
        (spaces.MultiDiscrete([3, 4], start=[1, 1]), lambda o: np.array(divmod(o, 4)) + 1),
        (
            spaces.MultiBinary([2, 2]),
            lambda o: (o >> np.arange(4) & 1).reshape(2, 2).astype(np.int8),
        ),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4)]), lambda o: divmod(o, 4)),
        (
            spaces.Dict(action=spaces.Discrete(3), rest=spaces.Tuple([spaces.Box(0, 1, (1,))])),
            lambda o: {"action": o // 4, "rest": (np.float32([o % 4 / 4]),)},
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_space(space, show, tmp_path):
    agent = learner(shown_as(space, show), 2500, states="observed")
    agent.save(tmp_path / "agent.npz")
    assert score(load_agent(tmp_path / "agent.npz"), lambda: shown_as(space, show), 100) > 0.7


@pytest.mark.slow
def test_behind_ica_it_finds_the_component_that_carries_the_state():
    agent = learner("TemperatureTrackerMixed", 8000, ica=True)
    assert [len(values) for values in agent.model.sensors.values()] == [11]
    assert score(agent, "TemperatureTrackerMixed") > 16


def test_readings_of_nan_are_missing_ones():
    rng = np.random.default_rng(0)

    def flaky():
        def show(reading):
            return np.float32([np.nan if rng.random() < 0.3 else reading])

        return TransformObservation(make_env("NoisyRobot"), show, spaces.Box(0, 4, (1,)))

    agent = learner(flaky(), 1500)
    assert agent.model.sensors["observation"][-1] == "missing"
    assert score(agent, flaky, 50) > 16


@pytest.mark.parametrize(
    "world", ["Tiger", "SlipperyGridFog", "Thermostat", "CartPole-v1", "Blackjack-v1"]
)
@pytest.mark.usefixtures("brief_training")
def test_next_to_no_experience_still_gives_an_agent(world):
    agent = make_agent("bayes-net", world, effort=0.1)
    for steps in (0, 1, 2, 30):
        assert np.isfinite(evaluate(agent.learn(steps), world, 2, horizon=5).returns).all()
    assert agent.steps == 33


def test_an_interruption_loses_no_step():
    env = Sealed(make_env("Tiger"))
    agent, step = make_agent("bayes-net", env), env.step

    def failing(action):
        if env.steps == 40:
            raise KeyboardInterrupt
        return step(action)

    env.step = failing
    with pytest.raises(KeyboardInterrupt):
        agent.learn(100)
    assert agent.steps == len(agent.episodes.steps) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": "seen"}, "kind of states"),
        ({"states": 0}, "whole number"),
        ({"states": 10**9}, "limit of 256"),
        ({"states": {1: 2}}, "name of its own"),
        ({"states": {"a": 2, "previous a": 2}}, "name of its own"),
        ({"states": 2, "parents": {"observation": 3}}, "list of names"),
        ({"states": 2, "tables": np.eye(2)}, "must be a dict"),
        ({"states": 2, "tables": {"start": [[1], [1, 0]]}}, "array of numbers"),
        ({"effort": 0}, "effort"),
        ({"planner": "best"}, "Unknown planner"),
        ({"depth": 2}, "no planner named"),
        ({"filter": "wiener"}, "Unknown filter"),
        ({"planner": "lookahead", "depth": 0}, "depth"),
        ({"parents": {"observation": ["state"]}}, "also give `states`"),
        ({"states": 2, "parents": {"observation": ["previous state"]}}, "parent for 'observation'"),
        ({"states": 2, "tables": {"observation": LISTENING}}, "needs its `parents`"),
        (
            {
                "states": 3,
                "parents": {"observation": ["state"]},
                "tables": {"observation": LISTENING},
            },
            "shape",
        ),
        ({"states": 2, "parents": {"state": []}, "tables": {"state": [0.5, 0.6]}}, "sum to 1"),
    ],
)
def test_bad_options_are_refused_before_any_step(options, message):
    with pytest.raises(ValueError, match=message):
        make_agent("bayes-net", "Tiger", **options)


def test_what_it_cannot_do_is_refused(tiger):
    env = gym.Wrapper(make_env("Tiger"))
    env.action_space = spaces.Text(3)
    with pytest.raises(UnsuitableError, match="or a Box of floats"):
        make_agent("bayes-net", env)
    with pytest.raises(UnsuitableError, match="numbers"):
        make_agent("bayes-net", shown_as(spaces.Box(0, 255, (210, 160, 3), np.uint8), None))
    with pytest.raises(UnsuitableError, match="single env"):
        make_agent("bayes-net", gym.make_vec("FrozenLake-v1", 2)).learn(10)
    with pytest.raises(ValueError, match="no model yet"):
        _ = make_agent("bayes-net", "Tiger").model
    with pytest.raises(ValueError, match="Illegal observation"):
        tiger[0].predict(3)


def test_a_native_vector_env_teaches_what_a_single_one_does():
    batch = learner(gym.make_vec("beliefgym/Tiger-v0", 3), 250)
    for ours, theirs in zip(batch.episodes, learner("Tiger", 250).episodes, strict=True):
        np.testing.assert_array_equal(ours, theirs)

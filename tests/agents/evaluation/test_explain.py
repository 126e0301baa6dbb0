"""`explain` and the viewer's marks, against mistakes whose exact price is known."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import FrameStackObservation, TransformObservation, TransformReward

import beliefgym
from beliefgym.agents.evaluation.record import side_by_side
from beliefgym.envs import make_env
from beliefgym.models import MDP, reference_values
from beliefgym.models.errors import UnsuitableError
from beliefgym.scripts.viewer.controls import Controls

LISTEN, OPEN_LEFT, OPEN_RIGHT = range(3)


class Table:
    def __init__(self, actions):
        self.actions = np.array(actions)

    def predict(self, observations, state=None, episode_start=None, deterministic=True):
        return self.actions[np.reshape(observations, (len(observations), -1))[:, -1]], None


class Counter:
    """Opens a door once the roars on the other side lead by enough. A lead of 2 is optimal."""

    def __init__(self, left=2, right=2):
        self.left, self.right = left, right

    def choose(self, lead):
        return np.select([lead >= self.left, lead <= -self.right], [OPEN_RIGHT, OPEN_LEFT], LISTEN)

    def predict(self, observations, state=None, episode_start=None, deterministic=True):
        heard = np.reshape(observations, (len(observations), -1))[:, -1]
        lead = np.zeros(len(heard))
        if state is not None:
            lead = np.where(self.choose(state) == LISTEN, state + 1 - 2 * heard, 0)
        return self.choose(lead), lead

    def value(self, steps=100):
        """The exact return, over the tiger's side (row) and the lead (column)."""
        leads = np.arange(-9, 10)
        actions = self.choose(leads)
        rewards = np.array([[-1, -100, 10], [-1, 10, -100]])[:, actions]
        values = np.zeros((2, len(leads)))
        left = np.array([[0.85], [0.15]])
        for _ in range(steps):
            heard = left * np.roll(values, -1, 1) + (1 - left) * np.roll(values, 1, 1)
            values = rewards + 0.95 * np.where(actions == LISTEN, heard, values[:, 9].mean())
        return values[:, 9].mean()


def table_value(model, actions, steps=100):
    values = np.zeros(model.n_states)
    states = np.arange(model.n_states)
    moves = np.array([each.toarray() for each in model.transitions])[actions, states]
    for _ in range(steps):
        values = model.rewards[states, actions] + model.discount * moves @ values
    return model.start @ values


def test_a_mistake_planted_in_one_state_is_found_and_priced():
    env = make_env("SlipperyGrid")
    model = env.unwrapped.model
    optimal = beliefgym.models.solve_mdp(model)
    state = model.state_names.index("(3,3)")
    planted = optimal.policy.copy()
    planted[state] = model.action_names.index("south")
    assert len(beliefgym.explain(Table(optimal.policy), env)) == 1

    table = beliefgym.explain(Table(planted), env, episodes=2000)
    row = table.iloc[0]
    assert (row.situation, row.action, row.better) == ("in state (3,3)", "south", "east")
    assert row.rate == 1
    gap = optimal.values[state] - optimal.action_values[state, planted[state]]
    assert row.cost_each == pytest.approx(gap, rel=0.02)
    lost = table_value(model, optimal.policy) - table_value(model, planted)
    assert row.cost == pytest.approx(lost, abs=3 * row.cost_error)
    assert row.cost_error < 0.03 * lost
    assert table.cost[1:].abs().sum() < 0.01 * lost


@pytest.mark.parametrize(
    "wrap",
    [lambda env: env, lambda env: FrameStackObservation(env, 2)],
    ids=["as it is", "frames stacked"],
)
def test_a_mistake_planted_in_one_belief_is_found_and_priced(wrap):
    hasty = Counter(left=1)
    table = beliefgym.explain(hasty, lambda: wrap(make_env("Tiger")), episodes=256)
    row = table.iloc[0]
    assert row.situation == "85% sure of tiger-left"
    assert (row.last_seen, row.action, row.better) == ("hear-left", "open-right", "listen")
    assert row.rate == pytest.approx(1, abs=0.02)
    assert row.cost == pytest.approx(Counter().value() - hasty.value(), abs=3 * row.cost_error)
    assert row.cost_error < 0.02 * row.cost
    assert table.cost[1:].abs().sum() < 0.001 * row.cost


@pytest.mark.parametrize("horizon", [1, 4, 100])
@pytest.mark.parametrize("world", ["SlipperyGrid", "Tiger", "NoisyRobot", "FrozenLake-v1"])
def test_the_costs_add_up_to_the_regret(world, horizon):
    env = make_env(world)
    agent = beliefgym.make_agent("random", env)
    table = beliefgym.explain(agent, world, 300, horizon=horizon)
    model = env.unwrapped.model if world != "FrozenLake-v1" else MDP.from_env(env)
    known = reference_values(model, model.discount, horizon)
    assert abs(table.cost.iloc[-1]) <= known.upper - known.lower + 0.001 * table.cost.sum() + 1e-9
    assert table.cost.sum() == pytest.approx(table.attrs["regret"])
    error = 3.5 * table.attrs["regret_error"] + 1e-9
    assert table.cost.sum() == pytest.approx(known.lower - known.random, abs=error)


def test_an_agent_that_stalls_until_the_time_limit_is_charged_for_all_that_it_missed():
    """Waiting costs nothing at discount 1, until the last step."""
    model = MDP([np.eye(2), [[0, 1], [0, 1]]], [[0, 5], [0, 0]], 1.0, start=0, terminal=[1])
    table = beliefgym.explain(Table([0, 0]), model, episodes=3, horizon=7)
    assert (table.cost[0], table.step[0], table.per_episode[0]) == (5, 6, 1)


def test_an_agent_that_is_shown_the_state_is_not_charged_for_using_it():
    def revealing():
        env = make_env("Tiger", max_episode_steps=5)
        return TransformObservation(env, lambda _: env.unwrapped.state, gym.spaces.Discrete(2))

    table = beliefgym.explain(Table([OPEN_RIGHT, OPEN_LEFT]), revealing, episodes=200)
    earned = table.attrs["optimum_low"] - table.attrs["regret"]
    exact = sum(10 * 0.95**step for step in range(5))
    assert earned == pytest.approx(exact, abs=3 * table.attrs["regret_error"] + 1e-9)


def test_every_form_of_an_env_gives_the_same_table():
    vec_env = pytest.importorskip("stable_baselines3.common.vec_env")
    options = {"max_episode_steps": 10}
    forms = [
        gym.wrappers.RecordEpisodeStatistics(make_env("Tiger", **options)),
        gym.make_vec("beliefgym/Tiger-v0", 7, **options),
        gym.make_vec("beliefgym/Tiger-v0", 3, "sync", **options),
        vec_env.DummyVecEnv([lambda: make_env("Tiger", **options)] * 4),
    ]
    expected = beliefgym.explain(Counter(1, 3), make_env("Tiger", **options), 30)
    for env in forms:
        pd.testing.assert_frame_equal(beliefgym.explain(Counter(1, 3), env, 30), expected)
    assert "step" not in vars(forms[0].unwrapped)


def test_a_decision_networks_situations_name_its_variables():
    env = make_env("Thermostat", max_episode_steps=2)
    row = beliefgym.explain(beliefgym.make_agent("random", env), env, 50).iloc[0]
    assert "sure of temperature " in row.situation
    assert ", window " in row.situation
    assert row.last_seen.startswith("sensor ")


def test_rock_samples_situations_name_the_cell_and_the_rocks():
    env = make_env("RockSample", size=2, rocks=2, max_episode_steps=6)
    situations = beliefgym.explain(beliefgym.make_agent("random", env), env, 50).situation
    assert "in cell (0,1); rocks probably good: none" in set(situations)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: make_env("CartPole-v1"), "the env has no model"),
        (lambda: make_env("ContinuousThermostat"), "not all numbered"),
        (lambda: TransformReward(make_env("Tiger"), abs), "may alter the model"),
    ],
)
def test_an_env_that_cannot_be_solved_is_refused(make, cause):
    env = make()
    with pytest.raises(UnsuitableError, match=cause):
        beliefgym.explain(beliefgym.make_agent("random", env), env)


def test_a_mistake_that_the_discount_makes_free_still_names_the_better_action():
    moves = np.tile([[0, 1], [0, 1]], (2, 1, 1))
    env = make_env(MDP(moves, [[0, 0], [0, 1]], start=0), max_episode_steps=2)
    row = beliefgym.explain(Table([0, 0]), env, 2, discount=0).iloc[0]
    assert (row.action, row.better, row.cost_each, row.cost) == ("0", "1", 1, 0)


def test_the_viewer_marks_the_step_that_explain_names():
    env = make_env("SlipperyGrid")
    agent = beliefgym.make_agent("random", env)
    row = beliefgym.explain(agent, env, episodes=50, seed=3).iloc[0]
    controls = Controls(side_by_side([("random", agent)], env, 3, mistakes=True), row.episode)
    (play,) = controls.plays
    while play.steps < row.step:
        controls.press("m")
        assert play.scene.mistake_note.is_mistake
    assert play.steps == row.step
    words = play.scene.mistake_note.text.split()
    assert (words[:2], words[-1]) == (["Mistake:", row.action], row.better)
    assert float(words[3]) == pytest.approx(row.cost_each, rel=0.2)


def test_a_persons_mistake_is_marked_only_once_it_is_made():
    (play,) = side_by_side([("human", None)], "Tiger", 0, mistakes=True)
    play.reset()
    assert play.scene.mistake_note == ("No mistake so far", False)
    play.step(OPEN_LEFT)
    assert play.scene.mistake_note == ("Mistake: open-left earns 46 less than listen", True)
    play.step(LISTEN)
    assert play.scene.mistake_note == ("1 mistake so far, costing 46 discounted", False)

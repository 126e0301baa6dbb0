"""The `bayes-net` agent on small tasks that need memory, whose optimal returns are known.

A task is a generator. It yields an observation, a reward and whether the episode has ended, and is
sent the next action.
"""

import functools

import gymnasium as gym
import numpy as np
import pytest

import beliefgym
from beliefgym.agents import learn_from_log, record_log
from beliefgym.envs import make_env
from beliefgym.models import MemoryNetwork
from beliefgym.models.simulator import START


class Scripted(gym.Env):
    def __init__(self, script, sizes, n_actions):
        self._script = script
        self.observation_space = gym.spaces.MultiDiscrete(sizes)
        self.action_space = gym.spaces.Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._episode = self._script(self.np_random)
        return np.array(next(self._episode)[0], ndmin=1), {}

    def step(self, action):
        observation, reward, ended = self._episode.send(int(action))
        return np.array(observation, ndmin=1), float(reward), bool(ended), False, {}

    def __getstate__(self):
        return vars(self) | {"_episode": None}


def repeat_previous(rng):
    seen = rng.integers(4, size=61)
    reward = 0
    for step in range(61):
        action = yield seen[step], reward, step == 60
        reward = (step >= 20) * (action == seen[step - 20]) / 40


def exclusive_or(rng):
    seen = rng.integers(2, size=41)
    reward = 0
    for step in range(41):
        action = yield seen[step], reward, step == 40
        reward = (step >= 10) * (action == seen[step - 3] ^ seen[step - 10]) / 30


def delayed_effect(rng):
    was_right = []
    for step in range(31):
        cue = rng.integers(3)
        action = yield cue, step > 10 and was_right[step - 11] / 20, step == 30
        was_right.append(action == (cue + 1) % 3)


def umbrella(rng):
    """Only the first action matters, and only to the last reward. The others cancel out."""
    forecast = rng.integers(2)
    choice = yield [forecast, *rng.integers(2, size=3)], 0, False
    for reward in rng.permutation([-1, 1] * 5):
        yield [2, *rng.integers(2, size=3)], reward, False
    yield [2, 0, 0, 0], 1 if choice == forecast else -1, True


def associative_recall(rng):
    keys = rng.permutation(5)[:3]
    values = rng.integers(4, size=5)
    for key in keys:
        yield [key, values[key]], 0, False
    asked = rng.choice(keys)
    action = yield [asked, 4], 0, False
    yield [0, 4], action == values[asked], True


def reverse(rng):
    items = rng.integers(4, size=rng.integers(3, 9))
    for item in items:
        yield item, 0, False
    reward = 0
    for item in items[::-1]:
        action = yield 4, reward, False
        reward = action == item
        if not reward:
            break
    yield 4, 0, True


def parity(rng):
    bits = rng.integers(2, size=rng.integers(5, 15))
    for bit in bits:
        yield bit, 0, False
    action = yield 2, 0, False
    yield 2, action == bits.sum() % 2, True


def t_maze(rng):
    """Bakker's: the start shows which arm pays, and the corridor's cells all look alike."""
    goal = rng.integers(2)
    place = 0
    reward = 0
    for _ in range(100):
        action = yield {0: goal, 10: 3}.get(place, 2), reward, False
        if place == 10 and action < 2:
            yield 3, 1 if action == goal else -0.025, True
        reached = min(max(place + (action == 2) - (action == 3), 0), 10)
        reward = -0.025 * (reached == place)
        place = reached
    yield 2, 0, True


def bandit(rng):
    chances = rng.random(6)
    won = 0
    for step in range(101):
        action = yield won, won / 100, step == 100
        won = int(rng.random() < chances[action])


def drifting_key(rng):
    """The answer is the card of 10 steps ago plus a key, which drifts behind a noisy sensor."""
    cards = rng.integers(2, size=61)
    key = rng.integers(2)
    reward = 0
    for step in range(61):
        action = yield [cards[step], key ^ (rng.random() < 0.25)], reward, step == 60
        reward = (step >= 10) * (action == cards[step - 10] ^ key) / 50
        key ^= rng.random() < 0.02


def combination_lock(rng):
    """Random play opens it about once in 700 episodes, and nothing shows any progress."""
    entered = []
    for _ in range(6):
        entered.append((yield 0, 0, False))
    yield 0, entered == [2, 0, 1, 1, 0, 2], True


TASKS = {
    drifting_key: ([2, 2], 2),
    combination_lock: ([1], 3),
    repeat_previous: ([4], 4),
    exclusive_or: ([2], 2),
    delayed_effect: ([3], 3),
    umbrella: ([3, 2, 2, 2], 2),
    associative_recall: ([5, 5], 4),
    reverse: ([5], 4),
    parity: ([3], 2),
    t_maze: ([4], 4),
    bandit: ([2], 6),
}


def env_of(task):
    return Scripted(task, *TASKS[task])


@functools.cache
def trained(task, steps=5000, **options):
    return beliefgym.make_agent("bayes-net", env_of(task), seed=0, **options).learn(steps)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def mean_return(agent, env, episodes=30):
    return beliefgym.evaluate(agent, env, episodes=episodes).returns.mean()


@pytest.mark.parametrize(
    "task",
    [
        repeat_previous,
        exclusive_or,
        slow(delayed_effect),
        slow(umbrella),
        associative_recall,
        parity,
    ],
)
def test_it_earns_the_optimal_return(task):
    assert mean_return(trained(task), env_of(task)) == pytest.approx(1)


@pytest.mark.slow
def test_it_finds_the_end_of_a_corridor_and_remembers_the_cue():
    assert mean_return(trained(t_maze, 15_000), env_of(t_maze)) == pytest.approx(1)


@pytest.mark.slow
def test_one_network_has_a_delay_and_a_hidden_variable(tmp_path):
    agent = trained(drifting_key, 8000)
    assert set(agent.model.parents["reward"]) >= {
        "the observation_0 10 steps ago",
        "a hidden variable with 2 values behind the observation_1",
    }
    # Trusting the latest reading of the key earns 0.75.
    earned = mean_return(agent, env_of(drifting_key), 100)
    assert earned > 0.87
    agent.save(tmp_path / "agent.npz")
    assert (
        mean_return(beliefgym.load_agent(tmp_path / "agent.npz"), env_of(drifting_key), 100)
        == earned
    )


@pytest.mark.slow
def test_a_reward_that_was_met_by_luck_is_learned():
    assert mean_return(trained(combination_lock, 15_000), env_of(combination_lock)) == 1


@pytest.mark.slow
def test_it_keeps_a_stack():
    assert "a stack of the observation" in str(trained(reverse, 10_000, effort=0.1).model)


@pytest.mark.slow
def test_it_explores_within_an_episode_where_that_pays():
    # Staying with the first arm that looks better than even earns 0.76. Knowing the best earns 6/7.
    assert 0.78 < mean_return(trained(bandit, 20_000), env_of(bandit), episodes=300) < 6 / 7


def test_the_model_says_what_the_reward_depends_on(tmp_path):
    model = trained(repeat_previous).model
    assert "reward depends on the action and the observation 20 steps ago\n" in str(model)
    assert model.parents["ending"] == ["the step count"]
    texts = model.plot(tmp_path / "model.png").axes[0].texts
    assert "the observation 20 steps ago" in [" ".join(each.get_text().split()) for each in texts]
    assert "the action, the observation 20 steps ago" in model._repr_html_()


@pytest.mark.parametrize("task", [repeat_previous, slow(umbrella)])
def test_the_model_is_an_env_that_scores_agents_as_the_real_one_does(task):
    agent = trained(task)
    dream = make_env(agent.model)
    planner = beliefgym.make_agent("factored", dream)
    assert mean_return(planner, dream, 200) == pytest.approx(1, abs=0.01 + (task is umbrella) * 0.7)
    chance = mean_return(beliefgym.make_agent("random", dream), dream, 200)
    assert chance == pytest.approx(
        0.25 if task is repeat_previous else 0, abs=0.7 if task is umbrella else 0.02
    )


def test_the_model_is_saved_whole(tmp_path):
    model = trained(associative_recall).model
    model.save(tmp_path / "model.npz")
    loaded = MemoryNetwork.load(tmp_path / "model.npz")
    assert str(loaded) == str(model) == str(make_env(tmp_path / "model.npz").unwrapped.model)
    steps = []
    for each in (model, loaded):
        rng = np.random.default_rng(0)
        steps.append(each.sample_step(each.sample_start(50, rng)[0], 1, rng))
    np.testing.assert_equal(*steps)


def test_the_filter_follows_the_models_own_episodes():
    model = trained(associative_recall).model
    rng = np.random.default_rng(0)
    states, observations = model.sample_start(20, rng)
    believed = model.updated(model.blank_states(20), np.full(20, START), observations)
    for action in (0, 3, 1):
        np.testing.assert_array_equal(believed, states)
        states, observations, _, _ = model.sample_step(states, action, rng)
        believed = model.updated(believed, np.full(20, action), observations)


def test_a_saved_agent_acts_alike_and_goes_on_learning_alike(tmp_path):
    env = env_of(exclusive_or)
    agent = beliefgym.make_agent("bayes-net", env, seed=1).learn(2000)
    agent.save(tmp_path / "agent.npz")
    loaded = beliefgym.load_agent(tmp_path / "agent.npz", env_of(exclusive_or))
    assert mean_return(loaded, env, 5) == mean_return(agent, env, 5)
    np.testing.assert_equal(loaded.learn(500).model.forest, agent.learn(500).model.forest)


def test_it_learns_from_a_log_with_missing_readings():
    log = record_log(env_of(parity), steps=6000)
    is_lost = (log["observation"] == 0) & (np.random.default_rng(0).random(len(log)) < 0.3)
    log["observation"] = log["observation"].mask(is_lost)
    fit = learn_from_log(log)
    assert "(modulo 2)" in str(fit.agent.model)
    assert fit.agent.model.observation_sizes == (4,)
    assert fit.held_out.log_likelihood > fit.held_out.baseline


def test_the_planner_refuses_other_models():
    with pytest.raises(ValueError, match="needs a MemoryNetwork"):
        beliefgym.make_agent("factored", "Tiger")

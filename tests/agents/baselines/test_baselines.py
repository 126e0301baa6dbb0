"""The SB3 baselines: learning, budgets, inputs, saving and bad input."""

import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.agents.baselines.inputs import FrameStack
from beliefgym.agents.baselines.settings import DEFAULTS, REAL_ACTION_BASELINES
from beliefgym.agents.baselines.training_envs import NetworkInputWrapper, training_batch
from beliefgym.envs import BeliefObservation
from beliefgym.models import MDP
from beliefgym.models.errors import UnsuitableError

FOG = "beliefgym/SlipperyGridFog-v0"
DISCRETE_BASELINES = [name for name in DEFAULTS if name not in REAL_ACTION_BASELINES]


class Echo(gym.Env):
    """Shows random observations, checks its actions, and counts the steps of all its kind."""

    taken = 0

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Discrete(3)
        self.action_space = spaces.Discrete(2) if actions is None else actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        Echo.taken += 1
        self.time += 1
        return self.observation_space.sample(), 1.0, False, self.time == 4, {}


class Recall(gym.Env):
    """Shows a cue, then a blank. The second action must name the cue."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.asked = int(self.np_random.integers(2)), False
        return self.cue, {}

    def step(self, action):
        over, self.asked = self.asked, True
        return 2, float(over and action == self.cue), over, False, {}


def weights(agent):
    return np.concatenate([each.detach().numpy().ravel() for each in agent.policy.parameters()])


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "ppo-belief"])
@pytest.mark.slow
def test_it_learns_to_go_right(name):
    agent = make_agent(name, "NoisyRobot").learn(6000)
    assert evaluate(agent, "NoisyRobot", 200).discounted_returns.mean() > 15  # Random: 0.


@pytest.mark.parametrize("name", ["ppo-stack", "recurrent-ppo"])
def test_it_learns_to_remember(name):
    agent = make_agent(name, make_vec_env(Recall, 20), n_steps=10).learn(2000)
    assert evaluate(agent, Recall, 50).returns.mean() == 1


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "recurrent-ppo"])
@pytest.mark.parametrize("n_envs", [1, 7])
def test_it_keeps_to_its_budget(name, n_envs):
    Echo.taken, asked = 0, 0
    agent = make_agent(name, make_vec_env(Echo, n_envs))
    for steps in (1, 3, 130, 0, 51):
        agent.learn(steps)
        asked += steps
        assert asked - max(n_envs, 2) < agent.steps == Echo.taken <= asked
    assert np.isfinite(weights(agent)).all()


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_it_neither_reads_nor_moves_the_global_generators(name):
    def draws_after(seed, work):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)  # noqa: NPY002
        return work(), (random.random(), np.random.rand(), torch.rand(1).item())  # noqa: NPY002

    def train(seed=0):
        agent = make_agent(name, FOG, seed).learn(1500)
        agent.predict(3, deterministic=False)
        return weights(agent)

    (first, draws), (second, _) = draws_after(1, train), draws_after(2, train)
    assert draws == draws_after(1, lambda: None)[1]
    assert np.array_equal(first, second)
    assert not np.array_equal(first, train(seed=1))


@pytest.mark.slow
def test_saved_agents_act_alike_in_a_new_process(tmp_path):
    expected = []
    for name in DISCRETE_BASELINES:
        agent = make_agent(name, FOG, net_arch=[16]).learn(1100)
        agent.save(tmp_path / name)
        expected.append(evaluate(agent, FOG, 20, deterministic=False).returns.tolist())
    script = (
        "import beliefgym as b\n"
        f"print([b.evaluate(b.load_agent(name), {FOG!r}, 20, deterministic=False).returns.tolist()"
        f" for name in {DISCRETE_BASELINES}])"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.decode().strip() == str(expected), run.stderr


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_loaded_agent_goes_on_learning(name, tmp_path):
    agent = make_agent(name, FOG).learn(1200)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="load the agent with an env"):
        load_agent(tmp_path / "agent").learn(100)
    loaded = load_agent(tmp_path / "agent", gym.make(FOG)).learn(1)
    np.testing.assert_equal(loaded.pack(), agent.pack())
    assert loaded.learn(1199).steps == 2400
    assert 0 < np.abs(weights(loaded) - weights(agent)).max() < 0.2


NESTED = spaces.Dict(
    cell=spaces.Discrete(3, start=-1),
    more=spaces.Tuple([spaces.Box(-1, 1, (2, 2)), spaces.MultiBinary(2)]),
    grid=spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 5]]),
)
ACTIONS = [
    spaces.Discrete(3, start=5),
    spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]),
    spaces.MultiBinary([2, 2]),
    spaces.Box(1, 2, (2, 1)),
]


@pytest.mark.parametrize("name", ["ppo-stack", "recurrent-ppo"])
@pytest.mark.parametrize("actions", ACTIONS, ids=str)
def test_it_trains_and_acts_in_any_spaces(name, actions):
    agent = make_agent(name, Echo(NESTED, actions)).learn(20)
    for deterministic in (True, False):
        result = evaluate(agent, lambda: Echo(NESTED, actions), 3, deterministic=deterministic)
        assert result.returns.tolist() == [4, 4, 4]
    assert agent.predict(NESTED.sample())[0] in actions


def test_inputs_are_gymnasiums_flat_form():
    NESTED.seed(0)
    batch = gym.vector.utils.batch_space(NESTED, 5).sample()
    rows = FrameStack(NESTED).advance(None, None, batch, None)
    singles = gym.vector.utils.iterate(gym.vector.utils.batch_space(NESTED, 5), batch)
    assert np.allclose(rows, [spaces.flatten(NESTED, each) for each in singles])


def test_frames_hold_the_actions_and_forget_the_last_episode():
    frames = FrameStack(spaces.Discrete(2), spaces.Discrete(3), 2)
    before = np.array([[0, 1, 1, 0, 0, 1, 0, 0, 0, 0]] * 2)
    rows = frames.advance(before, np.array([2, 2]), np.array([0, 0]), np.array([False, True]))
    assert rows.tolist() == [[1, 0, 0, 0, 1, 0, 1, 1, 0, 0], [1, 0, 0, 0, 0, 0, 0, 0, 0, 0]]


def test_ppo_belief_trains_on_what_the_belief_wrapper_shows():
    env = gym.make("beliefgym/TemperatureTracker-v0", max_episode_steps=3)
    view = NetworkInputWrapper(training_batch(env, 1)[0], make_agent("ppo-belief", env).inputs)
    wrapped = BeliefObservation(env)
    view.seed(4)
    assert np.allclose(view.reset()[0], wrapped.reset(seed=4)[0])
    for _ in range(3):
        rows, _, done, infos = view.step(np.array([1]))
        shown = infos[0]["terminal_observation"] if done[0] else rows[0]
        assert np.allclose(shown, wrapped.step(1)[0])
    assert np.allclose(rows[0], wrapped.reset()[0])


@pytest.mark.parametrize("name", DISCRETE_BASELINES)
def test_it_acts_as_its_sb3_policy_does(name):
    agent, generator = make_agent(name, FOG).learn(200), np.random.default_rng(0)
    state = theirs = None
    for step in range(6):
        starts = generator.random(40) < (0.3 if step else 1)
        actions, state = agent.predict(generator.integers(16, size=40), state, starts)
        expected, theirs = agent.policy.predict(
            agent.inputs.rows(state.inputs), theirs, starts, deterministic=True
        )
        assert actions.tolist() == expected.tolist()


@pytest.mark.parametrize("name", ["recurrent-ppo", "ppo-belief"])
def test_threads_that_act_at_once_do_not_disturb_each_other(name):
    agent = make_agent(name, FOG)

    def last_outputs(seed):
        state = None
        for seen in np.random.default_rng(seed).integers(16, size=(20, 200)):
            state = agent.predict(seen, state)[1]
        return state.outputs

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(last_outputs, range(4)))
    assert np.array_equal(together, list(map(last_outputs, range(4))))


def test_sampled_actions_follow_the_policy():
    agent = make_agent("ppo", FOG)
    with torch.no_grad():
        agent.policy.action_net.weight.zero_()
        agent.policy.action_net.bias.copy_(torch.tensor([0.1, 0.2, 0.3, 0.4]).log())
    actions = agent.predict(np.zeros(20_000, int), deterministic=False)[0]
    assert np.bincount(actions) / 20_000 == pytest.approx([0.1, 0.2, 0.3, 0.4], abs=0.012)


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_its_env_may_be_used_between_calls_of_learn(name):
    env = Echo()
    agent = make_agent(name, env).learn(6)
    evaluate(agent, env, 1)
    assert agent.learn(3).steps == 9
    assert env.time == 3


@pytest.mark.parametrize(
    "make",
    [
        lambda: BeliefObservation(gym.make(FOG)),
        lambda: gym.make_vec("CartPole-v1", 4, vectorization_mode="sync"),
        lambda: gym.make_vec("FrozenLake-v1", 4),
        lambda: make_vec_env("CartPole-v1", 4),
    ],
)
def test_it_trains_on_any_kind_of_env(make):
    agent = make_agent("ppo-stack", make())
    before = weights(agent)
    assert agent.learn(200).steps == 200
    assert not np.array_equal(weights(agent), before)


def test_it_works_in_sb3s_evaluation():
    agent = make_agent("recurrent-ppo", Echo())
    assert evaluate_policy(agent, make_vec_env(Echo, 2), 4) == (4, 0)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ppo", {"frames": 2}, "Unknown option for ppo"),
        ("ppo", {"learning_rate": float("nan")}, "learning_rate must be a positive number"),
        ("ppo", {"batch_size": 1}, "batch_size must be a whole number, 2 or more"),
        ("ppo", {"net_arch": [10**6]}, "over the limit"),
        ("a2c", {"normalize_reward": "no"}, "true or false"),
        ("dqn", {"tau": 2}, "tau must be a number from 0 to 1"),
        ("dqn", {"buffer_size": 10**12}, "Lower buffer_size"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_agent(name, FOG, **options).learn(100)


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("dqn", Echo(actions=ACTIONS[3]), "needs Discrete actions"),
        ("ppo", Echo(actions=spaces.Tuple(ACTIONS)), "SB3 needs"),
        ("ppo", Echo(spaces.Sequence(spaces.Discrete(2))), "fixed size"),
        ("ppo", Echo(spaces.Discrete(10**9)), "over the limit"),
        ("ppo-belief", Echo(), "needs a model"),
    ],
)
def test_an_unsuitable_env_is_refused_with_the_reason(name, env, message):
    with pytest.raises(UnsuitableError, match=message):
        make_agent(name, env)


def test_an_illegal_observation_is_refused():
    with pytest.raises(ValueError, match="Illegal observation"):
        make_agent("ppo", FOG).predict(16)


def test_without_the_extra_the_message_gives_the_install_command():
    script = (
        "import sys, beliefgym; sys.modules['torch'] = None; beliefgym.make_agent('ppo', 'Tiger')"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    in_a_clone, elsewhere = run.stderr.splitlines()[-2:]
    assert 'pip install -c constraints.txt ".[sb3]"' in in_a_clone
    assert f'{sys.executable} -m pip install "beliefgym[sb3]"' in elsewhere


def test_it_shows_what_it_thinks():
    for name, field in [("ppo-belief", "probabilities"), ("dqn", "action_values")]:
        agent = make_agent(name, FOG)
        action, state = agent.predict(3)
        assert getattr(agent.insight(state), field).argmax() == action


@pytest.mark.parametrize("name", ["ppo", "a2c", "dqn", "recurrent-ppo"])
@pytest.mark.parametrize("world", [FOG, "FrozenLake-v1"])
def test_checkpoints_do_not_change_what_it_learns(name, world):
    options = {"learning_starts": 50} if name == "dqn" else {"n_steps": 5}
    whole, staged = (make_agent(name, world, **options) for _ in range(2))
    seen = []

    def at_mark(steps):
        evaluate(staged, world, 2, horizon=3)
        seen.append((steps, np.random.rand(), weights(staged)))  # noqa: NPY002

    staged.learn_in_stages([30, 130, 250, 400], at_mark)
    assert [each[0] for each in seen] == [30, 130, 250, 400]
    assert not np.array_equal(seen[1][2], seen[3][2])
    np.testing.assert_array_equal(weights(staged), weights(whole.learn(400)))


@pytest.mark.parametrize("name", DISCRETE_BASELINES)
def test_a_trained_agent_is_copied_whole_and_goes_on_learning(name):
    options = {"learning_starts": 100} if name == "dqn" else {}
    agent = make_agent(name, FOG, **options).learn(200)
    before, copies = weights(agent), [deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    for copy in copies:
        np.testing.assert_equal(copy.pack(), agent.pack())
        # DQN learns at once, since it has kept its replay buffer.
        assert copy.learn(80).steps == 280
        assert not np.array_equal(weights(copy), before)
    np.testing.assert_array_equal(*map(weights, copies))
    np.testing.assert_array_equal(weights(agent), before)
    assert agent.learn(80).steps == 280


def test_a_copy_leaves_behind_an_env_that_cannot_be_pickled():
    env = Echo()
    env.lock = threading.Lock()
    copy = deepcopy(make_agent("ppo", env).learn(10))
    assert evaluate(copy, Echo, 2).returns.tolist() == [4, 4]
    with pytest.raises(ValueError, match="load the agent with an env"):
        copy.learn(10)
    batch = gym.vector.SyncVectorEnv([lambda: Echo()])
    assert pickle.loads(pickle.dumps(make_agent("ppo", batch).learn(10))).learn(10).steps == 20


def test_it_learns_on_a_vector_env_with_normalised_observations():
    envs = gym.wrappers.vector.NormalizeObservation(gym.make_vec("CartPole-v1", 4, "sync"))
    assert make_agent("ppo", envs).learn(400).steps == 400
    assert envs.obs_rms.count > 400


def test_it_never_learns_from_an_unavailable_action():
    masked = MDP([np.eye(2)] * 2, [[1, -np.inf], [0, 1]], discount=0.9)
    for name in DEFAULTS:
        with pytest.raises(UnsuitableError, match="cannot obey an action mask"):
            make_agent(name, masked)
    agent = make_agent("ppo", gym.wrappers.TransformReward(Echo(), lambda _: -np.inf))
    before = weights(agent)
    with pytest.raises(UnsuitableError, match="paid the reward -inf"):
        agent.learn(10)
    np.testing.assert_array_equal(weights(agent), before)


def test_ppo_belief_counts_its_recoveries():
    agent = make_agent("ppo-belief", MDP([np.eye(2)] * 2, np.eye(2), discount=0.9))
    _, state = agent.predict(0)
    assert agent.recoveries == make_agent("ppo", FOG).recoveries == 0
    agent.predict(1, state)
    assert agent.recoveries == 1

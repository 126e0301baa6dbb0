"""SAC and TD3: learning, stacked frames, saving and going on."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from beliefgym import evaluate, load_agent, make_agent
from beliefgym.models.errors import UnsuitableError

pytestmark = pytest.mark.parametrize("name", ["sac", "td3"])


class RealRecall(gym.Env):
    """Shows a number, then a blank. The second action should be 3 plus that number."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(1, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.choice(np.float32([-1, 1]), 1)
        self.asked = False
        return self.cue, {}

    def step(self, action):
        assert action in self.action_space
        over, self.asked = self.asked, True
        return np.float32([0]), -over * float((action - 3 - self.cue)[0] ** 2), over, False, {}


@pytest.mark.slow
def test_stacked_frames_give_it_a_memory(name):
    agent = make_agent(name, RealRecall(), frames=2, learning_starts=200, n_envs=4).learn(800)
    assert evaluate(agent, RealRecall, 20).returns.mean() > -0.3  # Without memory, -1 at best.


def test_it_acts_as_its_sb3_policy_does(name):
    agent = make_agent(name, RealRecall(), learning_starts=8).learn(40)
    observations = np.linspace(-1, 1, 4000, dtype=np.float32)[:, None]
    expected, _ = agent.policy.predict(observations, deterministic=True)
    np.testing.assert_allclose(agent.predict(observations)[0], expected, atol=1e-5)
    deviation = np.std(agent.predict(observations, deterministic=False)[0] - expected)
    theirs = np.std(agent.policy.predict(observations)[0] - expected) if name == "sac" else 0.4
    assert deviation == pytest.approx(theirs, rel=0.1)


def test_a_file_and_a_copy_hold_all_of_it_and_go_on_learning(name, tmp_path):
    agent = make_agent(name, RealRecall(), learning_starts=16, frames=3).learn(48)
    agent.save(tmp_path / "agent")
    saved = agent.pack()["agent"]["policy"]
    assert all(saved.values())
    for twin in (load_agent(tmp_path / "agent", RealRecall()), deepcopy(agent)):
        np.testing.assert_equal(twin.pack(), agent.pack())
        assert twin.learn(32).steps == 80
        later = twin.pack()["agent"]["policy"]
        assert later["critic_moments"]["0"]["step"] > saved["critic_moments"]["0"]["step"] > 0
        if name == "sac":
            assert later["weights"]["log_ent_coef"] < saved["weights"]["log_ent_coef"] < 0


def test_it_refuses_numbered_actions(name):
    with pytest.raises(UnsuitableError, match="needs real Box actions"):
        make_agent(name, "Tiger")

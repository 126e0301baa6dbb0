"""The scores and references that `compare` gives, run in this process."""

import threading

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv

import beliefgym
from beliefgym.agents.comparison import jobs
from beliefgym.agents.comparison.building import ResolvedSpec, build_agent, resolve_env
from beliefgym.agents.comparison.compare import compare, run_study
from beliefgym.agents.comparison.content_hashes import model_hash
from beliefgym.agents.comparison.records import WorldRecord
from beliefgym.agents.comparison.study import DEFAULT_WORLDS, Study
from beliefgym.models import MDP, LinearGaussian
from beliefgym.scripts.report.cells import remarks

from .quick_studies import QUICK, WORLD, Rightward


def rows(table):
    return table.set_index("agent").to_dict("index")


def test_scores_are_those_of_evaluate_and_stand_beside_the_optimum():
    table = rows(compare(WORLD, "random,qmdp", **QUICK | {"episodes": 300}))
    agent = beliefgym.make_agent("qmdp", WORLD)
    runs = [beliefgym.evaluate(agent, WORLD, 300, seed) for seed in range(2)]
    best = table["qmdp"]
    assert best["plain_return"] == pytest.approx(np.mean([run.returns for run in runs]))
    plain = np.mean([run.discounted_returns for run in runs])
    assert best["plain_discounted"] == pytest.approx(plain)
    # Going right is optimal: 19.6492 with no limit, less what would come after 100 steps.
    assert best["optimum_low"] == pytest.approx(19.51, abs=0.01)
    assert best["regret_low"] == 0 < best["regret_high"] < 0.02
    assert best["score"] == pytest.approx(1, abs=0.05)
    assert table["random"]["score"] == pytest.approx(0, abs=0.08)
    assert table["random"]["regret_low"] < 19.51 < table["random"]["regret_high"]
    assert best["interval"] == "episodes"


def test_learners_get_curves_and_exactly_paired_differences():
    agents = {"slow": lambda env: Rightward(needs=250), "planner": "qmdp", "given": Rightward()}
    results = run_study(Study.of(WORLD, agents, steps=400, episodes=40), workers=0)
    assert list(results.curves.steps) == [100, 200, 300, 400]
    assert list(results.curves.discounted > 0) == [False, False, True, True]
    assert list(results.table.interval) == ["seeds", "episodes", "episodes"]
    assert (results.differences.difference == 0).all()
    assert sorted(results.differences.interval) == ["episodes", "seeds", "seeds"]


def test_a_learners_own_attribute_named_steps_is_not_taken_for_its_experience():
    lessons = []

    class Dyna(Rightward):
        def learn(self, steps):
            self.steps = 5
            lessons.append(steps)

    assert compare(WORLD, Dyna, steps=400, **QUICK | {"seeds": 1}).steps[0] == 400
    assert lessons == [100] * 4


def test_a_world_can_multiply_every_learners_budget():
    worlds = ["CartPole-v1", "CartPole-v1:step_factor=3"]
    study = Study.of(worlds, Rightward, steps=10, checkpoints=2, seeds=1, episodes=2)
    assert list(run_study(study, workers=0).curves.steps) == [5, 10, 15, 30]


@pytest.mark.slow
def test_belief_quality_improves_with_particles_and_makes_a_sweep():
    agents = "qmdp,qmdp:particles=5,qmdp:particles=500"
    results = run_study(Study.of("TemperatureTracker", agents, seeds=1, episodes=50), workers=0)
    exact, few, many = results.table.to_dict("records")
    assert np.isnan(exact["filter_distance"])
    assert many["filter_distance"] < 0.03 < 0.1 < few["filter_distance"]
    assert exact["log_loss"] < many["log_loss"] < few["log_loss"]
    assert list(results.sweeps.value) == [5, 500]
    assert list(results.sweeps.discounted) == [few["discounted"], many["discounted"]]


def test_log_loss_is_that_of_the_true_state():
    """After one step, the belief in the tiger's side is still the prior's half."""
    table = compare("Tiger", "qmdp", horizon=1, **QUICK)
    assert table.log_loss[0] == pytest.approx(np.log(2))


def test_any_env_runs_and_unsuitable_agents_are_skipped_with_the_reason():
    worlds = {
        "pole": "CartPole-v1",
        "model": MDP(np.ones((1, 1, 1)), [[2.0]], 0.5),
        "wrapped": gym.wrappers.TransformReward(resolve_env(WORLD), lambda _: 1.0),
    }
    table = compare(worlds, "random,mdp", horizon=3, **QUICK).set_index(["world", "agent"])
    assert list(table.status) == ["done", "skipped", "done", "done", "done", "done"]
    assert "needs a model" in table.note["pole", "mdp"]
    assert list(table["return"].dropna()) == [3, 6, 6, 3, 3]
    assert table.optimum_high["model", "mdp"] == pytest.approx(3.5)
    assert np.isnan(table.optimum_high["wrapped", "mdp"])


def test_an_env_that_may_pay_other_rewards_than_its_model_gets_no_references():
    class Shaped(FrozenLakeEnv):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + 1, *rest

    mixed = resolve_env("TemperatureTrackerMixed")
    worlds = {
        "lake": FrozenLakeEnv(),
        "mixed": mixed,
        "subclass": Shaped(),
        "wrapped mixer": gym.wrappers.TransformReward(mixed, lambda reward: 10 * reward),
    }
    table = compare(worlds, "random", horizon=2, **QUICK | {"episodes": 2})
    assert list(table.optimum_high.notna()) == [True, True, False, False]
    assert list(table.bound[[1, 3]]) == [
        "without the wrappers",
        "a wrapper or subclass may alter the model",
    ]


def test_a_world_that_draws_another_map_for_each_copy_is_not_scored_on_the_wrong_one():
    drawn = "FrozenLake-v1:map_name=none,is_slippery=false"
    for use in (lambda: compare(drawn, "mdp", **QUICK), lambda: resolve_env(drawn)):
        with pytest.raises(ValueError, match=r"Each copy of .* has another model.*desc="):
            use()
    env = gym.make("FrozenLake-v1", map_name=None, is_slippery=False)
    (row,) = compare(env, "mdp", **QUICK).to_dict("records")
    assert (row["return"], row["discounted"]) == pytest.approx((1, row["optimum_high"]))


def test_a_map_that_changes_only_after_the_first_copies_fails_the_run():
    maps = iter([["SG"]] * 2)
    with pytest.warns(RuntimeWarning, match="has another model"):
        table = compare(lambda: FrozenLakeEnv(desc=next(maps, ["SFG"])), "mdp", **QUICK)
    assert table[["discounted", "optimum_high"]].isna().all(axis=None)


def test_a_world_whose_model_cannot_be_read_runs_with_no_references(monkeypatch):
    def startless():
        env = FrozenLakeEnv()
        del env.initial_state_distrib
        return env

    short = QUICK | {"episodes": 2, "horizon": 3}
    table = compare("Taxi-v4:fickle_passenger=true", "random,mdp", **short)
    assert list(table.status) == ["done", "skipped"]
    assert table.optimum_high.isna().all()
    job = jobs.ReferenceJob(
        WorldRecord("lake", {"content": model_hash(startless())}), ResolvedSpec(startless, {})
    )
    assert (job().upper, job().bound) == (None, "the env does not say where it starts")
    monkeypatch.setattr(MDP, "from_env", lambda *_: {}["no such state"])
    (row,) = compare("FrozenLake-v1", Rightward(), **short).to_dict("records")
    assert (row["status"], "no such state" in row["bound"]) == ("done", True)


def test_a_rare_loss_that_no_episode_met_is_inside_the_intervals():
    moves = [[[0, 0.999, 0.001], [0, 1, 0], [0, 0, 1]]]
    paid = np.zeros((1, 3, 3))
    paid[0, 0, 1:] = 1, -1000
    model = MDP(moves, paid, 0.9, start=0, terminal=[1, 2])
    results = run_study(Study.of(model, "mdp,random", seeds=1, episodes=20), workers=0)
    for row in results.table.to_dict("records"):
        assert (row["plain_return"], row["return"]) == (1, pytest.approx(-0.001))
        assert row["return_low"] < -0.001 < row["return_high"]
        assert row["discounted_low"] < row["optimum_low"] == pytest.approx(-0.001)
        assert row["regret_low"] < row["regret_high"]
    assert results.differences.difference_low[0] < 0 < results.differences.difference_high[0]


def test_a_factorys_sb3_model_trains_as_in_one_call_whatever_the_checkpoints():
    sb3 = pytest.importorskip("stable_baselines3")
    models = []

    def make(env, seed):
        settings = {"learning_rate": lambda left: 0.01 * left, "seed": seed, "device": "cpu"}
        models.append(sb3.A2C("MlpPolicy", env, **settings))
        return models[-1]

    compare("CartPole-v1", make, steps=40, seeds=1, episodes=2, workers=0)
    staged, whole = models[0], make(gym.make("CartPole-v1"), 0).learn(40)
    for ours, theirs in zip(staged.policy.parameters(), whole.policy.parameters(), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs.detach(), atol=1e-6)


def test_a_planners_note_stands_beside_its_score(tmp_path):
    def doubtful(env):
        agent = beliefgym.make_agent("qmdp", env)
        agent.planner.note = "It fell back."
        return agent

    results = run_study(Study.of(WORLD, doubtful, episodes=2, horizon=2), tmp_path, workers=0)
    assert list(remarks(results, results.table)) == [("done", "doubtful: It fell back.")]
    assert list(pd.read_csv(tmp_path / "table.csv").note) == ["It fell back."]


def test_a_failing_agent_warns_and_the_rest_finish():
    with pytest.warns(RuntimeWarning, match="broken failed on NoisyRobot: ZeroDivisionError"):
        table = compare(WORLD, {"broken": lambda: 1 / 0, "fine": "qmdp"}, **QUICK)
    assert list(table.status) == ["failed", "done"]


def test_an_agent_that_cannot_be_pickled_runs_here(tmp_path):
    agent = Rightward()
    agent.lock = threading.Lock()
    compare("CartPole-v1", "random", out=tmp_path, **QUICK)
    assert compare("CartPole-v1", agent, out=tmp_path, **QUICK | {"workers": 2}).seeds[0] == 2


def test_a_study_in_this_process_leaves_torch_its_threads():
    torch = pytest.importorskip("torch")
    usual = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        before = torch.__config__.parallel_info()
        compare("CartPole-v1", "a2c", steps=2, checkpoints=1, horizon=2, **QUICK)
        assert torch.__config__.parallel_info() == before
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("algorithm", ["DQN", "RecurrentPPO"])
def test_a_zip_of_any_algorithm_acts_as_the_model_did(tmp_path, algorithm):
    recurrent = algorithm == "RecurrentPPO"
    library = pytest.importorskip("sb3_contrib" if recurrent else "stable_baselines3")
    env = resolve_env("CartPole-v1")
    model = getattr(library, algorithm)("MlpLstmPolicy" if recurrent else "MlpPolicy", env, seed=0)
    model.save(tmp_path / "model.zip")
    seen = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    loaded = build_agent(ResolvedSpec(tmp_path / "model.zip", {}), env)
    expected = model.predict(seen, deterministic=True)[0]
    assert np.array_equal(loaded.predict(seen, deterministic=True)[0], expected)


UNBOUNDED = LinearGaussian(transition=1, control=1, sensor=1, transition_noise=1, sensor_noise=1)
NUMBERED = "memoryless mdp qmdp qmdp:filter=particle bayes-net ppo ppo-stack"


@pytest.mark.parametrize(
    ("worlds", "agents"),
    [
        (DEFAULT_WORLDS, NUMBERED),
        ("ContinuousThermostat", "random lqg mppi sac ppo-stack"),
        ("Localization", "random mppi sac ppo-stack"),
        ("Pendulum-v1", "random sac ppo-stack"),
        (UNBOUNDED, "lqg mppi"),
        (["Tiger", "Localization"], f"{NUMBERED} random mppi sac"),
    ],
)
def test_the_default_agents_suit_the_worlds_actions(worlds, agents):
    pytest.importorskip("stable_baselines3")
    assert Study.of(worlds, None).agents == Study.of(worlds, agents.split()).agents

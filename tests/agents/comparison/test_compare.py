"""`compare` and the study folder, run in this process."""

import json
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
from beliefgym.agents.comparison.folder import StudyFolder
from beliefgym.agents.comparison.records import WorldRecord
from beliefgym.agents.comparison.study import DEFAULT_WORLDS, Study
from beliefgym.models import MDP, LinearGaussian
from beliefgym.scripts.report.cells import remarks

QUICK = {"episodes": 40, "seeds": 2, "workers": 0}
WORLD = "NoisyRobot"


class Rightward:
    """Goes left until it has had `needs` steps of experience."""

    def __init__(self, env=None, seed=0, needs=0):
        self.needs, self.steps = needs, 0

    def learn(self, steps):
        self.steps += steps

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.full(len(observation), int(self.steps >= self.needs)), None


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


@pytest.mark.parametrize(
    ("library", "expected", "kind"),
    [("beliefgym", pytest.raises, ValueError), ("numpy", pytest.warns, RuntimeWarning)],
)
def test_other_versions_runs_are_not_reused_silently(
    tmp_path, monkeypatch, library, expected, kind
):
    with monkeypatch.context() as earlier:
        earlier.setitem(jobs.library_versions(), library, "0.0.1")
        compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    with expected(kind, match=f"{library} 0.0.1"):
        compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK | {"seeds": 3})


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


def test_a_table_that_cannot_be_replaced_is_named_and_the_scores_are_returned(tmp_path):
    compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    (tmp_path / "table.csv").unlink()
    (tmp_path / "table.csv").mkdir()
    with pytest.warns(RuntimeWarning, match=r"table\.csv was not updated"):
        table = compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK | {"seeds": 3})
    assert table.seeds[0] == len(pd.read_csv(tmp_path / "runs.csv")) == 3


def test_a_second_study_in_a_folder_is_refused_until_the_first_ends(tmp_path):
    settings = {"horizon": 2, "out": tmp_path, **QUICK}

    def intrude(done, total, news):
        with pytest.raises(BlockingIOError, match="Another study is running"):
            compare("CartPole-v1", {"mine": Rightward()}, **settings)

    first = Study.of("CartPole-v1", {"mine": "random"}, horizon=2, seeds=2, episodes=40)
    run_study(first, tmp_path, workers=0, progress=intrude)
    assert compare("CartPole-v1", "random", **settings).seeds[0] == 2


def test_a_study_does_not_train_over_a_saved_agent_that_it_was_given(tmp_path):
    saved = tmp_path / "agents/CartPole-v1/mine/seed-0.npz"
    compare("CartPole-v1", "random", horizon=2, out=tmp_path, **QUICK)
    beliefgym.make_agent("random", "CartPole-v1").save(saved)
    with pytest.raises(ValueError, match="would write over it"):
        compare("CartPole-v1", {"old": saved, "mine": Rightward}, horizon=2, out=tmp_path, **QUICK)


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


@pytest.mark.parametrize(
    ("world", "agent", "message"),
    [
        ("Tigger", "qmdp", "Tigger"),
        ("Tiger:acuracy=1", "qmdp", "acuracy"),
        ("Tiger", "qmpd", "Did you mean 'qmdp'"),
        ("Tiger", "qmdp:particle=5", "Did you mean 'particles'"),
        ("Tiger", "no_such_module:make", "Cannot import"),
        ("Tiger", "qmdp:episodes=0", "episodes must be"),
        ("Tiger", "qmdp:episodes=10_000_000_000", "over the limit"),
        ("missing.pomdp", "qmdp", "missing.pomdp"),
        ("Tiger", "missing.zip", "no saved agent"),
        ("Tiger", __file__, "not a saved agent"),
        ("Tiger", "qmdp:particles", "qmdp:particles=VALUE"),
        ("Tiger", "mine.py:make", "as in mine:make"),
        ("Tiger", "textwrap:indent:prefx=1", "Did you mean 'prefix'"),
        ("Tiger", "beliefgym:make_agent:seed=1", "gets its seed from each run"),
        ("FrozenLake-v1:map_name=9x9", "random", "KeyError: '9x9'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, world, agent, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        compare(world, agent, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_later_calls_add_agents_and_seeds_without_redoing_runs(tmp_path):
    compare(WORLD, "qmdp", out=tmp_path, **QUICK)
    written = {file: file.stat().st_mtime_ns for file in tmp_path.glob("runs/**/*.npz")}
    compare(WORLD, "random", out=tmp_path, **QUICK)
    more = QUICK | {"seeds": 3}
    table = compare(WORLD, "qmdp", out=tmp_path, steps=7, **more)
    assert len(written) == 3
    assert written == {file: file.stat().st_mtime_ns for file in written}
    assert table.discounted[0] == compare(WORLD, "qmdp", **more).discounted[0]
    kept = pd.read_csv(tmp_path / "table.csv")
    assert dict(zip(kept.agent, kept.seeds, strict=True)) == {"qmdp": 3, "random": 2}
    index = json.loads((tmp_path / "study.json").read_text())
    assert (index["version"], index["versions"][0]["numpy"]) == (1, np.__version__)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": 41}, "episodes 40, not 41"),
        ({"steps": 8}, "checkpoints"),
        ({"worlds": {WORLD: f"{WORLD}:step_factor=2"}}, "step_factor None, not 2"),
        ({"discount": 0.5}, "discount 0.95, not 0.5"),
        ({"horizon": 5, "agents": "random"}, "horizon 100, not 5"),
        ({"agents": {"mine": "qmdp"}}, "name Rightward, not qmdp"),
        ({"worlds": {WORLD: "NoisyRobot:accuracy=0.5"}}, "options"),
    ],
)
def test_changed_settings_are_refused_and_nothing_is_lost(tmp_path, change, message):
    study = {"worlds": WORLD, "agents": {"mine": Rightward}, "steps": 4, "out": tmp_path, **QUICK}
    compare(**study)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    with pytest.raises(ValueError, match=message):
        compare(**study | change)
    assert before == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}


def test_a_changed_model_file_is_a_changed_setting(tmp_path):
    file, model = tmp_path / "world.pomdp", resolve_env("Tiger").unwrapped.model
    model.write(file)
    compare(file, "random", horizon=2, out=tmp_path / "out", **QUICK)
    file.write_text(file.read_text().replace("-100", "-90"))
    with pytest.raises(ValueError, match="other code or files"):
        compare(file, "random", horizon=2, out=tmp_path / "out", **QUICK)


def test_a_folder_of_other_files_or_a_newer_version_is_left_alone(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(ValueError, match="other files"):
        compare(WORLD, "qmdp", out=tmp_path)
    with pytest.raises(NotADirectoryError, match="needs a folder"):
        compare(WORLD, "qmdp", out=tmp_path / "table.csv")
    (tmp_path / "study.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="Upgrade"):
        compare(WORLD, "qmdp", out=tmp_path)


def test_trained_agents_are_kept_and_score_the_same_when_loaded(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    agents = {"ours": "a2c", "theirs": "stable_baselines3:A2C:policy=MlpPolicy,device=cpu"}
    settings = QUICK | {"seeds": 1, "horizon": 10}
    trained = compare(WORLD, agents, steps=200, checkpoints=2, out=tmp_path, **settings)
    files = [StudyFolder(tmp_path).trained_agent(WORLD, label) for label in agents]
    loaded = compare([WORLD, "CartPole-v1"], [*files, sb3.A2C.load(files[1])], **settings)
    assert [file.name for file in files] == ["seed-0.npz", "seed-0.zip"]
    assert list(loaded.discounted[:3]) == list(trained.discounted[[0, 1, 1]])
    assert list(loaded.steps[:2]) == list(trained.steps)
    assert list(loaded.status[3:]) == ["skipped"] * 3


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

"""A study's tables, from made-up runs."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from beliefgym.agents.comparison.folder import StudyFolder
from beliefgym.agents.comparison.records import RunRecord, WorldRecord
from beliefgym.agents.comparison.results import Results
from beliefgym.scripts.report.cells import across_worlds


def world(label, horizon=10, discount=0.9, **options):
    terms = {"horizon": horizon, "discount": discount, "step_factor": None}
    return WorldRecord(label, {"name": "maze", "options": options, **terms}, 0.0, None, 1.0, 1.0)


def run(where, agent, seed=0, scores=(0.0, 1.0), steps=0, **options):
    settings = {"name": "ppo", "options": options, "checkpoints": [steps]}
    returns = {"returns": np.array(scores), "discounted_returns": np.array(scores)}
    return RunRecord(where, agent, seed, settings, learns=steps > 0, **returns)


def results(worlds, runs):
    return Results(worlds, list(dict.fromkeys(each.agent for each in runs)), runs)


def test_a_difference_is_scipys_paired_test_on_the_seeds_and_episodes_in_common():
    rng = np.random.default_rng(0)
    planner, learner = rng.normal(1, 1, (5, 30)), rng.normal(0, 1, (5, 20))
    runs = [run("a", "planner", seed, planner[seed]) for seed in (0, 1, 2, 3)]
    runs += [run("a", "learner", seed, learner[seed], steps=1) for seed in (4, 3, 2, 1)]
    (row,) = results([world("a")], runs).differences.to_dict("records")
    test = stats.ttest_rel(planner[1:4, :20].mean(axis=1), learner[1:4].mean(axis=1))
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        test.confidence_interval()
    )


def test_extra_seeds_on_an_easy_world_do_not_raise_the_overall_score():
    runs = [run("hard", agent, seed, [0.0]) for agent in "xy" for seed in range(2)]
    runs += [run("easy", "x", seed, [1.0]) for seed in range(2)]
    runs += [run("easy", "y", seed, [1.0]) for seed in range(20)]
    runs += [run("easy", "absent", 0, [1.0])]
    overall = results([world("easy"), world("hard")], runs).overall
    assert list(overall.agent) == ["x", "y"]
    assert list(overall["mean"]) == list(overall.iqm) == [0.5, 0.5]


@pytest.mark.parametrize("count", [4, 8])
def test_the_one_world_that_separates_two_agents_shows_across_worlds(count):
    worlds = [world("fog"), *(world(f"easy {k}") for k in range(count - 1))]
    runs = [
        run(each.label, agent, 0, [in_fog if each.label == "fog" else 1.0])
        for agent, in_fog in (("mdp", 0.84), ("qmdp", 0.96))
        for each in worlds
    ]
    cells = across_worlds(results(worlds, runs).overall)
    assert cells["mean"] == (["0.960", "0.990"] if count == 4 else ["0.980", "0.995"])
    assert (cells["worst"], cells["worst world"]) == (["0.840", "0.960"], ["fog", "fog"])
    assert ("interquartile mean" in cells) == (count == 8)


def test_the_mean_across_worlds_allows_for_the_luck_that_they_share():
    luck = np.random.default_rng(0).normal(size=50)
    runs = [run("a", "x", 0, luck), run("b", "x", 0, luck + 1)]
    (row,) = results([world("a"), world("b")], runs).overall.to_dict("records")
    expected = stats.ttest_1samp(luck + 0.5, 0).confidence_interval()
    assert (row["mean_low"], row["mean_high"]) == pytest.approx(expected)


def test_a_curve_on_which_every_seed_scores_alike_has_no_band():
    curve = np.array([[1, 3.0, 2.0]])
    runs = [replace(run("a", "x", seed, steps=1), curve=curve) for seed in range(3)]
    assert results([world("a")], runs).curves.discounted_low.isna().all()


def test_a_sweep_of_an_agent_holds_its_budget_fixed():
    budgets = [(1, 100), (2, 100), (1, 900), (2, 900), (3, 500)]
    runs = [run("a", f"{rate}/{steps}", 0, [steps], steps, rate=rate) for rate, steps in budgets]
    sweeps = results([world("a")], runs).sweeps
    assert list(sweeps.agent) == ["ppo:steps=100"] * 2 + ["ppo:steps=900"] * 2
    assert list(sweeps.discounted) == [100, 100, 900, 900]


def test_a_sweep_of_a_world_holds_its_horizon_and_discount_fixed():
    worlds = [world("a", slip=1), world("b", slip=2), world("long", horizon=99, slip=3)]
    worlds += [world("patient", discount=1, slip=4)]
    assert list(results(worlds, [run(w.label, "x") for w in worlds]).sweeps.value) == [1, 2]
    worlds = [world(str(limit), horizon=limit, max_episode_steps=limit) for limit in (5, 9)]
    assert list(results(worlds, [run(w.label, "x") for w in worlds]).sweeps.value) == [5, 9]


def test_a_study_stopped_before_its_references_says_so(tmp_path):
    folder = StudyFolder(tmp_path)
    folder.register({"a": world("a").settings}, {"x": {}}, {})
    folder.add_run(run("a", "x"), {})
    assert list(folder.results().table.bound) == ["not computed yet"]


def test_a_planner_that_solves_once_for_all_seeds_is_charged_for_it():
    runs = [
        replace(run("a", agent, seed, steps=steps), measures={"train_seconds": seconds})
        for agent, steps in (("planner", 0), ("learner", 1))
        for seed, seconds in enumerate([9, 1, 2])
    ]
    assert list(results([world("a")], runs).table.train_seconds) == [9, 2]


def test_a_run_that_was_copied_or_moved_aside_does_not_count(tmp_path):
    folder = StudyFolder(tmp_path)
    for agent in "xy":
        folder.add_run(run("a", agent), {})
    shutil.copy(tmp_path / "runs/a/x/seed-0.npz", tmp_path / "runs/a/x/seed-0 (copy).npz")
    (tmp_path / "runs/a/y").rename(tmp_path / "runs/a/y.old")
    assert [each.key for each in folder.runs()] == [("a", "x", 0)]


@pytest.mark.parametrize(
    ("constant", "score"),
    [(0.5, 0.5), (-3.0, 0.75), (None, 0.75), (1.0, 0.75)],
    ids=["better than random", "worse", "unknown", "optimal"],
)
def test_a_score_is_zero_at_the_better_of_random_and_a_constant_action(constant, score):
    found = results([replace(world("a"), constant=constant)], [run("a", "x", 0, [0.5, 1.0])])
    assert found.table.score[0] == found.runs.score[0] == found.overall["mean"][0] == score


def test_a_learners_worst_seed_is_shown():
    runs = [run("a", "x", seed, [mean], steps=1) for seed, mean in ((3, 0.9), (5, 0.2), (8, 0.8))]
    runs += [run("a", "planner", seed) for seed in range(2)]
    table = results([world("a")], runs).table
    assert (table.worst_seed[0], table.worst_discounted[0]) == (5, 0.2)
    assert np.isnan(table.worst_seed[1])


def test_seeds_whose_differences_the_noise_hid_are_pointed_out():
    runs = [
        replace(
            run("a", "x", seed, [0.5 + seed / 1000], steps=1),
            adjusted_returns=np.array([mean]),
            adjusted_discounted_returns=np.array([mean]),
            adjusted_curve=np.zeros((1, 5)),
        )
        for seed, mean in enumerate([0.4, 0.5, 0.6])
    ]
    assert "from 0.4 to 0.6" in results([world("a")], runs).table.note[0]

"""`beliefgym play --lecture`: the numbers on the slides, the keys, and recordings."""

import sys
from itertools import islice, pairwise

import numpy as np
import pygame
import pytest
from PIL import Image
from typer.testing import CliRunner

from beliefgym.agents.evaluation.playthrough import Playthrough
from beliefgym.envs import make_env
from beliefgym.envs.rendering import sprites
from beliefgym.scripts.cli import build_app
from beliefgym.scripts.lectures.controls import LectureControls
from beliefgym.scripts.lectures.slide import frames_of
from beliefgym.scripts.lectures.topics import prepare_lecture
from beliefgym.scripts.players import prepare_play
from beliefgym.scripts.viewer import screen

# The 4 x 3 grid's cells other than the exits, in reading order, and their optimal solution.
FLOOR = [0, 1, 2, 4, 5, 7, 8, 9, 10]
VALUES = [0.884143, 0.925054, 0.961986, 0.848181, 0.714643, 0.808345, 0.773328, 0.736099, 0.516083]
POLICY = [1, 1, 1, 0, 0, 0, 3, 3, 3]
# Russell and Norvig's utilities, for a step reward of -0.04 and no discount.
UTILITIES = [0.812, 0.868, 0.918, 0.762, 0.660, 0.705, 0.655, 0.611, 0.388]


def lecture(topic, world, *agents):
    return prepare_lecture(topic, world, None, list(agents), seed=0, steps=0)


def slides(topic, world, *agents, episode=0):
    return list(lecture(topic, world, *agents).slides(episode))


def run(*arguments):
    return CliRunner().invoke(build_app(), ["play", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.parametrize(
    ("world", "agent"),
    [
        ("TemperatureTracker", "qmdp:particles=10,resampling=multinomial,threshold=1"),
        ("TemperatureTracker:accuracy=1.0", "qmdp:particles=2"),
        ("Tiger", "qmdp:particles=7"),
        ("SlipperyGridFog", "qmdp:particles=30,resampling=residual"),
    ],
)
def test_the_phases_end_in_the_belief_of_an_agent_that_nobody_watches(world, agent):
    shown = slides("particle-filter", world, agent, episode=3)
    setup = prepare_play(world, None, [agent], seed=0, steps=0)
    play = Playthrough(setup.agents[0][1], setup.env)
    play.reset(3)
    for index, slide in enumerate(shown[1::3]):
        weighed = slide.phases[-1]
        assert np.array_equal(weighed.states, play.scene.insight.particles)
        assert weighed.weights == pytest.approx(play.scene.insight.weights, abs=1e-15)
        step = shown[3 * index : 3 * index + 3]
        assert {each.true_state for each in step} == {play.scene.now.state}
        play.step()
    assert play.scene.over


@pytest.mark.parametrize("options", ["threshold=1", "threshold=0.3"])
def test_each_phase_follows_from_the_one_before(options):
    model = make_env("TemperatureTracker").unwrapped.model
    shown = slides("particle-filter", "TemperatureTracker", f"qmdp:particles=10,{options}")
    kept = 0
    for last, slide in pairwise(shown[2::3]):
        before, moved, weighed, resampled = slide.phases
        assert np.array_equal(before.states, last.phases[-1].states)
        assert (model.transitions[0].toarray()[before.states, moved.states] > 0).all()
        likelihoods = np.array([weighed.likelihoods[state] for state in moved.states])
        assert set(likelihoods.round(9)) <= {0.8, 0.02}
        products = before.weights * likelihoods
        assert weighed.weights == pytest.approx(products / products.sum())
        assert np.array_equal(resampled.states, weighed.states[resampled.parents])
        is_kept = options != "threshold=1" and 1 / np.sum(weighed.weights**2) >= 3
        assert ("keep their places" in slide.caption[1]) == is_kept
        assert resampled.weights == pytest.approx(weighed.weights if is_kept else 0.1)
        kept += is_kept
    assert bool(kept) == (options != "threshold=1")


def test_a_filter_that_loses_every_particle_says_so():
    shown = slides("particle-filter", "TemperatureTracker:accuracy=1.0", "qmdp:particles=2")
    lost = [slide for slide in shown if "every weight is zero" in slide.caption[0]]
    assert lost
    for slide in lost:
        assert not any(slide.phases[-1].likelihoods.values())
        assert set(slide.phases[-1].states) == {slide.true_state}


def test_value_iteration_shows_every_synchronous_sweep():
    model = make_env("SlipperyGrid").unwrapped.model
    transitions = np.array([table.toarray() for table in model.transitions])
    shown = slides("value-iteration", "SlipperyGrid")
    values = np.zeros(11)
    for slide in shown:
        assert slide.values == pytest.approx(values)
        values = (model.rewards + 0.99 * (transitions @ values).T).max(axis=1)
    assert shown[1].policy[FLOOR].tolist() == [-1, -1, 1, -1, 3, -1, -1, -1, 2]


@pytest.mark.parametrize("topic", ["value-iteration", "policy-iteration"])
def test_the_last_slide_has_the_textbooks_figures(topic):
    last = slides(topic, "SlipperyGrid")[-1]
    assert last.values[FLOOR].round(3).tolist() == np.round(VALUES, 3).tolist()
    assert last.policy[FLOOR].tolist() == POLICY
    assert "optimal" in last.caption[1]
    last = slides(topic, "SlipperyGrid:step_reward=-0.04,discount=1")[-1]
    assert last.textbook_values[FLOOR].round(3).tolist() == UTILITIES


def test_policy_iteration_evaluates_exactly_and_improves_greedily():
    model = make_env("SlipperyGrid").unwrapped.model
    transitions = np.array([table.toarray() for table in model.transitions])
    start, *rounds = slides("policy-iteration", "SlipperyGrid")
    policy, states = start.policy, np.arange(11)
    assert len(rounds) > 2
    for evaluated, improved in zip(rounds[::2], rounds[1::2], strict=True):
        system = np.eye(11) - 0.99 * transitions[policy, states]
        values = np.linalg.solve(system, model.rewards[states, policy])
        assert evaluated.values == pytest.approx(values, abs=1e-8)
        action_values = model.rewards + 0.99 * (transitions @ values).T
        assert action_values[states, improved.policy] == pytest.approx(action_values.max(axis=1))
        assert np.array_equal(improved.changed[FLOOR], (improved.policy != policy)[FLOOR])
        policy = improved.policy


def test_the_decision_network_has_the_worked_examples_numbers():
    decide = slides("decision-network", "NoisyRobot")[5]
    assert decide.known == {"last action": "right", "reading": "1", "action": "right"}
    rows = {row.label: row for row in decide.rows}
    assert rows["belief"].values == pytest.approx([0, 0.013514, 0.013514, 0.972973, 0], abs=1e-6)
    left, right = rows["if it goes left"], rows["if it goes right"]
    assert right.values == pytest.approx([0.003378, 0.006757, 0.253378, 0.25, 0.486486], abs=1e-6)
    assert (left.expected_utility, right.expected_utility) == pytest.approx((0.709459, 1.209459))


def test_the_robot_takes_the_action_of_the_highest_expected_utility():
    decisions = [slide.rows[-2:] for slide in slides("decision-network", "NoisyRobotCenter")[2::3]]
    assert {left.is_chosen for left, _ in decisions} == {True, False}
    for rows in decisions:
        [chosen] = [row.expected_utility for row in rows if row.is_chosen]
        assert chosen == pytest.approx(max(row.expected_utility for row in rows))


@pytest.mark.parametrize(
    ("topic", "world"),
    [
        ("particle-filter", "SlipperyGridFog"),
        ("particle-filter", "TemperatureTracker:high=25,accuracy=1.0"),
        ("value-iteration", "SlipperyGrid:layout=widest.txt,step_reward=-20"),
        ("policy-iteration", "SlipperyGridFog"),
        ("decision-network", "NoisyRobot:utilities=[1,2,3,4,5,6,900]"),
        ("decision-network", "NoisyRobot:utilities=[0,1]"),
    ],
)
def test_no_text_is_cut_short_on_the_fullest_slides(topic, world, tmp_path, monkeypatch):
    (tmp_path / "widest.txt").write_text("\n".join(["S..........+"] + ["." * 12] * 8))
    texts, draw = [], sprites.text_sprite
    monkeypatch.setattr(sprites, "text_sprite", lambda *a: texts.append(a[0]) or draw(*a))
    frames = list(frames_of(islice(lecture(topic, world).slides(0), 7), (960, 540), True))
    assert not any(np.array_equal(*pair) for pair in pairwise(frames))
    assert texts
    assert not [text for text in texts if "\N{HORIZONTAL ELLIPSIS}" in text]


def test_the_window_steps_through_slides_on_real_key_events(monkeypatch):
    script = [
        (pygame.K_LEFT, "", "step 0: start"),
        (pygame.K_RIGHT, "", "step 0: weigh"),
        (pygame.K_PAGEDOWN, "", "step 0: resample"),
        (pygame.K_RETURN, "\r", "step 1: move"),
        (pygame.K_PAGEUP, "", "step 0: resample"),
        (pygame.K_END, "", "step 2: weigh"),
        (pygame.K_RIGHT, "", "step 2: weigh"),
        (pygame.K_HOME, "", "step 0: start"),
        (pygame.K_h, "h", "step 0: start"),
        (pygame.K_n, "n", "step 0: start"),
    ]
    keys = [(code, typed) for code, typed, _ in script] + [(pygame.K_q, "q")]
    controls = LectureControls(lecture("particle-filter", "TemperatureTracker:max_episode_steps=2"))
    draw, titles, frames = screen.draw, [], []

    def draw_then_type(surface, controls):
        draw(surface, controls)
        titles.append(controls.slide.title.removeprefix("Particle filter, "))
        frames.append(pygame.surfarray.array3d(surface)[:, :300])
        code, typed = keys.pop(0)
        pygame.event.post(pygame.Event(pygame.KEYDOWN, key=code, unicode=typed, mod=0))

    monkeypatch.setattr(screen, "draw", draw_then_type)
    screen.show(controls, "A title", (640, 380))
    assert titles[1:] == [title for _, _, title in script]
    assert (controls.episode, controls.reveal) == (1, False)
    first, home, hidden, next_episode = frames[0], *frames[-3:]
    assert np.array_equal(first, home)
    assert not np.array_equal(home, hidden)
    assert not np.array_equal(hidden, next_episode)


def test_slides_wait_for_space_and_then_play_to_the_end():
    controls = LectureControls(lecture("policy-iteration", "SlipperyGrid"), speed=2)
    assert not controls.tick(9)
    controls.press("space")
    assert [controls.tick(0.25) for _ in range(4)] == [False, True, False, True]
    assert controls.index == 2
    while controls.tick(1):
        pass
    assert controls.is_last
    assert controls.paused


def test_a_lecture_is_recorded_slide_by_slide():
    options = ("SlipperyGrid", "--lecture", "value-iteration", "--size", "480x270", "--length", 3)
    run(*options, "--record", "a.gif")
    run(*options, "--record", "a.png")
    [expected] = frames_of([slides("value-iteration", "SlipperyGrid")[3]], (480, 270), True)
    with Image.open("a.gif") as gif, Image.open("a.png") as png:
        assert (gif.n_frames, gif.info["duration"]) == (4, 1000)
        assert np.array_equal(png, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Tiger --lecture value-iteration", "needs SlipperyGrid"),
        ("SlipperyGrid:layout=S...........+ --lecture policy-iteration", "at most 12 columns"),
        ("SlipperyGrid --lecture value-iteration --agent qmdp", "has no agent"),
        ("SlipperyGrid --lecture value-iteration --mistakes", "neither --mistakes"),
        ("SlipperyGrid:step_reward=1,discount=1 --lecture value-iteration", "for ever"),
        ("CartPole-v1 --lecture decision-network", "needs NoisyRobot"),
        ("Localization --lecture particle-filter", "16 numbered states"),
        ("Tiger --lecture particle-filter --agent qmdp", "has no particle filter"),
        ("Tiger --lecture particle-filter --agent qmdp:particles=1001", "up to 1,000"),
        ("Tiger --lecture particle-filter --agent human", "cannot be human"),
    ],
)
def test_what_a_lecture_cannot_show_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        run(*arguments.split())

"""`beliefgym play`: the keys, the window, recordings, and playing a study."""

import sys

import numpy as np
import pygame
import pytest
from PIL import Image
from typer.testing import CliRunner

import beliefgym
from beliefgym.agents.evaluation.record import side_by_side
from beliefgym.envs.inspection import make_env
from beliefgym.envs.rendering.canvas import Canvas
from beliefgym.envs.rendering.window import has_display
from beliefgym.models import solve_mdp
from beliefgym.scripts.cli import build_app
from beliefgym.scripts.players import prepare_play
from beliefgym.scripts.viewer import screen
from beliefgym.scripts.viewer.controls import Controls

QUICK = ("--length", "2", "--size", "420x380")


def controls_for(world, *names, **options):
    setup = prepare_play(world, None, list(names), seed=0, steps=0)
    return Controls(side_by_side(setup.agents, setup.env, 0), **options)


def steps(controls):
    return [play.steps for play in controls.plays]


def press(controls, *keys):
    for key in keys:
        controls.press(key)


def run(*arguments):
    return CliRunner().invoke(build_app(), ["play", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


@pytest.fixture
def controls():
    return controls_for("TemperatureTracker:max_episode_steps=50", "qmdp", "random")


def wait(controls, seconds):
    for _ in range(round(seconds * 64)):
        controls.tick(1 / 64)


def test_space_pauses_and_resumes(controls):
    wait(controls, 1)
    controls.press("space")
    wait(controls, 1)
    assert steps(controls) == [4, 4]
    controls.press("space")
    wait(controls, 1)
    assert steps(controls) == [8, 8]


def test_a_step_key_moves_once_and_pauses(controls):
    press(controls, ".", "right")
    wait(controls, 1)
    assert steps(controls) == [2, 2]


@pytest.mark.parametrize(("keys", "expected"), [("+", 16), ("-", 4), ("+-", 8), ("-" * 9, 1)])
def test_speed_keys(controls, keys, expected):
    press(controls, *keys)
    wait(controls, 2)
    assert steps(controls)[0] == expected


def test_a_long_stall_is_not_made_up_for(controls):
    controls.tick(60)
    controls.tick(0)
    assert steps(controls) == [1, 1]


def test_replay_repeats_the_episode_and_next_draws_another(controls):
    def after(key):
        press(controls, key, *"." * 20)
        return [list(play.scene.history) for play in controls.plays]

    assert after("r") == after("r") != after("n")
    assert controls.episode == 1


def test_hide_and_quit(controls):
    controls.press("h")
    assert [scene.reveal for _, scene in controls.panels()] == [False, False]
    press(controls, "h", "x", "f5")
    assert controls.reveal
    assert not controls.quit
    controls.press("escape")
    assert controls.quit


def test_the_end_waits_for_a_key(controls):
    wait(controls, 20)
    assert (controls.episode, steps(controls)) == (0, [50, 50])
    controls.press("space")
    assert (controls.episode, steps(controls)) == (1, [0, 0])


def test_a_count_of_episodes_ends_by_itself():
    controls = controls_for("Tiger:max_episode_steps=2", "random", episodes=2)
    wait(controls, 3)
    assert (controls.episode, controls.quit) == (1, False)
    wait(controls, 2)
    assert controls.quit


@pytest.mark.parametrize(
    ("world", "keys", "actions"),
    [
        ("SlipperyGrid", ["up", "left", "down", "2"], [0, 3, 2, 1]),
        ("Tiger", ["1", "left", "right", "9"], [0, 1, 2]),
        (
            "TemperatureTracker",
            ["0", "right", "return", "tab", "shift tab", "left", "enter"],
            [9, 10, 9],
        ),
        ("FrozenLake-v1:is_slippery=false", ["right", "left", "down"], [2, 0, 1]),
    ],
)
def test_a_person_plays_and_the_others_keep_pace(world, keys, actions):
    controls = controls_for(world, "mdp", "human")
    wait(controls, 1)
    press(controls, ".", *keys)
    assert [record.action for record in controls.person.scene.history[1:]] == actions
    assert steps(controls) == [len(actions)] * 2


def test_the_others_finish_after_the_person_has():
    controls = controls_for("RockSample:size=3,rocks=1", "human", "qmdp")
    controls.press("left")
    assert controls.person.scene.over
    wait(controls, 30)
    assert controls.over


def test_a_person_sees_no_answers_before_asking_and_both_returns_at_the_end(monkeypatch):
    controls = controls_for("SlipperyGrid:slip=0", "human")
    # The first move is a bump into the edge, which costs one step more than the agent needs.
    moves = [pygame.K_LEFT, pygame.K_UP, pygame.K_UP, *[pygame.K_RIGHT] * 3]
    script = [pygame.K_a, pygame.K_a, *moves, pygame.K_q]
    draw, mark, text, frames = screen.draw, Canvas.mark, Canvas.text, []

    def draw_then_type(surface, controls):
        frames.append(set())
        draw(surface, controls)
        pygame.event.post(pygame.Event(pygame.KEYDOWN, key=script.pop(0), unicode="", mod=0))

    def noting(method):
        return lambda self, first, *a, **k: frames[-1].add(first) or method(self, first, *a, **k)

    monkeypatch.setattr(screen, "draw", draw_then_type)
    monkeypatch.setattr(Canvas, "mark", noting(mark))
    monkeypatch.setattr(Canvas, "text", noting(text))
    pygame.event.clear()
    screen.show(controls, "A title", (1000, 500))
    hidden, shown, hidden_again, *_, last = frames
    assert hidden == hidden_again
    assert "show answers" in hidden
    assert shown - hidden >= {"MDP policy", "Action values", "Your move: action values"}
    assert {"you: 0.9", "qmdp: 0.92"} <= last


def test_the_answers_are_the_values_after_the_persons_own_moves():
    controls = controls_for("SlipperyGrid:slip=0", "human", "random", "qmdp")
    assert [scene.action for _, scene in controls.panels()[1:]] == [None, None]
    press(controls, "a", "right", "right")
    scene = controls.panels()[0][1]
    assert scene.now.state != controls.plays[2].scene.now.state
    expected = solve_mdp(controls.person.env.unwrapped.model).action_values[scene.now.state]
    assert scene.insight.action_values == pytest.approx(expected, abs=1e-5)


def test_the_answers_follow_the_persons_belief_where_the_state_is_hidden():
    controls = controls_for("Tiger", "human", "lookahead")
    press(controls, "a", "1", "1", "2", "1", "1", "1", "1")
    scene = controls.panels()[0][1]
    rewards = controls.person.env.unwrapped.model.rewards
    assert scene.insight.action_values == pytest.approx(scene.insight.belief @ rewards)


def test_the_window_takes_real_events_and_any_size(controls, monkeypatch):
    def key(code, typed="", mod=0):
        return pygame.Event(pygame.KEYDOWN, key=code, unicode=typed, mod=mod)

    # A French keyboard types the full stop with its semicolon key.
    script = [key(pygame.K_SEMICOLON, "."), key(pygame.K_RIGHT), key(pygame.K_h, "H")]
    script.append(pygame.Event(pygame.QUIT))
    draw, sizes = screen.draw, []

    def draw_then_type(surface, controls):
        draw(surface, controls)
        sizes.append(surface.get_size())
        pygame.event.post(script.pop(0))

    assert has_display()
    pygame.event.clear()
    controls.press("space")
    monkeypatch.setattr(screen, "draw", draw_then_type)
    screen.show(controls, "A title", (700, 300))
    assert (steps(controls), controls.reveal, set(sizes)) == ([2, 2], False, {(700, 300)})
    assert screen.key_name(key(pygame.K_TAB, "\t", pygame.KMOD_LSHIFT)) == "shift tab"
    for size in ((320, 240), (320, 1500), (2500, 240)):
        draw(surface := pygame.Surface(size, depth=32), controls)
        assert len(np.unique(pygame.surfarray.array2d(surface))) > 100


def test_the_command_opens_a_window_and_closes_it():
    assert run("Tiger:max_episode_steps=2", "--episodes", 1, "--fps", 50).exit_code == 0


def test_the_command_records_what_python_records():
    run("Tiger", "--agent", "qmdp", "--agent", "random", "--seed", 3, "--record", "a.png", *QUICK)
    agents = [beliefgym.make_agent(name, "Tiger", seed=3) for name in ("qmdp", "random")]
    expected = beliefgym.record_episode(agents, "Tiger", 3, steps=2, size=(420, 380))[-1]
    with Image.open("a.png") as image:
        assert np.array_equal(image, expected)


@pytest.mark.parametrize(("world", "name"), [("Tiger", "qmdp"), ("CartPole-v1", "random")])
def test_the_default_agent_suits_the_env(world, name):
    assert [label for label, _ in prepare_play(world, None, [], 0, 0).agents] == [name]


LEARNER = """
import numpy as np

class Learner:
    steps = 0

    def learn(self, steps):
        self.steps += steps

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.zeros(len(observation), int), None
"""


def test_learners_are_trained_first(tmp_path):
    (tmp_path / "play_learner.py").write_text(LEARNER)
    names = ["play_learner:Learner", "play_learner:Learner:steps=7,label=brief"]
    agents = prepare_play("Tiger", None, names, 0, steps=300).agents
    assert [(label, agent.steps) for label, agent in agents] == [(names[0], 300), ("brief", 7)]


def test_a_study_gives_its_agents_and_its_episodes(tmp_path):
    make_env("Tiger").unwrapped.model.write("doors.pomdp")
    agents = {"coin": "random", "sums": "qmdp:particles=5"}
    settings = {"seeds": [2], "episodes": 1, "horizon": 9, "workers": 0}
    table = beliefgym.compare(["doors.pomdp"], agents, out="study", **settings)
    setup = prepare_play("study", None, [], seed=2, steps=0)
    controls = Controls(side_by_side(setup.agents, setup.env, 2))
    wait(controls, 5)
    totals = {play.label: play.scene.total for play in controls.plays}
    assert totals == dict(zip(table.agent, table["return"], strict=True))
    with pytest.raises(ValueError, match=r"with seed 0\. The seeds of that world: 2"):
        prepare_play("study", None, ["sums"], seed=0, steps=0)
    with pytest.raises(ValueError, match="Choose from: doors"):
        prepare_play("study", "Tiger", [], seed=2, steps=0)
    make_env("Tiger", accuracy=0.6).unwrapped.model.write("doors.pomdp")
    with pytest.raises(ValueError, match="has changed since"):
        prepare_play("study", None, [], seed=2, steps=0)


def test_a_world_that_a_study_got_as_an_object_is_not_replaced_by_its_namesake():
    deaf = make_env("Tiger", accuracy=0.5)
    beliefgym.compare([deaf], "random", seeds=1, episodes=1, horizon=2, workers=0, out="study")
    with pytest.raises(ValueError, match="as a Python object"):
        prepare_play("study", None, [], seed=0, steps=0)


def test_an_agent_left_over_from_a_deleted_run_is_not_played():
    beliefgym.compare("Tiger", {"x": "qmdp"}, seeds=1, episodes=1, horizon=2, workers=0, out="s")
    beliefgym.make_agent("random", "Tiger").save("s/agents/Tiger/x/seed-0.npz")
    ((_, agent),) = prepare_play("s", None, ["x"], seed=0, steps=0).agents
    assert agent.task.name == "qmdp"


def test_a_studys_learner_comes_back_trained():
    beliefgym.compare(
        ["FrozenLake-v1"],
        ["bayes-net"],
        steps=300,
        seeds=1,
        episodes=2,
        checkpoints=1,
        workers=0,
        out="study",
    )
    ((_, agent),) = prepare_play("study", None, ["bayes-net"], seed=0, steps=10**9).agents
    assert 300 <= agent.steps < 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Tiger --agent qmpd", "Did you mean 'qmdp'"),
        ("Tiger --agent human,human", "one keyboard"),
        ("Pendulum-v1 --agent human", "Discrete actions"),
        ("Tiger --agent human --record a.gif", "without --agent human"),
        ("Tiger --agent ppo --steps 1000000000 --record a.avi", "recording format"),
        ("Tiger --size big", "WIDTHxHEIGHT"),
        ("Tiger --size 99999x500", "over the limit"),
        ("Tiger --fps nan", "fps"),
        ("Tiger --length 3", "is for --record"),
        ("Tiger --world Tiger", "not a study"),
        ("./", "holds no study"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        run(*arguments.split())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_reported_alone_and_before_any_training(monkeypatch, capfd):
    assert has_display()
    pygame.display.quit()
    for variable in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(variable, raising=False)
    with pytest.raises(OSError, match="--record"):
        run("Tiger", "--agent", "ppo", "--steps", 10**9)
    assert capfd.readouterr().err == ""

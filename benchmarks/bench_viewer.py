"""Frames a second: the viewer with three agents, and an env's `rgb_array` beside Gymnasium's own.

A viewer's frame is the worst case: every agent steps and decides, and the window is drawn anew.
"""

import os
from itertools import islice

import gymnasium as gym
import numpy as np
import pygame
from harness import DATA, Row, best_time

import beliefgym
from beliefgym.envs.inspection import make_env
from beliefgym.models import BayesNet, solve_pomdp

AGENTS = ("qmdp", "qmdp:filter=particle", "mdp")
SEEING = ("qmdp", "mdp", "random")


def large_layout(side):
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.1, "#", ".")
    cells[0, -1], cells[side // 2, side // 2] = "+", "S"
    return ["".join(row) for row in cells]


def viewer_frame(env, names, size=None):
    """A function that does all the work of one frame, by default at the size of a new window."""
    from beliefgym.agents.comparison.building import build_agent, resolve_agent_spec
    from beliefgym.agents.comparison.specs import parse_spec
    from beliefgym.agents.evaluation.record import side_by_side
    from beliefgym.envs.rendering.panel import natural_size
    from beliefgym.scripts.viewer.controls import Controls
    from beliefgym.scripts.viewer.screen import draw

    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    agents = [(name, build_agent(resolve_agent_spec(parse_spec(name)), env)) for name in names]
    controls = Controls(side_by_side(agents, env, 0))
    surface = pygame.Surface(size or natural_size(controls.panels()), depth=32)

    def frame():
        controls.press("n" if controls.over else ".")
        draw(surface, controls)

    return frame


def viewer():
    jobs = {
        "SlipperyGridFog": (make_env("SlipperyGridFog"), AGENTS),
        "TemperatureTracker at 3840 x 2160": (make_env("TemperatureTracker"), AGENTS, (3840, 2160)),
        "TemperatureTrackerMixed": (make_env("TemperatureTrackerMixed"), ["random"] * 3),
        "Thermostat": (make_env("Thermostat"), AGENTS),
        "Localization": (make_env("Localization"), ["mppi", "random", "random"]),
        "RockSample(7,8)": (make_env("RockSample"), AGENTS),
        "FrozenLake": (make_env("FrozenLake-v1"), SEEING),
        "a 1,000 x 1,000 grid": (
            make_env("SlipperyGrid", layout=large_layout(1000)),
            ["random"] * 3,
        ),
    }
    if (DATA / "pomdp" / "tagavoid.pomdp").exists():
        jobs["tagavoid (870 states)"] = make_env(DATA / "pomdp" / "tagavoid.pomdp"), AGENTS
    for name, job in jobs.items():
        seconds = best_time(viewer_frame(*job), repeats=2, at_least=0.4)
        note = f"{1 / seconds:.0f} frames a second; 30 are wanted"
        yield Row(f"Viewer, three agents, {name}", seconds, "frame", note=note)


def stepped_render(env):
    env.reset(seed=0)
    env.action_space.seed(0)

    def frame():
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
        return env.render()

    return frame


def rgb_array():
    ours = stepped_render(gym.make("beliefgym/SlipperyGridFog-v0", render_mode="rgb_array"))
    theirs = stepped_render(gym.make("Taxi-v4", render_mode="rgb_array"))
    per_megapixel = [best_time(frame) / (frame().size / 3e6) for frame in (ours, theirs)]
    yield Row(
        "rgb_array, SlipperyGridFog",
        per_megapixel[0],
        "megapixel",
        "Gymnasium's Taxi",
        per_megapixel[1],
        note="different pictures",
    )


def recording():
    env = make_env("TemperatureTracker")
    agent = beliefgym.make_agent("qmdp", env)
    seconds = best_time(lambda: beliefgym.record_episode(agent, env).gif(), repeats=1)
    yield Row("A GIF of 100 steps at 960 x 672", seconds)


def lectures():
    """A slide's time includes the step of the algorithm that it shows."""
    from beliefgym.scripts.lectures.slide import SLIDE_PIXELS, draw_slide
    from beliefgym.scripts.lectures.topics import prepare_lecture

    surface = pygame.Surface(SLIDE_PIXELS, depth=32)
    for topic, world in (
        ("particle-filter", "TemperatureTracker"),
        ("value-iteration", "SlipperyGrid"),
        ("decision-network", "NoisyRobot"),
    ):
        lecture = prepare_lecture(topic, world, None, [], 0, 0)

        def show(lecture=lecture):
            return len([draw_slide(surface, each, True) for each in islice(lecture.slides(0), 20)])

        yield Row(f"Lecture, {topic}", best_time(show, 1) / show(), "slide")


def displays():
    """What a notebook shows. pyAgrum's display of a net starts Graphviz, so it is not timed."""
    grid = make_env("SlipperyGrid", layout=large_layout(300)).unwrapped.model
    tiger = make_env("Tiger").unwrapped.model
    for name, shown in {
        "Tiger": tiger,
        "Tiger's solution": solve_pomdp(tiger),
        "a 300 x 300 grid": grid,
        "the net ALARM": BayesNet.read(DATA / "bif" / "alarm.bif"),
    }.items():
        yield Row(f"Notebook display, {name}", best_time(shown._repr_html_, 1))


BENCHMARKS = [viewer, rgb_array, recording, lectures, displays]

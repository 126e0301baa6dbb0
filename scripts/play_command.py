"""`beliefgym play`: watch agents side by side, play against them, lecture, or record."""

import os
import re
import sys
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from .output import check_outputs
from .player_options import DEFAULT_STEPS, SeedOption, StepsOption, WorldOption


class Topic(StrEnum):
    """What `--lecture` can show."""

    PARTICLE_FILTER = "particle-filter"
    VALUE_ITERATION = "value-iteration"
    POLICY_ITERATION = "policy-iteration"
    DECISION_NETWORK = "decision-network"


def play(
    env: Annotated[
        str,
        typer.Argument(
            help="A world, a Gymnasium id, a model's file, or the folder of a study.",
            metavar="ENV_OR_STUDY",
        ),
    ],
    agent: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            "--agents",
            help="A name with its options, a saved agent, module:factory, a study's label, or "
            "human, to play against an agent with the answers hidden. Repeat it for agents side "
            "by side. By default the study's agents, or a planner that suits the env.",
        ),
    ] = None,
    lecture: Annotated[
        Topic | None,
        typer.Option(
            metavar="TOPIC",
            help="Step through a textbook algorithm, slide by slide: particle-filter (on "
            "TemperatureTracker), value-iteration or policy-iteration (on SlipperyGrid), or "
            "decision-network (on NoisyRobot).",
        ),
    ] = None,
    world: WorldOption = None,
    steps: StepsOption = DEFAULT_STEPS,
    seed: SeedOption = 0,
    episode: Annotated[int, typer.Option(min=0, help="The episode to begin with.")] = 0,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Play so many in the window, then close it.")
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(help="Open no window: write a .gif, an .mp4, or the last frame as a .png."),
    ] = None,
    length: Annotated[
        int | None, typer.Option(min=0, help="Record at most so many steps or slides.")
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="Steps a second. By default 4, or 1 slide in a lecture.")
    ] = None,
    size: Annotated[str | None, typer.Option(help="In pixels, such as 1920x1080.")] = None,
    hide_state: Annotated[
        bool | None,
        typer.Option(
            "--hide-state/--show-state",
            help="By default the true state is shown, unless a person plays where it is hidden.",
        ),
    ] = None,
    mistakes: Annotated[
        bool,
        typer.Option("--mistakes", help="Mark the steps that `beliefgym explain` finds mistaken."),
    ] = False,
) -> None:
    """Watch agents play the same episode side by side, play it yourself, or give a lecture."""
    from ..agents.comparison.specs import split_specs
    from ..agents.evaluation.record import checked_size, record_episode, side_by_side
    from ..envs.rendering.recording import Recording, checked_format, checked_fps
    from .lectures.controls import LectureControls
    from .lectures.slide import SLIDE_PIXELS, frames_of
    from .lectures.topics import prepare_lecture
    from .players import HUMAN, is_state_hidden, prepare_play
    from .viewer.controls import Controls
    from .viewer.screen import show

    names = [name for given in agent or () for name in split_specs(given)]
    pixels = None if size is None else checked_size(_parse_size(size))
    fps = checked_fps((1 if lecture else 4) if fps is None else fps)
    if lecture and (mistakes or episodes):
        raise ValueError("--lecture takes neither --mistakes nor --episodes.")
    if record is not None:
        checked_format(record)
        check_outputs([record], specs=[env, *names])
        if HUMAN in names or episodes:
            raise ValueError("--record films one episode, without --agent human or --episodes.")
        # Gymnasium's own envs look for a screen even to draw into an array.
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    elif length is not None:
        raise ValueError("--length is for --record.")
    else:
        from ..envs.rendering.window import has_display

        if not has_display():
            raise OSError("There is no display to open a window on. Use --record episode.gif.")
    sys.path.append(str(Path.cwd()))  # An agent may import its neighbours as it plays.
    if lecture:
        prepared = prepare_lecture(lecture.value, env, world, names, seed, steps)
        if record is None:
            show(LectureControls(prepared, episode, fps, not hide_state), prepared.title, pixels)
            return
        # As for an episode, the length counts the frames after the first.
        slides = islice(prepared.slides(episode), None if length is None else length + 1)
        Recording(frames_of(slides, pixels or SLIDE_PIXELS, not hide_state), fps).save(record)
        print(f"Wrote {record}")
        return
    setup = prepare_play(env, world, names, seed, steps, needs_values=mistakes)
    if hide_state is None:
        hide_state = HUMAN in names and is_state_hidden(setup.env)
    if record is not None:
        recording = record_episode(
            _by_label(setup.agents),
            setup.env,
            seed,
            episode,
            steps=length,
            size=pixels,
            fps=fps,
            hide_state=hide_state,
            mistakes=mistakes,
            discount=setup.discount,
        )
        recording.save(record)
        print(f"Wrote {record}")
        return
    plays = side_by_side(setup.agents, setup.env, seed, mistakes, setup.discount)
    show(Controls(plays, episode, fps, not hide_state, episodes), setup.title, pixels)


def _by_label(agents: list[tuple[str, object]]) -> dict[str, object]:
    """Key the agents by label, and number a label that repeats: "qmdp", "qmdp (2)"."""
    labels = [label for label, _ in agents]
    return {
        f"{label} ({labels[:index].count(label) + 1})" if label in labels[:index] else label: agent
        for index, (label, agent) in enumerate(agents)
    }


def _parse_size(size: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"\s*(\d+)\s*[xX,]\s*(\d+)\s*", size)):
        raise ValueError(f"Write the size as WIDTHxHEIGHT, such as 1920x1080; got {size!r}.")
    return int(sides[1]), int(sides[2])

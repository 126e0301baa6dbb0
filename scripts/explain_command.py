"""`beliefgym explain`: find the decisions in which agents lose their return."""

import shlex
import sys
from contextlib import redirect_stdout
from json import dumps, loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .player_options import DEFAULT_STEPS, SeedOption, StepsOption, WorldOption

if TYPE_CHECKING:
    import pandas as pd


def explain(
    env: Annotated[
        str,
        typer.Argument(
            help="A world, a toy-text env, a model's file, or the folder of a study.",
            metavar="ENV_OR_STUDY",
        ),
    ],
    agent: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            "--agents",
            help="A name with its options, a saved agent, an SB3 zip, module:factory, or a study's "
            "label. Repeatable. By default the study's agents, or qmdp.",
        ),
    ] = None,
    world: WorldOption = None,
    steps: StepsOption = DEFAULT_STEPS,
    seed: SeedOption = 0,
    episodes: Annotated[int, typer.Option(min=1, help="The episodes to play.")] = 1000,
    rows: Annotated[int, typer.Option(min=1, help="Print at most so many mistakes.")] = 10,
    json: Annotated[bool, typer.Option("--json", help="Print every row, as JSON.")] = False,
) -> None:
    """Show where an agent loses its return: what it does, what is better, and what that costs."""
    from ..agents.comparison.specs import split_specs
    from ..agents.evaluation.explain import MAX_EXPLAINED_EPISODES
    from ..agents.evaluation.explain import explain as explain_agent
    from ..models.numerics.checks import require_count
    from .players import HUMAN, prepare_play
    from .report.terminal import print_explanation

    require_count("--episodes", episodes, most=MAX_EXPLAINED_EPISODES)
    names = [name for given in agent or () for name in split_specs(given)]
    if HUMAN in names:
        raise ValueError("To see your own mistakes, use: beliefgym play --agent human --mistakes")
    sys.path.append(str(Path.cwd()))  # An agent may import its neighbours as it plays.
    with redirect_stdout(sys.stderr):  # What an agent prints must not land in the JSON.
        setup = prepare_play(env, world, names, seed, steps, needs_values=True)
        tables = [
            (label, explain_agent(each, setup.make_env, episodes, seed, discount=setup.discount))
            for label, each in setup.agents
        ]
    if json:
        typer.echo(dumps({"version": 1, "agents": [_as_json(*each) for each in tables]}, indent=1))
        return
    options = [("--world", world, None), ("--steps", steps, DEFAULT_STEPS), ("--seed", seed, 0)]
    changed = [f"{option}={value}" for option, value, default in options if value != default]
    for index, (label, table) in enumerate(tables):
        name = names[index] if names else label
        replay = shlex.join(["beliefgym", "play", env, "--agent", name, *changed, "--mistakes"])
        print_explanation(f"{label} on {setup.title}", table, episodes, rows, replay)


def _as_json(label: str, table: "pd.DataFrame") -> dict[str, Any]:
    """An agent's table and its totals as plain values, with None for what is missing."""
    import pandas as pd

    totals = loads(pd.Series(table.attrs).to_json(double_precision=15))
    rows = loads(table.to_json(orient="records", double_precision=15))
    return {"agent": label, **totals, "mistakes": rows}

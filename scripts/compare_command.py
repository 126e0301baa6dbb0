"""`beliefgym compare`: score agents on worlds, or run a study file."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..agents.comparison.compare import Progress
    from ..agents.comparison.results import Results
    from ..agents.comparison.study import Study

_INTERRUPTED_STATUS = 130
"""The exit status after Ctrl-C, by the shell's convention of 128 plus the signal's number."""

_PROGRESS_LINES = 4
"""How many lines of progress go to a log, where a bar cannot be redrawn."""


def compare(
    worlds: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV_OR_FILE]...",
            help="Env ids or model files, each with optional ':option=value'. Or one study: a "
            ".toml file to run, or a folder to show again.",
        ),
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            "--agents",
            "--agent",
            help="Such as qmdp,ppo or qmdp:filter=particle,particles=500. Also saved agents, "
            "SB3 zips and module:factory. Repeatable.",
        ),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="Steps of experience for a learner.", show_default="20000")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Runs of each agent.", show_default="3")] = None,
    episodes: Annotated[
        int | None, typer.Option(help="Episodes that score each run.", show_default="500")
    ] = None,
    checkpoints: Annotated[
        int | None, typer.Option(help="Points on each learning curve.", show_default="4")
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(help="The most steps in an episode.", show_default="the env's limit"),
    ] = None,
    discount: Annotated[
        float | None,
        typer.Option(help="The discount of rewards.", show_default="the model's, else 0.99"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A folder for the tables, agents and report. Run again to resume."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(help="Runs at a time.", show_default="one for each core")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    tensorboard_log: Annotated[
        Path | None,
        typer.Option(help="A folder in which each baseline's run logs for TensorBoard."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the tables as JSON.")] = False,
) -> None:
    """Score agents on worlds, beside the best that any agent could do."""
    # The docstring is the command's help, and each parameter's annotation holds its own.
    from ..agents.comparison.compare import run_study
    from ..agents.comparison.folder import OutdatedFileWarning
    from ..agents.comparison.specs import is_file
    from .output import check_folder
    from .report.terminal import print_results

    # `_report` names those files after the table, where they will be seen.
    warnings.simplefilter("ignore", OutdatedFileWarning)
    budget = {"steps": steps, "seeds": seeds, "episodes": episodes, "checkpoints": checkpoints}
    settings = {**budget, "horizon": horizon, "discount": discount}
    given = {name: value for name, value in settings.items() if value is not None}
    if worlds and len(worlds) == 1 and is_file(Path(worlds[0]) / "study.json"):
        if agents or given or out:
            raise ValueError(f"To add to a study, name its worlds and pass --out {worlds[0]}.")
        out = Path(worlds[0])
        results = run_study(out)
    else:
        study = _study(worlds or [], agents or [], given)
        if out:
            check_folder(out)
        with _progress(out) as progress, redirect_stdout(sys.stderr):
            results = run_study(
                study, out, workers, scheduler, progress, tensorboard_log=tensorboard_log
            )
    try:
        if json:
            typer.echo(results.to_json())
        else:
            print_results(results)
    finally:  # The reader of a pipe may leave early, as `head` does.
        if out:
            _report(out, results)
    if results.failures:
        typer.echo(f"{len(results.failures)} of the runs failed.", err=True)
    if results.failures or results.unwritten or not results.table.seeds.any():
        raise typer.Exit(1)


def _report(out: Path, results: "Results") -> None:
    """Write the page, and name any derived file that could not be replaced."""
    from ..agents.comparison.folder import StudyFolder
    from .report.page import write_report

    folder = StudyFolder(out)
    all_results = folder.results(results)
    typer.echo(f"\nReport: {write_report(folder, all_results)}", err=True)
    results.unwritten += all_results.unwritten
    for message in results.unwritten:
        typer.echo(message, err=True)
    if results.unwritten:
        typer.echo(
            f"No run is lost. Close whatever has them open, then run: beliefgym compare {out}",
            err=True,
        )


def _study(worlds: list[str], agents: list[str], settings: dict[str, Any]) -> "Study":
    """The study that the command line describes. Its agents and settings replace a study file's."""
    from ..agents.comparison.specs import parse_spec, split_specs
    from ..agents.comparison.study import DEFAULT_WORLDS, Study

    named = tuple(parse_spec(spec) for text in agents for spec in split_specs(text))
    if not any(world.lower().endswith(".toml") for world in worlds):
        listed = [spec for text in worlds or DEFAULT_WORLDS for spec in split_specs(text)]
        return Study.of(listed, named if agents else None, **settings)
    if len(worlds) > 1:
        raise ValueError("A study file lists its own worlds: give it alone.")
    study = Study.read(worlds[0])
    return replace(study, agents=named if agents else study.agents, **settings)


@contextmanager
def _progress(out: Path | None) -> Iterator["Progress"]:
    """A bar in a terminal, and in a log a line at each quarter of the way."""
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    # The other columns of the bar take about 42 characters.
    message_column = Column(no_wrap=True, max_width=max(console.width - 42, 10))
    bar = progress.Progress(
        progress.SpinnerColumn(),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False, table_column=message_column),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    task = bar.add_task("starting", total=None)

    def report(done: int, total: int, message: str) -> None:
        bar.update(task, completed=done, total=total, description=message)
        completes_a_part = total and done * _PROGRESS_LINES % total < _PROGRESS_LINES
        if not done:
            console.print(message)
        elif not console.is_terminal and completes_a_part:
            console.print(f"{done} of {total} jobs done after {bar.tasks[0].elapsed:.0f} s")

    try:
        with bar:
            yield report
    except KeyboardInterrupt:
        kept = f"Finished runs are in {out}: the same command goes on from there."
        console.print(f"Stopped. {kept if out else 'With --out, finished runs would be kept.'}")
        raise typer.Exit(_INTERRUPTED_STATUS) from None

"""`compare` and `run_study`, which score every agent of a study on every world."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from ...models.io.files import PathLike
from ...models.numerics.checks import require_count
from ..progress import tensorboard_folder
from .execution import execute, worker_count
from .folder import OutdatedFileWarning, StudyFolder
from .jobs import RunJob
from .results import Results
from .schedule import StudySchedule
from .specs import is_file
from .study import DEFAULT_WORLDS, Study

Progress: TypeAlias = Callable[[int, int, str], None]
"""A function that is told how many jobs are done, how many there are, and the latest message."""


MAX_WORKERS = 1024
"""The most worker processes that may be asked for. It is a round number."""


def compare(
    worlds: Any = DEFAULT_WORLDS,
    agents: Any = None,
    *,
    steps: int = Study.steps,
    seeds: int | Sequence[int] = Study.seeds,
    episodes: int = Study.episodes,
    checkpoints: int | Sequence[int] = Study.checkpoints,
    horizon: int | None = None,
    discount: float | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    tensorboard_log: PathLike | None = None,
) -> pd.DataFrame:
    """Score every agent on every world.

    Args:
        worlds: a list, or a dict by label, of env ids or model files (each with any
            ":option=value"), models, envs, or functions that make envs.
        agents: likewise, of names, saved agents, SB3 zips, "module:factory", objects with
            `predict`, or factories `(env, seed) -> agent`. By default they are planners and
            learners that suit the worlds' actions, which may be numbered or real.
        steps: the environment steps that each learner is trained for.
        seeds: a count, or the seeds. Each trains an agent and picks the episodes that score it.
        episodes: how many episodes score each run.
        checkpoints: where a learner is also scored along the way: a count, or the steps themselves.
        horizon: the most steps in an episode: by default each env's time limit, else 1,000.
        discount: by default each model's, else 0.99.
        out: a folder that keeps the results, and from which a later call goes on.
        workers: processes to use, by default one for each core. With 0, all runs in this one.
        scheduler: the address of a Dask cluster to use instead.
        tensorboard_log: a folder for TensorBoard. Each run of a baseline or of an SB3 model writes
            its log to WORLD/AGENT/seed-K there.

    Returns:
        One row for each agent on each world, with the columns that docs/comparing.md describes. An
        agent that fails gets a row with the reason, and a RuntimeWarning.
    """
    budget = {"steps": steps, "seeds": seeds, "episodes": episodes, "checkpoints": checkpoints}
    study = Study.of(worlds, agents, horizon=horizon, discount=discount, **budget)
    table = run_study(study, out, workers, scheduler, tensorboard_log=tensorboard_log).table
    for row in table[table.status == "failed"].to_dict("records"):
        message = f"{row['agent']} failed on {row['world']}: {row['note']}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return table


def run_study(
    study: Study | PathLike,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda done, total, message: None,
    *,
    tensorboard_log: PathLike | None = None,
) -> Results:
    """Run a study, and return all its tables.

    Args:
        study: a `Study` or a study file. Or a study's folder, whose tables are then rebuilt from
            its finished runs, and nothing is run.
        out, workers, scheduler, tensorboard_log: as for `compare`.
        progress: is called at the start, and whenever a job ends.

    Returns:
        The results, with each table as an attribute. A CSV file that cannot be replaced is named
        in a RuntimeWarning.
    """
    if isinstance(study, Study):
        results = _run(study, out, workers, scheduler, progress, tensorboard_log)
    elif is_file(Path(study) / "study.json"):
        if out is not None:
            raise ValueError(f"To add to a study, name its worlds and agents, with {study} as out.")
        folder = StudyFolder(study)
        results = folder.results()
        if not results.records:
            raise ValueError(f"{study} holds no finished run. Run its study again to go on.")
        results.unwritten = folder.write_tables(results)
    else:
        results = _run(Study.read(study), out, workers, scheduler, progress, tensorboard_log)
    for message in results.unwritten:
        warnings.warn(message, OutdatedFileWarning, stacklevel=2)
    return results


def _run(
    study: Study,
    out: PathLike | None,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
    tensorboard_log: PathLike | None,
) -> Results:
    """Run a `study`'s missing jobs. The other arguments are those of `run_study`."""
    if workers is not None:
        require_count("workers", workers, least=0, most=MAX_WORKERS)
    logs = None if tensorboard_log is None else tensorboard_folder(tensorboard_log)
    folder = None if out is None else StudyFolder(out)
    schedule = StudySchedule(study, folder, logs)
    with folder.locked() if folder else nullcontext():
        schedule.resume()
        if libraries := schedule.other_libraries():
            message = f"{out} holds runs made with {', '.join(libraries)}. They are kept."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        jobs = schedule.jobs()
        progress(0, len(jobs), schedule.summary(jobs))
        # No worker is started just for references: where runs are few, they get more threads.
        runs = sum(isinstance(job, RunJob) for job in jobs)
        workers = worker_count(workers, runs or len(jobs))
        with closing(execute(jobs, workers, scheduler, schedule.folders)) as finished:
            for done, (index, outcome) in enumerate(finished, 1):
                progress(done, len(jobs), schedule.accept(jobs[index], outcome))
        agents = [agent.label for agent in study.agents]
        results = Results(list(schedule.worlds.values()), agents, schedule.runs.values())
        if folder:
            results.unwritten = folder.write_tables(folder.results(results))
    return results

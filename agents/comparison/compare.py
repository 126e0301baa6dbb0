"""Runs a study: plans its jobs, skips those that its folder holds, and keeps each as it ends."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any, TypeAlias

import pandas as pd

from ...envs.inspection import discount_of, time_limit_of
from ...models.errors import require_count
from ...models.files import PathLike
from ..evaluation import DEFAULT_HORIZON
from ..registry import agent_class
from .execution import execute, worker_count
from .folder import StudyFolder
from .jobs import ReferenceJob, RunJob, library_versions
from .outsiders import explained
from .recipes import Recipe, agent_recipe, build_env, world_content, world_recipe
from .records import Run, World
from .results import Results
from .specs import STUDY_OPTIONS, WORLD_STUDY_OPTIONS, Spec
from .study import DEFAULT_WORLDS, Study, default_agents

Progress: TypeAlias = Callable[[int, int, str], None]
"""Is told how many jobs are done, how many there are, and the latest news."""

MAX_WORKERS = 1024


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
) -> pd.DataFrame:
    """Score every agent on every world, and return one row for each pair.

    Args:
        worlds: a list, or a dict by label, of env ids or model files (each with any
            ":option=value"), models, envs, or functions that make envs.
        agents: likewise, of names, saved agents, SB3 zips, "module:factory", objects with
            `predict`, or factories `(env, seed) -> agent`.
        steps: a learner's experience. It is also scored at `checkpoints` along the way: a count,
            or the steps themselves.
        seeds: a count, or the seeds. Each trains an agent and picks the `episodes` that score it.
        horizon: by default each env's time limit, else 1,000.
        discount: by default each model's, else 0.99.
        out: a folder that keeps the results, and from which a later call goes on.
        workers: processes to use, by default one for each core. With 0, all runs in this one.
        scheduler: the address of a Dask cluster to use instead.

    An agent that fails gets a row with the reason, and a RuntimeWarning.
    """
    budget = {"steps": steps, "seeds": seeds, "episodes": episodes, "checkpoints": checkpoints}
    agents = default_agents() if agents is None else agents
    study = Study.of(worlds, agents, horizon=horizon, discount=discount, **budget)
    table = run_study(study, out, workers, scheduler).table
    for row in table[table.status == "failed"].to_dict("records"):
        message = f"{row['agent']} failed on {row['world']}: {row['note']}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return table


def run_study(
    study: Study | PathLike,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress = lambda done, total, news: None,
) -> Results:
    """Run a study, or a study file, and return all its tables. See `compare` for the arguments."""
    study = study if isinstance(study, Study) else Study.read(study)
    if workers is not None:
        require_count("workers", workers, least=0, most=MAX_WORKERS)
    plan = _Plan(study, None if out is None else StudyFolder(out))
    if others := plan.other_libraries():
        message = f"{out} holds runs made with {', '.join(others)}. They are kept."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    jobs = plan.jobs()
    progress(0, len(jobs), plan.summary(jobs))
    # No worker is started just for references: where runs are few, they get more threads instead.
    workers = worker_count(workers, sum(isinstance(job, RunJob) for job in jobs) or len(jobs))
    folders = {spec.folder.resolve() for spec in (*study.worlds, *study.agents)}
    with closing(execute(jobs, workers, scheduler, folders)) as finished:
        for done, (index, outcome) in enumerate(finished, 1):
            progress(done, len(jobs), plan.accept(jobs[index], outcome))
    results = Results(
        list(plan.worlds.values()), [a.label for a in study.agents], plan.runs.values()
    )
    if plan.folder:
        plan.folder.write_tables(plan.folder.results(results))
    return results


class _Plan:
    """A study's jobs and what has come of them. Building it refuses whatever it can foresee."""

    def __init__(self, study: Study, folder: StudyFolder | None) -> None:
        self.folder, seeds = folder, study.seed_list
        agents = [(spec, agent_recipe(spec).packed()) for spec in study.agents]
        budgets = {spec.label: study.budget(spec) for spec in study.agents}
        settings = {
            s.label: _settings(s, STUDY_OPTIONS, r.digest(), **asdict(budgets[s.label]))
            for s, r in agents
        }
        self._references = [_reference_job(study, spec) for spec in study.worlds]
        self.worlds = {job.world.label: job.world for job in self._references}
        self._wanted = [
            RunJob(
                Run(place.world.label, spec.label, seed, settings[spec.label]),
                place.world,
                place.recipe,
                recipe,
                budgets[spec.label].times(place.world.settings["step_factor"] or 1),
                keep=folder is not None,
                film=folder is not None and seed == seeds[0],
            )
            for seed in seeds
            for place in self._references
            for spec, recipe in agents
        ]
        self.runs: dict[tuple[str, str, int], Run] = {}
        if folder:
            worlds = {label: world.settings for label, world in self.worlds.items()}
            folder.register(worlds, settings, library_versions())
            wanted = {job.run.key for job in self._wanted}
            self.runs = {run.key: run for run in folder.runs() if run.key in wanted}
            kept = {label: world for label in worlds if (world := folder.world(label))}
            self.worlds |= kept
            self._references = [job for job in self._references if job.world.label not in kept]

    def jobs(self) -> list[ReferenceJob | RunJob]:
        """Training comes first, so that no long run is left to go on alone at the end."""
        runs = [job for job in self._wanted if job.run.key not in self.runs]
        long = [job for job in runs if _may_learn(job.agent_recipe)]
        # World by world, so that a worker can use its last solution again for the next seed.
        short = [job for job in runs if not _may_learn(job.agent_recipe)]
        return [*long, *self._references, *sorted(short, key=lambda job: job.run.world)]

    def summary(self, jobs: Sequence[object]) -> str:
        news = f"runs: {len(jobs) - len(self._references)} to do"
        if self.runs:
            news += f", {len(self.runs)} done before"
        return news

    def other_libraries(self) -> list[str]:
        """The libraries, with their versions, that kept runs used in place of today's."""
        used = {pair for run in self.runs.values() for pair in run.versions.items()}
        return [" ".join(pair) for pair in sorted(used - library_versions().items())]

    def accept(self, job: ReferenceJob | RunJob, outcome: Any) -> str:
        """Keep a job's result or its exception, and say what it was."""
        failed = isinstance(outcome, BaseException)
        if isinstance(job, ReferenceJob):
            label = job.world.label
            self.worlds[label] = replace(job.world, bound=explained(outcome)) if failed else outcome
            if self.folder and not failed:
                self.folder.add_world(outcome)
            return f"{label}: {'no ' * (self.worlds[label].upper is None)}reference values"
        run, files = (job.stopped_by(outcome), {}) if failed else outcome
        self.runs[run.key] = run
        if self.folder and run.status == "done":
            self.folder.add_run(run, files)
        score = f"{run.discounted_returns.mean():.4g}" if run.status == "done" else run.status
        return f"{run.agent} on {run.world}, seed {run.seed}: {score} {run.note}".rstrip()


def _reference_job(study: Study, spec: Spec) -> ReferenceJob:
    recipe = world_recipe(spec)
    with build_env(recipe) as env:
        content = world_content(recipe, env)
        horizon = study.horizon or time_limit_of(env) or DEFAULT_HORIZON
        discount = discount_of(env) if study.discount is None else study.discount
    terms = {
        "horizon": horizon,
        "discount": discount,
        "step_factor": spec.options.get("step_factor"),
    }
    settings = _settings(spec, WORLD_STUDY_OPTIONS, content, **terms)
    return ReferenceJob(World(spec.label, settings), recipe.packed())


def _settings(spec: Spec, ours: Sequence[str], content: str, **more: object) -> dict[str, Any]:
    """As they will read back from JSON, so that they can be compared with a folder's."""
    options = {key: value for key, value in spec.options.items() if key not in ours}
    settings = {"name": spec.name, "options": options, **more, "content": content}
    return dict(json.loads(json.dumps(settings, default=str)))


def _may_learn(recipe: Recipe) -> bool:
    return not isinstance(recipe.target, str) or agent_class(recipe.target).learns

"""Works out which jobs a study needs, given what its folder holds, and keeps their results."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...envs.inspection import discount_of, time_limit_of
from ..evaluation.evaluate import DEFAULT_HORIZON
from ..registry import agent_class
from .building import (
    ResolvedSpec,
    build_repeatable_env,
    is_ready_made,
    resolve_agent_spec,
    resolve_world_spec,
    world_content_hash,
)
from .content_hashes import HASH_DIGITS
from .error_notes import describe_error
from .folder import StudyFolder
from .jobs import ReferenceJob, RunJob, RunOutput, library_versions
from .records import RunRecord, WorldRecord
from .sources import Sources, user_modules
from .specs import STUDY_OPTIONS, WORLD_STUDY_OPTIONS, Spec, is_file
from .study import Study


class StudySchedule:
    """A study's jobs, and the results that they have given so far.

    Building it resolves every world and agent, so that bad input is refused before anything runs.

    Args:
        study: what to compare.
        folder: where to keep the results, if anywhere.
        tensorboard_log: where the runs write logs for TensorBoard, if anywhere.

    Attributes:
        folders: where the study's relative paths and the user's modules are found.
        worlds: the record of each world, by label.
        runs: the record of each run that has ended, by its key.
    """

    def __init__(
        self, study: Study, folder: StudyFolder | None, tensorboard_log: Path | None = None
    ) -> None:
        self.folder = folder
        self.folders = {spec.folder.resolve() for spec in (*study.worlds, *study.agents)}
        self.runs: dict[tuple[str, str, int], RunRecord] = {}
        self._sources = Sources(self.folders, folder.path) if folder else None

        agents = {spec.label: resolve_agent_spec(spec) for spec in study.agents}
        self._input_files = [
            part
            for agent in agents.values()
            for part in (agent.target, *agent.options.values())
            if isinstance(part, Path)
        ]
        agents = {label: agent.packed() for label, agent in agents.items()}
        budgets = {spec.label: study.budget(spec) for spec in study.agents}
        self._agent_settings = {
            spec.label: _settings(
                spec, STUDY_OPTIONS, agents[spec.label].digest(), **asdict(budgets[spec.label])
            )
            for spec in study.agents
        }

        world_jobs = [_reference_job(study, spec) for spec in study.worlds]
        self._reference_jobs = [job for job, _ in world_jobs]
        self.worlds = {job.world.label: job.world for job in self._reference_jobs}

        # These three sets hold labels.
        self._users_worlds = {
            job.world.label for job in self._reference_jobs if job.spec.may_run_user_code
        }
        self._users_agents = {label for label, agent in agents.items() if agent.may_run_user_code}
        self._from_modules = {
            spec.label
            for spec in (*study.worlds, *study.agents)
            if spec.given is None and ":" in spec.name and not is_file(spec.folder / spec.name)
        }

        seeds = study.seed_list
        self._run_jobs = [
            RunJob(
                run=RunRecord(job.world.label, label, seed, self._agent_settings[label]),
                world=job.world,
                env_spec=job.spec,
                agent_spec=agent,
                budget=budgets[label].times(job.world.settings["step_factor"] or 1),
                has_folder=folder is not None,
                records_episode=folder is not None and seed == seeds[0],
                is_default_horizon=is_default_horizon,
                tensorboard_log=tensorboard_log,
            )
            for seed in seeds
            for job, is_default_horizon in world_jobs
            for label, agent in agents.items()
        ]

    def resume(self) -> None:
        """Take over the folder's results, after checking that they have this study's settings."""
        if not (self.folder and self._sources):
            return
        folder = self.folder
        runs = self.folder.runs()
        wanted = {job.run.key: job for job in self._run_jobs}
        self.runs = {run.key: run for run in runs if run.key in wanted}
        if len(self.runs) < len(wanted):
            folder.require_same_release(runs, library_versions().get("beliefgym"))
        # Other runs of the same user code count too, because one table holds them all.
        related = [
            run for run in runs if self._runs_user_code(run) or (run.key in wanted and run.sources)
        ]
        folder.require_same_sources(related, self._sources)
        for key, job in wanted.items():
            if key not in self.runs and not is_ready_made(job.agent_spec.target):
                for file in self._input_files:
                    folder.require_not_replaced(file, job.run)
        worlds = {label: world.settings for label, world in self.worlds.items()}
        if runs and all(run.sources is None for run in runs):
            self._adopt_old_hashes(folder, worlds)
        folder.register(worlds, self._agent_settings, library_versions())
        kept = {label: world for label in worlds if (world := folder.world(label))}
        self.worlds |= kept
        self._reference_jobs = [job for job in self._reference_jobs if job.world.label not in kept]

    def _adopt_old_hashes(self, folder: StudyFolder, worlds: dict[str, Any]) -> None:
        """Read a folder of 0.1.0, whose hash of a module also took in some modules that it imports.

        Those hashes cannot be made again. For what is named as "module:name", the times of the
        files have been checked in their place.
        """
        for kind, labelled in (("worlds", worlds), ("agents", self._agent_settings)):
            for label, settings in labelled.items():
                if label in self._from_modules and label in folder.index[kind]:
                    old = folder.index[kind][label]["content"]
                    # Whatever comes before the code's hash is the model's, which stands.
                    settings["content"] = settings["content"][:-HASH_DIGITS] + old[-HASH_DIGITS:]

    def _runs_user_code(self, run: RunRecord) -> bool:
        return run.world in self._users_worlds or run.agent in self._users_agents

    def jobs(self) -> list[ReferenceJob | RunJob]:
        """The jobs still to do. Training comes first, so that no long run is left till last."""
        runs = [job for job in self._run_jobs if job.run.key not in self.runs]
        training = [job for job in runs if _may_learn(job.agent_spec)]
        # World by world, so that a worker can use its last solution again for the next seed.
        others = [job for job in runs if not _may_learn(job.agent_spec)]
        return [*training, *self._reference_jobs, *sorted(others, key=lambda job: job.run.world)]

    def summary(self, jobs: Sequence[object]) -> str:
        """A line that says how many of these `jobs` are runs, and how many runs were kept."""
        message = f"runs: {len(jobs) - len(self._reference_jobs)} to do"
        if self.runs:
            message += f", {len(self.runs)} done before"
        return message

    def other_libraries(self) -> list[str]:
        """The libraries, with their versions, that kept runs used in place of today's."""
        used = {pair for run in self.runs.values() for pair in run.versions.items()}
        # Another release's runs are only ever shown, never added to.
        others = sorted(used - library_versions().items())
        return [" ".join(pair) for pair in others if pair[0] != "beliefgym"]

    def accept(self, job: ReferenceJob | RunJob, outcome: Any) -> str:
        """Record how a job ended, and keep its result in the folder.

        Args:
            job: the job.
            outcome: what it returned, or its exception.

        Returns:
            A line of progress for the user.
        """
        failed = isinstance(outcome, BaseException)
        if isinstance(job, ReferenceJob):
            label = job.world.label
            self.worlds[label] = (
                replace(job.world, bound=describe_error(outcome)) if failed else outcome
            )
            if self.folder and not failed:
                self.folder.add_world(outcome)
            found = self.worlds[label].upper is not None
            return f"{label}: reference values" if found else f"{label}: no reference values"
        run, files, modules = RunOutput(job.stopped_by(outcome), {}, []) if failed else outcome
        if self.folder and self._sources and run.status == "done":
            # A cluster is sent this process's modules by value, so its workers cannot list them.
            modules = [*modules, *user_modules()] if self._runs_user_code(run) else []
            options = [job.world.settings["options"], run.settings["options"]]
            run = replace(run, sources=self._sources.record(modules, options))
            self.folder.add_run(run, files)
        self.runs[run.key] = run
        score = f"{run.best_scores().mean():.4g}" if run.status == "done" else run.status
        return f"{run.agent} on {run.world}, seed {run.seed}: {score} {run.note}".rstrip()


def _reference_job(study: Study, spec: Spec) -> tuple[ReferenceJob, bool]:
    """A world's job, and whether its horizon is our default because nobody gave one."""
    resolved = resolve_world_spec(spec)
    with build_repeatable_env(resolved, spec.label) as env:
        content = world_content_hash(resolved, env)
        horizon = study.horizon or time_limit_of(env)
        discount = discount_of(env) if study.discount is None else study.discount
    terms = {
        "horizon": horizon or DEFAULT_HORIZON,
        "discount": discount,
        "step_factor": spec.options.get("step_factor"),
    }
    settings = _settings(spec, WORLD_STUDY_OPTIONS, content, **terms)
    return ReferenceJob(WorldRecord(spec.label, settings), resolved.packed()), horizon is None


def _settings(
    spec: Spec, study_options: Sequence[str], content: str, **extra: object
) -> dict[str, Any]:
    """All that a score depends on in a world or agent, as it will read back from a folder's JSON.

    Args:
        spec: the world or agent.
        study_options: the options to leave out, because they are meant for the study.
        content: the hash of its files, models and code.
        extra: further settings.
    """
    options = {key: value for key, value in spec.options.items() if key not in study_options}
    settings = {"name": spec.name, "options": options, **extra, "content": content}
    return dict(json.loads(json.dumps(settings, default=str)))


def _may_learn(resolved: ResolvedSpec) -> bool:
    return not isinstance(resolved.target, str) or agent_class(resolved.target).learns

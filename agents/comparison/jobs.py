"""The two jobs of a study: a world's reference values, and one run of one agent."""

import os
import platform
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.core import event

from ...envs.inspection import model_of
from ...models.discrete import DiscreteModel
from ...models.errors import NoBetterThanRandomWarning, UnsuitableError
from ...models.gaussian.linear import LinearGaussian
from ...models.numerics.threads import thread_count
from ...models.solvers.reference import reference_values
from ..base import Agent, require_fit
from ..evaluation.model_access import Alteration, alteration_of, why_model_is_unusable
from .building import ResolvedSpec, build_agent, build_env, is_ready_made
from .content_hashes import require_model_hash
from .error_notes import describe_error
from .folder import folder_name
from .rare_events import largest_event_size
from .records import RunRecord, WorldRecord
from .scoring import Scorer, Scoring, with_adjustments
from .sources import user_modules
from .study import RunBudget
from .training import can_learn, learn_in_stages, separate_log, steps_learned

EnvMaker: TypeAlias = Callable[..., Any]

_RECORDING_STEPS = 20
"""The most steps of an episode that the report shows, which keeps its page small."""

_RECORDING_SIZE = (480, 420)
"""The width and height of that recording, in pixels."""

_RECORDED_LIBRARIES = "beliefgym gymnasium numpy scipy numba stable-baselines3 sb3-contrib torch"
"""The libraries that may change a score, and whose versions are kept with each run."""


@cache
def library_versions() -> dict[str, str]:
    """The version of Python, and of each installed library that may change a score, by name."""
    versions = {"python": platform.python_version()}
    for library in _RECORDED_LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


@dataclass(frozen=True)
class ReferenceJob:
    """Computes the reference values of a world. Calling it returns `world` with those filled in.

    Attributes:
        world: the world's record, with its settings alone.
        spec: its resolved spec, packed.
    """

    world: WorldRecord
    spec: ResolvedSpec
    family = "reference values"

    def __call__(self) -> WorldRecord:
        settings = self.world.settings
        with TemporaryDirectory() as scratch, build_env(self.spec.unpacked(Path(scratch))) as env:
            _require_the_studys_model(env, self.spec, self.world)
            model = model_of(env)
            alteration = alteration_of(env)
            reason = why_model_is_unusable(env)
        if not isinstance(model, DiscreteModel | LinearGaussian):
            return self.world
        if reason:
            return replace(self.world, bound=reason)
        values = reference_values(model, settings["discount"], settings["horizon"])
        if alteration is not Alteration.NONE:
            # A wrapper can hide the model's observations, so what they allow is an upper bound.
            values = replace(values, memoryless=None, lower=None, bound="without the wrappers")
        if alteration is Alteration.INFORMATION and not getattr(model, "shows_state", False):
            values = replace(values, upper=None, bound="a wrapper may reveal the state")
        if isinstance(model, LinearGaussian):
            return replace(self.world, **vars(values))
        return replace(
            self.world,
            **vars(values),
            event_size=largest_event_size(model, 1.0, settings["horizon"]),
            discounted_event_size=largest_event_size(
                model, settings["discount"], settings["horizon"]
            ),
        )


def _require_the_studys_model(env: Any, spec: ResolvedSpec, world: WorldRecord) -> None:
    """Refuse a copy with another model: a user's code may draw one anew in each process."""
    if spec.may_run_user_code:
        require_model_hash(env, world.settings["content"], world.label)


def _timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the seconds that it took apart from compiling and loading kernels."""
    started = time.perf_counter()
    compiling = event.TimingListener()
    with event.install_listener("numba:compiler_lock", compiling):
        result = work(*arguments)
    return result, time.perf_counter() - started - (compiling.duration if compiling.done else 0)


class RunOutput(NamedTuple):
    """What a `RunJob` sends back.

    Attributes:
        run: the run's record, filled in.
        files: the content of each file that the agent saved, by name.
        modules: the names of the user's modules that the job's process has loaded.
    """

    run: RunRecord
    files: dict[str, bytes]
    modules: list[str]


@dataclass(frozen=True)
class RunJob:
    """Trains and scores one agent on one world with one seed. Calling it returns a `RunOutput`.

    Attributes:
        run: the run's record, with its labels, seed and settings alone.
        world: the world's record.
        env_spec, agent_spec: the resolved specs, packed.
        budget: the checkpoints and the episodes.
        has_folder: whether the study keeps its runs, so that the trained agent is to be saved.
        records_episode: whether to record an episode for the report.
        is_default_horizon: whether the horizon is our default, which may cut episodes short.
        tensorboard_log: the folder of the study's TensorBoard logs, if it has one.
    """

    run: RunRecord
    world: WorldRecord
    env_spec: ResolvedSpec
    agent_spec: ResolvedSpec
    budget: RunBudget
    has_folder: bool
    records_episode: bool
    is_default_horizon: bool
    tensorboard_log: Path | None = None

    @property
    def family(self) -> str:
        """Jobs of one family need much the same compiled kernels."""
        return str(self.run.settings["name"])

    def __call__(self) -> RunOutput:
        with TemporaryDirectory() as scratch:
            try:
                run, files = self._play(Path(scratch))
                return RunOutput(run, files, user_modules() if self.has_folder else [])
            except (Exception, SystemExit) as error:
                run = self.stopped_by(error)
            # The user knows a file by its name, not by the folder in which its copy was unpacked.
            for folder in Path(scratch).iterdir():
                run = replace(run, note=run.note.replace(f"{folder}{os.sep}", ""))
        return RunOutput(run, {}, [])

    def stopped_by(self, error: BaseException) -> RunRecord:
        """The record of this run if `error` ended it: skipped if unsuitable, else failed."""
        status = "skipped" if isinstance(error, UnsuitableError) else "failed"
        return replace(self.run, status=status, note=describe_error(error))

    def _play(self, scratch: Path) -> tuple[RunRecord, dict[str, bytes]]:
        settings = self.world.settings
        spec = self.agent_spec.unpacked(scratch)
        env_spec = self.env_spec.unpacked(scratch)
        make = partial(build_env, env_spec, max_episode_steps=settings["horizon"])
        with make() as env:
            _require_the_studys_model(env, self.env_spec, self.world)
            agent, seconds = _timed(build_agent, spec, env, self.run.seed, settings["discount"])
            require_fit(agent, env)
            learns = not is_ready_made(spec.target) and can_learn(agent)
            if learns:
                labels = map(folder_name, (self.run.world, self.run.agent))
                separate_log(agent, self.tensorboard_log, Path(*labels, f"seed-{self.run.seed}"))
            # `evaluate` counts the episodes that it cuts short only if no time limit does so first.
            make_for_scoring = partial(build_env, env_spec) if self.is_default_horizon else make
            run = self._train_and_score(agent, env, make_for_scoring, learns, seconds)
        return self._save_and_record(run, agent, make, scratch) if self.has_folder else (run, {})

    def _train_and_score(
        self, agent: Any, env: Any, make: EnvMaker, learns: bool, seconds: float
    ) -> RunRecord:
        """Train the agent if it learns, score it at each checkpoint, and fill in the run's record.

        Args:
            agent: as it was built.
            env: the env that it was built for.
            make: makes the envs in which it is scored.
            learns: whether to train it.
            seconds: the time that building it took.
        """
        stages: list[tuple[float, Scoring]] = []
        scoring_seconds = []
        settings = self.world.settings
        scorer = Scorer(
            env,
            make,
            self.budget.episodes,
            self.run.seed,
            settings["discount"],
            settings["horizon"],
            self.is_default_horizon,
        )

        def score(steps: float) -> None:
            is_final = not learns or len(stages) + 1 == len(self.budget.checkpoints)
            scoring, scoring_time = _timed(scorer.score, agent, is_final)
            stages.append((steps, scoring))
            scoring_seconds.append(scoring_time)

        if learns:
            # The run's note says the same as this warning, beside the final score.
            with warnings.catch_warnings(action="ignore", category=NoBetterThanRandomWarning):
                seconds += _timed(learn_in_stages, agent, self.budget.checkpoints, score)[1]
            seconds -= sum(scoring_seconds)
        else:
            score(steps_learned(agent, np.nan))
        curve = [
            [steps, each.scores.returns.mean(), each.scores.discounted_returns.mean()]
            for steps, each in stages
        ]
        final_steps, (scores, measures, *_) = stages[-1]
        scorings = [scoring for _, scoring in stages]
        notes = [agent.note if isinstance(agent, Agent) else "", *{each.note for each in scorings}]
        costs = {
            "steps": final_steps,
            "train_seconds": seconds,
            "threads": thread_count(sys.maxsize),
        }
        run = replace(
            self.run,
            note=" ".join(filter(None, notes)),
            learns=learns,
            returns=scores.returns,
            discounted_returns=scores.discounted_returns,
            curve=np.array(curve),
            measures=costs | measures,
            versions=library_versions(),
        )
        return with_adjustments(run, scorings)

    def _save_and_record(
        self, run: RunRecord, agent: Any, make: EnvMaker, scratch: Path
    ) -> tuple[RunRecord, dict[str, bytes]]:
        """Save the agent and record an episode. If either fails, the scores stand with a note.

        Args:
            run: the finished run.
            agent: the trained agent.
            make: makes the env for the recording.
            scratch: a folder to save in.

        Returns:
            The run's record, and the content of each saved file by name.
        """
        stem = f"seed-{run.seed}"
        notes = [run.note] if run.note else []
        try:
            if run.learns and hasattr(agent, "save"):
                agent.save(scratch / (f"{stem}.npz" if isinstance(agent, Agent) else stem))
        except Exception as error:
            notes.append(f"Not saved: {describe_error(error)}")
        files = {f.name: f.read_bytes() for f in scratch.glob(f"{stem}*") if f.is_file()}
        try:
            if self.records_episode:
                run = replace(run, episode=np.frombuffer(self._gif(agent, make), np.uint8))
        except Exception as error:
            notes.append(f"No episode was recorded: {describe_error(error)}")
        return replace(run, note=" ".join(notes)), files

    def _gif(self, agent: Any, make: EnvMaker) -> bytes:
        from ..evaluation.record import record_episode

        labelled = {self.run.agent: agent}
        steps = min(_RECORDING_STEPS, self.world.settings["horizon"])
        return record_episode(
            labelled, make, self.run.seed, steps=steps, size=_RECORDING_SIZE
        ).gif()

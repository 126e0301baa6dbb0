"""The two jobs of a study: a world's reference values, and one run of one agent."""

import platform
import re
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import numpy as np
from numba.core import event

from ...envs.inspection import is_unaltered, layers, model_of
from ...envs.wrappers.mix import MixObservation
from ...models.discrete import DiscreteModel
from ...models.errors import UnsuitableError
from ..base import Agent
from ..evaluation import Evaluation, evaluate
from ..reference import reference_values
from .belief_quality import BeliefWatcher
from .outsiders import can_learn, learn_more, require_fit, steps_learned
from .recipes import Recipe, build_agent, build_env, is_finished
from .records import Run, World
from .study import Budget

Maker: TypeAlias = Callable[..., Any]

_NOTE_HALF = 160
_FILM_STEPS, _FILM_SIZE = 20, (480, 420)
_LIBRARIES = [
    "beliefgym",
    "gymnasium",
    "numpy",
    "scipy",
    "numba",
    "stable-baselines3",
    "sb3-contrib",
    "torch",
]


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


@dataclass(frozen=True)
class ReferenceJob:
    world: World
    recipe: Recipe

    def __call__(self) -> World:
        settings = self.world.settings
        with TemporaryDirectory() as scratch, build_env(self.recipe.unpacked(Path(scratch))) as env:
            mixers = [layer for layer in layers(env) if isinstance(layer, MixObservation)]
            plain = is_unaltered(mixers[0].env if mixers else env)
            # Any other wrapper may change the rewards, and then the model says nothing.
            model = model_of(env) if plain else None
        if not isinstance(model, DiscreteModel):
            return self.world
        values = reference_values(model, settings["discount"], settings["horizon"])
        if mixers:  # Mixing only hides the readings, so what they allow is still an upper bound.
            return replace(
                self.world, random=values.random, upper=values.upper, bound="readings unmixed"
            )
        return replace(self.world, **vars(values))


@dataclass(frozen=True)
class RunJob:
    """Fills in `run`. With `keep` it saves the trained agent, and with `film`, an episode."""

    run: Run
    world: World
    env_recipe: Recipe
    agent_recipe: Recipe
    budget: Budget
    keep: bool
    film: bool

    def __call__(self) -> tuple[Run, dict[str, bytes]]:
        with TemporaryDirectory() as scratch:
            try:
                return self._play(Path(scratch))
            except (Exception, SystemExit) as error:
                run = self.stopped_by(error)
        # The user knows a file by its name, not by where its copy was unpacked.
        return replace(run, note=re.sub(re.escape(scratch) + r".\w+.", "", run.note)), {}

    def stopped_by(self, error: BaseException) -> Run:
        status = "skipped" if isinstance(error, UnsuitableError) else "failed"
        return replace(self.run, status=status, note=explained(error))

    def _play(self, scratch: Path) -> tuple[Run, dict[str, bytes]]:
        settings, recipe = self.world.settings, self.agent_recipe.unpacked(scratch)
        env_recipe = self.env_recipe.unpacked(scratch)
        make = partial(build_env, env_recipe, max_episode_steps=settings["horizon"])
        with make() as env:
            started = time.perf_counter()
            agent = build_agent(recipe, env, self.run.seed, settings["discount"])
            seconds = time.perf_counter() - started
            require_fit(agent, env)
            learns = not is_finished(recipe.target) and can_learn(agent)
            run = self._trained_and_scored(agent, env, make, learns, seconds)
        return self._with_keepsakes(run, agent, make, scratch) if self.keep else (run, {})

    def _trained_and_scored(
        self, agent: Any, env: Any, make: Maker, learns: bool, seconds: float
    ) -> Run:
        curve, trained = [], steps_learned(agent, 0 if learns else np.nan)
        for mark in self.budget.checkpoints if learns else (0,):
            started = time.perf_counter()
            if mark > trained:
                learn_more(agent, int(mark - trained))
                trained = steps_learned(agent, mark)
            seconds += time.perf_counter() - started
            scores, measures = self._scored(agent, env, make)
            curve.append([trained, scores.returns.mean(), scores.discounted_returns.mean()])
        return replace(
            self.run,
            learns=learns,
            returns=scores.returns,
            discounted_returns=scores.discounted_returns,
            curve=np.array(curve),
            measures={"steps": trained, "train_seconds": seconds, **measures},
            versions=library_versions(),
        )

    def _scored(
        self, agent: Any, env: Any, make: Maker, may_repeat: bool = True
    ) -> tuple[Evaluation, dict[str, float]]:
        watcher, compiling = BeliefWatcher.of(agent, env), event.TimingListener()
        limits = {key: self.world.settings[key] for key in ("discount", "horizon")}
        with event.install_listener("numba:compiler_lock", compiling):
            scores = evaluate(
                agent, make, self.budget.episodes, self.run.seed, watch=watcher, **limits
            )
        if not np.isfinite(scores.returns).all():
            raise ValueError("The env paid a reward that is not finite.")
        # Compiling is not deciding. Our agents play the same episodes again in the same way.
        deciding = scores.decision_seconds * scores.lengths.sum()
        if (
            may_repeat
            and isinstance(agent, Agent)
            and compiling.done
            and compiling.duration > deciding / 10
        ):
            return self._scored(agent, env, make, may_repeat=False)
        quality = watcher.measures() if watcher else {}
        return scores, {"decision_seconds": scores.decision_seconds, **quality}

    def _with_keepsakes(
        self, run: Run, agent: Any, make: Maker, scratch: Path
    ) -> tuple[Run, dict[str, bytes]]:
        """The scores stand even if the agent cannot be saved or filmed."""
        stem = f"seed-{run.seed}"
        try:
            if run.learns and hasattr(agent, "save"):
                agent.save(scratch / (f"{stem}.npz" if isinstance(agent, Agent) else stem))
        except Exception as error:
            run = replace(run, note=f"Not saved: {explained(error)}")
        files = {f.name: f.read_bytes() for f in scratch.glob(f"{stem}*") if f.is_file()}
        if self.film:
            with suppress(Exception):  # Many envs have no picture, or need a library to draw it.
                from ..watching import record_episode

                film = record_episode(agent, make, run.seed, steps=_FILM_STEPS, size=_FILM_SIZE)
                run = replace(run, episode=np.frombuffer(film.gif(), np.uint8))
        return run, files


def explained(error: BaseException) -> str:
    """One line. Our own messages stand alone; any other error gets its type and its place."""
    message = " ".join(str(error).split())
    if len(message) > 2 * _NOTE_HALF:
        message = f"{message[:_NOTE_HALF]} ... {message[-_NOTE_HALF:]}"
    frames = list(traceback.walk_tb(error.__traceback__))
    if not frames or isinstance(error, UnsuitableError):
        return message
    frame, line = frames[-1]
    module = frame.f_globals.get("__name__", "")
    if module.startswith("beliefgym.") and isinstance(error, ValueError | ImportError):
        return message
    return f"{type(error).__name__}: {message} (in {module}, line {line})"

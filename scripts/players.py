"""Builds the env and the agents that `play` or `explain` was asked for, or loads a study's."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from ..agents.base import require_fit
from ..agents.comparison.building import (
    ResolvedSpec,
    build_agent,
    build_env,
    is_ready_made,
    resolve_agent_spec,
    resolve_world_spec,
    world_content_hash,
)
from ..agents.comparison.sources import Sources
from ..agents.comparison.specs import Spec, parse_spec
from ..agents.comparison.training import can_learn, learn_more
from ..agents.evaluation.record import MAX_AGENTS
from ..agents.factory import make_agent
from ..envs.model_env import ModelEnv
from ..models.discrete import DiscreteModel
from ..models.errors import UnsuitableError
from ..models.numerics.checks import require_choice, require_count

# The name that `--agent` takes for the person at the keyboard.
HUMAN = "human"
# Without `--agent`, this many of a study's agents play, which fills two rows of panels.
_MAX_DEFAULT_AGENTS = 6
# Without `--agent` or a study, the first of these that suits the env plays.
_DEFAULT_PLANNERS = ("qmdp", "mppi", "pomcp")


class PlaySetup(NamedTuple):
    """What the viewer or a recording plays.

    Attributes:
        title: the world's name, for the window.
        env: the env, of which each agent gets a copy.
        agents: each panel's label and agent. The agent of a person's panel is None.
        make_env: makes another env like it.
        discount: the study's discount, if there is a study.
    """

    title: str
    env: gym.Env[Any, Any]
    agents: list[tuple[str, Any]]
    make_env: Callable[[], gym.Env[Any, Any]]
    discount: float | None


def prepare_play(
    source: str,
    world: str | None,
    names: list[str],
    seed: int,
    steps: int,
    needs_values: bool = False,
    check_env: Callable[[gym.Env[Any, Any]], object] | None = None,
) -> PlaySetup:
    """Build the env and the agents, and train those that must learn first.

    Args:
        source: an env as `compare` takes it, or the folder of a study.
        world: which of the study's worlds. None means its first.
        names: the agents, as `compare` takes them, by a study's labels, or `HUMAN`. If there are
            none, the study's first agents play, or else the first built-in one that suits the env.
            That one also joins a person who would otherwise play alone.
        seed: the agents' seed, which also chooses among a study's runs.
        steps: the experience for an agent that must learn.
        needs_values: whether mistakes are to be priced. An env in which they cannot be is then
            refused before any agent is trained.
        check_env: a function that raises if the env will not do. It too is called before then.

    Returns:
        The env and the agents.
    """
    require_count("The number of agents", len(names), least=0, most=MAX_AGENTS)
    if names.count(HUMAN) > 1:
        raise ValueError("There is one keyboard: give --agent human once.")
    study = _StudyWorld(Path(source), world, seed) if _is_study_folder(source) else None
    if study:
        title = study.world
        make_env = study.env_maker()
        names = names or study.first_agents()
    elif world is not None:
        raise ValueError(f"--world picks one of a study's worlds, but {source} is not a study.")
    else:
        title = parse_spec(source).label
        make_env = partial(build_env, resolve_world_spec(parse_spec(source)))
    env = make_env()
    if check_env:
        check_env(env)
    # Every name is checked before any agent is trained.
    resolved = {name: _resolve_agent(name, study) for name in names if name != HUMAN}
    discount = study.discount if study else None
    if needs_values:
        from ..agents.evaluation.explain import values_for_mistakes

        values_for_mistakes(env, discount)
    agents = [
        (HUMAN, None)
        if name == HUMAN
        else _build_and_train(*resolved[name], env, seed, steps, discount)
        for name in names
    ]
    if not resolved:
        agents.append(_default_agent(env, seed))
    return PlaySetup(title, env, agents, make_env, discount)


def is_state_hidden(env: gym.Env[Any, Any]) -> bool:
    """Return whether `env` is one of ours whose agents do not observe the state."""
    inner = env.unwrapped
    if not isinstance(inner, ModelEnv):
        return False
    return not (isinstance(inner.model, DiscreteModel) and inner.model.shows_state)


def _is_study_folder(source: str) -> bool:
    """Return whether a study is meant. A folder that merely shares a world's name is not one."""
    with suppress(OSError):
        return (Path(source) / "study.json").is_file() or ("/" in source and Path(source).is_dir())
    return False


def _resolve_agent(name: str, study: "_StudyWorld | None") -> tuple[Spec, ResolvedSpec]:
    if study and name in study.folder.index["agents"]:
        return Spec(name), study.agent_spec(name)
    spec = parse_spec(name)
    return spec, resolve_agent_spec(spec)


def _build_and_train(
    spec: Spec, resolved: ResolvedSpec, env: Any, seed: int, steps: int, discount: float | None
) -> tuple[str, Any]:
    """Build the agent of `resolved` for `env`, with this `seed` and `discount`.

    If it has yet to learn, train it for the `steps` in `spec`, or else those given. The result is
    its label and the agent.
    """
    steps = require_count("steps", spec.options.get("steps", steps), least=0)
    agent = build_agent(resolved, env, seed, discount)
    require_fit(agent, env)
    if steps and not is_ready_made(resolved.target) and can_learn(agent):
        print(f"Training {spec.label} for {steps:,} steps...", file=sys.stderr)
        learn_more(agent, steps)
    return spec.label, agent


def _default_agent(env: gym.Env[Any, Any], seed: int) -> tuple[str, Any]:
    """Return the name and the agent of the first planner that suits the env, or else of random."""
    for name in _DEFAULT_PLANNERS:
        with suppress(UnsuitableError):
            return name, make_agent(name, env, seed)
    return "random", make_agent("random", env, seed)


class _StudyWorld:
    """One world of a study, with the runs of one seed."""

    def __init__(self, path: Path, world: str | None, seed: int) -> None:
        from ..agents.comparison.folder import StudyFolder  # It imports pandas.

        self.folder = StudyFolder(path)
        self._seed = seed
        worlds = self.folder.index["worlds"]
        if not worlds:
            raise ValueError(
                f"{path} holds no study. Make one with: beliefgym compare --out {path}"
            )
        self.world: str = next(iter(worlds)) if world is None else world
        require_choice("world of this study", self.world, worlds)
        self._settings = worlds[self.world]
        self.discount: float = self._settings["discount"]
        runs = [run for run in self.folder.runs() if run.world == self.world]
        self._runs = {run.agent: run for run in runs if run.seed == seed}
        self._seeds = sorted({run.seed for run in runs})
        sources = Sources([Path.cwd()], path)
        for run in self._runs.values():
            options = [self._settings["options"], run.settings["options"]]
            if change := sources.changed(run.sources or {}, options):
                print(f"Note: {change} has changed since the study ran.", file=sys.stderr)
                break

    def env_maker(self) -> Callable[[], gym.Env[Any, Any]]:
        """Return a function that makes the world's env, having checked that it is unchanged."""
        settings = self._settings
        resolved = resolve_world_spec(Spec(settings["name"], settings["options"]))
        if isinstance(resolved.target, Path) and not resolved.target.is_file():
            raise FileNotFoundError(
                f"The study read {settings['name']}. Run this from the folder where that is found."
            )
        make = partial(build_env, resolved, max_episode_steps=settings["horizon"])
        with make() as env:
            if world_content_hash(resolved, env) != settings["content"]:
                raise self._changed_error(settings["name"])
        return make

    def first_agents(self) -> list[str]:
        if not self._runs:
            raise self._missing_error("any agent")
        return [name for name in self.folder.index["agents"] if name in self._runs][
            :_MAX_DEFAULT_AGENTS
        ]

    def agent_spec(self, label: str) -> ResolvedSpec:
        """The agent that the study trained; or a planner, built as the study built it."""
        if label not in self._runs:
            raise self._missing_error(label)
        if self._runs[label].learns:
            if saved := self.folder.trained_agent(self.world, label, self._seed):
                return ResolvedSpec(saved, {})
            raise ValueError(f"The study could not save what {label} learned on {self.world}.")
        settings = self._runs[label].settings
        resolved = resolve_agent_spec(Spec(settings["name"], settings["options"]))
        if resolved.packed().digest() != settings["content"]:
            raise self._changed_error(settings["name"])
        return resolved

    def _changed_error(self, name: str) -> ValueError:
        return ValueError(
            f"{name} has changed since the study ran, or was given to it as a Python object. "
            f"To play it as it is now, name the world, and the agents in {self.folder.path}/agents."
        )

    def _missing_error(self, who: str) -> ValueError:
        seeds = ", ".join(map(str, self._seeds)) or "none"
        return ValueError(
            f"{self.folder.path} has no finished run of {who} on {self.world} with seed "
            f"{self._seed}. The seeds of that world: {seeds}."
        )

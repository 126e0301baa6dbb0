"""Builds the envs and agents that specs name.

This takes two steps. A spec is first resolved: its name is looked up or imported, its options are
checked, and its files are found. The resolved spec can be sent to another process or machine, where
each run builds its own env and agent from it.
"""

import secrets
import zipfile
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self, cast

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from ...envs.inspection import MODEL_FILE_SUFFIXES, make_env
from ...envs.registry import NAMESPACE
from ...models.simulator import Simulator
from ...models.stored import StoredModel
from ..base import Agent
from ..factory import check_agent, load_agent, make_agent
from ..planners.planner import Planner
from ..registry import AGENTS
from .content_hashes import PackedFile, content_hash, model_hash, require_model_hash
from .error_notes import describe_error
from .sb3_files import is_sb3_zip, load_sb3_policy
from .specs import STUDY_OPTIONS, WORLD_STUDY_OPTIONS, Spec, is_file, parse_spec
from .user_code import call_factory, check_factory, importing_from


@dataclass(frozen=True)
class ResolvedSpec:
    """A spec whose name has been resolved, so that an env or an agent can be built from it.

    Attributes:
        target: a registered name, a path, a Gymnasium `EnvSpec`, a factory or the object itself.
        options: the options to build it with. Those that name files are paths.
    """

    target: Any
    options: Mapping[str, Any]

    def packed(self) -> Self:
        """A copy with each file's content in place of its path, to send to another machine."""
        return self._mapped(
            lambda v: PackedFile(v.name, v.read_bytes()) if isinstance(v, Path) else v
        )

    def unpacked(self, scratch: Path) -> Self:
        """The inverse of `packed`. Each file is written to a new folder of its own in `scratch`."""

        def written(value: Any) -> Any:
            if not isinstance(value, PackedFile):
                return value
            (folder := scratch / secrets.token_hex(4)).mkdir()
            (folder / value.name).write_bytes(value.content)
            return folder / value.name

        return self._mapped(written)

    def _mapped(self, change: Any) -> Self:
        options = {key: change(value) for key, value in self.options.items()}
        return replace(self, target=change(self.target), options=options)

    def digest(self) -> str:
        """A hash of the files, models and code that it holds. It must have been packed."""
        return content_hash([self.target, *self.options.values()])

    @property
    def may_run_user_code(self) -> bool:
        """False only if it is sure to run nothing but beliefgym and Gymnasium's own envs."""
        target = self.target
        if isinstance(target, EnvSpec):
            module = getattr(target.entry_point, "__module__", "")
            if not module.startswith("gymnasium.") or target.additional_wrappers:
                return True
            target = target.kwargs
        return not _is_plain_data([target, self.options])


def _is_plain_data(value: Any) -> bool:
    """Whether a value is sure to name no code.

    A text with a colon may be "module:name", and an SB3 zip names the classes of its policy.
    """
    if isinstance(value, Path | PackedFile):
        return not value.name.endswith(".zip")
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_plain_data, value.values() if isinstance(value, Mapping) else value))
    if isinstance(value, str):
        return ":" not in value
    is_our_model = isinstance(value, StoredModel) and value.__module__.startswith("beliefgym.")
    return is_our_model or isinstance(value, int | float | None)


def _own_options(spec: Spec, study_options: tuple[str, ...]) -> dict[str, Any]:
    """The options that are not the study's own, with the names of files turned into paths."""

    def located(value: Any) -> Any:
        has_suffix = isinstance(value, str | Path) and Path(value).suffix
        return spec.folder / value if has_suffix and is_file(spec.folder / value) else value

    return {key: located(value) for key, value in spec.options.items() if key not in study_options}


def resolve_world_spec(spec: Spec) -> ResolvedSpec:
    """Resolve the spec of a world. A registered env is made once, to check its options.

    Args:
        spec: the world as the user gave it.

    Returns:
        What `build_env` takes.
    """
    options = _own_options(spec, WORLD_STUDY_OPTIONS)
    if spec.given is not None:
        return ResolvedSpec(spec.given, options)
    path = spec.folder / spec.name
    if path.is_file() or path.suffix.lower() in MODEL_FILE_SUFFIXES:
        return ResolvedSpec(path, options)
    try:
        with importing_from([spec.folder]), make_env(spec.name, **options) as env:
            assert env.spec is not None
            registration = gym.spec(env.spec.id)
    except (ValueError, OSError, ImportError):
        raise
    except Exception as error:
        raise ValueError(f"Cannot make the env {str(spec)!r}: {describe_error(error)}") from error
    if registration.namespace == NAMESPACE:
        return ResolvedSpec(registration.id, options)
    # Another process has not seen the user's registration, so take it along.
    maker: Any = registration.entry_point
    maker = load_env_creator(maker) if isinstance(maker, str) else maker
    return ResolvedSpec(replace(registration, entry_point=maker, vector_entry_point=None), options)


def build_repeatable_env(resolved: ResolvedSpec, name: str) -> gym.Env[Any, Any]:
    """Build an env, and refuse it if a second copy has another model.

    Args:
        resolved: the world's resolved spec.
        name: the world's name, for the message.

    Returns:
        The env.
    """
    env = build_env(resolved)
    # A file or a model is the same each time, and may be slow to load twice.
    if not isinstance(resolved.target, Path | Simulator) and (tables_hash := model_hash(env)):
        with build_env(resolved) as copy:
            require_model_hash(copy, tables_hash, name)
    return env


def world_content_hash(resolved: ResolvedSpec, env: gym.Env[Any, Any]) -> str:
    """Hash what a world's name and options leave open.

    Args:
        resolved: the world's resolved spec.
        env: an env that was built from it.

    Returns:
        The hash of the env's model if it has one, followed by that of any code behind it.
    """
    tables_hash = model_hash(env)
    # By the model and not its file, since an added comment changes no result.
    if tables_hash and isinstance(resolved.target, str | Path):
        return tables_hash
    return tables_hash + resolved.packed().digest()


def build_env(resolved: ResolvedSpec, **make_options: Any) -> gym.Env[Any, Any]:
    """Build one env.

    Args:
        resolved: the world's resolved spec.
        make_options: for `gym.make`. They have no effect on an env or a function given as such.

    Returns:
        A new env, or a copy of the one that was given.
    """
    target = resolved.target
    options = {**resolved.options, **make_options}
    if isinstance(target, EnvSpec):
        return gym.make(target, **options)
    if isinstance(target, str | Path | Simulator):
        return make_env(target, **options)
    env = target(**resolved.options) if callable(target) else deepcopy(target)
    if not isinstance(env, gym.Env):
        raise ValueError(f"A world is an env id, a model or its file, or one env; got {env!r}.")
    return env


def resolve_agent_spec(spec: Spec) -> ResolvedSpec:
    """Resolve the spec of an agent. An unknown agent or option is refused, and nothing is built.

    Args:
        spec: the agent as the user gave it.

    Returns:
        What `build_agent` takes.
    """
    target = spec.given
    options = _own_options(spec, STUDY_OPTIONS)
    path = spec.folder / spec.name
    if target is None and (path.suffix in (".npz", ".zip") or (path.suffix and path.is_file())):
        if not path.is_file():
            raise FileNotFoundError(f"There is no saved agent at {path}.")
        if not zipfile.is_zipfile(path):
            raise ValueError(f"{spec.name} is not a saved agent or an SB3 zip, or it is damaged.")
        target = path
    elif target is None and ":" in spec.name:
        target = _import_agent(spec)
    elif target is None:
        check_agent(spec.name, options)
        return ResolvedSpec(spec.name, options)
    if not (is_ready_made(target) or callable(target)):
        raise ValueError(
            f"{spec.name} has no predict method, and is no function that makes an agent."
        )
    if is_ready_made(target) and options:
        raise ValueError(
            f"{spec.name} is a finished agent: it takes no option {next(iter(options))!r}."
        )
    if not (is_ready_made(target) or _is_agent_or_planner_class(target)):
        check_factory(spec.name, cast(Any, target), options)
    return ResolvedSpec(target, options)


def _import_agent(spec: Spec) -> object:
    module, _, rest = spec.name.partition(":")
    try:
        with importing_from([spec.folder]):
            return resolve_name(spec.name)
    except Exception as error:
        cause = describe_error(error)
        if module in AGENTS:
            cause = f"an option needs a value, as in {module}:{rest}=VALUE."
        elif module.endswith(".py"):
            cause = f"name the module without .py, as in {Path(module).stem}:{rest}."
        raise ValueError(f"Cannot import the agent {spec.name!r}: {cause}") from error


def _is_agent_or_planner_class(target: object) -> bool:
    return isinstance(target, type) and issubclass(target, Agent | Planner)


def is_ready_made(target: object) -> bool:
    """Tell whether an agent is to be scored as it is, and not built and trained.

    Args:
        target: the `target` of its resolved spec.

    Returns:
        True for a saved agent's file, and for an object that has `predict`.
    """
    return isinstance(target, Path | PackedFile) or (
        hasattr(target, "predict") and not isinstance(target, type)
    )


def build_agent(
    resolved: ResolvedSpec, env: Any, seed: int = 0, discount: float | None = None
) -> Any:
    """Build or load an agent. It is not trained here.

    Args:
        resolved: the agent's resolved spec.
        env: the env that it is for.
        seed: the agent's seed.
        discount: for a beliefgym agent; by default the model's.

    Returns:
        An object with SB3's `predict`.
    """
    target = resolved.target
    if isinstance(target, Path):
        return load_sb3_policy(target) if is_sb3_zip(target) else load_agent(target, env)
    if is_ready_made(target):
        return target
    if isinstance(target, str) or _is_agent_or_planner_class(target):
        return make_agent(target, env, seed, discount, **resolved.options)
    return call_factory(target, env, seed, resolved.options)


def resolve_env(text: str) -> gym.Env[Any, Any]:
    """Build the env that a command's argument names.

    Args:
        text: `ENV_OR_FILE[:option=value,...]`, which must mean the same model each time.

    Returns:
        The env.
    """
    return build_repeatable_env(resolve_world_spec(parse_spec(text)), text)

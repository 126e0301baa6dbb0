"""Hashes of the user's own code and data, by which a study notices edits between two commands.

Nothing here works out what depends on what. A run that involves any code of the user's is taken to
depend on every module that was loaded from outside the installed packages, and on every file that
those modules or the run's options name. So an edit that changed no score may be refused too.
"""

import ast
import hashlib
import os
import secrets
import site
import sys
import sysconfig
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .specs import is_file
from .user_code import importing_from

# The running script holds the study's settings, which may change. What it defines is pickled by
# value, and so is covered by `ResolvedSpec.digest`.
_IGNORED_PACKAGES = ("beliefgym", "__main__", "__mp_main__")

# For each module of this process: its import spec, which a reload replaces, and its hash when a
# study first met it. After an edit with no reload, it is the older code that runs.
_HASHES_WHEN_LOADED: dict[str, tuple[object, str]] = {}

# How the key of a module begins in a record. Records are stored, so this must not change.
_MODULE_PREFIX = "the module "


def user_modules() -> list[str]:
    """The names of the loaded modules that are neither installed packages' nor Python's."""
    return [
        name
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] not in _IGNORED_PACKAGES
        and isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and _is_users_file(file)
    ]


@cache
def _installation_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    folders += map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib"))
    return tuple(os.path.realpath(folder) + os.sep for folder in folders)


@cache
def _is_users_file(file: str) -> bool:
    return is_file(file) and not os.path.realpath(file).startswith(_installation_folders())


class Sources:
    """Records what runs were made from, and checks such records, for one command.

    A record maps "the module NAME" and "the file NAME" to a hash. Names are those that the user
    wrote, not absolute paths, so a project may be moved.

    Args:
        folders: where the study looks for modules and for relative paths.
        out: the study's own folder, which is never an input.
    """

    def __init__(self, folders: Collection[Path], out: Path) -> None:
        self._folders = folders
        self._out = out.resolve()
        self._start_time = time.time()
        self._hash = cache(_hash_of)
        self._cached_module = cache(self._find_module)

    def record(self, modules: Iterable[str], options: object) -> dict[str, str]:
        """Make the record of a run that has just ended.

        Args:
            modules: the names of the user's modules that the run may have used.
            options: the options of its world and agent, in any nesting of lists and dicts.

        Returns:
            The hash of each module and file.
        """
        record = {}
        for key, module, files in self._find(modules, options):
            edited = any(_modification_time(file) > self._start_time for file in files)
            if module and edited:
                record[key] = secrets.token_hex(8)  # Nobody knows which version ran.
            elif not edited:  # A file that changes as the study runs is its output, such as a log.
                record[key] = "".join(map(self._hash, files))
            if module and (spec := getattr(sys.modules.get(module), "__spec__", None)):
                if _HASHES_WHEN_LOADED.get(module, (None, ""))[0] is not spec:
                    _HASHES_WHEN_LOADED[module] = spec, record[key]
                record[key] = _HASHES_WHEN_LOADED[module][1]
        return record

    def changed(self, record: Mapping[str, str], options: object) -> str | None:
        """Check a run's record against the files as they are now.

        Args:
            record: what `record` returned for the run.
            options: as for `record`.

        Returns:
            The key of the first module or file that is no longer the same, or None.
        """
        modules = [
            key.removeprefix(_MODULE_PREFIX) for key in record if key.startswith(_MODULE_PREFIX)
        ]
        found = {key: files for key, _, files in self._find(modules, options)}
        now = {key: "".join(map(self._hash, found.get(key, ()))) for key in record}
        return next((key for key in record if now[key] != record[key]), None)

    def newer_than(self, timestamp: float, options: object) -> str | None:
        """Check a run that has no record, going by the times at which files were written.

        Args:
            timestamp: when the run ended, in seconds since the epoch.
            options: as for `record`.

        Returns:
            The key of the first module or file that was written later, or None.
        """
        found = self._find(user_modules(), options)
        return next(
            (key for key, _, files in found if max(map(_modification_time, files)) > timestamp),
            None,
        )

    def _find(
        self, modules: Iterable[str], options: object
    ) -> Iterator[tuple[str, str | None, list[Path]]]:
        """Each key of a record, with its module's name if it is one, and the files behind it."""
        places = [Path.cwd(), *self._folders]
        named: dict[str, set[Path]] = {}
        for module in sorted(set(modules)):
            source, data = self._cached_module(module)
            if source:
                yield _MODULE_PREFIX + module, module, [source]
            for text, file in data:
                named.setdefault(text, set()).add(file)
        for text in _possible_paths(options):
            for path in (place / text for place in places):
                if is_file(path):
                    named.setdefault(text, set()).add(path.resolve())
                elif os.path.isdir(path) and not self._out.is_relative_to(path.resolve()):  # noqa: PTH112
                    for file in filter(is_file, path.rglob("*")):
                        name = f"{text}/{file.relative_to(path).as_posix()}"
                        named.setdefault(name, set()).add(file.resolve())
        for text, files in named.items():
            if inputs := sorted(file for file in files if not file.is_relative_to(self._out)):
                yield f"the file {text}", None, inputs

    def _find_module(self, name: str) -> tuple[Path | None, list[tuple[str, Path]]]:
        """A module's file, and each string in its source that names a file, with that file."""
        origin = getattr(sys.modules.get(name), "__file__", None)
        with suppress(ImportError, ValueError, AttributeError), importing_from(self._folders):
            origin = origin or getattr(find_spec(name), "origin", None)
        if not origin:
            return None, []
        source = Path(origin)
        texts = set()
        with suppress(OSError, SyntaxError, ValueError):  # A compiled extension has no source.
            nodes = ast.walk(ast.parse(source.read_bytes()))
            texts = set(
                _possible_paths([node.value for node in nodes if isinstance(node, ast.Constant)])
            )
        # In `HERE / "maps" / "big.txt"`, one string names the folder and another the file.
        places = {source.parent, Path.cwd(), *self._folders}
        places |= {p / t for p in places for t in texts if os.path.isdir(p / t)}  # noqa: PTH112
        paths = ((text, place / text) for text in texts for place in places)
        return source, [(text, path.resolve()) for text, path in paths if is_file(path)]


def _possible_paths(value: Any) -> Iterator[str]:
    """The strings that might be relative or absolute paths, in nested lists and dicts."""
    if isinstance(value, str) and value.strip("./\\"):
        yield value
    elif isinstance(value, Mapping):
        # That folder is an output, even if it holds the logs of earlier studies.
        yield from _possible_paths([value[key] for key in value if key != "tensorboard_log"])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _possible_paths(item)


def _hash_of(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    except OSError:
        return "unreadable"


def _modification_time(file: Path) -> float:
    """When a file was last written. One that is gone, or dated in the future, counts as old."""
    with suppress(OSError):
        if (written := file.stat().st_mtime) <= time.time():
            return written
    return 0.0

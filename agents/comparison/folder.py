"""The folder in which a study keeps its results.

    study.json                        format version, settings and library versions
    runs/WORLD/world.npz              the world's settings and reference values
    runs/WORLD/AGENT/seed-K.npz       one finished run
    agents/WORLD/AGENT/seed-K.npz     the agent that it trained
    .lock                             locked by the one command that may add runs
    table.csv, runs.csv, ...          the tables, over every run in the folder
    table.tex, table.md               the scores, as one table for a paper

A run's file is written last and atomically, so it either exists in full or is run again. The
tables are derived from those files, and can always be rebuilt.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from ...models.io.archives import read_archive, write_archive
from ...models.io.files import PathLike, atomic_path, escape_formula, read_text, write_text
from .paper_table import to_latex, to_markdown
from .records import RunRecord, WorldRecord
from .results import TABLES, Results
from .sources import Sources

FOLDER_VERSION = 1
"""The version of the folder's format. A folder with a higher one is refused."""

_MAX_FOLDER_NAME = 60
"""The most characters of a label that go into a folder's name, which keeps paths short."""


class OutdatedFileWarning(RuntimeWarning):
    """A table or report in a study's folder could not be replaced. No run is lost."""


class StudyFolder:
    """Reads and writes one study's folder. It never takes over a folder that holds other files.

    Args:
        path: the folder, which need not exist yet.

    Attributes:
        index: the content of `study.json`.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.index = self._read_index()

    def _read_index(self) -> dict[str, Any]:
        file = self.path / "study.json"
        if self.path.is_file():
            raise NotADirectoryError(f"{self.path} is a file. A study needs a folder.")
        if not file.exists():
            if self.path.exists() and any(f.name[0] != "." for f in self.path.iterdir()):
                raise ValueError(f"{self.path} holds other files than a study's. Use a new folder.")
            return {"version": FOLDER_VERSION, "worlds": {}, "agents": {}, "versions": []}
        try:
            index = dict(json.loads(read_text(file)))
            if index["version"] <= FOLDER_VERSION:
                return index | {key: index[key] for key in ("worlds", "agents", "versions")}
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{file} is not the index of a study, or it is damaged.") from None
        raise ValueError(f"{file} has format version {index['version']}. Upgrade beliefgym.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other studies out. The system frees the lock when the process ends in any way."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise BlockingIOError(
                f"Another study is running in {self.path}. Let it end, or use another folder."
            ) from None
        with lock:
            yield

    def register(
        self, worlds: Mapping[str, Any], agents: Mapping[str, Any], versions: Mapping[str, str]
    ) -> None:
        """Record a study's settings, after checking that they agree with every kept result.

        Args:
            worlds, agents: the settings of each, by label.
            versions: the version of each library in use.
        """
        self.index = self._read_index()  # Another command may have added to it meanwhile.
        for label, settings in worlds.items():
            if any(self._folder_of("runs", label).glob("*/seed-*.npz")) or self.world(label):
                self._require_same(self.index["worlds"].get(label, {}), settings, label)
        for run in self.runs():
            if run.agent in agents:
                # The training budget does not change the score of an agent that does not learn.
                ignored = {} if run.learns else {"checkpoints": None}
                self._require_same(
                    run.settings | ignored, agents[run.agent] | ignored, run.agent, run.world
                )
        for kind, settings in (("worlds", worlds), ("agents", agents)):
            self.index[kind] |= settings
            if len({folder_name(label).casefold() for label in self.index[kind]}) < len(
                self.index[kind]
            ):
                raise ValueError(f"Two {kind} of {self.path} differ only in case. Relabel one.")
        if versions not in self.index["versions"]:
            self.index["versions"].append(versions)
        write_text(self.path / "study.json", json.dumps(self.index, indent=1) + "\n")

    def _require_same(
        self, old: Mapping[str, Any], new: Mapping[str, Any], label: str, *within: str
    ) -> None:
        """Refuse new settings that differ from those of kept results.

        Args:
            old, new: the settings of one world or agent.
            label: its label.
            within: for an agent, the label of the world on which it ran.
        """
        for key, value in new.items():
            if old.get(key) != value:
                runs_folder = self._folder_of("runs", *within, label)
                change = f"{key} {old.get(key)}, not {value}"
                raise ValueError(
                    f"{self.path} holds results for {label!r} with "
                    f"{'other code or files' if key == 'content' else change}. Use a new folder or "
                    f"a new label, or delete {runs_folder} to run it again."
                )

    def require_same_release(self, runs: Iterable[RunRecord], release: str | None) -> None:
        """Refuse to add runs to those of another release of beliefgym.

        Args:
            runs: the kept runs.
            release: the version that is running now.
        """
        for run in runs:
            if (earlier_release := run.versions.get("beliefgym")) != release:
                raise ValueError(
                    f"{self.path} holds runs of beliefgym {earlier_release}, whose agents and "
                    f"worlds may differ from those of {release}. Use a new folder for new runs."
                )

    def require_same_sources(self, runs: Iterable[RunRecord], sources: Sources) -> None:
        """Refuse to go on from kept runs that may depend on a module or file that has changed.

        Args:
            runs: the kept runs to check.
            sources: finds the changes.
        """
        stale = {}
        for run in runs:
            options = [
                self.index["worlds"].get(run.world, {}).get("options"),
                run.settings["options"],
            ]
            if run.sources is None:
                change = sources.newer_than(self._file_of(run).stat().st_mtime, options)
            else:
                change = sources.changed(run.sources, options)
            if change:
                stale[str(self._file_of(run).parent)] = change
        if stale:
            raise ValueError(
                f"{self.path} holds results from other code or files: {min(stale.values())} has "
                f"changed. Undo that, use a new folder, or delete these to run them again: "
                f"{', '.join(stale)}"
            )

    def require_not_replaced(self, file: Path, run: RunRecord) -> None:
        """Refuse an input of the study that lies where a run is about to save its agent.

        Args:
            file: the input.
            run: the run that is still to be done.
        """
        place = self._folder_of("agents", run.world, run.agent) / f"seed-{run.seed}"
        if file.resolve().with_suffix("") == place.resolve():
            raise ValueError(
                f"{file} is an input of this study, and training {run.agent} would write over it. "
                "Copy it out of the folder, or use a new label."
            )

    def _folder_of(self, part: str, *labels: str) -> Path:
        return self.path.joinpath(part, *map(folder_name, labels))

    def world(self, label: str) -> WorldRecord | None:
        """The record of the world with this `label`, or None if none is kept."""
        file = self._folder_of("runs", label) / "world.npz"
        return WorldRecord(**read_archive(file, "world")) if file.exists() else None

    def runs(self) -> list[RunRecord]:
        """Every kept run. A file that was copied or moved aside does not count."""
        files = sorted(self.path.glob("runs/*/*/seed-*.npz"))
        found = ((file, RunRecord(**read_archive(file, "run"))) for file in files)
        return [run for file, run in found if file == self._file_of(run)]

    def _file_of(self, run: RunRecord) -> Path:
        return self._folder_of("runs", run.world, run.agent) / f"seed-{run.seed}.npz"

    def trained_agent(self, world: str, agent: str, seed: int = 0) -> Path | None:
        """Find the file of the agent that a run trained.

        Args:
            world, agent: the run's labels.
            seed: its seed.

        Returns:
            The file, or None if there is none, as for a planner.
        """
        return next(self._folder_of("agents", world, agent).glob(f"seed-{seed}.*"), None)

    def add_world(self, world: WorldRecord) -> None:
        """Keep the record of a `world`, with its reference values."""
        write_archive(self._folder_of("runs", world.label) / "world.npz", "world", vars(world))

    def add_run(self, run: RunRecord, files: Mapping[str, bytes]) -> None:
        """Keep a finished run.

        Args:
            run: its record.
            files: the content of each file that its agent saved, by name.
        """
        for name, content in files.items():
            with atomic_path(self._folder_of("agents", run.world, run.agent) / name) as scratch:
                scratch.write_bytes(content)
        write_archive(self._file_of(run), "run", vars(run))

    def results(self, latest: Results | None = None) -> Results:
        """Gather the results of every run in the folder.

        Args:
            latest: the results of the command that has just run, if any. A folder keeps no skipped
                or failed runs, so those are taken from here.

        Returns:
            The results.
        """
        unfinished, known = (latest.unfinished, latest.worlds) if latest else ([], {})
        self.index = self._read_index()
        worlds = [
            self.world(label)
            or known.get(label)
            or WorldRecord(label, settings, bound="not computed yet")
            for label, settings in self.index["worlds"].items()
        ]
        return Results(worlds, list(self.index["agents"]), [*self.runs(), *unfinished])

    def write_tables(self, results: Results) -> list[str]:
        """Write the CSV files, and the table for a paper.

        Args:
            results: the tables to write.

        Returns:
            A message for each file that could not be replaced.
        """
        unwritten: list[str] = []
        for name in TABLES:
            table: pd.DataFrame = getattr(results, name)
            table = table.map(lambda cell: escape_formula(cell) if isinstance(cell, str) else cell)
            with derived_file(path := self.path / f"{name}.csv", unwritten):
                write_text(path, table.to_csv(index=False))
        for name, write in (("table.tex", to_latex), ("table.md", to_markdown)):
            with derived_file(path := self.path / name, unwritten):
                write_text(path, write(results))
        return unwritten


@contextmanager
def derived_file(path: Path, unwritten: list[str]) -> Iterator[None]:
    """Go on if a file that can be rebuilt cannot be written, as when Excel has it open.

    Args:
        path: the file that the block writes.
        unwritten: gets a message that names the file, if the block raises an OSError.
    """
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error).rstrip(".")
        unwritten.append(f"{path} was not updated ({cause}).")


def folder_name(label: str) -> str:
    """A folder name for a `label`. One that had to be changed gets a hash, to stay distinct."""
    safe = re.sub(r"[^A-Za-z0-9_.=-]+", "_", label)[:_MAX_FOLDER_NAME].strip("._-")
    if safe == label and safe not in ("", "world.npz"):
        return safe
    return f"{safe}_{hashlib.sha256(label.encode()).hexdigest()[:8]}"

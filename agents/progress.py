"""Shows how far a long computation has got: on standard error, or in a folder for TensorBoard."""

import os
import sys
import time
from pathlib import Path

from ..models.errors import needs_extra
from ..models.io.files import PathLike

_LINES_OF_STEPS = 10
"""How many lines count the steps where a bar cannot be redrawn."""


def tensorboard_folder(path: PathLike) -> Path:
    """Check the option `tensorboard_log`, and that TensorBoard is installed.

    Args:
        path: the option's value, which names a folder that need not exist yet.

    Returns:
        The folder's absolute path.
    """
    if not isinstance(path, str | os.PathLike) or Path(path).expanduser().is_file():
        raise ValueError(f"tensorboard_log must name a folder, which {path!r} does not.")
    with needs_extra("tensorboard", "tensorboard_log"):
        import tensorboard  # noqa: F401
    return Path(path).expanduser().absolute()


def report_stage(stage: str, started: float) -> None:
    """Write one line of progress.

    Args:
        stage: what is being done.
        started: when the work began, by `time.monotonic`. The line gives the seconds since then.
    """
    print(f"{time.monotonic() - started:4.0f} s  {stage}", file=sys.stderr, flush=True)


class StepProgress:
    """Counts steps: with a bar in a terminal, and with a few lines in a log or a notebook.

    Args:
        name: whose steps they are.
        total: how many are to be taken.
    """

    def __init__(self, name: str, total: int) -> None:
        from rich import progress
        from rich.console import Console

        self._name = name
        self._total = total
        self._done = 0
        self._done_at_last_line = 0
        self._started = time.monotonic()
        console = Console(stderr=True, force_jupyter=False)
        self._bar = None
        if console.is_interactive:
            self._bar = progress.Progress(
                progress.TextColumn(name, markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                progress.TimeRemainingColumn(),
                progress.TextColumn("{task.description}", markup=False),
                console=console,
                # What is printed meanwhile appears above the bar, unless it is meant for a file.
                redirect_stdout=sys.stdout.isatty(),
            )
            self._task = self._bar.add_task("", total=total)
            self._bar.start()

    def update(self, done: int) -> None:
        """Show that `done` of the steps have been taken."""
        self._done = done
        if self._bar:
            self._bar.update(self._task, completed=done, description="")
        elif (done - self._done_at_last_line) * _LINES_OF_STEPS >= self._total:
            self._write_count()

    def announce(self, stage: str) -> None:
        """Name a `stage` during which no steps are taken, so that the pause is explained."""
        if self._bar:
            self._bar.update(self._task, description=stage)
        else:
            report_stage(f"{self._name}: {stage}", self._started)

    def close(self) -> None:
        """Leave the final count on the screen."""
        if self._bar:
            self._bar.update(self._task, description="")
            self._bar.stop()
        elif self._done != self._done_at_last_line:
            self._write_count()

    def _write_count(self) -> None:
        self._done_at_last_line = self._done
        report_stage(f"{self._name}: {self._done:,} of {self._total:,} steps", self._started)

"""The `beliefgym` command: gathers the subcommands, and turns bad input into one message."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated

import typer

COMMANDS = ("list", "compare", "explain", "play", "solve", "verify", "learn", "query", "unmix")
_GC_THRESHOLD = 50_000
"""The allocations between garbage collections. Python's default slows imports by a sixth."""


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"beliefgym {version('beliefgym')}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The options that come before a subcommand. Each does its work in its own callback."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Worlds with hidden state, agents that keep a belief, and the optimum to beat.",
        callback=_common_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in COMMANDS:
        module = import_module(f".{name}_command", __package__)
        app.command(name)(getattr(module, "list_all" if name == "list" else name))
    return app


class _CompilingNotice(logging.Handler):
    """Explains the pause the first time that a kernel has to be compiled."""

    def emit(self, record: logging.LogRecord) -> None:
        print("Compiling, which happens once; later runs start at once.", file=sys.stderr)
        self.setLevel(logging.CRITICAL)


def _skip_last_collection() -> None:
    """Spare an exiting process the freeing of its libraries, which takes a fifth of a short run.

    A user's own module may rely on that collection to flush a file that it left open.
    """
    from ..agents.comparison.sources import user_modules

    if not user_modules():
        gc.freeze()


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(_skip_last_collection)
    compiling = logging.getLogger("beliefgym.compiling")
    compiling.setLevel(logging.INFO)
    compiling.addHandler(_CompilingNotice())
    compiling.propagate = False
    # A name or a sign that the output cannot encode must not cost a run its results.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A warning is for the user, to whom the line of our code that gave it says nothing.
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    # Gymnasium's own envs start pygame's sound to draw, and complain where there is none.
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    try:
        build_app()()
    except (ValueError, OSError, ImportError, MemoryError) as error:
        sys.exit(f"Error: {error}")

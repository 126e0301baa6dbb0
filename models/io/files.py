"""Read and write text, and replace a file only once its new content is complete."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias

from .other_formats import require_text_suffix
from .tables.words import is_number

PathLike: TypeAlias = str | os.PathLike[str]


def read_text(path: PathLike) -> str:
    """Return the UTF-8 text at `path`, which may have a byte-order mark and any line endings."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8(path, error) from None


def not_utf8(path: PathLike, error: UnicodeDecodeError) -> ValueError:
    """Make the error for a file that is not UTF-8.

    Args:
        path: the file.
        error: what decoding the whole file raised, from which the line is found.

    Returns:
        The error, to be raised.
    """
    line = error.object.count(b"\n", 0, error.start) + 1
    return ValueError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.")


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Write a file under a temporary name, and rename it once it is complete.

    Args:
        path: the file. Its folder is created if need be. An old file keeps its permissions.

    Yields:
        A temporary path with the same extension, which replaces `path` if the block succeeds.

    Raises:
        OSError: naming `path`, if it cannot be written. The old file is then as it was. If only the
            replacing failed, as it does on Windows while Excel has the file open, the new content
            is kept beside it, and the message says under what name.
    """
    target = Path(path).resolve()
    suffix = Path(path).suffix
    if target.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe. Name a file.")
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial{suffix}")
    try:
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        except OSError as error:
            if error.errno is None or str(error.filename) not in ("None", str(scratch)):
                raise
            raise type(error)(f"Cannot write {path}: {error.strerror}.") from None
        # A private file stays private. There may be no old file, or no modes on this file system.
        with suppress(OSError):
            shutil.copymode(target, scratch)
        _replace(target, scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def _replace(target: Path, scratch: Path, shown: PathLike) -> None:
    try:
        scratch.replace(target)
    except OSError as error:
        advice = "If another program has it open, close it there."
        names = (f"{target.stem}.new{number or ''}{target.suffix}" for number in count())
        with suppress(OSError):
            spare = next(each for each in map(target.with_name, names) if not each.exists())
            scratch.rename(spare)
            advice += f" The old file is unchanged, and the new one is beside it, as {spare.name}."
        raise type(error)(f"Cannot replace {shown}: {error.strerror or error}. {advice}") from None


def write_text(path: PathLike, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8, unless the extension promises another format."""
    require_text_suffix(path)
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def escape_formula(text: str) -> str:
    """Return `text` as a CSV cell, behind an apostrophe if a spreadsheet would run it."""
    runs = text.lstrip().startswith(tuple("=+-@")) and not is_number(text.strip())
    return f"'{text}" if runs else text

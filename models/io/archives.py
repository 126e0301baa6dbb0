"""The archive, which holds a saved model, agent, policy or run without loss or pickle.

An archive is a NumPy `.npz` file. Its member `header` is JSON: the kind of thing stored, the
format version, and a tree of plain values in which each array is replaced by its member's name.
"""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .files import PathLike, atomic_path

# The version of the archive's layout. A reader refuses a higher one.
FORMAT_VERSION = 1
# In the header, {"$array": name} stands for the array in the member of that name.
_ARRAY_KEY = "$array"
# What reading a damaged file can raise. A wrong offset in it gives an OSError.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, TypeError, ValueError, RuntimeError
)  # fmt: skip


def write_archive(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Save an archive, atomically and without pickle.

    Args:
        path: the file.
        kind: what it holds, such as "model" or "agent".
        content: a tree of dicts, lists, JSON values and NumPy arrays.
    """
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise ValueError(f"Cannot save a {type(value).__name__}: files hold no code or pickle.")
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {_ARRAY_KEY: name}

    header = {"kind": kind, "version": FORMAT_VERSION, "content": content}
    encoded = json.dumps(header, default=set_aside).encode()
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, header=np.frombuffer(encoded, np.uint8), **arrays)


def read_archive(path: PathLike, kind: str, *other_kinds: str) -> dict[str, Any]:
    """Read an archive.

    Args:
        path: the file.
        kind: what it must hold.
        *other_kinds: what it may hold instead.

    Returns:
        The content that `write_archive` was given, with lists in place of tuples.

    Raises:
        ValueError: if the file is damaged, holds another kind, or has a newer format.
    """
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as members:
                header = json.loads(
                    members["header"].tobytes(),
                    object_hook=lambda item: (
                        members[item[_ARRAY_KEY]] if _ARRAY_KEY in item else item
                    ),
                )
            found = header["kind"]
            version = int(header["version"])
            content = dict(header["content"])
        except _DAMAGE:
            raise ValueError(f"{path} is not a saved beliefgym {kind}, or it is damaged.") from None
    if found not in (kind, *other_kinds):
        raise ValueError(f"{path} holds a saved {found}; expected a saved {kind}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this beliefgym reads up to "
            f"{FORMAT_VERSION}. Upgrade beliefgym."
        )
    return content

"""Where a command puts its results, so that it overwrites nothing."""

import itertools
from collections.abc import Iterable
from pathlib import Path


def results_folder(out: Path | None, default: str, names: Iterable[str]) -> Path:
    """`out`, if it holds none of the named files; without it, a folder that does not exist yet."""
    if out is None:
        numbered = (Path(f"{default}-{number}") for number in itertools.count(2))
        return next(
            each for each in itertools.chain([Path(default)], numbered) if not each.exists()
        )
    if out.is_file():
        raise NotADirectoryError(f"{out} is a file. --out names a folder.")
    for name in names:
        if (out / name).exists():
            raise FileExistsError(f"{out / name} exists already. Choose another --out.")
    return out

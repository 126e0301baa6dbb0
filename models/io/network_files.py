"""Choose the format of a Bayes net's file: by its content to read, and by its name to write."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..bayesnet.states import States
from ..numerics.arrays import Floats
from ..numerics.checks import require_choice
from . import bif, bif_writer, xmlbif
from .files import PathLike, read_text, write_text
from .other_formats import naming_other_formats


@contextmanager
def open_network(path: PathLike) -> Iterator[bif.Parts]:
    """Parse a BIF or an XMLBIF file.

    Args:
        path: the file.

    Yields:
        The states, the parents and the tables. Build the network inside the block, so that its
        errors name the file.
    """
    with naming_other_formats(path):
        text = read_text(path)
        try:
            yield (xmlbif if text.lstrip().startswith("<") else bif).parse(text)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def write_network(
    path: PathLike,
    states: States,
    parents: Mapping[str, Sequence[str]],
    tables: Mapping[str, Floats],
) -> None:
    """Write a network's `states`, `parents` and `tables` to `path`, atomically."""
    dialect = bif_writer if require_net_suffix(path) == ".bif" else xmlbif
    write_text(path, dialect.compose(states, parents, tables))


def require_net_suffix(path: PathLike) -> str:
    """Return the suffix of a path that a network can be written to, and refuse any other."""
    suffix = Path(path).suffix.lower()
    require_choice("suffix for a network file:", suffix, (".bif", ".xml", ".xmlbif", ".bifxml"))
    return suffix

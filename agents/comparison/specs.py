"""How a world or an agent is written: a name, then options, as in `qmdp:filter=particle`."""

import ast
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BUDGET_OPTIONS = ("steps", "checkpoints", "episodes")
# Options that are meant for the study, and never reach the agent or the env.
STUDY_OPTIONS = ("label", *BUDGET_OPTIONS)
WORLD_STUDY_OPTIONS = ("label", "step_factor")

_OPTION = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)", re.DOTALL)
_FIRST_OPTION = re.compile(r":(?=\s*[A-Za-z_]\w*\s*=)")
_PIECE = re.compile(r"""(?<=[=,\[({:])\s*(?:"(?:[^"\\]|\\.)*"|'[^']*')|.""", re.DOTALL)
_BARE = re.compile(r"[\w./\\+-]+( [\w./\\+-]+)*")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


@dataclass(frozen=True)
class Spec:
    """A world or an agent, as the user gave it.

    Attributes:
        name: a registered name, a path, or `module:factory`.
        folder: where relative paths and modules are looked for.
        given: the object itself, where Python code passed one in place of a name.
    """

    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd, compare=False)
    given: object = field(default=None, compare=False)

    @property
    def label(self) -> str:
        """What tables call it: the option `label`, or else the spec as one would type it."""
        return str(self.options.get("label", self))

    def __str__(self) -> str:
        return f"{self.name}:{format_options(self.options)}" if self.options else self.name


def is_file(text: str | Path) -> bool:
    """`Path.is_file` would raise on a text that is too long for a file's name."""
    return os.path.isfile(text)  # noqa: PTH113


def parse_spec(text: str, folder: Path | None = None) -> Spec:
    """Read `name` or `name:option=value,...`. A value is a Python or JSON literal, or else text."""
    name, *rest = _FIRST_OPTION.split(text, maxsplit=1)
    if not name.strip():
        raise ValueError(f"{text!r} has no name. Write name:option=value,option=value.")
    options: dict[str, Any] = {}
    for piece in _split(rest[0]) if rest else ():
        if not (option := _OPTION.fullmatch(piece)):
            raise ValueError(f"In {text!r}, {piece.strip()!r} is not of the form option=value.")
        if option[1] in options:
            raise ValueError(f"In {text!r}, the option {option[1]!r} is given twice.")
        options[option[1]] = _value(option[2].strip())
    return Spec(name.strip(), options, folder or Path.cwd())


def split_specs(text: str) -> list[str]:
    """Cut `qmdp:filter=particle,particles=500,ppo` into its two specs. A file's name is one."""
    if is_file(text):
        return [text]
    specs: list[str] = []
    for piece in _split(text):
        if specs and _OPTION.fullmatch(piece):
            if not _FIRST_OPTION.search(specs[-1]):
                raise ValueError(f"Options follow a colon: write {specs[-1]}:{piece.strip()}.")
            specs[-1] += f",{piece}"
        elif piece.strip():
            specs.append(piece.strip())
    return specs


def format_options(options: Mapping[str, Any]) -> str:
    """The options as `parse_spec` reads them."""

    def written(value: object) -> str:
        if isinstance(value, str) and _BARE.fullmatch(value) and _value(value) == value:
            return value
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)

    return ",".join(f"{key}={written(value)}" for key, value in options.items())


def _split(text: str) -> Iterator[str]:
    """Cut at the commas that lie outside brackets and quotes."""
    depth = start = 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        if piece[0] == "," and not depth:
            yield text[start : piece.start()]
            start = piece.end()
    yield text[start:]


def _value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for read in (json.loads, ast.literal_eval):
        try:
            return read(text)
        except (ValueError, SyntaxError, TypeError):
            continue
    return text

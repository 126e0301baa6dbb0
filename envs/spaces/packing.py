"""Spaces as JSON values and arrays, for an archive."""

from collections.abc import Mapping
from typing import Any

from gymnasium import Space, spaces

from .nested import is_text


class AnyText(Space[str]):
    """Every string. It stands for a space of text in a file, which can hold no code."""

    def __init__(self) -> None:
        super().__init__(dtype=str)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyText)

    def __repr__(self) -> str:
        return "AnyText()"


# The spaces that can be saved, by the name that an archive gives as their "kind".
_SPACE_CLASSES: dict[str, type[Space[Any]]] = {
    name: getattr(spaces, name)
    for name in ("Discrete", "MultiDiscrete", "MultiBinary", "Box", "Tuple", "Dict")
} | {"AnyText": AnyText}


def pack_space(space: Space[Any]) -> dict[str, Any]:
    """Return `space` as a dict of JSON values and arrays, for an archive."""
    content: dict[str, Any]
    match space:
        case spaces.Discrete():
            content = {"n": int(space.n), "start": int(space.start), "dtype": str(space.dtype)}
        case spaces.MultiDiscrete():
            content = {"nvec": space.nvec, "start": space.start, "dtype": str(space.dtype)}
        case spaces.MultiBinary():
            content = {"n": space.n}
        case spaces.Box():
            content = {"low": space.low, "high": space.high, "dtype": str(space.dtype)}
        case spaces.Tuple():
            content = {"parts": [pack_space(part) for part in space]}
        case spaces.Dict():
            content = {"parts": [[name, pack_space(part)] for name, part in space.items()]}
        case _ if is_text(space):
            return {"kind": "AnyText"}
        case _:
            raise ValueError(f"Cannot save the space {space}.")
    kind = next(name for name, cls in _SPACE_CLASSES.items() if isinstance(space, cls))
    return {"kind": kind, **content}


def unpack_space(packed: Mapping[str, Any]) -> Space[Any]:
    """Return the space that `pack_space` turned into `packed`."""
    content = dict(packed)
    kind = content.pop("kind")
    if kind == "Tuple":
        return spaces.Tuple([unpack_space(part) for part in content["parts"]])
    if kind == "Dict":
        parts = [(name, unpack_space(part)) for name, part in content["parts"]]
        return spaces.Dict(parts, sort_keys=False)
    return _SPACE_CLASSES[kind](**content)

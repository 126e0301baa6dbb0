"""Write the Bayesian Interchange Format, which bif.py describes and reads."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import product

from ..bayesnet.states import States
from ..numerics.arrays import Floats
from .bif_bins import bins_comment, portable_bins

_PORTABLE = re.compile(r"(?![0-9]+[eE](?:[-0-9]|$))[0-9]*[A-Za-z_][A-Za-z0-9_.%?-]*")
"""A name that pyAgrum reads. It takes a state that is a whole number too."""
_UNQUOTED = re.compile(r'(?:[^\s,;|(){}\[\]"/]|/(?![/*]))+')
"""A name that we write without quotes."""
_BIF_KEYWORDS = frozenset(
    {"*", "network", "variable", "probability", "property", "table", "default"}
)
"""Words that we quote, since they would be read as syntax."""


def compose(
    states: States, parents: Mapping[str, Sequence[str]], tables: Mapping[str, Floats]
) -> str:
    """Return the BIF text of a network's states, parents and tables, with every digit."""
    names = {name: _quoted(name) for name in states}
    quoted = {name: list(map(_quoted, portable_bins(own))) for name, own in states.items()}
    lines = ["network unknown {", "}"]
    for name, own in quoted.items():
        declaration = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        if portable_bins(states[name]) != states[name]:
            lines.append(bins_comment(name, states[name]))
        lines += [f"variable {names[name]} {{", declaration, "}"]
    for name, table in tables.items():
        given = ", ".join(names[parent] for parent in parents[name])
        lines.append(f"probability ( {names[name]}{' | ' if given else ''}{given} ) {{")
        labels = map(", ".join, product(*(quoted[parent] for parent in parents[name])))
        cells = map(repr, table.ravel().tolist())
        rows = zip(
            labels, map(", ".join, zip(*[cells] * table.shape[-1], strict=True)), strict=True
        )
        lines += [f"  ({label}) {row};" if given else f"  table {row};" for label, row in rows]
        lines.append("}")
    return "\n".join(lines) + "\n"


def unportable_names(states: States) -> list[str]:
    """List the names of variables and states that other programs refuse in a BIF file."""
    found = []
    for name, labels in states.items():
        words = [label for label in portable_bins(labels) if not re.fullmatch(r"-?[0-9]+", label)]
        found += [
            word
            for word in (name, *words)
            if not _PORTABLE.fullmatch(word) or word in {*_BIF_KEYWORDS, "type", "discrete"}
        ]
    return list(dict.fromkeys(found))


def _quoted(name: str) -> str:
    plain = _UNQUOTED.fullmatch(name) and name.isprintable() and name.lower() not in _BIF_KEYWORDS
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())

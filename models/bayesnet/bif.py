"""The Bayesian Interchange Format, in the dialects of bnlearn, JavaBayes, aGrUM and pgmpy.

    variable rain { type discrete [ 2 ] { yes, no }; }
    probability ( wet | rain ) { (yes) 0.9, 0.1; default 0.2, 0.8; }

A flat `table` runs with the child slowest and the last parent fastest. A name that holds spaces or
punctuation is written in double quotes, with the escapes of JSON.
"""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice, product
from typing import TypeAlias

import numpy as np

from ..arrays import Floats
from .dataset import States, named_states
from .factors import require_table_size

Parts: TypeAlias = tuple[States, dict[str, list[str]], dict[str, Floats]]

MAX_ENTRIES = 2**26
_WORD = r'(?:[^\s,;|(){}\[\]"/]|/(?![/*])|(?<=:)//)+'
_TOKEN = re.compile(rf'//.*|/\*(?s:.*?)(?:\*/|\Z)|("(?:[^"\\\n]|\\.)*"|{_WORD}|\S)')
_PLAIN = re.compile(_WORD)
_RESERVED = frozenset({"*", "network", "variable", "probability", "property", "table", "default"})
_PUNCTUATION = frozenset(';(){}[]"')


def parse(text: str) -> Parts:
    """Return the states, parents and tables that a BIF text declares."""
    parser = _Parser([token for token in _TOKEN.findall(text) if token])
    try:
        return parser.network()
    except ValueError as error:
        starts = (match.start() for match in _TOKEN.finditer(text) if match[1])
        position = next(islice(starts, parser.statement, None), len(text.rstrip()))
        line = text.count("\n", 0, position) + 1
        raise ValueError(f"line {line}: {error}") from None


class _Parser:
    def __init__(self, tokens: list[str]):
        self.tokens = tokens
        self.place = self.statement = 0  # Errors are reported at the statement's first token.
        self.states: States = {}
        self.parents: dict[str, list[str]] = {}
        self.tables: dict[str, Floats] = {}
        self.entries = 0

    def network(self) -> Parts:
        # Tables may come before the variables that they mention, so they are read last.
        postponed = []
        while self.place < len(self.tokens):
            keyword = self._begin()
            if keyword == "variable":
                self._variable()
            elif keyword in ("network", "probability"):
                postponed += [self.statement] if keyword == "probability" else []
                self._until("{")
                self._until("}")
            elif keyword != ";":
                raise ValueError(f"expected network, variable or probability; found {keyword!r}.")
        for self.place in postponed:
            self._begin()
            self._probability()
        return self.states, self.parents, self.tables

    def _begin(self) -> str:
        """Take the first token of a statement."""
        if self.place >= len(self.tokens):
            raise ValueError("the file ends in the middle of a block.")
        self.statement, self.place = self.place, self.place + 1
        return self.tokens[self.statement].lower()

    def _until(self, closer: str) -> list[str]:
        """Take the tokens before the next `closer`, and skip it."""
        try:
            end = self.tokens.index(closer, self.place)
        except ValueError:
            raise ValueError(f"expected {closer!r} before the end of the file.") from None
        taken, self.place = self.tokens[self.place : end], end + 1
        return taken

    def _variable(self) -> None:
        (name,) = _names(self._until("{"), 1, "a variable's name")
        if name in self.states:
            raise ValueError(f"variable {name!r} is declared twice.")
        while (keyword := self._begin()) != "}":
            if keyword == "type":
                kind = "".join(self._until("{"))
                if not (match := re.fullmatch(r"discrete\[(\d{1,30})\]", kind, re.IGNORECASE)):
                    raise ValueError(f"expected 'type discrete [ n ]' for {name!r}.")
                states = _names(self._until("}"), int(match[1]), f"the states of {name!r}")
                self.states |= named_states({name: states})
            elif keyword == "property":
                self._until(";")
            elif keyword != ";":
                raise ValueError(f"expected type or property; found {keyword!r}.")
        if name not in self.states:
            raise ValueError(f"variable {name!r} has no type.")

    def _probability(self) -> None:
        opening, heading = self.statement, self._until("{")
        if heading[:1] != ["("] or heading[-1:] != [")"] or len(heading) < 3:
            raise ValueError("expected 'probability ( child | parents ) {'.")
        child, *parents = _variables(heading[1:-1], self.states)
        if child in self.tables:
            raise ValueError(f"{child!r} has two tables.")
        shape = [len(self.states[name]) for name in (*parents, child)]
        require_table_size(child, shape)
        self.entries += math.prod(shape)
        if self.entries > MAX_ENTRIES:
            raise ValueError(f"the tables hold more than the limit of {MAX_ENTRIES:,} entries.")
        table = self._rows(child, parents, shape)
        if (gaps := np.isnan(table[..., 0])).any():
            self.statement, gap = opening, np.unravel_index(gaps.argmax(), gaps.shape)
            row = ", ".join(self.states[name][s] for name, s in zip(parents, gap, strict=True))
            raise ValueError(f"the table of {child!r} has no row for ({row}).")
        self.parents[child], self.tables[child] = parents, table

    def _rows(self, child: str, parents: list[str], shape: list[int]) -> Floats:
        table, default = np.full(shape, np.nan), None
        listed = set()
        while (keyword := self._begin()) != "}":
            if keyword == "(":
                row = self._row(self._until(")"), parents)
                if slice not in map(type, row):
                    if row in listed:
                        raise ValueError(f"the table of {child!r} has this row twice.")
                    listed.add(row)
                table[row] = numbers(self._until(";"), shape[-1], child)
            elif keyword == "table":
                flat = numbers(self._until(";"), table.size, child)
                table[...] = np.reshape(flat, (shape[-1], -1)).T.reshape(shape)
            elif keyword == "default":
                default = numbers(self._until(";"), shape[-1], child)
            elif keyword == "property":
                self._until(";")
            elif keyword != ";":
                raise ValueError(f"expected a row, table or default; found {keyword!r}.")
        return table if default is None else np.where(np.isnan(table), default, table)

    def _row(self, tokens: list[str], parents: list[str]) -> tuple[int | slice, ...]:
        row: list[int | slice] = []
        states = _names(tokens, len(parents), "a row's parent states")
        for parent, state in zip(parents, states, strict=True):
            if state == "*" and ("*" not in self.states[parent] or '"*"' not in tokens):
                row.append(slice(None))
            elif state in self.states[parent]:
                row.append(self.states[parent].index(state))
            else:
                raise ValueError(f"{state!r} is not a state of {parent!r}.")
        return tuple(row)


def numbers(tokens: Sequence[str], count: int, child: str) -> list[float]:
    """Read exactly `count` probabilities."""
    try:
        values = [float(token) for token in tokens if token != ","]
    except ValueError as error:
        raise ValueError(f"in the table of {child!r}, {error}.") from None
    if len(values) != count:
        raise ValueError(f"expected {count} probabilities for {child!r}; found {len(values)}.")
    if not math.isfinite(sum(values)):
        raise ValueError(f"the table of {child!r} holds a value that is not a probability.")
    return values


def _unquoted(token: str) -> str:
    if token in _PUNCTUATION:
        raise ValueError(f"expected a name; found {token!r}.")
    if token[0] != '"':
        return token
    try:
        return str(json.loads(token))
    except ValueError:  # Other programs write a backslash as it is.
        return token[1:-1]


def _readings(tokens: list[str]) -> tuple[list[str], list[str]]:
    """A list's names, if spaces separate them, and if only commas do."""
    groups: list[list[str]] = [[]]
    for token in tokens:
        if token in ",|":
            groups.append([])
        else:
            groups[-1].append(_unquoted(token))
    return [word for group in groups for word in group], [" ".join(g) for g in groups if g]


def _names(tokens: list[str], count: int, what: str) -> list[str]:
    words, phrases = _readings(tokens)
    if count not in (len(words), len(phrases)):
        raise ValueError(f"expected {count:,} for {what}; found {len(words)}.")
    return words if len(words) == count else phrases


def _variables(tokens: list[str], known: Collection[str]) -> list[str]:
    words, phrases = _readings(tokens)
    names = phrases if all(phrase in known for phrase in phrases) else words
    for name in names or [""]:
        if name not in known:
            raise ValueError(f"variable {name!r} is not declared.")
    return names


def _quoted(name: str) -> str:
    plain = _PLAIN.fullmatch(name) and name.isprintable() and name.lower() not in _RESERVED
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())


def compose(
    states: States, parents: Mapping[str, Sequence[str]], tables: Mapping[str, Floats]
) -> str:
    """Return the BIF text of a network, with every digit of its probabilities."""
    quoted = {name: list(map(_quoted, own)) for name, own in states.items()}
    lines = ["network unknown {", "}"]
    for name, own in quoted.items():
        declaration = f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        lines += [f"variable {_quoted(name)} {{", declaration, "}"]
    for name, table in tables.items():
        given = f" | {', '.join(map(_quoted, parents[name]))}" if parents[name] else ""
        lines.append(f"probability ( {_quoted(name)}{given} ) {{")
        labels = product(*(quoted[parent] for parent in parents[name]))
        for label, row in zip(labels, table.reshape(-1, table.shape[-1]).tolist(), strict=True):
            opening = f"({', '.join(label)})" if label else "table"
            lines.append(f"  {opening} {', '.join(map(repr, row))};")
        lines.append("}")
    return "\n".join(lines) + "\n"

"""Read the Bayesian Interchange Format, as bnlearn, JavaBayes, aGrUM and pgmpy write it.

    variable rain { type discrete [ 2 ] { yes, no }; }
    probability ( wet | rain ) { (yes) 0.9, 0.1; default 0.2, 0.8; }

A flat `table` runs with the child slowest and the last parent fastest. A name that holds spaces or
punctuation is written in double quotes, with the escapes of JSON.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, product
from typing import TypeAlias
from urllib.parse import quote, unquote

import numpy as np

from ..bayesnet.factors import require_table_size
from ..bayesnet.states import States, checked_states
from ..numerics.arrays import Floats
from .bif_bins import restore_bins

Parts: TypeAlias = tuple[States, dict[str, list[str]], dict[str, Floats]]
"""A network as a file declares it: each variable's states, its parents and its table."""

MAX_BIF_ENTRIES = 2**26
"""The limit on the entries of all of a file's tables. A `default` row can stand for very many."""
_QUOTE_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|://|//.*|/\*(?s:.*?)(?:\*/|\Z)')
"""A quoted name, the slashes of a URL (which are no comment), or a comment of either kind."""
_BLOCK = re.compile(
    r"(network|variable|probability)\b([^{}]*+)\{((?:[^{}]++|\{[^{}]*+\})*+)\}|[^\s;]+", re.I
)
"""A block with its keyword, heading and body, or else the word that stands in its place."""
_DECLARATION = re.compile(
    r"type\s+discrete\s*\[\s*(\d{1,30})\s*\]\s*\{([^}]*)\}|(property)\b[^;]*;|[^\s;]+", re.I
)
"""A statement in a variable's block, or else the word that stands in its place."""
_ENTRY = re.compile(r"(?:\(([^();]*)\)|(table|default|property)\b)([^;]*);|[^\s;]+", re.I)
"""A statement in a probability block, or else the word that stands in its place."""
_DECLARED_NAMES = re.compile(r"\bvariable\s+([^\s{]+)|\]\s*\{([^}]*)\}", re.I)
"""A variable's name, or the list of its states."""
_PUNCTUATION = re.compile(r'[;(){}\[\]"]')
"""What an unquoted name may not hold."""


def parse(text: str) -> Parts:
    """Return the states, parents and tables that a BIF text declares."""
    has_quote_or_comment = '"' in text or "/" in text
    syntax = _QUOTE_OR_COMMENT.sub(_as_plain_syntax, text) if has_quote_or_comment else text
    try:
        states, parents, tables = _Parser(syntax).network()
    except ValueError:
        # Few files have names such as height(cm), so the others are spared the search for them.
        if (escaped := _escape_bracketed_names(syntax)) == syntax:
            raise
        states, parents, tables = _Parser(escaped).network()
    if has_quote_or_comment:
        restore_bins(states, text)
    return states, parents, tables


def _escape_bracketed_names(syntax: str) -> str:
    """Treat each declared name that holds matched brackets as if it had been quoted."""
    declared = " ".join(map(" ".join, _DECLARED_NAMES.findall(syntax))).replace(",", " ").split()
    names = {
        name
        for name in declared
        if ("(" in name or "[" in name)
        and name.count("(") == name.count(")")
        and name.count("[") == name.count("]")
    }
    if not names:
        return syntax
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    # A row's label is in parentheses too, so a name is only matched where a list's item begins.
    pattern = rf"(?<![^\s,|({{])(?:{choices})(?![^\s,|){{}}])"
    return re.sub(pattern, lambda match: _escaped(json.dumps(match[0])), syntax)


def _as_plain_syntax(match: re.Match[str]) -> str:
    """Blank a comment, or escape a quoted name's punctuation, so that all the rest is syntax."""
    found = match[0]
    if found[0] == '"':
        return _escaped(found)
    return found if found == "://" else " " + "\n" * found.count("\n")


@lru_cache(1024)
def _escaped(quoted: str) -> str:
    """Percent-encode a quoted name, so that it holds no space and no punctuation."""
    try:
        name = json.loads(quoted)
    except ValueError:  # Other programs write a backslash as it is.
        name = quoted[1:-1]
    return f' "{quote(name, safe="", errors="surrogatepass")}" '


class _Parser:
    """Reads a BIF text from which comments are gone, and whose quoted names are escaped."""

    def __init__(self, text: str):
        self.text = text
        self.position = 0  # Errors are reported at the current statement.
        self.states: States = {}
        self.spelled: dict[str, list[str]] = {}  # The words that declare each variable's states.
        self.parents: dict[str, list[str]] = {}
        self.tables: dict[str, Floats] = {}
        self.entries = 0

    def network(self) -> Parts:
        """Read the whole text. An error names its line."""
        try:
            self._blocks()
        except ValueError as error:
            line = self.text.count("\n", 0, self.position) + 1
            raise ValueError(f"line {line}: {error}") from None
        return self.states, self.parents, self.tables

    def _blocks(self) -> None:
        # Tables may come before the variables that they mention, so they are read last.
        postponed = []
        for block in _BLOCK.finditer(self.text):
            self.position = block.start()
            keyword = (block[1] or "").lower()
            if keyword == "variable":
                self._variable(block)
            elif keyword == "probability":
                postponed.append(block)
            elif not keyword:
                raise _unexpected("network, variable or probability, with a block in braces", block)
        for block in postponed:
            self._probability(block)

    def _statements(
        self, pattern: re.Pattern[str], block: re.Match[str]
    ) -> Iterator[re.Match[str]]:
        for statement in pattern.finditer(self.text, *block.span(3)):
            self.position = statement.start()
            yield statement
        self.position = block.start()

    def _variable(self, block: re.Match[str]) -> None:
        (name,) = _names(block[2], 1, "name for a variable")
        if name in self.states:
            raise ValueError(f"variable {name!r} is declared twice.")
        for statement in self._statements(_DECLARATION, block):
            if statement[1]:
                states = _names(statement[2], int(statement[1]), f"states for {name!r}")
                self.states[name] = checked_states(name, states)
                self.spelled[name] = statement[2].replace(",", " ").split()
            elif not statement[3]:
                raise _unexpected("'type discrete [ n ] { states }' or a property", statement)
        if name not in self.states:
            raise ValueError(f"variable {name!r} has no type.")

    def _probability(self, block: re.Match[str]) -> None:
        self.position = block.start()
        child, *parents = self._family(block[2].strip())
        if child in self.tables:
            raise ValueError(f"{child!r} has two tables.")
        shape = [len(self.states[name]) for name in (*parents, child)]
        require_table_size(child, shape)
        self.entries += math.prod(shape)
        if self.entries > MAX_BIF_ENTRIES:
            raise ValueError(f"the tables hold more than the limit of {MAX_BIF_ENTRIES:,} entries.")
        try:
            table = self._complete_table(block[3], child, parents, shape)
        except (ValueError, KeyError):
            table = self._table_by_statement(block, child, parents, shape)
        self.parents[child] = parents
        self.tables[child] = table

    def _family(self, heading: str) -> list[str]:
        if heading[:1] != "(" or heading[-1:] != ")":
            raise ValueError("expected 'probability ( child | parents ) {'.")
        names = _words(heading[1:-1])
        # With a comma or a bar between every two words, there is only one reading.
        if len(names) != heading.count(",") + heading.count("|") + 1:
            phrases = _phrases(heading[1:-1])
            names = phrases if self.states.keys() >= set(phrases) else names
        for name in names or [""]:
            if name not in self.states:
                raise ValueError(f"variable {name!r} is not declared.")
        return names

    def _complete_table(
        self, body: str, child: str, parents: list[str], shape: list[int]
    ) -> Floats:
        """Read at one go a table that lists every row once and nothing else, as most do.

        Args:
            body: the text of the block.
            child, parents: the family's names.
            shape: the sizes of the parents, then the child's.
        """
        words = (
            body.replace(",", " ")
            .replace("(", "( ")
            .replace(")", " ) ")
            .replace(";", " ; ")
            .split()
        )
        if not parents and words[:1] + words[-1:] == ["table", ";"]:
            return numbers(words[1:-1], shape[0], child)
        first, width = len(parents) + 2, len(parents) + shape[-1] + 3
        if len(words) != width * math.prod(shape[:-1]):
            raise ValueError
        rows = {
            (*row[:first], row[-1]): row[first:-1]
            for row in zip(*[iter(words)] * width, strict=True)
        }
        labels = product("(", *map(self.spelled.__getitem__, parents), ")", ";")
        cells = list(chain.from_iterable(map(rows.__getitem__, labels)))
        return numbers(cells, math.prod(shape), child).reshape(shape)

    def _table_by_statement(
        self, block: re.Match[str], child: str, parents: list[str], shape: list[int]
    ) -> Floats:
        """Read a block's table in any form, with the other arguments of `_complete_table`: `child`,
        `parents` and `shape`.
        """
        table = np.full(shape, np.nan)
        default = None
        listed = set()
        for entry in self._statements(_ENTRY, block):
            if entry[3] is None:
                raise _unexpected("a row, table or default, ending in ';'", entry)
            keyword = (entry[2] or "").lower()
            words = entry[3].replace(",", " ").split()
            if keyword == "table":
                table[...] = (
                    numbers(words, table.size, child).reshape(shape[-1], -1).T.reshape(shape)
                )
            elif keyword == "default":
                default = numbers(words, shape[-1], child)
            elif keyword != "property":
                row = self._row(entry[1], parents)
                if slice not in map(type, row):
                    if row in listed:
                        raise ValueError(f"the table of {child!r} has this row twice.")
                    listed.add(row)
                table[row] = numbers(words, shape[-1], child)
        gaps = np.isnan(table[..., 0])
        if default is not None:
            table[gaps] = default
        elif gaps.any():
            gap = np.unravel_index(gaps.argmax(), gaps.shape)
            label = ", ".join(self.states[name][s] for name, s in zip(parents, gap, strict=True))
            raise ValueError(f"the table of {child!r} has no row for ({label}).")
        return table

    def _row(self, label: str, parents: list[str]) -> tuple[int | slice, ...]:
        row: list[int | slice] = []
        states = _names(label, len(parents), "parent states for a row")
        for parent, state in zip(parents, states, strict=True):
            if state in self.states[parent]:
                row.append(self.states[parent].index(state))
            elif state == "*":
                row.append(slice(None))
            else:
                raise ValueError(f"{state!r} is not a state of {parent!r}.")
        return tuple(row)


def _unexpected(wanted: str, found: re.Match[str]) -> ValueError:
    return ValueError(f"expected {wanted}; found {unquote(found[0])[:40]!r}.")


def numbers(words: Sequence[str], count: int, child: str) -> Floats:
    """Read the words as exactly `count` probabilities of the variable `child`."""
    try:
        values = list(map(float, words))
    except ValueError as error:
        raise ValueError(f"in the table of {child!r}, {error}.") from None
    if len(values) != count:
        raise ValueError(f"expected {count} probabilities for {child!r}; found {len(values)}.")
    if not math.isfinite(sum(values)):
        raise ValueError(f"the table of {child!r} holds a value that is not a probability.")
    return np.fromiter(values, float, count)


def _words(text: str) -> list[str]:
    """A list's names, if spaces separate them as commas and bars do."""
    words = text.replace(",", " ").replace("|", " ").split()
    return list(map(_unescaped, words)) if _PUNCTUATION.search(text) else words


def _phrases(text: str) -> list[str]:
    """A list's names, if only commas and bars separate them."""
    return [" ".join(words) for words in map(_words, re.split("[,|]", text)) if words]


def _unescaped(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        return unquote(word[1:-1], errors="surrogatepass")
    if _PUNCTUATION.search(word):
        raise ValueError(f"expected a name; found {word!r}.")
    return word


def _names(text: str, count: int, what: str) -> list[str]:
    words = _words(text)
    if len(words) != count and len(phrases := _phrases(text)) != count:
        raise ValueError(f"expected {count:,} {what}; found {len(words)}.")
    return words if len(words) == count else phrases

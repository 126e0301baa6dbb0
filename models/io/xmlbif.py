"""XMLBIF: version 0.3, in whose tables the child changes fastest, and JavaBayes' earlier form.

XML readers trim spaces and cannot hold control characters, so a name that has either also carries
its exact spelling, as JSON, in an `exact` attribute.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from html import escape
from xml.etree.ElementTree import Element

from ..bayesnet.factors import require_table_size
from ..bayesnet.states import States, checked_states
from ..numerics.arrays import Floats
from .bif import Parts, numbers
from .xml_tree import bare_tag, parse_xml

_SYNONYMS = {"VALUE": "OUTCOME", "PROBABILITY": "DEFINITION"}
"""JavaBayes' earlier tags, with those of version 0.3."""


def parse(text: str) -> Parts:
    """Return the states, parents and tables that an XMLBIF text declares."""
    network = _network(text)
    parents = {}
    tables = {}
    states: States = {}
    for variable in _children(network, "VARIABLE"):
        fields = _fields(variable)
        if (name := _only(fields, "NAME", variable)) in states:
            raise ValueError(f"variable {name!r} is declared twice.")
        if (kind := variable.get("TYPE", "nature")).lower() not in ("nature", "discrete", "chance"):
            raise ValueError(f"{name!r} is a {kind} node, and a Bayes net has only chance nodes.")
        states[name] = checked_states(name, fields.get("OUTCOME", []))
    for definition in _children(network, "DEFINITION"):
        fields = _fields(definition)
        if (child := _only(fields, "FOR", definition)) in tables:
            raise ValueError(f"{child!r} has two tables.")
        parents[child] = fields.get("GIVEN", [])
        try:
            shape = [len(states[name]) for name in (*parents[child], child)]
        except KeyError as error:
            raise ValueError(f"variable {error} is not declared.") from None
        require_table_size(child, shape)
        cells = _only(fields, "TABLE", definition).replace(",", " ").split()
        flat = numbers(cells, math.prod(shape), child)
        child_slowest = definition.tag.upper().endswith("PROBABILITY")
        tables[child] = (flat.reshape(shape[-1], -1).T if child_slowest else flat).reshape(shape)
    return states, parents, tables


def _network(text: str) -> Element:
    # JavaBayes spells the declaration in capitals, which is not XML.
    root = parse_xml(re.sub(r"(?i)\A(\s*)<\?xml[^>]*>", r"\1", text))
    networks = _children(root, "NETWORK")
    if len(networks) != 1:
        raise ValueError(f"expected one NETWORK element inside BIF; found {len(networks)}.")
    return networks[0]


@lru_cache(64)
def _kind(tag: str) -> str:
    """A tag without its namespace, in capitals, and as version 0.3 spells it."""
    bare = bare_tag(tag).upper()
    return _SYNONYMS.get(bare, bare)


def _children(element: Element, kind: str) -> list[Element]:
    return [child for child in element if _kind(child.tag) == kind]


def _fields(element: Element) -> dict[str, list[str]]:
    """The texts of an element's children, by kind."""
    fields: dict[str, list[str]] = {}
    for child in element:
        if exact := child.get("exact"):
            text = str(json.loads(exact))
        else:
            text = ("".join(child.itertext()) if len(child) else child.text or "").strip()
        fields.setdefault(_kind(child.tag), []).append(text)
    return fields


def _only(fields: dict[str, list[str]], kind: str, element: Element) -> str:
    if len(found := fields.get(kind, [])) != 1:
        raise ValueError(f"expected one {kind} in each {element.tag}; found {len(found)}.")
    return found[0]


@lru_cache(1024)
def _named(tag: str, name: str) -> str:
    if name == name.strip() and name.isprintable():
        return f"      <{tag}>{escape(name)}</{tag}>"
    exact = escape(json.dumps(name))
    return f'      <{tag} exact="{exact}">{exact}</{tag}>'


def compose(
    states: States, parents: Mapping[str, Sequence[str]], tables: Mapping[str, Floats]
) -> str:
    """Return the XMLBIF 0.3 text of a network's states, parents and tables, with every digit."""
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<BIF VERSION="0.3">', "  <NETWORK>"]
    lines.append("    <NAME>unknown</NAME>")
    for name, own in states.items():
        outcomes = [_named("OUTCOME", state) for state in own]
        lines += [
            '    <VARIABLE TYPE="nature">',
            _named("NAME", name),
            *outcomes,
            "    </VARIABLE>",
        ]
    for name, table in tables.items():
        lines += ["    <DEFINITION>", _named("FOR", name)]
        lines += [_named("GIVEN", parent) for parent in parents[name]]
        cells = " ".join(map(repr, table.ravel().tolist()))
        lines += [f"      <TABLE>{cells}</TABLE>", "    </DEFINITION>"]
    return "\n".join([*lines, "  </NETWORK>", "</BIF>", ""])

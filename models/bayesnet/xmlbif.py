"""XMLBIF: version 0.3, in whose tables the child changes fastest, and JavaBayes' earlier form.

XML readers trim spaces and cannot hold control characters, so a name that has either also carries
its exact spelling, as JSON, in an `exact` attribute.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from ..arrays import Floats
from .bif import Parts, numbers
from .dataset import States, named_states, require_distinct
from .factors import require_table_size


def parse(text: str) -> Parts:
    """Return the states, parents and tables that an XMLBIF text declares."""
    network = _network(text)
    variables = _children(network, "VARIABLE")
    names = [_only(variable, "NAME") for variable in variables]
    require_distinct("the variables", names)
    states: States = {}
    for name, variable in zip(names, variables, strict=True):
        if (kind := variable.get("TYPE", "nature")).lower() not in ("nature", "discrete", "chance"):
            raise ValueError(f"{name!r} is a {kind} node, and a Bayes net has only chance nodes.")
        states |= named_states({name: list(map(_text, _children(variable, "OUTCOME", "VALUE")))})
    parents, tables = {}, {}
    for definition in _children(network, "DEFINITION", "PROBABILITY"):
        child = _only(definition, "FOR")
        if child in tables:
            raise ValueError(f"{child!r} has two tables.")
        parents[child] = list(map(_text, _children(definition, "GIVEN")))
        for name in {child, *parents[child]} - set(states):
            raise ValueError(f"variable {name!r} is not declared.")
        shape = [len(states[name]) for name in (*parents[child], child)]
        require_table_size(child, shape)
        cells = _only(definition, "TABLE").replace(",", " ").split()
        flat = np.array(numbers(cells, math.prod(shape), child))
        child_slowest = definition.tag.upper() == "PROBABILITY"
        tables[child] = (flat.reshape(shape[-1], -1).T if child_slowest else flat).reshape(shape)
    return states, parents, tables


def _network(text: str) -> Element:
    if "<!ENTITY" in text:
        raise ValueError("XML entities are not allowed: they can expand without limit.")
    try:
        # JavaBayes spells the declaration in capitals, which is not XML.
        root = ElementTree.fromstring(re.sub(r"(?i)\A(\s*)<\?xml[^>]*>", r"\1", text))
    except ElementTree.ParseError as error:
        raise ValueError(f"not valid XML: {error}.") from None
    networks = _children(root, "NETWORK")
    if len(networks) != 1:
        raise ValueError(f"expected one NETWORK element inside BIF; found {len(networks)}.")
    return networks[0]


def _children(element: Element, *tags: str) -> list[Element]:
    return [child for child in element if child.tag.rpartition("}")[2].upper() in tags]


def _only(element: Element, tag: str) -> str:
    found = _children(element, tag)
    if len(found) != 1:
        raise ValueError(f"expected one {tag} in each {element.tag}; found {len(found)}.")
    return _text(found[0])


def _text(element: Element) -> str:
    exact = element.get("exact")
    return "".join(element.itertext()).strip() if exact is None else str(json.loads(exact))


def _add_name(parent: Element, tag: str, name: str) -> None:
    element = SubElement(parent, tag)
    element.text = name
    if name != name.strip() or not name.isprintable():
        element.text = element.attrib["exact"] = json.dumps(name)


def compose(
    states: States, parents: Mapping[str, Sequence[str]], tables: Mapping[str, Floats]
) -> str:
    """Return the XMLBIF 0.3 text of a network, with every digit of its probabilities."""
    root = Element("BIF", VERSION="0.3")
    network = SubElement(root, "NETWORK")
    _add_name(network, "NAME", "unknown")
    for name, own in states.items():
        variable = SubElement(network, "VARIABLE", TYPE="nature")
        _add_name(variable, "NAME", name)
        for state in own:
            _add_name(variable, "OUTCOME", state)
    for name, table in tables.items():
        definition = SubElement(network, "DEFINITION")
        _add_name(definition, "FOR", name)
        for parent in parents[name]:
            _add_name(definition, "GIVEN", parent)
        SubElement(definition, "TABLE").text = " ".join(map(repr, table.ravel().tolist()))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

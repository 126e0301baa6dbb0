"""Parse untrusted XML, for the XMLBIF and POMDPX readers."""

from functools import lru_cache
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat


def parse_xml(document: str | bytes) -> Element:
    """Parse a document, and refuse one that declares entities.

    Args:
        document: text, or bytes in the encoding that they declare.

    Returns:
        The root element. Use `bare_tag` to compare tags.

    Raises:
        ValueError: with the line, if the document is not valid XML.
    """
    builder = TreeBuilder()
    parser = expat.ParserCreate(namespace_separator="}")
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = _refuse_entity
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"not valid XML: {error}.") from None
    return builder.close()


def _refuse_entity(*_: object) -> NoReturn:
    raise ValueError("XML entities are not allowed: they can expand without limit.")


@lru_cache(64)
def bare_tag(tag: str) -> str:
    """Return a `tag` without its namespace."""
    return tag.rpartition("}")[2]


def line_of(element: Element, root: Element, document: str | bytes) -> int:
    """Find where an element begins, by parsing again. It is meant for error messages.

    Args:
        element: an element of the tree.
        root: what `parse_xml` returned for the `document`.
        document: the document.

    Returns:
        The line, from 1.
    """
    lines: list[int] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
    parser.Parse(document, True)
    return next(line for line, each in zip(lines, root.iter(), strict=True) if each is element)

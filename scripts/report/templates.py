"""Fills in the reports' pages. Each extends `base.html.jinja`, and needs no script or network."""

import base64
from pathlib import Path
from typing import Any

import jinja2

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
"""It escapes every value, so that users' text stays text."""
ENVIRONMENT.filters["base64"] = lambda content: base64.b64encode(bytes(content)).decode()


def render(template: str, **values: Any) -> str:
    """Return the page that a `template` of this folder makes of some `values`."""
    return ENVIRONMENT.get_template(template).render(**values)

"""How a BIF file spells the labels that we give to bins of numbers.

pyAgrum reads no quoted names, and none of those labels (`<30`, `30..45`, `>=45`). They are
therefore written as `below_30`, `from_30_to_45` and `from_45`, with a comment from which we restore
them.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from ..bayesnet.states import States

_BIN = re.compile(r"<({0})|({0})\.\.({0})|>=({0})".format(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"))
"""The label that we give to a bin of numbers."""
_BINS_COMMENT = re.compile(r"^// beliefgym bins: (.*)$", re.M)
"""The comment that keeps those labels: a JSON list of the variable's name, then its labels."""


def portable_bins(labels: Sequence[str]) -> tuple[str, ...]:
    """Spell the labels of bins so that other programs read them. Other labels stay as they are."""
    if not (labels and all(map(_BIN.fullmatch, labels))):
        return tuple(labels)
    spelled = (
        f"below_{label[1:]}" if label[0] == "<" else f"from_{label.removeprefix('>=')}"
        for label in labels
    )
    return tuple(label.replace("..", "_to_").replace("+", "") for label in spelled)


def bins_comment(name: str, labels: Sequence[str]) -> str:
    """Return the line from which `restore_bins` gets back the `labels` of the variable `name`."""
    return f"// beliefgym bins: {json.dumps([name, *labels])}"


def restore_bins(states: States, text: str) -> None:
    """Put back the labels of bins, wherever the file still declares what we wrote for them."""
    for comment in _BINS_COMMENT.findall(text):
        with suppress(ValueError, TypeError):  # A comment that was edited is only a comment.
            name, *labels = json.loads(comment)
            if states.get(name) == portable_bins(labels):
                states[name] = tuple(labels)

"""What the text of a cell means: a number, a gap, a label, or something to ask about."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import filterfalse, product
from typing import NamedTuple

import numpy as np

from ...numerics.arrays import Array

# The spellings that programs write. pandas is given only these, since it lists them by column.
USUAL_GAPS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "N/a", "N.A.", "n.a.", "#N/A", "<NA>", "NULL", "null", "\\N"}
    | {"nan", "-nan", "NaN", "NAN", "NaT"}
)
# These are gaps in any letter case. NA and NaN are not among them: Na is sodium, and Nan a name.
MISSING_WORDS = USUAL_GAPS | {
    "".join(letters)
    for word in ("null", "n/a", "n.a.", "#n/a", "<na>", "-nan")
    for letters in product(*zip(word, word.upper(), strict=True))
}
# The end of every message about a cell that should be a number.
NOT_A_NUMBER = "is not a number. Write it like -1234.5, or empty the cell"

# A number with a decimal point or comma, whose sign may be the Unicode minus.
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d+)?|\d+\.|\.\d+)([eE][-+]?\d+)?")
# A number such as 1,234 or 1.234, whose mark may separate thousands.
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[,.]\d{3}")
# A run of digits, up to the width to which `natural_order` pads it.
_DIGITS = re.compile(r"\d{1,18}")
# Spreadsheets translate these: #DIV/0! is also #ДЕЛ/0!, and #N/A is #NV or #N/D.
_FORMULA_ERROR = re.compile(r"#[\w/¡¿]+[!?]|#\w/\w|#NV|#{3,}|Err:\d{3}")
# Cells that some people write for a gap and others for a state, such as a dash or Na.
_PERHAPS_A_GAP = re.compile(r"[-\u2013\u2014.]+|nan?|n\.a|\((blank|null)\)", re.IGNORECASE)
_DASHES = "-\u2013\u2014."  # beside a plus sign, these are states
_LIKE_A_NUMBER = re.compile(r"\W{0,2}\d[\d\s.,'\uff0e]*\W?")  # also (5), 5-, $5, 5% or 1 234
# A column with more labels than this that look like numbers is taken for a column of numbers. It is
# not tuned.
_MAX_NUMBERED_STATES = 12
# White space and invisible marks, as a table for `str.translate` that deletes them.
_IGNORED_CHARACTERS = dict.fromkeys(map(ord, " \t\n\u00ad\u200b\u200e\u200f\ufeff"))


def is_number(word: str) -> bool:
    """Return whether a `word` is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(word) is not None


def is_code(word: str) -> bool:
    """Return whether a `word` would lose digits as a number: the zeros of 007, or a 16th digit."""
    return word.isdecimal() and (len(word) > 15 or (len(word) > 1 and word[0] == "0"))


def may_be_thousands(number: str) -> bool:
    """Whether the mark in a number such as 1,234 could be a thousands separator."""
    return _THOUSANDS.fullmatch(number) is not None


def natural_order(word: str) -> str:
    """Return a sort key for a `word`, under which "5-9" comes before "10-14"."""
    return _DIGITS.sub(lambda run: "\0" + run[0].zfill(18), word) + "\0\0" + word


class DoubtfulLabel(NamedTuple):
    """A label that may be no state of its own, and a phrase that gives the reason and the fix."""

    label: str
    problem: str


def find_doubtful_label_by_use(labels: Sequence[str], codes: Array) -> DoubtfulLabel | None:
    """Check a column's labels, taking the commonest spelling of each for the right one.

    Args:
        labels: the labels that occur in the column.
        codes: (rows,) each row's index into `labels`, or -1 for a gap.

    Returns:
        The first doubtful label, or None if there is none.
    """
    # Counting the rows is slow, and is needed only for a message.
    if find_doubtful_label(dict.fromkeys(labels)) is None:
        return None
    by_use = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(labels)), kind="stable")
    return find_doubtful_label(dict.fromkeys(labels[code] for code in by_use))


def find_doubtful_label(labels: Collection[str]) -> DoubtfulLabel | None:
    """Look for a label that may be a gap, an error, a misspelling or a badly written number.

    Args:
        labels: a column's distinct labels. Of two spellings, the later one is reported.

    Returns:
        The first doubtful label, or None if there is none.
    """
    spellings: dict[str, str] = {}
    for label in labels:
        if _FORMULA_ERROR.fullmatch(label):
            return DoubtfulLabel(label, "is a spreadsheet's error. Correct or empty the cell")
        if _PERHAPS_A_GAP.fullmatch(label) and not (label[0] in _DASHES and "+" in labels):
            return DoubtfulLabel(label, "may mark a gap. If so, empty such cells")
        plain = (
            unicodedata.normalize("NFKC", label)
            .casefold()
            .translate(_IGNORED_CHARACTERS)
            .rstrip(".,;")
        )
        if (usual := spellings.setdefault(plain, label)) != label:
            return DoubtfulLabel(
                label, f"differs from {usual!r} only in case, spaces or a stop. Spell them alike"
            )
    numeric = sum(1 for _ in filter(_LIKE_A_NUMBER.fullmatch, labels))
    if numeric > max(_MAX_NUMBERED_STATES, len(labels) / 2):
        for label in filterfalse(is_number, labels):
            return DoubtfulLabel(label, NOT_A_NUMBER)
    return None

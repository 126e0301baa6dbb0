"""The elements of a POMDPX file, and the variables that it declares."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from ...numerics.checks import require_choice, require_count
from ...numerics.joint import joint_size
from ...tabular.validation import checked_names
from ..pomdp.header import MAX_POMDP_ACTIONS
from ..pomdp.overrides import MAX_POMDP_ENTRIES
from ..xml_tree import bare_tag

# The letter before the numbers of a variable that has <NumValues>.
_PREFIXES = {"StateVar": "s", "ObsVar": "o", "ActionVar": "a"}
# How XML Schema spells truth values.
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


class ElementError(ValueError):
    """A `problem` in an `element`, whose line the reader adds."""

    def __init__(self, element: Element, problem: object) -> None:
        super().__init__(problem)
        self.element = element


@contextmanager
def blaming(element: Element) -> Iterator[None]:
    """Tie the errors of checks that know nothing of files to this `element`."""
    try:
        yield
    except ElementError:
        raise
    except ValueError as problem:
        raise ElementError(element, problem) from None


def children(element: Element, *tags: str) -> list[Element]:
    """Return the children of an `element`, and refuse any that has none of these `tags`."""
    for child in element:
        if bare_tag(child.tag) not in tags:
            inside = f"<{bare_tag(child.tag)}> is not supported inside <{bare_tag(element.tag)}>"
            raise ElementError(child, f"{inside}, which takes {', '.join(tags) or 'only text'}.")
    return list(element)


def fields(element: Element, *required: str, optional: Sequence[str] = ()) -> dict[str, Element]:
    """Return an `element`'s children by tag: each `required` one, and any `optional` one, once."""
    found: dict[str, Element] = {}
    for child in children(element, *required, *optional):
        if found.setdefault(bare_tag(child.tag), child) is not child:
            raise ElementError(child, f"<{bare_tag(child.tag)}> is given twice.")
    for tag in required:
        if tag not in found:
            raise ElementError(element, f"<{bare_tag(element.tag)}> has no <{tag}>.")
    return found


def words(element: Element) -> list[str]:
    """Return the words of an `element` that holds only text."""
    children(element)
    return (element.text or "").split()


def attribute(element: Element, name: str) -> str:
    """Return the attribute `name`, which the `element` must have."""
    if not (value := element.get(name, "").strip()):
        raise ElementError(element, f"<{bare_tag(element.tag)}> has no attribute {name!r}.")
    return value


class Values(Sequence[str]):
    """The names of the values that a variable's `element` declares, made only when asked for."""

    def __init__(self, element: Element) -> None:
        self._prefix = _PREFIXES[bare_tag(element.tag)]
        self._names: list[str] = []
        found = fields(element, optional=("ValueEnum", "NumValues"))
        if len(found) != 1:
            raise ValueError("a variable needs either <ValueEnum> or <NumValues>.")
        if "ValueEnum" in found:
            self._names = words(found["ValueEnum"])
            count: object = len(self._names)
            checked_names("value", self._names, len(self._names))
            if {"*", "-"} & {*self._names}:
                raise ValueError("'*' and '-' cannot be the names of values.")
        else:
            text = " ".join(words(found["NumValues"]))
            count = int(text) if text.isdecimal() else text
        self._size = require_count("The number of values", count, most=MAX_POMDP_ENTRIES)
        self._numbers = {name: number for number, name in enumerate(self._names)}

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, index: Any) -> Any:
        return self._names[index] if self._names else f"{self._prefix}{range(self._size)[index]}"

    def number_of(self, name: str, variable: str) -> int:
        """Return the number of the value `name`. An error calls this the `variable`."""
        if name in self._numbers:
            return self._numbers[name]
        if self._names:
            require_choice(f"value of {variable}:", name, self._numbers)
        if not (re.fullmatch(self._prefix + "[0-9]{1,9}", name) and int(name[1:]) < self._size):
            raise ValueError(f"{variable} has the values {self[0]} to {self[-1]}; got {name!r}.")
        return int(name[1:])


class Declarations(NamedTuple):
    """The variables of a file, each kind in the order of declaration.

    Attributes:
        previous: the state variables before a step, by their `vnamePrev`.
        current: the same variables after it, by their `vnameCurr`.
        visible: those of `current` that are fully observed.
        actions: the action variables.
        sensors: the observation variables.
        rewards: the names of the reward variables.
    """

    previous: dict[str, Values]
    current: dict[str, Values]
    visible: dict[str, Values]
    actions: dict[str, Values]
    sensors: dict[str, Values]
    rewards: list[str]


def read_declarations(element: Element) -> Declarations:
    """Read the <Variable> `element`, and refuse a model that is too large."""
    found = Declarations({}, {}, {}, {}, {}, [])
    taken = {"null"}

    def new_name(child: Element, key: str) -> str:
        if (name := attribute(child, key)) in taken:
            raise ValueError(f"the name {name!r} is already in use.")
        taken.add(name)
        return name

    for child in children(element, *_PREFIXES, "RewardVar"):
        tag = bare_tag(child.tag)
        with blaming(child):
            if tag == "RewardVar":
                found.rewards.append(new_name(child, "vname"))
            elif tag == "StateVar":
                previous, current = new_name(child, "vnamePrev"), new_name(child, "vnameCurr")
                found.previous[previous] = found.current[current] = Values(child)
                require_choice("fullyObs", is_visible := child.get("fullyObs", "0").strip(), _TRUTH)
                if _TRUTH[is_visible]:
                    found.visible[current] = found.current[current]
            else:
                kind = found.sensors if tag == "ObsVar" else found.actions
                kind[new_name(child, "vname")] = Values(child)
    with blaming(element):
        if not (found.current and found.actions):
            raise ValueError("a model needs at least one <StateVar> and one <ActionVar>.")
        n_actions = joint_size(found.actions)
        for what, count, most in (
            ("actions", n_actions, MAX_POMDP_ACTIONS),
            ("states times actions", joint_size(found.current) * n_actions, MAX_POMDP_ENTRIES),
            ("observations", joint_size(found.visible | found.sensors), MAX_POMDP_ENTRIES),
        ):
            require_count(f"The number of joint {what}", count, most=most)
    return found

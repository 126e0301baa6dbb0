"""A memory network in words, such as "reward depends on the observation 32 steps ago"."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..numerics.arrays import Array, Floats, Ints
from .dynamics import CLASS_TREE, ENDED_TREE, OUTCOME_TREES, SIGN_TREE
from .hidden import CONFIDENCE_LEVELS
from .trees import Forest
from .variables import CLOCK, ENDED, NONE, OUTCOME, SIGN, Layout, Operation, Variable

_MAX_LISTED_VALUES = 4
"""A longer list of values is given as a range, or by its length."""


class NetworkNames(NamedTuple):
    """What a network's parts are called.

    Attributes:
        sensors: the name of each sensor.
        values: for each sensor, the name of each of its values.
        actions: the name of each action.
    """

    sensors: Sequence[str]
    values: Sequence[Sequence[str]]
    actions: Sequence[str]


def dependencies(
    layout: Layout,
    variables: Sequence[Variable],
    forest: Forest,
    rewards: Floats,
    names: NetworkNames,
) -> dict[str, list[str]]:
    """The parents of the reward, of the ending, and of each sensor's next reading.

    Args:
        layout: the numbering of the signals.
        variables: what the trees test.
        forest: the trees.
        rewards: (A, C), what each class of reward pays after each action.
        names: what the sensors, their values and the actions are called.

    Returns:
        For the name of each of those, a phrase for each of its parents.
    """
    words = _Words(layout, names)
    trees = {SIGN: [SIGN_TREE, CLASS_TREE], ENDED: [ENDED_TREE]}
    trees |= {number: [OUTCOME_TREES + i] for i, number in enumerate(layout.next_readings)}
    can_end = forest.values[: forest.nodes["stop"][0]].any()
    parents = {}
    for number, own in trees.items():
        child = words.signal(number)
        tested = (variables[each] for tree in own for each in forest.variables_of(tree))
        ignored = {child} if _ending_changes_reward(forest, rewards) else {child, "ending"}
        phrases = map(words.variable, sorted(tested, key=lambda each: each.is_memory))
        if number != ENDED or can_end:
            parents[child] = [each for each in dict.fromkeys(phrases) if each not in ignored]
    return parents


def _ending_changes_reward(forest: Forest, rewards: Floats) -> bool:
    """Whether a last step can pay other amounts than the steps before it.

    The tree of the reward's class begins by branching on the ending, even where it does not matter.
    """
    root = forest.nodes[forest.roots[CLASS_TREE]]
    children = forest.children[root["first_child"] : root["last_child"] + 1]
    paid = {
        frozenset(rewards[0, forest.values[node["start"] : node["stop"]]].round(9).tolist())
        for node in forest.nodes[children[children != NONE]]
    }
    return len(paid) > 1


def describe(parents: Mapping[str, Sequence[str]]) -> str:
    """A heading, and a sentence for each entry of the `parents` that `dependencies` gives."""
    lines = [f"  {child} depends on {_listed(own)}" for child, own in parents.items()]
    return "\n".join(["MemoryNetwork, in which", *lines])


def remembered(
    layout: Layout,
    variables: Sequence[Variable],
    names: NetworkNames,
    addresses: Ints,
    states: Array,
) -> dict[str, Array]:
    """Read what some states of a network remember, apart from any arrays.

    Args:
        layout, variables, names: as for `dependencies`.
        addresses: where each variable's value lies in a state.
        states: (N, D).

    Returns:
        By the phrase for each memory variable, its (N,) values. A stored reading or action is its
        name, a hidden variable is its likeliest value, and an empty register is None.
    """
    words = _Words(layout, names)
    columns = {}
    for variable, address in zip(variables, addresses, strict=True):
        if variable.is_memory and variable.lookup == NONE:
            codes = states[:, address]
            labels = words.values.get(variable.source)
            if variable.chain:
                codes, labels = codes // CONFIDENCE_LEVELS, None
            values = np.array(labels, object)[codes] if labels else codes.astype(object)
            columns[words.variable(variable)] = np.where(codes == NONE, np.array(None), values)
    return columns


def _listed(phrases: Sequence[str], conjunction: str = "and") -> str:
    if len(phrases) < 2:
        return phrases[0] if phrases else "nothing"
    separator = "; " if any("," in each for each in phrases) else ", "
    last = separator if separator == "; " else " "
    return f"{separator.join(phrases[:-1])}{last}{conjunction} {phrases[-1]}"


class _Words:
    """Phrases for signals and variables."""

    def __init__(self, layout: Layout, names: NetworkNames) -> None:
        self._layout = layout
        self._signals = {
            CLOCK: "the step count",
            ENDED: "ending",
            SIGN: "reward",
            OUTCOME: "reward",
        }
        self.values: dict[int, Sequence[str]] = {layout.last_actions.start: names.actions}
        for part, numbers in enumerate(zip(layout.actions, layout.last_actions, strict=True)):
            prefix = f"part {part - 1} of " if part else ""
            self._signals[numbers[0]] = f"{prefix}the action"
            self._signals[numbers[1]] = f"{prefix}the previous action"
        for sensor, name in enumerate(names.sensors):
            self._signals[layout.next_readings[sensor]] = f"the next {name}"
            self._signals[layout.readings[sensor]] = f"the {name}"
            self._signals[layout.last_readings[sensor]] = f"the previous {name}"
            self.values[layout.readings[sensor]] = names.values[sensor]
            self.values[layout.last_readings[sensor]] = names.values[sensor]

    def signal(self, number: int) -> str:
        return self._signals[number]

    def _past(self, number: int) -> str:
        """A signal in an account of the past, where an action is simply the one that was taken."""
        phrase = self._signals.get(number, "")
        return phrase.replace("previous ", "") if number in self._layout.last_actions else phrase

    def _named(self, trigger: int, values: Sequence[int]) -> str:
        # A variable from an earlier fit may name a bin that its sensor no longer has.
        labels = self.values.get(trigger, ())
        named = [labels[value] if value < len(labels) else str(value) for value in values]
        if len(values) <= _MAX_LISTED_VALUES:
            return _listed(named, "or")
        if values[-1] - values[0] == len(values) - 1:
            return f"{named[0]} to {named[-1]}"
        return f"one of {len(values)} values"

    def _event(self, variable: Variable, code: int = 1) -> str:
        """The steps that have this code, as a clause; empty if they all have."""
        clauses = []
        if variable.trigger != NONE:
            negated = variable.default == code
            values = [value for value, own in variable.codes if (own == code) != negated]
            verb = "was not" if negated else "was"
            named = self._named(variable.trigger, values)
            clauses.append(f"{self._past(variable.trigger)} {verb} {named}")
        for number, value in variable.conditions:
            clauses.append(f"{self._past(number)} was {self._named(number, [value])}")
        return " and ".join(clauses)

    def _match(self, variable: Variable) -> str:
        """The steps that count for an array's entry, as a clause; empty if it is no array."""
        if variable.key == NONE:
            return ""
        key = self._past(variable.key)
        index = self.signal(variable.lookup)
        return f"{key} was the same as {'now' if key == index else f'{index} is now'}"

    def variable(self, variable: Variable) -> str:
        source = self._past(variable.source)
        if variable.chain:
            return f"a hidden variable with {variable.chain.n_states} values behind {source}"
        match variable.operation:
            case Operation.SIGNAL:
                return self.signal(variable.source)
            case Operation.DELAY if variable.is_plain_delay:
                lag = variable.length + (variable.source in self._layout.last_actions)
                return f"{source} {lag} step{'s' * (lag > 1)} ago"
            case Operation.FIRST | Operation.LAST | Operation.DELAY:
                which = "first" if variable.operation == Operation.FIRST else "last"
                which += f" but {variable.length}" if variable.length else ""
                if steps := self._steps(variable):
                    return f"{source} at the {which} step{steps}"
                return source.replace("the ", f"the {which} ", 1)
            case Operation.LATCH:
                codes = sorted({code for _, code in variable.codes})
                sets = [[value for value, own in variable.codes if own == code] for code in codes]
                named = "; ".join(self._named(variable.trigger, values) for values in sets)
                shown = self.signal(variable.trigger).replace("previous ", "")
                return f"which of these {shown} was most recently ({named})"
            case Operation.STACK | Operation.QUEUE:
                kind = Operation(variable.operation).name.lower()
                item = "item just taken from" if variable.length else "next item of"
                event = self._event(variable)
                return f"the {item} a {kind} of {source} (one is taken whenever {event})"
        return self._counter(variable)

    def _steps(self, variable: Variable, code: int = 1) -> str:
        clauses = " and ".join(filter(None, (self._event(variable, code), self._match(variable))))
        return f" at which {clauses}" if clauses else ""

    def _counter(self, variable: Variable) -> str:
        if variable.operation == Operation.SINCE:
            return f"the time since the last step{self._steps(variable)}"
        if variable.operation == Operation.RATE:
            return f"how often {self._event(variable)} when {self._match(variable)}"
        counted = f"the number of steps{self._steps(variable)}"
        if variable.operation == Operation.CYCLE:
            if len(variable.codes) > 1:
                counted = f"the sum of {self._past(variable.trigger)} so far"
            return f"{counted} (modulo {variable.length})"
        if any(code < 0 for _, code in variable.codes):
            return f"{counted} less those{self._steps(variable, -1)}"
        return counted

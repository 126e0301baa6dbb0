"""Give a log's hidden states an order and names that a reader can use.

The states are ordered by their value under the logged behaviour, from the best to the worst. A name
says what is typically read in its state, such as "vibration 4.2". Names grow as a decision tree
does: states that still share a name get a phrase for the reading that best tells them apart.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import rel_entr

from ....models.decision.network import DecisionNetwork
from ....models.gaussian_pomdp.model import GaussianPOMDP
from ....models.learning.columns import unused_name
from ....models.learning.episodes import Episodes
from ....models.learning.family import LearningProblem
from ....models.learning.relabel import relabelled
from ....models.learning.selection import LearnedModel
from ....models.numerics.arrays import Ints
from ....models.numerics.codes import MISSING
from ..labels import LogNames
from .state_counts import Amounts, Categories, StateCounts

_MAX_PHRASES = 3
"""The most readings in one name. States that they do not tell apart are numbered."""
_MIN_SEPARATION = 0.02
"""The information, in nats, that a reading must give about some states to be added to their names.
For two states it means a difference of 0.4 standard deviations. It is a round number."""
_MAX_ORDERING_DISCOUNT = 0.99
"""The discount of the values that order the states is at most this, so that they are finite."""


def with_named_states(
    learned: LearnedModel, episodes: Episodes, problem: LearningProblem, log: LogNames
) -> LearnedModel:
    """Name and order the hidden states of a model. This must come before any planning in it.

    States that the user has defined, by `tables` or by a column of the log, keep their order. They
    take that column's words, if it has any.

    Args:
        learned: a model of any family.
        episodes: all that it was learned from.
        problem: its columns and constraints.
        log: what the log calls those columns.

    Returns:
        The relabelled model or, unless it has one hidden variable, the same one.
    """
    model = learned.model
    is_network = isinstance(model, DecisionNetwork) and model.sensors and len(model.states) == 1
    if not (is_network or isinstance(model, GaussianPOMDP)):
        return learned
    counts = StateCounts(learned, episodes, problem.columns)
    old_names = model.state_names or ()
    if problem.constraints.tables or episodes.states.max() != MISSING:
        order: Ints = counts.states
        names = list(log.states)
    else:
        order = _best_first(counts, min(problem.discount, _MAX_ORDERING_DISCOUNT))
        used = [sensor.column for sensor in learned.sensors]
        readings = {log.observations[column]: counts.readings[column] for column in used}
        phrases = _descriptions(readings, counts.usual_reward, order.tolist())
        names = _numbered(
            [phrases[state] if counts.visits[state] else "unused" for state in order.tolist()]
        )
    distinct: list[str] = []
    for name in [*names, *old_names[len(names) :]]:
        distinct.append(unused_name(name, distinct))
    return relabelled(learned, order, distinct)


def _best_first(counts: StateCounts, discount: float) -> Ints:
    """Sort the states by their value, at this `discount`, in the Markov chain of the `counts`."""
    chain = counts.moves / np.maximum(counts.visits, 1)[:, None]
    values = np.linalg.solve(
        np.eye(len(chain)) - discount * chain, np.nan_to_num(counts.mean_rewards)
    )
    return np.argsort(np.where(counts.visits, -values, np.inf), kind="stable")


def _descriptions(
    readings: Mapping[str, Amounts | Categories], reward: Amounts, states: list[int]
) -> dict[int, str]:
    """Describe some `states` by their `readings` or, where those are alike, by their `reward`."""
    phrases: dict[int, list[str]] = {state: [] for state in states}

    def describe(group: list[int], unused: list[tuple[str, Amounts | Categories]]) -> None:
        """Add a phrase to the name that a `group` shares, from one of the `unused` readings."""
        is_first = not phrases[group[0]]
        telling = [
            (name, reading)
            for name, reading in unused
            if _separation(reading, group) > _MIN_SEPARATION
            if len({_phrase(name, reading, state) for state in group}) > 1
        ]
        choices = [each for each in telling if each[1] is not reward] or telling
        if len(phrases[group[0]]) == _MAX_PHRASES or not (choices or is_first):
            return
        name, reading = max(choices or unused, key=lambda each: _separation(each[1], group))
        by_phrase = defaultdict(list)
        for state in group:
            phrases[state].append(_phrase(name, reading, state))
            by_phrase[phrases[state][-1]].append(state)
        for part in by_phrase.values():
            describe(part, [each for each in unused if each[1] is not reading])

    describe(states, [*readings.items(), ("reward", reward)])
    return {state: ", ".join(parts) for state, parts in phrases.items()}


def _separation(reading: Amounts | Categories, group: Sequence[int]) -> float:
    """Return the mutual information between a `reading` and a state drawn evenly from a `group`.

    For a measurement it is that of a Gaussian channel with the same signal-to-noise ratio.
    """
    if isinstance(reading, Categories):
        shares = reading.shares[group]
        return float(rel_entr(shares, shares.mean(axis=0)).sum(axis=1).mean())
    was_read = [state for state in group if np.isfinite(reading.typical[state])]
    signal = reading.typical[was_read].var() if was_read else 0.0
    if not signal:
        return 0.0
    noise = np.square(reading.noise[was_read]).mean()
    return float(np.log1p(signal / noise) / 2) if noise else np.inf


def _phrase(name: str, reading: Amounts | Categories, state: int) -> str:
    """Say what the `reading` of this `name` is like in a `state`."""
    if isinstance(reading, Amounts):
        typical = reading.typical[state]
        return f"{name} {reading.written(typical) if np.isfinite(typical) else 'unknown'}"
    shares = reading.shares[state]
    if not shares.any():
        return f"{name} unknown"
    # A rare alarm says more about a state than the quiet that it shares with all the others.
    marked = int(rel_entr(shares, reading.shares.mean(axis=0)).argmax())
    marked = marked if shares[marked] else int(shares.argmax())
    value = reading.values[marked]
    words = f"{value}" if shares[marked] == shares.max() else f"sometimes {value}"
    return words if name == "observation" and isinstance(value, str) else f"{name} {words}"


def _numbered(names: list[str]) -> list[str]:
    """Add #1, #2 and so on to the `names` that occur more than once."""
    totals = Counter(names)
    seen = Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} #{seen[name]}" if totals[name] > 1 else name)
    return numbered

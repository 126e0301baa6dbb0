"""From episodes to a model: is the observation the state and, if not, what is hidden?

Both accounts of the data are fitted where both are affordable, and their scores decide.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Ints
from ..decision.network import previous
from ..discrete import DiscreteModel
from ..errors import require_count
from . import proposals
from .columns import Column, Sensor, choose_sensors, codes_of
from .episodes import MISSING, Episodes, number_rows
from .evidence import Evidence
from .export import hidden_network
from .factored import Factored
from .flat import complete_steps, flat_model, flat_score, is_deterministic, unused_name
from .hidden import Fit
from .knowledge import MOST_GIVEN_STATES, OBSERVED, Knowledge, constrained
from .search import Search

MOST_READINGS = 256
"""Over all sensors. With more values than this, the state is hidden only if the user says so."""
_MOST_ENTRIES = 20_000_000
_CONVINCING = 15.0
_PATIENCE = 10


class Trail(NamedTuple):
    """A hidden-state model, as a path of states drawn from it. The next fit starts from here."""

    path: Ints
    pays_on_arrival: bool


class Learned(NamedTuple):
    """
    Attributes:
        observed: whether the model's state is the observation.
        has_gaps: whether a reading was ever missing when an action had to be chosen.
    """

    model: DiscreteModel
    sensors: list[Sensor]
    observed: bool
    has_gaps: bool
    trail: Trail | None


@dataclass(frozen=True)
class ModelLearner:
    """What is fixed while the episodes grow."""

    columns: Sequence[Column]
    action_names: Sequence[str]
    discount: float
    known: Knowledge

    def fit(
        self, episodes: Episodes, last: Learned | None, effort: float, rng: Generator
    ) -> Learned:
        """The best model found. `last` was learned from the first of these episodes."""
        sensors = self._sensors(episodes)
        coded = episodes._replace(readings=codes_of(sensors, episodes.readings))
        evidence = Evidence(coded, [len(each.labels) for each in sensors], len(self.action_names))
        states, model, score = self.known.states, None, -np.inf
        gaps = bool(coded.readings[coded.steps - 1].min() == MISSING)
        undecided = states is None and episodes.states.max() == MISSING
        if states == OBSERVED and not len(complete_steps(coded)):
            raise ValueError("With states='observed', some step must have no missing reading.")
        if (states == OBSERVED or undecided) and len(complete_steps(coded)):
            model, score = self._observed(evidence, sensors, rng)
            if not undecided or sum(evidence.sizes) > MOST_READINGS or is_deterministic(evidence):
                return Learned(model, sensors, True, gaps, None)
            if last and last.observed:
                effort /= 2
        fit, variables = self._hidden(evidence, sensors, last and last.trail, effort, rng)
        trail = Trail(fit.sample_path(rng), fit.pays_on_arrival)
        if model and (fit.score < score + _CONVINCING or _shows_all(evidence, trail.path)):
            return Learned(model, sensors, True, gaps, trail)
        network = hidden_network(
            fit, variables, sensors, self.action_names, self.discount, self.known
        )
        return Learned(network, sensors, False, gaps, trail)

    def _sensors(self, episodes: Episodes) -> list[Sensor]:
        named = {*self.known.parents, *(p for own in self.known.parents.values() for p in own)}
        wanted = [
            i for i, each in enumerate(self.columns) if {each.name, previous(each.name)} & named
        ]
        return choose_sensors(self.columns, episodes, len(self.action_names), wanted)

    def _observed(
        self, evidence: Evidence, sensors: list[Sensor], rng: Generator
    ) -> tuple[DiscreteModel, float]:
        if len(sensors) == 1 and not self.known.parents:
            model = flat_model(evidence.episodes, sensors[0], self.action_names, self.discount)
            return model, flat_score(evidence)
        factored = Factored(evidence, sensors, self.known, int(rng.integers(2**31)))
        return factored.network(self.action_names, self.discount), factored.score()

    def _hidden(
        self,
        evidence: Evidence,
        sensors: list[Sensor],
        trail: Trail | None,
        effort: float,
        rng: Generator,
    ) -> tuple[Fit, Mapping[str, int]]:
        name, logged = (
            unused_name("state", [each.name for each in sensors]),
            evidence.episodes.states,
        )
        variables = self.known.states if isinstance(self.known.states, Mapping) else None
        if logged.max() != MISSING:
            variables = variables or {name: int(logged.max()) + 1}
            most = min(math.prod(variables.values()), MOST_GIVEN_STATES)
            require_count("The highest logged state", int(logged.max()), least=0, most=most - 1)
        size = math.prod(variables.values()) if variables else 64
        entries = size * max(
            (evidence.n_actions + 1) * sum(evidence.sizes), evidence.n_moves * size
        )
        require_count(
            "The number of entries in a hidden model's tables", entries, most=_MOST_ENTRIES
        )
        search = Search(evidence, rng, effort)
        if variables and (
            len(variables) > 1 or self.known.tables or self.known.parents or logged.max() != MISSING
        ):
            known = replace(self.known, states=variables)
            return _restarted(
                search, evidence, size, trail, lambda fit: constrained(fit, known, sensors), rng
            ), variables
        fit = search.run(Fit.of_path(evidence, *trail) if trail else None, _PATIENCE)
        return (search.resized(fit, size), variables) if variables else (fit, {name: fit.size})


def _restarted(
    search: Search,
    evidence: Evidence,
    size: int,
    trail: Trail | None,
    obeying: Callable[[Fit], Fit],
    rng: Generator,
) -> Fit:
    """Where states have a meaning, none is split or merged: EM is run from several starts."""
    fits = []
    if trail and trail.path.max() < size:
        counts = proposals.blurred(evidence.path_counts(trail.path, size), 0.02)
        fits.append(search.settled(obeying(Fit.of(evidence, counts, trail.pays_on_arrival))))
    while len(fits) < 3 or (len(fits) < 2 * _PATIENCE and not search.exhausted):
        if len(fits) % 3 == 2:
            best = max(fits, key=lambda fit: fit.score)
            start = best.with_counts(proposals.blurred(best.counts, 0.3))
        else:
            start = obeying(
                Fit.of(
                    evidence, proposals.random_counts(evidence, size, rng), bool(rng.integers(2))
                )
            )
        fits.append(search.settled(search.settled(start)))
    return max(fits, key=lambda fit: fit.score)


def _shows_all(evidence: Evidence, path: Ints) -> bool:
    """Whether each observation belongs to one state, so that nothing is hidden after all."""
    rows = evidence.episodes.steps - 1
    kinds = number_rows(list(evidence.episodes.readings[rows].T))[1]
    cells, counts = np.unique(kinds * (path.max() + 1) + path[rows], return_counts=True)
    commonest = np.zeros(kinds.max() + 1)
    np.maximum.at(commonest, cells // (path.max() + 1), counts)
    return bool(kinds.max() < len(rows) / 20 and commonest.sum() > 0.999 * len(rows))

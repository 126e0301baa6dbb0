"""EM for a model with hidden states, and a score by which to compare such models.

The score is a lower bound on the log-probability of the data with every table integrated out:

    the entropy of the posterior over paths + the sum of the tables' scores on the expected counts.

It needs no held-out data, and a state that explains too little lowers it. Plain EM moves freely,
since every entry keeps some weight. Variational EM then climbs this very bound.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from .chain import Weights, expected_counts, sample_path
from .evidence import REWARDS, Evidence
from .families import Family, Table


@dataclass(frozen=True)
class Fit:
    """A hidden-state model, held as its expected counts.

    Attributes:
        families: one for each of `Evidence.tables`.
        pays_on_arrival: whether the reward depends on the state reached, or on the one left.
        entropy: that of the posterior which gave the counts; -inf if they came from elsewhere.
    """

    evidence: Evidence
    counts: Weights
    families: tuple[Table, ...]
    pays_on_arrival: bool
    entropy: float = -np.inf

    @classmethod
    def of(cls, evidence: Evidence, counts: Weights, pays_on_arrival: bool) -> "Fit":
        """A starting point, in which nothing is known."""
        families = map(Family.fitted, evidence.tables(counts, pays_on_arrival))
        return cls(evidence, counts, tuple(families), pays_on_arrival)

    @classmethod
    def of_path(cls, evidence: Evidence, path: Ints, pays_on_arrival: bool) -> "Fit":
        return cls.of(evidence, evidence.path_counts(path, int(path.max()) + 1), pays_on_arrival)

    @property
    def size(self) -> int:
        return len(self.counts.symbols.T)

    @cached_property
    def tables(self) -> list[Floats]:
        """The counts of each table."""
        return self.evidence.tables(self.counts, self.pays_on_arrival)

    @cached_property
    def score(self) -> float:
        pairs = zip(self.families, self.tables, strict=True)
        return self.entropy + sum(family.score(table) for family, table in pairs)

    @property
    def visits(self) -> Floats:
        """(S,): how many actions were taken in each state."""
        return np.asarray(self.counts.moves[1:].sum(axis=(0, 2)))

    def probabilities(self, variational: bool = False) -> list[Floats]:
        pairs = zip(self.families, self.tables, strict=True)
        return [family.probabilities(table, variational) for family, table in pairs]

    def groups(self, place: int) -> Ints:
        """Which actions share the table at this place."""
        family = self.families[place]
        return family.groups if isinstance(family, Family) else np.arange(len(self.tables[place]))

    def weights(self, variational: bool = False) -> Weights:
        return self.evidence.weights(self.probabilities(variational), self.pays_on_arrival)

    def iterated(self, iterations: int, variational: bool, momentum: float = 0.0) -> "Fit":
        """Some iterations of EM. With momentum, each repeats that share of the last one's step."""
        fit, before = self, None
        for _ in range(iterations):
            weights = fit.weights(variational)
            counts, log_total = expected_counts(self.evidence.chain, weights)
            ahead = _extrapolated(counts, before, momentum) if before and momentum else counts
            fit, before = replace(self, counts=ahead), counts
        used = sum(np.vdot(n, np.log(w + 1e-300)) for n, w in zip(counts, weights, strict=True))
        return replace(self, counts=counts, entropy=float(log_total - used))

    def with_counts(self, counts: Weights) -> "Fit":
        """Other counts, perhaps of another number of states, with the same sharing of tables."""
        return replace(self, counts=counts, entropy=-np.inf).refitted()

    def refitted(self, regroup: bool = False) -> "Fit":
        """The priors that suit the counts best and, if asked, the best sharing between actions."""
        pairs = zip(self.families, self.tables, strict=True)
        return replace(self, families=tuple(each.refitted(n, regroup) for each, n in pairs))

    def untied(self) -> "Fit":
        """A table for each action. A shared one can hide the difference that would split it."""
        families = (Family.fitted(table, np.arange(len(table))) for table in self.tables)
        return replace(self, families=tuple(families))

    def retimed(self) -> "Fit":
        """The same counts, with the reward laid to the state at the other end of each step."""
        families, timing = list(self.families), not self.pays_on_arrival
        families[REWARDS] = Family.fitted(self.evidence.tables(self.counts, timing)[REWARDS])
        return replace(self, families=tuple(families), pays_on_arrival=timing)

    def sample_path(self, rng: np.random.Generator) -> Ints:
        return sample_path(self.evidence.chain, self.weights(), rng)


def _extrapolated(counts: Weights, before: Weights, momentum: float) -> Weights:
    """Go on in the same direction, though no count falls by more than half."""
    pairs = zip(counts, before, strict=True)
    return Weights(*(np.maximum(now + momentum * (now - then), now / 2) for now, then in pairs))
